"""From the user's data to whole sequences of equal steps."""

from dataclasses import replace
from functools import reduce
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from sojourn.arrays import Array
from sojourn.data.clock import DAY
from sojourn.data.columns import convert, refuse_missing_code
from sojourn.data.dates import repeat, time_of_day_beside
from sojourn.data.frames import Table, gather, has_column
from sojourn.data.order import possible_times, refuse_newest_first
from sojourn.data.rows import NOTES, REAL_VALUES, Rows
from sojourn.data.stamps import Stamps, read_stamps, with_times_of_day
from sojourn.data.steps import Kind, Request, Steps
from sojourn.data.timeline import in_time_order, put_on_grid
from sojourn.errors import SojournError


def arrange(data: object, request: Request) -> Steps:
    """Check and convert the requested columns, gather each sequence's rows, and put them on the time grid."""
    if request.time is not None:
        return put_on_grid(*timed_rows(data, request), request)
    if request.step is not None or request.timezone is not None or request.duplicates:
        raise SojournError(
            "step, timezone and duplicates need a column of times. Name it with time= (--time)."
        )
    steps, table = _by_sequence(data, request)
    refuse_newest_first(_first_table(data, table), request)
    return steps


def timed_rows(data: object, request: Request) -> tuple[Steps, Stamps, Rows]:
    """A step for each distinct time of each sequence, in order, with its stamp and its row."""
    steps, table = _by_sequence(data, request)
    order = None if steps.step_of_row is None else np.argsort(steps.step_of_row)
    name, raw = request.time_of_day, table.columns[str(request.time)]
    stamps = read_stamps(raw, request, table.rows)
    if stamps.dated and not any(
        (part.wall[~part.missing] % DAY).any() for part in (stamps.take(slice(99)), stamps)
    ):
        keys = [steps.to_rows(steps.owners)] * (len(steps.ends) > 1)
        others = {} if name else _as_text(possible_times(_first_table(data, table), request))
        if found := others and time_of_day_beside(pa.array(stamps.ticks), others, keys):
            steps = steps.noting(f"Joined the dates in {request.time} to the times of day in {found}.")
        # Without that column, dates that do not repeat can still be whole stamps, as a simulation's are.
        if name := found or ((has_column(data, str(name)) or repeat([stamps.ticks, *keys])) and name):
            times = gather(data, Request({}, time=name)).columns[name]
            stamps, steps = (
                with_times_of_day(stamps, name, times, table.rows),
                replace(steps, time_of_day=name),
            )
    return in_time_order(steps, stamps.take(order), request, table.rows.take(order))


def _as_text(columns: dict[Any, Any]) -> dict[Any, pa.Array]:
    """The first cells of each, with timedeltas as times of day."""
    heads = {name: cells[:100] for name, cells in columns.items() if np.ndim(cells) == 1}
    return {
        name: pa.array([str(cell).removeprefix("0 days ") for cell in pd.Series(cells)])
        for name, cells in heads.items()
    }


def _first_table(data: Any, table: Table) -> Any:
    return data if table.lengths is None else data[0]


def _by_sequence(data: object, request: Request) -> tuple[Steps, Table]:
    """A step for each row, with each sequence's together."""
    table = gather(data, request)
    rows = table.rows
    kinds: dict[str, Kind] = {**request.columns, **dict.fromkeys(request.sequence, "label")}
    columns = {name: convert(name, table.columns[name], kind, rows) for name, kind in kinds.items()}
    ends = np.array([len(rows.labels)]) if table.lengths is None else np.cumsum(table.lengths)
    parts = [data] if table.lengths is None else cast(list[object], data)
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
