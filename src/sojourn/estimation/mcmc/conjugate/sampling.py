"""Gibbs sampling of conjugate problems, from their starts to their relabelled draws."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sojourn.arrays import Array, Seed
from sojourn.errors import SojournError
from sojourn.estimation.initialisation.pilots import pilot_subset
from sojourn.estimation.maximum_likelihood import FitOptions, maximise
from sojourn.estimation.mcmc.conjugate.batch import GibbsChain
from sojourn.estimation.mcmc.conjugate.pilot_runs import find_starts, launch
from sojourn.estimation.mcmc.conjugate.posterior import ConjugatePosterior
from sojourn.estimation.mcmc.conjugate.sampler import GibbsSampler, count_visits, gains_by_folding, path_bytes
from sojourn.estimation.mcmc.conjugate.spikes import GuardedSampler
from sojourn.estimation.mcmc.driver import SEARCHED_STEPS, Schedule, run_sampler
from sojourn.estimation.mcmc.priors.given import GivenPriors
from sojourn.estimation.mcmc.sampled import Sampled
from sojourn.estimation.relabelling.constrained import STRONG_EVIDENCE, order_under_initial
from sojourn.estimation.relabelling.label_switching import align
from sojourn.estimation.relabelling.ordering import ordering_values
from sojourn.kernels.assignment import permute_tables
from sojourn.kernels.threads import in_parallel, serial_algebra
from sojourn.model.likelihood.e_step import EStep, evaluate
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import read_only
from sojourn.model.spec.permutations import best_match

_PATHS = 200  # sampled for the probabilities of the states, which then have an error of at most 0.035


def sample_problems(
    problems: Sequence[Problem],
    seeds: Sequence[Seed],
    *,
    draws: int = 3000,
    burn_in: int = 1000,
    chains: int = 4,
    priors: Mapping[str, Any] | None = None,
) -> list[Sampled]:
    """Sample many simulated data sets under conjugate models, for which a brief search for starts is enough.

    A sample depends on its own problem and seed alone: not on the other problems, their order, or the threads. A
    `SojournError` from one problem ends the whole call.

    Chains of one shape (model, sequence lengths, levels) run sixteen at a time, and fewer cost as much. All draws
    are held in memory, so a long study passes a few batches at a time.
    """
    rngs = [np.random.default_rng(seed) for seed in seeds]
    return sample_conjugate(problems, rngs, Schedule(draws, burn_in, chains), priors, alone=False)


@serial_algebra
def sample_conjugate(
    problems: Sequence[Problem],
    rngs: Sequence[np.random.Generator],
    schedule: Schedule,
    priors: Mapping[str, Any] | None,
    alone: bool,
) -> list[Sampled]:
    """`alone` is for one set of real data, whose many poor modes call for a thorough search. Long data are folded."""
    posteriors = [ConjugatePosterior(problem, GivenPriors(problem.layout, priors)) for problem in problems]
    first, chains = posteriors[0], schedule.chains
    folded = alone and gains_by_folding(first, chains)
    paths = path_bytes(first, len(posteriors) * chains, folded)
    schedule.check_room(sum(posterior.prior[0].size for posterior in posteriors), paths)

    found = find_starts(list(map(_searched, posteriors)), rngs, chains, thorough=alone)
    starts = list(map(_in_order_of_fit, posteriors, map(_moved, posteriors, found)))
    sampler = GibbsSampler(list(itertools.chain(*starts)), schedule.draws, schedule.burn_in, folded=folded)
    # A chain would never leave a spike, so the rest of its run would be wasted.
    run_sampler(sampler, schedule, is_stuck=lambda: alone and _is_captured(first, sampler.draws))

    draws = [sampler.draws[number * chains : (number + 1) * chains] for number in range(len(posteriors))]
    for number, posterior in enumerate(posteriors):
        if _is_captured(posterior, draws[number]):
            guarded = GuardedSampler(starts[number], schedule, rngs[number])
            done = run_sampler(guarded, schedule, task="Sampling again, away from tied values")
            draws[number] = guarded.draws(done)

    tables = in_parallel(lambda job: _aligned(*job), zip(posteriors, draws, strict=True))
    if alone:  # a Posterior works out the probabilities of the states when it is asked
        return [_in_order(first, tables[0], None, schedule)]
    shares = _state_shares(posteriors, tables, rngs)
    return in_parallel(lambda job: _in_order(*job, schedule), zip(posteriors, tables, shares, strict=True))


def _is_captured(posterior: ConjugatePosterior, draws: Sequence[Array]) -> bool:
    return any(posterior.spike(own[-1]) for own in draws)


def _searched(posterior: ConjugatePosterior) -> ConjugatePosterior:
    """What the pilot runs sample: for long data, the posterior of a subset."""
    subset = pilot_subset(posterior.problem, SEARCHED_STEPS)
    return posterior if subset is None else ConjugatePosterior(subset, posterior.given)


def _moved(posterior: ConjugatePosterior, chains: list[GibbsChain]) -> list[GibbsChain]:
    """Chains at the same parameter values on all the data, which are scaled differently."""
    problem, searched = posterior.problem, chains[0].posterior
    if searched is posterior:
        return chains
    tensors = (problem.to_internal(problem.layout.tensors(searched.named(c.parameters))) for c in chains)
    tables = (posterior.as_start(posterior.table(own)) for own in tensors)
    return [GibbsChain(posterior, table, chain.stream) for table, chain in zip(tables, chains, strict=True)]


def _aligned(posterior: ConjugatePosterior, draws: Sequence[Array]) -> Array:
    """The chains' tables end to end, under one labelling.

    `posterior.labels` permutes any model's coefficients, but for two Normal states took 88 µs a draw against 0.03.
    """
    tables = np.concatenate(draws) if draws[1:] else draws[0]
    permute_tables(tables, align(posterior.features(tables), posterior.symmetry))
    return tables


def _state_shares(
    posteriors: Sequence[ConjugatePosterior], tables: Sequence[Array], rngs: Sequence[np.random.Generator]
) -> list[Array]:
    """(states, steps) for each. The sweeps' own paths bore other labels, so fresh ones are sampled."""
    thinned = [own[np.linspace(0, len(own) - 1, _PATHS).astype(int)] for own in tables]
    each = zip(posteriors, thinned, rngs, strict=True)
    return count_visits([launch(posterior, own[:1], rng)[0] for posterior, own, rng in each], thinned)


