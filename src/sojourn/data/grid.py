"""From the user's data to whole sequences of equal steps."""

from dataclasses import replace
from functools import reduce
from typing import cast

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.data.columns import convert, refuse_missing_code
from sojourn.data.frames import Table, gather
from sojourn.data.order import refuse_newest_first
from sojourn.data.rows import NOTES, REAL_VALUES
from sojourn.data.stamps import read_stamps
from sojourn.data.steps import Kind, Request, Steps
from sojourn.data.timeline import put_on_grid
from sojourn.errors import SojournError


def arrange(data: object, request: Request) -> Steps:
    """Check and convert the requested columns, gather each sequence's rows, and put them on the time grid."""
    if request.time is None and (request.step is not None or request.timezone is not None):
        raise SojournError("A step or a timezone needs a column of times. Name it with time= (--time).")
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
    order = None
    if request.sequence:
        order, ends = _sequences(steps, request.sequence, table)
        steps = replace(steps if order is None else steps.take(order), ends=ends)
    if request.time is None:
        refuse_newest_first(parts[0], request)
        return steps
    stamps = read_stamps(table.columns[request.time], request, rows)
    return put_on_grid(steps, stamps.take(order), request, rows.take(order))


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
