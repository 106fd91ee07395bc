"""The report of a study."""

from collections.abc import Sequence

import pandas as pd

from sojourn.diagnostics.summaries.summary import describe
from sojourn.report.pages import page, study_text
from sojourn.report.plots.study import MEASURES, MOST_PARAMETERS, StudyPlots
from sojourn.study.design import StudyDesign
from sojourn.study.distinctiveness import distinctiveness
from sojourn.study.tables import description

_MOST_TRUTHS = 6  # that get figures by parameter
_GROUPINGS = {"truth": "by truth", "length": "by size"}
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
    blocks = list(dict.fromkeys(summary.block[summary.parameters > 0]))
    groupings = list(_GROUPINGS)[: 1 + (summary.truth.nunique() > 1)]
    truths = list(dict.fromkeys(summary.truth))[:_MOST_TRUTHS]
    few, shown = plots.of_truths(truths), summary[summary.truth.isin(truths)]
    shown_blocks = [block for block in blocks if block in set(shown.block)]
    limit = f"Shown for the first {_MOST_TRUTHS} truths and {MOST_PARAMETERS} parameters; by_parameter.csv has all."
    is_cut = len(design.truths) > _MOST_TRUTHS or summary.parameters.max() > MOST_PARAMETERS
    accuracy = page.Picture.of(
        plots.measure("decoding_accuracy"), "The share of steps given their true state."
    )
    unsettled = page.Picture.of(plots.measure("not_converged"), "The share of fits that did not converge.")
    sections = [
        page.Section("Summary", overview(design, summary, notes)[1:]),
        page.Section("Error", _measures(plots, ["rmse", "relative_rmse"], blocks, groupings)),
        page.Section("Intervals", _measures(plots, ["coverage", "width"], blocks, groupings)),
        page.Section("Decoding and convergence", [accuracy, unsettled]),
        page.Section(
            "Bias of each parameter",
            [page.Text(limit, quiet=True)] * bool(is_cut) + _biases(few, shown_blocks, groupings),
        ),
        page.Section("Estimates against the truth", _estimates(few, shown)),
        page.Section("The truths", [_truths(design)]),
    ]
    return page.document("Simulation study", description(design), sections)


def _measures(
    plots: StudyPlots, names: list[str], blocks: list[str], groupings: list[str]
) -> list[page.Block]:
    def pictures(by: str) -> list[page.Block]:
        return [
            page.Picture.of(
                plots.measure(name, block, by), f"{_READING[name]}, averaged over {block}, {_GROUPINGS[by]}."
            )
            for name in names
            for block in blocks
        ]

    title = f"{' and '.join(MEASURES[name] for name in names)}, grouped by size"
    return [
        *pictures("truth"),
        *(page.Folded(title[0].upper() + title[1:], pictures(by)) for by in groupings[1:]),
    ]


def _biases(plots: StudyPlots, blocks: list[str], groupings: list[str]) -> list[page.Block]:
    def pictures(by: str) -> list[page.Block]:
        return [
            page.Picture.of(
                plots.bias(block, by, relative), f"{words} of each entry of {block}, {_GROUPINGS[by]}."
            )
            for block in blocks
            for relative, words in ((False, "The bias"), (True, "The bias, as a share of the true value,"))
        ]

    return [*pictures("truth"), *(page.Folded("Bias, grouped by size", pictures(by)) for by in groupings[1:])]


def _estimates(plots: StudyPlots, summary: pd.DataFrame) -> list[page.Block]:
    blocks: list[page.Block] = [
        page.Picture.of(
            plots.means(block), f"The mean estimates of {block} in each scenario. Bars mark the truth."
        )
        for block in dict.fromkeys(summary.block)
    ]
    for truth, rows in summary.groupby("truth", sort=False):
        spreads = [
            page.Picture.of(
                plots.spread(block, str(truth)), f"The estimates of {block}. Bars mark the truth."
            )
            for block in dict.fromkeys(rows.block)
        ]
        blocks.append(page.Folded(f"The spread of the estimates: {truth}", spreads))
    return blocks


def _truths(design: StudyDesign) -> page.Table:
    rows = [(name, describe(truth.spec), distinctiveness(truth)) for name, truth in design.truths.items()]
    frame = pd.DataFrame(rows, columns=["truth", "model", "distinctiveness"])
    return page.Table(frame, formats={"distinctiveness": "{:.2f}"})
