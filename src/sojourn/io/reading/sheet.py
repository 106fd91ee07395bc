"""A file's cells below its header, and what the caller wants of them."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sojourn.arrays import Array
from sojourn.timegrid.rows import Rows, describe_source
from sojourn.timegrid.tables.text import MISSING_NUMBERS
from sojourn.timegrid.times.dates import are_dates

ERROR_CELL = r"^#([A-Z/0]{3,}[!?]|GETTING_DATA)$"  # what a spreadsheet shows where a formula has no value
COMMENT = r"#+(\s|$)|#[A-Za-z][a-z]+\s|#(group|datatype|default)$|```"
UNCOMPUTED = "#\x01"  # stands before the address of a formula that has no stored value
WAVE, ROW = "wave", "row"  # the columns that melting adds
Records = Sequence[Sequence[str]]
_NUMERAL = re.compile(r"[-+\u2212(]?[$€£]?[.,]?\d[\d\s.,:/'\u2019+\-\u2212eETZ%$€£)]*")
_TELLING = 60  # columns, which are enough to tell a row of data from any other


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `read_table`."""

    required: tuple[str, ...]  # empty if every column is wanted
    optional: tuple[str, ...]
    times: tuple[str, ...]
    labels: tuple[str, ...]
    codes: tuple[str, ...]
    separator: str | None
    decimal: str | None
    day_first: bool | None
    missing: tuple[str, ...] | None
    sheet: str | int | None
    keep_empty_rows: bool
    exact_labels: bool
    encoding: str | None
    where: dict[str, tuple[str, ...]]
    melt: dict[str, tuple[str, ...]]
    strict: bool

    @property
    def time(self) -> str | None:
        return self.times[0] if self.times else None

    @property
    def in_header(self) -> list[str]:
        """The names that the header must have."""
        made = (*self.melt, WAVE, ROW) if self.melt else ()
        return [name for name in (*self.required, *self.where) if name not in made]

    @property
    def refuses_cells(self) -> bool:
        """Whether a faulty cell stops the reading, and not only a model that uses it."""
        return self.strict and bool(self.required)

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

    def records(self, start: int, stop: int | None) -> list[tuple[str, ...]]:
        """Some rows, as text."""
        columns = [column[start:stop].fill_null("").to_pylist() for column in self.columns]
        return list(zip(*columns, strict=True))

    def keep(self, kept: Array) -> None:
        """Drop the other rows."""
        if not kept.all():
            self.columns = [column.filter(pa.array(kept)) for column in self.columns]
            self.lines = self.lines[kept]


class CellKinds:
    """What the first columns of some rows hold.

    `is_value` marks the numbers and dates, and `is_text` the other text; a missing value is neither. `valued` marks
    the columns whose `typical` rows hold values at least as often as text.
    """

    def __init__(self, records: Records, typical: slice) -> None:
        width = min(max(map(len, records)), _TELLING)
        self.records = records
        self.cells = np.array([[*row[:width], *[""] * (width - len(row))] for row in records], object)
        cells = [cell for cell in pd.unique(self.cells.ravel()) if cell.lower() not in MISSING_NUMBERS]
        text = [cell for cell in cells if not (_NUMERAL.fullmatch(cell) or re.match(ERROR_CELL, cell))]
        values = list(filter(_NUMERAL.fullmatch, cells))
        if with_digits := [cell for cell in text if re.search(r"\d", cell)]:
            values += compress(with_digits, are_dates(pa.array(with_digits)))
        self.is_value = pd.DataFrame(self.cells, dtype=object).isin(values).to_numpy()
        self.is_text = pd.DataFrame(self.cells, dtype=object).isin(text).to_numpy() & ~self.is_value
        self.valued = self.is_value[typical].sum(axis=0) >= np.maximum(self.is_text[typical].sum(axis=0), 1)


def columns_of(records: Records, width: int) -> list[pa.ChunkedArray]:
    """Rows of any length as `width` columns of text."""
    cells = ([(row[k] or None) if k < len(row) else None for row in records] for k in range(width))
    return [pa.chunked_array([column], pa.string()) for column in cells]


def spelt(cell: Any) -> str:
    """A cell of a workbook or of JSON, as an export to text would have it."""
    if isinstance(cell, float):
        text = str(int(cell)) if cell.is_integer() and abs(cell) < 2**63 else repr(cell)
        return text + "0" if text[-4:-3] == "." else text  # 1.2340 cannot be taken for a thousand
    if isinstance(cell, datetime.datetime):  # stored as a fraction of a day, so a hair off
        return (cell + datetime.timedelta(microseconds=500)).isoformat(" ", "milliseconds")
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(cell.total_seconds(), 3), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return "" if cell is None else str(getattr(cell, "value", cell)).strip()


def trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text without the spaces round it, also those that do not show; null if there is nothing else."""
    chunks = column.chunks
    for place, chunk in enumerate(chunks):  # a clean chunk stays, so that a large file is held once
        if not chunk.equals(text := pc.utf8_trim(chunk, " \t\r\n\0\x1a\xa0\u2009\u200b\u202f\ufeff")):
            chunks[place] = pc.if_else(pc.and_(pc.equal(text, ""), pc.not_equal(chunk, "")), None, text)
    return pa.chunked_array(chunks, column.type)
