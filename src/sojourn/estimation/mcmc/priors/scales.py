"""What the data say of a parameter's size, from which its default priors are scaled."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.mcmc.conjugate.columns import noise_scale
from sojourn.families.covariance import Covariance
from sojourn.families.links import IDENTITY
from sojourn.model.emissions.emission import Emission
from sojourn.model.parameters.block import Block

UNITLESS = 2.5  # a large change in a logit, a log or an angle


@dataclass(frozen=True)
class Scales:
    """Arrays run over the block's components, and are the same for all states and parts of a mixture."""

    block: Block
    emission: Emission | None  # None for the chain

    @property
    def name(self) -> str:
        return self.block.key.rpartition(".")[2]

    @property
    def is_location(self) -> bool:
        """Whether the parameter is where the response lies, and may be any real number."""
        if self.emission is None or self.block is not self.emission.blocks[0]:
            return False
        return self.emission.family.parameters[0].link is IDENTITY

    @cached_property
    def _responses(self) -> list[Array]:
        assert self.emission is not None
        return [column.series[column.scored] for column in self.emission.columns]

    def _by_component(self, by_column: list[float]) -> Array:
        return np.resize(by_column, self.block.index.shape[1])

    @property
    def largest(self) -> float:
        return max(self._responses[0].max(), 1)

    @cached_property
    def noise(self) -> Array:
        """By column, roughly the sd within a state."""
        assert self.emission is not None
        design = self.emission.blocks[0].design
        inputs = design.inputs(self.emission.scope)
        scales = []
        for column, y in zip(self.emission.columns, self._responses, strict=True):
            rows = design.matrix({text: values[column.scored] for text, values in inputs.items()}, len(y))
            rows = rows - rows.mean(axis=1, keepdims=True)
            rows /= np.maximum(rows.std(axis=1, keepdims=True), 1e-300)
            unit = y.std() or 1.0
            seen = np.column_stack([np.ones(len(y)), rows.T, (y - y.mean()) / unit])
            scales.append(noise_scale(seen, self.emission.states) * unit)
        return np.array(scales)

    @cached_property
    def typical(self) -> Array:
        """The natural value if all the data came from one state."""
        if self.is_location:
            return self._by_component([y.mean() for y in self._responses])
        assert self.emission is not None
        emission, family = self.emission, self.emission.family
        given = {item.name: emission.predictors[item.name] for item in family.parameters if item.source}
        known = {name: item.values(item.block.constant)[:1, 0] for name, item in given.items()}
        with np.errstate(all="ignore"):
            found = family.estimate(emission.y, emission.by_case(np.ones((1, len(emission.scored)))), **known)
        link, parts = self.block.link, family.components
        value = found[self.name] if self.name in found else link.inverse(np.zeros(1))
        value = np.resize(link.inside(np.asarray(value, float)), self.block.index.shape[1])
        return np.tile(value.reshape(parts, -1).mean(axis=0), parts)

    @cached_property
    def ranges(self) -> Array:
        """Of the response."""
        return self._by_component([max(np.ptp(y), 2 * (y.std() or 1.0)) for y in self._responses])

    @cached_property
    def spread(self) -> Array:
        """A large difference between groups, on the link scale."""
        link, components = self.block.link, self.block.index.shape[1]
        if isinstance(link, Covariance):
            sds = np.array([y.std() or 1.0 for y in self._responses])
            return np.resize(UNITLESS * sds[:, None] / sds, components)
        if link.has_edge or link.circular:
            return np.full(components, UNITLESS)
        if self.is_location and link is IDENTITY:
            return self._by_component([y.std() or 1.0 for y in self._responses])
        return UNITLESS * np.where(self.typical != 0, np.abs(link.forward(self.typical)), 1)

    @property
    def reach(self) -> Array:
        """A large effect of one sd of a covariate, on the link scale."""
        return self.ranges if self.is_location and self.block.link is IDENTITY else self.spread
