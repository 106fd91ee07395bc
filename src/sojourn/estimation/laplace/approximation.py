"""The Laplace approximation of the marginal likelihood, with its gradient (Skaug and Fournier, 2006).

It is the joint log-density at the conditional modes, less half the log-determinant of minus its Hessian there. The
modes move with the parameters, which the gradient allows for by implicit differentiation.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.model.random_effects.block_arrow import BlockArrowHessian
from sojourn.model.random_effects.inner_problem import InnerProblem, JointDensity, conditional_mode

CLOSE = 1e-8  # a looser `EXACT`, as the rest of the way to the mode is allowed for to first order
_MOST_TO_MODE = 0.01  # in log-likelihood; that allowance is a Taylor expansion, which holds only while small


@dataclass(frozen=True, eq=False)
class LaplaceApproximation:
    """At the parameters of `mode.inner`. The Jacobian of the responses is left out.

    Where two of a group's states all but coincide, the curvature at its mode swings with the slightest change of
    the parameters, and the approximation has a spike that the likelihood has not. The curvature of such
    sequences is `held` at a fixed matrix; for the others, `held` is NaN.
    """

    mode: JointDensity
    held: Array | None = None

    def moved(self, centre: Array, root: Array, tolerance: float = CLOSE) -> "LaplaceApproximation":
        """At other parameters, starting where a quadratic round this mode would have its maximum."""
        old, inner = self.mode, InnerProblem(self.mode.design, centre, root)
        hessian, here = inner.hessian(self.curvatures), old.inner.coordinates(old.z)
        at_zero = old.basis_gradients + (self.curvatures @ here[:, :, None])[:, :, 0]
        z = hessian.solve(inner.adjoint(at_zero - old.cross @ (centre - old.inner.centre)))
        return LaplaceApproximation(conditional_mode(JointDensity(inner, z), tolerance, hessian), self.held)

    @cached_property
    def is_held(self) -> Array:
        return (
            np.zeros(len(self.mode.gradients), bool) if self.held is None else ~np.isnan(self.held[:, 0, 0])
        )

    def holding(self, sequences: Array) -> "LaplaceApproximation":
        """With the curvature of these sequences held too, less any direction in which it is negative."""
        values, vectors = np.linalg.eigh(self.curvatures)
        positive = (vectors * np.maximum(values, 0)[:, None, :]) @ vectors.swapaxes(1, 2)
        held = np.where((sequences | self.is_held)[:, None, None], positive, np.nan)
        return LaplaceApproximation(self.mode, held)

    @cached_property
    def curvatures(self) -> Array:
        own = self.mode.curvatures
        return own if self.held is None else np.where(np.isnan(self.held), own, self.held)

    @cached_property
    def hessian(self) -> BlockArrowHessian:
        return self.mode.hessian if self.held is None else self.mode.inner.hessian(self.curvatures)

    @cached_property
    def _determinant_gradients(self) -> Array:
        """Of minus half the log-determinant, in each sequence's coefficients, with the mode held still."""
        mode, jacobian = self.mode, self.mode.inner.jacobian
        variances, axes = np.linalg.eigh(jacobian.T @ self.hessian.covariances @ jacobian)
        axes = (axes * np.sqrt(np.maximum(variances, 0))[:, None, :]).swapaxes(1, 2) @ mode.design.basis
        third = mode.design.derivatives.third(mode.coefficients, mode.gradients, axes)
        return third * ~self.is_held[:, None] / 2

    @cached_property
    def _adjoint(self) -> Array:
        """How the value depends on the condition that defines the mode, that the score is zero."""
        mode = self.mode
        in_z = mode.inner.adjoint(self._determinant_gradients @ mode.design.basis.T)
        return mode.hessian.solve(in_z + mode.score)

    @cached_property
    def _corrections(self) -> Array:
        """What the log-determinant adds to each sequence's gradient in the flat vector, as the mode follows."""
        coordinates = self.mode.inner.coordinates(self._adjoint)
        return self._determinant_gradients - (coordinates[:, None, :] @ self.mode.cross)[:, 0]

    def unstable(self, axes: Array, caution: float = 1.0) -> Array:
        """The sequences that should be held and are not, given moves of one standard error each."""
        change, flattest = np.linalg.norm(self._corrections @ axes.T, axis=1), self.mode.hessian.flattest
        # A change of a few hundredths is usual, and so is a curvature of 1 or more.
        return ((caution * change > np.minimum(flattest, 2)) | (flattest < 0.1 * caution)) & ~self.is_held

    @cached_property
    def log_likelihood(self) -> float:
        mode = self.mode
        if not mode.is_possible:
            return -np.inf
        here = mode.log_densities.sum() - self.hessian.log_determinant / 2
        # What one more Newton step would add to both terms.
        to_mode = (self._adjoint - mode.hessian.solve(mode.score) / 2) @ mode.score
        return float(here + np.clip(to_mode, -_MOST_TO_MODE, _MOST_TO_MODE))

    @cached_property
    def gradient(self) -> tuple[Array, Array]:
        """In the flat vector, and in the root."""
        mode, design = self.mode, self.mode.design
        places, by_sequence = design.pattern.places, mode.gradients + self._corrections
        by_jacobian = (
            mode.z[places].T @ (by_sequence @ design.basis.T)
            + self._adjoint[places].T @ mode.basis_gradients
            - (self.hessian.covariances @ mode.inner.jacobian @ self.curvatures).sum(axis=0)
        )
        return by_sequence.sum(axis=0), design.in_basis @ by_jacobian.T

    def sensitivity(self, directions: Array) -> tuple[Array, Array]:
        """For moves of the coefficients, (directions, flat): the changes in the score, and so in the mode."""
        mode = self.mode
        scores = np.column_stack([mode.inner.adjoint(-mode.cross @ direction) for direction in directions])
        return scores, mode.hessian.solve(scores)

    def information(self, directions: Array) -> tuple[Array, Array]:
        """About moves of the coefficients: if the effects were known, and as they are estimated too."""
        second = self.mode.design.derivatives.second(self.mode.coefficients, directions)
        known = second.sum(axis=0) @ directions.T
        known = (known + known.T) / 2
        scores, moves = self.sensitivity(directions)
        return known, known - scores.T @ moves
