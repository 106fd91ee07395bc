"""Times as instants, and the clock that they follow through the hours that it skips or repeats."""

import datetime
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.timegrid.rows import Rows
from sojourn.timegrid.steps import EndToEnd
from sojourn.timegrid.times import clock
from sojourn.timegrid.times.clock import DAY, HOUR, NO_DATE


@dataclass
class Stamps(EndToEnd):
    """Each row's time."""

    ticks: Array  # float64 for plain numbers; else int64 microseconds since 1970, in UTC if that is known
    rows: Rows
    zone: datetime.tzinfo | None = None
    offsets: Array | None = None  # in place of a zone, where offsets change and no zone is named
    unix_unit: float | None = None  # microseconds in one unit of the column, if it held Unix time
    ends: Any = None  # of the sequences; by default there is one

    def __post_init__(self) -> None:
        self.ends = np.array([len(self.ticks)]) if self.ends is None else self.ends
        self.dated = self.ticks.dtype.kind == "i"  # or else plain numbers
        self.naive = self.dated and self.zone is None and self.offsets is None

    @cached_property
    def wall(self) -> Array:
        """The ticks of the local clock."""
        return clock.wall_ticks(self.ticks, self.zone) if self.offsets is None else self.ticks + self.offsets

    @cached_property
    def moves(self) -> Array:
        """The time from each row to the next; zero from one sequence to another."""
        moves = np.diff(self.ticks)
        moves[self.ends[:-1] - 1] = 0
        return moves

    @property
    def missing(self) -> Array:
        return self.ticks == NO_DATE if self.dated else np.isnan(self.ticks)

    @property
    def zone_name(self) -> str | None:
        """The zone, unless it is a bare offset, which would be wrong for another season's data."""
        if self.zone is None or (offset := self.zone.utcoffset(None)):
            return None
        return getattr(self.zone, "key", getattr(self.zone, "zone", None if offset is None else "UTC"))

    def take(self, chosen: Array, ends: Array) -> "Stamps":
        """Some of the stamps, or all in another order."""
        offsets = None if self.offsets is None else self.offsets[chosen]
        return Stamps(self.ticks[chosen], self.rows.take(chosen), self.zone, offsets, self.unix_unit, ends)

    def show(self, row: int | np.integer) -> str:
        """One stamp and its row, for a message."""
        time = clock.to_stamps(self.wall)[row] if self.dated else f"{self.ticks[row]:.15g}"
        return f"{time} in {self.rows.name(row)}"

    def in_zone(self, zone: datetime.tzinfo) -> "Stamps":
        """Convert stamps that know their offset; take the others as times on the zone's clock."""
        if not self.naive:
            return replace(self, zone=zone, offsets=None)
        wall = self.ticks
        one, other = (clock.to_ticks(clock.at_wall(wall, zone, summer)) for summer in (True, False))
        ticks = np.minimum(one, other)
        if not (wall[~self.missing] % DAY).any():  # dates without times need no more care
            return replace(self, ticks=ticks, zone=zone)
        for row in np.flatnonzero(clock.wall_ticks(ticks, zone) != wall)[:1]:
            raise SojournError(
                f"The time {self.show(row)} does not exist in {zone}, where the clocks went forward. If the "
                "logger ignores summer time, give its offset, as in timezone='+01:00' (--timezone)."
            )
        unclear = np.flatnonzero(one != other)
        sequences = self.ends.searchsorted(unclear, "right")
        nights = sequences * 10**7 + wall[unclear] // DAY  # one key, as days number fewer than that
        for night, k in zip(*np.unique(nights, return_index=True), strict=True):
            members, sequence = unclear[nights == night], sequences[k]
            newest_first = wall[self.ends[sequence] - 1] < wall[self.starts[sequence]] - HOUR
            # Only the order of the rows tells the two passes of a repeated hour apart.
            members = members[::-1] if newest_first else members
            moves = np.diff(wall[members])
            back = moves < 0
            if np.ptp(members) >= len(members) or back.sum() > 1:
                raise SojournError(
                    f"The time {self.show(members[0])} came twice, when the clocks went back, and the rows' order "
                    "does not tell which is meant. Keep the order of recording, or give the stamps their offsets."
                )
            later = members[1:][np.cumsum(back) > 0 if back.any() else moves == 0]
            ticks[later] = np.maximum(one[later], other[later])
        return replace(self, ticks=ticks, zone=zone)
