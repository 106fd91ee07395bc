"""A step that a second row may change: in a log of changes, or where the model settles duplicates."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sojourn.errors import SojournError
from sojourn.inference.online.cells import Cells, Row
from sojourn.inference.online.clock import Time, time_from_json, time_to_json
from sojourn.inference.online.filter import Filter, FilterModel
from sojourn.timegrid.gridding.merging import merge
from sojourn.timegrid.rows import Rows

_MOST_ROWS = 100  # of one step


class Revision(NamedTuple):
    """What it takes to filter the last step again."""

    before: Filter
    time: Time
    steps: int
    stamp: float | None  # the ticks of the latest row, if they are known
    rows: list[Row]

    def with_row(self, row: Row, stamp: float) -> "Revision | None":
        """None if the row is to be skipped, as one that is replayed."""
        spec = self.before.machinery.spec
        is_later = row not in self.rows if self.stamp is None else stamp > self.stamp
        if is_later and spec.hold:
            return self._replace(stamp=stamp, rows=[row])
        if not is_later and (stamp != self.stamp or row in self.rows or not spec.duplicates):
            return None
        return self._replace(stamp=stamp, rows=[*self.rows, row]) if len(self.rows) < _MOST_ROWS else None

    def row(self) -> Row | None:
        """As a table's rows are merged; None where those would be refused."""
        if len(self.rows) == 1:
            return dict(self.rows[0])
        try:
            cells = self.before.machinery.cells
            return cells.read({name: self._merged(cells, name) for name in cells.names}, [])
        except SojournError:
            return None

    def _merged(self, cells: Cells, name: str) -> Any:
        values, count = [row.get(name) for row in self.rows], len(self.rows)
        column = cells.column(name, values) if name in cells.labels else np.array(values, float)
        return merge(
            name, column, cells.spec.request, np.zeros(count, int), False, Rows(pd.RangeIndex(count))
        )[0]

    def carried(self, machinery: FilterModel) -> "Revision":
        before = self.before.carried(machinery)
        return self._replace(before=before, time=before.clock.read(self.time))

    def saved(self) -> list[Any]:
        return [self.before.saved(), time_to_json(self.time), *self[2:]]

    @classmethod
    def restored(cls, machinery: FilterModel, saved: list[Any]) -> "Revision":
        before, time, *others = saved
        return cls(Filter(machinery).restore(before), time_from_json(time), *others)
