"""The fast path for a Categorical without terms, whose sufficient statistics are the expected counts of its levels.

The general path takes a derivative for each level in each case, which grows as the square of the levels.
"""

import numpy as np

from sojourn.arrays import Array
from sojourn.families.base import Family
from sojourn.families.categorical import Categorical
from sojourn.families.links import SOFTMAX
from sojourn.kernels.densities.cases import collect
from sojourn.model.emissions.emission import Emission
from sojourn.model.parameters.block import Block, Tensors
from sojourn.model.parameters.information import Information

# With more, only the information's diagonal is kept. That misjudges one direction, where the whole costs their cube.
_MANY_LEVELS = 64


class Frequencies(Emission):
    @staticmethod
    def serves(family: Family, blocks: dict[str, Block], groups: Array) -> bool:
        if not family.has_likelihood_of(Categorical) or len(groups) > 2:
            return False
        return blocks["probs"].link is SOFTMAX and blocks["probs"].is_plain

    def _counts(self, weights: Array) -> Array:
        """(states, levels, 1), from weights by step."""
        levels = self.blocks[0].index.shape[1]
        return collect(self.by_case(weights), self.y.astype(np.int32), levels, 0)[..., None]

    def _natural_estimates(self, weights: Array) -> dict[str, Array]:
        counts = self._counts(weights) + 1e-300
        return {"probs": counts / counts.sum(axis=1, keepdims=True)}

    def gradient(self, tensors: Tensors, weights: Array) -> Tensors:
        counts, probs = self._counts(weights), self._values(tensors, None)["probs"][..., :1]
        return {self.blocks[0].key: (counts - probs * counts.sum(axis=1, keepdims=True))[None]}

    def information(self, tensors: Tensors, weights: Array) -> list[Information]:
        (predictor,), probs = self.predictors.values(), self._values(tensors, None)["probs"][..., :1]
        block, totals = predictor.block, (weights @ self.scored)[:, None]
        if probs.shape[1] <= _MANY_LEVELS:
            return [Information([block], predictor.softmax_information(probs, totals))]
        return [Information.diagonal(block, totals[..., None] * probs * (1 - probs))]
