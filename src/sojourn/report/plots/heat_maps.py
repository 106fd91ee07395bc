"""Heat maps, which stay readable with many columns or many states."""

from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.diagnostics.inspection import Inspection, Series
from sojourn.diagnostics.summaries.state_summaries import level_shares
from sojourn.diagnostics.summaries.tables import state_noun
from sojourn.families.numerics.moments import weighted_mean
from sojourn.report import words
from sojourn.report.drawing import Axes, axes, style
from sojourn.report.drawing.panels import Panel, state_marks
from sojourn.report.drawing.timeline import Timeline
from sojourn.report.plots.chain import chance

_MOST_NAMED = 60  # rows or columns; of more, every second or third has its name
_MOST_NUMBERED = 14  # cells across, beyond which a cell has no room for its number
_ROW = 0.125  # inches for a name in the smallest font
STATE_ROW, MATRIX_SIZE = 0.3, (6.0, 4.8)  # inches, which leave room for numbers
_BINS = 900  # along the time axis: about a pixel each
_REACH = 2.0  # sds, at which the colour of a value is fullest
_STRIP = 0.08  # of the height of the columns, for the decoded states


def height_of(rows: int, each: float = _ROW) -> float:
    """In inches, for a map of so many rows."""
    return 1.3 + min(max(rows * each, 1), _MOST_NAMED * _ROW)


def _numbers(series: Series, weights: Array) -> tuple[str, Array]:
    """A name and values that can be averaged. Labels give way to whether one is the level that differs most."""
    if series.levels:
        level = int(np.sqrt(level_shares(series, weights)).std(axis=0).argmax())
        shown = np.where(np.isnan(series.values), np.nan, series.values == level)
        return f"{series.name} = {series.levels[level]}", shown
    if series.family.kind == "angle":
        return f"cos({series.name})", np.cos(series.values)
    return series.label, series.values


def _in_sds(values: Array, column: Array) -> Array:
    return (values - np.nanmean(column)) / (np.nanstd(column) or 1)


def _draw_map(ax: Axes, cells: Array, reach: float, **options: Any) -> None:
    from matplotlib import colormaps

    colours = colormaps["RdBu_r"].with_extremes(bad=style.FAINT)
    image = ax.imshow(
        cells, colours, vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest", **options
    )
    bar = ax.figure.colorbar(image, ax=ax, fraction=0.04, pad=0.015, aspect=25)
    bar.ax.tick_params(labelsize=style.SMALL)
    style.label(bar.ax, y="sds from the column's mean")


def _name(axis: Any, names: list[str]) -> None:
    axes.label_axis(axis, names, most=_MOST_NAMED)
    if len(names) > _MOST_NUMBERED:
        axis.set_tick_params(labelsize=style.SMALL - 2)


def _write_cells(ax: Axes, texts: list[list[str]], is_dark: Array) -> None:
    for row, column in np.ndindex(is_dark.shape):
        colour = "white" if is_dark[row, column] else style.INK
        ax.text(
            column, row, texts[row][column], ha="center", va="center", fontsize=style.SMALL - 1, color=colour
        )


def series_panel(inspection: Inspection, columns: list[Series], line: Timeline, shown: slice) -> Panel:
    """A row for each column, under a strip of the decoded states. Steps that share a pixel are averaged."""
    spec, x = inspection.model.spec, line.x[shown]
    half = np.ptp(x) / max(len(x) - 1, 1) / 2 or 0.5
    low, high, count = x[0] - half, x[-1] + half, min(len(x), _BINS)
    bins = ((x - low) / (high - low) * count).astype(int)
    names, cells = [], np.empty((len(columns), count))
    for row, series in zip(cells, columns, strict=True):
        name, values = _numbers(series, inspection.weights)
        own = _in_sds(values[line.part][shown], values)
        present = np.bincount(bins, ~np.isnan(own), count)
        row[:] = np.bincount(bins, np.nan_to_num(own), count) / np.where(present, present, np.nan)
        names.append(name)
    visits = np.zeros((count, spec.states))
    np.add.at(visits, (bins, inspection.path[line.part][shown]), 1)

    def draw(ax: Axes) -> None:
        from matplotlib import colors

        strip = colors.to_rgba_array(style.colours(spec.states))[visits.argmax(axis=1)]
        strip[:, 3] = visits.any(axis=1)
        bottom, depth = len(names) - 0.5, _STRIP * len(names)
        _draw_map(ax, cells, _REACH, extent=(low, high, bottom, -0.5))
        edges = (low, high, -0.5 - depth / 5, -0.5 - depth)
        ax.imshow(strip[None], extent=edges, aspect="auto", interpolation="nearest")
        ax.set_ylim(bottom, edges[-1])
        _name(ax.yaxis, names)
        line.dress(ax, shown)

    caption = (
        "Each column's values, from low in blue to high in red, under a strip of the most likely states."
    )
    return Panel(draw, caption, state_marks(spec))


def means_panel(inspection: Inspection, columns: list[Series]) -> Panel:
    spec, names = inspection.model.spec, []
    means, cells = np.empty((2, spec.states, len(columns)))
    for k, series in enumerate(columns):
        name, values = _numbers(series, inspection.weights)
        weights = inspection.weights * ~np.isnan(values)
        means[:, k] = np.where(
            weights.sum(axis=1) > 0.5, weighted_mean(np.nan_to_num(values), weights), np.nan
        )
        cells[:, k] = _in_sds(means[:, k], values)
        names.append(name)

    def draw(ax: Axes) -> None:
        reach = float(np.clip(np.abs(np.nan_to_num(cells)).max(), 0.1, _REACH))
        _draw_map(ax, cells, reach)
        if max(cells.shape) <= _MOST_NUMBERED:
            texts = [
                ["" if np.isnan(mean) else words.amount(round(mean, 9)) for mean in row] for row in means
            ]
            _write_cells(ax, texts, np.abs(cells) > 0.6 * reach)
        _name(ax.xaxis, names)
        _name(ax.yaxis, words.state_names(spec))

    caption = (
        f"Each column's mean in each {state_noun(spec)}: blue where low for that column, and red where high."
    )
    return Panel(draw, caption)


def matrix_panel(inspection: Inspection) -> Panel:
    """The chances of staying take no part in the colours, which they would swamp."""
    spec, matrix = inspection.model.spec, inspection.usual_matrix
    leaving = np.where(np.eye(spec.states), np.nan, matrix)

    def draw(ax: Axes) -> None:
        from matplotlib import colormaps

        top = float(np.nan_to_num(leaving).max()) or 1
        image = ax.imshow(
            leaving, colormaps["Blues"].with_extremes(bad=style.FAINT), vmin=0, vmax=top, aspect="auto"
        )
        if spec.states <= _MOST_NUMBERED:
            texts = [[chance(entry) * bool(entry >= 5e-4) for entry in row] for row in matrix]
            _write_cells(ax, texts, leaving > 0.6 * top)
        else:
            axes.share_axis(ax.figure.colorbar(image, ax=ax, fraction=0.04, pad=0.015).ax.yaxis)
        for axis in (ax.xaxis, ax.yaxis):
            _name(axis, list(map(str, spec.labels)))
        style.label(ax, x="to state", y="from state")

    caption = (
        f"What happens in {words.one_step(spec)}: the chance of each move, and in grey that of staying."
        f"{' The chances vary, and are averaged over the data.' * inspection.moves_are_averaged}"
    )
    return Panel(draw, caption)
