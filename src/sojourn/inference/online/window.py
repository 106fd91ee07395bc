"""A sequence's latest rows, which another model can filter again."""

import base64
import copy
import math
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.inference.online.cells import Cells, Row

_BLOCK = 100  # rows beyond the lags; a chain that mixes has forgotten what came before


class Window:
    """One or two blocks of rows. The older is dropped as a third begins.

    Rows lie end to end, as a dict for each would take ten times the memory.
    """

    __slots__ = ("_cells", "_labels", "_layout", "_numbers", "anchors", "block")

    def __init__(self, cells: Cells) -> None:
        self._cells, self.block = cells, _BLOCK + cells.reach
        self._numbers = bytearray()
        # A row's wall time, its steps from the last, and its numbers.
        self._layout = f"<{len(cells.numbers) + 2}d"
        self._labels: list[Any] = []
        # The state probabilities at each block's first row; None where the sequence began.
        self.anchors: tuple[list[float] | None, ...] = (None,)

    def add(self, row: Row, time: float, steps: int, probabilities: Array) -> None:
        cells = self._cells
        numbers = struct.pack(self._layout, time, steps, *[row.get(name, math.nan) for name in cells.numbers])
        if self._numbers and not len(self._numbers) % (size := self.block * len(numbers)):
            self._numbers = self._numbers[-size:]
            self._labels = self._labels[-self.block * len(cells.labels) :]
            self.anchors = self.anchors[-1], probabilities.tolist()
        self._numbers += numbers
        if cells.labels:
            self._labels += map(row.get, cells.labels)

    def fill(self, times: Array, steps: Array, numbers: list[Array], labels: list[list[Any]]) -> None:
        """From columns."""
        self._numbers = bytearray(np.column_stack([times, steps, *numbers]).astype("<f8").tobytes())
        self._labels = [cell for row in zip(*labels, strict=True) for cell in row]

    def __iter__(self) -> Iterator[tuple[Row, float, int]]:
        """Each row with its wall time, NaN if it has none, and its steps."""
        cells, labels = self._cells, iter(self._labels)
        for time, steps, *numbers in struct.iter_unpack(self._layout, self._numbers):
            row = dict(zip(cells.numbers, numbers, strict=True))
            yield row | {name: next(labels) for name in cells.labels}, time, int(steps)

    def copy(self) -> "Window":
        twin = copy.copy(self)
        twin._numbers, twin._labels = self._numbers.copy(), self._labels.copy()
        return twin

    def saved(self) -> dict[str, Any]:
        return {
            "numbers": base64.b64encode(self._numbers).decode(),
            "labels": self._labels,
            "anchors": self.anchors,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._numbers, self._labels = bytearray(base64.b64decode(saved["numbers"])), saved["labels"]
        self.anchors = tuple(saved["anchors"])
