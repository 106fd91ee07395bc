"""Where chains begin: scattered round the posterior's best mode, and round any that rivals it."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.estimation.initialisation.starts import Starts
from sojourn.estimation.initialisation.subsets import scouting_subset
from sojourn.estimation.laplace.pooled import off_the_edges, pooled_layout
from sojourn.estimation.laplace.search import MarginalSearch
from sojourn.estimation.mcmc.hmc.metric import Metric, curvature_metric, rough_metric
from sojourn.estimation.mcmc.posterior.joint import Joint
from sojourn.estimation.mcmc.posterior.labels import find_symmetry, permuted
from sojourn.estimation.mcmc.schedule import Schedule
from sojourn.estimation.mle.local_optimiser import LocalOptimiser, Run, wall
from sojourn.estimation.mle.search import StartSearch, default_starts
from sojourn.estimation.relabelling.constrained import STRONG_EVIDENCE, in_standard_order
from sojourn.estimation.relabelling.draws import Symmetry, exchanges
from sojourn.families.ordinal import Cumulative
from sojourn.model.likelihood.problem import Problem
from sojourn.model.random_effects.restarts import best_mode, best_ordered_mode, order_notes
from sojourn.model.spec.layout import Tensors

_ROUGH = 0.01  # in log-likelihood
_CANDIDATES, _CANDIDATE_GAP = 3, 10.0  # optima of the likelihood, and how far below the best they may lie
_RIVAL = math.log(5)  # a mode with this much less mass than the best gets no chain
_MOST_RATIO = 3.0  # in the root of a start's correlations, which is a correlation of 0.95
_SHARE = 1e-3  # the least of an ordered level, at a start
_STEEP = 10.0  # a prior's slope, over the data's information
_CLIMB, _TRIAL_CLIMB = (6, 40), (2, 3)  # the most rounds, and steps in each
_FEW_COEFFICIENTS = 60
_SCATTER = 2.0  # of the starts, in posterior sds


@dataclass(frozen=True)
class Guess:
    flat: Array
    effects: dict[str, Array]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Mode:
    position: Array
    height: float
    metric: Metric

    @property
    def log_mass(self) -> float:
        return self.height + self.metric.log_volume


def guesses(problem: Problem, rng: np.random.Generator, schedule: Schedule) -> list[Guess]:
    """The likelihood's sound optima, best first. Without any, the prior alone must keep a chain from a spike."""
    found = _with_effects(problem, rng) if problem.layout.random and not schedule.is_trial else []
    return found or [Guess(_inside(problem, own), {}) for own in _pooled_optima(problem, rng, schedule)]


def _inside(problem: Problem, tensors: Tensors) -> Array:
    return off_the_edges(problem, _with_all_levels(problem, tensors))


def _with_all_levels(problem: Problem, tensors: Tensors) -> Tensors:
    """An ordered level that a state never shows leaves a threshold at infinity, where no prior can pull on it."""
    internal = problem.to_internal(tensors)
    for key, block in problem.layout.blocks.items():
        if isinstance(block.link, Cumulative):
            intercepts = internal[key][..., :1]
            eased = block.link.forward(
                (block.link.inverse(intercepts) + _SHARE) / (1 + _SHARE * block.link.levels)
            )
            intercepts[...] = np.where(block.free[..., :1], eased, intercepts)
    return problem.to_user(internal)


def _with_effects(problem: Problem, rng: np.random.Generator) -> list[Guess]:
    """The starts of a fit, in which no group has been left with its states swapped."""
    search = MarginalSearch(problem, 0, _ROUGH, rng)
    search.explore(None, None)
    mountaineer, found, last = search.mountaineer, [], np.inf
    for start in sorted(search.starts, key=lambda start: -start.value)[:_CANDIDATES]:
        if np.isfinite(start.value) and start.value < last - 1:
            mode, last = best_mode(start.marginal.mode, _ROUGH), start.value
            flat = mountaineer.flat(mode)
            ordered = best_ordered_mode(mode, flat, _ROUGH)
            notes = order_notes(
                mode, ordered, "The posterior is given that every group keeps the population's order."
            )
            tensors, effects = search.problem.to_user(problem.layout.unpack(flat)), ordered.effects
            found.append(Guess(_inside(problem, tensors), mountaineer.latent.by_group(effects), tuple(notes)))
    return found


