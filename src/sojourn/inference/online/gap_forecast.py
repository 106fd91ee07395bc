"""The forecast of a reading whose lags are missing, by a particle filter that runs through the gap.

A particle is a path of states with the missing responses. For a Normal autoregression it holds their mean and
covariance instead, by Kalman's recursion, so the forecast is exact until there are more paths than particles.
"""

import copy
import math
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.families.base import Family
from sojourn.families.normal import Normal
from sojourn.inference.feedback import Feedback
from sojourn.inference.lanes import Covariates, Lanes
from sojourn.inference.online.cells import Cells, Row
from sojourn.model.parameterised import Parameterised

LONGEST_GAP = 1000  # steps that are followed, which bounds time and memory; earlier ones are left out
_PARTICLES = 2000  # so a simulated forecast's probabilities are good to about 0.01


class Scored(NamedTuple):
    """A family's part in a step. The first axis of `values` runs over states, or over particles."""

    family: Family
    y: Array
    values: dict[str, Array]
    log_density: Array  # -inf in a silent state
    shows: Array | None  # which of those can have a value; None if all can


class GapModel:
    """What all gaps of one model share."""

    def __init__(self, model: Parameterised, cells: Cells) -> None:
        self.spec, self.cells, self.feedback = model.spec, cells, Feedback(model.layout)
        self.tensors = {key: tensor[None] for key, tensor in model.tensors.items()}
        self.order = self.feedback.plan()[0]
        self.factors = {
            family.column: {
                text: factor
                for block in model.layout.of_family(family).values()
                for text, factor in block.design.factors.items()
            }
            for family in self.order
        }
        reads = self.feedback.reads
        self.lagged = {name for own in self.factors.values() for text in own for name in reads.get(text, ())}
        if any(_can_resume(model, self.feedback, name) for name in self.lagged):
            self.lagged = set()
        linear = (family for family in self.order if isinstance(family, Normal) and family.is_additive)
        self.linear = {family.column for family in linear if family.ar} - self.feedback.drivers
        self.reach = max((lag for factor in self.spec.factors.values() for _, lag in factor.reads), default=0)
        self.state_of = {state: k for k, label in enumerate(self.spec.labels) for state in (k, label)}


def _can_resume(model: Parameterised, feedback: Feedback, name: str) -> bool:
    """Whether a response can come back from a silent state. The model does not say with what value."""
    if not (silence := feedback.silences.get(feedback.family_of[name].column)):
        return False
    moves = model.parameters["transitions"][..., ~silence.shows, :][..., silence.shows]
    return bool(moves.any())


