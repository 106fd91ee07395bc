"""Where chains begin. Gibbs sweeps seldom leave a poor mode, so many short pilot chains look for good ones."""

import itertools
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.initialisation.starts import Guess, Starts
from sojourn.estimation.mcmc.conjugate.batch import Batch, GibbsChain, streams
from sojourn.estimation.mcmc.conjugate.posterior import ConjugatePosterior
from sojourn.estimation.mcmc.conjugate.sampler import chunks, count_visits, in_batches
from sojourn.estimation.successive_halving import best_first
from sojourn.kernels.assignment import permute_tables
from sojourn.model.spec.permutations import other_orders

# The lengths of pilot runs, in readings of the posterior density. Closer contests need steadier averages.
_FIRST_RUN, _LATER_RUN, _FINAL_RUN = 2, 4, 12
_SPACING = 8  # sweeps, which make readings less alike; as many unread sweeps come first
_MOST_ROUNDS = 12  # of rearrangements, in case each gains a little


class Pilot(NamedTuple):
    chain: GibbsChain
    log_density: float  # of the posterior, averaged over the readings, up to a constant


def resume(
    posterior: ConjugatePosterior, tables: Array | list[Array], rng: np.random.Generator
) -> list[GibbsChain]:
    """A chain from each draw, with a random stream of its own."""
    return [GibbsChain(posterior, *start) for start in zip(tables, streams(rng, len(tables)), strict=True)]


def launch(posterior: ConjugatePosterior, tables: Array, rng: np.random.Generator) -> list[GibbsChain]:
    """A chain from each table, which need not keep to the model's constraints."""
    return resume(posterior, posterior.as_start(tables), rng)


class PilotRuns:
    """The search for one posterior's modes."""

    def __init__(
        self, posterior: ConjugatePosterior, rng: np.random.Generator, chains: int, thorough: bool
    ) -> None:
        self.posterior, self.rng, self.chains = posterior, rng, chains
        self.starts = Starts(posterior.problem)
        self.pilots: list[Pilot] = []  # highest first
        self.reserve: list[Pilot] = []  # the finalists as they set out, in case all end on a spike
        self.thorough = thorough
        self.patience = 3 if thorough else 1  # rounds that may find nothing better
        self.splits = posterior.states > (1 if thorough else 3)
        self.persists = self.splits or posterior.told_apart.any()

    def _margin(self, readings: int) -> float:
        """How far apart the log-densities of two pilots in one mode can lie."""
        return 2 + 2 * np.sqrt(self.posterior.problem.layout.size / readings)

    def guesses(self) -> list[GibbsChain]:
        """Chains from varied guesses at the states; more of them for more states, which have more modes."""
        # Categories alone leave no deep valleys between modes, so they need half as many.
        only_labels = all(family.kind == "label" for family in self.posterior.problem.spec.emissions)
        brief = min(2 ** (self.posterior.states - 1), 8) // (1 + only_labels)
        count = max(64 if self.thorough else brief, self.chains)
        tables = [self._table(self.starts.draw(number, self.rng)) for number in range(count)]
        return launch(self.posterior, np.array(tables), self.rng)

    def rearrangements(self, shares: Array) -> list[GibbsChain]:
        """Chains near the best so far, whose states have these shares of each step.

        With many states, one may stand for two while two stand for one. And where constraints, priors or
        known states tell states apart, the right states may bear the wrong labels.
        """
        weights = np.ascontiguousarray(shares)
        count = self.splits * (32 if self.thorough else min(2 * self.posterior.states, 16))
        tables = [self._table(self.starts.rearrange(weights, self.rng)) for _ in range(count)]
        return launch(self.posterior, np.array([*tables, *self._relabelled()]), self.rng)

    def _table(self, guess: Guess) -> Array:
        return self.posterior.table(self.starts.coefficients(guess))

    def _relabelled(self) -> Array:
        """The best under other labellings. Beyond the first few, there may be too many to try all."""
        m, told_apart = self.posterior.states, self.posterior.told_apart
        if not told_apart.any():
            return np.zeros(0)
        orders = other_orders(m, most_to_enumerate=4)
        orders = orders[told_apart[np.arange(m), orders].any(axis=1)]
        orders = np.vstack([orders[:3], self.rng.permutation(orders[3:])[:200]])
        tables = np.repeat(self.pilots[0].chain.parameters[None], len(orders), axis=0)
        permute_tables(tables, orders)
        return tables

    def enter(self, pilots: list[Pilot]) -> bool:
        """Rank more pilots among the others, any on a spike last, and say whether to go on looking."""
        record = self.pilots[0].log_density if self.pilots else -np.inf
        pilots = [Pilot(p.chain, -np.inf) if self.posterior.spike(p.chain.parameters) else p for p in pilots]
        self.pilots = best_first(self.pilots + pilots, lambda pilot: pilot.log_density)
        self.patience -= not self.pilots[0].log_density > record + self._margin(_LATER_RUN)
        return self.patience > 0

    def finalists(self) -> list[GibbsChain]:
        """Hand over the leaders for another run."""
        leaders, self.pilots = self.pilots[: max(16 if self.thorough else 4, self.chains)], []
        self.reserve = leaders
        return [pilot.chain for pilot in leaders]

    def winners(self) -> list[GibbsChain]:
        """A chain from each of the pilots that found the best mode, or one that competes with it."""
        pilots = self.pilots if np.isfinite(self.pilots[0].log_density) else self.reserve or self.pilots
        competing = best_first(pilots, lambda pilot: pilot.log_density, within=self._margin(_FINAL_RUN))
        tables = [competing[k % len(competing)].chain.parameters for k in range(self.chains)]
        return launch(self.posterior, np.array(tables), self.rng)


