"""A forecast after the last of the data."""

import numpy as np
import pandas as pd

from sojourn.diagnostics.inspection import Inspection, Series
from sojourn.report.drawing import Axes, axes, style
from sojourn.report.drawing.panels import Mark, Panel, state_marks
from sojourn.report.drawing.timeline import Timeline
from sojourn.report.plots.series import draw_points

QUANTILES = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)
_OPACITY = 0.17  # of each band; the inner ones darken by overlapping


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
            for level, reach in enumerate(ahead.to_numpy().T * 0.45):
                ax.stairs(level + reach, edges, baseline=level - reach, fill=True, color=style.ACCENT, lw=0)
        else:
            as_steps = series.family.discrete or len(x) < 10
            places, values = x, ahead.to_numpy(float)
            if as_steps:
                places, values = np.repeat(edges, 2)[1:-1], np.repeat(values, 2, axis=0)
            for k in range(3):
                axes.band(ax, places, values[:, k], values[:, -1 - k], style.ACCENT, _OPACITY)
            ax.plot(places, values[:, 3], color=style.ACCENT)
        line.dress(ax, shown, dated=False)
        ax.set_xlim(right=edges[-1])
        ax.axvline(edges[0], color=style.MUTED, linewidth=0.8)

    marks = [Mark("forecast: thickness is probability", style.ACCENT)]
    if not series.levels:
        marks = [Mark("median", style.ACCENT, "-")]
        for level, layers in (50, 3), (80, 2), (95, 1):
            marks.append(Mark(f"{level}%", (style.ACCENT, 1 - (1 - _OPACITY) ** layers)))
    return Panel(draw, f"The forecast of {series.label}.", state_marks(inspection.model.spec) + marks)
