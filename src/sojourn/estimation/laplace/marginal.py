"""Laplace's approximation of the marginal likelihood of a fit's data, with its gradient."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from sojourn.arrays import Array
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameters.variance_components import triangular
from sojourn.model.random_effects.block_arrow import BlockArrowHessian, Part
from sojourn.model.random_effects.modes import Point, Setting, Space, climb, unmixing
from sojourn.model.random_effects.shifts import loadings
from sojourn.model.spec.groups import membership
from sojourn.model.spec.layout import Tensors

CLOSE = 1e-8  # as `modes.EXACT`. The rest of the way is allowed for to first order.


class Latent:
    """What a fit integrates out: each grouping's effects, and then the bends of smooths."""

    def __init__(self, problem: Problem) -> None:
        layout = problem.layout
        self.problem, self.structure = problem, layout.random
        self.parts = [
            Part(column, grouping.size, membership(problem.steps, column).of_sequence)
            for column, grouping in self.structure.groupings.items()
        ]
        rows = [loadings(problem, grouping) for grouping in self.structure.groupings.values()]
        self.bends = self.structure.penalties.places
        self.fixed = np.setdiff1d(np.arange(self.structure.first), self.bends)  # what is maximised over
        self.bend_scales = self._column_scales()[self.bends]
        if len(self.bends):
            everyone = np.zeros(len(problem.ends) if problem.per_sequence else 1, int)
            self.parts.append(Part(None, len(self.bends), everyone))
            # A bend leaves the intercept alone, and so the curve's mean over the data.
            rows.append(np.eye(layout.size)[self.bends] * self.bend_scales[:, None])
        self.loadings = np.concatenate(rows)
        self.of_bends = slice(len(self.loadings) - len(self.bends), None)  # among the effects
        starts = np.cumsum([0, *map(len, rows)])
        self.correlated = [
            (self.structure.spreads[key], effects + start)
            for grouping, start in zip(self.structure.groupings.values(), starts, strict=False)
            for key, effects in grouping.correlated.items()
        ]
        self.sets = [
            replace(item, effects=item.effects + start)
            for grouping, start in zip(self.structure.groupings.values(), starts, strict=False)
            for item in grouping.sets
        ]
        # Correlated effects are mixing @ centred ones, whose intercepts hold at the mean of the covariates.
        self.mixing = np.eye(len(self.loadings))
        for effects in (item.effects for item in self.sets):
            self.mixing[np.ix_(effects, effects)] = unmixing(self.loadings[effects]).T
        self.centring = linalg.solve_triangular(self.mixing, np.eye(len(self.mixing)))

    def _column_scales(self) -> Array:
        scales = np.ones(self.problem.layout.size + 1)
        for predictor in self.problem.predictors.values():
            scales[predictor.block.index[..., 1:]] = np.where(
                np.isfinite(predictor.scale), predictor.scale, 0
            )
        return scales

    def root(self, tensors: Tensors) -> Array:
        """A root of all effects' covariance, which is triangular for the centred effects."""
        root, start = np.zeros((len(self.loadings),) * 2), 0
        for grouping in self.structure.groupings.values():
            own = slice(start, start := start + grouping.size)
            root[own, own] = grouping.root(tensors)
        root[self.of_bends, self.of_bends] = np.diag(self.structure.penalties.sds(tensors))
        for item in self.sets:
            cells = np.ix_(item.effects, item.effects)
            root[cells] = self.mixing[cells] @ triangular(self.centring[cells] @ root[cells])
        return root

    def bends_of(self, effects: Array) -> Array:
        """Effects, (..., sequences, effects), as the problem's coefficients of the bends."""
        return effects[..., 0, self.of_bends] * self.bend_scales

    def by_grouping(self, effects: Array) -> dict[str, Array]:
        """Effects, (sequences, effects), split by grouping column."""
        pieces = np.split(effects, np.cumsum([part.size for part in self.parts]), axis=1)
        return {part.column: piece for part, piece in zip(self.parts, pieces, strict=False) if part.column}

    def by_group(self, effects: Array) -> dict[str, Array]:
        """As `by_grouping`, with a row for each group."""
        pairs = zip(self.parts, self.by_grouping(effects).items(), strict=False)
        return {c: piece[np.unique(part.of_sequence, return_index=True)[1]] for part, (c, piece) in pairs}

    def space(self, information: Array) -> Space:
        return Space(self.problem, self.parts, self.loadings, information)


