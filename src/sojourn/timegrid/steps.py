"""Data as the rest of the package sees it: whole sequences of equal steps, laid end to end."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.timegrid.rows import Rows

# How a column is read. Only numbers are averaged to a coarser step. "either" is a covariate:
# numbers, or labels if it holds text, booleans or a pandas categorical. An "angle" is a number in
# radians, averaged round the circle.
Kind = Literal["number", "count", "label", "either", "angle"]
Duplicates = Literal["first", "last", "mean"]
Column: TypeAlias = Array | pd.Categorical


@dataclass(frozen=True)
class Request:
    """What a model asks of the data."""

    columns: dict[str, Kind]  # responses first; never the time column
    responses: tuple[str, ...] = ()  # names for the columns of a bare array
    time: str | None = None
    step: str | float | None = None
    timezone: str | None = None
    sequence: tuple[str, ...] = ()
    # Lengths of the cycles that follow `time`, such as "1D" or 24. None if time enters a formula in another
    # way, so that no part of a gap may be left out.
    periods: tuple[str | float, ...] | None = ()
    wraps: dict[str, float] = field(default_factory=dict)  # the period of other columns that cycles read
    real_values: tuple[str, ...] = ()  # columns censored at a limit such as 9999, which is then no code
    time_of_day: str | None = None  # a column to join to the dates in `time`, unless they have their times
    hold: bool = False  # whether a row's values last until the next row
    duplicates: Duplicates | None = None
    known_states: str | None = None  # which of `columns` holds them
    readings: dict[str, bool] = field(default_factory=dict)  # to be differenced; whether each may only rise


def read_duplicates(duplicates: Any) -> Duplicates | None:
    if duplicates not in (None, *get_args(Duplicates)):
        raise SojournError(f"duplicates must be 'first', 'last' or 'mean', not {duplicates!r}.")
    return duplicates


def time_columns(time: Any) -> tuple[str | None, str | None]:
    names = list(time) if isinstance(time, list | tuple) else [time]
    if time is not None and not (0 < len(names) <= 2 and all(isinstance(name, str) for name in names)):
        raise SojournError(f"time must name a column, or one of dates and one of times of day, not {time!r}.")
    return names[0], names[1] if len(names) == 2 else None


class EndToEnd:
    """Sequences that lie one after another, each up to its entry of `ends`."""

    ends: Array

    @property
    def starts(self) -> Array:
        """Each sequence's first step."""
        return np.concatenate(([0], self.ends[:-1]))

    @property
    def lengths(self) -> Array:
        return self.ends - self.starts

    @property
    def owners(self) -> Array:
        """Each step's sequence."""
        return np.repeat(np.arange(len(self.ends)), self.lengths)

    def broadcast(self, values: Array) -> Array:
        """A value for each sequence, in a shape that broadcasts against the steps."""
        return np.repeat(values, self.lengths) if len(self.ends) > 1 else values

    @property
    def broadcast_owners(self) -> Array:
        """As `owners`, but just one zero for a single sequence."""
        return self.broadcast(np.arange(len(self.ends)))

    @property
    def places(self) -> Array:
        """Each step's position within its sequence."""
        return np.arange(self.ends[-1]) - np.repeat(self.starts, self.lengths)


@dataclass(frozen=True)
class Steps(EndToEnd):
    """Columns on the grid. An absent step is a row of missing values."""

    columns: dict[str, Column]  # float64 with NaN, or a Categorical; may share memory with the user's data
    ends: Array  # (sequences,) int64: one past each sequence's last step
    index: pd.Index  # of the rows that were passed in
    step_of_row: Array | None = None  # (rows,) the step of each row; None if rows and steps are the same
    # Each step's time: stamps in the zone that cycles follow, or float64 for a numeric time column.
    time: pd.DatetimeIndex | Array | None = None
    step: str | float | None = None  # the grid, as `Request.step` takes it back
    timezone: str | None = None  # the zone of `time`, as `Request.timezone` takes it back
    cycle: int | None = 1  # steps in which all of `Request.periods` come round; None if they do not
    # (gaps, 2) int64: a step, and how many whole cycles of absent steps were left out just before it. The
    # `cycle` steps before such a step are absent too, and have the phases of those left out.
    omitted: Array = field(default_factory=lambda: np.zeros((0, 2), np.int64))
    notes: tuple[str, ...] = ()  # what was sorted, dropped, averaged or filled, in plain words
    source: str | None = None  # where in a file the rows stand, as `Rows.source`
    time_of_day: str | None = None  # the column that was joined to the dates
    held: bool = False  # whether the rows were changes, whose values fill the steps between them
    untimed: Array | None = None  # (rows,) which have neither time nor value, and only borrow a step

    def __len__(self) -> int:
        return int(self.ends[-1])

    @property
    def omitted_lengths(self) -> Array:
        """How many steps were left out of each gap in `omitted`."""
        return self.omitted[:, 1] * (self.cycle or 1)

    @property
    def positions(self) -> Array:
        """Each step's number on the whole grid, with the omitted steps of long gaps put back."""
        advances = np.ones(len(self), np.int64)
        advances[self.omitted[:, 0]] += self.omitted_lengths
        return advances.cumsum() - 1

    def to_rows(self, values: Array) -> Array:
        """Values by step, on the last axis, as values by row of the user's data."""
        return values if self.step_of_row is None else values[..., self.step_of_row]

    def observations_to_rows(self, values: Array) -> Array:
        """As `to_rows`, for what an observation has, such as a residual."""
        return np.where(False if self.untimed is None else self.untimed, np.nan, self.to_rows(values))

    def to_counted(self, values: Array) -> Array:
        """As `to_rows`, for shares and comparisons, in which a log of changes counts by its steps."""
        return values if self.held else self.to_rows(values)

    def noting(self, note: str) -> "Steps":
        return replace(self, notes=(*self.notes, note))

    def take(self, order: Array) -> "Steps":
        """The columns in another order of steps, with the rows following them."""
        moved = np.empty_like(order)
        moved[order] = np.arange(len(order))
        columns = {name: column[order] for name, column in self.columns.items()}
        return replace(self, columns=columns, step_of_row=self.to_rows(moved))

    def sequences(self, chosen: Array, most: int | None = None) -> "Steps":
        """Some of the sequences, in this order and cut to `most` steps, with a row for each step."""
        starts, lengths = self.starts[chosen], np.minimum(self.lengths, most or len(self))[chosen]
        ends = np.cumsum(lengths)
        taken = np.repeat(starts - ends + lengths, lengths) + np.arange(ends[-1])
        after_gaps = np.flatnonzero(np.isin(taken, self.omitted[:, 0]))
        cycles = self.omitted[self.omitted[:, 0].searchsorted(taken[after_gaps]), 1]
        return replace(
            self,
            columns={name: column[taken] for name, column in self.columns.items()},
            ends=ends,
            index=pd.RangeIndex(ends[-1]),
            step_of_row=None,
            time=None if self.time is None else self.time[taken],
            omitted=np.column_stack([after_gaps, cycles]),
            source=None,
            untimed=None,
        )

    def name_row(self, step: int) -> str:
        """Words that let the user find the row behind a step, such as "row 17"."""
        places = self.to_rows(np.arange(len(self)))
        rows = np.flatnonzero(places == (places[places <= step].max() if self.held else step))
        return Rows(self.index, self.source).name(rows[0]) if len(rows) else f"step {step}"
