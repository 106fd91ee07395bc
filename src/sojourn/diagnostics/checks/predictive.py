"""Posterior predictive checks: does the data set look like those that the posterior's draws simulate?

See Gelman, Meng and Stern (1996).
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.diagnostics.checks.findings import MISSES_DYNAMICS, SIGNIFICANT, UNLIKE_THE_DATA, Aspect, Finding
from sojourn.diagnostics.replicates import Replicates, comparable_replicates
from sojourn.errors import SojournError
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised

_GROUP = "posterior predictions"
_LAGS = (1, 2, 10)  # short memory and long
# Its name, its value by row, a gap that matters, and the fault that such a gap shows.
Statistic = tuple[str, Callable[[Array], Any], float, str]


def _autocorrelation(rows: Array, lag: int, paired: Array) -> Array:
    centred = rows - rows.mean(axis=1, keepdims=True)
    late, early = centred[:, lag:], centred[:, :-lag]
    sums = [np.einsum("dt,dt,t->d", *pair, paired) for pair in ((late, early), (late, late), (early, early))]
    return sums[0] / np.sqrt(sums[1] * sums[2])


def _repeats(rows: Array, lag: int, paired: Array) -> Array:
    return ((rows[:, lag:] == rows[:, :-lag]) & paired).sum(axis=1) / paired.sum()


def _statistics(item: Replicates, one_step: bool) -> Iterator[Statistic]:
    """Values that are drawn one step ahead do not follow each other, so they have no statistics with a lag."""
    name, function, matters = "share of repeats", _repeats, 0.01
    if item.family.kind != "label":
        yield "mean", partial(np.mean, axis=1), 0.05 * item.observed.std(), UNLIKE_THE_DATA
        yield "sd", partial(np.std, axis=1), 0.05 * item.observed.std(), UNLIKE_THE_DATA
        name, function, matters = "autocorrelation", _autocorrelation, 0.02
    for lag in () if one_step else _LAGS:
        if (paired := item.sequences[lag:] == item.sequences[:-lag]).sum() >= 4 * lag:
            yield f"{name} at lag {lag}", partial(function, lag=lag, paired=paired), matters, MISSES_DYNAMICS


def _finding(item: Replicates, statistic: Statistic, count: int) -> Finding:
    """As one of `count`. The draws are too few for so small a level, so their spread must agree."""
    name, function, matters, fault = statistic
    with np.errstate(all="ignore"):  # an explosive autoregression simulates infinite values
        seen, expected = float(function(item.observed[None])[0]), np.nan_to_num(function(item.simulated))
        low, middle, high = np.quantile(expected, [0.025, 0.5, 0.975], method="nearest")
        gap = max(low - seen, seen - high)
        score = 1.96 * abs(seen - middle) / (high - middle if seen > middle else middle - low)
    beyond = min((expected <= seen).sum(), (expected >= seen).sum())
    p_value = min(count * 2 * (beyond / len(expected) if beyond else float(special.ndtr(-score))), 1.0)
    message = (
        f"The {name} of {item.family.response.text} is {seen:.3g}; 95% of data sets simulated from the posterior "
        f"give {low:.3g} to {high:.3g}."
    )
    failed = p_value < SIGNIFICANT and gap >= matters
    if gap > 0 and not failed:
        message += " That is too near to count against the model."
    aspect = Aspect(f"predicted {name}", fault, _GROUP)
    return Finding(aspect, item.family.column, not failed, seen, p_value, message)


def predictive_findings(
    models: list[Parameterised], problem: Problem, rng: np.random.Generator
) -> list[Finding]:
    """One data set is simulated from each model. A statistic fails if it lies beyond them all, and well beyond."""
    try:
        one_step, simulated = comparable_replicates(models, problem, rng)
    except SojournError as error:
        aspect = Aspect("predicted values", UNLIKE_THE_DATA, _GROUP)
        return [Finding(aspect, "", False, np.nan, np.nan, str(error))]
    each = [(item, statistic) for item in simulated for statistic in _statistics(item, one_step)]
    return [_finding(item, statistic, len(each)) for item, statistic in each]
