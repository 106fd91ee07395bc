"""The forward recursion of one sequence, a row at a time."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import special

from sojourn.arrays import Array, in_logs
from sojourn.families.base import Family
from sojourn.inference.online.cells import NO_COVARIATE, NO_LAG, OUT_OF_RANGE, Cells, Row
from sojourn.inference.online.clock import Clock, Time, wall
from sojourn.inference.online.gap_forecast import GapForecast, GapModel
from sojourn.inference.online.moves import LiveMoves
from sojourn.inference.online.window import Window
from sojourn.inference.silence import silences
from sojourn.inference.simulate.particles import LONGEST_GAP, Scored
from sojourn.inference.states.residuals import (
    ABOUT_TURN,
    ABOUT_TURN_ARC,
    FAR_KINDS,
    LEAST_TAIL,
    UPPER_TAIL,
    far_residuals,
)
from sojourn.kernels.recursions.log_space import log_step
from sojourn.model.file import json_ready
from sojourn.model.parameterised import Parameterised

_LONGEST_OPENING = 100  # rows that wait for a covariate of the start; each reruns all those before it
_SHORT_GAP = 8  # is walked through; a longer one is crossed in one product
_LONGEST_HOLD = 20_000  # steps; before those a held row counts as missing, which a chain that mixes forgets
Uniform = Callable[[str], float]  # by column, the random number for the residual of a discrete value


class Emitter:
    """A family's parameters at one row."""

    def __init__(self, model: Parameterised, family: Family) -> None:
        self.family, self.columns = family, [margin.column for margin in family.margins]
        blocks = model.layout.of_family(family)
        tensors = {name: model.tensors[block.key] for name, block in blocks.items()}
        if silence := silences(model.spec).get(family.column):
            tensors = silence.with_stand_ins(tensors)
        self.shows = silence.shows if silence else None
        self._coefficients = {name: np.split(tensor, [1], axis=-1) for name, tensor in tensors.items()}
        self._varying = {name: block for name, block in blocks.items() if block.design.factors}
        self._constant = {
            name: block.natural(tensors[name])[..., None]
            for name, block in blocks.items()
            if name not in self._varying
        }

    def values(self, inputs: dict[str, float]) -> dict[str, Array] | None:
        """None if an input is missing."""
        if not self._varying:
            return self._constant
        values = dict(self._constant)
        for name, block in self._varying.items():
            if any(text not in inputs for text in block.design.factors):
                return None
            own = {text: np.array([inputs[text]]) for text in block.design.factors}
            intercepts, slopes = self._coefficients[name]
            table = block.link.inverse(intercepts + slopes.dot(block.design.matrix(own, 1)))
            values[name] = table.reshape(*block.shape, 1)
        return values


class FilterModel:
    """What all sequences of one model share."""

    def __init__(self, model: Parameterised, cells: Cells) -> None:
        spec = self.spec = model.spec
        self.cells, self.moves = cells, LiveMoves(model, cells)
        self.emitters = [Emitter(model, family) for family in spec.emissions]
        self.chain, self.reach = model.layout.chain, cells.reach
        self.gaps = GapModel(model, cells)
        self.conditions = {family.column: self.gaps.feedback.conditions(family) for family in spec.emissions}
        self.unobserved = np.zeros((spec.states, 1))
        masks = np.where(np.eye(spec.states), 0, -np.inf)[..., None]
        self.known = dict(enumerate(masks)) | dict(zip(spec.labels, masks, strict=True))


