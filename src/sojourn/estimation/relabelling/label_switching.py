"""Undoing label switching, within and across chains, from the draws alone."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.relabelling.constrained import unequal_initial
from sojourn.kernels.assignment import match_draws
from sojourn.model.likelihood.problem import Problem
from sojourn.model.spec.permutations import allowed_orders, exchanges

_DRAWS_TO_LEARN_FROM = 300  # which give a cloud's sd to within 4%
_FIRST_STEPS = 50  # for the median size of a chain's step, which a few switches among them do not move
_MOST_ROUNDS = 20  # only a safeguard, as the rounds end once under 1% of the draws change


@dataclass(frozen=True)
class Symmetry:
    """The orders that leave a posterior as it is.

    It is `Layout.is_symmetric` with priors and known states added, as an array that tests all draws at once:
    12,000 orders of 3 states take 1 ms, against 13 ms for `is_symmetric` on the distinct ones alone.
    """

    # (states, states): equal where the same is said of two moves or, on the diagonal, of two states.
    codes: Array

    @classmethod
    def of(
        cls, problem: Problem, stated: Iterable[tuple[str, Array]] = (), but_for_initial: bool = False
    ) -> "Symmetry":
        """Of a problem, and of what priors have `stated` of some keys, in arrays shaped like their parameters."""
        layout, states = problem.layout, problem.spec.states
        each = np.arange(states)
        known = np.isin(each, () if problem.known is None else problem.known)
        marks: list[Array] = [np.ones(states), known * (each + 1)]
        marks += [np.isin(each, silent) for silent in problem.spec.silent.values()]
        moves: list[Array] = []
        fixed = {key: b.constraints[key] for key, b in layout.keys.items() if key in b.constraints}
        if but_for_initial and unequal_initial(layout) is not None:
            del fixed["initial"]
        for key, given in [*stated, *fixed.items()]:
            values, axes = np.nan_to_num(given, nan=-1e300), layout.state_axes(key)
            if axes == 1:
                marks += list(values.reshape(states, -1).T)
            elif axes > 1:
                by_past = values.reshape(states ** (axes - 2), states, states, -1)
                moves += list(np.moveaxis(by_past[0], -1, 0))
                marks += [each] * bool((by_past != by_past[0]).any())
        layers = np.reshape([*map(np.diag, marks), *moves], (-1, states**2))
        return cls(np.unique(layers, axis=1, return_inverse=True)[1].reshape(states, states))

    def keeps(self, orders: Array) -> Array:
        """Which of the orders, (n, states), are symmetries."""
        return (self.codes[orders[:, :, None], orders[:, None]] == self.codes).all(axis=(1, 2))

    @cached_property
    def alike(self) -> Array:
        """(states, states): false where no symmetry can exchange the two."""
        marks = np.vstack([self.codes.diagonal(), np.sort(self.codes).T, np.sort(self.codes, axis=0)])
        return (marks[:, :, None] == marks[:, None]).all(axis=0)

    @cached_property
    def groups(self) -> Array:
        """For each state, the lowest that it can be exchanged with while all others stay."""
        m = len(self.codes)
        return self.keeps(exchanges(m).reshape(-1, m)).reshape(m, m).argmax(axis=1)

    def allows(self, order: Array) -> bool:
        return bool(self.keeps(order[None])[0])

    def sorted_by(self, values: Array) -> Array:
        """The order that sorts states by their values, as far as the symmetry allows."""
        return next(allowed_orders(values, self.allows))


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
    if not symmetry.groups.any():  # every order is a symmetry
        return orders
    # A best match that is no symmetry gives way to the last one that was.
    orders = np.vstack([np.arange(orders.shape[1]), orders])
    return orders[np.maximum.accumulate(np.where(symmetry.keeps(orders), np.arange(len(orders)), 0))][1:]
