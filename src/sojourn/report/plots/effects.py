"""Parameters against a covariate, the states' stacked profile, and a spline's basis."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.diagnostics.covariates import Covariate
from sojourn.diagnostics.effects.curves import STATIONARY
from sojourn.diagnostics.summaries.state_summaries import Rhythm
from sojourn.diagnostics.summaries.tables import state_noun
from sojourn.errors import SojournError, unknown
from sojourn.formulas.factors import Cyclic, Spline
from sojourn.formulas.splines import open_basis, periodic_basis
from sojourn.model.parameterised import Parameterised
from sojourn.model.spec.spec import Spec
from sojourn.report import words
from sojourn.report.drawing import Axes, axes, style
from sojourn.report.drawing.panels import Panel, state_marks

Curves = list[tuple[str, pd.DataFrame]]  # each state's colour, and its rows of a table of effects
_LEAST_FOR_CURVE = 5  # values of a covariate; fewer are drawn as points


def _covariate_name(covariate: Covariate) -> str:
    if not covariate.period:
        return covariate.label
    return words.cycle_name(covariate.name, covariate.period, covariate.stamped)


def _is_labelled(index: pd.Index) -> bool:
    return index.dtype.kind not in "iufmM" or len(index) < _LEAST_FOR_CURVE


def _covariate_axis(ax: Axes, covariate: Covariate, index: pd.Index) -> None:
    style.label(ax, x=covariate.label)
    if _is_labelled(index):
        axes.label_axis(ax.xaxis, list(index))
        ax.set_xlim(-0.5, len(index) - 0.5)
    elif isinstance(index, pd.DatetimeIndex):
        axes.date_axis(ax, index.tz)
    elif covariate.period and np.all(np.abs(axes.as_numbers(index) / covariate.period - 0.5) < 0.501):
        axes.phase_axis(ax, covariate.name, covariate.period, covariate.stamped)
    else:
        ax.margins(x=0)


def _is_open(table: pd.DataFrame, is_probability: bool) -> Array:
    """Where the data say next to nothing. Such a band would cover all the others, so the curve is dotted instead."""
    width = table.upper.to_numpy() - table.lower.to_numpy()
    return np.isinf(width) | (is_probability & (width > 0.9))


def _draw_curves(
    covariate: Covariate, curves: Curves, name: str, title: str, ax: Axes, is_probability: bool = True
) -> None:
    index, dotted = curves[0][1].index, False
    for position, (colour, curve) in enumerate(curves):
        estimate, lower, upper = curve[["estimate", "lower", "upper"]].to_numpy().T
        if _is_labelled(index):
            x = np.arange(len(curve)) + 0.5 * ((position + 0.5) / len(curves) - 0.5)
            ax.vlines(x, lower, upper, color=colour)
            ax.plot(x, estimate, "o", color=colour, markersize=5)
        else:
            x = axes.as_numbers(curve.index)
            is_open = _is_open(curve, is_probability)
            axes.band(ax, x, np.where(is_open, np.nan, lower), upper, colour)
            ax.plot(x, np.where(is_open, np.nan, estimate), color=colour)
            if is_open.any():
                dotted = True
                ax.plot(x, estimate, color=colour, linestyle=":")
    _covariate_axis(ax, covariate, index)
    style.label(ax, y=name)
    axes.title(ax, f"{title} (dotted: not determined)".strip() if dotted else title)
    if is_probability:
        # One very wide band must not flatten every curve.
        highest = max(curve.estimate.max() for _, curve in curves)
        ax.set_ylim(0, min(ax.get_ylim()[1], 2.5 * highest if highest > 1e-5 else 1, 1.02))
        axes.share_axis(ax.yaxis)


def _coloured(spec: Spec, table: pd.DataFrame, by: str) -> Curves:
    pairs = zip(style.colours(spec.states), spec.labels, strict=True)
    return [(colour, table[table[by] == label]) for colour, label in pairs if (table[by] == label).any()]


def _transition_panels(spec: Spec, covariate: Covariate, table: pd.DataFrame, bands: str) -> list[Panel]:
    """A panel for each state's ways out. Staying takes the rest, and on one axis would hide them."""
    panels, names, against = [], words.state_names(spec), _covariate_name(covariate)
    for row, origin in enumerate(table.state.unique()):
        present = row % spec.states
        leaves = (table.component != spec.labels[present]) | (spec.states == 1)
        title = f"From {names[present]}" if origin in spec.labels else f"After the states {origin}"
        curves = _coloured(spec, table[(table.state == origin) & leaves], "component")
        draw = partial(_draw_curves, covariate, curves, f"chance in {words.one_step(spec)}", title)
        caption = f"The chance of leaving {names[present]} for each other state, by {against}.{bands}"
        panels.append(Panel(draw, caption, state_marks(spec)))
    return panels


