"""The figures of a simulation study, after those of Boverhof's."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from sojourn.errors import unknown
from sojourn.report.drawing import Axes, Figure, axes, figures, style
from sojourn.study.estimators import LEVEL
from sojourn.study.running.runner import Results

GroupedBy = Literal["truth", "length"]
Measured = Literal[
    "rmse",
    "relative_rmse",
    "coverage",
    "width",
    "unsigned_bias",
    "decoding_accuracy",
    "not_converged",
    "failed",
]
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
_DOTS = {"bias": "bias", "relative_bias": "relative bias", "mean": "mean estimate"}


@dataclass(frozen=True, eq=False, repr=False)
class StudyPlots:
    """The figures of a study, as `StudyResult.plot` gives them. Each method returns a matplotlib Figure.

    Examples
    --------
    >>> result = sj.Study(hmm, [100, 200], replications=4, estimator=sj.Gibbs(200, 50)).run()
    >>> figure = result.plot.measure("rmse", "y.mean")
    >>> figure.axes[0].get_ylabel()
    'RMSE'
    >>> figure = result.plot.bias("transitions", by="length")
    >>> len(figure.axes)
    2
    """

    _summary: pd.DataFrame
    _parameters: pd.DataFrame
    _results: Results

    def measure(
        self,
        name: Measured = "rmse",
        block: str | None = None,
        by: GroupedBy = "truth",
        ax: Axes | None = None,
    ) -> Figure:
        """A column of `summary`, with bars of two Monte Carlo standard errors.

        Parameters
        ----------
        name : str
            "rmse", "relative_rmse", "coverage", "width" or "unsigned_bias", of a block; or "decoding_accuracy",
            "not_converged" or "failed", of the fits.
        block : str, optional
            The key of a parameter, such as "y.mean". By default the first.
        by : {"truth", "length"}
            Whether each truth or each size gets a line.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        if name not in MEASURES:
            raise unknown("measure", name, MEASURES)
        rows = _rows(self._summary, block)
        across, lines = _arrangement(rows, by)
        figure, ax = figures.panel(ax, height=figures.HEIGHT + 0.07 * max(lines.nunique() - 3, 0))
        ticks = list(dict.fromkeys(rows[across]))
        groups = dict(list(rows.groupby(lines, sort=False)))
        handles = []
        for part, colour in zip(groups.values(), style.colours(len(groups)), strict=True):
            x = part.truth.map(ticks.index) if across == "truth" else part[across]
            handles.append(axes.error_line(ax, x, part[name], part[f"{name}_se"], colour, 1.3))
        _mark_sizes(ax, across, ticks)
        if name == "coverage":
            ax.axhline(LEVEL, color=style.MUTED, linewidth=0.8, linestyle="--")
        elif name != "decoding_accuracy":
            ax.set_ylim(bottom=0)
        of_fits = name in ("decoding_accuracy", "not_converged", "failed")
        title = None if of_fits else rows.block.iloc[0]
        style.label(ax, x=None if across == "truth" else across, y=MEASURES[name], title=title)
        if len(groups) > 1 and len(figure.axes) == 1:
            style.legend(figure, handles, groups, loc="outside lower center", ncols=3)
        elif len(groups) > 1:
            style.legend(ax, handles, groups)
        return figure

    def bias(self, block: str | None = None, by: GroupedBy = "truth", relative: bool = False) -> Figure:
        """The bias of each entry of a parameter.

        Parameters
        ----------
        block : str, optional
            The key of a parameter, such as "y.mean". By default the first.
        by : {"truth", "length"}
            Whether each truth or each size gets a panel.
        relative : bool
            Whether to divide by the true value.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return self._dots(block, by, "relative_bias" if relative else "bias")

    def means(self, block: str | None = None, by: GroupedBy = "truth") -> Figure:
        """The mean estimate of each entry in each scenario, against a bar at the truth.

        Parameters
        ----------
        block : str, optional
            The key of a parameter, such as "y.mean". By default the first.
        by : {"truth", "length"}
            Whether each truth or each size gets a panel.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return self._dots(block, by, "mean")

    def spread(self, block: str | None = None, truth: str | None = None) -> Figure:
        """The distribution of each entry's estimates against a bar at the truth; a panel for each size.

        Parameters
        ----------
        block : str, optional
            The key of a parameter, such as "y.mean". By default the first.
        truth : str, optional
            Its name. By default the first.

        Returns
        -------
        matplotlib.figure.Figure
        """
        rows = _rows(self._parameters, block)
        truths = list(dict.fromkeys(rows.truth))
        if truth not in (None, *truths):
            raise unknown("truth", truth, truths)
        rows = rows[rows.truth == (truth or truths[0])]
        scenarios = [scenario for scenario in self._results if scenario.name == rows.truth.iloc[0]]
        figure, cells = _panels([rows] * len(scenarios), across=5)
        for ax, scenario, size in zip(cells, scenarios, dict.fromkeys(rows["size"]), strict=True):
            entries, records = scenario.entries, self._results[scenario]
            places = np.flatnonzero(entries.keys == rows.block.iloc[0])[:MOST_PARAMETERS]
            estimates = records.values[~records.failed, 0]
            estimates = np.where(entries.is_angle, entries.true + entries.errors(estimates), estimates)
            _ridges(ax, estimates[:, places])
            _true_bars(ax, entries.true[places], np.arange(len(places)))
            style.label(ax, x="estimate", title=f"{scenario.name}, {size}")
        _share_x(cells)
        return figure

    def of_truths(self, names: list[str]) -> "StudyPlots":
        """The same plots, of some truths only.

        Parameters
        ----------
        names : list of str
            The truths to keep.

        Returns
        -------
        StudyPlots
        """
        summary, parameters = (table[table.truth.isin(names)] for table in (self._summary, self._parameters))
        return StudyPlots(summary, parameters, self._results)

    def _dots(self, block: str | None, by: GroupedBy, column: str) -> Figure:
        rows = _rows(self._parameters, block)
        panel, colour = ("truth", "size") if _by_truth(by) else ("size", "truth")
        panels, kinds = dict(list(rows.groupby(panel, sort=False))), list(dict.fromkeys(rows[colour]))
        figure, cells = _panels(list(panels.values()), 5 if panel == "size" else 3)
        colours, handles = style.colours(len(kinds)), {}
        for ax, (title, part) in zip(cells, panels.items(), strict=True):
            places = part.parameter.map({name: place for place, name in enumerate(_shown(part))})
            for kind, own in part.groupby(colour, sort=False):
                rank = kinds.index(kind)
                y = places[own.index] + 0.6 * ((rank + 0.5) / len(kinds) - 0.5)
                (handles[kind],) = ax.plot(own[column], y, "o", markersize=3, color=colours[rank])
            if column == "mean":
                _true_bars(ax, part.true_value, places)
            else:
                ax.axvline(0, color=style.MUTED, linewidth=0.8)
            style.label(ax, x=_DOTS[column], title=title)
        _share_x(cells)
        style.legend(figure, list(handles.values()), handles, loc="outside right upper")
        return figure


