"""The outer problem of the Laplace approximation: from one start, L-BFGS over the fixed effects and variances."""

from dataclasses import dataclass, replace

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.laplace.approximation import CLOSE, LaplaceApproximation
from sojourn.estimation.laplace.latent_structure import LatentStructure
from sojourn.estimation.laplace.reparameterisation import Reparameterisation, noise_of
from sojourn.estimation.lbfgs import Iterate, lbfgs
from sojourn.model.likelihood.problem import Problem
from sojourn.model.random_effects.inner_problem import (
    EffectDesign,
    InnerProblem,
    conditional_mode,
    information_by_coefficient,
)
from sojourn.model.random_effects.restarts import best_mode

_LONGEST_FIRST_STEP = 8.0  # in standard errors; further off, the old modes are no start for the new
_STEEP = 0.2  # in log-likelihood for one standard error; a run that stalls on such a slope is at no maximum
_NOISE = 1e-9  # in log-likelihood, as the modes are not exact
_ROUND = 60  # L-BFGS steps, after which the reparameterisation is taken to be stale
ROUGH, ROUGH_STEPS = 0.1, 20  # a tolerance and a number of steps that suffice to rank runs
_MOST_ESCAPES = 5  # from false modes; each costs a whole optimisation
_LOOSE = 1e-3  # for modes that only serve to guess the sds


@dataclass(frozen=True)
class LaplaceRun:
    """Where a start has got to."""

    laplace: LaplaceApproximation
    iterations: int = 0
    converged: bool = False
    starts: int = 1  # how many have met here
    is_vanishing: bool = False  # stalled on a slope, where a further step would make a mode vanish

    @property
    def log_likelihood(self) -> float:
        return self.laplace.mode.log_integral


