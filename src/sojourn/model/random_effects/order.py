"""Keeping each group's states in the population's order.

Where groups differ about as much as states do, a group's data fit about as well with two states exchanged. Then
"state 1" would be the high state of most groups and the low state of a few. So for each pair of states, a group's
contrast between their emissions is held to the population's side of zero, by a steep quadratic penalty.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from sojourn.arrays import Array
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameters.values import by_key
from sojourn.model.spec.groups import known_labels
from sojourn.model.spec.layout import Layout
from sojourn.model.spec.permutations import exchanges, is_exchangeable

_MARGIN = 0.1  # the share of the population's contrast below which the penalty begins
_STEEPER = 5  # than a group's likelihood, so that data which favour the opposite contrast end at 0.06 of it
_CLEAR = 3  # standard errors, past which the population's contrast is not there by chance


@dataclass(frozen=True)
class OrderPenalty:
    """Each sequence's log-density falls by half the square of what `contrasts @ coefficients` lacks of `margins`."""

    contrasts: Array  # (pairs of states, flat vector)
    margins: Array

    def __bool__(self) -> bool:
        return bool(len(self.contrasts))

    def shortfalls(self, coefficients: Array) -> Array:
        """(..., pairs), for coefficients of (..., flat vector)."""
        return np.maximum(self.margins - coefficients @ self.contrasts.T, 0)

    def at(self, coefficients: Array) -> tuple[Array, Array]:
        """The log-density of each row, and its gradient."""
        shortfalls = self.shortfalls(coefficients)
        return -(shortfalls**2).sum(axis=-1) / 2, shortfalls @ self.contrasts

    def second(self, coefficients: Array, directions: Array) -> Array:
        """Minus the Hessian times each direction, (sequences, directions, flat vector)."""
        is_short = self.shortfalls(coefficients) > 0
        return is_short[:, None] * (directions @ self.contrasts.T) @ self.contrasts


def order_penalty(
    problem: Problem, population: Array, information: Array, root: Array, groups: int
) -> OrderPenalty:
    """For the population's flat vector, and what all the data say of each coefficient.

    `root`, (any, flat vector), is a root of the coefficients' covariance between groups. A pair of states is
    left alone if constraints or known states name them, if one group's data could not tell them apart, or if
    they differ mainly in what all groups share and in no clear way in the rest.
    """
    layout, index, contrasts, margins = problem.layout, _comparable(problem), [], []
    counts = layout.random.loadings.any(axis=0) & _ordered_by(layout)
    fitted = max(len(known_labels(layout.spec, column)) for column in layout.random.groupings)
    for pair in itertools.combinations(range(len(index)), 2) if problem.known is None else ():
        low, high = index[list(pair)][:, (index[list(pair)] >= 0).all(axis=0)]
        gaps = population[high] - population[low]
        weights = gaps / (1 / information[low] + 1 / information[high]) / groups
        own = counts[low] | counts[high]
        squared = weights[own] @ gaps[own]  # the population's contrast, in one group's standard errors
        if squared < 1 or not is_exchangeable(layout, exchanges(len(index))[pair]):
            continue
        contrast = np.zeros(layout.size)  # scaled so that the population's is 1
        np.add.at(contrast, high[own], weights[own] / squared)
        np.add.at(contrast, low[own], -weights[own] / squared)
        is_clear = np.sqrt(fitted) > _CLEAR * np.linalg.norm(root @ contrast)
        # An effect that both states share cannot change their contrast.
        can_turn = np.abs(layout.random.loadings @ contrast).max() > 1e-9 * np.abs(contrast).max()
        if can_turn and (is_clear or squared > weights[~own] @ gaps[~own]):
            # A group's sequences share its penalty.
            steepness = max(_STEEPER * np.sqrt(squared), 1 / _MARGIN) * np.sqrt(groups / len(problem.ends))
            contrasts.append(steepness * contrast)
            margins.append(steepness * _MARGIN)
    return OrderPenalty(np.reshape(contrasts, (-1, layout.size)), np.array(margins))


def _comparable(problem: Problem) -> Array:
    """(states, coefficients): the places of the emissions', but for angles and mixtures, which have no order."""
    blocks = [block for item in problem.emissions if item.family.components == 1 for block in item.blocks]
    indices = [block.index.reshape(len(block.index), -1) for block in blocks if not block.link.circular]
    return np.hstack([np.zeros((problem.spec.states, 0), int), *indices])


def _ordered_by(layout: Layout) -> Array:
    """Which places of the flat vector belong to the parameter or response that `order_by` names, if it names one."""
    name = layout.spec.order_by
    if name is None:
        return np.ones(layout.size, bool)
    family = next((f for f in layout.spec.emissions if name in (m.column for m in f.margins)), None)
    if family:
        block = layout.of_family(family)[family.parameters[0].name]
        return np.isin(np.arange(layout.size), block.index[..., 0])
    (key,) = by_key({name: 0}, layout.keys)
    block = layout.keys[key]
    return np.isin(np.arange(layout.size), block.index[block.slots[key].where])
