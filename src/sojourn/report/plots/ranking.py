"""AIC and BIC of the models in a ranking."""

import pandas as pd

from sojourn.diagnostics.selection.ranking import model_forms
from sojourn.report.drawing import Axes, style
from sojourn.report.drawing.panels import Mark, Panel

_LINES = {"aic": "-", "bic": "--"}


def ranking_panel(table: pd.DataFrame) -> Panel:
    """Models that differ only in their number of states share a line."""
    forms = dict(iter(table.sort_values("states").groupby(model_forms(table), sort=False)))
    colours = style.colours(len(forms)) if len(forms) > 1 else [style.ACCENT]

    def draw(ax: Axes) -> None:
        for criterion, line in _LINES.items():
            for rows, colour in zip(forms.values(), colours, strict=True):
                face = colour if criterion == "aic" else "white"
                ax.plot(rows.states, rows[criterion], "o", color=colour, linestyle=line, ms=4.5, mfc=face)
            best = table.loc[table[criterion].idxmin()]
            ax.plot(best.states, best[criterion], "o", markersize=12, markerfacecolor="none", color=style.INK)
        ax.set_xticks(table.states.unique())
        ax.margins(0.08)
        style.label(ax, x="number of states", y="AIC and BIC (lower is better)")

    marks = [Mark(criterion.upper(), style.ACCENT, line) for criterion, line in _LINES.items()]
    marks += list(map(Mark, forms, colours)) * (len(forms) > 1)
    caption = "Two scores that weigh a model's fit against its size. The lowest of each is ringed."
    return Panel(draw, caption, marks)