class LaplaceOptimiser:
    def __init__(self, problem: Problem, max_iterations: int) -> None:
        self.problem, self.max_iterations = problem, max_iterations
        self.latent = LatentStructure(problem)

    def begin(self, flat: Array, guess_sds: bool, effects: Array | float = 0.0) -> LaplaceRun:
        """From a flat vector, and each sequence's effects. With `guess_sds`, its sds and correlations are not used."""
        problem, latent = self.problem, self.latent
        information = information_by_coefficient(problem, flat)
        sequences = len(latent.terms[0].of_sequence)
        design = EffectDesign(problem, latent.terms, latent.loadings, information / sequences)
        centre, root = flat.copy(), latent.root(problem.layout.unpack(flat))
        centre[latent.penalised] = 0
        smooths = flat[latent.penalised] / np.where(latent.smooth_scales, latent.smooth_scales, 1)
        values = np.zeros(design.pattern.places.shape)
        values[:, : latent.of_smooths.start], values[:, latent.of_smooths] = effects, smooths
        if guess_sds:
            root = self._with_sds(root, self._generous_sds(information, smooths))
        mode = conditional_mode(InnerProblem(design, centre, root).at_effects(values), _LOOSE)
        for _ in range(2 if guess_sds and mode.is_possible else 0):
            laplace = LaplaceApproximation(mode)
            root = self._with_sds(root, self._updated_sds(laplace))
            mode = laplace.moved(centre, root, _LOOSE).mode
        return LaplaceRun(LaplaceApproximation(conditional_mode(mode, CLOSE, mode.hessian)))

    def _with_sds(self, root: Array, sds: Array) -> Array:
        """The root of independent centred effects with these sds, but for those that are fixed."""
        latent = self.latent
        sds[latent.independent] = sds[latent.first_with_sd][latent.sd_number]
        return latent.mixing * np.where(latent.sd_place >= 0, sds, root.diagonal())

    def _generous_sds(self, information: Array, smooths: Array) -> Array:
        """Half of what one step can measure, but no more than about 0.5 on a log or logit scale."""
        latent, unitless = self.latent, np.zeros(len(information) + 1)
        for block in self.problem.layout.blocks.values():
            unitless[block.index] = block.link.has_edge
        by_step = information / len(self.problem.steps) + unitless[:-1]
        sds = 0.5 / np.sqrt(((latent.mixing.T @ latent.loadings) ** 2 * by_step).max(axis=1) + 1e-200)
        sds[latent.of_smooths] = np.maximum(sds[latent.of_smooths], np.abs(smooths))
        return sds

    def _updated_sds(self, laplace: LaplaceApproximation) -> Array:
        """MacKay's (1992) fixed-point update, kept away from zero, where it would stick."""
        mode, latent = laplace.mode, self.latent
        sds, place = mode.inner.root.diagonal(), np.maximum(latent.sd_place, 0)
        squares = np.bincount(place, ((mode.effects @ latent.centring.T) ** 2).mean(axis=0))
        resolved = np.bincount(place, 1 - mode.hessian.covariances.diagonal(axis1=1, axis2=2).mean(axis=0))
        fresh = np.sqrt(squares / np.maximum(resolved, 0.05))[place]
        return np.clip(np.maximum(fresh, noise_of(latent, laplace) / 2), sds / 5, sds * 5)

    def optimise(self, run: LaplaceRun, tolerance: float, steps: int | None = None) -> LaplaceRun:
        """Until a fresh round gains less than the tolerance, or for at most `steps` more steps."""
        limit = min(self.max_iterations, run.iterations + (steps or self.max_iterations))
        laplace, iterations, level = run.laplace, run.iterations, np.sqrt(tolerance) / 2
        laplace = laplace if laplace.held is None else LaplaceApproximation(laplace.mode)
        converged = is_vanishing = False
        while np.isfinite(laplace.log_likelihood) and iterations < limit and not (converged or is_vanishing):
            before, allowed = laplace.log_likelihood, min(_ROUND, limit - iterations)
            coordinates = Reparameterisation(self.latent, laplace)
            laplace, done, steepest = _round(coordinates, allowed, level)
            iterations += max(done, 1)
            if coordinates.size and (unstable := laplace.unstable(coordinates.axes)).any():
                laplace = laplace.holding(unstable)
                continue
            is_steep = steepest > max(_STEEP, level)
            stalled = done < allowed and laplace.log_likelihood - before < max(tolerance, 0.01 * is_steep)
            converged = bool(steepest <= level or (stalled and not is_steep))
            is_vanishing = bool(stalled and is_steep)
        return LaplaceRun(laplace, iterations, converged, run.starts, is_vanishing)

    def with_restarts(self, run: LaplaceRun, tolerance: float, steps: int | None = None) -> LaplaceRun:
        """As `optimise`, and again whenever some group turns out to have a better mode."""
        run = self.optimise(run, tolerance, steps)
        for _ in range(_MOST_ESCAPES if np.isfinite(run.log_likelihood) else 0):
            if (better := _at_best_mode(run)).laplace.mode is run.laplace.mode:
                break
            # One escape often opens the way for another, which a rough run shows sooner.
            rough = self.optimise(better, max(tolerance, ROUGH), ROUGH_STEPS)
            run = self.optimise(_at_best_mode(rough), tolerance, steps)
        return run


def _at_best_mode(run: LaplaceRun) -> LaplaceRun:
    return replace(run, laplace=LaplaceApproximation(best_mode(run.laplace.mode, CLOSE, run.is_vanishing)))


def _round(
    coordinates: Reparameterisation, steps: int, level: float
) -> tuple[LaplaceApproximation, int, float]:
    """As `lbfgs`, but it stops as soon as some sequence's curvature should be held."""
    origin, zero = coordinates.origin, np.zeros(coordinates.size)
    if not coordinates.size:
        return origin, 0, 0
    gradient = coordinates.gradient(zero, origin)
    newton_step = np.nan_to_num(np.linalg.norm(np.maximum(gradient, coordinates.lower)))
    best, done, steepest = lbfgs(
        coordinates.evaluate,
        Iterate(origin, origin.log_likelihood, gradient),
        steps,
        level,
        first_step=float(np.clip(newton_step, level, _LONGEST_FIRST_STEP)) or 1,
        lower=coordinates.lower,
        stop=lambda laplace: bool(laplace.unstable(coordinates.axes).any()),
        noise=_NOISE,
        memory=_ROUND,
        line_steps=6,
    )
    return best.solution, done, steepest
