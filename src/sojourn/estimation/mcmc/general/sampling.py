"""Sampling a model that is not conjugate, from its starts to its relabelled draws."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.estimation.mcmc.driver import Sampler, Schedule, run_sampler
from sojourn.estimation.mcmc.general.modes import Mode, find_modes, guesses, labelled_starts, scatter
from sojourn.estimation.mcmc.hmc.sampler import HamiltonianSampler
from sojourn.estimation.mcmc.multilevel.sampler import MultilevelSampler
from sojourn.estimation.mcmc.multilevel.tables import has_tables
from sojourn.estimation.mcmc.posterior.joint import JointPosterior
from sojourn.estimation.mcmc.posterior.labels import relabel, round_their_mean, with_components_sorted
from sojourn.estimation.mcmc.priors.given import GivenPriors
from sojourn.estimation.mcmc.priors.prior import Prior
from sojourn.estimation.mcmc.sampled import Sampled, mean_tensor
from sojourn.kernels.threads import serial_algebra
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import read_only
from sojourn.model.random_effects.shifts import shifted
from sojourn.model.spec.layout import Layout, Parameters, Tensors

_KEPT_EFFECTS = 20_000_000  # numbers, or 160 MB; beyond it the groups' effects are kept for some draws only
_DIVERGENT_SHARE = 0.02  # a few trajectories meet a wall, such as the edge of a range, in a sound run too


@serial_algebra
def sample_general(
    problem: Problem, rng: np.random.Generator, schedule: Schedule, priors: Mapping[str, Any] | None
) -> Sampled:
    chains, layout = schedule.chains, problem.layout
    if not layout.size:
        raise SojournError("The model fixes every parameter, so there is nothing to sample.")
    # With groups, each chain has its own paths, and `_stride` bounds the effects.
    of_groups = 8 * (chains * len(problem.steps) * problem.spec.states + 4 * _KEPT_EFFECTS)
    schedule.check_room(
        sum(block.index.size for block in layout.blocks.values()), of_groups * bool(layout.random.groupings)
    )
    given = GivenPriors(layout, priors)
    prior, found = Prior(problem, given), guesses(problem, rng)
    joint = JointPosterior(problem, prior, found[0].flat, chains)
    starts = labelled_starts(joint, found)
    joint = joint.keeping_order(starts[0])
    modes = find_modes(joint, starts)
    if joint.penalty:  # priors may have moved the population far from its start
        joint = joint.keeping_order(modes[0].position)

    for sampler in _samplers(joint, modes, schedule, rng):
        try:
            flats, values = _collect(joint, sampler, schedule)
        except FloatingPointError:  # a path of states was too unlikely for the sweeps to vouch for
            continue
        if not joint.on_spike(joint.positions(values[:, -1])).any():
            break
        if flats.shape[1] < schedule.draws:
            raise KeyboardInterrupt  # the draws so far are unsound

    draws = flats.shape[1]
    flats, values, stride = np.concatenate(flats), np.concatenate(values), _stride(joint, chains, draws)
    kept = np.arange(chains * draws).reshape(chains, draws)[:, ::stride].ravel()
    flats, values = relabel(joint, flats, values, kept)
    variances = _mean_variance_components(joint, flats)
    effects = {column: values[:, latents.places] for column, latents in joint.groupings.items()}
    flats = with_components_sorted(problem, flats, given)
    flats, effects = joint.centring.convert(flats, effects, to_user=True)
    tensors = _centred_angles(layout, problem.to_user(layout.unpack(flats)))
    means = [effects[column].mean(axis=0)[members] for column, members in joint.members.items()]
    return Sampled(
        shifted(joint.problem, np.hstack(means)) if effects else problem,
        read_only(_named(layout, tensors, chains)),
        schedule.burn_in,
        sampler.name,
        _doubts(sampler.divergences / (chains * draws)),
        found[0].notes * bool(joint.penalty),
        coefficients={key: tensor[kept] for key, tensor in tensors.items()},
        effects=effects,
        stride=stride,
        mean_variance_components=variances,
    )


def _samplers(
    joint: JointPosterior, modes: list[Mode], schedule: Schedule, rng: np.random.Generator
) -> Iterator[MultilevelSampler | HamiltonianSampler]:
    """Those that serve the model, the faster first."""
    rngs = [np.random.default_rng(seed) for seed in rng.integers(2**63, size=schedule.chains)]
    starts = np.array([scatter(joint, mode, own) for mode, own in zip(itertools.cycle(modes), rngs)])
    if has_tables(joint):
        yield MultilevelSampler(joint, joint.values(starts), rngs)
    yield HamiltonianSampler(joint, modes[0].metric, starts, schedule.burn_in, rng)


def _stride(joint: JointPosterior, chains: int, draws: int) -> int:
    """One draw in this many keeps its effects. As a power of two, it can grow while the chains run."""
    least = math.ceil(chains * max(draws, 1) * joint.size / _KEPT_EFFECTS) if joint.groupings else 1
    return 1 << (least.bit_length() - 1)


def _collect(joint: JointPosterior, sampler: Sampler, schedule: Schedule) -> tuple[Array, Array]:
    """Each (chains, draws, ...): every draw's flat vector, and the values of one draw in `_stride`."""
    flats = np.empty((schedule.chains, schedule.draws, joint.flat_size))
    kept: dict[int, Array] = {}
    stride = 1

    def record(sweeps: range, values: Array) -> None:
        nonlocal kept, stride
        if (wider := _stride(joint, schedule.chains, sweeps.start)) > stride:
            stride, kept = wider, {number: kept[number] for number in range(0, sweeps.start, wider)}
        flats[:, sweeps] = values[..., : joint.flat_size]
        kept |= {number: values[:, k].copy() for k, number in enumerate(sweeps) if number % stride == 0}

    done = run_sampler(sampler, schedule, record)
    numbers = range(0, done, _stride(joint, schedule.chains, done))
    return flats[:, :done], np.stack([kept[number] for number in numbers], axis=1)


