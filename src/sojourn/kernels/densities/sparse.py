"""As `regression`, for a design in the ELLPACK format: case t has `values[k, t]` in column `columns[k, t]`.

Column 0 is the constant, which is not held.
"""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import kernel


@kernel
def sparse_predictor(coefficients: Array, columns: Array, values: Array, start: int, stop: int) -> Array:
    """(rows, cases from start to stop)."""
    result = np.empty((len(coefficients), stop - start))
    for row in range(len(result)):
        for t in range(stop - start):
            result[row, t] = coefficients[row, 0]
        for k in range(len(columns)):
            own, out, column, value = coefficients[row], result[row], columns[k, start:], values[k, start:]
            for t in range(len(out)):
                out[t] += own[column[t]] * value[t]
    return result


@kernel
def sparse_sums(weights: Array, columns: Array, values: Array, start: int, size: int) -> Array:
    """(rows, size): the weighted sums of the columns that are held, over the cases from `start`."""
    sums = np.zeros((len(weights), size))
    for row in range(len(weights)):
        for k in range(len(columns)):
            own, out, column, value = weights[row], sums[row], columns[k, start:], values[k, start:]
            for t in range(len(own)):
                out[column[t]] += own[t] * value[t]
    return sums
