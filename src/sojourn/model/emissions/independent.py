"""Many independent columns whose parameters are constant, at a cost in proportion to their number."""

import math
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property, partial
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.families.base import Family
from sojourn.families.binomial import Binomial
from sojourn.families.independent import Independent
from sojourn.families.multivariate_normal import MultivariateNormal
from sojourn.families.normal import Normal
from sojourn.families.poisson import Poisson
from sojourn.kernels.densities.normal import normal_log_density, normal_moments
from sojourn.model.emissions.bound_family import Densities
from sojourn.model.emissions.linear_normal import ByStep, complete_log_density
from sojourn.model.parameters.block import Block
from sojourn.model.parameters.information import Information
from sojourn.model.spec.layout import Tensors


def _are_plain(family: Family, blocks: Iterable[Block]) -> bool:
    return not (family.links or family.formulas) and all(b.is_plain and not b.silent for b in blocks)


def likeness(family: Family, blocks: dict[str, Block]) -> Hashable | None:
    """What families must have in common for an emission here to serve them as an `Independent`; None if none can."""
    if len(blocks) <= 2 and not any(item.source for item in family.parameters):
        for kind in (Normal, Poisson, Binomial):
            if family.has_likelihood_of(kind) and _are_plain(family, blocks.values()):
                return kind, getattr(family, "trials", None)
    return None


class _Columns(ByStep):
    """Each coefficient belongs to one state and one column, and tells nothing of any other."""

    @cached_property
    def _shown(self) -> Array:
        """1 where a column has a value: (columns, steps), or one row for all if they agree."""
        shown = ~np.isnan(self.y)
        return (shown[:1] if (shown == shown[0]).all() else shown).astype(float)

    def counts(self, weights: Array) -> Array:
        """The expected number of values: (rows, columns), or (rows, 1)."""
        return weights @ self._shown.T

    def _diagonal(self, *entries: Array) -> list[Information]:
        return list(map(Information.diagonal, self.blocks, entries))


class IndependentCounts(_Columns):
    """Poisson or Binomial columns. Their links are canonical, so that a log-density is y η - A(η) + h(y).

    Its sum over the columns, and the sufficient statistics, are then each one product of matrices.
    """

    @staticmethod
    def serves(family: Family) -> bool:
        return isinstance(family, Independent) and family.discrete

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._trials: int | None = getattr(self.family.margins[0], "trials", None)
        self._filled = np.fmax(self.y, 0)  # a missing count is 0
        self._log_measure = self._measure()

    def _cumulant(self, predictor: Array) -> Array:
        """A(η)."""
        return np.exp(predictor) if self._trials is None else self._trials * np.logaddexp(0, predictor)

    def _measure(self) -> Array:
        """h(y), summed over the columns. It is 0 at y = 0, and so at a missing value."""
        zero = np.zeros((1, 1))
        at_zero = {self.family.parameters[0].name: self.blocks[0].link.inverse(zero)}
        logs = self.family.margins[0].log_density(self._filled.ravel(), **at_zero) + self._cumulant(zero)
        return logs.reshape(self.y.shape).sum(axis=0)

    def densities(self, tensors: Tensors) -> Densities:
        predictor = tensors[self.blocks[0].key][..., 0]
        cumulant = self._cumulant(predictor)
        cumulant = cumulant if len(self._shown) > 1 else cumulant.sum(axis=1, keepdims=True)

        def of_steps(steps: slice) -> Array:
            table = predictor @ self._filled[:, steps]
            table -= np.dot(cumulant, self._shown[:, steps])
            table += self._log_measure[steps]
            return table

        return of_steps

    def _exposure(self, weights: Array) -> Array:
        return self.counts(weights) * (self._trials or 1)

    def gradient(self, tensors: Tensors, weights: Array) -> Tensors:
        (block,) = self.blocks
        expected = self._exposure(weights) * block.link.inverse(tensors[block.key][..., 0])
        return {block.key: (weights @ self._filled.T - expected)[None, ..., None]}

    def information(self, tensors: Tensors, weights: Array) -> list[Information]:
        (block,) = self.blocks
        values = block.link.inverse(tensors[block.key][..., 0])
        return self._diagonal(block.link.pull_back(values, self._exposure(weights)))

    def estimate(self, weights: Array) -> Tensors:
        (block,) = self.blocks
        means = weights @ self._filled.T / np.maximum(self._exposure(weights), 1e-300)
        return {block.key: block.link.forward(block.link.inside(means))[..., None]}

    def update(self, tensors: Tensors, weights: Array) -> Tensors:
        return self.estimate(weights)


