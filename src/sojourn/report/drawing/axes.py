"""Axes of time, phase, labels and shares, and bands on them."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.diagnostics.covariates import DAY
from sojourn.report import words
from sojourn.report.drawing import Axes, Axis, style

_MOST_LABELS = 24  # that an axis has room for


def as_numbers(values: Any) -> Array:
    """Time stamps as matplotlib counts them, lengths of time in seconds, and numbers as they are."""
    from matplotlib import dates

    if isinstance(values, pd.DatetimeIndex):
        return dates.date2num((values.tz_convert(None) if values.tz else values).to_numpy())
    return np.asarray(values.total_seconds() if isinstance(values, pd.TimedeltaIndex) else values, float)


def inches(ax: Axes) -> float:
    return ax.bbox.width / ax.figure.dpi


def date_axis(ax: Axes, zone: Any) -> None:
    from matplotlib import dates

    ax.xaxis_date(zone)
    locator = dates.AutoDateLocator(zone, minticks=3, maxticks=max(int(1.2 * inches(ax)), 6))
    ax.xaxis.set_major_locator(locator)
    # For ticks of years, months, days, hours, minutes and seconds; and for the first of each within the next.
    usual = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"]
    first = ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"]
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone, usual, None, first, False))


def phase_axis(ax: Axes, column: str, period: float, stamped: bool) -> None:
    """The x axis runs over one turn of a cycle."""
    ticks: Array = np.linspace(0, period, 5)
    names = [words.phase(tick, period, stamped) for tick in ticks]
    if stamped and period == DAY:
        names[-1] = "24:00"
    elif stamped and period == words.WEEK:
        ticks, names = np.arange(7) * DAY, ["Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed"]
    elif stamped and period == words.YEAR:
        ticks, names = np.array([0, 90, 181, 273]) * DAY, ["Jan", "Apr", "Jul", "Oct"]
    ax.set_xticks(ticks, names)
    ax.set_xlim(0, period)
    style.label(ax, x=words.cycle_name(column, period, stamped))


def label_axis(axis: Axis, labels: Sequence[object], places: Any = None, most: int = _MOST_LABELS) -> None:
    """At 0, 1, 2 and so on unless `places` says otherwise; thinned, shortened and turned as far as need be."""
    every = -(-len(labels) // most)
    names = [shortened(label, 20) for label in labels[::every]]
    across = axis is axis.axes.xaxis
    crowded = across and (max(map(len, names)) + 1) * len(names) > 13 * inches(axis.axes)
    turned: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    if crowded and len(names) > _MOST_LABELS:
        turned |= {"rotation": 90, "va": "center"}
    places = np.arange(len(labels)) if places is None else places
    axis.set_ticks(places[::every], [style.plain(name) for name in names], **turned)


def shortened(label: object, letters: int) -> str:
    """In the middle, as labels often differ only at their end."""
    text, tail = str(label), letters // 3
    return text if len(text) <= letters else f"{text[: letters - tail - 1]}…{text[-tail:]}"


def title(ax: Axes, text: str) -> None:
    style.label(ax, title=textwrap.fill(text, max(int(13 * inches(ax)), 20), max_lines=2, placeholder="…"))


def share_axis(axis: Axis) -> None:
    from matplotlib import ticker

    axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda share, _: f"{100 * share:.6g}%")


def band(ax: Axes, x: Array, lower: Array, upper: Array, colour: Any, opacity: float = style.BAND) -> None:
    """An interval of angles that crosses pi has lower > upper, and is drawn in two parts."""
    look = {"color": colour, "alpha": opacity, "linewidth": 0}
    wraps = lower > upper
    ax.fill_between(x, lower, np.where(wraps, np.pi, upper), **look)
    if wraps.any():
        ax.fill_between(x, -np.pi, np.where(wraps, upper, -np.pi), **look)


def error_line(ax: Axes, x: Any, values: pd.Series, errors: pd.Series, colour: str, width: float) -> Any:
    """With bars of two standard errors. Returns the line, for a legend."""
    finite = values.where(np.isfinite(values))
    return ax.errorbar(x, finite, 2 * errors.fillna(0), color=colour, marker="o", ms=3.5, lw=width)[0]


def stacked_bars(ax: Axes, x: Array, shares: Array, width: float) -> None:
    """`shares` has a row for each state."""
    bottoms = shares.cumsum(axis=0) - shares
    for share, bottom, colour in zip(shares, bottoms, style.colours(len(shares)), strict=True):
        ax.bar(x, share, width, bottom, color=colour)


def log_axis(ax: Axes) -> None:
    """A log scale for x, with ordinary numbers; the default ones need a parser that threads cannot share."""
    from matplotlib import ticker

    ax.set_xscale("log")
    low, high = sorted(ax.get_xlim())
    steps = (1.0,) if high > 300 * low else (1.0, 2.0, 5.0)
    ax.xaxis.set_major_locator(ticker.LogLocator(subs=steps) if high > 5 * low else ticker.MaxNLocator(5))
    ax.xaxis.set_major_formatter("{x:,.10g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())
