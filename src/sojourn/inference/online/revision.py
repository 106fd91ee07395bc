"""A step that a second row may change: in a log of changes, or where the model settles duplicates."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sojourn.errors import SojournError
from sojourn.inference.online.cells import Cells, Row
from sojourn.inference.online.clock import Time
from sojourn.inference.online.filter import Filter
from sojourn.timegrid.gridding.merging import merge
from sojourn.timegrid.rows import Rows

_MOST_ROWS = 100  # of one step, so that a clock that stands still takes no more memory


class Revision(NamedTuple):
    """What it takes to filter the last step again."""

    before: Filter
    time: Time
    steps: int
    stamp: float | None  # the ticks of the latest row, if they are known
    rows: list[Row]

    def with_row(self, row: Row, stamp: float) -> "Revision | None":
        """None if the row is to be skipped, as one that is replayed."""
        spec = self.before.model.spec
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
            cells = self.before.model.cells
            return cells.read({name: self._merged(cells, name) for name in cells.names}, [])
        except SojournError:
            return None

    def _merged(self, cells: Cells, name: str) -> Any:
        values, count = [row.get(name) for row in self.rows], len(self.rows)
        column = cells.column(name, values) if name in cells.labels else np.array(values, float)
        rows = Rows(pd.RangeIndex(count))
        return merge(name, column, cells.spec.request, np.zeros(count, int), False, rows)[0]
