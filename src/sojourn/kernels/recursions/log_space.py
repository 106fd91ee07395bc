"""The recursions in logs: slow, but exact where a reachable state is too unlikely for a float."""

import math

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import inlined, kernel
from sojourn.kernels.recursions.forward_backward import matrix_at


@inlined
def _log_dot(left: Array, right: Array) -> float:
    """log(sum(exp(left + right)))."""
    peak = -np.inf
    for i in range(len(left)):
        peak = max(peak, left[i] + right[i])
    if peak == -np.inf:
        return peak
    scaled = 0.0
    for i in range(len(left)):
        term = left[i] + right[i] - peak
        if not term < -40:
            scaled += math.exp(term)
    return peak + math.log(scaled)


@inlined
def _predict(log_filtered: Array, log_matrix: Array, log_predicted: Array) -> None:
    for j in range(len(log_predicted)):
        log_predicted[j] = _log_dot(log_filtered, log_matrix[:, j])


@inlined
def _observe(column: Array, log_predicted: Array) -> float:
    """The log-likelihood of one step. Replaces its log-densities by log filtered probabilities."""
    log_likelihood = _log_dot(log_predicted, column)
    for j in range(len(column)):
        column[j] = (column[j] - log_likelihood) + log_predicted[j]
    if log_likelihood < -1e4:  # so large that it has rounded the predicted probabilities away
        total = 0.0
        for j in range(len(column)):
            total += math.exp(column[j])
        for j in range(len(column)):
            column[j] -= math.log(total)
    return log_likelihood


@kernel
def log_step(
    log_filtered: Array,
    log_matrix: Array,
    log_density: Array,
    state_of: Array,
    log_predicted: Array,
    probabilities: Array,
) -> bool:
    """One step of `log_forward`. An impossible observation counts as missing, and gives False.

    `log_density`, (states, 1), and `probabilities`, which is added to, run over the `state_of` each expanded state.
    """
    _predict(log_filtered, log_matrix, log_predicted)
    for j in range(len(log_filtered)):
        log_filtered[j] = log_density[state_of[j], 0]
    is_possible = math.isfinite(_observe(log_filtered, log_predicted))
    for j in range(len(log_filtered)):
        log_filtered[j] = log_filtered[j] if is_possible else log_predicted[j]
        probabilities[state_of[j]] += math.exp(log_filtered[j])
    return is_possible


@kernel
def log_forward(
    series: Array, ends: Array, log_matrices: Array, which: Array, log_initial: Array, log_predicted: Array
) -> Array:
    """Each sequence's log-likelihood. Replaces the log-densities in `series` by log filtered probabilities.

    From an impossible observation on, a sequence's probabilities are NaN.
    """
    log_likelihoods = np.zeros(len(ends))
    start = 0
    for sequence, end in enumerate(ends):
        for step in range(start, end):
            if step == start:
                for j in range(len(series)):
                    log_predicted[j, step] = log_initial[j, min(sequence, log_initial.shape[1] - 1)]
            else:
                _predict(series[:, step - 1], log_matrices[matrix_at(which, step)], log_predicted[:, step])
            log_likelihoods[sequence] += _observe(series[:, step], log_predicted[:, step])
        if not log_likelihoods[sequence] > -np.inf:
            log_likelihoods[sequence] = -np.inf
        start = end
    return log_likelihoods


@kernel
def log_backward(
    series: Array, ends: Array, log_matrices: Array, which: Array, log_predicted: Array, counts: Array
) -> None:
    """Replace log filtered probabilities by log smoothed ones, and add each move's expected count."""
    ratio = np.empty(len(series))
    start = 0
    for end in ends:
        for step in range(end - 1, start, -1):
            move = matrix_at(which, step)
            for j in range(len(series)):
                ratio[j] = series[j, step] - log_predicted[j, step] if series[j, step] != -np.inf else -np.inf
            for i in range(len(series)):
                for j in range(len(series)):
                    counts[move, i, j] += math.exp(series[i, step - 1] + log_matrices[move, i, j] + ratio[j])
                series[i, step - 1] += _log_dot(log_matrices[move, i], ratio)
        start = end
