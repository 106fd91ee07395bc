"""The StudentT family."""

import math
from functools import partial

import numpy as np

from sojourn.arrays import Array
from sojourn.families.autoregressive import Autoregressive
from sojourn.families.base import Parameter
from sojourn.families.links import IDENTITY, LOG
from sojourn.families.numerics.functions import student_cdf
from sojourn.families.numerics.moments import weighted_mean, weighted_moments
from sojourn.families.numerics.rising import log_rising, log_rising_slope
from sojourn.families.numerics.tails import log_beta_cdf
from sojourn.families.priors import DefaultPrior

_FIRST_DF = 6.0
_NORMAL_DF = 1e12  # beyond it the tails are a Normal's, and their ratio would round to 1


class StudentT(Autoregressive):
    """mean + sd · t, where t has `df` degrees of freedom. So `sd` is the scale, and the sd only for large df.

    It takes `ar` and `stable` as Normal does.
    """

    parameters = (
        Parameter("mean", IDENTITY, prior=DefaultPrior.LOCATION),
        Parameter("sd", LOG, prior=DefaultPrior.SD),
        Parameter("df", LOG, prior=DefaultPrior.DEGREES_OF_FREEDOM),
    )

    def log_density(self, y: Array, mean: Array, sd: Array, df: Array) -> Array:
        constant = log_rising(0.5, df / 2) - np.log(sd * math.sqrt(2 * math.pi))
        return np.log1p(((y - mean) * (1 / (sd * np.sqrt(df)))) ** 2) * (-0.5 * (df + 1)) + constant

    def derivatives(self, y: Array, mean: Array, sd: Array, df: Array) -> dict[str, Array]:
        deviation = y - mean
        squares = deviation**2 * (1 / (sd**2 * df))
        weight = (df + 1) / (1 + squares)
        pull = weight * squares
        return {
            "mean": weight * deviation * (1 / (sd**2 * df)),
            "sd": (pull - 1) * (1 / sd),
            "df": pull * (0.5 / df) - 0.5 * np.log1p(squares) + log_rising_slope(0.5, df / 2) / df,
        }

    def cdf(self, y: Array, mean: Array, sd: Array, df: Array) -> Array:
        return student_cdf(df, (y - mean) / sd)

    def survival(self, y: Array, mean: Array, sd: Array, df: Array) -> Array:
        return student_cdf(df, (mean - y) / sd)

    def log_tail(self, y: Array, upper: bool, mean: Array, sd: Array, df: Array) -> Array:
        t, df = (mean - y if upper else y - mean) / sd, np.minimum(df, _NORMAL_DF)
        scale = 1 / (df + t * t)
        both = log_beta_cdf(df / 2, np.array(0.5), df * scale, t * t * scale, 2 * student_cdf(df, t))
        return both - math.log(2)

    def tail_derivatives(self, y: Array, upper: bool, **values: Array) -> dict[str, Array]:
        hazard = np.exp(self.log_density(y, **values) - self.log_tail(y, upper, **values))
        by_mean = hazard if upper else -hazard
        by_df = self.differences(partial(self.log_tail, y, upper), values, ["df"])
        return {"mean": by_mean, "sd": by_mean * (y - values["mean"]) / values["sd"]} | by_df

    def sample(self, rng: np.random.Generator, mean: Array, sd: Array, df: Array) -> Array:
        return mean + sd * rng.standard_t(df)

    def expectation(self, mean: Array, sd: Array, df: Array) -> Array:
        return np.where(df > 1, mean, np.nan)

    def estimate(self, y: Array, weights: Array) -> dict[str, Array]:
        mean, sd = weighted_moments(y, weights).values()
        for _ in range(2):  # steps of EM at a fixed df, which take the outliers out of the moments
            trust = weights / (_FIRST_DF + ((y - mean[:, None]) / np.maximum(sd, 1e-300)[:, None]) ** 2)
            mean = weighted_mean(y, trust)
            sd = np.sqrt(weighted_mean((y - mean[:, None]) ** 2, trust))
        return {"mean": mean, "sd": sd, "df": np.full(len(mean), _FIRST_DF)}
