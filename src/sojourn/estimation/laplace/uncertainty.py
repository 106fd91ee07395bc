"""Standard errors and intervals from the curvature of the marginal likelihood.

What rests on the spread between groups is known only as well as their number allows. So intervals use
Student's t (Satterthwaite, 1946) and chi-square, which are exact for a balanced one-way design.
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
from sojourn.model.parameters.variance_components import Correlations
from sojourn.model.random_effects.inner_problem import EXACT
from sojourn.model.spec.layout import Parameters

_DRAWS = 1000  # and as many mirror images, which leaves 50 in each tail of a 95% interval
_PASSES = 10  # over the data, that the modes and the gradient take for each effect, as measured
_PERFECT = 1 - 1e-5  # a correlation on the edge of its range
_STEP = 4e-3  # in standard errors; long for a difference, as the gradient is itself made of differences
_UNDETERMINED = 1e-3  # of the curvature that the reparameterisation expects, which is 1


@dataclass(frozen=True)
class MarginalUncertainty(Uncertainty):
    """Its coefficients are a point in the `coordinates`, followed by changes to the penalised coefficients."""

    coordinates: Reparameterisation
    effect_variances: Array  # (sequences, effects): what uncertain parameters add to the conditional ones
    on_edge: Parameters  # by the key of each block of sds or correlations, which entries are on the edge

    def flat(self, coefficients: Array) -> Array:
        coordinates, latent = self.coordinates, self.coordinates.latent
        point, changes = np.split(coefficients, [coordinates.size], axis=-1)
        flat = latent.flat(*coordinates.locate(point), coordinates.origin.mode.effects)
        flat[..., latent.penalised] += changes
        return flat

    def log_likelihood(self, coefficients: Array) -> tuple[float, Array]:
        point, changes = np.split(coefficients, [self.coordinates.size])
        here = self.coordinates.evaluate(point, self.coordinates.origin)
        return here.value, np.append(here.gradient * (point >= self.coordinates.lower), 0 * changes)

    def basis(self, coefficients: Array) -> Array:
        return np.eye(self.coordinates.size, len(coefficients))

    @property
    def pass_cost(self) -> float:
        return _PASSES * (len(self.coordinates.latent.loadings) + 1) * (super().pass_cost + CALL_COST)

    @cached_property
    def vanishing(self) -> list[Block]:
        """None, as the reparameterisation mixes their coefficients with the rest."""
        return []

    def is_pooled(self, block: Block) -> bool:
        return not self.coordinates.latent.loadings[:, block.index[block.free]].any()

    def linearise(self, quantity: Quantity) -> Linearised:
        near = super().linearise(quantity)
        return near._replace(on_edge=self.on_edge.get(quantity.block.key, near.on_edge))

    def own_intervals(self, level: float) -> dict[str, tuple[Array, Array]]:
        bounds = self._sd_intervals(level)
        for block, effects in self.coordinates.latent.correlated:
            bounds[block.key] = self._correlation_interval(block, effects, level)
        return bounds

    def _correlation_interval(self, block: Block, effects: Array, level: float) -> tuple[Array, Array]:
        """Quantiles over draws of the coordinates. Near ±1 a correlation is no linear function of them."""
        freedom = max(self.coordinates.latent.groups[effects[0]] - 1, 1)
        widening = special.stdtrit(freedom, 0.5 + level / 2) / special.ndtri(0.5 + level / 2)
        draws = np.random.default_rng(0).standard_normal((_DRAWS, len(self.axes))) @ self.axes * widening
        values = block.natural(self.tensors(np.concatenate([draws, -draws]))[block.key])
        estimate = block.natural(self.tensors(self.coefficients)[block.key])
        low, high = np.quantile(values, [0.5 - level / 2, 0.5 + level / 2], axis=0)
        return np.minimum(low, estimate), np.maximum(high, estimate)

    @cached_property
    def _given_effects(self) -> "MarginalUncertainty":
        given, penalised = self.coordinates.axes_given_effects, len(self.coordinates.latent.penalised)
        of_fixed = np.pad(given, [(0, 0), (0, len(self.coefficients) - len(given))])
        axes = np.vstack([of_fixed, self.axes[len(self.axes) - penalised :]])
        return replace(self, axes=axes, flat_axes=np.zeros(len(axes), bool))

    def widening(self, quantity: Quantity, errors: Array, level: float) -> Array | float:
        """Satterthwaite's t over the Normal quantile, times the correction of a variance by maximum likelihood."""
        latent, block = self.coordinates.latent, quantity.block
        groups = latent.groups[: latent.of_smooths.start]  # by effect
        if not len(groups):
            return 1.0
        acting = groups[latent.random.loadings[:, block.index[block.free]].any(axis=1)]
        freedom = max(acting.min(initial=groups.max()) - 1, 1)
        known = self._given_effects.linearise(quantity).errors
        with np.errstate(all="ignore"):
            between = np.clip(np.nan_to_num(1 - (known / errors) ** 2), 1e-3, 1)
        quantile = special.stdtrit(freedom / between**2, 0.5 + level / 2)
        return np.sqrt(1 + between / freedom) * quantile / special.ndtri(0.5 + level / 2)

    def _sd_intervals(self, level: float) -> dict[str, tuple[Array, Array]]:
        """An sd's square plus that of a group's noise is taken to be a scaled chi-square."""
        coordinates, latent, layout = self.coordinates, self.coordinates.latent, self.problem.layout
        values, errors = layout.parameters(self.tensors(self.coefficients)), self.standard_errors
        bounds = {}
        noise = np.linalg.norm(latent.mixing * coordinates.noise, axis=1)
        effect_at = np.zeros(layout.size + 1, int)
        effect_at[latent.sd_place[::-1]] = np.arange(len(latent.sd_place))[::-1]
        for key, block in layout.random.variance_components.items():
            if not isinstance(block, Correlations):
                effects, free = effect_at[block.index].reshape(block.shape), block.free.reshape(block.shape)
                groups = 1e3 if key in layout.random.smooth_keys else latent.groups[effects]
                at_zero = np.maximum(latent.groups[effects], 3) * self.on_edge[key]
                low, high = _sd_interval(values[key], errors[key], noise[effects], groups, at_zero, level)
                fixed = np.nan_to_num(block.constraints[key])
                bounds[key] = np.where(free, low, fixed), np.where(free, high, fixed)
        return bounds


