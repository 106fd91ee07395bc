"""Rows that are no data: empty ones, comments, more rows of the header, and a footer.

The data are the run of rows that are like those in the middle. A row with one slip stays, to be refused by name.
"""

import functools
import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.io.reading.header import no_header, plain
from sojourn.io.reading.sheet import COMMENT, CellBlock, ReadOptions, Records, Sheet, where
from sojourn.timegrid.rows import counted

_EDGE = 40  # the most rows of a footer, or of a header
_TOTAL = re.compile(r"(?i)(grand |sub)?(tota+l[es]?|gesamt|summ?[ae]?|somme|mean|average|avg|median|min)\b:?")
_PROSE = re.compile(r"[:=(*©]|\d[-/.]\d+[-/.]\d|\S+ \S+ \S|^\W{3}")


def keep_data(sheet: Sheet, options: ReadOptions) -> Sheet:
    """Drop every row that is not a step, and note each that held something."""
    if not any(sheet.names):
        raise no_header(sheet.file)
    _skip_empty(sheet, options.keep_empty_rows)
    comments = where(pc.match_substring_regex(sheet.columns[0], f"^({COMMENT})"))
    _skip(sheet, comments & (comments.sum() < len(comments) / 2), "comment")
    if len(sheet.lines) > 2:
        ends = _Ends(sheet, options)
        top = ends.top()
        _skip(sheet, np.arange(len(sheet.lines))[::-1] < ends.footer(), "footer")
        _skip(sheet, np.arange(len(sheet.lines)) < len(top), "units")
        # As where files were pasted together. In a lone column of labels, the name may be a label.
        headings = [sheet.names, *top] if sum(map(bool, sheet.names)) > 1 or ends.valued.any() else []
        repeats = np.any([_equal(sheet, row) for row in headings], axis=0)
        for row in np.flatnonzero(repeats)[:1]:
            if row and len(sheet.names) > 1 and not any(sheet.records(row - 1, row)[0][1:]):
                title = sheet.rows.name(row - 1)
                raise SojournError(f"Another table begins in {title}. Delete it or, to join it, its title.")
        _skip(sheet, repeats, "repeated header")
        sheet.names = _names(sheet.names, top)
    for column in sheet.columns[len(sheet.names) :]:
        if (long := where(pc.not_equal(column, ""))).any():
            raise SojournError(
                f"There are more cells in {sheet.rows.name(long.argmax())} than the header has names "
                f"({len(sheet.names)}). Name every column, and put quotation marks round a cell that holds "
                "the separator, such as a number with a decimal comma. If the separator was taken wrongly, "
                "give it with separator= (--separator)."
            )
    return sheet


def _skip_empty(sheet: Sheet, keep_inner: bool) -> None:
    # Programs write a lone missing value as "", to tell it from an empty row.
    held = (c.is_valid() if len(sheet.names) == 1 else pc.not_equal(c, "") for c in sheet.columns)
    kept = functools.reduce(np.logical_or, map(where, held))
    inner = kept[kept.argmax() : len(kept) - kept[::-1].argmax()] if kept.any() else kept[:0]
    if keep_inner:
        inner[:] = True
    elif not inner.all():
        sheet.notes.append(
            f"Skipped {counted(np.count_nonzero(~inner), 'empty row')}. If an empty row is a step without a value, "
            "give keep_empty_rows=True (--keep-empty-rows)."
        )
    sheet.keep(kept)


def _skip(sheet: Sheet, skipped: Array, what: str) -> None:
    if skipped.any():
        row = int(skipped.argmax())
        words = " ".join(filter(None, sheet.records(row, row + 1)[0]))[:40]
        sheet.notes.append(
            f"Skipped {counted(skipped.sum(), 'row')} of {what}, from row {sheet.lines[row]} ({words!r})."
        )
        sheet.keep(~skipped)


def _equal(sheet: Sheet, record: Sequence[str]) -> Array:
    same = np.full(len(sheet.lines), not all(cell in ("", "-") for cell in record))
    for cell, column in zip(record, sheet.columns, strict=False):
        if cell and same.any():
            same &= where(pc.equal(column, cell))
    return same


def _names(names: list[str], below: Records) -> list[str]:
    """pandas writes a row for each level of the names, and then one with the name of the index."""
    if len(below) < 2 or any(below[-1][1:]):
        return names
    levels, counts = zip(names, below[0], strict=False), Counter(names)
    return [below[-1][0], *[f"{name} {level}" if counts[name] > 1 else name for name, level in levels][1:]]


