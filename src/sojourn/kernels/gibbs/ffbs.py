"""Forward filtering and backward sampling (FFBS; Chib, 1996), over one span, in sixteen lanes.

A span is the run of steps between two held rows, and is sampled and tallied while it is in cache. It begins on a word.
A folded chain's may run past the last step and on from the first, in the next lane. Any other chain has one span of
all its steps, and holds nothing.
"""

from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import bare_helper, bare_inlined, bare_kernel
from sojourn.kernels.gibbs.densities import States, find_densities, look_up
from sojourn.kernels.gibbs.records import Categories, Columns, Sequences, Work
from sojourn.kernels.gibbs.streams import advance, everywhere, read_stream
from sojourn.kernels.gibbs.weights import (
    LEAK,
    TRUSTED,
    const,
    from_bits,
    is_above,
    over,
    plus,
    times,
    with_leak,
)
from sojourn.kernels.simd.elementary import log
from sojourn.kernels.simd.lanes import (
    convert,
    fill,
    from_next_lane,
    from_previous_lane,
    load,
    registers,
    store,
)
from sojourn.kernels.simd.vector import select

Span = tuple[int, int]  # its first step, and its length


@bare_inlined
def legs(span: Span, work: Work) -> Any:
    """The span's steps before and after it changes lanes: each leg's first step, its end, and its first row."""
    turn = min(span[1], 32 * len(work.path) - span[0])
    return (span[0], span[0] + turn, 0), (0, span[1] - turn, turn)


