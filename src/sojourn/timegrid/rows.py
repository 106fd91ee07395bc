"""Naming a row as its owner knows it: by its index, or by its place in the file that it came from."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd

from sojourn.arrays import Array

# Keys in a frame's `attrs`: its place in a file; what reading skipped, a line each; that -999 is no code.
SOURCE, NOTES, REAL_VALUES = "sojourn.source", "sojourn.notes", "sojourn.real_values"
LIST_LEVELS = ["sequence", "row"]  # of the index of a list of sequences


def counted(count: float | np.integer, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def describe_source(file: str, lines: Array) -> str:
    """Each row's line in a file, as one string, because pandas copies `attrs` in every operation."""
    shifts = lines - np.arange(len(lines))
    starts = np.flatnonzero(np.diff(shifts, prepend=-1))
    return json.dumps([file, len(lines), starts.tolist(), shifts[starts].tolist()])


class Rows(NamedTuple):
    """The rows of a table, for messages."""

    labels: pd.Index
    source: str | None = None  # from `describe_source`

    def name(self, position: int | np.integer) -> str:
        """Words such as "row 17"."""
        label = self.labels[position]
        if list(self.labels.names) == LIST_LEVELS:
            return f"row {label[1]} of sequence {label[0]}"
        if self.source is not None and self.labels.dtype.kind == "i":
            file, count, starts, shifts = json.loads(self.source)
            # A frame that was cut and numbered afresh no longer matches its file.
            renumbered = len(self.labels) != count and self.labels.equals(pd.RangeIndex(len(self.labels)))
            if not renumbered and 0 <= label < count:
                return f"row {label + shifts[np.searchsorted(starts, label, 'right') - 1]} of {file}"
        return f"row {label}"

    def take(self, order: Array) -> "Rows":
        """The same rows in another order."""
        return Rows(self.labels[order], self.source)
