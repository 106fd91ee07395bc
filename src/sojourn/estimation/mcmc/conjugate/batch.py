"""Up to sixteen chains, or one folded chain, packed for the sweeps."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.mcmc.conjugate.columns import NormalColumn, PoissonColumn
from sojourn.estimation.mcmc.conjugate.posterior import ConjugatePosterior
from sojourn.kernels.gibbs.ffbs import sum_log_likelihoods
from sojourn.kernels.gibbs.records import Categories, Chains, Columns, Normals, PoissonCounts, Sequences, Work
from sojourn.kernels.gibbs.sweeps import sweep
from sojourn.kernels.simd.lanes import LANES

_WORD = 32  # steps, one to a bit of a uint32
_SPAN = 2048  # steps between a folded chain's held rows: few enough for the filtered weights to stay in cache


class GibbsChain(NamedTuple):
    """One chain: what it samples from, and where it stands."""

    posterior: ConjugatePosterior
    parameters: Array  # (slots, states)
    stream: Array  # (4,) uint32


def _zeros(*shape: int, dtype: Any = np.float64, lanes: int = LANES) -> Array:
    """An array of vectors, none of which straddles two cache lines."""
    size = int(np.prod(shape)) * lanes * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(*shape, lanes)


def _side_by_side(arrays: Sequence[Array], lanes: int = LANES) -> Array:
    """Stack along a new last axis. Spare lanes repeat the first, and so never hold up a rejection loop."""
    packed = _zeros(*arrays[0].shape, dtype=arrays[0].dtype, lanes=lanes)
    return np.stack([*arrays, *[arrays[0]] * (lanes - len(arrays))], axis=-1, out=packed)


def _folded(values: Array, padding: Any) -> Array:
    """Values by step, cut into a stretch of whole words for each lane."""
    length = -(-len(values) // (_WORD * LANES)) * _WORD
    spare = np.full((LANES * length - len(values), *values.shape[1:]), padding, values.dtype)
    return _side_by_side(np.split(np.concatenate([values, spare]), LANES))


def _words(members: Array) -> Array:
    """Sets of steps, from (lanes, steps) to (words, lanes)."""
    padded = np.ascontiguousarray(np.pad(members, [(0, 0), (0, -members.shape[1] % _WORD)]))
    return _side_by_side(list(np.packbits(padded, axis=1, bitorder="little").view("<u4")), len(members))


def streams(rng: np.random.Generator, count: int) -> Array:
    return rng.integers(1, 2**32, (count, 4), np.uint32)


class Batch:
    """Chains whose posteriors have one `shape`, or one chain `folded`. `exact` runs the recursion in float64 logs."""

    def __init__(self, chains: Sequence[GibbsChain], exact: bool = False, folded: bool = False) -> None:
        self._posteriors, self._is_folded = [chain.posterior for chain in chains], folded
        first = self._first = self._posteriors[0]
        self._chains = Chains(
            _side_by_side([chain.parameters for chain in chains]),
            _side_by_side([chain.stream for chain in chains]),
            _side_by_side([posterior.prior for posterior in self._posteriors]),
            first.shared,
            first.drawn,
            first.simplexes,
            first.initial_kind,
            first.swaps,
        )
        sequences = self._sequences()
        self._work = self._buffers(len(sequences.anywhere), np.float64 if exact else np.float32)
        allowed = None if first.allowed is None else self._data(lambda own: own.allowed, np.int8, 1)
        columns = Columns(self._categories(), self._counts(), self._normals(), allowed)
        sole_column = columns.categories if len(first.columns) == 1 and allowed is None else None
        self._arguments = (0,) * first.states, self._chains, self._work, sequences, columns, sole_column

    def _sequences(self) -> Sequences:
        firsts = np.zeros(self._first.steps, bool)
        firsts[0] = firsts[self._first.ends[:-1]] = True
        begins, counted = (
            _folded(firsts, padding) if self._is_folded else firsts[:, None] for padding in (True, False)
        )
        words = (_side_by_side(list(_words(members.T).T)) for members in (begins, counted))
        return Sequences(np.logical_or.reduce(begins, axis=1), *words)

    def _buffers(self, steps: int, weight: Any) -> Work:
        (slots, m), stream = self._chains.parameters.shape[:2], self._chains.stream
        if self._is_folded:
            stream = _side_by_side(list(streams(np.random.default_rng(stream[:, 0]), LANES)))
        return Work(
            weights=_zeros(slots, m, dtype=weight),
            logs=_zeros(slots, m),
            filtered=_zeros(min(steps, _SPAN) if self._is_folded else steps, m, dtype=weight),
            peaks=_zeros(1),
            path=_zeros(-(-steps // _WORD), m, dtype=np.uint32),
            stream=stream,
            is_folded=self._is_folded,
            tallies=_zeros(2, slots, m),
            proposal=_zeros(slots, m),
            reduced=_zeros(m + 1, m),
            doubts=_zeros(1, dtype=np.uint32),
        )

    def _data(self, read: Callable[[ConjugatePosterior], Any], dtype: Any, missing: int = 0) -> Array:
        if self._is_folded:
            return _folded(read(self._first).astype(dtype, copy=False), missing)
        if all(posterior is self._first for posterior in self._posteriors):
            return _side_by_side([read(self._first).astype(dtype, copy=False)], lanes=1)
        return _side_by_side([read(posterior).astype(dtype, copy=False) for posterior in self._posteriors])

    def _categories(self) -> Categories | None:
        ranges = self._first.simplexes[1:]
        if not len(ranges):
            return None
        codes = self._data(lambda posterior: posterior.codes, np.int32, self._first.missing_slot)
        by_lane = np.ascontiguousarray(codes.transpose(1, 2, 0))
        words = [
            _words(by_lane[column] == slot) for column, span in enumerate(ranges) for slot in range(*span)
        ]
        return Categories(codes, ranges, np.array(words, order="C"))

    def _counts(self) -> PoissonCounts | None:
        slots = np.array([slots.start for slots in self._first.of_kind(PoissonColumn).values()])
        if not len(slots):
            return None
        return PoissonCounts(self._data(lambda posterior: posterior.values(PoissonColumn), np.float64), slots)

    def _normals(self) -> Normals | None:
        columns = self._first.of_kind(NormalColumn)
        if not columns:
            return None
        terms, size = max(column.terms for column in columns), max(column.size for column in columns)
        unknowns = np.zeros(self._chains.parameters.shape[:2], np.int64)
        prior, envelope = _zeros(len(columns), size + 1, size), np.zeros((len(columns), size + 1), np.int64)
        by_lane = [list(posterior.of_kind(NormalColumn)) for posterior in self._posteriors]
        places, row = [], 0
        for index, (column, slots) in enumerate(columns.items()):
            places.append((row, slots.start, column.terms, column.size))
            row += column.terms + 1
            unknowns[slots][:-1], envelope[index, : column.size + 1] = column.unknowns, column.envelope
            priors = _side_by_side([own[index].coefficient_prior for own in by_lane])
            prior[index, : column.size + 1, : column.size] = priors
        values = self._data(lambda posterior: posterior.values(NormalColumn), np.float64)
        buffers = _zeros(size + 1, size), _zeros(len(columns), terms + 1, terms + 1, self._first.states)
        return Normals(values, np.array(places), unknowns, prior, envelope, *buffers)

    def run(self, sweeps: range, draws: Array | None = None) -> None:
        """Record the sweeps at their places in `draws`, if given: (chains, sweeps, slots, states)."""
        no_visits = np.zeros((0, 0, LANES), np.uint32)
        kept = np.zeros((0,) * 4) if draws is None else draws
        sweep(*self._arguments, sweeps.start, sweeps.stop, kept, no_visits)

    def visits(self, parts: Iterable[range], draws: Array) -> Array:
        """How often each state is visited, a path being sampled under each draw: (chains, steps, states)."""
        visits = _zeros(self._first.steps, self._first.states, dtype=np.uint32)
        for part in parts:
            sweep(*self._arguments, part.start, part.stop, draws, visits)
        return np.moveaxis(visits, -1, 0)[: len(self._posteriors)]

    def take_doubts(self) -> Array:
        """Which chains have sampled a path that underflow may have touched, since this was last asked."""
        doubts = self._work.doubts[0]
        doubted = (doubts.sum(keepdims=True) if self._is_folded else doubts[: len(self._posteriors)]) > 0
        self._work.doubts[:] = 0
        return doubted

    def log_likelihoods(self) -> Array:
        """Of the parameters that the last fast sweep began with, up to a constant of the data."""
        totals = _zeros(1)
        sum_log_likelihoods(self._work.filtered, totals)
        return (totals + self._work.peaks)[0, : len(self._posteriors)]

    def parameters(self) -> Array:
        """Where the chains now stand: (chains, slots, states)."""
        return np.moveaxis(self._chains.parameters, -1, 0)[: len(self._posteriors)].copy()

    def chains(self) -> list[GibbsChain]:
        """The chains, to go on with in another batch."""
        return list(map(GibbsChain, self._posteriors, self.parameters(), self._chains.stream.T.copy()))
