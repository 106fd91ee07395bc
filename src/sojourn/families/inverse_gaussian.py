"""The InverseGaussian family."""

import numpy as np
from scipy import special

from sojourn.arrays import Array, in_logs
from sojourn.families.dispersed import Dispersed
from sojourn.families.numerics.functions import normal_cdf
from sojourn.families.numerics.moments import weighted_mean


class InverseGaussian(Dispersed):
    """Positive values with `mean` and `sd`. With `dispersion=True`, the variance is dispersion · mean³.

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
    >>> sj.Model(1, sj.InverseGaussian("wait")).fit([1.0, 2.0, 6.0]).parameters["wait.mean"].round(2)
    array([3.])
    """

    def variance_function(self, mean: Array) -> tuple[Array, Array]:
        return mean * mean * mean, 3 / mean

    def log_density(self, y: Array, mean: Array, **spread: Array) -> Array:
        dispersion = self.dispersion_of(mean, **spread)
        squares = (y - mean) ** 2 * (1 / y) * (-0.5 / (dispersion * mean**2))
        return squares - 0.5 * np.log(2 * np.pi * dispersion) - 1.5 * np.log(y)

    def scores(self, y: Array, mean: Array, dispersion: Array) -> tuple[Array, Array]:
        deviation = y - mean
        scaled = deviation * (1 / (dispersion * mean**2))
        return scaled * (1 / mean), scaled * deviation * (0.5 / y) - 0.5

    def _terms(self, y: Array, mean: Array, spread: dict[str, Array]) -> tuple[Array, Array]:
        """The distribution function is Φ of the first, plus the second."""
        root = 1 / np.sqrt(self.dispersion_of(mean, **spread) * y)
        z = root * (y / mean - 1)
        return z, 0.5 * np.exp(-0.5 * z * z) * special.erfcx(root * (y / mean + 1) / np.sqrt(2))

    def cdf(self, y: Array, mean: Array, **spread: Array) -> Array:
        z, reflected = self._terms(y, mean, spread)
        return normal_cdf(z) + reflected

    def survival(self, y: Array, mean: Array, **spread: Array) -> Array:
        z, reflected = self._terms(y, mean, spread)
        return np.maximum(normal_cdf(-z) - reflected, 0)

    def log_tail(self, y: Array, upper: bool, mean: Array, **spread: Array) -> Array:
        """Beyond the mean both terms hold exp(-z² / 2), which is taken out before it underflows."""
        root = 1 / np.sqrt(2 * self.dispersion_of(mean, **spread) * y)
        z, reflected = root * (y / mean - 1), special.erfcx(root * (y / mean + 1))
        outer = in_logs(0.5 * np.maximum(special.erfcx(np.abs(z)) - np.copysign(reflected, z), 0)) - z * z
        return np.where((z >= 0) == upper, outer, in_logs(-np.expm1(outer)))

    def sample(self, rng: np.random.Generator, mean: Array, **spread: Array) -> Array:
        return np.maximum(rng.wald(mean, 1 / self.dispersion_of(mean, **spread)), np.finfo(float).tiny)

    def best_dispersion(self, y: Array, weights: Array) -> tuple[Array, Array]:
        mean = weighted_mean(y, weights)
        return mean, np.maximum(weighted_mean(1 / y, weights) - 1 / mean, 1e-30 / mean)
