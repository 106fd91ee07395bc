"""What sampling found, by whichever sampler."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import unknown
from sojourn.estimation.mcmc.coefficients import Coefficients, tensors_of_draws
from sojourn.estimation.mcmc.convergence import effective_size, r_hat
from sojourn.model.likelihood.e_step import EStep
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised
from sojourn.model.spec.groups import no_random_effects
from sojourn.model.spec.layout import Parameters


@dataclass(frozen=True, eq=False)
class Sampled:
    """Draws from a posterior, relabelled within and across chains, with the states in the conventional order."""

    problem: Problem  # with each group's mean effects
    draws: Parameters  # by key, each (chains, draws, ...), in the user's units
    burn_in: int
    sampler: str
    coefficients: Coefficients | None = None  # from a sampler that works on the link scale
    doubts: tuple[str, ...] = ()  # the sampler's own
    notes: tuple[str, ...] = ()
    interrupted: bool = False  # whether it has fewer draws than were asked for
    # (steps, states), from `sample_problems`: shares of sampled paths
    state_probabilities: Array | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """Chains, and draws in each."""
        return next(iter(self.draws.values())).shape[:2]

    @cached_property
    def model(self) -> Parameterised:
        """At the posterior mean."""
        if self.coefficients is not None:
            return self.coefficients.mean(self.problem.layout)
        means = {key: values.mean(axis=(0, 1)) for key, values in self.draws.items()}
        return Parameterised(self.problem.layout, self.problem.layout.tensors(means))

    def at_mean(self) -> EStep:
        return EStep(self.problem, self.problem.to_internal(self.model.tensors))

    def models(self, count: int) -> list[Parameterised]:
        """At this many draws, spread evenly over the chains."""
        each = len(self._whole)
        return self._models_at(((np.arange(count) + 0.5) * self.shape[0] * each / count).astype(int))

    def thinned(self, most: int) -> tuple[Array, list[Parameterised]]:
        """The numbers of at most this many evenly spaced draws of a chain, and the models at them, chain by chain."""
        each = len(self._whole)
        places = np.arange(0, each, math.ceil(each / max(most, 1)))
        return self._whole[places], self._models_at(
            np.add.outer(np.arange(self.shape[0]) * each, places).ravel()
        )

    @cached_property
    def _whole(self) -> Array:
        """The numbers of a chain's draws that were kept with their effects."""
        return np.arange(0, self.shape[1], 1 if self.coefficients is None else self.coefficients.stride)

    def _models_at(self, places: Array) -> list[Parameterised]:
        """Among those draws, with the chains end to end."""
        layout = self.problem.layout
        if self.coefficients is not None:
            return [self.coefficients.model(layout, place) for place in places.tolist()]
        chosen = np.divmod(places, self.shape[1])
        tensors = tensors_of_draws(layout, {key: values[chosen] for key, values in self.draws.items()})
        return [Parameterised(layout, {key: t[k] for key, t in tensors.items()}) for k in range(len(places))]

    def of_groups(self, column: str | None) -> Parameters:
        """The parameters that vary by a grouping column, which may be left out if there is only one."""
        layout = self.problem.layout
        groupings = layout.random.groupings
        if self.coefficients is None or not groupings:
            raise no_random_effects()
        if (column := column or (next(iter(groupings)) if len(groupings) == 1 else "")) not in groupings:
            raise unknown("grouping column", column, groupings)
        named = self.coefficients.of_groups(layout, column)
        return {key: values.reshape(self.shape[0], -1, *values.shape[1:]) for key, values in named.items()}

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
