"""The Normal family."""

import math
from typing import Any

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.errors import whole_number
from sojourn.families.base import Family, Parameter, weighted_moments
from sojourn.families.links import IDENTITY, LOG


class Normal(Family):
    """Normal with `mean` and `sd`. With `ar=p`, y(t) = mean + ar · (y(t-1), ..., y(t-p)) + noise."""

    parameters = (Parameter("mean", IDENTITY), Parameter("sd", LOG))
    closed_form = True
    settings = ("ar",)

    def __init__(self, response: str, *, ar: int = 0, **options: Any) -> None:
        self.ar = whole_number("ar", ar, least=0, most=100)
        super().__init__(response, **options)

    def log_density(self, y: Array, mean: Array, sd: Array) -> Array:
        return -0.5 * ((y - mean) / sd) ** 2 - np.log(sd * math.sqrt(2 * math.pi))

    def derivatives(self, y: Array, mean: Array, sd: Array) -> dict[str, Array]:
        z = (y - mean) / sd
        return {"mean": z / sd, "sd": (z * z - 1) / sd}

    def cdf(self, y: Array, mean: Array, sd: Array) -> Array:
        return special.ndtr((y - mean) / sd)

    def survival(self, y: Array, mean: Array, sd: Array) -> Array:
        return special.ndtr((mean - y) / sd)

    def sample(self, rng: np.random.Generator, mean: Array, sd: Array) -> Array:
        return mean + sd * rng.standard_normal(mean.shape)

    def expectation(self, mean: Array, sd: Array) -> Array:
        return mean

    def quantile(self, scores: Array, mean: Array, sd: Array) -> Array:
        return mean + sd * scores

    def estimate(self, y: Array, weights: Array) -> dict[str, Array]:
        return weighted_moments(y, weights)