def _mean_variance_components(joint: JointPosterior, flats: Array) -> Tensors:
    """Averaged at a far x = 0, sds and correlations would no longer cancel where the data lie."""
    layout = joint.problem.layout
    if not any(grouping.sets for grouping in layout.random.groupings.values()):
        return {}
    means = {key: mean_tensor(layout.blocks[key], draws) for key, draws in layout.unpack(flats).items()}
    tensors = layout.unpack(joint.centring.convert(layout.pack(means), {}, to_user=True)[0])
    return {key: tensors[key] for key in layout.random.variance_components}


def _centred_angles(layout: Layout, tensors: Tensors) -> Tensors:
    """Each angle within half a turn of its circular mean, so that plain means and quantiles are right."""
    for key, block in layout.blocks.items():
        if block.link.circular:
            tensors[key][..., 0] = round_their_mean(tensors[key][..., 0])
    return tensors


def _named(layout: Layout, tensors: Tensors, chains: int) -> Parameters:
    """Each (chains, draws, ...), with angles not wrapped."""
    with np.errstate(over="ignore"):
        named = layout.parameters(tensors)
    for key in (key for key, block in layout.blocks.items() if block.link.circular):
        named[key] = np.where(np.isnan(named[key]), np.nan, tensors[key][..., 0].reshape(named[key].shape))
    return {key: v.reshape(chains, len(v) // chains, *v.shape[1:]) for key, v in named.items()}


def _doubts(divergent: float) -> tuple[str, ...]:
    if divergent <= _DIVERGENT_SHARE:
        return ()
    return (
        f"{divergent:.0%} of the trajectories ran into a wall or diverged, so the draws may miss a narrow part of "
        "the posterior. Firmer priors, fewer states or a longer burn_in may help.",
    )
