"""The log-likelihood in terms: by row, by sequence, and for each of many draws, as leave-one-out needs it."""

import math

import numpy as np
import pandas as pd

from sojourn.arrays import Array, in_logs
from sojourn.errors import SojournError, unknown
from sojourn.inference.states.averaging import with_own_effects
from sojourn.inference.states.spells import sequence_keys
from sojourn.kernels.threads import in_parallel
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised
from sojourn.model.recursions.forward_backward import PREDICTED
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.steps import Steps

MOST_TERMS = 20_000
_NAME = "log_likelihood"


def step_terms(problem: Problem, model: Parameterised) -> Array:
    """log p(a step's responses | the earlier ones of its sequence), without the Jacobian."""
    problem = with_own_effects(problem, model)
    result, densities = problem.run_pass(model.tensors, PREDICTED), problem.densities(model.tensors)
    log_predicted, table = in_logs(result.probabilities), densities(slice(0, len(problem.steps)))
    if result.needed_logs:  # a state that is too unlikely for a float may be the one that explains a step
        result.operator.log_forward(table.copy(), problem.ends, log_predicted)
    with np.errstate(invalid="ignore"):
        terms = np.logaddexp.reduce(log_predicted + table, axis=0)
    # Where nothing is observed the term is 0, without the rounding in the sum of the probabilities.
    return np.where(terms > -np.inf, np.where(table.any(axis=0), terms, 0), -np.inf)


def _jacobians(problem: Problem) -> Array:
    return np.sum([emission.log_jacobian_by_step() for emission in problem.emissions], axis=0)


def row_scores(problem: Problem, model: Parameterised) -> pd.Series:
    """The terms of the data as recorded, which add up to the log-likelihood however the rows lie on the grid."""
    steps, terms = problem.steps, step_terms(problem, model) + _jacobians(problem)
    if steps.step_of_row is not None:
        is_timed = np.ones(len(steps.index), bool) if steps.untimed is None else ~steps.untimed
        shown, place, rows = np.unique(steps.step_of_row[is_timed], return_inverse=True, return_counts=True)
        # A row that holds has the terms of the steps until the next row. The rows of one step share its term.
        shares, terms = np.add.reduceat(terms, shown) / rows, np.zeros(len(is_timed))
        terms[is_timed] = shares[place]
    return pd.Series(terms, steps.index, name=_NAME, copy=False)


def sequence_scores(spec: Spec, steps: Steps, log_likelihoods: Array) -> pd.Series:
    """Labelled by the columns that tell the sequences apart, or else by their numbers."""
    keys = sequence_keys(spec, steps)
    index = keys.set_index(list(keys)).index if keys.size else keys.index.rename("sequence")
    return pd.Series(log_likelihoods, index, name=_NAME)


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
    jacobians = _jacobians(problem)
    return np.array(
        in_parallel(lambda model: np.add.reduceat(step_terms(problem, model) + jacobians, firsts), models)
    )
