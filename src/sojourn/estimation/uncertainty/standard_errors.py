"""Standard errors from the observed information, and by the delta method."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from sojourn.arrays import Array
from sojourn.estimation.uncertainty.observed_information import STEP, by_gradients, by_scores
from sojourn.estimation.uncertainty.scales import Function, Quantity, may_vanish, parameter
from sojourn.estimation.uncertainty.whitening import whitening
from sojourn.families.links import Link, Logit, wrapped
from sojourn.kernels.threads import serial_algebra
from sojourn.model.emissions.emission import Emission
from sojourn.model.likelihood.e_step import EStep, evaluate
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import read_only
from sojourn.model.parameters.block import Block
from sojourn.model.parameters.predictor import Predictor
from sojourn.model.spec.layout import Parameters, Tensors

_LINK_STEP = 0.01  # the most that a step may change a logit or a log
FLAT = 1e-7  # curvature below this share of what known states would give is none
_STEEP = 1e4  # and this multiple of it shows a step so long that it has left a plateau
CALL_COST = 1e5  # what the interpreter adds to a pass, in the units of `pass_cost`
_ON_EDGE = 1e-6  # a probability or a rate that would give one event in a million steps
_NO_EVENT = 10.0  # the standard error of a logit or a log that rests on a hundredth of an event
_MOST_EIGENVECTORS = 500  # they tell flat directions best, but take ten times as long as a triangular root
_MOST_QUICK = 1500  # parameters, whose covariance takes a few seconds; it grows as the cube of their number
_SLOW = 2e10  # in the units of `pass_cost`: about half a minute
_RIDGE = 1 / _NO_EVENT**2  # so that no step of the whitening is longer than that


class Linearised(NamedTuple):
    """A quantity on its own scale, by the delta method."""

    values: Array
    errors: Array  # infinite where the data are silent
    changes: Array  # (axes, ...): along each axis
    link_error: Array  # how far one standard error of each entry moves a logit or a log of its block
    on_edge: Array


@dataclass(frozen=True)
class Uncertainty:
    """A Normal approximation round the optimum, and the likelihood that it approximates."""

    problem: Problem
    coefficients: Array
    axes: Array  # (axes, coefficients): independent directions, each one standard deviation long
    flat_axes: Array  # which of them the data do not determine
    trials: Parameters  # each entry's expected trials, where a count of no event would bound it; else NaN
    idle: Array = field(kw_only=True)  # which coefficients lie on a plateau, with no scale of their own

    def flat(self, coefficients: Array) -> Array:
        """The problem's flat vector. Leading axes are kept."""
        return coefficients

    def tensors(self, coefficients: Array) -> Tensors:
        """The user's tensors at one point or several."""
        return self.problem.to_user(self.problem.layout.unpack(self.flat(coefficients)))

    def log_likelihood(self, coefficients: Array) -> tuple[float, Array]:
        """With its gradient."""
        e_step = evaluate(self.problem, coefficients)
        is_possible = np.isfinite(e_step.log_likelihood)
        return e_step.log_likelihood, e_step.gradient if is_possible else coefficients * np.nan

    def basis(self, coefficients: Array) -> Array:
        """(directions, coefficients): steps from this point that each change the likelihood about as much."""
        return whitening(evaluate(self.problem, coefficients), _RIDGE)[0].toarray().T[~self.idle]

    @property
    def pass_cost(self) -> float:
        """Of `log_likelihood`, in units of about one term of the recursion, or a nanosecond or two."""
        return _pass_cost(self.problem)

    @cached_property
    def vanishing(self) -> list[Block]:
        """The blocks whose entries a profile may have to lift off 0."""
        blocks = (item.block for item in self.problem.predictors.values())
        return [b for b in blocks if b.design.size == 1 and may_vanish(self.problem.layout, b)]

    def widening(self, quantity: Quantity, errors: Array, level: float) -> Array | float:
        """The factor by which a Wald interval must pass the Normal one."""
        return 1.0

    def own_intervals(self, level: float) -> dict[str, tuple[Array, Array]]:
        """By key, the bounds of parameters that have a method of their own."""
        return {}

    def is_pooled(self, block: Block) -> bool:
        """Whether no random effect or smooth acts on the block."""
        return True

    @cached_property
    def _flat_moves(self) -> Array:
        """The axes in the problem's flat vector."""
        return self.flat(self.coefficients + self.axes) - self.flat(self.coefficients)

    @cached_property
    def _predictors(self) -> dict[str, Predictor]:
        return self.problem.predictors

    @cached_property
    def _centre(self) -> Tensors:
        return self.tensors(self.coefficients[None])

    @cached_property
    def _steps(self) -> tuple[Array, Tensors, Tensors]:
        """The length of a short step along each axis, and the tensors at such a step each way."""
        length = np.where(self.flat_axes, STEP * np.sqrt(FLAT), STEP)
        # On an edge a standard deviation spans thousands of logits, and the step must not leave the edge.
        blocks = (item.block for item in self.problem.predictors.values())
        curved = [block.index[block.free] for block in blocks if block.link.has_edge]
        link_error = np.abs(self._flat_moves[:, np.concatenate(curved)]).max(axis=1, initial=STEP)
        length = np.minimum(length, _LINK_STEP / link_error)
        steps = length[:, None] * self.axes
        return length, self.tensors(self.coefficients + steps), self.tensors(self.coefficients - steps)

    def _changes(self, function: Function, circular: bool = False) -> Array:
        with np.errstate(all="ignore"):
            length, up, down = self._steps
            change = function(up) - function(down)
            change = wrapped(change) if circular else change
            return np.where(np.isnan(change), 0, (change.T / (2 * length)).T)

    def _errors(self, changes: Array) -> Array:
        with np.errstate(over="ignore"):
            firm, loose = ((changes[mask] ** 2).sum(axis=0) for mask in (~self.flat_axes, self.flat_axes))
        # Rounding gives every entry some share in a flat axis. This allows it a hundredth.
        return np.where(loose > 1e-4 / FLAT * firm, np.inf, np.sqrt(firm))

    def of(self, function: Function) -> Array:
        """The standard error of a function of the user's tensors, by the delta method."""
        return self._errors(self._changes(function))

    def _link_error(self, block: Block, changes: Array) -> Array:
        """The largest change in one of the block's predictors, as a root mean square over the cases."""
        firm, rows = ~self.flat_axes, self._predictors[block.key].rows
        places = block.index.reshape(-1, block.design.size)  # what is fixed has place -1, and no move
        moves = np.zeros((np.count_nonzero(firm), *places.shape))
        moves[:, places >= 0] = self._flat_moves[np.ix_(firm, places[places >= 0])]
        moved, moments = np.tensordot(changes[firm], moves, (0, 0)), np.ones((block.design.size,) * 2)
        if len(rows):
            moments[1:, 1:] = rows @ rows.T / rows.shape[1]
            moments[0, 1:] = moments[1:, 0] = rows.mean(axis=1)
        return np.sqrt(np.abs((moved @ moments * moved).sum(axis=-1)).max(axis=-1))

    def linearise(self, quantity: Quantity) -> Linearised:
        block, link = quantity.block, quantity.link
        with np.errstate(all="ignore"):
            values = quantity.function(self._centre)[0]
            changes = self._changes(quantity.function, link.circular)
            errors, link_error = self._errors(changes), np.zeros(values.shape)
            if block.link.has_edge and block.key in self._predictors:
                link_error = np.where(
                    np.isinf(errors), np.inf, np.nan_to_num(self._link_error(block, changes) / errors)
                )
            # A value may also be tiny because it is far from the data, or in small units.
            on_edge = link_error > _NO_EVENT
            if on_edge.any():
                on_edge &= link.has_edge and may_vanish(self.problem.layout, block)
                on_edge &= is_near_edge(link, link.inverse(values))
        return Linearised(values, errors, changes, link_error, on_edge)

    @cached_property
    def linearised(self) -> dict[str, Linearised]:
        """Each parameter, by key."""
        return {key: self.linearise(parameter(self.problem.layout, key)) for key in self.problem.layout.keys}

    @cached_property
    def standard_errors(self) -> Parameters:
        """By key: 0 for what is fixed or on the edge of its range, and infinite where the data are silent."""
        layout, errors = self.problem.layout, {}
        with np.errstate(all="ignore"):
            for key, values in layout.parameters(self.tensors(self.coefficients)).items():
                near = self.linearised[key]
                natural = parameter(layout, key).natural_errors(near.values, near.errors)
                errors[key] = np.select([np.isnan(values), near.on_edge], [np.nan, 0], natural)
        return read_only(errors)


