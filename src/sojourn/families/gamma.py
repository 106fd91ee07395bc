"""The Gamma family."""

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.families.base import Family, Parameter, weighted_moments
from sojourn.families.links import LOG


class Gamma(Family):
    """Positive values with `mean` and `sd`."""

    parameters = (Parameter("mean", LOG), Parameter("sd", LOG))
    support = "positive"

    def in_support(self, y: Array) -> Array:
        return y > 0

    def log_density(self, y: Array, mean: Array, sd: Array) -> Array:
        shape, rate = (mean / sd) ** 2, mean / sd**2
        return (shape - 1) * np.log(y) - rate * y + (shape * np.log(rate) - special.gammaln(shape))

    def derivatives(self, y: Array, mean: Array, sd: Array) -> dict[str, Array]:
        shape, rate = (mean / sd) ** 2, mean / sd**2
        by_log_shape = shape * (np.log(y) + (np.log(rate) - special.digamma(shape)))
        by_log_rate = shape - rate * y
        return {
            "mean": (2 * by_log_shape + by_log_rate) / mean,
            "sd": (by_log_shape + by_log_rate) * (-2 / sd),
        }

    def cdf(self, y: Array, mean: Array, sd: Array) -> Array:
        return special.gammainc((mean / sd) ** 2, y * mean / sd**2)

    def survival(self, y: Array, mean: Array, sd: Array) -> Array:
        return special.gammaincc((mean / sd) ** 2, y * mean / sd**2)

    def sample(self, rng: np.random.Generator, mean: Array, sd: Array) -> Array:
        return np.maximum(rng.gamma((mean / sd) ** 2, sd**2 / mean), np.finfo(float).tiny)

    def expectation(self, mean: Array, sd: Array) -> Array:
        return mean

    def estimate(self, y: Array, weights: Array) -> dict[str, Array]:
        return weighted_moments(y, weights)
