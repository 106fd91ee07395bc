"""The tables that results print, as blocks for a notebook or a report."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from sojourn.diagnostics.checks.findings import Check, Finding
from sojourn.diagnostics.selection.ranking import figures_to_show, model_forms
from sojourn.diagnostics.summaries import summary
from sojourn.report.drawing import style
from sojourn.report.pages import page

_MOST_ROWS = 2000  # so that a page stays small


def overview(heading: str, states: pd.DataFrame, notes: Sequence[str] = ()) -> list[page.Block]:
    states, turned = summary.turned_if_wide(states, _MOST_ROWS)
    formats = dict.fromkeys(states.attrs.get("probabilities", ()), "{:.3f}")
    table = states.reset_index(allow_duplicates=True).astype({states.index.name: str})
    emissions = [page.table(turned, turned.attrs["caption"])] if len(turned) else []
    return [
        page.paragraph(heading),
        page.table(table, states.attrs.get("caption", ""), formats, colours=style.colours(len(states))),
        *(page.folded("Each state's emission parameters", [table]) for table in emissions),
        page.bullets(notes),
    ]


def parameters(table: pd.DataFrame, caption: str = "") -> page.Block:
    caption = f"{caption} {table.attrs.get('caption', '')}".strip()
    table = summary.with_boundaries_marked(table)
    names = {"standard_error": "standard error", "ess": "effective draws", "r_hat": "R-hat"}
    shown = table.head(_MOST_ROWS).rename(columns=names).reset_index()
    if len(shown) < len(table):
        caption += f" These are the first {len(shown):,} rows; summary() has them all."
    return page.table(shown, caption, {"effective draws": "{:,.0f}", "R-hat": "{:.3f}"})


def findings(items: Sequence[Finding]) -> page.Block:
    return page.bullets([item.message for item in items], [item.passed for item in items])


class PrintedRanking(NamedTuple):
    table: pd.DataFrame
    notes: Sequence[str]
    best: int


def ranking(comparison: PrintedRanking) -> list[page.Block]:
    table, notes, best = comparison
    shown = figures_to_show(table)
    # On a phone only the first columns are in view.
    shown = shown[list(dict.fromkeys(["states", "AIC", "BIC", *shown]))]
    forms = model_forms(table)
    if forms.nunique() > 1:
        shown = shown.assign(form=forms).rename_axis("model").reset_index()
    formats = dict.fromkeys(shown.select_dtypes(float), "{:,.2f}")
    return [page.table(shown, formats=formats, highlight=best), page.bullets(notes)]


# These add HTML for a notebook, which the layer that computes them cannot make.
class PrintedSummary(summary.Summary):
    __doc__ = summary.Summary.__doc__

    def _repr_html_(self) -> str:
        return page.fragment([*overview(self.heading, self.states, self.notes), parameters(self._printed)])


class PrintedCheck(Check):
    __doc__ = Check.__doc__

    def _repr_html_(self) -> str:
        return page.fragment([findings(self.brief), page.paragraph(self.verdict)])
