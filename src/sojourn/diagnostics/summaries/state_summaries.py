"""Each state as the data show it: its level in every column, and when in a cycle it occurs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from sojourn.arrays import Array
from sojourn.diagnostics.covariates import DAY, covariates
from sojourn.diagnostics.inspection import Inspection, Series
from sojourn.families.numerics.moments import weighted_mean, weighted_moments
from sojourn.timegrid.times.clock import period_length, wall_seconds

_BINS = 48  # half hours of a day
_LEAST_TURNS = 4  # with fewer, a rhythm cannot be told from a passing change
# Without a pattern each of two harmonics' power is exponential, so this is passed by chance once in 50.
_CLEAR_POWER = 4.6


def _present(series: Series, weights: Array) -> tuple[Array, Array]:
    present = ~np.isnan(series.values)
    return (series.values, weights) if present.all() else (series.values[present], weights[:, present])


def state_means(series: Series, weights: Array) -> Array:
    """In the user's units, weighted by the state probabilities; NaN for a state that holds no value."""
    values, weights = _present(series, weights)
    is_angle = series.family.kind == "angle"
    means = np.angle(weights @ np.exp(1j * values)) if is_angle else weighted_mean(values, weights)
    return np.where(weights.sum(axis=1) > 0.5, means, np.nan)


def usual_ranges(series: Series, weights: Array) -> Array:
    """(states, 2): the limits of the middle 80% of each state's values. Angles spread round their mean."""
    centres = np.nan_to_num(state_means(series, weights))
    values, weights = _present(series, weights)
    thin = slice(None, None, len(values) // 100_000 + 1)
    limits = []
    for centre, row in zip(centres, weights[:, thin] + 1e-300, strict=True):
        turns = np.round((values[thin] - centre) / (2 * np.pi)) * (series.family.kind == "angle")
        near = values[thin] - 2 * np.pi * turns
        limits.append(np.quantile(near, [0.1, 0.9], weights=row, method="inverted_cdf"))
    return np.array(limits)


def level_shares(series: Series, weights: Array) -> Array:
    """(states, levels): how often each label occurs in each state."""
    values, weights = _present(series, weights)
    counts = np.array([np.bincount(values.astype(int), row, len(series.levels or ())) for row in weights])
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)


def most_telling(inspection: Inspection, columns: list[Series], count: int) -> list[Series]:
    """So many of the columns, in their own order, that have the most mutual information with the states."""
    if len(columns) <= count:
        return columns
    information = np.array([_mutual_information(series, inspection.weights) for series in columns])
    return [columns[k] for k in np.sort(np.argsort(-information, kind="stable")[:count])]


def _mutual_information(series: Series, weights: Array) -> float:
    """Summed over the steps. Numbers are cut at their deciles, so that a difference in spread counts too."""
    values, weights = _present(series, weights)
    bins = values if series.levels else np.quantile(values, np.linspace(0.1, 0.9, 9)).searchsorted(values)
    counts = np.array([np.bincount(bins.astype(int), row) for row in weights])
    return float(
        special.rel_entr(counts, np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()).sum()
    )


def changes(series: Series, weights: Array, starts: Array) -> dict[str, Array]:
    """Each state's `mean` and `sd` of the change from one step to the next, which tell autoregressive states apart."""
    differences = np.diff(series.values, prepend=np.nan)
    differences[starts] = np.nan
    return weighted_moments(np.nan_to_num(differences), weights * ~np.isnan(differences))


@dataclass(frozen=True)
class Rhythm:
    """The states' shares of the data by phase of a cycle."""

    column: str
    period: float  # in seconds for time stamps
    stamped: bool
    shares: Array  # (states, equal bins from phase 0); NaN in a bin without data
    clear: Array  # for each state, whether its pattern repeats from turn to turn

    def window(self, state: int) -> tuple[float, float] | None:
        """The stretch round its peak in which a state is nearer its highest share than its lowest."""
        shares = self.shares[state]
        low, high = np.nanmin(shares), np.nanmax(shares)
        if not self.clear[state] or high < 1.25 * low:
            return None
        # The run of bins with the largest total excess, which a single noisy bin does not cut short.
        excess = np.nan_to_num(shares - (low + high) / 2, nan=-1e-9)
        totals, bins = np.append(0, np.tile(excess, 2).cumsum()), np.arange(len(shares))
        gains = totals[bins[:, None] + bins + 1] - totals[bins[:, None]]
        first, length = np.unravel_index(gains.argmax(), gains.shape)
        width = self.period / len(shares)
        return first * width, (first + length + 1) * width % self.period


def _cycle(inspection: Inspection) -> tuple[str, float, bool, Array] | None:
    """The model's own cycle, or else the day if time stamps are finer than that."""
    spec, steps = inspection.model.spec, inspection.steps
    for item in covariates(inspection.model).values():
        if item.cycles:
            lengths = [factor.length for factor in item.cycles]
            period = DAY if item.stamped and DAY in lengths else max(lengths)
            return item.name, period, item.stamped, np.asarray(spec.scope(steps).columns[item.name], float)
    if isinstance(steps.time, pd.DatetimeIndex) and period_length(steps.step or "1D") <= DAY / 4:
        return str(spec.time), DAY, True, wall_seconds(steps.time)
    return None


def rhythm(inspection: Inspection) -> Rhythm | None:
    """None if there is no cycle, or if the data hold too few turns of it."""
    if (cycle := _cycle(inspection)) is None:
        return None
    column, period, stamped, clock = cycle
    kept = np.flatnonzero(inspection.problem.observed & ~np.isnan(clock))
    phases, weights = clock[kept] % period / period, inspection.weights[:, kept]
    sequences = inspection.steps.ends.searchsorted(kept, "right")
    turns = np.cumsum((np.diff(phases, prepend=2) <= 0) | (np.diff(sequences, prepend=0) > 0))
    if turns.max(initial=0) < _LEAST_TURNS:
        return None
    count = min(_BINS, len(np.unique(phases[:10_000].round(6))))
    bins = (phases * count + 1e-6).astype(int) % count
    seen = np.bincount(bins, minlength=count)
    shares = np.array([np.bincount(bins, row, count) for row in weights]) / np.where(seen, seen, np.nan)
    return Rhythm(column, period, stamped, shares, _repeats(weights, phases, turns))


def _repeats(weights: Array, phases: Array, turns: Array) -> Array:
    """Rayleigh's test of whether each turn's first or second harmonic points the same way."""
    centred = weights - weights.mean(axis=1, keepdims=True)
    firsts = np.flatnonzero(np.diff(turns, prepend=-1))
    powers = []
    for harmonic in (1, 2):
        waves = np.add.reduceat(centred * np.exp(2j * np.pi * harmonic * phases), firsts, axis=1)
        powers.append(np.abs(waves.sum(axis=1)) ** 2 / ((np.abs(waves) ** 2).sum(axis=1) + 1e-9))
    # The power cannot pass the number of turns.
    return np.max(powers, axis=0) > min(_CLEAR_POWER, 0.7 * len(firsts))
