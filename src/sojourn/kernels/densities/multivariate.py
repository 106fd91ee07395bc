"""A multivariate Normal regression: log-densities, and the weighted moments that EM and the gradient need.

`y` is (columns, steps), NaN where missing, and `partial` lists the steps that have some columns but not all.
Coefficients are (groups, states * columns, 1 + terms), as in `regression`. `whiteners`, (groups, states, columns,
columns), are the inverses of the covariances' lower roots, and `precisions` those of the covariances.

A missing entry's residual is replaced by its conditional mean. The quadratic form of the completed row is then
that of the observed entries alone, so every row goes through the same vector loops.
"""

import math

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import inlined, kernel
from sojourn.kernels.densities.regression import add_gram, dot, predict, total

Data = tuple[Array, Array, Array, Array, Array]  # y, scored (as 0 or 1), partial, design, bounds
_CHUNK = 264  # steps whose residuals stay in the first-level cache; not a power of two
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@kernel
def _residuals(y: Array, coefficients: Array, design: Array, low: int, count: int, out: Array) -> None:
    """0 where y is missing."""
    for column in range(len(y)):
        row, values = out[column, :count], y[column, low:]
        predict(coefficients[column], design, low, row)
        for t in range(count):
            value, fitted = values[t], row[t]
            row[t] = value - fitted if value == value else 0.0


@inlined
def _sweep(matrix: Array, size: int) -> float:
    """Invert the leading block of a positive definite matrix in place. Returns its log-determinant."""
    log_determinant, product = 0.0, 1.0
    for k in range(size):
        product *= matrix[k, k]
        if not 1e-100 < product < 1e100:
            log_determinant, product = log_determinant + math.log(product), 1.0
        pivot, matrix[k, k] = 1 / matrix[k, k], 1.0
        for j in range(size):
            matrix[k, j] *= pivot
        for i in range(size):
            if i != k:
                factor, matrix[i, k] = matrix[i, k], 0.0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[k, j]
    return log_determinant + math.log(product)


@kernel
def _complete(
    y: Array,
    steps: Array,
    low: int,
    precision: Array,
    residuals: Array,
    weights: Array,
    out: Array,
    conditional: Array,
) -> None:
    """Fill in the residuals of some partial rows, and add what that changes in their log-densities to `out`.

    With weights, it adds the weighted conditional covariances to `conditional` instead.
    """
    columns = len(y)
    absent, products, inverse = np.empty(columns, np.int64), np.empty(columns), np.empty((columns, columns))
    for step in steps:
        size, t = 0, step - low
        for column in range(columns):
            absent[size] = column
            size += y[column, step] != y[column, step]
        for a in range(size):
            summed = 0.0
            for column in range(columns):
                summed += precision[absent[a], column] * residuals[column, t]
            products[a] = summed
            for b in range(size):
                inverse[a, b] = precision[absent[a], absent[b]]
        log_determinant = _sweep(inverse, size)
        for a in range(size):
            for b in range(size):
                residuals[absent[a], t] -= inverse[a, b] * products[b]
                if len(weights):
                    conditional[absent[a], absent[b]] += weights[t] * inverse[a, b]
        if not len(weights):
            out[t] += size * _LOG_ROOT_TWO_PI - 0.5 * log_determinant


@inlined
def _within(steps: Array, low: int, high: int) -> Array:
    return steps[np.searchsorted(steps, low) : np.searchsorted(steps, high)]


@inlined
def _subtract_squares(whitener: Array, residuals: Array, scratch: Array, out: Array) -> None:
    for i in range(len(whitener)):
        own, scale = residuals[i], whitener[i, i]
        for t in range(len(out)):
            scratch[t] = scale * own[t]
        for j in range(0, i, 2):
            first, second = residuals[j], residuals[j + 1]
            a, b = whitener[i, j], whitener[i, j + 1] * (j + 1 < i)
            for t in range(len(out)):
                scratch[t] += a * first[t] + b * second[t]
        for t in range(len(out)):
            out[t] -= 0.5 * scratch[t] ** 2


@kernel
def multivariate_log_density(
    data: Data, coefficients: Array, whiteners: Array, precisions: Array, start: int, stop: int
) -> Array:
    """(states, steps from start to stop); 0 at a step that is not scored."""
    y, scored, partial, design, bounds = data
    columns, result = len(y), np.empty((whiteners.shape[1], stop - start))
    residuals, scratch = np.empty((columns, _CHUNK)), np.empty(_CHUNK)
    for group in range(len(coefficients)):
        first, last = max(bounds[group], start), min(bounds[group + 1], stop)
        constants = np.full(len(result) if first < last else 0, -columns * _LOG_ROOT_TWO_PI)
        for state in range(len(constants)):
            for column in range(columns):
                constants[state] += math.log(whiteners[group, state, column, column])
        for low in range(first, last, _CHUNK):
            count = min(_CHUNK, last - low)
            gaps, counted = _within(partial, low, low + count), scored[low:]
            for state in range(len(result)):
                out, constant = result[state, low - start : low - start + count], constants[state]
                for t in range(count):
                    out[t] = constant * counted[t]
                _residuals(y, coefficients[group, state * columns :], design, low, count, residuals)
                if len(gaps):
                    _complete(y, gaps, low, precisions[group, state], residuals, scratch[:0], out, residuals)
                _subtract_squares(whiteners[group, state], residuals, scratch, out)
    return result


@kernel
def multivariate_moments(
    data: Data, coefficients: Array, precisions: Array, weights: Array
) -> tuple[Array, Array, Array]:
    """Expected weighted sums of x x', of r x' and of r r', where x is (1, terms) and r the residuals.

    Each has leading axes of groups and states.
    """
    y, scored, partial, design, bounds = data
    columns, terms, leading = len(y), len(design) + 1, (len(coefficients), len(weights))
    gram, cross = np.zeros((*leading, terms, terms)), np.zeros((*leading, columns, terms))
    squares, conditional = np.zeros((*leading, columns, columns)), np.zeros((*leading, columns, columns))
    residuals, scratch = np.empty((columns, _CHUNK)), np.empty((2, _CHUNK))
    for group in range(len(coefficients)):
        for low in range(bounds[group], bounds[group + 1], _CHUNK):
            count = min(_CHUNK, bounds[group + 1] - low)
            gaps, counted = _within(partial, low, low + count), scored[low:]
            weight, product = scratch[0, :count], scratch[1, :count]
            for state in range(len(weights)):
                given, at = weights[state, low:], (group, state)
                for t in range(count):
                    weight[t] = given[t] * counted[t]
                _residuals(y, coefficients[group, state * columns :], design, low, count, residuals)
                if len(gaps):
                    _complete(y, gaps, low, precisions[at], residuals, weight, product, conditional[at])
                gram[group, state, 0, 0] += total(weight)
                add_gram(weight, design, low, product, gram[at])
                for i in range(columns):
                    residual = residuals[i]
                    for t in range(count):
                        product[t] = weight[t] * residual[t]
                    for a in range(terms):
                        cross[group, state, i, a] += (
                            dot(product, design[a - 1, low:]) if a else total(product)
                        )
                    for j in range(i + 1):
                        squares[group, state, i, j] += dot(product, residuals[j])
    for group, state in np.ndindex(leading):
        for i in range(columns):
            for j in range(i + 1):
                squares[group, state, i, j] += conditional[group, state, i, j]
                squares[group, state, j, i] = squares[group, state, i, j]
    return gram, cross, squares
