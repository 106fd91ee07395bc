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

# The cauchit link puts an empty first level at -1e16, and thresholds summed from there would keep no digits.
_LOWEST_THRESHOLD = -1e7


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
        below, above = _running_sums(value[..., :-1, :]), _onward_sums(value[..., 1:, :])
        lesser = np.maximum(np.minimum(below, above), EDGE**2)
        return np.copysign(self.scalar.forward(lesser), below - above), lesser

    def forward(self, value: Array) -> Array:
        thresholds = np.maximum(self._thresholds(value)[0], _LOWEST_THRESHOLD)
        gaps = np.log(np.maximum(np.diff(thresholds, axis=-2), EDGE))
        return np.concatenate([-thresholds[..., :1, :], gaps, np.zeros_like(value[..., :1, :])], axis=-2)

    def inverse(self, predictor: Array) -> Array:
        rises = np.exp(np.minimum(predictor[..., :-1, :], 700))
        rises[..., 0, :] = -predictor[..., 0, :]
        thresholds = _running_sums(rises)
        # Each probability is a difference in the tail that keeps its digits, plus 1 where the sign changes.
        tails = np.copysign(self.scalar.inverse(-np.abs(thresholds)), -thresholds)
        passed = ~np.signbit(thresholds)
        value = np.empty(predictor.shape)
        value[..., 0, :], value[..., -1, :] = tails[..., 0, :], -tails[..., -1, :]
        np.subtract(tails[..., 1:, :], tails[..., :-1, :], out=value[..., 1:-1, :])
        ends = [passed[..., :1, :], np.diff(passed, axis=-2), ~passed[..., -1:, :]]
        return value + np.concatenate(ends, axis=-2)

    def pull_back(self, value: Array, derivative: Array) -> Array:
        thresholds, lesser = self._thresholds(value)
        onward = _onward_sums(self.scalar.pull_back(lesser, derivative[..., :-1, :] - derivative[..., 1:, :]))
        by_gap = onward[..., 1:, :] * np.diff(thresholds, axis=-2)
        return np.concatenate([-onward[..., :1, :], by_gap, np.zeros_like(onward[..., :1, :])], axis=-2)


def _running_sums(values: Array) -> Array:
    """Over the components. numpy's cumsum is slow on any axis but the last."""
    sums = values.copy()
    for k in range(1, sums.shape[-2]):
        sums[..., k, :] += sums[..., k - 1, :]
    return sums


def _onward_sums(values: Array) -> Array:
    return _running_sums(values[..., ::-1, :])[..., ::-1, :]


class Ordinal(Categorical):
    """Ordered labels with the probabilities `probs`, under a cumulative link.

    Parameters
    ----------
    response : str or list of str
        A column of labels.
        A list gives a list of such families, one for each column.
    levels : list, optional
        The labels, lowest first. Text needs them, unless it is an ordered pandas categorical.
    probs : str, optional
        A formula. A term has one coefficient a state (proportional odds); a positive one favours higher levels.
    **options
        See `Family`.

    Examples
    --------
    >>> pain = sj.Model(1, sj.Ordinal("pain", ["none", "mild", "severe"]))
    >>> pain.fit(["none", "mild", "none", "severe"]).parameters["pain.probs"].round(2)
    array([[0.5 , 0.25, 0.25]])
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
