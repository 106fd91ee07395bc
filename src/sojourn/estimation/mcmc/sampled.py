"""What sampling found, by whichever sampler."""

import threading
from collections.abc import Mapping
from contextvars import copy_context
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.errors import unknown
from sojourn.estimation.degeneracy import Judge
from sojourn.estimation.mcmc.chains import Progress
from sojourn.estimation.mcmc.convergence import effective_size, r_hat
from sojourn.estimation.mcmc.general.coefficients import Coefficients
from sojourn.estimation.mcmc.general.sampler import sample_general
from sojourn.estimation.mcmc.gibbs import sample_alone
from sojourn.estimation.mcmc.schedule import Schedule
from sojourn.estimation.mcmc.spikes import refusal
from sojourn.estimation.mcmc.target import is_conjugate
from sojourn.model.evaluate import Evaluation
from sojourn.model.layout import Parameters
from sojourn.model.parameterised import Parameterised, read_only
from sojourn.model.problem import Problem
from sojourn.model.random.groups import no_random_effects
from sojourn.progress import announce


@dataclass(frozen=True, eq=False)
class Sampled:
    problem: Problem
    draws: Parameters  # by key, each (chains, draws, ...), relabelled and in the user's units
    burn_in: int
    sampler: str
    coefficients: Coefficients | None = None  # from a sampler that works on the link scale
    notes: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """Chains, and draws in each."""
        return self.draws["transitions"].shape[:2]

    def _with(self, parameters: Parameters) -> Parameterised:
        return Parameterised(self.problem.layout, self.problem.layout.tensors(parameters))

    @cached_property
    def model(self) -> Parameterised:
        """At the posterior mean."""
        if self.coefficients is not None:
            return self.coefficients.mean(self.problem.layout)
        return self._with({key: values.mean(axis=(0, 1)) for key, values in self.draws.items()})

    def at_mean(self) -> Evaluation:
        return Evaluation(self.problem, self.problem.to_internal(self.model.tensors))

    def models(self, count: int) -> list[Parameterised]:
        """At this many draws, spread evenly over the chains."""
        if self.coefficients is not None:
            numbers = (np.arange(count) + 0.5) * len(self.coefficients) / count
            return [self.coefficients.model(self.problem.layout, int(number)) for number in numbers]
        chains, draws = self.shape
        places = (divmod(int(place), draws) for place in (np.arange(count) + 0.5) * chains * draws / count)
        return [self._with({key: values[place] for key, values in self.draws.items()}) for place in places]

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
    def effective_size(self) -> Parameters:
        return {key: effective_size(values) for key, values in self.draws.items()}


def sample_posterior(
    problem: Problem,
    rng: np.random.Generator,
    draws: int,
    burn_in: int,
    chains: int,
    priors: Mapping[str, Any] | None,
) -> Sampled:
    """As `Model.sample` documents it."""
    schedule = Schedule.checked(draws, burn_in, chains)
    if not is_conjugate(problem.spec):
        found = sample_general(problem, rng, schedule, priors)
        named, notes = read_only(found.parameters), found.notes + schedule.notes
        sampled = Sampled(found.problem, named, burn_in, found.sampler, found.coefficients, notes)
        if (judge := Judge(sampled.problem)).has_ties and (spike := judge.spike(sampled.at_mean())):
            raise refusal(spike)
        return sampled
    announce("Looking for starts", 0)
    named = sample_alone(problem, rng, schedule, priors, _announcer())
    return Sampled(problem, read_only(named), burn_in, "Gibbs", notes=schedule.notes)


def _announcer() -> Progress:
    """Passes the progress of any thread on to this thread's listener."""
    context, lock, done = copy_context(), threading.Lock(), 0.0

    def advance(share: float) -> None:
        nonlocal done
        with lock:
            done += share
            context.run(announce, "Sampling", done)

    return advance
