"""A study in a terminal."""

from collections.abc import Sequence

import pandas as pd

from sojourn.diagnostics import text
from sojourn.study.design import StudyDesign
from sojourn.study.tables import description

LEGEND = (
    "Each figure is the mean over a block's parameters, and ± is its Monte Carlo standard error. "
    "Intervals are 95% ones."
)


def labels_of(summary: pd.DataFrame) -> list[str]:
    """The columns that name a scenario."""
    return ["truth", "length", *["sequences"] * bool((summary.sequences > 1).any())]


def with_error(
    frame: pd.DataFrame, name: str, pattern: str = "{:#.3g}", of_error: str = "{:#.2g}"
) -> list[str]:
    errors = frame[f"{name}_se"].map(f" ±{of_error}".format).where(frame[f"{name}_se"].notna(), "")
    return list((frame[name].map(pattern.format) + errors).where(frame[name].notna(), ""))


def block_tables(summary: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """A short table for each block."""
    return {
        str(key): rows[labels_of(summary)].assign(
            unsigned_bias=rows.unsigned_bias.map("{:#.2g}".format, na_action="ignore"),
            rmse=with_error(rows, "rmse"),
            relative_rmse=rows.relative_rmse.map("{:.1%}".format, na_action="ignore"),
            coverage=with_error(rows, "coverage", "{:.3f}", "{:.3f}"),
            width=rows.width.map("{:#.3g}".format, na_action="ignore"),
        )
        for key, rows in summary[summary.parameters > 0].groupby("block", sort=False)
    }


def fits_table(summary: pd.DataFrame) -> pd.DataFrame:
    rows = summary.drop_duplicates(labels_of(summary))
    return rows[[*labels_of(summary), "replications"]].assign(
        failed=rows.failed.map("{:.1%}".format),
        not_converged=rows.not_converged.map("{:.1%}".format),
        decoding_accuracy=with_error(rows, "decoding_accuracy", "{:.3f}", "{:.3f}"),
    )


def design_text(design: StudyDesign) -> str:
    scenarios = pd.DataFrame([s.labels | {"replications": count} for s, count in design.scenarios.items()])
    return text.paragraphs(text.wrapped(f"Study: {description(design)}"), text.table(scenarios))


def result_text(design: StudyDesign, summary: pd.DataFrame, notes: Sequence[str]) -> str:
    return text.paragraphs(
        text.wrapped(description(design)),
        *(f"{key}\n{text.table(table)}" for key, table in block_tables(summary).items()),
        text.table(fits_table(summary)),
        text.bullets([LEGEND, *notes]),
    )
