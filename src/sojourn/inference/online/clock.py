"""The grid of a live feed: how many steps lie between one stamp and the next."""

import datetime
import math
from typing import Any

import numpy as np
import pandas as pd

from sojourn.data import clock
from sojourn.data.clock import SECOND, Step
from sojourn.data.grid import arrange
from sojourn.data.lattice import place
from sojourn.data.rows import Rows
from sojourn.data.spacing import infer_step
from sojourn.data.stamps import Stamps, read_stamps
from sojourn.data.steps import Request, Steps
from sojourn.inference.online.cells import is_blank, read_number
from sojourn.model.spec import Spec

_EPOCH = datetime.datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=datetime.UTC)
_TICK = datetime.timedelta(microseconds=1)
_ROWS = Rows(pd.RangeIndex(2))
_LONGEST_UNEVEN_GAP = 1_000_000  # steps of a gap that are followed, if time is more than a cycle
Time = Any  # a datetime, or a float where steps are numbers


class Clock:
    """`now` is the time of the last step. A model without a step takes it from the first two stamps."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.step = None if spec.step is None else Step.parse(spec.step)
        self.zone = clock.parse_zone(spec.timezone) if spec.timezone else None
        self.dated = True if spec.has_stamps else None if spec.step is None else False
        self.now: Time = None
        self._ticks: float = 0
        self._is_unix = False

    def read(self, cell: Any) -> Time:
        """None if it is no time."""
        try:
            time = None if is_blank(cell) else self._parsed(cell)
            return self._on_own_clock(time) if isinstance(time, datetime.datetime) else time
        except (ValueError, TypeError, OverflowError):
            return None

    def _parsed(self, cell: Any) -> Time:
        if isinstance(cell, datetime.datetime) and self.dated is not False:
            return cell.to_pydatetime(False) if isinstance(cell, pd.Timestamp) else cell
        if self.dated is False:
            return read_number(cell)[0]
        if isinstance(cell, str) and cell[4:5] == "-":
            try:
                return datetime.datetime.fromisoformat(cell)
            except ValueError:
                pass  # the reader of whole columns knows many more forms, but is slow
        number = read_number(cell)[0]
        # Alone, a Unix time such as 1704070512 could also spell an hour of the year 1704.
        if number is not None and (self._is_unix or 1e9 <= number < 1.9e9):
            self._is_unix = self._is_unix or self.now is None
            return _at(round(number * SECOND), datetime.UTC)
        stamps = read_stamps(pd.Series([cell]), self.spec.request, _ROWS)
        if not stamps.dated:
            return None if self.dated else float(stamps.ticks[0])
        return clock.to_stamps(stamps.ticks, stamps.zone)[0].to_pydatetime()

    def _on_own_clock(self, time: datetime.datetime) -> datetime.datetime:
        if time.tzinfo is not None:
            return time if self.zone is None else time.astimezone(self.zone)
        if (zone := self.zone or getattr(self.now, "tzinfo", None)) is None:
            return time
        if self.now is not None and zone.utcoffset(None) is None:
            # Of an hour that comes twice, the first is meant until the feed has passed it.
            first, second = (time.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
            return second if _ticks(first) <= self._ticks < _ticks(second) else first
        return time.replace(tzinfo=zone)

    def steps_to(self, time: Time) -> int:
        """From `now`; 0 for the same step, and negative for an earlier one."""
        if self.now is None:
            return 1
        ticks = _ticks(time)
        if self.step is None:
            if ticks <= self._ticks:
                return -(ticks < self._ticks)
            self.step = Step.parse(self._inferred(ticks).setting)  # which refuses one of a thousand years
        if not self.step.follows_calendar:
            return math.floor((ticks - self._ticks) / self.step.size + 0.5)
        walls = Stamps(np.array([_ticks(item.replace(tzinfo=None)) for item in (self.now, time)]))
        before, after = place(walls, np.array([2]), self.step, None, _ROWS).positions
        return int(after - before - self.step.skips_holidays * clock.holidays_in(after - before))

    def _inferred(self, ticks: float) -> Step:
        both = np.array([self._ticks, ticks])
        step = infer_step(Stamps(both), np.diff(both))
        return step or Step(ticks - self._ticks, "microsecond" if self.dated else "number")

    def move(self, time: Time, steps: int) -> None:
        """On to the step nearest to `time`, which lies `steps` ahead."""
        ticks = _ticks(time)
        self.dated = isinstance(time, datetime.datetime)
        if self.now is not None and self.step is not None and not self.step.follows_calendar:
            size = int(self.step.size) if self.dated else self.step.size
            if ticks != (due := self._ticks + steps * size):
                # Stamps that drift go to the nearest round time, unless they keep to another phase.
                on_wall = _ticks(time.replace(tzinfo=None)) if self.dated else ticks
                past_round = (on_wall + size // 2) % size - size // 2
                ticks = ticks - past_round if abs(past_round) <= size / 4 else due
                time = _at(ticks, time.tzinfo) if self.dated else ticks
        self.now, self._ticks = time, ticks

    def ahead(self, steps: int) -> Time:
        """The time of a step after `now`; None if no stamp has come."""
        if self.now is None:
            return None
        if self.step is None or not self.dated:
            return self.now if self.dated else self.now + steps * (self.step.size if self.step else 1)
        if self.step.follows_calendar:
            return clock.times_after(self.now, self.step.setting, steps)[-1].to_pydatetime()
        return _at(self._ticks + steps * int(self.step.size), self.now.tzinfo)

    def gap(self, first: int, last: int) -> Steps:
        """The grid between two steps after `now`, with whole cycles left out."""
        periods = self.spec.request.periods
        assert self.step is not None
        if clock.cycle_steps(self.step, periods) is None:
            first = max(first, last - _LONGEST_UNEVEN_GAP)
        step = "1B" if self.step.skips_holidays else self.step.setting  # no part of a gap is a holiday
        request = Request({}, (), "time", step, self.spec.timezone, periods=periods)
        return arrange({"time": pd.Series([self.ahead(first), self.ahead(last)])}, request)


def wall(time: Time) -> float:
    """What formulas read, as `wall_seconds` gives it."""
    return _ticks(time.replace(tzinfo=None)) / SECOND if isinstance(time, datetime.datetime) else time


def _ticks(time: Time) -> float:
    if not isinstance(time, datetime.datetime):
        return time
    if time.tzinfo is None:
        return (time - _EPOCH) // _TICK
    return (time - _UTC_EPOCH) // _TICK


def _at(ticks: float, zone: datetime.tzinfo | None) -> datetime.datetime:
    return _EPOCH + ticks * _TICK if zone is None else (_UTC_EPOCH + ticks * _TICK).astimezone(zone)
