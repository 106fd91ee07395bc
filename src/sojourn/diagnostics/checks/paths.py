"""Paths of states drawn given the data, and tests of how often they leave a state.

Under the true model such a path is itself a run of the chain, however little the data show of it. A decoded path
is not: it lacks the short stays.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.diagnostics.checks.findings import Misfit
from sojourn.inference.states.decoding import sample_expanded
from sojourn.model.likelihood.problem import Problem
from sojourn.model.spec.layout import Tensors

_FEWEST_PATHS, _MOST_PATHS, _MOST_CELLS = 8, 32, 400_000  # enough for a variance, within a bound on the time
_MATTERS = 0.05  # the share of events that would have to move for the counts to fit
# The mean over paths varies less than one path, by the variance between them (Louis, 1982). That is
# estimated from a few paths, so only this share of it is taken off.
_DISCOUNT = 0.75


class ContingencyTest(NamedTuple):
    """Of events with their expected number. The arrays are by bin."""

    deviance: float
    freedom: int
    trend: float  # the part of the deviance that a linear trend explains
    size: float
    observed: Array  # the share of trials that are events
    expected: Array
    scores: Array  # signed roots of the deviance


class Paths:
    """By forward filtering, backward sampling (FFBS).

    `states` is (paths, steps). The other arrays are (paths, moves), for the moves into the steps `into`.
    """

    def __init__(self, problem: Problem, tensors: Tensors, rng: np.random.Generator) -> None:
        self.problem, chain, at = problem, problem.layout.chain, problem.chain_at(tensors)
        self.operator = at.operator
        draws = int(np.clip(_MOST_CELLS // len(problem.steps), _FEWEST_PATHS, _MOST_PATHS))
        expanded = sample_expanded(problem, tensors, draws, rng)
        self.states, self.into = chain.states_in(expanded), _observed_transitions(problem)
        self.origins = self.states[:, self.into - 1]
        self.exits = self.states[:, self.into] != self.origins
        before, cases = expanded[:, self.into - 1], problem.chain.moves_into(self.into)
        self.chances = chain.leaving(at.probabilities)[before, cases]

    def exits_by_bin(self, bins: Array, count: int) -> Array:
        """(states, 3, paths, bins): the steps spent in a state, the exits from it, and those expected.

        `bins` numbers the moves from 0, with -1 for one that does not count.
        """
        shape = (self.problem.spec.states, len(self.states), count + 1)
        cells = ((self.origins * shape[1] + np.arange(shape[1])[:, None]) * shape[2] + bins + 1).ravel()
        weights = (None, self.exits.ravel(), self.chances.ravel())
        sums = [np.bincount(cells, w, np.prod(shape)).reshape(shape) for w in weights]
        return np.stack(sums, axis=1)[..., 1:]


def _observed_transitions(problem: Problem) -> Array:
    """The steps between two observations of one sequence, but for gaps far longer than usual, which add noise."""
    steps = problem.steps
    is_seen = problem.observed if problem.known is None else problem.observed | (problem.known >= 0)
    seen = np.flatnonzero(is_seen)
    waits, within = np.diff(seen), np.diff(steps.owners[seen]) == 0
    if not within.any():
        return seen[:0]
    watched = np.repeat(within & (waits <= 5 * np.median(waits[within])), waits)
    into = seen[0] + 1 + np.flatnonzero(watched)
    return into[problem.chain.moves_into(into) < problem.chain.cases]


def compare(counts: Array, pattern_only: bool) -> ContingencyTest | None:
    """The binomial deviance of trials, events and expected events, (3, paths, bins). None if no event can occur.

    With `pattern_only`, the expected odds are first scaled to give the observed number of events in all.
    """
    trials, events, expected = counts.mean(axis=1)
    chances = np.clip(expected / np.maximum(trials, 1e-9), 1e-12, 1 - 1e-12)
    variances = trials * chances * (1 - chances)
    if (freedom := (live := variances > 1e-4).sum() - pattern_only) < 1:
        return None
    logits = special.logit(chances)
    for _ in range(20 * pattern_only):  # Newton's method
        shares = special.expit(logits)
        logits += np.clip((events - trials * shares).sum() / (trials @ (shares * (1 - shares)) + 1e-9), -1, 1)
    fitted = trials * special.expit(logits)
    deviances = 2 * (special.kl_div(events, fitted) + special.kl_div(trials - events, trials - fitted))
    scores = np.sign(events - fitted) * np.sqrt(np.abs(np.where(live, deviances, 0)))
    # Each bin alone, and then a linear trend over the bins, as directions of length 1.
    slope = np.arange(len(live)) - np.average(np.arange(len(live)), weights=variances)
    slope *= np.sqrt(variances) * live * (live.sum() > 1)
    directions = np.column_stack([np.eye(len(live)), slope / max(np.linalg.norm(slope), 1e-9)])
    by_path = (counts[1] - counts[2]) / np.sqrt(np.maximum(variances, 1e-4)) @ directions
    squares = (scores @ directions) ** 2 / (1 - _DISCOUNT * np.minimum(by_path.var(axis=0, ddof=1), 1))
    size = np.abs(events - fitted).sum() / max(2 * min(fitted.sum(), (trials - fitted).sum()), 1e-9)
    rates = events / np.maximum(trials, 1e-9)
    return ContingencyTest(squares[:-1].sum(), freedom, squares[-1], size, rates, chances, scores)


def as_misfits(by_state: list[tuple[ContingencyTest, str]], ordered: bool) -> list[Misfit]:
    """From comparisons with their messages. Their sum is one more; of their trends, if the bins have an order."""
    misfits = [
        Misfit(special.chdtrc(item.freedom, item.deviance), item.size, item.size > _MATTERS, message)
        for item, message in by_state
    ]
    if not misfits:
        return []
    parts = [(1, item.trend) if ordered else (item.freedom, item.deviance) for item, _ in by_state]
    return [*misfits, min(misfits)._replace(p_value=special.chdtrc(*np.sum(parts, axis=0)))]


def equal_bins(values: Array, count: int, weights: Array | None = None) -> Array:
    """The upper ends of at most `count` bins of whole numbers, with about equal weights."""
    total = np.bincount(values, weights).cumsum()
    ends = total.searchsorted(total[-1] * np.arange(1, count) / count * (1 - 1e-9))
    return np.unique(np.append(ends, len(total) - 1))