def _pass_cost(problem: Problem) -> float:
    chain = problem.layout.chain
    of_chain = problem.chain.cases * chain.size * chain.block.design.size
    of_steps = len(problem.steps) * (4 * len(problem.columns) + chain.size / 4)
    return chain.size * (of_chain + of_steps) + CALL_COST * (len(problem.emissions) - 1)


def is_slow(problem: Problem) -> bool:
    """Whether `observed_uncertainty` may take minutes. Unless the chain is constant, a parameter takes two passes."""
    size = problem.layout.size
    return size > _MOST_QUICK or (not problem.chain.is_homogeneous and 2 * size * _pass_cost(problem) > _SLOW)


@serial_algebra
def observed_uncertainty(problem: Problem, coefficients: Array) -> Uncertainty:
    e_step = evaluate(problem, coefficients)
    columns, trials = whitening(e_step, _RIDGE)[0], expected_trials(e_step)
    basis = columns.toarray().T
    curvature = by_scores(e_step, coefficients, basis)
    del e_step
    curvature = by_gradients(problem, coefficients, basis) if curvature is None else curvature
    # On a plateau, as of a state that is always censored, known states would tell nothing either, and so a
    # step of the basis has any length. Its row would drown the others.
    idle = ~(np.abs(curvature.diagonal()) < _STEEP)
    steps, is_flat = _conjugate_steps(curvature[np.ix_(~idle, ~idle)])
    axes = (columns[:, ~idle] @ steps).T
    axes[:, idle] = 0
    own = np.diag(np.maximum(np.abs(coefficients), 1) / np.sqrt(FLAT))[idle]
    is_flat = np.append(is_flat, np.ones(len(own), bool))
    return Uncertainty(problem, coefficients, np.vstack([axes, own]), is_flat, trials, idle=idle)


