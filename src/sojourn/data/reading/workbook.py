"""A sheet of an Excel or OpenDocument workbook, as the same cells that its text export would give."""

import io
import re
import zipfile

import numpy as np
import python_calamine as calamine

from sojourn.data.reading.header import HEAD_ROWS, find_header, no_header
from sojourn.data.reading.sheet import UNCOMPUTED, Options, Sheet, columns_of, spelt
from sojourn.errors import SojournError, unknown

_MOST_EMPTY = 5_000_000  # cells, each of which takes memory


def read_workbook(content: bytes, file: str, options: Options) -> Sheet:
    """The sheet that has the wanted columns."""
    book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
    tables = [entry for entry in book.sheets_metadata if entry.typ == calamine.SheetTypeEnum.WorkSheet]
    order = [entry.name for entry in tables]
    names = [entry.name for entry in tables if entry.visible == calamine.SheetVisibleEnum.Visible]
    names = names if options.sheet is None else [chosen_sheet(order, options.sheet, file)]
    uncomputed = {
        name: _inspect(content, order.index(name) + 1, f"sheet {name!r} of {file}") for name in names
    }
    sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    headers = {name: find_header(_records(sheets[name], HEAD_ROWS), options.in_header) for name in names}
    found = {name: header for name, header in headers.items() if header}
    if not found:
        raise no_header(file)
    name = max(found, key=lambda name: (found[name].is_named, sheets[name].height))
    # Notes on the variables name the columns too, but are far shorter than the data.
    rivals = [
        other
        for other in found
        if found[other].is_named and sheets[other].height > min(20, sheets[name].height / 4)
    ]
    if len(rivals) > 1:
        raise several_sheets(rivals, file)
    header = found[name]
    width = len(header.names)
    records = _records(sheets[name])
    for letters, row in uncomputed[name]:
        records += [[""] * width for _ in range(row - len(records))]
        records[row - 1][_column(letters) : _column(letters) + 1] = [f"{UNCOMPUTED}{letters}{row}"]
    body = records[header.row + 1 :]
    notes = [f"Read the sheet {name!r}."] * (sum(sheet.height > 0 for sheet in sheets.values()) > 1)
    return Sheet(
        file, header.names, columns_of(body, width), np.arange(len(body)) + header.row + 2, notes=notes
    )


def chosen_sheet(names: list[str], sheet: str | int, file: str) -> str:
    """By name, or by number from 1."""
    choices = {str(number): name for number, name in enumerate(names, 1)} | {
        name.casefold(): name for name in names
    }
    if str(sheet).casefold() not in choices:
        raise unknown(f"sheet in {file} named", sheet, names)
    return choices[str(sheet).casefold()]


def several_sheets(names: list[str], file: str) -> SojournError:
    listed = ", ".join(map(repr, names[:20]))
    return SojournError(
        f"More than one table in {file} could be meant: {listed}. Choose one with sheet= (--sheet)."
    )


def _records(sheet: calamine.CalamineSheet, count: int | None = None) -> list[list[str]]:
    return [list(map(spelt, row)) for row in sheet.to_python(False, count, preserve_errors=True)]


def _column(letters: str) -> int:
    return sum(26**power * (ord(letter) - 64) for power, letter in enumerate(reversed(letters))) - 1


def _inspect(content: bytes, number: int, name: str) -> list[tuple[str, int]]:
    """The formulas without values in a sheet of an xlsx file, which calamine takes for empty cells."""
    if (
        not content.startswith(b"PK")
        or not (path := zipfile.Path(io.BytesIO(content), f"xl/worksheets/sheet{number}.xml")).exists()
    ):
        return []
    xml = path.read_text("utf-8")
    # calamine lays out every cell up to the last that has a value.
    far = re.findall(r'c r="([A-Z]{2,3})(\d+)"[^>]*[^/]>', xml)
    last = re.match(r'(?s).*c r="([A-Z]+)(\d+)"[^>/]*>', xml)
    widest = max(far, key=lambda cell: _column(cell[0]), default=("Z", "1"))
    if last and int(last[2]) * (_column(widest[0]) + 1) > _MOST_EMPTY + 30 * xml.count("</c>"):
        stray = "".join(widest) if _column(widest[0]) > 1000 else last[1] + last[2]
        raise SojournError(
            f"Cell {stray} in {name} lies far from all the others. Delete it, and save the file again."
        )
    # A program that computes nothing writes no value, or 0 and a request to compute on opening.
    zero = "|<v>0</v>" * ("fullCalcOnLoad" in (path.parent.parent / "workbook.xml").read_text("utf-8"))
    pattern = rf'c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>{zero})?</c>'
    return [(letters, int(row)) for letters, row in re.findall(pattern, xml)] if "<f" in xml else []
