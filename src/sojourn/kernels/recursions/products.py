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
def multiply_back(matrices: Array, factors: Array, adjoint: Array) -> None:
    """Pass the derivatives in the products of `multiply_out` on to their factors."""
    states = matrices.shape[1]
    for k in range(len(factors) - 1, -1, -1):
        left, right = factors[k, 0], factors[k, 1]
        for i in range(states):
            for j in range(states):
                derivative = adjoint[len(matrices) - len(factors) + k, i, j]
                for via in range(states):
                    adjoint[left, i, via] += derivative * matrices[right, via, j]
                    adjoint[right, via, j] += derivative * matrices[left, i, via]


@inlined
def _carry(matrices: Array, period: Array, carried: Array) -> None:
    """Fill carried[1:] with the row vector carried[0] after each of the period's moves."""
    for k in range(len(period)):
        for j in range(matrices.shape[1]):
            entry = 0.0
            for i in range(matrices.shape[1]):
                entry += carried[k, i] * matrices[period[k], i, j]
            carried[k + 1, j] = entry


@kernel
def stationary_systems(matrices: Array, periods: Array) -> Array:
    """For each period, I - C + s, where C is the product of its moves and the constant s suits the scale of I - C.

    The stationary vector is then the column sums of the inverse, up to a factor.
    """
    states = matrices.shape[1]
    systems, carried = np.empty((len(periods), states, states)), np.empty((periods.shape[1] + 1, states))
    for period in range(len(periods)):
        system, size = systems[period], 1e-100
        for i in range(states):
            for j in range(states):
                carried[0, j] = i == j
            _carry(matrices, periods[period], carried)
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
def stationary_distributions(matrices: Array, periods: Array, inverses: Array) -> Array:
    """The stationary vector after 0, 1, ... all of each period's moves, from the inverses of `stationary_systems`."""
    states = matrices.shape[1]
    distributions = np.zeros((len(periods), periods.shape[1] + 1, states))
    for period in range(len(periods)):
        first, total = distributions[period, 0], 0.0
        for j in range(states):
            for i in range(states):
                first[j] += inverses[period, i, j]
            first[j] = 0.0 if first[j] < 0 else first[j]
            total += first[j]
        for j in range(states):
            first[j] /= total
        _carry(matrices, periods[period], distributions[period])
    return distributions


@kernel
def carry_back(
    matrices: Array, periods: Array, distributions: Array, of_distributions: Array, adjoint: Array
) -> None:
    """Accumulate derivatives in a carried distribution, (periods, length + 1, states), back to its start.

    Adds the derivatives in the matrices to `adjoint`.
    """
    states = matrices.shape[1]
    for period in range(len(periods)):
        for k in range(periods.shape[1] - 1, -1, -1):
            move = periods[period, k]
            for i in range(states):
                for j in range(states):
                    derivative = of_distributions[period, k + 1, j]
                    of_distributions[period, k, i] += matrices[move, i, j] * derivative
                    adjoint[move, i, j] += distributions[period, k, i] * derivative
