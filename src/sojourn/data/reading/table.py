"""Reading a table from a file of any supported kind."""

import importlib
import os
import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import IO, Any

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa

from sojourn.data.escaping import unescaped
from sojourn.data.files import PathLike, expanded
from sojourn.data.frames import from_arrow
from sojourn.data.order import TIME_NAMES
from sojourn.data.reading import header
from sojourn.data.reading.cells import read_column, read_times
from sojourn.data.reading.delimited import read_delimited
from sojourn.data.reading.margins import keep_data
from sojourn.data.reading.sheet import Options, Sheet, trimmed, where
from sojourn.data.reading.workbook import read_workbook
from sojourn.data.rows import NOTES, REAL_VALUES, SOURCE
from sojourn.errors import SojournError

ANY_TIMES = "\0"  # among `optional`, asks for the first rows of any other column of times
Names = str | Iterable[str]


def read_table(
    source: PathLike | IO[Any],
    columns: Names | None = None,
    *,
    time: str | None = None,
    labels: Names = (),
    optional: Names = (),
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    missing: Names | float | None = None,
    sheet: str | int | None = None,
    keep_empty_rows: bool = False,
    exact_labels: bool = False,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read CSV or other delimited text, a workbook or Parquet, with numbers and times parsed.

    Args:
        source: A path, an open file, or "-" for standard input.
        columns: The columns to read, in any letter case. The row that names them is the header.
        time: A column that must hold times. Others that spell dates are parsed too.
        labels: Columns of categories or ids, returned as categoricals. Text may stand beside numbers.
        optional: Columns to read if the file has them.
        separator: The character between cells, or "tab" or "space".
        decimal: "." or ",", for a file that does not settle it.
        day_first: Whether 01/02/2024 is in February, for a file that does not settle it.
        missing: More spellings of a missing value. Among labels, only these and an empty cell are then missing.
            With "NA" among them, a lone value such as -999 or 9999 is taken as real.
        sheet: A workbook's sheet, by name or by number from 1.
        keep_empty_rows: Take an empty row as a step without values.
        exact_labels: Take labels that differ only in letter case as different categories.
        encoding: Of text that is not UTF-8, UTF-16 or Western Windows text.
    """
    required = _names(columns)
    if required and time is not None:
        required = tuple(dict.fromkeys((*required, time)))
    if decimal not in (None, ".", ","):
        raise SojournError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    options = Options(
        required=tuple(name for name in required if name not in _names(optional)),
        optional=_names(optional) + _names(time),
        time=time,
        labels=_names(labels),
        separator=checked_separator(separator),
        decimal=decimal,
        day_first=None if day_first is None else bool(day_first),
        missing=None if missing is None else _names(missing),
        sheet=sheet,
        keep_empty_rows=keep_empty_rows,
        exact_labels=exact_labels,
    )
    frame = _frame(_cells(source, options, encoding), options)
    pa.default_memory_pool().release_unused()  # the text's memory is better spent on the fit
    return frame


def _names(names: Any) -> tuple[str, ...]:
    if names is None:
        return ()
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return tuple(dict.fromkeys(map(str, names))) if several else (str(names),)


def checked_separator(separator: str | None) -> str | None:
    """The character that the option stands for."""
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
    if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0' or mark.isalnum()):
        raise SojournError(
            f"The separator must be one character such as ';', or 'tab' or 'space', not {mark!r}."
        )
    return mark


def _cells(source: Any, options: Options, encoding: str | None) -> Sheet:
    file, content = _load(source)
    if content.startswith(b"PAR1"):
        return _read_parquet(content, file, options)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        sheet = read_workbook(content, file, options)
    else:
        content = _as_utf8(content, file, encoding)
        sheet = read_delimited(content, file, options)
    keep_data(sheet, options.keep_empty_rows)
    return sheet


def _load(source: Any) -> tuple[str, bytes]:
    """A name for messages, and the content."""
    file = "the file"
    if isinstance(source, str) and source == "-":
        file, source = "standard input", getattr(sys.stdin, "buffer", sys.stdin)
    try:
        if hasattr(source, "read"):
            content = source.read()
        elif isinstance(source, str | os.PathLike):
            file = os.fspath(source)
            path = expanded(source)
            with path.open("rb") as opened:
                codec = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}.get(path.suffix)
                content = (pa.CompressedInputStream(opened, codec) if codec else opened).read()
            file = path.name
        else:
            raise SojournError(f"read_table takes a path or an open file, not {type(source).__name__}.")
    except OSError as error:
        raise SojournError(f"Cannot read {file}: {error.strerror or error}.") from None
    if not content or content.isspace():
        raise SojournError(f"There is nothing in {file}.")
    return file, content.encode() if isinstance(content, str) else content


def _as_utf8(content: bytes, file: str, encoding: str | None) -> bytes:
    encodings = [encoding] if encoding else ["utf_8", "utf_16", "cp1252"]
    # The first encoding that decodes wins. A test of how much the text looks like prose would misjudge tables.
    text = charset_normalizer.from_bytes(content, steps=1, chunk_size=1, cp_isolation=encodings).best()
    if text is None:
        raise SojournError(
            f"Cannot read {file} as a workbook, Parquet, or text in {' or '.join(encodings)}. Save it as CSV in UTF-8, "
            "or name its encoding with encoding= (--encoding)."
        )
    return str(text).encode()


def _read_parquet(content: bytes, file: str, options: Options) -> Sheet:
    parquet = importlib.import_module("pyarrow.parquet")
    try:
        opened = parquet.ParquetFile(pa.BufferReader(content))
        names = [name for name in opened.schema_arrow.names if not name.startswith("__index_level_")]
        places = header.choose(names, options.required, options.optional, file).values()
        wanted = [names[place] for place in places]
        if ANY_TIMES in options.optional:
            fields = (field for field in opened.schema_arrow if field.name in names)
            wanted += [f.name for f in fields if pa.types.is_temporal(f.type) or f.name.lower() in TIME_NAMES]
        table = opened.read(list(dict.fromkeys(wanted)))
    except (pa.ArrowException, OSError) as error:
        raise SojournError(
            f"{file} is a damaged Parquet file ({str(error)[:100]}). Export it again."
        ) from None
    if not table.schema.pandas_metadata:  # only pandas stores categories in an order that someone chose
        table = pa.table([_sorted_categories(c) for c in table.columns], table.column_names)
    return Sheet(file, table.column_names, list(map(_plain_type, table.columns)), np.arange(len(table)) + 1)


def _sorted_categories(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pa.chunked_array([from_arrow(column)]) if pa.types.is_dictionary(column.type) else column


def _plain_type(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type in (pa.string(), pa.large_string(), pa.string_view()):
        return trimmed(column.cast(pa.string()))
    return column.cast(pa.float64()) if pa.types.is_decimal(column.type) else column


def _frame(sheet: Sheet, options: Options) -> pd.DataFrame:
    places = header.choose(list(map(unescaped, sheet.names)), options.required, options.optional, sheet.file)
    if options.time in places and sheet.columns[places[options.time]].null_count:
        # Such as the rows of a remark beside the table that runs on below it.
        sheet.keep(np.any([where(sheet.columns[place].is_valid()) for place in places.values()], axis=0))
    if not len(sheet.lines):
        raise SojournError(f"There are no rows of data below the header of {sheet.file}.")
    names = list(places)
    labelled = (header.locate(name, names, sheet.file) for name in options.labels)
    options = replace(options, labels=tuple(names[place] for place in labelled if place is not None))
    columns = {
        name: read_column(name, sheet.columns[place], sheet, options) for name, place in places.items()
    }
    for place, name in enumerate(sheet.names if ANY_TIMES in options.optional else ()):
        unused = place not in places.values() and name not in columns
        if unused and (times := read_times(name, sheet.columns[place], sheet, options)) is not None:
            columns[name] = times
    frame = pd.DataFrame(columns, copy=True)  # Arrow's own memory is read-only
    if options.real_values:
        frame.attrs[REAL_VALUES] = True
    frame.attrs[SOURCE] = sheet.rows.source
    if sheet.notes:
        frame.attrs[NOTES] = "\n".join(sheet.notes)
    return frame
