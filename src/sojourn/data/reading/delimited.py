"""Text with separators, as cells."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sojourn.arrays import Array
from sojourn.data.reading import header
from sojourn.data.reading.sheet import Options, Sheet, columns_of, trimmed, where
from sojourn.errors import SojournError

_ONE_COLUMN = "\x1f"  # a separator that no file has
_SEPARATORS = (_ONE_COLUMN, "\t", ";", "|", ",", " ")
_HEAD_BYTES = 1 << 22


class _Layout(NamedTuple):
    separator: str
    row: int  # of the header
    names: list[str]
    width: int  # of most rows below it
    agreement: float  # the share of those rows that are about as wide as the header


def read_delimited(text: bytes, file: str, options: Options) -> Sheet:
    """The cells of UTF-8 text."""
    _refuse_zeros(text, file)
    head = _join_wrapped(text[:_HEAD_BYTES].splitlines(keepends=True)[: header.HEAD_ROWS])
    lines = [line.decode(errors="ignore") for line in head]  # the last may be cut within a letter
    _refuse_width(max((line.count(mark) for line in lines for mark in ",;\t"), default=0) + 1, file)
    try:
        layout = _find_layout(lines, file, options)
        body = memoryview(text)[sum(map(len, head[: layout.row + 1])) :]
        before_quote = any(f'{layout.separator} "' in line.replace("  ", " ") for line in lines)
        padded = layout.separator == " " or before_quote
        columns = _split_slowly(body, layout) if padded else _split(body, layout)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise SojournError(
            f"{file} cannot be split into cells ({str(error)[:100]}). Look for a quotation mark that is never closed."
        ) from None
    numbers = np.arange(len(columns[0])) + layout.row + 2
    sheet = Sheet(file, layout.names, columns, numbers, layout.separator)
    if b'"' in text:
        _refuse_open_quote(sheet)
    for place, column in enumerate(columns):
        columns[place] = trimmed(column)
    if _has_row_names(sheet, layout, lines):
        sheet.names = ["", *layout.names]
    return sheet


def _join_wrapped(lines: list[bytes]) -> list[bytes]:
    """One entry for a row whose quoted cells hold a few line breaks, as a spreadsheet's header may."""
    rows = []
    start = 0
    while start < len(lines):
        quotes = itertools.accumulate(line.count(b'"') for line in lines[start : start + 10])
        wrapped = re.search(rb'(^|[,;\t])"[^"]*$', lines[start])
        taken = next((count for count, total in enumerate(quotes, 1) if total % 2 == 0), 1) if wrapped else 1
        rows.append(b"".join(lines[start : start + taken]))
        start += taken
    return rows


def _refuse_zeros(text: bytes, file: str) -> None:
    """A logger may pad a file with zero bytes, but no table has them all through its first row."""
    if text[:100].strip(b"\0").count(b"\0") > 4:
        raise SojournError(
            f"{file} is full of zero bytes. If it is UTF-16 without a byte-order mark, name its encoding with "
            'encoding="utf-16-le" (--encoding utf-16-le), or else save it as CSV in UTF-8.'
        )


def _refuse_width(width: int, file: str) -> None:
    if width > header.MOST_COLUMNS:
        raise SojournError(
            f"{file} has a row of {width:,} cells, and the limit is {header.MOST_COLUMNS:,}. "
            "Give each step a row of its own."
        )


def _records(lines: Iterable[str], separator: str) -> Iterable[list[str]]:
    if separator == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _each_line(lines: list[str], separator: str) -> list[list[str]]:
    """A record for each line, so that an open quotation mark in a title spoils no other."""
    unwrapped = (re.sub(r"[\r\n]+", " ", line[: csv.field_size_limit()].rstrip("\r\n")) for line in lines)
    records = [next(iter(_records([line], separator)), []) for line in unwrapped]
    return [[cell.strip() for cell in record] for record in records]


def _find_layout(lines: list[str], file: str, options: Options) -> _Layout:
    separators = [options.separator] if options.separator else _SEPARATORS
    head = "".join(lines)
    splits = {mark: _each_line(lines, mark) for mark in separators if mark in head or mark == separators[0]}
    finders: list[Callable[[header.Records], int | None]] = [header.guess]
    if options.required:
        finders.insert(0, partial(header.naming, names=options.required))
    for find in finders:
        layouts = [_layout(records, find(records), mark) for mark, records in splits.items()]
        sound = [layout for layout in layouts if layout and (options.separator or _plausible(layout, lines))]
        if sound:
            return max(sound, key=_merit)
    raise header.no_header(file)


