"""A forecast after the last of the data."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from sojourn.diagnostics.inspection import Inspection, Series
from sojourn.report.drawing import axes, style
from sojourn.report.drawing.panels import Mark, Panel, state_marks
from sojourn.report.drawing.timeline import Timeline
from sojourn.report.plots.series import draw_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes

QUANTILES = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)
_OPACITY = 0.17


def fan_panel(
    inspection: Inspection, series: Series, line: Timeline, ahead: pd.DataFrame, history: int
) -> Panel:
    """`ahead` has a row a step, and a column for each of QUANTILES or, for labels, for each level's probability."""
    shown = slice(max(len(line.x) - history, 0), len(line.x))
    if inspection.steps.time is None:
        x = line.x[-1] + np.arange(1, len(ahead) + 1) * (np.median(np.diff(line.x)) if len(line.x) > 1 else 1)
    else:
        x = axes.as_numbers(ahead.index.get_level_values(-1))
    half = (x[-1] - line.x[-1]) / len(x) / 2
    edges = np.append(x - half, x[-1] + half)

    def draw(ax: Axes) -> None:
        draw_points(ax, inspection, series, line, shown)
        if series.levels:
            for level, chances in enumerate(ahead.to_numpy().T * 0.45):
                ax.stairs(
                    level + chances, edges, baseline=level - chances, fill=True, color=style.ACCENT, lw=0
                )
        else:
            as_steps = series.family.discrete or len(x) < 10
            places, values = x, ahead.to_numpy(float)
            if as_steps:
                places, values = np.repeat(edges, 2)[1:-1], np.repeat(values, 2, axis=0)
            for k in range(3):
                axes.band(ax, places, values[:, k], values[:, -1 - k], style.ACCENT, _OPACITY)
            ax.plot(places, values[:, 3], color=style.ACCENT)
        line.dress(ax, shown)
        ax.set_xlim(right=edges[-1])
        ax.axvline(edges[0], color=style.MUTED, linewidth=0.8)
        ax.set_xlabel(ax.get_xlabel().partition(", ")[0])

    marks = [Mark("forecast: thickness is probability", style.ACCENT)]
    if not series.levels:
        bands = [
            Mark(f"{level}%", (style.ACCENT, 1 - (1 - _OPACITY) ** (3 - k)))
            for k, level in enumerate((50, 80, 95))
        ]
        marks = [Mark("median", style.ACCENT, "-"), *bands]
    return Panel(draw, f"The forecast of {series.label}.", state_marks(inspection.model.spec) + marks)
