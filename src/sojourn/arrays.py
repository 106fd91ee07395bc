"""Array types, for annotations and for compiled code."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Seed = int | np.random.SeedSequence | np.random.Generator | None


def kernel_view(values: Array) -> Array:
    """A contiguous, read-only view, so that kernels compile for one type whoever owns the values."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


def in_logs(probabilities: Array) -> Array:
    """A probability of 0 becomes -inf, without a warning."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities, order="C")
