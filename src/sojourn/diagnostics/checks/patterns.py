"""Whether the moves or the values follow the time of day, the day of the week or the wave of a panel."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from sojourn.arrays import Array
from sojourn.diagnostics.checks.findings import Aspect, Finding, Misfit, bonferroni
from sojourn.diagnostics.checks.paths import Paths, as_misfits, compare, equal_bins
from sojourn.diagnostics.checks.state_residuals import StateResiduals
from sojourn.diagnostics.covariates import DAY
from sojourn.timegrid.times.clock import period_length, wall_seconds

_DRIFT = Aspect("drift", "misses a change over the waves")
_FEWEST_TURNS = 3  # of a cycle, in all sequences; with fewer, a rhythm cannot be told from a passing change
_WAVES = 6  # bins at most, so that each holds enough subjects
_MATTERS = 0.05  # the sd of the bins' mean residuals, over that of the residuals


class _Bins(NamedTuple):
    of_step: Array
    names: list[str]
    turns: Array  # each step's turn of the cycle, or its subject: what must repeat the pattern
    fault: str
    remedy: str  # completes "Try ... in the transitions"


def rhythms(paths: Paths, residuals: StateResiduals) -> list[Finding]:
    problem, findings = paths.problem, []
    if not isinstance(problem.steps.time, pd.DatetimeIndex):
        return []
    seconds = wall_seconds(problem.steps.time) + 3 * DAY  # 1970 began on a Thursday
    hours = [f"from {hour:02}:00 to {hour + 3:02}:00" for hour in range(0, 24, 3)]
    days = [f"on {day}days" for day in ("Mon", "Tues", "Wednes", "Thurs", "Fri", "Satur", "Sun")]
    spacing = np.diff(seconds)[np.diff(problem.steps.owners) == 0]
    for name, period, names in (("daily", 1, hours), ("weekly", 7, days)):
        turns, phases = np.divmod(seconds / (period * DAY), 1)
        of_step = (phases * len(names) + 1e-6).astype(int) % len(names)
        turns = np.cumsum((np.diff(turns, prepend=0) != 0) | (problem.steps.places == 0))
        too_coarse = len(spacing) and np.median(spacing) > period * DAY / 2
        too_short = np.ptp(seconds) < period * DAY * (1 - 2 / len(names))
        if too_coarse or too_short or len(np.unique(turns[problem.scored])) < _FEWEST_TURNS:
            continue
        term = f"cyclic({problem.spec.time}, period='{period}D')"
        if any(f.period and period_length(f.period) == period * DAY for f in problem.spec.factors.values()):
            term += " (with a higher df, where it is in use)"
        bins = _Bins(of_step, names, turns, f"The model leaves out a {name} rhythm", term)
        groups = [_in_transitions(paths, bins, ordered=False), _in_values(residuals, bins)]
        aspect = Aspect(f"{name} rhythm", f"leaves out a {name} rhythm")
        findings += bonferroni(
            aspect, groups, f"The data show no clear {name} rhythm that the model leaves out."
        )
    return findings


def drift(paths: Paths, residuals: StateResiduals) -> list[Finding]:
    """A wave is a place in the sequences at which some subject is observed."""
    steps, scored = paths.problem.steps, paths.problem.scored
    waves = np.unique(steps.places[scored])
    if len(waves) < 2:
        return []
    tops = waves if len(waves) <= _WAVES else equal_bins(steps.places[scored], _WAVES)
    lasts = waves.searchsorted(tops) + 1
    spans = zip([1, *lasts[:-1] + 1], lasts, strict=True)
    names = [f"at wave {first}" if first == last else f"at waves {first} to {last}" for first, last in spans]
    of_step, fault = tops[:-1].searchsorted(steps.places), "The data drift over the waves"
    free = 'initial="free", or ' * (paths.problem.spec.initial == "stationary")
    bins = _Bins(of_step, names, steps.owners, fault, f"{free}the wave as a covariate")
    groups = _in_first_states(paths, fault), _in_transitions(paths, bins, True), _in_values(residuals, bins)
    return bonferroni(
        _DRIFT, groups, "The data show no clear drift over the waves that the model leaves out."
    )


def _in_first_states(paths: Paths, fault: str) -> list[Misfit]:
    spec, steps, compared = paths.problem.spec, paths.problem.steps, []
    initial = paths.problem.layout.chain.to_states(paths.operator.initial_of(np.arange(len(steps.ends))))
    for state, label in enumerate(spec.labels):
        starts = (paths.states[:, steps.starts] == state).sum(axis=1, keepdims=True)
        counts = np.array(np.broadcast_arrays(len(steps.ends), starts, initial[state].sum()))
        if found := compare(counts, pattern_only=False):
            message = (
                f"{fault}: {found.observed[0]:.0%} of the sequences start in state {label}, against "
                f'{found.expected[0]:.0%} in the model. Try fitting it with initial="free".'
            )
            compared.append((found, message))
    return as_misfits(compared, ordered=False)[:-1]  # the shares add to 1, so their sum is no chi-square


def _in_transitions(paths: Paths, bins: _Bins, ordered: bool) -> list[Misfit]:
    compared = []
    counts = paths.exits_by_bin(bins.of_step[paths.into], len(bins.names))
    for label, own in zip(paths.problem.spec.labels, counts, strict=True):
        if found := compare(own, pattern_only=True):
            high, low = found.scores.argmax(), found.scores.argmin()
            message = (
                f"{bins.fault}: the chance of leaving state {label} in a step is {found.observed[high]:.2g} "
                f"{bins.names[high]} and {found.observed[low]:.2g} {bins.names[low]}, against "
                f"{found.expected[high]:.2g} and {found.expected[low]:.2g} in the model. Try {bins.remedy} in "
                "the transitions."
            )
            compared.append((found, message))
    return as_misfits(compared, ordered)


def _in_values(residuals: StateResiduals, bins: _Bins) -> list[Misfit]:
    spec, misfits = residuals.problem.spec, []
    cells, of_step = np.unique(bins.turns * len(bins.names) + bins.of_step, return_inverse=True)
    for number, column in enumerate(spec.responses):
        for words, series, weights in _series(residuals, number):
            sums = np.array([np.bincount(of_step, values) for values in (series, series**2, weights)])
            if found := _analysis_of_variance(cells % len(bins.names), sums, len(bins.names)):
                p_value, size, means = found
                high, low = bins.names[np.nanargmax(means)], bins.names[np.nanargmin(means)]
                message = (
                    f"{bins.fault}: the residuals of {column} {words} {high} than {low}. Try {bins.remedy} in "
                    f"the transitions or in a formula of {column}."
                )
                misfits.append(Misfit(p_value, size, size > _MATTERS, message, column))
    return misfits


def _series(residuals: StateResiduals, number: int) -> Iterator[tuple[str, Array, Array]]:
    """Words for a difference between two bins, a series of mean 0, and each step's weight."""
    spec, scored = residuals.problem.spec, residuals.scored[number]
    locations = residuals.weights * residuals.location[number]
    yield "are higher", locations.sum(axis=0), scored
    yield "spread more", (residuals.weights * residuals.dispersion[number]).sum(axis=0), scored
    if spec.states > 1:
        for label, own, weights in zip(spec.labels, locations, residuals.weights, strict=True):
            yield f"in state {label} are higher", own, weights * scored


