"""Where each step lies along a plot's time axis, and which steps to show."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.diagnostics.covariates import DAY
from sojourn.errors import SojournError, unknown
from sojourn.inference.states.spells import sequence_keys
from sojourn.model.spec.spec import Spec
from sojourn.report.drawing import Axes, axes, style
from sojourn.timegrid.steps import Steps
from sojourn.timegrid.times.clock import SECOND, at_wall, wall_seconds

_ZOOM_STEPS = 200  # few enough to tell the points apart
_MOST_MIDNIGHTS = 21  # three weeks; more lines would crowd the axis
_MOST_SEPARATORS, _MOST_NAMED = 60, 24  # of sequences, likewise


def _sequence_names(spec: Spec, steps: Steps) -> list[str]:
    return [", ".join(map(str, row)) or "0" for row in sequence_keys(spec, steps).to_numpy(object)]


def sequence_steps(steps: Steps, number: int) -> slice:
    return slice(int(steps.starts[number]), int(steps.ends[number]))


@dataclass(frozen=True)
class Timeline:
    """The steps in `part`, by their time if that runs forward throughout, and otherwise by their number."""

    spec: Spec
    steps: Steps
    part: slice

    @classmethod
    def of(cls, spec: Spec, steps: Steps, sequence: Any = None) -> Self:
        """A sequence is named by its value in the `sequence` column, a tuple of them, or its place in a list."""
        if sequence is None:
            return cls(spec, steps, slice(0, len(steps)))
        name = ", ".join(map(str, sequence)) if isinstance(sequence, tuple | list) else str(sequence)
        if name not in (names := _sequence_names(spec, steps)):
            raise unknown("sequence", sequence, names)
        return cls(spec, steps, sequence_steps(steps, names.index(name)))

    @cached_property
    def times(self) -> pd.Index | None:
        """A frame's own index will do for a model without a time column."""
        steps = self.steps
        if steps.time is None and (steps.step_of_row is not None or isinstance(steps.index, pd.RangeIndex)):
            return None
        times = pd.Index(steps.index if steps.time is None else steps.time)[self.part]
        return times if times.dtype.kind in "Miuf" and times.is_monotonic_increasing else None

    @cached_property
    def x(self) -> Array:
        numbers = np.arange(self.part.stop - self.part.start, dtype=float)
        return numbers if self.times is None else axes.as_numbers(self.times)

    @cached_property
    def breaks(self) -> Array:
        """Where in `x` a new sequence starts."""
        ends = self.steps.ends
        return ends[(ends > self.part.start) & (ends < self.part.stop)] - self.part.start

    def breaks_in(self, shown: slice) -> Array:
        return self.breaks[(self.breaks > shown.start) & (self.breaks < shown.stop)]

    def place(self, moment: Any) -> float:
        """A time that the user gave, in the units of `x`."""
        if not isinstance(self.times, pd.DatetimeIndex):
            if not isinstance(moment, Real):
                raise SojournError(f"This plot's time axis holds numbers, so give a number, not {moment!r}.")
            return float(moment)
        try:
            stamp = pd.Timestamp(str(moment))
        except ValueError as error:
            raise SojournError(f"Cannot read {moment!r} as a time, such as '2024-03-01 08:00'.") from error
        if stamp.tz is None and self.times.tz is not None:
            stamp = stamp.tz_localize(self.times.tz, ambiguous=True, nonexistent="shift_forward")
        return float(axes.as_numbers(pd.DatetimeIndex([stamp]))[0])

    def between(self, start: Any, end: Any) -> slice:
        """Positions in `x`, from `start` up to and including `end`."""
        low = 0 if start is None else int(self.x.searchsorted(self.place(start)))
        high = len(self.x) if end is None else int(self.x.searchsorted(self.place(end), "right"))
        if low >= high:
            first, last = (self.x if self.times is None else self.times)[[0, -1]]
            raise SojournError(f"No step lies in that stretch of time. The data run from {first} to {last}.")
        return slice(low, high)

    @cached_property
    def days(self) -> Array | None:
        """Each step's day on the local clock, if a day holds enough steps to be worth a look."""
        if not isinstance(self.times, pd.DatetimeIndex) or len(self.x) < 2:
            return None
        fine = np.median(np.diff(self.x[:1000])) <= 1.01 / 24
        return (wall_seconds(self.times) // DAY).astype(np.int64) if fine else None

    def stretches(self, shown: slice) -> Array:
        """The bounds of the stretches of `shown` that a zoom may choose from: days, if there are several."""
        if self.days is not None and self.days[shown.stop - 1] - self.days[shown.start] > 1:
            cuts = np.flatnonzero(np.diff(self.days)) + 1
        else:
            cuts = np.union1d(np.arange(shown.start, shown.stop, _ZOOM_STEPS), self.breaks)
        return np.r_[shown.start, cuts[(cuts > shown.start) & (cuts < shown.stop)], shown.stop]

    def dress(self, ax: Axes, shown: slice, dated: bool = True) -> None:
        """Set up the x axis, with a line at each midnight and between sequences unless they would crowd it."""
        low, high = self.x[shown.start], self.x[shown.stop - 1]
        margin = (high - low) / 200 or 0.5
        lines = self.breaks_in(shown)
        places = (self.x[lines] + self.x[lines - 1]) / 2 if len(lines) <= _MOST_SEPARATORS else []
        if isinstance(self.times, pd.DatetimeIndex):
            axes.date_axis(ax, self.times.tz)
            if self.days is not None and high - low <= _MOST_MIDNIGHTS:
                days = np.arange(self.days[shown.start], self.days[shown.stop - 1] + 1)
                midnights = at_wall(days * int(DAY * SECOND), self.times.tz)
                places = np.append(places, axes.as_numbers(midnights))
        elif self.times is None and len(lines) and len(self.breaks) < _MOST_NAMED:
            bounds = np.r_[shown.start, lines, shown.stop]
            first = self.steps.ends.searchsorted(self.part.start + shown.start, "right")
            names = _sequence_names(self.spec, self.steps)[first : first + len(lines) + 1]
            axes.label_axis(ax.xaxis, names, (bounds[1:] + bounds[:-1]) / 2)
        ax.vlines(places, 0, 1, transform=ax.get_xaxis_transform(), color=style.FAINT, lw=0.8, zorder=0)
        ax.set_xlim(low - margin, high + margin)
        style.label(ax, x=self._name(shown, dated))

    def _name(self, shown: slice, dated: bool) -> str:
        if self.times is None:
            if not len(self.breaks_in(shown)):
                return "step"
            owner = ", ".join(self.spec.sequence) or "sequence"
            return owner if len(self.breaks) < _MOST_NAMED else f"step, with each {owner} after the last"
        name = str(self.spec.time or self.times.name or "row")
        if not (dated and isinstance(self.times, pd.DatetimeIndex)):
            return name
        dates = dict.fromkeys(f"{t.day} {t:%b %Y}" for t in self.times[[shown.start, shown.stop - 1]])
        return f"{name}, {' to '.join(dates)}" + (f" ({self.times.tz})" if self.times.tz else "")
