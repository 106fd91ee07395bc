"""The grid: which step each stamp belongs to, and the time of each step."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.data import clock
from sojourn.data.clock import DAY, HOUR, MINUTE, MONDAY, Step
from sojourn.data.rows import Rows
from sojourn.data.stamps import Stamps
from sojourn.errors import SojournError


@dataclass(frozen=True)
class Lattice:
    """Stamps placed on a grid."""

    positions: Array  # (rows,) int64, counted in steps from each sequence's own origin
    ticks_at: Callable[[Array, Array], Array]  # the ticks of positions, given the sequence of each
    on_wall: bool = False  # whether those are ticks of the local clock

    def stamps_at(self, positions: Array, sequences: Array, like: Stamps) -> pd.DatetimeIndex | Array:
        """The times of steps, on the clock of the data."""
        ticks = self.ticks_at(positions, sequences)
        if not like.dated:
            return ticks
        return clock.at_wall(ticks, like.zone) if self.on_wall else clock.to_stamps(ticks, like.zone)


def sequence_numbers(ends: Array) -> Array:
    """The sequence of each row; for a single sequence one zero, which broadcasts."""
    return np.arange(len(ends)).repeat(np.diff(ends, prepend=0) if len(ends) > 1 else 1)


def place(stamps: Stamps, ends: Array, step: Step, own: Step | None, rows: Rows) -> Lattice:
    """Put sorted stamps on the nearest step or, given their `own` finer step, in bins from each step on."""
    if own is not None:
        stamps = _rounded(stamps, ends, own, rows)
    if step.unit == "month":
        return _months(stamps.wall, ends, step, binned=own is not None)
    if step.unit == "workday":
        return _workdays(stamps, step, rows)
    lengths = np.diff(ends, prepend=0)
    # A logger that writes at 0, 6, 12 and 18 o'clock keeps to those hours through a clock change.
    on_wall = step.follows_calendar or (
        stamps.dated and step.size > HOUR and own is None and _exact(stamps.wall, lengths, step.size)
    )
    ticks = stamps.wall if on_wall else stamps.ticks
    size = int(step.size) if stamps.dated else step.size
    first = stamps.take(ends - lengths)
    midnight = np.zeros_like(first.ticks) if on_wall else first.ticks - first.wall
    if stamps.dated and size % (7 * DAY) == 0:
        midnight += (MONDAY.astype(np.int64) + step.anchor) * DAY
    if own is None:
        origins = _origins(ticks, lengths, size, midnight, step.follows_calendar)
        positions = _nearest(ticks, lengths, size, origins)
    else:
        origins = midnight
        positions = _floor(ticks - np.repeat(origins, lengths) + (0 if stamps.dated else size * 1e-6), size)
    return Lattice(positions, lambda at, sequences: origins[sequences] + at * size, on_wall)


def _rounded(stamps: Stamps, ends: Array, own: Step, rows: Rows) -> Stamps:
    if own.follows_calendar:  # a reading late in the day still belongs to that day
        return stamps
    lattice = place(stamps, ends, own, None, rows)
    ticks = lattice.ticks_at(lattice.positions, sequence_numbers(ends))
    return stamps if lattice.on_wall else replace(stamps, ticks=ticks)


def _floor(ticks: Array, size: float) -> Array:
    if ticks.dtype.kind == "i":
        return ticks // size
    if np.abs(ticks).max() / 2**52 > size:
        raise SojournError(f"The times are too large to count in steps of {size:g}. Look for a wrong value.")
    return np.floor(ticks / size).astype(np.int64)


def _nearest(ticks: Array, lengths: Array, size: float, origins: Array) -> Array:
    half = size // 2 if ticks.dtype.kind == "i" else size / 2
    return _floor(ticks - np.repeat(origins - half, lengths), size)


def _exact(ticks: Array, lengths: Array, size: float) -> bool:
    """Whether every stamp is a whole number of steps after its sequence's first."""
    elapsed = ticks - np.repeat(ticks[np.cumsum(lengths) - lengths], lengths)
    if ticks.dtype.kind == "i":
        return not (elapsed % int(size)).any()
    return bool(np.abs(elapsed / size - np.rint(elapsed / size)).max() < 1e-3)


def _origins(ticks: Array, lengths: Array, size: float, midnight: Array, whole_days: bool) -> Array:
    """A point of each sequence's grid: a round time, unless the stamps keep to another phase."""
    starts = np.cumsum(lengths) - lengths
    deliberate = len(ticks) > len(lengths) or ticks.dtype.kind == "f" or not (ticks % MINUTE).any()
    if deliberate and _exact(ticks, lengths, size):
        return ticks[starts]
    angles = ((ticks - np.repeat(midnight, lengths)) % size * (2 * np.pi / size)).astype(np.float32)
    phase = np.arctan2(np.add.reduceat(np.sin(angles), starts), np.add.reduceat(np.cos(angles), starts))
    grain = HOUR / size if whole_days else 1 / 20
    shift = np.rint(phase.astype(np.float64) / (2 * np.pi) / grain) * grain * size
    steady = midnight + (np.rint(shift).astype(np.int64) if ticks.dtype.kind == "i" else shift)
    if whole_days:
        return steady
    # Stamps that scatter about the middle between two round times would fall now left, now right.
    expected = np.rint(np.diff(ticks) / size)

    def slips(origins: Array) -> Array:
        wrong = np.append(np.diff(_nearest(ticks, lengths, size, origins)) != expected, False)
        wrong[starts - 1] = False
        return np.add.reduceat(wrong, starts, dtype=np.int64)

    return np.where(slips(midnight) > 2 * slips(steady) + 1, steady, midnight)


def _months(wall: Array, ends: Array, step: Step, binned: bool) -> Lattice:
    dates, size = (wall // DAY).view("M8[D]"), int(step.size)
    months = dates.astype("M8[M]")
    days = (dates - months).view(np.int64) + 1
    lengths = np.diff(ends, prepend=0)
    numbers = months.view(np.int64)
    origins = np.full(len(ends), step.anchor) if binned else numbers[ends - lengths] % size
    at_end = days.min() > 23 and (np.ptp(days) or (dates + 1 == months + 1).all())
    day = 1 if binned else 31 if at_end else days.min()

    def ticks_at(positions: Array, sequences: Array) -> Array:
        wanted = (origins[sequences] + positions * size).view("M8[M]")
        return clock.day_in_month(wanted, day).view(np.int64) * DAY

    positions = (numbers - np.repeat(origins, lengths) + (0 if binned else size // 2)) // size
    return Lattice(positions, ticks_at, on_wall=True)


def _workdays(stamps: Stamps, step: Step, rows: Rows) -> Lattice:
    dates, size, calendar = (stamps.wall // DAY).view("M8[D]"), int(step.size), step.calendar
    if (closed := ~np.is_busday(dates, busdaycal=calendar)).any():
        row = closed.argmax()
        day = "holiday" if dates[row] in calendar.holidays else "weekend"
        raise SojournError(
            f"The steps are working days, but {rows.name(row)} ({dates[row]}) falls on a {day}. Drop the "
            f"{day}s, or fit with step='1D' (--step 1D)."
        )
    origin = np.busday_offset(MONDAY, 0, "forward", busdaycal=calendar)
    return Lattice(
        np.busday_count(origin, dates, busdaycal=calendar) // size,
        lambda at, _: np.busday_offset(origin, at * size, busdaycal=calendar).view(np.int64) * DAY,
        on_wall=True,
    )
