"""The StudentT family."""

import math
from functools import partial
from typing import Unpack

import numpy as np

from sojourn.arrays import Array
from sojourn.families.autoregressive import Autoregressive
from sojourn.families.base import Parameter
from sojourn.families.links import IDENTITY, LOG
from sojourn.families.numerics.functions import student_cdf
from sojourn.families.numerics.moments import weighted_mean, weighted_moments
from sojourn.families.numerics.rising import log_rising, log_rising_derivative
from sojourn.families.numerics.tails import log_beta_cdf
from sojourn.families.options import ProportionOptions
from sojourn.families.per_column import Responses
from sojourn.families.priors import DefaultPrior

_FIRST_DF = 6.0  # tails heavy enough to discount outliers, with a variance that is still finite
_NORMAL_DF = 1e12  # beyond it the tails are a Normal's, and their ratio would round to 1


class StudentT(Autoregressive):
    """mean + sd · t, where t has `df` degrees of freedom. So `sd` is the scale, and the sd only for large df.

    Parameters
    ----------
    response : str or list of str
        A column, or a monotone transform of it or of its differences, such as "log(y)" or "diff(log(y))".
        A list gives a list of such families, one for each column.
    mean, sd, df : str, optional
        Formulas, such as "x + (1 | id)", for the mean and for the logs of the other two.
    ar : int
        The order of the autoregression: y(t) = mean + ar · (y(t-1), ..., y(t-p)) + noise.
    stable : bool
        Whether estimation keeps every state's autoregression stationary.
    **options
        See `Family`.

    Examples
    --------
    >>> list(sj.Model(2, sj.StudentT("y", shared="df")).fit(data, starts=1).parameters)
    ['transitions', 'y.mean', 'y.sd', 'y.df']
    """

    parameters = (
        Parameter("mean", IDENTITY, prior=DefaultPrior.LOCATION),
        Parameter("sd", LOG, prior=DefaultPrior.SD),
        Parameter("df", LOG, prior=DefaultPrior.DEGREES_OF_FREEDOM),
    )

    def __init__(
        self,
        response: Responses,
        *,
        mean: str | None = None,
        sd: str | None = None,
        df: str | None = None,
        ar: int = 0,
        stable: bool = False,
        **options: Unpack[ProportionOptions],
    ) -> None:
        super().__init__(response, mean=mean, sd=sd, df=df, ar=ar, stable=stable, **options)

    def log_density(self, y: Array, mean: Array, sd: Array, df: Array) -> Array:
        constant = log_rising(0.5, df / 2) - np.log(sd * math.sqrt(2 * math.pi))
        return np.log1p(((y - mean) * (1 / (sd * np.sqrt(df)))) ** 2) * (-0.5 * (df + 1)) + constant

    def derivatives(self, y: Array, mean: Array, sd: Array, df: Array) -> dict[str, Array]:
        deviation = y - mean
        squares = deviation**2 * (1 / (sd**2 * df))
        weight = (df + 1) / (1 + squares)
        weighted = weight * squares
        return {
            "mean": weight * deviation * (1 / (sd**2 * df)),
            "sd": (weighted - 1) * (1 / sd),
            "df": weighted * (0.5 / df) - 0.5 * np.log1p(squares) + log_rising_derivative(0.5, df / 2) / df,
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