class Filter:
    """Its first distribution may depend on covariates that come later, so its opening rows are kept and rerun."""

    def __init__(self, model: FilterModel) -> None:
        self.model, spec = model, model.spec
        self.clock, self.window = Clock(spec), Window(model.cells)
        self.count = 0  # of the rows taken in
        self.log_filtered, self.log_predicted = np.zeros((2, model.chain.size))
        self.probabilities = np.full(spec.states, np.nan)
        self.scored: list[Scored] = []
        self.is_known = False  # whether the last row gave its state
        self._recent: list[Row] = [{}] * (model.reach + 1)  # newest first
        self._previous: Row = {}  # the last step's readings of the columns that are differenced
        self._last: Row = {}  # the latest row, if the model holds it until the next
        self._held = {text: spec.factors[text].typical for text in model.moves.texts}
        self._opening: list[tuple[Row, Array]] | None = []
        self._gap: GapForecast | None = None
        self._unbroken = 0  # the latest rows that have every response that an emission reads

    def copy(self) -> "Filter":
        twin = copy.copy(self)
        for name in ("clock", "log_filtered", "log_predicted", "_held", "_opening"):
            setattr(twin, name, copy.copy(getattr(self, name)))
        twin.window, twin._gap = self.window.copy(), self._gap and self._gap.copy()
        return twin

    def saved(self) -> dict[str, Any]:
        return {
            "clock": self.clock.saved(),
            "count": self.count,
            "probabilities": json_ready(self.probabilities),
            "log_filtered": json_ready(self.log_filtered),
            "recent": self._recent,
            "previous": self._previous,
            "last": self._last,
            "held": self._held,
            "opening": self._opening and [(row, json_ready(seen)) for row, seen in self._opening],
            "gap": self._gap and self._gap.saved(),
            "unbroken": self._unbroken,
            "window": self.window.saved(),
        }

    def restore(self, saved: dict[str, Any]) -> "Filter":
        self.clock.restore(saved["clock"])
        self.window.restore(saved["window"])
        self._last = saved["last"]
        self.count, self._unbroken, self._previous = saved["count"], saved["unbroken"], saved["previous"]
        self.probabilities = np.array(saved["probabilities"], float)
        self.log_filtered[:] = np.array(saved["log_filtered"], float)
        self._recent, self._held = saved["recent"], {text: saved["held"][text] for text in self._held}
        self._opening = saved["opening"] and [(row, np.array(seen, float)) for row, seen in saved["opening"]]
        self._gap = saved["gap"] and GapForecast(self.model.gaps, **saved["gap"])
        return self

    def carried(self, model: FilterModel) -> "Filter":
        """Under another model, which filters the window again.

        Where that is not the whole sequence it starts from this filter's probabilities at the window's first row,
        or from equal ones if the states differ.
        """
        other, old, new = Filter(model), self.model.spec.labels, model.spec.labels
        other.clock.take_step(self.clock)
        anchor = self.window.anchors[0]
        for reading, time, steps in self.window:
            other.replay(reading, other.clock.read(self.clock.at_wall(time)), steps if other.count else 1)
            if other.count == 1 and anchor is not None:
                is_alike = set(old) == set(new)
                shares = [anchor[old.index(state)] if is_alike else 1 / len(new) for state in new]
                expanded = np.array(shares)[model.chain.state_of]
                other._settle(in_logs(expanded / expanded.sum()))
                other.window.anchors = (shares,)
        other.count = self.count
        other.clock.take_place(self.clock)
        return other

    def resume(self, readings: list[Row], times: list[Time], log_filtered: Array) -> None:
        """Stand after these steps, which reach one beyond the lags and have every value that a formula reads."""
        for reading, time in zip(readings, times, strict=True):
            self._last = self.model.cells.read(reading, [])
            row = self._timed(self._last, time)
            self._previous = self.model.cells.derive(row, self._previous, [])
            self._inputs(row, [])
        if times[-1] is not None:
            self.clock.stand_at(times[-1])
        self._unbroken = len(self._recent)
        self._settle(log_filtered)

    def _settle(self, log_filtered: Array) -> None:
        self.log_filtered[:], self._opening = log_filtered, None
        self.probabilities = self.model.chain.to_states(np.exp(log_filtered))

    def forget_readings(self) -> None:
        """So that the next step has no differences."""
        self._previous = {}

    def replay(self, reading: Mapping[str, Any], time: Time, steps: int) -> None:
        """Take in a reading whose time is on the grid already."""
        self.advance(self.model.cells.read(reading, []), time, steps, [], on_grid=True)

    def advance(self, row: Row, time: Time, steps: int, flags: list[str], on_grid: bool = False) -> None:
        """Take in a row that lies `steps` after the last."""
        holds = self.model.spec.hold
        if steps > 1:
            (self._hold if holds else self._cross)(steps - 1)
        if holds:
            self._last = row
        if time is not None:
            self.clock.move(time, on_grid)
        self._step(self._timed(row, self.clock.now), flags)
        self.window.add(row, wall(self.clock.now), steps, self.probabilities)
        self.count += 1

    def _timed(self, row: Row, time: Time) -> Row:
        """A copy, as a step drops the values that this model cannot give, and another may."""
        spec = self.model.spec
        return row | {str(spec.time): wall(time)} if spec.reads_time and time is not None else row.copy()

    def _ahead(self, row: Row, steps: int) -> Row:
        """As the row of a step after the last."""
        return self._timed(row, self.clock.ahead(steps) if self.model.spec.reads_time else None)

    def _hold(self, absent: int) -> None:
        """The last row is repeated until it changes nothing more."""
        reads_time, first = self.model.spec.reads_time, max(absent - _LONGEST_HOLD, 0)
        if first:
            self._cross(first)
        for step in range(first, absent):
            before = self.log_filtered.tolist()
            self._step(self._ahead(self._last, step + 1), [])
            is_steady = not reads_time and step > first + self.model.reach + 1 and self._opening is None
            if is_steady and before == self.log_filtered.tolist():
                return

    def _cross(self, absent: int) -> None:
        """Rows are walked until the lags have run out. From there on nothing changes but the time."""
        moves = self.model.moves
        walked = absent if absent <= self.model.reach + _SHORT_GAP else self.model.reach + 2
        for step in range(walked):
            self._step(self._ahead({}, step + 1), [])
        if absent > walked:
            self._opening = None
            if moves.timed:
                matrix = moves.across(self._held, self.clock.gap(walked, absent))
            else:
                matrix = moves.repeated(self._held, absent - walked)
            self._recur(matrix, self.model.unobserved)
            if self._gap is not None:
                for step in range(max(walked, absent - LONGEST_GAP), absent):
                    self._gap.add(self._ahead({}, step + 1))

    def _step(self, row: Row, flags: list[str]) -> None:
        model = self.model
        if model.cells.derives:
            self._previous = model.cells.derive(row, self._previous, flags)
        responses = self._responses(row, flags)
        inputs = self._inputs(row, flags) if model.spec.factors else {}
        log_densities = self._log_densities(row, responses, inputs, flags)
        if self._opening is None:
            is_possible = self._recur(model.moves.at(*self._held.values()), log_densities)
        else:
            is_possible = self._rerun(self._opening, row, log_densities, inputs)
        if not is_possible:
            for name in responses:
                flags.append(f"{name}: impossible")
                del row[name]
            if self.is_known:
                flags.append(f"{model.spec.known_states}: impossible")
            self.scored, self.is_known = [], False
        if model.gaps.lagged:
            self._follow_gap(row)

    def _follow_gap(self, row: Row) -> None:
        """A gap lasts from a missing response until no lag reaches back to one."""
        gaps = self.model.gaps
        self._unbroken = self._unbroken + 1 if gaps.lagged <= row.keys() else 0
        if self._unbroken > gaps.feedback.reach:
            self._gap = None
        elif self._gap is not None:
            self._gap.add(row)
        elif not self._unbroken:
            self._gap = GapForecast(gaps, self._recent[:1], self._recent[1:], self.log_predicted)

    def _recur(self, log_matrix: Array, log_densities: Array) -> bool:
        self.probabilities = np.zeros(len(log_densities))
        state_of = self.model.chain.state_of
        return log_step(
            self.log_filtered, log_matrix, log_densities, state_of, self.log_predicted, self.probabilities
        )

    def _responses(self, row: Row, flags: list[str]) -> dict[str, float]:
        """A value that its family cannot give leaves the row, so that no lag reads it."""
        responses = {}
        for name, read in self.model.cells.responses.items():
            if name in row:
                if (y := read(row)) == y:
                    responses[name] = y
                else:
                    flags.append(f"{name}: {OUT_OF_RANGE}")
                    del row[name]
        return responses

    def _inputs(self, row: Row, flags: list[str]) -> dict[str, float]:
        """Of the factors that have one at this row."""
        self._recent = [row, *self._recent[:-1]]
        inputs = {}
        for text, factor in self.model.spec.factors.items():
            cells = tuple([self._recent[lag].get(name) for name, lag in factor.reads])
            if None in cells:
                continue
            if math.isnan(value := self.model.cells.factor_input(factor, cells)):
                flags.append(f"{text}: {OUT_OF_RANGE}")
                continue
            inputs[text] = value
            if text in self._held:
                self._held[text] = value
        return inputs

    def _log_densities(
        self, row: Row, responses: dict[str, float], inputs: dict[str, float], flags: list[str]
    ) -> Array:
        """The log-density of the row in each state, (states, 1)."""
        model, self.scored = self.model, []
        log_densities = model.unobserved
        with np.errstate(all="ignore"):
            for emitter in model.emitters:
                if responses.keys().isdisjoint(emitter.columns):
                    continue
                if emitter.shows is not None:  # any value rules the silent states out, scored or not
                    log_densities = np.where(emitter.shows[:, None], log_densities, -np.inf)
                if (values := emitter.values(inputs)) is None:
                    flags.append(f"{emitter.family.column}: {self._lack(emitter, inputs)}")
                    continue
                if emitter.family.links and any(emitter.family.out_of_range(values)):
                    flags.append(f"{emitter.family.column}: {OUT_OF_RANGE}")
                    continue
                y = np.array([responses.get(name, math.nan) for name in emitter.columns])
                own = emitter.family.log_density(y if len(y) == 1 else y[:, None], **values)
                if emitter.shows is not None:
                    own = np.where(emitter.shows[:, None], own, -np.inf)
                log_densities = log_densities + own
                self.scored.append(Scored(emitter.family, y, values, own, emitter.shows))
        self.is_known = False
        if (column := model.spec.known_states) in row:
            if row[column] in model.known:
                self.is_known = True
                return log_densities + model.known[row[column]]
            flags.append(f"{column}: {OUT_OF_RANGE}")
        return log_densities

    def _lack(self, emitter: Emitter, inputs: dict[str, float]) -> str:
        """Why a response cannot be scored."""
        factors = self.model.spec.factors
        lacking = (factors[text] for text in self.model.gaps.factors[emitter.family.column] - inputs.keys())
        is_lag = any(lag and name not in self._recent[lag] for f in lacking for name, lag in f.reads)
        return NO_LAG if is_lag else NO_COVARIATE

    def _rerun(
        self, opening: list[tuple[Row, Array]], row: Row, log_densities: Array, inputs: dict[str, Any]
    ) -> bool:
        model, clock = self.model, self.clock
        opening.append((row, log_densities))
        # The lags of the rows to come are known already, and so are their times.
        coming = [self._ahead({}, k + 1) for k in range(model.reach)]
        rows = [*(row for row, _ in opening), *coming]
        step = clock.step.setting if clock.step else None
        self.log_filtered, matrices = model.moves.opening(rows, step)
        outcomes = [self._recur(matrix, seen) for matrix, (_, seen) in zip(matrices, opening, strict=False)]
        is_complete = len(opening) > 2 and model.moves.opening_texts <= inputs.keys()
        if is_complete or not model.moves.opening_texts or len(opening) >= _LONGEST_OPENING:
            self._opening = None
        return outcomes[-1]

    def residuals(self, uniform: Uniform) -> dict[str, float]:
        """Of the responses that the last step scored."""
        predicted = self.model.chain.to_states(np.exp(self.log_predicted))
        return self._residuals(self.scored, self.scored, predicted, uniform)

    def gap_residuals(self, uniform: Uniform) -> dict[str, float]:
        """Of the responses that the last step could not score, as their lags are missing. Ask once a step."""
        if self._gap is None:
            return {}
        scored = {margin.column for item in self.scored for margin in item.family.margins}
        if scored.issuperset(self._recent[0].keys() & self.model.cells.responses.keys()):
            return {}
        weights, forecasts = self._gap.latest()
        wanted = [item for item in forecasts if item.family.margins[0].column not in scored]
        return self._residuals(wanted, forecasts, weights, uniform)

    def _residuals(
        self, wanted: list[Scored], seen: list[Scored], predicted: Array, uniform: Uniform
    ) -> dict[str, float]:
        """Each is given that it has a value, and given those of `seen` that its formulas read."""
        residuals = {}
        with np.errstate(all="ignore"):
            for family, ys, values, _, shows in wanted:
                weights = predicted if shows is None else predicted * shows / predicted.dot(shows)
                if conditions := self.model.conditions[family.column]:
                    logs = [item.log_density.ravel() for item in seen if item.family.column in conditions]
                    weights = special.softmax(sum(logs, np.log(weights)))
                for position, margin in enumerate(family.margins):
                    if ys[position] == ys[position]:
                        y, own = ys[position : position + 1], family.margin_values(position, values)
                        residuals[margin.column] = _residual(margin, y, own, weights, uniform)
        return residuals


