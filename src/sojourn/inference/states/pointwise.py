"""The log-likelihood in terms, for each of many draws: what WAIC and leave-one-out need."""

import math

import numpy as np

from sojourn.arrays import Array, in_logs
from sojourn.errors import SojournError, unknown
from sojourn.inference.states.averaging import with_own_effects
from sojourn.kernels.threads import in_parallel
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised
from sojourn.model.recursions.forward_backward import PREDICTED

MOST_TERMS = 20_000


def step_terms(problem: Problem, model: Parameterised) -> Array:
    """log p(a step's responses | the earlier ones of its sequence), without the Jacobian."""
    problem = with_own_effects(problem, model)
    predicted = problem.run_pass(model.tensors, PREDICTED).probabilities
    densities = problem.densities(model.tensors)(slice(0, len(problem.steps)))
    return np.logaddexp.reduce(in_logs(predicted) + densities, axis=0)


def log_likelihood_terms(problem: Problem, models: list[Parameterised], by: str) -> Array:
    """(models, terms), for the data as recorded. A row sums to the log-likelihood given the groups' effects.

    A term is a sequence, or a scored step. Beyond MOST_TERMS steps, it is a run of them.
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
        firsts = np.append(0, scored[:: math.ceil(len(scored) / MOST_TERMS)][1:])
    jacobians = sum(emission.log_jacobian_by_step() for emission in problem.emissions)
    return np.array(
        in_parallel(lambda model: np.add.reduceat(step_terms(problem, model) + jacobians, firsts), models)
    )
