"""Rows that run against their times, also those of a column that the model does not name."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.timegrid.rows import Rows
from sojourn.timegrid.steps import Request
from sojourn.timegrid.tables.frames import column_names, gather, stored_column
from sojourn.timegrid.times.clock import DAY, HOUR
from sojourn.timegrid.times.dates import parse_dates
from sojourn.timegrid.times.stamps import Stamps

HEAD = 5000  # the rows that are looked at, so that a long table costs no more
TIME_NAMES = ("time", "timestamp", "date", "datetime", "year")  # under which numbers count as times
_YEAR_FIRST = re.compile(r"\d{4}[-/]\d\d([-/]\d\d|$)")
_YEAR_LAST = re.compile(r"\w{1,9}[-./ ]\w{1,9}[-./, ]+\d{4}\b|\d\d?/\d\d?/\d\d\b")


def possible_times(data: Any, request: Request) -> dict[Any, Any]:
    """The columns and levels of the index that, by their type or name, could hold times."""
    settled, found = {*request.responses, *request.sequence, request.time or "", "state"}, {}
    if isinstance(data, pd.DataFrame | pd.Series) and not isinstance(index := data.index, pd.RangeIndex):
        found = {name: index.get_level_values(k) for k, name in enumerate(index.names) if name not in settled}
    every = column_names(data)
    if len(every) <= len(request.responses):
        return found
    if isinstance(every, pd.Index) and hasattr(every.values, "__arrow_array__"):
        every = every.values.__arrow_array__().to_pylist()  # several times as fast as pandas lists them
    for place, name in enumerate(every):
        if name in settled:
            continue
        held = stored_column(data, place) if isinstance(data, pd.DataFrame) else None
        if held is None or held.dtype.kind in "mMO" or str(name).lower() in TIME_NAMES:
            found[name] = held if isinstance(held, pd.arrays.DatetimeArray) else data[name]
    return found


def refuse_newest_first(data: Any, request: Request) -> None:
    """Refuse a table whose times run backwards within its sequences, unless another column's run forwards."""
    backwards = []
    for name, column in possible_times(data, request).items() if request.responses else ():
        try:
            if (times := _as_times(str(name), getattr(column, "array", column))) is None:
                continue
            if times.dtype != object and 0 < np.count_nonzero(times[1:] > times[:-1]) == len(times) - 1:
                return
            keys = gather(data, Request({}, sequence=request.sequence)).columns if request.sequence else {}
            back, forward = _count_steps(times, [pd.factorize(key[: len(times)])[0] for key in keys.values()])
        except (TypeError, ValueError, LookupError):  # a column that no model reads may hold anything
            continue
        if forward > 9 * back:  # nine to one, as a clock change or a new series goes the other way
            return
        if back > max(9 * forward, 1):
            backwards.append(name)
    for name in backwards:
        remedy = f"Give time={name!r} (--time) to have them sorted" if name else "Sort them with sort_index()"
        raise SojournError(
            f"The times in {repr(name) if name else 'the index'} run backwards, so the rows are newest first. "
            f"{remedy} or, if this order is meant, drop or rename those times."
        )


def _as_times(name: str, cells: Any) -> Array | None:
    """The first cells as values that sort as the times do, if they are times."""
    if isinstance(cells, pd.arrays.DatetimeArray | pd.arrays.PeriodArray):
        return cells.asi8[:HEAD].view("M8[s]")  # any unit will do, and NaT stays NaT
    if isinstance(first := cells[0], str) and _YEAR_LAST.match(first):
        text = pa.chunked_array([list(cells[:200])])  # few, as such dates are slow to read
        return parse_dates(name, text, Rows(pd.RangeIndex(len(text)))).ticks
    is_typed = hasattr(first, "year") or isinstance(first, np.datetime64) or name.lower() in TIME_NAMES
    are_times = _YEAR_FIRST.match(first) if isinstance(first, str) else is_typed
    return np.asarray(cells[:HEAD]) if are_times else None


def _count_steps(times: Array, keys: list[Array]) -> tuple[np.integer, np.integer]:
    """How often the time falls, and how often it rises, from a row to the next of its sequence."""
    order = np.lexsort(keys) if keys else np.arange(len(times))
    order = order[pd.notna(times[order])]
    before, after = times[order[:-1]], times[order[1:]]
    within = np.all([np.diff(key[order]) == 0 for key in keys], axis=0)
    return np.count_nonzero((after < before) & within), np.count_nonzero((after > before) & within)


def refuse_false_order(stamps: Stamps) -> None:
    """Refuse local times that go back because the clock did, which sorting would shuffle."""
    ticks, moves = stamps.ticks, stamps.moves
    forward = 1 if np.count_nonzero(moves > 0) >= np.count_nonzero(moves < 0) else -1
    back = np.flatnonzero(moves * forward < 0)
    if not stamps.naive or not 0 < len(back) <= 0.1 * len(moves) + 1:  # more are rows in no order
        return
    if ticks.min() >= 0 and ticks.max() <= DAY and abs(moves[back[0]]) > 12 * HOUR:
        raise SojournError(
            f"The times have no date, and pass midnight at {stamps.rows.name(back[0] + 1)}. Name the column of "
            "dates too, as in time=['Date', 'Time'] (--time Date --time Time)."
        )
    # Summer time ends on a Sunday between 23:00 and 4:00, and takes an hour off one usual gap.
    back = back[(back > 0) & (back < len(moves) - 1)]
    usual = moves[back - 1] * forward
    errors = np.abs([moves[back + 1] * forward - usual, np.abs(moves[back]) + usual - HOUR]).max(axis=0)
    since_sunday = ticks[back + (forward > 0)] - 3 * DAY  # 1970 began on a Thursday
    sunday_night = (since_sunday + HOUR) % (7 * DAY) < 5 * HOUR
    for row in back[(errors < usual / 2) & sunday_night][:1]:
        raise SojournError(
            f"The time goes back an hour to {stamps.show(row + 1)}, as when summer time ends. Name the zone, as "
            "in timezone='Europe/Berlin' (--timezone)."
        )
