"""A file's cells below its header, and what the caller wants of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sojourn.arrays import Array
from sojourn.data.columns import MISSING_NUMBERS
from sojourn.data.rows import Rows, describe_source

# What a spreadsheet shows, and exports, where a formula has no value.
ERROR_CELLS = (
    *("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!", "#FIELD!"),
    *("#BLOCKED!", "#CONNECT!", "#BUSY!", "#UNKNOWN!", "#PYTHON!", "#GETTING_DATA", "#DATA!"),
    *("#WERT!", "#BEZUG!", "#ZAHL!"),
)
NO_VALUE = frozenset((*MISSING_NUMBERS, *map(str.lower, ERROR_CELLS)))


@dataclass(frozen=True)
class Options:
    """The arguments of `read_table`."""

    required: tuple[str, ...]  # empty if every column is wanted
    optional: tuple[str, ...]
    time: str | None
    labels: tuple[str, ...]
    separator: str | None
    decimal: str | None
    day_first: bool | None
    missing: tuple[str, ...] | None
    sheet: str | int | None
    keep_empty_rows: bool
    exact_labels: bool

    @property
    def real_values(self) -> bool:
        """Whether the caller says that a value such as -999 is no code, unless `missing` lists it."""
        return "NA" in (self.missing or ())


@dataclass
class Sheet:
    """A rectangle of cells. Those of a text file or a workbook are trimmed text, null where empty."""

    file: str
    names: list[str]
    columns: list[pa.ChunkedArray]  # may be more than the names, where rows are longer than the header
    lines: Array  # each row's number in the file
    separator: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def rows(self) -> Rows:
        """The rows, for messages."""
        return Rows(pd.RangeIndex(len(self.lines)), describe_source(self.file, self.lines))

    def records(self, start: int, stop: int) -> list[list[str]]:
        """Some rows, as lists of text."""
        columns = [column[start:stop].fill_null("").to_pylist() for column in self.columns]
        return [list(record) for record in zip(*columns, strict=True)]

    def keep(self, kept: Array) -> None:
        """Drop the other rows."""
        if not kept.all():
            self.columns = [column.filter(pa.array(kept)) for column in self.columns]
            self.lines = self.lines[kept]


def columns_of(records: Sequence[Sequence[str]], width: int) -> list[pa.ChunkedArray]:
    """Rows of any length as `width` columns of text."""
    return [
        pa.chunked_array(
            [[(record[place] or None) if place < len(record) else None for record in records]], pa.string()
        )
        for place in range(width)
    ]


def trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text without the spaces round it, also those that do not show; null if there is nothing else."""
    return pa.chunked_array(map(_trimmed, column.chunks), column.type)


def _trimmed(chunk: pa.Array) -> pa.Array:
    text = pc.utf8_trim(chunk, " \t\r\n\0\x1a\xa0\u2009\u200b\u202f\ufeff")
    if text.equals(chunk):
        return chunk  # so that a large clean file is held once
    return pc.if_else(pc.and_(pc.equal(text, ""), pc.not_equal(chunk, "")), None, text)


def where(condition: pa.ChunkedArray) -> Array:
    """A condition as a mask, false at empty cells."""
    return np.asarray(condition.fill_null(False), bool)
