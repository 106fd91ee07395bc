"""The decorators of all compiled code, which own numba's flags and its cache."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs

# Not fastmath=True: that assumes there is no NaN or infinity, and both carry meaning here.
FLOAT_FLAGS = ("contract", "nsz")


def _cache_folder() -> str | None:
    """A writable folder named by all kernel source, as numba misses an edit to a callee in another file."""
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    root = os.environ.get("SOJOURN_CACHE") or numba.config.CACHE_DIR or platformdirs.user_cache_dir("sojourn")
    folder = Path(root, hashlib.sha256(source).hexdigest()[:16])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return str(folder)


_CACHE_FOLDER = _cache_folder()


def _compile(function: Callable[..., Any], *more_flags: str, **options: Any) -> Any:
    # numba reads the folder when a function is decorated, so other users of numba keep their own.
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE_FOLDER
    try:
        cache, flags = _CACHE_FOLDER is not None, {*FLOAT_FLAGS, *more_flags}
        return numba.njit(nogil=True, cache=cache, fastmath=flags, error_model="numpy", **options)(function)
    finally:
        numba.config.CACHE_DIR = previous


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on first use, cache it on disk, and release the GIL while it runs."""
    return _compile(function)


def summing_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be spread over vector lanes. Their order is still fixed on one machine."""
    return _compile(function, "reassoc")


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
