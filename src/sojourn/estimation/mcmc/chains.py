"""Running any number of chains: in batches, a batch to a core, a fraction of a second at a time."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.estimation.mcmc.batch import Batch, Chain
from sojourn.estimation.mcmc.target import Target
from sojourn.kernels.lanes import LANES
from sojourn.kernels.threads import in_parallel

_LEAST_FOLDED = 128 * LANES  # steps; held states would slow the mixing of shorter stretches
_MOST_FOLDED_CATEGORIES = 100  # lanes that see different data must select among all categories
Progress = Callable[[float], None]  # told, from any thread, what share of the work was just finished


class Trace(NamedTuple):
    """What one chain kept."""

    draws: Array  # (draws, slots, states)
    exact: bool  # whether it needed the float64 path


def gains_by_folding(target: Target, chains: int) -> bool:
    """Folded chains fill all lanes and share the cores, but each draws its parameters alone."""
    categories = np.diff(target.simplexes[1:]).sum()
    least = max(_LEAST_FOLDED, 32 * chains * (target.states + 2 + categories))
    return bool(target.steps >= least and categories <= _MOST_FOLDED_CATEGORIES)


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


def chunks(chain: Chain, sweeps: range, abandoned: threading.Event, folded: bool = False) -> Iterator[range]:
    """Runs of sweeps that take about a tenth of a second."""
    steps = chain.target.steps // (LANES if folded else 1)
    size = max(50_000_000 // ((steps + 200) * chain.parameters.size), 1)
    for first in range(0, len(sweeps), size):
        if abandoned.is_set():
            raise InterruptedError
        yield sweeps[first : first + size]


def run_chains(
    chains: Sequence[Chain],
    draws: int,
    burn_in: int,
    progress: Progress | None = None,
    exact: bool = False,
    folded: bool = False,
) -> list[Trace]:
    """Each chain's draws. One that the fast path cannot vouch for is run again, whole, on the exact path.

    Redoing only the sweep in doubt would bias the draws against whatever raised the doubt.
    """

    def run(
        members: list[Chain], exact: bool, abandoned: threading.Event, share: float
    ) -> list[Trace | None]:
        # A folded chain's first path may join its stretches by a forbidden move, which only a leak gets past.
        folds = folded and not (exact and members[0].target.problem.spec.transitions.forbid)
        batch, doubted = Batch(members, exact, folds), np.zeros(len(members), bool)
        kept = np.empty((len(members), draws, *members[0].parameters.shape))
        for is_kept, sweeps in (False, range(-burn_in, 0)), (True, range(draws)):
            for chunk in chunks(members[0], sweeps, abandoned, folds):
                batch.run(chunk, kept if is_kept else None)
                doubted |= batch.take_doubts() & is_kept  # burn-in need not be exact
                if progress:
                    progress(share * len(chunk) / (burn_in + draws))
        return [None if doubt else Trace(own, exact) for own, doubt in zip(kept, doubted, strict=True)]

    def work(positions: list[int], abandoned: threading.Event) -> list[Trace | None]:
        members = [chains[position] for position in positions]
        runs = run(members, exact, abandoned, len(members) / len(chains))
        doubted = [lane for lane, result in enumerate(runs) if result is None]
        if doubted and not exact:
            again = run([members[lane] for lane in doubted], True, abandoned, 0.0)
            for lane, result in zip(doubted, again, strict=True):
                runs[lane] = result
        if any(result is None for result in runs):
            raise SojournError(
                "No path of states can give these data. Check the known states against the forbidden "
                "transitions and the initial distribution."
            )
        return runs

    return in_batches(work, range(len(chains)) if folded else [chain.target.shape for chain in chains])


def count_visits(chains: Sequence[Chain], runs: Sequence[Trace]) -> list[Array]:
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
