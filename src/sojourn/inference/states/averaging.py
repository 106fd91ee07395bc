"""The states under uncertain parameters: probabilities averaged over draws, and sampled paths."""

import math
from functools import partial

import numpy as np

from sojourn.arrays import Array
from sojourn.inference.states.decoding import sample_expanded, state_probabilities
from sojourn.inference.states.sequential import without_peeking
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised
from sojourn.model.random_effects.binding import Groups
from sojourn.model.random_effects.shifts import shifted
from sojourn.model.recursions.forward_backward import FILTERED

_MODELS_FOR_NEW_GROUPS = 10  # under each, the effects of a new group take a search


def with_own_effects(problem: Problem, model: Parameterised) -> Problem:
    """A problem that was bound to the posterior mean, with the groups' effects of one draw."""
    if not model.layout.random.groupings:
        return problem
    groups = Groups(model, problem.steps)
    return model.bind(problem.steps) if groups.unseen.any() else shifted(problem, groups.stored)


def mean_probabilities(problem: Problem, models: list[Parameterised], kind: int) -> Array:
    """(states, steps), FILTERED or SMOOTHED."""
    has_new = bool(problem.layout.random.groupings) and Groups(models[0], problem.steps).unseen.any()
    models = models[:: math.ceil(len(models) / _MODELS_FOR_NEW_GROUPS)] if has_new else models
    total = np.zeros((problem.spec.states, len(problem.steps)))
    for model in models:
        own = with_own_effects(problem, model)
        compute = partial(state_probabilities, tensors=model.tensors, kind=kind)
        total += without_peeking(model, own, compute) if has_new and kind == FILTERED else compute(own)
    return total / len(models)


def sample_path(problem: Problem, model: Parameterised, rng: np.random.Generator) -> Array:
    """A state for each step, drawn jointly given the data."""
    (path,) = sample_expanded(with_own_effects(problem, model), model.tensors, 1, rng)
    return problem.layout.chain.states_in(path)
