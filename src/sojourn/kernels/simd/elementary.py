"""exp and log in every lane. The C library's versions would take the lanes one at a time."""

import math
from typing import Any

import numpy as np

from sojourn.kernels.compiling import bare_helper, bare_inlined
from sojourn.kernels.simd.lanes import convert, reinterpret
from sojourn.kernels.simd.vector import select

_LOG_2 = math.log(2)
_EXP_SINGLE = tuple(1 / math.factorial(power) for power in range(6, -1, -1))
_EXP_DOUBLE = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ATANH = tuple(2 / power for power in range(19, 0, -2))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@bare_inlined
def maximum(a: Any, b: Any) -> Any:
    """`b` where `a` is NaN."""
    return select(a > b, a, b)


@bare_inlined
def polynomial(x: Any, coefficients: tuple[float, ...]) -> Any:
    """The highest power comes first."""
    value = x * coefficients[0] + coefficients[1]
    for index in range(2, len(coefficients)):
        value = value * x + coefficients[index]
    return value


@bare_inlined
def exp_single(x: Any) -> Any:
    """For float32 at most 0. Anything under -80 counts as -80, which keeps clear of denormal numbers."""
    x = select(x > -80.0, x, -80.0)
    shifted = x * (1 / _LOG_2) + 1.5 * 2.0**23  # leaves the nearest whole number in the low bits
    fraction = polynomial(x - (shifted - 1.5 * 2.0**23) * _LOG_2, _EXP_SINGLE)
    return reinterpret(reinterpret(fraction, np.int32) + (reinterpret(shifted, np.int32) << 23), np.float32)


@bare_helper
def exp(x: Any) -> Any:
    """For float64 at most 0. Anything under -700, and NaN, counts as -700."""
    x = select(x > -700.0, x, -700.0)
    shifted = x * (1 / _LOG_2) + 1.5 * 2.0**52
    fraction = polynomial(x - (shifted - 1.5 * 2.0**52) * _LOG_2, _EXP_DOUBLE)
    return reinterpret(reinterpret(fraction, np.int64) + (reinterpret(shifted, np.int64) << 52), np.float64)


@bare_helper
def log(x: Any) -> Any:
    """For float64; minus infinity unless x is positive."""
    bits = reinterpret(x, np.int64)
    biased = (bits + ((1023 << 52) - _ROOT_HALF_BITS)) >> 52
    fraction = reinterpret(bits - ((biased - 1023) << 52), np.float64)  # between root 1/2 and root 2
    ratio = (fraction - 1.0) / (fraction + 1.0)
    value = (convert(biased, np.float64) - 1023.0) * _LOG_2 + ratio * polynomial(ratio * ratio, _ATANH)
    return select(x > 0.0, value, -np.inf)