def _layout(records: list[list[str]], row: int | None, separator: str) -> _Layout | None:
    if row is None:
        return None
    names = records[row]
    if separator == " " and names[0] == "#" and len(names) > 1:  # as numpy writes a header
        names = names[1:]
    widths = np.array([len(record) for record in records[row + 1 :] if any(record)] or [len(names)])
    near = (widths == len(names)) | (widths == len(names) + 1)
    return _Layout(separator, row, names, max(len(names), int(np.bincount(widths).argmax())), near.mean())


def _plausible(layout: _Layout, lines: list[str]) -> bool:
    """Commas and spaces also stand inside the cells of a file with one column."""
    if len(layout.names) == 1 and layout.separator != _ONE_COLUMN:
        below = [line for line in lines[layout.row + 1 :] if line.strip()][:20]
        mark = re.escape(layout.separator)
        numbered = all(re.match(f"{number}{mark}", line) for number, line in enumerate(below, 1))
        quoted = all(re.match(f'"[^"]*"{mark}.', line) for line in below)
        return layout.width == 2 and (quoted or (numbered and (len(below) > 4 or layout.separator != ",")))
    return layout.separator != " " or layout.agreement > 0.8


def _merit(layout: _Layout) -> tuple[bool, bool, bool, float, int]:
    splits = layout.width > 1 and layout.agreement > 0.3
    return (
        splits,
        layout.agreement > 0.8,
        layout.separator != " ",
        round(layout.agreement, 1),
        len(layout.names),
    )


def _split(body: memoryview, layout: _Layout) -> list[pa.ChunkedArray]:
    """Arrow splits the rows of the usual width; the few others are put back in their places."""
    if not len(body):
        return columns_of([], layout.width)
    odd: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[row.number - 1] = row.text
        return "skip"

    names = [str(place) for place in range(layout.width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(body)),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_HEAD_BYTES),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    if not odd:
        return table.columns
    records = [
        next(iter(_records(io.StringIO(line, newline=""), layout.separator)), []) for line in odd.values()
    ]
    extra = _ragged(records, layout.width)
    usual = [*table.columns, pa.chunked_array([pa.nulls(len(table), pa.string())])]
    order = _interleave(len(table), np.array(list(odd)))
    return [
        pa.chunked_array(one.chunks + other.chunks).take(order)
        for one, other in zip(usual, extra, strict=True)
    ]


def _ragged(records: list[list[str]], width: int) -> list[pa.ChunkedArray]:
    """Rows of any length as columns, with all that lies beyond `width` joined in one more."""
    return columns_of([[*record[:width], "".join(record[width:])] for record in records], width + 1)


def _interleave(usual: int, places: Array) -> Array:
    is_odd = np.zeros(usual + len(places), bool)
    is_odd[places] = True
    return np.where(is_odd, usual + np.cumsum(is_odd), np.cumsum(~is_odd)) - 1


def _split_slowly(body: memoryview, layout: _Layout) -> list[pa.ChunkedArray]:
    """For spaces between cells or before a quotation mark, which Arrow does not skip."""
    records = iter(_records(io.TextIOWrapper(io.BytesIO(body), "utf-8", newline=""), layout.separator))
    blocks = [_ragged([], layout.width)]
    while block := list(itertools.islice(records, 100_000)):
        blocks.append(_ragged(block, layout.width))
    return [pa.chunked_array([part.chunk(0) for part in parts]) for parts in zip(*blocks, strict=True)]


def _refuse_open_quote(sheet: Sheet) -> None:
    """An open quotation mark would swallow the rows below it into one cell."""
    mark = re.escape(sheet.separator or "")
    whole_row = rf"[\r\n]([^\r\n{mark}]*{mark}){{{min(len(sheet.names) - 1, 20)}}}[^\r\n]*[\r\n]"
    for column in sheet.columns:
        if (swallowed := where(pc.match_substring_regex(column, whole_row))).any():
            raise SojournError(
                f"A quotation mark opens in {sheet.rows.name(swallowed.argmax())} and takes in the rows "
                "below. Close it, or remove it."
            )


def _has_row_names(sheet: Sheet, layout: _Layout, lines: list[str]) -> bool:
    """R's write.table gives the first column no name. So would a decimal comma in a file of commas."""
    count = len(sheet.names)
    records = [record for record in sheet.records(0, 200) if header.filled(record) > 1]
    if layout.width != count + 1 or not any(record[count] for record in records):
        return False
    firsts = [record[0] for record in records]
    if len(set(firsts)) < len(firsts):
        return False
    below = [line for line in lines[layout.row + 1 :] if line.strip()]
    if below[0].startswith('"') and lines[layout.row].startswith('"'):
        return True
    split_number = all(
        record[count].isdigit() and record[count - 1].lstrip("-").isdigit() for record in records
    )
    seconds = [record[1] for record in records]
    numbered = firsts[:3] == ["1", "2", "3"]
    is_clear = layout.separator != "," or not split_number or count == 1 or len(set(seconds)) == len(seconds)
    return numbered and is_clear
