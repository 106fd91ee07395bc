"""Forecast: state probabilities and the predictive distribution of each step ahead."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from sojourn.diagnostics import text
from sojourn.errors import SojournError, unknown
from sojourn.families.base import Family
from sojourn.inference.forecast import tables
from sojourn.inference.forecast.forecasting import Outlook
from sojourn.timegrid.rows import counted


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """Made by `forecast`. Tables have a row for each step ahead, labelled by its time, or else from 1.

    With several sequences each is continued, and the index starts with the sequence. Values are on the
    scale of the data as recorded, or of their differences for a response with `diff(...)`, as `scales` says.
    `column` may be left out if the model has one response.
    """

    _outlook: Outlook

    @property
    def index(self) -> pd.Index:
        return self._outlook.horizon.index

    @property
    def columns(self) -> list[str]:
        """The responses."""
        return list(self._outlook.spec.responses)

    @property
    def scales(self) -> dict[str, str]:
        """For each response, what is forecast: the column itself, or such as "diff(log(Close))"."""
        return {family.column: family.response.label for family in self._outlook.spec.margins}

    @cached_property
    def _states(self) -> pd.DataFrame:
        return pd.DataFrame(self._outlook.state_probabilities(), self.index, self._outlook.spec.labels)

    @property
    def states(self) -> pd.DataFrame:
        """P(state at each step ahead | the data), a column a state."""
        return self._states.copy()

    @property
    def exact(self) -> pd.DataFrame:
        """For each response, whether a step's distribution is exact. The others come from simulated paths."""
        outlook = self._outlook
        return pd.DataFrame({name: outlook.is_exact(self._family(name)) for name in self.columns}, self.index)

    def summary(self, level: float = 0.95, column: str | None = None) -> pd.DataFrame:
        """`mean`, `median`, and the `lower` and `upper` ends of the equal-tailed interval.

        The mean is missing where it does not exist. Labels have their `mode` and its `probability`. With
        several responses and no `column`, the columns are (response, figure). If some state never shows the
        response, `present` is the probability that it has a value, and every figure is given that it has.
        """
        if isinstance(level, str):
            level, column = 0.95 if column is None else column, level
        if column is not None or len(self.columns) == 1:
            return tables.summary(self._outlook, self._family(column), level)
        return pd.concat({name: self.summary(level, name) for name in self.columns}, axis=1)

    def quantiles(self, probabilities: float | Iterable[float], column: str | None = None) -> pd.DataFrame:
        """A column for each probability."""
        wanted = list(probabilities) if isinstance(probabilities, Iterable) else [probabilities]
        return tables.quantiles(self._outlook, self._family(column), wanted)

    def probabilities(self, column: str | None = None, values: Iterable[Any] | None = None) -> pd.DataFrame:
        """The probability of each label or count: of `values`, or else of all that could well occur."""
        return tables.probabilities(self._outlook, self._family(column), values)

    def probability_above(self, value: float, column: str | None = None) -> pd.Series:
        """The probability that the response exceeds `value` at each step."""
        return tables.probability_above(self._outlook, self._family(column), value)

    def paths(self, column: str | None = None) -> pd.DataFrame:
        """Simulated futures, a column each, for questions that span steps. Responses share their paths."""
        return tables.paths(self._outlook, self._family(column))

    def _family(self, column: str | None) -> Family:
        if column is None and len(self.columns) > 1:
            raise SojournError(f"The model has several responses. Name one with column=: {self.columns}.")
        if column is not None and column not in self.columns:
            raise unknown("response", column, self.columns)
        return self._outlook.feedback.margin_of[column or self.columns[0]]

    def __repr__(self) -> str:
        differences = [scale for name, scale in self.scales.items() if scale != name]
        of = f" of {text.some(differences)}" if differences else ""
        title = f"Forecast of {counted(self._outlook.count, 'step')}{of}, with 95% intervals"
        return text.paragraphs(title, self.summary().to_string(max_rows=12, float_format=text.number))
