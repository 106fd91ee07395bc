"""A panel is one axes' worth of drawing. A plot lays several out in a figure; a report shows each by itself."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sojourn.errors import SojournError
from sojourn.model.spec.spec import Spec
from sojourn.report import words
from sojourn.report.drawing import Axes, Figure, figures, style

MOST_PANELS = 64  # a larger figure could not be read
_LETTERS_AN_INCH = 13.5  # in the small font
_LEGEND_ROW = 0.19  # inches


class Mark(NamedTuple):
    """An entry of a legend: a patch, or a line of this dash pattern."""

    name: str
    colour: Any
    line: Any = None


@dataclass(frozen=True)
class Panel:
    draw: Callable[[Axes], None]
    caption: str  # what it shows, for a reader who does not know the package
    marks: Sequence[Mark] = ()


def state_marks(spec: Spec) -> list[Mark]:
    return list(map(Mark, words.state_names(spec), style.colours(spec.states)))


def arrange(
    panels: Sequence[Panel],
    ax: Any = None,
    columns: int = 2,
    width: float = figures.HALF,
    height: float = figures.HEIGHT,
) -> Figure:
    """On the caller's axes, one for each panel, or else in a new figure with one legend beneath."""
    if not panels:
        raise SojournError("There is nothing to draw: none of what was chosen has a value here.")
    marks = list(dict.fromkeys(mark for panel in panels for mark in panel.marks))
    if ax is None:
        if len(panels) > MOST_PANELS:
            raise SojournError(f"This plot would have {len(panels):,} panels. Choose a part of it.")
        figure, axes = figures.grid(len(panels), columns, width, height)
    elif len(axes := list(np.ravel(ax))) == len(panels):
        figure, *_ = (figures.panel(item)[0] for item in axes)
    else:
        raise SojournError(
            f"This plot has {len(panels)} panel(s), but ax holds {len(axes)}. Pass as many axes, or choose one "
            "panel with the plot's other arguments."
        )
    for panel, item in zip(panels, axes, strict=True):
        panel.draw(item)
    if marks and ax is None:
        _legend_beneath(figure, marks)
    elif marks:
        style.legend(axes[0], _handles(marks), [mark.name for mark in marks], loc="upper right", frameon=True)
    return figure


def _handles(marks: Sequence[Mark]) -> list[Any]:
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    return [
        Line2D([], [], color=colour, linestyle=line) if line else Patch(facecolor=colour)
        for _, colour, line in marks
    ]


def _legend_beneath(figure: Figure, marks: Sequence[Mark]) -> None:
    """In as many columns as fit. The figure grows, so that the panels keep their size."""
    room = int(figure.get_figwidth() * _LETTERS_AN_INCH)
    names = [textwrap.fill(mark.name, room - 6, max_lines=3) for mark in marks]
    lengths = [len(name) + 6 for name in names]
    most = len(names) if sum(lengths) <= room else max(room // max(lengths), 1)
    rows = -(-len(names) // most)
    lines = rows + sum(name.count("\n") for name in names)
    figure.set_figheight(figure.get_figheight() + _LEGEND_ROW * lines)
    style.legend(figure, _handles(marks), names, loc="outside lower center", ncols=-(-len(names) // rows))
