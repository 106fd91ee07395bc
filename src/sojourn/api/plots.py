"""Plots: the figures of an HMM, a fit or a posterior."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from sojourn.api.arguments import generator
from sojourn.arrays import Seed
from sojourn.diagnostics.checks.dwell import dwell_curves
from sojourn.diagnostics.covariates import choose_covariate, covariates
from sojourn.diagnostics.effects.curves import STATIONARY, effects_table
from sojourn.diagnostics.effects.subjects import variations
from sojourn.diagnostics.inspection import Inspection, Series
from sojourn.diagnostics.summaries import state_summaries
from sojourn.errors import SojournError, whole_number
from sojourn.estimation.mcmc.sampled import Sampled
from sojourn.model.likelihood.problem import steps_of
from sojourn.model.spec.spec import Spec, state_number
from sojourn.report.drawing import Figure, figures, style
from sojourn.report.drawing.panels import Panel, arrange
from sojourn.report.drawing.timeline import Timeline, sequence_steps
from sojourn.report.plots import chain, distributions, draws, effects, fan, heat_maps, residuals, series
from sojourn.report.plots.subjects import subject_panels

if TYPE_CHECKING:
    from sojourn.api.queries import Queries

_ROW = 2.5  # inches for each panel of a series
_SMALL = (3, 3.3, 2.2)  # columns, and the size of a panel
_MOST_ROWS, _MOST_SMALL = 6, 12  # wide panels, or small ones, that can be taken in at once
Columns = str | Iterable[str] | None


def _in_grid(panels: list[Panel], ax: Any) -> Figure:
    return arrange(panels, ax) if len(panels) <= 4 else arrange(panels, ax, *_SMALL)


@dataclass(frozen=True, eq=False, repr=False)
class Plots:
    """The figures of an HMM, a fit or a posterior, as their `plot` gives them.

    Examples
    --------
    >>> figure = fit.plot.histogram()
    """

    _owner: Queries
    _inspection: Inspection

    def __call__(self, data: Any = None, *, known_states: bool | None = None) -> Plots:
        """The same plots, of other data.

        Parameters
        ----------
        data : DataFrame, dict of columns, array, or a list of these
            A row for each step. A list holds a sequence in each member.
        known_states : bool, optional
            Whether to use the known states in the data. It must be given if other data than the fitted hold any.

        Returns
        -------
        Plots

        Examples
        --------
        >>> figure = hmm.plot(data).histogram()
        """
        if data is None:
            raise SojournError(f"Choose a plot, as in plot.states(). {self!r}")
        steps = self._owner._steps(data, None, known_states)
        return replace(self, _inspection=replace(self._inspection, data=steps))

    def __repr__(self) -> str:
        return f"Plots: {', '.join(name for name in dir(self) if not name.startswith('_'))}."

    @property
    def _spec(self) -> Spec:
        return self._inspection.model.spec

    def _need_moves(self) -> None:
        if self._spec.latent_classes:
            raise SojournError(
                "A latent class model has no moves to draw. For its classes, use plot.histogram()."
            )

    def _timeline(self, sequence: Any) -> Timeline:
        return Timeline.of(self._spec, self._inspection.steps, sequence)

    def _by_column(
        self, column: Columns, ax: Any, most: int, draw: Callable[[list[Series]], Figure]
    ) -> Figure:
        """Of the chosen columns, or if none were chosen and the axes are ours, of at most so many."""
        every = self._inspection.chosen(column)
        if column is not None or ax is not None or len(every) <= most:
            return draw(every)
        figure = draw(state_summaries.most_telling(self._inspection, every, most))
        said = f"The {most} of {len(every):,} columns that tell most about the states. Choose others with column=."
        figure.suptitle(said, color=style.MUTED, fontsize=style.SMALL + 1)
        return figure

    def states(
        self,
        column: Columns = None,
        *,
        start: Any = None,
        end: Any = None,
        sequence: Any = None,
        zoom: Any = None,
        ax: Any = None,
    ) -> Figure:
        """The series, coloured by decoded state, with each state's mean.

        Parameters
        ----------
        column : str or list of str, optional
            The responses to draw: by default all. More than six are drawn as one heat map.
        start, end : optional
            The first and the last time or step to draw.
        sequence : label, optional
            Which to draw, of several.
        zoom : time or bool, optional
            A time, to add a close-up of its day; True to let the plot choose one; False for none. By default a long
            series of one column has it, unless `ax` is given.
        ax : Axes or list of Axes, optional
            Your own axes, one for each panel.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = fit.plot.states(start=0, end=100)
        """
        columns, line = self._inspection.chosen(column), self._timeline(sequence)
        if len(columns) > _MOST_ROWS and np.size(ax) == 1:
            stretches = [
                shown := line.between(start, end),
                series.close_up(self._inspection, line, shown, zoom or False),
            ]
            maps = [
                heat_maps.series_panel(self._inspection, columns, line, part) for part in stretches if part
            ]
            return arrange(maps, ax, 1, figures.WIDE, heat_maps.height_of(len(columns)))
        if zoom is None:
            zoom = len(columns) == 1 and ax is None and start is None and end is None
        panels = series.series_panels(self._inspection, columns, line, line.between(start, end), zoom)
        return arrange(panels, ax, 1, figures.WIDE, _ROW)

    def means(self, column: Columns = None, *, ax: Any = None) -> Figure:
        """A heat map of each column's mean in each state, weighted by the state probabilities.

        Parameters
        ----------
        column : str or list of str, optional
            The responses to draw; by default all.
        ax : Axes or list of Axes, optional
            Your own axes, one for each panel.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = fit.plot.means()
        """
        columns = self._inspection.chosen(column)
        height = heat_maps.height_of(self._spec.states, heat_maps.STATE_ROW)
        width = figures.HALF if len(columns) <= 4 else figures.WIDE
        return arrange([heat_maps.means_panel(self._inspection, columns)], ax, 1, width, height)

    def histogram(self, column: Columns = None, *, ax: Any = None) -> Figure:
        """The histogram, with each state's distribution weighted by its share of the data.

        Parameters
        ----------
        column : str or list of str, optional
            The responses to draw: by default all, or of many those that tell most about the states.
        ax : Axes or list of Axes, optional
            Your own axes, one for each panel.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = fit.plot.histogram("y")
        """
        panel = partial(distributions.histogram_panel, self._inspection)
        return self._by_column(
            column, ax, _MOST_SMALL, lambda columns: _in_grid(list(map(panel, columns)), ax)
        )

    def residuals(
        self,
        column: Columns = None,
        kind: Literal["series", "histogram", "qq", "autocorrelation"] | None = None,
        *,
        seed: Seed = 0,
        ax: Any = None,
    ) -> Figure:
        """Forecast pseudo-residuals.

        Parameters
        ----------
        column : str or list of str, optional
            The responses to draw: by default all, or of many those that tell most about the states.
        kind : {"series", "histogram", "qq", "autocorrelation"}, optional
            The one panel to draw; by default all.
        seed : int, Generator or None
            For the random numbers.
        ax : Axes or list of Axes, optional
            Your own axes, one for each panel.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = fit.plot.residuals(kind="qq")
        """
        kinds = residuals.KINDS if kind is None else (kind,)

        def draw(columns: list[Series]) -> Figure:
            panels = residuals.residual_panels(self._inspection, columns, kinds, generator(seed))
            return arrange(panels, ax) if len(panels) <= 4 else arrange(panels, ax, 4, 3.3, 2.4)

        return self._by_column(column, ax, _MOST_ROWS if kind is None else _MOST_SMALL, draw)

    def marginal(self, column: Columns = None, *, seed: Seed = 0, ax: Any = None) -> Figure:
        """The histogram against those of data simulated at the same steps.

        Parameters
        ----------
        column : str or list of str, optional
            The responses to draw: by default all, or of many those that tell most about the states.
        seed : int, Generator or None
            For the random numbers.
        ax : Axes or list of Axes, optional
            Your own axes, one for each panel.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = fit.plot.marginal()
        """
        panels = partial(distributions.marginal_panels, self._inspection, rng=generator(seed))
        return self._by_column(column, ax, _MOST_SMALL, lambda columns: _in_grid(panels(columns), ax))

    def basis(self, term: str | None = None, *, ax: Any = None) -> Figure:
        """The B-splines and knots of each cyclic, spline or smooth term.

        Parameters
        ----------
        term : str, optional
            The one to draw; by default all.
        ax : Axes or list of Axes, optional
            Your own axes, one for each panel.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> daily = sj.Model(2, sj.Normal("y", mean="cyclic(hour, period=24)"))
        >>> figure = daily.fit(data.assign(hour=np.arange(300)), starts=1).plot.basis()
        """
        return arrange(effects.basis_panels(self._spec, term), ax)

    def effects(
        self,
        covariate: str | None = None,
        parameter: str | None = None,
        *,
        values: Any = None,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        ax: Any = None,
    ) -> Figure:
        """The table of `effects`, which takes the same arguments, as curves with bands.

        Parameters
        ----------
        covariate : str, optional
            The covariate or cycle on the horizontal axis. It may be left out if there is only one.
        parameter : str, optional
            "transitions", "stationary" or a key such as "y.mean"; by default all that the covariate moves.
        values : array_like, optional
            Of the covariate: by default one turn of a cycle, its levels, or its range.
        at : dict, optional
            Values of the other covariates, as in `transition_matrix`.
        level : float
            The probability within each interval.
        ax : Axes or list of Axes, optional
            Your own axes, one for each panel.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> trend = sj.Model(2, sj.Normal("y", mean="x")).fit(data.assign(x=np.linspace(0, 1, 300)), starts=1)
        >>> figure = trend.plot.effects("x")
        """
        table = effects_table(self._inspection, covariate, parameter, values, at, level)
        return self._curves(table, level, ax)

    def _curves(self, table: Any, level: float, ax: Any) -> Figure:
        covariate = covariates(self._inspection.model)[table.index.name]
        panels = effects.effect_panels(self._inspection.model, covariate, table, level)
        return arrange(panels, ax) if len(panels) <= 4 else arrange(panels, ax, 3, 3.6, 2.7)

    def transitions(
        self,
        covariate: str | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        ax: Any = None,
    ) -> Figure:
        """Each state's ways out, and the stationary distribution, over the cycle or against a covariate.

        Constant transitions are drawn as `graph`, or with more than six states as a matrix.

        Parameters
        ----------
        covariate : str, optional
            The covariate or cycle on the horizontal axis. It may be left out if there is only one.
        at : dict, optional
            Values of the other covariates, as in `transition_matrix`.
        level : float
            The probability within each interval.
        ax : Axes or list of Axes, optional
            Your own axes, one for each panel.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = fit.plot.transitions()
        """
        self._need_moves()
        model = self._inspection.model
        keys = model.layout.chain.blocks
        if covariate is None and not covariates(model, *keys):
            if self._spec.states <= chain.MOST_IN_GRAPH:
                return self.graph(ax=ax)
            return arrange([heat_maps.matrix_panel(self._inspection)], ax, 1, *heat_maps.MATRIX_SIZE)
        name = choose_covariate(model, covariate, *keys).name
        table = effects_table(self._inspection, name, None, None, at, level)
        return self._curves(table[table.parameter.isin([*keys, STATIONARY])], level, ax)

    def profile(
        self, covariate: str | None = None, *, at: Mapping[str, Any] | None = None, ax: Any = None
    ) -> Figure:
        """The stationary probabilities, stacked, over the cycle or against a covariate.

        For constant transitions, the states' shares of the data by time of day.

        Parameters
        ----------
        covariate : str, optional
            The covariate or cycle on the horizontal axis. It may be left out if there is only one.
        at : dict, optional
            Values of the other covariates, as in `transition_matrix`.
        ax : Axes or list of Axes, optional
            Your own axes, one for each panel.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> daily = sj.Model(2, sj.Normal("y"), sj.Transitions("cyclic(hour, period=24, df=2)"))
        >>> figure = daily.fit(data.assign(hour=np.arange(300)), starts=1).plot.profile()
        """
        self._need_moves()
        inspection, model = self._inspection, self._inspection.model
        moving = covariates(inspection.model, *inspection.model.layout.chain.blocks)
        if covariate is None and not moving and (rhythm := state_summaries.rhythm(inspection)):
            return arrange([effects.rhythm_panel(self._spec, rhythm)], ax)
        table = effects_table(replace(inspection, source=None), covariate, STATIONARY, None, at)
        return arrange([effects.profile_panel(self._spec, covariates(model)[table.index.name], table)], ax)

    def graph(self, *, ax: Any = None) -> Figure:
        """The states and the moves between them. Probabilities that vary are averaged over the data.

        Parameters
        ----------
        ax : Axes or list of Axes, optional
            Your own axes, one for each panel.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = hmm.plot.graph()
        """
        self._need_moves()
        size = 1 + (self._spec.states > chain.MOST_IN_GRAPH) / 2
        return arrange([chain.graph_panel(self._inspection)], ax, 1, size * figures.HALF, size * 3.6)

    def dwell_times(self, state: Any = None, *, seed: Seed = 0, ax: Any = None) -> Figure:
        """How long decoded visits last, against those decoded from data that the model simulates.

        Parameters
        ----------
        state : int or str, optional
            The one to draw; by default all.
        seed : int, Generator or None
            For the random numbers.
        ax : Axes or list of Axes, optional
            Your own axes, one for each panel.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = fit.plot.dwell_times(0)
        """
        self._need_moves()
        chosen = range(self._spec.states) if state is None else [state_number(state, self._spec.labels)]
        curves = dwell_curves(self._inspection, generator(seed))
        if state is None and ax is None:
            return _in_grid(chain.dwell_panels(self._spec, curves), None)
        return arrange([chain.dwell_panel(self._spec, {k: curves[k] for k in chosen})], ax)

    def subjects(self, group: str | None = None, parameter: str | None = None, *, ax: Any = None) -> Figure:
        """Each group's own value of the parameters that have random effects, and the range of all groups.

        Parameters
        ----------
        group : str, optional
            The grouping's column. It may be left out if there is only one.
        parameter : str, optional
            The key to draw; by default all that have random effects.
        ax : Axes or list of Axes, optional
            Your own axes, one for each panel.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> people = sj.Model(2, sj.Normal("y", mean="(1 | id)"), sequence="id")
        >>> panel = data.assign(id=np.arange(300) // 100, y=data.y + np.arange(300) // 100)
        >>> figure = people.fit(panel, starts=1).plot.subjects()
        """
        model = self._inspection.model
        return arrange(subject_panels(model, variations(model, group, parameter)), ax)

    def track(
        self,
        data: Any,
        x: str = "x",
        y: str = "y",
        *,
        sequence: Any = None,
        degrees: bool = False,
        known_states: bool | None = None,
        ax: Any = None,
    ) -> Figure:
        """A track of positions, with each move coloured by its decoded state.

        Parameters
        ----------
        data : table
            The responses, and the positions.
        x, y : str
            The columns of the positions.
        sequence : label, optional
            Which to draw, of several.
        degrees : bool
            Whether they are longitude and latitude.
        known_states : bool, optional
            Whether to use the known states in the data. It must be given if other data than the fitted hold any.
        ax : Axes or list of Axes, optional
            Your own axes, one for each panel.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = fit.plot.track(data.assign(east=np.arange(300), north=data.y.cumsum()), "east", "north")
        """
        plots, located = self(data, known_states=known_states), steps_of(self._spec, data, also=(x, y))
        positions = {name: located.columns[name] for name in (x, y)}
        panel = series.track_panel(plots._inspection, positions, plots._timeline(sequence).part, degrees)
        return arrange([panel], ax, 1, 6, 5)

    def forecast(
        self,
        steps: int,
        column: Columns = None,
        *,
        covariates: Any = None,
        history: int | None = None,
        sequence: Any = None,
        seed: Seed = 0,
        ax: Any = None,
    ) -> Figure:
        """The median and the 50%, 80% and 95% intervals of the next steps, after the last observed ones.

        Parameters
        ----------
        steps : int
            How far ahead.
        column : str or list of str, optional
            The responses to draw: by default all, or of many those that tell most about the states.
        covariates : table or dict, optional
            Their future values, a row a step or one value for all. Cycles continue by themselves.
        history : int, optional
            How many observed steps to draw; by default twice `steps`, and at least 50.
        sequence : label, optional
            Which to continue, of several; by default the last.
        seed : int, Generator or None
            For the random numbers.
        ax : Axes or list of Axes, optional
            Your own axes, one for each panel.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = fit.plot.forecast(10)
        """
        inspection, line = self._inspection, self._timeline(sequence)
        number = int(inspection.steps.ends.searchsorted(line.part.stop))
        line = replace(line, part=sequence_steps(inspection.steps, number))
        ahead = self._owner.forecast(steps, inspection.steps, covariates, seed=seed)
        ahead = replace(ahead, _distribution=ahead._distribution.of_sequence(number))
        history = max(2 * steps, 50) if history is None else whole_number("history", history)

        def panel(item: Series) -> Panel:
            table = (
                ahead.probabilities(item.name) if item.levels else ahead.quantiles(fan.QUANTILES, item.name)
            )
            return fan.fan_panel(inspection, item, line, table, history)

        def draw(columns: list[Series]) -> Figure:
            height = figures.HEIGHT if len(columns) <= 3 else _ROW * 0.7
            return arrange(list(map(panel, columns)), ax, 1, figures.WIDE, height)

        return self._by_column(column, ax, _MOST_ROWS, draw)

    def _entries(self, parameters: str | Iterable[str] | None) -> list[draws.Entry]:
        if not isinstance(self._inspection.source, Sampled):
            raise SojournError(
                "Only a Posterior, from model.sample(data), has draws. For the states' densities use histogram()."
            )
        return draws.chosen_entries(self._inspection.source, parameters)

    def traces(self, parameters: str | Iterable[str] | None = None, *, ax: Any = None) -> Figure:
        """Each chain's draws, for a posterior.

        Parameters
        ----------
        parameters : str or list of str, optional
            Keys such as "y.mean", or entries such as "y.mean[0]". By default all, or of more than 12 those with the
            highest R-hat.
        ax : Axes or list of Axes, optional
            Your own axes, one for each panel.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = posterior.plot.traces("y.mean")
        """
        return arrange([entry.trace for entry in self._entries(parameters)], ax, *_SMALL)

    def densities(self, parameters: str | Iterable[str] | None = None, *, ax: Any = None) -> Figure:
        """Posterior densities with their 95% intervals.

        Parameters
        ----------
        parameters : str or list of str, optional
            Keys such as "y.mean", or entries such as "y.mean[0]". By default all, or of more than 12 those with the
            highest R-hat.
        ax : Axes or list of Axes, optional
            Your own axes, one for each panel.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = posterior.plot.densities("y.mean[0]")
        """
        return arrange([entry.density for entry in self._entries(parameters)], ax, *_SMALL)