def find_starts(
    posteriors: Sequence[ConjugatePosterior], rngs: Sequence[np.random.Generator], chains: int, thorough: bool
) -> list[list[GibbsChain]]:
    """`chains` for each posterior. The pilots of all posteriors run together, to fill the lanes."""
    searches = [PilotRuns(*own, chains, thorough) for own in zip(posteriors, rngs, strict=True)]
    _run_pilots(searches, [search.guesses() for search in searches], _FIRST_RUN)
    rising = persistent = [search for search in searches if search.persists]
    for _ in range(_MOST_ROUNDS):
        leaders = [search.pilots[0].chain for search in rising]
        repeated = [np.array([chain.parameters] * 8) for chain in leaders]
        shares = count_visits(leaders, repeated)
        rising = _run_pilots(rising, list(map(PilotRuns.rearrangements, rising, shares)), _LATER_RUN)
    _run_pilots(persistent, [search.finalists() for search in persistent], _FINAL_RUN)
    return [search.winners() for search in searches]


def _run_pilots(searches: list[PilotRuns], starts: list[list[GibbsChain]], readings: int) -> list[PilotRuns]:
    """Run each search's pilots from its starts, and return the searches that would go on."""
    every = list(itertools.chain(*starts))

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
            chain.posterior.log_prior(own).mean()
            for chain, own in zip(members, np.stack(tables, 1), strict=True)
        ]
        log_densities = np.nan_to_num(np.mean(likelihoods, axis=0) + priors, nan=-1e300)
        # A chain that is launched from a pilot gets the model's initial probabilities, so the labels must suit them.
        ended = [
            chain._replace(parameters=chain.posterior.unswapped(chain.parameters)) for chain in batch.chains()
        ]
        return list(map(Pilot, ended, log_densities))

    pilots = iter(in_batches(work, [chain.posterior.shape for chain in every]))
    own = [list(itertools.islice(pilots, len(chains))) for chains in starts]
    return list(itertools.compress(searches, map(PilotRuns.enter, searches, own)))
