"""The forecast of a reading whose lags are missing, by a particle filter that runs through the gap."""

import copy
import math
from collections import deque
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.inference.feedback import Feedback
from sojourn.inference.online.cells import Cells, Row
from sojourn.inference.simulate.lanes import SimulationInputs
from sojourn.inference.simulate.particles import LONGEST_GAP, Particles, Scored
from sojourn.model.file import json_ready
from sojourn.model.parameterised import Parameterised


class GapModel:
    """What all gaps of one model share."""

    def __init__(self, model: Parameterised, cells: Cells) -> None:
        self.spec, self.cells, self.feedback = model.spec, cells, Feedback(model.layout)
        self.tensors = {key: tensor[None] for key, tensor in model.tensors.items()}
        self.factors: dict[str, set[str]] = {}  # by emission
        for family in self.spec.emissions:
            blocks = model.layout.of_family(family).values()
            self.factors[family.column] = {text for block in blocks for text in block.design.factors}
        self.lagged = {name for own in self.feedback.lags_of.values() for name, _ in own}
        if any(_can_resume(model, self.feedback, name) for name in self.lagged):
            self.lagged = set()
        self.state_of = {state: k for k, label in enumerate(self.spec.labels) for state in (k, label)}


def _can_resume(model: Parameterised, feedback: Feedback, name: str) -> bool:
    """Whether a response can come back from a silent state. The model does not say with what value."""
    if not (silence := feedback.silences.get(feedback.family_of[name].column)):
        return False
    chain = model.layout.chain
    moves = chain.between_states(chain.probabilities(chain.intercepts(model.tensors))[..., 0])
    return bool(moves[~silence.shows][:, silence.shows].any())


class GapForecast:
    """Rows wait until a forecast is asked for, so a gap costs nothing otherwise.

    The particles follow from the rows alone, so only those are saved.
    """

    def __init__(self, model: GapModel, rows: list[Row], before: list[Row], log_predicted: Array) -> None:
        """The rows `before` the gap come newest first. `log_predicted` is of the first of its own `rows`."""
        self._model, self._rows, self._before = model, rows, before
        self._log_predicted = np.array(log_predicted, float)
        self._rewind()

    def _rewind(self) -> None:
        self._recent = deque(self._before, self._model.cells.reach + 1)
        self._held: Row = {name: cell for row in self._before[::-1] for name, cell in row.items()}
        self._inputs = {text: factor.typical for text, factor in self._model.spec.factors.items()}
        self._particles: Particles | None = None
        self._done, self._is_lost = 0, False

    def add(self, row: Row) -> None:
        if len(self._rows) == 2 * LONGEST_GAP:
            del self._rows[:LONGEST_GAP]
            self._rewind()
        self._rows.append(row)

    def copy(self) -> "GapForecast":
        shared = self._model, self._model.feedback, self._model.tensors
        return copy.deepcopy(self, {id(item): item for item in shared} | {id(self._rows): self._rows.copy()})

    def saved(self) -> dict[str, Any]:
        return {"rows": self._rows, "before": self._before, "log_predicted": json_ready(self._log_predicted)}

    def latest(self) -> tuple[Array, list[Scored]]:
        """The particles' weights before the last row, and the forecast of each family that has a value there."""
        result: tuple[Array, list[Scored]] = np.ones(1), []
        try:
            with np.errstate(all="ignore"):
                while self._done < len(self._rows) and not self._is_lost:
                    self._done += 1
                    result = self._step(self._rows[self._done - 1])
        except ValueError:  # a path has left the range of a formula or of a family
            self._is_lost, result = True, (np.ones(1), [])
        return result

    def _step(self, row: Row) -> tuple[Array, list[Scored]]:
        model, spec, moves = self._model, self._model.spec, self._particles is not None
        self._particles = self._particles or self._begin()
        self._recent.appendleft(row)
        self._held = self._held | row
        covariates, lacking = self._covariates()
        return self._particles.step(
            covariates,
            np.arange(model.feedback.reach + 1),
            {name: self._response(row, name) for name in spec.responses},
            {key for key, texts in model.factors.items() if texts & lacking},
            model.state_of.get(row.get(spec.known_states or "")),
            moves,
        )

    def _response(self, row: Row, name: str) -> float:
        return self._model.cells.responses[name](row) if name in row else math.nan

    def _begin(self) -> Particles:
        model = self._model
        rows = list(self._recent)[: model.feedback.reach][::-1]
        lags = {name: np.array([self._response(row, name) for row in rows]) for name in model.spec.responses}
        rng = np.random.default_rng(0)
        return Particles(model.feedback, model.tensors, lags, self._log_predicted[None], rng)

    def _covariates(self) -> tuple[SimulationInputs, set[str]]:
        """Those of the newest row, and the factors that it lacks a covariate for. Those keep their last value."""
        model, rows, lacking = self._model, self._model.feedback.reach + 1, set()
        mixed = {}  # covariates that stand in one factor with a response
        for text, factor in model.spec.factors.items():
            reads = [(name, lag) for name, lag in factor.reads if name not in model.feedback.margin_of]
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
        return SimulationInputs(model.cells.scope(mixed), inputs), lacking
