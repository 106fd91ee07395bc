"""The search for the highest marginal likelihood: pooled optima as starts, then a race between them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.estimation.initialisation.growth import splits
from sojourn.estimation.initialisation.starts import Starts
from sojourn.estimation.initialisation.subsets import spread_subset
from sojourn.estimation.laplace.estimate import MarginalEstimate, estimate_at
from sojourn.estimation.laplace.optimiser import ROUGH, ROUGH_STEPS, Ascent, LaplaceOptimiser
from sojourn.estimation.laplace.pooled import levelled, off_the_edges, pooled_layout
from sojourn.estimation.mle.degeneracy import Degeneracy, DegeneracyCheck
from sojourn.estimation.mle.estimate import Estimate
from sojourn.estimation.mle.local_optimiser import LocalOptimiser
from sojourn.estimation.mle.search import StartSearch, default_starts
from sojourn.estimation.relabelling.constrained import in_standard_order
from sojourn.estimation.relabelling.ordering import order_of_start, ordering_values, standard_order
from sojourn.estimation.successive_halving import best_first, merged
from sojourn.kernels.threads import in_parallel
from sojourn.model.likelihood.e_step import EStep, evaluate
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised
from sojourn.model.random_effects.restarts import best_mode, best_ordered_mode, order_notes
from sojourn.model.random_effects.sequences import evaluate_rows
from sojourn.model.spec.layout import Tensors
from sojourn.progress import announce
from sojourn.timegrid.steps import Steps

_POOLED_STEPS = 40_000
_SAME = 0.3  # two rough ascents this close have met


class MarginalSearch:
    def __init__(
        self, problem: Problem, max_iterations: int, tolerance: float, rng: np.random.Generator
    ) -> None:
        if problem.layout.random.groupings:
            problem = Problem(
                problem.layout, problem.steps, standardise=True, per_sequence=True, unscored=problem.unscored
            )
        self.problem, self.tolerance, self.rng = problem, tolerance, rng
        self.mountaineer = LaplaceOptimiser(problem, max_iterations)
        self.starts: list[Ascent] = []
        self.optima: list[Ascent] = []  # sound, distinct and best first
        self.flaws: list[tuple[float, Degeneracy]] = []
        self._given: Ascent | None = None  # the user's start, whose order of states is kept

    def start_at(self, tensors: Tensors, source: Parameterised) -> None:
        """From the user's tensors, which were taken from `source`. Sds are guessed unless it has them all."""
        spreads = self.problem.layout.random.spreads
        if all(
            key in source.tensors
            and source.tensors[key].shape == b.index.shape
            and np.isfinite(source.tensors[key][b.free]).all()
            for key, b in spreads.items()
        ):
            flat = self.problem.layout.pack(self.problem.to_internal(tensors))
            self.starts.append(self.mountaineer.begin(flat, guess_sds=False))
        else:
            self._add([tensors])
        self._given = self.starts[-1]

    def explore(self, count: int | None, smaller: Estimate | None) -> None:
        """`count` is how many starts the pooled model gets."""
        problem, states = self.problem, self.problem.spec.states
        layout = pooled_layout(problem)
        is_easy = states <= 2 and count is None
        count = 4 if is_easy else count or default_starts(states)

        def optima(steps: Steps, count: int, rearrange: bool, kept: int) -> list[Tensors]:
            pooled = Problem(layout, spread_subset(steps, _POOLED_STEPS), standardise=True)
            search = StartSearch(LocalOptimiser(pooled, 300, ROUGH), self.rng)
            search.explore(count, rearrange=rearrange)
            if not search.optima and not rearrange and count > 1:
                search.explore(default_starts(states))
            self.flaws += search.flaws if steps is problem.steps else []
            return [
                pooled.to_user(in_standard_order(search.climber, run).tensors) for run in search.optima[:kept]
            ]

        kept = 1 if is_easy or count == 1 else 2
        found = optima(problem.steps, count, not is_easy and count > 1, kept)
        # A pooled fit can mistake the differences between groups for states, or for persistence.
        has_memory = any(lag for factor in problem.spec.factors.values() for _, lag in factor.reads)
        if ((states > 1 and count > 1) or has_memory) and (steps := levelled(problem)) is not None:
            with suppress(SojournError):  # a levelled count may exceed its own number of trials
                found += optima(steps, max(count // 2, 1), False, kept)
        if smaller is not None and smaller.problem.spec.states > 1:
            pooled = Problem(layout, problem.steps, standardise=True)
            starters = splits(Starts(pooled), evaluate(smaller.problem, smaller.coefficients).weights)
            found += [pooled.to_user(starter(self.rng)) for starter in starters[: states - 1]]
        self._add(found)

    def _add(self, found: list[Tensors]) -> None:
        flats = [off_the_edges(self.problem, tensors) for tensors in found]
        self.starts += in_parallel(partial(self.mountaineer.begin, guess_sds=True), flats)

    def race(self) -> None:
        """Every start climbs roughly, and the best one that is sound climbs to the end."""
        mountaineer = self.mountaineer
        label = f"Fitting random effects with {self.problem.spec.states} states"
        announce(label, 0.3)
        rough = max(ROUGH, self.tolerance)
        ascents = _merged(
            in_parallel(partial(mountaineer.ascend, tolerance=rough, steps=ROUGH_STEPS), self.starts)
        )
        if len(ascents) > 1:
            announce(label, 0.6)
            ascents = _merged(
                in_parallel(partial(mountaineer.guarded, tolerance=rough, steps=ROUGH_STEPS), ascents)
            )
        announce(label, 0.8)
        judge = DegeneracyCheck(self.problem)
        for ascent in ascents:
            ascent = mountaineer.guarded(ascent, self.tolerance)
            evaluation = evaluate_rows(self.problem, ascent.marginal.mode.coefficients)
            if (flaw := judge.flaw(evaluation)) is None:
                self.optima = [self._in_order(ascent, evaluation)]
                return
            self.flaws.append((np.inf, flaw))

    def _order(self, ascent: Ascent, weights: Array) -> Array:
        problem = self.problem
        if self._given is None:
            population = problem.layout.unpack(self.mountaineer.flat(ascent.marginal.mode))
            return standard_order(problem, ordering_values(problem, population, weights))
        if len(self.starts) == 1:
            return np.arange(len(weights))
        of_start = evaluate_rows(problem, self._given.marginal.mode.coefficients).weights
        return order_of_start(problem, weights, of_start)

    def _in_order(self, ascent: Ascent, evaluation: EStep) -> Ascent:
        order = self._order(ascent, evaluation.weights)
        if (order == np.arange(len(order))).all():
            return ascent
        layout, latent, mode = self.problem.layout, self.mountaineer.latent, ascent.marginal.mode
        flat = self.mountaineer.flat(mode)
        effects = {
            c: layout.random.groupings[c].permute(u, order)
            for c, u in latent.by_grouping(mode.effects).items()
        }
        start = self.mountaineer.begin(
            layout.pack(layout.permute(layout.unpack(flat), order)), False, effects
        )
        # Where the reference of a row of logits is not its diagonal, the model itself has changed a little.
        if abs(start.value - ascent.value) < 1e-3 and ascent.marginal.held is None:
            return replace(ascent, marginal=start.marginal)
        return self.mountaineer.guarded(replace(ascent, marginal=start.marginal), self.tolerance)

    def conclude(self, reason: str, notes: list[str]) -> MarginalEstimate:
        if self.optima[0].at_brink:
            reason = (
                "it stopped where a group's most probable effects jump, so Laplace's approximation is poor and "
                "the standard errors cannot be trusted. Try fewer random effects, or model.sample"
            )
        doubts = []
        if count := int(self.optima[0].marginal.is_held.sum()):
            doubts.append(
                f"In {count} sequence{'s' * (count > 1)} the random effects are far from Normal given the data, "
                "as when two states all but coincide, so the log-likelihood may be off by about 1 for each."
            )
        estimate = estimate_at(self.mountaineer, self.optima[0], reason, len(self.starts), notes + doubts)
        return replace(estimate, doubts=tuple(doubts))


def _merged(ascents: list[Ascent]) -> list[Ascent]:
    """Best first, with those that have met a better one counted as part of it."""
    ranked = best_first(
        (ascent for ascent in ascents if np.isfinite(ascent.value)), lambda ascent: ascent.value
    )
    return merged(ranked, lambda leader, ascent: leader.value - ascent.value < _SAME)


def ordered_starts(
    problem: Problem, rng: np.random.Generator, count: int, tolerance: float, remedy: str
) -> Iterator[tuple[Tensors, dict[str, Array], list[str]]]:
    """For a sampler, at most `count` distinct starts of a fit, in which no group has its states swapped.

    Each is the user's tensors, the effects as (groups, effects) by grouping column, and `order_notes`.
    """
    search = MarginalSearch(problem, 0, tolerance, rng)
    search.explore(None, None)
    optimiser, last = search.mountaineer, np.inf
    for start in best_first(search.starts, lambda start: start.value)[:count]:
        if np.isfinite(start.value) and start.value < last - 1:
            mode, last = best_mode(start.marginal.mode, tolerance), start.value
            flat = optimiser.flat(mode)
            ordered = best_ordered_mode(mode, flat, tolerance)
            tensors = search.problem.to_user(problem.layout.unpack(flat))
            yield tensors, optimiser.latent.by_group(ordered.effects), order_notes(mode, ordered, remedy)
