"""Viterbi's recursion. Arguments are as in the forward recursion, but in logs."""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import bare_kernel
from sojourn.kernels.recursions.forward_backward import EmissionBlock, Size, density_at, matrix_at
from sojourn.kernels.simd.state_vectors import best_lane, column, padded_row, propagate_best, set_column


@bare_kernel
def best_scores(
    size: Size,
    block: EmissionBlock,
    log_matrices: Array,
    which: Array,
    log_initial: Array,
    carried: Array,
    scores: Array,
) -> None:
    """Fill a block of `scores`: the log-probability of the best path to each state, less a constant a step.

    If `scores` is empty, only `carried` takes the last of them on.
    """
    best, common = column(size, carried, 0), column(size, log_initial, 0)
    sequence, ends = block.sequence, block.ends
    first = ends[sequence - 1] if sequence else 0
    for step in range(block.start, block.stop):
        if step == ends[sequence]:
            first, sequence = step, sequence + 1
        if step == first:
            best = column(size, log_initial, sequence) if log_initial.shape[1] > 1 else common
        else:
            best = propagate_best(size, best, log_matrices, matrix_at(which, step))
        # Without its peak, one wild outlier does not swamp the digits of every later score.
        log_densities, peak = density_at(size, block, step)
        best += log_densities - peak
        if scores.size:
            set_column(size, scores, step, best)
    set_column(size, carried, 0, best)


@bare_kernel
def trace_back(
    size: Size, scores: Array, start: int, ends: Array, log_transposes: Array, which: Array, path: Array
) -> bool:
    """Fill `path` for the sequences from `start` to each of `ends`. False if one has no possible path."""
    for end in ends:
        state = best_lane(size, column(size, scores, end - 1))
        if not scores[state, end - 1] > -np.inf:
            return False
        path[end - 1] = state
        step = end - 1
        while step > start:
            # The chain mostly stays. Guessing so lets the processor start on the next step early.
            origin = state
            while step > start and origin == state:
                into = padded_row(size, log_transposes, (matrix_at(which, step), state))
                step -= 1
                origin = best_lane(size, column(size, scores, step) + into)
                path[step] = origin
            state = origin
        start = end
    return True
