"""Forecast pseudo-residuals: standard Normal and independent if the model is right.

See Zucchini, MacDonald and Langrock (2016), chapter 6. Those of discrete values are randomised (Dunn and Smyth, 1996).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from sojourn.arrays import Array, in_logs
from sojourn.families.base import Family
from sojourn.families.modifiers.wrapper import at_cases
from sojourn.inference.feedback import Feedback
from sojourn.inference.silence import silence_of
from sojourn.inference.states.decoding import state_probabilities
from sojourn.model.emissions.emission import Emission
from sojourn.model.likelihood.problem import Problem
from sojourn.model.recursions.chunks import case_blocks, each_block
from sojourn.model.recursions.forward_backward import PREDICTED
from sojourn.model.spec.layout import Tensors

LEAST_TAIL = 1e-300  # a smaller one begins to underflow
FAR_SCORE = 37.0  # about the Normal score of that tail
FAR_KINDS = ("number", "count")  # whose residuals go beyond it
UPPER_TAIL = 0.99  # past this, 1 less the distribution function would lose digits
# An exact about-turn lies where the circle is cut, which is no outlier. It is spread over half a degree.
ABOUT_TURN, ABOUT_TURN_ARC = np.pi - 1e-9, 0.01


def normal_score(below: Array, above: Array) -> Array:
    """The Normal quantile of a probability that is given with its complement. It stops at ±37."""
    return np.copysign(special.ndtri(np.maximum(np.minimum(below, above), LEAST_TAIL)), below - above)


def far_residuals(
    family: Family, y: Array, values: dict[str, Array], predicted: Array, uniforms: Array
) -> Array:
    """The same from logs, for values whose tail underflows. `predicted` is (states, values).

    An atom lies `uniforms` of the way down its step. Where even the log is infinite, the residual is ±37.
    """
    with np.errstate(all="ignore"):

        def mixed(logs: Array) -> Array:
            return special.logsumexp(np.where(predicted > 0, logs + np.log(predicted), -np.inf), axis=0)

        below, above = (mixed(family.log_tail(y, upper, **values)) for upper in (False, True))
        mass = np.where(family.is_atom(y), mixed(family.log_density(y, **values)), -np.inf) + np.log(uniforms)
        below, above = below + np.log1p(-np.exp(mass - below)), np.logaddexp(above, mass)
        scores = -special.ndtri_exp(np.fmin(below, above))
    return np.where(np.isfinite(scores), scores, FAR_SCORE) * np.where(above < below, 1, -1)


def own_stream(rng: np.random.Generator) -> np.random.Generator:
    """Data may have been simulated from the same seed, and its numbers would then bias their residuals."""
    return np.random.default_rng(rng.integers(2**63, size=2))


@dataclass(frozen=True)
class StateDistributions:
    """Of one column of an emission. Methods take a function of its values and parameters, such as the family's `cdf`.

    At a step that is not `wanted`, the result may be 0.
    """

    emission: Emission
    position: int
    tensors: Tensors

    def by_state(self, function: Callable[..., Array]) -> Array:
        """(states, steps)."""
        return self.emission.by_step(self.emission.table(partial(self._at, function, None)))

    def mixed(self, function: Callable[..., Array], weights: Array, wanted: Array | None = None) -> Array:
        """By step, averaged over the states with these weights, (states, steps)."""
        emission, codes = self.emission, self.emission.case_of_step
        if codes is None:

            def of_block(steps: slice) -> Array:
                return np.einsum("st,st->t", weights[:, steps], self._at(function, wanted, steps))

            return np.concatenate(each_block(of_block, emission.case_blocks(of_values=True)))
        if wanted is not None:
            wanted = np.bincount(codes[wanted] + 1, minlength=emission.cases + 1)[1:] > 0
        table = emission.table(partial(self._at, function, wanted))

        def looked_up(steps: slice) -> Array:
            return np.einsum("st,st->t", weights[:, steps], emission.by_step(table, steps))

        return np.concatenate(each_block(looked_up, case_blocks(len(codes), len(weights))))

    def values_at(self, steps: Array) -> dict[str, Array]:
        """The column's parameters at a few scored steps."""
        codes = self.emission.case_of_step
        cases = steps if codes is None else codes[steps]
        return at_cases(self._values(slice(cases.min(), cases.max() + 1)), cases - cases.min())

    def _values(self, cases: slice) -> dict[str, Array]:
        return self.emission.family.margin_values(self.position, self.emission.values(self.tensors, cases))

    def _at(self, function: Callable[..., Array], wanted: Array | None, cases: slice) -> Array:
        """(states, cases), for a block of them."""
        y = np.atleast_2d(self.emission.y)[self.position, cases]
        if wanted is None:
            return function(y, **self._values(cases))
        block = np.zeros((self.emission.states, len(y)))
        if len(chosen := np.flatnonzero(wanted[cases])):
            block[:, chosen] = function(y[chosen], **at_cases(self._values(cases), chosen))
        return block


