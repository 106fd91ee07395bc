"""Making figures that pyplot does not hold, and turning them into images."""

import io
from functools import partial

from sojourn.errors import SojournError
from sojourn.report.drawing import Axes, Figure, style

HALF, WIDE, HEIGHT = 4.6, 9.4, 3.1  # inches
_DOTS_AN_INCH = 160  # sharp on a dense screen


def png(figure: Figure) -> bytes:
    """In 256 colours, which a plot does not miss, at a third of the size."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image

    figure.set_dpi(_DOTS_AN_INCH)
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    reduced = Image.frombytes("RGBA", size, pixels).convert("RGB").quantize(method=Image.Quantize.FASTOCTREE)
    # Merging colours dims white a little, which would show against the page.
    reduced.putpalette([255 if value > 252 else value for value in reduced.getpalette() or ()])
    image = io.BytesIO()
    reduced.save(image, "png")
    return image.getvalue()


def _notebook_image(figure: Figure) -> tuple[bytes, dict[str, int]]:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=_DOTS_AN_INCH)
    return image.getvalue(), {"width": round(100 * figure.get_figwidth())}


def _open_window(figure: Figure) -> None:
    from matplotlib import pyplot

    pyplot.figure(figure)
    pyplot.show()


def grid(
    count: int, columns: int = 2, width: float = HALF, height: float = HEIGHT
) -> tuple[Figure, list[Axes]]:
    """A new figure of `count` panels, each of this size, in rows of at most `columns`."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    FigureCanvasAgg(figure)
    # By themselves, a notebook and `show` work only for figures that pyplot made.
    vars(figure).update(_repr_png_=partial(_notebook_image, figure), show=partial(_open_window, figure))
    cells = figure.add_gridspec(rows, columns)
    axes = [figure.add_subplot(cells[position]) for position in range(count)]
    for ax in axes:
        style.dress(ax)
    return figure, axes


def panel(ax: Axes | None = None, width: float = HALF, height: float = HEIGHT) -> tuple[Figure, Axes]:
    """The caller's axes with their figure, or a new figure of one panel."""
    from matplotlib.axes import Axes

    if ax is None:
        figure, (ax,) = grid(1, 1, width, height)
        return figure, ax
    if not isinstance(ax, Axes) or (owner := ax.get_figure(root=True)) is None:
        raise SojournError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    return owner, ax
