"""Normal regressions of independent columns on one design: log-densities, and the moments that EM needs.

`y` is (columns, steps), NaN where missing. Coefficients are (groups, states * columns, 1 + terms), as in `regression`,
and `log_sd` is (groups, states, columns). Without terms `means` is empty, and the intercept stands for all of them.
"""

import math

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import kernel, summing_kernel
from sojourn.kernels.densities.regression import add_gram, dot, predict, total

_CHUNK = 1032  # steps whose scratch arrays stay in the first-level cache; not a power of two


@summing_kernel
def _sums(
    values: Array, means: Array, intercept: float, weight: Array, product: Array
) -> tuple[float, float]:
    """Of weight * residual, which is left in `product`, and of weight * residual². A missing residual is 0."""
    first = second = 0.0
    for t in range(len(weight)):
        share, residual = weight[t], values[t] - (means[t] if len(means) else intercept)
        residual = residual if residual == residual else 0.0
        product[t] = share * residual
        first += share * residual
        second += share * residual * residual
    return first, second


@kernel
def normal_log_density(
    y: Array, coefficients: Array, log_sd: Array, design: Array, bounds: Array, start: int, stop: int
) -> Array:
    """(states, steps from start to stop), summed over the columns that are present."""
    result, means = np.empty((log_sd.shape[1], stop - start)), np.empty(_CHUNK if len(design) else 0)
    for group in range(len(coefficients)):
        last = min(bounds[group + 1], stop)
        for low in range(max(bounds[group], start), last, _CHUNK):
            count = min(_CHUNK, last - low)
            for column in range(len(y)):
                for state in range(len(result)):
                    own, values = coefficients[group, state * len(y) + column], y[column, low:]
                    predict(own, design, low, means[:count])
                    intercept, scale = own[0], math.exp(-log_sd[group, state, column])
                    constant = -log_sd[group, state, column] - 0.5 * math.log(2 * math.pi)
                    out = result[state, low - start :]
                    for t in range(count):
                        z = (values[t] - (means[t] if len(means) else intercept)) * scale
                        term = constant - 0.5 * z * z if values[t] == values[t] else 0.0
                        out[t] = out[t] + term if column else term
    return result


@kernel
def normal_moments(
    y: Array,
    coefficients: Array,
    log_sd: Array,
    design: Array,
    scored: Array,
    weights: Array,
    with_gram: bool,
    has_gaps: bool,
    bounds: Array,
) -> tuple[Array, Array, Array]:
    """Expected weighted sums over the scored steps of x x', r x' and r², where x is (1, terms) and r the residuals.

    Each has leading axes of groups and states. Unless `with_gram`, x x' holds only its first entry, the weights' sum.
    `has_gaps` says whether some scored step lacks a column.
    """
    columns, terms, leading = len(y), len(design) + 1, (len(coefficients), len(weights))
    gram, cross = np.zeros((*leading, terms, terms)), np.zeros((*leading, columns, terms))
    squares, scratch = np.zeros((*leading, columns)), np.empty((2, _CHUNK))
    means = np.empty(_CHUNK if len(design) else 0)
    for group in range(len(coefficients)):
        for low in range(bounds[group], bounds[group + 1], _CHUNK):
            count = min(_CHUNK, bounds[group + 1] - low)
            weight, product = scratch[0, :count], scratch[1, :count]
            for state in range(len(weights)):
                given, counted = weights[state, low:], scored[low:]
                for t in range(count):
                    weight[t] = given[t] * counted[t]
                gram[group, state, 0, 0] += total(weight)
                if with_gram:
                    add_gram(weight, design, low, product, gram[group, state])
                for i in range(columns):
                    own, observed = coefficients[group, state * columns + i], y[i, low:]
                    predict(own, design, low, means[:count])
                    first, second = _sums(observed, means, own[0], weight, product)
                    cross[group, state, i, 0] += first
                    for term in range(len(design)):
                        cross[group, state, i, term + 1] += dot(product, design[term, low:])
                    if has_gaps:  # a missing entry's expected square is the variance
                        for t in range(count):
                            product[t] = 0.0 if observed[t] == observed[t] else weight[t]
                        second += total(product) * math.exp(2 * log_sd[group, state, i])
                    squares[group, state, i] += second
    return gram, cross, squares
