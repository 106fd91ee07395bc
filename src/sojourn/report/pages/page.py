"""Blocks of text, tables and pictures, and the HTML that holds them. Every string is escaped."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from sojourn.diagnostics import text
from sojourn.io.files import write_atomically
from sojourn.report.drawing import Figure, figures


@dataclass(frozen=True)
class Text:
    """A paragraph; a quiet one is small and grey."""

    words: str
    quiet: bool = False


@dataclass(frozen=True)
class Lines:
    """A paragraph that keeps its line breaks."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Bullets:
    """`marks` may hold True or False for each item, which puts a tick or a cross before it."""

    items: Sequence[str]
    marks: Sequence[bool] = ()


@dataclass(frozen=True)
class Verdict:
    good: bool
    headline: str
    words: str = ""


@dataclass(frozen=True)
class Card:
    title: str
    colour: str
    facts: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Cards:
    cards: Sequence[Card]


@dataclass(frozen=True)
class Table:
    """The frame's columns, without its index. `formats` maps a column to a pattern such as "{:.1%}".

    `colours` puts a swatch before each row, and the row at position `highlight` is set in bold.
    """

    frame: pd.DataFrame
    caption: str = ""
    formats: Mapping[str, str] = field(default_factory=dict)
    colours: Sequence[str] = ()
    highlight: int | None = None

    @property
    def numeric(self) -> list[bool]:
        return [dtype.kind in "iuf" for dtype in self.frame.dtypes]

    @property
    def rows(self) -> list[list[str]]:
        patterns = [self.formats.get(name) for name in self.frame.columns]
        return [list(map(_cell, row, patterns)) for row in self.frame.itertuples(index=False, name=None)]


def _cell(value: Any, pattern: str | None) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if pattern:
        return pattern.format(value)
    if isinstance(value, Integral):
        return f"{value:,}"
    return text.number(float(value)) if isinstance(value, Real) else str(value)


@dataclass(frozen=True)
class Picture:
    source: str
    caption: str
    wide: bool
    narrow_source: str | None

    @classmethod
    def of(cls, figure: Figure, caption: str, narrow: Figure | None = None) -> Self:
        """On a phone a wide figure scrolls sideways, unless it has a `narrow` version."""
        is_wide = figure.get_figwidth() > 1.3 * figures.HALF
        return cls(_embedded(figure), caption, is_wide, None if narrow is None else _embedded(narrow))


def _embedded(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(figures.png(figure)).decode()


@dataclass(frozen=True)
class Folded:
    """Blocks that stay shut until the reader opens them."""

    title: str
    blocks: Sequence["Block"]


Block = Text | Lines | Bullets | Verdict | Cards | Table | Picture | Folded


@cache
def _templates() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sojourn.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment


def document(title: str, subtitle: str, sections: Mapping[str, Sequence[Block]]) -> str:
    """A whole page that needs no other file and runs no script. `sections` are by title; empty ones are left out."""
    filled = {name: blocks for name, blocks in sections.items() if blocks}
    return _templates().get_template("page.html").render(title=title, subtitle=subtitle, sections=filled)


def fragment(blocks: Sequence[Block]) -> str:
    """HTML for a notebook, in the notebook's own style."""
    return _templates().get_template("fragment.html").render(blocks=blocks)


def write(path: str | Path, html: str) -> Path:
    write_atomically(path, html)
    return Path(path)
