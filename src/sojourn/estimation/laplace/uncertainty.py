"""Standard errors and intervals from the curvature of the marginal likelihood.

What rests on the spread between groups is known only as well as their number allows. So intervals use
Student's t and chi-square, which are exact for a balanced one-way design, in place of the Normal.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.estimation.laplace.reparameterisation import Reparameterisation
from sojourn.estimation.uncertainty.scales import Quantity
from sojourn.estimation.uncertainty.standard_errors import (
    CALL_COST,
    FLAT,
    Linearised,
    Uncertainty,
    expected_trials,
)
from sojourn.kernels.threads import in_parallel
from sojourn.model.likelihood.e_step import EStep
from sojourn.model.parameters.block import Block
from sojourn.model.random_effects.modes import EXACT
from sojourn.model.spec.layout import Parameters

_DRAWS = 1000
_PASSES = 10  # over the data, that the modes and the gradient take for each effect, as measured
_PERFECT = 1 - 1e-5  # a correlation on the edge of its range
_STEP = 4e-3  # on the chart, so in standard errors
_UNDETERMINED = 1e-3  # of the curvature that the chart expects


@dataclass(frozen=True)
class MarginalUncertainty(Uncertainty):
    """Its coefficients are a point on the chart, followed by changes to the bends of smooths."""

    chart: Reparameterisation
    effect_errors: dict[str, Array]  # (groups, effects) by grouping column
    vanished: Parameters  # by the key of each block of sds or correlations, which entries are on the edge

    def flat(self, coefficients: Array) -> Array:
        chart, latent = self.chart, self.chart.latent
        flat = chart.spreads.write(*chart.locate(coefficients[..., : chart.size]))
        flat[..., latent.bends] = latent.bends_of(chart.origin.mode.effects) + coefficients[..., chart.size :]
        return flat

    @cached_property
    def _flat_moves(self) -> Array:
        return self.flat(self.axes) - self.flat(self.coefficients)

    def log_likelihood(self, coefficients: Array) -> tuple[float, Array]:
        chart, gradient = self.chart, np.zeros(len(coefficients))
        point = coefficients[: chart.size]
        marginal = chart.origin.moved(*chart.locate(point))
        is_possible = np.isfinite(marginal.value)
        gradient[: chart.size] = (
            chart.gradient(point, marginal) * (point >= chart.lower) if is_possible else np.nan
        )
        return marginal.value, gradient

    def basis(self, coefficients: Array) -> Array:
        return np.eye(self.chart.size, len(coefficients))

    @property
    def pass_cost(self) -> float:
        return _PASSES * (len(self.chart.latent.loadings) + 1) * (super().pass_cost + CALL_COST)

    @cached_property
    def vanishing(self) -> list[Block]:
        """None, as the chart mixes their coefficients with the rest."""
        return []

    def is_pooled(self, block: Block) -> bool:
        return not self.chart.latent.loadings[:, block.index[block.free]].any()

    def linearise(self, quantity: Quantity) -> Linearised:
        near = super().linearise(quantity)
        return near._replace(on_edge=self.vanished.get(quantity.block.key, near.on_edge))

    def own_intervals(self, level: float) -> dict[str, tuple[Array, Array]]:
        bounds = self._sd_intervals(level)
        for block, effects in self.chart.spreads.correlated:
            bounds[block.key] = self._correlation_interval(block, effects, level)
        return bounds

    def _correlation_interval(self, block: Block, effects: Array, level: float) -> tuple[Array, Array]:
        """Quantiles over draws on the chart. Near ±1 a correlation is no straight function of it."""
        freedom = max(self.chart.spreads.groups[effects[0]] - 1, 1)
        widening = special.stdtrit(freedom, 0.5 + level / 2) / special.ndtri(0.5 + level / 2)
        draws = np.random.default_rng(0).standard_normal((_DRAWS, len(self.axes))) @ self.axes * widening
        values = block.natural(self.tensors(np.concatenate([draws, -draws]))[block.key])
        estimate = block.natural(self.tensors(self.coefficients)[block.key])
        low, high = np.quantile(values, [0.5 - level / 2, 0.5 + level / 2], axis=0)
        return np.minimum(low, estimate), np.maximum(high, estimate)

    @cached_property
    def _given_effects(self) -> "MarginalUncertainty":
        chart = self.chart
        count, bends = len(chart.axes), len(chart.latent.bends)
        axes = np.zeros((count + bends, len(self.coefficients)))
        axes[:count, :count], axes[count:] = chart.axes_given_effects, self.axes[len(self.axes) - bends :]
        return replace(self, axes=axes, flat_axes=np.zeros(len(axes), bool))

    def widening(self, quantity: Quantity, errors: Array, level: float) -> Array | float:
        """Satterthwaite's t over the Normal quantile, times the correction of a variance by maximum likelihood."""
        layout, parts = self.problem.layout, [part for part in self.chart.latent.parts if part.column]
        if not parts:
            return 1.0
        block, known = quantity.block, self._given_effects.linearise(quantity).errors
        acting = [
            p
            for p in parts
            if layout.random.groupings[str(p.column)].loadings[:, block.index[block.free]].any()
        ]
        freedom = max(min((p.groups for p in acting), default=max(p.groups for p in parts)) - 1, 1)
        with np.errstate(all="ignore"):
            between = np.clip(np.nan_to_num(1 - (known / errors) ** 2), 1e-3, 1)
        quantile = special.stdtrit(freedom / between**2, 0.5 + level / 2)
        return np.sqrt(1 + between / freedom) * quantile / special.ndtri(0.5 + level / 2)

    def _sd_intervals(self, level: float) -> dict[str, tuple[Array, Array]]:
        """An sd's square plus that of a group's noise is taken to be a scaled chi-square."""
        chart, spreads, layout = self.chart, self.chart.spreads, self.problem.layout
        values, errors = layout.parameters(self.tensors(self.coefficients)), self.standard_errors()
        bounds = {}
        noise = np.linalg.norm(chart.latent.mixing * chart.noise, axis=1)
        effect_at = np.zeros(layout.size + 1, int)
        effect_at[spreads.sd_place[::-1]] = np.arange(len(spreads.sd_place))[::-1]
        for key, block in layout.random.spreads.items():
            if block.like:
                effects, free = effect_at[block.index].reshape(block.shape), block.free.reshape(block.shape)
                groups = (
                    np.full(block.shape, 1e3) if key in layout.random.smooth_keys else spreads.groups[effects]
                )
                at_zero = np.maximum(spreads.groups[effects], 3) * self.vanished[key]
                low, high = _sd_interval(values[key], errors[key], noise[effects], groups, at_zero, level)
                fixed = np.nan_to_num(block.constraints[key])
                bounds[key] = np.where(free, low, fixed), np.where(free, high, fixed)
        return bounds


