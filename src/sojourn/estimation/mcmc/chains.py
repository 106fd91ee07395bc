"""Running any number of chains: sixteen to a batch, a batch to a core, a fraction of a second at a time."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.estimation.mcmc.batch import Batch, Chain
from sojourn.kernels.gibbs.lanes import LANES
from sojourn.kernels.threads import in_parallel

MAX_CHAINS = 1000
Progress = Callable[[float], None]  # told, from any thread, what share of the work was just finished


class Run(NamedTuple):
    """What one chain kept."""

    draws: Array  # (draws, slots, states)
    exact: bool  # whether it needed the float64 path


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


def chunks(chain: Chain, sweeps: int, abandoned: threading.Event) -> Iterator[range]:
    """Runs of sweeps that take about a tenth of a second."""
    size = max(50_000_000 // ((chain.target.steps + 200) * chain.parameters.size), 1)
    for first in range(0, sweeps, size):
        if abandoned.is_set():
            raise InterruptedError
        yield range(first, min(first + size, sweeps))


def run_chains(
    chains: Sequence[Chain], draws: int, burn_in: int, progress: Progress | None = None, exact: bool = False
) -> list[Run]:
    """Each chain's draws. One that the fast path cannot vouch for is run again, whole, on the exact path.

    Redoing only the sweep in doubt would bias the draws against whatever raised the doubt.
    """

    def run(members: list[Chain], exact: bool, abandoned: threading.Event, share: float) -> list[Run | None]:
        batch, doubted = Batch(members, exact), np.zeros(len(members), bool)
        kept = np.empty((len(members), draws, *members[0].parameters.shape))
        for is_kept, sweeps in (False, burn_in), (True, draws):
            for chunk in chunks(members[0], sweeps, abandoned):
                batch.run(chunk, kept if is_kept else None)
                doubted |= batch.take_doubts() & is_kept  # burn-in need not be exact
                if progress:
                    progress(share * len(chunk) / (burn_in + draws))
        return [None if doubt else Run(own, exact) for own, doubt in zip(kept, doubted, strict=True)]

    def work(positions: list[int], abandoned: threading.Event) -> list[Run | None]:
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

    return in_batches(work, [chain.target.shape for chain in chains])


def count_visits(chains: Sequence[Chain], runs: Sequence[Run]) -> list[Array]:
    """The share of each step that each chain spends in each state, a path being sampled under each draw."""

    def work(positions: list[int], abandoned: threading.Event) -> Array:
        members, draws = [chains[i] for i in positions], np.array([runs[i].draws for i in positions])
        parts = chunks(members[0], draws.shape[1], abandoned)
        return Batch(members, runs[positions[0]].exact).visits(parts, draws) / draws.shape[1]

    return in_batches(
        work, [(chain.target.shape, run.exact) for chain, run in zip(chains, runs, strict=True)]
    )
