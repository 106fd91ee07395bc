"""A particle filter through steps at which responses that the model reads are missing.

A particle is an expanded state with the missing responses. For a Normal autoregression it holds their mean and
covariance instead, by Kalman's recursion, so the filter is exact until there are more paths than particles. That is
the mixture Kalman filter (Chen and Liu, 2000).
"""

import math
from collections.abc import Callable, Container, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.families.base import Family
from sojourn.families.categorical import draw_positions
from sojourn.families.mixture import Mixture
from sojourn.families.multivariate import Multivariate
from sojourn.families.normal import Normal
from sojourn.inference.feedback import Feedback
from sojourn.inference.simulate.lanes import SimulatedPaths, SimulationInputs
from sojourn.model.spec.layout import Tensors

LONGEST_GAP = 1000  # steps that are followed, which bounds time and memory; earlier ones are left out
PARTICLES = 2000  # so a simulated forecast's probabilities are good to about 0.01


class Scored(NamedTuple):
    """A family's part in a step. The first axis of `values` runs over states, or over particles."""

    family: Family
    y: Array
    values: dict[str, Array]
    log_density: Array  # -inf in a silent state
    shows: Array | None  # which of those can have a value; None if all can


def linear_responses(feedback: Feedback) -> set[str]:
    """Those that Kalman's recursion can follow."""
    normal = (f for f in feedback.layout.spec.emissions if f.has_likelihood_of(Normal) and f.is_additive)
    return {family.column for family in normal if family.ar} - feedback.drivers


def _as_one_state(function: Callable[..., Array], y: Array, values: dict[str, Array]) -> Array:
    """A family's function of the same values y, with each particle as a case."""
    each = np.repeat(y[:, None], next(iter(values.values())).shape[-1], axis=1)
    return function(each if len(y) > 1 else each[0], **{name: v[None] for name, v in values.items()})[0]


