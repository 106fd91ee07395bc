"""The parametric bootstrap test of the number of states (McLachlan, 1987), where no chi-square holds."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sojourn.errors import SojournError
from sojourn.estimation.maximum_likelihood import FitOptions, maximise
from sojourn.estimation.mle.estimate import Estimate
from sojourn.inference.simulate.overflow import unrecordable
from sojourn.inference.simulate.simulation import draw
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised
from sojourn.model.spec.arguments import with_states
from sojourn.model.spec.layout import Layout
from sojourn.progress import announce, listening
from sojourn.timegrid.steps import Steps

LEVEL = 0.05
_MOST = 59  # replicates: if none of so many reaches the gain, p is under 5% with 95% confidence
_FEWEST = 19  # the fewest with which a Monte Carlo test can reach 5%
_CLEAR = 1.5  # those suffice for a gain so many times their largest, which more all but never reach
_ROUGH = 0.01  # in log-likelihood; gains differ by whole units
_MOST_SEARCHES = 3  # brief ones of the data, as each replicate then gets as many
_FOUND = 1.0  # a brief search this close to the full one has found the same gain


def replicate(model: Parameterised, steps: Steps, rng: np.random.Generator) -> Steps:
    """New responses, with the same covariates, gaps and labelled steps. Every group draws new random effects."""
    spec, columns = model.spec, dict(steps.columns)
    path, drawn = draw(replace(model, effects={}), steps, rng)
    for family in spec.margins:
        y = drawn[family.column]
        is_missing = pd.isna(columns[family.column]) | unrecordable(family, y)
        columns[family.column] = family.recorded(np.where(is_missing, np.nan, y))
    if spec.known_states in columns:
        known = np.where(pd.isna(columns[spec.known_states]), -1, path)
        columns[spec.known_states] = pd.Categorical.from_codes(known, spec.labels)
    return replace(steps, columns=columns)


def states_p_value(
    smaller: Estimate, larger: Estimate, options: FitOptions, rng: np.random.Generator
) -> float:
    """At most how often data from the smaller model let the extra states gain as much. NaN if they cannot be fitted.

    It stops at the first replicate that does (Besag and Clifford, 1991). If that is the k-th, it gives the upper
    95% limit 3 / k, so that a lucky run of replicates adds no state. A full search of each would cost 15 times as
    much, so the data and the replicates get the same brief one.
    """
    brief = replace(options, starts=1, start=None, tolerance=max(options.tolerance, _ROUGH))
    # Scales that were held for the real data need not be for a replicate.
    specs = with_states(larger.problem.spec, smaller.problem.spec.states), larger.problem.spec
    layouts = [Layout(replace(spec, held={}, silent=smaller.problem.spec.silent)) for spec in specs]

    def bound(layout: Layout, steps: Steps) -> Problem:
        return Problem(layout, steps, for_estimation=True, unscored=smaller.problem.unscored)

    def gain(null: Estimate) -> float:
        try:
            problem = bound(layouts[1], null.problem.steps)
            return maximise(problem, brief, rng, null).log_likelihood - null.log_likelihood
        except SojournError:  # no optimum is sound
            return 0.0

    with listening(None):
        gains, full = [gain(smaller)], larger.log_likelihood - smaller.log_likelihood
        while len(gains) < _MOST_SEARCHES and max(gains) < full - _FOUND:
            gains.append(gain(smaller))
    largest = 0.0
    for drawn in range(1, _MOST + 1):
        announce(f"Testing {specs[1].states} states against {specs[0].states}", drawn / _MOST)
        with listening(None):
            try:
                problem = bound(layouts[0], replicate(smaller.model, smaller.problem.steps, rng))
                null = maximise(problem, replace(brief, start=smaller.model), rng)
            except SojournError:
                return np.nan
            largest = max(largest, *(gain(null) for _ in gains))
        if largest >= max(gains) - _ROUGH:
            return min(3 / drawn, 1)
        if drawn >= _FEWEST and max(gains) > _CLEAR * largest:
            break
    return LEVEL
