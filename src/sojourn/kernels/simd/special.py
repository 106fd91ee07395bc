"""Special functions in vector lanes. A kernel takes (arguments, vectors, LANES), and its result replaces the first."""

import math
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from sojourn.arrays import Array
from sojourn.kernels.compiling import bare_helper, bare_inlined, bare_kernel
from sojourn.kernels.simd.elementary import exp, log, maximum, polynomial
from sojourn.kernels.simd.lanes import any_lane, fill, load, store
from sojourn.kernels.simd.vector import select

_SHIFT = 8.0  # Stirling's series are good to 1e-13 from here on
_BERNOULLI = list(enumerate((1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730), 1))[::-1]
_OF_LOG_GAMMA = tuple(number / (2 * k * (2 * k - 1)) for k, number in _BERNOULLI)
_OF_DIGAMMA = tuple(number / (2 * k) for k, number in _BERNOULLI)
_OF_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10, -1, -1))
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(32)
# Outside these shapes a continued fraction, or the factor before it, would keep fewer than 10 digits.
_LEAST_SHAPE, _MOST_SHAPE = 1e-3, 5e3
_MOST_TERMS = 1000
_PIVOT = 5.0


def _mills(t: Any) -> Any:
    """(z + 1) exp(z²/2) Φ(-z) at t = (z - _PIVOT) / (z + _PIVOT), in which it is nearly a polynomial."""
    z = _PIVOT * (1 + t) / (1 - t)
    return (z + 1) * special.erfcx(z / math.sqrt(2)) / 2


_OF_MILLS = tuple(chebyshev.cheb2poly(chebyshev.chebinterpolate(_mills, 23))[::-1].tolist())


@bare_inlined
def _exp_or_zero(x: Any) -> Any:
    return select(x > -700.0, exp(x), select(x < 0.0, 0.0, x))


@bare_kernel
def normal_cdf(values: Array) -> None:
    for v in range(values.shape[1]):
        signed = load(values, (0, v))
        z = maximum(signed, 0.0 - signed)
        z = select(z > 40.0, 40.0, z)
        scale = 1.0 / ((z + _PIVOT) * (z + 1.0))
        mills = polynomial((z - _PIVOT) * (z + 1.0) * scale, _OF_MILLS) * (z + _PIVOT) * scale
        tail = mills * _exp_or_zero(-0.5 * z * z)
        store(values, (0, v), select(signed > 0.0, 1.0 - tail, tail))


@bare_helper
def _log_gamma_excess(x: Any) -> Any:
    is_near = x < _SHIFT
    inverse = 1.0 / select(is_near, x + _SHIFT, x)
    square = inverse * inverse
    series = polynomial(square, _OF_LOG_GAMMA) * inverse
    if not any_lane(is_near):
        return series
    pair, fourth = x * (x + 7.0), square * square  # (x + k)(x + 7 - k) is `pair` plus 0, 6, 10 or 12
    product = pair * (pair + 6.0) * (pair + 10.0) * (pair + 12.0) * fourth * fourth
    return select(is_near, series + (0.5 - x) * log(x * inverse) - log(product) - _SHIFT, series)


@bare_kernel
def log_gamma_excess(values: Array) -> None:
    for v in range(values.shape[1]):
        store(values, (0, v), _log_gamma_excess(load(values, (0, v))))


@bare_kernel
def digamma_excess(values: Array) -> None:
    for v in range(values.shape[1]):
        x = load(values, (0, v))
        is_near = x < _SHIFT
        inverse = 1.0 / select(is_near, x + _SHIFT, x)
        series = -0.5 * inverse - inverse * inverse * polynomial(inverse * inverse, _OF_DIGAMMA)
        if any_lane(is_near):
            pair = x * (x + 7.0)
            outer, inner = pair * (pair + 12.0), (pair + 6.0) * (pair + 10.0)
            reciprocals = (4.0 * x + 14.0) * ((pair + 6.0) * inner + (pair + 8.0) * outer) / (outer * inner)
            series = select(is_near, series - log(x * inverse) - reciprocals, series)
        store(values, (0, v), series)


