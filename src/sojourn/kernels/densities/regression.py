"""Linear predictors, and the weighted sums that pass derivatives back through them.

A design is (terms, cases), without its constant. Coefficients are (groups, rows, 1 + terms); group g has
the cases from bounds[g] to bounds[g + 1]. Slices start loops at zero, which lets LLVM vectorise them.
"""

import math

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import inlined, kernel, summing_kernel

_CHUNK = 1024  # cases whose scratch arrays stay in the first-level cache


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
def weigh(weight: Array, values: Array, design: Array, low: int, product: Array, sums: Array) -> None:
    """Leave weight * values in `product`, and add its products with (1, terms) to `sums`."""
    for t in range(len(weight)):
        product[t] = weight[t] * values[t]
    sums[0] += total(product)
    for term in range(len(design)):
        sums[term + 1] += dot(product, design[term, low:])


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
def normal_log_density(
    y: Array, coefficients: Array, log_sd: Array, design: Array, bounds: Array, start: int, stop: int
) -> Array:
    """(states, cases from start to stop) for a Normal regression; 0 where y is NaN."""
    result = linear_predictor(coefficients, design, bounds, start, stop)
    for group in range(len(coefficients)):
        low, high = max(bounds[group], start), min(bounds[group + 1], stop)
        for state in range(len(result) if low < high else 0):
            precision = math.exp(-log_sd[group, state])
            constant = -log_sd[group, state] - 0.5 * math.log(2 * math.pi)
            out, values = result[state, low - start : high - start], y[low:]
            for t in range(len(out)):
                z = (values[t] - out[t]) * precision
                out[t] = constant - 0.5 * z * z if values[t] == values[t] else 0.0
    return result


@kernel
def normal_moments(
    y: Array, coefficients: Array, design: Array, bounds: Array, weights: Array, with_gram: bool
) -> Array:
    """Weighted sums of products of (1, terms, residual): (groups, states, terms + 2, terms + 2).

    The products of the terms with 1 and with each other are left at zero unless `with_gram`.
    """
    last = len(design) + 1
    moments = np.zeros((len(coefficients), len(weights), last + 1, last + 1))
    scratch = np.empty((3, _CHUNK))
    for group in range(len(coefficients)):
        for low in range(bounds[group], bounds[group + 1], _CHUNK):
            count = min(_CHUNK, bounds[group + 1] - low)
            residual, weight, product = scratch[0, :count], scratch[1, :count], scratch[2, :count]
            for state in range(len(weights)):
                sums, values, given = moments[group, state], y[low:], weights[state, low:]
                predict(coefficients[group, state], design, low, residual)
                for t in range(count):
                    value, share, fitted = values[t], given[t], residual[t]
                    residual[t] = value - fitted if value == value else 0.0
                    weight[t] = share if value == value else 0.0
                sums[0, 0] += total(weight)
                for a in range(1 if with_gram else last, last + 1):
                    factor = residual if a == last else design[a - 1, low:]
                    for t in range(count):
                        product[t] = weight[t] * factor[t]
                    sums[a, 0] += total(product)
                    for b in range(1, a + 1):
                        sums[a, b] += dot(product, residual if b == last else design[b - 1, low:])
                    for b in range(a):
                        sums[b, a] = sums[a, b]
    return moments
