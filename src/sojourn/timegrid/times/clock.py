"""Lengths of time, steps of the calendar, and the local clock."""

import datetime
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.timegrid.rows import counted

# Stamps are counted in microseconds, which reach every year that people write.
SECOND, MINUTE, HOUR, DAY = (seconds * 1_000_000 for seconds in (1, 60, 3600, 86_400))
YEAR = 1461 * DAY // 4
MONDAY = np.datetime64("1970-01-05")
NO_DATE = np.iinfo(np.int64).min  # also how numpy writes "not a time"
LONGEST_CYCLE = 1_000_000  # steps; a whole cycle of each long gap is kept in memory
MOST_HOLIDAYS = 5  # in a row: markets close for up to a week

Unit = Literal["number", "microsecond", "workday", "month"]
_LENGTHS = {"ns|nanoseconds?": 0.001, "us|microseconds?": 1, "ms|milliseconds?": 1000}
_LENGTHS |= {"(?i:s|secs?|seconds?)": SECOND, "m|T|(?i:mins?|minutes?)": MINUTE}
_LENGTHS |= {"(?i:h|hrs?|hours?|hourly)": HOUR, "(?i:d|days?|daily)": DAY, "(?i:w|weeks?|weekly)": 7 * DAY}
_UNITS: dict[str, tuple[Unit, float]] = {
    **{pattern: ("microsecond", size) for pattern, size in _LENGTHS.items()},
    "(?i:b|(work|working ?|business ?|week)days?)": ("workday", 1),
    "B?M[SE]?|(?i:mo|months?|monthly)": ("month", 1),
    "(?i:b?q[se]?|quarters?|quarterly)": ("month", 3),
    "(?i:b?y[se]?|a|years?|yearly)": ("month", 12),
}
_NAMES = {"D": DAY, "h": HOUR, "min": MINUTE, "s": SECOND, "ms": 1000, "us": 1}
_WEEKDAYS = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"]
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]