@bare_inlined
def _hold(states: States, work: Work, step: int, weights: Any) -> None:
    """Set `weights` to 0 for the states that the path just before this step rules out, if it is held, and else to 1."""
    word, taken = (step // 32 - 1) % len(work.path), fill(np.uint32(0))
    for state in range(len(states)):
        taken |= load(work.path, (word, state))
    for state in range(len(states)):
        others = (taken ^ load(work.path, (word, state))) >> 31  # none, until there is a path
        is_open = (others & np.uint32(work.is_folded)) == 0
        weights[state] = select(is_open, const(work.weights, 1.0), const(work.weights, 0.0))


@bare_inlined
def _goes_on(sequences: Sequences, step: int) -> Any:
    """The lanes in which no sequence begins at this step."""
    return load(sequences.begins, (step >> 5,)) & (1 << (step & 31)) == 0


@bare_inlined
def _enter(states: States, step: int, filtered: Any) -> None:
    """A lane's first step follows the last step of the lane before."""
    if step == 0:
        for state in range(len(states)):
            filtered[state] = from_previous_lane(filtered[state])


@bare_inlined
def _forward_step(
    states: States, work: Work, sequences: Sequences, step: int, row: int, densities: Any, filtered: Any
) -> None:
    """Move `filtered` on to this step. It is rescaled a step late, so the division overlaps the products."""
    m, weights = len(states), work.weights
    one = const(weights, 1.0)
    predicted, total = registers(states, one), filtered[0]
    for state in range(m):
        predicted[state] = times(filtered[0], load(weights, (state, 0)))
    for origin in range(1, m):
        total = plus(total, filtered[origin])
        for state in range(m):
            moved = times(filtered[origin], load(weights, (state, origin)))
            predicted[state] = plus(predicted[state], moved)
    scale = over(one, total)
    if sequences.anywhere[step]:
        goes_on = _goes_on(sequences, step)
        scale = select(goes_on, scale, one)
        for state in range(m):
            predicted[state] = select(goes_on, predicted[state], load(weights, (m, state)))
    for state in range(m):
        filtered[state] = with_leak(times(times(predicted[state], scale), densities[state]), LEAK)
        store(work.filtered, (row, state), filtered[state])


@bare_helper
def filter_column(states: States, work: Work, sequences: Sequences, span: Span, column: Categories) -> None:
    """The forward pass for one categorical column alone, whose probabilities need no logs.

    With `filter_columns` in its place, a sweep of 3 states and 5 categories took 1.33 times as long.
    """
    one = const(work.weights, 1.0)
    densities, filtered = registers(states, one), registers(states, one)
    _hold(states, work, span[0], filtered)
    for first, end, row in legs(span, work):
        _enter(states, first, filtered)
        for step in range(first, end):
            look_up(states, work.weights, column, step, 0, densities)
            _forward_step(states, work, sequences, step, row + step - first, densities, filtered)


@bare_helper
def filter_columns(
    states: States, parameters: Array, work: Work, sequences: Sequences, span: Span, columns: Columns
) -> None:
    """The forward pass for any columns."""
    one, peaks = const(work.weights, 1.0), fill(0.0)
    densities, filtered = registers(states, one), registers(states, one)
    _hold(states, work, span[0], filtered)
    for first, end, row in legs(span, work):
        _enter(states, first, filtered)
        for step in range(first, end):
            peaks += find_densities(states, parameters, work, columns, step, densities)
            _forward_step(states, work, sequences, step, row + step - first, densities, filtered)
    store(work.peaks, (0,), peaks)


@bare_kernel
def sum_log_likelihoods(filtered: Array, totals: Array) -> None:
    """From float32 weights. No step's likelihood is below LEAK, so float64 holds the product of eight."""
    for first in range(0, len(filtered), 8):
        product = fill(1.0)
        for step in range(first, min(first + 8, len(filtered))):
            likelihood = load(filtered, (step, 0))
            for state in range(1, filtered.shape[1]):
                likelihood += load(filtered, (step, state))
            product *= convert(likelihood, np.float64)
        store(totals, (0,), load(totals, (0,)) + select(product > 0.0, log(product), np.nan))


@bare_inlined
def _backward_step(states: States, work: Work, row: int, bits: Any, onward: Any, at_least: Any) -> Any:
    """Draw this step's state, and return the sum of the weights that it was drawn from.

    `onward` holds the chance of moving from each state to the one drawn for the next step, and is brought up
    to date. `at_least[i]` gathers the steps of this word whose state is i or higher.
    """
    m = len(states)
    running = registers(states, onward[0])
    running[0] = times(load(work.filtered, (row, 0)), onward[0])
    for state in range(1, m):
        running[state] = plus(running[state - 1], times(load(work.filtered, (row, state)), onward[state]))
    point, bit = times(running[m - 1], from_bits(work.weights, bits)), 1 << (row & 31)
    at_least[0] |= bit
    for origin in range(m):
        onward[origin] = load(work.weights, (0, origin))
    for state in range(1, m):
        beyond = running[state - 1] < point
        at_least[state] = select(beyond, at_least[state] | bit, at_least[state])
        for origin in range(m):
            onward[origin] = select(beyond, load(work.weights, (state, origin)), onward[origin])
    return running[m - 1]


@bare_inlined
def _step_back_over(states: States, sequences: Sequences, step: int, one: Any, onward: Any) -> None:
    """Where a sequence begins at this step, the one before it ends, and leads nowhere."""
    if sequences.anywhere[step]:
        goes_on = _goes_on(sequences, step)
        for state in range(len(states)):
            onward[state] = select(goes_on, onward[state], one)


@bare_helper
def sample_path(states: States, work: Work, sequences: Sequences, span: Span) -> None:
    """Fill `work.path` from `work.filtered`.

    For 3 states and 1,800 steps, a step of sixteen paths takes 6.2 ns. A step of one path takes 8.6 ns in
    `kernels/multilevel/ffbs.py`, and 24 ns in `kernels/recursions/sampling.py`.
    """
    m = len(states)
    one, empty = const(work.weights, 1.0), fill(np.uint32(0))
    onward, at_least, trusted = registers(states, one), registers(states, empty), everywhere()
    a, b, c, d = read_stream(work.stream)
    _hold(states, work, span[0] + span[1], onward)
    before, after = legs(span, work)
    for first, end, row in after, before:
        for start in range((end - 1) // 32 * 32, first - 1, -32):
            for state in range(m):
                at_least[state] = empty
            for step in range(min(start + 32, end) - 1, start - 1, -1):
                total = _backward_step(states, work, row + step - first, a + d, onward, at_least)
                trusted &= is_above(total, TRUSTED)
                a, b, c, d = advance(a, b, c, d)
                _step_back_over(states, sequences, step, one, onward)
            for state in range(m):
                higher = at_least[state + 1] if state + 1 < m else empty
                store(work.path, (start >> 5, state), at_least[state] ^ higher)
        if first == 0 < end:
            for state in range(m):
                onward[state] = from_next_lane(onward[state])
    for index, value in enumerate((a, b, c, d)):
        store(work.stream, (index,), value)
    store(work.doubts, (0,), load(work.doubts, (0,)) + select(trusted, empty, 1))
