"""Sufficient statistics of a sampled path. Sums of values are added up span by span."""

from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import bare_helper, bare_inlined
from sojourn.kernels.gibbs.densities import States, find_errors
from sojourn.kernels.gibbs.ffbs import Span, legs
from sojourn.kernels.gibbs.records import Categories, Normals, Sequences, Work
from sojourn.kernels.simd.lanes import (
    convert,
    count_ones,
    fill,
    from_previous_lane,
    load,
    observe,
    registers,
    store,
    sum_of_lanes,
)
from sojourn.kernels.simd.vector import select


@bare_helper
def pool_lanes(sums: Array) -> None:
    rows = sums.reshape(-1, sums.shape[-1])
    for row in range(len(rows)):
        store(rows, (row,), sum_of_lanes(load(rows, (row,))))


@bare_inlined
def _record_count(work: Work, slot: int, state: int, count: Any) -> None:
    store(work.tallies, (0, slot, state), convert(count, np.float64))


@bare_helper
def tally_moves(work: Work, sequences: Sequences) -> None:
    """Count the moves between states, and the sequences that begin in each."""
    path, m, empty = work.path, work.path.shape[1], fill(np.uint32(0))
    for origin in range(m):
        for state in range(m):
            moves, carried = empty, from_previous_lane(load(path, (len(path) - 1, origin)) >> 31)
            for word in range(len(path)):
                before, goes_on = load(path, (word, origin)), load(sequences.begins, (word,)) ^ -1
                moves += count_ones(((before << 1) | carried) & load(path, (word, state)) & goes_on)
                carried = before >> 31
            _record_count(work, state, origin, moves)
        firsts = empty
        for word in range(len(path)):
            firsts += count_ones(load(path, (word, origin)) & load(sequences.counted, (word,)))
        _record_count(work, m, origin, firsts)


@bare_helper
def tally_categories(work: Work, categories: Categories | None) -> None:
    if categories is not None:
        for category in range(len(categories.words)):
            for state in range(work.path.shape[1]):
                seen = fill(np.uint32(0))
                for word in range(len(work.path)):
                    steps = observe(categories.words, (category, word))
                    seen += count_ones(steps & load(work.path, (word, state)))
                _record_count(work, categories.ranges[0, 0] + category, state, seen)


@bare_inlined
def _add_if_there(path: Array, step: int, state: int, value: Any, totals: Any) -> None:
    elsewhere = (load(path, (step >> 5, state)) & (1 << (step & 31))) == 0
    totals[state] = select(elsewhere, totals[state], totals[state] + value)


@bare_helper
def add_products(
    states: States, work: Work, span: Span, values: Array, pair: tuple[int, int], sums: Array
) -> None:
    """Add the product of a pair of rows of values, over each state's steps, to `sums` of (states, lanes)."""
    m = len(states)
    totals = registers(states, fill(0.0))
    for state in range(m):
        totals[state] = load(sums, (state,))
    for first, end, _ in legs(span, work):
        for step in range(first, end):
            product = observe(values, (step, pair[0])) * observe(values, (step, pair[1]))
            for state in range(m):
                _add_if_there(work.path, step, state, product, totals)
    for state in range(m):
        store(sums, (state,), totals[state])


@bare_helper
def add_errors(
    states: States, work: Work, span: Span, parameters: Array, normals: Normals, column: int
) -> None:
    """For a Normal column's precisions. Squared errors taken from moments would cancel in a narrow state."""
    m, slot = len(states), normals.columns[column, 1] + normals.columns[column, 2]
    totals, errors = registers(states, fill(0.0)), registers(states, fill(0.0))
    for state in range(m):
        totals[state] = load(work.tallies, (1, slot, state)) * 2.0
    for first, end, _ in legs(span, work):
        for step in range(first, end):
            find_errors(states, parameters, normals, step, column, errors)
            for state in range(m):
                _add_if_there(work.path, step, state, errors[state] * errors[state], totals)
    for state in range(m):
        store(work.tallies, (0, slot, state), load(normals.moments, (column, 0, 0, state)) * 0.5)
        store(work.tallies, (1, slot, state), totals[state] * 0.5)


@bare_helper
def add_visits(path: Array, visits: Array) -> None:
    """Add the path to counts of (steps, states, lanes)."""
    for step in range(len(visits)):
        for state in range(path.shape[1]):
            here = (load(path, (step >> 5, state)) >> (step & 31)) & 1
            store(visits, (step, state), load(visits, (step, state)) + here)
