"""A tracker's start from a table: one forward pass over all of it, and only its last rows one by one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.inference.online.cells import Row
from sojourn.inference.online.clock import time_at
from sojourn.inference.online.feed import MOST_LEAPS, Feed, Leap
from sojourn.inference.online.feeds import Feeds
from sojourn.inference.online.filter import Filter, FilterModel
from sojourn.inference.online.window import Window
from sojourn.inference.states.decoding import impossible
from sojourn.inference.states.new_data import expected_steps, with_known_states
from sojourn.model.likelihood.problem import Problem, steps_of
from sojourn.model.parameterised import Parameterised
from sojourn.model.random_effects.binding import Groups
from sojourn.model.recursions.forward_backward import log_filter
from sojourn.model.spec.derived import totals
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.tables.frames import gather, has_column
from sojourn.timegrid.times.clock import Step, to_ticks, wall_seconds


def plain_rows(spec: Spec, data: Any) -> Iterator[Row]:
    """The readings of a table as they stand. Only a missing column is refused."""
    request = spec.request
    optional = (spec.known_states, *totals(spec))
    columns = {n: kind for n, kind in request.columns.items() if n not in optional or has_column(data, n)}
    if spec.time_of_day and has_column(data, spec.time_of_day):
        columns[spec.time_of_day] = "label"
    table = gather(data, replace(request, columns=columns)).columns
    rows = zip(*map(pd.Series, table.values()), strict=True)
    return (dict(zip(table, cells, strict=True)) for cells in rows)


def _log_filtered(model: Parameterised, problem: Problem) -> Array:
    """(expanded states, steps)."""
    with np.errstate(all="ignore"):
        operator = problem.chain_at(model.tensors).operator
        series = log_filter(operator, problem.emission_likelihoods(model.tensors))
    if np.isnan(series[:, problem.ends - 1]).any():
        raise impossible(problem, model.tensors)
    return series


class History:
    """Its rows are the steps of the grid that the table has a row for."""

    def __init__(self, feeds: Feeds, data: Any, known_states: bool) -> None:
        model, spec = feeds.model, feeds.model.spec
        self._feeds = feeds
        self._steps = steps = with_known_states(spec, expected_steps(model, data), known_states)
        if spec.groups:
            groups = Groups(model, steps)
            self._log_filtered = _log_filtered(model, groups.with_effects(groups.stored))
        else:
            self._log_filtered = _log_filtered(model, model.bind(steps))
        last_row = np.full(len(steps), -1)
        last_row[steps.to_rows(np.arange(len(steps)))] = np.arange(len(steps.index))
        self._rows = np.flatnonzero(last_row >= 0)
        self._is_binned = not spec.hold and len(self._rows) < 0.9 * len(steps.index)
        self._ends = self._rows.searchsorted(steps.ends)
        self._starts = np.append(0, self._ends[:-1])
        self._order = np.argsort(last_row[self._rows[self._ends - 1]])
        self._moves = np.diff(steps.positions[self._rows], prepend=-1)
        self._moves[self._starts] = 1
        self._settled = self._settled_rows(spec)
        if feeds.cells.differenced:
            undifferenced = steps_of(spec, data, real=spec.responses, derive=False)
            self._steps = with_known_states(spec, undifferenced, known_states)
        self._walls = np.full(len(steps), np.nan) if steps.time is None else wall_seconds(steps.time)
        self._levels = {
            name: [*column.categories.tolist(), None]
            for name, column in steps.columns.items()
            if isinstance(column, pd.Categorical)
        }

    def _settled_rows(self, spec: Spec) -> Array:
        """For each row the latest at which a filter needs nothing older than its lags, as all of those have values."""
        steps, reach = self._steps, self._feeds.cells.reach
        is_whole = np.ones(len(steps), bool)
        for name in {name for factor in spec.factors.values() for name, _ in factor.reads} - {spec.time}:
            is_whole &= ~pd.isna(steps.columns[name])
        places = np.arange(len(steps))
        unbroken = places - np.maximum.accumulate(np.where(is_whole, -1, places))
        is_settled = (unbroken > reach) & (steps.places >= max(reach + 1, 2))
        return np.maximum.accumulate(np.where(is_settled[self._rows], np.arange(len(self._rows)), -1))

    def last_readings(self) -> Iterator[Row]:
        """Each sequence's last reading, given once its feed stands just before it."""
        feeds, time = self._feeds, self._feeds.model.spec.time
        feeds.has_forgotten = bool(feeds.names) and len(self._order) > feeds.limit
        for sequence in self._order[-feeds.limit if feeds.names else -1 :]:
            start, last = self._starts[sequence], self._ends[sequence] - 1
            at = self._rows[last : last + 1]
            reading = {name: self._cells(name, at)[0] for name in self._steps.columns}
            if (key := feeds.key(reading, [])) is None:
                continue
            self._bring(feed := feeds.begin(key), start, last - 1)
            yield reading | ({time: self._times(at)[0]} if time else {})
            if self._is_binned:  # a step's last reading came at no known time
                feed.filter.forget_readings()
            if feeds.model.spec.hold:  # the last change may have come before its step, and so may the next
                feed.revision = feed.revision and feed.revision._replace(stamp=None)

    def _bring(self, feed: Feed, start: int, last: int) -> None:
        if last < start:
            return
        filter_model = feed.filter.model
        feed.filter = self._filter(filter_model, start, last)
        feed.first = self._times(self._rows[start : start + 1])[0]
        moves = self._moves[start : last + 1]
        feed.gaps = int(np.count_nonzero(moves[1:] == 1)), len(moves) - 1
        leaps = np.flatnonzero(moves > feed.filter.clock.leap)
        weights = moves[leaps] * np.diff(leaps, prepend=0)
        # As a feed keeps them: the latest, and the weightiest of the others.
        for k in [*np.sort(np.argsort(weights[:-1], kind="stable")[1 - MOST_LEAPS :]), -1][: len(leaps)]:
            row = start + leaps[k]
            end = self._times(self._rows[row : row + 1])[0]
            feed.leaps.append(Leap(self._filter(filter_model, start, row - 1), end, int(weights[k])))

    def _filter(self, filter_model: FilterModel, start: int, last: int) -> Filter:
        """As it stands after the row `last` of the sequence that begins at `start`."""
        result, settled = Filter(filter_model), self._settled[last]
        if self._steps.step is not None:
            result.clock.step = Step.parse(self._steps.step)
        if settled >= start:
            at = np.arange(-filter_model.cells.reach - 1, 1) + self._rows[settled]
            result.resume(self._readings(at), self._times(at), self._log_filtered[:, at[-1]])
        if (first := max(settled + 1, start)) <= last:
            at, moves = self._rows[first : last + 1], self._moves[first : last + 1].tolist()
            for row in zip(self._readings(at), self._times(at), moves, strict=True):
                result.replay(*row)
        result.count = int(last - start + 1)
        if result.clock.now is not None:
            result.clock.stand_at(result.clock.now, result.count)
        self._fill(result.window, start, last)
        return result

    def _fill(self, window: Window, start: int, last: int) -> None:
        cells, first = self._feeds.cells, start + max((last - start) // window.block - 1, 0) * window.block
        at = self._rows[first : last + 1]
        window.fill(
            self._walls[at],
            self._moves[first : last + 1],
            [self._steps.columns[name][at] for name in cells.numbers],
            [self._cells(name, at) for name in cells.labels],
        )
        expanded = np.exp(self._log_filtered[:, at[:: window.block]])
        oldest, *later = self._feeds.model.layout.chain.to_states(expanded).T.tolist()
        window.anchors = (None if first == start else oldest, *later)

    def _readings(self, at: Array) -> list[Row]:
        columns = {name: self._cells(name, at) for name in self._feeds.cells.names}
        return [{name: cells[k] for name, cells in columns.items()} for k in range(len(at))]

    def _cells(self, name: str, at: Array) -> list[Any]:
        """None or NaN where a value is missing."""
        if (column := self._steps.columns.get(name)) is None:
            return [None] * len(at)
        if isinstance(column, pd.Categorical):
            return [self._levels[name][code] for code in column.codes[at].tolist()]
        return column[at].tolist()

    def _times(self, at: Array) -> list[Any]:
        if isinstance(time := self._steps.time, pd.DatetimeIndex):
            return [time_at(ticks, time.tz) for ticks in to_ticks(time)[at].tolist()]
        return [None] * len(at) if time is None else time[at].tolist()
