"""Permutations of the states: those that a model allows, and the best match among them.

An order is a permutation in which label i takes the present state order[i].
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
import scipy

from sojourn.arrays import Array
from sojourn.model.spec.layout import Layout

Allows = Callable[[Array], bool]  # such as `Layout.is_symmetric`; it allows the present order
_MOST_TO_ENUMERATE = 6  # states, which have 720 orders


def is_exchangeable(layout: Layout, order: Array) -> bool:
    """Constraints give states their names, but for initial probabilities, which one step in a sequence reads."""
    return layout.is_symmetric(order, layout.keys.keys() - {"initial"})


def exchanges(states: int) -> Array:
    """(states, states, states): at [i, j], the order that exchanges i and j."""
    i, j, k = np.ogrid[:states, :states, :states]
    return np.where(k == i, j, np.where(k == j, i, k))


def other_orders(states: int, most_to_enumerate: int) -> Array:
    """(orders, states), to try besides the present one: all, or the reversal, two rotations and every exchange."""
    each = np.arange(states)
    if states <= most_to_enumerate:
        return np.array(list(itertools.permutations(each)))[1:]
    swaps = exchanges(states)[np.triu_indices(states, 1)]
    return np.vstack([each[::-1], np.roll(each, 1), np.roll(each, -1), swaps])


def allowed_orders(values: Array, allows: Allows) -> Iterator[Array]:
    """Those that best sort the states' `values` come first.

    Many states get only a few: the sorted order, and the present and the reversed one, each sorted within the
    groups of states that can be exchanged.
    """
    by_value, each = np.argsort(values, kind="stable"), np.arange(len(values))
    if len(values) <= _MOST_TO_ENUMERATE:
        # Permutations of a sorted list come in order of their sortedness.
        yield from filter(allows, map(np.array, itertools.permutations(by_value)))
        return
    yield from filter(allows, [by_value])
    swaps, ranks = exchanges(len(values)), np.argsort(by_value)
    groups = np.array([next(j for j in each if j == i or allows(swaps[i, j])) for i in each])
    places = np.argsort(np.argsort(groups, kind="stable"))
    others = [order[np.lexsort((ranks[order], groups))][places] for order in (each, each[::-1])]
    yield from filter(allows, sorted([*others, each], key=lambda order: ranks[order].tolist()))


def best_match(agreement: Array, allows: Allows | None = None) -> Array:
    """The allowed order with the greatest sum of `agreement`, (labels, present states): an assignment problem."""
    labels, best = scipy.optimize.linear_sum_assignment(agreement, maximize=True)
    if allows is None or allows(best):
        return best
    return max(allowed_orders(np.argsort(best), allows), key=lambda order: agreement[labels, order].sum())
