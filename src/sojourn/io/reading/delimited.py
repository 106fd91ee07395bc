"""Text with separators, as cells."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from sojourn.errors import SojournError
from sojourn.io.reading.header import HEAD_ROWS, find_header, no_header
from sojourn.io.reading.sheet import ReadOptions, Records, Sheet, columns_of, trimmed
from sojourn.timegrid.tables.text import matches

_ONE_COLUMN = "\x1f"  # a separator that no file has
# These bound the time and memory that the search for a header takes.
_HEAD_BYTES, _MOST_COLUMNS = 1 << 22, 20_000
_MOST_ROWS, _SOME_ROWS = 0.8, 0.3  # as shares, which leave room for comments, a footer and ragged rows
# A line, with the breaks in its quoted cells. A quotation mark that is never closed takes in no other line.
_ROW = re.compile(rb'(?:(?<![^,;\t\r\n])"[^"]{0,500}+"(?![^,;\t\r\n])|[^\r\n"]++|")*+(?:\r\n|\r|\n|$)')


class _Merit(NamedTuple):
    """What speaks for a separator, the weightiest first."""

    finds_names: bool  # those that were asked for
    splits_rows: bool
    fits_most_rows: bool  # they have about as many cells as the header
    is_no_space: bool
    finds_values: bool


class _Dialect(NamedTuple):
    merit: _Merit
    separator: str
    row: int  # of the header
    names: list[str]
    width: int  # of most rows below the header


def read_delimited(text: bytes, file: str, options: ReadOptions) -> Sheet:
    """The cells of UTF-8 text."""
    head = [row[0] for row in itertools.islice(_ROW.finditer(text, 0, _HEAD_BYTES), HEAD_ROWS)]
    lines = [line.decode(errors="ignore") for line in head]  # the last may be cut within a letter
    if (width := max(line.count(mark) for line in lines for mark in ",;\t") + 1) > _MOST_COLUMNS:
        raise SojournError(f"{file} has a row of {width:,} cells, and the limit is {_MOST_COLUMNS:,}.")
    try:
        dialect = _best_dialect(lines, file, options)
        body = memoryview(text)[sum(map(len, head[: dialect.row + 1])) :]
        mark = dialect.separator
        if mark == " " or re.search(f'[{re.escape(mark)}] +"', "".join(lines)):
            body, mark = _as_plain_csv(body, mark), ","
        columns = _split(body, mark, dialect.width)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise SojournError(
            f"{file} cannot be split into cells ({str(error)[:100]}). Look for a quotation mark that is never closed."
        ) from None
    numbers = np.arange(len(columns[0])) + dialect.row + 2
    sheet = Sheet(file, dialect.names, columns, numbers, dialect.separator)
    if b'"' in text:
        _refuse_open_quote(sheet, f"{dialect.separator} " in lines[dialect.row])
    for place, column in enumerate(columns):
        columns[place] = trimmed(column)
    return sheet


def _records(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    lines = map(str.strip, lines) if separator == " " else lines
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _best_dialect(lines: list[str], file: str, options: ReadOptions) -> _Dialect:
    present, found = [mark for mark in "\t;|, " if any(mark in line for line in lines)], []
    for mark in [options.separator] if options.separator else [*present, _ONE_COLUMN]:
        if dialect := _dialect(lines, mark, options):
            if all(dialect.merit):
                return dialect
            found.append(dialect)
    if not found:
        raise no_header(file)
    return max(found, key=lambda dialect: dialect.merit)


def _dialect(lines: list[str], separator: str, options: ReadOptions) -> _Dialect | None:
    """The table that a separator makes. Commas and spaces also stand inside the cells of a lone column."""
    unwrapped = (re.sub(r"[\r\n]+", " ", line[: csv.field_size_limit()].rstrip("\r\n")) for line in lines)
    records = [[cell.strip() for cell in next(_records([line], separator), [])] for line in unwrapped]
    if (header := find_header(records, options.in_header)) is None:
        return None
    names, below = header.names, [record for record in records[header.row + 1 :] if any(record)]
    if names == ["1", "2"] and not options.separator and _are_halves(below, separator):
        raise SojournError("Each row is two numbers, or one with a decimal comma. Give separator=',' or ';'.")
    is_space = separator == " "
    if is_space and names[0] == "#":  # as numpy writes a header
        names = names[1:]
    elif _have_row_names(below, len(names), separator, lines[header.row : header.row + 2]):
        names = ["", *names]
    widths = np.array([len(record) for record in below] or [len(names)])
    fewest = len(names) if is_space else min(len(names), 2)  # empty cells at the end may be left out
    fitting = float(np.mean((widths >= fewest) & (widths <= len(names) + 1)))
    splits = len(names) > 1 and fitting > (_MOST_ROWS if is_space else _SOME_ROWS)
    if separator not in (_ONE_COLUMN, options.separator) and not (splits if is_space else len(names) > 1):
        return None
    finds_names = header.is_named or not options.in_header
    merit = _Merit(finds_names, splits, fitting > _MOST_ROWS, not is_space, header.has_values)
    return _Dialect(merit, separator, header.row, names, max(len(names), int(np.bincount(widths).argmax())))


def _are_halves(records: Records, separator: str) -> bool:
    """Whether each could be one number that was split at its decimal comma."""
    return separator == "," and all(re.fullmatch(r"-?\d+,\d+", ",".join(record)) for record in records)


def _have_row_names(records: Records, named: int, separator: str, lines: list[str]) -> bool:
    """R's write.table gives the first column no name, and quotes or numbers its cells.

    A decimal comma in a file of commas also makes one cell more than there are names.
    """
    firsts = [record[0] for record in records if len(record) == named + 1 and record[-1]]
    if len(set(firsts)) <= _MOST_ROWS * len(records):
        return False
    if all(line.startswith('"') for line in lines):
        return True
    if _are_halves([record[-2:] for record in records], separator):
        return named <= 1 and firsts[:5] == list("12345")
    return firsts[:3] == list("123")


def _split(body: memoryview, separator: str, width: int) -> list[pa.ChunkedArray]:
    """Arrow splits the rows of the usual width; the few others are put back in their places.

    All that those hold beyond `width` is joined in one more column.
    """
    if not len(body):
        return columns_of([], width)
    odd: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[row.number - 1] = row.text
        return "skip"

    names = [str(place) for place in range(width)]
    reading = pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_HEAD_BYTES)
    parsing = pyarrow.csv.ParseOptions(delimiter=separator, invalid_row_handler=set_aside)
    parsing.newlines_in_values, parsing.ignore_empty_lines = True, False
    types = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), null_values=[""])
    types.strings_can_be_null, types.quoted_strings_can_be_null = True, False
    table = pyarrow.csv.read_csv(pa.BufferReader(pa.py_buffer(body)), reading, parsing, types)
    if not odd:
        return table.columns
    rows = (next(_records(io.StringIO(line, newline=""), separator), []) for line in odd.values())
    extra = columns_of([[*row[:width], "".join(row[width:])] for row in rows], width + 1)
    usual = [*table.columns, pa.chunked_array([pa.nulls(len(table), pa.string())])]
    places = np.array(list(odd)) - np.arange(len(odd))
    order = np.insert(np.arange(len(table)), places, len(table) + np.arange(len(odd)))
    return [pa.chunked_array(a.chunks + b.chunks).take(order) for a, b in zip(usual, extra, strict=True)]


def _as_plain_csv(body: memoryview, separator: str) -> memoryview:
    """Without the spaces between cells or before a quotation mark, which Arrow does not skip."""
    lines, text = io.TextIOWrapper(io.BytesIO(body), "utf-8", newline=""), io.StringIO()
    csv.writer(text).writerows(_records(lines, separator))
    return memoryview(text.getvalue().encode())


def _refuse_open_quote(sheet: Sheet, spaced: bool) -> None:
    """An open quotation mark would swallow the rows below it into one cell. Prose has spaces after its commas."""
    mark = re.escape(sheet.separator or "")
    cell = rf"([^\r\n{mark}{'' if spaced else ' '}][^\r\n{mark}]*)?"
    whole_row = rf"[\r\n]({cell}{mark}){{{min(len(sheet.names) - 1, 20)}}}{cell}({mark}.*)?[\r\n]"
    for column in sheet.columns:
        if (swallowed := matches(column, whole_row)).any():
            raise SojournError(
                f"A quotation mark opens in {sheet.rows.name(swallowed.argmax())} and takes in the rows "
                "below. Close it, or remove it."
            )
