"""Linear predictors, and the weighted sums that pass derivatives back through them.

A design is (terms, cases), without its constant. Coefficients are (groups, rows, 1 + terms); group g has
the cases from bounds[g] to bounds[g + 1]. Slices start loops at zero, which lets LLVM vectorise them.
"""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import inlined, kernel, summing_kernel

_CHUNK = 512  # cases whose scores are held at a time


@inlined
def predict(coefficients: Array, design: Array, start: int, out: Array) -> None:
    intercept = coefficients[0]
    for t in range(len(out)):
        out[t] = intercept
    for term in range(len(design)):
        slope, values = coefficients[term + 1], design[term, start:]
        for t in range(len(out)):
            out[t] += slope * values[t]


@summing_kernel
def dot(left: Array, right: Array) -> float:
    result = 0.0
    for t in range(len(left)):
        result += left[t] * right[t]
    return result


@summing_kernel
def total(values: Array) -> float:
    result = 0.0
    for t in range(len(values)):
        result += values[t]
    return result


@inlined
def add_gram(weight: Array, design: Array, low: int, product: Array, gram: Array) -> None:
    """Add the weighted products of (1, terms) with each other, all but the first. `product` is scratch."""
    for a in range(1, len(gram)):
        values = design[a - 1, low:]
        for t in range(len(weight)):
            product[t] = weight[t] * values[t]
        for b in range(a + 1):
            gram[a, b] += dot(product, design[b - 1, low:]) if b else total(product)
            gram[b, a] = gram[a, b]


@kernel
def linear_predictor(coefficients: Array, design: Array, bounds: Array, start: int, stop: int) -> Array:
    """(rows, cases from start to stop)."""
    result = np.empty((coefficients.shape[1], stop - start))
    for group in range(len(coefficients)):
        low, high = max(bounds[group], start), min(bounds[group + 1], stop)
        for row in range(len(result) if low < high else 0):
            predict(coefficients[group, row], design, low, result[row, low - start : high - start])
    return result


@kernel
def add_gradient(gradient: Array, design: Array, bounds: Array, start: int, derivatives: Array) -> None:
    """Pass derivatives in `linear_predictor`'s result on to its coefficients."""
    for group in range(len(gradient)):
        low, high = max(bounds[group], start), min(bounds[group + 1], start + derivatives.shape[1])
        for row in range(len(derivatives) if low < high else 0):
            part = derivatives[row, low - start : high - start]
            gradient[group, row, 0] += total(part)
            for term in range(len(design)):
                gradient[group, row, term + 1] += dot(part, design[term, low:])


@kernel
def score_moments(
    derivatives: Array, columns: Array, factors: Array, weights: Array, start: int
) -> tuple[Array, Array]:
    """Weighted sums of scores and of their products: a Newton step's gradient and information in one pass.

    They are (states, scores) and (states, scores, scores), over the cases from `start`.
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
