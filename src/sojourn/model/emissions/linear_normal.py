"""The compiled path for a Normal regression with a constant sd, which includes autoregression.

On 100,000 rows and 3 states, densities and an M-step take a sixth of the general path's time.
"""

import math
from functools import partial

import numpy as np

from sojourn.arrays import Array, kernel_view
from sojourn.families.base import Family
from sojourn.families.normal import Normal
from sojourn.formulas.design import Inputs
from sojourn.formulas.terms import read_formula
from sojourn.kernels.densities.regression import normal_log_density, normal_moments
from sojourn.model.emissions.bound_family import Densities
from sojourn.model.emissions.emission import Emission
from sojourn.model.parameters.information import Information
from sojourn.model.recursions.chunks import sum_chunks
from sojourn.model.spec.layout import Tensors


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

    def _coefficients(self, tensors: Tensors) -> tuple[Array, Array]:
        mean, sd = self.predictors.values()
        log_sd = sd.grouped(tensors[sd.block.key]).reshape(-1, self.states)
        return mean.grouped(tensors[mean.block.key]), log_sd

    def densities(self, tensors: Tensors) -> Densities:
        arguments = (self.y, *self._coefficients(tensors), self.predictors["mean"].rows, self.bounds)
        return lambda steps: normal_log_density(*arguments, steps.start, steps.stop)

    def _moments(self, tensors: Tensors, weights: Array, with_gram: bool) -> tuple[Array, Array]:
        """Weighted products of (1, terms, residual), and the log sds, each by group and state."""
        coefficients, log_sd = self._coefficients(tensors)
        moments = partial(normal_moments, self.y, coefficients, self.predictors["mean"].rows)
        return sum_chunks(lambda bounds: [moments(bounds, weights, with_gram)], self.bounds)[0], log_sd

    def widths(self, tensors: Tensors, weights: Array) -> tuple[Array, Array]:
        moments, log_sd = self._moments(tensors, weights, False)
        counts, squares = moments[..., 0, 0], moments[..., -1, -1] * np.exp(-2 * log_sd)
        mean_log = (counts * log_sd + squares / 2).sum(axis=0) / counts.sum(axis=0)
        return weights, np.exp(mean_log + math.log(2 * math.pi) / 2)[None]

    def gradient(self, tensors: Tensors, weights: Array) -> Tensors:
        moments, log_sd = self._moments(tensors, weights, False)
        scaled = moments[..., -1, :] * np.exp(-2 * log_sd)[..., None]
        by_sd = scaled[..., -1] - moments[..., 0, 0]
        return {self.blocks[0].key: scaled[..., None, :-1], self.blocks[1].key: by_sd[..., None, None]}

    def information(self, tensors: Tensors, weights: Array) -> list[Information]:
        moments, log_sd = self._moments(tensors, weights, True)
        matrices = moments * np.exp(-2 * log_sd)[..., None, None]
        matrices[..., -1, :] = matrices[..., -1] = 0
        matrices[..., -1, -1] = 2 * moments[..., 0, 0]
        return [Information(self.blocks, matrices.sum(axis=0))]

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
        (moments,), (log_sd,) = self._moments(tensors, weights, True)
        gram, cross, count = moments[:, :-1, :-1], moments[:, -1, :-1], moments[:, 0, 0]
        if mean.is_plain:
            step = cross / np.maximum(count, 1e-250)[:, None]
        else:
            precision = np.exp(-2 * log_sd)[:, None]
            information = Information([mean], gram * precision[..., None])
            step = information.newton_step({mean.key: cross * precision})[mean.key][:, 0]
        squares = moments[:, -1, -1] + (step * ((gram @ step[..., None])[..., 0] - 2 * cross)).sum(axis=1)
        variance = np.full(self.states, squares.sum() / count.sum()) if sd.is_shared else squares / count
        log_sd = 0.5 * np.log(np.maximum(variance, 0))
        return {
            mean.key: tensors[mean.key] + step[:, None],
            sd.key: np.where(sd.free, log_sd[:, None, None], sd.constant),
        }
