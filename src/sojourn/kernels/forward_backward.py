"""The scaled forward and backward recursions.

Sequences lie end to end. Matrix `which[t]` moves the chain from step t - 1 into t; an empty `which` means
that there is one matrix. Likewise `initial` has a column for each sequence, or one for all.
"""

import math

from sojourn.arrays import Array
from sojourn.kernels.compiling import inlined, kernel
from sojourn.kernels.state_vectors import add_outer, any_between, column, propagate, set_column, total
from sojourn.kernels.vector import select

Size = tuple[int, ...]
NOTHING, FILTERED, PREDICTED = 0, 1, 2

_RESCALE_BELOW = 1e-40
# While every reachable state and every step's likelihood stay above this share, what the floor on densities
# adds is under 1e-30 of the result.
_SAFE_SHARE = 1e-60


@inlined
def matrix_at(which: Array, step: int) -> int:
    return which[step] if len(which) else 0


@inlined
def case_at(cases: Array, step: int, start: int) -> int:
    """A step's column in a block of densities that begins at `start`, or in a table of `cases` from -1."""
    return cases[step] + 1 if len(cases) else step - start


@inlined
def start_of(initial: Array, sequence: int) -> int:
    return min(sequence, initial.shape[1] - 1)


@kernel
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
    alpha = column(size, carried, 0)
    while step < stop:
        if step == (ends[sequence - 1] if sequence else 0):
            predicted = column(size, initial, start_of(initial, sequence))
        else:
            predicted = propagate(size, alpha, matrices, matrix_at(which, step))
        final = ends[sequence] - 1
        before, log_scale = 1.0, 0.0
        while True:
            case = case_at(cases, step, start)
            alpha = predicted * column(size, density, case)
            after = total(alpha)
            unsafe |= any_between(predicted, _SAFE_SHARE * before) | (not after > _SAFE_SHARE * before)
            log_scale += peaks[case]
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


@kernel
def backward(
    size: Size,
    probabilities: Array,
    start: int,
    ends: Array,
    matrices: Array,
    transposes: Array,
    which: Array,
    slopes: Array,
) -> None:
    """Turn filtered probabilities into smoothed ones, for the sequences from `start` to each of `ends`.

    Unless `slopes` is empty, add to it the log-likelihood's derivative in each matrix entry. Times the
    entry, that is the expected count of the move.
    """
    for end in ends:
        smoothed = column(size, probabilities, end - 1)
        for step in range(end - 1, start, -1):
            move = matrix_at(which, step)
            filtered = column(size, probabilities, step - 1)
            predicted = propagate(size, filtered, matrices, move)
            ratio = smoothed * select(predicted > 0.0, 1.0 / predicted, 0.0)
            if len(slopes):
                add_outer(size, slopes, move, probabilities, step - 1, ratio)
            smoothed = filtered * propagate(size, ratio, transposes, move)
            set_column(size, probabilities, step - 1, smoothed)
        start = end