class Particles:
    """Tensors have a leading axis of owners, as in `SimulatedPaths`, and each owner keeps `count` particles.

    It starts from `lags`, each response's `feedback.reach` latest values, and `log_weights`, (owners, expanded states).
    """

    def __init__(
        self,
        feedback: Feedback,
        tensors: Tensors,
        lags: Mapping[str, Array],
        log_weights: Array,
        rng: np.random.Generator,
        count: int = PARTICLES,
    ) -> None:
        self._feedback, self._tensors, self._rng, self._count = feedback, tensors, rng, count
        self._order, self._linear = feedback.plan()[0], linear_responses(feedback)
        self._owners, self._alike = log_weights.shape  # so many in a row hold the same responses
        self._path, self._log_weights = np.tile(np.arange(self._alike), self._owners), log_weights.flatten()
        # (lags + 1, particles), oldest first
        self._y = {name: np.tile(np.append(np.nan, y)[:, None], len(self._path)) for name, y in lags.items()}
        orders = {name: feedback.family_of[name].ar for name in sorted(self._linear)}
        # (particles, lags, lags), nearest lag first
        self._covariances = {name: np.zeros((len(self._path), ar, ar)) for name, ar in orders.items()}
        self._now = slice(feedback.reach, feedback.reach + 1)

    def step(
        self,
        covariates: SimulationInputs,
        grid: Array,
        row: Mapping[str, float],
        unscored: Container[str],
        state: int | None,
        moves: bool = True,
    ) -> tuple[Array, list[Scored]]:
        """Take in a step's responses and known state. `grid` places its lags and itself among the covariates.

        Returns the particles' weights before it, and the forecast of each family that has a value there.
        """
        blank = np.full((1, len(self._path)), np.nan)
        self._y = {name: np.concatenate([y[1:], blank]) for name, y in self._y.items()}
        if moves:
            self._branch(self._lanes(covariates, grid))
        if self._linear or any(math.isnan(row[name]) for name in self._feedback.sources):
            self._thin()
        lanes, weights, forecasts = self._lanes(covariates, grid), special.softmax(self._log_weights), []
        for family in self._order:
            y = np.array([row[margin.column] for margin in family.margins])
            if scored := self._emit(lanes, family, y, family.column not in unscored):
                forecasts.append(scored)
        if state is not None:
            self._weigh(np.log(lanes.states(self._now)[0] == state))
        return weights, forecasts

    def sample(self, count: int) -> tuple[Array, dict[str, Array]]:
        """So many draws for each owner, in no order: the expanded state, and each response's latest values."""
        chosen = self._rng.permuted(self._resampled(1, count).reshape(-1, count), axis=1).ravel()
        drawn = {name: y[1:, chosen] for name, y in self._y.items()}
        for name, covariances in self._covariances.items():
            holes = np.flatnonzero(covariances.any(axis=(0, 1)))
            variances, axes = np.linalg.eigh(covariances[:, holes[:, None], holes])
            for variance, axis in zip(variances.T, axes.T, strict=True):
                noise = np.sqrt(variance[chosen].clip(0)) * self._rng.standard_normal(len(chosen))
                drawn[name][-1 - holes] += axis[:, chosen] * noise
        return self._path[chosen], drawn

    def _lanes(self, covariates: SimulationInputs, grid: Array) -> SimulatedPaths:
        path = np.broadcast_to(self._path, (len(grid), len(self._path)))
        return SimulatedPaths(self._feedback, covariates, self._tensors, grid[:, None], path, self._y)

    def _branch(self, lanes: SimulatedPaths) -> None:
        """Each particle goes on to every outcome. Those that then agree in everything become one.

        So steps without a hole need no resampling, which would soon leave few distinct draws of the last hole.
        """
        chain, (table, cases) = self._feedback.layout.chain, lanes.moves(self._now)
        log_weights = (self._log_weights[:, None] + np.log(table[self._path, :, cases[0]])).ravel()
        path, outcomes = chain.successors[self._path].ravel(), table.shape[1]
        parents, alike = np.arange(len(path)) // outcomes, self._alike * outcomes
        if not self._linear and alike > chain.size:
            runs = len(path) // alike
            merged = np.full(runs * chain.size, -np.inf)
            np.logaddexp.at(merged, np.arange(len(path)) // alike * chain.size + path, log_weights)
            parents, path = parents[::alike].repeat(chain.size), np.tile(np.arange(chain.size), runs)
            log_weights, alike = merged, chain.size
        self._take(parents)
        self._path, self._log_weights, self._alike = path, log_weights, alike

    def _thin(self) -> None:
        """Resampling by the roots of the weights keeps the rare paths that make the tails."""
        possible = (self._log_weights > -np.inf).reshape(self._owners, -1).any(axis=0)
        self._take(np.flatnonzero(np.tile(possible, self._owners)))
        if possible.sum() > self._count or self._feedback.sources - self._linear:
            self._take(self._resampled(0.5, self._count))
            self._log_weights /= 2
        self._alike = 1

    def _resampled(self, power: float, count: int) -> Array:
        """Systematic resampling within each owner, by a power of the weights."""
        marks = (np.arange(self._owners * count) + self._rng.random()) / count
        shares = special.softmax(self._log_weights.reshape(self._owners, -1) * power, axis=1)
        return shares.cumsum()[:-1].searchsorted(marks)

    def _take(self, chosen: Array) -> None:
        self._path, self._log_weights = self._path[chosen], self._log_weights[chosen]
        self._y = {name: y.take(chosen, axis=1) for name, y in self._y.items()}
        self._covariances = {name: values[chosen] for name, values in self._covariances.items()}

    def _weigh(self, log_density: Array) -> None:
        """What none of an owner's particles can give counts as missing."""
        old = self._log_weights.reshape(self._owners, -1)
        new = np.fmax(old + log_density.reshape(old.shape), -np.inf)
        best = new.max(axis=1, keepdims=True)
        self._log_weights = np.where(best > -np.inf, new - best, old).ravel()

    def _emit(self, lanes: SimulatedPaths, family: Family, y: Array, is_scored: bool) -> Scored | None:
        """Weigh by the values that the row has and draw the others. Returns what judges those that it has."""
        feedback, names, is_missing = self._feedback, [item.column for item in family.margins], np.isnan(y)
        for name, value in zip(names, y, strict=True):
            self._y[name][-1] = value
        states, silence = lanes.states(self._now), feedback.silences.get(family.column)
        shows = silence.shows[states[0]] if silence else None
        if shows is not None and not is_missing.all():
            self._weigh(np.log(shows))
        if any(np.isnan(self._y[name][-1 - lag, 0]) for name, lag in feedback.lags_of[family.column]):
            return None
        values, first = lanes.values(family, self._now, states), family.parameters[0].name
        if family.ar and family.is_additive:
            slopes = lanes.ar_coefficients(family)[lanes.owners, states[0]]
            if shows is not None and is_missing.all() and family.column in self._linear:
                slopes[~shows], values = np.eye(family.ar)[0], {k: v * shows for k, v in values.items()}
            values[first] = values[first] + np.einsum("nk,kn->n", slopes, self._lags(family))
            if family.column in self._linear:
                values["sd"] = self._kalman(family, slopes, values["mean"], values["sd"], y[0])
        if family.column not in self._linear and is_missing.any() and feedback.sources & set(names):
            for name, drawn in family.by_column(self._completed(family, y, values)).items():
                self._y[name][-1] = drawn
                # A silent state keeps the last value, as in `simulate`.
                if shows is not None and feedback.reach:
                    self._y[name][-1, ~shows] = self._y[name][-2, ~shows]
        if is_missing.all() or not is_scored:
            return None
        log_density = _as_one_state(family.log_density, y, values)
        self._weigh(log_density := log_density if shows is None else log_density + np.log(shows))
        by_particle = {name: np.moveaxis(value, -1, 0)[..., None] for name, value in values.items()}
        return Scored(family, y, by_particle, log_density, shows)

    def _completed(self, family: Family, y: Array, values: dict[str, Array]) -> Array:
        """Draws given the columns that the row has."""
        if np.isnan(y).all():
            return family.checked_sample(self._rng, values)
        family.check_range(values)
        if isinstance(family, Mixture):
            shares = _as_one_state(lambda y, **own: family.component_densities(y, **own)[1], y, values)
            values, family = family.of_components(draw_positions(self._rng, shares), values), family.base
        assert isinstance(family, Multivariate)
        return family.sample_given(self._rng, y, **values)

    def _lags(self, family: Family) -> Array:
        """A view, nearest lag first."""
        return self._y[family.column][-1 - family.ar : -1][::-1]

    def _kalman(self, family: Family, slopes: Array, mean: Array, sd: Array, y: float) -> Array:
        """The sd of the forecast. The lags' moments move on a step, and learn from y unless it is missing."""
        old = self._covariances[family.column]
        cross = np.einsum("nij,nj->ni", old, slopes)
        variance, new = np.einsum("ni,ni->n", cross, slopes) + sd**2, np.zeros_like(old)
        if math.isnan(y):
            self._y[family.column][-1] = mean
            new[:, 0] = new[:, :, 0] = np.column_stack([variance, cross[:, :-1]])
        else:
            gain = cross / variance[:, None]
            self._lags(family)[...] += gain.T * (y - mean)
            old = old - gain[:, :, None] * cross[:, None]
        new[:, 1:, 1:] = old[:, :-1, :-1]
        self._covariances[family.column] = new
        return np.sqrt(variance)