def _sd_interval(
    sd: Array, error: Array, noise: Array, most: Array, at_zero: Array, level: float
) -> tuple[Array, Array]:
    """`most` bounds the degrees of freedom. `at_zero` gives them where the estimate is 0, and is 0 elsewhere."""
    total = sd**2 + noise**2
    with np.errstate(all="ignore"):
        freedom = np.where(
            at_zero > 0, at_zero, np.clip(np.nan_to_num((total / (sd * error)) ** 2 / 2), 2, most)
        )
    low, high = (
        np.sqrt(np.maximum(total * freedom / special.chdtri(freedom - 1, tail) - noise**2, 0))
        for tail in (0.5 - level / 2, 0.5 + level / 2)
    )
    low = np.where(at_zero > 0, 0, np.minimum(low, sd))
    return low, np.where(np.isinf(error), np.inf, np.maximum(high, sd))


def _slopes_along(chart: Reparameterisation, coordinate: int) -> tuple[Array, Array]:
    """The derivatives of the gradient and of the effects in one coordinate of the chart."""
    ends = []
    for length in (_STEP, max(-_STEP, chart.lower[coordinate])):
        point = np.eye(chart.size)[coordinate] * length
        with np.errstate(all="ignore"):
            marginal = chart.origin.moved(*chart.locate(point), EXACT)
            ends.append((length, chart.gradient(point, marginal), marginal.mode.effects))
    span, gradient, effects = (up - down for up, down in zip(*ends, strict=True))
    return np.nan_to_num(gradient / span), effects / span


def marginal_uncertainty(chart: Reparameterisation, evaluation: EStep) -> MarginalUncertainty:
    """An sd that is estimated at zero is held there. `evaluation` is at the estimate."""
    latent, spreads, mode = chart.latent, chart.spreads, chart.origin.mode
    free = np.setdiff1d(np.arange(chart.size), chart.of_sds.start + np.flatnonzero(chart.at_zero))
    chart.axes, chart.origin.value  # noqa: B018  (computed once, before the threads need them)
    with evaluation.problem.threads():
        slopes = in_parallel(lambda coordinate: _slopes_along(chart, coordinate), free)
    hessian = np.reshape([gradient for gradient, _ in slopes], (len(free), chart.size))[:, free]
    values, vectors = np.linalg.eigh(-(hessian + hessian.T) / 2)
    flat = values < _UNDETERMINED
    steps = (vectors / np.sqrt(np.where(flat, FLAT, values))).T
    # How the effects follow each axis, and how uncertain they are with the parameters known.
    following = np.tensordot(
        steps * ~flat[:, None], np.reshape([e for _, e in slopes], (len(free), *mode.effects.shape)), 1
    )
    covariances = mode.setting.root @ chart.origin.arrow.covariances @ mode.setting.root.T
    errors = np.sqrt(covariances.diagonal(axis1=1, axis2=2) + (following**2).sum(axis=0))
    variances, shapes = np.linalg.eigh(covariances[0, latent.of_bends, latent.of_bends])
    axes = np.zeros((len(free) + len(variances), chart.size + len(variances)))
    axes[: len(free), free], axes[: len(free), chart.size :] = steps, latent.bends_of(following)
    axes[len(free) :, chart.size :] = (shapes * np.sqrt(np.maximum(variances, 0))).T * latent.bend_scales
    at_zero = spreads.sd_place[spreads.leaders[chart.at_zero]]
    vanished = {
        key: np.isin(block.index, at_zero).reshape(block.shape)
        for key, block in latent.structure.spreads.items()
    }
    for block, effects in spreads.correlated:
        # Far from the data, as at the year 0, an intercept and its slope always seem perfectly correlated.
        rows = (latent.centring @ mode.setting.root)[effects]
        rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-150)
        is_perfect = (np.abs(rows @ rows.T) > _PERFECT) & block.free[..., 0]
        vanished[block.key] = is_perfect | is_perfect.T
    return MarginalUncertainty(
        evaluation.problem,
        np.zeros(axes.shape[1]),
        axes,
        np.append(flat, np.zeros(len(variances), bool)),
        expected_trials(evaluation),
        chart,
        latent.by_group(errors),
        vanished,
        idle=np.zeros(axes.shape[1], bool),
    )
