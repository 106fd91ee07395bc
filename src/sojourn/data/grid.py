"""From the user's data to whole sequences of equal steps."""

from dataclasses import replace
from functools import reduce
from typing import Any, cast

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.data.columns import convert, refuse_missing_code
from sojourn.data.dates import as_text, dates_repeat, has_times, joined, time_of_day_beside
from sojourn.data.frames import Table, gather, has_column
from sojourn.data.order import HEAD, possible_times, refuse_newest_first
from sojourn.data.rows import NOTES, REAL_VALUES, Rows
from sojourn.data.stamps import Stamps, read_stamps
from sojourn.data.steps import Kind, Request, Steps
from sojourn.data.timeline import in_time_order, put_on_grid
from sojourn.errors import SojournError


def arrange(data: Any, request: Request) -> Steps:
    """Check and convert the requested columns, gather each sequence's rows, and put them on the time grid."""
    if request.time is not None:
        return put_on_grid(*timed_rows(data, request), request)
    if request.step is not None or request.timezone is not None or request.duplicates:
        raise SojournError("step, timezone and duplicates need the column of times, in time= (--time).")
    steps, table = _by_sequence(data, request)
    refuse_newest_first(data if table.lengths is None else data[0], request)
    return steps


def timed_rows(data: Any, request: Request) -> tuple[Steps, Stamps, Rows]:
    """A step for each distinct time of each sequence, in order, with its stamp and its row."""
    steps, table = _by_sequence(data, request)
    raw, name = table.columns[str(request.time)], request.time_of_day
    if not (name and has_column(data, name)) and pd.Index(raw[:HEAD]).has_duplicates:
        dates, keys = as_text(raw[:HEAD]), [steps.to_rows(steps.owners)[:HEAD]]
        others = possible_times(data if table.lengths is None else data[0], request)
        heads = {key: as_text(cells[:100]) for key, cells in others.items() if np.ndim(cells) == 1}
        if name is None and (name := time_of_day_beside(dates, heads, keys)):
            steps = steps.noting(f"Joined the dates in {request.time} to the times of day in {name}.")
        elif name and dates_repeat(dates, keys):
            raise SojournError(
                f"The dates in {request.time!r} repeat, and their times of day, {name!r}, are absent."
            )
    if name and has_column(data, name) and not has_times(as_text(raw[:100])):
        times = gather(data, Request({}, time=name)).columns[name]
        raw, steps = joined(as_text(raw), as_text(times)).to_pandas(), replace(steps, time_of_day=name)
    order = None if steps.step_of_row is None else np.argsort(steps.step_of_row)
    stamps = read_stamps(raw, request, table.rows)
    return in_time_order(steps, stamps.take(order), request, table.rows.take(order))


def _by_sequence(data: Any, request: Request) -> tuple[Steps, Table]:
    """A step for each row, with each sequence's together."""
    table = gather(data, request)
    rows = table.rows
    kinds: dict[str, Kind] = {**request.columns, **dict.fromkeys(request.sequence, "label")}
    columns = {name: convert(name, table.columns[name], kind, rows) for name, kind in kinds.items()}
    ends = np.array([len(rows.labels)]) if table.lengths is None else np.cumsum(table.lengths)
    parts = [data] if table.lengths is None else data
    held = (*parts, *table.columns.values())
    marks = [part.attrs for part in held if isinstance(part, pd.DataFrame | pd.Series)]
    for name in () if any(mark.get(REAL_VALUES) for mark in marks) else request.columns:
        if name not in request.real_values:
            refuse_missing_code(name, columns[name], rows)
    notes = dict.fromkeys(note for mark in marks for note in mark.get(NOTES, "").splitlines())
    steps = Steps(columns, ends, rows.labels, notes=tuple(notes), source=rows.source)
    if request.sequence:
        order, ends = _sequences(steps, request.sequence, table)
        steps = replace(steps if order is None else steps.take(order), ends=ends)
    return steps, table


def _sequences(steps: Steps, names: tuple[str, ...], table: Table) -> tuple[Array | None, Array]:
    """The order that brings each sequence's rows together, None if they are, and the sequences' ends."""
    keys = [cast(pd.Categorical, steps.columns[name]).codes for name in names]
    for name, codes in zip(names, keys, strict=True):
        if codes.min() < 0:
            raise SojournError(
                f"Column {name!r} tells the sequences apart, but is empty in "
                f"{table.rows.name(codes.argmin())}. Fill it in, or drop the row."
            )
    if table.lengths is not None:
        keys.append(steps.owners)
    is_last = np.ones(len(steps), bool)
    is_last[:-1] = reduce(np.logical_or, [key[1:] != key[:-1] for key in keys])
    ends = np.flatnonzero(is_last) + 1
    if all((key[1:] >= key[:-1]).all() for key in keys):  # sorted, so no sequence comes back
        return None, ends
    sequence_of_run = np.zeros(len(ends), np.int64)
    for key in keys:
        sequence_of_run = pd.factorize(sequence_of_run * (int(key.max()) + 1) + key[ends - 1])[0]
    if sequence_of_run[-1] == len(ends) - 1:
        return None, ends
    sequence_of_row = np.repeat(sequence_of_run, np.diff(ends, prepend=0))
    return np.argsort(sequence_of_row, kind="stable"), np.cumsum(np.bincount(sequence_of_row))
