"""Weighted sums of scores and of their products: a Newton step's gradient and information in one pass."""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import kernel
from sojourn.kernels.densities.regression import dot, total

_CHUNK = 512


@kernel
def score_moments(
    derivatives: Array, columns: Array, factors: Array, weights: Array, start: int
) -> tuple[Array, Array]:
    """(states, scores) and (states, scores, scores), over the cases from `start`.

    Score k is derivatives[:, factors[k, 0]] * columns[factors[k, 1]], or 0 if its factors are negative.
    """
    states, size = len(derivatives), len(factors)
    sums, products = np.zeros((states, size)), np.zeros((states, size, size))
    scores, scratch = np.empty((size, _CHUNK)), np.empty(_CHUNK)
    for state in range(states):
        for low in range(0, derivatives.shape[2], _CHUNK):
            weighted, weight = scratch[: derivatives.shape[2] - low], weights[state, start + low :]
            for a in range(size):
                if factors[a, 0] < 0:
                    continue
                slope, column = derivatives[state, factors[a, 0], low:], columns[factors[a, 1], low:]
                for t in range(len(weighted)):
                    score = slope[t] * column[t]
                    scores[a, t] = score if weight[t] > 0 else 0.0
                    weighted[t] = weight[t] * scores[a, t]
                sums[state, a] += total(weighted)
                for b in range(a + 1):
                    if factors[b, 0] >= 0:
                        products[state, a, b] += dot(weighted, scores[b])
                        products[state, b, a] = products[state, a, b]
    return sums, products
