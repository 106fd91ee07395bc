"""Results that must not see the future, for groups whose random effects are learned from the same data.

A sequence of an unseen group starts with effects of zero. They are estimated afresh from its own past each
time that this has grown by half, and serve until the next time.
"""

import copy
from collections.abc import Callable

import numpy as np

from sojourn.arrays import Array
from sojourn.inference.states.residuals import pseudo_residuals
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised
from sojourn.model.random_effects.binding import Groups


def without_peeking(model: Parameterised, problem: Problem, compute: Callable[[Problem], Array]) -> Array:
    """`compute(problem)`, which has steps on its last axis, for the result of `model.bind`."""
    if not model.layout.random.groupings:
        return compute(problem)
    steps, groups = problem.steps, Groups(model, problem.steps, problem.unscored)
    if not groups.unseen.any():
        return compute(problem)
    lengths, places = steps.lengths, steps.places
    effects, seen = groups.stored.copy(), 1
    result = compute(groups.with_effects(effects))
    while len(going := np.flatnonzero(groups.unseen.any(axis=1) & (lengths > seen))):
        effects[going] = Groups(model, steps.sequences(going, seen)).estimated(each_alone=True)
        result = np.where(places >= seen, compute(groups.with_effects(effects)), result)
        seen += (seen + 1) // 2
    return result


def forecast_residuals(model: Parameterised, problem: Problem, rng: np.random.Generator) -> dict[str, Array]:
    """`pseudo_residuals`, with every stage drawing the same uniforms."""
    if not model.layout.random.groupings:
        return pseudo_residuals(problem, model.tensors, rng)
    (stream,) = rng.spawn(1)

    def stacked(stage: Problem) -> Array:
        return np.array(list(pseudo_residuals(stage, model.tensors, copy.deepcopy(stream)).values()))

    return dict(zip(model.spec.responses, without_peeking(model, problem, stacked), strict=True))
