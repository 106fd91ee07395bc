"""The Poisson family."""

from typing import Unpack

import numpy as np

from sojourn.arrays import Array
from sojourn.families.base import Parameter
from sojourn.families.counts import Counts, times_log
from sojourn.families.links import LOG
from sojourn.families.numerics.functions import gamma_tail
from sojourn.families.numerics.moments import weighted_mean
from sojourn.families.numerics.rising import log_factorial
from sojourn.families.numerics.tails import log_gamma_tail
from sojourn.families.options import NumberOptions
from sojourn.families.per_column import Responses
from sojourn.families.priors import Conjugacy, DefaultPrior


class Poisson(Counts):
    """Counts with mean `rate`.

    Parameters
    ----------
    response : str or list of str
        A column of counts, or "diff(...)" of a counter's readings.
        A list gives a list of such families, one for each column.
    rate : str, optional
        A formula for its log, such as "x + offset(log(hours))".
    **options
        See `Family`.

    Examples
    --------
    >>> sj.Model(2, sj.Poisson("n")).fit([1, 3] * 10 + [38, 42] * 10).parameters["n.rate"].round()
    array([ 2., 40.])
    """

    parameters = (Parameter("rate", LOG, may_be_zero=True, prior=DefaultPrior.COUNT_RATE),)
    closed_form = True

    def __init__(
        self, response: Responses, *, rate: str | None = None, **options: Unpack[NumberOptions]
    ) -> None:
        super().__init__(response, rate=rate, **options)

    @property
    def conjugacy(self) -> Conjugacy | None:
        return Conjugacy.POISSON if self.has_likelihood_of(Poisson) and not self.links else None

    def log_density(self, y: Array, rate: Array) -> Array:
        return times_log(y, rate) - rate - log_factorial(y)

    def derivatives(self, y: Array, rate: Array) -> dict[str, Array]:
        return {"rate": y / np.maximum(rate, 1e-150) - 1}

    def cdf(self, y: Array, rate: Array) -> Array:
        return gamma_tail(y + 1, rate, upper=True)

    def survival(self, y: Array, rate: Array) -> Array:
        return gamma_tail(y + 1, rate, upper=False)

    def log_tail(self, y: Array, upper: bool, rate: Array) -> Array:
        return log_gamma_tail(y + 1, rate, not upper)

    def sample(self, rng: np.random.Generator, rate: Array) -> Array:
        return rng.poisson(rate)

    def expectation(self, rate: Array) -> Array:
        return rate

    def estimate(self, y: Array, weights: Array) -> dict[str, Array]:
        return {"rate": weighted_mean(y, weights)}
