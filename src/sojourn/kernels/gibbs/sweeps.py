"""Whole Gibbs sweeps."""

from sojourn.arrays import Array
from sojourn.kernels.compiling import bare_helper, bare_kernel
from sojourn.kernels.gibbs.densities import States
from sojourn.kernels.gibbs.ffbs import Span, filter_column, filter_columns, sample_path
from sojourn.kernels.gibbs.records import Categories, Chains, Columns, Normals, PoissonCounts, Sequences, Work
from sojourn.kernels.gibbs.regression import draw_coefficients
from sojourn.kernels.gibbs.statistics import (
    add_errors,
    add_products,
    add_visits,
    pool_lanes,
    tally_categories,
    tally_moves,
)
from sojourn.kernels.gibbs.updates import draw_parameters, set_stationary
from sojourn.kernels.gibbs.weights import from_probability
from sojourn.kernels.simd.elementary import log
from sojourn.kernels.simd.lanes import load, store

_GOLDEN = 0.6180339887  # its multiples spread evenly round a circle, and each lies far from the one before


@bare_helper
def _prepare(parameters: Array, work: Work, normals: Normals | None, needs_logs: bool) -> None:
    work.tallies.fill(0.0)
    if normals is not None:
        normals.moments.fill(0.0)
    for slot in range(len(parameters)):
        for state in range(parameters.shape[1]):
            value = load(parameters, (slot, state))
            store(work.weights, (slot, state), from_probability(work.weights, value))
            if needs_logs and slot > parameters.shape[1]:
                store(work.logs, (slot, state), log(value))


@bare_helper
def _exchange_with_draws(parameters: Array, draws: Array, index: int, records: bool) -> None:
    for lane in range(len(draws)):
        for slot in range(len(parameters)):
            for state in range(parameters.shape[1]):
                if records:
                    draws[lane, index, slot, state] = parameters[slot, state, lane]
                else:
                    parameters[slot, state, lane] = draws[lane, index, slot, state]


@bare_helper
def _tally_counts(states: States, work: Work, span: Span, counts: PoissonCounts | None) -> None:
    if counts is not None:
        for column in range(len(counts.slots)):
            for side in range(2):  # the counts' sum adds to the shape, their number to the rate
                sums = work.tallies[side, counts.slots[column]]
                add_products(states, work, span, counts.values, (2 * column, 2 * column + 1 - side), sums)


@bare_helper
def _tally_normals(
    states: States, work: Work, span: Span, parameters: Array, normals: Normals | None
) -> None:
    if normals is not None:
        for column in range(len(normals.columns)):
            row, terms = normals.columns[column, 0], normals.columns[column, 2]
            for first in range(terms + 1):
                for second in range(min(first + 1, terms)):
                    sums = normals.moments[column, first, second]
                    add_products(states, work, span, normals.values, (row + first, row + second), sums)
            add_errors(states, work, span, parameters, normals, column)


@bare_helper
def _update(chains: Chains, work: Work, normals: Normals | None) -> None:
    """Precisions come before coefficients, as the errors were tallied under the present coefficients."""
    if work.is_folded:
        pool_lanes(work.tallies)
    draw_parameters(chains, work.tallies, work.proposal, work.reduced)
    if normals is not None:
        if work.is_folded:
            pool_lanes(normals.moments)
        for column in range(len(normals.columns)):
            draw_coefficients(normals, column, chains.parameters, chains.stream)


@bare_kernel
def sweep(
    states: States,
    chains: Chains,
    work: Work,
    sequences: Sequences,
    columns: Columns,
    sole_column: Categories | None,
    first: int,
    end: int,
    draws: Array,
    visits: Array,
) -> None:
    """Run sweeps `first` to `end`, and record each in `draws`: (chains or 0, sweeps, slots, states).

    If `visits` has any steps, `draws` is read instead, and a path sampled under each is added to `visits`.
    `sole_column` is a categorical column that stands alone.
    """
    steps, longest = len(sequences.anywhere), len(work.filtered)
    set_stationary(chains, work.reduced)
    for index in range(first, end):
        if len(visits):
            _exchange_with_draws(chains.parameters, draws, index, False)
        _prepare(chains.parameters, work, columns.normals, sole_column is None)
        shift = 32 * int(index * _GOLDEN % 1 * (longest // 32)) if work.is_folded else 0
        for done in range(0, steps, longest):
            span = (shift + done) % steps, min(longest, steps - done)
            if sole_column is None:
                filter_columns(states, chains.parameters, work, sequences, span, columns)
            if sole_column is not None:
                filter_column(states, work, sequences, span, sole_column)
            sample_path(states, work, sequences, span)
            if not len(visits):
                _tally_counts(states, work, span, columns.counts)
                _tally_normals(states, work, span, chains.parameters, columns.normals)
        if len(visits):
            add_visits(work.path, visits)
            continue
        tally_moves(work, sequences)
        tally_categories(work, columns.categories)
        _update(chains, work, columns.normals)
        _exchange_with_draws(chains.parameters, draws, index, True)
