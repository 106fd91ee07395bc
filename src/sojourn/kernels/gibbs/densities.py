"""How well each state explains one step. Logs are summed in float64, and narrowed only once centred."""

from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import bare_inlined
from sojourn.kernels.gibbs.records import Categories, Columns, Normals, PoissonCounts, Work
from sojourn.kernels.gibbs.weights import from_log
from sojourn.kernels.simd.elementary import maximum
from sojourn.kernels.simd.lanes import fill, load, observe, registers
from sojourn.kernels.simd.vector import select

States = tuple[int, ...]  # only its length matters: the compiler knows it, and unrolls loops over states


@bare_inlined
def look_up(states: States, table: Array, categories: Categories, step: int, column: int, found: Any) -> None:
    """Each state's entry for the category seen. Selects among all categories are faster than a gather."""
    m = len(states)
    if categories.codes.shape[2] == 1:
        for state in range(m):
            found[state] = load(table, (np.intp(categories.codes[step, column, 0]), state))
        return
    seen = load(categories.codes, (step, column))
    for state in range(m):
        found[state] = load(table, (len(table) - 1, state))
    for slot in range(categories.ranges[column, 0], categories.ranges[column, 1]):
        here = seen == slot
        for state in range(m):
            found[state] = select(here, load(table, (slot, state)), found[state])


@bare_inlined
def add_categories(states: States, logs: Array, categories: Categories | None, step: int, sums: Any) -> None:
    if categories is not None:
        found = registers(states, fill(0.0))
        for column in range(len(categories.ranges)):
            look_up(states, logs, categories, step, column, found)
            for state in range(len(states)):
                sums[state] += found[state]


@bare_inlined
def add_counts(
    states: States, parameters: Array, logs: Array, counts: PoissonCounts | None, step: int, sums: Any
) -> None:
    if counts is not None:
        for column in range(len(counts.slots)):
            slot = counts.slots[column]
            present = observe(counts.values, (step, 2 * column))
            count = observe(counts.values, (step, 2 * column + 1))
            for state in range(len(states)):
                sums[state] += count * load(logs, (slot, state)) - present * load(parameters, (slot, state))


@bare_inlined
def find_errors(
    states: States, parameters: Array, normals: Normals, step: int, column: int, errors: Any
) -> None:
    """The response less each state's prediction; 0 where it is missing."""
    row, slot, terms = normals.columns[column, 0], normals.columns[column, 1], normals.columns[column, 2]
    response = observe(normals.values, (step, row + terms))
    for state in range(len(states)):
        errors[state] = response
    for term in range(terms):
        value = observe(normals.values, (step, row + term))
        for state in range(len(states)):
            errors[state] -= value * load(parameters, (slot + term, state))


@bare_inlined
def add_normals(
    states: States, parameters: Array, logs: Array, normals: Normals | None, step: int, sums: Any
) -> None:
    if normals is not None:
        errors = registers(states, fill(0.0))
        for column in range(len(normals.columns)):
            find_errors(states, parameters, normals, step, column, errors)
            present = observe(normals.values, (step, normals.columns[column, 0]))
            slot = normals.columns[column, 1] + normals.columns[column, 2]
            for state in range(len(states)):
                squared = errors[state] * errors[state] * load(parameters, (slot, state))
                sums[state] += (present * load(logs, (slot, state)) - squared) * 0.5


@bare_inlined
def add_allowed(states: States, allowed: Array | None, step: int, sums: Any) -> None:
    if allowed is not None:
        for state in range(len(states)):
            sums[state] = select(observe(allowed, (step, state)) > 0, sums[state], -np.inf)


@bare_inlined
def find_densities(
    states: States, parameters: Array, work: Work, columns: Columns, step: int, densities: Any
) -> Any:
    """Set `densities` to weights of which the largest is 1, and return the log that was taken off."""
    sums = registers(states, fill(0.0))
    for state in range(len(states)):
        sums[state] = fill(0.0)
    add_categories(states, work.logs, columns.categories, step, sums)
    add_counts(states, parameters, work.logs, columns.counts, step, sums)
    add_normals(states, parameters, work.logs, columns.normals, step, sums)
    add_allowed(states, columns.allowed, step, sums)
    peak = sums[0]
    for state in range(1, len(states)):
        peak = maximum(peak, sums[state])
    for state in range(len(states)):
        densities[state] = from_log(work.weights, sums[state] - peak)
    return peak
