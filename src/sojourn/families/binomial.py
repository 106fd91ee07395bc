"""The Binomial and Bernoulli families."""

from typing import Unpack

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError, whole_number
from sojourn.families.base import Parameter
from sojourn.families.counts import Counts, times_log
from sojourn.families.links import IDENTITY, LOGIT
from sojourn.families.numerics.functions import beta_cdf
from sojourn.families.numerics.moments import weighted_mean
from sojourn.families.numerics.rising import log_factorial
from sojourn.families.numerics.tails import log_beta_cdf
from sojourn.families.options import NumberOptions, Options
from sojourn.families.per_column import Responses
from sojourn.formulas.arithmetic import Scope, numbers
from sojourn.formulas.syntax import parse, quote


class Binomial(Counts):
    """Successes in `trials`, each with probability `prob`.

    Parameters
    ----------
    response : str or list of str
        A column of counts, or "diff(...)" of a counter's readings.
        A list gives a list of such families, one for each column.
    trials : int or str
        Their number, or the column that holds it.
    prob : str, optional
        A formula for its logit.
    **options
        See `Family`.

    Examples
    --------
    >>> table = {"hits": [1, 4, 5], "shots": [5, 5, 10]}
    >>> sj.Model(1, sj.Binomial("hits", "shots")).fit(table).parameters["hits.prob"].round(2)
    array([0.5])
    """

    closed_form = True
    settings: tuple[str, ...] = ("trials",)

    def __init__(
        self,
        response: Responses,
        trials: int | str | None = None,
        *,
        prob: str | None = None,
        **options: Unpack[NumberOptions],
    ) -> None:
        if trials is None:
            raise SojournError("Binomial needs trials=, a number or the name of a column.")
        self.trials = trials.strip("`") if isinstance(trials, str) else whole_number("trials", trials)
        known = [Parameter("trials", IDENTITY, source=self.trials)] if isinstance(self.trials, str) else []
        self.parameters = (Parameter("prob", LOGIT), *known)
        self.support = "0 or 1" if trials == 1 else f"a whole number from 0 to {self.trials}"
        super().__init__(response, prob=prob, **options)

    def _trials(self, column: Array | None) -> Array:
        return np.full((1, 1), self.trials, float) if column is None else column

    def trial_counts(self, **values: Array) -> Array:
        return self._trials(values.get("trials"))

    def in_support(self, y: Array) -> Array:
        return super().in_support(y) & (y <= (np.inf if isinstance(self.trials, str) else self.trials))

    def read(self, scope: Scope) -> Array:
        y = super().read(scope)
        if isinstance(self.trials, str) and self.trials in scope.columns:
            trials = numbers(parse(quote(self.trials)), scope)
            for step in np.flatnonzero((trials < 0) | (trials % 1 > 0) | (y > trials))[:1]:
                raise SojournError(
                    f"In {scope.name_row(step)}, {self.trials!r} is {trials[step]:g} and {self.column!r} is "
                    f"{y[step]:g}. Trials must be a whole number, and at least the successes."
                )
        return y

    def log_density(self, y: Array, prob: Array, trials: Array | None = None) -> Array:
        count = self._trials(trials)[0]
        ways = log_factorial(count) - log_factorial(y) - log_factorial(np.maximum(count - y, 0))
        return np.where(y <= count, ways, -np.inf) + times_log(y, prob) + times_log(count - y, 1 - prob)

    def derivatives(self, y: Array, prob: Array, trials: Array | None = None) -> dict[str, Array]:
        failures = self._trials(trials)[0] - y
        return {"prob": y / np.maximum(prob, 1e-150) - failures / np.maximum(1 - prob, 1e-150)}

    def cdf(self, y: Array, prob: Array, trials: Array | None = None) -> Array:
        failures = self._trials(trials) - y
        return np.where(failures > 0, beta_cdf(np.maximum(failures, 1), y + 1, 1 - prob), 1)

    def survival(self, y: Array, prob: Array, trials: Array | None = None) -> Array:
        failures = self._trials(trials) - y
        return np.where(failures > 0, beta_cdf(y + 1, np.maximum(failures, 1), prob), 0)

    def log_tail(self, y: Array, upper: bool, prob: Array, trials: Array | None = None) -> Array:
        failures = self._trials(trials) - y
        a, b = np.maximum(failures, 1), y + 1
        logs = log_beta_cdf(b, a, prob, 1 - prob) if upper else log_beta_cdf(a, b, 1 - prob, prob)
        return np.where(failures > 0, logs, -np.inf if upper else 0)

    def sample(self, rng: np.random.Generator, prob: Array, trials: Array | None = None) -> Array:
        count = self._trials(trials).ravel()
        for wrong in count[(count < 0) | (count % 1 > 0)][:1]:
            raise SojournError(f"The trials in {self.trials!r} must be whole numbers, not {wrong:g}.")
        return rng.binomial(count.astype(np.int64), prob)

    def expectation(self, prob: Array, trials: Array | None = None) -> Array:
        return self._trials(trials) * prob

    def estimate(self, y: Array, weights: Array, trials: Array | None = None) -> dict[str, Array]:
        count = np.broadcast_to(self._trials(trials)[0], y.shape)
        return {"prob": weighted_mean(y, weights) / np.maximum(weighted_mean(count, weights), 1e-300)}


class Bernoulli(Binomial):
    """1 or True with probability `prob`, and otherwise 0 or False.

    Parameters
    ----------
    response : str or list of str
        A column of booleans, or of 0 and 1.
        A list gives a list of such families, one for each column.
    prob : str, optional
        A formula for its logit.
    **options
        See `Family`.

    Examples
    --------
    >>> sj.Model(1, sj.Bernoulli("wet")).fit([True, False, False, False]).parameters["wet.prob"].round(2)
    array([0.25])
    """

    settings = ()

    def __init__(self, response: Responses, *, prob: str | None = None, **options: Unpack[Options]) -> None:
        super().__init__(response, 1, prob=prob, **options)
