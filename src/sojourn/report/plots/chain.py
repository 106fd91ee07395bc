"""The hidden chain: its graph of moves, and how long its visits last."""

import textwrap
from functools import partial
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.diagnostics.checks.dwell import DwellCurve
from sojourn.diagnostics.inspection import Inspection
from sojourn.model.spec.spec import Spec
from sojourn.report import words
from sojourn.report.drawing import Axes, axes, style
from sojourn.report.drawing.panels import Mark, Panel, state_marks

_MOST_ARROWS, _MOST_LABELLED = 20, 12  # more would cover each other
_MOST_BANDS, _MOST_PANELS = 5, 16  # of stays in one panel, likewise; and the panels that more are spread over
MOST_IN_GRAPH = 6  # states; with more, arrows have no room for their chances, and a matrix says more
_MOST_WITH_STAYS = 12  # states; the circles of more have room only for their numbers
_RAREST = 5e-5  # a rarer move would be labelled 0%
_CURVATURE = 0.16  # keeps the two arrows between a pair of states apart


def chance(probability: float) -> str:
    """Rare moves, and so the stays that they leave, need more digits."""
    rarer = min(probability, 1 - probability)
    return f"{round(100 * probability, 0 if rarer > 0.1 else 1 if rarer > 0.005 else 2):g}%"


def _drawn_transitions(matrix: Array) -> list[tuple[int, int]]:
    """Each state's likeliest way out, and then the likeliest of the other moves."""
    leaving = matrix * (1 - np.eye(len(matrix)))
    rank = leaving + ((leaving == leaving.max(axis=1, keepdims=True)) & (leaving > _RAREST))
    order = np.argsort(-rank, axis=None)[: min(max(_MOST_ARROWS, len(matrix)), (leaving > _RAREST).sum())]
    return [divmod(int(place), len(matrix)) for place in order]


def _draw_graph(spec: Spec, matrix: Array, ax: Axes) -> None:
    from matplotlib.patches import Circle

    # Places are complex numbers on the unit circle, so that turning one is a product.
    count, colours = spec.states, style.colours(spec.states)
    places = 1j * np.exp(1j * np.pi * (1 - 2 * np.arange(count)) / count) * (count > 1)
    radius = min(0.27, 0.62 * np.sin(np.pi / max(count, 2)))
    moves = _drawn_transitions(matrix)
    for rank, (origin, target) in enumerate(moves):
        probability = matrix[origin, target]
        width = 0.4 + min(2.8, 16 / count) * np.sqrt(probability / matrix[moves[0]])
        text = chance(probability) * bool(rank < _MOST_LABELLED and count <= MOST_IN_GRAPH)
        _draw_move(ax, places[origin], places[target], radius, colours[origin], width, text)
    is_crowded = count > _MOST_WITH_STAYS
    circle: dict[str, Any] = {"facecolor": "white", "lw": 1.5 if is_crowded else 3, "zorder": 3}
    for state, (place, name) in enumerate(zip(places, words.state_names(spec), strict=True)):
        ax.add_patch(Circle((place.real, place.imag), radius, edgecolor=colours[state], **circle))
        inside = str(state) if is_crowded else chance(matrix[state, state])
        size = style.SMALL if count <= MOST_IN_GRAPH else 6 if is_crowded else 8
        ax.text(place.real, place.imag, inside, ha="center", va="center", fontsize=size, zorder=4)
        if not is_crowded:
            _name_circle(ax, name, place, 1j * np.sign(place.imag + 1e-6) if count <= 4 else place, radius)
    low, high = min(places.imag.min(), -0.3) - radius - 0.25, max(places.imag.max(), 0.3) + radius + 0.25
    ax.set(xlim=(-1.8, 1.8) if count > 4 else (-1.5, 1.5), ylim=(low, high), aspect="equal")
    ax.set_axis_off()


def _name_circle(ax: Axes, name: str, place: complex, outward: complex, radius: float) -> None:
    spot = place + outward * (radius + 0.07)
    sideways, upward = np.digitize([outward.real, outward.imag], [-0.35, 0.35])
    ha, va = ("right", "center", "left")[sideways], ("top", "center", "bottom")[upward]
    name = textwrap.fill(name, 16, max_lines=2, placeholder="…")
    ax.text(spot.real, spot.imag, style.plain(name), color=style.INK, fontsize=style.SMALL, ha=ha, va=va)


