"""The transition matrices of a live feed: of one step, of a gap, and of a sequence's first steps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.families.links import in_logs
from sojourn.formulas.design import Inputs
from sojourn.inference.online.cells import Cells, Memo, Row
from sojourn.model.chains.markov.bound import Chain, expand_histories
from sojourn.model.parameterised import Parameterised
from sojourn.model.parameters.predictor import Predictor
from sojourn.timegrid.steps import Steps
from sojourn.timegrid.times.clock import wall_seconds


def _product(matrices: Array) -> Array:
    while len(matrices) > 1:
        pairs = len(matrices) // 2 * 2
        matrices = np.concatenate([matrices[:pairs:2] @ matrices[1:pairs:2], matrices[pairs:]])
    return matrices[0]


class Moves:
    """Matrices are in logs, and run over histories of states."""

    def __init__(self, model: Parameterised, cells: Cells) -> None:
        self.model, self.cells, self.block = model, cells, model.layout.blocks["transitions"]
        self.texts = list(self.block.design.factors)
        self.histories = model.spec.histories
        self.stand_still = in_logs(np.eye(self.histories))
        self.at = Memo(self._at, min(4096, 10**7 // self.histories**2))
        time = model.spec.time
        self._timed = [
            f for f in self.block.design.factors.values() if all(name == time for name, _ in f.reads)
        ]
        self.follow_time = bool(self._timed)
        start = model.layout.blocks.get("initial")
        self.opening_texts = {*self.texts, *(start.design.factors if start else ())}
        factors = model.spec.factors
        self._opening_names = list({name for text in self.opening_texts for name, _ in factors[text].reads})
        self._opened = Memo(self._opening, min(256, 10**5 // self.histories**2))  # many sequences open alike

    def _matrices(self, inputs: Inputs, count: int) -> Array:
        predictor = Predictor(self.block, inputs, np.array([0, count]))
        return expand_histories(predictor.values(self.model.tensors["transitions"]))

    def _at(self, *inputs: float) -> Array:
        """For an input of each of `texts`."""
        one_row = {text: np.array([value]) for text, value in zip(self.texts, inputs, strict=True)}
        return in_logs(self._matrices(one_row, 1)[0])

    def repeated(self, held: Mapping[str, float], count: int) -> Array:
        return in_logs(np.linalg.matrix_power(np.exp(self.at(*(held[text] for text in self.texts))), count))

    def across(self, held: Mapping[str, float], gap: Steps) -> Array:
        """The moves into all of `gap` but its first step. Only time goes on; other inputs are held."""
        assert gap.time is not None
        inputs = {text: np.full(len(gap), held[text]) for text in self.texts}
        scope = self.cells.scope({str(self.model.spec.time): wall_seconds(gap.time).tolist()})
        for factor in self._timed:
            try:
                values = factor.inputs(scope)
            except SojournError:  # beyond the range of a spline
                continue
            inputs[factor.text] = np.where(np.isnan(values), held[factor.text], values)
        matrices = self._matrices(inputs, len(gap))
        for step, cycles in gap.omitted[::-1].tolist():
            cycle = _product(matrices[step - (gap.cycle or 1) : step])
            matrices[step] = np.linalg.matrix_power(cycle, cycles) @ matrices[step]
        return in_logs(_product(matrices[1:]))

    def opening(self, rows: Sequence[Row], step: str | float | None) -> tuple[Array, list[Array]]:
        """The first distribution and the move into each row, as a whole sequence of these rows has them."""
        first, moves = self._opened(step, *(tuple(map(row.get, self._opening_names)) for row in rows))
        return first.copy(), moves

    def _opening(self, step: str | float | None, *rows: tuple[Any, ...]) -> tuple[Array, list[Array]]:
        steps = Steps({}, np.array([len(rows)]), pd.RangeIndex(len(rows)), step=step)
        blank = [None] * len(rows)

        def chain(columns: Mapping[str, list[Any]]) -> Chain:
            scope = self.cells.scope(columns or {"": blank})
            return Chain(self.model.layout, steps, scope, per_sequence=False, standardise=False)

        try:
            bound = chain({name: [row[k] for row in rows] for k, name in enumerate(self._opening_names)})
        except SojournError:  # some term is not defined at these readings
            bound = chain(dict.fromkeys(self._opening_names, blank))
        dynamics = bound.dynamics(self.model.tensors)
        moves = dynamics.matrices[bound.moves_into(np.arange(1, len(rows)))]
        return in_logs(dynamics.initial[:, 0]), [self.stand_still, *in_logs(moves)]
