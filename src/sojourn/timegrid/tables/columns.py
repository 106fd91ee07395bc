"""One column as numbers or as labels."""

from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.timegrid.rows import REAL_VALUES, Rows
from sojourn.timegrid.steps import Column, Kind
from sojourn.timegrid.tables.frames import Raw
from sojourn.timegrid.tables.text import MISSING_NUMBERS

# What loggers and surveys write for a missing value: all nines, or an end of the 16-bit integers.
_NINES = [float("9" * whole + "." + "9" * decimals) for whole in range(2, 8) for decimals in range(4)]
MISSING_CODES = frozenset([*_NINES, *(-code for code in _NINES), -32768, -32767, 32767, 65535])
_LEAST_CODE = min(map(abs, MISSING_CODES))
_FEW_CODES = 256  # labels from 0 up to this are few enough for their types to be kept


def convert(name: str, raw: Raw, kind: Kind, rows: Rows) -> Column:
    """A column as float64 with NaN, or as a Categorical."""
    if kind == "label" or (kind == "either" and _holds_labels(raw)):
        return as_labels(raw)
    return as_numbers(name, raw, rows)


def stray_text(name: str, cell: object, row: str) -> SojournError:
    """The error for a cell that is not a number."""
    return SojournError(
        f"Column {name!r} must hold numbers, but {row} has {str(cell)[:60]!r}. "
        "Correct it, or leave the cell empty if the value is missing."
    )


def as_numbers(name: str, raw: Raw, rows: Rows) -> Array:
    """Finite numbers or NaN, without a copy where the column has them already."""
    dtype = raw.dtype
    if dtype.kind not in "fiub":
        values, stray = numbers_in(raw)
        if stray.any():
            row = stray.argmax()
            raise stray_text(name, pd.Series(raw).iloc[row], rows.name(row))
    elif isinstance(dtype, np.dtype):
        values = np.ascontiguousarray(raw if isinstance(raw, np.ndarray) else raw.values, np.float64)
    else:
        values = pd.Series(raw).to_numpy(np.float64, na_value=np.nan)
    if dtype.kind not in "iub" and np.count_nonzero(infinite := np.isinf(values)):
        raise SojournError(
            f"Column {name!r} is infinite in {rows.name(infinite.argmax())}. "
            "Correct the value, or make it missing."
        )
    return values


def refuse_missing_code(name: str, values: Column, rows: Rows, positive: bool = True) -> None:
    """Refuse a usual code for "missing" that lies far beyond all other values, below them or also above."""
    if isinstance(values, pd.Categorical):
        if not len(labels := values.categories) or labels[0] not in MISSING_CODES:
            return
        values, positive = numbers_in(pd.Series(values))[0], False
    for side in (-1, 1) if positive else (-1,):
        if side * (extreme := _extreme(values, side)) < _LEAST_CODE - 1:
            continue
        if (code := float(f"{extreme:.7g}")) not in MISSING_CODES:  # float32 holds -999.9 to seven digits
            continue
        # Surveys number their reasons, as in -999 and -998.
        others = side * values[side * values < side * extreme - 2 * (code <= -999)]
        # Real data end on 99, or a few values on 999, often enough that these must stand further out.
        ratio = 10 if side > 0 and (code < 999 or len(others) < 20) else 2
        if (others < abs(code) / ratio).all() and (side < 0 or len(others) > 1):
            remedy = (
                f"read it with missing='{code:.7g}' (--missing={code:.7g}); if it is real, add 'NA' to "
                "missing= (--missing NA)"
                if rows.source
                else f"replace it with NaN; if it is real, pass a pandas frame with attrs[{REAL_VALUES!r}] = True"
            )
            error = SojournError(
                f"Column {name!r} has {code:.7g} in {rows.name((values == extreme).argmax())}, far "
                f"{'above' if side > 0 else 'below'} its other values. If that marks a missing value, {remedy}."
            )
            error.suspect = name, extreme
            raise error


def _extreme(values: Array, side: int) -> float:
    """The least or the largest, without NaN. On a short column `argmax` takes a third of the time of a reduction."""
    extreme = values.item(values.argmax() if side > 0 else values.argmin())
    return extreme if extreme == extreme else float((np.fmax if side > 0 else np.fmin).reduce(values))


def numbers_in(raw: Raw) -> tuple[Array, Array]:
    """The numbers among cells of any type, and which cells are neither numbers nor missing."""
    codes, cells = _distinct(raw)
    parsed = [cell_number(cell) for cell in cells.tolist()]
    stray = np.array([value is None for value in parsed] + [False])
    return np.array([*parsed, np.nan], np.float64)[codes], stray[codes]


