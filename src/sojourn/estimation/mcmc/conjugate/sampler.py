"""The Gibbs sampler: any number of chains, in batches, a batch to a core.

A sweep samples the states by forward filtering and backward sampling (FFBS; Chib, 1996), and then the parameters
from their conjugate conditionals. `sojourn.kernels.gibbs` holds the sweep itself.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.estimation.mcmc.conjugate.batch import Batch, GibbsChain
from sojourn.estimation.mcmc.conjugate.posterior import ConjugatePosterior
from sojourn.kernels.simd.lanes import LANES
from sojourn.kernels.threads import in_parallel

_LEAST_FOLDED = 128 * LANES  # steps; held states would slow the mixing of shorter stretches
_MOST_FOLDED_CATEGORIES = 100  # lanes that see different data must select among all categories


def gains_by_folding(posterior: ConjugatePosterior, chains: int) -> bool:
    """Folded chains fill all lanes and share the cores, but each draws its parameters alone."""
    categories = np.diff(posterior.simplexes[1:]).sum()
    least = max(_LEAST_FOLDED, 32 * chains * (posterior.states + 2 + categories))
    return bool(posterior.steps >= least and categories <= _MOST_FOLDED_CATEGORIES)


def path_bytes(posterior: ConjugatePosterior, chains: int, folded: bool) -> int:
    """What chains hold for their steps: a folded one its own copy of the data, and a batch its float32 weights."""
    if folded:
        return chains * posterior.steps * 8 * 2 * len(posterior.columns)
    return -(-chains // LANES) * LANES * posterior.steps * posterior.states * 4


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
    results, abandoned = [None] * len(shapes), threading.Event()

    def job(positions: list[int]) -> None:
        for position, result in zip(positions, work(positions, abandoned), strict=True):
            results[position] = result

    try:
        in_parallel(job, batches)
    finally:
        abandoned.set()  # after Ctrl-C, the other threads stop at their next chunk
    return results


def _chunk_size(chain: GibbsChain, folded: bool) -> int:
    """As many sweeps as take about a tenth of a second."""
    steps = chain.posterior.steps // (LANES if folded else 1)
    return max(50_000_000 // ((steps + 200) * chain.parameters.size), 1)


def chunks(
    chain: GibbsChain, sweeps: range, abandoned: threading.Event, folded: bool = False
) -> Iterator[range]:
    size = _chunk_size(chain, folded)
    for first in range(0, len(sweeps), size):
        if abandoned.is_set():
            raise InterruptedError
        yield sweeps[first : first + size]


class _BatchRun:
    """One batch on its way. A chain that the fast path cannot vouch for is run again, whole, on the exact path.

    Redoing only the sweep in doubt would bias the draws against whatever raised the doubt.
    """

    def __init__(
        self, members: list[GibbsChain], draws: int, burn_in: int, exact: bool, folded: bool
    ) -> None:
        # A folded chain's first path may join its stretches by a forbidden move, which only a leak gets past.
        self._folded = folded and not (exact and members[0].posterior.problem.spec.transitions.forbid)
        self._members, self._burn_in, self._exact = members, burn_in, exact
        self._batch, self._next = Batch(members, exact, self._folded), -burn_in
        self._kept = np.empty((len(members), draws, *members[0].parameters.shape))
        self._doubted = np.zeros(len(members), bool)

    @cached_property
    def _again(self) -> "_BatchRun":
        return _BatchRun(self._members, self._kept.shape[1], self._burn_in, True, self._folded)

    def until(self, end: int, abandoned: threading.Event) -> list[Array]:
        """Each chain's draws before sweep `end`."""
        if not self._doubted.all():
            for sweeps in range(self._next, min(end, 0)), range(max(self._next, 0), end):
                for chunk in chunks(self._members[0], sweeps, abandoned, self._folded):
                    is_kept = chunk.start >= 0
                    self._batch.run(chunk, self._kept if is_kept else None)
                    self._doubted |= self._batch.take_doubts() & is_kept  # burn-in need not be exact
        self._next = end
        found = list(self._kept[:, : max(end, 0)])
        if not self._doubted.any():
            return found
        if self._exact:
            raise SojournError(
                "No path of states can give these data. Check the known states against the forbidden "
                "transitions and the initial distribution."
            )
        again = self._again.until(end, abandoned)
        return [again[lane] if doubt else found[lane] for lane, doubt in enumerate(self._doubted)]


class GibbsSampler:
    """By chain, `draws` holds the tables so far."""

    def __init__(self, chains: Sequence[GibbsChain], draws: int, burn_in: int, folded: bool = False) -> None:
        self.chunk_size = _chunk_size(chains[0], folded)
        self._shapes = range(len(chains)) if folded else [chain.posterior.shape for chain in chains]

        def begin(positions: list[int], _: threading.Event) -> list[_BatchRun]:
            return [_BatchRun([chains[i] for i in positions], draws, burn_in, False, folded)] * len(positions)

        self._run_of_chain = in_batches(begin, self._shapes)

    def advance(self, sweeps: range) -> None:
        def work(positions: list[int], abandoned: threading.Event) -> list[Array]:
            return self._run_of_chain[positions[0]].until(sweeps.stop, abandoned)

        self.draws = in_batches(work, self._shapes)


def count_visits(chains: Sequence[GibbsChain], draws: Sequence[Array]) -> list[Array]:
    """(states, the problem's steps) for each chain: the shares of paths, one being sampled under each of its draws."""

    def work(positions: list[int], abandoned: threading.Event) -> list[Array]:
        members, tables = [chains[i] for i in positions], np.array([draws[i] for i in positions])
        batch, paths = Batch(members), range(tables.shape[1])
        visits = batch.visits(chunks(members[0], paths, abandoned), tables)
        if (doubted := batch.take_doubts()).any():
            again = Batch(members, exact=True).visits(chunks(members[0], paths, abandoned), tables)
            visits[doubted] = again[doubted]
        return [visits[lane, chain.posterior.positions].T / len(paths) for lane, chain in enumerate(members)]

    return in_batches(work, [chain.posterior.shape for chain in chains])
