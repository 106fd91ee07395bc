"""The figures of a simulation study, after those of Boverhof's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sojourn.errors import unknown
from sojourn.report.drawing import figures, style
from sojourn.study.estimators import LEVEL
from sojourn.study.running.runner import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MEASURES = {
    "rmse": "RMSE",
    "relative_rmse": "relative RMSE",
    "coverage": "coverage",
    "width": "interval width",
    "unsigned_bias": "bias without its sign",
    "decoding_accuracy": "decoding accuracy",
    "not_converged": "share not converged",
    "failed": "share failed",
}
MOST_PARAMETERS = 40  # rows of a panel
_ACROSS = 3  # panels


@dataclass(frozen=True, eq=False, repr=False)
class StudyPlots:
    """Each method returns a figure. `block` is a key of the parameters, by default the first.

    `by="truth"` gives a line or a panel to each truth, and `by="length"` to each size.
    """

    _summary: pd.DataFrame
    _parameters: pd.DataFrame
    _results: Results

    def measure(
        self, name: str = "rmse", block: str | None = None, by: str = "truth", ax: Axes | None = None
    ) -> Figure:
        """A column of `summary`, with bars of two Monte Carlo standard errors."""
        if name not in MEASURES:
            raise unknown("measure", name, MEASURES)
        rows = self._rows(self._summary, block)
        across, lines = _arrangement(rows, by)
        figure, ax = figures.panel(ax, height=figures.HEIGHT + 0.07 * max(lines.nunique() - 3, 0))
        ticks = list(dict.fromkeys(rows[across]))
        groups = dict(list(rows.groupby(lines, sort=False)))
        handles = []
        for part, colour in zip(groups.values(), style.colours(len(groups)), strict=True):
            x = part.truth.map(ticks.index) if across == "truth" else part[across]
            y, error = part[name].where(np.isfinite(part[name])), 2 * part[f"{name}_se"].fillna(0)
            handles.append(
                ax.errorbar(x, y, error, color=colour, marker="o", markersize=3.5, linewidth=1.3)[0]
            )
        _mark_sizes(ax, across, ticks)
        if name == "coverage":
            ax.axhline(LEVEL, color=style.MUTED, linewidth=0.8, linestyle="--")
        elif name != "decoding_accuracy":
            ax.set_ylim(bottom=0)
        of_fits = name in ("decoding_accuracy", "not_converged", "failed")
        style.label(
            ax,
            x=None if across == "truth" else across,
            y=MEASURES[name],
            title=None if of_fits else rows.block.iloc[0],
        )
        if len(groups) > 1:
            style.legend(figure if len(figure.axes) == 1 else ax, handles, groups, **_beside(figure))
        return figure

    def bias(self, block: str | None = None, by: str = "truth", relative: bool = False) -> Figure:
        """The bias of each parameter."""
        return self._dots(block, by, "relative_bias" if relative else "bias")

    def means(self, block: str | None = None, by: str = "truth") -> Figure:
        """The mean estimate of each parameter in each scenario, against a bar at the truth."""
        return self._dots(block, by, "mean")

    def spread(self, block: str | None = None, truth: str | None = None) -> Figure:
        """The distribution of each parameter's estimates against a bar at the truth; a panel for each size."""
        rows = self._rows(self._parameters, block)
        truths = list(dict.fromkeys(rows.truth))
        if truth not in (None, *truths):
            raise unknown("truth", truth, truths)
        rows = rows[rows.truth == (truth or truths[0])]
        scenarios = [scenario for scenario in self._results if scenario.name == rows.truth.iloc[0]]
        figure, axes = _panels([_shown(rows)] * len(scenarios), rows.block.iloc[0], across=5)
        for ax, scenario, size in zip(axes, scenarios, dict.fromkeys(rows["size"]), strict=True):
            entries, records = scenario.entries, self._results[scenario]
            places = np.flatnonzero(entries.keys == rows.block.iloc[0])[:MOST_PARAMETERS]
            estimates = records.values[~records.failed, 0]
            estimates = np.where(entries.is_angle, entries.true + entries.errors(estimates), estimates)
            _ridges(ax, estimates[:, places])
            _true_bars(ax, entries.true[places], np.arange(len(places)))
            style.label(ax, x="estimate", title=f"{scenario.name}, {size}")
        _share_x(axes)
        return figure

    def of_truths(self, names: list[str]) -> StudyPlots:
        """The same plots, of these truths only."""
        summary, parameters = (table[table.truth.isin(names)] for table in (self._summary, self._parameters))
        return StudyPlots(summary, parameters, self._results)

    def _dots(self, block: str | None, by: str, column: str) -> Figure:
        rows = self._rows(self._parameters, block)
        panel, colour = ("truth", "size") if _by_truth(by) else ("size", "truth")
        panels, kinds = dict(list(rows.groupby(panel, sort=False))), list(dict.fromkeys(rows[colour]))
        figure, axes = _panels(
            [_shown(part) for part in panels.values()], rows.block.iloc[0], 5 if panel == "size" else _ACROSS
        )
        colours, handles = style.colours(len(kinds)), {}
        for ax, (title, part) in zip(axes, panels.items(), strict=True):
            places = part.parameter.map({name: place for place, name in enumerate(_shown(part))})
            for kind, own in part.groupby(colour, sort=False):
                y = places[own.index] + 0.6 * ((kinds.index(kind) + 0.5) / len(kinds) - 0.5)
                (handles[kind],) = ax.plot(
                    own[column], y, "o", markersize=3, color=colours[kinds.index(kind)]
                )
            if column == "mean":
                _true_bars(ax, part.true_value, places)
            else:
                ax.axvline(0, color=style.MUTED, linewidth=0.8)
            style.label(ax, x=column.replace("mean", "mean estimate").replace("_", " "), title=title)
        _share_x(axes)
        style.legend(figure, list(handles.values()), handles, loc="outside right upper")
        return figure

    @staticmethod
    def _rows(table: pd.DataFrame, block: str | None) -> pd.DataFrame:
        blocks = list(dict.fromkeys(table.block))
        if block not in (None, *blocks):
            raise unknown("block", block, blocks)
        rows = table[table.block == (block or blocks[0])]
        many = (table.sequences > 1).any()
        sizes = [
            f"{n:,} x {t:,}" if many else f"{t:,} steps"
            for n, t in zip(rows.sequences, rows.length, strict=True)
        ]
        return rows.assign(size=sizes)


