"""The forward recursion of one sequence, a row at a time."""

import copy
import math
from collections import deque
from typing import Any

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.families.base import Family
from sojourn.inference.online.cells import OUT_OF_RANGE, Cells, Row
from sojourn.inference.online.clock import Clock, Time, wall
from sojourn.inference.online.gap_forecast import GapForecast, GapModel
from sojourn.inference.online.moves import Moves
from sojourn.inference.particles import LONGEST_GAP, Scored
from sojourn.inference.residuals import (
    ABOUT_TURN,
    ABOUT_TURN_ARC,
    FAR_KINDS,
    LEAST_TAIL,
    UPPER_TAIL,
    far_residuals,
)
from sojourn.inference.silence import silences
from sojourn.kernels.log_space import log_step
from sojourn.model.parameterised import Parameterised

_LONGEST_OPENING = 100
_SHORT_GAP = 8  # is walked through; a longer one is crossed in one product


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


class Machinery:
    """What all sequences of one model share."""

    def __init__(self, model: Parameterised, cells: Cells) -> None:
        spec = self.spec = model.spec
        self.cells, self.moves = cells, Moves(model, cells)
        self.emitters = [Emitter(model, family) for family in spec.emissions]
        self.reach = max((lag for factor in spec.factors.values() for _, lag in factor.reads), default=0)
        self.gaps = GapModel(model, cells)
        self.conditions = {family.column: self.gaps.feedback.conditions(family) for family in spec.emissions}
        self.no_evidence = np.zeros((spec.states, 1))
        masks = np.where(np.eye(spec.states), 0, -np.inf)[..., None]
        self.known = dict(enumerate(masks)) | dict(zip(spec.labels, masks, strict=True))