def _conjugate_steps(curvature: Array) -> tuple[Array, Array]:
    """Columns S with S' curvature S = I, and which of them are flat, and so are given the curvature `FLAT`."""
    if len(curvature) <= _MOST_EIGENVECTORS:
        values, vectors = np.linalg.eigh(curvature)
        return vectors / np.sqrt(np.maximum(values, FLAT)), values < FLAT
    # Cholesky's root with pivoting, which leaves the flat directions to the last.
    root, order, rank, _ = linalg.lapack.dpstrf(curvature, tol=FLAT)
    root[rank:, rank:] = np.sqrt(FLAT) * np.eye(len(root) - rank)
    return np.triu(linalg.lapack.dtrtri(root)[0])[order.argsort()], np.arange(len(root)) >= rank


def _exposure(emission: Emission, e_step: EStep) -> Array:
    """Each state's expected count of observations or, for a Binomial or a Multinomial, of trials."""
    trials = emission.family.trial_counts(**emission.values(e_step.tensors))
    if trials is None:
        return e_step.weights @ emission.scored
    return (emission.by_case(e_step.weights * emission.scored) * trials).sum(axis=1)


def expected_trials(e_step: EStep) -> Parameters:
    """By the key of each block of probabilities or rates, (rows, components).

    With terms, an entry has all its row's trials only if it is on the edge at the mean of the covariates.
    """
    problem, layout, trials = e_step.problem, e_step.problem.layout, {}
    totals = {key: counts.sum(axis=1) for key, counts in e_step.chain.departures().items()}
    totals["initial"] = np.array([len(problem.ends)])
    for emission in problem.emissions:
        totals |= dict.fromkeys((b.key for b in emission.blocks), _exposure(emission, e_step))
    for key in problem.predictors:
        block = layout.blocks[key]
        if isinstance(block.link, Logit) or (may_vanish(layout, block) and block.design.size == 1):
            expected = np.maximum(totals[key], 1e-9)[:, None] * np.ones(block.index.shape[:2])
            at_mean = block.link.inverse(e_step.tensors[key][..., :1])[..., 0]
            is_known = is_near_edge(block.link, at_mean) | (block.design.size == 1)
            trials[key] = np.where(is_known, expected, np.nan)
    return trials


def is_near_edge(link: Link, values: Array) -> Array:
    return (values < _ON_EDGE) | (isinstance(link, Logit) & (values > 1 - _ON_EDGE))
