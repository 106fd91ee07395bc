"""Blocks of text, tables and pictures as HTML, and the page that holds them. Every string is escaped."""

import base64
from collections.abc import Mapping, Sequence
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NewType

import numpy as np
import pandas as pd

from sojourn.diagnostics import text
from sojourn.io.files import write_atomically
from sojourn.report.drawing import Figure, figures

Block = NewType("Block", str)  # HTML from a macro of blocks.html, which Jinja does not escape again


@cache
def _templates() -> Any:
    import jinja2

    return jinja2.Environment(
        loader=jinja2.PackageLoader("sojourn.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _macros() -> Any:
    return _templates().get_template("blocks.html").module


def paragraph(words: str, quiet: bool = False) -> Block:
    """It keeps its line breaks. A quiet one is small and grey."""
    return _macros().paragraph(words.splitlines(), quiet)


def bullets(items: Sequence[str], marks: Sequence[bool] = ()) -> Block:
    """`marks` may hold True or False for each item, which puts a tick or a cross before it."""
    return _macros().bullets(items, marks)


def verdict(good: bool, headline: str, words: str) -> Block:
    return _macros().verdict(good, headline, words)


def cards(items: Sequence[tuple[str, str, list[tuple[str, str]]]]) -> Block:
    """Each has a title, a colour, and pairs of a name and a value."""
    return _macros().cards(items)


def folded(title: str, blocks: Sequence[Block]) -> Block:
    """Blocks that stay shut until the reader opens them."""
    return _macros().folded(title, blocks)


def table(
    frame: pd.DataFrame,
    caption: str = "",
    formats: Mapping[str, str] | None = None,
    colours: Sequence[str] = (),
    highlight: int | None = None,
) -> Block:
    """The frame's columns, without its index. `formats` maps a column to a pattern such as "{:.1%}".

    `colours` puts a swatch before each row, and the row at position `highlight` is set in bold.
    """
    patterns = [(formats or {}).get(name) for name in frame.columns]
    rows = [list(map(_cell, row, patterns)) for row in frame.itertuples(index=False, name=None)]
    numeric = [dtype.kind in "iuf" for dtype in frame.dtypes]
    return _macros().table(frame.columns, numeric, rows, caption, colours, highlight)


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


def picture(figure: Figure, caption: str, narrow: Figure | None = None) -> Block:
    """On a phone a wide figure scrolls sideways, unless it has a `narrow` version."""
    is_wide = figure.get_figwidth() > 1.3 * figures.HALF
    return _macros().picture(_embedded(figure), caption, is_wide, narrow and _embedded(narrow))


def _embedded(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(figures.png(figure)).decode()


def fragment(blocks: Sequence[Block]) -> str:
    """HTML for a notebook, in the notebook's own style."""
    return _templates().get_template("fragment.html").render(blocks=blocks)


def write(path: str | Path, title: str, subtitle: str, sections: Mapping[str, Sequence[Block]]) -> Path:
    """A whole page that needs no other file and runs no script. `sections` are by title; empty ones are left out."""
    filled = {name: blocks for name, blocks in sections.items() if blocks}
    html = _templates().get_template("page.html").render(title=title, subtitle=subtitle, sections=filled)
    write_atomically(path, html)
    return Path(path)
