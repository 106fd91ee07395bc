"""The models of many groups as one table, and their faults in a few sentences."""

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

_SHOWN = 10  # rows of the table that are printed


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


def unlabelled(data: Grouped, verdict: str) -> list[str]:
    count, columns = data.unlabelled, " or ".join(map(repr, data.by))
    return [f"{verdict} {text.counted(count, 'row')} with no label in {columns}."] if count else []


def doubts(fleet: GroupModels) -> list[str]:
    doubted = {label: " ".join(model.doubts) for label, model in fleet.models.items() if model.doubts}
    return gathered(doubted, len(fleet.models) + len(fleet.failures), "had a doubtful fit (see the table)")


def faults(fleet: GroupModels) -> list[str]:
    total = len(fleet.models) + len(fleet.failures)
    return gathered(fleet.failures, total, "could not be fitted (see failures)") + doubts(fleet)


def outline(fleet: GroupModels, table: pd.DataFrame) -> tuple[str, pd.DataFrame, list[str]]:
    """The heading, the first rows and the notes."""
    heading = f"{text.counted(len(table), 'group')} by {text.listed(fleet.by)}: {describe(fleet.spec)}"
    shown = table.head(_SHOWN).drop(columns=["n_parameters", "aic", "bic", "doubts"])
    shown.insert(
        0, ", ".join(fleet.by), [", ".join(map(str, label)) for label in fleet.models][:_SHOWN], True
    )
    more = [f"These are the first {_SHOWN} rows of the table."] * (len(table) > _SHOWN)
    return heading, shown, more + faults(fleet)
