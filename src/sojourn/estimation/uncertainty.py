"""Standard errors and intervals from the observed information."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.errors import interval_level
from sojourn.estimation.curvature import STEP, by_gradients, by_scores
from sojourn.estimation.whitening import whitening
from sojourn.families.binomial import Binomial
from sojourn.families.links import IDENTITY, Link, Logit
from sojourn.kernels.threads import serial_algebra
from sojourn.model.emission import Emission
from sojourn.model.evaluate import Evaluation, evaluate
from sojourn.model.layout import Parameters, Tensors
from sojourn.model.parameterised import read_only
from sojourn.model.problem import Problem

_LINK_STEP = 0.01  # the most that a step may change a logit or a log
FLAT = 1e-7  # curvature below this share of what known states would give is none
_ON_EDGE = 1e-6


@dataclass(frozen=True)
class Uncertainty:
    """A Normal approximation round the optimum, carried to any function of the parameters."""

    problem: Problem
    coefficients: Array
    axes: Array  # (axes, coefficients): independent directions, each one standard deviation long
    flat_axes: Array  # which of them the data do not determine
    trials: Parameters  # for an entry estimated on the edge of its range, its expected trials; else NaN

    def of(self, function: Callable[[Tensors], Array]) -> Array:
        """The standard error of a function of the user's tensors, by the delta method.

        The function must keep a leading axis of the tensors.
        """
        length = np.where(self.flat_axes, STEP * np.sqrt(FLAT), STEP)[:, None]
        # On an edge a standard deviation spans thousands of logits, and the step must not leave the edge.
        curved = [b.index[b.free] for b in self.problem.layout.blocks.values() if b.link.has_edge]
        reach = np.abs(self.axes[:, np.concatenate(curved)]).max(axis=1, keepdims=True, initial=STEP)
        length = np.minimum(length, _LINK_STEP / reach)
        with np.errstate(all="ignore"):
            up, down = (
                function(self.tensors(self.coefficients + sign * length * self.axes)) for sign in (1, -1)
            )
            changes = ((up - down).T / (2 * length[:, 0])).T
            firm, loose = ((changes[mask] ** 2).sum(axis=0) for mask in (~self.flat_axes, self.flat_axes))
        return np.where(loose > 1e3 * firm + 1e-4, np.inf, np.sqrt(firm))

    def tensors(self, coefficients: Array) -> Tensors:
        """The user's tensors at one flat vector or several."""
        return self.problem.to_user(self.problem.layout.unpack(coefficients))

    def standard_errors(self) -> Parameters:
        """By key: 0 for what is fixed or on the edge of its range, and infinite where the data are silent."""
        layout = self.problem.layout
        sizes = [int(np.prod(block.slots[key].shape)) for key, block in layout.keys.items()]
        angles = [key for key, block in layout.blocks.items() if block.link.circular]

        def side_by_side(tensors: Tensors) -> Array:
            # An angle is left unwrapped, or a step across pi would look like a whole turn.
            unwrapped = {key: tensors[key][..., 0] for key in angles}
            pairs = zip((layout.parameters(tensors) | unwrapped).values(), sizes, strict=True)
            return np.concatenate([values.reshape(len(self.axes), size) for values, size in pairs], axis=1)

        parts = np.split(self.of(side_by_side), np.cumsum(sizes)[:-1])
        errors = zip(self.trials.items(), parts, strict=True)
        return read_only({key: np.where(np.isnan(n), part.reshape(n.shape), 0) for (key, n), part in errors})

    def intervals(self, errors: Parameters, level: float = 0.95) -> tuple[Parameters, Parameters]:
        """Wald intervals on the link scale. On an edge, the exact bound for no event in the expected trials."""
        level = interval_level(level)
        layout, lower, upper = self.problem.layout, {}, {}
        with np.errstate(all="ignore"):
            for key, values in layout.parameters(self.tensors(self.coefficients)).items():
                link: Link = layout.blocks[key].link if key in layout.blocks else IDENTITY
                low, high = link.interval(values, special.ndtri(0.5 + level / 2) * errors[key])
                reach = -np.log(0.5 - level / 2) / self.trials[key]
                reach = -np.expm1(-reach) if isinstance(link, Logit) else reach
                at_zero, at_one = reach * (values < 0.5) > 0, reach * (values >= 0.5) > 0
                lower[key] = np.where(at_zero, 0, np.where(at_one, 1 - reach, low))
                upper[key] = np.where(at_zero, reach, np.where(at_one, 1, high))
        return lower, upper


@serial_algebra
def observed_uncertainty(problem: Problem, coefficients: Array) -> Uncertainty:
    evaluation = evaluate(problem, coefficients)
    basis, trials = whitening(evaluation, ridge=1e-2)[0].toarray().T, edge_trials(evaluation)
    curvature = by_scores(evaluation, coefficients, basis)
    del evaluation
    values, vectors = np.linalg.eigh(
        by_gradients(problem, coefficients, basis) if curvature is None else curvature
    )
    axes = (vectors / np.sqrt(np.maximum(values, FLAT))).T @ basis
    return Uncertainty(problem, coefficients, axes, values < FLAT, trials)


def _draws(emission: Emission, evaluation: Evaluation) -> Array:
    """Each state's expected count of observations or, for a Binomial, of trials."""
    if not isinstance(emission.family, Binomial):
        return evaluation.weights @ emission.scored
    if_certain = emission.values(evaluation.tensors) | {"prob": np.ones(1)}
    return (emission.by_case(evaluation.weights) * emission.family.expectation(**if_certain)).sum(axis=1)


def edge_trials(evaluation: Evaluation) -> Parameters:
    problem, layout = evaluation.problem, evaluation.problem.layout
    trials = {key: np.full(block.slots[key].shape, np.nan) for key, block in layout.keys.items()}
    totals = {"transitions": evaluation.moves.sum(axis=1), "initial": np.array([len(problem.ends)])}
    for emission in problem.emissions:
        totals |= dict.fromkeys((b.key for b in emission.blocks), _draws(emission, evaluation))
    for key in problem.predictors:
        block = layout.blocks[key]
        is_probability = isinstance(block.link, Logit)
        if is_probability or (
            layout.ranges[key].may_be_zero and block.link.has_edge and block.design.size == 1
        ):
            # Internal intercepts hold at the mean of the covariates, not far away at zero.
            values = block.natural(evaluation.tensors[key]).reshape(len(block.index), -1)
            on_edge = (values < _ON_EDGE) | (is_probability & (values > 1 - _ON_EDGE))
            on_edge &= block.free[..., 0].any(axis=1, keepdims=True)
            on_edge &= np.isnan(block.constraints[key]).reshape(values.shape)
            expected = np.maximum(totals[key], 1e-9)[:, None]
            trials[key] = np.where(on_edge, expected, np.nan).reshape(block.shape)
    return trials
