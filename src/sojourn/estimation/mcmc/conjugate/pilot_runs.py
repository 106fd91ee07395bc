"""Where chains begin. Gibbs sweeps seldom leave a poor mode, so many short pilot chains look for good ones."""

import itertools
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.initialisation.starts import Starts
from sojourn.estimation.mcmc.conjugate.batch import Batch, GibbsChain, streams
from sojourn.estimation.mcmc.conjugate.chains import Trace, chunks, count_visits, in_batches
from sojourn.estimation.mcmc.conjugate.posterior import ConjugatePosterior
from sojourn.estimation.relabelling.draws import exchanges
from sojourn.kernels.assignment import permute_tables

# A pilot's flight, in readings of the posterior density. They are 8 sweeps apart, after as many unread sweeps.
_FIRST_FLIGHT, _LATER_FLIGHT, _FINAL_FLIGHT = 2, 4, 12
_SPACING = 8
_MOST_ROUNDS = 12


class Pilot(NamedTuple):
    chain: GibbsChain
    height: float  # its log posterior density, up to a constant of the target


def resume(
    target: ConjugatePosterior, tables: Array | list[Array], rng: np.random.Generator
) -> list[GibbsChain]:
    """A chain from each draw, with a random stream of its own."""
    return [GibbsChain(target, *start) for start in zip(tables, streams(rng, len(tables)), strict=True)]


def launch(target: ConjugatePosterior, tables: Array, rng: np.random.Generator) -> list[GibbsChain]:
    """A chain from each table, which need not keep to the model's constraints."""
    return resume(target, target.as_start(tables), rng)


class PilotRuns:
    """The search for one target's modes."""

    def __init__(
        self, target: ConjugatePosterior, rng: np.random.Generator, chains: int, thorough: bool
    ) -> None:
        self.target, self.rng, self.chains = target, rng, chains
        self.starts = Starts(target.problem)
        self.pilots: list[Pilot] = []  # highest first
        self.reserve: list[Pilot] = []  # the finalists as they set out, in case all end on a spike
        self.thorough = thorough
        self.patience = 3 if thorough else 1  # rounds that may find nothing better
        self.splits = target.states > (1 if thorough else 3)
        self.persists = self.splits or target.told_apart.any()

    def _margin(self, readings: int) -> float:
        """How far apart the heights of two pilots in one mode can lie."""
        return 2 + 2 * np.sqrt(self.target.problem.layout.size / readings)

    def guesses(self) -> list[GibbsChain]:
        """Chains from varied guesses at the states; more of them for more states, which have more modes."""
        # Categories alone leave no deep valleys between modes, so they need half as many.
        only_labels = all(family.kind == "label" for family in self.target.problem.spec.emissions)
        brief = min(2 ** (self.target.states - 1), 8) // (1 + only_labels)
        count = max(64 if self.thorough else brief, self.chains)
        tables = [self.target.table(self.starts.draw(number, self.rng)) for number in range(count)]
        return launch(self.target, np.array(tables), self.rng)

    def rearrangements(self, shares: Array) -> list[GibbsChain]:
        """Chains near the best so far, whose states have these shares of each step.

        With many states, one may stand for two while two stand for one. And where constraints, priors or
        known states tell states apart, the right states may bear the wrong labels.
        """
        weights = np.ascontiguousarray(shares)
        count = self.splits * (32 if self.thorough else min(2 * self.target.states, 16))
        tables = [self.target.table(self.starts.rearrange(weights, self.rng)) for _ in range(count)]
        return launch(self.target, np.array([*tables, *self._relabelled()]), self.rng)

    def _relabelled(self) -> Array:
        """The best under every other labelling, or for many states under those a swap or a turn away."""
        m, told_apart = self.target.states, self.target.told_apart
        if not told_apart.any():
            return np.zeros(0)
        if m <= 4:
            orders = np.array(list(itertools.permutations(range(m)))[1:])
        else:
            turns = [np.roll(np.arange(m), shift) for shift in (1, -1)]
            swaps = exchanges(m)[np.triu(told_apart)]
            orders = np.vstack([np.arange(m)[::-1], *turns, self.rng.permutation(swaps)[:200]])
        tables = np.repeat(self.pilots[0].chain.parameters[None], len(orders), axis=0)
        permute_tables(tables, orders)
        return tables

    def enter(self, pilots: list[Pilot]) -> bool:
        """Rank more pilots among the others, any on a spike last, and say whether to go on looking."""
        record = self.pilots[0].height if self.pilots else -np.inf
        pilots = [Pilot(p.chain, -np.inf) if self.target.spike(p.chain.parameters) else p for p in pilots]
        self.pilots = sorted(self.pilots + pilots, key=lambda pilot: -pilot.height)
        self.patience -= not self.pilots[0].height > record + self._margin(_LATER_FLIGHT)
        return self.patience > 0

    def finalists(self) -> list[GibbsChain]:
        """Hand over the leaders for another flight."""
        leaders, self.pilots = self.pilots[: max(16 if self.thorough else 4, self.chains)], []
        self.reserve = leaders
        return [pilot.chain for pilot in leaders]

    def winners(self) -> list[GibbsChain]:
        """A chain from each of the pilots that found the best mode, or one that rivals it."""
        pilots = self.pilots if np.isfinite(self.pilots[0].height) else self.reserve or self.pilots
        least = pilots[0].height - self._margin(_FINAL_FLIGHT)
        rivals = itertools.cycle(pilot.chain.parameters for pilot in pilots if pilot.height >= least)
        return launch(self.target, np.array(list(itertools.islice(rivals, self.chains))), self.rng)


