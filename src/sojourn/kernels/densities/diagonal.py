"""The functions of `multivariate` for a diagonal covariance, where each column takes one pass."""

import math

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import inlined, kernel, summing_kernel
from sojourn.kernels.densities.multivariate import Data
from sojourn.kernels.densities.regression import predict, total, weigh

_CHUNK = 1032


@inlined
def _less_terms(
    values: Array, coefficients: Array, design: Array, low: int, scratch: Array
) -> tuple[Array, float]:
    """Values, and the constant to subtract from them for the residuals."""
    if not len(design):
        return values, coefficients[0]
    predict(coefficients, design, low, scratch)
    for t in range(len(scratch)):
        scratch[t] = values[t] - scratch[t]
    return scratch, 0.0


@summing_kernel
def _sums(values: Array, centre: float, weight: Array) -> tuple[float, float]:
    first = second = 0.0
    for t in range(len(weight)):
        residual = values[t] - centre
        residual = residual if residual == residual else 0.0
        first += weight[t] * residual
        second += weight[t] * residual * residual
    return first, second


@kernel
def diagonal_log_density(
    data: Data, coefficients: Array, whiteners: Array, precisions: Array, start: int, stop: int
) -> Array:
    y, _, _, design, bounds = data
    result, scratch = np.zeros((whiteners.shape[1], stop - start)), np.empty(_CHUNK)
    for group in range(len(coefficients)):
        last = min(bounds[group + 1], stop)
        for low in range(max(bounds[group], start), last, _CHUNK):
            count = min(_CHUNK, last - low)
            for column in range(len(y)):
                for state in range(len(result)):
                    own, out = coefficients[group, state * len(y) + column], result[state, low - start :]
                    values, centre = _less_terms(y[column, low:], own, design, low, scratch[:count])
                    half = 0.5 * precisions[group, state, column, column]
                    constant, given = 0.5 * math.log(half / math.pi), y[column, low:]
                    for t in range(count):
                        term = constant - half * (values[t] - centre) ** 2
                        out[t] += term if given[t] == given[t] else 0.0
    return result


@kernel
def diagonal_moments(
    data: Data, coefficients: Array, precisions: Array, weights: Array
) -> tuple[Array, Array, Array]:
    y, scored, partial, design, bounds = data
    columns, terms, leading = len(y), len(design) + 1, (len(coefficients), len(weights))
    gram, cross = np.zeros((*leading, terms, terms)), np.zeros((*leading, columns, terms))
    squares, scratch = np.zeros((*leading, columns, columns)), np.empty((3, _CHUNK))
    for group in range(len(coefficients)):
        for low in range(bounds[group], bounds[group + 1], _CHUNK):
            count = min(_CHUNK, bounds[group + 1] - low)
            weight, product, spare = scratch[0, :count], scratch[1, :count], scratch[2, :count]
            for state in range(len(weights)):
                given, counted = weights[state, low:], scored[low:]
                for t in range(count):
                    weight[t] = given[t] * counted[t]
                gram[group, state, 0, 0] += total(weight)
                for a in range(1, terms):
                    weigh(weight, design[a - 1, low:], design, low, product, gram[group, state, a])
                    gram[group, state, 0, a] = gram[group, state, a, 0]
                for i in range(columns):
                    own, observed = coefficients[group, state * columns + i], y[i, low:]
                    values, centre = _less_terms(observed, own, design, low, spare)
                    first, second = _sums(values, centre, weight)
                    if len(design):
                        for t in range(count):
                            spare[t] = spare[t] if observed[t] == observed[t] else 0.0
                        weigh(weight, spare, design, low, product, cross[group, state, i])
                    else:
                        cross[group, state, i, 0] += first
                    if len(partial):  # a missing entry's expected square is the variance
                        for t in range(count):
                            product[t] = 0.0 if observed[t] == observed[t] else weight[t]
                        second += total(product) / precisions[group, state, i, i]
                    squares[group, state, i, i] += second
    return gram, cross, squares
