"""Results under a posterior's draws: mean probabilities of the states, paths, and the log-likelihood's terms."""

import math
from functools import partial

import numpy as np

from sojourn.arrays import Array, in_logs
from sojourn.errors import SojournError, unknown
from sojourn.inference.states.decoding import sample_expanded, state_probabilities
from sojourn.inference.states.sequential import without_peeking
from sojourn.kernels.threads import in_parallel
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised
from sojourn.model.random_effects.binding import memberships, stored_effects
from sojourn.model.random_effects.shifts import shifted
from sojourn.model.recursions.forward_backward import FILTERED, PREDICTED

_MODELS_FOR_NEW_GROUPS = 10  # under each, the effects of a new group take a search
_MOST_TERMS = 20_000


def _stored_effects(problem: Problem, model: Parameterised) -> dict[str, Array] | None:
    """Each sequence's, by grouping column; None if some group is new."""
    effects = {}
    for column, members in memberships(model, problem.steps).items():
        stored, known = stored_effects(model, column, members.labels)
        if not known.all():
            return None
        effects[column] = stored[members.of_sequence]
    return effects


def _with_own_effects(problem: Problem, model: Parameterised) -> Problem:
    """A problem that was bound to the posterior mean, with the groups' effects of one draw."""
    if (effects := _stored_effects(problem, model)) is None:
        return model.bind(problem.steps)
    return shifted(problem, effects) if effects else problem


def mean_probabilities(problem: Problem, models: list[Parameterised], kind: int) -> Array:
    """(states, steps), FILTERED or SMOOTHED."""
    has_new = _stored_effects(problem, models[0]) is None
    models = models[:: math.ceil(len(models) / _MODELS_FOR_NEW_GROUPS)] if has_new else models
    total = np.zeros((problem.spec.states, len(problem.steps)))
    for model in models:
        own = _with_own_effects(problem, model)
        compute = partial(state_probabilities, tensors=model.tensors, kind=kind)
        total += without_peeking(model, own, compute) if has_new and kind == FILTERED else compute(own)
    return total / len(models)


def sample_path(problem: Problem, model: Parameterised, rng: np.random.Generator) -> Array:
    """A state for each step, drawn jointly given the data."""
    (path,) = sample_expanded(_with_own_effects(problem, model), model.tensors, 1, rng)
    return problem.layout.chain.states_in(path)


def _step_terms(problem: Problem, model: Parameterised) -> Array:
    """log p(a step's responses | the earlier ones of its sequence), without the Jacobian."""
    problem = _with_own_effects(problem, model)
    predicted = problem.run_pass(model.tensors, PREDICTED).probabilities
    densities = problem.densities(model.tensors)(slice(0, len(problem.steps)))
    return np.logaddexp.reduce(in_logs(predicted) + densities, axis=0)


def log_likelihood_terms(problem: Problem, models: list[Parameterised], by: str) -> Array:
    """(models, terms), for the data as recorded: what WAIC and leave-one-out need.

    A row sums to the log-likelihood given the groups' effects. A term is a sequence, or a scored step.
    Beyond _MOST_TERMS steps, it is a run of them.
    """
    if by not in ("step", "sequence"):
        raise unknown("term of the log-likelihood", by, ["step", "sequence"])
    if by == "sequence" and (len(problem.ends) < 2 or problem.spec.groups):
        cause = "is fitted with effects of its own" if problem.spec.groups else "is all the data"
        raise SojournError(f'A sequence {cause}, so it cannot be left out whole. Use by="step".')
    scored = np.flatnonzero(problem.scored)
    if by == "sequence":
        firsts = problem.steps.starts
    else:
        firsts = np.append(0, scored[:: math.ceil(len(scored) / _MOST_TERMS)][1:])
    jacobians = sum(emission.log_jacobian_by_step() for emission in problem.emissions)
    return np.array(
        in_parallel(lambda model: np.add.reduceat(_step_terms(problem, model) + jacobians, firsts), models)
    )
