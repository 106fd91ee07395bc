"""Whole recursions in one call, for `sojourn.algorithms`. On a short series, Python between kernels costs the most.

Arrays are laid out as users hold them: `initial` is (sequences or 1, states), `transitions` is (count, states, states),
and series are (steps, states). A recursion returns False, and leaves the rest to the caller, if an argument is invalid,
the data are impossible, or the pass must be redone in logs.
"""

import math

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import inlined, kernel
from sojourn.kernels.densities.scaling import relative_density
from sojourn.kernels.recursions.forward_backward import (
    FILTERED,
    EmissionBlock,
    ForwardOutput,
    Size,
    backward,
    forward,
)
from sojourn.kernels.recursions.sampling import fill_backward
from sojourn.kernels.recursions.viterbi import best_scores, trace_back
from sojourn.kernels.simd.elementary import log
from sojourn.kernels.simd.lanes import LANES, load, store
from sojourn.kernels.simd.state_vectors import padded_width

_SUM_TOLERANCE = 1e-5  # passes the rounding of float32, but not 0.3333 three times
_BLOCK = 2048  # numbers, so that a block's densities stay in the first-level cache
_LEAST_NORMAL = np.finfo(float).tiny  # below it, the vector log is wrong
_width = inlined(padded_width)


@kernel
def first_improper(rows: Array) -> int:
    """The first row that is no probability distribution, or -1."""
    for row in range(len(rows)):
        total, is_signed = 0.0, False
        for i in range(rows.shape[1]):
            total += rows[row, i]
            is_signed |= rows[row, i] < 0
        if is_signed or not abs(total - 1) <= _SUM_TOLERANCE:
            return row
    return -1


@inlined
def _are_proper(initial: Array, transitions: Array) -> bool:
    return first_improper(initial) < 0 and first_improper(transitions.reshape(-1, initial.shape[1])) < 0


@inlined
def _zeros(size: Size, count: int) -> Array:
    """Matrices as `padded` lays them out."""
    cells = count * len(size) * _width(len(size))
    memory = np.zeros(cells + 8)
    skip = -np.int64(memory.ctypes.data) % 64 // 8
    return memory[skip : skip + cells].reshape(count, len(size), _width(len(size)))


@inlined
def _padded(size: Size, matrices: Array, transpose: bool) -> Array:
    result = _zeros(size, len(matrices))
    for k in range(len(matrices)):
        for i in range(len(size)):
            for j in range(len(size)):
                result[k, i, j] = matrices[k, j, i] if transpose else matrices[k, i, j]
    return result


@inlined
def _logs(values: Array) -> Array:
    """By whole vectors, as a matrix for each step would otherwise cost more than the recursion."""
    given, lanes = values.reshape(-1), np.ones((-(-values.size // LANES), LANES))
    logs = lanes.reshape(-1)[: values.size]
    for k in range(len(given)):
        logs[k] = given[k]
    for row in range(len(lanes)):
        store(lanes, (row,), log(load(lanes, (row,))))
    for k in range(len(given)):
        if 0 < given[k] < _LEAST_NORMAL:
            logs[k] = math.log(given[k])
    return logs.reshape(values.shape)


@inlined
def _find_peaks(size: Size, rows: Array, peaks: Array) -> bool:
    """Whether each row's largest entry is finite, and none is NaN."""
    is_sound = True
    for t in range(len(rows)):
        peak = total = rows[t, 0]
        for i in range(1, len(size)):
            peak = rows[t, i] if rows[t, i] > peak else peak
            total += rows[t, i]
        peaks[t] = peak
        is_sound &= (total < np.inf) & (peak > -np.inf)
    return is_sound


@kernel
def probabilities(
    size: Size,
    initial: Array,
    transitions: Array,
    which: Array,
    log_densities: Array,
    ends: Array,
    result: Array,
    log_likelihoods: Array,
    counts: Array,
) -> bool:
    """Fill `result` with filtered probabilities or, if there are `counts` of moves to fill too, smoothed ones."""
    if not _are_proper(initial, transitions):
        return False
    matrices, length = _padded(size, transitions, False), min(_BLOCK // len(size), len(result))
    densities, peaks = np.empty((length, len(size))), np.empty(length)
    flat = densities.reshape(-1)
    out = ForwardOutput(np.zeros((len(size), 1)), np.zeros(len(ends)), log_likelihoods, FILTERED, result.T)
    sequence = 0
    for start in range(0, len(result), length):
        rows = log_densities[start : start + length]
        if not _find_peaks(size, rows, peaks):
            return False
        for t in range(len(rows)):
            for i in range(len(size)):
                flat[t * len(size) + i] = rows[t, i] - peaks[t]
        for k in range(rows.size):
            flat[k] = relative_density(flat[k])
        while ends[sequence] <= start:
            sequence += 1
        block = EmissionBlock(densities.T, peaks, which[:0], start, start + len(rows), sequence, ends)
        if not forward(size, block, matrices, which, initial.T, out):
            return False
    for sequence in range(len(ends)):
        log_likelihoods[sequence] = out.log_scales[sequence] + math.log(out.remainders[sequence])
    if len(counts):
        adjoint = _zeros(size, len(counts))
        backward(size, result.T, 0, ends, matrices, _padded(size, transitions, True), which, adjoint)
        for k in range(len(counts)):
            for i in range(len(size)):
                for j in range(len(size)):
                    counts[k, i, j] = adjoint[k, i, j] * transitions[k, i, j]
    return True


@kernel
def best_path(
    size: Size,
    initial: Array,
    transitions: Array,
    which: Array,
    log_densities: Array,
    ends: Array,
    scores: Array,
    path: Array,
) -> bool:
    """Fill `path` with Viterbi's. `scores` is room to work in."""
    if not _are_proper(initial, transitions):
        return False
    log_initial, logs = _logs(initial), _logs(transitions)
    matrices, length = _padded(size, logs, False), min(_BLOCK // len(size), len(path))
    peaks, carried = np.empty(length), np.zeros((len(size), 1))
    sequence = 0
    for start in range(0, len(path), length):
        rows = log_densities[start : start + length]
        if not _find_peaks(size, rows, peaks):
            return False
        while ends[sequence] <= start:
            sequence += 1
        block = EmissionBlock(rows.T, peaks, which[:0], start, start + len(rows), sequence, ends)
        best_scores(size, block, matrices, which, log_initial.T, carried, scores.T)
    return trace_back(size, scores.T, 0, ends, _padded(size, logs, True), which, path)


@kernel
def draw_paths(
    filtered: Array, ends: Array, transitions: Array, which: Array, uniforms: Array, paths: Array
) -> None:
    """Fill `paths`, (count, steps), from the result of `probabilities`."""
    fill_backward(filtered.T, ends, transitions, which, uniforms, paths, False)