def _residual(family: Family, y: Array, values: dict[str, Array], predicted: Array, random: Uniform) -> float:
    """As `pseudo_residuals`, but with only the tail that is needed, as each call on arrays costs a microsecond."""
    mass, least, uniform = 0.0, LEAST_TAIL, 1.0
    if family.is_atom(y)[0]:
        uniform = random(family.column)
        mass = uniform * _density(family, y, values, predicted)
    elif family.kind == "angle" and abs(y[0]) > ABOUT_TURN:
        inward = (1 - random(family.column)) * ABOUT_TURN_ARC * _density(family, y, values, predicted)
        least = max(inward, least)
    sign, tail = 1 if family.response.increasing else -1, predicted.dot(family.cdf(y, **values)).item() - mass
    if is_high := tail > UPPER_TAIL:
        tail = predicted.dot(family.survival(y, **values)).item() + mass
    if tail < LEAST_TAIL and family.kind in FAR_KINDS:
        return sign * far_residuals(family, y, values, predicted[:, None], np.array([uniform])).item()
    sign = -sign if is_high else sign
    return sign * float(special.ndtri(max(tail, least)))


def _density(family: Family, y: Array, values: dict[str, Array], predicted: Array) -> float:
    return predicted.dot(np.exp(family.log_density(y, **values))).item()
