"""Forward filtering and backward sampling."""

from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import bare_helper, bare_inlined
from sojourn.kernels.gibbs.densities import (
    States,
    add_allowed,
    add_categories,
    add_counts,
    add_normals,
    centre,
    look_up,
)
from sojourn.kernels.gibbs.lanes import fill, load, registers, store
from sojourn.kernels.gibbs.records import Categories, Counts, Normals, Work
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
from sojourn.kernels.vector import select


@bare_inlined
def _forward_step(states: States, weights: Array, begins: bool, densities: Any, filtered: Any) -> None:
    """Move `filtered` on by one step. It is rescaled a step late, so the division overlaps the products."""
    m = len(states)
    one = const(weights, 1.0)
    predicted, scale = registers(states, one), one
    if begins:
        for state in range(m):
            predicted[state] = load(weights, (m, state))
    else:
        total = filtered[0]
        for state in range(m):
            predicted[state] = times(filtered[0], load(weights, (state, 0)))
        for origin in range(1, m):
            total = plus(total, filtered[origin])
            for state in range(m):
                moved = times(filtered[origin], load(weights, (state, origin)))
                predicted[state] = plus(predicted[state], moved)
        scale = over(one, total)
    for state in range(m):
        filtered[state] = with_leak(times(times(predicted[state], scale), densities[state]), LEAK)


@bare_helper
def filter_column(states: States, work: Work, begins: Array, column: Categories) -> None:
    """The forward pass for one categorical column alone, whose probabilities need no logs."""
    one = const(work.weights, 1.0)
    densities, filtered = registers(states, one), registers(states, one)
    for step in range(len(work.filtered)):
        look_up(states, work.weights, column, step, 0, densities)
        _forward_step(states, work.weights, begins[step], densities, filtered)
        for state in range(len(states)):
            store(work.filtered, (step, state), filtered[state])


@bare_helper
def filter_columns(
    states: States,
    parameters: Array,
    work: Work,
    begins: Array,
    categories: Categories | None,
    counts: Counts | None,
    normals: Normals | None,
    allowed: Array | None,
) -> None:
    """The forward pass for any columns."""
    one, peaks = const(work.weights, 1.0), fill(0.0)
    densities, filtered, sums = registers(states, one), registers(states, one), registers(states, peaks)
    for step in range(len(work.filtered)):
        for state in range(len(states)):
            sums[state] = fill(0.0)
        add_categories(states, work.logs, categories, step, sums)
        add_counts(states, parameters, work.logs, counts, step, sums)
        add_normals(states, parameters, work.logs, normals, step, sums)
        add_allowed(states, allowed, step, sums)
        peaks += centre(states, sums, work.weights, densities)
        _forward_step(states, work.weights, begins[step], densities, filtered)
        for state in range(len(states)):
            store(work.filtered, (step, state), filtered[state])
    store(work.peaks, (0,), peaks)


@bare_inlined
def _backward_step(states: States, work: Work, step: int, bits: Any, onward: Any, at_least: Any) -> Any:
    """Draw this step's state, and return the sum of the weights that it was drawn from.

    `onward` holds the chance of moving from each state to the one drawn for the next step, and is brought up
    to date. `at_least[i]` gathers the steps of this word whose state is i or higher.
    """
    m = len(states)
    running = registers(states, onward[0])
    running[0] = times(load(work.filtered, (step, 0)), onward[0])
    for state in range(1, m):
        running[state] = plus(running[state - 1], times(load(work.filtered, (step, state)), onward[state]))
    point, bit = times(running[m - 1], from_bits(work.weights, bits)), 1 << (step & 31)
    at_least[0] |= bit
    for origin in range(m):
        onward[origin] = load(work.weights, (0, origin))
    for state in range(1, m):
        beyond = running[state - 1] < point
        at_least[state] = select(beyond, at_least[state] | bit, at_least[state])
        for origin in range(m):
            onward[origin] = select(beyond, load(work.weights, (state, origin)), onward[origin])
    return running[m - 1]


@bare_helper
def sample_path(states: States, work: Work, begins: Array, stream: Array) -> None:
    """Fill `work.path` from `work.filtered`."""
    m = len(states)
    one, empty = const(work.weights, 1.0), fill(np.uint32(0))
    onward, at_least, trusted = registers(states, one), registers(states, empty), everywhere()
    a, b, c, d = read_stream(stream)
    for word in range(len(work.path) - 1, -1, -1):
        for state in range(m):
            at_least[state] = empty
        for step in range(min(32 * word + 32, len(work.filtered)) - 1, 32 * word - 1, -1):
            if begins[step + 1]:
                for state in range(m):
                    onward[state] = one
            trusted &= is_above(_backward_step(states, work, step, a + d, onward, at_least), TRUSTED)
            a, b, c, d = advance(a, b, c, d)
        for state in range(m):
            higher = at_least[state + 1] if state + 1 < m else empty
            store(work.path, (word, state), at_least[state] ^ higher)
    for index, value in enumerate((a, b, c, d)):
        store(stream, (index,), value)
    store(work.doubts, (0,), load(work.doubts, (0,)) + select(trusted, empty, 1))
