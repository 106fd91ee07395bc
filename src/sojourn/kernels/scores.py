"""Weighted sums of scores and of their products: a Newton step's gradient and information in one pass."""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import kernel
from sojourn.kernels.regression import dot, total

_CHUNK = 512


@kernel
def add_score_moments(moments: Array, scores: Array, weights: Array, start: int) -> None:
    """`scores` is (states, size, cases from start). `moments`, (states, size, size + 1), has the sums last."""
    size, scratch = scores.shape[1], np.empty(_CHUNK)
    for state in range(len(scores)):
        for low in range(0, scores.shape[2], _CHUNK):
            product, weight = scratch[: scores.shape[2] - low], weights[state, start + low :]
            for a in range(size):
                values = scores[state, a, low:]
                for t in range(len(product)):
                    product[t] = weight[t] * values[t] if weight[t] > 0 else 0.0
                moments[state, a, size] += total(product)
                for b in range(a + 1):
                    moments[state, a, b] += dot(product, scores[state, b, low:])
                    moments[state, b, a] = moments[state, a, b]
