"""A column of text as numbers, dates or labels."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sojourn.data import clock
from sojourn.data.columns import MISSING_LABELS, MISSING_NUMBERS, stray_text
from sojourn.data.dates import parse_dates
from sojourn.data.files import FORMULA
from sojourn.data.reading import numerals
from sojourn.data.reading.sheet import Options, Sheet, where
from sojourn.data.stamps import from_parsed
from sojourn.errors import SojournError

_FULL_DATE = r"\d{1,4}[-./]\d\d?[-./]\d{2,4}|\d\d?[-./]\d\d?[-./]\d{4}|\d{4}[-./]\d\d?[-./]\d"
_ANY_DATE = (
    _FULL_DATE
    + r"|^\d{4}[-/MQWq ]+\d|^(\d\d?|Q\d)[-/ ]\d{4}$|\pL{3}.*\b\d{4}\b|^\d\d?[- ]\pL{3}[- ]\d\d|^\d{8}T"
)
_CODES = (-999, -9999, -99999, -999.9, -999.99, -9999.9)  # what loggers write for a missing value
_TRUTH = {"true": True, "false": False}


def read_column(name: str, text: pa.ChunkedArray, sheet: Sheet, options: Options) -> pd.Series:
    """What the cells hold. A column that nobody asked for by name is left as text where it is unclear."""
    try:
        return _read(name, text, sheet, options)
    except SojournError:
        if options.required:
            raise
        return _undecided(name, text, sheet, options)


def _read(name: str, text: pa.ChunkedArray, sheet: Sheet, options: Options) -> pd.Series:
    values = _without(text, MISSING_NUMBERS if options.missing is None else options.missing)
    some = numerals.undressed(numerals.sample(values))
    share = (numerals.matches(some, ".") | numerals.matches(some, ",")).mean() if len(some) else 1.0
    if name in options.labels:
        codes = _numbers(name, values, sheet, options, strict=False) if share == 1 and len(some) else None
        return codes if codes is not None and _same_labels(codes, values) else _labels(text, options)
    if share >= 0.5:
        numbers = _numbers(name, values, sheet, options, strict=True)
        _refuse_missing_code(name, numbers, sheet, options)
        return numbers
    if name == options.time or _share(some, _ANY_DATE) > 0.5:
        try:
            return _dates(name, values, sheet, options)
        except SojournError:
            if name == options.time or _share(some, f"^({_FULL_DATE})") > 0.5:
                raise
    return _labels(text, options)


def _share(text: pa.ChunkedArray, pattern: str) -> float:
    return float(where(pc.match_substring_regex(text, pattern)).mean())


def _without(text: pa.ChunkedArray, missing: tuple[str, ...]) -> pa.ChunkedArray:
    """The cells, null where they spell a missing value."""
    spellings = pa.array(["", *(spelling.lower() for spelling in missing)], pa.string())
    absent = pc.is_in(pc.utf8_lower(text), spellings)
    return pc.if_else(absent, None, text) if pc.any(absent).as_py() else text


def _numbers(name: str, text: pa.ChunkedArray, sheet: Sheet, options: Options, strict: bool) -> pd.Series:
    """The numbers. A cell that is none is refused if `strict`, and otherwise makes the result None."""
    bare = numerals.undressed(text)
    decimal = options.decimal or _decimal(name, bare, sheet)
    numbers = numerals.to_numbers(bare, decimal)
    if numbers is not None:
        return numbers.to_pandas()
    if not strict:
        return None
    row = (~numerals.matches(bare, decimal) & where(text.is_valid())).argmax()
    raise SojournError(
        f"{stray_text(name, text[row].as_py(), sheet.rows.name(row))} If that spells a missing value, give it "
        "with missing= (--missing). If the column holds categories, give labels= (or use Categorical)."
    )


def _decimal(name: str, text: pa.ChunkedArray, sheet: Sheet) -> str:
    """The decimal mark: by this column's cells, else by the other columns', else by custom."""
    if mark := numerals.evident_decimal([numerals.sample(text)]) or numerals.evident_decimal([text]):
        return mark
    unclear = numerals.either_way(text)
    if not unclear.any():
        return "."
    others = [numerals.sample(column, 200) for column in sheet.columns if column.type == pa.string()]
    typed = sheet.separator is None  # a workbook's numbers say nothing about its text
    mark = None if typed else numerals.evident_decimal(others)
    if mark := mark or numerals.customary_decimal(text, sheet.separator):
        return mark
    row = unclear.argmax()
    raise SojournError(
        f"Column {name!r} has {text[row].as_py()!r} in {sheet.rows.name(row)}, where the mark could set off "
        "decimals or thousands, and no other cell settles it. Give the decimal mark: decimal='.' or ',' "
        "(--decimal . or --decimal ,)."
    )


def _refuse_missing_code(name: str, numbers: pd.Series, sheet: Sheet, options: Options) -> None:
    lowest = numbers.min()
    if options.missing is None and lowest in _CODES and not numbers[numbers > lowest].min() < lowest / 3:
        raise SojournError(
            f"Column {name!r} has {lowest:g} in {sheet.rows.name(numbers.argmin())}, far below its other values. "
            f"If that marks a missing value, give missing='{lowest:g}' (--missing={lowest:g}); if it is a "
            "real value, give missing='NA' (--missing NA)."
        )


def _same_labels(codes: pd.Series, text: pa.ChunkedArray) -> bool:
    """Whether reading labels as numbers keeps them apart: 1.0 is 1, but 1.10 is not 1.1, nor 01 1."""
    spellings = pc.unique(text.drop_null()).to_pylist()
    return codes.nunique() == len({re.sub(r"[.,]0+$", "", spelling) for spelling in spellings})


def _dates(name: str, text: pa.ChunkedArray, sheet: Sheet, options: Options) -> pd.Series:
    parsed = parse_dates(name, text.combine_chunks(), sheet.rows, options.day_first)
    stamps = from_parsed(parsed)
    if stamps.offsets is None:
        return pd.Series(clock.to_stamps(stamps.ticks, stamps.zone), copy=False)
    # No type of pandas holds changing offsets, so these stay text, in a spelling that needs no option.
    codes, offsets = pd.factorize(stamps.offsets // clock.MINUTE)
    suffixes = pa.array(
        [f"{'-' if size < 0 else '+'}{abs(size) // 60:02}:{abs(size) % 60:02}" for size in offsets]
    )
    local = pa.array(clock.to_stamps(parsed.wall)).cast(pa.string())
    return pc.binary_join_element_wise(
        pc.replace_substring(local, ".000000", ""), suffixes.take(codes), ""
    ).to_pandas()


def _labels(text: pa.ChunkedArray, options: Options) -> pd.Series:
    encoded = text.combine_chunks().dictionary_encode()
    cells = encoded.dictionary.to_pylist()
    missing = _missing_labels(cells) if options.missing is None else {"", *map(str.lower, options.missing)}
    labels = [None if cell.lower() in missing else unescaped(cell) for cell in cells]
    if any(labels) and all(label.lower() in _TRUTH for label in labels if label):
        truth = pa.array([_TRUTH[label.lower()] if label else None for label in labels]).take(encoded.indices)
        return truth.to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get if truth.null_count else None)
    return pa.array(labels, pa.string()).take(encoded.indices).to_pandas()


def _missing_labels(cells: list[str]) -> set[str]:
    """Beside "+", "-" is a label, and so is "none" beside "mild"; "None" beside "mild" is Python's."""
    others = [cell for cell in cells if cell.lower() not in MISSING_NUMBERS]
    missing = {*MISSING_LABELS, "missing"}
    if others and all(re.search(r"\w", cell) for cell in others):
        missing |= {spelling for spelling in MISSING_NUMBERS if not spelling.isalpha()}
    if (
        "None" in cells
        and "none" not in cells
        and others
        and all(cell.islower() or cell.lower() in _TRUTH for cell in others)
    ):
        missing.add("none")
    return missing


def unescaped(cell: str) -> str:
    """Text without the apostrophe that kept a spreadsheet from running it."""
    return cell[1:] if re.match(f"'{FORMULA}", cell) else cell


def _undecided(name: str, text: pa.ChunkedArray, sheet: Sheet, options: Options) -> pd.Series:
    """The clear numbers as numbers and the other cells as text, which a model that uses them refuses by row."""
    values = _without(text, MISSING_NUMBERS if options.missing is None else options.missing)
    bare = numerals.undressed(values)
    decimal = options.decimal or _decimal(name, bare, sheet)
    clear = numerals.matches(bare, decimal)
    numbers = numerals.to_numbers(pc.if_else(pa.array(clear), bare, None), decimal)
    assert numbers is not None
    _refuse_missing_code(name, numbers.to_pandas(), sheet, options)
    if not clear.any():
        return values.to_pandas()
    return pd.Series(
        np.where(clear, np.array(numbers.to_pylist(), object), np.array(values.to_pylist(), object))
    )
