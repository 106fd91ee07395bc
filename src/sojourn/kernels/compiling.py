"""The decorators of all compiled code, which own numba's flags."""

from collections.abc import Callable
from typing import Any

import numba

from sojourn.kernels.cache import KernelCache

# Not fastmath=True: that assumes there is no NaN or infinity, and both carry meaning here.
FLOAT_FLAGS = ("contract", "nsz")


def _compile(function: Callable[..., Any], *more_flags: str, **options: Any) -> Any:
    flags = {*FLOAT_FLAGS, *more_flags}
    compiled = numba.njit(nogil=True, fastmath=flags, error_model="numpy", **options)(function)
    compiled._cache = KernelCache(function)
    return compiled


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on first use, cache it on disk, and release the GIL while it runs."""
    return _compile(function)


def summing_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be spread over vector lanes. Their order is still fixed on one machine.

    It is merged into its callers, as a call could reach either of two compilations that order the sums differently.
    """
    return _compile(function, "reassoc", forceinline=True)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that only kernels call, and that is merged into them."""
    return _compile(function, forceinline=True, no_cpython_wrapper=True)


def bare_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing and counts no references, so that handing arrays on is free."""
    return _compile(function, _nrt=False)


def bare_helper(function: Callable[..., Any]) -> Any:
    """A function that only bare kernels call."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def bare_inlined(function: Callable[..., Any]) -> Any:
    """A bare helper that is merged into its callers."""
    return _compile(function, _nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
