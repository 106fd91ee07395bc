"""Posterior predictive checks: does the data set look like those that the posterior's draws simulate?"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.diagnostics.checks import Finding, replicates
from sojourn.families.base import Family
from sojourn.model.parameterised import Parameterised
from sojourn.model.problem import Problem

_LAGS = (1, 2, 10)
Statistic = tuple[str, Callable[[Array], Any], float]  # its name, its value by row, and a gap that matters


def _autocorrelation(rows: Array, lag: int) -> Array:
    centred = rows - rows.mean(axis=1, keepdims=True)
    return (centred[:, lag:] * centred[:, :-lag]).mean(axis=1) / centred.var(axis=1)


def _repeats(rows: Array, lag: int) -> Array:
    return (rows[:, lag:] == rows[:, :-lag]).mean(axis=1)


def _statistics(family: Family, observed: Array) -> Iterator[Statistic]:
    lags = [lag for lag in _LAGS if 5 * lag <= len(observed)]
    if family.kind == "label":
        yield from ((f"share of repeats at lag {lag}", partial(_repeats, lag=lag), 0.01) for lag in lags)
        return
    yield "mean", partial(np.mean, axis=1), 0.05 * observed.std()
    yield "sd", partial(np.std, axis=1), 0.05 * observed.std()
    yield from ((f"autocorrelation at lag {lag}", partial(_autocorrelation, lag=lag), 0.02) for lag in lags)


def _finding(family: Family, statistic: Statistic, observed: Array, simulated: Array) -> Finding:
    name, function, matters = statistic
    with np.errstate(all="ignore"):  # an explosive autoregression simulates infinite values
        seen, expected = float(function(observed[None])[0]), np.nan_to_num(function(simulated))
    beyond = min((expected <= seen).sum(), (expected >= seen).sum())
    low, high = np.quantile(expected, [0.025, 0.975], method="nearest")
    passed = bool(beyond > 0 or max(low - seen, seen - high) < matters)
    message = (
        f"The {name} of {family.response.text} is {seen:.3g}; 95% of data sets simulated from the posterior "
        f"give {low:.3g} to {high:.3g}."
    )
    p_value = min(2 * (beyond + 1) / (len(expected) + 1), 1.0)
    return Finding(f"predicted {name}", family.column, passed, seen, p_value, message)


def predictive_findings(
    models: list[Parameterised], problem: Problem, rng: np.random.Generator
) -> list[Finding]:
    """One data set is simulated from each model. A statistic fails if it lies beyond them all, and well beyond."""
    return [
        _finding(family, statistic, observed, simulated)
        for family, observed, simulated in replicates(models, problem.steps, rng)
        if len(observed)
        for statistic in _statistics(family, observed)
    ]
