"""The compiled path for a Normal regression with a constant sd, which includes autoregression.

On 100,000 rows and 3 states, densities and an M-step take a sixth of the general path's time.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from sojourn.arrays import Array, kernel_view
from sojourn.families.base import Family
from sojourn.families.normal import Normal
from sojourn.formulas.design import Inputs
from sojourn.formulas.terms import read_formula
from sojourn.kernels.densities.normal import normal_log_density, normal_moments
from sojourn.model.emissions.bound_family import Densities
from sojourn.model.emissions.emission import Emission
from sojourn.model.parameters.information import Information
from sojourn.model.recursions.chunks import sum_chunks
from sojourn.model.spec.layout import Tensors


def complete_log_density(means: Array, log_sd: Array, design: Array, y: Array) -> Array:
    """Of all steps of one column or of several, at constant parameters."""
    steps = y.shape[-1]
    return normal_log_density(
        kernel_view(y.reshape(-1, steps)), means, log_sd, design, np.array((0, steps)), 0, steps
    )


class ByStep(Emission):
    """Its cases are the steps, with y NaN where unscored."""

    def _make_cases(self, inputs: Inputs, groups: Array) -> tuple[Array, Inputs, Array]:
        if np.count_nonzero(self.scored) in (0, len(self.scored)):
            y = self.series if self.scored[0] else np.full(self.series.shape, np.nan)
            return kernel_view(y), {text: np.nan_to_num(values) for text, values in inputs.items()}, groups
        # Unscored steps borrow a scored step's inputs, which leaves the design's rank as it is.
        donor = np.argmax(self.scored)
        filled = {text: np.where(self.scored, values, values[donor]) for text, values in inputs.items()}
        return kernel_view(np.where(self.scored, self.series, np.nan)), filled, groups


class LinearNormal(ByStep):
    """All it needs of the weights is their moments."""

    @staticmethod
    def serves(family: Family) -> bool:
        has_plain_sd = not read_formula(family.formulas.get("sd")).terms
        return family.has_likelihood_of(Normal) and not family.links and has_plain_sd

    def _regression(self, tensors: Tensors) -> tuple[Array, Array, Array, Array]:
        """y, the coefficients, the log sds and the design, as the kernels take them."""
        mean, sd = self.predictors.values()
        log_sd = sd.grouped(tensors[sd.block.key])
        return self.y[None], mean.grouped(tensors[mean.block.key]), log_sd, mean.rows

    def densities(self, tensors: Tensors) -> Densities:
        regression = _, _, log_sd, _ = self._regression(tensors)
        if not self.predictors["mean"].sparse:
            return lambda steps: normal_log_density(*regression, self.bounds, steps.start, steps.stop)

        def of_residuals(steps: slice) -> Array:
            squares = self._residuals(tensors, steps) ** 2 * (np.exp(-2 * log_sd[0]) / -2)
            return (squares - (log_sd[0] + math.log(2 * math.pi) / 2)) * self.scored[steps]

        return of_residuals

    def _residuals(self, tensors: Tensors, steps: slice) -> Array:
        """(states, steps). Those of unscored steps are finite, but mean nothing."""
        return self._filled[steps] - self.predictors["mean"].values(tensors[self.blocks[0].key], steps)[:, 0]

    @cached_property
    def _filled(self) -> Array:
        return np.where(self.scored, self.y, self.y[np.argmax(self.scored)])

    def constant_density(self, tensors: Tensors) -> Callable[[Array], Array]:
        return partial(complete_log_density, *self._regression(tensors)[1:])

    def _moments(self, tensors: Tensors, weights: Array, with_gram: bool) -> Sequence[Array]:
        """The results of `normal_moments`, and the log sds."""
        regression = _, _, log_sd, _ = self._regression(tensors)
        if sparse := self.predictors["mean"].sparse:
            weights, residuals = weights * self.scored, self._residuals(tensors, slice(None))
            gram = sparse.gram(weights) if with_gram else weights.sum(axis=1)[:, None, None]
            squares = np.einsum("st,st->s", weighted := weights * residuals, residuals)
            return gram[None], sparse.sums(weighted)[None, :, None], squares[None, :, None], log_sd
        moments = partial(normal_moments, *regression, self.scored, weights, with_gram, False)
        return *sum_chunks(moments, self.bounds), log_sd

    def widths(self, tensors: Tensors, weights: Array) -> tuple[Array, Array]:
        gram, _, squares, log_sd = self._moments(tensors, weights, False)
        counts, squares = gram[..., 0, :1], squares * np.exp(-2 * log_sd)
        mean_log = (counts * log_sd + squares / 2).sum(axis=0) / counts.sum(axis=0)
        return weights, np.exp(mean_log + math.log(2 * math.pi) / 2).T

    def gradient(self, tensors: Tensors, weights: Array) -> Tensors:
        gram, cross, squares, log_sd = self._moments(tensors, weights, False)
        (mean, sd), precision = self.blocks, np.exp(-2 * log_sd)[..., None]
        return {mean.key: cross * precision, sd.key: squares[..., None] * precision - gram[..., :1, :1]}

    def information(self, tensors: Tensors, weights: Array) -> list[Information]:
        gram, _, _, log_sd = self._moments(tensors, weights, True)
        matrices = np.zeros((self.states, gram.shape[-1] + 1, gram.shape[-1] + 1))
        matrices[:, :-1, :-1] = (gram * np.exp(-2 * log_sd)[..., None]).sum(axis=0)
        matrices[:, -1, -1] = 2 * gram[..., 0, 0].sum(axis=0)
        return [Information(self.blocks, matrices)]

    def estimate(self, weights: Array) -> Tensors:
        # Residuals round a value in the data keep their digits under a large offset.
        level = np.full(self.states, self.y[np.argmax(self.scored)])
        mean, sd = self.blocks
        tensors = self.update({mean.key: mean.from_natural(level), sd.key: sd.constant}, weights)
        is_rough = mean.is_shared or (tensors[sd.key] == -np.inf).any()
        return self.update(tensors, weights) if is_rough else tensors

    def update(self, tensors: Tensors, weights: Array) -> Tensors:
        """The M-step: weighted least squares."""
        mean, sd = self.blocks
        gram, cross, squares, log_sd = (part[0] for part in self._moments(tensors, weights, True))
        count = gram[:, :1, :1]
        if mean.is_plain:
            step = cross / np.maximum(count, 1e-250)
        else:
            precision = np.exp(-2 * log_sd)[..., None]
            step = Information([mean], gram * precision).newton_step({mean.key: cross * precision})[mean.key]
        squares = squares[..., None] + (step * (step @ gram - 2 * cross)).sum(axis=-1, keepdims=True)
        variance = sd.pooled(squares) / sd.pooled(count) if sd.is_shared else squares / count
        log_sd = 0.5 * np.log(np.maximum(variance, 0))
        return {mean.key: tensors[mean.key] + step, sd.key: np.where(sd.free, log_sd, sd.constant)}
