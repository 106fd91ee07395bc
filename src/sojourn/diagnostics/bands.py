"""Any function of the parameters, with its interval: by the delta method, or from a posterior's draws."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.diagnostics.inspection import Inspection
from sojourn.errors import interval_level
from sojourn.estimation.estimate import Estimate
from sojourn.estimation.mcmc.sampled import Sampled
from sojourn.families.links import Link, mean_direction, wrapped
from sojourn.model.layout import Tensors

Function = Callable[[Tensors], Array]  # of tensors with one leading axis, which it keeps


class Band(NamedTuple):
    estimate: Array
    lower: Array
    upper: Array


class Bands:
    """Given values have no uncertainty, so their bounds are NaN."""

    def __init__(self, inspection: Inspection, level: float) -> None:
        self._tail = (1 - interval_level(level)) / 2
        self._source, self._stack = inspection.source, inspection.stacked_tensors

    def of(self, function: Function, link: Link) -> Band:
        """`link` gives the range that a fit's interval must stay in."""
        with np.errstate(all="ignore"):
            values = function(self._stack)
            if isinstance(self._source, Sampled):
                return _from_draws(values, self._tail, link)
            if self._source is None:
                return Band(values[0], *np.full((2, *values.shape[1:]), np.nan))
            if link.circular:
                function = partial(_turn_from, values[0], function)
            margin = -special.ndtri(self._tail) * self._source.uncertainty.of(function)
            return Band(values[0], *link.interval(values[0], margin))

    def off_edge(self, band: Band, key: str) -> Band:
        """The band of a parameter, in which an entry estimated on the edge of its range has the summary's bound.

        The delta method would give it no width at all.
        """
        if not isinstance(self._source, Estimate):
            return band
        uncertainty, shape = self._source.uncertainty, (*band.estimate.shape[:-1], 1)
        on_edge = ~np.isnan(uncertainty.trials[key]).reshape(shape)
        if not on_edge.any():
            return band
        bounds = uncertainty.intervals(self._source.standard_errors, 1 - 2 * self._tail)
        lower, upper = (bound[key].reshape(shape) for bound in bounds)
        on_edge = on_edge & (lower <= band.estimate) & (band.estimate <= upper)
        return Band(band.estimate, np.where(on_edge, lower, band.lower), np.where(on_edge, upper, band.upper))


def _turn_from(centre: Array, function: Function, tensors: Tensors) -> Array:
    return wrapped(function(tensors) - centre)


def _from_draws(values: Array, tail: float, link: Link) -> Band:
    if not link.circular:
        return Band(values.mean(axis=0), *np.quantile(values, [tail, 1 - tail], axis=0))
    mean = mean_direction(values)
    return Band(mean, *(mean + np.quantile(wrapped(values - mean), [tail, 1 - tail], axis=0)))
