"""New parameters from the tallies: Gamma and Dirichlet draws, and the initial distribution."""

from typing import Any

from sojourn.arrays import Array
from sojourn.kernels.compiling import bare_helper, bare_inlined
from sojourn.kernels.gibbs.records import FREE, STATIONARY, Chains
from sojourn.kernels.gibbs.streams import everywhere, gamma, uniform
from sojourn.kernels.simd.elementary import log
from sojourn.kernels.simd.lanes import fill, load, store
from sojourn.kernels.simd.vector import select

_TINY = 1e-300  # a Gamma draw of very small shape can lie below all floats, and its log must stay finite


@bare_helper
def _draw_gammas(chains: Chains, tallies: Array, proposal: Array) -> None:
    m = proposal.shape[1]
    for slot in chains.drawn:
        pooled = m if chains.shared[slot] else 1
        for first in range(0, m, pooled):
            shape, rate = load(chains.prior, (0, slot, first)), load(chains.prior, (1, slot, first))
            possible = shape > 0.0
            for state in range(first, first + pooled):
                shape += load(tallies, (0, slot, state))
                rate += load(tallies, (1, slot, state))
            value = gamma(chains.stream, select(possible, shape, 1.0)) / rate + _TINY
            for state in range(first, first + pooled):
                store(proposal, (slot, state), select(possible, value, 0.0))


@bare_helper
def _normalise(rows: Array, first: int, count: int, stride: int) -> None:
    total = fill(0.0)
    for index in range(count):
        total += load(rows, (first + index * stride,))
    for index in range(count):
        store(rows, (first + index * stride,), load(rows, (first + index * stride,)) / total)


@bare_helper
def _find_stationary(parameters: Array, reduced: Array) -> None:
    """Leave the stationary distribution in the last row of `reduced`.

    Grassmann, Taksar and Heyman's (1985) state reduction neither subtracts nor pivots, so it suits lanes. Sixteen
    chains of 3 states take 49 ns, against 8,700 ns by `model/chains/stationary.py`; a sweep needs it for each row.
    """
    m = parameters.shape[1]
    for origin in range(m):
        for state in range(m):
            store(reduced, (origin, state), load(parameters, (state, origin)))
    for last in range(m - 1, 0, -1):
        leaving = fill(1e-100)
        for state in range(last):
            leaving += load(reduced, (last, state))
        for origin in range(last):
            through = load(reduced, (origin, last)) / leaving
            store(reduced, (origin, last), through)
            for state in range(last):
                direct = load(reduced, (origin, state))
                store(reduced, (origin, state), direct + through * load(reduced, (last, state)))
    for state in range(m):
        mass = fill(0.0 if state else 1.0)
        for origin in range(state):
            mass += load(reduced, (m, origin)) * load(reduced, (origin, state))
        store(reduced, (m, state), mass)
    _normalise(reduced.reshape(-1, reduced.shape[2]), m * m, m, 1)


@bare_helper
def set_stationary(chains: Chains, reduced: Array) -> None:
    """Give a stationary start its value, which a new chain lacks."""
    if chains.initial_kind == STATIONARY:
        m = reduced.shape[1]
        _find_stationary(chains.parameters, reduced)
        for state in range(m):
            store(chains.parameters, (m, state), load(reduced, (m, state)))


@bare_inlined
def _exchange(where: Any, left: Array, here: tuple[int, int], right: Array, there: tuple[int, int]) -> None:
    a, b = load(left, here), load(right, there)
    store(left, here, select(where, b, a))
    store(right, there, select(where, a, b))


@bare_helper
def _evidence(firsts: Any, new: Any, old: Any) -> Any:
    """The log of the factor by which a new initial probability changes the chance of these first states."""
    return select(firsts > 0.0, firsts * log(new / old), 0.0)


@bare_helper
def _accept_rows(parameters: Array, proposal: Array, tallies: Array, reduced: Array, stream: Array) -> None:
    """Metropolis-Hastings steps for a stationary start: the Dirichlet proposal left out only the first states."""
    m = parameters.shape[1]
    for origin in range(m):
        for state in range(m):
            _exchange(everywhere(), parameters, (state, origin), proposal, (state, origin))
        _find_stationary(parameters, reduced)
        log_ratio = fill(0.0)
        for state in range(m):
            new, old = load(reduced, (m, state)), load(parameters, (m, state))
            log_ratio += _evidence(load(tallies, (0, m, state)), new, old)
        accepted = log(uniform(stream, everywhere())) < log_ratio
        for state in range(m):
            _exchange(accepted ^ everywhere(), parameters, (state, origin), proposal, (state, origin))
            _exchange(accepted, parameters, (m, state), reduced, (m, state))


@bare_helper
def _swap_initial(parameters: Array, tallies: Array, swaps: Array, stream: Array) -> None:
    """Metropolis steps that exchange two states' labels, as no sweep would if the states are distinct.

    Exchanging their fixed initial probabilities comes to the same, and is less to move.
    """
    m = parameters.shape[1]
    for index in range(len(swaps)):
        i, j = swaps[index, 0], swaps[index, 1]
        a, b = load(parameters, (m, i)), load(parameters, (m, j))
        log_ratio = _evidence(load(tallies, (0, m, i)), b, a) + _evidence(load(tallies, (0, m, j)), a, b)
        # Proposed half of the time, or nearly equal probabilities would run through a fixed cycle.
        accepted = (log(uniform(stream, everywhere())) < log_ratio) & (uniform(stream, everywhere()) < 0.5)
        _exchange(accepted, parameters, (m, i), parameters, (m, j))


@bare_helper
def draw_parameters(chains: Chains, tallies: Array, proposal: Array, reduced: Array) -> None:
    """All parameters but the coefficients of Normal columns."""
    m, rows = proposal.shape[1], proposal.reshape(-1, proposal.shape[2])
    _draw_gammas(chains, tallies, proposal)
    for index in range(len(chains.simplexes)):
        first, end = chains.simplexes[index, 0], chains.simplexes[index, 1]
        for state in range(m):
            _normalise(rows, first * m + state, end - first, m)
    if chains.initial_kind == FREE:
        _normalise(rows, m * m, m, 1)
    if chains.initial_kind == STATIONARY:
        _accept_rows(chains.parameters, proposal, tallies, reduced, chains.stream)
    _swap_initial(chains.parameters, tallies, chains.swaps, chains.stream)
    for slot in chains.drawn:
        if slot >= m or chains.initial_kind != STATIONARY:
            for state in range(m):
                store(chains.parameters, (slot, state), load(proposal, (slot, state)))
