"""What the tests found, and the verdict.

Long series make any small misfit significant, so a test fails only if the misfit is also large enough to matter.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from sojourn.diagnostics import text

# Of each test, however many columns and states it covers, so that all together fail under 5% of true models.
SIGNIFICANT = 0.002
_MOST_NAMED = 3  # columns, so that a finding stays one sentence
MISSES_DYNAMICS = "misses some of how each value follows from earlier ones"
UNLIKE_THE_DATA = "simulates data that differ from the real ones"


class Aspect(NamedTuple):
    """What one test examines."""

    name: str
    fault: str  # completes "The model ..." if it fails
    group: str = ""  # a name under which a verdict counts several tests as one


@dataclass(frozen=True)
class Finding:
    """The result of one test; a row of `Check.table`.

    Attributes
    ----------
    check : str
        The test's name, such as "normality".
    column : str
        Empty unless the finding is about one response.
    passed : bool
    statistic : float
        The size of the misfit, in the test's own measure.
    p_value : float
        It allows for the other columns and states that the same test covers. NaN if the test has none.
    message : str
        What was found and, after a failure, what to try.
    advice : str
        For a failure that leaves the estimates sound, what the verdict says in place of a warning.
    """

    aspect: Aspect
    column: str
    passed: bool
    statistic: float
    p_value: float
    message: str
    advice: str = ""

    @property
    def check(self) -> str:
        return self.aspect.name


class Misfit(NamedTuple):
    """One of the comparisons that a test makes."""

    p_value: float
    size: float
    matters: bool
    message: str
    column: str = ""


def bonferroni(aspect: Aspect, groups: Iterable[Sequence[Misfit]], if_passed: str) -> list[Finding]:
    """The clearest misfit, or nothing without one. Each group has an equal share of the level."""
    groups = [group for group in groups if group]
    misfits = [
        item._replace(p_value=min(item.p_value * len(group) * len(groups), 1.0))
        for group in groups
        for item in group
    ]
    if failed := [item for item in misfits if item.p_value < SIGNIFICANT and item.matters]:
        worst = min(failed, key=lambda item: (item.p_value, -abs(item.size)))
        return [Finding(aspect, worst.column, False, float(worst.size), float(worst.p_value), worst.message)]
    return [
        Finding(aspect, "", True, float(worst.size), float(worst.p_value), if_passed)
        for worst in sorted(misfits, key=lambda item: item.p_value)[:1]
    ]


@dataclass(frozen=True)
class Check:
    """What `check` found: a result for each test, and a verdict in plain words. It is true if all passed.

    Attributes
    ----------
    passed : bool
        Whether no test failed.
    verdict : str
        Which tests failed and which passed.
    table : pandas.DataFrame
        A row a finding, with the columns check, column, passed, statistic, p_value and message.
    findings : tuple of Finding
        The same rows as objects.

    Examples
    --------
    Simulated data that the model fits:

    >>> check = fit.check()
    >>> check.passed
    True
    >>> check.table.check.tolist()[:2]
    ['normality', 'autocorrelation']
    """

    findings: tuple[Finding, ...]

    @property
    def passed(self) -> bool:
        return all(finding.passed for finding in self.findings)

    @property
    def table(self) -> pd.DataFrame:
        names = ("check", "column", "passed", "statistic", "p_value", "message")
        return pd.DataFrame({name: getattr(item, name) for name in names} for item in self.findings)

    @property
    def brief(self) -> tuple[Finding, ...]:
        """The findings, with those of one test on many columns summed up in one."""
        by_check: dict[str, list[Finding]] = {}
        for finding in self.findings:
            by_check.setdefault(finding.check, []).append(finding)
        groups = (group if len(group) <= _MOST_NAMED else [_summed_up(group)] for group in by_check.values())
        return tuple(item for group in groups for item in group)

    @property
    def verdict(self) -> str:
        failures = [item for item in self.findings if not item.passed]
        failed = dict.fromkeys(item.aspect.group or item.check for item in failures)
        tested = dict.fromkeys(item.aspect.group or item.check for item in self.findings)
        passed = [name for name in tested if name not in failed]
        if not tested:
            return "Nothing could be tested on these data."
        if not failed:
            return f"The model passes {_tests(passed)}. Nothing else was tested."
        sentences = [f"The model fails {_tests(failed)}.", *(item.advice for item in failures if item.advice)]
        if passed:
            sentences.append(f"It passes {_tests(passed)}.")
        if not all(item.advice for item in failures):
            sentences.append("Treat its standard errors, forecasts and simulations with caution.")
        return " ".join(sentences)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lines = [f"{'ok' if item.passed else 'FAILED'}: {item.message}" for item in self.brief]
        return text.paragraphs(text.bullets(lines), self.verdict)


def _tests(names: Collection[str]) -> str:
    return f"the {'test' if len(names) == 1 else 'tests'} of {text.listed(names)}"


def _summed_up(group: list[Finding]) -> Finding:
    failed = [item for item in group if not item.passed]
    worst = min(failed or group, key=lambda item: (np.nan_to_num(item.p_value), -abs(item.statistic)))
    if not failed:
        return replace(worst, column="", message=f"All {len(group)} columns pass the test of {worst.check}.")
    names = [item.column for item in failed[:_MOST_NAMED]]
    names += [f"{len(failed) - _MOST_NAMED} more"] * (len(failed) > _MOST_NAMED)
    count = f"{len(failed)} of {len(group)} columns {'fails' if len(failed) == 1 else 'fail'}"
    return replace(worst, message=f"{count} the test of {worst.check}: {text.listed(names)}. {worst.message}")
