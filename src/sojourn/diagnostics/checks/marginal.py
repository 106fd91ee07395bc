"""Whether the model simulates values like the observed ones."""

from dataclasses import replace

import numpy as np

from sojourn.arrays import Array
from sojourn.diagnostics.checks.findings import SIGNIFICANT, UNLIKE_THE_DATA, Aspect, Finding
from sojourn.diagnostics.replicates import Replicates, is_selective, replicates
from sojourn.errors import SojournError
from sojourn.families.autoregressive import largest_roots
from sojourn.families.base import Family
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised

_MARGINAL = Aspect("marginal distribution", UNLIKE_THE_DATA)
_STABILITY = Aspect("stability", "has a state in which values can run away")
_REPLICATES, _IN_DOUBT = 20, 120  # a few settle most cases; the rest need a better estimate of the variance
_MOST_VALUES = 20_000_000  # simulated at once
_UNIT_ROOT = 0.999  # a shock then takes about 700 steps to halve
_MATTERS = 0.05  # a gap between two distribution functions


def stability(model: Parameterised, family: Family) -> Finding:
    growth = largest_roots(model.parameters[family.ar_key])
    worst = int(growth.argmax())
    root, state = float(growth[worst]), model.spec.labels[worst]
    subject = f"The autoregression of {family.column} is"
    if root < _UNIT_ROOT:
        message = f"{subject} stable in every state (largest root {root:.3f})."
    else:
        degree, remedy = ("all but ", "") if root < 1 else ("", " Try stable=True.")
        message = (
            f"{subject} {degree}explosive in state {state} (root {root:.4f}): it has no level to return to, "
            f"so simulated values can run far past the observed ones.{remedy}"
        )
    return Finding(_STABILITY, family.column, root < _UNIT_ROOT, root, np.nan, message)


def marginals(model: Parameterised, problem: Problem, rng: np.random.Generator) -> list[Finding]:
    one_step = is_selective(problem, model)
    model = replace(model, effects={})  # groups draw new ones, as those fitted to them spread too little
    affordable = _MOST_VALUES // (len(problem.steps) * len(problem.columns))
    for count in (_REPLICATES, min(_IN_DOUBT, affordable)):
        try:
            compared = list(replicates([model] * count, problem, rng, one_step))
        except SojournError as error:
            return [Finding(_MARGINAL, "", False, np.nan, np.nan, str(error))]
        findings = [_marginal(item, one_step, len(compared)) for item in compared]
        in_doubt = any(item.passed and item.p_value < 0.1 and item.statistic > _MATTERS for item in findings)
        if not in_doubt or affordable <= count:
            break
    return findings


def _out_of_range(item: Replicates) -> str:
    """A sentence, if simulated values run far past the observed ones."""
    family, observed, simulated, _ = item
    if family.kind == "label":
        return ""
    with np.errstate(all="ignore"):
        recorded = family.recorded(observed)
        shares = [_beyond(observed, simulated), _beyond(recorded, family.recorded(simulated))]
    # In the units of the data, one long excursion can come by chance, as undoing a log magnifies it.
    for share, typical in zip(shares, (shares[0].mean(), np.quantile(shares[1], 0.25)), strict=True):
        if typical > max(0.002, 2 / len(observed)):
            return (
                f"{share.mean():.1%} of simulated values of {family.response.label} run far past the observed range, "
                f"{recorded.min():.4g} to {recorded.max():.4g}."
            )
    return ""


def _beyond(observed: Array, simulated: Array) -> Array:
    """For each data set, the share of values over half the observed range outside it."""
    low, high = observed.min(), observed.max()
    return (np.abs(simulated - (low + high) / 2) > high - low).mean(axis=1)


def _marginal(item: Replicates, one_step: bool, columns: int) -> Finding:
    family, observed, simulated, _ = item
    grid = np.unique(np.quantile(observed, np.linspace(0, 1, 201), method="nearest"))
    counts = [np.sort(values).searchsorted(grid, "right") for values in (observed, *simulated)]
    seen, *shares = np.array(counts) / len(observed)
    distance = float(np.abs(seen - np.mean(shares, axis=0)).max())
    # Kolmogorov's tail, 2 exp(-d² / 2 variance), widened as Student's is for a variance that is estimated.
    variance = max(np.var(shares, axis=0, ddof=1).max() * (1 + 1 / len(shares)), 1 / len(observed) ** 2)
    freedom = len(shares) - 1
    p_value = min(1.0, columns * 2 * float(1 + distance**2 / variance / freedom) ** (-freedom / 2))
    differs = p_value < SIGNIFICANT and distance > _MATTERS
    how = "one step ahead" if one_step else "from the model"
    subject = f"Values of {family.response.label} simulated {how}"
    gap = f"(largest gap in distribution {distance:.3f})"
    outside = _out_of_range(item)
    sentences = [f"{subject} are not distributed like the data {gap}."] * differs + [outside] * bool(outside)
    message = " ".join(sentences) or f"{subject} do not clearly differ from the data {gap}."
    return Finding(_MARGINAL, family.column, not sentences, distance, p_value, message)
