"""Keeping text from running as a formula in a spreadsheet."""

import re
from typing import Any

import pandas as pd

# A spreadsheet runs such text as a formula unless an apostrophe leads. Text that has the apostrophe
# already gets another, so that the reader can always take one off.
_FORMULA = r"'*[=+\-@\t\r]"


def as_text(cell: Any) -> Any:
    """A cell that a spreadsheet will show and not run."""
    return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) else cell


def unescaped(cell: str) -> str:
    """Text without the apostrophe that kept a spreadsheet from running it."""
    return cell[1:] if re.match(f"'{_FORMULA}", cell) else cell


def csv_text(frame: pd.DataFrame, index: bool = False) -> str:
    """A table as CSV in which no label or name can run as a spreadsheet formula."""
    table = frame.reset_index(allow_duplicates=True) if index else frame.copy(deep=False)
    for place, dtype in enumerate(table.dtypes):
        if dtype.kind not in "fiubMm":
            table.isetitem(place, table.iloc[:, place].astype(object).map(as_text, na_action="ignore"))
    header = [as_text(str(name)) for name in table.columns]
    return table.to_csv(index=False, header=header, lineterminator="\n")
