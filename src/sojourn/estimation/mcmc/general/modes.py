"""Where chains begin: overdispersed round the posterior's best mode, and round any that competes with it."""

import math
from dataclasses import dataclass

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.estimation.initialisation.pilots import pilot_subset
from sojourn.estimation.laplace.pooled import off_the_edges, pooled_problem
from sojourn.estimation.laplace.start_search import ordered_starts
from sojourn.estimation.lbfgs import Iterate, lbfgs
from sojourn.estimation.mcmc.driver import SEARCHED_STEPS
from sojourn.estimation.mcmc.hmc.metric import Metric, curvature_metric
from sojourn.estimation.mcmc.posterior.joint import JointPosterior
from sojourn.estimation.mcmc.posterior.labels import permuted
from sojourn.estimation.mle.local_optimiser import LocalOptimiser, Run
from sojourn.estimation.mle.start_search import StartSearch, default_starts
from sojourn.estimation.relabelling.constrained import STRONG_EVIDENCE, in_standard_order
from sojourn.estimation.relabelling.label_switching import Symmetry
from sojourn.estimation.successive_halving import best_first
from sojourn.families.ordinal import Cumulative
from sojourn.model.likelihood.problem import Problem
from sojourn.model.spec.layout import Tensors
from sojourn.model.spec.permutations import other_orders

_ROUGH = 0.01  # in log-likelihood; the priors will move an optimum anyway
_CANDIDATES, _CANDIDATE_GAP = 3, 10.0  # optima, and how far behind; priors seldom make up for more
_COMPETING = math.log(5)  # a mode with this much less mass than the best would not earn one of four chains
_MOST_RATIO = 3.0  # in the root of a start's correlations, which is a correlation of 0.95
_SHARE = 1e-3  # the least of an ordered level at a start, which makes its threshold finite
_STEEP = 10.0  # a prior's gradient over the data's information; a Newton step this long in a log overshoots
_ROUNDS, _STEPS = 6, 40  # of L-BFGS; bounds on the work, as chains need only start near a mode
_SCATTER = 2.0  # in posterior sds, so that R-hat means something (Gelman and Rubin, 1992)
_GIVEN_ORDER = "The posterior is given that every group keeps the population's order."


@dataclass(frozen=True)
class Guess:
    flat: Array
    effects: dict[str, Array]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Mode:
    position: Array
    metric: Metric
    log_mass: float  # by Laplace's approximation, up to a constant


def guesses(problem: Problem, rng: np.random.Generator) -> list[Guess]:
    """The likelihood's sound optima, best first. Without any, the prior alone must keep a chain from a spike."""
    starts = ordered_starts(problem, rng, _CANDIDATES, _ROUGH, _GIVEN_ORDER) if problem.layout.random else []
    found = [Guess(_inside(problem, tensors), effects, tuple(notes)) for tensors, effects, notes in starts]
    return found or [Guess(_inside(problem, own), {}) for own in _pooled_optima(problem, rng)]


def _inside(problem: Problem, tensors: Tensors) -> Array:
    """A flat vector off the edges of the ranges.

    An ordered level that a state never shows leaves a threshold at infinity, where no prior can move it.
    """
    internal = problem.to_internal(tensors)
    for key, block in problem.layout.blocks.items():
        if isinstance(block.link, Cumulative):
            intercepts = internal[key][..., :1]
            eased = block.link.forward(
                (block.link.inverse(intercepts) + _SHARE) / (1 + _SHARE * block.link.levels)
            )
            intercepts[...] = np.where(block.free[..., :1], eased, intercepts)
    return off_the_edges(problem, problem.to_user(internal))


def _pooled_optima(problem: Problem, rng: np.random.Generator) -> list[Tensors]:
    whole = pooled_problem(problem) if problem.layout.random else problem
    pooled = pilot_subset(whole, SEARCHED_STEPS) or whole
    search = StartSearch(LocalOptimiser(pooled, 300, _ROUGH), rng)
    search.explore(default_starts(problem.spec.states))
    runs = best_first(search.optima, lambda run: run.log_likelihood, _CANDIDATE_GAP)[:_CANDIDATES]
    guesses = (search.starts.draw(number, rng) for number in range(_CANDIDATES))
    found = [run.tensors for run in runs] or [search.starts.coefficients(guess) for guess in guesses]
    # On all the data, as a subset has other first steps.
    optimiser = LocalOptimiser(whole, 30, _ROUGH)
    starts = (Run(whole.to_internal(pooled.to_user(own))) for own in found)
    return [whole.to_user(in_standard_order(optimiser, start).tensors) for start in starts]


