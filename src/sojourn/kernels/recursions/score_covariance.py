"""The covariance, given the data, of sums along the hidden path.

Each state has slots: one for each move out of it, which gains 1 when the move is made, and then one for each score,
which gains that score when the chain is in the state. Each slot adds to one of the sums. A row of sums is
(vectors, LANES). No sum's column depends on another's, so threads take a few vectors each.
"""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import bare_inlined, kernel
from sojourn.kernels.simd.lanes import LANES, fill, load, store

NEGLIGIBLE = 1e-18  # a state or a move less probable than this is passed over
RUN = 32  # steps whose products are summed in registers
ROWS = 4  # slots whose products are formed together


@kernel
def add_products(
    gains: Array, smoothed: Array, scores: Array, cells: Array, past: Array, recent: Array, products: Array
) -> None:
    """Add to each slot's row of `products` its expected gains times the sums so far, for a block of steps.

    `gains` is (steps, states, slots). `cells` lists the state, slot and sum of the slots that add to these sums.
    `past[i]` is the expectation of the sums given state i, less their overall expectation; its further states + 1
    rows and `recent` are scratch.
    The step's own scores count as past, and half of its expected gains, so that a product and its transpose
    together take the square of those off.
    """
    states = len(smoothed)
    present, mean = past[states:], past[2 * states :]
    counts, steps = np.empty(states, np.int64), np.empty((states, RUN), np.int64)
    origins, scales = np.empty(states, np.int64), np.empty(states)
    for start in range(0, len(gains), RUN):
        counts[:] = 0
        for t in range(start, min(start + RUN, len(gains))):
            _add_scores(gains, scores, t, cells, past, mean)
            for i in range(states):
                if smoothed[i, t] > NEGLIGIBLE:
                    for q in range(mean.shape[1]):
                        store(recent, (i, counts[i], q), load(past, (i, q)) - 0.5 * load(mean, (0, q)))
                    steps[i, counts[i]] = t
                    counts[i] += 1
            for j in range(states):
                scales[j] = _look_back(gains, t, j, origins, mean, past, present)
            _move_on(gains, t, cells, scales, present, past)
        for i in range(states):
            _multiply(gains, i, steps, counts[i], recent, products)


@bare_inlined
def _add(rows: Array, row: int, place: int, value: float) -> None:
    rows[row, np.uint64(place // LANES), np.uint64(place % LANES)] += value


@bare_inlined
def _add_scores(gains: Array, scores: Array, t: int, cells: Array, past: Array, mean: Array) -> None:
    for q in range(mean.shape[1]):
        store(mean, (0, q), fill(0.0))
    for cell in range(len(cells)):
        i, slot, place = cells[cell, 0], cells[cell, 1], cells[cell, 2]
        _add(mean, 0, place, gains[t, i, slot])
        if slot >= gains.shape[1]:
            _add(past, i, place, scores[slot - gains.shape[1], i, t])


@bare_inlined
def _look_back(
    gains: Array, t: int, j: int, origins: Array, mean: Array, past: Array, present: Array
) -> float:
    """Average `past` over the moves into state j. Returns 1 over their chance, or 0 if there is none."""
    count, chance = 0, 0.0
    for i in range(len(origins)):
        origins[count] = i
        count += gains[t, i, j] > NEGLIGIBLE
        chance += gains[t, i, j]
    scale = 1 / chance if count else 0.0
    for q in range(mean.shape[1]):
        total = load(mean, (0, q)) * -chance
        for k in range(count):
            total += gains[t, origins[k], j] * load(past, (origins[k], q))
        store(present, (j, q), total * scale)
    return scale


@bare_inlined
def _move_on(gains: Array, t: int, cells: Array, scales: Array, present: Array, past: Array) -> None:
    for j in range(len(scales)):
        for q in range(past.shape[1]):
            store(past, (j, q), load(present, (j, q)))
    for cell in range(len(cells)):
        i, j = cells[cell, 0], cells[cell, 1]
        if j < len(scales):
            _add(past, j, cells[cell, 2], gains[t, i, j] * scales[j])


@bare_inlined
def _multiply(gains: Array, i: int, steps: Array, count: int, recent: Array, products: Array) -> None:
    for slot in range(0, gains.shape[2] if count else 0, ROWS):
        for q in range(recent.shape[2]):
            a = b = c = d = fill(0.0)
            for k in range(count):
                t, sums = np.uint64(steps[i, k]), load(recent, (i, k, q))
                a, b = a + gains[t, i, slot] * sums, b + gains[t, i, slot + 1] * sums
                c, d = c + gains[t, i, slot + 2] * sums, d + gains[t, i, slot + 3] * sums
            for row, total in enumerate((a, b, c, d)):
                store(products, (i, slot + row, q), load(products, (i, slot + row, q)) + total)