class IndependentNormals(_Columns):
    """Normal columns, or a diagonal covariance. Expanding the squares into products of matrices would lose digits."""

    @staticmethod
    def serves(family: Family, blocks: dict[str, Block], groups: Array) -> bool:
        if isinstance(family, Independent):
            return not family.discrete
        is_diagonal = getattr(family, "covariance", "") == "diagonal"
        is_constant = is_diagonal and len(groups) == 2 and _are_plain(family, blocks.values())
        return is_constant and family.has_likelihood_of(MultivariateNormal)

    @cached_property
    def _power(self) -> int:
        """Of the sd, that the second parameter is."""
        return 1 if isinstance(self.family, Independent) else 2

    def _regression(self, tensors: Tensors) -> tuple[Array, Array, Array, Array]:
        """y, the means, the log sds and the design, as the kernels take them."""
        mean = self.predictors["mean"]
        return self.y, mean.grouped(tensors[mean.block.key]), self._log_sds(tensors)[None], mean.rows

    def _log_sds(self, tensors: Tensors) -> Array:
        _, spread = self.predictors.values()
        return spread.grouped(tensors[spread.block.key]).reshape(-1, len(self.y)) / self._power

    def densities(self, tensors: Tensors) -> Densities:
        regression = self._regression(tensors)
        return lambda steps: normal_log_density(*regression, self.bounds, steps.start, steps.stop)

    def constant_density(self, tensors: Tensors) -> Callable[[Array], Array]:
        return partial(complete_log_density, *self._regression(tensors)[1:])

    def _moments(self, tensors: Tensors, weights: Array) -> tuple[Array, Array, Array]:
        """The weighted sums of 1, of the residuals and of their squares."""
        arguments = (*self._regression(tensors), self.scored, weights, False, False, self.bounds)
        _, sums, squares = normal_moments(*arguments)
        return self.counts(weights), sums[0, ..., 0], squares[0]

    def _variances(self, tensors: Tensors) -> Array:
        return np.exp(2 * self._log_sds(tensors))

    def widths(self, tensors: Tensors, weights: Array) -> tuple[Array, Array]:
        return weights, np.sqrt(2 * math.pi * math.e * self._variances(tensors)).T

    def gradient(self, tensors: Tensors, weights: Array) -> Tensors:
        (counts, sums, squares), variances = self._moments(tensors, weights), self._variances(tensors)
        parts = sums / variances, (squares / variances - counts) / self._power
        return {block.key: part[None, ..., None] for block, part in zip(self.blocks, parts, strict=True)}

    def information(self, tensors: Tensors, weights: Array) -> list[Information]:
        counts, variances = np.broadcast_arrays(self.counts(weights), self._variances(tensors))
        return self._diagonal(counts / variances, counts * (2 / self._power**2))

    @cached_property
    def _overall(self) -> tuple[Array, Array]:
        return np.nanmean(self.y, axis=1), np.log(np.nanstd(self.y, axis=1)) * self._power

    def estimate(self, weights: Array) -> Tensors:
        each = zip(self.blocks, self._overall, strict=True)
        return self.update({b.key: np.tile(v[:, None], (len(weights), 1, 1)) for b, v in each}, weights)

    def update(self, tensors: Tensors, weights: Array) -> Tensors:
        """The M-step. A state with no value of a column keeps its parameters for it."""
        mean, spread = self.blocks
        counts, sums, squares = self._moments(tensors, weights)
        step = sums / np.maximum(counts, 1e-250)
        logs = np.log(np.maximum(squares / counts - step**2, 0)) * (self._power / 2)
        logs = np.where(counts[..., None] > 1e-250, logs[..., None], tensors[spread.key])
        return {mean.key: tensors[mean.key] + step[..., None], spread.key: logs}
