"""The states under uncertain parameters: probabilities averaged over draws, and sampled paths."""

from functools import partial

import numpy as np

from sojourn.arrays import Array
from sojourn.inference.decoding import state_probabilities
from sojourn.inference.sequential import without_peeking
from sojourn.kernels.log_space import log_forward
from sojourn.kernels.sampling import draw_backward
from sojourn.model.layout import Tensors
from sojourn.model.parameterised import Parameterised
from sojourn.model.passes import FILTERED
from sojourn.model.problem import Problem
from sojourn.model.random.binding import memberships, stored_effects
from sojourn.model.random.shifts import shifted


def with_own_effects(problem: Problem, model: Parameterised) -> Problem:
    """A problem that was bound to the posterior mean, with the groups' effects of one draw."""
    if not model.effects:
        return problem
    effects = {}
    for column, members in memberships(model, problem.steps).items():
        stored, known = stored_effects(model, column, members.labels)
        if not known.all():
            return model.bind(problem.steps)
        effects[column] = stored[members.of_sequence]
    return shifted(problem, effects)


def mean_probabilities(problem: Problem, models: list[Parameterised], kind: int) -> Array:
    """(states, steps), FILTERED or SMOOTHED."""
    total = np.zeros((problem.spec.states, len(problem.steps)))
    for model in models:
        own, compute = (
            with_own_effects(problem, model),
            partial(state_probabilities, tensors=model.tensors, kind=kind),
        )
        total += without_peeking(model, own, compute) if kind == FILTERED else compute(own)
    return total / len(models)


def sample_path(problem: Problem, tensors: Tensors, rng: np.random.Generator) -> Array:
    """A state for each step, drawn jointly given the data. In logs, as a path may need what underflows."""
    chain, steps = problem.chain, len(problem.steps)
    dynamics, filtered = (
        chain.dynamics(tensors),
        np.array(problem.densities(tensors)(slice(0, steps)), order="C"),
    )
    with np.errstate(divide="ignore"):
        moves, initial = np.log(dynamics.matrices), np.log(dynamics.initial)
    if not np.isfinite(
        log_forward(filtered, problem.ends, moves, chain.which, initial, np.empty_like(filtered))
    ).all():
        state_probabilities(problem, tensors, FILTERED)  # raises the error that names the impossible row
    return draw_backward(filtered, problem.ends, moves, chain.which, rng.random(steps)) % chain.states
