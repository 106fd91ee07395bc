"""Products of transition matrices, round a cycle and across a long gap, with their derivatives."""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import kernel


@kernel
def multiply_out(matrices: Array, factors: Array, best_path: bool) -> None:
    """Fill the last len(factors) matrices, each with the product of the two earlier ones that it names.

    With `best_path` the matrices are in logs, and each sum keeps only its largest term.
    """
    states = matrices.shape[1]
    for k in range(len(factors)):
        left, right = matrices[factors[k, 0]], matrices[factors[k, 1]]
        for i in range(states):
            for j in range(states):
                entry = -np.inf if best_path else 0.0
                for via in range(states):
                    if best_path:
                        entry = max(entry, left[i, via] + right[via, j])
                    else:
                        entry += left[i, via] * right[via, j]
                matrices[len(matrices) - len(factors) + k, i, j] = entry


@kernel
def multiply_back(matrices: Array, factors: Array, slopes: Array) -> None:
    """Pass the derivatives in the products of `multiply_out` on to their factors."""
    states = matrices.shape[1]
    for k in range(len(factors) - 1, -1, -1):
        left, right = factors[k, 0], factors[k, 1]
        for i in range(states):
            for j in range(states):
                slope = slopes[len(matrices) - len(factors) + k, i, j]
                for via in range(states):
                    slopes[left, i, via] += slope * matrices[right, via, j]
                    slopes[right, via, j] += slope * matrices[left, i, via]


@kernel
def carry(matrices: Array, rings: Array, vectors: Array) -> Array:
    """Row vectors, (rings, vectors, states), after 0, 1, ... all of the moves that each ring lists."""
    count, length = rings.shape
    states = matrices.shape[1]
    carried = np.zeros((count, length + 1, vectors.shape[1], states))
    for ring in range(count):
        for v in range(vectors.shape[1]):
            for i in range(states):
                carried[ring, 0, v, i] = vectors[ring, v, i]
        for k in range(length):
            for v in range(vectors.shape[1]):
                for i in range(states):
                    for j in range(states):
                        carried[ring, k + 1, v, j] += carried[ring, k, v, i] * matrices[rings[ring, k], i, j]
    return carried


@kernel
def carry_back(matrices: Array, rings: Array, distributions: Array, pulls: Array, slopes: Array) -> None:
    """Accumulate derivatives in a carried distribution, (rings, length + 1, states), back to its start.

    Adds the derivatives in the matrices to `slopes`.
    """
    states = matrices.shape[1]
    for ring in range(len(rings)):
        for k in range(rings.shape[1] - 1, -1, -1):
            for i in range(states):
                for j in range(states):
                    pulls[ring, k, i] += matrices[rings[ring, k], i, j] * pulls[ring, k + 1, j]
                    slopes[rings[ring, k], i, j] += distributions[ring, k, i] * pulls[ring, k + 1, j]
