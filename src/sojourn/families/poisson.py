"""The Poisson family."""

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.families.base import Family, Parameter, weighted_mean
from sojourn.families.links import LOG


class Poisson(Family):
    """Counts with mean `rate`."""

    parameters = (Parameter("rate", LOG, may_be_zero=True),)
    kind = "count"
    support = "a whole number that is not negative"
    closed_form = True

    def in_support(self, y: Array) -> Array:
        return (y >= 0) & (y == np.floor(y))

    def log_density(self, y: Array, rate: Array) -> Array:
        return np.where(y > 0, y * np.log(rate), 0) - rate - special.gammaln(y + 1)

    def derivatives(self, y: Array, rate: Array) -> dict[str, Array]:
        return {"rate": y / np.maximum(rate, 1e-150) - 1}

    def cdf(self, y: Array, rate: Array) -> Array:
        return special.pdtr(y, rate)

    def survival(self, y: Array, rate: Array) -> Array:
        return special.pdtrc(y, rate)

    def sample(self, rng: np.random.Generator, rate: Array) -> Array:
        return rng.poisson(rate)

    def expectation(self, rate: Array) -> Array:
        return rate

    def estimate(self, y: Array, weights: Array) -> dict[str, Array]:
        return {"rate": weighted_mean(y, weights)}
