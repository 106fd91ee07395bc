"""Rows that run against a column of times that the model does not name."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa

from sojourn.data.dates import parse_dates
from sojourn.data.rows import Rows
from sojourn.data.steps import Request
from sojourn.errors import SojournError

HEAD = 5000  # the rows that are looked at
TIME_NAMES = ("time", "timestamp", "date", "datetime", "year")  # under which numbers count as times
_YEAR_FIRST = re.compile(r"\d{4}[-/]\d\d([-/]\d\d|$)")
_YEAR_LAST = re.compile(r"\w{1,9}[-./ ]\w{1,9}[-./, ]+\d{4}\b")


def refuse_newest_first(data: Any, request: Request) -> None:
    """Refuse a table whose times run backwards within its sequences, unless another column's run forwards."""
    columns = _candidates(data, request) if request.responses else {}
    backwards = []
    for name in (name for name in columns if name not in request.sequence):
        with suppress(TypeError, ValueError, LookupError):  # a column that no model reads may hold anything
            if (times := _as_times(name, _head(columns[name]))) is None:
                continue
            if times.is_monotonic_increasing and not request.sequence and times.iloc[0] < times.iloc[-1]:
                return
            keys = [_head(columns[key] if key in columns else data[key]) for key in request.sequence]
            before = times.groupby(keys, sort=False).shift() if keys else times.shift()
            back, forward = (times < before).sum(), (times > before).sum()
            if forward > 9 * back:  # nine to one, as a clock change or a new series goes the other way
                return
            if back > max(9 * forward, 1):
                backwards.append(name)
    for name in backwards:
        remedy = f"Give time={name!r} (--time) to have them sorted" if name else "Sort them with sort_index()"
        raise SojournError(
            f"The times in {repr(name) if name else 'the index'} run backwards, so the rows are newest first. "
            f"{remedy} or, if this order is meant, drop those times."
        )


def _candidates(data: Any, request: Request) -> dict[Any, Any]:
    """The index, and columns that by their type or name could hold times. Picking a column is slow."""
    columns, types = {}, {}
    if isinstance(data, pd.DataFrame | pd.Series):
        if not isinstance(data.index, pd.RangeIndex):
            columns = {name: data.index.get_level_values(k) for k, name in enumerate(data.index.names)}
        if data.ndim == 2 and data.shape[1] > len(request.responses):
            plain = zip(data.columns.tolist(), data.dtypes.tolist(), strict=True)
            types = {name: dtype.kind for name, dtype in plain if not isinstance(dtype, pd.CategoricalDtype)}
    elif isinstance(data, Mapping):
        types = {name: getattr(getattr(cells, "dtype", 0), "kind", "O") for name, cells in data.items()}
    elif hasattr(data, "get_column"):  # polars
        types = {name: "f" if dtype.is_numeric() else "O" for name, dtype in data.schema.items()}
    names = (name for name, kind in types.items() if kind in "MOU" or str(name).lower() in TIME_NAMES)
    return columns | {name: data[name] for name in names if name not in request.responses}


def _head(column: Any) -> pd.Series:
    return pd.Series(getattr(column, "array", column)[:HEAD], copy=False)


def _as_times(name: Any, cells: pd.Series) -> pd.Series | None:
    """Values that sort as the times do, if these are times."""
    if not isinstance(first := cells.iloc[0], str):
        return cells if hasattr(first, "year") or str(name).lower() in TIME_NAMES else None
    if _YEAR_LAST.match(first):
        text = pa.chunked_array([cells[:200].tolist()])  # few, as such dates are slow to read
        return pd.Series(parse_dates(str(name), text, Rows(cells.index)).wall)
    return cells if _YEAR_FIRST.match(first) else None