def cell_number(cell: Any) -> float | None:
    """NaN if it is missing, and None if it is no number."""
    if isinstance(cell, str):
        if cell.strip().lower() in MISSING_NUMBERS:
            return np.nan
        if "_" in cell:  # Python reads "1_2" as 12
            return None
    try:
        return None if isinstance(cell, complex) else float(cell)
    except (TypeError, ValueError, OverflowError):
        return None


def _holds_labels(raw: Raw) -> bool:
    if raw.dtype.kind in "fiu":
        return False
    if pd.api.types.infer_dtype(raw) in ("boolean", "categorical"):
        return True
    cells = [cell for cell in _distinct(raw)[1].tolist() if cell != ""]
    if cells and all(isinstance(cell, str) and cell.removeprefix("-").isdecimal() for cell in cells):
        return True  # no stray cell made these digits text, so they are codes
    return is_mostly_text(raw)


def is_mostly_text(raw: Raw) -> bool:
    """Whether more cells hold other text than hold numbers."""
    values, stray = numbers_in(raw)
    return bool(stray.sum() > np.count_nonzero(~np.isnan(values)))


def as_labels(raw: Raw) -> pd.Categorical:
    """Labels as JSON can hold them, sorted unless the column is a categorical with an order of its own."""
    if isinstance(raw, pd.Categorical) and _are_plain(raw.categories):
        return raw
    if small := _small_codes(raw):
        return pd.Categorical.from_codes(small[0], dtype=small[1], validate=False)
    codes, cells = _distinct(raw)
    has_order = isinstance(raw.dtype, pd.CategoricalDtype)
    if _are_plain(cells) and (has_order or cells.is_monotonic_increasing):
        levels = cells  # ten thousand ids need no loop in Python
    else:
        labels = [plain_label(cell) for cell in cells.tolist()]
        distinct = [label for label in dict.fromkeys(labels) if label != ""]
        if not has_order:
            distinct.sort(key=lambda label: (isinstance(label, str), label))
        places = {label: place for place, label in enumerate(distinct)}
        recode = [places.get(label, -1) for label in labels] + [-1]
        codes = np.array(recode, np.min_scalar_type(-len(distinct) - 1))[codes]
        levels = pd.Index(distinct, dtype=object)
    dtype = pd.CategoricalDtype(levels, getattr(raw.dtype, "ordered", False))
    return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)


def _are_plain(cells: pd.Index) -> bool:
    return cells.dtype.kind in "iu" or (isinstance(cells.dtype, pd.StringDtype) and not (cells == "").any())


def plain_label(cell: Any) -> str | int | float | bool:
    """A label as JSON can hold it, with 1.0 the same as 1."""
    if isinstance(cell, np.generic):
        cell = cell.item()
    if isinstance(cell, int):
        return cell
    if isinstance(cell, Real):
        return int(float(cell)) if float(cell).is_integer() else float(cell)
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def _small_codes(raw: Raw) -> tuple[Array, pd.CategoricalDtype] | None:
    """Small whole numbers as codes and their labels, for which they need no hashing."""
    if not isinstance(raw.dtype, np.dtype) or raw.dtype.kind not in "iu":
        return None
    values = np.asarray(getattr(raw, "values", raw))
    low, high = int(values[values.argmin()]), int(values[values.argmax()])
    if low < 0 or high > max(len(values), _FEW_CODES):
        return None
    codes, seen = values.astype(np.intp, copy=False), np.zeros(high + 1, bool)
    seen[codes] = True
    places, dtype = (_kept_labels if high <= _FEW_CODES else _labels)(seen.tobytes())
    return codes if places is None else places.take(codes), dtype


def _labels(seen: bytes) -> tuple[Array | None, pd.CategoricalDtype]:
    """Each number's place among those that were seen, unless it is the number itself, and their type."""
    flags = np.frombuffer(seen, bool)
    if flags.all():
        return None, pd.CategoricalDtype(pd.RangeIndex(len(flags)))
    return flags.cumsum() - 1, pd.CategoricalDtype(pd.Index(np.flatnonzero(flags)))


_kept_labels = lru_cache(256)(_labels)


def _distinct(raw: Raw) -> tuple[Array, pd.Index]:
    """Each cell's place among the distinct cells, -1 where it is missing, and those cells."""
    if isinstance(raw.dtype, pd.CategoricalDtype):
        held: Any = getattr(raw, "values", raw)
        return held.codes, held.categories
    try:
        can_sort = raw.dtype.kind in "iu" or isinstance(raw.dtype, pd.StringDtype)
        codes, cells = pd.factorize(pd.Series(raw, copy=False), sort=can_sort)
    except TypeError:
        raise SojournError(
            "Each cell must be one value. Give several sequences as a list of tables."
        ) from None
    return codes, cells
