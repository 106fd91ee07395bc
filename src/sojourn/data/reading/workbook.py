"""A sheet of an Excel or OpenDocument workbook, as the same cells that its text export would give."""

import datetime
import io
from typing import Any

import numpy as np
import python_calamine as calamine

from sojourn.data.reading import header
from sojourn.data.reading.sheet import Options, Sheet, columns_of
from sojourn.errors import SojournError, unknown


def read_workbook(content: bytes, file: str, options: Options) -> Sheet:
    """The sheet that has the wanted columns."""
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        candidates = _candidates(book, file, options.sheet)
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in candidates}
    except calamine.CalamineError as error:
        raise SojournError(
            f"{file} cannot be read as a workbook ({error}). Save it again as xlsx or CSV."
        ) from None
    heads = {name: _records(sheet, header.HEAD_ROWS) for name, sheet in sheets.items() if sheet.height}
    rows = {name: header.naming(head, options.required) for name, head in heads.items() if options.required}
    if all(row is None for row in rows.values()):
        largest = sorted(heads, key=lambda name: -sheets[name].height)[:1]
        rows = {name: header.guess(heads[name]) for name in largest}
    found = {name: row for name, row in rows.items() if row is not None}
    if not found:
        raise header.no_header(file)
    # Notes on the variables name the columns too, but are far shorter than the data.
    most = max(sheets[name].height for name in found)
    name, *others = [name for name in found if sheets[name].height > min(20, most / 4)]
    if others:
        raise SojournError(
            f"More than one sheet of {file} has these columns: {', '.join(map(repr, [name, *others]))}. "
            "Choose one with sheet= (--sheet)."
        )
    names, *body = _records(sheets[name])[found[name] :]
    notes = [f"Read the sheet {name!r}."] if len(heads) > 1 else []
    lines = np.arange(len(body)) + found[name] + 2
    return Sheet(file, names, columns_of(body, len(names)), lines, notes=notes)


def _candidates(book: calamine.CalamineWorkbook, file: str, sheet: str | int | None) -> list[str]:
    tables = [entry for entry in book.sheets_metadata if entry.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [entry.name for entry in tables]
    if sheet is None:
        return [entry.name for entry in tables if entry.visible == calamine.SheetVisibleEnum.Visible]
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    choices = by_number | {name.casefold(): name for name in names}
    if str(sheet).casefold() not in choices:
        raise unknown(f"sheet in {file} named", sheet, names)
    return [choices[str(sheet).casefold()]]


def _records(sheet: calamine.CalamineSheet, count: int | None = None) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False, nrows=count, preserve_errors=True)
    return [[_text(cell) for cell in row] for row in rows]


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        if cell.is_integer() and abs(cell) < 2**63:
            return str(int(cell))
        text = repr(cell)
        return text + "0" if text[-4:-3] == "." else text  # 1.2340 cannot be taken for a thousand
    if isinstance(cell, datetime.datetime):  # stored as a fraction of a day, so a hair off
        return (cell + datetime.timedelta(microseconds=500)).isoformat(" ", "milliseconds")
    return cell.value if isinstance(cell, calamine.CellError) else str(cell).strip()
