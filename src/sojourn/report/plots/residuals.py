"""The four plots of forecast pseudo-residuals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.diagnostics.checks.residuals import autocorrelations
from sojourn.diagnostics.inspection import Inspection, Series
from sojourn.errors import unknown
from sojourn.inference.states.sequential import forecast_residuals
from sojourn.report.drawing import Axes, axes, style
from sojourn.report.drawing.panels import Panel
from sojourn.report.drawing.timeline import Timeline
from sojourn.report.plots.series import dot_size, visible

_CAPTIONS = {
    "series": "The residuals of {} in order. They should form an even band, with 95% between the dashed lines.",
    "histogram": "The residuals of {} should fill the bell curve.",
    "qq": "The sorted residuals of {} against those of a perfect model. They should follow the line.",
    "autocorrelation": "How far each residual of {} follows earlier ones. The bars should stay in the band.",
}
KINDS = tuple(_CAPTIONS)
_Z = 1.96  # 95% of standard Normal values lie within it
_MOST_LAGS = 40  # more bars would run together


@dataclass(frozen=True)
class _Residuals:
    name: str
    by_step: Array
    line: Timeline

    @cached_property
    def ordered(self) -> Array:
        return np.sort(self.by_step[~np.isnan(self.by_step)])

    def series(self, ax: Axes) -> None:
        kept, size = visible(self.line.x, self.by_step), dot_size(2 * len(self.ordered))
        ax.plot(self.line.x[kept], self.by_step[kept], "o", color=style.ACCENT, ms=size, mew=0)
        for limit in (-_Z, _Z):
            ax.axhline(limit, color=style.INK, linestyle="--", linewidth=0.8)
        self.line.dress(ax, slice(0, len(self.by_step)))
        style.label(ax, y=self.name)

    def histogram(self, ax: Axes) -> None:
        count = int(np.clip(1.5 * np.sqrt(len(self.ordered)), 10, 45))
        counts, edges = np.histogram(self.ordered, count, (-4.5, 4.5))
        ax.stairs(counts / len(self.ordered) / np.diff(edges), edges, fill=True, color=style.FAINT, lw=0)
        z = np.linspace(-4.5, 4.5, 181)
        ax.plot(z, np.exp(-z * z / 2) / np.sqrt(2 * np.pi), color=style.ACCENT)
        style.label(ax, x=self.name, y="density")

    def qq(self, ax: Axes) -> None:
        count = len(self.ordered)
        # Even steps of the Normal quantile keep every point of the tails, and thin the middle.
        ranks = np.unique((special.ndtr(np.linspace(-6, 6, 3000)) * count).astype(int))
        expected = special.ndtri((ranks + 0.5) / count)
        few = slice(None, None, len(ranks) // 150 + 1)
        limits = special.betaincinv(ranks[few] + 1, count - ranks[few], np.array([[0.025], [0.975]]))
        lower, upper = special.ndtri(limits)
        axes.band(ax, expected[few], lower, upper, style.MUTED)
        ax.plot(expected[[0, -1]], expected[[0, -1]], color=style.MUTED, linewidth=0.9)
        ax.plot(expected, self.ordered[ranks], "o", color=style.ACCENT, markersize=2.8, markeredgewidth=0)
        style.label(ax, x="standard Normal quantile", y=self.name)

    def autocorrelation(self, ax: Axes) -> None:
        most = int(np.clip(len(self.ordered) // 5, 1, _MOST_LAGS))
        correlations, pairs = autocorrelations(self.by_step, self.line.steps.ends, most)
        lags, reach = np.arange(1, most + 1), _Z / np.sqrt(np.maximum(pairs, _Z**2))
        ax.stairs(reach, np.arange(most + 1) + 0.5, baseline=-reach, fill=True, color=style.FAINT, lw=0)
        ax.vlines(lags, 0, correlations, color=style.ACCENT, linewidth=2)
        ax.axhline(0, color=style.MUTED, linewidth=0.8)
        top = 1.15 * max(0.1, np.abs(correlations).max(), reach[0])
        ax.set_ylim(-top, top)
        ax.locator_params(axis="x", integer=True)
        style.label(ax, x=f"lag of the {self.name}, in observations", y="autocorrelation")


def residual_panels(
    inspection: Inspection, columns: list[Series], kinds: tuple[str, ...], rng: np.random.Generator
) -> list[Panel]:
    """For each column that has a residual, a panel of each kind."""
    for kind in kinds:
        if kind not in KINDS:
            raise unknown("residual plot", kind, KINDS)
    by_column = forecast_residuals(inspection.model, inspection.problem, rng)
    line, panels = Timeline.of(inspection.model.spec, inspection.steps), []
    for name in (series.name for series in columns):
        residuals = _Residuals(f"residual of {axes.shortened(name, 22)}", by_column[name], line)
        if len(residuals.ordered):
            panels += [Panel(getattr(residuals, kind), _CAPTIONS[kind].format(name)) for kind in kinds]
    return panels
