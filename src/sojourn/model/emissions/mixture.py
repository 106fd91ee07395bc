"""The fast path for a mixture: its components are the states of an inner emission.

On 100,000 rows and 3 states, densities and an M-step take about a third of the general path's time.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Self

import numpy as np

from sojourn.arrays import Array, in_logs
from sojourn.families.base import Family
from sojourn.families.links import Link
from sojourn.families.mixture import Mixture
from sojourn.families.numerics.guessing import guess_components
from sojourn.kernels.densities.scaling import normalise
from sojourn.model.emissions.bound_family import Densities
from sojourn.model.emissions.emission import Emission
from sojourn.model.parameters.block import Block
from sojourn.model.parameters.information import Information
from sojourn.model.parameters.sparse_design import SparseDesign
from sojourn.model.recursions.chunks import case_blocks, each_block
from sojourn.model.spec.layout import Tensors


class MixtureEmission(Emission):
    """EM treats the component as hidden too, so the inner emission's closed forms and kernels all serve."""

    inner: Emission

    @staticmethod
    def serves(family: Family, blocks: dict[str, Block], groups: Array) -> bool:
        if not family.has_likelihood_of(Mixture) or family.discrete or "weights" in family.formulas:
            return False
        return len(groups) == 2 and not any(f.random for b in blocks.values() for f in b.design.formulas)

    def bind_components(self, bind: Callable[[Family, dict[str, Block]], Emission]) -> None:
        """`bind` makes the emission of a family on the same steps, with its design not standardised."""
        assert isinstance(self.family, Mixture)
        base = self.family.base
        blocks = {
            item.name: _folded(self.predictors[item.name].block, base.link(item)) for item in base.parameters
        }
        self.inner = bind(base, blocks)
        self.inner.keeps_table = self.keeps_table
        for name, predictor in self.inner.predictors.items():
            predictor.rows -= self.predictors[name].centre[:, None]
            predictor.rows /= self.predictors[name].scale[:, None]
            predictor.sparse = self.predictors[name].sparse and SparseDesign.of(predictor.rows)

    def stacked(self, blocks: Mapping[str, Block]) -> Self:
        result = super().stacked(blocks)
        result.inner = self.inner.stacked({b.key: _folded(blocks[b.key], b.link) for b in self.inner.blocks})
        return result

    @property
    def _mixing(self) -> Block:
        return self.predictors["weights"].block

    def _inward(self, tensors: Tensors) -> Tensors:
        return {block.key: tensors[block.key].reshape(block.index.shape) for block in self.inner.blocks}

    def _outward(self, tensors: Tensors, leading: tuple[int, ...] = ()) -> Tensors:
        return {key: t.reshape(*leading, self.states, -1, t.shape[-1]) for key, t in tensors.items()}

    def summands(self, tensors: Tensors) -> Densities:
        """The log of each component's weight times its density, with a row for each component of each state."""
        densities = self.inner.densities(self._inward(tensors))
        log_weights = in_logs(self._mixing.link.inverse(tensors[self._mixing.key])).reshape(-1, 1)

        def weighted(steps: slice) -> Array:
            block = densities(steps)
            block += log_weights
            return block

        return weighted

    def _joint(self, tensors: Tensors) -> Callable[[slice], tuple[Array, Array, Array]]:
        """For a block of steps, the components' shares, and the results of `normalise`."""
        summands = self.summands(tensors)

        def joint(steps: slice) -> tuple[Array, Array, Array]:
            shares = summands(steps).reshape(self.states, self.family.components, -1)
            peaks, totals = normalise(shares)
            return shares, peaks, totals

        return joint

    def densities(self, tensors: Tensors) -> Densities:
        joint = self._joint(tensors)

        def log_density(steps: slice) -> Array:
            _, peaks, totals = joint(steps)
            return np.add(peaks, in_logs(totals), out=peaks)

        return log_density

    def _split(self, tensors: Tensors, weights: Array) -> Array:
        """The probability of each component of each state, a row each."""
        joint, split = self._joint(tensors), np.empty((self.states, self.family.components, weights.shape[1]))

        def fill(steps: slice) -> None:
            of_states = weights[:, steps] * self.scored[steps]
            np.multiply(joint(steps)[0], of_states[:, None], out=split[..., steps])

        each_block(fill, case_blocks(weights.shape[1], self.inner.states))
        return split.reshape(self.inner.states, -1)

    def _counts(self, split: Array) -> Array:
        return split.sum(axis=1).reshape(self._mixing.index.shape)

    def widths(self, tensors: Tensors, weights: Array) -> tuple[Array, Array]:
        return self.inner.widths(self._inward(tensors), self._split(tensors, weights))

    def gradient(self, tensors: Tensors, weights: Array) -> Tensors:
        split, link = self._split(tensors, weights), self._mixing.link
        mixing = link.inverse(tensors[self._mixing.key])
        by_mixing = link.pull_back(mixing, self._counts(split) / np.maximum(mixing, 1e-300))
        inner = self.inner.gradient(self._inward(tensors), split)
        return self._outward(inner, (1,)) | {self._mixing.key: by_mixing[None]}

    def information(self, tensors: Tensors, weights: Array) -> list[Information]:
        split, predictor = self._split(tensors, weights), self.predictors["weights"]
        totals = self._counts(split).sum(axis=1)
        of_mixing = predictor.softmax_information(predictor.values(tensors[self._mixing.key]), totals)
        return [*self.inner.information(self._inward(tensors), split), Information([self._mixing], of_mixing)]

    def _with_mixing(self, inner: Tensors, split: Array) -> Tensors:
        block, counts = self._mixing, self._counts(split) + 1e-300
        counts = block.pooled(counts) if block.is_shared else counts
        mixing = block.from_natural(counts / counts.sum(axis=1, keepdims=True))
        return self._outward(inner) | {block.key: mixing}

    def estimate(self, weights: Array) -> Tensors:
        split = guess_components(self.series, weights * self.scored, self.family.components)
        split = split.reshape(self.inner.states, -1)
        return self._with_mixing(self.inner.estimate(split), split)

    def update(self, tensors: Tensors, weights: Array) -> Tensors:
        """The M-step, after an E-step for the components."""
        split = self._split(tensors, weights)
        return self._with_mixing(self.inner.update(self._inward(tensors), split), split)


def _folded(block: Block, link: Link) -> Block:
    """A block with a row for each component of each state."""
    rows = block.shape[0] * block.shape[1]
    shape = (rows, -1, block.design.size)
    return replace(
        block,
        link=link,
        shape=(rows, *block.shape[2:]),
        index=block.index.reshape(shape),
        constant=block.constant.reshape(shape),
        silent=[row for row in range(rows) if row // block.shape[1] in block.silent],
        run_of_row=None if block.run_of_row is None else block.run_of_row.repeat(block.shape[1]),
    )
