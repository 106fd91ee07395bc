"""The data in order, coloured by decoded state: against time, and as a track."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.diagnostics.inspection import Inspection, Series
from sojourn.diagnostics.summaries.state_summaries import state_means
from sojourn.errors import SojournError
from sojourn.report.drawing import Axes, axes, style
from sojourn.report.drawing.panels import Mark, Panel, state_marks
from sojourn.report.drawing.timeline import Timeline

_CELLS = (900, 240)  # each about as large as a dot
_MOST_JOINED = 3000  # points that a line still helps to read
_LEAST_FOR_ZOOM = 600  # steps; a shorter series can be read as it is
_MEAN = Mark("a state's mean", style.MUTED, "--")


def visible(x: Array, y: Array) -> Array:
    """The points that are present and that no later one hides. Outliers stay, and no state is favoured."""
    present = np.flatnonzero(~np.isnan(x + y))
    if len(present) <= _MOST_JOINED:
        return present
    across, up = (
        ((values - values.min()) * ((count - 1) / (np.ptp(values) or 1))).astype(np.intp)
        for values, count in zip((x[present], y[present]), _CELLS, strict=True)
    )
    shown = np.full(_CELLS, -1)
    shown[across, up] = present
    return shown[shown >= 0]


def dot_size(count: int) -> float:
    return float(np.clip(70 / np.sqrt(max(count, 1)), 1.3, 4.5))


def draw_points(ax: Axes, inspection: Inspection, series: Series, line: Timeline, shown: slice) -> None:
    x, y, path = line.x[shown], series.values[line.part][shown], inspection.path[line.part][shown]
    kept = visible(x, y)
    look: dict[str, Any] = {"marker": "o", "ms": dot_size(len(x)), "mew": 0}
    if series.levels:
        width = float(np.clip(60 * axes.inches(ax) / len(x), 0.6, 4))
        look = {"marker": "|", "ms": np.clip(60 / len(series.levels), 4, 22), "mew": width}
        axes.label_axis(ax.yaxis, series.levels)
        ax.set_ylim(-0.5, len(series.levels) - 0.5)
    elif len(x) <= _MOST_JOINED and series.family.kind != "angle":
        cuts = line.breaks_in(shown) - shown.start
        ax.plot(np.insert(x, cuts, np.nan), np.insert(y, cuts, np.nan), color=style.FAINT, lw=0.8, zorder=1)
    for state, colour in enumerate(style.colours(inspection.model.spec.states)):
        own = kept[path[kept] == state]
        ax.plot(x[own], y[own], linestyle="", color=colour, **look)
    style.label(ax, y=axes.shortened(series.label, 30))


def _draw_series(
    inspection: Inspection, series: Series, line: Timeline, shown: slice, zoomed: slice | None, ax: Axes
) -> None:
    draw_points(ax, inspection, series, line, shown)
    if not series.levels:
        means = state_means(series, inspection.weights)
        for mean, colour in zip(means, style.colours(len(means)), strict=True):
            ax.axhline(mean, color=colour, linestyle="--", linewidth=0.9)
    if zoomed is not None:
        ax.axvspan(*line.x[[zoomed.start, zoomed.stop - 1]], color=style.INK, alpha=0.1, lw=0, zorder=0)
    line.dress(ax, shown)


def close_up(inspection: Inspection, line: Timeline, shown: slice, zoom: Any) -> slice | None:
    """The stretch round the time `zoom`; for True, one with many values and an even mix of states."""
    if zoom is False or (zoom is True and shown.stop - shown.start < _LEAST_FOR_ZOOM):
        return None
    bounds, states = line.stretches(shown), inspection.model.spec.states
    if zoom is True:
        stretch = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        cells = stretch * states + inspection.path[line.part][shown]
        counts = np.bincount(cells, inspection.problem.observed[line.part][shown], (len(bounds) - 1) * states)
        totals = counts.reshape(-1, states).sum(axis=1)
        mix = special.entr(counts.reshape(-1, states) / np.maximum(totals, 1)[:, None]).sum(axis=1)
        chosen = int(np.argmax(totals * (1 + mix)))
    else:
        chosen = int(bounds.searchsorted(line.between(zoom, None).start, "right")) - 1
        if not 0 <= chosen < len(bounds) - 1:
            raise SojournError(f"zoom={zoom!r} lies outside the stretch from start to end.")
    return slice(int(bounds[chosen]), int(bounds[chosen + 1]))


def series_panels(
    inspection: Inspection, columns: list[Series], line: Timeline, shown: slice, zoom: Any
) -> list[Panel]:
    """For each column the whole stretch, and beneath it any zoom."""
    zoomed, panels = close_up(inspection, line, shown, zoom), []
    for series in columns:
        marks = state_marks(inspection.model.spec) + [_MEAN] * (not series.levels)
        caption = "Each value, in the colour of the state that it most likely came from."
        panels.append(Panel(partial(_draw_series, inspection, series, line, shown, zoomed), caption, marks))
        if zoomed is not None:
            draw = partial(_draw_series, inspection, series, line, zoomed, None)
            panels.append(Panel(draw, "The shaded stretch is shown close up beneath.", marks))
    return panels


def track_panel(inspection: Inspection, positions: dict[str, Any], part: slice, degrees: bool) -> Panel:
    """The state of a row colours the move from its position to the next."""
    steps, spec = inspection.steps, inspection.model.spec
    if len(positions) != 2:
        raise SojournError("x and y must name two different columns.")
    (x, y), points = positions, np.column_stack(list(positions.values()))
    following = np.roll(points, -1, axis=0)
    following[steps.ends - 1] = np.nan
    moves = np.stack([points, following, points * np.nan], axis=1)[part]
    points, path = points[part], inspection.path[part]
    if np.isnan(points).any(axis=1).all():
        raise SojournError(f"No row has a position: a value of both {x!r} and {y!r}.")

    def draw(ax: Axes) -> None:
        kept, size = visible(*points.T), 0.8 * dot_size(len(points))
        # The state with the shortest moves goes on top, since it covers the least.
        reach = np.bincount(path, np.nan_to_num(np.hypot(*(moves[:, 1] - points).T)), spec.states)
        for state in np.argsort(-reach):
            colour, own = style.colours(spec.states)[state], kept[path[kept] == state]
            ax.plot(*moves[own].reshape(-1, 2).T, color=colour, linewidth=0.9)
            ax.plot(*points[own].T, "o", color=colour, markersize=size, markeredgewidth=0)
        aspect = 1 / np.cos(np.radians(np.nanmean(points[:, 1]))) if degrees else 1
        ax.set_aspect(aspect, adjustable="datalim")
        style.label(ax, x=x, y=y)

    return Panel(draw, "The track, with each move in the colour of its state.", state_marks(spec))
