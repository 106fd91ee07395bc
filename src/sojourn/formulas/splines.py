"""Cubic B-spline bases on equal knots."""

import numpy as np

from sojourn.arrays import Array


def _basis(position: Array, intervals: int) -> Array:
    """(intervals + 3, n) at positions from 0 to `intervals`, where the knots are the whole numbers."""
    cell = np.minimum(position.astype(int), intervals - 1)
    t = position - cell
    pieces = [(1 - t) ** 3, 4 - 3 * t * t * (2 - t), 1 + 3 * t * (1 + t - t * t), t**3]
    basis = np.zeros((intervals + 3, len(position)))
    for k, piece in enumerate(pieces):
        basis[cell + k, np.arange(len(position))] = piece / 6
    return basis


def open_basis(share: Array, count: int) -> Array:
    """`count` functions, (count, n), at shares of the range from 0 to 1."""
    return _basis(share * (count - 3), count - 3)


def periodic_basis(phase: Array, count: int) -> Array:
    """`count` functions, (count, n), at phases from 0 to 1. Function k peaks at phase k / count."""
    basis = np.zeros((count, len(phase)))
    for k, function in enumerate(_basis(phase * count, count)):
        basis[(k - 1) % count] += function
    return basis
