"""Tables and notes as plain text."""

import textwrap
from collections.abc import Iterable

import pandas as pd

from sojourn.printable import printable
from sojourn.timegrid.rows import counted as counted


def number(value: float) -> str:
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def table(frame: pd.DataFrame, index: bool = False) -> str:
    return frame.to_string(index=index, float_format=number, na_rep="")


def folded_table(frame: pd.DataFrame) -> str:
    """In parts that fit a terminal, each of which repeats the first column."""
    widths, parts = [table(column.to_frame()).index("\n") + 1 for _, column in frame.items()], [[0]]
    for position in range(1, frame.shape[1]):
        if len(parts[-1]) > 1 and sum(widths[k] for k in (*parts[-1], position)) > 101:
            parts.append([0])
        parts[-1].append(position)
    return paragraphs(*(table(frame.iloc[:, part]) for part in parts))


def bullets(notes: Iterable[str]) -> str:
    return "\n".join(f"- {note}" for note in notes)


def paragraphs(*parts: str) -> str:
    """The last step of all text that a result prints."""
    return printable("\n\n".join(filter(None, parts)))


def wrapped(sentences: str) -> str:
    return textwrap.fill(sentences, 100)


def some(items: Iterable[str], most: int = 4) -> str:
    """As `listed`, with the end of a long list counted."""
    items = list(items)
    return listed(items if len(items) <= most + 1 else [*items[:most], f"{len(items) - most:,} more"])


def listed(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last