def _unwrapped(curve: pd.DataFrame) -> pd.DataFrame:
    """Angles that run on past pi instead of jumping."""
    turns = np.unwrap(curve.estimate.to_numpy()) - curve.estimate.to_numpy()
    return curve.assign(**{name: curve[name].to_numpy() + turns for name in ("estimate", "lower", "upper")})


def effect_panels(
    model: Parameterised, covariate: Covariate, table: pd.DataFrame, level: float = 0.95
) -> list[Panel]:
    """From a table of `effects`."""
    spec, panels, against = model.spec, [], _covariate_name(covariate)
    noun = state_noun(spec)
    bands = f" With {100 * level:g}% intervals." * bool(table.lower.notna().any())
    for key, part in table.rename_axis(None).groupby("parameter", sort=False):
        if key == model.layout.chain.block.key:
            panels += _transition_panels(spec, covariate, part, bands)
        elif key in (STATIONARY, "initial"):
            start = "Before the values are seen" if spec.latent_classes else "At a sequence's start"
            title = "In the long run" if key == STATIONARY else start
            draw = partial(_draw_curves, covariate, _coloured(spec, part, "state"), "chance", title)
            caption = f"The chance of each {noun} {title.lower()}, by {against}.{bands}"
            panels.append(Panel(draw, caption, state_marks(spec)))
        else:
            for component, entry in part.groupby("component", sort=False, dropna=False):
                name = key if pd.isna(component) else f"{key}[{component}]"
                curves = _coloured(spec, entry, "state")
                if model.layout.blocks[key].link.circular:
                    curves = [(colour, _unwrapped(curve)) for colour, curve in curves]
                draw = partial(_draw_curves, covariate, curves, name, "", is_probability=False)
                panels.append(Panel(draw, f"{name} in each {noun}, by {against}.{bands}", state_marks(spec)))
    return panels


def _draw_stack(ax: Axes, x: Array, shares: Array, name: str, bars: bool = False) -> None:
    if bars:
        axes.stacked_bars(ax, x, shares, 0.7)
    else:
        ax.stackplot(x, shares, colors=style.colours(len(shares)), linewidth=0)
    ax.set_ylim(0, 1)
    axes.share_axis(ax.yaxis)
    style.label(ax, y=name)


def profile_panel(spec: Spec, covariate: Covariate, table: pd.DataFrame) -> Panel:
    """From the table of the stationary distribution."""
    shares = table.estimate.to_numpy().reshape(spec.states, -1)
    index = table.index[: shares.shape[1]]

    def draw(ax: Axes) -> None:
        x = np.arange(len(index)) if _is_labelled(index) else axes.as_numbers(index)
        _draw_stack(ax, x, shares, "chance in the long run", _is_labelled(index))
        _covariate_axis(ax, covariate, index)

    caption = f"The chance of each state in the long run, by {_covariate_name(covariate)}."
    return Panel(draw, caption, state_marks(spec))


def rhythm_panel(spec: Spec, rhythm: Rhythm) -> Panel:
    """The same picture from the data, for a model whose transitions follow no cycle."""
    edges = np.linspace(0, rhythm.period, rhythm.shares.shape[1] + 1)

    def draw(ax: Axes) -> None:
        shares = np.repeat(np.nan_to_num(rhythm.shares), 2, axis=1)
        _draw_stack(ax, np.repeat(edges, 2)[1:-1], shares, "share of the data")
        axes.phase_axis(ax, rhythm.column, rhythm.period, rhythm.stamped)

    name = words.cycle_name(rhythm.column, rhythm.period, rhythm.stamped)
    return Panel(draw, f"The share of the data in each state, by {name}.", state_marks(spec))


def _draw_basis(factor: Any, ax: Axes) -> None:
    count, share = factor.df + 1, np.linspace(0, 1, 289)
    is_cycle = isinstance(factor, Cyclic)
    low, high = (0, factor.length) if is_cycle else factor.range
    functions = (periodic_basis if is_cycle else open_basis)(share, count)
    for function, colour in zip(functions, style.shades(count), strict=True):
        ax.plot(low + share * (high - low), function, color=colour)
    knots = np.linspace(low, high, count + 1 if is_cycle else count - 2)
    ax.plot(knots, 0 * knots, "^", color=style.INK, markersize=6, clip_on=False)
    style.label(ax, x=factor.reads[0][0], y="basis function")
    if is_cycle:
        axes.phase_axis(ax, factor.reads[0][0], factor.length, isinstance(factor.period, str))
    ax.set_ylim(bottom=0)
    axes.title(ax, factor.text)


def basis_panels(spec: Spec, term: str | None) -> list[Panel]:
    splines = {text: item for text, item in spec.factors.items() if isinstance(item, Cyclic | Spline)}
    if not splines:
        raise SojournError("This model has no cyclic, spline or smooth term, so it has no basis to draw.")
    if term is not None and term not in splines:
        raise unknown("spline term", term, splines)
    return [
        Panel(partial(_draw_basis, item), f"The B-splines of {text}, and their knots.")
        for text, item in splines.items()
        if term in (None, text)
    ]
