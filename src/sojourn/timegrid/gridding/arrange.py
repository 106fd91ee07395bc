"""From the user's data to whole sequences of equal steps."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from sojourn.errors import SojournError
from sojourn.timegrid.gridding.order import HEAD, possible_times, refuse_newest_first
from sojourn.timegrid.gridding.timeline import in_time_order, put_on_grid
from sojourn.timegrid.rows import NOTES, REAL_VALUES, Rows
from sojourn.timegrid.steps import Kind, Request, Steps
from sojourn.timegrid.tables.columns import as_numbers, convert, is_mostly_text, refuse_missing_code
from sojourn.timegrid.tables.frames import Raw, RawTable, gather, has_column
from sojourn.timegrid.tables.text import as_text
from sojourn.timegrid.times.clock import to_ticks
from sojourn.timegrid.times.dates import dates_repeat, joined, parse_dates, time_of_day_among
from sojourn.timegrid.times.digits import from_numbers
from sojourn.timegrid.times.stamps import Stamps

_PANDAS = pd.DataFrame, pd.Series


def arrange(data: Any, request: Request) -> Steps:
    """Check and convert the requested columns, gather each sequence's rows, and put them on the time grid."""
    if request.time is not None:
        return put_on_grid(*timed_rows(data, request), request)
    if request.step is not None or request.timezone is not None or request.duplicates:
        raise SojournError("step, timezone and duplicates need the column of times, in time= (--time).")
    steps, table = _by_sequence(data, request)
    refuse_newest_first(table.parts[0], request)
    return steps


def timed_rows(data: Any, request: Request) -> tuple[Steps, Stamps]:
    """A step for each distinct time of each sequence, in order, and those times."""
    steps, table = _by_sequence(data, request)
    raw, name = table.columns[str(request.time)], request.time_of_day
    if name and not has_column(data, name):
        if _has_repeats(raw) and dates_repeat(raw[:HEAD], steps.to_rows(steps.owners)[:HEAD]):
            raise SojournError(f"The dates in {request.time!r} repeat, so they need their times, {name!r}.")
        name = None
    elif name is None and _has_repeats(raw):
        others = possible_times(table.parts[0], request)
        found = time_of_day_among({key: cells for key, cells in others.items() if np.ndim(cells) == 1})
        if found and dates_repeat(raw[:HEAD], steps.to_rows(steps.owners)[:HEAD]):
            name = found
            steps = steps.noting(f"Joined the dates in {request.time} to the times of day in {name}.")
    if name and (whole := joined(raw, gather(data, Request({}, time=name)).columns[name])) is not None:
        raw, steps = whole.to_pandas(), replace(steps, time_of_day=name)
    stamps = replace(read_stamps(raw, request, table.rows), ends=steps.ends)
    if steps.step_of_row is not None:
        stamps = stamps.take(np.argsort(steps.step_of_row), steps.ends)
    return in_time_order(steps, stamps, request)


def _has_repeats(raw: Raw) -> bool:
    """A quick test, which spares most tables the look at their other columns."""
    cells = getattr(raw, "array", raw)[:HEAD]
    return len(pd.unique(cells)) < len(cells)


def read_stamps(raw: Raw, request: Request, rows: Rows) -> Stamps:
    """A time column of any type, with `NO_DATE` or NaN for an empty cell."""
    name, raw = str(request.time), pd.Series(raw).infer_objects() if raw.dtype == object else raw
    if isinstance(raw.dtype, pd.PeriodDtype):
        raw = pd.PeriodIndex(raw).to_timestamp()
    if raw.dtype.kind in "mM":
        index = pd.Index(raw, copy=False)
        return Stamps(to_ticks(index), rows, getattr(index, "tz", None))
    if raw.dtype.kind not in "fiu" and is_mostly_text(pd.Series(raw).dropna().iloc[:20].astype(str)):
        return parse_dates(name, as_text(raw), rows)
    return from_numbers(name, as_numbers(name, raw, rows), request, rows)


def _by_sequence(data: Any, request: Request) -> tuple[Steps, RawTable]:
    """A step for each row, with each sequence's together."""
    table = gather(data, request)
    rows = table.rows
    kinds: dict[str, Kind] = {**request.columns, **dict.fromkeys(request.sequence, "label")}
    columns = {name: convert(name, table.columns[name], kind, rows) for name, kind in kinds.items()}
    ends = np.array([len(rows.labels)]) if table.lengths is None else np.cumsum(table.lengths)
    held = (*table.parts, *table.columns.values())
    marks = [part.attrs for part in held if isinstance(part, _PANDAS) and part.attrs]
    for name in () if marks and any(mark.get(REAL_VALUES) for mark in marks) else request.columns:
        if name not in request.real_values:
            refuse_missing_code(name, columns[name], rows)
    notes = {note: None for mark in marks for note in mark.get(NOTES, "").splitlines()}
    steps = Steps(columns, ends, rows.labels, notes=tuple(notes), source=rows.source)
    return _gathered(steps, request.sequence, table) if request.sequence else steps, table


def _gathered(steps: Steps, names: tuple[str, ...], table: RawTable) -> Steps:
    """With the rows of each sequence that these columns tell apart brought together."""
    keys = [cast(pd.Categorical, steps.columns[name]).codes for name in names]
    for name, codes in zip(names, keys, strict=True):
        if codes.min() < 0:
            problem = f"tells the sequences apart, but is empty in {table.rows.name(codes.argmin())}"
            raise SojournError(f"Column {name!r} {problem}. Fill it in, or drop the row.")
    if table.lengths is not None:
        keys.append(steps.owners)
    ends = np.flatnonzero(np.append(np.any([key[1:] != key[:-1] for key in keys], axis=0), True)) + 1
    if all((key[1:] >= key[:-1]).all() for key in keys):  # sorted, so no sequence comes back
        return replace(steps, ends=ends)
    runs = np.zeros(len(ends), np.int64)
    for key in keys:
        runs = pd.factorize(runs * (int(key.max()) + 1) + key[ends - 1])[0]
    owners = np.repeat(runs, np.diff(ends, prepend=0))
    steps = steps if runs[-1] == len(ends) - 1 else steps.take(np.argsort(owners, kind="stable"))
    return replace(steps, ends=np.cumsum(np.bincount(owners)))
