"""Sequences that each have coefficients of their own: their log-likelihoods, and the derivatives of those.

All sequences move at once, so a derivative costs the same number of passes for any number of groups.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.threads import in_parallel
from sojourn.model.emissions.stable import Stable
from sojourn.model.likelihood.e_step import EStep, evaluate
from sojourn.model.likelihood.problem import Problem
from sojourn.model.random_effects.order import OrderPenalty

_BATCH_STEPS = 50_000  # below this a pass is mostly overhead, so copies of the data go through side by side
_SECOND_STEP = 0.02  # in posterior sds; longer than the next, as a second difference magnifies rounding
_FIRST_STEP = 2.0**-8  # in standard errors; a power of two is added without rounding, even to a mean of 1e9


def of_sequences(problem: Problem, chosen: Array) -> Problem:
    """A per-sequence problem of some sequences, which may repeat, that takes the same coefficients."""
    steps = problem.steps
    masks = replace(steps, columns=dict(problem.unscored)).sequences(chosen).columns
    part = Problem(problem.layout, steps.sequences(chosen), per_sequence=True, unscored=masks)
    for key, predictor in part.predictors.items():
        predictor.centre, predictor.scale = problem.predictors[key].centre, problem.predictors[key].scale
        predictor.rows -= predictor.centre[:, None]
        predictor.rows /= predictor.scale[:, None]
    for place, emission in enumerate(problem.emissions):
        if isinstance(emission, Stable):
            part.emissions[place] = Stable(part.emissions[place])
    return part


def copies_of(problem: Problem, copies: int) -> Problem:
    """All its sequences, this many times over."""
    return of_sequences(problem, np.tile(np.arange(len(problem.ends)), copies))


def evaluate_rows(problem: Problem, rows: Array) -> EStep:
    """At coefficients of (sequences, flat vector). A problem that is not per sequence has one row."""
    return evaluate(problem, rows if problem.per_sequence else rows[0])


class Derivatives:
    """Each sequence's log-likelihood and its first three derivatives, the higher two by differences of the gradient.

    Points are (sequences, flat vector). A problem that is not per sequence counts as one sequence.
    """

    def __init__(self, problem: Problem, directions: int, penalty: OrderPenalty | None = None) -> None:
        """`directions` is how many a derivative usually takes. A `penalty` counts as part of the likelihood."""
        self.problem, self.penalty = problem, penalty
        self.count = len(problem.ends) if problem.per_sequence else 1
        most = max(_BATCH_STEPS // len(problem.steps), 1) if problem.per_sequence else 1
        self.copies = math.ceil(2 * directions / math.ceil(2 * directions / most))

    @cached_property
    def _batch(self) -> Problem:
        return self.problem if self.copies == 1 else copies_of(self.problem, self.copies)

    def at(self, points: Array) -> tuple[Array, Array]:
        """Log-likelihoods without the Jacobian, and gradients. Where either is not finite: -inf and 0."""
        e_step = evaluate_rows(self.problem, points)
        values = e_step.log_likelihoods.reshape(self.count, -1).sum(axis=1)
        gradients = e_step.gradient.reshape(points.shape)
        if self.penalty:
            log_penalties, penalty_gradients = self.penalty.at(points)
            values, gradients = values + log_penalties, gradients + penalty_gradients
        sound = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
        return np.where(sound, values, -np.inf), np.where(sound[:, None], gradients, 0)

    def _either_side(self, points: Array, moves: Array) -> tuple[Array, Array]:
        """Gradients at the points plus and minus each move; moves are (directions, sequences or 1, flat)."""
        every = np.concatenate([points + moves, points - moves])
        padded = every[np.arange(math.ceil(len(every) / self.copies) * self.copies) % len(every)]
        batches = padded.reshape(-1, self.copies * self.count, points.shape[-1])
        problem = self._batch
        gradients = in_parallel(lambda batch: evaluate_rows(problem, batch).gradient, batches)
        stacked = np.nan_to_num(np.reshape(gradients, padded.shape), posinf=0, neginf=0)
        return stacked[: len(moves)], stacked[len(moves) : len(every)]

    def second(self, points: Array, directions: Array) -> Array:
        """Minus the Hessian times each direction, (sequences, directions, flat). Each is one standard error long."""
        up, down = self._either_side(points, _FIRST_STEP * directions[:, None])
        second = (down - up).swapaxes(0, 1) / (2 * _FIRST_STEP)
        return second + self.penalty.second(points, directions) if self.penalty else second

    def third(self, points: Array, gradients: Array, axes: Array) -> Array:
        """The gradient of the sum of the second derivatives along `axes`, (sequences, axes, flat)."""
        up, down = self._either_side(points, _SECOND_STEP * axes.swapaxes(0, 1))
        return (up + down - 2 * gradients).sum(axis=0) / _SECOND_STEP**2
