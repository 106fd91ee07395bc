"""The distributions that a prior can have, as densities of link values. Each includes its link's Jacobian.

Link values are (..., entries, k), where k is 1 for a scalar. Settings have a first axis of entries.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.families.covariance import Covariance, inverse_root
from sojourn.families.links import SOFTMAX, Link
from sojourn.families.ordinal import Cumulative

_NUDGE = 1e-6  # of a central difference: near the cube root of the rounding error


class PriorDistribution:
    def log_density(self, u: Array) -> Array:
        """(..., entries), up to a constant."""
        raise NotImplementedError

    def room(self, u: Array) -> Any:
        """A change in the link values that is large."""
        return 1.0

    def with_gradient(self, u: Array) -> tuple[Array, Array]:
        """By central differences. Their error costs Hamiltonian steps some acceptance, but no exactness."""
        k, step = u.shape[-1], _NUDGE * self.room(u)
        nudges = np.concatenate([np.zeros((1, k)), np.eye(k), -np.eye(k)])
        log_densities = self.log_density(u[..., None, :, :] + nudges[:, None] * np.atleast_3d(step)[:, None])
        rises = log_densities[..., 1 : k + 1, :] - log_densities[..., k + 1 :, :]
        return log_densities[..., 0, :], rises.swapaxes(-1, -2) / (2 * step)


@dataclass(frozen=True)
class NormalPrior(PriorDistribution):
    mean: Array
    sd: Array

    def with_gradient(self, u: Array) -> tuple[Array, Array]:
        z = (u[..., 0] - self.mean) / self.sd
        return -0.5 * z * z, (-z / self.sd)[..., None]


@dataclass(frozen=True)
class Dirichlet(PriorDistribution):
    """On the softmax of the link values. An impossible outcome has the concentration 0."""

    concentration: Array

    def with_gradient(self, u: Array) -> tuple[Array, Array]:
        shares = SOFTMAX.inverse(u[..., None])[..., 0]
        log_densities = (self.concentration * np.log(shares + (self.concentration == 0))).sum(axis=-1)
        return log_densities, self.concentration - shares * self.concentration.sum(axis=-1, keepdims=True)


@dataclass(frozen=True)
class OfValue(PriorDistribution):
    """A density of a scalar's natural value."""

    link: Link

    def of_value(self, value: Array) -> Array:
        raise NotImplementedError

    def room(self, u: Array) -> Any:
        return 1.0 if self.link.has_edge or self.link.circular else np.abs(u)

    def log_density(self, u: Array) -> Array:
        value = self.link.inverse(u[..., 0])
        return self.of_value(value) + np.log(np.abs(self.link.pull_back(value, np.ones(1))))


@dataclass(frozen=True)
class PowerGamma(OfValue):
    """The value to this power is Gamma: 1 for a rate, and -2 for an sd whose variance is inverse chi-squared."""

    power: float
    shape: Array
    rate: Array

    def of_value(self, value: Array) -> Array:
        return (self.power * self.shape - 1) * np.log(value) - self.rate * value**self.power


@dataclass(frozen=True)
class NormalOn(OfValue):
    """Normal on the scale of another link than the model's."""

    scale: Link
    mean: Array
    sd: Array

    def of_value(self, value: Array) -> Array:
        z = (self.scale.forward(value) - self.mean) / self.sd
        return -0.5 * z * z - np.log(self.scale.pull_back(value, np.ones(1)))


@dataclass(frozen=True)
class BetaPrior(OfValue):
    successes: Array
    failures: Array

    def of_value(self, value: Array) -> Array:
        return (self.successes - 1) * np.log(value) + (self.failures - 1) * np.log1p(-value)


@dataclass(frozen=True)
class VonMisesPrior(OfValue):
    mean: Array
    sd: Array

    def of_value(self, value: Array) -> Array:
        return np.cos(value - self.mean) / self.sd**2


