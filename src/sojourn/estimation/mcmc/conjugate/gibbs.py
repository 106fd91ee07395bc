"""Gibbs sampling of conjugate problems, from their starts to their relabelled draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from sojourn.arrays import Array, Seed
from sojourn.errors import SojournError
from sojourn.estimation.initialisation.subsets import scouting_subset
from sojourn.estimation.maximum_likelihood import FitOptions, maximise
from sojourn.estimation.mcmc.conjugate.batch import GibbsChain
from sojourn.estimation.mcmc.conjugate.chains import (
    Trace,
    advancing,
    count_visits,
    gains_by_folding,
    path_bytes,
)
from sojourn.estimation.mcmc.conjugate.pilot_runs import find_starts, launch
from sojourn.estimation.mcmc.conjugate.posterior import ConjugatePosterior, is_conjugate
from sojourn.estimation.mcmc.conjugate.spikes import is_captured, run_guarded
from sojourn.estimation.mcmc.priors.given import Priors
from sojourn.estimation.mcmc.schedule import Schedule
from sojourn.estimation.relabelling.constrained import STRONG_EVIDENCE, order_under_initial
from sojourn.estimation.relabelling.draws import align
from sojourn.estimation.relabelling.ordering import ordering_values
from sojourn.kernels.assignment import permute_tables
from sojourn.kernels.threads import in_parallel, serial_algebra
from sojourn.model.likelihood.e_step import evaluate
from sojourn.model.likelihood.problem import Problem
from sojourn.model.spec.layout import Parameters
from sojourn.progress import announce

_PATHS = 200  # sampled for the probabilities of the states


@dataclass(frozen=True)
class Sample:
    """One problem's posterior, its states in the conventional order."""

    draws: Parameters  # by key, each (chains, draws, ...)
    # (steps, states): shares of the sampled paths. The largest is the decoded state.
    state_probabilities: Array


@serial_algebra
def sample_problems(
    problems: Sequence[Problem],
    seeds: Sequence[Seed],
    *,
    draws: int = 3000,
    burn_in: int = 1000,
    chains: int = 4,
    priors: Mapping[str, Any] | None = None,
) -> list[Sample]:
    """A sample for each problem, which depends on that problem and its seed alone.

    Each of `chains` keeps `draws` sweeps after `burn_in`. The search for starts is brief, which suits simulated
    data, and costs a fraction of the sampling.
    """
    rngs = [np.random.default_rng(seed) for seed in seeds]
    targets, runs = _sample(problems, rngs, Schedule.checked(draws, burn_in, chains), priors)
    shares = _state_shares(targets, runs, rngs)
    return in_parallel(lambda i: _in_order(targets[i], runs[i].draws, shares[i], chains), range(len(runs)))


@serial_algebra
def sample_alone(
    problem: Problem,
    rng: np.random.Generator,
    schedule: Schedule,
    priors: Mapping[str, Any] | None,
) -> Parameters:
    """The draws for one set of real data, whose many poor modes call for a thorough search."""
    (target,), (run,) = _sample([problem], [rng], schedule, priors, alone=True)
    # So much data pin the states down, and more paths would cost as much as many sweeps.
    if gains_by_folding(target, 1):
        weights = target.evaluate(run.draws.mean(axis=0)).weights
    else:
        weights = _state_shares([target], [run], [rng])[0]
    return _named_in_order(
        target, run.draws, _conventional_order(target, run.draws, weights), schedule.chains
    )


