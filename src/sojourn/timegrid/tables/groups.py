"""A table's rows divided into groups, each of which is to have a model of its own."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.timegrid.steps import Request
from sojourn.timegrid.tables.columns import as_labels
from sojourn.timegrid.tables.frames import column_names, gather

Label = tuple[Any, ...]  # a group's plain label in each of the columns that divide the rows


@dataclass(frozen=True)
class Grouped:
    frame: pd.DataFrame
    by: tuple[str, ...]
    rows: dict[Label, Array]  # each group's positions in the frame, with the labels sorted

    @property
    def unlabelled(self) -> int:
        """How many rows belong to no group."""
        return len(self.frame) - sum(map(len, self.rows.values()))

    def __iter__(self) -> Iterator[tuple[Label, pd.DataFrame]]:
        return ((label, self.frame.take(rows)) for label, rows in self.rows.items())


def group_columns(by: Any) -> tuple[str, ...]:
    names = tuple(by) if isinstance(by, list | tuple) else (by,)
    if not names or not all(isinstance(name, str) for name in names):
        raise SojournError(f"by must name a column, or list several, not {by!r:.60}.")
    return tuple(dict.fromkeys(names))


def grouped(data: Any, by: tuple[str, ...]) -> Grouped:
    frame = _as_frame(data)
    columns = [as_labels(raw) for raw in gather(frame, Request({}, sequence=by)).columns.values()]
    codes = np.array([column.codes for column in columns])
    order = np.lexsort(codes[::-1])  # stable, so each group's rows keep their order
    order = order[codes.min(axis=0)[order] >= 0]
    if not len(order):
        raise SojournError(f"No row has a label in {' and '.join(map(repr, by))}, so there are no groups.")
    starts = np.flatnonzero(np.diff(codes[:, order], prepend=-1).any(axis=0))
    labels = zip(*(column[order[starts]].tolist() for column in columns), strict=True)
    return Grouped(frame, by, dict(zip(labels, np.split(order, starts[1:]), strict=True)))


def _as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame | pd.Series):
        return data if data.ndim == 2 else data.to_frame()
    if not len(names := column_names(data)):
        raise SojournError(
            f"Groups are told apart by a column, so the data must be one table with named columns, not "
            f"{type(data).__name__}. Join several with pandas.concat."
        )
    table = gather(data, Request(dict.fromkeys(names, "either")))
    columns = {name: getattr(raw, "array", raw) for name, raw in table.columns.items()}
    return pd.DataFrame(columns, table.rows.labels)


def users_label(label: Label) -> Any:
    """A tuple only if several columns divide the rows."""
    return label[0] if len(label) == 1 else label


def spelt_label(label: Label) -> str:
    return repr(users_label(label))
