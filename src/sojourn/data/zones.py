"""Local clock times as instants, through the hours that a clock change skips or repeats."""

import datetime
from dataclasses import replace

import numpy as np

from sojourn.arrays import Array
from sojourn.data import clock
from sojourn.data.clock import DAY, HOUR, NO_DATE
from sojourn.data.rows import Rows
from sojourn.data.stamps import Stamps
from sojourn.errors import SojournError


def in_zone(stamps: Stamps, zone: datetime.tzinfo, ends: Array, rows: Rows) -> Stamps:
    """Convert stamps that know their offset; take the others as times on the zone's clock."""
    if stamps.zone is not None or stamps.offsets is not None:
        return replace(stamps, zone=zone, offsets=None)
    wall = stamps.ticks
    ticks = clock.to_ticks(clock.to_stamps(wall).tz_localize(zone, ambiguous="NaT", nonexistent="NaT")).copy()
    unclear = np.flatnonzero(ticks == NO_DATE)
    one, other = (clock.to_ticks(clock.at_wall(wall[unclear], zone, summer)) for summer in (True, False))
    ticks[unclear] = np.minimum(one, other)
    if not len(unclear) or not (wall % DAY).any():  # dates without times need no more care
        return Stamps(ticks, zone)
    if (skipped := unclear[one == other]).size:
        raise SojournError(
            f"The time {stamps.show(skipped[0])} in {rows.name(skipped[0])} does not exist in {zone}, where "
            "the clocks went forward. If the logger ignores summer time, give its offset, as in "
            "timezone='+01:00' (--timezone)."
        )
    sequence = np.searchsorted(ends, unclear, "right")
    days = np.column_stack([sequence, wall[unclear] // DAY])
    nights = np.unique(days, axis=0, return_inverse=True)[1].ravel()
    for night in range(nights.max() + 1):
        members = np.flatnonzero(nights == night)
        number = sequence[members[0]]
        if wall[ends[number] - 1] < wall[ends[number - 1] if number else 0] - HOUR:  # newest first
            members = members[::-1]
        later = _second_pass(unclear[members], stamps, rows)
        ticks[unclear[members[later]]] = np.maximum(one, other)[members[later]]
    return Stamps(ticks, zone)


def _second_pass(members: Array, stamps: Stamps, rows: Rows) -> Array:
    """Which rows of an hour that came twice belong to the second time. Only their order can tell."""
    moves = np.diff(stamps.ticks[members])
    if (np.abs(np.diff(members)) == 1).all():
        if np.count_nonzero(moves < 0) == 1:
            return np.concatenate(([False], np.cumsum(moves < 0) > 0))
        if (moves >= 0).all():
            return np.concatenate(([False], moves == 0))
    raise SojournError(
        f"The time {stamps.show(members[0])} in {rows.name(members[0])} came twice, when the clocks went "
        "back, and the rows are not in an order that tells which is meant. Keep the rows in the order of "
        "recording, or give the stamps their offsets."
    )


def refuse_false_order(stamps: Stamps, moves: Array, rows: Rows) -> None:
    """Refuse stamps that go back because the clock did, which sorting would shuffle.

    `moves` are the differences from each row to the next, zero between sequences.
    """
    if not stamps.dated or stamps.zone is not None or stamps.offsets is not None:
        return
    ticks = stamps.ticks
    forward = 1 if np.count_nonzero(moves > 0) >= np.count_nonzero(moves < 0) else -1
    back = np.flatnonzero(moves * forward < 0)
    if len(back) > 0.1 * len(moves) + 1:  # rows in no order
        return
    if len(back) and ticks.min() >= 0 and ticks.max() <= DAY and abs(moves[back[0]]) > 12 * HOUR:
        raise SojournError(
            f"The times have no date, and pass midnight at {rows.name(back[0] + 1)}. Name the column of "
            "dates too, as in time=['Date', 'Time'] (--time Date --time Time)."
        )
    back = back[(back > 0) & (back < len(moves) - 1)]
    usual = moves[back - 1] * forward
    steady = np.abs(moves[back + 1] * forward - usual) < usual / 2
    an_hour = np.abs(np.abs(moves[back]) + usual - HOUR) < usual / 2
    sunday_night = (ticks[back + (forward > 0)] - 3 * DAY + HOUR) % (7 * DAY) < 5 * HOUR
    if (changes := back[steady & an_hour & sunday_night] + 1).size:
        raise SojournError(
            f"The time goes back an hour at {rows.name(changes[0])} ({stamps.show(changes[0])}), as when "
            "summer time ends. Name the zone, as in timezone='Europe/Berlin' (--timezone)."
        )
