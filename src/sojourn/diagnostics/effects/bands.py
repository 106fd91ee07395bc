"""Any function of the parameters, with its interval: from the likelihood, or from a posterior's draws."""

from typing import NamedTuple

import numpy as np

from sojourn.arrays import Array
from sojourn.diagnostics.inspection import Inspection
from sojourn.errors import interval_level
from sojourn.estimation.mcmc.sampled import Sampled
from sojourn.estimation.uncertainty.intervals import Intervals
from sojourn.estimation.uncertainty.scales import Quantity
from sojourn.families.links import Link, mean_direction, wrapped


class Band(NamedTuple):
    estimate: Array
    lower: Array
    upper: Array


class Bands:
    """Given values have no uncertainty, so their bounds are NaN."""

    def __init__(self, inspection: Inspection, level: float) -> None:
        self._tail = (1 - interval_level(level)) / 2
        self._source, self._stack = inspection.source, inspection.stacked_tensors
        self._intervals: Intervals | None = None

    def of(self, quantity: Quantity, grid: Array | None = None) -> Band:
        """`grid` holds the rising values of a covariate along the last axis, if it has such values."""
        with np.errstate(all="ignore"):
            values = quantity.natural(quantity.function(self._stack))
        if isinstance(self._source, Sampled):
            return _from_draws(values, self._tail, quantity.link)
        if self._source is None:
            return Band(values[0], *np.full((2, *values.shape[1:]), np.nan))
        self._intervals = self._intervals or Intervals(self._source.uncertainty, 1 - 2 * self._tail)
        return Band(values[0], *self._intervals.of(quantity, grid)[:2])


def _from_draws(values: Array, tail: float, link: Link) -> Band:
    if not link.circular:
        return Band(values.mean(axis=0), *np.quantile(values, [tail, 1 - tail], axis=0))
    mean = mean_direction(values)
    return Band(mean, *(mean + np.quantile(wrapped(values - mean), [tail, 1 - tail], axis=0)))
