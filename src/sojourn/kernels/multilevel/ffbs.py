"""Forward filtering and backward sampling (FFBS; Chib, 1996) of each sequence, and its path's statistics."""

import math
from typing import Any, NamedTuple

from sojourn.arrays import Array
from sojourn.kernels.compiling import bare_helper, bare_inlined

_RESCALE = 1e-30  # a row is rescaled only below this, which spares most steps a log
_LEAST = 1e-120  # while every predicted probability is above this, what underflows cannot matter


class Cases(NamedTuple):
    """The distinct observations of each sequence. A case's log-density is its values times natural parameters."""

    ends: Array  # of the sequences, in steps
    bounds: Array  # and in cases
    of_step: Array
    slots: Array  # (cases, terms): each term's slot for state 0, within the sequence's slots
    strides: Array  # (terms,): from one state's slot to the next's
    values: Array  # (cases, terms), 0 where missing
    masks: Array  # (cases, states): -inf where a known state rules one out, else 0
    width: int  # slots of a sequence
    table: Array  # (cases, states + 1), to work in: scaled densities, and the log of their scale
    filtered: Array  # (longest sequence, states), likewise


@bare_inlined
def _log_densities(m: int, cases: Cases, sequence: int, naturals: Array) -> None:
    for case in range(cases.bounds[sequence], cases.bounds[sequence + 1]):
        for state in range(m):
            total = cases.masks[case, state]
            for term in range(len(cases.strides)):
                if cases.values[case, term] != 0:
                    slot = sequence * cases.width + cases.slots[case, term] + state * cases.strides[term]
                    total += cases.values[case, term] * naturals[slot]
            cases.table[case, state] = total


@bare_inlined
def _exponentiate(m: int, table: Array, row: int) -> float:
    """Relative to the row's peak, which it returns."""
    peak = table[row, 0]
    for state in range(1, m):
        peak = max(peak, table[row, state])
    for state in range(m):
        table[row, state] = math.exp(table[row, state] - peak)
    return peak


@bare_inlined
def _begin(m: int, cases: Cases, sequence: int, start: int, naturals: Array, matrix: Array) -> float:
    """Set the sequence's matrix, its scaled densities and its first filtered row. Returns that row's log scale.

    matrix[j, i] is the move from i to j. Row m is the end of the sequence, which every state reaches.
    """
    base = sequence * cases.width
    _log_densities(m, cases, sequence, naturals)
    for i in range(m):
        cases.filtered[0, i] = cases.table[cases.of_step[start], i] + naturals[base + m * m + i]
        matrix[m, i] = 1
        for j in range(m):
            matrix[j, i] = math.exp(naturals[base + i * m + j])
    for case in range(cases.bounds[sequence], cases.bounds[sequence + 1]):
        cases.table[case, m] = _exponentiate(m, cases.table, case)
    return _exponentiate(m, cases.filtered, 0)


@bare_helper
def filter_sequence(states: Any, cases: Cases, sequence: int, naturals: Array, matrix: Array) -> float:
    """Fill `filtered` with rows that need not sum to 1. The log-likelihood, or NaN if underflow may touch it."""
    m, start = len(states), cases.ends[sequence - 1] if sequence else 0
    log_scale = _begin(m, cases, sequence, start, naturals, matrix)
    filtered, table, of_step, sound = cases.filtered, cases.table, cases.of_step, True
    for step in range(1, cases.ends[sequence] - start):
        case, total = of_step[start + step], 0.0
        for j in range(m):
            predicted = 0.0
            for i in range(m):
                predicted += filtered[step - 1, i] * matrix[j, i]
            sound &= predicted > _LEAST
            filtered[step, j] = predicted * table[case, j]
            total += filtered[step, j]
        log_scale += table[case, m]
        if total < _RESCALE:
            log_scale += math.log(total)
            for j in range(m):
                filtered[step, j] /= total
    total = 0.0
    for j in range(m):
        total += filtered[cases.ends[sequence] - start - 1, j]
    return log_scale + math.log(total) if sound else math.nan


@bare_inlined
def _pick(m: int, filtered: Array, step: int, matrix: Array, after: int, uniform: float) -> int:
    total = 0.0
    for i in range(m):
        total += filtered[step, i] * matrix[after, i]
    state, left = 0, uniform * total
    for i in range(m - 1):
        left -= filtered[step, i] * matrix[after, i]
        state += left >= 0
    return state


@bare_inlined
def _sample_backward(
    m: int, cases: Cases, start: int, end: int, matrix: Array, uniforms: Array, statistics: Array, base: int
) -> None:
    """Count the path's moves and first state, and in `table` its visits to each case.

    For 3 states and 1,800 steps a step takes 8.6 ns, counts included. In `kernels/recursions/sampling.py`, which works
    in logs, it takes 24 ns. The lanes of `kernels/gibbs/ffbs.py` hold one matrix for all of a chain's sequences.
    """
    filtered, last = cases.filtered, end - start - 1
    state = _pick(m, filtered, last, matrix, m, uniforms[end - 1])
    for step in range(last, 0, -1):
        cases.table[cases.of_step[start + step], state] += 1
        before = _pick(m, filtered, step - 1, matrix, state, uniforms[start + step - 1])
        statistics[base + before * m + state] += 1
        state = before
    cases.table[cases.of_step[start], state] += 1
    statistics[base + m * m + state] += 1


@bare_helper
def sample_paths(
    states: Any, cases: Cases, naturals: Array, statistics: Array, matrix: Array, uniforms: Array
) -> bool:
    """Replace the sequences' statistics by those of new paths. False if underflow may have touched one."""
    m, start = len(states), 0
    for sequence in range(len(cases.ends)):
        end, base = cases.ends[sequence], sequence * cases.width
        if math.isnan(filter_sequence(states, cases, sequence, naturals, matrix)):
            return False
        statistics[base : base + cases.width] = 0
        cases.table[cases.bounds[sequence] : cases.bounds[sequence + 1]] = 0
        _sample_backward(m, cases, start, end, matrix, uniforms, statistics, base)
        for case in range(cases.bounds[sequence], cases.bounds[sequence + 1]):
            for state in range(m):
                for term in range(len(cases.strides) if cases.table[case, state] else 0):
                    slot = base + cases.slots[case, term] + state * cases.strides[term]
                    statistics[slot] += cases.table[case, state] * cases.values[case, term]
        start = end
    return True
