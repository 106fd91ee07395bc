"""What is left of log Γ and of its derivative after the leading terms of Stirling's series.

Densities written with these keep their digits at large shapes. On long arrays they are also several times as
fast as scipy's functions, since numpy's log works on vectors.
"""

import math

import numpy as np
from scipy import special

from sojourn.arrays import Array

_SHIFT = 8  # the series below are good to 1e-13 from here on
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730)
_OF_LOG_GAMMA = [number / (2 * k * (2 * k - 1)) for k, number in enumerate(_BERNOULLI, 1)]
_OF_DIGAMMA = [number / (2 * k) for k, number in enumerate(_BERNOULLI, 1)]


def _series(coefficients: list[float], square: Array) -> Array:
    total = coefficients[-1] * square
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= square
    return total + coefficients[0]


def _is_short(x: Array) -> bool:
    return x.size < 200 and bool((x < 1e3).all())


def log_gamma_excess(x: Array) -> Array:
    """log Γ(x) - (x - 1/2) log(x) + x - log(2 pi) / 2."""
    if _is_short(x):
        return special.gammaln(x) - (x - 0.5) * np.log(x) + x - 0.5 * math.log(2 * math.pi)
    if not (x < _SHIFT).any():
        return _series(_OF_LOG_GAMMA, 1 / x**2) / x
    far, pair = x + _SHIFT, x * (x + 7)
    product = pair * (pair + 6) * (pair + 10) * (pair + 12) / (far * far) ** 2 / (far * far) ** 2
    return log_gamma_excess(far) + (x - 0.5) * np.log1p(_SHIFT / x) - np.log(product) - _SHIFT


def digamma_excess(x: Array) -> Array:
    """digamma(x) - log(x)."""
    if _is_short(x):
        return special.digamma(x) - np.log(x)
    if not (x < _SHIFT).any():
        square = 1 / x**2
        return -0.5 / x - square * _series(_OF_DIGAMMA, square)
    pair = x * (x + 7)  # (x + k)(x + 7 - k) is this plus 0, 6, 10 or 12
    reciprocals = (2 * x + 7) * (1 / pair + 1 / (pair + 6) + 1 / (pair + 10) + 1 / (pair + 12))
    return digamma_excess(x + _SHIFT) + np.log1p(_SHIFT / x) - reciprocals