@dataclass(frozen=True, eq=False)
class Marginal:
    """At the parameters of `mode.setting`. The Jacobian of the responses is left out.

    Where two of a group's states all but coincide, the curvature at its mode swings with the slightest change of
    the parameters, and Laplace's approximation has a spike that the likelihood has not. The curvature of such
    sequences is `held` at a fixed matrix; for the others, `held` is NaN.
    """

    mode: Point
    held: Array | None = None

    def moved(self, centre: Array, root: Array, tolerance: float = CLOSE) -> "Marginal":
        """At other parameters, starting where a quadratic round this mode would have its maximum."""
        old, setting = self.mode, Setting(self.mode.setting.space, centre, root)
        arrow, here = setting.arrow(self.curvatures), old.setting.coordinates(old.z)
        slopes = (
            old.slopes
            + (self.curvatures @ here[:, :, None])[:, :, 0]
            - old.cross @ (centre - old.setting.centre)
        )
        return Marginal(climb(Point(setting, arrow.solve(setting.pull(slopes))), tolerance, arrow), self.held)

    @cached_property
    def is_held(self) -> Array:
        return np.zeros(len(self.mode.slopes), bool) if self.held is None else ~np.isnan(self.held[:, 0, 0])

    def holding(self, sequences: Array) -> "Marginal":
        """With the curvature of these sequences held too, less any direction in which it is negative."""
        values, vectors = np.linalg.eigh(self.curvatures)
        positive = (vectors * np.maximum(values, 0)[:, None, :]) @ vectors.swapaxes(1, 2)
        return Marginal(self.mode, np.where((sequences | self.is_held)[:, None, None], positive, np.nan))

    @cached_property
    def curvatures(self) -> Array:
        own = self.mode.curvatures
        return own if self.held is None else np.where(np.isnan(self.held), own, self.held)

    @cached_property
    def arrow(self) -> BlockArrowHessian:
        return self.mode.arrow if self.held is None else self.mode.setting.arrow(self.curvatures)

    @cached_property
    def _tilt(self) -> Array:
        """The derivative of minus half the log-determinant in each sequence's coefficients."""
        mode, setting = self.mode, self.mode.setting
        variances, axes = np.linalg.eigh(setting.reach.T @ self.arrow.covariances @ setting.reach)
        axes = (axes * np.sqrt(np.maximum(variances, 0))[:, None, :]).swapaxes(1, 2) @ setting.space.basis
        third = setting.space.derivatives.third(mode.coefficients, mode.gradients, axes)
        return third * ~self.is_held[:, None] / 2

    @cached_property
    def _response(self) -> Array:
        """How the value depends on the condition that defines the mode: the adjoint of implicit differentiation."""
        setting = self.mode.setting
        return self.mode.arrow.solve(setting.pull(self._tilt @ setting.space.basis.T) + self.mode.residual)

    @cached_property
    def sway(self) -> Array:
        """What the log-determinant adds to each sequence's gradient in the flat vector, as the mode follows."""
        drift = self.mode.setting.coordinates(self._response)
        return self._tilt - (drift[:, None, :] @ self.mode.cross)[:, 0]

    def erratic(self, axes: Array, caution: float = 1.0) -> Array:
        """The sequences that should be held and are not, given moves of one standard error each."""
        sway, flattest = np.linalg.norm(self.sway @ axes.T, axis=1), self.mode.arrow.flattest
        # A sway of a few hundredths is usual, and so is a curvature of 1 or more.
        return ((caution * sway > np.minimum(flattest, 2)) | (flattest < 0.1 * caution)) & ~self.is_held

    @cached_property
    def value(self) -> float:
        mode = self.mode
        if not np.isfinite(mode.heights).all():
            return -np.inf
        rest = (self._response - mode.arrow.solve(mode.residual) / 2) @ mode.residual
        return float(mode.heights.sum() - self.arrow.log_determinant / 2 + np.clip(rest, -0.01, 0.01))

    @cached_property
    def gradient(self) -> tuple[Array, Array]:
        """In the flat vector, and in the root."""
        mode, setting = self.mode, self.mode.setting
        space, places, by_sequence = setting.space, setting.space.pattern.places, mode.gradients + self.sway
        by_reach = (
            mode.z[places].T @ (by_sequence @ space.basis.T)
            + self._response[places].T @ mode.slopes
            - (self.arrow.covariances @ setting.reach @ self.curvatures).sum(axis=0)
        )
        return by_sequence.sum(axis=0), space.in_basis @ by_reach.T

    def following(self, directions: Array) -> tuple[Array, Array]:
        """For moves of the coefficients, (directions, flat): the pull on the mode, and how far it follows."""
        mode = self.mode
        pulls = np.column_stack([mode.setting.pull(-mode.cross @ direction) for direction in directions])
        return pulls, mode.arrow.solve(pulls)

    def information(self, directions: Array) -> tuple[Array, Array]:
        """About moves of the coefficients: if the effects were known, and as they are estimated too."""
        mode = self.mode
        known = (
            mode.setting.space.derivatives.second(mode.coefficients, directions).sum(axis=0) @ directions.T
        )
        known = (known + known.T) / 2
        pulls, moves = self.following(directions)
        return known, known - pulls.T @ moves
