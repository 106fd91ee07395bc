"""The inner problem of the Laplace approximation: the conditional modes of the random effects, by Newton's method.

Effects are `root @ z` for standard Normal z, as in lme4 (Bates, Mächler, Bolker and Walker, 2015), so an sd of zero
is an ordinary point. `estimation.laplace` solves the outer problem, for the parameters.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from sojourn.arrays import Array
from sojourn.model.likelihood.e_step import evaluate
from sojourn.model.likelihood.problem import Problem
from sojourn.model.random_effects.block_arrow import BlockArrowHessian, LatentTerm, SparsityPattern
from sojourn.model.random_effects.derivatives import Derivatives
from sojourn.model.random_effects.order import OrderPenalty

EXACT = 1e-14  # the squared length of a Newton step that counts as none, in posterior sds
_MOST_STEPS = 80  # only a safeguard, as Newton's method converges quadratically
_SLOW = 0.3  # a Hessian is stale if a squared step is more than this share of the one before
_STUCK = 1e-4  # of a Newton step; if even so little of it loses, the search ends
_LONGEST_STEP = 3.0  # in prior sds, so that one step cannot leap to another mode
_ROUNDING = 1e-8  # in log-likelihood; a smaller change may be rounding


def information_by_coefficient(problem: Problem, points: Array) -> Array:
    """What known states would say about each coefficient; never zero, so that it can give a scale."""
    diagonal = np.zeros(problem.layout.size + 1)
    for information in evaluate(problem, points).information():
        places, matrices = information.pooled(ridge=len(problem.ends) if problem.per_sequence else 1)
        diagonal[places] = np.diagonal(matrices, axis1=1, axis2=2)
    known = np.isfinite(diagonal) & (diagonal > 1e-200)
    return np.where(known, diagonal, 1)[:-1]


def gram_schmidt(rows: Array) -> Array:
    """Gram-Schmidt, as the unit lower triangle that makes the rows orthogonal. A dependent row is left as it is."""
    lower, left = np.eye(len(rows)), rows.copy()
    for k, row in enumerate(left):
        if row @ row <= 1e-24 * (rows[k] @ rows[k]):
            lower[k] = np.eye(len(rows))[k]
            continue
        shares = (left[k + 1 :] @ row / (row @ row))[:, None]
        left[k + 1 :] -= shares * row
        lower[k + 1 :] -= shares * lower[k]
    return lower


@dataclass(eq=False)
class EffectDesign:
    """How latent values act on the coefficients.

    A sequence's coefficients move only within the span of a few directions, so derivatives are taken along those.
    They are the `basis`: at right angles, and each about one sequence's standard error long.
    """

    problem: Problem
    terms: Sequence[LatentTerm]
    loadings: Array  # (effects of all terms, flat): what each adds
    information: Array  # by coefficient, for the average sequence
    penalty: OrderPenalty | None = None

    def __post_init__(self) -> None:
        self.pattern, loadings, information = SparsityPattern(self.terms), self.loadings, self.information
        scaled = loadings * np.sqrt(information)
        lengths = np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1e-300)
        triangle, order = linalg.qr((scaled / lengths).T, mode="r", pivoting=True)
        independent = np.sort(order[: (np.abs(np.diag(triangle)) > 1e-12).sum()])
        orthogonal = gram_schmidt(scaled[independent]) @ loadings[independent]
        units = 2.0 ** -np.round(np.log2(orthogonal**2 @ information) / 2)
        self.basis = orthogonal * units[:, None]
        self.in_basis = (loadings * information) @ self.basis.T / (self.basis**2 @ information)
        self.derivatives = Derivatives(self.problem, len(independent), self.penalty)


@dataclass(frozen=True, eq=False)
class InnerProblem:
    """The parameters at which the latent values are sought."""

    design: EffectDesign
    centre: Array  # the coefficients where all z are zero, (flat,) or (sequences, flat)
    root: Array  # of the effects' covariance, (effects, effects) over all terms
    active: Array | None = None  # (sequences, effects): which are latent, if not all

    @cached_property
    def jacobian(self) -> Array:
        """What each of a sequence's z adds to its coordinates in the basis."""
        jacobian = self.root.T @ self.design.in_basis
        return jacobian if self.active is None else self.active[:, :, None] * jacobian

    def coordinates(self, z: Array) -> Array:
        return (z[self.design.pattern.places][:, None, :] @ self.jacobian)[:, 0]

    def effects(self, z: Array) -> Array:
        """(sequences, effects)."""
        return z[self.design.pattern.places] @ self.root.T

    def at_effects(self, effects: Array) -> "JointDensity":
        """At the z that give these effects, (sequences, effects), as nearly as the root allows."""
        z, sds = np.zeros(self.design.pattern.size), np.linalg.norm(self.root, axis=1) + 1e-150
        z[self.design.pattern.places] = (effects / sds) @ np.linalg.pinv(self.root / sds[:, None], 1e-9).T
        return JointDensity(self, z)

    def adjoint(self, gradients: Array) -> Array:
        """Gradients in each sequence's coordinates, as one gradient in z."""
        return self.design.pattern.collect(self.jacobian @ gradients[:, :, None])

    def in_z(self, curvatures: Array) -> Array:
        """Each sequence's second derivatives in its coordinates, as those in its z."""
        return self.jacobian @ curvatures @ self.jacobian.swapaxes(-1, -2)

    def hessian(self, curvatures: Array) -> BlockArrowHessian:
        return BlockArrowHessian(self.design.pattern, self.in_z(curvatures))