def _pooled_optima(problem: Problem, rng: np.random.Generator, schedule: Schedule) -> list[Tensors]:
    whole = (
        Problem(pooled_layout(problem), problem.steps, standardise=True) if problem.layout.random else problem
    )
    pooled = scouting_subset(whole, schedule.scouted_steps) or whole
    search = StartSearch(LocalOptimiser(pooled, 30 if schedule.is_trial else 300, _ROUGH), rng)
    search.explore(
        3 if schedule.is_trial else default_starts(problem.spec.states), rearrange=not schedule.is_trial
    )
    runs = search.optima[:_CANDIDATES]
    found = [run.tensors for run in runs if run.log_likelihood > runs[0].log_likelihood - _CANDIDATE_GAP]
    found = found or [Starts(pooled).draw(k, rng) for k in range(_CANDIDATES)]
    # On all the data, as a subset has other first steps.
    climber, starts = (
        LocalOptimiser(whole, 30, _ROUGH),
        (whole.to_internal(pooled.to_user(own)) for own in found),
    )
    return [whole.to_user(in_standard_order(climber, Run(start)).tensors) for start in starts]


def _off_the_walls(joint: Joint, flat: Array) -> Array:
    """An estimate at infinity, such as a t's df, may lie on a wall of its prior so steep as to derail a climb."""
    logs = np.zeros(len(flat), bool)
    for predictor in joint.problem.predictors.values():
        logs[predictor.block.index[..., 0][predictor.block.free[..., 0]]] = predictor.block.link.has_edge
    with np.errstate(all="ignore"):
        while True:
            (height,), (slopes,) = joint.prior.at(flat[None])
            moved = flat + np.sign(slopes) * logs * (np.abs(slopes) > _STEEP * joint.information)
            if not joint.prior.at(moved[None])[0][0] > height:
                return flat
            flat = moved


def _as_values(joint: Joint, guess: Guess) -> Array:
    """A vanished sd is brought back to where the data could just notice it, and a perfect correlation eased."""
    flat, by_column = (
        joint.centring.from_user(guess.flat, guess.effects) if guess.effects else (guess.flat, {})
    )
    values = np.append(_off_the_walls(joint, flat), np.zeros(joint.size - joint.flat_size))
    for column, effects in by_column.items():
        values[joint.groupings[column].places] = effects
    for latents in joint.latents:
        for ratios in (index[index >= 0] for _, index in latents.correlated):
            values[ratios] = np.clip(values[ratios], -_MOST_RATIO, _MOST_RATIO)
        free = latents.sd_places >= 0
        least = -0.5 * np.log(latents.precisions.sum(axis=0))
        places = latents.sd_places[free]
        values[places] = np.maximum(
            values[places], np.minimum(least[free], np.log(joint.prior.spreads[places]))
        )
    return values


def _labellings(symmetry: Symmetry, states: int) -> Array:
    """The present order, and others to try that make a difference."""
    each = np.arange(states)
    if states <= 5:
        orders = np.array(list(itertools.permutations(each)))
    else:
        orders = np.vstack([each[::-1], exchanges(states)[np.triu_indices(states, 1)]])
    return np.vstack([each, orders[~symmetry.keeps(orders)]])


