"""The fast path for an Ordinal with terms: the proportional odds model (McCullagh, 1980).

On 100,000 rows and 3 states, densities and a gradient take a third of the general path's time.
"""

from collections.abc import Iterator
from typing import cast

import numpy as np

from sojourn.arrays import Array
from sojourn.families.base import Family
from sojourn.families.ordinal import Cumulative, Ordinal
from sojourn.kernels.densities.regression import linear_predictor
from sojourn.model.emissions.emission import Emission
from sojourn.model.parameters.predictor import Predictor
from sojourn.model.recursions.chunks import case_blocks
from sojourn.model.spec.layout import Tensors

_FAR = 1e100  # stands in for the thresholds beyond the first level and the last


class ProportionalOdds(Emission):
    """Terms move all thresholds alike, so a case needs only the two round its own level."""

    @staticmethod
    def serves(family: Family, groups: Array) -> bool:
        return family.has_likelihood_of(Ordinal) and bool(family.formulas) and len(groups) == 2

    @property
    def _link(self) -> Cumulative:
        return cast(Cumulative, self.blocks[0].link)

    def case_blocks(self, of_values: bool = False) -> list[slice]:
        return case_blocks(self.cases, self.states * self._link.levels // (1 if of_values else 2))

    def _ends(self, tensors: Tensors, cases: slice) -> tuple[Array, Array, Array, Array]:
        """The gaps; F at the two ends of each case's level, mirrored into the lower tail; and where they were."""
        (predictor,), link = self.predictors.values(), self._link
        tensor = predictor.grouped(tensors[predictor.block.key]).reshape(self.blocks[0].index.shape)
        shift = linear_predictor(
            tensor[None, :, 0].copy(), predictor.rows, self.bounds, cases.start, cases.stop
        )
        gaps, thresholds = (
            np.exp(np.minimum(tensor[:, 1:-1, 0], 200)),
            np.zeros((self.states, link.levels + 1)),
        )
        thresholds[:, 0], thresholds[:, 2:-1], thresholds[:, -1] = -_FAR, gaps.cumsum(axis=1), _FAR
        levels = self.y[cases].astype(np.intp)
        low, high = thresholds.take(levels, axis=1) - shift, shift - thresholds.take(levels + 1, axis=1)
        outer, inner = np.minimum(low, high), -np.maximum(low, high)
        # F is slow far out, so the open end of the first level and of the last is kept from it.
        is_closed = 1.0 * ((levels > 0) & (levels < link.levels - 1))
        return (
            gaps,
            link.scalar.inverse(outer * is_closed) * is_closed,
            link.scalar.inverse(inner),
            high < low,
        )

    def _log_density(self, tensors: Tensors, cases: slice) -> Array:
        _, outer, inner, _ = self._ends(tensors, cases)
        return np.log(inner - outer)

    def _scores(
        self, tensors: Tensors, cases: slice, weights: Array | None = None
    ) -> Iterator[tuple[Predictor, Array]]:
        (predictor,), link = self.predictors.values(), self._link
        gaps, outer, inner, is_mirrored = self._ends(tensors, cases)
        scale = (1 if weights is None else weights[:, cases]) / np.maximum(inner - outer, 1e-150)
        at_outer, at_inner = (link.scalar.pull_back(end, scale) for end in (outer, inner))
        swap = (at_outer - at_inner) * is_mirrored
        by_high = at_inner + swap
        scores, levels = np.zeros((self.states, link.levels, scale.shape[1])), self.y[cases]
        by_shift = scores[:, 0] = at_outer - swap - by_high
        for k in range(1, link.levels - 1):
            scores[:, k] = gaps[:, k - 1, None] * (by_high * (levels == k) - by_shift * (levels > k))
        yield predictor, scores
