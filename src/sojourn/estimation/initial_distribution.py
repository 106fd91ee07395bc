"""A start that the user left unsaid: stationary, unless the first steps of many sequences speak against that."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
from scipy import special

from sojourn.errors import SojournError
from sojourn.estimation.laplace.pooled import pooled_problem
from sojourn.estimation.maximum_likelihood import FitOptions, maximise
from sojourn.estimation.mle.estimate import Estimate
from sojourn.model.likelihood.problem import Problem

_MANY = 10  # sequences; fewer first steps hardly move the estimates, and make the chi-square poor
_LEVEL = 0.001  # "clearly": a stationary chain should all but never lose its start by chance
_ROUGH = 0.01  # in log-likelihood, which is enough for the test


def start_is_rejected(problem: Problem, options: FitOptions, estimate: Estimate | None = None) -> bool:
    """By the likelihood ratio of a free start, without random effects. `estimate` is the problem's, if at hand."""
    spec = problem.spec
    is_open = spec.initial_unsaid and spec.initial == "stationary"
    if not is_open or spec.states == 1 or len(problem.ends) < _MANY:
        return False
    rng = np.random.default_rng(0)
    try:
        if estimate is None or problem.layout.random:
            estimate = maximise(pooled_problem(problem), FitOptions(tolerance=_ROUGH), rng)
        if not estimate.converged:  # further steps would gain with any start
            return False
        further = replace(options, start=estimate.model, starts=None, tolerance=_ROUGH, method="auto")
        free = maximise(with_free_start(estimate.problem), further, rng)
    except SojournError:
        return False
    gain = max(free.log_likelihood - estimate.log_likelihood, 0)
    return bool(special.chdtrc(spec.states - 1, 2 * gain) < _LEVEL)


def with_free_start(problem: Problem) -> Problem:
    return problem.of(replace(problem.spec, initial="free"))


def with_start_settled(problem: Problem) -> Problem:
    """For an estimator that costs too much to run twice."""
    return with_free_start(problem) if start_is_rejected(problem, FitOptions()) else problem


def maximise_with_start(problem: Problem, options: FitOptions, rng: np.random.Generator) -> Estimate:
    """A fit whose start turns out free is the one that initial="free" gives with the same seed."""
    if problem.layout.random:
        return maximise(with_start_settled(problem), options, rng)
    unused = deepcopy(rng)
    estimate = maximise(problem, options, rng)
    if start_is_rejected(problem, options, estimate):
        return maximise(with_free_start(problem), options, unused)
    return estimate