class _Ends(CellBlock):
    """The first rows and the last, with each cell held against what is usual in its column."""

    def __init__(self, sheet: Sheet, options: ReadOptions) -> None:
        records = sheet.records(0, _EDGE) + sheet.records(max(_EDGE, len(sheet.lines) - 6 * _EDGE), None)
        edge = min(_EDGE, len(records) // 4)
        super().__init__(records, middle := slice(edge, len(records) - edge))
        self.sheet, self.middle = sheet, middle
        self.recurs = np.column_stack([pd.Index(cells).duplicated(keep=False) for cells in self.cells.T])
        self.fits = np.where(self.valued, self.is_value, self.recurs & (self.is_value | self.is_text))
        self.always_fits = self.fits[middle].all(axis=0)
        numbers = pd.to_numeric(pd.Series(self.cells.ravel()).str.replace(",", "."), "coerce")
        numbers = numbers.to_numpy(float).reshape(self.cells.shape)
        self.sizes = np.nan_to_num(np.abs(numbers))
        # A first column of times or row numbers has no holes, and no slips of the hand.
        is_key = np.isnan(numbers[middle, 0]).all() or (edge > 2 and (np.diff(numbers[middle, 0]) >= 0).all())
        self.has_key = is_key and self.valued[0] and self.always_fits[0] and len(sheet.names) > 1
        self.reads_first = plain(sheet.names[0]) in map(plain, options.required)

    def top(self) -> Records:
        """The rows above the data."""
        rows = takewhile(self._is_heading, range(min(_EDGE, len(self.records) // 2)))
        return [self.records[row] for row in rows]

    def _is_heading(self, row: int) -> bool:
        if not (text := "".join(self.records[row])) or self.fits[row].any():
            return False
        # New labels alone make no heading, nor do missing values.
        is_text, strays = self.is_text[row], self.is_text[row] & self.valued
        misfits = strays | ((is_text | (self.cells[row] == "")) & self.always_fits)
        is_worded = (self.has_key and is_text.any()) or (strays.any() and misfits.sum() > 1)
        is_rule = re.fullmatch("[-+=:]+", text) and (len(text) > 1 or self.valued.any())
        return bool(is_worded or is_rule or re.fullmatch(r"[\[(].*[\])]", text))

    def footer(self) -> int:
        """How many rows lie below the data. One such as "Rows,30" goes only if a sure one is above it."""
        count = 0
        for back in range(1, min(_EDGE, len(self.cells) // 2) + 1):
            if self._is_footer(-back) and list(self.records[-back]) != self.sheet.names:
                count = back
            elif self.fits[-back, (self.cells[-back] != "").argmax()]:
                break
        lead, lines = self.cells[-1, 0], self.sheet.lines
        is_new = self.is_text[-1, 0] and self.always_fits[0] and not (self.valued[0] or self.fits[-1].any())
        if is_new and not count and len(lines) >= 20:
            self.sheet.notes.append(
                f"Read {lead[:40]!r} as a label, though it stands only in the last row ({lines[-1]}). If it is a "
                "footer, delete that row or leave an empty one above it."
            )
        return count

    def _is_footer(self, row: int) -> bool:
        place = int((self.cells[row] != "").argmax())
        lead, fits, lines = self.cells[row, place], self.fits[row], self.sheet.lines
        gaps = np.diff(lines[: len(lines) + row + 1]) > 1
        apart = gaps[-1] and not gaps[:-_EDGE].any() and gaps.sum() < 3
        is_total = len(lines) > 10 and (self.sizes[row] / 4 > self.sizes[:row].max(axis=0))[self.valued].any()
        if not self.is_text[row, place] or fits[place] or (self.recurs[row, place] and fits.any()):
            return is_total and not fits[~self.valued].any() and (apart or place > 0)
        is_prose = _PROSE.search(lead) and not any(map(_PROSE.search, self.cells[self.middle, place]))
        if self.valued[place] and not place:
            is_alone = len(self.sheet.names) > 1 and not fits.any()
            is_unread = self.has_key and lead.isalpha() and not self.reads_first  # else it is refused by row
            return bool(_TOTAL.match(lead) or is_total or apart or is_prose or is_alone or is_unread)
        if not fits.any():
            return bool(_TOTAL.match(lead) or apart or is_prose or self.has_key)
        stands_out = (apart or (is_total and row == -1)) if self.always_fits[0] else apart and row > -4
        return not place and bool(_TOTAL.fullmatch(lead) or stands_out)
