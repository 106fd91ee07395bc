"""A study in a terminal, in a notebook and as a report."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from sojourn.diagnostics import text
from sojourn.diagnostics.summaries.summary import describe
from sojourn.report.drawing import Figure
from sojourn.report.pages import page
from sojourn.report.plots.study import MEASURES, MOST_PARAMETERS, Measured, StudyPlots
from sojourn.study.design import StudyDesign
from sojourn.study.distinctiveness import distinctiveness
from sojourn.study.tables import description

_MOST_TRUTHS = 6  # that get figures by parameter
_READING = {
    "rmse": "The root mean square error",
    "relative_rmse": "The root mean square error as a share of the true value",
    "coverage": "The share of 95% intervals that hold the truth",
    "width": "The width of the 95% intervals",
}
_LEGEND = (
    "Each figure is the mean over a block's parameters, and ± is its Monte Carlo standard error. "
    "Intervals are 95% ones."
)


def with_error(
    frame: pd.DataFrame, name: str, pattern: str = "{:#.3g}", of_error: str = "{:#.2g}"
) -> list[str]:
    errors = frame[f"{name}_se"].map(f" ±{of_error}".format).where(frame[f"{name}_se"].notna(), "")
    return list((frame[name].map(pattern.format) + errors).where(frame[name].notna(), ""))


def _short_tables(summary: pd.DataFrame) -> tuple[dict[str, pd.DataFrame], pd.DataFrame]:
    """One for each block, and one of the fits."""
    labels = ["truth", "length", *["sequences"] * bool((summary.sequences > 1).any())]
    of_blocks = {
        str(key): rows[labels].assign(
            unsigned_bias=rows.unsigned_bias.map("{:#.2g}".format, na_action="ignore"),
            rmse=with_error(rows, "rmse"),
            relative_rmse=rows.relative_rmse.map("{:.1%}".format, na_action="ignore"),
            coverage=with_error(rows, "coverage", "{:.3f}", "{:.3f}"),
            width=rows.width.map("{:#.3g}".format, na_action="ignore"),
        )
        for key, rows in summary[summary.parameters > 0].groupby("block", sort=False)
    }
    fits = summary.drop_duplicates(labels)
    return of_blocks, fits[[*labels, "replications"]].assign(
        failed=fits.failed.map("{:.1%}".format),
        not_converged=fits.not_converged.map("{:.1%}".format),
        decoding_accuracy=with_error(fits, "decoding_accuracy", "{:.3f}", "{:.3f}"),
    )


def design_text(design: StudyDesign) -> str:
    scenarios = pd.DataFrame([s.labels | {"replications": count} for s, count in design.scenarios.items()])
    return text.paragraphs(text.wrapped(f"Study: {description(design)}"), text.table(scenarios))


def result_text(design: StudyDesign, summary: pd.DataFrame, notes: Sequence[str]) -> str:
    of_blocks, of_fits = _short_tables(summary)
    return text.paragraphs(
        text.wrapped(description(design)),
        *(f"{key}\n{text.table(table)}" for key, table in of_blocks.items()),
        text.table(of_fits),
        text.bullets([_LEGEND, *notes]),
    )


def result_blocks(summary: pd.DataFrame, notes: Sequence[str]) -> list[page.Block]:
    of_blocks, of_fits = _short_tables(summary)
    tables = [page.table(table, key) for key, table in of_blocks.items()]
    return [*tables, page.table(of_fits, "The fits"), page.bullets([_LEGEND, *notes])]


def write_study(
    path: str | Path, design: StudyDesign, summary: pd.DataFrame, plots: StudyPlots, notes: Sequence[str]
) -> Path:
    blocks = list(summary.block[summary.parameters > 0].unique())
    by_size = summary.truth.nunique() > 1
    truths = list(summary.truth.unique())[:_MOST_TRUTHS]
    few, shown = plots.of_truths(truths), summary[summary.truth.isin(truths)]
    shown_blocks = [block for block in blocks if block in set(shown.block)]
    limit = f"Shown for the first {_MOST_TRUTHS} truths and {MOST_PARAMETERS} parameters; by_parameter.csv has all."
    is_cut = len(design.truths) > _MOST_TRUTHS or summary.parameters.max() > MOST_PARAMETERS
    limited = [page.paragraph(limit, quiet=True)] if is_cut else []
    captions: dict[Measured, str] = {
        "decoding_accuracy": "The share of steps given their true state.",
        "not_converged": "The share of fits that did not converge.",
    }
    sections = {
        "Summary": result_blocks(summary, notes),
        "Error": _measures(plots, ["rmse", "relative_rmse"], blocks, by_size),
        "Intervals": _measures(plots, ["coverage", "width"], blocks, by_size),
        "Decoding and convergence": [
            page.picture(plots.measure(name), caption) for name, caption in captions.items()
        ],
        "Bias of each parameter": [*limited, *_biases(few, shown_blocks, by_size)],
        "Estimates against the truth": _estimates(few, shown),
        "The truths": [_truths(design)],
    }
    return page.write(path, "Simulation study", description(design), sections)


def _measures(plots: StudyPlots, names: list[Measured], blocks: list[str], by_size: bool) -> list[page.Block]:
    title = " and ".join(MEASURES[name] for name in names)
    drawn = {
        f"{_READING[name]}, averaged over {block}": partial(plots.measure, name, block)
        for name in names
        for block in blocks
    }
    return _grouped(title[0].upper() + title[1:], drawn, by_size)


def _biases(plots: StudyPlots, blocks: list[str], by_size: bool) -> list[page.Block]:
    drawn = {
        f"{words} of each entry of {block}": partial(plots.bias, block, relative=relative)
        for block in blocks
        for relative, words in ((False, "The bias"), (True, "The bias, as a share of the true value,"))
    }
    return _grouped("Bias", drawn, by_size)


def _grouped(title: str, drawn: Mapping[str, partial[Figure]], by_size: bool) -> list[page.Block]:
    """Each plot, by its caption, grouped by truth; and folded away, grouped by size."""
    blocks = [page.picture(plot(by="truth"), f"{words}, by truth.") for words, plot in drawn.items()]
    if by_size:
        folded = [page.picture(plot(by="length"), f"{words}, by size.") for words, plot in drawn.items()]
        blocks.append(page.folded(f"{title}, grouped by size", folded))
    return blocks


def _estimates(plots: StudyPlots, summary: pd.DataFrame) -> list[page.Block]:
    marked = "Bars mark the truth."
    blocks = [
        page.picture(plots.means(block), f"The mean estimates of {block} in each scenario. {marked}")
        for block in summary.block.unique()
    ]
    for truth, rows in summary.groupby("truth", sort=False):
        spreads = [
            page.picture(plots.spread(block, str(truth)), f"The estimates of {block}. {marked}")
            for block in rows.block.unique()
        ]
        blocks.append(page.folded(f"The spread of the estimates: {truth}", spreads))
    return blocks


def _truths(design: StudyDesign) -> page.Block:
    rows = [(name, describe(truth.spec), distinctiveness(truth)) for name, truth in design.truths.items()]
    frame = pd.DataFrame(rows, columns=["truth", "model", "distinctiveness"])
    return page.table(frame, formats={"distinctiveness": "{:.2f}"})