class GapForecast:
    """Rows wait until a forecast is asked for, so a gap costs nothing otherwise."""

    def __init__(self, model: GapModel, recent: Iterable[Row], log_predicted: Array) -> None:
        """`recent` has the gap's first row and those before it, newest first; `log_predicted` is of that row."""
        first, *before = recent
        self._model, self._rng = model, np.random.default_rng(0)
        self._waiting = deque([first], LONGEST_GAP)
        self._recent = deque(before, model.reach + 1)
        self._held: Row = {name: cell for row in before[::-1] for name, cell in row.items()}
        self._inputs = {text: factor.typical for text, factor in model.spec.factors.items()}
        self._path, self._log_weights = np.arange(len(log_predicted)), log_predicted.copy()
        self._y: dict[str, Array] = {}  # (lags + 1, particles), oldest first
        self._covariances: dict[str, Array] = {}  # (particles, lags, lags), nearest lag first
        self._is_lost = False

    def add(self, row: Row) -> None:
        self._waiting.append(row)

    def copy(self) -> "GapForecast":
        return copy.deepcopy(self, {id(self._model): self._model})

    def latest(self) -> tuple[Array, list[Scored]]:
        """The particles' weights before the last row, and the forecast of each family that has a value there."""
        result: tuple[Array, list[Scored]] = np.ones(1), []
        try:
            with np.errstate(all="ignore"):
                while self._waiting and not self._is_lost:
                    result = self._step(self._waiting.popleft())
        except ValueError:  # a path has left the range of a formula or of a family
            self._is_lost, result = True, (np.ones(1), [])
        return result

    def _step(self, row: Row) -> tuple[Array, list[Scored]]:
        model, spec = self._model, self._model.spec
        if is_first := not self._y:
            self._begin()
        self._recent.appendleft(row)
        self._held = self._held | row
        blank = np.full((1, len(self._path)), np.nan)
        self._y = {name: np.concatenate([y[1:], blank]) for name, y in self._y.items()}
        covariates, lacking = self._covariates()
        if not is_first:
            self._branch(self._lanes(covariates))
        self._thin()
        lanes, weights, forecasts = self._lanes(covariates), special.softmax(self._log_weights), []
        for family in model.order:
            y = np.array([self._response(row, margin.column) for margin in family.margins])
            if scored := self._emit(lanes, family, y, lacking.isdisjoint(model.factors[family.column])):
                forecasts.append(scored)
        if (state := model.state_of.get(row.get(spec.known_states or ""))) is not None:
            self._weigh(np.log(self._path % spec.states == state))
        return weights, forecasts

    def _response(self, row: Row, name: str) -> float:
        return self._model.cells.responses[name](row) if name in row else math.nan

    def _begin(self) -> None:
        model, count = self._model, len(self._path)
        rows = [{}, *list(self._recent)[: model.feedback.reach][::-1]]
        for name in model.spec.responses:
            self._y[name] = np.tile([[self._response(row, name)] for row in rows], count)
        for name in model.linear:
            lags = model.feedback.family_of[name].ar
            self._covariances[name] = np.zeros((count, lags, lags))

    def _covariates(self) -> tuple[Covariates, set[str]]:
        """Those of the newest row, and the factors that it lacks a covariate for. Those keep their last value."""
        model, rows, lacking = self._model, self._model.feedback.reach + 1, set()
        mixed = {}  # covariates that stand in one factor with a response
        for text, factor in model.spec.factors.items():
            reads = [(name, lag) for name, lag in factor.reads if name not in self._y]
            if any(name not in self._recent[lag] for name, lag in reads if not lag):
                lacking.add(text)
            if text in model.feedback.reads:
                for name, _ in reads:
                    mixed[name] = [self._recent[k].get(name, self._held.get(name)) for k in range(rows)][::-1]
                continue
            cells = tuple(self._recent[lag].get(name, self._held.get(name)) for name, lag in reads)
            if None in cells or math.isnan(value := model.cells.factor_input(factor, cells)):
                lacking.add(text)
            else:
                self._inputs[text] = value
        inputs = {text: np.full(rows, value) for text, value in self._inputs.items()}
        return Covariates(model.cells.scope(mixed), inputs), lacking

    def _lanes(self, covariates: Covariates) -> Lanes:
        model, rows = self._model, self._model.feedback.reach + 1
        path = np.broadcast_to(self._path, (rows, len(self._path)))
        return Lanes(model.feedback, covariates, model.tensors, np.arange(rows)[:, None], path, self._y)

    @property
    def _now(self) -> slice:
        return slice(self._model.feedback.reach, self._model.feedback.reach + 1)

    def _branch(self, lanes: Lanes) -> None:
        """Each path goes on to every state."""
        spec, count = self._model.spec, len(self._path)
        table, cases = lanes.table(lanes.feedback.layout.blocks["transitions"], self._now, [])
        moves = table[self._path, :, cases[0]].ravel()
        self._take(np.arange(count).repeat(spec.states))
        self._path = self._path * spec.states % spec.histories + np.tile(np.arange(spec.states), count)
        self._log_weights += np.log(moves)

    def _thin(self) -> None:
        """Systematic resampling by the roots of the weights, which keeps the rare paths that make the tails."""
        self._take(np.flatnonzero(self._log_weights > -np.inf))
        if len(self._path) > _PARTICLES or self._model.feedback.sources - self._model.linear:
            marks = (np.arange(_PARTICLES) + self._rng.random()) / _PARTICLES
            chosen = special.softmax(self._log_weights / 2).cumsum()[:-1].searchsorted(marks)
            self._take(chosen)
            self._log_weights /= 2

    def _take(self, chosen: Array) -> None:
        self._path, self._log_weights = self._path[chosen], self._log_weights[chosen]
        self._y = {name: y[:, chosen] for name, y in self._y.items()}
        self._covariances = {name: values[chosen] for name, values in self._covariances.items()}

    def _weigh(self, log_density: Array) -> None:
        """What no particle can give counts as missing."""
        if (weights := np.fmax(self._log_weights + log_density, -np.inf)).max() > -np.inf:
            self._log_weights = weights - weights.max()

    def _emit(self, lanes: Lanes, family: Family, y: Array, has_covariates: bool) -> Scored | None:
        """Weigh by the values that the row has and draw the others. Returns what judges those that it has."""
        model, names, is_missing = self._model, [margin.column for margin in family.margins], np.isnan(y)
        reads = (read for factor in model.factors[family.column].values() for read in factor.reads)
        has_lags = not any(np.isnan(self._y[name][-1 - lag, 0]) for name, lag in reads if name in self._y)
        for name, value in zip(names, y, strict=True):
            self._y[name][-1] = value
        if not has_lags:
            return None
        states = lanes.states(self._now)
        values, first = lanes.values(family, self._now, states), family.parameters[0].name
        if family.ar and family.is_additive:
            slopes = lanes.ar_coefficients(family)[0, states[0]]
            values[first] = values[first] + np.einsum("nk,kn->n", slopes, self._lags(family))
            if family.column in model.linear:
                values["sd"] = self._kalman(family, slopes, values["mean"], values["sd"], y[0])
        if family.column not in model.linear and is_missing.any() and model.feedback.sources & set(names):
            for name, drawn in family.by_column(family.checked_sample(self._rng, values)).items():
                np.copyto(self._y[name][-1], drawn, where=np.isnan(self._y[name][-1]))
        if is_missing.all() or not has_covariates:
            return None
        each = np.repeat(y[:, None], len(self._path), axis=1)
        as_one_state = {name: value[None] for name, value in values.items()}
        log_density = family.log_density(each if len(y) > 1 else each[0], **as_one_state)[0]
        silence = model.feedback.silences.get(family.column)
        shows = silence.shows[states[0]] if silence else None
        self._weigh(log_density := log_density if shows is None else log_density + np.log(shows))
        return Scored(
            family,
            y,
            {name: np.moveaxis(v, -1, 0)[..., None] for name, v in values.items()},
            log_density,
            shows,
        )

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
