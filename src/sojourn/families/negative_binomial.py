"""The NegativeBinomial family."""

from collections.abc import Callable
from typing import Unpack

import numpy as np

from sojourn.arrays import Array
from sojourn.families.base import Parameter
from sojourn.families.counts import Counts, times_log
from sojourn.families.links import LOG
from sojourn.families.numerics.functions import beta_cdf
from sojourn.families.numerics.moments import weighted_moments
from sojourn.families.numerics.rising import at_counts, log_factorial, log_rising, log_rising_derivative
from sojourn.families.numerics.tails import log_beta_cdf
from sojourn.families.options import NumberOptions
from sojourn.families.per_column import Responses
from sojourn.families.priors import DefaultPrior

_POISSON = 1e-100  # stands in for a dispersion of 0


class NegativeBinomial(Counts):
    """Counts with mean `rate` and variance rate + dispersion · rate². At dispersion 0 it is the Poisson.

    Parameters
    ----------
    response : str or list of str
        A column of counts, or "diff(...)" of a counter's readings.
        A list gives a list of such families, one for each column.
    rate, dispersion : str, optional
        Formulas for their logs, such as "x + offset(log(hours))".
    **options
        See `Family`.

    Examples
    --------
    >>> sj.Model(1, sj.NegativeBinomial("n")).fit([0, 1, 2, 4, 13]).parameters["n.rate"].round(2)
    array([4.])
    """

    parameters = (
        Parameter("rate", LOG, may_be_zero=True, prior=DefaultPrior.COUNT_RATE),
        Parameter("dispersion", LOG, may_be_zero=True),
    )

    def __init__(
        self,
        response: Responses,
        *,
        rate: str | None = None,
        dispersion: str | None = None,
        **options: Unpack[NumberOptions],
    ) -> None:
        super().__init__(response, rate=rate, dispersion=dispersion, **options)

    def log_density(self, y: Array, rate: Array, dispersion: Array) -> Array:
        size = _size(dispersion)
        of_counts = _of_counts(log_rising, y, size) - log_factorial(y)
        return of_counts + times_log(y, rate) - (y + size) * np.log1p(rate / size)

    def derivatives(self, y: Array, rate: Array, dispersion: Array) -> dict[str, Array]:
        size = _size(dispersion)
        share = (y + size) / (rate + size)
        by_log_size = _of_counts(log_rising_derivative, y, size) + share * rate - size * np.log1p(rate / size)
        return {"rate": y / np.maximum(rate, 1e-150) - share, "dispersion": by_log_size * -size}

    def cdf(self, y: Array, rate: Array, dispersion: Array) -> Array:
        size = np.minimum(_size(dispersion), 1e9 * (1 + rate))  # past this the ratio loses more than it gains
        return beta_cdf(size, y + 1, size / (rate + size))

    def survival(self, y: Array, rate: Array, dispersion: Array) -> Array:
        size = np.minimum(_size(dispersion), 1e15)
        return beta_cdf(y + 1, size, rate / (rate + size))

    def log_tail(self, y: Array, upper: bool, rate: Array, dispersion: Array) -> Array:
        size = np.minimum(_size(dispersion), 1e15 if upper else 1e9 * (1 + rate))  # as in those two
        chance, rest = rate / (rate + size), size / (rate + size)
        return log_beta_cdf(y + 1, size, chance, rest) if upper else log_beta_cdf(size, y + 1, rest, chance)

    def sample(self, rng: np.random.Generator, rate: Array, dispersion: Array) -> Array:
        size = _size(dispersion)
        return rng.poisson(rng.gamma(size, rate / size))

    def expectation(self, rate: Array, dispersion: Array) -> Array:
        return rate

    def estimate(self, y: Array, weights: Array) -> dict[str, Array]:
        rate, sd = weighted_moments(y, weights).values()
        # A guess at the states cuts the counts into slices, each narrower than the state behind it.
        return {
            "rate": rate,
            "dispersion": np.maximum(sd**2 - rate, 0.2 * rate) / np.maximum(rate, 1e-9) ** 2,
        }


def _size(dispersion: Array) -> Array:
    return 1 / np.maximum(dispersion, _POISSON)


def _of_counts(function: Callable[[Array, Array], Array], y: Array, size: Array) -> Array:
    return at_counts(lambda counts: function(counts, size), y) if size.shape[-1] == 1 else function(y, size)
