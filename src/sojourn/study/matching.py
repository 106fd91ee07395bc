"""Which estimated state stands for which true one."""

from functools import partial

import numpy as np
import scipy

from sojourn.arrays import Array
from sojourn.model.parameters.variance_components import Correlations, effect_order
from sojourn.model.spec.layout import Layout
from sojourn.model.spec.permutations import best_match, is_exchangeable
from sojourn.study.entries import Entries


def match_states(layout: Layout, path: Array, true_states: int, probabilities: Array) -> Array:
    """For each true state, the estimated one that takes most of its steps, one to one; -1 if none is left.

    It goes by the states' `probabilities`, (states, steps), and not by the distance between parameters: that
    serves every family alike, and does not pick the labels that make the errors look smallest.
    """
    visits = np.maximum(np.bincount(path, minlength=true_states), 1)
    shares = np.array([np.bincount(path, row, true_states) / visits for row in probabilities]).T
    if len(probabilities) == true_states:
        return best_match(shares, partial(is_exchangeable, layout))
    order = np.full(true_states, -1)
    rows, order[rows] = scipy.optimize.linear_sum_assignment(shares, maximize=True)
    return order


def with_matched_components(entries: Entries, values: Array) -> Array:
    """Estimates and bounds, (3, entries), with each mixture's components next to the true ones nearest to them.

    Distance is in units of the intervals' widths. Constraints or terms on the weights keep the fitted order.
    """
    values, layout = values.copy(), entries.layout
    for family in layout.spec.emissions:
        blocks = layout.of_family(family)
        stacked = [entries.places(key) for key, block in layout.keys.items() if block in blocks.values()]
        if family.components == 1 or blocks["weights"].design.size > 1:
            continue
        places = np.concatenate([own.reshape(*own.shape[:2], -1) for own in stacked], axis=2)
        places = places[..., (places >= 0).any(axis=(0, 1))]
        for own in places if (places >= 0).all() else ():
            with np.errstate(all="ignore"):
                gaps = (values[0, own] - entries.true[own][:, None]) / np.ptp(values[1:, own], axis=0)
                costs = np.log1p(np.nan_to_num(gaps**2)).sum(axis=2)
            values[:, own] = values[:, own[best_match(-costs)]]
    return values


def permuted(layout: Layout, key: str, values: Array, order: Array) -> Array:
    """Values of a key in which state i is the present state order[i]. There must be one leading axis."""
    if isinstance(block := layout.keys[key], Correlations):
        effects = effect_order(block.members, order)
        return values[:, effects][:, :, effects]
    for axis in range(1, layout.state_axes(key) + 1):
        values = values.take(order, axis=axis)
    return values


def relabelled(layout: Layout, key: str, values: Array, order: Array) -> Array:
    """As `permuted`, with contrasts taken from the state that has become their reference."""
    values = permuted(layout, key, values, order)
    return values - values[:, layout.keys[key].reference] if moves_reference(layout, key) else values


def moves_reference(layout: Layout, key: str) -> bool:
    """Whether the key holds contrasts with one state, which are other contrasts under other labels."""
    return key != "initial" and layout.keys[key].key == "initial"
