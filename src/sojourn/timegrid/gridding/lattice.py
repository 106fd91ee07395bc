"""The grid: which step each stamp belongs to, and the time of each step."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.timegrid.times.clock import DAY, HOUR, MINUTE, MONDAY, Step, day_in_month
from sojourn.timegrid.times.stamps import Stamps


class Lattice(NamedTuple):
    """Stamps placed on a grid."""

    positions: Array  # (rows,) int64, counted in steps from each sequence's own origin
    ticks_at: Callable[[Array, Any], Array]  # the ticks of positions, given the sequence of each
    on_wall: bool = True  # whether those are ticks of the local clock


def place(stamps: Stamps, step: Step, own: Step | None = None) -> Lattice:
    """Put sorted stamps on the nearest step or, given their `own` finer step, in bins from each step on."""
    # A reading late in the day still belongs to that day, so steps of the calendar are not rounded.
    if own is not None and not own.follows_calendar and not (fine := place(stamps, own)).on_wall:
        stamps = replace(stamps, ticks=fine.ticks_at(fine.positions, stamps.broadcast_owners))
    if step.unit in ("month", "workday"):
        return _months(stamps, step, own is not None) if step.unit == "month" else _workdays(stamps, step)
    size, starts = step.size, stamps.starts

    def in_steps(ticks: Array, origins: Array) -> Array:
        return (ticks - (origins if len(origins) == 1 else np.repeat(origins, stamps.lengths))) / size

    def is_exact(ticks: Array) -> bool:
        elapsed = in_steps(ticks, ticks[starts])
        return bool(np.abs(elapsed - np.rint(elapsed)).max() < (0.99 / size if stamps.dated else 1e-3))

    if not stamps.dated and np.abs(stamps.ticks).max() / 2**52 > size:
        raise SojournError(f"The times are too large to count in steps of {size:g}. Look for a wrong value.")
    # A logger that writes at 0, 6, 12 and 18 o'clock keeps to those hours through a clock change.
    on_wall = step.follows_calendar or (stamps.dated and size > HOUR and not own and is_exact(stamps.wall))
    ticks = stamps.wall if on_wall else stamps.ticks
    origins = ticks[starts] - stamps.wall[starts]  # a midnight
    if stamps.dated and size % (7 * DAY) == 0:
        origins += (MONDAY.astype(np.int64) + step.anchor) * DAY
    if own is not None:
        positions = np.floor(in_steps(ticks, origins - (0.5 if stamps.dated else size * 1e-6)))
    elif (len(ticks) > len(starts) or not stamps.dated or not (ticks % MINUTE).any()) and is_exact(ticks):
        positions = np.rint(in_steps(ticks, origins := ticks[starts]))
    else:
        origins = origins + step.times(_phases(in_steps(ticks, origins), starts, step))
        positions = _nearest(in_steps(ticks, origins), starts)
    return Lattice(positions.astype(np.int64), lambda at, owners: origins[owners] + step.times(at), on_wall)


def mean_phase(sines: Any, cosines: Any, grain: float = 1 / 20) -> Any:
    """The circular mean of these sums as a share of a step, to the nearest `grain`."""
    return np.rint(np.arctan2(sines, cosines, dtype=float) / (2 * np.pi) / grain) * grain


def keeps_phase(round_slips: Any, steady_slips: Any) -> Any:
    """Stamps that scatter about the middle between two round times would fall now left, now right."""
    return round_slips > 2 * steady_slips + 1


def _phases(times: Array, starts: Array, step: Step) -> Array:
    """How far each sequence's grid lies from round times. `times` are in steps."""
    expected = np.rint(np.diff(times, append=0))

    def slips(shifts: Any) -> Array:
        wrong = np.diff(np.floor(times + (0.5 - shifts)), append=0) != expected
        wrong[starts - 1] = False
        return np.add.reduceat(wrong, starts, dtype=np.int64)

    has_round_times = step.unit == "number" or not (step.follows_calendar or step.size % 1)  # 60 Hz has none
    if not np.any(on_round := slips(0) if has_round_times else np.inf):
        return np.zeros(len(starts))
    angles = ((times - np.floor(times)) * (2 * np.pi)).astype(np.float32)
    sines, cosines = (np.add.reduceat(part(angles), starts) for part in (np.sin, np.cos))
    phases = mean_phase(sines, cosines, HOUR / step.size if step.follows_calendar else 1 / 20)
    return phases * keeps_phase(on_round, slips(phases.repeat(np.diff(starts, append=len(times)))))


def _nearest(times: Array, starts: Array) -> Array:
    """A run of times that scatter about the middle between two steps all go the way of its first."""
    if np.abs(off := times - (positions := np.floor(times + 0.5))).max() < 0.3:
        return positions
    errors = (np.diff(off[:: len(off) // 10**5 + 1], append=off[0]) + 0.5) % 1 - 0.5
    unclear = np.abs(off) > 0.5 - min(np.quantile(np.abs(errors - np.median(errors)), 0.9), 0.2)
    follows = unclear & np.roll(unclear, 1)
    follows[starts] = False
    return positions + np.rint(off - off[np.maximum.accumulate(np.where(follows, 0, np.arange(len(off))))])


def _months(stamps: Stamps, step: Step, binned: bool) -> Lattice:
    dates, size = (stamps.wall // DAY).view("M8[D]"), int(step.size)
    months = dates.astype("M8[M]")
    days, numbers = (dates - months).view(np.int64) + 1, months.view(np.int64)
    origins = np.full(len(stamps.ends), step.anchor) if binned else numbers[stamps.starts] % size
    at_end = days.min() > 23 and (np.ptp(days) or (dates + 1 == months + 1).all())
    day = 1 if binned else 31 if at_end else days.min()
    positions = (numbers - origins[stamps.owners] + (0 if binned else size // 2)) // size
    return Lattice(positions, lambda at, owners: day_in_month(origins[owners] + at * size, day) * DAY)


def _workdays(stamps: Stamps, step: Step) -> Lattice:
    dates, size, calendar = (stamps.wall // DAY).view("M8[D]"), int(step.size), step.calendar
    for row in np.flatnonzero(~np.is_busday(dates, busdaycal=calendar))[:1]:
        day = "holiday" if dates[row] in calendar.holidays else "weekend"
        raise SojournError(
            f"The steps are working days, but {stamps.show(row)} falls on a {day}. Drop the {day}s, or fit with "
            "step='1D' (--step 1D)."
        )
    origin = np.busday_offset(MONDAY, 0, "forward", busdaycal=calendar)
    return Lattice(
        np.busday_count(origin, dates, busdaycal=calendar) // size,
        lambda at, _: np.busday_offset(origin, at * size, busdaycal=calendar).view(np.int64) * DAY,
    )
