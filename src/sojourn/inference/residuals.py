"""Forecast pseudo-residuals: standard Normal and independent if the model is right."""

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.inference.decoding import state_probabilities
from sojourn.model.emission import Emission
from sojourn.model.layout import Tensors
from sojourn.model.passes import PREDICTED
from sojourn.model.pieces import case_blocks
from sojourn.model.problem import Problem

LEAST_TAIL = 1e-300
# An exact about-turn lies where the circle is cut, which is no outlier. It is spread over half a degree.
ABOUT_TURN, ABOUT_TURN_ARC = np.pi - 1e-9, 0.01


def normal_score(below: Array, above: Array) -> Array:
    """The Normal quantile of a probability that is given with its complement. It stops at ±37."""
    return np.copysign(special.ndtri(np.maximum(np.minimum(below, above), LEAST_TAIL)), below - above)


def own_stream(rng: np.random.Generator) -> np.random.Generator:
    """Data may have been simulated from the same seed, and its numbers would then bias their residuals."""
    return np.random.default_rng(rng.integers(2**63, size=2))


def emission_residuals(
    emission: Emission, tensors: Tensors, predicted: Array, uniforms: Array | float, position: int = 0
) -> Array:
    """Of one column by step, NaN where unscored. `uniforms` place an atom within its step of the distribution."""
    column = emission.columns[position]
    family = column.family

    def mixed(table: Array) -> Array:
        blocks = case_blocks(predicted.shape[1], len(predicted))
        return np.concatenate(
            [np.einsum("st,st->t", predicted[:, b], emission.by_step(table, b)) for b in blocks]
        )

    below, above = (mixed(emission.margin_table(position, name, tensors)) for name in ("cdf", "survival"))
    if (atoms := family.is_atom(np.atleast_2d(emission.y)[position])).any():
        log_density = emission.margin_table(position, "log_density", tensors)
        mass = mixed(np.exp(np.where(atoms, log_density, -np.inf)))
        below, above = below - uniforms * mass, above + uniforms * mass
    if family.kind == "angle" and (on_cut := np.abs(column.series) > ABOUT_TURN).any():
        density = mixed(np.exp(emission.table(family.log_density, tensors)))
        inward = on_cut * (1 - uniforms) * ABOUT_TURN_ARC * density
        below, above = np.maximum(below, inward), np.maximum(above, inward)
    scores = normal_score(below, above) * (1 if family.response.increasing else -1)
    return np.where(column.scored, scores, np.nan)


def pseudo_residuals(problem: Problem, tensors: Tensors, rng: np.random.Generator) -> dict[str, Array]:
    """By response column, from the distribution of each step given the steps before it."""
    predicted = state_probabilities(problem, tensors, PREDICTED)
    uniforms = iter(own_stream(rng).random((predicted.shape[1], len(problem.columns))).T)
    return {
        column.family.column: emission_residuals(emission, tensors, predicted, next(uniforms), position)
        for emission in problem.emissions
        for position, column in enumerate(emission.columns)
    }
