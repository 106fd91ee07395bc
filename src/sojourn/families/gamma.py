"""The Gamma family."""

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.families.dispersed import Dispersed
from sojourn.families.numerics.functions import affine, digamma_excess, gamma_tail, log_gamma_excess
from sojourn.families.numerics.moments import weighted_mean
from sojourn.families.numerics.tails import log_gamma_tail

_LARGE_SHAPE = 1e4  # beyond it, the terms of the usual log-density cancel to too few digits


class Gamma(Dispersed):
    """Positive values with `mean` and `sd`. With `dispersion=True`, the variance is dispersion · mean².

    Parameters
    ----------
    response : str or list of str
        A column, or a monotone transform of it or of its differences, such as "log(y)" or "diff(log(y))".
        A list gives a list of such families, one for each column.
    mean, sd : str, optional
        Formulas, such as "x + (1 | id)", for the logs of these parameters.
    dispersion : bool or str, optional
        True, or a formula, makes `dispersion` a parameter in place of `sd`, as in a generalised linear model.
    **options
        See `Family`.

    Examples
    --------
    >>> steps = sj.Model(1, sj.Gamma("step", zero_inflated=True)).fit([0.0, 1.0, 2.0, 6.0])
    >>> steps.parameters["step.mean"].round(2), steps.parameters["step.zero"].round(2)
    (array([3.]), array([0.25]))
    """

    def variance_function(self, mean: Array) -> tuple[Array, Array]:
        return mean**2, 2 / mean

    def log_density(self, y: Array, mean: Array, **spread: Array) -> Array:
        shape = 1 / self.dispersion_of(mean, **spread)
        constant = 0.5 * np.log(shape / (2 * np.pi)) - log_gamma_excess(shape)
        if shape.max(initial=0) < _LARGE_SHAPE:  # then one log a value serves all states
            return affine(constant + shape * (1 - np.log(mean)), (shape - 1, np.log(y)), (-shape / mean, y))
        ratio = y * (1 / mean)
        return shape * (np.log(ratio) - (ratio - 1)) + constant - np.log(y)

    def scores(self, y: Array, mean: Array, dispersion: Array) -> tuple[Array, Array]:
        shape, ratio = 1 / dispersion, y * (1 / mean)
        excess = ratio - 1
        return excess * (shape / mean), shape * (excess - np.log(ratio) + digamma_excess(shape))

    def cdf(self, y: Array, mean: Array, **spread: Array) -> Array:
        shape = 1 / self.dispersion_of(mean, **spread)
        return gamma_tail(shape, y * (shape / mean), upper=False)

    def survival(self, y: Array, mean: Array, **spread: Array) -> Array:
        shape = 1 / self.dispersion_of(mean, **spread)
        return gamma_tail(shape, y * (shape / mean), upper=True)

    def log_tail(self, y: Array, upper: bool, mean: Array, **spread: Array) -> Array:
        shape = 1 / self.dispersion_of(mean, **spread)
        return log_gamma_tail(shape, y * (shape / mean), upper)

    def sample(self, rng: np.random.Generator, mean: Array, **spread: Array) -> Array:
        dispersion = self.dispersion_of(mean, **spread)
        return np.maximum(rng.gamma(1 / dispersion, mean * dispersion), np.finfo(float).tiny)

    def quantile(self, scores: Array, mean: Array, **spread: Array) -> Array:
        shape, tail = 1 / self.dispersion_of(mean, **spread), special.ndtr(-np.abs(scores))
        standard = np.where(scores < 0, special.gammaincinv(shape, tail), special.gammainccinv(shape, tail))
        return np.maximum(standard * mean / shape, np.finfo(float).tiny)

    def best_dispersion(self, y: Array, weights: Array) -> tuple[Array, Array]:
        mean = weighted_mean(y, weights)
        gap = np.maximum(np.log(mean) - weighted_mean(np.log(y), weights), 1e-30)
        # It solves log(shape) - digamma(shape) = gap; the start and the Newton steps are Minka's (2002).
        shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
        for _ in range(3):
            slope = np.maximum(shape * (shape * special.zeta(2, shape) - 1), 0.5)
            shape = 1 / (1 / shape + (gap + digamma_excess(shape)) / np.where(shape < 1e6, slope, 0.5))
        return mean, 1 / shape
