"""Functions that are several times as fast as numpy's or scipy's on long arrays. Arguments broadcast.

Short arrays go to scipy, whose calls cost less, and so do entries for which the kernels would lose digits.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.kernels.densities.regression import linear_predictor
from sojourn.kernels.simd import special as compiled
from sojourn.kernels.simd.lanes import LANES

_SHORT = 200  # entries, under which the cost of a call outweighs that of the arithmetic


def in_lanes(kernel: Callable[..., None], arguments: tuple[Array | float, ...], *options: Any) -> Array:
    """The result of a kernel of `kernels.simd.special`."""
    both = np.broadcast(*arguments)
    values = np.empty((len(arguments), -(-both.size // LANES) * LANES))
    values[:, both.size :] = 0.5
    for row, argument in zip(values, arguments, strict=True):
        row[: both.size].reshape(both.shape)[...] = argument
    kernel(values.reshape(len(values), -1, LANES), *options)
    return values[0, : both.size].reshape(both.shape)


def affine(constant: Array, *terms: tuple[Array, Array]) -> Array:
    """constant + the sum of coefficient * statistic; in one pass, if only the statistics vary by case."""
    coefficients, statistics = zip(*terms, strict=True)
    if constant.shape[1:] != (1,) or any(x.ndim != 1 for x in statistics):
        return sum((coefficient * x for coefficient, x in terms), constant)
    table, cases = np.empty((1, len(constant), 1 + len(terms))), len(statistics[0])
    for place, coefficient in enumerate((constant, *coefficients)):
        table[0, :, place : place + 1] = coefficient
    return linear_predictor(table, np.array(statistics), np.array([0, cases]), 0, cases)


def _is_short(*arguments: Array | float) -> bool:
    return np.broadcast(*arguments).size < _SHORT


def _mended(result: Array, exact: Callable[..., Array], *arguments: Array | float) -> Array:
    if (failed := np.isnan(result)).any():
        result[failed] = exact(*(np.broadcast_to(argument, result.shape)[failed] for argument in arguments))
    return result


def normal_cdf(z: Array) -> Array:
    return special.ndtr(z) if z.size < _SHORT else in_lanes(compiled.normal_cdf, (z,))


def student_cdf(df: Array, t: Array) -> Array:
    if _is_short(df, t):
        return special.stdtr(df, t)
    with np.errstate(all="ignore"):
        scale = 1 / (df + t * t)
        tail = 0.5 * in_lanes(compiled.beta_cdf, (df * scale, t * t * scale, df / 2, 0.5))
    return _mended(np.where(t > 0, 1 - tail, tail), special.stdtr, df, t)


def beta_cdf(a: Array, b: Array, x: Array) -> Array:
    if _is_short(a, b, x):
        return special.betainc(a, b, x)
    return _mended(in_lanes(compiled.beta_cdf, (x, 1 - x, a, b)), special.betainc, a, b, x)


def gamma_tail(shape: Array, x: Array, upper: bool) -> Array:
    """The probability above x if `upper`, else below it, at a scale of 1."""
    exact = special.gammaincc if upper else special.gammainc
    if _is_short(shape, x):
        return exact(shape, x)
    return _mended(in_lanes(compiled.gamma_tail, (x, shape), upper), exact, shape, x)


def log_gamma_excess(x: Array) -> Array:
    """log Γ(x) - (x - 1/2) log(x) + x - log(2 pi) / 2, with which densities keep their digits at large shapes."""
    if x.size < _SHORT and (x < 1e3).all():
        return special.gammaln(x) - (x - 0.5) * np.log(x) + x - 0.5 * math.log(2 * math.pi)
    return in_lanes(compiled.log_gamma_excess, (x,))


def digamma_excess(x: Array) -> Array:
    """digamma(x) - log(x)."""
    if x.size < _SHORT and (x < 1e3).all():
        return special.digamma(x) - np.log(x)
    return in_lanes(compiled.digamma_excess, (x,))
