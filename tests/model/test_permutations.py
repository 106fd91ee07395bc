"""The orders of the states that a model allows, and the best match among them."""

import itertools

import numpy as np
import pytest

from sojourn.model.spec.permutations import allowed_orders, best_match


def keeping(matrix):
    return lambda order: (matrix[np.ix_(order, order)] == matrix).all()


@pytest.mark.parametrize("states", [5, 9])
def test_states_are_sorted_within_the_groups_that_constraints_leave(states):
    kinds, values = np.arange(states) % 2, np.random.default_rng(0).random(states)
    order = next(allowed_orders(values, keeping(np.diag(kinds))))
    for kind in (0, 1):
        np.testing.assert_array_equal(values[order][kinds == kind], np.sort(values[kinds == kind]))


@pytest.mark.parametrize("states", [5, 9])
def test_a_chain_of_neighbours_can_only_be_turned_round(states):
    each, neighbours = np.arange(states), keeping(np.eye(states, k=1) + np.eye(states, k=-1))
    values = np.r_[1, np.random.default_rng(0).random(states - 2), 0]
    np.testing.assert_array_equal(next(allowed_orders(values, neighbours)), each[::-1])
    np.testing.assert_array_equal(next(allowed_orders(-values, neighbours)), each)


def test_the_best_match_is_the_best_of_those_allowed():
    each, ring = np.arange(4), keeping(np.roll(np.eye(4), 1, axis=1))
    orders = [order for order in map(np.array, itertools.permutations(each)) if ring(order)]
    for agreement in np.random.default_rng(0).random((20, 4, 4)):
        expected = max(orders, key=lambda order: agreement[each, order].sum())
        np.testing.assert_array_equal(best_match(agreement, ring), expected)
