"""The order of the states: by the weighted mean of the first response."""

import itertools

import numpy as np

from sojourn.arrays import Array
from sojourn.model.layout import Tensors
from sojourn.model.pieces import case_blocks, sum_blocks
from sojourn.model.problem import Problem


def state_means(problem: Problem, weights: Array) -> Array:
    """The first response's mean in each state, on a scale that rises with the recorded one."""
    emission = problem.columns[0]
    present = ~np.isnan(emission.series)
    if emission.family.kind == "angle":
        return np.angle(weights[:, present] @ np.exp(1j * emission.series[present]))
    origin = emission.series[present.argmax()]

    def sums(steps: slice) -> list[Array]:
        values = np.where(present[steps], emission.series[steps] - origin, 0)
        return [weights[:, steps] @ np.column_stack([values, present[steps]])]

    (both,) = sum_blocks(sums, case_blocks(len(present), 2), [np.zeros((len(weights), 2))])
    means = both[:, 0] / np.maximum(both[:, 1], 1e-300)
    return means if emission.family.response.increasing else -means


def with_sorted_components(problem: Problem, tensors: Tensors) -> Tensors:
    """Each state's mixture components in a standard order, unless sharing or fixed values tell them apart."""
    tensors = dict(tensors)
    for emission in problem.emissions:
        family, blocks = emission.family, problem.layout.of_family(emission.family)
        stacked = [block for block in blocks.values() if block.shape[1:2] == (family.components,)]
        is_tied = any(block.is_shared or not block.has_free_intercepts for block in stacked)
        order = family.component_order({name: b.natural(tensors[b.key]) for name, b in blocks.items()})
        if order is None or is_tied or problem.spec.fixed or problem.spec.groups:
            continue
        for block in stacked:
            unfolded = tensors[block.key].reshape(*order.shape, -1)
            moved = np.take_along_axis(unfolded, order[..., None], axis=1).reshape(block.index.shape)
            tensors[block.key] = block.referenced(moved)
    return tensors


def standard_order(problem: Problem, means: Array) -> Array:
    """The permutation that sorts the states as far as constraints and known states allow."""
    states = len(means)
    labelled = np.zeros(0, int) if problem.known is None else np.unique(problem.known[problem.known >= 0])
    movable = np.setdiff1d(np.arange(states), labelled)
    by_mean = movable[np.argsort(means[movable], kind="stable")]
    backwards = [movable[::-1]] if len(movable) and means[movable[0]] > means[movable[-1]] else []
    # Permutations of a sorted list come in order of their sortedness.
    for arrangement in itertools.permutations(by_mean) if len(movable) <= 6 else [by_mean, *backwards]:
        order = np.arange(states)
        order[movable] = arrangement
        if problem.layout.is_symmetric(order):
            return order
    return np.arange(states)
