"""The two number systems of the recursion, told apart by type.

Float32 weights are probabilities: the fast path. Float64 weights are their logs, which cannot underflow: the
exact path. The recursion is written once, over the operations below.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from sojourn.kernels.compiling import FLOAT_FLAGS
from sojourn.kernels.simd.elementary import exp, exp_single, log, maximum
from sojourn.kernels.simd.lanes import convert, fill
from sojourn.kernels.simd.vector import select

# The fast path adds LEAK to every filtered weight, which is more than underflow can take from it. It thus
# samples from the true paths together with a few false ones, that pass through a leak. Where a backward step
# chooses among weights whose sum is above TRUSTED, the chance of a false one is below float32's rounding.
LEAK = 1e-30
TRUSTED = LEAK * 2**24


def _by_precision(single: Callable[..., Any], double: Callable[..., Any]) -> Any:
    """An operation on two arguments, chosen by the number type of the first: a vector or an array."""

    def operation(a: Any, b: Any) -> Any:
        raise NotImplementedError("Only kernels can call this.")

    operation.__qualname__ = f"weight_operation_{single.__code__.co_firstlineno}"
    options = {"forceinline": True, "_nrt": False, "no_cfunc_wrapper": True, "fastmath": set(FLOAT_FLAGS)}
    overload(operation, jit_options=options)(lambda a, b: single if a.dtype == types.float32 else double)
    return operation


times = _by_precision(lambda a, b: a * b, lambda a, b: a + b)
over = _by_precision(lambda a, b: a / b, lambda a, b: a - b)
plus = _by_precision(
    lambda a, b: a + b, lambda a, b: maximum(a, b) + log(exp(select(a > b, b - a, a - b)) + 1.0)
)
# These make weights like `a`, from float64 probabilities, their logs, a constant, and random bits.
from_probability = _by_precision(lambda a, b: convert(b, np.float32), lambda a, b: log(b))
from_log = _by_precision(lambda a, b: exp_single(convert(b, np.float32)), lambda a, b: b)
const = _by_precision(lambda a, b: fill(np.float32(b)), lambda a, b: fill(np.log(b)))
from_bits = _by_precision(
    lambda a, b: convert(b | 1, np.float32) * 2.0**-32,
    lambda a, b: log(convert(b | 1, np.float64) * 2.0**-32),
)
with_leak = _by_precision(lambda a, b: a + b, lambda a, b: a)
is_above = _by_precision(lambda a, b: a > b, lambda a, b: a > -np.inf)
