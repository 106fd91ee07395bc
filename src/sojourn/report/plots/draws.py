"""Traces and densities of a posterior's draws."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sojourn.arrays import Array
from sojourn.diagnostics.summaries.tables import entry_names
from sojourn.errors import unknown
from sojourn.estimation.mcmc.sampled import Sampled
from sojourn.families.links import mean_direction
from sojourn.model.parameters.block import Slot
from sojourn.report.drawing import Axes, axes, style
from sojourn.report.drawing.panels import Mark, Panel

_SHOWN_BY_DEFAULT = 12  # four rows of panels
_MOST_POINTS = 3000  # of all chains in a trace
_BINS = 200  # far narrower than the kernel's bandwidth


@dataclass(frozen=True)
class Entry:
    """One number among the parameters."""

    key: str
    name: str
    draws: Array  # (chains, draws); angles are unwrapped round their mean
    r_hat: float
    colour: str  # of its state

    def _draw_trace(self, ax: Axes) -> None:
        every = self.draws.size // _MOST_POINTS + 1
        for chain, colour in zip(self.draws, style.shades(len(self.draws)), strict=True):
            ax.plot(np.arange(0, len(chain), every), chain[::every], color=colour, linewidth=0.6, alpha=0.8)
        ax.margins(x=0)
        style.label(ax, x="draw" + f" (R-hat {self.r_hat:.3f})" * bool(np.isfinite(self.r_hat)))
        axes.title(ax, self.name)

    def _draw_density(self, ax: Axes) -> None:
        x, density = _density(self.draws.ravel())
        lower, upper = np.quantile(self.draws, [0.025, 0.975])
        ax.fill_between(x, density, where=(x >= lower) & (x <= upper), color=self.colour, alpha=0.3, lw=0)
        ax.plot(x, density, color=self.colour)
        ax.set_ylim(bottom=0)
        ax.locator_params(axis="x", nbins=5)
        style.label(ax, y="density")
        axes.title(ax, self.name)

    @property
    def trace(self) -> Panel:
        colours = style.shades(len(self.draws))
        marks = [Mark(f"chain {k}", colour, "-") for k, colour in enumerate(colours)] * (1 < len(colours) < 9)
        caption = f"The draws of {self.name}. The chains should overlap, with no drift."
        return Panel(self._draw_trace, caption, marks)

    @property
    def density(self) -> Panel:
        return Panel(self._draw_density, f"What the data say of {self.name}. The shading holds 95%.")


def _density(values: Array) -> tuple[Array, Array]:
    """A binned kernel density estimate, reflected at its ends so that it stays within the parameter's range."""
    from scipy import ndimage

    low, first, third, high = np.quantile(values, [0.0005, 0.25, 0.75, 0.9995])
    counts, edges = np.histogram(values, _BINS, (low, high))
    width = edges[1] - edges[0]
    bandwidth = 0.9 * min(values.std(), (third - first) / 1.34) * len(values) ** -0.2  # Silverman (1986)
    smooth = ndimage.gaussian_filter1d(counts.astype(float), max(bandwidth / width, 0.5), mode="reflect")
    return edges[:-1] + width / 2, smooth / len(values) / width


def _is_of_chain(slot: Slot) -> bool:
    """The correlations of a tag have no owner either, but neither states nor a term."""
    return slot.name.owner is None and bool(slot.state_axes or slot.name.term)


def entries(sampled: Sampled) -> list[Entry]:
    """All that vary, those of the emissions first."""
    layout, found = sampled.problem.layout, []
    colours = style.colours(layout.spec.states)
    for key in sorted(sampled.draws, key=lambda key: _is_of_chain(layout.slots[key])):
        draws = sampled.draws[key].reshape(*sampled.shape, -1)
        if key in layout.blocks and layout.blocks[key].link.circular:
            centres = mean_direction(np.concatenate(draws))
            draws = draws - 2 * np.pi * np.round((draws - centres) / (2 * np.pi))
        names, r_hats = entry_names(layout, key), sampled.r_hat[key].ravel()
        for k in np.flatnonzero(np.ptp(draws, axis=(0, 1)) > 0):
            colour = colours[k * len(colours) // len(names)] if layout.state_axes(key) > 0 else style.ACCENT
            found.append(Entry(key, names[k], draws[..., k], float(r_hats[k]), colour))
    return found


def chosen_entries(sampled: Sampled, parameters: str | Iterable[str] | None) -> list[Entry]:
    """By key or by name; or else all, and of too many those on which the chains agree least."""
    every = entries(sampled)
    if parameters is None:
        worst = {entry.name for entry in least_converged(every, _SHOWN_BY_DEFAULT)}
        return [entry for entry in every if entry.name in worst]
    chosen = []
    for wanted in [parameters] if isinstance(parameters, str) else parameters:
        if not (found := [entry for entry in every if wanted in (entry.key, entry.name)]):
            choices = dict.fromkeys([*(entry.key for entry in every), *(entry.name for entry in every)])
            raise unknown("sampled parameter", wanted, choices)
        chosen += found
    return chosen


def least_converged(every: list[Entry], count: int) -> list[Entry]:
    return sorted(every, key=lambda entry: -np.nan_to_num(entry.r_hat))[:count]
