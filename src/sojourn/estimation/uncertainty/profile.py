"""Profile-likelihood bounds: the extremes of a function over the region where the likelihood is near its top.

Each is one constrained optimisation (Neale and Miller, 1997), so any function of the parameters can be profiled.
"""

from contextlib import suppress
from functools import cached_property, lru_cache

import numpy as np
import scipy

from sojourn.arrays import Array
from sojourn.estimation.uncertainty.scales import Function
from sojourn.estimation.uncertainty.standard_errors import CALL_COST, Uncertainty
from sojourn.model.parameters.block import Block

WORK = 2e9  # in the units of `Uncertainty.pass_cost`: a few seconds
_AGREEMENT = 0.05  # between a Wald bound's distance and the likelihood's, both in standard errors
_TRUSTED = 5.0  # whitened units, after which the whitening is redone
_FAR = 7.0  # logits or logs; a function that can go so far has no bound
_ROUNDS, _STEPS = 6, 20  # of SLSQP; most bounds take one round of under 10 steps
_VANISHED = 2.0  # logits below one event in all the data
_DIFFERENCE = 1e-5  # of a forward difference, in whitened units: short of curvature, and far above rounding
_TOLERANCE = 2e-3  # on the link scale and in log-likelihood: far below the width of any interval


class OutOfWork(Exception):
    """The allowance is spent."""


class _Unbounded(Exception):
    """The function has no greatest value."""