def _analysis_of_variance(bins: Array, sums: Array, count: int) -> tuple[float, float, Array] | None:
    """The p-value, the size and the bins' means, from each cell's bin and its sums of values, squares and weights."""
    totals, squares, weights = (np.bincount(bins, row, count) for row in sums)
    live = weights >= 1
    freedom, spare = live.sum() - 1, (live[bins] & (sums[2] > 0)).sum() - live.sum()
    if min(freedom, spare) < 1 or not squares[live].sum() > 0:
        return None
    means = totals / np.where(live, weights, np.nan)
    totals, squares, weights = totals[live], squares[live], weights[live]
    pooled = squares.sum() / weights.sum()
    # A bin's own variance is too small where a rare event has not occurred.
    precisions = weights**2 / np.maximum(squares, pooled * weights)
    deviations = means[live] - np.average(means[live], weights=precisions)
    # Slow changes make the cells of a bin differ, but are no pattern over the bins.
    scatter = np.nansum((sums[0] - sums[2] * means[bins]) ** 2) * (spare + live.sum()) / spare
    statistic, dispersion = precisions @ deviations**2, scatter / squares.sum()
    ratio = statistic / freedom / max(dispersion, 1e-9)
    p_value = max(special.chdtrc(freedom, statistic), special.fdtrc(freedom, spare, ratio))
    return p_value, float(np.sqrt(np.average(deviations**2, weights=weights) / pooled)), means
