"""Measures of an estimator, with Monte Carlo standard errors (Morris, White and Crowther, 2019).

Each is a function of the means of some scores over the replications. A block's figure is the mean of its entries'.
"""

from dataclasses import dataclass

import numpy as np

from sojourn.arrays import Array
from sojourn.study.entries import Entries
from sojourn.study.records import Records

OF_BLOCKS = ("bias", "rmse", "relative_bias", "relative_rmse", "coverage", "width")


@dataclass(frozen=True)
class Measure:
    scores: Array  # (replications, entries)
    is_root: bool = False  # whether an entry's figure is the root of its mean score

    def of(self, entries: Array) -> "Measure":
        return Measure(self.scores[:, entries], self.is_root)

    def from_means(self, means: Array) -> Array:
        return np.sqrt(means) if self.is_root else means

    def _linearised(self) -> tuple[Array, Array]:
        """Each entry's figure, and each replication's influence on it."""
        figures = self.from_means(self.scores.sum(axis=0) / len(self.scores))
        return figures, self.scores / (2 * np.maximum(figures, 1e-300)) if self.is_root else self.scores

    def by_entry(self) -> tuple[Array, Array]:
        """The figures, and their standard errors."""
        with np.errstate(all="ignore"):
            figures, influence = self._linearised()
            return figures, _standard_error(influence)

    def overall(self) -> tuple[float, float]:
        """The mean of the figures. Its standard error allows for the entries' erring together."""
        with np.errstate(all="ignore"):
            figures, influence = self._linearised()
            count = np.float64(len(figures))
            return float(figures.sum() / count), float(_standard_error(influence.sum(axis=1) / count))


def _standard_error(influence: Array) -> Array:
    count = len(influence)
    if count < 2:
        return np.full(influence.shape[1:], np.nan)
    return influence.std(axis=0, ddof=1) / np.sqrt(count)


def entry_measures(entries: Entries, records: Records) -> dict[str, Measure]:
    """Over the fits that gave a result, converged or not. For power, a failed fit has detected nothing."""
    estimate, lower, upper = records.values[~records.failed].transpose(1, 0, 2)
    with np.errstate(all="ignore"):
        error = entries.errors(estimate)
        relative = error / np.where(entries.true == 0, np.nan, entries.true)
        true = estimate - error  # for an angle, on the estimate's own turn of the circle
        slack = 1e-12 * np.abs(estimate)
        covered = np.where(np.isnan(error), np.nan, (lower - slack <= true) & (true <= upper + slack))
        detected = (records.values[:, 1] > 0) | (records.values[:, 2] < 0)
        return {
            "mean": Measure(np.where(np.isnan(error), estimate, entries.true + error)),
            "bias": Measure(error),
            "rmse": Measure(error**2, is_root=True),
            "relative_bias": Measure(relative),
            "relative_rmse": Measure(relative**2, is_root=True),
            "coverage": Measure(covered),
            "width": Measure(upper - lower),
            "power": Measure(np.where(entries.is_effect, detected, np.nan)),
        }


def fit_measures(records: Records) -> dict[str, Measure]:
    """Of the fits as wholes."""
    return {
        "decoding_accuracy": Measure(records.accuracy[~records.failed, None]),
        "failed": Measure(1.0 * records.failed[:, None]),
        "not_converged": Measure(1.0 * (~records.failed & ~records.converged)[:, None]),
    }