class JointDensity:
    """The joint log-density of data and latent values at one z, by subproblem, and its derivatives."""

    def __init__(self, inner: InnerProblem, z: Array) -> None:
        self.inner, self.design, self.z = inner, inner.design, z
        basis, pattern = self.design.basis, self.design.pattern
        self.coefficients = inner.centre + inner.coordinates(z) @ basis
        self.log_likelihoods, self.gradients = self.design.derivatives.at(self.coefficients)
        self.basis_gradients = self.gradients @ basis.T
        self.score = inner.adjoint(self.basis_gradients) - z  # the gradient in z, which is 0 at a mode
        of_data = np.bincount(pattern.subproblem_of_sequence, self.log_likelihoods)
        self.log_densities: Array = of_data - np.bincount(pattern.subproblem_of_value, z * z) / 2

    @property
    def is_possible(self) -> bool:
        return bool(np.isfinite(self.log_densities).all())

    @cached_property
    def cross(self) -> Array:
        """Minus the mixed second derivatives of the log-likelihoods, (sequences, basis, flat)."""
        return self.design.derivatives.second(self.coefficients, self.design.basis)

    @cached_property
    def curvatures(self) -> Array:
        """Minus their Hessians, (sequences, basis, basis)."""
        matrices = self.cross @ self.design.basis.T
        return (matrices + matrices.swapaxes(1, 2)) / 2

    @cached_property
    def hessian(self) -> BlockArrowHessian:
        return self.inner.hessian(self.curvatures)

    @property
    def log_integral(self) -> float:
        """The Laplace approximation, if this is the mode."""
        if not self.is_possible:
            return -np.inf
        return float(self.log_densities.sum()) - self.hessian.log_determinant / 2

    @property
    def effects(self) -> Array:
        return self.inner.effects(self.z)


def conditional_mode(
    start: JointDensity, tolerance: float = EXACT, hessian: BlockArrowHessian | None = None
) -> JointDensity:
    """The nearest mode. `hessian` is one from nearby, which is kept for as long as it serves."""
    return newton(start, tolerance, hessian, _MOST_STEPS)[0]


def newton(
    point: JointDensity, tolerance: float, hessian: BlockArrowHessian | None, steps: int, refresh: bool = True
) -> tuple[JointDensity, Array]:
    """Damped Newton steps, of a length for each subproblem. Also returns each one's last squared Newton decrement."""
    subproblem = point.design.pattern.subproblem_of_value
    firsts = np.flatnonzero(np.diff(subproblem, prepend=-1))
    lengths, sizes, before = np.ones(len(firsts)), np.zeros(len(firsts)), np.full(len(firsts), np.inf)
    if not np.isfinite(point.log_densities).any():
        return point, sizes
    is_fresh, hessian = hessian is None, hessian or point.hessian
    for _ in range(steps):
        step, sizes = _newton_step(point, hessian)
        is_slow = (sizes > tolerance) & (sizes > _SLOW * before) & (lengths > _STUCK)
        if refresh and not is_fresh and is_slow.any():
            hessian, is_fresh = point.hessian, True
            step, sizes = _newton_step(point, hessian)
        is_noise = (sizes < _ROUNDING) & (sizes > _SLOW * before) & is_fresh
        going = (sizes > tolerance) & (lengths > _STUCK) & ~is_noise
        if not going.any():
            break
        taken = going * lengths / np.maximum(np.maximum.reduceat(np.abs(step), firsts) / _LONGEST_STEP, 1)
        trial = JointDensity(point.inner, point.z + taken[subproblem] * step)
        slack = np.where(sizes < 1e-6, 1e-4, _ROUNDING)
        worse = going & ~(trial.log_densities >= point.log_densities - slack)
        lengths, before = np.where(worse, lengths / 4, np.minimum(2 * lengths, 1) * ~is_noise), sizes
        if (worse != going).any():
            z = np.where(worse[subproblem], point.z, trial.z)
            point, is_fresh = JointDensity(point.inner, z) if worse.any() else trial, False
    return point, sizes


def _newton_step(point: JointDensity, hessian: BlockArrowHessian) -> tuple[Array, Array]:
    step = hessian.solve(point.score)
    return step, np.bincount(point.design.pattern.subproblem_of_value, step * point.score)