class Filter:
    """Its first distribution may depend on covariates that come later, so its opening rows are kept and rerun."""

    def __init__(self, machinery: Machinery) -> None:
        self.machinery, spec = machinery, machinery.spec
        self.clock = Clock(spec)
        self.log_filtered, self.log_predicted = np.zeros((2, machinery.moves.histories))
        self.probabilities = np.full(spec.states, np.nan)
        self.scored: list[Scored] = []
        self.is_known = False  # whether the last row gave its state
        self._recent: deque[Row] = deque([{}] * (machinery.reach + 1), machinery.reach + 1)  # newest first
        self._held = {text: spec.factors[text].typical for text in machinery.moves.texts}
        self._opening: list[tuple[Row, Array]] | None = []
        self._gap: GapForecast | None = None
        self._unbroken = 0  # the latest rows that have every response that an emission reads

    def copy(self) -> "Filter":
        twin = copy.copy(self)
        for name in ("clock", "log_filtered", "log_predicted", "_recent", "_held", "_opening"):
            setattr(twin, name, copy.copy(getattr(self, name)))
        twin._gap = self._gap and self._gap.copy()
        return twin

    def advance(self, row: Row, time: Time, steps: int, flags: list[str]) -> None:
        """Take in a row that lies `steps` after the last."""
        if steps > 1:
            self._cross(steps - 1)
        if time is not None:
            self.clock.move(time, steps)
        self._step(self._timed(row, self.clock.now), flags)

    def _timed(self, row: Row, time: Time) -> Row:
        spec = self.machinery.spec
        return row | {str(spec.time): wall(time)} if spec.reads_time and time is not None else row

    def _cross(self, absent: int) -> None:
        """Rows are walked until the lags have run out. From there on nothing changes but the time."""
        moves = self.machinery.moves
        walked = absent if absent <= self.machinery.reach + _SHORT_GAP else self.machinery.reach + 2
        for step in range(walked):
            self._step(self._timed({}, self.clock.ahead(step + 1)), [])
        if absent > walked:
            self._opening = None
            if moves.follow_time:
                matrix = moves.across(self._held, self.clock.gap(walked, absent))
            else:
                matrix = moves.repeated(self._held, absent - walked)
            self._recur(matrix, self.machinery.no_evidence)
            if self._gap is not None:
                for step in range(max(walked, absent - LONGEST_GAP), absent):
                    self._gap.add(
                        self._timed({}, self.clock.ahead(step + 1)) if self.machinery.spec.reads_time else {}
                    )

    def _step(self, row: Row, flags: list[str]) -> None:
        machinery = self.machinery
        responses = self._responses(row, flags)
        inputs = self._inputs(row, flags) if machinery.spec.factors else {}
        evidence = self._evidence(row, responses, inputs, flags)
        if self._opening is None:
            is_possible = self._recur(machinery.moves.at(*self._held.values()), evidence)
        else:
            is_possible = self._rerun(self._opening, row, evidence, inputs)
        if not is_possible:
            for name in responses:
                flags.append(f"{name}: impossible")
                del row[name]
            if self.is_known:
                flags.append(f"{machinery.spec.known_states}: impossible")
            self.scored, self.is_known = [], False
        if machinery.gaps.lagged:
            self._follow_gap(row)

    def _follow_gap(self, row: Row) -> None:
        """A gap lasts from a missing response until no lag reaches back to one."""
        gaps = self.machinery.gaps
        self._unbroken = self._unbroken + 1 if gaps.lagged <= row.keys() else 0
        if self._unbroken > gaps.feedback.reach:
            self._gap = None
        elif self._gap is not None:
            self._gap.add(row)
        elif not self._unbroken:
            self._gap = GapForecast(gaps, self._recent, self.log_predicted)

    def _recur(self, log_matrix: Array, evidence: Array) -> bool:
        self.probabilities = np.zeros(len(evidence))
        return log_step(self.log_filtered, log_matrix, evidence, self.log_predicted, self.probabilities)

    def _responses(self, row: Row, flags: list[str]) -> dict[str, float]:
        """A value that its family cannot give leaves the row, so that no lag reads it."""
        responses = {}
        for name, read in self.machinery.cells.responses.items():
            if name in row:
                if (y := read(row)) == y:
                    responses[name] = y
                else:
                    flags.append(f"{name}: {OUT_OF_RANGE}")
                    del row[name]
        return responses

    def _inputs(self, row: Row, flags: list[str]) -> dict[str, float]:
        """Of the factors that have one at this row."""
        self._recent.appendleft(row)
        inputs = {}
        for text, factor in self.machinery.spec.factors.items():
            cells = tuple([self._recent[lag].get(name) for name, lag in factor.reads])
            if None in cells:
                continue
            if math.isnan(value := self.machinery.cells.factor_input(factor, cells)):
                flags.append(f"{text}: {OUT_OF_RANGE}")
                continue
            inputs[text] = value
            if text in self._held:
                self._held[text] = value
        return inputs

    def _evidence(
        self, row: Row, responses: dict[str, float], inputs: dict[str, float], flags: list[str]
    ) -> Array:
        """The log-density of the row in each state, (states, 1)."""
        machinery, self.scored = self.machinery, []
        evidence = machinery.no_evidence
        with np.errstate(all="ignore"):
            for emitter in machinery.emitters:
                if responses.keys().isdisjoint(emitter.columns):
                    continue
                if emitter.shows is not None:  # any value rules the silent states out, scored or not
                    evidence = np.where(emitter.shows[:, None], evidence, -np.inf)
                if (values := emitter.values(inputs)) is None:
                    continue
                if emitter.family.links and any(emitter.family.strays(values)):
                    flags.append(f"{emitter.family.column}: {OUT_OF_RANGE}")
                    continue
                y = np.array([responses.get(name, math.nan) for name in emitter.columns])
                own = emitter.family.log_density(y if len(y) == 1 else y[:, None], **values)
                if emitter.shows is not None:
                    own = np.where(emitter.shows[:, None], own, -np.inf)
                evidence = evidence + own
                self.scored.append(Scored(emitter.family, y, values, own, emitter.shows))
        self.is_known = False
        if (column := machinery.spec.known_states) in row:
            if row[column] in machinery.known:
                self.is_known = True
                return evidence + machinery.known[row[column]]
            flags.append(f"{column}: {OUT_OF_RANGE}")
        return evidence

    def _rerun(
        self, opening: list[tuple[Row, Array]], row: Row, evidence: Array, inputs: dict[str, Any]
    ) -> bool:
        machinery, clock = self.machinery, self.clock
        opening.append((row, evidence))
        # The lags of the rows to come are known already, and so are their times.
        coming = [self._timed({}, clock.ahead(k + 1)) for k in range(machinery.reach)]
        rows = [*(row for row, _ in opening), *coming]
        step = clock.step.setting if clock.step else None
        self.log_filtered, matrices = machinery.moves.opening(rows, step)
        outcomes = [self._recur(matrix, seen) for matrix, (_, seen) in zip(matrices, opening, strict=False)]
        is_complete = len(opening) > 2 and machinery.moves.opening_texts <= inputs.keys()
        if is_complete or not machinery.moves.opening_texts or len(opening) >= _LONGEST_OPENING:
            self._opening = None
        return outcomes[-1]

    def residuals(self, rng: np.random.Generator) -> dict[str, float]:
        """Of the responses that the last step scored."""
        predicted = np.exp(self.log_predicted)
        if len(predicted) > len(self.probabilities):
            predicted = predicted.reshape(-1, len(self.probabilities)).sum(axis=0)
        return self._residuals(self.scored, self.scored, predicted, rng)

    def gap_residuals(self, rng: np.random.Generator) -> dict[str, float]:
        """Of the responses that the last step could not score, as their lags are missing. Ask once a step."""
        if self._gap is None:
            return {}
        scored = {margin.column for item in self.scored for margin in item.family.margins}
        if scored.issuperset(self._recent[0].keys() & self.machinery.cells.responses.keys()):
            return {}
        weights, forecasts = self._gap.latest()
        wanted = [item for item in forecasts if item.family.margins[0].column not in scored]
        return self._residuals(wanted, forecasts, weights, rng)

    def _residuals(
        self, wanted: list[Scored], seen: list[Scored], predicted: Array, rng: np.random.Generator
    ) -> dict[str, float]:
        """Each is given that it has a value, and given those of `seen` that its formulas read."""
        residuals = {}
        with np.errstate(all="ignore"):
            for family, ys, values, _, shows in wanted:
                weights = predicted if shows is None else predicted * shows / predicted.dot(shows)
                if conditions := self.machinery.conditions[family.column]:
                    logs = [item.log_density.ravel() for item in seen if item.family.column in conditions]
                    weights = special.softmax(sum(logs, np.log(weights)))
                for position, margin in enumerate(family.margins):
                    if ys[position] == ys[position]:
                        y, own = ys[position : position + 1], family.margin_values(position, values)
                        residuals[margin.column] = _residual(margin, y, own, weights, rng)
        return residuals


