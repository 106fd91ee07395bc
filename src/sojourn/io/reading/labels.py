"""A column of text as labels."""

import re
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.io.escaping import unescaped
from sojourn.io.reading.sheet import ReadOptions, Sheet
from sojourn.timegrid.tables.text import MISSING_LABELS, MISSING_NUMBERS

_TRUTH = {"true": True, "false": False}
_SLIP = 0.05  # a short spelling that is rarer than this beside its twin is a slip, not a code


def read_labels(name: str, text: pa.ChunkedArray, sheet: Sheet, options: ReadOptions) -> pd.Series:
    """Text, or booleans if every label is true or false."""
    encoded = text.combine_chunks().dictionary_encode()
    cells = encoded.dictionary.to_pylist()
    missing = _missing_labels(cells) if options.missing is None else {"", *map(str.lower, options.missing)}
    labels = [None if c.lower() in missing else unicodedata.normalize("NFC", unescaped(c)) for c in cells]
    if any(labels) and all(label.lower() in _TRUTH for label in labels if label):
        truth = pa.array([_TRUTH[label.lower()] if label else None for label in labels]).take(encoded.indices)
        return truth.to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get if truth.null_count else None)
    if options.required and not options.exact_labels:
        _refuse_twins(name, labels, encoded.indices.fill_null(len(labels)).to_numpy(), sheet)
    return pa.array(labels, pa.string()).take(encoded.indices).to_pandas()


def _missing_labels(cells: list[str]) -> set[str]:
    """Beside "+", "-" is a label, and so is "none" beside "mild"; "None" beside "mild" is Python's."""
    others = [cell for cell in cells if cell.lower() not in MISSING_NUMBERS]
    missing = {*MISSING_LABELS, "missing"}
    if others and all(re.search(r"\w", cell) for cell in others):
        missing |= {spelling for spelling in MISSING_NUMBERS if not spelling.isalpha()}
    if others and "none" not in cells and all(cell.islower() or cell.lower() in _TRUTH for cell in others):
        missing.add("none")
    return missing


def _refuse_twins(name: str, labels: list[str | None], codes: Array, sheet: Sheet) -> None:
    """Refuse "Low" beside "low", which would quietly be a category more. Codes such as AA and Aa may differ."""
    counts = np.bincount(codes)
    seen: dict[str, int] = {}
    for code, label in enumerate(labels):
        if not label:
            continue
        key = " ".join(unicodedata.normalize("NFKC", label).casefold().rstrip(".").split())
        rare, common = sorted([code, seen.setdefault(key, code)], key=lambda one: counts[one])
        if labels[rare] != labels[common] and (len(key) > 2 or counts[rare] < _SLIP * counts[common]):
            raise SojournError(
                f"Column {name!r} has {labels[rare]!r} in {sheet.rows.name((codes == rare).argmax())}, but "
                f"{labels[common]!r} elsewhere. Spell them alike or, if they are different categories, give "
                "exact_labels=True (--exact-labels)."
            )
