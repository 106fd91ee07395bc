"""Sampling a model that is not conjugate, from its starts to its relabelled draws."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.estimation.mcmc.hmc.hamiltonian import Hamiltonian
from sojourn.estimation.mcmc.modes import Mode, find_modes, guesses, labelled_starts, scatter
from sojourn.estimation.mcmc.multilevel.sampler import Multilevel
from sojourn.estimation.mcmc.multilevel.tables import has_tables
from sojourn.estimation.mcmc.posterior.coefficients import Coefficients, mean_tensor
from sojourn.estimation.mcmc.posterior.joint import Joint
from sojourn.estimation.mcmc.posterior.labels import (
    find_symmetry,
    relabel,
    round_their_mean,
    with_components_sorted,
)
from sojourn.estimation.mcmc.priors.given import Priors
from sojourn.estimation.mcmc.priors.prior import Prior
from sojourn.estimation.mcmc.schedule import Schedule
from sojourn.kernels.threads import serial_algebra
from sojourn.model.likelihood.problem import Problem
from sojourn.model.random_effects.shifts import shifted
from sojourn.model.spec.layout import Layout, Parameters, Tensors
from sojourn.progress import announce

_KEPT_EFFECTS = 20_000_000  # beyond this many numbers, the groups' effects are kept for some draws only
_DIVERGENT_SHARE = 0.02


@dataclass(frozen=True)
class Draws:
    problem: Problem  # with each group's mean effects
    parameters: Parameters  # each (chains, draws, ...)
    coefficients: Coefficients
    sampler: str
    doubts: tuple[str, ...]
    notes: tuple[str, ...]


@serial_algebra
def sample_general(
    problem: Problem,
    rng: np.random.Generator,
    schedule: Schedule,
    priors: Mapping[str, Any] | None,
) -> Draws:
    chains, layout = schedule.chains, problem.layout
    if not layout.size:
        raise SojournError("The model fixes every parameter, so there is nothing to sample.")
    # With groups, each chain has its own paths, and `_stride` bounds the effects.
    of_groups = 8 * (chains * len(problem.steps) * problem.spec.states + 4 * _KEPT_EFFECTS)
    schedule.check_room(
        sum(block.index.size for block in layout.blocks.values()), of_groups * bool(layout.random.groupings)
    )
    given = Priors(layout, priors)
    prior, symmetry = Prior(problem, given), find_symmetry(problem, given)
    announce("Looking for starts", 0)
    found = guesses(problem, rng, schedule)
    joint = Joint(problem, prior, found[0].flat, chains)
    starts = labelled_starts(joint, found[: 1 if schedule.is_trial else None])
    joint = joint.keeping_order(starts[0])
    modes = find_modes(joint, starts, schedule.is_trial)
    if joint.penalty:  # priors may have moved the population far from its start
        joint = joint.keeping_order(modes[0].position)
    for sampler in _samplers(joint, modes, chains, rng):
        try:
            flats, values = _collect(joint, sampler.run(schedule.burn_in, schedule.draws), schedule)
        except FloatingPointError:  # a path of states was too unlikely for the sweeps to vouch for
            continue
        if not joint.on_spike(joint.positions(values[:, -1])).any():
            break
        if flats.shape[1] < schedule.draws:
            raise KeyboardInterrupt  # the draws so far are unsound
    draws = flats.shape[1]
    flats, values, stride = np.concatenate(flats), np.concatenate(values), _stride(joint, chains, draws)
    kept = np.arange(chains * draws).reshape(chains, draws)[:, ::stride].ravel()
    flats, values = relabel(joint, flats, values, kept, symmetry)
    mean_spreads = _mean_spreads(joint, flats)
    effects = {column: values[:, latents.places] for column, latents in joint.groupings.items()}
    flats, effects = joint.centring.to_user(with_components_sorted(problem, flats, given), effects)
    tensors = _centred_angles(layout, problem.to_user(layout.unpack(flats)))
    means = {column: u.mean(axis=0)[joint.members[column]] for column, u in effects.items()}
    return Draws(
        shifted(joint.problem, means) if effects else problem,
        {key: v.reshape(chains, draws, *v.shape[1:]) for key, v in _named(layout, tensors).items()},
        Coefficients({key: tensor[kept] for key, tensor in tensors.items()}, effects, stride, mean_spreads),
        sampler.name,
        _doubts(sampler.divergences / (chains * draws)),
        found[0].notes * bool(joint.penalty),
    )


def _samplers(
    joint: Joint, modes: list[Mode], chains: int, rng: np.random.Generator
) -> Iterator[Multilevel | Hamiltonian]:
    """Those that serve the model, the faster first."""
    rngs = [np.random.default_rng(seed) for seed in rng.integers(2**63, size=chains)]
    starts = np.array([scatter(joint, mode, own) for mode, own in zip(itertools.cycle(modes), rngs)])
    if has_tables(joint):
        yield Multilevel(joint, joint.values(starts), rngs)
    yield Hamiltonian(joint, modes[0].metric, starts, rngs, rng)


def _stride(joint: Joint, chains: int, draws: int) -> int:
    """One draw in this many keeps its effects. As a power of two, it can grow while the chains run."""
    least = math.ceil(chains * draws * joint.size / _KEPT_EFFECTS) if joint.groupings else 1
    return 1 << (least.bit_length() - 1)


def _collect(joint: Joint, parts: Iterator[Array], schedule: Schedule) -> tuple[Array, Array]:
    """Each (chains, draws, ...): every draw's flat vector, and the values of one draw in `_stride`."""
    flats = np.empty((schedule.chains, schedule.draws, joint.flat_size))
    values: dict[int, Array] = {}
    done, stride = -schedule.burn_in, 1
    with schedule.interruptible(lambda: done > 0):
        for part in parts:
            for row in part:
                if done >= 0:
                    flats[:, done] = row[:, : joint.flat_size]
                    if done % stride == 0:
                        values[done] = row.copy()
                done += 1
            if done > 0 and (wider := _stride(joint, schedule.chains, done)) > stride:
                stride, values = wider, {number: values[number] for number in range(0, done, wider)}
            announce("Sampling", (schedule.burn_in + done) / schedule.sweeps)
    numbers = range(0, done, _stride(joint, schedule.chains, done))
    return flats[:, :done], np.stack([values[number] for number in numbers], axis=1)


