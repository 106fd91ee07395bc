"""The compiled path for a multivariate Normal regression with a constant covariance.

On 100,000 rows of 2 columns and 3 states, densities and an M-step take a twentieth of the general path's time.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from sojourn.arrays import Array, kernel_view
from sojourn.families.base import Family
from sojourn.families.covariance import Covariance, inverse_root
from sojourn.families.multivariate_normal import MultivariateNormal
from sojourn.kernels.densities.multivariate import multivariate_log_density, multivariate_moments
from sojourn.kernels.densities.normal import normal_log_density, normal_moments
from sojourn.model.emissions.bound_family import Densities
from sojourn.model.emissions.linear_normal import ByStep, complete_log_density
from sojourn.model.parameters.information import Information
from sojourn.model.recursions.chunks import sum_chunks
from sojourn.model.spec.layout import Tensors


class LinearMultivariate(ByStep):
    @staticmethod
    def serves(family: Family) -> bool:
        return (
            family.has_likelihood_of(MultivariateNormal) and not family.links and "cov" not in family.formulas
        )

    @cached_property
    def _data(self) -> tuple[Array, ...]:
        incomplete = np.flatnonzero(self.scored & np.isnan(self.y).any(axis=0))
        return self.y, self.scored.astype(float), incomplete, self.predictors["mean"].rows, self.bounds

    @property
    def _full(self) -> Covariance | None:
        link = self.blocks[1].link
        return link if isinstance(link, Covariance) else None

    def _factors(self, tensors: Tensors) -> tuple[Array, Array, Array]:
        """The covariances' roots, their inverses, and the precisions, each by group and state."""
        size, link = len(self.y), self._full
        predictor = self.predictors["cov"].grouped(tensors[self.blocks[1].key])
        predictor = predictor.reshape(len(predictor), self.states, -1, size)
        if link is None:
            sd = np.exp(predictor / 2)
            return np.eye(size) * sd, np.eye(size) / sd, np.eye(size) / sd**2
        roots = link.root(predictor)
        whiteners = np.ascontiguousarray(inverse_root(roots))
        return roots, whiteners, whiteners.swapaxes(-1, -2) @ whiteners

    def _coefficients(self, tensors: Tensors) -> Array:
        return self.predictors["mean"].grouped(tensors[self.blocks[0].key])

    def _independent(self, tensors: Tensors) -> tuple[Array, Array, Array, Array]:
        """For a diagonal covariance: y, the coefficients, the log sds and the design."""
        log_variances = self.predictors["cov"].grouped(tensors[self.blocks[1].key])
        log_sd = log_variances.reshape(-1, self.states, len(self.y)) / 2
        return self.y, self._coefficients(tensors), log_sd, self.predictors["mean"].rows

    def densities(self, tensors: Tensors) -> Densities:
        if self._full is None:
            regression = self._independent(tensors)
            return lambda steps: normal_log_density(*regression, self.bounds, steps.start, steps.stop)
        arguments = (self._data, self._coefficients(tensors), *self._factors(tensors)[1:])
        return lambda steps: multivariate_log_density(*arguments, steps.start, steps.stop)

    def constant_density(self, tensors: Tensors) -> Callable[[Array], Array]:
        if self._full is None:
            return partial(complete_log_density, *self._independent(tensors)[1:])
        parameters = self._coefficients(tensors), *self._factors(tensors)[1:]
        rows = self.predictors["mean"].rows

        def log_density(y: Array) -> Array:
            count = y.shape[1]
            data = kernel_view(y), np.ones(count), np.zeros(0, int), rows, np.array((0, count))
            return multivariate_log_density(data, *parameters, 0, count)

        return log_density

    def _moments(self, tensors: Tensors, weights: Array, precisions: Array) -> Sequence[Array]:
        if self._full is None:
            has_gaps = len(self._data[2]) > 0
            moments = partial(
                normal_moments, *self._independent(tensors), self.scored, weights, True, has_gaps
            )
            gram, cross, squares = sum_chunks(moments, self.bounds)
            return gram, cross, squares[..., None] * np.eye(len(self.y))
        arguments = (self._coefficients(tensors), precisions, weights)
        return sum_chunks(lambda b: multivariate_moments((*self._data[:-1], b), *arguments), self.bounds)

    def widths(self, tensors: Tensors, weights: Array) -> tuple[Array, Array]:
        # Each column's sd given the others, which is small if the state is flat in any direction.
        roots, _, precisions = self._factors(tensors)
        precisions = np.diagonal(precisions[0], axis1=1, axis2=2)
        # Rounding halts a collapse at about 1e-14 of the column's own variance, so below 1e-10 is none.
        is_flat = precisions * (roots[0] ** 2).sum(axis=-1) > 1e10
        return weights, np.where(is_flat, 0, np.sqrt(2 * math.pi * math.e / precisions)).T

    def gradient(self, tensors: Tensors, weights: Array) -> Tensors:
        roots, _, precisions = self._factors(tensors)
        gram, cross, squares = self._moments(tensors, weights, precisions)
        by_cov = 0.5 * (precisions @ squares @ precisions - gram[..., :1, :1] * precisions)
        if self._full:
            by_predictor = self._full.through_root(roots, by_cov)
        else:
            by_predictor = np.diagonal(by_cov * roots**2, axis1=-2, axis2=-1)
        mean, cov = self.blocks
        return {mean.key: precisions @ cross, cov.key: by_predictor.reshape(-1, *cov.index.shape)}

    def _mean_information(self, gram: Array, precisions: Array) -> Information:
        size = self.blocks[0].index[0].size
        products = np.einsum("gsij,gsab->siajb", precisions, gram)
        return Information(self.blocks[:1], products.reshape(-1, size, size))

    def information(self, tensors: Tensors, weights: Array) -> list[Information]:
        roots, _, precisions = self._factors(tensors)
        gram, size, cov = self._moments(tensors, weights, precisions)[0], len(self.y), self.blocks[1]
        counts = gram[..., :1, :1]
        if self._full is None:
            by_row = Information([cov], (counts * np.eye(size) / 2).sum(axis=0))
            return [self._mean_information(gram, precisions), by_row]
        # The columns of the predictor carry no information about each other, so each is a small block.
        scales = np.diagonal(roots, axis1=-2, axis2=-1)[..., None, None]
        blocks = (counts[..., None] * scales**2 * precisions[:, :, None]).sum(axis=0)
        each = np.arange(size)
        blocks[:, each, each, :] = blocks[:, each, :, each] = 0
        blocks[:, each, each, each] = 2 * counts.sum(axis=0)[:, 0]
        index = cov.index.reshape(-1, size, size).swapaxes(1, 2).reshape(-1, size, 1)
        by_column = Information([replace(cov, index=index)], blocks.reshape(-1, size, size))
        return [self._mean_information(gram, precisions), by_column]

    def estimate(self, weights: Array) -> Tensors:
        mean, cov = self.blocks
        variances = np.nanvar(self.y, axis=1)
        overall = {mean: np.nanmean(self.y, axis=1), cov: np.diag(variances) if self._full else variances}
        tensors = {
            block.key: block.from_natural(np.broadcast_to(v, block.shape)) for block, v in overall.items()
        }
        for _ in range(3 if len(self._data[2]) or mean.is_shared else 1):
            tensors = self.update(tensors, weights)
        return tensors

    def update(self, tensors: Tensors, weights: Array) -> Tensors:
        """The M-step: generalised least squares, and the weighted covariance of the residuals."""
        mean, cov = self.blocks
        precisions = self._factors(tensors)[2]
        (gram,), (cross,), (squares,) = self._moments(tensors, weights, precisions)
        count = np.maximum(gram[:, :1, :1], 1e-250)
        if mean.is_plain:
            step = cross / count
        else:
            information = self._mean_information(gram[None], precisions)
            step = information.newton_step({mean.key: precisions[0] @ cross})[mean.key]
        moved = step @ cross.swapaxes(1, 2)
        squares += step @ gram @ step.swapaxes(1, 2) - moved - moved.swapaxes(1, 2)
        matrices = cov.pooled(squares) / cov.pooled(count) if cov.is_shared else squares / count
        values = matrices if self._full else np.diagonal(matrices, axis1=1, axis2=2)
        predictor = cov.link.forward(values.reshape(cov.index.shape))
        return {mean.key: tensors[mean.key] + step, cov.key: np.where(cov.free, predictor, cov.constant)}
