"""Rows that are no data: empty ones, comments, units, repeated headers and a footer."""

import functools
import re

import numpy as np
import pyarrow.compute as pc

from sojourn.arrays import Array
from sojourn.data.dates import MONTHS
from sojourn.data.reading.header import filled, is_value
from sojourn.data.reading.sheet import NO_VALUE, Sheet, where
from sojourn.data.rows import counted
from sojourn.errors import SojournError

_FOOTER_ROWS = 40
_TOTAL = r"(grand |sub)?totals?|totale|totaal|summe|gesamt\w*"
_REMARK = re.compile(
    rf"(?i)({_TOTAL}):?|[-=_*]{{4,}}|\W*\d+ (rows|records)\b.*|n ?= ?\d+|(source|quelle|notes?) ?:.*"
    r"|(end of|generated|exported|downloaded|created|printed|©)[ :].*|\* ?[a-z].*"
)
_SUMMARY = re.compile(rf"(?i)({_TOTAL}|sum|somme|suma|mean|average|avg|median|mittelwert|moyenne|std\w*)\b:?")
_SUMMARY_OR_LABEL = re.compile(r"(?i)(min(imum)?|max(imum)?|sd|count|end|notes?):?")  # Max may be a subject
_NAMED_DATE = re.compile(
    rf"(?i)(\w+,? )?(\d\d?\W*)?({'|'.join(MONTHS)}|mär|fév|aoû|déc|q\d)[^\W\d]*\W*\d.*|\d{{4}}-?[mw]\d\d?"
)


def keep_data(sheet: Sheet, keep_empty_rows: bool) -> None:
    """Drop every row that is not a step, and note each that held something."""
    _skip_empty(sheet, keep_empty_rows)
    _skip(sheet, _comments(sheet), "comment")
    _skip(sheet, _repeated_headers(sheet), "repeated header")
    if len(sheet.lines) > 2:
        usual = _Usual(sheet)
        _skip(sheet, np.arange(len(sheet.lines)) >= _footer_start(sheet, usual), "footer")
        _note_lone_label(sheet, usual)
        if usual.is_units(sheet.records(0, 1)[0]):
            _skip(sheet, np.arange(len(sheet.lines)) == 0, "units")
    _refuse_long_rows(sheet)


def _skip_empty(sheet: Sheet, keep_inner: bool) -> None:
    if len(sheet.names) == 1:  # programs write a lone missing value as "", to tell it from an empty row
        held = (pc.is_valid(column) for column in sheet.columns)
    else:
        held = (pc.not_equal(column, "") for column in sheet.columns)
    kept = functools.reduce(np.logical_or, map(where, held))
    if kept.all() or not kept.any():
        sheet.keep(kept)
        return
    inner = kept[kept.argmax() : len(kept) - kept[::-1].argmax()]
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


def _comments(sheet: Sheet) -> Array:
    """Rows that begin with "# " or fence a block of code, unless so many do that it is a label."""
    first = sheet.columns[0]
    marked = where(pc.or_(pc.starts_with(first, "#"), pc.starts_with(first, "```")))
    if marked.any():
        marked = where(pc.match_substring_regex(first, r"^(#+(\s|$)|#[A-Za-z][a-z]+\s|```)"))
    return marked & (marked.sum() < len(marked) / 2)


def _repeated_headers(sheet: Sheet) -> Array:
    """As where files were pasted together. In a lone column of labels, the name may be a label."""
    same = np.ones(len(sheet.lines), bool)
    for name, column in zip(sheet.names, sheet.columns, strict=False):
        if name and same.any():
            same &= where(pc.equal(column, name))
    if filled(sheet.names) == 1 and not any(is_value(record[0]) for record in sheet.records(0, 20)):
        return np.zeros_like(same)
    return same


