"""The start search with random effects: the optima of pooled fits race, and then rearrangements of the winner."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.estimation.initialisation.from_other_models import given_start, splits
from sojourn.estimation.initialisation.pilots import spread_subset
from sojourn.estimation.initialisation.starts import Starts
from sojourn.estimation.laplace.outer_problem import ROUGH, ROUGH_STEPS, LaplaceOptimiser, LaplaceRun
from sojourn.estimation.laplace.pooled import levelled, off_the_edges, pooled_layout
from sojourn.estimation.mle.degeneracy import Degeneracy, DegeneracyCheck
from sojourn.estimation.mle.estimate import Estimate
from sojourn.estimation.mle.local_optimiser import LocalOptimiser
from sojourn.estimation.mle.start_search import StartSearch, default_starts
from sojourn.estimation.relabelling.constrained import in_standard_order
from sojourn.estimation.relabelling.ordering import final_order
from sojourn.estimation.successive_halving import best_first, merged
from sojourn.kernels.threads import in_parallel
from sojourn.model.likelihood.e_step import evaluate
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised
from sojourn.model.random_effects.restarts import best_mode, best_ordered_mode, order_notes
from sojourn.model.random_effects.sequences import evaluate_rows
from sojourn.model.spec.layout import Tensors
from sojourn.progress import announce
from sojourn.timegrid.steps import Steps

_POOLED_STEPS = 40_000  # bounds the cost of a pooled fit, which is only a start
_SAME = 3 * ROUGH  # in log-likelihood: two rough runs this close have met
_REARRANGED = 6  # starts in a race; each is a whole Laplace fit, so they are far fewer than without effects
_MOST_RACES = 4  # bounds the cost where each race still finds a little more


class MarginalSearch:
    def __init__(
        self, problem: Problem, max_iterations: int, tolerance: float, rng: np.random.Generator
    ) -> None:
        if problem.layout.random.groupings:
            problem = replace(problem, per_sequence=True)
        self.problem, self.tolerance, self.rng = problem, tolerance, rng
        self.optimiser = LaplaceOptimiser(problem, max_iterations)
        self.starts: list[LaplaceRun] = []
        self.rejected: list[Degeneracy] = []
        self._given: LaplaceRun | None = None  # the user's start, whose order of states is kept

    def start_at(self, start: Parameterised) -> None:
        """From a user's HMM. Sds are guessed unless it has them all."""
        layout, tensors = self.problem.layout, given_start(self.problem, start)
        if all(
            key in start.tensors
            and start.tensors[key].shape == block.index.shape
            and np.isfinite(start.tensors[key][block.free]).all()
            for key, block in layout.random.variance_components.items()
        ):
            self.starts.append(self.optimiser.begin(layout.pack(tensors), guess_sds=False))
        else:
            self._add([self.problem.to_user(tensors)])
        self._given = self.starts[-1]

    def explore(self, count: int | None, smaller: Estimate | None) -> None:
        """Add starts. `count` is how many the pooled model gets."""
        problem, states = self.problem, self.problem.spec.states
        layout = pooled_layout(problem)
        is_easy = states <= 2 and count is None
        count = 4 if is_easy else count or default_starts(states)
        kept = 1 if is_easy or count == 1 else 2

        def optima(steps: Steps, count: int, rearrange: bool) -> list[Tensors]:
            pooled = Problem(layout, spread_subset(steps, _POOLED_STEPS), for_estimation=True)
            search = StartSearch(LocalOptimiser(pooled, 300, ROUGH), self.rng)
            search.explore(count, rearrange=rearrange)
            if not search.optima and not rearrange and count > 1:
                search.explore(default_starts(states))
            self.rejected += search.rejected if steps is problem.steps else []
            runs = [in_standard_order(search.optimiser, run) for run in search.optima[:kept]]
            return [pooled.to_user(run.tensors) for run in runs]

        found = optima(problem.steps, count, rearrange=kept > 1)
        # A pooled fit can mistake the differences between groups for states, or for persistence.
        has_memory = any(lag for factor in problem.spec.factors.values() for _, lag in factor.reads)
        if ((states > 1 and count > 1) or has_memory) and (steps := levelled(problem)) is not None:
            with suppress(SojournError):  # a levelled count may exceed its own number of trials
                found += optima(steps, max(count // 2, 1), rearrange=False)
        if smaller is not None and smaller.problem.spec.states > 1:
            pooled = Problem(layout, problem.steps, for_estimation=True)
            starts = Starts(pooled)
            starters = splits(starts, evaluate(smaller.problem, smaller.coefficients).weights)
            found += [
                pooled.to_user(starts.coefficients(starter(self.rng))) for starter in starters[: states - 1]
            ]
        self._add(found)

    def _add(self, found: list[Tensors]) -> list[LaplaceRun]:
        flats = [off_the_edges(self.problem, tensors) for tensors in found]
        self.starts += (runs := in_parallel(partial(self.optimiser.begin, guess_sds=True), flats))
        return runs

    def improved(self, best: LaplaceRun) -> LaplaceRun:
        """Unless most starts agree, race split-and-merge moves of the winner until they bring nothing.

        A group's effect can stand in for a change of state, so there are optima that no pooled fit leads to.
        """
        problem = self.problem
        if best.starts > len(self.starts) / 2 or (steps := levelled(problem)) is None:
            return best
        with suppress(SojournError):  # as in `explore`
            pooled = Problem(pooled_layout(problem), steps, for_estimation=True)
            starts = Starts(pooled)
            for _ in range(_MOST_RACES):
                weights = evaluate_rows(problem, best.laplace.mode.coefficients).weights
                guesses = [starts.rearrange(weights, self.rng) for _ in range(_REARRANGED)]
                runs = self._add([pooled.to_user(starts.coefficients(guess)) for guess in guesses])
                before, best = best, self.race([best, *runs]) or best
                if best.log_likelihood < before.log_likelihood + _SAME:
                    break
        return best

    def race(self, starts: list[LaplaceRun]) -> LaplaceRun | None:
        """Every start is optimised roughly, and the best one that is sound to the end."""
        label = f"Fitting random effects with {self.problem.spec.states} states"
        announce(label, 0.3)
        runs = self._heat(self.optimiser.optimise, starts)
        if len(runs) > 1:
            announce(label, 0.6)
            runs = self._heat(self.optimiser.with_restarts, runs)
        announce(label, 0.8)
        check = DegeneracyCheck(self.problem)
        for run in runs:
            run = self.optimiser.with_restarts(run, self.tolerance)
            e_step = evaluate_rows(self.problem, run.laplace.mode.coefficients)
            if (degeneracy := check.degeneracies(e_step)[0]) is None:
                return self._in_order(run, e_step.weights)
            self.rejected.append(replace(degeneracy, log_likelihood=np.inf))
        return None

    def _heat(self, optimise: Callable[..., LaplaceRun], runs: list[LaplaceRun]) -> list[LaplaceRun]:
        runs = in_parallel(partial(optimise, tolerance=max(ROUGH, self.tolerance), steps=ROUGH_STEPS), runs)
        possible = [run for run in runs if np.isfinite(run.log_likelihood)]
        ranked = best_first(possible, lambda run: run.log_likelihood)
        return merged(ranked, lambda leader, run: leader.log_likelihood - run.log_likelihood < _SAME)

    def _in_order(self, run: LaplaceRun, weights: Array) -> LaplaceRun:
        problem, layout, latent, given = self.problem, self.problem.layout, self.optimiser.latent, self._given
        if given and len(self.starts) == 1:
            return run
        tensors = layout.unpack(latent.flat_at(run.laplace.mode))
        of_start = evaluate_rows(problem, given.laplace.mode.coefficients) if given else None
        order = final_order(problem, tensors, weights, of_start)
        if (order == np.arange(len(order))).all():
            return run
        effects = run.laplace.mode.effects[:, : latent.of_smooths.start]
        for column, own in latent.columns.items():
            effects[:, own] = layout.random.groupings[column].permute(effects[:, own], order)
        start = self.optimiser.begin(layout.pack(layout.permute(tensors, order)), False, effects)
        moved = replace(run, laplace=start.laplace)
        # Where the reference of a row of logits is not its diagonal, the model itself has changed a little.
        if abs(moved.log_likelihood - run.log_likelihood) < 1e-3 and run.laplace.held is None:
            return moved
        return self.optimiser.with_restarts(moved, self.tolerance)


def ordered_starts(
    problem: Problem, rng: np.random.Generator, count: int, tolerance: float, remedy: str
) -> Iterator[tuple[Tensors, dict[str, Array], list[str]]]:
    """For a sampler, at most `count` distinct starts of a fit, in which no group has its states swapped.

    Each is the user's tensors, the effects as (groups, effects) by grouping column, and `order_notes`.
    """
    search = MarginalSearch(problem, 0, tolerance, rng)
    search.explore(None, None)
    latent, last = search.optimiser.latent, np.inf
    for start in best_first(search.starts, lambda start: start.log_likelihood)[:count]:
        if np.isfinite(start.log_likelihood) and start.log_likelihood < last - 1:
            mode, last = best_mode(start.laplace.mode, tolerance), start.log_likelihood
            flat = latent.flat_at(mode)
            ordered = best_ordered_mode(mode, flat, tolerance)
            tensors = search.problem.to_user(problem.layout.unpack(flat))
            yield tensors, latent.by_group(ordered.effects), order_notes(mode, ordered, remedy)
