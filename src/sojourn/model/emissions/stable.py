"""Estimation under stable=True.

The internal coefficients of the lags are the inverse tanh of their partial autocorrelations. Any real values
give a stationary autoregression, and each stationary one has such values (Barndorff-Nielsen and Schou, 1973).
"""

import copy
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.model.emissions.bound_family import Densities
from sojourn.model.emissions.emission import Emission
from sojourn.model.parameters.block import Block
from sojourn.model.parameters.information import Information
from sojourn.model.parameters.predictor import Predictor
from sojourn.model.spec.layout import Tensors

RADIUS = 1 - 1e-6  # that no root passes
_EDGE = 1 - 1e-7  # a partial autocorrelation that EM would put past the bound stops here
_RIDGE = 0.1  # keeps steps short at the bound, where the information vanishes


def _from_partials(partials: Array) -> Array:
    """Lag coefficients by the recursion of Durbin and Levinson, with the roots scaled to lie within RADIUS."""
    coefficients = partials.copy()
    for k in range(1, partials.shape[-1]):
        coefficients[..., :k] -= partials[..., k, None] * coefficients[..., k - 1 :: -1]
    return coefficients * RADIUS ** np.arange(1, partials.shape[-1] + 1)


def _to_partials(coefficients: Array) -> Array:
    """The inverse; an autoregression that is not stationary gets an entry of size 1 or more, or NaN."""
    partials = coefficients / RADIUS ** np.arange(1, coefficients.shape[-1] + 1)
    with np.errstate(all="ignore"):
        for k in range(partials.shape[-1] - 1, 0, -1):
            last = partials[..., k, None]
            partials[..., :k] = (partials[..., :k] + last * partials[..., k - 1 :: -1]) / (1 - last**2)
    return partials


def _pulled_in(coefficients: Array) -> Array:
    """The coefficients, with each root that lies past the bound moved onto it."""
    coefficients = coefficients.copy()
    outside = ~(np.abs(_to_partials(coefficients)) < 1).all(axis=-1) & np.isfinite(coefficients).all(axis=-1)
    for row in map(tuple, np.argwhere(outside)):
        roots = np.roots([1, *-coefficients[row]])
        coefficients[row] = -np.poly(roots / np.maximum(np.abs(roots) / (RADIUS * _EDGE), 1))[1:].real
    return coefficients


class _StablePredictor(Predictor):
    """`plain` on internal coefficients whose lags are bounded."""

    def __init__(self, plain: Predictor, lags: slice) -> None:
        self.block, self.bounds, self.rows = plain.block, plain.bounds, plain.rows
        self.centre, self.scale, self.shift = plain.centre, plain.scale, plain.shift
        self.sparse = plain.sparse
        self.plain, self.lags, self.lag_scale = plain, lags, plain.scale[lags.start - 1 : lags.stop - 1]

    def with_lags(self, tensor: Array, values: Array) -> Array:
        tensor = tensor.copy()
        tensor[..., self.lags] = values
        return tensor

    def linear(self, tensor: Array) -> Array:
        """The coefficients on `rows`."""
        return self.with_lags(tensor, _from_partials(np.tanh(tensor[..., self.lags])) * self.lag_scale)

    def bounded(self, linear: Array) -> Array:
        """The inverse of `linear`, for the nearest stationary autoregression."""
        partials = _to_partials(_pulled_in(linear[..., self.lags] / self.lag_scale))
        return self.with_lags(linear, np.arctanh(np.clip(partials, -1 + 1e-16, 1 - 1e-16)))

    def jacobian(self, tensor: Array) -> Array:
        """(..., lags, lags): the derivative of `linear`'s lags, on the last axis, in each internal one."""
        partials = np.tanh(tensor[..., self.lags])[..., None, :]
        own = np.eye(partials.shape[-1], dtype=bool)
        # The recursion is linear in each partial autocorrelation.
        derivatives = _from_partials(np.where(own, 1, partials)) - _from_partials(np.where(own, 0, partials))
        return derivatives * self.lag_scale * (1 - partials**2).swapaxes(-1, -2)

    def grouped(self, tensor: Array) -> Array:
        return self.plain.grouped(self.linear(tensor))

    def to_user(self, tensor: Array) -> Array:
        return self.plain.to_user(self.linear(tensor))

    def to_internal(self, tensor: Array) -> Array:
        return self.bounded(self.plain.to_internal(tensor))