def _by_truth(by: str) -> bool:
    if by not in ("truth", "length"):
        raise unknown("grouping", by, ["truth", "length"])
    return by == "truth"


def _arrangement(rows: pd.DataFrame, by: str) -> tuple[str, pd.Series]:
    """The column along the x axis, and the name of each row's line."""
    if not _by_truth(by):
        return "truth", rows["size"]
    if rows.length.nunique() == 1 < rows.sequences.nunique():
        return "sequences", rows.truth
    if rows.sequences.nunique() > 1:
        return "length", rows.truth + ", " + rows.sequences.astype(str) + " sequences"
    return "length", rows.truth


def _mark_sizes(ax: Axes, across: str, ticks: list[Any]) -> None:
    if across == "truth":
        slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if sum(map(len, ticks)) > 36 else {}
        ax.set_xticks(range(len(ticks)), list(map(style.plain, ticks)), **slant)
        ax.set_xlim(-0.3, len(ticks) - 0.7)
        return
    ax.set_xscale("log")
    style.plain_log_ticks(ax.xaxis)
    if len(ticks) <= 6:
        ax.set_xticks(ticks)


def _beside(figure: Figure) -> dict[str, Any]:
    return {"loc": "outside lower center", "ncols": 3} if len(figure.axes) == 1 else {}


def _shown(rows: pd.DataFrame) -> list[str]:
    return list(dict.fromkeys(rows.parameter))[:MOST_PARAMETERS]


def _panels(names: list[list[str]], block: str, across: int) -> tuple[Figure, list[Axes]]:
    """A panel for each list of parameters, with a row for each of them."""
    across = min(across, len(names))
    height = 1.0 + 0.2 * max(4, *map(len, names))
    figure, axes = figures.grid(len(names), across, min(figures.WIDE / across, figures.HALF), height)
    for place, (ax, own) in enumerate(zip(axes, names, strict=True)):
        is_named = place % across == 0 or own != names[place - 1]
        labels = [style.plain(name.removeprefix(block)) for name in own]
        ax.set_yticks(range(len(own) * is_named), labels * is_named)
        ax.set_ylim(len(own) - 0.5, -0.5)
        ax.hlines(
            np.arange(len(own) - 1) + 0.5, 0, 1, style.FAINT, lw=0.5, transform=ax.get_yaxis_transform()
        )
        ax.locator_params(axis="x", nbins=4 if across <= _ACROSS else 2)
        style.label(ax, y=block if place % across == 0 else None)
    return figure, axes


def _share_x(axes: list[Axes]) -> None:
    limits = np.array([ax.get_xlim() for ax in axes])
    for ax in axes:
        ax.set_xlim(limits.min(), limits.max())


def _true_bars(ax: Axes, values: Any, places: Any) -> None:
    ax.vlines(values, places - 0.45, places + 0.45, color=style.INK, linewidth=1.2, zorder=3)


def _ridges(ax: Axes, estimates: np.ndarray) -> None:
    """A histogram in each row, of all but the wildest hundredth."""
    from matplotlib.collections import PolyCollection

    outlines = []
    for place, values in enumerate(estimates.T if len(estimates) else ()):
        values = np.nan_to_num(values)
        ends = np.quantile(values, [0.005, 0.995], method="nearest")
        counts, edges = np.histogram(values, 24, ends + 1e-9 * np.abs(ends).max() * np.array([-1, 1]))
        heights = np.concatenate([[0], np.repeat(counts / counts.max(), 2), [0]])
        outlines.append(np.column_stack([np.repeat(edges, 2), place + 0.45 - 0.9 * heights]))
    ax.add_collection(PolyCollection(outlines, facecolor=style.colours(1)[0], alpha=0.65, linewidth=0))
    ax.autoscale_view(scaley=False)
