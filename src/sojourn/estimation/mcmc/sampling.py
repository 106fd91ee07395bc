"""Sampling one data set: the model chooses the sampler."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sojourn.estimation.mcmc.conjugate.posterior import is_conjugate
from sojourn.estimation.mcmc.conjugate.sampling import sample_conjugate
from sojourn.estimation.mcmc.conjugate.spikes import refusal
from sojourn.estimation.mcmc.driver import Schedule
from sojourn.estimation.mcmc.general.sampling import sample_general
from sojourn.estimation.mcmc.sampled import Sampled
from sojourn.estimation.mle.degeneracy import DegeneracyCheck
from sojourn.model.likelihood.problem import Problem
from sojourn.progress import announce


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
    schedule = Schedule(draws, burn_in, chains, keeps_from)
    announce("Looking for starts", 0)
    if is_conjugate(problem.spec):
        (sampled,) = sample_conjugate([problem], [rng], schedule, priors, alone=True)
    else:
        sampled = sample_general(problem, rng, schedule, priors)
        if (check := DegeneracyCheck(sampled.problem)).has_ties and (spike := check.spike(sampled.at_mean())):
            raise refusal(spike)
    if (kept := sampled.shape[1]) == draws:
        return sampled
    doubt = f"Sampling was interrupted, so each chain has only {kept:,} of the {draws:,} draws asked for."
    return replace(sampled, doubts=(doubt, *sampled.doubts), interrupted=True)
