"""A time column of any type, as instants and the clock that they follow."""

import datetime
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sojourn.arrays import Array
from sojourn.data import clock, digits
from sojourn.data.clock import DAY, MINUTE, NO_DATE, SECOND, Step
from sojourn.data.columns import MISSING_NUMBERS, as_numbers, blanked, numbers_in
from sojourn.data.dates import Parsed, parse_dates
from sojourn.data.frames import Raw
from sojourn.data.rows import Rows
from sojourn.data.spacing import infer_step
from sojourn.data.steps import Request
from sojourn.errors import SojournError

_SPREADSHEET_1970 = 25_569  # the number of 1 January 1970


@dataclass(frozen=True)
class Stamps:
    """Each row's time."""

    ticks: Array  # float64 for plain numbers; else int64 microseconds since 1970, in UTC if that is known
    zone: datetime.tzinfo | None = None
    offsets: Array | None = None  # in place of a zone, where offsets change and no zone is named
    unix_unit: float | None = None  # microseconds in one unit of the column, if it held Unix time

    @property
    def dated(self) -> bool:
        """Whether these are dates and times, not plain numbers."""
        return self.ticks.dtype.kind == "i"

    @property
    def missing(self) -> Array:
        return self.ticks == NO_DATE if self.dated else np.isnan(self.ticks)

    @property
    def wall(self) -> Array:
        """The ticks of the local clock."""
        return clock.wall_ticks(self.ticks, self.zone) if self.offsets is None else self.ticks + self.offsets

    @property
    def zone_name(self) -> str | None:
        """The zone, unless it is a bare offset, which would be wrong for another season's data."""
        if self.zone is None or self.zone.utcoffset(None):
            return None
        name = getattr(self.zone, "key", None) or getattr(self.zone, "zone", None)
        return name or (None if self.zone.utcoffset(None) is None else "UTC")

    def take(self, rows: Array | slice | None) -> "Stamps":
        """Some of the stamps, or all in another order."""
        if rows is None:
            return self
        return replace(
            self, ticks=self.ticks[rows], offsets=None if self.offsets is None else self.offsets[rows]
        )

    def show(self, row: int | np.integer) -> str:
        """One stamp, for a message."""
        one = self.take(slice(row, row + 1))
        return str(clock.to_stamps(one.wall)[0]) if self.dated else f"{one.ticks[0]:.15g}"


def read_stamps(raw: Raw, request: Request, rows: Rows) -> Stamps:
    """The time column, with `NO_DATE` or NaN for an empty cell."""
    stamps = _read(str(request.time), raw, request, rows)
    if not stamps.dated and _needs_dates(request) and not stamps.missing.all():
        raise SojournError(
            f"Column {request.time!r} holds plain numbers, but the step, a period or the timezone is given in clock "
            "time. Give the step and periods as numbers in the column's own unit, or use a column of dates."
        )
    return stamps


def _read(name: str, raw: Raw, request: Request, rows: Rows) -> Stamps:
    if raw.dtype == object:
        raw = pd.Series(raw).infer_objects()
    if isinstance(raw.dtype, pd.PeriodDtype):
        raw = pd.PeriodIndex(raw).to_timestamp()
    if raw.dtype.kind == "M":
        index = pd.DatetimeIndex(raw, copy=False)
        return Stamps(clock.to_ticks(index), index.tz)
    if raw.dtype.kind == "m":
        return Stamps(pd.TimedeltaIndex(raw).as_unit("us").asi8)
    if raw.dtype.kind in "fiu" or _mostly_numbers(pd.Series(raw).dropna().iloc[:20]):
        return _from_numbers(name, as_numbers(name, raw, rows), request, rows)
    text = pa.table({name: pd.Series(raw).astype("string")})[name]
    text = blanked(pc.utf8_trim_whitespace(text), MISSING_NUMBERS)
    return from_parsed(parse_dates(name, text, rows))


def _mostly_numbers(cells: pd.Series) -> bool:
    values, stray = numbers_in(cells.astype(str))
    return bool(stray.sum() <= np.count_nonzero(~np.isnan(values)))


def from_parsed(parsed: Parsed) -> Stamps:
    """Stamps from their local clock times and offsets."""
    present = parsed.wall != NO_DATE
    if parsed.offsets is None or not present.any():
        return Stamps(parsed.wall)
    ticks = np.where(present, parsed.wall - parsed.offsets, NO_DATE)
    if parsed.zone is not None:
        return Stamps(ticks, parsed.zone)
    if np.ptp(parsed.offsets[present]):
        return Stamps(ticks, offsets=parsed.offsets)
    offset = datetime.timedelta(microseconds=int(parsed.offsets[present.argmax()]))
    return Stamps(ticks, datetime.timezone(offset) if offset else datetime.UTC)


def _in_clock_time(request: Request) -> list[bool]:
    """For the step and each period, whether it is a length of time and not a number."""
    lengths = [Step.parse(period, "period") for period in request.periods or ()]
    if request.step is not None:
        lengths.append(Step.parse(request.step))
    return [length.unit != "number" for length in lengths]


def _needs_dates(request: Request) -> bool:
    return request.timezone is not None or any(_in_clock_time(request))


