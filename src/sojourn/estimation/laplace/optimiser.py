"""Climbing the marginal likelihood from one start."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.laplace.marginal import CLOSE, Latent, Marginal
from sojourn.estimation.laplace.reparameterisation import Reparameterisation, Spreads, noise_of
from sojourn.estimation.lbfgs import Iterate, lbfgs
from sojourn.model.likelihood.problem import Problem
from sojourn.model.random_effects.modes import (
    Point,
    Setting,
    climb,
    information_by_coefficient,
    standard_values,
)
from sojourn.model.random_effects.restarts import best_mode

_LONGEST_FIRST_STEP = 8.0  # in standard errors
_STEEP = 0.2  # in log-likelihood for one standard error
_NOISE = 1e-9  # in log-likelihood
_ROUND = 60  # quasi-Newton steps on one chart
ROUGH, ROUGH_STEPS = 0.1, 20  # the tolerance and the length of a rough ascent
_MOST_ESCAPES = 5
_LOOSE = 1e-3  # for modes that only serve to guess the sds


@dataclass(frozen=True)
class Ascent:
    marginal: Marginal
    iterations: int = 0
    converged: bool = False
    starts: int = 1  # how many have met here
    at_brink: bool = False  # stopped on a slope, because a further step would make some group's mode vanish

    @property
    def value(self) -> float:
        return self.marginal.mode.log_integral


class LaplaceOptimiser:
    def __init__(self, problem: Problem, max_iterations: int) -> None:
        self.problem, self.max_iterations = problem, max_iterations
        self.latent = Latent(problem)
        self.spreads = Spreads(self.latent)

    def flat(self, mode: Point) -> Array:
        """The problem's flat vector, with the sds and the bends."""
        flat = self.spreads.write(mode.setting.centre, mode.setting.root)
        flat[self.latent.bends] = self.latent.bends_of(mode.effects)
        return flat

    def begin(self, flat: Array, guess_sds: bool, effects: Mapping[str, Array] | None = None) -> Ascent:
        """From a flat vector, and each sequence's effects. With `guess_sds`, its sds and correlations are not used."""
        latent, spreads = self.latent, self.spreads
        information = information_by_coefficient(self.problem, flat)
        space, root = latent.space(information), latent.root(self.problem.layout.unpack(flat))
        centre, values = flat.copy(), np.zeros(space.pattern.places.shape)
        centre[latent.bends] = 0
        bends = flat[latent.bends] / np.where(latent.bend_scales, latent.bend_scales, 1)
        values[:, latent.of_bends] = bends
        if effects:
            values[:, : latent.of_bends.start] = np.hstack(list(effects.values()))
        if guess_sds:
            generous = self._generous_sds(information, bends)
            root = latent.mixing * np.where(spreads.sd_place >= 0, generous, root.diagonal())
        z = standard_values(space.pattern, root, values)
        marginal = Marginal(climb(Point(Setting(space, centre, root), z), _LOOSE))
        for _ in range(2 * guess_sds if np.isfinite(marginal.mode.heights).all() else 0):
            marginal = marginal.moved(centre, self._rescaled(marginal), _LOOSE)
        return Ascent(Marginal(climb(marginal.mode, CLOSE, marginal.mode.arrow)))

    def _generous_sds(self, information: Array, bends: Array) -> Array:
        """Half of what one step can measure, but no more than about 0.5 on a log or logit scale."""
        latent, spreads = self.latent, self.spreads
        unitless = np.zeros(len(information) + 1)
        for block in self.problem.layout.blocks.values():
            unitless[block.index] = block.link.has_edge
        by_step = information / len(self.problem.steps) + unitless[:-1]
        sds = 0.5 / np.sqrt(((latent.mixing.T @ latent.loadings) ** 2 * by_step).max(axis=1) + 1e-200)
        sds[latent.of_bends] = np.maximum(sds[latent.of_bends], np.abs(bends))
        sds[spreads.alone] = sds[spreads.leaders][spreads.owner]
        return sds

    def _rescaled(self, marginal: Marginal) -> Array:
        """MacKay's update of independent sds, kept away from zero, where it would stick."""
        mode, spreads, latent = marginal.mode, self.spreads, self.latent
        sds, owner = mode.setting.root.diagonal(), np.maximum(spreads.sd_place, 0)
        squares = np.bincount(owner, ((mode.effects @ latent.centring.T) ** 2).mean(axis=0))
        resolved = np.bincount(owner, 1 - mode.arrow.covariances.diagonal(axis1=1, axis2=2).mean(axis=0))
        fresh = np.sqrt(squares / np.maximum(resolved, 0.05))[owner]
        noise = noise_of(marginal, spreads.groups, latent.mixing)
        fresh = np.clip(np.maximum(fresh, noise / 2), sds / 5, sds * 5)
        fresh[spreads.alone] = fresh[spreads.leaders][spreads.owner]
        return latent.mixing * np.where(spreads.sd_place >= 0, fresh, sds)

    def ascend(self, ascent: Ascent, tolerance: float, steps: int | None = None) -> Ascent:
        """Until a fresh round gains less than the tolerance, or for at most `steps` more steps."""
        limit = min(self.max_iterations, ascent.iterations + (steps or self.max_iterations))
        marginal, iterations, level = ascent.marginal, ascent.iterations, np.sqrt(tolerance) / 2
        marginal = marginal if marginal.held is None else Marginal(marginal.mode)
        converged = at_brink = False
        while np.isfinite(marginal.value) and iterations < limit and not (converged or at_brink):
            before, allowed = marginal.value, min(_ROUND, limit - iterations)
            marginal, done, slope, erratic = self._round(marginal, allowed, level)
            iterations += max(done, 1)
            if erratic.any():
                marginal = marginal.holding(erratic)
                continue
            is_steep = slope > max(_STEEP, level)
            stalled = done < allowed and marginal.value - before < max(tolerance, 0.01 * is_steep)
            converged = bool(slope <= level or (stalled and not is_steep))
            at_brink = bool(stalled and is_steep)
        return Ascent(marginal, iterations, converged, ascent.starts, at_brink)

    def guarded(self, ascent: Ascent, tolerance: float, steps: int | None = None) -> Ascent:
        """As `ascend`, and again whenever some group turns out to have a better mode."""
        ascent = self.ascend(ascent, tolerance, steps)
        for _ in range(_MOST_ESCAPES if np.isfinite(ascent.value) else 0):
            if (mode := best_mode(ascent.marginal.mode, CLOSE, ascent.at_brink)) is ascent.marginal.mode:
                break
            # One escape often opens the way for another, which a rough ascent shows sooner.
            rough = self.ascend(replace(ascent, marginal=Marginal(mode)), max(tolerance, ROUGH), ROUGH_STEPS)
            mode = best_mode(rough.marginal.mode, CLOSE, rough.at_brink)
            ascent = self.ascend(replace(rough, marginal=Marginal(mode)), tolerance, steps)
        return ascent

    def _round(self, origin: Marginal, steps: int, level: float) -> tuple[Marginal, int, float, Array]:
        """The best point, the steps taken, the largest slope that is left, and the sequences to hold."""
        chart = Reparameterisation(self.latent, self.spreads, origin)
        if not chart.size:
            return origin, 0, 0, np.zeros(0, bool)

        def objective(point: Array, near: Marginal) -> Iterate[Marginal]:
            with np.errstate(all="ignore"):
                marginal = near.moved(*chart.locate(point)) if point.any() else origin
                if not np.isfinite(marginal.value):
                    return Iterate(marginal)
                return Iterate(marginal, marginal.value, chart.gradient(point, marginal))

        start = objective(np.zeros(chart.size), origin)
        newton = np.linalg.norm(np.maximum(chart.gradient(np.zeros(chart.size), origin), chart.lower))
        best, done, steepest = lbfgs(
            objective,
            start,
            steps,
            level,
            first_step=float(np.clip(np.nan_to_num(newton), level, _LONGEST_FIRST_STEP)) or 1,
            lower=chart.lower,
            stop=lambda marginal: marginal.erratic(chart.axes).any(),
            noise=_NOISE,
            memory=_ROUND,
            line_steps=6,
        )
        return best.solution, done, steepest, best.solution.erratic(chart.axes)
