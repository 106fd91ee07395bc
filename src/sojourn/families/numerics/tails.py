"""The logs of tail probabilities, also where the probabilities themselves underflow. Arguments broadcast."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from sojourn.arrays import Array, in_logs
from sojourn.families.numerics.functions import beta_cdf, gamma_tail, log_gamma_excess

if TYPE_CHECKING:
    from sojourn.families.base import Family

FAR_TAIL = 1e-250  # well before underflow, near which library routines lose digits
_TERMS = 24  # of a continued fraction; that far out, each gains over a digit
_LOG_STEP = 0.2  # of the trapezoid rule in the log of a distance, which is then exact to 1e-12
_DISTANCES = np.exp(np.arange(-40, 25, _LOG_STEP))
_COUNTS = np.arange(2000.0)


def log_gamma_tail(shape: Array, x: Array, upper: bool) -> Array:
    """The log of `gamma_tail`. The fractions are DLMF 8.9.1 and the even part of 8.9.2."""

    def far(a: Array, x: Array) -> Array:
        front = a * _log_ratio(x, a, x - a) + (a - x) + 0.5 * np.log(a / (2 * np.pi)) - log_gamma_excess(a)
        if upper:
            return front - _log_fraction(lambda n: n * (a - n), lambda n: x - a + 2 * n + 1)
        return front - _log_fraction(lambda n: x * (-a - n // 2 if n % 2 else n // 2), lambda n: a + n)

    return _in_logs(gamma_tail(shape, x, upper), far, shape, x)


def log_beta_cdf(a: Array, b: Array, x: Array, rest: Array, near: Array | None = None) -> Array:
    """The log of `beta_cdf`, or of `near` if that holds it already. `rest` is 1 - x. The fraction is DLMF 8.17.22."""

    def far(a: Array, b: Array, x: Array, rest: Array) -> Array:
        total, lead = a + b, x * b - rest * a
        front = a * _log_ratio(x * total, a, lead) + b * _log_ratio(rest * total, b, -lead)
        front += 0.5 * np.log(a * b / (2 * np.pi * total))
        front += log_gamma_excess(total) - log_gamma_excess(a) - log_gamma_excess(b)

        def numerator(n: int) -> Array:
            m = n // 2
            return x * (-(a + m) * (total + m) if n % 2 else m * (b - m))

        return front - _log_fraction(numerator, lambda n: a + n)

    return _in_logs(beta_cdf(a, b, x) if near is None else near, far, a, b, x, rest)


def summed_tail(family: "Family", values: dict[str, Array], y: float, upper: bool) -> Array:
    """The log of the tail beyond one y in each state, from the density alone."""
    sign = 1 if upper else -1
    with np.errstate(all="ignore"):
        if family.discrete:
            points, widths = y + upper + sign * _COUNTS, np.ones(len(_COUNTS))
        elif y > 0 and not family.in_support(np.array([-y]))[0]:  # positive values are summed over their logs
            points = y * np.exp(sign * _DISTANCES)
            widths = points * _DISTANCES * _LOG_STEP
        else:
            points, widths = y + sign * (abs(y) or 1) * _DISTANCES, (abs(y) or 1) * _DISTANCES * _LOG_STEP
        if not (inside := family.in_support(points) & np.isfinite(widths)).any():
            return np.array(-np.inf)
        terms = family.log_density(points[inside], **values) + np.log(widths[inside])
        return special.logsumexp(np.fmax(terms, -np.inf), axis=1)


def _in_logs(tail: Array, far: Callable[..., Array], *arguments: Array) -> Array:
    """log(tail), but from `far` where it is very small."""
    result = in_logs(tail)
    if (is_far := tail < FAR_TAIL).any():
        with np.errstate(all="ignore"):
            logs = far(*(np.broadcast_to(argument, tail.shape)[is_far] for argument in arguments))
        result[is_far] = np.where(np.isnan(logs), -np.inf, logs)
    return result


def _log_ratio(top: Array, bottom: Array, difference: Array) -> Array:
    return np.where(
        np.abs(difference) < bottom / 2, np.log1p(difference / bottom), np.log(top) - np.log(bottom)
    )


def _log_fraction(numerator: Callable[[int], Array], denominator: Callable[[int], Array]) -> Array:
    """The log of b(0) + a(1) / (b(1) + a(2) / ...)."""
    value = denominator(_TERMS)
    for n in range(_TERMS, 0, -1):
        value = denominator(n - 1) + numerator(n) / value
    return np.log(value)
