"""A sheet of an Excel or OpenDocument workbook, as the same cells that its text export would give."""

import io
import posixpath
import re
import zipfile
from xml.etree.ElementTree import fromstring

import numpy as np
import python_calamine as calamine

from sojourn.errors import SojournError, unknown
from sojourn.io.reading.header import HEAD_ROWS, find_header, no_header
from sojourn.io.reading.sheet import UNCOMPUTED, ReadOptions, Sheet, columns_of, spelt

_MOST_EMPTY = 5_000_000  # cells, each of which takes memory
_SPARSEST = 30  # beyond those, empty cells for each that is filled


def read_workbook(content: bytes, file: str, options: ReadOptions) -> Sheet:
    """The sheet that has the wanted columns, or else the longest."""
    book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
    tables = [entry for entry in book.sheets_metadata if entry.typ == calamine.SheetTypeEnum.WorkSheet]
    order = [entry.name for entry in tables]
    visible = [entry.name for entry in tables if entry.visible == calamine.SheetVisibleEnum.Visible]
    sheets, headers, formulas = {}, {}, {}
    for name in visible if options.sheet is None else [chosen_table(order, options.sheet, file)]:
        formulas[name] = _inspect(content, name, file)
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        if header := find_header(_records(sheet, HEAD_ROWS), options.in_header):
            sheets[name], headers[name] = sheet, header
    if not sheets:
        raise no_header(file)
    name = max(sheets, key=lambda name: (headers[name].is_named, sheets[name].height))
    # Notes on the variables name the columns too, but are far shorter than the data.
    least = min(20, sheets[name].height / 4)
    rivals = [other for other in sheets if headers[other].is_named and sheets[other].height > least]
    name = chosen_table(sorted({name, *rivals}), None, file)
    (first, names, *_), records = headers[name], _records(sheets[name])
    for letters, row in formulas[name]:
        records += [[""] * len(names) for _ in range(row - len(records))]
        records[row - 1][_column(letters) : _column(letters) + 1] = [f"{UNCOMPUTED}{letters}{row}"]
    notes = [f"Read the sheet {name!r}."] * (len(sheets) > 1)
    lines = np.arange(first + 1, len(records)) + 1
    return Sheet(file, names, columns_of(records[first + 1 :], len(names)), lines, notes=notes)


def chosen_table(names: list[str], sheet: str | int | None, file: str) -> str:
    """A sheet, or a member of a zip file: the only one, or by its name or its number from 1."""
    if sheet is None and len(names) > 1:
        listed = ", ".join(map(repr, names[:20]))
        raise SojournError(f"{file} has several such tables: {listed}. Choose one with sheet= (--sheet).")
    choices = {str(number): name for number, name in enumerate(names, 1)} | {n.casefold(): n for n in names}
    if (key := "1" if sheet is None else str(sheet).casefold()) not in choices:
        raise unknown(f"sheet in {file} named", sheet, names)
    return choices[key]


def _records(sheet: calamine.CalamineSheet, count: int | None = None) -> list[list[str]]:
    return [list(map(spelt, row)) for row in sheet.to_python(False, count, preserve_errors=True)]


def _column(letters: str) -> int:
    return sum(26**power * (ord(letter) - 64) for power, letter in enumerate(reversed(letters))) - 1


def _inspect(content: bytes, name: str, file: str) -> list[tuple[str, int]]:
    """The formulas without values in a sheet of an xlsx file, which calamine takes for empty cells."""
    archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
    if archive is None or "xl/workbook.xml" not in archive.namelist():
        return []
    book = archive.read("xl/workbook.xml")
    entry = next(entry for entry in fromstring(book).iterfind(".//{*}sheet") if entry.get("name") == name)
    links = {link.get("Id"): link.attrib for link in fromstring(archive.read("xl/_rels/workbook.xml.rels"))}
    path = next(links[value]["Target"] for key, value in entry.items() if key.endswith("}id"))
    xml = re.sub(r"(</?)\w+:", r"\1", archive.read(posixpath.join("xl", path).lstrip("/")).decode())
    # calamine lays out every cell up to the last that has a value.
    far = re.findall(r'c r="([A-Z]{2,3})(\d+)"[^>/]*>', xml)
    last = re.match(r'(?s).*c r="([A-Z]+)(\d+)"[^>/]*>', xml)
    widest = max(far, key=lambda cell: (len(cell[0]), cell[0]), default=("Z", "1"))
    if last and int(last[2]) * (_column(widest[0]) + 1) > _MOST_EMPTY + _SPARSEST * xml.count("c>"):
        stray = "".join(widest if len(widest[0]) == 3 else last.groups())
        raise SojournError(f"Cell {stray} in sheet {name!r} of {file} lies far from the others. Delete it.")
    # A program that computes nothing writes no value, or 0 and a request to compute on opening.
    zero = "|<v>0</v>" * (b"fullCalcOnLoad" in book)
    pattern = rf'c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>{zero})?</c>'
    return [(letters, int(row)) for letters, row in re.findall(pattern, xml)] if "<f" in xml else []
