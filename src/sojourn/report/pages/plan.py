"""A plan in a terminal, as a plot and as a page."""

import pandas as pd

from sojourn.diagnostics import text
from sojourn.errors import SojournError
from sojourn.report.drawing import Axes, Figure, axes, figures, style
from sojourn.report.pages import page
from sojourn.report.pages.study import with_error
from sojourn.study.planning import wording
from sojourn.study.planning.answer import Answer


def _table(answer: Answer) -> pd.DataFrame:
    """A row for each simulated point, and a column for each target."""
    curve, name = answer.curve(), answer.question.axis.name
    table = curve[[name, "replications"]].drop_duplicates().reset_index(drop=True)
    for (measure, block), rows in curve.groupby(["measure", "block"], sort=False):
        table[f"{measure} {block}".strip()] = with_error(rows, "value")
    return table.assign(met=["yes" if point.excess <= 0 else "no" for point in answer.points])


def _remarks(answer: Answer) -> list[str]:
    guess = answer.first_guess
    theory = f"The Fisher information alone suggested {wording.design(answer.question, guess or 0)}."
    return [*[theory] * bool(guess), *wording.notes(answer)]


def plan_text(answer: Answer) -> str:
    return text.paragraphs(
        text.wrapped(f"{wording.headline(answer)} {wording.reason(answer)}"),
        text.table(_table(answer)) if answer.points else "",
        text.bullets(_remarks(answer)),
        text.wrapped(f"For a methods section: {wording.methods(answer)}"),
    )


def plan_blocks(answer: Answer) -> list[page.Block]:
    blocks = [page.verdict(answer.value is not None, wording.headline(answer), wording.reason(answer))]
    if answer.points:
        caption = "Simulated figures, with bars of two Monte Carlo standard errors. Dashes mark the targets."
        blocks += [page.picture(plan_plot(answer), caption), page.table(_table(answer))]
    return [
        *blocks,
        page.bullets(_remarks(answer)),
        page.paragraph(f"For a methods section: {wording.methods(answer)}"),
    ]


def plan_plot(answer: Answer, ax: Axes | None = None) -> Figure:
    if not answer.points:
        raise SojournError(
            f"There is no curve to draw, as nothing had to be simulated. {wording.reason(answer)}"
        )
    curve, axis = answer.curve(), answer.question.axis
    figure, ax = figures.panel(ax, 5.8, 3.8)
    lines = dict(list(curve.groupby(["measure", "block"], sort=False)))
    handles, is_mixed = [], curve.measure.nunique() > 1
    for rows, colour in zip(lines.values(), style.colours(len(lines)), strict=True):
        handles.append(axes.error_line(ax, rows[axis.name], rows.value, rows.value_se, colour, 1))
        dashes = colour if curve.target.nunique() > 1 else style.MUTED
        ax.axhline(rows.target.iloc[0], color=dashes, ls="--", lw=0.9)
    title = "Out of reach"
    if answer.value is not None and answer.interval is not None:
        title = f"It takes {wording.design(answer.question, answer.value)}"
        ax.axvspan(*answer.interval, color=style.ACCENT, alpha=style.BAND, linewidth=0)
        ax.axvline(answer.value, color=style.ACCENT, linewidth=1)
    if axis.is_size:
        axes.log_axis(ax)
    style.label(ax, x=axis.name, y=None if is_mixed else wording.NAMES[curve.measure[0]], title=title)
    names = [
        f"{wording.NAMES[measure]} {block}" if is_mixed or not block else block for measure, block in lines
    ]
    style.legend(ax, handles, names, frameon=True, edgecolor="none")
    return figure
