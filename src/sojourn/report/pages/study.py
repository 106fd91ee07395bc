"""The report of a study."""

from collections.abc import Mapping, Sequence
from functools import partial

import pandas as pd

from sojourn.diagnostics.summaries.summary import describe
from sojourn.report.drawing import Figure
from sojourn.report.pages import page, study_text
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


def overview(design: StudyDesign, summary: pd.DataFrame, notes: Sequence[str]) -> list[page.Block]:
    return [
        page.Text(description(design)),
        *(page.Table(table, key) for key, table in study_text.block_tables(summary).items()),
        page.Table(study_text.fits_table(summary), "The fits"),
        page.Bullets([study_text.LEGEND, *notes]),
    ]


def document(design: StudyDesign, summary: pd.DataFrame, plots: StudyPlots, notes: Sequence[str]) -> str:
    blocks = list(summary.block[summary.parameters > 0].unique())
    by_size = summary.truth.nunique() > 1
    truths = list(summary.truth.unique())[:_MOST_TRUTHS]
    few, shown = plots.of_truths(truths), summary[summary.truth.isin(truths)]
    shown_blocks = [block for block in blocks if block in set(shown.block)]
    limit = f"Shown for the first {_MOST_TRUTHS} truths and {MOST_PARAMETERS} parameters; by_parameter.csv has all."
    is_cut = len(design.truths) > _MOST_TRUTHS or summary.parameters.max() > MOST_PARAMETERS
    limited = [page.Text(limit, quiet=True)] if is_cut else []
    captions: dict[Measured, str] = {
        "decoding_accuracy": "The share of steps given their true state.",
        "not_converged": "The share of fits that did not converge.",
    }
    sections: dict[str, Sequence[page.Block]] = {
        "Summary": overview(design, summary, notes)[1:],
        "Error": _measures(plots, ["rmse", "relative_rmse"], blocks, by_size),
        "Intervals": _measures(plots, ["coverage", "width"], blocks, by_size),
        "Decoding and convergence": [
            page.Picture.of(plots.measure(name), text) for name, text in captions.items()
        ],
        "Bias of each parameter": [*limited, *_biases(few, shown_blocks, by_size)],
        "Estimates against the truth": _estimates(few, shown),
        "The truths": [_truths(design)],
    }
    return page.document("Simulation study", description(design), sections)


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
    blocks: list[page.Block] = [
        page.Picture.of(plot(by="truth"), f"{text}, by truth.") for text, plot in drawn.items()
    ]
    if by_size:
        folded = [page.Picture.of(plot(by="length"), f"{text}, by size.") for text, plot in drawn.items()]
        blocks.append(page.Folded(f"{title}, grouped by size", folded))
    return blocks


def _estimates(plots: StudyPlots, summary: pd.DataFrame) -> list[page.Block]:
    marked = "Bars mark the truth."
    blocks: list[page.Block] = [
        page.Picture.of(plots.means(block), f"The mean estimates of {block} in each scenario. {marked}")
        for block in summary.block.unique()
    ]
    for truth, rows in summary.groupby("truth", sort=False):
        spreads = [
            page.Picture.of(plots.spread(block, str(truth)), f"The estimates of {block}. {marked}")
            for block in rows.block.unique()
        ]
        blocks.append(page.Folded(f"The spread of the estimates: {truth}", spreads))
    return blocks


def _truths(design: StudyDesign) -> page.Table:
    rows = [(name, describe(truth.spec), distinctiveness(truth)) for name, truth in design.truths.items()]
    frame = pd.DataFrame(rows, columns=["truth", "model", "distinctiveness"])
    return page.Table(frame, formats={"distinctiveness": "{:.2f}"})
