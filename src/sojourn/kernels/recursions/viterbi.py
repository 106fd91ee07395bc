"""Viterbi's recursion. Arguments are as in the forward recursion, but in logs."""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import bare_inlined, bare_kernel
from sojourn.kernels.recursions.forward_backward import EmissionBlock, Size, density_at, matrix_at
from sojourn.kernels.simd.state_vectors import best_lane, column, padded_row, propagate_best, set_column

_STRETCH = 128  # steps, after which the way of tracing back is chosen again
_MOST_PACKED = 7  # states, whose origins fit in the bytes of one integer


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


@bare_inlined
def _origin(size: Size, scores: Array, log_transposes: Array, which: Array, step: int, state: int) -> int:
    """The state before this one on the best path to it."""
    into = padded_row(size, log_transposes, (matrix_at(which, step), state))
    return best_lane(size, column(size, scores, step - 1) + into)


@bare_kernel
def trace_back(
    size: Size, scores: Array, start: int, ends: Array, log_transposes: Array, which: Array, path: Array
) -> bool:
    """Fill `path` for the sequences from `start` to each of `ends`. False if one has no possible path."""
    is_restless = False
    for end in ends:
        state = best_lane(size, column(size, scores, end - 1))
        if not scores[state, end - 1] > -np.inf:
            return False
        path[end - 1] = state
        step = end - 1
        while step > start:
            low, moves = max(step - _STRETCH, start), 0
            steps = step - low
            while step > low and is_restless:
                # The origins of all states wait for no earlier result, and need no guess.
                origins = 0
                for each in range(min(len(size), _MOST_PACKED)):
                    origins |= _origin(size, scores, log_transposes, which, step, each) << 8 * each
                origin = origins >> 8 * state & 255
                step, moves = step - 1, moves + (origin != state)
                path[step] = state = origin
            while step > low:
                # The chain mostly stays. Guessing so lets the processor start on the next step early.
                origin = state
                while step > low and origin == state:
                    origin = _origin(size, scores, log_transposes, which, step, state)
                    step -= 1
                    path[step] = origin
                state, moves = origin, moves + (origin != state)
            # A wrong guess costs about as much as a dozen origins.
            is_restless = len(size) <= _MOST_PACKED and 12 * moves > len(size) * steps
        start = end
    return True
