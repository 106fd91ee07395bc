"""Rows that run against a column of times that the model does not name."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sojourn.data.steps import Request
from sojourn.errors import SojournError

HEAD = 5000  # the rows that are looked at
TIME_NAMES = ("time", "timestamp", "date", "datetime", "year")  # under which numbers count as times
_ISO_DATE = re.compile(r"\d{4}[-/]\d\d([-/]\d\d|$)")  # such text sorts as its times do


def refuse_newest_first(data: Any, request: Request) -> None:
    """Refuse a table whose times run backwards within its sequences, unless another column's run forwards."""
    if hasattr(data, "get_column"):  # polars
        data = data.to_dict()
    if not request.responses or not isinstance(data, pd.DataFrame | pd.Series | Mapping):
        return
    names = data.keys() if not isinstance(data, pd.Series) else ()
    others = {name: data[name] for name in names if name not in (*request.responses, *request.sequence)}
    if not isinstance(data, Mapping) and not isinstance(data.index, pd.RangeIndex):
        others |= {name: data.index.get_level_values(k) for k, name in enumerate(data.index.names)}
    backwards = []
    for name, column in others.items():
        if (times := _times(name, column)) is None:
            continue
        keys = [_head(data[key] if key in data else others[key])[: len(times)] for key in request.sequence]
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


def _head(column: Any) -> pd.Series:
    return pd.Series(column[:HEAD]).reset_index(drop=True)


def _times(name: Any, column: Any) -> pd.Series | None:
    """The first rows, if they hold times."""
    if np.ndim(column) != 1 or not len(column):
        return None
    first = next(iter(column[:1]))
    is_named = str(name).lower() in TIME_NAMES and isinstance(first, int | float | np.number)
    is_text = isinstance(first, str) and _ISO_DATE.match(first)
    is_date = hasattr(first, "year") or isinstance(first, np.datetime64)
    return _head(column) if is_named or is_text or is_date else None