def _residual(
    family: Family, y: Array, values: dict[str, Array], predicted: Array, rng: np.random.Generator
) -> float:
    """As `pseudo_residuals`, but with only the tail that is needed, as each call on arrays costs a microsecond."""
    mass, least, uniform = 0.0, LEAST_TAIL, 1.0
    if family.is_atom(y)[0]:
        uniform = rng.random()
        mass = uniform * _density(family, y, values, predicted)
    elif family.kind == "angle" and abs(y[0]) > ABOUT_TURN:
        least = max((1 - rng.random()) * ABOUT_TURN_ARC * _density(family, y, values, predicted), least)
    sign, tail = 1 if family.response.increasing else -1, predicted.dot(family.cdf(y, **values)).item() - mass
    if is_high := tail > UPPER_TAIL:
        tail = predicted.dot(family.survival(y, **values)).item() + mass
    if tail < LEAST_TAIL and family.kind in FAR_KINDS:
        return sign * far_residuals(family, y, values, predicted[:, None], np.array([uniform])).item()
    sign = -sign if is_high else sign
    return sign * float(special.ndtri(max(tail, least)))


def _density(family: Family, y: Array, values: dict[str, Array], predicted: Array) -> float:
    return predicted.dot(np.exp(family.log_density(y, **values))).item()
