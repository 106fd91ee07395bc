"""Weighted moments, from which families estimate their parameters."""

import numpy as np

from sojourn.arrays import Array


def weighted_mean(values: Array, weights: Array) -> Array:
    """(states,) for values of shape (cases,) or (states, cases)."""
    return np.einsum("...t,...t->...", weights, values) / np.maximum(weights.sum(axis=-1), 1e-300)


def weighted_moments(y: Array, weights: Array) -> dict[str, Array]:
    mean = weighted_mean(y, weights)
    return {"mean": mean, "sd": np.sqrt(weighted_mean((y - mean[:, None]) ** 2, weights))}
