"""A posterior's draws as models: one draw, each group's own values, and the mean."""

from dataclasses import dataclass

import numpy as np

from sojourn.arrays import Array
from sojourn.model.parameterised import Parameterised
from sojourn.model.parameters.block import Block
from sojourn.model.random_effects.shifts import as_tensors
from sojourn.model.spec.layout import Layout, Parameters, Tensors


@dataclass(frozen=True)
class Coefficients:
    """Evenly spaced draws on the link scale, where a value at covariates of zero cannot round to 0 or 1."""

    tensors: Tensors  # each (draws, ...), the chains end to end
    effects: dict[str, Array]  # by grouping column, (draws, groups, effects)
    stride: int  # each chain keeps its first draw, and one in this many
    mean_variance_components: Tensors  # the sds and correlations, averaged at average covariates

    def model(self, layout: Layout, draw: int) -> Parameterised:
        tensors = {key: values[draw] for key, values in self.tensors.items()}
        return Parameterised(
            layout, tensors, {column: values[draw] for column, values in self.effects.items()}
        )

    def of_groups(self, layout: Layout, column: str) -> Parameters:
        """(draws, groups, ...), for the keys that have effects."""
        grouping = layout.random.groupings[column]
        effects, changes, named = self.effects[column], as_tensors(layout, grouping.loadings), {}
        for key in dict.fromkeys(component.like for component, _ in grouping.members):
            block = layout.keys[key]
            own = self.tensors[block.key][:, None] + np.tensordot(effects, changes[block.key], 1)
            values = block.natural(own) if key == block.key else own[block.slots[key].where]
            named[key] = values.reshape(*effects.shape[:2], *block.slots[key].shape)
            named[key][:, :, list(block.silent)] = np.nan
        return named

    def mean(self, layout: Layout) -> Parameterised:
        tensors = {key: mean_tensor(block, self.tensors[key]) for key, block in layout.blocks.items()}
        effects = {column: u.mean(axis=0) for column, u in self.effects.items()}
        return Parameterised(layout, tensors | self.mean_variance_components, effects)


def tensors_of_draws(layout: Layout, draws: Parameters) -> Tensors:
    """As `Layout.tensors`, for a first axis of draws. It spares the checks of a user's values, which cost a pass."""
    count = len(next(iter(draws.values())))
    tensors = {key: np.repeat(block.constant[None], count, axis=0) for key, block in layout.blocks.items()}
    for key, block in layout.keys.items():
        where = block.slots[key].where
        values = draws[key].reshape(tensors[block.key][where].shape)
        with np.errstate(divide="ignore"):
            tensors[block.key][where] = block.link.forward(values) if key == block.key else values
    return {key: block.referenced(tensors[key]) for key, block in layout.blocks.items()}


def mean_tensor(block: Block, draws: Array) -> Array:
    """A parameter with terms or effects is averaged on the link scale, where they add to it."""
    if block.design.size == 1 and not block.link.circular and not block.design.formulas[0].random:
        return block.from_natural(block.natural(draws).mean(axis=0))
    return np.where(block.free, draws.mean(axis=0), draws[0])
