"""What the tests found, and the verdict.

Long series make any small misfit significant, so a test fails only if the misfit is also large enough to matter.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import pandas as pd

from sojourn.diagnostics import text

# Of each test, however many columns and states it covers, so that all together fail under 5% of true models.
SIGNIFICANT = 0.002
NUMBER_OF_STATES = "number of states"
_MOST_NAMED = 3  # columns


@dataclass(frozen=True)
class Finding:
    check: str
    column: str  # empty unless the finding is about one
    passed: bool
    statistic: float
    p_value: float  # allows for the other columns and states that the same test covers
    message: str


class Misfit(NamedTuple):
    """One of the comparisons that a test makes."""

    p_value: float
    size: float
    matters: bool
    message: str
    column: str = ""


def judged(check: str, groups: Iterable[Sequence[Misfit]], if_passed: str) -> list[Finding]:
    """The clearest misfit, or nothing without one. By Bonferroni's rule each group has an equal share of the level."""
    groups = [group for group in groups if group]
    misfits = [
        item._replace(p_value=min(item.p_value * len(group) * len(groups), 1.0))
        for group in groups
        for item in group
    ]
    if failed := [item for item in misfits if item.p_value < SIGNIFICANT and item.matters]:
        worst = min(failed, key=lambda item: (item.p_value, -abs(item.size)))
        return [Finding(check, worst.column, False, float(worst.size), float(worst.p_value), worst.message)]
    return [
        Finding(check, "", True, float(worst.size), float(worst.p_value), if_passed)
        for worst in sorted(misfits, key=lambda item: item.p_value)[:1]
    ]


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
    def brief(self) -> tuple[Finding, ...]:
        """The findings, with those of one test on many columns summed up in one."""
        by_check: dict[str, list[Finding]] = {}
        for finding in self.findings:
            by_check.setdefault(finding.check, []).append(finding)
        return tuple(
            item
            for group in by_check.values()
            for item in (group if len(group) <= _MOST_NAMED else [_summed_up(group)])
        )

    @property
    def verdict(self) -> str:
        failed = dict.fromkeys(_subject(item) for item in self.findings if not item.passed)
        passed = [name for name in dict.fromkeys(map(_subject, self.findings)) if name not in failed]
        if not failed:
            if not passed:
                return "Nothing could be tested on these data."
            return f"The model passes {_tests(passed)}. Nothing else was tested."
        sentences = [f"The model fails {_tests(failed)}."]
        sentences += [
            item.message.partition(":")[0] + "."
            for item in self.findings
            if item.check == NUMBER_OF_STATES and not item.passed
        ]
        if passed:
            sentences.append(f"It passes {_tests(passed)}.")
        if failed.keys() - {NUMBER_OF_STATES}:
            sentences.append("Treat its standard errors, forecasts and simulations with caution.")
        return " ".join(sentences)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lines = [f"{'ok' if item.passed else 'FAILED'}: {item.message}" for item in self.brief]
        return text.paragraphs(text.bullets(lines), self.verdict)


def _tests(names: Collection[str]) -> str:
    return f"the {'test' if len(names) == 1 else 'tests'} of {text.listed(names)}"


def _subject(finding: Finding) -> str:
    return "posterior predictions" if finding.check.startswith("predicted") else finding.check


def _summed_up(group: list[Finding]) -> Finding:
    failed = [item for item in group if not item.passed]
    worst = max(
        failed or group, key=lambda item: (-item.p_value if item.p_value >= 0 else 0, abs(item.statistic))
    )
    if not failed:
        return replace(worst, column="", message=f"All {len(group)} columns pass the test of {worst.check}.")
    names = [item.column for item in failed[:_MOST_NAMED]]
    names += [f"{len(failed) - _MOST_NAMED} more"] * (len(failed) > _MOST_NAMED)
    count = f"{len(failed)} of {len(group)} columns {'fails' if len(failed) == 1 else 'fail'}"
    return replace(worst, message=f"{count} the test of {worst.check}: {text.listed(names)}. {worst.message}")