def emission_residuals(
    emission: Emission, tensors: Tensors, predicted: Array, uniforms: Array | float, position: int = 0
) -> Array:
    """Of one column by step, NaN where unscored. `uniforms` place an atom within its step of the distribution."""
    column, states = emission.columns[position], StateDistributions(emission, position, tensors)
    family = column.family
    if silence := silence_of(emission.states, emission.blocks[0].silent):
        predicted = silence.given_shown(predicted)

    def density(y: Array, **values: Array) -> Array:
        return np.exp(family.log_density(y, **values))

    below = states.mixed(family.cdf, predicted)
    above = 1 - below
    if (is_high := below > UPPER_TAIL).any():
        np.copyto(above, states.mixed(family.survival, predicted, is_high), where=is_high)
    if (atoms := family.is_atom(column.series)).any():
        mass = uniforms * np.where(atoms, states.mixed(density, predicted, None if atoms.all() else atoms), 0)
        below -= mass
        above += mass
    if family.kind == "angle" and (on_cut := np.abs(column.series) > ABOUT_TURN).any():
        inward = on_cut * (1 - uniforms) * ABOUT_TURN_ARC * states.mixed(density, predicted, on_cut)
        below, above = np.maximum(below, inward), np.maximum(above, inward)

    def scores(steps: slice) -> Array:
        return np.where(column.scored[steps], normal_score(below[steps], above[steps]), np.nan)

    result = np.concatenate(each_block(scores, case_blocks(len(below), 4)))
    if family.kind in FAR_KINDS and len(far := np.flatnonzero(np.abs(result) >= FAR_SCORE)):
        shares, values = np.broadcast_to(uniforms, result.shape)[far], states.values_at(far)
        result[far] = far_residuals(family, column.series[far], values, predicted[:, far], shares)
    return result if family.response.increasing else -result


def pseudo_residuals(problem: Problem, tensors: Tensors, rng: np.random.Generator) -> dict[str, Array]:
    """By response column, from the distribution of each step given earlier steps and the responses that it reads."""
    predicted = state_probabilities(problem, tensors, PREDICTED)
    uniforms = iter(own_stream(rng).random((predicted.shape[1], len(problem.columns))).T)
    feedback, residuals = Feedback(problem.layout), {}
    for emission in problem.emissions:
        weights, conditions = predicted, feedback.conditions(emission.family)
        for source in (item for item in problem.emissions if item.family.column in conditions):
            weights = _updated(weights, source, tensors)
        for position, column in enumerate(emission.columns):
            residuals[column.family.column] = emission_residuals(
                emission, tensors, weights, next(uniforms), position
            )
    return residuals


def _updated(predicted: Array, source: Emission, tensors: Tensors) -> Array:
    """The states' probabilities once this emission has been seen at the same step."""
    logs = in_logs(predicted) + source.densities(tensors)(slice(0, predicted.shape[1]))
    for state in source.blocks[0].silent:
        logs[state] = np.where(source.present, -np.inf, logs[state])
    return special.softmax(logs, axis=0)