def find_starts(
    targets: Sequence[ConjugatePosterior], rngs: Sequence[np.random.Generator], chains: int, thorough: bool
) -> list[GibbsChain]:
    """`chains` for each target in turn. The pilots of all targets fly together, to fill the lanes."""
    scouts = [PilotRuns(target, rng, chains, thorough) for target, rng in zip(targets, rngs, strict=True)]
    _fly(scouts, [scout.guesses() for scout in scouts], _FIRST_FLIGHT)
    rising = persistent = [scout for scout in scouts if scout.persists]
    for _ in range(_MOST_ROUNDS):
        leaders = [scout.pilots[0].chain for scout in rising]
        shares = count_visits(leaders, [Trace(np.array([chain.parameters] * 8), False) for chain in leaders])
        rising = _fly(rising, list(map(PilotRuns.rearrangements, rising, shares)), _LATER_FLIGHT)
    _fly(persistent, [scout.finalists() for scout in persistent], _FINAL_FLIGHT)
    return [chain for scout in scouts for chain in scout.winners()]


def _fly(scouts: Sequence[PilotRuns], fleets: Sequence[list[GibbsChain]], readings: int) -> list[PilotRuns]:
    """Run each scout's fleet of pilots, and return the scouts that would go on."""
    every = [chain for fleet in fleets for chain in fleet]

    def work(positions: list[int], abandoned: threading.Event) -> list[Pilot]:
        members = [every[position] for position in positions]
        batch, likelihoods, tables = Batch(members), [], []
        for spaces in [readings + 1, *[1] * (readings - 1)]:
            for chunk in chunks(members[0], range(spaces * _SPACING - 1), abandoned):
                batch.run(chunk)
            tables.append(batch.parameters())
            batch.run(range(1))
            likelihoods.append(batch.log_likelihoods())
        priors = [
            chain.target.log_prior(own).mean()
            for chain, own in zip(members, np.stack(tables, 1), strict=True)
        ]
        heights = np.nan_to_num(np.mean(likelihoods, axis=0) + priors, nan=-1e300)
        # A chain that is launched from a pilot gets the model's initial probabilities, so the labels must suit them.
        landed = [
            chain._replace(parameters=chain.target.unswapped(chain.parameters)) for chain in batch.chains()
        ]
        return list(map(Pilot, landed, heights))

    pilots = iter(in_batches(work, [chain.target.shape for chain in every]))
    landed = [list(itertools.islice(pilots, len(fleet))) for fleet in fleets]
    return [scout for scout, own in zip(scouts, landed, strict=True) if scout.enter(own)]
