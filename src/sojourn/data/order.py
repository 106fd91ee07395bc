"""Rows that run against a column of times that the model does not name."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sojourn.arrays import Array
from sojourn.data.dates import parse_dates
from sojourn.data.rows import Rows
from sojourn.data.steps import Request
from sojourn.errors import SojournError

HEAD = 5000  # the rows that are looked at
TIME_NAMES = ("time", "timestamp", "date", "datetime", "year")  # under which numbers count as times
_PANDAS = pd.DataFrame, pd.Series
_YEAR_FIRST = re.compile(r"\d{4}[-/]\d\d([-/]\d\d|$)")
_YEAR_LAST = re.compile(r"\w{1,9}[-./ ]\w{1,9}[-./, ]+\d{4}\b|\d\d?/\d\d?/\d\d\b")


def refuse_newest_first(data: Any, request: Request) -> None:
    """Refuse a table whose times run backwards within its sequences, unless another column's run forwards."""
    backwards = []
    for name, column in _candidates(data, request).items() if request.responses else ():
        try:
            if (times := _as_times(name, _head(column))) is None:
                continue
            back, forward = _count_steps(times, [_key(data, key) for key in request.sequence])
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


def _candidates(data: Any, request: Request) -> dict[Any, Any]:
    """Those levels of the index, and those columns, that by their type or name could hold times."""
    found, columns = {}, {}
    if isinstance(data, _PANDAS):
        if not isinstance(index := data.index, pd.RangeIndex):
            for k, level in enumerate(index.levels if isinstance(index, pd.MultiIndex) else [index]):
                if level.name not in request.sequence and _could_be(level.name, level.dtype.kind):
                    found[level.name] = index.get_level_values(k)
        if data.ndim == 2 and len(data.columns) > len(request.responses):
            columns = _of_frame(data, request)
    elif isinstance(data, Mapping):
        columns = {name: cells for name, cells in data.items() if _could_be(name, _kind(cells))}
    elif hasattr(data, "get_column"):  # polars
        kinds = {name: "f" if dtype.is_numeric() else "O" for name, dtype in data.schema.items()}
        columns = {name: data[name] for name, kind in kinds.items() if _could_be(name, kind)}
    for name, cells in columns.items():
        if name not in request.responses and name not in request.sequence:
            found[name] = cells
    return found


def _could_be(name: Any, kind: str) -> bool:
    return kind in "MOU" or str(name).lower() in TIME_NAMES


def _of_frame(frame: pd.DataFrame, request: Request) -> dict[Any, Any]:
    """Its types take a fifth of a small `score` to list, so they are not asked for where the names settle it."""
    names, settled = frame.columns.tolist(), (*request.responses, *request.sequence, "state")
    if all(name in settled for name in names):
        return {}
    return {
        name: frame.iloc[:, place]
        for place, (name, dtype) in enumerate(zip(names, frame.dtypes.tolist(), strict=True))
        if name not in settled and _could_be(name, dtype.kind) and not isinstance(dtype, pd.CategoricalDtype)
    }


def _kind(cells: Any) -> str:
    if isinstance(cells, list) and cells and isinstance(cells[0], int | float) and cells[0] == cells[0]:
        return "f"
    return getattr(getattr(cells, "dtype", 0), "kind", "O")


def _head(column: Any) -> Any:
    """An array of numpy or pandas."""
    cells = column.array if isinstance(column, pd.Series | pd.Index) else column
    cells = cells[:HEAD] if len(cells) > HEAD else cells
    is_typed = isinstance(cells, np.ndarray) and cells.ndim == 1 and cells.dtype != object
    return (
        cells if is_typed or isinstance(cells, pd.api.extensions.ExtensionArray) else pd.Series(cells).array
    )


def _as_times(name: Any, cells: Any) -> Array | None:
    """Values that sort as the times do, if these are times."""
    if isinstance(cells, pd.arrays.DatetimeArray | pd.arrays.PeriodArray):
        return cells.asi8.view("M8[s]")  # any unit will do, and NaT stays NaT
    if not isinstance(first := cells[0], str):
        is_time = (
            hasattr(first, "year") or isinstance(first, np.datetime64) or str(name).lower() in TIME_NAMES
        )
        return np.asarray(cells) if is_time else None
    if _YEAR_LAST.match(first):
        text = pa.chunked_array([cells[:200].tolist()])  # few, as such dates are slow to read
        return np.asarray(parse_dates(str(name), text, Rows(pd.RangeIndex(len(text)))).wall)
    return np.asarray(cells) if _YEAR_FIRST.match(first) else None


def _key(data: Any, name: str) -> Array:
    """A number for each row's value of a sequence column."""
    in_index = isinstance(data, _PANDAS) and name in data.index.names
    return pd.factorize(_head(data.index.get_level_values(name) if in_index else data[name]))[0]


def _count_steps(times: Array, keys: list[Array]) -> tuple[int, int]:
    """How often the time falls, and how often it rises, from a row to the next of its sequence."""
    pairs = []
    if keys:
        order = np.lexsort([key[: len(times)] for key in keys])
        times, pairs = times[order], [np.diff(key[order]) == 0 for key in keys]
    if times.dtype == object and not (present := pd.notna(times)).all():
        pairs += [present[:-1], present[1:]]
    before, after = times[:-1], times[1:]
    if pairs:
        before, after = before[kept := np.all(pairs, axis=0)], after[kept]
    return int(np.count_nonzero(after < before)), int(np.count_nonzero(after > before))
