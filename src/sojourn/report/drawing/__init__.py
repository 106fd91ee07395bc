"""Axes, panels and the style that all plots share."""

from typing import TYPE_CHECKING, Any

# For annotations. Importing matplotlib takes a third of a second, so it waits until something is drawn.
if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from matplotlib.axis import Axis as Axis
    from matplotlib.figure import Figure as Figure
else:
    Axes = Axis = Figure = Any
