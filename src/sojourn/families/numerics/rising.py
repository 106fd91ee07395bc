"""log Γ(size + y) - log Γ(size) - y log(size), which tends to 0 as size grows, and is then hard to compute."""

from collections.abc import Callable

import numpy as np
from scipy import special

from sojourn.arrays import Array

_LARGE = 2e3  # from here on Stirling's series has more correct digits than the difference


def log_rising(y: Array | float, size: Array) -> Array:
    direct = special.gammaln(size + y) - special.gammaln(size) - y * np.log(size)
    if not (size > _LARGE).any():
        return direct
    series = (size + y - 0.5) * np.log1p(y / size) - y - y / (12 * size * (size + y))
    return np.where(size > _LARGE, series, direct)


def log_rising_derivative(y: Array | float, size: Array) -> Array:
    """The derivative of `log_rising` in log(size)."""
    direct = size * (special.digamma(size + y) - special.digamma(size)) - y
    if not (size > _LARGE).any():
        return direct
    series = size * np.log1p(y / size) - y + y / (2 * (size + y)) + y / (6 * size * (size + y))
    return np.where(size > _LARGE, series, direct)


def at_counts(function: Callable[[Array], Array], y: Array) -> Array:
    """A costly function of whole numbers, by way of a table where that is shorter."""
    top = y.max(initial=0)
    return function(np.arange(top + 1)).take(y.astype(np.intp), -1) if top < len(y) / 2 else function(y)


def log_factorial(y: Array) -> Array:
    return at_counts(lambda counts: special.gammaln(counts + 1), y)
