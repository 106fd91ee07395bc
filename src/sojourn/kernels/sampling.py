"""Simulation of a chain, and of an autoregression that it switches."""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import inlined, kernel
from sojourn.kernels.forward_backward import matrix_at


@inlined
def _pick(probabilities: Array, uniform: float) -> int:
    """The inverse of the distribution function. Rounding never selects an entry of probability 0."""
    choice = 0
    for i in range(len(probabilities)):
        if probabilities[i] > 0:
            choice = i
            uniform -= probabilities[i]
            if uniform < 0:
                break
    return choice


@kernel
def draw_states(ends: Array, matrices: Array, which: Array, initial: Array, uniforms: Array) -> Array:
    """A path for each sequence, from one uniform number a step. `initial` is (states, sequences)."""
    path = np.empty(len(uniforms), np.int64)
    start = 0
    for sequence, end in enumerate(ends):
        path[start] = _pick(initial[:, sequence], uniforms[start])
        for step in range(start + 1, end):
            path[step] = _pick(matrices[matrix_at(which, step), path[step - 1]], uniforms[step])
        start = end
    return path


@kernel
def draw_backward(
    log_filtered: Array, ends: Array, log_matrices: Array, which: Array, uniforms: Array
) -> Array:
    """A path given the data, from filtered probabilities of (states, steps) and one uniform number a step."""
    path, weights = np.empty(len(uniforms), np.int64), np.empty(len(log_filtered))
    start = 0
    for end in ends:
        for step in range(end - 1, start - 1, -1):
            peak, total = -np.inf, 0.0
            for i in range(len(weights)):
                onward = (
                    log_matrices[matrix_at(which, step + 1), i, path[step + 1]] if step + 1 < end else 0.0
                )
                weights[i] = log_filtered[i, step] + onward
                peak = max(peak, weights[i])
            for i in range(len(weights)):
                weights[i] = np.exp(weights[i] - peak)
                total += weights[i]
            path[step] = _pick(weights, uniforms[step] * total)
        start = end
    return path


@kernel
def add_autoregression(
    values: Array, path: Array, ends: Array, coefficients: Array, earlier: Array, low: float, high: float
) -> None:
    """Add each step's lag terms to `values`. earlier[sequence, k] is the value k + 1 steps before its start.

    Each value is held between `low` and `high` before the next one reads it.
    """
    start = 0
    for sequence, end in enumerate(ends):
        for step in range(start, end):
            for k in range(coefficients.shape[1]):
                source = step - 1 - k
                lagged = values[source] if source >= start else earlier[sequence, start - 1 - source]
                values[step] += coefficients[path[step], k] * lagged
            values[step] = min(max(values[step], low), high)
        start = end
