"""Climbing the marginal likelihood from one start."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from sojourn.arrays import Array
from sojourn.estimation.laplace.chart import Chart, Spreads, noise_of
from sojourn.estimation.laplace.marginal import CLOSE, Latent, Marginal
from sojourn.model.problem import Problem
from sojourn.model.random.modes import Point, Setting, climb, information_by_coefficient, standard_values
from sojourn.model.random.rivals import best_mode

_ROUND = 25  # quasi-Newton steps on one chart
_MOST_ESCAPES = 8
_ROUGH = 1e-3  # for modes that only serve to guess the sds


@dataclass(frozen=True)
class Ascent:
    marginal: Marginal
    iterations: int = 0
    converged: bool = False
    starts: int = 1  # how many have met here

    @property
    def value(self) -> float:
        return self.marginal.value


class Mountaineer:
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
        values[:, latent.of_bends] = bends = flat[latent.bends] / np.where(
            latent.bend_scales, latent.bend_scales, 1
        )
        if effects:
            values[:, : latent.of_bends.start] = np.hstack(list(effects.values()))
        if guess_sds:
            root = np.diag(
                np.where(spreads.sd_place >= 0, self._generous_sds(information, bends), root.diagonal())
            )
        z = standard_values(space.pattern, root, values)
        marginal = Marginal(climb(Point(Setting(space, centre, root), z), _ROUGH))
        for _ in range(2 * guess_sds if np.isfinite(marginal.mode.heights).all() else 0):
            marginal = marginal.moved(centre, self._rescaled(marginal), _ROUGH)
        return Ascent(Marginal(climb(marginal.mode, CLOSE, marginal.mode.arrow)))

    def _generous_sds(self, information: Array, bends: Array) -> Array:
        """Half of what one step can measure, but no more than about 0.5 on a log or logit scale."""
        latent, spreads = self.latent, self.spreads
        unitless = np.zeros(len(information) + 1)
        for block in self.problem.layout.blocks.values():
            unitless[block.index] = block.link.has_edge
        by_step = information / len(self.problem.steps) + unitless[:-1]
        sds = 0.5 / np.sqrt((latent.loadings**2 * by_step).max(axis=1) + 1e-200)
        sds[latent.of_bends] = np.maximum(sds[latent.of_bends], np.abs(bends))
        sds[spreads.alone] = sds[spreads.leaders][spreads.owner]
        return sds

    def _rescaled(self, marginal: Marginal) -> Array:
        """MacKay's update of independent sds, kept away from zero, where it would stick."""
        mode, spreads = marginal.mode, self.spreads
        sds, owner = mode.setting.root.diagonal(), np.maximum(spreads.sd_place, 0)
        squares = np.bincount(owner, (mode.effects**2).mean(axis=0))
        resolved = np.bincount(owner, 1 - mode.arrow.covariances.diagonal(axis1=1, axis2=2).mean(axis=0))
        fresh = np.sqrt(squares / np.maximum(resolved, 0.05))[owner]
        fresh = np.clip(np.maximum(fresh, noise_of(marginal, spreads.groups) / 2), sds / 5, sds * 5)
        fresh[spreads.alone] = fresh[spreads.leaders][spreads.owner]
        return np.diag(np.where(spreads.sd_place >= 0, fresh, sds))

    def ascend(self, ascent: Ascent, tolerance: float, steps: int | None = None) -> Ascent:
        """Until a fresh round gains less than the tolerance, or for at most `steps` more steps."""
        limit = min(self.max_iterations, ascent.iterations + (steps or self.max_iterations))
        ascent = replace(ascent, converged=False)
        while np.isfinite(ascent.value) and not ascent.converged and ascent.iterations < limit:
            steps = min(_ROUND, limit - ascent.iterations)
            marginal, done, is_level = self._round(ascent.marginal, steps, tolerance)
            stalled = marginal.value - ascent.value < tolerance and done < steps
            iterations = ascent.iterations + max(done, 1)
            ascent = replace(ascent, marginal=marginal, iterations=iterations, converged=is_level or stalled)
        return ascent

    def guarded(self, ascent: Ascent, tolerance: float, steps: int | None = None) -> Ascent:
        """As `ascend`, and again whenever some group turns out to have a higher mode."""
        for _ in range(_MOST_ESCAPES):
            ascent = self.ascend(ascent, tolerance, steps)
            if not np.isfinite(ascent.value):
                break
            if (mode := best_mode(ascent.marginal.mode, CLOSE)) is ascent.marginal.mode:
                break
            ascent = replace(ascent, marginal=Marginal(mode), converged=False)
        return ascent

    def _round(self, origin: Marginal, steps: int, tolerance: float) -> tuple[Marginal, int, bool]:
        chart = Chart(self.latent, self.spreads, origin)
        best, slope, level = origin, np.inf, np.sqrt(tolerance) / 2
        if not chart.size:
            return origin, 0, True

        def descend(point: Array) -> tuple[float, Array]:
            nonlocal best, slope
            with np.errstate(all="ignore"):
                marginal = best.moved(*chart.locate(point)) if point.any() else origin
                gradient = chart.gradient(point, marginal) if np.isfinite(marginal.value) else point * np.nan
            if not np.isfinite(gradient).all():
                return 1e3 * (1 + point @ point), 2e3 * point  # a wall, which sends the line search back
            if marginal.value >= best.value:
                best, slope = marginal, np.abs(np.maximum(gradient, chart.lower - point)).max()
            return origin.value - marginal.value, -gradient

        result = minimize(
            descend,
            np.zeros(chart.size),
            jac=True,
            method="L-BFGS-B",
            bounds=[(min(low, 0), None) for low in chart.lower],
            options={"maxiter": steps, "maxcor": _ROUND, "gtol": level, "ftol": 0, "maxls": 6},
        )
        return best, result.nit, bool(slope <= level)
