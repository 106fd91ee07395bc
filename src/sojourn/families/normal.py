"""The Normal family."""

import math
from typing import Unpack

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.families.autoregressive import Autoregressive
from sojourn.families.base import Parameter
from sojourn.families.links import IDENTITY, LOG
from sojourn.families.numerics.functions import normal_cdf
from sojourn.families.numerics.moments import weighted_moments
from sojourn.families.options import ProportionOptions
from sojourn.families.per_column import Responses
from sojourn.families.priors import Conjugacy, DefaultPrior

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Normal(Autoregressive):
    """Real values with `mean` and `sd`, and optionally an autoregression.

    Parameters
    ----------
    response : str or list of str
        A column, or a monotone transform of it or of its differences, such as "log(y)" or "diff(log(y))".
        A list gives a list of such families, one for each column.
    mean, sd : str, optional
        Formulas, such as "x + (1 | id)", for the mean and for the log of the sd.
    ar : int
        The order of the autoregression: y(t) = mean + ar · (y(t-1), ..., y(t-p)) + noise.
    stable : bool
        Whether estimation keeps every state's autoregression stationary.
    **options
        See `Family`.

    Examples
    --------
    >>> sj.Model(2, sj.Normal("y", shared="sd")).fit(data).parameters["y.sd"].round()
    array([1., 1.])
    """

    parameters = (
        Parameter("mean", IDENTITY, prior=DefaultPrior.LOCATION),
        Parameter("sd", LOG, prior=DefaultPrior.SD),
    )
    closed_form = True

    def __init__(
        self,
        response: Responses,
        *,
        mean: str | None = None,
        sd: str | None = None,
        ar: int = 0,
        stable: bool = False,
        **options: Unpack[ProportionOptions],
    ) -> None:
        super().__init__(response, mean=mean, sd=sd, ar=ar, stable=stable, **options)

    @property
    def conjugacy(self) -> Conjugacy | None:
        is_plain = self.has_likelihood_of(Normal) and not (self.links or self.stable)
        return Conjugacy.NORMAL if is_plain else None

    def log_density(self, y: Array, mean: Array, sd: Array) -> Array:
        return -0.5 * ((y - mean) * (1 / sd)) ** 2 - (np.log(sd) + _LOG_ROOT_TWO_PI)

    def derivatives(self, y: Array, mean: Array, sd: Array) -> dict[str, Array]:
        precision = 1 / sd
        z = (y - mean) * precision
        return {"mean": z * precision, "sd": (z * z - 1) * precision}

    def cdf(self, y: Array, mean: Array, sd: Array) -> Array:
        return normal_cdf((y - mean) * (1 / sd))

    def survival(self, y: Array, mean: Array, sd: Array) -> Array:
        return normal_cdf((mean - y) * (1 / sd))

    def log_tail(self, y: Array, upper: bool, mean: Array, sd: Array) -> Array:
        return special.log_ndtr((mean - y if upper else y - mean) / sd)

    def tail_derivatives(self, y: Array, upper: bool, mean: Array, sd: Array) -> dict[str, Array]:
        sign = -1 if upper else 1
        z = sign * (y - mean) / sd
        hazard = math.sqrt(2 / math.pi) / (special.erfcx(-z / math.sqrt(2)) * sd)
        return {"mean": -sign * hazard, "sd": -z * hazard}

    def sample(self, rng: np.random.Generator, mean: Array, sd: Array) -> Array:
        return mean + sd * rng.standard_normal(mean.shape)

    def expectation(self, mean: Array, sd: Array) -> Array:
        return mean

    def quantile(self, scores: Array, mean: Array, sd: Array) -> Array:
        return mean + sd * scores

    def estimate(self, y: Array, weights: Array) -> dict[str, Array]:
        return weighted_moments(y, weights)
