"""The inner problem of Laplace's approximation: the most probable random effects at given parameters.

Effects are `root @ z` for standard Normal z, so an sd of zero is an ordinary point. Each sequence's
coefficients move only within the span of a few directions, the `basis`, and derivatives are taken along those.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from sojourn.arrays import Array
from sojourn.model.likelihood.e_step import evaluate
from sojourn.model.likelihood.problem import Problem
from sojourn.model.random_effects.block_arrow import BlockArrowHessian, Part, Pattern
from sojourn.model.random_effects.derivatives import Derivatives
from sojourn.model.random_effects.order import OrderPenalty

EXACT = 1e-14  # the squared length of a Newton step that counts as none, in posterior sds
_MOST_STEPS = 80
_SLOW = 0.3  # a curvature is stale if a squared step is more than this share of the one before
_STUCK = 1e-4  # of a Newton step
_LONGEST_STEP = 3.0  # in prior sds
_ROUNDING = 1e-8  # in log-likelihood


def information_by_coefficient(problem: Problem, points: Array) -> Array:
    """What known states would say about each coefficient; never zero, so that it can give a scale."""
    diagonal = np.zeros(problem.layout.size + 1)
    for information in evaluate(problem, points).information():
        places, matrices = information.pooled(ridge=len(problem.ends) if problem.per_sequence else 1)
        diagonal[places] = np.diagonal(matrices, axis1=1, axis2=2)
    known = np.isfinite(diagonal) & (diagonal > 1e-200)
    return np.where(known, diagonal, 1)[:-1]


def unmixing(rows: Array) -> Array:
    """The unit lower triangle that takes from each row what the rows before it explain, unless that is all of it."""
    lower, left = np.eye(len(rows)), rows.copy()
    for k, row in enumerate(left):
        if row @ row <= 1e-24 * (rows[k] @ rows[k]):
            lower[k] = np.eye(len(rows))[k]
            continue
        shares = (left[k + 1 :] @ row / (row @ row))[:, None]
        left[k + 1 :] -= shares * row
        lower[k + 1 :] -= shares * lower[k]
    return lower


class Space:
    """The latent values of some parts. `loadings`, (effects of all parts, flat), is what each effect adds."""

    def __init__(
        self,
        problem: Problem,
        parts: Sequence[Part],
        loadings: Array,
        information: Array,
        penalty: OrderPenalty | None = None,
    ) -> None:
        """`information` is by coefficient, for all sequences together."""
        self.problem, self.pattern, self.loadings = problem, Pattern(parts), loadings
        self.information = information / len(parts[0].of_sequence)
        scaled = loadings * np.sqrt(self.information)
        lengths = np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1e-300)
        triangle, order = linalg.qr((scaled / lengths).T, mode="r", pivoting=True)
        chosen = np.sort(order[: (np.abs(np.diag(triangle)) > 1e-12).sum()])
        apart = unmixing(scaled[chosen]) @ loadings[chosen]
        units = 2.0 ** -np.round(np.log2(apart**2 @ self.information) / 2)
        self.basis = apart * units[:, None]  # at right angles, each about one sequence's standard error long
        self.in_basis = (loadings * self.information) @ self.basis.T / (self.basis**2 @ self.information)
        self.derivatives = Derivatives(problem, len(chosen), penalty)


@dataclass(frozen=True, eq=False)
class Setting:
    """The parameters, at which the latent values are sought."""

    space: Space
    centre: Array  # the coefficients where all z are zero, (flat,) or (sequences, flat)
    root: Array  # (effects, effects) over all parts
    active: Array | None = None  # (sequences, effects): which are latent, if not all

    @cached_property
    def reach(self) -> Array:
        """What each of a sequence's z adds to its coordinates in the basis."""
        reach = self.root.T @ self.space.in_basis
        return reach if self.active is None else self.active[:, :, None] * reach

    def coordinates(self, z: Array) -> Array:
        return (z[self.space.pattern.places][:, None, :] @ self.reach)[:, 0]

    def pull(self, slopes: Array) -> Array:
        """Derivatives in each sequence's coordinates, as derivatives in z."""
        return self.space.pattern.collect(self.reach @ slopes[:, :, None])

    def in_z(self, curvatures: Array) -> Array:
        """Each sequence's second derivatives in its coordinates, as those in its z."""
        return self.reach @ curvatures @ self.reach.swapaxes(-1, -2)

    def arrow(self, curvatures: Array) -> BlockArrowHessian:
        return BlockArrowHessian(self.space.pattern, self.in_z(curvatures))


