"""The grid of a live feed: how many steps lie between one stamp and the next."""

import datetime
import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sojourn.errors import SojournError
from sojourn.inference.online.cells import is_blank, read_number
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.gridding.arrange import arrange, read_stamps
from sojourn.timegrid.gridding.lattice import place
from sojourn.timegrid.gridding.phase import Scatter
from sojourn.timegrid.rows import Rows
from sojourn.timegrid.steps import Request, Steps
from sojourn.timegrid.times import clock
from sojourn.timegrid.times.clock import SECOND, YEAR, Step
from sojourn.timegrid.times.dates import joined
from sojourn.timegrid.times.spacing import infer_step
from sojourn.timegrid.times.stamps import Stamps

_EPOCH = datetime.datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=datetime.UTC)
_TICK = datetime.timedelta(microseconds=1)
_ROWS = Rows(pd.RangeIndex(2))
_LONGEST_UNEVEN_GAP = 1_000_000  # steps that are followed, each at a cost, if time is more than a cycle
_LEAP = 50  # steps; after a shorter jump of the clock, the true time soon catches up
Time = Any  # a datetime, or a float where steps are numbers


class _Grid(NamedTuple):
    """What the stamps so far say. Times are in ticks."""

    last: float  # the latest stamp
    now: float  # its step
    stamps: int = 1
    scatter: Scatter | None = None  # None while all stamps are whole steps apart


