"""Products of transition matrices, round a cycle and across a long gap, with their derivatives."""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import inlined, kernel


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


@inlined
def _carry(matrices: Array, ring: Array, carried: Array) -> None:
    """Fill carried[1:] with the row vector carried[0] after each of the ring's moves."""
    for k in range(len(ring)):
        for j in range(matrices.shape[1]):
            entry = 0.0
            for i in range(matrices.shape[1]):
                entry += carried[k, i] * matrices[ring[k], i, j]
            carried[k + 1, j] = entry


@kernel
def ring_systems(matrices: Array, rings: Array) -> Array:
    """For each ring, I - C + s, where C is the product of its moves and the constant s suits the scale of I - C.

    The stationary vector is then the column sums of the inverse, up to a factor.
    """
    states = matrices.shape[1]
    systems, carried = np.empty((len(rings), states, states)), np.empty((rings.shape[1] + 1, states))
    for ring in range(len(rings)):
        system, size = systems[ring], 1e-100
        for i in range(states):
            for j in range(states):
                carried[0, j] = i == j
            _carry(matrices, rings[ring], carried)
            leaving = 0.0  # summed from the small entries, as 1 - 0.999... has lost its digits
            for j in range(states):
                system[i, j] = -carried[-1, j]
                leaving += carried[-1, j] * (i != j)
            system[i, i], size = leaving, max(size, leaving)
        for i in range(states):
            for j in range(states):
                system[i, j] += size
    return systems


@kernel
def ring_distributions(matrices: Array, rings: Array, inverses: Array) -> Array:
    """The stationary vector after 0, 1, ... all of each ring's moves, from the inverses of `ring_systems`."""
    states = matrices.shape[1]
    distributions = np.zeros((len(rings), rings.shape[1] + 1, states))
    for ring in range(len(rings)):
        first, total = distributions[ring, 0], 0.0
        for j in range(states):
            for i in range(states):
                first[j] += inverses[ring, i, j]
            first[j] = 0.0 if first[j] < 0 else first[j]
            total += first[j]
        for j in range(states):
            first[j] /= total
        _carry(matrices, rings[ring], distributions[ring])
    return distributions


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