def _from_numbers(name: str, values: Array, request: Request, rows: Rows) -> Stamps:
    """Numbers are dates if they spell one, as 20240131 does, or are a spreadsheet's days or Unix time."""
    if (wild := (values > 1e19) | (values < -1e19)).any():
        raise SojournError(
            f"Column {name!r} is too large for a time in {rows.name(wild.argmax())}. Correct it."
        )
    needed = _needs_dates(request)
    if (_in_clock_time(request) and not needed) or np.isnan(values).all():
        return Stamps(values)
    distinct = values if (values[1:] > values[:-1]).all() else np.sort(pd.unique(values[~np.isnan(values)]))
    if len(distinct) > 1 and distinct[0] == 0 and distinct[1] > 1e5:  # a zero that stands for no time
        distinct = distinct[1:]
    sample = distinct[:: len(distinct) // 100 | 1]
    typical, is_rate = sample[len(sample) // 2], str(request.step).endswith("Hz")
    if is_rate and typical < 1e8:  # seconds, unless sample numbers or milliseconds would be mostly absent
        apart = np.diff(distinct[:200]).min(initial=np.inf) * SECOND / Step.parse(request.step).size
        return Stamps(values if 2 <= apart < np.inf else _scaled(values, SECOND, 1))
    if layout := _layout(name, distinct, request, needed):
        if (
            slips := ((ticks := digits.spelt(np.nan_to_num(values, nan=-1), layout)) == NO_DATE)
            & (abs(values) > 0)
        ).any():
            raise SojournError(
                f"Column {name!r} has '{values[slips.argmax()]:.15g}' in {rows.name(slips.argmax())}, which is "
                "not a date like the others. Correct it."
            )
        return Stamps(ticks)
    if 20_000 < typical < 70_000 and _are_spreadsheet_days(name, sample, needed):
        return Stamps(_scaled(values - _SPREADSHEET_1970, DAY // 1000, 1000))
    for unit in (SECOND, 1000, 1, 0.001):
        # From 1973 to 2128. Before 2001 and after 2039 they are rather step numbers, unless minutes apart.
        if 1e8 <= (seconds := typical * unit / SECOND) < 5e9 and (
            needed
            or 1e9 <= seconds < 2.2e9
            or np.median(np.diff(distinct[:200], prepend=0)) * unit % MINUTE == 0
        ):
            return Stamps(_scaled(values, unit, 1), datetime.UTC, unix_unit=unit)
    return Stamps(values)


def _layout(name: str, distinct: Array, request: Request, needed: bool) -> str | None:
    """How the digits spell times: by the jumps that this explains, by the step, or by their sheer number."""
    if not needed and distinct[0] < 1e5 and np.ptp(np.diff(distinct, n=int(len(distinct) > 1))) == 0:
        return None  # step numbers, as a rule
    layouts = digits.layouts_for(distinct[len(distinct) * 9 // 10])
    possible = {item: gaps for item in layouts if (gaps := digits.gaps_in(distinct, item))}
    for layout in (item for item, gaps in possible.items() if digits.explains_jumps(*gaps)):
        if layout in digits.READ and (needed or layout.startswith("YYYY")):
            return layout
        found = infer_step(Stamps(np.sort(digits.spelt(distinct, layout))), possible[layout][0])
        step = (found or Step(digits.resolution(layout), "microsecond")).setting
        remedy = (
            f"give step='{step}' (--step {step})" * (layout in digits.READ)
            or "write them as 2024-01-31 13:05"
        )
        raise SojournError(
            f"The numbers in {name!r} jump as times written {layout} do. If they are such times, {remedy}. If "
            "they are plain numbers, give step= (--step) as a number."
        )
    length = Step.parse(request.step).length if needed and request.step is not None else 0
    for layout, (apart, _) in possible.items():
        grain = digits.resolution(layout)
        fits = abs(length - apart.min()) < 0.15 * length if len(apart) else grain <= length < 60 * grain
        if fits and len(layout) < 8 and layout not in digits.REFUSED:
            return layout
    years = ["YYYY"] * (needed and not 0 < length < DAY)
    for layout in (item for item in (*years, *digits.PLAIN) if item in layouts):
        # 100001 is a step number, and 1704030100 Unix time. Among many dates, a number that is none is a slip.
        earliest = 1900 if len(layout) == 10 else 1000 if needed else 1600
        sample = distinct[:: len(distinct) // 2000 | 1]
        dated = (digits.spelt(sample, layout) != NO_DATE) & (sample >= earliest * 10 ** (len(layout) - 4))
        if dated.mean() >= (0.95 if len(sample) > 60 else 1):
            return layout
    return None


def _scaled(values: Array, unit: float, grain: int) -> Array:
    """Ticks, rounded to `grain`, from values of `unit` grains each; wild ones stop at the years 1 and 9999."""
    first, last = (day * DAY / (unit * grain) for day in (-719_160, 2_932_890))
    ticks = np.rint(np.clip(np.nan_to_num(values), first, last) * unit).astype(np.int64) * grain
    return np.where(np.isnan(values), NO_DATE, ticks)


def _are_spreadsheet_days(name: str, sample: Array, needed: bool) -> bool:
    """By the column's name or, if dates are needed, by fractions that only whole minutes explain."""
    minutes, decimals = (
        np.abs(sample * parts - np.rint(sample * parts)).max() < 0.01 for parts in (1440, 1000)
    )
    return name.lower() in ("date", "datetime", "datum") or (needed and minutes and not decimals)
