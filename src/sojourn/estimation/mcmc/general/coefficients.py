"""A posterior's draws as models: one draw, each group's own values, and the mean."""

from dataclasses import dataclass

import numpy as np

from sojourn.arrays import Array
from sojourn.model.layout import Layout, Parameters, Tensors
from sojourn.model.parameterised import Parameterised
from sojourn.model.random.shifts import as_tensors


@dataclass(frozen=True)
class Coefficients:
    """Evenly spaced draws on the link scale, where a value at covariates of zero cannot round to 0 or 1."""

    tensors: Tensors  # each (draws, ...), the chains end to end
    effects: dict[str, Array]  # by grouping column, (draws, groups, effects)

    def __len__(self) -> int:
        return len(self.tensors["transitions"])

    def model(self, layout: Layout, draw: int) -> Parameterised:
        tensors = {key: values[draw] for key, values in self.tensors.items()}
        return Parameterised(
            layout, tensors, {column: values[draw] for column, values in self.effects.items()}
        )

    def of_groups(self, layout: Layout, column: str) -> Parameters:
        """(draws, groups, ...), for the keys that have effects."""
        grouping = layout.random.groupings[column]
        effects, changes, named = self.effects[column], as_tensors(layout, grouping.loadings), {}
        for key in dict.fromkeys(spread.like for spread, _ in grouping.members):
            block = layout.keys[key]
            own = self.tensors[block.key][:, None] + np.tensordot(effects, changes[block.key], 1)
            values = block.natural(own) if key == block.key else own[block.slots[key].where]
            named[key] = values.reshape(*effects.shape[:2], *block.slots[key].shape)
        return named

    def mean(self, layout: Layout) -> Parameterised:
        """A parameter with terms or effects is averaged on the link scale, where they add to it."""
        tensors = {}
        for key, block in layout.blocks.items():
            values = self.tensors[key]
            if block.design.size == 1 and not block.link.circular and not block.design.formulas[0].random:
                tensors[key] = block.from_natural(block.natural(values).mean(axis=0))
            else:
                tensors[key] = np.where(block.free, values.mean(axis=0), values[0])
        return Parameterised(layout, tensors, {column: u.mean(axis=0) for column, u in self.effects.items()})
