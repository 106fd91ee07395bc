"""Keeping text from running as a formula in a spreadsheet."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

# A spreadsheet runs such text as a formula unless an apostrophe leads. Text that has the apostrophe
# already gets another, so that the reader can always take one off.
_FORMULA = r"'*[=+\-@\t\r]"


def escaped(cell: Any) -> Any:
    """A cell that a spreadsheet will show and not run."""
    return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) else cell


def all_escaped(cells: pa.Array) -> pa.Array:
    """`escaped` of a column of text. For a tracker's single cell it would take 50 us, against 0.6."""
    return pc.replace_substring_regex(cells, f"^{_FORMULA}", r"'\0")


def unescaped(cell: str) -> str:
    """Text without the apostrophe that kept a spreadsheet from running it."""
    return cell[1:] if re.match(f"'{_FORMULA}", cell) else cell
