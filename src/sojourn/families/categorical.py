"""The Categorical family."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd

from sojourn.arrays import Array, kernel_view
from sojourn.families.base import Family, Parameter
from sojourn.families.links import SOFTMAX
from sojourn.families.options import Options, check_ordered
from sojourn.families.per_column import Responses
from sojourn.families.priors import Conjugacy
from sojourn.formulas.arithmetic import Scope
from sojourn.formulas.levels import checked_levels, level_codes, observed_levels
from sojourn.kernels.recursions.sampling import pick_rows


class Categorical(Family):
    """Labels with the probabilities `probs`. Its methods take `y` as the position in `levels`.

    Parameters
    ----------
    response : str or list of str
        A column of labels.
        A list gives a list of such families, one for each column.
    levels : list, optional
        The labels, in the order of `probs`. By default those in the data, sorted.
    probs : str, optional
        A formula for the log odds of each level against the first.
    **options
        See `Family`.

    Examples
    --------
    >>> sj.Model(1, sj.Categorical("sky")).fit(["sun", "rain", "sun", "sun"]).parameters["sky.probs"].round(2)
    array([[0.25, 0.75]])
    """

    kind = "label"
    closed_form = True
    settings = ("levels",)

    def __init__(
        self,
        response: Responses,
        levels: Iterable[Any] | None = None,
        *,
        probs: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        check_ordered("levels", levels)
        self.levels: list[Any] | None = None if levels is None else checked_levels(levels, str(response))
        self.parameters = (self.probabilities(len(self.levels or ())),)
        super().__init__(response, probs=probs, **options)

    def probabilities(self, levels: int) -> Parameter:
        return Parameter("probs", SOFTMAX, (levels,))

    @property
    def conjugacy(self) -> Conjugacy | None:
        is_plain = self.has_likelihood_of(Categorical) and self.parameters[0].link is SOFTMAX
        return Conjugacy.CATEGORICAL if is_plain else None

    def axis_labels(self, name: str) -> list[list[Any]]:
        return [self.levels or []]

    def learn(self, scope: Scope) -> Self:
        if self.levels:
            return self
        return self.replace(levels=observed_levels(scope.columns[self.column], self.column))

    def complete(self, given: Mapping[str, Any]) -> Self:
        shape = np.shape(np.array(given.get(f"{self.column}.probs"), object))
        return self if self.levels else self.replace(levels=range(shape[-1] if shape else 2))

    def read(self, scope: Scope) -> Array:
        return level_codes(scope.columns[self.column], self.levels or [], self.column, scope.name_row)

    @cached_property
    def _dtype(self) -> pd.CategoricalDtype:
        return pd.CategoricalDtype(self.levels)

    def recorded(self, y: Array) -> Any:
        return pd.Categorical.from_codes(np.fmax(y, -1).astype(np.int16), dtype=self._dtype, validate=False)

    def log_density(self, y: Array, probs: Array) -> Array:
        return np.log(_at(probs, y))

    def derivatives(self, y: Array, probs: Array) -> dict[str, Array]:
        chosen = y == np.arange(probs.shape[1])[:, None]
        return {"probs": chosen / np.maximum(probs, 1e-150)}

    def cdf(self, y: Array, probs: Array) -> Array:
        return _at(probs.cumsum(axis=1), y)

    def sample(self, rng: np.random.Generator, probs: Array) -> Array:
        return draw_positions(rng, probs)

    def estimate(self, y: Array, weights: Array) -> dict[str, Array]:
        levels = len(self.levels or ())
        counts = np.stack([np.bincount(y.astype(int), row, levels) for row in weights]) + 1e-300
        return {"probs": counts / counts.sum(axis=1, keepdims=True)}


def draw_positions(rng: np.random.Generator, probabilities: Array) -> Array:
    """A row for each column of probabilities."""
    return pick_rows(kernel_view(probabilities), rng.random(probabilities.shape[-1]))


def _at(table: Array, y: Array) -> Array:
    places = y.astype(np.intp) if table.shape[-1] == 1 else y.astype(np.intp) * len(y) + np.arange(len(y))
    return table.reshape(len(table), -1).take(places, 1)
