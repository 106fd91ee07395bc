"""A column's histogram under the states' distributions, and under simulated data."""

from functools import partial
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.diagnostics.checks.histograms import Histogram, histogram, simulated_histograms, state_curves
from sojourn.diagnostics.inspection import Inspection, Series
from sojourn.diagnostics.summaries.tables import state_noun
from sojourn.report import words
from sojourn.report.drawing import Axes, axes, style
from sojourn.report.drawing.panels import Mark, Panel, state_marks

_OBSERVED = Mark("observed", style.FAINT)
_TICKS = 6  # as many as matplotlib would set


def _draw_bars(ax: Axes, bins: Histogram) -> None:
    series, edges = bins.series, bins.recorded(bins.edges)
    if series.levels:
        ax.bar(np.arange(len(series.levels)), bins.shares, 0.8, color=style.FAINT)
        axes.label_axis(ax.xaxis, series.levels)
    else:
        ax.stairs(bins.shares, edges, fill=True, color=style.FAINT, linewidth=0)
        if series.family.response.transformed:
            _stretch(ax, bins)
        elif series.family.discrete:
            ax.locator_params(axis="x", integer=True)
        ax.set_xlim(edges.min(), edges.max())
    axes.share_axis(ax.yaxis)
    style.label(ax, x=series.label, y="share of observations")


def _stretch(ax: Axes, bins: Histogram) -> None:
    """Keep the user's units on the x axis, but space them as the transform does."""
    places = np.linspace(0, 1, 2001)
    values = np.sort(bins.recorded(bins.edges[0] + places * np.ptp(bins.edges)))
    ax.set_xscale(
        "function",
        functions=(partial(np.interp, xp=values, fp=places), partial(np.interp, xp=places, fp=values)),
    )
    ticks = [_roundest(*part[[0, -1]]) for part in np.array_split(values, 2 * _TICKS - 1)[::2]]
    ax.set_xticks(ticks, [f"{tick:z,.10g}" for tick in ticks])


def _roundest(low: float, high: float) -> float:
    """The number between two that has the fewest digits."""
    top = int(np.ceil(np.log10(max(abs(low), abs(high), 1e-300))))
    for unit in (factor * 10.0**power for power in range(top, top - 12, -1) for factor in (1, 0.5)):
        if low <= (value := round((low + high) / 2 / unit) * unit) <= high:
            return value
    return low


def histogram_panel(inspection: Inspection, series: Series) -> Panel:
    bins, spec = histogram(series), inspection.model.spec
    centres, curves = state_curves(inspection, bins)
    x = bins.recorded(centres)

    def draw(ax: Axes) -> None:
        _draw_bars(ax, bins)
        if series.levels:
            axes.stacked_bars(ax, x, curves, 0.45)
        else:
            look: dict[str, Any] = {"marker": "o", "ms": 2.5, "lw": 1} if series.family.discrete else {}
            for curve, colour in zip(curves, style.colours(spec.states), strict=True):
                ax.plot(x, curve, color=colour, **look)
        if summed:
            ax.plot(x, curves.sum(axis=0), color=style.INK, linestyle="--", linewidth=0.9)
        ax.set_ylim(bottom=0)

    summed = spec.states > 1 and not series.levels
    marks = [*state_marks(spec), _OBSERVED] + [Mark("together", style.INK, "--")] * summed
    caption = (
        f"How often each value of {series.label} occurs, and the part that the model gives to each {state_noun(spec)}. "
        "Together they should match the grey bars."
    )
    return Panel(draw, caption, marks)


def _marginal_panel(bins: Histogram, simulated: Array) -> Panel:
    beyond = 1 - simulated.sum(axis=1).mean()

    def draw(ax: Axes) -> None:
        _draw_bars(ax, bins)
        x = bins.recorded((bins.edges[1:] + bins.edges[:-1]) / 2)
        lower, middle, upper = np.quantile(simulated, [0.05, 0.5, 0.95], axis=0)
        ax.vlines(x, lower, upper, color=style.ACCENT, linewidth=1.2)
        ax.plot(x, middle, "o", color=style.ACCENT, markersize=3 if len(x) > 20 else 5, markeredgewidth=0)
        ax.set_ylim(bottom=0)
        if beyond > 0.005:
            axes.title(ax, f"{words.percent(beyond).capitalize()} of simulated values lie off this axis.")

    caption = (
        f"The values of {bins.series.label} beside data simulated from the model. Most bars should end on their "
        "dark line, which spans 90% of the simulated data sets."
    )
    return Panel(draw, caption, [_OBSERVED, Mark("simulated", style.ACCENT, "-")])


def marginal_panels(inspection: Inspection, columns: list[Series], rng: np.random.Generator) -> list[Panel]:
    names = [series.name for series in columns]
    histograms = simulated_histograms(inspection, rng)
    return [_marginal_panel(bins, simulated) for bins, simulated in histograms if bins.series.name in names]