def _sample(
    problems: Sequence[Problem],
    rngs: Sequence[np.random.Generator],
    schedule: Schedule,
    priors: Mapping[str, Any] | None,
    alone: bool = False,
) -> tuple[list[ConjugatePosterior], list[Trace]]:
    """For each problem, its chains end to end under one labelling."""
    chains = schedule.chains
    if not all(is_conjugate(problem.spec) for problem in problems):
        raise SojournError("Gibbs sampling needs a conjugate model.")
    targets = [ConjugatePosterior(problem, Priors(problem.layout, priors)) for problem in problems]
    folded = alone and gains_by_folding(targets[0], chains)
    paths = path_bytes(targets[0], len(targets) * chains, folded)
    schedule.check_room(sum(target.prior[0].size for target in targets), paths)
    scouted = [_scouted(target, schedule.scouted_steps, priors) for target in targets]
    found = find_starts(scouted, rngs, chains, thorough=alone and not schedule.is_trial)
    starts = [_moved(chain, targets[number // chains]) for number, chain in enumerate(found)]
    for number, target in enumerate(() if schedule.is_trial else targets):
        own = slice(number * chains, (number + 1) * chains)
        starts[own] = _in_order_of_fit(target, starts[own])
    runs: list[Trace] = []
    with schedule.interruptible(lambda: bool(runs) and len(runs[0].draws) > 0):
        for share, runs in advancing(starts, schedule.draws, schedule.burn_in, folded=folded):
            announce("Sampling", share)
            if alone and is_captured(targets[0], runs):  # it would never leave, so the rest would be wasted
                break
    for number, rng in enumerate(rngs):
        own = slice(number * chains, (number + 1) * chains)
        if is_captured(targets[number], runs[own]):
            runs[own] = run_guarded(starts[own], schedule, rng)
    return targets, in_parallel(
        lambda i: _aligned(targets[i], runs[i * chains : (i + 1) * chains]), range(len(targets))
    )


def _scouted(target: ConjugatePosterior, steps: int, priors: Mapping[str, Any] | None) -> ConjugatePosterior:
    """What the pilots fly over: for long data, a subset."""
    subset = scouting_subset(target.problem, steps)
    return target if subset is None else ConjugatePosterior(subset, Priors(subset.layout, priors))


def _moved(chain: GibbsChain, target: ConjugatePosterior) -> GibbsChain:
    """The chain at the same parameter values on all the data, which are scaled differently."""
    if chain.target is target:
        return chain
    tensors = target.problem.layout.tensors(chain.target.named(chain.parameters))
    return GibbsChain(
        target, target.as_start(target.table(target.problem.to_internal(tensors))), chain.stream
    )


def _state_shares(
    targets: Sequence[ConjugatePosterior], runs: Sequence[Trace], rngs: Sequence[np.random.Generator]
) -> list[Array]:
    """(states, steps) for each. The sweeps' own paths bore other labels, so fresh ones are sampled."""
    thinned = [
        Trace(run.draws[np.linspace(0, len(run.draws) - 1, _PATHS).astype(int)], run.exact) for run in runs
    ]
    readers = [
        launch(target, run.draws[:1], rng)[0] for target, run, rng in zip(targets, runs, rngs, strict=True)
    ]
    return count_visits(readers, thinned)


def _aligned(target: ConjugatePosterior, runs: Sequence[Trace]) -> Trace:
    """The chains end to end, under one labelling."""
    tables = np.concatenate([run.draws for run in runs]) if runs[1:] else runs[0].draws
    permute_tables(tables, align(target.features(tables), target.symmetry))
    return Trace(tables, any(run.exact for run in runs))


def _in_order(target: ConjugatePosterior, tables: Array, weights: Array, chains: int) -> Sample:
    order = _conventional_order(target, tables, weights)
    return Sample(_named_in_order(target, tables, order, chains), weights.T[:, order])


def _named_in_order(target: ConjugatePosterior, tables: Array, order: Array, chains: int) -> Parameters:
    permute_tables(tables, np.tile(order, (len(tables), 1)))
    return target.named(tables.reshape(chains, -1, *tables.shape[1:]))


def _conventional_order(target: ConjugatePosterior, tables: Array, weights: Array) -> Array:
    tensors = target.tensors(tables.mean(axis=0))
    values = ordering_values(target.problem, tensors, weights)
    if not len(target.swaps):
        return target.symmetry.sorted_by(values)
    return order_under_initial(
        target.problem, tensors, values, lambda order: target.symmetry.keeps(order[None])[0]
    )


def _in_order_of_fit(target: ConjugatePosterior, chains: list[GibbsChain]) -> list[GibbsChain]:
    """Sweeps cannot pass a probability of 0 from state to state, so there a chain must begin in a fit's order."""
    initial = target.fixed_initial
    if not target.problem.spec.transitions.forbid and (initial is None or initial.all()):
        return chains
    try:
        estimate = maximise(target.problem, FitOptions(), np.random.default_rng(0))
    except SojournError:
        return chains
    fitted = evaluate(estimate.problem, estimate.coefficients).weights
    return [_matched(chain, fitted) for chain in chains]


def _matched(chain: GibbsChain, fitted: Array) -> GibbsChain:
    """With the labels of these smoothed states, unless priors or the data speak strongly against them."""
    target, tables = chain.target, np.array([chain.parameters] * 2)
    order = scipy.optimize.linear_sum_assignment(
        fitted @ target.evaluate(tables[0]).weights.T, maximize=True
    )[1]
    if target.symmetry.keeps(order[None])[0]:
        return chain
    permute_tables(tables[1:], order[None])
    tables[1] = target.as_start(tables[1])
    # As a density of the values themselves, so that a move that was forbidden costs nothing for being rare.
    logs = np.log(np.where(target.prior[0] > 0, tables, 1)[:, target.drawn]).sum(axis=(1, 2))
    old, new = [target.evaluate(table).log_likelihood for table in tables] + target.log_prior(tables) - logs
    return chain._replace(parameters=tables[1]) if new > old - 2 * STRONG_EVIDENCE else chain