def _draw_move(
    ax: Axes, start: complex, end: complex, radius: float, colour: str, width: float, text: str
) -> None:
    from matplotlib.patches import FancyArrowPatch

    heading = (end - start) / abs(end - start)
    start, end = start + 1.1 * radius * heading * np.exp(-0.3j), end - 1.1 * radius * heading * np.exp(0.3j)
    ends = (start.real, start.imag), (end.real, end.imag)
    arrow = FancyArrowPatch(*ends, arrowstyle="-|>", mutation_scale=8 + 2.5 * width, shrinkA=0, shrinkB=0)
    arrow.set(connectionstyle=f"arc3,rad={_CURVATURE}", color=colour, linewidth=width)
    ax.add_patch(arrow)
    if text:
        # Short of the middle, where arrows cross.
        along = 0.36
        spot = start + (end - start) * (along - 2j * _CURVATURE * along * (1 - along))
        box = {"boxstyle": "round,pad=0.25", "facecolor": "white", "edgecolor": "none"}
        ax.text(spot.real, spot.imag, text, ha="center", va="center", fontsize=style.SMALL - 1, bbox=box)


def graph_panel(inspection: Inspection) -> Panel:
    spec, matrix = inspection.model.spec, inspection.usual_matrix
    left_out = np.count_nonzero(matrix * (1 - np.eye(len(matrix)))) > len(_drawn_transitions(matrix))
    is_crowded = spec.states > _MOST_WITH_STAYS
    held = "a state's number" if is_crowded else "the chance of staying in a state"
    caption = (
        f"What happens in {words.one_step(spec)}: each circle holds {held}, and each arrow shows the chance of a "
        f"move.{' The rarest moves are left out.' * bool(left_out)}"
        f"{' The chances vary, and are averaged over the data.' * inspection.moves_are_averaged}"
    )
    marks = state_marks(spec) if is_crowded and spec.names else []
    numbered = [mark._replace(name=f"{state}: {mark.name}") for state, mark in enumerate(marks)]
    return Panel(partial(_draw_graph, spec, matrix), caption, numbered)


def dwell_panels(spec: Spec, curves: list[DwellCurve]) -> list[Panel]:
    """Many states have a panel each, since their bands overlap. If they must share, neighbours go apart."""
    count = 1 if len(curves) <= _MOST_BANDS else min(len(curves), _MOST_PANELS)
    parts = [range(first, len(curves), count) for first in range(count)]
    return [dwell_panel(spec, {state: curves[state] for state in part}) for part in parts]


def dwell_panel(spec: Spec, curves: dict[int, DwellCurve]) -> Panel:
    """`curves` holds the states to show, by number."""
    unit, size = words.time_unit(spec, np.sqrt(max(curve.lengths[-1] for curve in curves.values())))
    colours, is_titled = style.colours(spec.states), len(curves) == 1 and spec.states > _MOST_BANDS

    def draw(ax: Axes) -> None:
        for state, curve in curves.items():
            x = curve.lengths * size
            if len(curve.simulated):
                lower, upper = np.quantile(curve.simulated, [0.05, 0.95], axis=0)
                ax.fill_between(x, lower, upper, step="pre", color=colours[state], alpha=style.BAND, lw=0)
            if curve.visits:
                ax.step(x, curve.decoded, where="pre", color=colours[state])
        ax.set_ylim(0, 1.02)
        ax.margins(x=0)
        axes.log_axis(ax)
        axes.share_axis(ax.yaxis)
        style.label(ax, x=f"length of a visit, in {unit}", y="visits at least so long")
        if is_titled:
            axes.title(ax, words.state_names(spec)[min(curves)])

    marks = [state_marks(spec)[state] for state in curves if not is_titled]
    caption = (
        "How long visits to each state last. Each line should stay near its band, which holds 90% of the data "
        "sets simulated from the model."
    )
    return Panel(draw, caption, [*marks, Mark("observed", style.INK, "-"), Mark("implied", style.FAINT)])