class Stable(Emission):
    """An emission whose first parameter has lags, in the bounded coefficients."""

    def __init__(self, plain: Emission) -> None:
        vars(self).update(vars(plain))
        name, predictor = next(iter(plain.predictors.items()))
        block, key = predictor.block, plain.family.ar_key
        lags = block.slots[key].columns
        if not np.delete(block.free, list(block.silent), axis=0)[..., lags].all():
            raise SojournError(f"stable=True cannot go with fixed values of {key!r}. Leave one of them out.")
        self.plain, self.mean, self.key = plain, _StablePredictor(predictor, lags), block.key
        self.predictors = plain.predictors | {name: self.mean}
        self._lags_held = copy.copy(plain)
        self._lags_held.blocks = [
            replace(block, index=self.mean.with_lags(block.index, np.array(-1))),
            *plain.blocks[1:],
        ]

    def shifted(self, shifts: Tensors) -> "Stable":
        return Stable(self.plain.shifted(shifts))

    def stacked(self, blocks: Mapping[str, Block]) -> "Stable":
        return Stable(self.plain.stacked(blocks))

    def _linear(self, tensors: Tensors) -> Tensors:
        return tensors | {self.key: self.mean.linear(tensors[self.key])}

    def densities(self, tensors: Tensors) -> Densities:
        return self.plain.densities(self._linear(tensors))

    def widths(self, tensors: Tensors, weights: Array) -> tuple[Array, Array]:
        return self.plain.widths(self._linear(tensors), weights)

    def gradient(self, tensors: Tensors, weights: Array) -> Tensors:
        gradient = self.plain.gradient(self._linear(tensors), weights)
        of_lags = gradient[self.key][..., self.mean.lags]
        of_lags[...] = (self.mean.jacobian(tensors[self.key]) @ of_lags[..., None])[..., 0]
        return gradient

    def information(self, tensors: Tensors, weights: Array) -> list[Information]:
        (plain,), lags = self.plain.information(self._linear(tensors), weights), self.mean.lags
        change = np.tile(np.eye(plain.by_row.shape[-1]), (self.states, 1, 1))
        jacobians = self.mean.jacobian(tensors[self.key])
        change[:, lags, lags] = jacobians.reshape(-1, self.states, *jacobians.shape[-2:]).mean(axis=0)
        matrices = change @ plain.by_row @ change.swapaxes(1, 2)
        matrices[:, lags, lags] += _RIDGE * np.eye(lags.stop - lags.start)
        return [Information(self.blocks, matrices)]

    def _held_inside(self, linear: Tensors, weights: Array) -> Tensors:
        """Bounded coefficients for an estimate. If its lags must move, the rest is estimated again for them."""
        lags = linear[self.key][..., self.mean.lags] / self.mean.lag_scale
        if np.isfinite(lags).all() and ((inside := _pulled_in(lags)) != lags).any():
            moved = linear | {self.key: self.mean.with_lags(linear[self.key], inside * self.mean.lag_scale)}
            linear = self._lags_held.update(moved, weights)
        return linear | {self.key: self.mean.bounded(linear[self.key])}

    def estimate(self, weights: Array) -> Tensors:
        return self._held_inside(self.plain.estimate(weights), weights)

    def update(self, tensors: Tensors, weights: Array) -> Tensors:
        return self._held_inside(self.plain.update(self._linear(tensors), weights), weights)