def standard_values(pattern: Pattern, root: Array, effects: Array) -> Array:
    """The z that give these effects, (sequences, effects), as nearly as the root allows."""
    z, sds = np.zeros(pattern.size), np.linalg.norm(root, axis=1) + 1e-150
    z[pattern.places] = (effects / sds) @ np.linalg.pinv(root / sds[:, None], 1e-9).T
    return z


class Point:
    """The joint log-density of data and latent values at one z."""

    def __init__(self, setting: Setting, z: Array) -> None:
        self.setting, self.z, space = setting, z, setting.space
        self.coefficients = setting.centre + setting.coordinates(z) @ space.basis
        self.log_likelihoods, self.gradients = space.derivatives.at(self.coefficients)
        self.slopes = self.gradients @ space.basis.T
        self.residual = setting.pull(self.slopes) - z
        pattern = space.pattern
        priors = np.bincount(pattern.unit, z * z) / 2
        self.heights: Array = np.bincount(pattern.unit_of_sequence, self.log_likelihoods) - priors

    @cached_property
    def cross(self) -> Array:
        """Minus the second derivatives, (sequences, basis, flat)."""
        return self.setting.space.derivatives.second(self.coefficients, self.setting.space.basis)

    @cached_property
    def curvatures(self) -> Array:
        matrices = self.cross @ self.setting.space.basis.T
        return (matrices + matrices.swapaxes(1, 2)) / 2

    @cached_property
    def arrow(self) -> BlockArrowHessian:
        return self.setting.arrow(self.curvatures)

    @property
    def log_integral(self) -> float:
        """Laplace's approximation, if this is the mode."""
        height = float(self.heights.sum())
        return height - self.arrow.log_determinant / 2 if np.isfinite(height) else -np.inf

    @property
    def effects(self) -> Array:
        """(sequences, effects)."""
        return self.z[self.setting.space.pattern.places] @ self.setting.root.T


def climb(point: Point, tolerance: float = EXACT, arrow: BlockArrowHessian | None = None) -> Point:
    """The mode above a point. `arrow` is a curvature from nearby, which is kept for as long as it serves."""
    return climb_for(point, tolerance, arrow, _MOST_STEPS)[0]


def climb_for(
    point: Point, tolerance: float, arrow: BlockArrowHessian | None, steps: int, refresh: bool = True
) -> tuple[Point, Array]:
    """Newton's method, with a step length for each unit. Also returns the squared length of each one's last step."""
    unit = point.setting.space.pattern.unit
    firsts = np.flatnonzero(np.diff(unit, prepend=-1))
    lengths, sizes, before = np.ones(len(firsts)), np.zeros(len(firsts)), np.full(len(firsts), np.inf)
    if not np.isfinite(point.heights).any():
        return point, sizes
    is_fresh, arrow = arrow is None, arrow or point.arrow
    for _ in range(steps):
        step, sizes = _newton_step(point, arrow)
        is_slow = (sizes > tolerance) & (sizes > _SLOW * before) & (lengths > _STUCK)
        if refresh and not is_fresh and is_slow.any():
            arrow, is_fresh = point.arrow, True
            step, sizes = _newton_step(point, arrow)
        is_noise = (sizes < _ROUNDING) & (sizes > _SLOW * before) & is_fresh
        going = (sizes > tolerance) & (lengths > _STUCK) & ~is_noise
        if not going.any():
            break
        taken = going * lengths / np.maximum(np.maximum.reduceat(np.abs(step), firsts) / _LONGEST_STEP, 1)
        trial = Point(point.setting, point.z + taken[unit] * step)
        worse = going & ~(trial.heights >= point.heights - np.where(sizes < 1e-6, 1e-4, _ROUNDING))
        lengths, before = np.where(worse, lengths / 4, np.minimum(2 * lengths, 1) * ~is_noise), sizes
        if (worse != going).any():
            point = Point(point.setting, np.where(worse[unit], point.z, trial.z)) if worse.any() else trial
            is_fresh = False
    return point, sizes


def _newton_step(point: Point, arrow: BlockArrowHessian) -> tuple[Array, Array]:
    step = arrow.solve(point.residual)
    return step, np.bincount(point.setting.space.pattern.unit, step * point.residual)
