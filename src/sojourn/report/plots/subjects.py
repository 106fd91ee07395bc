"""The spread of parameters between subjects, or other groups."""

import itertools
from functools import partial

import numpy as np
import pandas as pd

from sojourn.diagnostics.effects.subjects import Variation
from sojourn.diagnostics.summaries.tables import axis_labels
from sojourn.model.parameterised import Parameterised
from sojourn.report import words
from sojourn.report.drawing import Axes, axes, style
from sojourn.report.drawing.panels import Mark, Panel
from sojourn.report.plots.series import dot_size

_GOLDEN = 0.618034  # its multiples scatter evenly, with no random numbers


def _entries(model: Parameterised, variation: Variation) -> list[tuple[int, int, str]]:
    """The place, state and name of each entry that varies. Staying is left out: it is what the moves leave."""
    spec, key, found = model.spec, variation.key, []
    labels, count = axis_labels(model.layout, key), model.layout.state_axes(key)
    for place, entry in enumerate(itertools.product(*(range(len(axis)) for axis in labels))):
        names = [str(axis[k]) for axis, k in zip(labels, entry, strict=True)]
        stays = count > 1 and entry[count - 1] == entry[count - 2]
        varies = np.ptp(variation.limits[:, place]) > 0 or len(labels) == 1
        if varies and not stays and not np.isnan(variation.typical[place]):
            states = " → ".join(names[:count]) if count > 1 else words.state_names(spec)[entry[0]]
            found.append((place, entry[max(count - 2, 0)], ", ".join([states, *names[count:]])))
    return found


def _draw(model: Parameterised, variation: Variation, ax: Axes) -> None:
    entries, colours = _entries(model, variation), style.colours(model.spec.states)
    count = len(variation.groups)
    size = dot_size(8 * count)
    scatter = 0.5 * ((np.arange(count) * _GOLDEN + 0.5) % 1 - 0.5)
    for x, (place, state, _) in enumerate(entries):
        low, high = variation.limits[:, place]
        ax.bar(x, high - low, 0.7, low, color=colours[state], alpha=style.BAND)
        ax.plot(x + scatter, variation.groups[:, place], "o", color=colours[state], ms=size, mew=0)
        ax.hlines(variation.typical[place], x - 0.35, x + 0.35, color=style.INK, zorder=3)
    ax.use_sticky_edges = False
    axes.label_axis(ax.xaxis, [name for *_, name in entries])
    style.label(ax, y=variation.key)
    if variation.key == model.layout.chain.block.key:
        axes.share_axis(ax.yaxis)
        ax.set_ylim(bottom=0)
        style.label(ax, y=f"chance in {words.one_step(model.spec)}")


def subject_panels(model: Parameterised, variations: list[Variation]) -> list[Panel]:
    return [
        Panel(
            partial(_draw, model, item),
            f"The spread of {item.key}. Each dot is the estimate for one {item.column}.",
            [Mark(f"typical {item.column}", style.INK, "-"), Mark("95% lie in here", style.FAINT)],
        )
        for item in variations
        if _entries(model, item)
    ]


def subject_table(model: Parameterised, variations: list[Variation]) -> pd.DataFrame:
    rows = [
        (item.key, name, item.column, item.typical[place], *item.limits[:, place])
        for item in variations
        for place, _, name in _entries(model, item)
    ]
    return pd.DataFrame(rows, columns=["parameter", "of", "varies by", "typical", "95% from", "to"])
