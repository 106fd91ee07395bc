"""The order of the states: by a response's mean, by a parameter, or as in a start."""

import numpy as np

from sojourn.arrays import Array
from sojourn.model.emissions.bound_family import ResponseColumn
from sojourn.model.likelihood.e_step import EStep
from sojourn.model.likelihood.estimable import is_constant
from sojourn.model.likelihood.identifiability import IN_USE, UNSHOWN
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameters.values import by_key
from sojourn.model.spec.layout import Layout, Tensors
from sojourn.model.spec.permutations import Allows, allowed_orders, best_match


def ordering_key(layout: Layout) -> str:
    """The response or the parameter that orders the states."""
    spec = layout.spec
    if spec.order_by in spec.responses:
        return spec.order_by
    if spec.order_by is not None:
        return next(iter(by_key({spec.order_by: 0}, layout.keys)))
    blocks = [block for family in spec.emissions for block in layout.of_family(family).values()]
    keys = [key for block in blocks for key in block.slots if key in layout.keys]
    first = next((key for key in keys if layout.switching(key).any()), layout.chain.block.key)
    return spec.responses[0] if first == keys[0] else first


def ordering_values(problem: Problem, tensors: Tensors, weights: Array) -> Array:
    """A number for each state, by which they are sorted, at internal coefficients and their smoothed states."""
    layout, key = problem.layout, ordering_key(problem.layout)
    if key in problem.spec.responses:
        # A column that is always 0 gives way to the next.
        columns = problem.columns[problem.spec.responses.index(key) :] + problem.columns
        return _state_means(next((item for item in columns if not is_constant(item)), columns[0]), weights)
    block = layout.keys[key]
    with np.errstate(over="ignore"):
        # An internal intercept holds at the mean of the covariates, so their offsets do not matter.
        values = layout.parameters(tensors if key == block.key else problem.to_user(tensors))[key]
    if layout.state_axes(key) > 1:  # the chance of staying, or a term on the move to the next state
        states = np.arange(problem.spec.states)
        values = values[(*[states] * (layout.state_axes(key) - 1), np.roll(states, -(key != block.key)))]
        return values.reshape(len(states), -1)[:, 0]
    values = values.reshape(problem.spec.states, -1)
    return np.nan_to_num(values[:, (values != values[0]).any(axis=0).argmax()], nan=np.inf)


def _state_means(column: ResponseColumn, weights: Array) -> Array:
    """A response's mean in each state, on a scale that rises with the recorded one.

    A state that is in use but never shows the response comes last.
    """
    series, present = column.series, ~np.isnan(column.series)
    if column.family.kind == "angle":
        return np.angle(weights[:, present] @ np.exp(1j * series[present]))
    origin, counts = series[present.argmax()], weights @ present
    means = weights @ np.where(present, series - origin, 0) / np.maximum(counts, 1e-300)
    never_shown = (counts < UNSHOWN) & (weights.sum(axis=1) > IN_USE)
    return np.where(never_shown, np.inf, means if column.family.response.increasing else -means)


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


def final_order(problem: Problem, tensors: Tensors, weights: Array, start: EStep | None = None) -> Array:
    """That of a fit with these smoothed states: the standard one, or the one that agrees best with a user's start."""
    if start is None:
        return standard_order(problem, ordering_values(problem, tensors, weights))
    return best_match(
        np.nan_to_num(start.weights) @ weights.T, keeping_known(problem, problem.layout.is_symmetric)
    )


def standard_order(problem: Problem, values: Array) -> Array:
    """The permutation that sorts the states by their values, as far as constraints and known states allow."""
    return next(allowed_orders(values, keeping_known(problem, problem.layout.is_symmetric)))


def keeping_known(problem: Problem, allows: Allows) -> Allows:
    """As `allows`, but a state that is known at some step keeps its number."""
    known = np.zeros(0, int) if problem.known is None else np.unique(problem.known[problem.known >= 0])
    return lambda order: (order[known] == known).all() and allows(order)
