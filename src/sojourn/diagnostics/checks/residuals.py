"""Whether the forecast pseudo-residuals are standard Normal and independent.

See Zucchini, MacDonald and Langrock (2016), chapter 6.
"""

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.diagnostics.checks.findings import MISSES_DYNAMICS, SIGNIFICANT, Aspect, Finding
from sojourn.families.base import Family
from sojourn.inference.states.residuals import pseudo_residuals
from sojourn.model.likelihood.problem import Problem
from sojourn.model.spec.layout import Tensors

_NORMALITY = Aspect("normality", "misjudges how values scatter")
_INDEPENDENCE = Aspect("autocorrelation", MISSES_DYNAMICS)
_FAR_OUT = 3.2905  # a standard Normal value is this far out once in a thousand


def residual_findings(problem: Problem, tensors: Tensors, rng: np.random.Generator) -> list[Finding]:
    by_column, findings = pseudo_residuals(problem, tensors, rng), []
    families = [family for family in problem.spec.margins if not np.isnan(by_column[family.column]).all()]
    for family in families:
        residuals = by_column[family.column]
        findings.append(_normality(family, residuals, len(families)))
        findings += _independence(family, residuals, problem, len(families))
    return findings


def autocorrelations(values: Array, ends: Array, lags: int) -> tuple[Array, Array]:
    """At lags 1 to `lags`, counted in the values that are present in one sequence; and the counts of pairs.

    Residuals are independent whatever the gap between them, so visits far apart are tested like any others.
    """
    if len(missing := np.flatnonzero(np.isnan(values))):
        values, ends = np.delete(values, missing), ends - missing.searchsorted(ends)
    lengths, centred = np.diff(ends, prepend=0), values - values.mean()
    reach = min(lags, lengths.max() - 1)
    spaced = np.insert(centred, np.repeat(ends[:-1], reach), 0)
    # A lag of k has no partner for the last k values of a sequence, and none before its first k.
    early = late = np.einsum("t,t", centred, centred)
    correlations, pairs = np.zeros(lags), np.zeros(lags)
    for lag in range(1, reach + 1):
        ends, lengths = ends[lengths >= lag], lengths[lengths >= lag]
        early -= (centred[ends - lag] ** 2).sum()
        late -= (centred[ends - lengths + lag - 1] ** 2).sum()
        pairs[lag - 1] = (lengths - lag).sum()
        if early * late > 0:
            correlations[lag - 1] = np.einsum("t,t", spaced[lag:], spaced[:-lag]) / np.sqrt(early * late)
    return np.clip(correlations, -1, 1), pairs


def _normality(family: Family, residuals: Array, columns: int) -> Finding:
    """The Kolmogorov-Smirnov test, and two tests of the tails, to which that is nearly blind."""
    ordered = np.sort(residuals[~np.isnan(residuals)])
    count, farthest = len(ordered), max(-ordered[0], ordered[-1])
    distance = float(np.abs(special.ndtr(ordered) - (np.arange(count) + 0.5) / count).max() + 0.5 / count)
    far, expected = int((np.abs(ordered) > _FAR_OUT).sum()), count / 1000
    p_value = min(1.0, columns * float(special.kolmogorov(distance * np.sqrt(count))))
    p_far = columns * float(special.pdtrc(far - 1, expected)) if far else 1.0
    p_worst = columns * float(2 * count * special.ndtr(-farthest))
    subject, gap = f"The residuals of {family.column}", f"(largest gap in distribution {distance:.3f})"
    remedies = {"number": "a transform, another family or ", "label": ""}
    remedy = "Try " + ("" if family.is_binary else remedies.get(family.kind, "another family or "))
    if p_value < SIGNIFICANT and distance > 0.02:
        message = f"{subject} are not Normal {gap}. {remedy}more states."
    elif p_far < SIGNIFICANT and far > 3 * expected:
        message = (
            f"{subject} are not Normal: {far:,} lie beyond ±3.3, against {expected:.1f} expected. "
            f"{remedy}more states."
        )
    elif p_worst < 1e-6:
        message = f"{subject} are not Normal: one lies {farthest:.1f} sds out. Look for an outlier."
    else:
        message = f"{subject} show no clear departure from the standard Normal {gap}."
        return Finding(_NORMALITY, family.column, True, distance, p_value, message)
    return Finding(_NORMALITY, family.column, False, distance, min(p_value, p_far, p_worst), message)


def _independence(family: Family, residuals: Array, problem: Problem, columns: int) -> list[Finding]:
    """The portmanteau test of Box and Pierce (1970)."""
    lags = int(np.clip((~np.isnan(residuals)).sum() // 10, 1, 20))
    correlations, pairs = autocorrelations(residuals, problem.ends, lags)
    if not pairs.any():
        return []
    scores = correlations * np.sqrt(pairs)
    worst, column = int(np.abs(scores).argmax()), family.column
    box_pierce = float(special.chdtrc((pairs > 0).sum(), (scores**2).sum()))
    p_value = min(1.0, columns * box_pierce)
    passed = bool(p_value >= SIGNIFICANT or abs(correlations[worst]) < 0.05)
    size = f"{correlations[worst]:.2f} at lag {worst + 1}"
    message = (
        f"The residuals of {column} show no clear autocorrelation (the strongest is {size})."
        if passed
        else f"The residuals of {column} have autocorrelation {size}: the model misses some of the dynamics. "
        f"Try more states, or {_lag_remedy(family, problem)}."
    )
    return [Finding(_INDEPENDENCE, column, passed, float(correlations[worst]), p_value, message)]


def _lag_remedy(family: Family, problem: Problem) -> str:
    if family in problem.spec.emissions and family.takes_ar:
        return "a higher ar" if family.ar else "ar=1"
    term = f"lag({family.response.text})"
    return f"log1p({term}) in a formula" if family.kind == "count" else f"{term} in a formula"
