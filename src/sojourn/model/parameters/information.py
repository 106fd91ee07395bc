"""Complete-data information: how sharply known states would determine the coefficients.

It takes the Newton steps of EM, and it gives the optimiser and the standard errors a scale free of units.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sojourn.arrays import Array
from sojourn.model.parameters.block import Block, Tensors


@dataclass(frozen=True)
class Information:
    """One matrix for each row of some blocks that have the same rows, over their coefficients side by side."""

    blocks: Sequence[Block]
    by_row: Array

    @classmethod
    def diagonal(cls, block: Block, entries: Array) -> Self:
        """Of coefficients that are taken one by one, with an entry for each."""
        return cls([replace(block, index=block.index.reshape(-1, 1, 1))], entries.reshape(-1, 1, 1))

    def _side_by_side(self, arrays: Sequence[Array]) -> Array:
        return np.concatenate([array.reshape(len(self.by_row), -1) for array in arrays], axis=1)

    def pooled(self, ridge: float) -> tuple[Array, Array]:
        """Independent groups of coefficients: their places in the flat vector, or -1, and their matrices.

        `ridge` is added where the link's scale has no units.
        """
        places = self._side_by_side([block.index for block in self.blocks])
        unitless = self._side_by_side([np.full(b.index.shape, b.link.has_edge) for b in self.blocks])
        free = places >= 0
        matrices = self.by_row * (free[:, :, None] & free[:, None, :])
        each = np.arange(places.shape[1])
        matrices[:, each, each] += 1e-10 * matrices[:, each, each] + ridge * unitless + 1e-250 + ~free
        if not any(block.is_shared for block in self.blocks):
            return places, matrices
        block = self.blocks[0]
        places = places // block.runs  # as in a lone run
        distinct = np.unique(places[free])
        member = (places[:, :, None] == distinct).astype(float)
        by_run = block.over_rows(member.transpose(0, 2, 1) @ matrices @ member)
        return distinct * block.runs + np.arange(block.runs)[:, None], by_run

    def newton_step(self, gradients: Tensors) -> Tensors:
        """The change in each block's coefficients that would bring these derivatives to zero."""
        places, matrices = self.pooled(ridge=1e-3)
        own = self._side_by_side([block.index for block in self.blocks])
        gradient = self._side_by_side([gradients[block.key] for block in self.blocks])
        # Place -1 lands in a spare last entry, which is kept at zero.
        flat = np.zeros(own.max() + 2)
        np.add.at(flat, own, gradient)
        flat[-1] = 0
        flat[places] = np.linalg.solve(matrices, flat[places][..., None])[..., 0]
        flat[-1] = 0
        return {block.key: flat[block.index] for block in self.blocks}


def score_factors(blocks: Sequence[Block]) -> Array:
    """For `score_moments`: each coefficient's place among all components, and among the constant and all terms.

    Both are -1 if the link has no use for the coefficient.
    """
    factors, components, terms = [], 0, 0
    for block in blocks:
        component, column = np.indices(block.index.shape[1:])
        places = np.stack([components + component, np.where(column, terms + column, 0)], axis=-1)
        unmoved = np.ones(len(places), bool)
        unmoved[block.link.moved] = False
        places[unmoved, 1:] = -1
        factors.append(places.reshape(-1, 2))
        components, terms = components + len(places), terms + block.design.size - 1
    return np.concatenate(factors)
