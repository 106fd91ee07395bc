"""Drawing a chain's path, freely or given data, and an autoregression that it switches."""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import bare_inlined, bare_kernel, inlined, kernel
from sojourn.kernels.recursions.forward_backward import matrix_at


@bare_inlined
def _pick(probabilities: Array, uniform: float) -> int:
    """The inverse of the distribution function. Rounding never selects an entry of probability 0."""
    choice = 0
    for i in range(len(probabilities)):
        if probabilities[i] > 0:
            choice = i
            uniform -= probabilities[i]
            if uniform < 0:
                break
    return choice


@kernel
def pick_rows(weights: Array, uniforms: Array) -> Array:
    """A row for each column of weights. It counts without branches, so that columns go side by side."""
    limits, reached = np.zeros(len(uniforms)), np.zeros(len(uniforms))
    for i in range(len(weights)):
        for t in range(len(uniforms)):
            limits[t] += weights[i, t]
    rows = np.zeros(len(uniforms), np.int64)
    for i in range(len(weights) - 1):
        for t in range(len(uniforms)):
            reached[t] += weights[i, t]
            rows[t] += uniforms[t] * limits[t] >= reached[t]
    return rows


@bare_kernel
def walk(path: Array, probabilities: Array, successors: Array, which: Array, uniforms: Array) -> None:
    """Fill path[1:], (steps, lanes), with expanded states.

    probabilities[which[t, lane], origin] are those of the `successors[origin]` in the move into path[t + 1].
    `which` has one column if all lanes are alike.
    """
    for step in range(len(uniforms)):
        for lane in range(path.shape[1]):
            origin, case = path[step, lane], which[step, min(lane, which.shape[1] - 1)]
            path[step + 1, lane] = successors[
                origin, _pick(probabilities[case, origin], uniforms[step, lane])
            ]


@kernel
def sample_backward(
    log_filtered: Array, ends: Array, log_matrices: Array, which: Array, uniforms: Array
) -> Array:
    """Paths given the data, from filtered probabilities of (states, steps) and uniform numbers of (paths, steps)."""
    paths = np.empty(uniforms.shape, np.int64)
    fill_backward(log_filtered, ends, log_matrices, which, uniforms, paths, True)
    return paths


@inlined
def fill_backward(
    filtered: Array, ends: Array, matrices: Array, which: Array, uniforms: Array, paths: Array, in_logs: bool
) -> None:
    """The loop of `sample_backward`. After a scaled pass it can do without logs, which take most of its time."""
    weights = np.empty(len(filtered))
    for number, path in enumerate(paths):
        start = 0
        for end in ends:
            for step in range(end - 1, start - 1, -1):
                peak, total = -np.inf, 0.0
                for i in range(len(weights)):
                    weights[i] = filtered[i, step]
                    if step + 1 < end:
                        move = matrices[matrix_at(which, step + 1), i, path[step + 1]]
                        weights[i] = weights[i] + move if in_logs else weights[i] * move
                    peak = max(peak, weights[i])
                for i in range(len(weights)):
                    weights[i] = np.exp(weights[i] - peak) if in_logs else weights[i]
                    total += weights[i]
                path[step] = _pick(weights, uniforms[number, step] * total)
            start = end


@bare_kernel
def add_autoregression(
    values: Array, states: Array, coefficients: Array, owners: Array, low: float, high: float
) -> None:
    """Add their lag terms to the last len(states) rows of `values`. coefficients is (owners, states, lags).

    Each value is held between `low` and `high` before the next one reads it.
    """
    lead = len(values) - len(states)
    for step in range(lead, len(values)):
        for lane in range(values.shape[1]):
            for k in range(coefficients.shape[2]):
                slope = coefficients[owners[lane], states[step - lead, lane], k]
                values[step, lane] += slope * values[step - 1 - k, lane]
            values[step, lane] = min(max(values[step, lane], low), high)