def labelled_starts(joint: Joint, found: list[Guess]) -> Array:
    """A position for each guess, in a fit's order unless another is far more probable.

    The likelihood cannot say which state a prior was meant for. It has already weighed fixed initial probabilities.
    """
    symmetry = find_symmetry(joint.problem, joint.prior.given, but_for_initial=True)
    orders, starts = _labellings(symmetry, joint.problem.spec.states), []
    for values in (_as_values(joint, guess)[None] for guess in found):
        positions = joint.positions(np.vstack([permuted(joint, values, order) for order in orders]))
        heights = joint.at(positions)[0]
        best = np.argmax([heights[0] + STRONG_EVIDENCE, *heights[1:]])
        starts += [positions[best]] * bool(np.isfinite(heights[best]))
    if not starts:
        raise SojournError(
            "The data are impossible at every start. Check that forbid, fixed values, known states and the "
            "priors allow them, and that the links keep each parameter in its range."
        )
    return np.array(starts)


def _climb(
    joint: Joint,
    position: Array,
    height: float,
    metric_at: Callable[[Joint, Array], Metric],
    limits: tuple[int, int],
) -> Mode:
    """Rounds of quasi-Newton steps, each under a fresh metric, until one gains little."""
    rounds, steps = limits
    for _ in range(rounds):
        origin = Mode(position, height, metric_at(joint, position))
        position, height = _ascend(joint, origin, steps)
        if joint.on_spike(position[None])[0]:
            return origin
        if not height > origin.height + 1:
            break
    return Mode(position, height, origin.metric)


def _ascend(joint: Joint, origin: Mode, steps: int) -> tuple[Array, float]:
    slope = origin.metric.pull(joint.at(origin.position[None])[1])[0]
    # The optimiser's first step has length 1. In this unit that is Newton's step, however far off the mode is.
    unit = max(float(np.linalg.norm(slope)), 1.0)

    def locate(point: Array) -> Array:
        return origin.position + origin.metric.stretch(unit * point[None])

    def descend(point: Array) -> tuple[float, Array]:
        if not point.any():
            return 0.0, -unit * slope
        heights, gradients = joint.at(locate(point))
        most, outward = wall(unit * point)
        if origin.height - heights[0] > most:
            return most, unit * outward
        return origin.height - heights[0], -unit * origin.metric.pull(gradients)[0]

    options = {"maxiter": steps, "gtol": 1e-2 * unit, "ftol": 0, "maxls": 30}
    result = scipy.optimize.minimize(
        descend, np.zeros(joint.size), jac=True, method="L-BFGS-B", options=options
    )
    return locate(result.x)[0], origin.height - result.fun


def _mode_from(joint: Joint, position: Array, height: float, is_trial: bool) -> Mode:
    """The true curvature is the safer guide, but for many coefficients too dear to take more than once or twice."""
    if is_trial:
        return _climb(joint, position, height, rough_metric, _TRIAL_CLIMB)
    if joint.flat_size > _FEW_COEFFICIENTS:
        near = _climb(joint, position, height, rough_metric, _CLIMB)
        position, height = near.position, near.height
    return _climb(joint, position, height, curvature_metric, _CLIMB)


def find_modes(joint: Joint, starts: Array, is_trial: bool) -> list[Mode]:
    """The mode with the most mass, and then its rivals."""
    modes = [_mode_from(joint, start, joint.at(start[None])[0][0], is_trial) for start in starts]
    modes.sort(key=lambda mode: -mode.log_mass)
    return [mode for mode in modes if mode.log_mass >= modes[0].log_mass - _RIVAL]


def scatter(joint: Joint, mode: Mode, rng: np.random.Generator) -> Array:
    """A position further out than the posterior's own draws, but not down a cliff."""
    step = mode.metric.stretch(_SCATTER * rng.standard_normal((1, joint.size)))
    lowest = joint.at(mode.position[None])[0][0] - _SCATTER**2 * (joint.size + 3)
    sound = not joint.on_spike(mode.position[None])[0]
    while joint.at(mode.position + step)[0][0] < lowest or (
        sound and joint.on_spike(mode.position + step)[0]
    ):
        step *= 0.7
    return mode.position + step[0]