@dataclass(frozen=True)
class Step:
    """A distance on a time axis."""

    size: float  # an int for stamps, unless it is no whole number of microseconds, as 256 Hz is not
    unit: Unit
    text: str = ""  # how it is spelt, where the size and unit do not say all: "1C", "W-FRI", "100Hz"
    is_rate: bool = False  # whether it was given in Hz
    skips_holidays: bool = False  # whether a few absent working days are no steps
    own_calendar: tuple[str, ...] = ()  # of working days: numpy's week mask, and then the holidays
    anchor: int = 0  # bins begin this many days after Monday, or months after January

    @classmethod
    def parse(cls, value: Any, role: str = "step") -> "Step":
        """From a number, a timedelta, a pandas offset, or text such as "5min", "1B" (working day) or "3 months"."""
        step = _parse(value) or Step(0, "number")
        if not (0 < step.size < math.inf if step.unit == "number" else 1 <= step.length < 1000 * YEAR):
            raise SojournError(
                f"The {role} must be a positive number, or a length of time such as '30s', '5min', '1h', "
                f"'1D', '1W', '1 month' or '256Hz', not {value!r}."
            )
        return step

    @classmethod
    def of(cls, size: float, dated: bool) -> "Step":
        """So many microseconds, or a plain number."""
        is_whole = dated and abs(size - round(size)) < 1e-6
        return cls(round(size) if is_whole else float(size), "microsecond" if dated else "number")

    def times(self, counts: Array) -> Array:
        """The length of so many steps. Stamps get the nearest microsecond, so that no error adds up."""
        lengths = counts * self.size
        return lengths if self.unit == "number" or lengths.dtype == int else np.rint(lengths).astype(np.int64)

    @property
    def length(self) -> float:
        """In microseconds, on average; a number as it is."""
        return self.size * {"month": YEAR // 12, "workday": DAY}.get(self.unit, 1)

    @cached_property
    def follows_calendar(self) -> bool:
        """Whether a day of 23 or 25 hours counts as a whole one."""
        return self.unit in ("workday", "month") or (self.unit == "microsecond" and self.size % DAY == 0)

    @property
    def has_round_times(self) -> bool:
        """Whether a grid from midnight means anything, as it does not for 60 Hz or for a diary's days."""
        return self.unit == "number" or not (self.follows_calendar or self.size % 1)

    @cached_property
    def may_keep_to_wall(self) -> bool:
        """A logger that writes at 0, 6, 12 and 18 o'clock keeps to those hours through a clock change."""
        return self.unit == "microsecond" and self.size > HOUR

    @cached_property
    def tolerance(self) -> float:
        """Times count as whole steps apart within this: the rounding of stamps, or of numbers that were printed."""
        return self.size / 1000 if self.unit == "number" else 0.99

    @property
    def slack(self) -> float:
        """How far floating point may have moved a time that lay on a step."""
        return self.size * 1e-6 if self.unit == "number" else 0.5

    def is_about(self, gaps: Any, within: float) -> Any:
        """Whether gaps last one step, give or take this share of it."""
        return abs(gaps / self.length - 1) <= within

    @cached_property
    def calendar(self) -> np.busdaycalendar:
        """Of working days."""
        week, *holidays = self.own_calendar or ["1111100"]
        return np.busdaycalendar(week, np.array(holidays, "M8[D]"))

    def __str__(self) -> str:
        noun = {"month": "month", "workday": "working day"}.get(self.unit)
        return counted(int(self.size), noun) if noun else str(self.setting)

    @property
    def setting(self) -> str | float:
        """The form that `parse` takes back."""
        if self.unit == "number":
            return int(self.size) if float(self.size).is_integer() else float(self.size)
        if self.unit != "microsecond":
            return self.text or f"{int(self.size)}{'B' if self.unit == 'workday' else 'MS'}"
        whole = (f"{int(self.size // size)}{name}" for name, size in _NAMES.items() if self.size % size == 0)
        return self.text or next(whole, f"{SECOND / self.size:.13g}Hz")


def _parse(value: Any) -> Step | None:
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return Step.of(pd.Timedelta(value) / pd.Timedelta(1, "us"), dated=True)
    if isinstance(value, Real) and not isinstance(value, bool):
        return Step(float(value), "number")
    if type(value) is pd.DateOffset and len(value.kwds) == 1:
        ((unit, count),) = value.kwds.items()
        return _parse_text(f"{value.n * count} {unit}") if unit.endswith("s") else None  # day=3 is no length
    if isinstance(value, pd.offsets.CustomBusinessDay):
        days = ["".join(map(str, value.calendar.weekmask * 1)), *map(str, value.calendar.holidays)]
        return _parse_text(f"{value.n}B-{' '.join(days)}".removesuffix("-1111100"))
    text = getattr(value, "freqstr", value)
    return _parse_text(text.strip()) if isinstance(text, str) else None


@lru_cache(64)
def _parse_text(text: str) -> Step | None:
    if text in ("C", "1C"):
        return Step(1, "workday", "1C", skips_holidays=True)
    if not text or not (parts := re.fullmatch(r"(\d{0,15}\.?\d{1,20})? *([A-Za-z ]*)(?:-(.+))?", text)):
        return None
    count, word, tail = float(parts[1] or 1), parts[2], parts[3]
    if not word and not tail:
        return Step(count, "number")
    if word.lower() == "hz" and count and not tail:
        return replace(Step.of(SECOND / count, dated=True), text=f"{parts[1] or 1}Hz", is_rate=True)
    for unit, size in (found for pattern, found in _UNITS.items() if re.fullmatch(pattern, word)):
        step = replace(Step.of(count * size, dated=True), unit=unit)
        if unit == "microsecond" or (count * size).is_integer():
            return _anchored(replace(step, text=text), word, tail) if tail else step
    return None


def _anchored(step: Step, word: str, tail: str) -> Step | None:
    """What follows a dash: a week mask and holidays, as in "1B-1111100 2024-12-25", or pandas' anchor, "W-FRI"."""
    with suppress(ValueError):  # numpy refuses a bad calendar
        if step.unit == "workday" and (step := replace(step, own_calendar=tuple(tail.split()))).calendar:
            return step
    names = _MONTHS if step.unit == "month" else _WEEKDAYS if word == "W" else []
    if tail not in names or not step.size:
        return None
    # pandas names a period by its last day or month, but QS and YS by their first.
    anchor = (names.index(tail) + (not word.endswith("S"))) % (int(step.size) if names is _MONTHS else 7)
    return replace(step, text=step.text if anchor else "", anchor=anchor)


def period_length(period: str | float) -> float:
    """A cycle's length: seconds for text such as "1D" (a year has 365.25 days), a number as it is."""
    step = Step.parse(period, "period")
    return float(step.length if step.unit == "number" else step.length / SECOND)


def cycle_steps(step: Step, periods: Iterable[str | float] | None) -> int | None:
    """The steps in which all periods come round together, or None if they do not."""
    if periods is None or (periods and step.own_calendar):
        return None
    cycle, (steps, days) = 1, (5, 7) if step.unit == "workday" else (1, 1)  # those bring a weekday back
    for period in periods:
        ratio = period_length(period) / (days * period_length(step.setting))
        fraction = Fraction(ratio).limit_denominator(1000)
        if not math.isclose(fraction, ratio, rel_tol=1e-9):
            return None
        cycle = math.lcm(cycle, fraction.numerator * steps)
    return cycle if cycle <= LONGEST_CYCLE else None


def parse_zone(name: Any) -> datetime.tzinfo:
    """The zone with a name such as "Europe/Berlin", "UTC" or "+01:00"."""
    try:
        return pd.DatetimeTZDtype(tz=name).tz
    except (KeyError, ValueError, TypeError, OSError):
        raise SojournError(f"There is no timezone {name!r}. Give a name such as 'Europe/Berlin'.") from None


def to_stamps(ticks: Array, zone: datetime.tzinfo | None = None) -> pd.DatetimeIndex:
    """Microseconds since 1970 as stamps; with a zone, they are counted in UTC. Plain numbers stay as they are."""
    if ticks.dtype.kind == "f":
        return ticks
    stamps = pd.DatetimeIndex(ticks.view("datetime64[us]"), copy=False)
    return stamps if zone is None else stamps.tz_localize("UTC").tz_convert(zone)


def to_ticks(stamps: pd.DatetimeIndex) -> Array:
    """The inverse of `to_stamps`."""
    return (stamps if stamps.unit == "us" else stamps.as_unit("us")).asi8


def wall_ticks(ticks: Array, zone: datetime.tzinfo | None) -> Array:
    """What the local clock shows at these instants."""
    return ticks if zone is None else to_ticks(to_stamps(ticks, zone).tz_localize(None))


def at_wall(ticks: Array, zone: datetime.tzinfo | None, summer: bool = True) -> pd.DatetimeIndex:
    """The instants at which the local clock shows these ticks; a skipped time moves forward."""
    return to_stamps(ticks).tz_localize(zone, np.full(len(ticks), summer), "shift_forward")


def wall_seconds(time: pd.DatetimeIndex | Array) -> Array:
    """Seconds on the local clock since 1970-01-01 00:00, for a cycle's phase. Numbers stay as they are."""
    if time.dtype.kind != "M":
        return np.asarray(time, np.float64)
    return to_ticks(pd.DatetimeIndex(time).tz_localize(None)) / SECOND


def times_after(last: Any, step: str | float, count: int) -> pd.DatetimeIndex | Array:
    """The next `count` times of the grid after `last`, one element of `Steps.time`; or after each of several."""
    parsed = Step.parse(step)
    ahead = parsed.times(np.arange(1, count + 1))
    start = last if isinstance(last, pd.Index) else pd.Index(last if np.ndim(last) else [last])
    if not isinstance(start, pd.DatetimeIndex):
        return np.add.outer(start.to_numpy(float), ahead).ravel()
    if start.max().year + count * parsed.length / YEAR > 9999:
        raise SojournError(f"{count:,} steps of {parsed} from {start.max()} go past the year 9999.")
    if not parsed.follows_calendar:
        return to_stamps(np.add.outer(to_ticks(start), ahead).ravel(), start.tz)
    day, time_of_day = np.divmod(to_ticks(start.tz_localize(None))[:, None], DAY)
    date = day.astype("M8[D]")
    if parsed.unit == "month":
        wanted = np.where(start.is_month_end, 31, start.day)[:, None]
        days = day_in_month(date.astype("M8[M]").view(np.int64) + ahead, wanted)
    elif parsed.unit == "workday":
        days = np.busday_offset(date, ahead, roll="backward", busdaycal=parsed.calendar)
    else:
        days = date + ahead // DAY
    return at_wall((days.astype(np.int64) * DAY + time_of_day).ravel(), start.tz)


def day_in_month(months: Array, day: int | Array) -> Array:
    """That day of each month, or its last day if it is too short. Both are counted from 1970."""
    first, following = ((months + k).view("M8[M]").astype("M8[D]").view(np.int64) for k in (0, 1))
    return np.minimum(first + day, following) - 1


def holidays_in(moves: Any) -> Any:
    """How many of the working days that each move passes over are holidays."""
    return (moves - 1) * ((moves > 1) & (moves <= MOST_HOLIDAYS + 1))
