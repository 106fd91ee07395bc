"""The Ordinal family."""

from typing import Self

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.families.base import Parameter
from sojourn.families.categorical import Categorical
from sojourn.families.links import EDGE, LINKS, LOGIT, Link, Logit
from sojourn.formulas.arithmetic import Scope


class Cumulative(Logit):
    """P(level <= k) = F(threshold k), for a symmetric F.

    The predictor holds minus the first threshold, which terms move, and then the logs of the gaps between them.
    """

    moved = slice(0, 1)
    sums_to_one = True

    def __init__(self, levels: int, scalar: Link = LOGIT) -> None:
        self.levels, self.scalar = levels, scalar
        self.unused = np.arange(levels) == levels - 1

    def alternatives(self) -> dict[str, Link]:
        return {name: Cumulative(self.levels, LINKS[name]) for name in ("logit", "probit", "cauchit")}

    def _thresholds(self, value: Array) -> tuple[Array, Array]:
        """The thresholds, and the smaller of the probabilities on the two sides of each."""
        value = np.maximum(value, EDGE**2)
        below = value.cumsum(axis=-2)[..., :-1, :]
        above = value[..., ::-1, :].cumsum(axis=-2)[..., -2::-1, :]
        lesser = np.minimum(below, above)
        return self.scalar.forward(lesser) * np.where(below < above, 1, -1), lesser

    def forward(self, value: Array) -> Array:
        thresholds = self._thresholds(value)[0]
        gaps = np.log(np.maximum(np.diff(thresholds, axis=-2), EDGE))
        return np.concatenate([-thresholds[..., :1, :], gaps, np.zeros_like(value[..., :1, :])], axis=-2)

    def inverse(self, predictor: Array) -> Array:
        edge = np.full_like(predictor[..., :1, :], np.inf)
        first = -predictor[..., :1, :]
        later = first + np.exp(predictor[..., 1:-1, :]).cumsum(axis=-2)
        thresholds = np.concatenate([-edge, first, later, edge], axis=-2)
        # Each difference is taken in the tail that keeps its digits.
        positive = thresholds > 0
        tails = self.scalar.inverse(-np.abs(thresholds)) * np.where(positive, -1, 1)
        return np.diff(tails, axis=-2) + np.diff(positive, axis=-2)

    def pull_back(self, value: Array, derivative: Array) -> Array:
        thresholds, lesser = self._thresholds(value)
        by_threshold = self.scalar.pull_back(lesser, -np.diff(derivative, axis=-2))
        onward = by_threshold[..., ::-1, :].cumsum(axis=-2)[..., ::-1, :]
        by_gap = onward[..., 1:, :] * np.diff(thresholds, axis=-2)
        return np.concatenate([-onward[..., :1, :], by_gap, np.zeros_like(onward[..., :1, :])], axis=-2)


class Ordinal(Categorical):
    """Ordered `levels`, lowest first, with probabilities `probs`.

    A term of a formula has one coefficient a state (proportional odds); a positive one favours higher levels.
    """

    def probabilities(self, levels: int) -> Parameter:
        if levels == 1:
            raise SojournError("Ordinal needs at least two levels.")
        return Parameter("probs", Cumulative(levels), (levels,))

    def learn(self, scope: Scope) -> Self:
        learned, column = super().learn(scope), scope.columns[self.column]
        has_text = any(isinstance(level, str) for level in learned.levels or ())
        if self.levels is None and has_text and not (isinstance(column, pd.Categorical) and column.ordered):
            raise SojournError(
                f"The order of the labels in {self.column!r} is not known. List them, lowest first, in levels=; "
                f"they are {(learned.levels or [])[:20]}."
            )
        return learned
