"""Running any number of chains: in batches, a batch to a core, a fraction of a second at a time."""

import itertools
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.estimation.mcmc.conjugate.batch import Batch, GibbsChain
from sojourn.estimation.mcmc.conjugate.posterior import ConjugatePosterior
from sojourn.kernels.simd.lanes import LANES
from sojourn.kernels.threads import in_parallel

_LEAST_FOLDED = 128 * LANES  # steps; held states would slow the mixing of shorter stretches
_MOST_FOLDED_CATEGORIES = 100  # lanes that see different data must select among all categories


class Trace(NamedTuple):
    """What one chain kept."""

    draws: Array  # (draws, slots, states)
    exact: bool  # whether it needed the float64 path


def gains_by_folding(target: ConjugatePosterior, chains: int) -> bool:
    """Folded chains fill all lanes and share the cores, but each draws its parameters alone."""
    categories = np.diff(target.simplexes[1:]).sum()
    least = max(_LEAST_FOLDED, 32 * chains * (target.states + 2 + categories))
    return bool(target.steps >= least and categories <= _MOST_FOLDED_CATEGORIES)


def path_bytes(target: ConjugatePosterior, chains: int, folded: bool) -> int:
    """What chains hold for their steps: a folded one its own copy of the data, and a batch its float32 weights."""
    if folded:
        return chains * target.steps * 8 * 2 * len(target.columns)
    return -(-chains // LANES) * LANES * target.steps * target.states * 4


def in_batches(
    work: Callable[[list[int], threading.Event], Iterable[Any]], shapes: Sequence[Hashable]
) -> list[Any]:
    """A result for each chain. `work` takes the positions of one batch's chains, and a signal to give up."""
    alike = defaultdict(list)
    for position, shape in enumerate(shapes):
        alike[shape].append(position)
    batches = [
        group[first : first + LANES] for group in alike.values() for first in range(0, len(group), LANES)
    ]
    abandoned = threading.Event()
    try:
        results = in_parallel(lambda positions: work(positions, abandoned), batches)
    finally:
        abandoned.set()  # after Ctrl-C, the other threads stop at their next chunk
    by_position: dict[int, Any] = {}
    for positions, own in zip(batches, results, strict=True):
        by_position.update(zip(positions, own, strict=True))
    return [by_position[position] for position in range(len(shapes))]


def _chunk_size(chain: GibbsChain, folded: bool) -> int:
    """As many sweeps as take about a tenth of a second."""
    steps = chain.target.steps // (LANES if folded else 1)
    return max(50_000_000 // ((steps + 200) * chain.parameters.size), 1)


def chunks(
    chain: GibbsChain, sweeps: range, abandoned: threading.Event, folded: bool = False
) -> Iterator[range]:
    size = _chunk_size(chain, folded)
    for first in range(0, len(sweeps), size):
        if abandoned.is_set():
            raise InterruptedError
        yield sweeps[first : first + size]


class _Run:
    """One batch on its way. A chain that the fast path cannot vouch for is run again, whole, on the exact path.

    Redoing only the sweep in doubt would bias the draws against whatever raised the doubt.
    """

    def __init__(
        self, members: list[GibbsChain], draws: int, burn_in: int, exact: bool, folded: bool
    ) -> None:
        # A folded chain's first path may join its stretches by a forbidden move, which only a leak gets past.
        self._folded = folded and not (exact and members[0].target.problem.spec.transitions.forbid)
        self._members, self._burn_in, self._exact = members, burn_in, exact
        self._batch, self._next = Batch(members, exact, self._folded), -burn_in
        self._kept = np.empty((len(members), draws, *members[0].parameters.shape))
        self._doubted = np.zeros(len(members), bool)

    @cached_property
    def _again(self) -> "_Run":
        return _Run(self._members, self._kept.shape[1], self._burn_in, True, self._folded)

    def until(self, end: int, abandoned: threading.Event) -> list[Trace]:
        """Each chain's draws before sweep `end`. The sweeps of burn-in have negative numbers."""
        for sweeps in range(self._next, min(end, 0)), range(max(self._next, 0), end):
            for chunk in (
                () if self._doubted.all() else chunks(self._members[0], sweeps, abandoned, self._folded)
            ):
                is_kept = chunk.start >= 0
                self._batch.run(chunk, self._kept if is_kept else None)
                self._doubted |= self._batch.take_doubts() & is_kept  # burn-in need not be exact
        self._next = end
        traces = [Trace(own[: max(end, 0)], self._exact) for own in self._kept]
        if not self._doubted.any():
            return traces
        if self._exact:
            raise SojournError(
                "No path of states can give these data. Check the known states against the forbidden "
                "transitions and the initial distribution."
            )
        again = self._again.until(end, abandoned)
        return [again[lane] if doubt else traces[lane] for lane, doubt in enumerate(self._doubted)]


def advancing(
    chains: Sequence[GibbsChain], draws: int, burn_in: int, exact: bool = False, folded: bool = False
) -> Iterator[tuple[float, list[Trace]]]:
    """Again and again, the share that is done and each chain's draws so far. All chains have equally many."""
    shapes = range(len(chains)) if folded else [chain.target.shape for chain in chains]
    runs: dict[int, _Run] = {}

    def work(end: int, positions: list[int], abandoned: threading.Event) -> list[Trace]:
        if positions[0] not in runs:
            runs[positions[0]] = _Run([chains[i] for i in positions], draws, burn_in, exact, folded)
        return runs[positions[0]].until(end, abandoned)

    size = _chunk_size(chains[0], folded)
    for end in itertools.chain(range(size - burn_in, draws, size), [draws]):
        yield (burn_in + end) / (burn_in + draws), in_batches(partial(work, end), shapes)


def run_chains(
    chains: Sequence[GibbsChain], draws: int, burn_in: int, exact: bool = False, folded: bool = False
) -> list[Trace]:
    """Each chain's draws."""
    return deque(advancing(chains, draws, burn_in, exact, folded), maxlen=1)[0][1]


def count_visits(chains: Sequence[GibbsChain], runs: Sequence[Trace]) -> list[Array]:
    """(states, the problem's steps) for each chain: the shares of paths, one being sampled under each draw."""

    def work(positions: list[int], abandoned: threading.Event) -> list[Array]:
        members, draws = [chains[i] for i in positions], np.array([runs[i].draws for i in positions])
        parts = chunks(members[0], range(draws.shape[1]), abandoned)
        visits = Batch(members, runs[positions[0]].exact).visits(parts, draws)
        return [
            own[chain.target.place].T / draws.shape[1] for chain, own in zip(members, visits, strict=True)
        ]

    return in_batches(
        work, [(chain.target.shape, run.exact) for chain, run in zip(chains, runs, strict=True)]
    )