@bare_inlined
def _fraction(base: Any, rise: Any, odd: tuple[Any, ...], even: tuple[Any, ...], is_wanted: Any) -> Any:
    """1 / (b0 + a1 / (b1 + a2 / ...)), where b(n) = base + n rise. NaN unless it is wanted, and converges.

    a(2m + 1) is the quadratic `odd` in m, and a(2m) is m times the linear `even`, each with its constant first.
    A lane stops by itself, so its result does not depend on its neighbours.
    """
    value, result, is_open = 1.0 / base, fill(np.nan), is_wanted
    # The last but one convergent, scaled so that the last is value / 1.
    top, bottom, term = fill(0.0), value, base
    for count in range(_MOST_TERMS):
        m = float(count)
        first, second = odd[0] + m * (odd[1] + m * odd[2]), (m + 1) * (even[0] + (m + 1) * even[1])
        term += rise
        top, bottom = term * value + first * top, term + first * bottom
        term += rise
        scale = 1.0 / (term * bottom + second)
        following = (term * top + second * value) * scale
        change, value, top, bottom = following - value, following, top * scale, bottom * scale
        result = select(is_open, value, result)
        is_open &= change * change > 1e-30 * value * value
        if not any_lane(is_open):
            break
    return select(is_open, np.nan, result)


@bare_inlined
def _is_moderate(shape: Any) -> Any:
    return (shape > _LEAST_SHAPE) & (shape < _MOST_SHAPE)


@bare_kernel
def beta_cdf(values: Array) -> None:
    """Of x, 1 - x and the two shapes; NaN where it would lose digits. The fraction is DLMF 8.17.22."""
    for v in range(values.shape[1]):
        x, y, a, b = load(values, (0, v)), load(values, (1, v)), load(values, (2, v)), load(values, (3, v))
        total = a + b
        is_upper = x * (total + 2.0) > a + 1.0
        x, y = select(is_upper, y, x), select(is_upper, x, y)
        a, b = select(is_upper, b, a), select(is_upper, a, b)
        exponent = a * log(x * total / a) + b * log(y * total / b) + 0.5 * log(a * b / (2 * np.pi * total))
        exponent += _log_gamma_excess(total) - _log_gamma_excess(a) - _log_gamma_excess(b)
        odd, even = (0.0 - a * total * x, 0.0 - (a + total) * x, 0.0 - x), (b * x, 0.0 - x)
        is_wanted = _is_moderate(a) & _is_moderate(b) & (x > 1e-290)
        tail = _exp_or_zero(exponent) * _fraction(a, fill(1.0), odd, even, is_wanted)
        store(values, (0, v), select(is_upper, 1.0 - tail, tail))


@bare_kernel
def gamma_tail(values: Array, upper: bool) -> None:
    """Of x and the shape; NaN where it would lose digits. Each side of the mean has its own continued fraction."""
    for v in range(values.shape[1]):
        x, a = load(values, (0, v)), load(values, (1, v))
        is_upper = x > a + 1.0
        exponent = a * log(x / a) + (a - x) + 0.5 * log(a * (0.5 / np.pi)) - _log_gamma_excess(a)
        base, rise = select(is_upper, x + 1.0 - a, a), select(is_upper, 2.0, fill(1.0))
        odd = (
            select(is_upper, a - 1.0, 0.0 - a * x),
            select(is_upper, 2.0 * a - 4.0, 0.0 - x),
            select(is_upper, -4.0, fill(0.0)),
        )
        even = select(is_upper, 2.0 * a, x), select(is_upper, -4.0, fill(0.0))
        is_wanted = _is_moderate(a) & (x > 1e-290) & (x < 1e100)
        tail = _exp_or_zero(exponent) * _fraction(base, rise, odd, even, is_wanted)
        above, below = select(is_upper, tail, 1.0 - tail), select(is_upper, 1.0 - tail, tail)
        store(values, (0, v), above if upper else below)


@bare_kernel
def circular_integral(values: Array) -> None:
    """Of two angles from 0 to pi, and k: the integral of exp(k (cos - 1)) between them, by Gauss and Legendre."""
    for v in range(values.shape[1]):
        start, rate, total = load(values, (0, v)), -2.0 * load(values, (2, v)), fill(0.0)
        half = 0.5 * (load(values, (1, v)) - start)
        for k in range(len(_NODES)):
            angle = 0.5 * (start + half * (1 + _NODES[k]))
            sine = angle * polynomial(angle * angle, _OF_SINE)
            total += _NODE_WEIGHTS[k] * _exp_or_zero(rate * sine * sine)
        store(values, (0, v), total * half)