def _sd_interval(
    sd: Array, error: Array, noise: Array, most: Array | float, at_zero: Array, level: float
) -> tuple[Array, Array]:
    """`most` bounds the degrees of freedom. `at_zero` gives them where the estimate is 0, and is 0 elsewhere."""
    total = sd**2 + noise**2
    with np.errstate(all="ignore"):
        freedom = np.clip(np.nan_to_num((total / (sd * error)) ** 2 / 2), 2, most)
    freedom = np.where(at_zero > 0, at_zero, freedom)
    low, high = (
        np.sqrt(np.maximum(total * freedom / special.chdtri(freedom - 1, tail) - noise**2, 0))
        for tail in (0.5 - level / 2, 0.5 + level / 2)
    )
    low = np.where(at_zero > 0, 0, np.minimum(low, sd))
    return low, np.where(np.isinf(error), np.inf, np.maximum(high, sd))


def _derivatives_along(coordinates: Reparameterisation, coordinate: int) -> tuple[Array, Array]:
    """The derivatives of the gradient and of the effects in one coordinate."""
    axis, back = np.eye(coordinates.size)[coordinate], min(_STEP, -coordinates.lower[coordinate])
    up, down = (coordinates.evaluate(length * axis, coordinates.origin, EXACT) for length in (_STEP, -back))
    effects = up.solution.mode.effects - down.solution.mode.effects
    return np.nan_to_num((up.gradient - down.gradient) / (_STEP + back)), effects / (_STEP + back)


def marginal_uncertainty(coordinates: Reparameterisation, e_step: EStep) -> MarginalUncertainty:
    """From differences of the gradient. An sd that is estimated at zero is held there. `e_step` is at the estimate."""
    latent, origin, size = coordinates.latent, coordinates.origin, coordinates.size
    free = np.setdiff1d(np.arange(size), coordinates.of_sds.start + np.flatnonzero(coordinates.at_zero))
    coordinates.axes, origin.log_likelihood  # noqa: B018  (computed once, before the threads need them)
    with e_step.problem.threads():
        derivatives = in_parallel(lambda coordinate: _derivatives_along(coordinates, coordinate), free)
    hessian = np.reshape([gradient for gradient, _ in derivatives], (len(free), size))[:, free]
    values, vectors = np.linalg.eigh(-(hessian + hessian.T) / 2)
    is_flat = values < _UNDETERMINED
    steps = (vectors / np.sqrt(np.where(is_flat, FLAT, values))).T

    # The effects follow each axis. Smooths also have axes of their own, for their uncertainty at known parameters.
    by_coordinate = np.reshape(
        [effects for _, effects in derivatives], (len(free), *origin.mode.effects.shape)
    )
    by_axis = np.tensordot(steps * ~is_flat[:, None], by_coordinate, 1)
    covariance = coordinates.root @ origin.hessian.covariances[0] @ coordinates.root.T
    variances, shapes = np.linalg.eigh(covariance[latent.of_smooths, latent.of_smooths])
    axes = np.zeros((len(free) + len(variances), size + len(variances)))
    axes[: len(free), free], axes[: len(free), size:] = steps, latent.smooths(by_axis)
    axes[len(free) :, size:] = (shapes * np.sqrt(np.maximum(variances, 0))).T * latent.smooth_scales
    return MarginalUncertainty(
        e_step.problem,
        np.zeros(axes.shape[1]),
        axes,
        np.append(is_flat, np.zeros(len(variances), bool)),
        expected_trials(e_step),
        coordinates,
        (by_axis**2).sum(axis=0),
        _on_edge(coordinates),
        idle=np.zeros(axes.shape[1], bool),
    )


def _on_edge(coordinates: Reparameterisation) -> Parameters:
    """The sds of 0 and the correlations of ±1."""
    latent = coordinates.latent
    at_zero = latent.sd_place[latent.first_with_sd[coordinates.at_zero]]
    result = {
        key: np.isin(b.index, at_zero).reshape(b.shape)
        for key, b in latent.random.variance_components.items()
    }
    for block, effects in latent.correlated:
        # Far from the data, as at the year 0, an intercept and its slope always seem perfectly correlated.
        rows = (latent.centring @ coordinates.root)[effects]
        rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-150)
        is_perfect = (np.abs(rows @ rows.T) > _PERFECT) & block.free[..., 0]
        result[block.key] = is_perfect | is_perfect.T
    return result