class Clock:
    """`now` is the time of the last step. A model without a step takes it from the first two stamps."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.step = None if spec.step is None else Step.parse(spec.step)
        self.zone = clock.parse_zone(spec.timezone) if spec.timezone else None
        self.dated = True if spec.has_stamps else None if spec.step is None else False
        self.now: Time = None
        self._ticks: float = 0
        self._grid = _Grid(0, 0)
        self._is_unix = False
        # What `_placed` last worked out, as `move` asks what `steps_to` did.
        self._latest: tuple[Any, ...] = ()

    def read(self, cell: Any, time_of_day: Any = ...) -> Time:
        """None if it is no time."""
        try:
            cell = cell if time_of_day is ... else _joined(cell, time_of_day)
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
                pass  # the reader of whole columns knows many more forms, but takes 1,000 us against 0.4
        number = read_number(cell)[0]
        # Alone, a Unix time such as 1704070512 could also spell an hour of the year 1704.
        if number is not None and (self._is_unix or 1e9 <= number < 1.9e9):
            self._is_unix = self._is_unix or self.now is None
            return time_at(round(number * SECOND), datetime.UTC)
        stamps = read_stamps(pd.Series([cell]), self.spec.request, _ROWS)
        if stamps.missing[0]:
            return None
        if not stamps.dated:
            return None if self.dated else float(stamps.ticks[0])
        return clock.to_stamps(stamps.ticks, stamps.zone)[0].to_pydatetime()

    def _on_own_clock(self, time: datetime.datetime) -> datetime.datetime:
        if time.tzinfo is not None:
            if self.now is not None and self.now.tzinfo is None:  # the stamps so far were local times
                self.stand_at(self.now.replace(tzinfo=time.tzinfo))
            return time if self.zone is None else time.astimezone(self.zone)
        if (zone := self.zone or getattr(self.now, "tzinfo", None)) is None:
            return time
        if self.now is not None and zone.utcoffset(None) is None:
            # Of an hour that comes twice, the first is meant until the feed has passed it.
            first, second = (time.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
            return second if ticks_of(first) <= self._ticks < ticks_of(second) else first
        return time.replace(tzinfo=zone)

    @property
    def leap(self) -> float:
        """The steps beyond which a gap could be a jump of the clock."""
        return min(_LEAP, max(2 * YEAR / self.step.length, 2)) if self.dated and self.step else _LEAP

    def step_from(self, time: Time) -> Time:
        """The first step that `time` does not come after, at which a change shows."""
        assert self.step is not None
        if self.step.follows_calendar and self.step.unit == "microsecond" and self.now is not None:
            now, wanted = _on_wall(self.now, time).ticks.tolist()
            ticks = wanted + (now - wanted) % self.step.size
            return time_at(ticks, None).replace(tzinfo=time.tzinfo)
        if self.step.follows_calendar:
            wall = _on_wall(time)
            lattice = place(wall, self.step, Step.of(1, dated=True))
            later = lattice.positions + (wall.ticks > lattice.ticks_at(lattice.positions, 0))
            return time_at(int(lattice.ticks_at(later, np.array([0]))[0]), None).replace(tzinfo=time.tzinfo)
        size, origin = self.step.size, -_offset(time) if self.now is None else self._ticks
        slack = size * 1e-6 if not self.dated else 0 if isinstance(size, int) else size / 1000
        ticks = origin + math.ceil((ticks_of(time) - origin - slack) / size) * size
        return time_at(ticks, time.tzinfo) if self.dated else ticks

    def steps_to(self, time: Time) -> int:
        """From `now`; 0 for the same step, and negative for an earlier one."""
        if self.now is None:
            if self.step and self.step.unit == "workday":
                place(_on_wall(time), self.step)  # which refuses a weekend
            return 1
        ticks = ticks_of(time)
        if self.step is None:
            if ticks <= self._ticks:
                return -(ticks < self._ticks)
            step = infer_step(Stamps(np.array([self._ticks, ticks]), _ROWS))
            step = step or Step.of(ticks - self._ticks, bool(self.dated))
            self.step = Step.parse(step.setting)  # which refuses one of a thousand years
        if not self.step.follows_calendar:
            return self._placed(time, ticks, self.step)[1]
        before, after = place(_on_wall(self.now, time), self.step).positions
        skips_holidays = self.step.skips_holidays and not self.spec.hold
        return int(after - before - skips_holidays * clock.holidays_in(after - before))

    def _placed(self, time: Time, ticks: float, step: Step) -> tuple[_Grid, int]:
        """The grid given this stamp too, and the steps to it on that grid. One that has been passed moves nothing."""
        last, now, stamps, scatter = self._grid
        if ticks <= last:
            return self._grid, _nearest(ticks - now, step) - _nearest(last - now, step)
        if scatter is None:
            elapsed = ticks - last
            if step.may_keep_to_wall and not _is_whole(elapsed, step):
                elapsed += _offset(time) - _offset(self.now)
            if _is_whole(elapsed, step):
                return _Grid(ticks, ticks, stamps + 1), round(elapsed / step.size)
            scatter = Scatter.of_exact(stamps, last, -_offset(time), step)
        if self._latest[:2] != (ticks, self._grid):
            scatter = scatter.adding(last, ticks, step)
            now, steps = scatter.place(last, now, ticks, step)
            self._latest = ticks, self._grid, _Grid(ticks, now, stamps + 1, scatter), steps
        return self._latest[2:]

    def notice(self, time: Time) -> None:
        """Learn from a stamp where the grid lies."""
        if self.step and not self.step.follows_calendar:
            self._grid = self._placed(time, ticks_of(time), self.step)[0]

    def move(self, time: Time, on_grid: bool) -> None:
        """On to the step nearest to `time`, unless that is known to be a step's own."""
        if on_grid or self.now is None or self.step is None or self.step.follows_calendar:
            return self.stand_at(time)
        self._grid = self._placed(time, ticks_of(time), self.step)[0]
        self.now, self._ticks = time, self._grid.now
        if self._grid.scatter is not None:
            self.now = time_at(self._ticks, time.tzinfo) if self.dated else self._ticks

    def stand_at(self, time: Time, stamps: int = 1) -> None:
        """Take `time` to be on the grid, on the word of so many stamps."""
        self.now, self._ticks, self.dated = time, ticks_of(time), isinstance(time, datetime.datetime)
        self._grid = _Grid(self._ticks, self._ticks, stamps)

    def take_step(self, other: "Clock") -> None:
        """Of another model's clock, whose readings this one is to go through."""
        own, step = self.step, other.step
        if own and step and own.length != step.length:
            raise SojournError(f"It has the step {step}, and this model has {own}.")
        if other.dated is not None and self.dated not in (None, other.dated):
            raise SojournError("Its times and this model's are not both dates, or both plain numbers.")
        self.step, self._is_unix = own or step, other._is_unix
        self.dated = other.dated if self.dated is None else self.dated

    def take_place(self, other: "Clock") -> None:
        """Once it has gone through them."""
        if other.now is not None:
            self.stand_at(self.read(other.now))
            if abs(self._ticks - other._ticks) < 1:  # unless a timezone has come or gone
                self._grid = other._grid

    def at_wall(self, seconds: float) -> Time:
        """The inverse of `wall`."""
        if math.isnan(seconds):
            return None
        return time_at(seconds * SECOND, None).replace(tzinfo=self.now.tzinfo) if self.dated else seconds

    def saved(self) -> dict[str, Any]:
        return {
            "now": time_to_json(self.now),
            "zone": getattr(getattr(self.now, "tzinfo", None), "key", None),
            "ticks": self._ticks,
            "step": self.step and self.step.setting,
            "is_unix": self._is_unix,
            "grid": self._grid,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        if (now := time_from_json(saved["now"])) is not None:
            self.stand_at(now.astimezone(clock.parse_zone(saved["zone"])) if saved["zone"] else now)
        self.step = self.step or (saved["step"] and Step.parse(saved["step"]))
        self._ticks, self._is_unix = saved["ticks"], saved["is_unix"]
        last, now, stamps, scatter = saved["grid"]
        self._grid = _Grid(last, now, stamps, scatter and Scatter(*scatter))

    def ahead(self, steps: int) -> Time:
        """The time of a step after `now`; None if no stamp has come."""
        if self.now is None:
            return None
        if self.step is None or not self.dated:
            return self.now if self.dated else self.now + steps * (self.step.size if self.step else 1)
        if self.step.follows_calendar:
            return clock.times_after(self.now, self.step.setting, steps)[-1].to_pydatetime()
        return time_at(self._ticks + steps * self.step.size, self.now.tzinfo)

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
    """What formulas read, as `wall_seconds` gives it; NaN for no time."""
    if isinstance(time, datetime.datetime):
        return (ticks_of(time) + _offset(time)) / SECOND
    return math.nan if time is None else time


def _nearest(elapsed: float, step: Step) -> int:
    return math.floor(elapsed / step.size + 0.5)


def _is_whole(elapsed: float, step: Step) -> bool:
    return abs(math.remainder(elapsed, step.size)) < step.tolerance


def _on_wall(*times: datetime.datetime) -> Stamps:
    return Stamps(np.array([ticks_of(time.replace(tzinfo=None)) for time in times]), _ROWS)


def _joined(date: Any, time_of_day: Any) -> Any:
    # Text is joined here, in 0.2 us, as `joined` takes 1,500 us for one cell.
    if isinstance(date, str) and isinstance(time_of_day, str) and ":" not in date:
        return f"{date} {time_of_day}" if time_of_day.strip() else None
    whole = joined([date], [time_of_day])
    return date if whole is None else whole[0].as_py()


def time_to_json(time: Time) -> str | float | None:
    return time.isoformat() if isinstance(time, datetime.datetime) else time


def time_from_json(saved: str | float | None) -> Time:
    return datetime.datetime.fromisoformat(saved) if isinstance(saved, str) else saved


def _offset(time: Time) -> int:
    """The ticks by which the local clock is ahead of UTC."""
    return time.utcoffset() // _TICK if getattr(time, "tzinfo", None) else 0


def ticks_of(time: Time) -> float:
    """Microseconds since 1970, in UTC if that is known; a number as it is."""
    if not isinstance(time, datetime.datetime):
        return time
    return (time - (_EPOCH if time.tzinfo is None else _UTC_EPOCH)) // _TICK


def time_at(ticks: float, zone: datetime.tzinfo | None) -> datetime.datetime:
    elapsed = round(ticks) * _TICK
    return _EPOCH + elapsed if zone is None else (_UTC_EPOCH + elapsed).astimezone(zone)
