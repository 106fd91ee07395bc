"""Each algorithm as one call of a kernel. If that gives up, values are checked and the pass is redone in logs."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from sojourn.algorithms.arguments import Arguments
from sojourn.arrays import Array, kernel_view
from sojourn.kernels.recursions import single_call
from sojourn.model.recursions.backward_sampling import sample_paths
from sojourn.model.recursions.forward_backward import COUNTS, FILTERED, forward_backward

_NO_COUNTS = np.empty((0, 0, 0))
_COMPILED: dict[tuple[Any, int], Callable[..., bool]] = {}  # by kernel and number of states


def filtered(given: Arguments) -> tuple[Array, Array]:
    """Each sequence's log-likelihood, and the probabilities, (steps, states)."""
    totals, probabilities = np.empty(len(given.ends)), np.empty(given.series.shape)
    if _run(single_call.probabilities, given, probabilities, totals, _NO_COUNTS):
        return totals, probabilities
    result = forward_backward(given.operator(), given.emissions(), FILTERED)
    return result.log_likelihoods, np.ascontiguousarray(result.probabilities.T)


def smoothed(given: Arguments) -> tuple[Array, Array, Array]:
    """As `filtered`, and the expected counts for each transition matrix."""
    totals, probabilities = np.empty(len(given.ends)), np.empty(given.series.shape)
    counts = np.empty(given.matrices.shape)
    if _run(single_call.probabilities, given, probabilities, totals, counts):
        return totals, probabilities, counts
    result = forward_backward(given.operator(), given.emissions(), COUNTS)
    if result.adjoint is None or not np.isfinite(result.log_likelihoods).all():
        raise given.impossible(filtered(given)[1])
    counts = result.adjoint[: len(counts), :, : given.states] * given.matrices
    return result.log_likelihoods, np.ascontiguousarray(result.probabilities.T), counts


def best_path(given: Arguments) -> Array:
    path = np.empty(len(given.series), np.int64)
    if not _run(single_call.best_path, given, np.empty(given.series.shape), path):
        raise given.impossible(filtered(given)[1])
    return path


def sampled_paths(given: Arguments, count: int, rng: np.random.Generator) -> Array:
    """(count, steps)."""
    probabilities = np.empty(given.series.shape)
    if _run(single_call.probabilities, given, probabilities, np.empty(len(given.ends)), _NO_COUNTS):
        uniforms = rng.random((count, len(probabilities)))
        drawn, matrices = np.empty(uniforms.shape, np.int64), kernel_view(given.matrices)
        single_call.draw_paths(probabilities, given.ends, matrices, given.which, uniforms, drawn)
        return drawn
    if (paths := sample_paths(given.operator(), given.emissions(), count, rng)) is None:
        raise given.impossible(filtered(given)[1])
    return paths


def _run(kernel: Any, given: Arguments, *outputs: Array) -> bool:
    """Whether the kernel has filled the outputs. If not, it is the data that stopped it, and no invalid value."""
    size = (0,) * given.states
    arrays = given.first, given.matrices, given.which, given.series, given.ends, *outputs
    if (compiled := _COMPILED.get((kernel, given.states))) is None:
        # The types never change. Numba would look them up in each call, and compile again for read-only arrays.
        types = (numba.types.Array(numba.from_dtype(array.dtype), array.ndim, "C") for array in arrays)
        compiled = _COMPILED[kernel, given.states] = kernel.compile((numba.typeof(size), *types))
    if compiled(size, *arrays):
        return True
    given.check_values()
    return False