@dataclass(frozen=True)
class HalfT(PriorDistribution):
    """On an sd, whose link value is its log."""

    df: Array
    scale: Array

    def with_gradient(self, u: Array) -> tuple[Array, Array]:
        ratio = np.exp(2 * u[..., 0]) / (self.df * self.scale**2)
        gradient = 1 - (self.df + 1) * ratio / (1 + ratio)
        return u[..., 0] - (self.df + 1) / 2 * np.log1p(ratio), gradient[..., None]


@dataclass(frozen=True)
class OrderedDirichlet(PriorDistribution):
    """On the probabilities of ordered levels."""

    link: Cumulative
    concentration: Array

    def _log_density_at(self, thresholds: Array) -> Array:
        scalar = self.link.scalar
        return np.log(scalar.pull_back(scalar.inverse(-np.abs(thresholds)), np.ones(1)))

    def with_gradient(self, u: Array) -> tuple[Array, Array]:
        """The Jacobian is the product of the gaps between thresholds, and of the link's density at each."""
        value, powers = self.link.inverse(u[..., None]), self.concentration[..., None] - 1
        gaps = np.exp(u[..., 1:-1])
        thresholds = np.concatenate([-u[..., :1], gaps], axis=-1).cumsum(axis=-1)
        here, up, down = (self._log_density_at(thresholds + nudge) for nudge in (0, _NUDGE, -_NUDGE))
        onward = (up - down)[..., ::-1].cumsum(axis=-1)[..., ::-1] / (2 * _NUDGE)
        gradient = self.link.pull_back(value, powers / value)[..., 0]
        gradient[..., 0] -= onward[..., 0]
        gradient[..., 1:-1] += onward[..., 1:] * gaps + 1
        log_densities = (powers * np.log(value)).sum(axis=(-2, -1))
        return log_densities + here.sum(axis=-1) + u[..., 1:-1].sum(axis=-1), gradient


@dataclass(frozen=True)
class InverseWishart(PriorDistribution):
    """With a diagonal scale, so that each variance is as if `df` values with sd `scale` had been seen."""

    link: Covariance
    df: Array
    scale: Array  # (entries, columns)

    def with_gradient(self, u: Array) -> tuple[Array, Array]:
        size = self.link.size
        square = u.reshape(*u.shape[:-1], size, size)
        root = self.link.root(square)
        inverse = inverse_root(root)
        whitened = inverse * self.scale[:, None]
        powers = (2 * (size - np.arange(size)) - (self.df[:, None] + 2 * size))[:, None] * np.eye(size)
        halves, product = self.df[:, None, None] / 2, inverse.swapaxes(-1, -2) @ whitened
        gradient = powers + self.link.through_root(root, halves * product @ product.swapaxes(-1, -2))
        return (powers * square - halves * whitened**2).sum(axis=(-2, -1)), gradient.reshape(u.shape)


@dataclass(frozen=True)
class Lkj(PriorDistribution):
    """On a correlation matrix (Lewandowski, Kurowicka and Joe, 2009). An entry is one row of its root."""

    concentration: float

    def with_gradient(self, u: Array) -> tuple[Array, Array]:
        power, squares = u.shape[-1] + 2 * self.concentration - 1, 1 + (u * u).sum(axis=-1)
        return -power / 2 * np.log(squares), -power * u / squares[..., None]


class FlatPartials(PriorDistribution):
    """Each partial autocorrelation of a stable autoregression is uniform."""

    def log_density(self, u: Array) -> Array:
        return -2 * np.logaddexp(u, -u)[..., 0]


@dataclass(frozen=True)
class StableNormal(PriorDistribution):
    """Normal on the user's coefficients of a stable autoregression, cut off where it would not be stable."""

    predictor: Any
    mean: Array  # (entries, design columns)
    precision: Array  # 0 for a coefficient with another prior
    jacobians: float  # how often an entry counts the lags' Jacobian

    def room(self, u: Array) -> Any:
        return 1 + np.abs(u)

    def log_density(self, u: Array) -> Array:
        squares = self.precision * (self.predictor.to_user(u) - self.mean) ** 2
        return self.jacobians * np.linalg.slogdet(self.predictor.jacobian(u))[1] - squares.sum(axis=-1) / 2