class _Usual:
    """What the rows of the data look like."""

    def __init__(self, sheet: Sheet) -> None:
        count = len(sheet.lines)
        start = max(0, count - _FOOTER_ROWS - 200)
        self.records = sheet.records(start, max(count - _FOOTER_ROWS, start + (count - start + 1) // 2))
        self.valued = [self._mostly_values(cells) for cells in zip(*self.records, strict=True)]

    @staticmethod
    def _mostly_values(cells: tuple[str, ...]) -> bool:
        present = [cell for cell in cells if cell.lower() not in NO_VALUE]
        return sum(map(_numeric, present)) > len(present) / 2

    def misfits(self, record: list[str]) -> list[int]:
        """The columns of numbers or dates in which this row has text."""
        return [
            place
            for place, cell in enumerate(record)
            if self.valued[place] and cell.lower() not in NO_VALUE and not _numeric(cell)
        ]

    def fits(self, record: list[str]) -> int:
        """In how many columns of numbers or dates this row has one."""
        return sum(valued and _numeric(cell) for valued, cell in zip(self.valued, record, strict=True))

    def is_units(self, record: list[str]) -> bool:
        """Whether a first row holds no value where there should be one, and cannot be a single slip."""
        misfits = [record[place] for place in self.misfits(record)]
        if all(re.fullmatch(r"[-+=:]{3,}", cell) for cell in record if cell) and any(record):
            return True  # a rule under the header
        bracketed = bool(misfits) and all(re.fullmatch(r"\[.*\]|\(.*\)", cell) for cell in misfits)
        undated = all(other[0] for other in self.records[1:]) and not record[0] and len(record) > 1
        if not misfits and any(cell.lower() not in NO_VALUE for cell in record):
            return False  # labels whose numbers are missing
        return not self.fits(record) and (len(misfits) > 1 or bracketed or (undated and self.valued[0]))


def _numeric(cell: str) -> bool:
    """A value, or a date with names in it."""
    return is_value(cell) or _NAMED_DATE.fullmatch(cell[:60]) is not None


def _footer_start(sheet: Sheet, usual: _Usual) -> int:
    """The first of the last rows that are all remarks or summaries."""
    start = len(sheet.lines)
    first = max(start - _FOOTER_ROWS, (start + 1) // 2)
    for row, record in reversed(list(enumerate(sheet.records(first, start), first))):
        apart = sheet.lines[row] - sheet.lines[row - 1] > 1
        if _is_remark(sheet, record, usual, apart) or _is_total(sheet, row, record, usual, apart):
            start = row
        elif 0 not in usual.misfits(record) and not _SUMMARY_OR_LABEL.fullmatch(record[0]):
            break  # rows such as "Station,12" go only if a sure one is above them
    return start


def _is_remark(sheet: Sheet, record: list[str], usual: _Usual, apart: bool) -> bool:
    """Judged by the row's first filled cell. One stray cell in a row of data makes no remark."""
    place = next((place for place, cell in enumerate(record) if cell), 0)
    lead, valued = record[place], usual.valued[place]
    if is_value(lead) or lead.lower() in NO_VALUE:
        return False
    if valued and _numeric(lead) and not _REMARK.fullmatch(lead):
        return False
    if not valued and pc.sum(pc.equal(sheet.columns[place], lead)).as_py() > 1:
        return False  # a label or an id like others
    if not valued and not apart and usual.fits(record):  # it has all that a row of data has
        return place == 0 and _SUMMARY.fullmatch(lead) is not None
    if _REMARK.fullmatch(lead) or (apart and valued):
        return True
    alone = not usual.fits(record) and filled(record) < filled(sheet.names)
    if _SUMMARY.match(lead) or _SUMMARY_OR_LABEL.fullmatch(lead):
        return valued or apart or alone or ":" in lead
    words = len(lead.split())
    sentence = words > 1 and len(lead) > 1.5 * max(len(other[place]) for other in usual.records)
    if len(sheet.names) == 1:
        return (sentence and (apart or words > 2)) or (apart and _has_one_gap(sheet))
    if alone and (valued or apart or sentence):
        return True
    return sentence and not usual.fits(record) and any(usual.valued)


def _has_one_gap(sheet: Sheet) -> bool:
    """Among many empty rows, which are then missing values, one more sets nothing apart."""
    return np.count_nonzero(np.diff(sheet.lines) > 1) == 1


def _note_lone_label(sheet: Sheet, usual: _Usual) -> None:
    """A last row that holds only a new label may be a footer ("Confidential") or an ending ("dead")."""
    count = len(sheet.lines)
    lead, *others = sheet.records(count - 1, count)[0]
    if count < 20 or usual.valued[0] or any(others) or is_value(lead) or lead.lower() in NO_VALUE:
        return
    labels = pc.value_counts(sheet.columns[0])
    if labels.field("values").filter(pc.equal(labels.field("counts"), 1)).to_pylist() == [lead]:
        sheet.notes.append(
            f"Read {lead[:40]!r} as a label, though it stands only in the last row ({sheet.lines[-1]}). If it is a "
            "footer, delete that row or leave an empty one above it."
        )


def _is_total(sheet: Sheet, row: int, record: list[str], usual: _Usual, apart: bool) -> bool:
    """Whether a row without a label of ours holds the sum of a column above it."""
    if row < 10 or not (apart or not record[0] or 0 in usual.misfits(record)):
        return False
    for column, cell in zip(sheet.columns, record, strict=True):
        if re.fullmatch(r"-?\d{1,15}([.,]\d+)?", cell):
            above = pc.replace_substring(column[:row], ",", ".")
            numbers = above.filter(pc.match_substring_regex(above, r"^-?\d+(\.\d+)?$"))
            values, stated = numbers.cast("float64").to_numpy(), float(cell.replace(",", "."))
            if np.count_nonzero(values) >= 10 and np.isclose(values.sum(), stated, rtol=1e-6):
                return bool(abs(values.sum()) > np.abs(values).max())
    return False


def _refuse_long_rows(sheet: Sheet) -> None:
    for column in sheet.columns[len(sheet.names) :]:
        if (long := where(pc.not_equal(column, ""))).any():
            raise SojournError(
                f"There are more cells in {sheet.rows.name(long.argmax())} than the header has names "
                f"({len(sheet.names)}). Name every column, and put quotation marks round a cell that holds "
                "the separator, such as a number with a decimal comma. If the separator was taken wrongly, "
                "give it with separator= (--separator)."
            )
