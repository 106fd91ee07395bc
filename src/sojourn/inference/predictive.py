"""The distribution of one response at some steps ahead: an exact mixture, or simulated values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.families.base import Family
from sojourn.formulas.design import distinct_rows
from sojourn.inference.quantiles import Values, invert, some_value, state_mean, state_resultant
from sojourn.model.pieces import case_blocks


def on_own_scale(family: Family, y: Array) -> Array:
    """Numbers as recorded; labels as their positions."""
    return y if family.kind == "label" else family.recorded(y)


def averaged(family: Family, y: Array) -> Array:
    """What a mean is taken of: an angle is a point on the circle."""
    return np.exp(1j * y) if family.kind == "angle" else on_own_scale(family, y)


def component_means(family: Family, values: Values) -> Array:
    """(components, steps or 1), for parameters as `cdf` takes them."""
    if family.kind != "angle" and not family.response.transformed:
        with np.errstate(all="ignore"):
            if (means := family.expectation(**values)) is not None:
                return np.where(np.isfinite(means), means, np.nan)
    shape = np.broadcast_shapes(*((len(value), value.shape[-1]) for value in values.values()))
    count, flat = shape[0] * shape[1], {}
    for name, value in values.items():
        by_step = np.broadcast_to(value, (*value.shape[:-1], shape[1]))
        flat[name] = np.moveaxis(by_step, 0, -2).reshape(*value.shape[1:-1], -1)
    rows = (row for value in flat.values() for row in value.reshape(-1, count))
    examples, codes = distinct_rows(rows, count)
    mean_of = state_resultant if family.kind == "angle" else state_mean
    parts = (examples[part] for part in case_blocks(len(examples), 100))
    distinct = [mean_of(family, {name: value[..., part] for name, value in flat.items()}) for part in parts]
    return np.concatenate(distinct)[codes].reshape(shape)


@dataclass(frozen=True)
class Exact:
    """Components are states, for each set of parameters. Methods take and give one number a step."""

    family: Family
    weights: Array  # (components, steps)
    values: Values  # as `cdf` takes them

    def _mix(self, table: Array) -> Array:
        return np.where(self.weights > 0, self.weights * table, 0).sum(axis=0)

    @cached_property
    def _inside(self) -> Array:
        steps = self.weights.shape[1]
        first = {name: np.broadcast_to(v[0], (*v.shape[1:-1], steps)) for name, v in self.values.items()}
        return some_value(self.family, first)

    def _supported(self, y: Array, is_cdf: bool) -> Array:
        supported = self.family.in_support(y)
        function = self.family.cdf if is_cdf else self.family.survival
        with np.errstate(all="ignore"):
            mixed = self._mix(function(np.where(supported, y, self._inside), **self.values))
        return np.where(supported, mixed, (y > self._inside) == is_cdf)

    def below(self, y: Array) -> Array:
        """P(Y <= y)."""
        return self._supported(y, True)

    def above(self, y: Array) -> Array:
        """P(Y > y)."""
        return self._supported(y, False)

    def mass(self, y: Array) -> Array:
        """P(Y = y) for a discrete family."""
        with np.errstate(all="ignore"):
            masses = self._mix(np.exp(self.family.log_density(y, **self.values)))
        return np.where(self.family.in_support(y), masses, 0)

    def quantile(self, probabilities: Array) -> Array:
        # Lowered, so that rounding does not step past a count that just reaches it.
        targets = probabilities * (1 - 1e-14)
        return invert(
            self.family, lambda y: self._mix(self.family.cdf(y, **self.values)) >= targets, self._inside
        )

    def mean(self) -> Array:
        return self._mix(component_means(self.family, self.values))


@dataclass(frozen=True)
class Sampled:
    """The same, from simulated values."""

    family: Family
    draws: Array  # (steps, draws), sorted
    has_mean: bool  # whether the family has one on the recorded scale

    def below(self, y: Array) -> Array:
        counts = [row.searchsorted(value, "right") for row, value in zip(self.draws, y, strict=True)]
        return np.array(counts) / self.draws.shape[1]

    def above(self, y: Array) -> Array:
        return 1 - self.below(y)

    def mass(self, y: Array) -> Array:
        return self.below(y) - self.below(y - 1)

    def quantile(self, probabilities: Array) -> Array:
        steps, count = self.draws.shape
        # Of n draws, the k-th has k / (n + 1) below it on average.
        ranks = np.clip(np.rint(probabilities * (count + 1)).astype(int), 1, count)
        return self.draws[np.arange(steps), ranks - 1]

    def mean(self) -> Array:
        """Missing too where one draw decides it, as happens to an explosive state under a log."""
        with np.errstate(all="ignore"):
            values = averaged(self.family, self.draws)
            means, count = values.mean(axis=1), values.shape[1]
            if self.family.response.transformed and count >= 100:
                spread = np.abs(values - values[:, count // 2, None])
                means[spread.max(axis=1) > 0.25 * spread.sum(axis=1)] = np.nan
        return np.where(np.isfinite(means) & self.has_mean, means, np.nan)


Predictive = Exact | Sampled


def recorded_quantile(predictive: Predictive, probability: float, steps: int, centres: Array | None) -> Array:
    """On the recorded scale. Angles are counted from opposite `centres`, so an interval may wrap."""
    family = predictive.family
    probabilities = np.full(steps, probability if family.response.increasing else 1 - probability)
    if centres is not None:
        probabilities = (probabilities + predictive.below(np.angle(-np.exp(1j * centres)))) % 1
    return on_own_scale(family, predictive.quantile(probabilities))