def _in_order(
    posterior: ConjugatePosterior, tables: Array, shares: Array | None, schedule: Schedule
) -> Sampled:
    """With the states in the conventional order: by their `shares` of the steps, or those at the posterior mean."""
    problem, symmetry, tensors = posterior.problem, posterior.symmetry, posterior.tensors(tables.mean(axis=0))
    values = ordering_values(problem, tensors, EStep(problem, tensors).weights if shares is None else shares)
    if len(posterior.swaps):
        order = order_under_initial(problem, tensors, values, symmetry.allows)
    else:
        order = symmetry.sorted_by(values)
    permute_tables(tables, np.tile(order, (len(tables), 1)))
    draws = read_only(posterior.named(tables.reshape(schedule.chains, -1, *tables.shape[1:])))
    probabilities = None if shares is None else shares.T[:, order]
    return Sampled(problem, draws, schedule.burn_in, "Gibbs", state_probabilities=probabilities)


def _in_order_of_fit(posterior: ConjugatePosterior, chains: list[GibbsChain]) -> list[GibbsChain]:
    """Sweeps cannot pass a probability of 0 from state to state, so there a chain must begin in a fit's order."""
    initial = posterior.fixed_initial
    if not posterior.problem.spec.transitions.forbid and (initial is None or initial.all()):
        return chains
    try:
        estimate = maximise(posterior.problem, FitOptions(), np.random.default_rng(0))
    except SojournError:
        return chains
    fitted = evaluate(estimate.problem, estimate.coefficients).weights
    return [_matched(chain, fitted) for chain in chains]


def _matched(chain: GibbsChain, fitted: Array) -> GibbsChain:
    """With the labels of these smoothed states, unless priors or the data speak strongly against them."""
    posterior, tables = chain.posterior, np.array([chain.parameters] * 2)
    order = best_match(fitted @ posterior.evaluate(tables[0]).weights.T)
    if posterior.symmetry.allows(order):
        return chain
    permute_tables(tables[1:], order[None])
    tables[1] = posterior.as_start(tables[1])
    # As a density of the values themselves, so that a move that was forbidden costs nothing for being rare.
    logs = np.log(np.where(posterior.prior[0] > 0, tables, 1)[:, posterior.drawn]).sum(axis=(1, 2))
    old, new = (
        [posterior.evaluate(table).log_likelihood for table in tables] + posterior.log_prior(tables) - logs
    )
    return chain._replace(parameters=tables[1]) if new > old - 2 * STRONG_EVIDENCE else chain
