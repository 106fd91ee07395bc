"""The labels of the states, for rows of values as `JointPosterior` lays them out."""

import math

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.mcmc.posterior.joint import JointPosterior
from sojourn.estimation.mcmc.priors.given import GivenPriors
from sojourn.estimation.relabelling.label_switching import Symmetry, align
from sojourn.estimation.relabelling.ordering import ordering_key, ordering_values, with_sorted_components
from sojourn.families.covariance import Covariance
from sojourn.families.links import mean_direction
from sojourn.model.likelihood.problem import Problem

_ORDERING_DRAWS, _ORDERING_STEPS = 25, 500_000  # the most passes and steps; only an order is wanted


def permuted(joint: JointPosterior, values: Array, order: Array) -> Array:
    """Rows in which state i is the present state order[i]. They may leave out the effects."""
    layout, result = joint.problem.layout, values.copy()
    if (order == np.arange(len(order))).all():
        return result
    for row in result:
        row[: layout.size] = layout.pack(layout.permute(layout.unpack(row[: layout.size]), order))
    for column, latents in joint.groupings.items() if values.shape[1] > layout.size else ():
        result[:, latents.places] = layout.random.groupings[column].permute(values[:, latents.places], order)
    return result


def _ordering_values(joint: JointPosterior, values: Array) -> Array:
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
    moves = layout.chain.block.natural(tensors[layout.chain.block.key])
    parts.append(np.einsum(moves, [0, *[1] * (moves.ndim - 1)], [0, 1])[..., None])  # the chance of staying
    return np.concatenate(parts, axis=-1).swapaxes(1, 2)


def _in_orders(joint: JointPosterior, values: Array, orders: Array) -> Array:
    result = values.copy()
    for order in np.unique(orders, axis=0):
        chosen = (orders == order).all(axis=1)
        result[chosen] = permuted(joint, values[chosen], order)
    return result


def relabel(joint: JointPosterior, flats: Array, values: Array, kept: Array) -> tuple[Array, Array]:
    """All draws' flat vectors, and the values of the `kept` ones, under one labelling in the conventional order."""
    symmetry = Symmetry.of(joint.problem, joint.prior.given.statements())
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


def with_components_sorted(problem: Problem, flats: Array, given: GivenPriors) -> Array:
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
