"""The transition matrices of a live feed: of one step, of a gap, and of a sequence's first steps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array, in_logs
from sojourn.errors import SojournError
from sojourn.formulas.design import Inputs
from sojourn.inference.online.cells import Cells, Memo, Row
from sojourn.model.chains.bound import BoundChain
from sojourn.model.chains.gaps import move_across
from sojourn.model.parameterised import Parameterised
from sojourn.timegrid.steps import Steps
from sojourn.timegrid.times.clock import wall_seconds


class LiveMoves:
    """Matrices are in logs, and run over expanded states."""

    def __init__(self, model: Parameterised, cells: Cells) -> None:
        self.model, self.cells, self.chain = model, cells, model.layout.chain
        self.texts, cells_of_matrix = list(self.chain.factors), self.chain.size**2
        self.stand_still = in_logs(np.eye(self.chain.size))
        self.at = Memo(self._at, min(4096, 10**7 // cells_of_matrix))
        self.timed = [f for f in self.chain.factors.values() if dict(f.reads).keys() <= {model.spec.time}]
        self.opening_texts = {*self.texts, *(self.chain.initial.design.factors if self.chain.initial else ())}
        factors = model.spec.factors
        self._opening_names = list({name for text in self.opening_texts for name, _ in factors[text].reads})
        self._opened = Memo(self._opening, min(256, 10**5 // cells_of_matrix))  # many sequences open alike

    def _matrices(self, inputs: Inputs, count: int) -> Array:
        values = self.chain.values_at(self.model.tensors, inputs, np.array([0, count]))
        return self.chain.matrices(self.chain.probabilities(values))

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
        for factor in self.timed:
            try:
                values = factor.inputs(scope)
            except SojournError:  # beyond the range of a spline
                continue
            inputs[factor.text] = np.where(np.isnan(values), held[factor.text], values)
        return in_logs(move_across(gap, self._matrices(inputs, len(gap))))

    def opening(self, rows: Sequence[Row], step: str | float | None) -> tuple[Array, list[Array]]:
        """The first distribution and the move into each row, as a whole sequence of these rows has them."""
        first, moves = self._opened(step, *(tuple(map(row.get, self._opening_names)) for row in rows))
        return first.copy(), moves

    def _opening(self, step: str | float | None, *rows: tuple[Any, ...]) -> tuple[Array, list[Array]]:
        steps = Steps({}, np.array([len(rows)]), pd.RangeIndex(len(rows)), step=step)
        blank = [None] * len(rows)

        def chain(columns: Mapping[str, list[Any]]) -> BoundChain:
            return self.chain.bind(steps, self.cells.scope(columns or {"": blank}))

        try:
            bound = chain({name: [row[k] for row in rows] for k, name in enumerate(self._opening_names)})
        except SojournError:  # some term is not defined at these readings
            bound = chain(dict.fromkeys(self._opening_names, blank))
        operator = bound.at(self.model.tensors).operator
        moves = operator.matrices_into(np.arange(1, len(rows)))
        return in_logs(operator.initial[:, 0]), [self.stand_still, *in_logs(moves)]
