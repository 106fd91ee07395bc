"""The cheapest one-to-one match of states to labels, for each of many draws."""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import bare_inlined, kernel

_BARRED = 1e200


@bare_inlined
def _augment(cost: Array, label: int, prices: Array, holder: Array, came_from: Array) -> None:
    """Give one more label a state along the cheapest chain of exchanges (the Hungarian method).

    `prices` holds the potentials of labels and of states, then the slack and a visited mark of each state.
    """
    m = len(cost)
    holder[m], state = label, m
    for other in range(m + 1):
        prices[2, other], prices[3, other] = np.inf, 0.0
    while holder[state] >= 0:
        prices[3, state] = 1.0
        current, least, nearest = holder[state], np.inf, 0
        for other in range(m):
            if not prices[3, other]:
                reduced = cost[current, other] - prices[0, current] - prices[1, other]
                if reduced < prices[2, other]:
                    prices[2, other], came_from[other] = reduced, state
                if prices[2, other] < least:
                    least, nearest = prices[2, other], other
        for other in range(m + 1):
            if prices[3, other]:
                prices[0, holder[other]] += least
                prices[1, other] -= least
            else:
                prices[2, other] -= least
        state = nearest
    while state != m:
        holder[state], state = holder[came_from[state]], came_from[state]


@kernel
def match_draws(features: Array, centres: Array, precisions: Array, possible: Array) -> Array:
    """For each draw and label, the state nearest to it, no state used twice: (draws, states).

    `features` is (draws, features, states); `centres` and `precisions` are (features, labels), and `possible`
    is (labels, states). The cost grows as the cube of the states, and as their square if labels are distinct.
    """
    draws, count, m = features.shape
    orders, cost, prices = np.empty((draws, m), np.int64), np.empty((m, m)), np.empty((4, m + 1))
    holder, came_from = np.empty(m + 1, np.int64), np.empty(m + 1, np.int64)
    for draw in range(draws):
        for label in range(m):
            holder[label], prices[0, label], prices[1, label] = -1, 0.0, 0.0
            for state in range(m):
                total = 0.0
                for feature in range(count):
                    gap = features[draw, feature, state] - centres[feature, label]
                    total += gap * gap * precisions[feature, label]
                cost[label, state] = (total if total < 1e12 else 1e12) if possible[label, state] else _BARRED
        prices[1, m] = 0.0
        for label in range(m):
            _augment(cost, label, prices, holder, came_from)
        for state in range(m):
            orders[draw, holder[state]] = state
    return orders


@kernel
def permute_tables(tables: Array, orders: Array) -> None:
    """Give label i of each table, (slots, states), its state orders[n, i]. The first slots are states too."""
    count, slots, m = tables.shape
    old = np.empty((slots, m))
    for index in range(count):
        for slot in range(slots):
            for state in range(m):
                old[slot, state] = tables[index, slot, state]
        for slot in range(slots):
            source = orders[index, slot] if slot < m else slot
            for state in range(m):
                tables[index, slot, state] = old[source, orders[index, state]]
