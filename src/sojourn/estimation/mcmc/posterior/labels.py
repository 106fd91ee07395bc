"""The labels of the states, for rows of values as `Joint` lays them out."""

import math
from collections.abc import Iterator

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.mcmc.posterior.joint import Joint
from sojourn.estimation.mcmc.priors.given import Priors
from sojourn.estimation.relabelling.constrained import unequal_initial
from sojourn.estimation.relabelling.draws import Symmetry, align
from sojourn.estimation.relabelling.ordering import ordering_key, ordering_values, with_sorted_components
from sojourn.families.covariance import Covariance
from sojourn.families.links import mean_direction
from sojourn.model.likelihood.problem import Problem

_ORDERING_DRAWS, _ORDERING_STEPS = 25, 500_000  # the most that the states' means are taken over


def _statements(problem: Problem, given: Priors, but_for_initial: bool) -> Iterator[tuple[Array, int]]:
    """All that the model and the priors say of particular states, and over how many axes."""
    layout = problem.layout
    for key, block in layout.keys.items():
        is_skipped = but_for_initial and key == "initial" and unequal_initial(layout) is not None
        fixed = [block.constraints[key]] if key in block.constraints and not is_skipped else []
        for values in [*given.stated(key), *fixed]:
            yield np.nan_to_num(values, nan=-1e300), layout.state_axes(key)


def find_symmetry(problem: Problem, given: Priors, but_for_initial: bool = False) -> Symmetry:
    states = problem.spec.states
    each = np.arange(states)
    marks: list[Array] = [np.isin(each, () if problem.known is None else problem.known) * (each + 1)]
    marks += [np.isin(each, silent) for silent in problem.spec.silent.values()]
    moves = [np.eye(states)]
    for values, axes in _statements(problem, given, but_for_initial):
        if axes == 1:
            marks += list(values.reshape(states, -1).T)
        elif axes > 1:
            by_history = values.reshape(states ** (axes - 2), states, states, -1)
            moves += list(np.moveaxis(by_history[0], -1, 0))
            marks += [each] * bool((by_history != by_history[0]).any())
    codes = np.unique(np.reshape(moves, (len(moves), -1)), axis=1, return_inverse=True)[1]
    return Symmetry(np.array(marks), codes.reshape(states, states))


def permuted(joint: Joint, values: Array, order: Array) -> Array:
    """Rows in which state i is the present state order[i]. They may leave out the effects."""
    layout, result = joint.problem.layout, values.copy()
    if (order == np.arange(len(order))).all():
        return result
    for row in result:
        row[: layout.size] = layout.pack(layout.permute(layout.unpack(row[: layout.size]), order))
    for column, latents in joint.groupings.items() if values.shape[1] > layout.size else ():
        result[:, latents.places] = layout.random.groupings[column].permute(values[:, latents.places], order)
    return result


def _ordering_values(joint: Joint, values: Array) -> Array:
    weights = joint.evaluate(joint.coefficients(values[None])[0]).weights
    return ordering_values(joint.problem, joint.problem.layout.unpack(values[: joint.flat_size]), weights)


def _features(problem: Problem, flats: Array) -> Array:
    """(draws, features, states), on scales where the posterior's width varies little."""
    layout, states = problem.layout, problem.spec.states
    tensors, parts = layout.unpack(flats), []
    for emission in problem.emissions:
        for block in emission.blocks:
            tensor, link = tensors[block.key], block.link
            level = tensor[..., :1]
            if link.circular:
                level = np.concatenate([np.cos(level), np.sin(level)], axis=-1)
            elif link.has_edge and (link.sums_to_one or layout.ranges[block.key].may_be_zero):
                level = np.sqrt(link.inverse(level))
            slopes = tensor[..., 1:][..., ~block.design.penalised[1:]]
            own = np.concatenate([level, slopes], axis=-1)
            if emission.family.components > 1 and not isinstance(link, Covariance):
                own = np.sort(own.reshape(len(flats), states, emission.family.components, -1), axis=2)
            parts.append(own.reshape(len(flats), states, -1))
    moves = layout.blocks["transitions"].natural(tensors["transitions"])
    parts.append(np.einsum(moves, [0, *[1] * (moves.ndim - 1)], [0, 1])[..., None])  # the chance of staying
    return np.concatenate(parts, axis=-1).swapaxes(1, 2)


def _in_orders(joint: Joint, values: Array, orders: Array) -> Array:
    result = values.copy()
    for order in np.unique(orders, axis=0):
        chosen = (orders == order).all(axis=1)
        result[chosen] = permuted(joint, values[chosen], order)
    return result


def relabel(
    joint: Joint, flats: Array, values: Array, kept: Array, symmetry: Symmetry
) -> tuple[Array, Array]:
    """All draws' flat vectors, and the values of the `kept` ones, under one labelling in the conventional order."""
    orders = align(_features(joint.problem, flats), symmetry)
    count = min(len(kept), _ORDERING_DRAWS, math.ceil(_ORDERING_STEPS / len(joint.problem.steps)))
    some = np.linspace(len(kept) - 1, 0, count).astype(int)
    means = np.array(
        [_ordering_values(joint, row) for row in _in_orders(joint, values[some], orders[kept[some]])]
    )
    key = ordering_key(joint.problem.layout)
    is_angle = any(family.column == key and family.kind == "angle" for family in joint.problem.spec.margins)
    middle = mean_direction(means) if is_angle else np.median(means, axis=0)
    orders = orders[:, symmetry.sorted_by(middle)]
    values = _in_orders(joint, values, orders[kept])
    flats = values[:, : joint.flat_size] if len(kept) == len(flats) else _in_orders(joint, flats, orders)
    return flats, values


def with_components_sorted(problem: Problem, flats: Array, given: Priors) -> Array:
    """Each draw's mixture components in the standard order, unless a prior tells them apart."""
    layout = problem.layout
    mixed = [block for item in problem.emissions if item.family.components > 1 for block in item.blocks]
    stated = [values for block in mixed for key in block.slots for values in given.stated(key)]
    if not mixed or any((values != values[:, :1]).any() for values in stated):
        return flats
    return np.array([layout.pack(with_sorted_components(problem, layout.unpack(flat))) for flat in flats])


def round_their_mean(angles: Array) -> Array:
    """The same angles, within half a turn of their circular mean over the first axis."""
    centre = mean_direction(angles)
    return angles - 2 * np.pi * np.round((angles - centre) / (2 * np.pi))
