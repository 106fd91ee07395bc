"""Whether to trust a model: its residuals, its stability, and what it simulates.

Long series make any small misfit significant, so a check fails only if the misfit is also large enough to matter.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
from scipy import special

from sojourn.arrays import Array
from sojourn.data.steps import Steps
from sojourn.diagnostics import text
from sojourn.diagnostics.inspection import Source
from sojourn.estimation.subsets import spread_subset
from sojourn.families.autoregressive import largest_roots
from sojourn.families.base import Family
from sojourn.inference.sequential import forecast_residuals
from sojourn.inference.simulation import draw
from sojourn.model.parameterised import Parameterised
from sojourn.model.problem import Problem

SIGNIFICANT = 0.002
_REPLICATES = 20
_UNIT_ROOT = 0.999
_FAR_OUT = 3.2905  # a standard Normal value is this far out once in a thousand


@dataclass(frozen=True)
class Finding:
    check: str
    column: str
    passed: bool
    statistic: float
    p_value: float
    message: str


@dataclass(frozen=True)
class Check:
    """Findings, and a verdict in plain words."""

    findings: tuple[Finding, ...]

    @property
    def passed(self) -> bool:
        return all(finding.passed for finding in self.findings)

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(map(asdict, self.findings))

    @property
    def verdict(self) -> str:
        failed = dict.fromkeys(finding.check for finding in self.findings if not finding.passed)
        if not failed:
            return "The model passes every check: nothing in these data speaks against it."
        return (
            f"The model fails on {', '.join(failed)}. Its states may still be a useful description, but treat "
            "its standard errors, forecasts and simulations with caution."
        )

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lines = [f"{'ok' if item.passed else 'FAILED'}: {item.message}" for item in self.findings]
        return text.paragraphs(text.bullets(lines), self.verdict)


def autocorrelations(values: Array, ends: Array, lags: int) -> tuple[Array, Array]:
    """At lags 1 to `lags`, over the pairs that are present and in one sequence; and the counts of pairs."""
    spaced = np.insert(values, np.repeat(ends[:-1], lags), np.nan)
    present = (~np.isnan(spaced)).astype(float)
    centred = np.nan_to_num((spaced - np.nanmean(values)) / (np.nanstd(values) or 1))
    sums, pairs = (
        np.array([np.einsum("t,t", x[k:], x[:-k]) for k in range(1, lags + 1)]) for x in (centred, present)
    )
    return sums / np.maximum(pairs, 1), pairs


def _normality(column: str, residuals: Array) -> Finding:
    ordered = np.sort(residuals[~np.isnan(residuals)])
    count = len(ordered)
    distance = float(np.abs(special.ndtr(ordered) - (np.arange(count) + 0.5) / count).max() + 0.5 / count)
    p_value = float(special.kolmogorov(distance * np.sqrt(count)))
    far, expected = int((np.abs(ordered) > _FAR_OUT).sum()), count / 1000
    p_far = float(special.pdtrc(far - 1, expected)) if far else 1.0
    p_worst = min(1.0, float(2 * count * special.ndtr(-np.abs(ordered).max())))
    message = f"The residuals of {column} are close to standard Normal (largest gap in distribution {distance:.3f})."
    remedy = "Try a transform, another family or more states."
    if p_value < SIGNIFICANT and distance > 0.02:
        message = (
            f"The residuals of {column} are not Normal (largest gap in distribution {distance:.3f}). {remedy}"
        )
    elif p_far < SIGNIFICANT and far > 3 * expected:
        message = (
            f"The residuals of {column} are not Normal: {far:,} lie beyond ±3.3, against {expected:.1f} "
            f"expected. {remedy}"
        )
    elif p_worst < 1e-6:
        message = (
            f"The residuals of {column} are not Normal: one lies {np.abs(ordered).max():.1f} sds out. "
            "Look for an outlier."
        )
    else:
        return Finding("normality", column, True, distance, p_value, message)
    return Finding("normality", column, False, distance, min(p_value, p_far, p_worst), message)


def _independence(column: str, residuals: Array, ends: Array) -> Finding:
    lags = int(np.clip((~np.isnan(residuals)).sum() // 10, 1, 20))
    correlations, pairs = autocorrelations(residuals, ends, lags)
    scores = correlations * np.sqrt(pairs)
    worst = int(np.abs(scores).argmax())
    p_value = float(special.chdtrc(max((pairs > 0).sum(), 1), (scores**2).sum()))  # Box and Pierce
    passed = bool(p_value >= SIGNIFICANT or abs(correlations[worst]) < 0.05)
    size = f"{correlations[worst]:.2f} at lag {worst + 1}"
    message = (
        f"The residuals of {column} show little autocorrelation (at most {size})."
        if passed
        else f"The residuals of {column} have autocorrelation {size}: the model misses some of the dynamics. "
        "Try a higher ar, more states or a cycle."
    )
    return Finding("autocorrelation", column, passed, float(correlations[worst]), p_value, message)


def _stability(model: Parameterised, family: Family) -> Finding:
    growth = largest_roots(model.parameters[f"{family.column}.ar"])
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
    return Finding("stability", family.column, root < _UNIT_ROOT, root, np.nan, message)


def replicates(
    models: list[Parameterised], steps: Steps, rng: np.random.Generator
) -> Iterator[tuple[Family, Array, Array]]:
    """For each response: its observed values, and (models, values) simulated at the same steps."""
    steps = spread_subset(steps, 50_000)
    drawn = [draw(model, steps, rng)[1] for model in models]
    for family in models[0].spec.margins:
        observed = family.read(models[0].spec.scope(steps))
        simulated = np.array([columns[family.column] for columns in drawn])
        present = ~np.isnan(observed) & ~np.isnan(simulated).all(axis=0)
        yield family, observed[present], np.nan_to_num(simulated[:, present], nan=np.inf)


def _marginal(family: Family, observed: Array, simulated: Array) -> Finding:
    grid = np.unique(np.quantile(observed, np.linspace(0, 1, 201), method="nearest"))
    counts = [np.sort(values).searchsorted(grid, "right") for values in (observed, *simulated)]
    shares = np.array(counts) / len(observed)
    distance, *by_chance = np.abs(shares - shares[1:].mean(axis=0)).max(axis=1)
    differs = distance > max(0.05, 1.2 * max(by_chance))
    span = np.ptp(observed)
    beyond = np.mean((simulated > observed.max() + span / 2) | (simulated < observed.min() - span / 2))
    runs_off = family.kind != "label" and beyond > max(0.002, 2 / len(observed))
    message = (
        f"Simulated {family.column} is {'not ' * bool(differs or runs_off)}distributed like the data "
        f"(largest gap in distribution {distance:.3f}; chance alone gives up to {max(by_chance):.3f})."
    )
    if runs_off:
        low, high = np.sort(family.recorded(np.array([observed.min(), observed.max()])))
        message += (
            f" {beyond:.1%} of simulated values run far past the observed range, {low:.4g} to {high:.4g}."
        )
    p_value = (1 + (np.array(by_chance) >= distance).sum()) / (1 + len(by_chance))
    return Finding(
        "marginal distribution", family.column, not (differs or runs_off), float(distance), p_value, message
    )


def check(model: Parameterised, problem: Problem, rng: np.random.Generator, source: Source = None) -> Check:
    """`problem` takes the model's tensors as they are. `source` is None unless they were estimated on its data."""
    findings = []
    for column, residuals in forecast_residuals(model, problem, rng).items():
        if not np.isnan(residuals).all():
            findings += [_normality(column, residuals), _independence(column, residuals, problem.ends)]
    findings += [_stability(model, family) for family in model.spec.emissions if family.ar]
    findings += [
        _marginal(*item) for item in replicates([model] * _REPLICATES, problem.steps, rng) if len(item[1])
    ]
    return Check(tuple(findings))
