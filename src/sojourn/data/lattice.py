"""The grid: which step each stamp belongs to, and the time of each step."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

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

    def ticks_of_rows(self, ends: Array) -> Array:
        return self.ticks_at(self.positions, sequence_numbers(ends))


def sequence_numbers(ends: Array) -> Array:
    """The sequence of each row; for a single sequence one zero, which broadcasts."""
    return np.arange(len(ends)).repeat(np.diff(ends, prepend=0) if len(ends) > 1 else 1)


def place(stamps: Stamps, ends: Array, step: Step, own: Step | None, rows: Rows) -> Lattice:
    """Put sorted stamps on the nearest step or, given their `own` finer step, in bins from each step on."""
    if own is not None and not own.follows_calendar:  # a reading late in the day still belongs to that day
        fine = place(stamps, ends, own, None, rows)
        stamps = stamps if fine.on_wall else replace(stamps, ticks=fine.ticks_of_rows(ends))
    if step.unit == "month":
        return _months(stamps.wall, ends, step, binned=own is not None)
    if step.unit == "workday":
        return _workdays(stamps, step, rows)
    lengths, size = np.diff(ends, prepend=0), step.size
    # A logger that writes at 0, 6, 12 and 18 o'clock keeps to those hours through a clock change.
    on_wall = step.follows_calendar or (
        stamps.dated and size > HOUR and own is None and _exact(stamps.wall, lengths, size)
    )
    ticks = stamps.wall if on_wall else stamps.ticks
    first = stamps.take(ends - lengths)
    origins = np.zeros_like(first.ticks) if on_wall else first.ticks - first.wall
    if stamps.dated and size % (7 * DAY) == 0:
        origins += (MONDAY.astype(np.int64) + step.anchor) * DAY
    if own is None:
        origins = _origins(ticks, lengths, size, origins, step.follows_calendar)
        positions = _nearest(ticks, lengths, size, origins, steady=True)
    else:
        slack = size * 1e-6 if not stamps.dated else int(size % 1 > 0)
        positions = _floor(ticks - np.repeat(origins, lengths) + slack, size)
    return Lattice(positions, lambda at, sequences: origins[sequences] + step.times(at), on_wall)


def _floor(ticks: Array, size: float) -> Array:
    if ticks.dtype.kind == "i" and isinstance(size, int):
        return ticks // size
    if np.abs(ticks).max() / 2**52 > size:
        raise SojournError(f"The times are too large to count in steps of {size:g}. Look for a wrong value.")
    return np.floor(ticks / size).astype(np.int64)


def _nearest(ticks: Array, lengths: Array, size: float, origins: Array, steady: bool = False) -> Array:
    """If `steady`, a run of stamps that scatter about the middle between two steps all go the way of its first."""
    shifted = ticks - np.repeat(origins - (size // 2 if ticks.dtype.kind == "i" else size / 2), lengths)
    positions = _floor(shifted, size)
    if (
        not steady
        or not (doubt := np.abs((past := shifted / size - positions) - 0.5))[1:].max(initial=0) > 0.3
    ):
        return positions
    errors = (np.diff(past) + 0.5) % 1 - 0.5
    unclear = doubt > 0.5 - min(np.quantile(np.abs(errors - np.median(errors)), 0.9), 0.2)
    follows = unclear & np.roll(unclear, 1)
    follows[np.cumsum(lengths) - lengths] = False
    leaders = np.maximum.accumulate(np.where(follows, 0, np.arange(len(ticks))))
    return positions + np.rint(past - past[leaders]).astype(np.int64)


def _exact(ticks: Array, lengths: Array, size: float) -> bool:
    """Whether every stamp is a whole number of steps after its sequence's first."""
    elapsed = ticks - np.repeat(ticks[np.cumsum(lengths) - lengths], lengths)
    if ticks.dtype.kind == "i" and isinstance(size, int):
        return not (elapsed % size).any()
    return bool(np.abs(elapsed / size - np.rint(elapsed / size)).max() < 1e-3)


def _origins(ticks: Array, lengths: Array, size: float, midnight: Array, whole_days: bool) -> Array:
    """A point of each sequence's grid: a round time, unless the stamps keep to another phase."""
    starts = np.cumsum(lengths) - lengths
    deliberate = len(ticks) > len(lengths) or ticks.dtype.kind == "f" or not (ticks % MINUTE).any()
    if deliberate and _exact(ticks, lengths, size):
        return ticks[starts]
    angles = ((ticks - np.repeat(midnight, lengths)) % size * (2 * np.pi / size)).astype(np.float32)
    sums = (np.add.reduceat(part(angles), starts).astype(np.float64) for part in (np.sin, np.cos))
    shift = mean_phase(*sums, grain=HOUR / size if whole_days else 1 / 20) * size
    steady = midnight + (np.rint(shift).astype(np.int64) if ticks.dtype.kind == "i" else shift)
    if whole_days or (ticks.dtype.kind == "i" and size % 1):  # a rate such as 256 Hz has no round times
        return steady
    # Stamps that scatter about the middle between two round times would fall now left, now right.
    expected = np.rint(np.diff(ticks) / size)

    def slips(origins: Array) -> Array:
        wrong = np.append(np.diff(_nearest(ticks, lengths, size, origins)) != expected, False)
        wrong[starts - 1] = False
        return np.add.reduceat(wrong, starts, dtype=np.int64)

    return np.where(keeps_phase(slips(midnight), slips(steady)), steady, midnight)


def mean_phase(sines: Any, cosines: Any, grain: float = 1 / 20) -> Any:
    """The circular mean of these sums as a share of a step, to the nearest `grain`."""
    return np.rint(np.arctan2(sines, cosines) / (2 * np.pi) / grain) * grain


def keeps_phase(round_slips: Any, steady_slips: Any) -> Any:
    """Whether the stamps slip so much more often on round times that they keep their own phase."""
    return round_slips > 2 * steady_slips + 1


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
