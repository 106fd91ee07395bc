"""The models of many groups as one table, and their faults in a few sentences."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sojourn.diagnostics import text
from sojourn.diagnostics.summaries.summary import describe
from sojourn.diagnostics.summaries.tables import entry_names, estimated
from sojourn.estimation.mle.estimate import Estimate
from sojourn.model.fleet import GroupModels
from sojourn.model.parameterised import Parameterised
from sojourn.timegrid.tables.groups import Grouped, Label, spelt_label

_SHOWN = 10  # rows of the table, and reasons of failure, that fit a screen
_NAMED = 20  # groups that fail for one reason


def figures(estimate: Estimate) -> dict[str, Any]:
    """What the table has of a fit beside its model, ready for JSON."""
    return {
        "n_observations": estimate.problem.observations,
        "log_likelihood": float(estimate.log_likelihood),
        "n_parameters": np.asarray(estimate.n_parameters).item(),
        "aic": float(estimate.aic),
        "bic": float(estimate.bic),
        "converged": bool(estimate.converged),
    }


def _estimates(model: Parameterised) -> dict[str, float]:
    """By the names of a summary's rows."""
    return {
        name: value
        for key, values in model.parameters.items()
        for name, value, is_estimated in zip(
            entry_names(model.layout, key), values.ravel().tolist(), estimated(model.layout, key), strict=True
        )
        if is_estimated
    }


def fleet_table(fleet: GroupModels) -> pd.DataFrame:
    index = pd.MultiIndex.from_tuples(list(fleet.models), names=fleet.by)
    rows = [fleet.figures[label] | _estimates(model) for label, model in fleet.models.items()]
    table = pd.DataFrame(rows, index if len(fleet.by) > 1 else index.get_level_values(0))
    return table.assign(doubts=[" ".join(model.doubts) for model in fleet.models.values()])


def gathered(reasons: Mapping[Label, str], total: int, verdict: str) -> list[str]:
    """One note for all the groups that something befell, with the first one's reason; none if there are none."""
    if not reasons:
        return []
    first, reason = next(iter(reasons.items()))
    names = text.some(map(spelt_label, reasons))
    example = f"For {spelt_label(first)}: {reason}" if len(reasons) > 1 else reason
    return [f"{len(reasons):,} of {text.counted(total, 'group')} {verdict}: {names}. {example}"]


def by_reason(reasons: Mapping[Label, str], verdict: str) -> list[str]:
    """A note for each distinct reason, which names its groups."""
    labels = defaultdict(list)
    for label, reason in reasons.items():
        labels[reason].append(spelt_label(label))
    return [f"{text.some(names, _NAMED)} {verdict}. {reason}" for reason, names in labels.items()]


def unlabelled(data: Grouped, verdict: str) -> list[str]:
    count, columns = data.unlabelled, " or ".join(map(repr, data.by))
    return [f"{verdict} {text.counted(count, 'row')} with no label in {columns}."] if count else []


def doubts(fleet: GroupModels) -> list[str]:
    return gathered(_doubted(fleet), len(fleet.models) + len(fleet.failures), "had a doubtful fit")


def _doubted(fleet: GroupModels) -> dict[Label, str]:
    return {label: " ".join(model.doubts) for label, model in fleet.models.items() if model.doubts}


def outline(
    fleet: GroupModels, table: pd.DataFrame, is_whole: bool = False
) -> tuple[str, pd.DataFrame, list[str]]:
    """The heading, the table and the notes, or the first of their rows."""
    most = None if is_whole else _SHOWN
    heading = f"{text.counted(len(table), 'group')} by {text.listed(fleet.by)}: {describe(fleet.written)}"
    shown = table.iloc[:most].drop(columns=["n_parameters", "aic", "bic", "doubts"])
    labels = [", ".join(map(str, label)) for label in fleet.models][:most]
    shown.insert(0, ", ".join(fleet.by), labels, allow_duplicates=True)
    notes = [f"These are the first {most} rows of the table."] * (len(shown) < len(table))
    for verdict, reasons in ("could not be fitted", fleet.failures), ("had a doubtful fit", _doubted(fleet)):
        lines = by_reason(reasons, verdict)
        notes += lines[:most] + [f"In all, {len(reasons):,} groups {verdict}."] * (lines[:most] != lines)
    return heading, shown, notes


def fleet_text(fleet: GroupModels, table: pd.DataFrame, is_whole: bool = False) -> str:
    heading, shown, notes = outline(fleet, table, is_whole)
    return text.paragraphs(heading, text.folded_table(shown), text.bullets(notes))
