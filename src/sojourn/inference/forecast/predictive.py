"""The distribution of one response at some steps ahead: an exact mixture, or simulated values."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.families.base import Family
from sojourn.families.inversion import bounds, edges_of_atoms, invert
from sojourn.families.modifiers.wrapper import at_cases
from sojourn.families.quantiles import (
    Values,
    as_score,
    excess_of,
    likely_values,
    solve,
    state_mean,
    state_resultant,
)
from sojourn.formulas.design import distinct_rows
from sojourn.kernels.threads import in_parallel
from sojourn.model.recursions.chunks import case_blocks

_SAMPLE = 200  # steps whose quantiles show where to tabulate for the rest


def on_own_scale(family: Family, y: Array) -> Array:
    """Numbers as recorded; labels as their positions."""
    return y if family.kind == "label" else family.recorded(y)


def component_means(family: Family, values: Values) -> Array:
    """(components, steps or 1), for parameters as `cdf` takes them."""
    return family.mean_by(_means_without_mass, dict(values))


def _means_without_mass(family: Family, values: Values) -> Array:
    if not family.response.transformed:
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
    distinct = in_parallel(lambda part: mean_of(family, at_cases(flat, part)), parts)
    return np.concatenate(distinct)[codes].reshape(shape)


@dataclass(frozen=True)
class ExactPredictive:
    """Components are states, for each set of parameters. Methods take and give one number a step."""

    family: Family
    weights: Array  # (components, steps)
    values: Values  # as `cdf` takes them

    def _at(self, steps: Any) -> "ExactPredictive":
        return ExactPredictive(self.family, self.weights[:, steps], at_cases(self.values, steps))

    @cached_property
    def _is_constant(self) -> bool:
        """Whether the steps differ in their weights alone."""
        return all(value.shape[-1] == 1 for value in self.values.values())

    def _mix(self, table: Array) -> Array:
        if not np.isfinite(table).all():
            table = np.where(self.weights > 0, table, 0)
        return np.einsum("ij,ij->j", self.weights, np.broadcast_to(table, self.weights.shape))

    def _once(self, y: Array) -> Array:
        """One value, where it would give every step the same table."""
        return y[:1] if self._is_constant and (y == y[0]).all() else y

    def _likely(self, probabilities: Array) -> Array:
        """Values of the component at which the weights, in the states' order, add up to each probability."""
        steps = np.arange(self.weights.shape[1])
        chosen = (self.weights.cumsum(axis=0) >= probabilities * 0.999).argmax(axis=0)
        own = {
            name: np.moveaxis(v[chosen, ..., steps % v.shape[-1]], 0, -1) for name, v in self.values.items()
        }
        return likely_values(self.family, own)

    @cached_property
    def _inside(self) -> Array:
        """A value within the support, for each step or for all."""
        some = self._at(slice(1)) if self._is_constant else self
        return some._likely(np.array([0.5]))[0]

    def _supported(self, y: Array, is_cdf: bool) -> Array:
        y = self._once(y)
        supported = self.family.in_support(y) & np.isfinite(y)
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
        """P(Y = y), for a value that a discrete family can record."""
        with np.errstate(all="ignore"):
            return self._mix(np.exp(self.family.log_density(self._once(y), **self.values)))

    def quantile(self, probabilities: Array) -> Array:
        # Lowered, so that rounding does not step past a count that just reaches it.
        targets = probabilities * (1 - 1e-14)
        search = ExactPredictive._searched
        if self._is_constant and len(targets) > 8 * _SAMPLE:
            search = partial(ExactPredictive._looked_up, table=self._tabulated(targets))
        parts = case_blocks(len(targets), len(self.weights) // 4 + 1)
        return np.concatenate(in_parallel(lambda part: search(self._at(part), targets[part]), parts))

    def _score(self, y: Array, steps: Array) -> Array:
        own = self if len(steps) == self.weights.shape[1] else self._at(steps)
        return as_score(own._mix(self.family.cdf(y, **own.values)))

    def _searched(self, targets: Array) -> Array:
        return solve(self.family, self._score, as_score(targets), self._likely(targets))

    def _tabulated(self, targets: Array) -> tuple[Array, Array]:
        """Points that lie thick where the quantiles do, and each component's cdf there, (points, components)."""
        family, some = self.family, np.linspace(0, len(targets) - 1, _SAMPLE).astype(int)
        found = np.sort(self._at(some)._searched(targets[some]))
        found = np.concatenate([[2 * found[0] - found[-1]], found, [2 * found[-1] - found[0]]])
        points = np.interp(np.linspace(0, _SAMPLE + 1, len(targets) // 8), np.arange(_SAMPLE + 2), found)
        points = (
            np.r_[points - 1, points].round() if family.discrete else np.r_[points, edges_of_atoms(family)]
        )
        low, high = bounds(family)
        points = np.unique(points[(low < points) & (points <= high)])
        supported = family.in_support(points)
        with np.errstate(all="ignore"):
            table = family.cdf(np.where(supported, points, self._inside), **self.values)
        return points, np.where(supported, table, points > self._inside).T.copy()

    def _looked_up(self, targets: Array, table: tuple[Array, Array]) -> Array:
        """From so narrow a bracket, a count needs no evaluation of the family and a number about one."""
        (points, cdf), weights, scores = table, self.weights.T.copy(), as_score(targets)

        def mixed(places: Array) -> Array:
            return np.einsum("ij,ij->i", weights, cdf.take(places, axis=0, mode="clip"))

        below = np.zeros(len(targets), int)
        for bit in reversed(range(len(points).bit_length())):
            below += (mixed(below + (1 << bit)) < targets) << bit
        nearby = [np.clip(below + shift, 0, len(points) - 1) for shift in (-1, 0, 1)]
        excess = excess_of(self.family, self._score, scores, np.broadcast_to(self._inside, scores.shape))
        return invert(self.family, excess, [(points[at], as_score(mixed(at)) - scores) for at in nearby])

    def mean(self) -> Array:
        return self._mix(component_means(self.family, self.values))


@dataclass(frozen=True)
class SimulatedPredictive:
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
            is_angle = self.family.kind == "angle"  # which is averaged as a point on the circle
            values = np.exp(1j * self.draws) if is_angle else on_own_scale(self.family, self.draws)
            means, count = values.mean(axis=1), values.shape[1]
            if self.family.response.transformed and count >= 100:
                spread = np.abs(values - values[:, count // 2, None])
                means[spread.max(axis=1) > 0.25 * spread.sum(axis=1)] = np.nan
        return np.where(np.isfinite(means) & self.has_mean, means, np.nan)


Predictive = ExactPredictive | SimulatedPredictive


def recorded_quantile(predictive: Predictive, probability: float, steps: int, centres: Array | None) -> Array:
    """On the recorded scale. Angles are counted from opposite `centres`, so an interval may wrap."""
    family = predictive.family
    probabilities = np.full(steps, probability if family.response.increasing else 1 - probability)
    if centres is not None:
        probabilities = (probabilities + predictive.below(np.angle(-np.exp(1j * centres)))) % 1
    return on_own_scale(family, predictive.quantile(probabilities))
