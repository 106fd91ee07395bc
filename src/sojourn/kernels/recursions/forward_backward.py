"""The scaled forward and backward recursions (Rabiner, 1989), with the backward one on filtered probabilities.

Sequences lie end to end. Matrix `which[t]` moves the chain from step t - 1 into t; an empty `which` means
that there is one matrix. Likewise `initial` has a column for each sequence, or one for all.
"""

import math
from typing import Any, NamedTuple

from sojourn.arrays import Array
from sojourn.kernels.compiling import bare_inlined, bare_kernel
from sojourn.kernels.simd.lanes import any_lane
from sojourn.kernels.simd.state_vectors import add_outer, column, padded_row, propagate, set_column, total
from sojourn.kernels.simd.vector import select

Size = tuple[int, ...]
NOTHING, FILTERED, PREDICTED = 0, 1, 2

# Seldom, as a log costs more than a step; times the safe share, still far from underflow.
_RESCALE_BELOW = 1e-40
# While every reachable state and every step's likelihood stay above this share, what the floor on densities
# adds is under 1e-30 of the result.
_SAFE_SHARE = 1e-60


class EmissionBlock(NamedTuple):
    """The emission likelihoods of the steps from `start` to `stop`."""

    densities: Array  # (states, steps from `start`) or, given `cases`, a padded row for each case from -1
    peaks: Array  # the log of the factor that was taken out of each step or case
    cases: Array  # of all steps; empty if `densities` are by step
    start: int
    stop: int
    sequence: int  # in which `start` lies
    ends: Array


class ForwardOutput(NamedTuple):
    """What the forward recursion fills in, block by block.

    A sequence's likelihood is exp(its log scale) times its remainder, which leaves the logs of many short sequences
    to be taken together.
    """

    carried: Array  # (states, 1): the filtered probabilities, from one block to the next
    log_scales: Array
    remainders: Array
    keep: int  # NOTHING, FILTERED or PREDICTED
    kept: Array  # (states, all steps): the probabilities of that kind


@bare_inlined
def matrix_at(which: Array, step: int) -> int:
    return which[step] if len(which) else 0


@bare_inlined
def density_at(size: Size, block: EmissionBlock, step: int) -> Any:
    """A step's densities and their peak."""
    if len(block.cases):
        case = block.cases[step] + 1
        return padded_row(size, block.densities, (case,)), block.peaks[case]
    return column(size, block.densities, step - block.start), block.peaks[step - block.start]


@bare_kernel
def forward(
    size: Size, block: EmissionBlock, matrices: Array, which: Array, initial: Array, out: ForwardOutput
) -> bool:
    """Filter a block of steps. False if it must be redone in logs."""
    step, stop, sequence, ends = block.start, block.stop, block.sequence, block.ends
    unsafe = False
    alpha, common = column(size, out.carried, 0), column(size, initial, 0)
    while step < stop:
        if step == (ends[sequence - 1] if sequence else 0):
            predicted = column(size, initial, sequence) if initial.shape[1] > 1 else common
        else:
            predicted = propagate(size, alpha, matrices, matrix_at(which, step))
        final = ends[sequence] - 1
        before, log_scale = 1.0, 0.0
        while True:
            densities, peak = density_at(size, block, step)
            alpha = predicted * densities
            after, least = total(alpha), _SAFE_SHARE * before
            unsafe |= any_lane((predicted > 0.0) & (predicted < least)) | (not after > least)
            log_scale += peak
            if out.keep == FILTERED:
                set_column(size, out.kept, step, alpha * (1 / after))
            elif out.keep == PREDICTED:
                set_column(size, out.kept, step, predicted * (1 / before))
            if step == final:
                out.remainders[sequence] = after
                break
            if after < _RESCALE_BELOW or step == stop - 1:
                alpha, log_scale, after = alpha * (1 / after), log_scale + math.log(after), 1.0
                if step == stop - 1:
                    break
            step += 1
            before = after
            predicted = propagate(size, alpha, matrices, matrix_at(which, step))
        out.log_scales[sequence] += log_scale
        step += 1
        sequence += 1
    set_column(size, out.carried, 0, alpha)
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
