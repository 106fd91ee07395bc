"""What sampling found, by whichever sampler."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import unknown
from sojourn.estimation.mcmc.convergence import effective_size, r_hat
from sojourn.model.likelihood.e_step import EStep
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised
from sojourn.model.parameters.block import Block
from sojourn.model.random_effects.shifts import as_tensors
from sojourn.model.spec.groups import no_random_effects
from sojourn.model.spec.layout import Layout, Parameters, Tensors


@dataclass(frozen=True, eq=False)
class Sampled:
    """Draws from a posterior, relabelled within and across chains, with the states in the conventional order."""

    problem: Problem  # with each group's mean effects
    draws: Parameters  # by key, each (chains, draws, ...), in the user's units
    burn_in: int
    sampler: str
    doubts: tuple[str, ...] = ()  # the sampler's own
    notes: tuple[str, ...] = ()
    interrupted: bool = False  # whether it has fewer draws than were asked for
    # (steps, states), from `sample_problems`: shares of sampled paths
    state_probabilities: Array | None = None
    # The rest is from a sampler on the link scale, where a value at covariates of zero cannot round to 0 or 1.
    coefficients: Tensors | None = None  # each (kept draws, ...), the chains end to end
    effects: dict[str, Array] = field(default_factory=dict)  # by column, (kept draws, groups, effects)
    stride: int = 1  # each chain keeps those of its first draw, and of one in this many
    mean_variance_components: Tensors = field(default_factory=dict)  # averaged at average covariates

    @property
    def shape(self) -> tuple[int, ...]:
        """Chains, and draws in each."""
        return next(iter(self.draws.values())).shape[:2]

    @cached_property
    def model(self) -> Parameterised:
        """At the posterior mean."""
        layout = self.problem.layout
        if self.coefficients is None:
            means = {key: values.mean(axis=(0, 1)) for key, values in self.draws.items()}
            return Parameterised(layout, layout.tensors(means))
        tensors = {key: mean_tensor(block, self.coefficients[key]) for key, block in layout.blocks.items()}
        effects = {column: u.mean(axis=0) for column, u in self.effects.items()}
        return Parameterised(layout, tensors | self.mean_variance_components, effects)

    def at_mean(self) -> EStep:
        return EStep(self.problem, self.problem.to_internal(self.model.tensors))

    def models(self, count: int) -> list[Parameterised]:
        """At this many draws, spread evenly over the chains."""
        kept = self.shape[0] * math.ceil(self.shape[1] / self.stride)
        return self._models_at(((np.arange(count) + 0.5) * kept / count).astype(int))

    def thinned(self, most: int) -> tuple[Array, list[Parameterised]]:
        """The numbers of at most this many evenly spaced draws of a chain, and the models at them, chain by chain."""
        each = math.ceil(self.shape[1] / self.stride)
        places = np.arange(self.shape[0] * each).reshape(-1, each)[:, :: math.ceil(each / max(most, 1))]
        return self.stride * places[0], self._models_at(places.ravel())

    def _models_at(self, places: Array) -> list[Parameterised]:
        """Among the kept draws, with the chains end to end."""
        layout = self.problem.layout
        if self.coefficients is not None:
            return [Parameterised(layout, _at(self.coefficients, k), _at(self.effects, k)) for k in places]
        tensors = tensors_of_draws(layout, _at(self.draws, np.divmod(places, self.shape[1])))
        return [Parameterised(layout, _at(tensors, k)) for k in range(len(places))]

    def of_groups(self, column: str | None) -> Parameters:
        """(chains, kept draws, groups, ...), for the keys that vary by a grouping column; None for the only one."""
        layout = self.problem.layout
        groupings = layout.random.groupings
        if self.coefficients is None or not groupings:
            raise no_random_effects()
        if (column := column or (next(iter(groupings)) if len(groupings) == 1 else "")) not in groupings:
            raise unknown("grouping column", column, groupings)
        effects, changes, named = self.effects[column], as_tensors(layout, groupings[column].loadings), {}
        for key in dict.fromkeys(component.like for component, _ in groupings[column].members):
            block = layout.keys[key]
            own = self.coefficients[block.key][:, None] + np.tensordot(effects, changes[block.key], 1)
            values = block.natural(own) if key == block.key else own[block.slots[key].where]
            named[key] = values.reshape(self.shape[0], -1, effects.shape[1], *block.slots[key].shape)
            named[key][:, :, :, list(block.silent)] = np.nan
        return named

    @cached_property
    def r_hat(self) -> Parameters:
        return {key: r_hat(values) for key, values in self.draws.items()}

    @cached_property
    def group_r_hat(self) -> dict[str, Parameters]:
        """By grouping column, of each group's own parameters."""
        return {
            column: {key: r_hat(values) for key, values in self.of_groups(column).items()}
            for column in self.problem.layout.random.groupings
        }

    @cached_property
    def effective_size(self) -> Parameters:
        return {key: effective_size(values) for key, values in self.draws.items()}


def _at(arrays: dict[str, Array], index: Any) -> dict[str, Array]:
    return {key: values[index] for key, values in arrays.items()}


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
