"""What sampling found, by whichever sampler."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import unknown
from sojourn.estimation.mcmc.conjugate.gibbs import sample_alone
from sojourn.estimation.mcmc.conjugate.posterior import is_conjugate
from sojourn.estimation.mcmc.conjugate.spikes import refusal
from sojourn.estimation.mcmc.convergence import effective_size, r_hat
from sojourn.estimation.mcmc.general import sample_general
from sojourn.estimation.mcmc.posterior.coefficients import Coefficients
from sojourn.estimation.mcmc.schedule import Schedule
from sojourn.estimation.mle.degeneracy import DegeneracyCheck
from sojourn.model.likelihood.e_step import EStep
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised, read_only
from sojourn.model.spec.groups import no_random_effects
from sojourn.model.spec.layout import Parameters
from sojourn.progress import announce


@dataclass(frozen=True, eq=False)
class Sampled:
    problem: Problem
    draws: Parameters  # by key, each (chains, draws, ...), relabelled and in the user's units
    burn_in: int
    sampler: str
    coefficients: Coefficients | None = None  # from a sampler that works on the link scale
    doubts: tuple[str, ...] = ()  # the sampler's own
    notes: tuple[str, ...] = ()
    interrupted: bool = False  # whether it has fewer draws than were asked for

    @property
    def shape(self) -> tuple[int, ...]:
        """Chains, and draws in each."""
        return self.draws["transitions"].shape[:2]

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
        # All at once, and without the checks of a user's values, which would cost more than a pass over short data.
        tensors = {key: np.repeat(b.constant[None], len(places), axis=0) for key, b in layout.blocks.items()}
        for key, block in layout.keys.items():
            where = block.slots[key].where
            values = self.draws[key][np.divmod(places, self.shape[1])].reshape(
                tensors[block.key][where].shape
            )
            with np.errstate(divide="ignore"):
                tensors[block.key][where] = block.link.forward(values) if key == block.key else values
        tensors = {key: block.referenced(tensors[key]) for key, block in layout.blocks.items()}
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


def sample_posterior(
    problem: Problem,
    rng: np.random.Generator,
    draws: int,
    burn_in: int,
    chains: int,
    priors: Mapping[str, Any] | None,
    keeps_from: float = math.inf,
) -> Sampled:
    """As `Model.sample` documents it. `keeps_from` is the `Schedule`'s."""
    schedule = Schedule.checked(draws, burn_in, chains, keeps_from)
    if is_conjugate(problem.spec):
        announce("Looking for starts", 0)
        named = sample_alone(problem, rng, schedule, priors)
        sampled = Sampled(problem, read_only(named), burn_in, "Gibbs", doubts=schedule.doubts)
    else:
        found = sample_general(problem, rng, schedule, priors)
        named, doubts = read_only(found.parameters), found.doubts + schedule.doubts
        sampled = Sampled(
            found.problem, named, burn_in, found.sampler, found.coefficients, doubts, found.notes
        )
        if (judge := DegeneracyCheck(sampled.problem)).has_ties and (spike := judge.spike(sampled.at_mean())):
            raise refusal(spike)
    if (kept := sampled.shape[1]) == draws:
        return sampled
    doubt = f"Sampling was interrupted, so each chain has only {kept:,} of the {draws:,} draws asked for."
    return replace(sampled, doubts=(doubt, *sampled.doubts), interrupted=True)
