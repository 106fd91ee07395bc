"""Times in columns that the model does not name, and rows that run against them."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sojourn.arrays import Array
from sojourn.data.dates import parse_dates
from sojourn.data.frames import gather
from sojourn.data.rows import Rows
from sojourn.data.steps import Request
from sojourn.errors import SojournError

HEAD = 5000  # the rows that are looked at
TIME_NAMES = ("time", "timestamp", "date", "datetime", "year")  # under which numbers count as times
_YEAR_FIRST = re.compile(r"\d{4}[-/]\d\d([-/]\d\d|$)")
_YEAR_LAST = re.compile(r"\w{1,9}[-./ ]\w{1,9}[-./, ]+\d{4}\b|\d\d?/\d\d?/\d\d\b")


def possible_times(data: Any, request: Request) -> dict[Any, Any]:
    """The columns and levels of the index that, by their type or name, could hold times."""
    settled, found = (*request.responses, *request.sequence, request.time, "state"), {}
    if isinstance(data, pd.DataFrame | pd.Series) and not isinstance(index := data.index, pd.RangeIndex):
        found = {
            name: index.get_level_values(k)
            for k, name in enumerate(index.names)
            if name is None or name not in settled
        }
    names = data if isinstance(data, Mapping) else getattr(data, "columns", ())
    names = data.column_names if isinstance(data, pa.Table) else list(names)
    names = [name for name in names if name not in settled]
    if names and isinstance(data, pd.DataFrame):  # its types take a fifth of a small `score` to list
        kinds = dict(zip(data.columns.tolist(), (dtype.kind for dtype in data.dtypes.tolist()), strict=True))
        names = [name for name in names if kinds[name] in "mMO" or str(name).lower() in TIME_NAMES]
    return found | {name: data[name] for name in names}


def refuse_newest_first(data: Any, request: Request) -> None:
    """Refuse a table whose times run backwards within its sequences, unless another column's run forwards."""
    backwards = []
    for name, column in possible_times(data, request).items() if request.responses else ():
        try:
            if (times := _as_times(str(name), getattr(column, "array", column))) is None:
                continue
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
        return parse_dates(name, text, Rows(pd.RangeIndex(len(text)))).wall
    is_typed = hasattr(first, "year") or isinstance(first, np.datetime64) or name.lower() in TIME_NAMES
    return (
        np.asarray(cells[:HEAD])
        if (_YEAR_FIRST.match(first) if isinstance(first, str) else is_typed)
        else None
    )


def _count_steps(times: Array, keys: list[Array]) -> tuple[int, int]:
    """How often the time falls, and how often it rises, from a row to the next of its sequence."""
    order = np.lexsort(keys) if keys else np.arange(len(times))
    order = order[pd.notna(times[order])]
    before, after = times[order[:-1]], times[order[1:]]
    within = np.all([np.diff(key[order]) == 0 for key in keys], axis=0)
    return np.count_nonzero((after < before) & within), np.count_nonzero((after > before) & within)