def _mean_spreads(joint: Joint, flats: Array) -> Tensors:
    """Averaged at a far x = 0, sds and correlations would no longer cancel where the data lie."""
    layout = joint.problem.layout
    if not any(grouping.sets for grouping in layout.random.groupings.values()):
        return {}
    means = {key: mean_tensor(layout.blocks[key], draws) for key, draws in layout.unpack(flats).items()}
    tensors = layout.unpack(joint.centring.to_user(layout.pack(means), {})[0])
    return {key: tensors[key] for key in layout.random.spreads}


def _centred_angles(layout: Layout, tensors: Tensors) -> Tensors:
    """Each angle within half a turn of its circular mean, so that plain means and quantiles are right."""
    for key, block in layout.blocks.items():
        if block.link.circular:
            tensors[key][..., 0] = round_their_mean(tensors[key][..., 0])
    return tensors


def _named(layout: Layout, tensors: Tensors) -> Parameters:
    with np.errstate(over="ignore"):
        named = layout.parameters(tensors)
    angles = [key for key, block in layout.blocks.items() if block.link.circular]
    unwrapped = {key: tensors[key][..., 0].reshape(named[key].shape) for key in angles}
    return named | {key: np.where(np.isnan(named[key]), np.nan, unwrapped[key]) for key in angles}


def _doubts(divergent: float) -> tuple[str, ...]:
    if divergent <= _DIVERGENT_SHARE:
        return ()
    return (
        f"{divergent:.0%} of the trajectories ran into a wall or diverged, so the draws may miss a narrow part of "
        "the posterior. Firmer priors, fewer states or a longer burn_in may help.",
    )
