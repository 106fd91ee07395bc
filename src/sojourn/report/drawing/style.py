"""One look for every plot, set on the axes themselves since rcParams are shared between threads."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sojourn.report.drawing import Axes, Figure

INK = "#22272e"
MUTED = "#66707a"
FAINT = "#d0d5db"  # observed data behind a model's curves
ACCENT = "#3d4f66"  # a curve that belongs to no state
BAND = 0.2  # the opacity of an interval
SMALL = 9  # points

# Okabe and Ito's colours, then Paul Tol's: both sets were chosen for colour-blind readers.
_PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"),
    *("#332288", "#ddcc77", "#882255", "#999933", "#555555", "#aa4499"),
)


def colours(count: int) -> list[str]:
    """A colour for each state, or for each of any other things that a plot tells apart."""
    if count <= len(_PALETTE):
        return list(_PALETTE[:count])
    from matplotlib import colormaps, colors

    return [colors.to_hex(colour) for colour in colormaps["viridis"](np.linspace(0, 0.95, count))]


def shades(count: int) -> list[str]:
    """Slate, from dark to light, for chains and other things that must not be taken for states."""
    from matplotlib import colors

    dark, light = np.array(colors.to_rgb("#1d2b3f")), np.array(colors.to_rgb("#a9b8cb"))
    return [colors.to_hex(tuple(dark + share * (light - dark))) for share in np.linspace(0, 1, count)]


def plain(text: object) -> str:
    """Users' text in a form that matplotlib does not take for mathematics."""
    return str(text).replace("$", r"\$")


def dress(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(MUTED)
    ax.tick_params(color=MUTED, labelcolor=INK, labelsize=SMALL, length=3)
    ax.ticklabel_format(useOffset=False, scilimits=(-5, 7))


def label(ax: Axes, x: object = None, y: object = None, title: object = None) -> None:
    if x is not None:
        ax.set_xlabel(plain(x), color=INK, fontsize=SMALL + 0.5)
    if y is not None:
        ax.set_ylabel(plain(y), color=INK, fontsize=SMALL + 0.5)
    if title is not None:
        # A fixed height spares matplotlib from measuring every tick label to place the title.
        ax.set_title(plain(title), color=INK, fontsize=SMALL + 1, loc="left", y=1.0)


def legend(owner: Axes | Figure, handles: Sequence[Any], names: Iterable[object], **options: Any) -> None:
    """Takes the names as they are: a label set on an artist is dropped if it starts with an underscore."""
    look: dict[str, Any] = {"fontsize": SMALL, "frameon": False, "handlelength": 1.3, "columnspacing": 1.2}
    owner.legend(handles, [plain(name) for name in names], **(look | options))