def _off_the_walls(joint: JointPosterior, flat: Array) -> Array:
    """An estimate at infinity, such as a t's df, may lie on a wall of its prior so steep as to derail L-BFGS."""
    logs = np.zeros(len(flat), bool)
    for predictor in joint.problem.predictors.values():
        logs[predictor.block.index[..., 0][predictor.block.free[..., 0]]] = predictor.block.link.has_edge
    with np.errstate(all="ignore"):
        while True:
            (log_density,), (gradient,) = joint.prior.at(flat[None])
            moved = flat + np.sign(gradient) * logs * (np.abs(gradient) > _STEEP * joint.information)
            if not joint.prior.at(moved[None])[0][0] > log_density:
                return flat
            flat = moved


def _as_values(joint: JointPosterior, guess: Guess) -> Array:
    """A vanished sd is brought back to where the data could just notice it, and a perfect correlation eased."""
    flat, by_column = guess.flat, guess.effects
    if by_column:
        flat, by_column = joint.centring.convert(flat, by_column, to_user=False)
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
            values[places], np.minimum(least[free], np.log(joint.prior.group_sds[places]))
        )
    return values


def labelled_starts(joint: JointPosterior, found: list[Guess]) -> Array:
    """A position for each guess, in a fit's order unless another is far more probable.

    The likelihood cannot say which state a prior was meant for. It has already weighed fixed initial probabilities.
    """
    symmetry = Symmetry.of(joint.problem, joint.prior.given.statements(), but_for_initial=True)
    states, starts = joint.problem.spec.states, []
    others = other_orders(states, most_to_enumerate=5)
    orders = np.vstack([np.arange(states), others[~symmetry.keeps(others)]])
    for values in (_as_values(joint, guess)[None] for guess in found):
        positions = joint.positions(np.vstack([permuted(joint, values, order) for order in orders]))
        log_densities = joint.at(positions)[0]
        best = np.argmax([log_densities[0] + STRONG_EVIDENCE, *log_densities[1:]])
        starts += [positions[best]] * bool(np.isfinite(log_densities[best]))
    if not starts:
        raise SojournError(
            "The data are impossible at every start. Check that forbid, fixed values, known states and the "
            "priors allow them, and that the links keep each parameter in its range."
        )
    return np.array(starts)


def find_modes(joint: JointPosterior, starts: Array) -> list[Mode]:
    """The mode with the most mass, and then those that compete with it."""
    return best_first([_optimise(joint, start) for start in starts], lambda mode: mode.log_mass, _COMPETING)


def _optimise(joint: JointPosterior, position: Array) -> Mode:
    """Rounds of L-BFGS, each under a fresh metric, until one gains little."""
    for _ in range(_ROUNDS):
        metric = curvature_metric(joint, position)
        origin, best = _lbfgs_round(joint, position, metric)
        if joint.on_spike(best.solution[None])[0]:
            best = origin
        position = best.solution
        if not best.value > origin.value + 1:
            break
    return Mode(position, metric, best.value + metric.log_volume)


def _lbfgs_round(
    joint: JointPosterior, start: Array, metric: Metric
) -> tuple[Iterate[Array], Iterate[Array]]:
    """Where it began, and the best that it found."""

    def objective(point: Array, _: Array) -> Iterate[Array]:
        positions = start + metric.unwhiten(point[None])
        log_densities, gradients = joint.at(positions)
        return Iterate(positions[0], log_densities[0], metric.whiten_gradient(gradients)[0])

    origin = objective(np.zeros(joint.size), start)
    newton = max(float(np.linalg.norm(np.asarray(origin.gradient))), 1.0)
    return origin, lbfgs(objective, origin, _STEPS, 1e-2, first_step=newton, memory=10, line_steps=30)[0]


def scatter(joint: JointPosterior, mode: Mode, rng: np.random.Generator) -> Array:
    """A position further out than the posterior's own draws, but not down a cliff."""
    step = mode.metric.unwhiten(_SCATTER * rng.standard_normal((1, joint.size)))
    lowest = joint.at(mode.position[None])[0][0] - _SCATTER**2 * (joint.size + 3)
    sound = not joint.on_spike(mode.position[None])[0]
    while joint.at(mode.position + step)[0][0] < lowest or (
        sound and joint.on_spike(mode.position + step)[0]
    ):
        step *= 0.7
    return mode.position + step[0]
