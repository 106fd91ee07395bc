"""Undoing label switching, within and across chains, from the draws alone."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.assignment import match_draws

_DRAWS_TO_LEARN_FROM, _FIRST_STEPS, _MOST_ROUNDS = 300, 50, 20


@dataclass(frozen=True)
class Symmetry:
    """The permutations of states that leave a posterior as it is: those that leave these arrays so.

    An order is a permutation in which label i takes the present state order[i].
    """

    marks: Array  # (any, states): what priors, constraints and known states say of each state
    moves: Array  # (states, states): and of each transition

    def keeps(self, orders: Array) -> Array:
        """Which of the orders, (n, states), are symmetries."""
        same_moves = (self.moves[orders[:, :, None], orders[:, None]] == self.moves).all(axis=(1, 2))
        return same_moves & self.alike[np.arange(len(self.moves)), orders].all(axis=1)

    @cached_property
    def alike(self) -> Array:
        """(states, states): false where no symmetry can exchange the two."""
        marks = np.vstack(
            [self.marks, self.moves.diagonal(), np.sort(self.moves).T, np.sort(self.moves, axis=0)]
        )
        return (marks[:, :, None] == marks[:, None]).all(axis=0)

    @cached_property
    def groups(self) -> Array:
        """For each state, the lowest that it can be exchanged with while all others stay."""
        m = len(self.moves)
        return self.keeps(exchanges(m).reshape(-1, m)).reshape(m, m).argmax(axis=1)

    @property
    def is_complete(self) -> bool:
        return not self.groups.any()

    def sorted_by(self, keys: Array) -> Array:
        """The order that sorts states by their keys, as far as the symmetry allows."""
        order = np.argsort(keys, kind="stable")
        if self.is_complete:
            return order
        if len(order) <= 6:  # permutations of a sorted list come in order of their sortedness
            orders = np.array(list(itertools.permutations(order)))
            return orders[self.keeps(orders).argmax()]
        order[np.argsort(self.groups, kind="stable")] = np.lexsort((keys, self.groups))
        return order


def exchanges(states: int) -> Array:
    """(states, states, states): at [i, j], the order that exchanges i and j."""
    i, j, k = np.ogrid[:states, :states, :states]
    return np.where(k == i, j, np.where(k == j, i, k))


def align(features: Array, symmetry: Symmetry) -> Array:
    """For draws of (draws, features, states), the orders (draws, states) that bring them into line.

    Each label is a Normal cloud of features, and each draw's states go to the clouds that suit them best
    (Stephens, 1997). The clouds are learnt from a few hundred draws. They begin at the first draw, as wide as
    a chain's steps: the spread over all states would let one far state hide the gap between two others.
    """
    sample = np.ascontiguousarray(features[:: max(len(features) // _DRAWS_TO_LEARN_FROM, 1)])
    strides = np.median(np.diff(features[:_FIRST_STEPS], axis=0) ** 2, axis=0) if len(features) > 1 else 1.0
    rounding = (1e-14 * sample[0]) ** 2 + 1e-100
    centres, precisions = sample[0], 1 / (strides + rounding)
    orders = None
    for _ in range(_MOST_ROUNDS):
        previous, orders = orders, _match(sample, centres, precisions, symmetry)
        if previous is not None and (previous != orders).any(axis=1).mean() < 0.01:
            break
        aligned = np.take_along_axis(sample, orders[:, None], axis=2)
        centres, precisions = aligned.mean(axis=0), 1 / (aligned.var(axis=0) + rounding)
    return _match(np.ascontiguousarray(features), centres, precisions, symmetry)


def _match(features: Array, centres: Array, precisions: Array, symmetry: Symmetry) -> Array:
    orders = match_draws(features, centres, precisions, symmetry.alike)
    if symmetry.is_complete:
        return orders
    # A best match that is no symmetry gives way to the last one that was.
    orders = np.vstack([np.arange(orders.shape[1]), orders])
    return orders[np.maximum.accumulate(np.where(symmetry.keeps(orders), np.arange(len(orders)), 0))][1:]