class Profile:
    """All its searches share one allowance of work, which is counted, so that results do not depend on a clock."""

    def __init__(self, uncertainty: Uncertainty) -> None:
        self.uncertainty, self.work = uncertainty, WORK
        size = len(uncertainty.coefficients)
        self._cost = CALL_COST + uncertainty.pass_cost
        self._step_cost = size**3 / 4  # of SLSQP
        if self._step_cost > WORK:  # no search could begin, and the checks would settle few entries
            self.work = 0
        self.function_cost = 0.0  # of the function being searched, at one point
        self._gradient = np.zeros(size)  # of the latest `drop_at`

    def _spend(self, work: float) -> None:
        if work > self.work:
            raise OutOfWork
        self.work -= work

    @cached_property
    def _top(self) -> float:
        return self.uncertainty.log_likelihood(self.uncertainty.coefficients)[0]

    def drop_at(self, point: Array) -> tuple[float, Array]:
        """How far the log-likelihood is below its top, and the gradient of that."""
        self._spend(self._cost)
        value, gradient = self.uncertainty.log_likelihood(point)
        self._gradient = -gradient
        return (self._top - value, -gradient) if np.isfinite(gradient).all() else (np.inf, gradient)

    def _linear(self, function: Function, point: Array, directions: Array) -> tuple[float, Array]:
        """The function at a point, and its derivative in each direction."""
        self._spend(CALL_COST + len(directions) * (10 * len(point) + self.function_cost))
        values = function(self.uncertainty.tensors(np.vstack([point, point + _DIFFERENCE * directions])))
        return values[0], np.nan_to_num(values[1:] - values[0]) / _DIFFERENCE

    @cached_property
    def _basis(self) -> Array:
        return self.uncertainty.basis(self.uncertainty.coefficients)

    def steepest(self, function: Function) -> Array:
        """The move that would raise the function by 1 at least cost, if the states were known."""
        derivatives = self._linear(function, self.uncertainty.coefficients, self._basis)[1]
        return derivatives @ self._basis / (derivatives @ derivatives)

    def bears_out(self, changes: Array, distance: float) -> bool:
        """Whether the likelihood agrees with a Wald bound, `distance` standard errors from the estimate.

        `changes` are the entry's along the axes that the data determine.
        """
        axes, along = self.uncertainty.axes[~self.uncertainty.flat_axes], changes / np.linalg.norm(changes)
        fall, gradient = self.drop_at(self.uncertainty.coefficients + distance * along @ axes)
        derivatives = axes @ gradient
        # By a Newton step of the other parameters.
        regained = (derivatives @ derivatives - (derivatives @ along) ** 2) / 2
        by_likelihood = np.sqrt(2 * np.array([fall, fall - regained]))
        return bool((np.abs(by_likelihood / distance - 1) < _AGREEMENT).all())

    def highest(self, function: Function, block: Block, move: Array, drop: float) -> float:
        """The greatest value of a function of the block, where the log-likelihood is within `drop` of its top.

        `move` leads from the estimate to a guess of that place. NaN if the search does not settle.
        """
        uncertainty = self.uncertainty
        ends = np.array([uncertainty.coefficients, uncertainty.coefficients + move])
        own = uncertainty.flat(ends)[:, block.index[block.free]]
        logits = np.abs(own[1] - own[0]).max()
        with suppress(_Unbounded):
            point = self._on_contour(move / logits, logits, drop, 10 * _FAR + 2 * np.abs(own[0]).max())
            here, before, after = function(uncertainty.tensors(np.vstack([point, ends])))
            limit = here + _FAR * abs(after - before) / logits
            point, value = self._settle(function, point, drop, limit)
            # A probability on its edge has no gradient on the link scale, and would stay where it should leave.
            if not np.isnan(value) and (freed := self._off_edges(point)) is not None:
                value = np.fmax(value, self._settle(function, freed, drop, limit)[1])
            return value
        return np.inf

    def _off_edges(self, point: Array) -> Array | None:
        """The point with about one event for each vanished entry that would gain by it, if there are any."""
        layout, lifted = self.uncertainty.problem.layout, point.copy()
        depth = np.log(self.uncertainty.problem.observations + 1)
        for block in self.uncertainty.vanishing:
            logits, rising = layout.unpack(point)[block.key], ~block.free | (self._gradient[block.index] < 0)
            floor = (logits.max(axis=1, keepdims=True) if block.reference is not None else 0) - depth
            vanished = np.isfinite(logits) & (logits < floor - _VANISHED) & rising
            lifted[block.index[block.free]] = block.constrained(np.where(vanished, floor, logits))[block.free]
        return None if np.allclose(lifted, point) else lifted

    def _settle(self, function: Function, point: Array, drop: float, limit: float) -> tuple[Array, float]:
        for _ in range(_ROUNDS):
            point, value, is_settled = self._slsqp(function, point, drop, limit)
            if is_settled:
                return point, value
        return point, np.nan

    def _on_contour(self, direction: Array, length: float, drop: float, longest: float) -> Array:
        """A point in this direction at which the log-likelihood has fallen by roughly `drop`."""
        inside, outside, stride = 0.0, np.inf, 0.5
        for _ in range(40):
            fall = self.drop_at(self.uncertainty.coefficients + length * direction)[0]
            if 0.7 * drop < fall < 3 * drop:
                break
            inside, outside = (length, outside) if fall < drop else (inside, length)
            if inside > longest:
                raise _Unbounded
            length = inside + stride if outside == np.inf else max((inside + outside) / 2, outside - stride)
            stride *= 3
        return self.uncertainty.coefficients + length * direction

    def _slsqp(
        self, function: Function, start: Array, drop: float, limit: float
    ) -> tuple[Array, float, bool]:
        """Sequential quadratic programming (Kraft, 1988), in coordinates that are whitened at the start."""
        self._spend(3 * self._cost)
        basis = self.uncertainty.basis(start)
        first, derivatives = self._linear(function, start, basis)
        # At the bound the multiplier is then about 1, which makes the Lagrangian's Hessian about the identity.
        scale = np.sqrt(2 * drop) / np.linalg.norm(derivatives)

        @lru_cache(1)
        def at(step: tuple[float, ...]) -> tuple[float, Array, float, Array]:
            self._spend(self._step_cost)
            point = start + np.array(step) @ basis
            (fall, gradient), (value, derivatives) = self.drop_at(point), self._linear(function, point, basis)
            if not np.isfinite(fall + value):
                return 0.0, np.zeros(len(step)), -1e6, np.zeros(len(step))
            if fall < 1.5 * drop and value > limit:
                raise _Unbounded
            return scale * (first - value), -scale * derivatives, drop - fall, -basis @ gradient

        result = scipy.optimize.minimize(
            lambda step: at(tuple(step))[:2],
            np.zeros(len(basis)),
            jac=True,
            method="SLSQP",
            bounds=[(-_TRUSTED, _TRUSTED)] * len(basis),
            constraints={"type": "ineq", "fun": lambda s: at(tuple(s))[2], "jac": lambda s: at(tuple(s))[3]},
            options={"maxiter": _STEPS, "ftol": _TOLERANCE},
        )
        is_settled = result.success and np.abs(result.x).max() < 0.99 * _TRUSTED
        return start + result.x @ basis, first - result.fun / scale, bool(is_settled)
