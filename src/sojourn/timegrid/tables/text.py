"""Columns of text in Arrow, and the spellings of a missing value."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sojourn.arrays import Array

# In lower case. Among labels, only the first group is missing: "none" or "-" may well be a category.
MISSING_LABELS = ("", "na", "n/a", "nan", "null", "#n/a", "<na>", "\\n", "nat", "#na", "n.a.", "#n/v", "#nv")
MISSING_NUMBERS = (
    *MISSING_LABELS,
    *("none", "nil", "missing", "unknown", "unavailable", "n.a", "-nan"),
    *(".", "..", "...", ":", "?", "-", "--", "---", "\u2013", "\u2014"),
)


def mask(condition: Any) -> Array:
    """Arrow's booleans for numpy, false at empty cells."""
    return np.asarray(condition.fill_null(False), bool)


def matches(text: Any, pattern: str) -> Array:
    """Which cells contain the pattern."""
    return mask(pc.match_substring_regex(text, pattern))


def blanked(text: pa.ChunkedArray, missing: tuple[str, ...]) -> pa.ChunkedArray:
    """Text, null where it spells a missing value. A chunk at a time, to spare a copy of the whole."""
    spellings = pa.array([spelling.lower() for spelling in missing], text.type)
    chunks = []
    for chunk in text.chunks:
        absent = pc.is_in(pc.utf8_lower(chunk), spellings)
        chunks.append(pc.if_else(absent, None, chunk) if absent.true_count else chunk)
    return pa.chunked_array(chunks, text.type)


def as_text(cells: Any) -> pa.ChunkedArray:
    """Cells of any type as trimmed text, null where they are missing."""
    if isinstance(cells, pa.ChunkedArray):
        if cells.type == pa.string():  # as a file's cells are, trimmed already
            return cells
        cells = cells.to_pandas()
    text = pa.table({"": pd.Series(cells).astype("string")})[""]
    return blanked(pc.utf8_trim_whitespace(text), MISSING_NUMBERS)
