"""Which of several fits is best, and why, in one sentence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from sojourn.diagnostics.selection.holdout import HeldOut
from sojourn.diagnostics.selection.ranking import model_names
from sojourn.estimation.bootstrap import LEVEL, states_p_value
from sojourn.estimation.maximum_likelihood import FitOptions
from sojourn.estimation.mle.estimate import Estimate

CRITERIA = ("aic", "bic", "icl")
# A replicate costs about 2 microseconds x (steps + _OVERHEAD) x parameters, so a test takes two minutes at most.
_OVERHEAD, _MOST_WORK = 3000, 1_000_000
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
    reason = f"{criterion.upper()}{why} chooses {names[best]}; {other.upper()} prefers {names[second]}."
    return Choice(best, reason)


def by_holdout(table: pd.DataFrame, estimates: Sequence[Estimate], held_out: HeldOut) -> Choice:
    if not np.isfinite(held_out.scores).any():
        choice = by_criterion(table, estimates, None)
        reason = f"Some of {held_out.what} are impossible under every model, so {choice.reason}"
        return Choice(choice.best, reason)
    best = int(np.argmax(held_out.scores))
    return Choice(best, f"On {held_out.what}, the best score is that of {model_names(estimates)[best]}.")


def by_test(
    table: pd.DataFrame, estimates: Sequence[Estimate], options: FitOptions, rng: np.random.Generator
) -> Choice:
    """From BIC's number of states towards AIC's, while each step up is significant.

    The test is a parametric bootstrap of the likelihood ratio (McLachlan, 1987).
    """
    best, by_aic = int(table.bic.argmin()), int(table.aic.argmin())
    if table.states[by_aic] <= table.states[best]:
        return by_criterion(table, estimates, "aic" if by_aic == best else "bic")
    states = table.states
    opening = f"BIC prefers {model_names(estimates)[best]} and AIC {states[by_aic]}; the choice is"
    p_values: dict[int, float] = {}
    candidates = states[states.between(states[best] + 1, states[by_aic])].drop_duplicates().sort_values()
    for larger in candidates.index:
        step = f"{states[larger]} states against {states[best]}"
        if _work(estimates[larger]) > _MOST_WORK:
            cause = f"a bootstrap test of {step} would take too long"
            break
        if np.isnan(p_value := states_p_value(estimates[best], estimates[larger], options, rng)):
            cause = f"a bootstrap test of {step} could not fit its simulated data"
            break
        p_values[larger] = p_value
        if p_value > LEVEL:
            cause = f"a bootstrap test of {step} finds a gain that chance can explain"
            break
        best, cause = larger, f"a bootstrap test of {step} finds a gain beyond chance, at the 5% level"
    return Choice(best, f"{opening} {states[best]}, as {cause}.", p_values)


def _work(estimate: Estimate) -> float:
    problem = estimate.problem
    return (len(problem.steps) + _OVERHEAD) * problem.layout.size * (_LAPLACE if problem.layout.random else 1)
