"""Penalised splines as random effects: bases whose roughness is the sum of their squared coefficients.

They are cubic B-splines with a penalty on second differences (P-splines: Eilers and Marx, 1996), turned to the
penalty's eigenvectors, smoothest first. Coefficients of sd 1 give a curve whose mean square is 1.
"""

from functools import cache

import numpy as np

from sojourn.arrays import Array
from sojourn.formulas.splines import open_basis, periodic_basis

_GRID = (np.arange(400) + 0.5) / 400  # on which a curve's mean and mean square are taken
_NUDGE = 1e-6  # for the slopes at the two ends


def _normalised(weights: Array, basis_on_grid: Array) -> Array:
    curves = weights @ basis_on_grid
    # B-splines sum to 1, so a constant taken from the weights is taken from the curve.
    return (weights - curves.mean(axis=1, keepdims=True)) / np.sqrt(curves.var(axis=1).sum())


@cache
def _open_weights(count: int) -> Array:
    differences = np.diff(np.eye(count), 2, axis=0)
    roughness, vectors = np.linalg.eigh(differences.T @ differences)
    weights = (vectors[:, 2:] * np.sign(vectors[0, 2:]) / np.sqrt(roughness[2:])).T
    return _normalised(weights, open_basis(_GRID, count))


@cache
def _periodic_weights(count: int) -> Array:
    """On a circle the eigenvectors are cosines and sines."""
    number = np.arange(count - 1)[:, None]
    frequency = 2 * np.pi * (number // 2 + 1) / count
    vectors = np.cos(frequency * np.arange(count) - number % 2 * np.pi / 2)
    weights = vectors / np.linalg.norm(vectors, axis=1, keepdims=True) / (2 - 2 * np.cos(frequency))
    return _normalised(weights, periodic_basis(_GRID, count))


def open_smooth(share: Array, df: int) -> Array:
    """(df, n): a straight line, which is not penalised, then curves that are. Beyond 0 to 1 all are straight."""
    weights, inside = _open_weights(df + 1), np.clip(share, 0, 1)
    curves = weights @ open_basis(inside, df + 1)
    ends = weights @ open_basis(np.array([0, _NUDGE, 1 - _NUDGE, 1]), df + 1)
    slopes = (ends[:, 1::2] - ends[:, ::2]) / _NUDGE
    curves += slopes @ np.stack([np.minimum(share, 0), np.maximum(share - 1, 0)])
    return np.concatenate([share[None] - 0.5, curves])


def periodic_smooth(phase: Array, df: int) -> Array:
    """(df, n), all penalised, each with mean zero over the cycle."""
    return _periodic_weights(df + 1) @ periodic_basis(phase, df + 1)
