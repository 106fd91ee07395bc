"""The scaled forward and backward recursions (Rabiner, 1989), with the backward one on filtered probabilities.

Sequences lie end to end. Matrix `which[t]` moves the chain from step t - 1 into t; an empty `which` means
that there is one matrix. Likewise `initial` has a column for each sequence, or one for all.
"""

import math
from typing import Any

from sojourn.arrays import Array
from sojourn.kernels.compiling import bare_inlined, bare_kernel
from sojourn.kernels.simd.state_vectors import (
    add_outer,
    any_between,
    column,
    padded_row,
    propagate,
    set_column,
    total,
)
from sojourn.kernels.simd.vector import select

Size = tuple[int, ...]
NOTHING, FILTERED, PREDICTED = 0, 1, 2

# Seldom, as a log costs more than a step; times the safe share, still far from underflow.
_RESCALE_BELOW = 1e-40
# While every reachable state and every step's likelihood stay above this share, what the floor on densities
# adds is under 1e-30 of the result.
_SAFE_SHARE = 1e-60


@bare_inlined
def matrix_at(which: Array, step: int) -> int:
    return which[step] if len(which) else 0


@bare_inlined
def density_at(size: Size, density: Array, peaks: Array, cases: Array, step: int, start: int) -> Any:
    """A step's densities and their peak.

    `density` is a block (states, steps from `start`) or, given `cases`, has a padded row for each case from -1.
    """
    if len(cases):
        case = cases[step] + 1
        return padded_row(size, density, (case,)), peaks[case]
    return column(size, density, step - start), peaks[step - start]


@bare_kernel
def forward(
    size: Size,
    density: Array,
    peaks: Array,
    cases: Array,
    start: int,
    stop: int,
    sequence: int,
    ends: Array,
    matrices: Array,
    which: Array,
    initial: Array,
    carried: Array,
    log_scales: Array,
    remainders: Array,
    keep: int,
    kept: Array,
) -> bool:
    """Filter the block of steps from `start`, which lies in `sequence`. False if it must be redone in logs.

    `carried`, (states, 1), takes the filtered probabilities from one block to the next. `kept`, (states, all
    steps), receives the probabilities that `keep` names. A sequence's likelihood is exp(its log scale) times
    its remainder, which leaves the logs of many short sequences to be taken together.
    """
    step = start
    unsafe = False
    alpha, common = column(size, carried, 0), column(size, initial, 0)
    while step < stop:
        if step == (ends[sequence - 1] if sequence else 0):
            predicted = column(size, initial, sequence) if initial.shape[1] > 1 else common
        else:
            predicted = propagate(size, alpha, matrices, matrix_at(which, step))
        final = ends[sequence] - 1
        before, log_scale = 1.0, 0.0
        while True:
            densities, peak = density_at(size, density, peaks, cases, step, start)
            alpha = predicted * densities
            after = total(alpha)
            unsafe |= any_between(predicted, _SAFE_SHARE * before) | (not after > _SAFE_SHARE * before)
            log_scale += peak
            if keep == FILTERED:
                set_column(size, kept, step, alpha * (1 / after))
            elif keep == PREDICTED:
                set_column(size, kept, step, predicted * (1 / before))
            if step == final:
                remainders[sequence] = after
                break
            if after < _RESCALE_BELOW or step == stop - 1:
                alpha, log_scale, after = alpha * (1 / after), log_scale + math.log(after), 1.0
                if step == stop - 1:
                    break
            step += 1
            before = after
            predicted = propagate(size, alpha, matrices, matrix_at(which, step))
        log_scales[sequence] += log_scale
        step += 1
        sequence += 1
    set_column(size, carried, 0, alpha)
    return not unsafe


@bare_kernel
def backward(
    size: Size,
    probabilities: Array,
    start: int,
    ends: Array,
    matrices: Array,
    transposes: Array,
    which: Array,
    adjoint: Array,
) -> None:
    """Turn filtered probabilities into smoothed ones, for the sequences from `start` to each of `ends`.

    Unless `adjoint` is empty, add to it the log-likelihood's derivative in each matrix entry. Times the
    entry, that is the expected count of the move.
    """
    for end in ends:
        # Carrying the ratio of smoothed to filtered leaves one product fewer for the next step to wait for.
        later = column(size, probabilities, end - 1)
        gain = later * 0.0 + 1.0
        for step in range(end - 1, start, -1):
            move = matrix_at(which, step)
            filtered = column(size, probabilities, step - 1)
            predicted = propagate(size, filtered, matrices, move)
            ratio = gain * select(predicted > 0.0, later / predicted, 0.0)
            if len(adjoint):
                add_outer(size, adjoint, move, probabilities, step - 1, ratio)
            later, gain = filtered, propagate(size, ratio, transposes, move)
            set_column(size, probabilities, step - 1, filtered * gain)
        start = end
