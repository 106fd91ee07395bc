"""The Multinomial family."""

from collections.abc import Iterable
from typing import NamedTuple, Unpack

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.families.base import Parameter
from sojourn.families.binomial import Binomial
from sojourn.families.counts import Counts, times_log
from sojourn.families.links import SOFTMAX
from sojourn.families.multivariate import Multivariate
from sojourn.families.numerics.rising import log_factorial
from sojourn.families.options import Options
from sojourn.formulas.arithmetic import Scope, numbers
from sojourn.formulas.syntax import parse, quote

_MOST_ROUNDS = 200  # of sharing out the counts that partly missing rows leave open


class Tally(NamedTuple):
    """Rows of counts, with all that does not depend on the probabilities. A row's missing categories count as one."""

    counts: Array  # (columns, cases), 0 where missing
    missing: Array
    left: Array  # the trials that the missing categories share; 0 in a row without any count
    log_ways: Array  # of the multinomial coefficient; -inf where the counts contradict the trials

    @classmethod
    def of(cls, y: Array, trials: Array) -> "Tally":
        missing = np.isnan(y)
        counts = np.where(missing, 0, y) if missing.any() else y
        trials = np.where(missing.all(axis=0), 0, trials)
        left = trials - counts.sum(axis=0)
        log_ways = log_factorial(trials) - log_factorial(counts.ravel()).reshape(y.shape).sum(axis=0)
        if left.any():
            log_ways = np.where(left < 0, -np.inf, log_ways - log_factorial(np.abs(left)))
        return cls(counts, missing, np.maximum(left, 0), log_ways)

    def part(self, cases: slice) -> "Tally":
        return Tally(*(values[..., cases] for values in self))

    def log_density(self, probs: Array) -> Array:
        if probs.shape[-1] == 1 and probs.all():
            table = np.log(probs[..., 0]) @ self.counts
        else:
            table = times_log(self.counts, probs).sum(axis=1)
        if self.left.any():
            table += times_log(self.left, (probs * self.missing).sum(axis=1))
        return table + self.log_ways

    def expected(self, probs: Array) -> Array:
        """The counts, with each missing one at its mean in each state."""
        if not self.left.any():
            return self.counts
        shares = probs * self.missing
        return self.counts + self.left * shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)

    def totals(self, weights: Array, probs: Array) -> Array:
        """The weighted sums of `expected`, for constant probabilities: (states, columns)."""
        totals = weights @ self.counts.T
        if len(cases := np.flatnonzero(self.left)):
            missing, left = self.missing[:, cases], weights[:, cases] * self.left[cases]
            totals += probs * ((left / np.maximum(probs @ missing, 1e-300)) @ missing.T)
        return totals

    def estimate(self, weights: Array) -> Array:
        """The weighted shares, which for partly missing rows are found by EM."""
        probs = np.full((len(weights), len(self.counts)), 1 / len(self.counts))
        for _ in range(_MOST_ROUNDS if self.left.any() else 1):
            totals = self.totals(weights, probs) + 1e-300
            before, probs = probs, totals / totals.sum(axis=1, keepdims=True)
            if np.abs(probs - before).max() < 1e-12:
                break
        return probs


class Multinomial(Multivariate, Counts):
    """Counts in several columns: each of a row's trials falls in one of them, with the probabilities `probs`.

    The likelihood is given each row's total, which may differ from row to row, and may be 0.

    Parameters
    ----------
    columns : list of str
        A column of counts for each category. The first is the reference of any formula.
    trials : int or str, optional
        The total, as a number or a column. With it, a partly missing row is scored on the counts that it has. By
        default it is each row's sum, which `simulate` and `forecast` take as a covariate such as "sum(a,b,c)".
    name : str, optional
        The start of the parameters' keys: by default the columns joined by commas, or "first..last" for more than
        three.
    probs : str, optional
        A formula for the log odds of each category against the first.
    **options
        See `Family`.

    Examples
    --------
    >>> votes = {"yes": [3, 5, 4], "no": [1, 1, 2]}
    >>> sj.Model(1, sj.Multinomial(["yes", "no"])).fit(votes).parameters["yes,no.probs"].round(2)
    array([[0.75, 0.25]])
    """

    closed_form = True
    sums_to_trials = True
    settings = ("trials",)

    def __init__(
        self,
        columns: Iterable[str],
        trials: int | str | None = None,
        *,
        name: str | None = None,
        probs: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        texts = self.name_columns(columns, name)
        self.total = f"sum({self.column})" if trials is None else None
        margins = [Binomial(text, self.total or trials) for text in texts]
        self._margins, self.trials = tuple(margins), None if self.total else margins[0].trials
        self.parameters = (Parameter("probs", SOFTMAX, (len(texts),)), *margins[0].parameters[1:])
        super().__init__(texts[0], probs=probs, **options)

    def margin_values(self, position: int, values: dict[str, Array]) -> dict[str, Array]:
        return {"prob": values["probs"][:, position]} | {k: v for k, v in values.items() if k == "trials"}

    def read(self, scope: Scope) -> Array:
        y = np.array([numbers(margin.response.tree, scope) for margin in self.margins])
        if self.trials is None:
            return y
        trials = numbers(parse(quote(self.trials)), scope) if isinstance(self.trials, str) else self.trials
        missing, counted = np.isnan(y), np.nansum(y, axis=0)
        left = trials - counted
        is_wrong = (left < 0) | (left > np.where(missing.any(axis=0), np.floor(left), 0))
        # What is no count has a message of its own.
        if is_wrong.any() and (missing | self.in_support(y)).all():
            step = int(is_wrong.argmax())
            raise SojournError(
                f"In {scope.name_row(step)}, the counts of {self.column!r} add up to {counted[step]:.15g}, but "
                f"trials={self.trials!r} says {counted[step] + left[step]:.15g}. Add a column for the rest, or "
                "leave trials out to take each row's sum."
            )
        return y

    def _trials(self, column: Array | None) -> Array:
        """By case, or one for all."""
        return np.full(1, self.trials, float) if column is None else column.reshape(-1, column.shape[-1])[0]

    def trial_counts(self, **values: Array) -> Array:
        return self._trials(values.get("trials"))[None]

    def tally(self, y: Array, trials: Array | None = None) -> Tally:
        return Tally.of(y, self._trials(trials))

    def log_density(self, y: Array, probs: Array, trials: Array | None = None) -> Array:
        return self.tally(y, trials).log_density(probs)

    def derivatives(self, y: Array, probs: Array, trials: Array | None = None) -> dict[str, Array]:
        return {"probs": self.tally(y, trials).expected(probs) / np.maximum(probs, 1e-150)}

    def estimate(self, y: Array, weights: Array, trials: Array | None = None) -> dict[str, Array]:
        return {"probs": self.tally(y, trials).estimate(weights)}

    def sample(self, rng: np.random.Generator, probs: Array, trials: Array | None = None) -> Array:
        """Each count is Binomial, given those before it."""
        drawn, left = np.empty(probs.shape), self._trials(trials)
        given_earlier = probs / np.maximum(probs[::-1].cumsum(axis=0)[::-1], 1e-300)
        for k, margin in enumerate(self.margins):
            drawn[k] = margin.sample(rng, prob=given_earlier[k], trials=left)
            left = left - drawn[k]
        return drawn

    def sample_given(self, rng: np.random.Generator, y: Array, **values: Array) -> Array:
        left = np.maximum(self._trials(values.get("trials")) - np.nansum(y), 0)
        return np.nan_to_num(y)[:, None] + self.sample(rng, values["probs"] * np.isnan(y)[:, None], left)