def _panels(parts: list[pd.DataFrame], across: int) -> tuple[Figure, list[Axes]]:
    """A panel for each part of one block's table, with a row for each of its parameters."""
    names, block, across = list(map(_shown, parts)), parts[0].block.iloc[0], min(across, len(parts))
    height = 1.0 + 0.2 * max(4, *map(len, names))
    figure, cells = figures.grid(len(names), across, min(figures.WIDE / across, figures.HALF), height)
    for place, (ax, own) in enumerate(zip(cells, names, strict=True)):
        named = own if place % across == 0 or own != names[place - 1] else []
        ax.set_yticks(range(len(named)), [style.plain(name.removeprefix(block)) for name in named])
        ax.set_ylim(len(own) - 0.5, -0.5)
        between = np.arange(len(own) - 1) + 0.5
        ax.hlines(between, 0, 1, style.FAINT, lw=0.5, transform=ax.get_yaxis_transform())
        ax.locator_params(axis="x", nbins=4 if across <= 3 else 2)
        style.label(ax, y=block if place % across == 0 else None)
    return figure, cells


def _rows(table: pd.DataFrame, block: str | None) -> pd.DataFrame:
    blocks = list(dict.fromkeys(table.block))
    if block not in (None, *blocks):
        raise unknown("block", block, blocks)
    rows = table[table.block == (block or blocks[0])]
    pattern = "{:,} x {:,}" if (table.sequences > 1).any() else "{1:,} steps"
    return rows.assign(size=list(map(pattern.format, rows.sequences, rows.length)))


def _by_truth(by: GroupedBy) -> bool:
    if by not in ("truth", "length"):
        raise unknown("grouping", by, ["truth", "length"])
    return by == "truth"


def _arrangement(rows: pd.DataFrame, by: GroupedBy) -> tuple[str, pd.Series]:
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
    axes.log_axis(ax)
    if len(ticks) <= 6:
        ax.set_xticks(ticks)


def _shown(rows: pd.DataFrame) -> list[str]:
    return list(dict.fromkeys(rows.parameter))[:MOST_PARAMETERS]


def _share_x(cells: list[Axes]) -> None:
    limits = np.array([ax.get_xlim() for ax in cells])
    for ax in cells:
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
