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
from sojourn.io.reading.sheet import COMMENT, CellKinds, ReadOptions, Records, Sheet
from sojourn.timegrid.rows import counted
from sojourn.timegrid.tables.text import mask, matches

_EDGE = 40  # the most rows of a footer, or of a header
_TOWERS = 4  # a number so many times any above it is their sum...
_FEWEST_SUMMED = 10  # ...if they are more than this, as among fewer it could be chance
_TOTAL = re.compile(r"(?i)(grand |sub)?(tota+l[es]?|gesamt|summ?[ae]?|somme|mean|average|avg|median|min)\b:?")
_PROSE = re.compile(r"[:=(*©]|\d[-/.]\d+[-/.]\d|\S+ \S+ \S|^\W{3}")


def keep_data(sheet: Sheet, options: ReadOptions) -> Sheet:
    """Drop every row that is not a step, and note each that held something."""
    if not any(sheet.names):
        raise no_header(sheet.file)
    _skip_empty(sheet, options.keep_empty_rows)
    comments = matches(sheet.columns[0], f"^({COMMENT})")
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
        if (long := mask(pc.not_equal(column, ""))).any():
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
    kept = functools.reduce(np.logical_or, map(mask, held))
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
            same &= mask(pc.equal(column, cell))
    return same


def _names(names: list[str], below: Records) -> list[str]:
    """pandas writes a row for each level of the names, and then one with the name of the index."""
    if len(below) < 2 or any(below[-1][1:]):
        return names
    levels, counts = zip(names, below[0], strict=False), Counter(names)
    return [below[-1][0], *[f"{name} {level}" if counts[name] > 1 else name for name, level in levels][1:]]


class _Ends(CellKinds):
    """The first rows and the last, with each cell held against what is usual in its column.

    A cell `fits` if it is a value among values, or a label that recurs among labels. Negative rows count from the end.
    """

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
        # Only a table's first two empty rows set a footer apart, and only together: more are its layout.
        after_empty = np.flatnonzero(np.diff(sheet.lines) > 1)[:2] + 1
        self.set_apart = {row - len(sheet.lines) for row in after_empty if row - after_empty[0] < _EDGE}
        self.reads_first = plain(sheet.names[0]) in map(plain, options.required)

    def top(self) -> Records:
        """The rows above the data."""
        rows = takewhile(self._is_heading, range(min(_EDGE, len(self.records) // 2)))
        return [self.records[row] for row in rows]

    def _is_heading(self, row: int) -> bool:
        """Whether no cell fits, and the row is words, a rule of dashes, or units in brackets."""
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
        if is_new and not count and len(lines) >= 20:  # in fewer rows, any label may occur just once
            self.sheet.notes.append(
                f"Read {lead[:40]!r} as a label, though it stands only in the last row ({lines[-1]}). If it is a "
                "footer, delete that row or leave an empty one above it."
            )
        return count

    def _is_footer(self, row: int) -> bool:
        """The more of a row fits the data, the more it takes to make it a footer."""
        place = int((self.cells[row] != "").argmax())
        lead, fits, is_apart = self.cells[row, place], self.fits[row], row in self.set_apart
        towers = self.sizes[row] / _TOWERS > self.sizes[:row].max(axis=0)
        is_sum = len(self.sheet.lines) > _FEWEST_SUMMED and towers[self.valued].any()
        is_new_text = self.is_text[row, place] and not (self.recurs[row, place] and fits.any())
        if not is_new_text:
            return is_sum and not fits[~self.valued].any() and (is_apart or place > 0)
        is_stray = place == 0 and self.valued[0]  # text where a time or a number belongs
        if fits.any() and not is_stray:  # as the first row of a new subject does
            stands_out = (
                (is_apart or (is_sum and row == -1)) if self.always_fits[0] else is_apart and row > -4
            )
            return place == 0 and bool(_TOTAL.fullmatch(lead) or stands_out)
        is_prose = _PROSE.search(lead) and not any(map(_PROSE.search, self.cells[self.middle, place]))
        if _TOTAL.match(lead) or is_apart or is_prose:
            return True
        if not is_stray:
            return self.has_key
        is_alone = len(self.sheet.names) > 1 and not fits.any()
        is_unread = self.has_key and lead.isalpha() and not self.reads_first  # else it is refused by row
        return is_sum or is_alone or is_unread
