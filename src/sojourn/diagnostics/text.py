"""Tables and notes as plain text."""

import textwrap
from collections.abc import Iterable

import pandas as pd


def number(value: float) -> str:
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def table(frame: pd.DataFrame, index: bool = False) -> str:
    return frame.to_string(index=index, float_format=number, na_rep="")


def bullets(notes: Iterable[str]) -> str:
    return "\n".join(f"- {note}" for note in notes)


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def wrapped(sentences: str) -> str:
    return textwrap.fill(sentences, 100)
