"""The grid: which step each stamp belongs to, and the time of each step."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.timegrid.gridding.phase import nearest, phases
from sojourn.timegrid.times.clock import DAY, MINUTE, MONDAY, Step, day_in_month
from sojourn.timegrid.times.stamps import Stamps

_MONTH_END = 23  # later days of the month may be its last Friday or its last working day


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
        return (ticks - stamps.broadcast(origins)) / size

    def is_exact(ticks: Array) -> bool:
        elapsed = in_steps(ticks, ticks[starts])
        return bool(np.abs(elapsed - np.rint(elapsed)).max() < step.tolerance / size)

    if not stamps.dated and np.abs(stamps.ticks).max() / 2**52 > size:
        raise SojournError(f"The times are too large to count in steps of {size:g}. Look for a wrong value.")
    on_wall = step.follows_calendar or (step.may_keep_to_wall and not own and is_exact(stamps.wall))
    ticks = stamps.wall if on_wall else stamps.ticks
    origins = ticks[starts] - stamps.wall[starts]  # a midnight
    if stamps.dated and size % (7 * DAY) == 0:
        origins += (MONDAY.astype(np.int64) + step.anchor) * DAY
    # Lone stamps are always exact, so those set a grid only if they are whole minutes.
    can_set_grid = len(ticks) > len(starts) or not stamps.dated or not (ticks % MINUTE).any()
    if own is not None:
        positions = np.floor(in_steps(ticks, origins - step.slack))
    elif can_set_grid and is_exact(ticks):
        positions = np.rint(in_steps(ticks, origins := ticks[starts]))
    else:
        origins = origins + step.times(phases(in_steps(ticks, origins), starts, step))
        positions = nearest(in_steps(ticks, origins), starts)
    return Lattice(positions.astype(np.int64), lambda at, owners: origins[owners] + step.times(at), on_wall)


def _months(stamps: Stamps, step: Step, binned: bool) -> Lattice:
    dates, size = (stamps.wall // DAY).view("M8[D]"), int(step.size)
    months = dates.astype("M8[M]")
    days, numbers = (dates - months).view(np.int64) + 1, months.view(np.int64)
    origins = np.full(len(stamps.ends), step.anchor) if binned else numbers[stamps.starts] % size
    at_end = days.min() > _MONTH_END and (np.ptp(days) or (dates + 1 == months + 1).all())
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
