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
from sojourn.inference.forecast.forecasting import ForecastDistribution
from sojourn.timegrid.rows import counted


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """The predictive distribution of each step ahead, made by `forecast`.

    Tables have a row for each step ahead, labelled by its time, or else from 1. With several sequences each is
    continued, and the index starts with the sequence. Values are on the scale of the data as recorded, or of their
    differences for a response with `diff(...)`, as `scales` says.

    Examples
    --------
    >>> fit.forecast(3).summary().shape
    (3, 4)
    """

    _distribution: ForecastDistribution

    @property
    def index(self) -> pd.Index:
        """The labels of the steps ahead, which all tables have.

        Returns
        -------
        Index

        Examples
        --------
        >>> fit.forecast(3).index.tolist()
        [1, 2, 3]
        """
        return self._distribution.horizon.index

    @property
    def columns(self) -> list[str]:
        """The responses.

        Returns
        -------
        list of str

        Examples
        --------
        >>> fit.forecast(3).columns
        ['y']
        """
        return list(self._distribution.spec.responses)

    @property
    def scales(self) -> dict[str, str]:
        """For each response, what is forecast: the column itself, or such as "diff(log(Close))".

        Returns
        -------
        dict of str

        Examples
        --------
        >>> fit.forecast(3).scales
        {'y': 'y'}
        """
        return {family.column: family.response.label for family in self._distribution.spec.margins}

    @cached_property
    def _states(self) -> pd.DataFrame:
        return pd.DataFrame(
            self._distribution.state_probabilities(), self.index, self._distribution.spec.labels
        )

    @property
    def states(self) -> pd.DataFrame:
        """The probabilities of the states.

        Returns
        -------
        DataFrame, (steps, states)
            P(state at each step ahead | the data).

        Examples
        --------
        >>> hmm.forecast(1, [4.0, 4.0]).states.round(2).to_numpy()
        array([[0.2, 0.8]])
        """
        return self._states.copy()

    @property
    def exact(self) -> pd.DataFrame:
        """Whether each step's distribution is exact. The others come from simulated paths.

        Returns
        -------
        DataFrame of bool, (steps, responses)

        Examples
        --------
        >>> fit.forecast(2).exact["y"].tolist()
        [True, True]
        """
        distribution = self._distribution
        return pd.DataFrame(
            {name: distribution.is_exact(self._family(name)) for name in self.columns}, self.index
        )

    def summary(self, level: float = 0.95, column: str | None = None) -> pd.DataFrame:
        """The centre and the interval of each step's distribution.

        Parameters
        ----------
        level : float
            The probability within each interval.
        column : str, optional
            The response. With several and none named, the columns are (response, figure).

        Returns
        -------
        DataFrame
            `mean`, `median`, and the `lower` and `upper` ends of the equal-tailed interval. The mean is missing
            where it does not exist. Labels have their `mode` and its `probability`. If some state never shows the
            response, `present` is the probability that it has a value, and every figure is given that it has.

        Examples
        --------
        >>> hmm.forecast(1, [4.0, 4.0]).summary()["mean"].round(1).tolist()
        [3.2]
        """
        if isinstance(level, str):
            level, column = 0.95 if column is None else column, level
        if column is not None or len(self.columns) == 1:
            return tables.summary(self._distribution, self._family(column), level)
        return pd.concat({name: self.summary(level, name) for name in self.columns}, axis=1)

    def quantiles(self, probabilities: float | Iterable[float], column: str | None = None) -> pd.DataFrame:
        """Quantiles of each step's distribution.

        Parameters
        ----------
        probabilities : float or list of float
            Each between 0 and 1.
        column : str, optional
            The response. It may be left out if the model has only one.

        Returns
        -------
        DataFrame, (steps, probabilities)

        Examples
        --------
        >>> fit.forecast(3).quantiles([0.1, 0.9]).shape
        (3, 2)
        """
        wanted = list(probabilities) if isinstance(probabilities, Iterable) else [probabilities]
        return tables.quantiles(self._distribution, self._family(column), wanted)

    def probabilities(self, column: str | None = None, values: Iterable[Any] | None = None) -> pd.DataFrame:
        """The probability of each label or count.

        Parameters
        ----------
        column : str, optional
            The response. It may be left out if the model has only one.
        values : list, optional
            The labels or counts; by default all that could well occur.

        Returns
        -------
        DataFrame, (steps, values)
            P(response = value at each step ahead | the data).

        Examples
        --------
        >>> counts = sj.Model(1, sj.Poisson("n")).fit([0, 1, 2])
        >>> counts.forecast(1).probabilities(values=[0, 2]).round(2).to_numpy()
        array([[0.37, 0.18]])
        """
        return tables.probabilities(self._distribution, self._family(column), values)

    def probability_above(self, value: float, column: str | None = None) -> pd.Series:
        """The probability of passing a threshold.

        Parameters
        ----------
        value : float
            The threshold, on the scale of the forecast.
        column : str, optional
            The response. It may be left out if the model has only one.

        Returns
        -------
        Series, (steps,)
            P(response > value at each step ahead | the data).

        Examples
        --------
        >>> hmm.forecast(1, [4.0, 4.0]).probability_above(4).round(2).tolist()
        [0.4]
        """
        return tables.probability_above(self._distribution, self._family(column), value)

    def paths(self, column: str | None = None) -> pd.DataFrame:
        """Simulated futures, for questions that span steps. Responses share their paths.

        Parameters
        ----------
        column : str, optional
            The response. It may be left out if the model has only one.

        Returns
        -------
        DataFrame, (steps, draws)

        Examples
        --------
        >>> fit.forecast(3, draws=100).paths().shape
        (3, 100)
        """
        return tables.paths(self._distribution, self._family(column))

    def _family(self, column: str | None) -> Family:
        if column is None and len(self.columns) > 1:
            raise SojournError(f"The model has several responses. Name one with column=: {self.columns}.")
        if column is not None and column not in self.columns:
            raise unknown("response", column, self.columns)
        return self._distribution.feedback.margin_of[column or self.columns[0]]

    def __repr__(self) -> str:
        differences = [scale for name, scale in self.scales.items() if scale != name]
        of = f" of {text.some(differences)}" if differences else ""
        title = f"Forecast of {counted(self._distribution.count, 'step')}{of}, with 95% intervals"
        return text.paragraphs(title, self.summary().to_string(max_rows=12, float_format=text.number))
