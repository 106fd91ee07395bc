"""A column of cells as numbers, dates or labels."""

import re
from collections.abc import Iterable

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sojourn.errors import SojournError
from sojourn.io.reading import numerals
from sojourn.io.reading.labels import read_labels
from sojourn.io.reading.sheet import ERROR_CELL, UNCOMPUTED, ReadOptions, Sheet, spelt
from sojourn.io.writing import with_offsets
from sojourn.timegrid.rows import counted
from sojourn.timegrid.tables import columns
from sojourn.timegrid.tables.text import MISSING_NUMBERS, blanked, mask, matches
from sojourn.timegrid.times import clock
from sojourn.timegrid.times.dates import are_dates, parse_dates


def read_column(name: str, text: pa.ChunkedArray, sheet: Sheet, options: ReadOptions) -> pd.Series:
    """What the cells hold. A faulty column that nobody named is refused only when a model uses it."""
    if text.type != pa.string():
        return _typed(name, text.to_pandas(date_as_object=False), sheet, options)
    text = _without_errors(name, text, sheet)
    values = blanked(text, (*MISSING_NUMBERS, *(options.missing or ())))
    some = numerals.sample(values)
    share = numerals.numeric_share(some)
    # Site 01 is a code. A model that needs numbers still reads it as one.
    padded = name != options.time and matches(some, r"^0\d+$").any() and matches(some, r"^\d+$").all()
    if name in options.labels:
        are_codes = share == 1 and len(some) and not padded and not mask(pc.equal(text, "none")).any()
        codes = _codes(name, values, sheet, options) if are_codes else None
        labels = read_labels(name, text, sheet, options) if codes is None else codes
        return pd.Series(columns.as_labels(labels))
    if share >= 0.5 and not padded:
        return _numbers(name, values, sheet, options)
    if name == options.time or holds_dates(some):
        try:
            return _dates(name, values, sheet, options)
        except SojournError:
            if (name == options.time and options.strict) or options.refuses_cells:
                raise
    return read_labels(name, text, sheet, options)


def holds_dates(cells: pa.ChunkedArray) -> bool:
    """Whether most of the first cells are dates, and not just times of day."""
    if cells.type != pa.string():
        return pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)
    some = cells[:50].drop_null().combine_chunks()
    may_be_dates = matches(some, r"^\d+:").sum() < len(some) / 2 < matches(some, r"\d").sum()
    return may_be_dates and are_dates(some).mean() > 0.5


def _typed(name: str, values: pd.Series, sheet: Sheet, options: ReadOptions) -> pd.Series:
    """A column that Parquet holds as other than text."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        absent = [label for label in values.cat.categories if spelt(label) in (options.missing or ())]
        return values.cat.remove_categories(absent)
    if values.dtype.kind not in "fiu":
        return values
    values = _without_codes(name, values, sheet, options)
    return pd.Series(columns.as_labels(values)) if name in options.labels else values


def _without_errors(name: str, text: pa.ChunkedArray, sheet: Sheet) -> pa.ChunkedArray:
    """A formula that failed has no value, but may be a mistake that its owner can mend."""
    if not pc.any(pc.starts_with(text, "#")).as_py():
        return text
    for cell in text.filter(pc.starts_with(text, UNCOMPUTED))[:1].to_pylist():
        raise SojournError(
            f"Cell {cell[2:]} of {sheet.file}, in column {name!r}, has a formula but no stored value. Open the "
            "file in a spreadsheet program and save it, or export it as CSV."
        )
    failed = pc.match_substring_regex(text, ERROR_CELL)
    if not len(rows := mask(failed).nonzero()[0]):
        return text
    sheet.notes.append(
        f"Took {counted(len(rows), 'error cell')} of column {name!r} as missing, from row {sheet.lines[rows[0]]} "
        f"({text[rows[0]].as_py()})."
    )
    return pc.if_else(failed, "", text)


def _numbers(name: str, text: pa.ChunkedArray, sheet: Sheet, options: ReadOptions) -> pd.Series:
    decimal = options.decimal or numerals.decimal_mark(name, text, sheet)
    numbers = numerals.to_numbers(text, decimal)
    if numbers is not None:
        return _without_codes(name, numbers.to_pandas(), sheet, options)
    stray = ~numerals.are_numbers(numerals.undressed(text), decimal) & mask(text.is_valid())
    if not options.refuses_cells:
        clear = _numbers(name, pc.if_else(pa.array(stray), None, text), sheet, options)
        return clear.astype(object).mask(stray, text.to_pandas())
    row = stray.argmax()
    raise SojournError(
        f"{columns.stray_text(name, text[row].as_py(), sheet.rows.name(row))} If that spells a missing value, name it "
        "with missing= (--missing). If the column holds categories, name it with labels= (--labels)."
    )


def missing_codes(missing: Iterable[str]) -> set[float]:
    """A number in `missing` counts by its value, so -999 is -999.0 and -999,0 too."""
    numbers = (columns.cell_number(re.sub(r",(?!\d{3}$)", ".", spelling)) for spelling in missing)
    return {number for number in numbers if number is not None}


def _without_codes(name: str, numbers: pd.Series, sheet: Sheet, options: ReadOptions) -> pd.Series:
    """The codes in `missing` become missing, and any other usual one is refused."""
    if numbers.dtype.kind not in "fiu":
        return numbers
    for code in missing_codes(options.missing or ()):
        numbers = numbers.mask(numbers == code)
    if options.strict and not options.real_values:
        is_measure = name in options.required and name not in (*options.labels, options.time)
        columns.refuse_missing_code(name, numbers.to_numpy(), sheet.rows, positive=is_measure)
    return numbers


def _codes(name: str, text: pa.ChunkedArray, sheet: Sheet, options: ReadOptions) -> pd.Series | None:
    """Labels as numbers, if that keeps them apart: 1.0 is 1, but 1.10 is not 1.1, nor is 01 1."""
    spellings = pa.chunked_array([pc.unique(text.drop_null())])
    decimal = options.decimal or numerals.evident_decimal(spellings) or "."
    numbers = numerals.to_numbers(text, decimal)
    distinct = {re.sub(r"[.,]0+$", "", spelling) for spelling in spellings.to_pylist()}
    if numbers is None or len(pc.unique(numbers.drop_null())) < len(distinct):
        return None
    return _without_codes(name, numbers.to_pandas(), sheet, options)


def _dates(name: str, text: pa.ChunkedArray, sheet: Sheet, options: ReadOptions) -> pd.Series:
    stamps = parse_dates(name, text, sheet.rows, options.day_first, within_days=len(options.times) > 1)
    if stamps.offsets is None:
        return pd.Series(clock.to_stamps(stamps.ticks, stamps.zone), copy=False)
    # No type of pandas holds changing offsets, so these stay text, in a spelling that needs no option.
    local = pa.array(clock.to_stamps(stamps.wall)).cast(pa.string())
    return with_offsets(pc.replace_substring(local, ".000000", ""), stamps.offsets).to_pandas()
