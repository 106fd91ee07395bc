"""Which of several fits is best, and why, in one sentence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pandas as pd

from sojourn.diagnostics.holdout import HeldOut
from sojourn.diagnostics.selection import model_names
from sojourn.estimation.bootstrap import REPLICATES, states_p_value
from sojourn.estimation.estimate import Estimate
from sojourn.estimation.maximum_likelihood import Options

CRITERIA = ("aic", "bic", "icl")
LEVEL = 0.05
# A replicate costs about (steps + _OVERHEAD) x parameters x 2 microseconds, so all tests take a minute at most.
_OVERHEAD, _MOST_WORK = 3000, 30_000_000
_LAPLACE = 10  # times the work, with random effects or smooths


@dataclass(frozen=True)
class Choice:
    best: int  # a position among the fits
    reason: str
    p_values: Mapping[int, float] = field(default_factory=dict)  # by position, against the next smaller model


def by_criterion(table: pd.DataFrame, estimates: Sequence[Estimate], criterion: str | None) -> Choice:
    """Without one, by AIC among models of one number of states, and else by BIC: AIC finds states in noise."""
    names, why = model_names(estimates), ""
    if criterion is None:
        criterion = "aic" if table.states.nunique() == 1 else "bic"
        why = ", which decides as the numbers of states differ," * (criterion == "bic")
    other = "aic" if criterion == "bic" else "bic"
    best, second = (int(table[name].argmin()) for name in (criterion, other))
    if best == second:
        return Choice(best, f"{criterion.upper()} chooses {names[best]}, and so does {other.upper()}.")
    return Choice(
        best, f"{criterion.upper()}{why} chooses {names[best]}; {other.upper()} prefers {names[second]}."
    )


def by_holdout(table: pd.DataFrame, estimates: Sequence[Estimate], held_out: HeldOut) -> Choice:
    if not np.isfinite(held_out.scores).any():
        choice = by_criterion(table, estimates, None)
        return Choice(
            choice.best, f"Some of {held_out.what} are impossible under every model, so {choice.reason}"
        )
    best = int(np.argmax(held_out.scores))
    return Choice(best, f"On {held_out.what}, the best score is that of {model_names(estimates)[best]}.")


def by_test(
    table: pd.DataFrame, estimates: Sequence[Estimate], options: Options, rng: np.random.Generator
) -> Choice:
    """From BIC's number of states towards AIC's, while each step up is significant."""
    best, by_aic = int(table.bic.argmin()), int(table.aic.argmin())
    if table.states[by_aic] <= table.states[best]:
        return by_criterion(table, estimates, "bic")
    names, budget = model_names(estimates), float(_MOST_WORK)
    p_values: dict[int, float] = {}
    opening = f"BIC prefers {names[best]} and AIC {table.states[by_aic]}; the choice is"
    between = table.states[table.states.between(table.states[best], table.states[by_aic])]
    for smaller, larger in pairwise(between.drop_duplicates().sort_values().index):
        count, step = table.states[smaller], f"{table.states[larger]} states"
        work = _work(estimates[larger])
        if work * REPLICATES > budget:
            return Choice(
                smaller, f"{opening} {count}, as a bootstrap test of {step} would take too long.", p_values
            )
        p_value = states_p_value(estimates[smaller], estimates[larger], options, rng)
        if np.isnan(p_value):
            cause = f"data simulated from it cannot be fitted, so {step} could not be tested"
            return Choice(smaller, f"{opening} {count}, as {cause}.", p_values)
        p_values[larger], budget = p_value, budget - work * REPLICATES
        if p_value > LEVEL:
            cause = (
                f"in a bootstrap test {step} gain no more over {count} than chance gives (p = {p_value:.2g})"
            )
            return Choice(smaller, f"{opening} {count}, as {cause}.", p_values)
    cause = (
        f"in a bootstrap test {step} gain more over {count} than in any of {REPLICATES} simulated data sets"
    )
    return Choice(larger, f"{opening} {table.states[larger]}, as {cause} (p = {LEVEL}).", p_values)


def _work(estimate: Estimate) -> float:
    problem = estimate.problem
    return (len(problem.steps) + _OVERHEAD) * problem.layout.size * (_LAPLACE if problem.layout.random else 1)
