"""Numbers that stand for times: digits that spell a date, a spreadsheet's days, and Unix time."""

import datetime
import re

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.timegrid.rows import Rows
from sojourn.timegrid.steps import Request
from sojourn.timegrid.times.clock import DAY, HOUR, MINUTE, MONDAY, NO_DATE, SECOND, YEAR, Step
from sojourn.timegrid.times.spacing import infer_step
from sojourn.timegrid.times.stamps import Stamps

_PLAIN = ("YYYYMM", "YYYYMMDD", "YYYYMMDDhh", "YYYYMMDDhhmm", "YYYYMMDDhhmmss")  # too long to arise by chance
_READ = (*_PLAIN, "YYYYDDD", "YYYYQ", "YYYY.Q", "YYYY.MM", "YYMMDD", "YYYYWW", "YYMM", "hhmm", "hhmmss")
# One such value could be in another layout or be Unix time, so new data could not be read reliably.
_REFUSED = ("YYMMDDhh", "YYMMDDhhmm", "YYMMDDhhmmss", "DDMMYY", "MMDDYY", "DDMMYYYY", "MMDDYYYY")
# The lowest and highest value of each field, and its mean length.
_FIELDS = {"YYYY": (1000, 2199, YEAR), "YY": (0, 99, YEAR), "Q": (1, 4, YEAR // 4), "MM": (1, 12, YEAR // 12)}
_FIELDS |= {"WW": (1, 53, 7 * DAY), "DDD": (1, 366, DAY), "DD": (1, 31, DAY)}
_FIELDS |= {"hh": (0, 24, HOUR), "mm": (0, 59, MINUTE), "ss": (0, 59, SECOND)}
_FIELD = re.compile("Y+|Q|MM|WW|D+|hh|mm|ss")
_ALIKE = 1.11  # gaps within this ratio are the same, as 31 days and 28 are
_SPREADSHEET_EPOCH, _SPREADSHEET_DAYS = 25_569, (20_000, 70_000)  # its numbers for 1970, and for 1954 to 2091
# Ticks from 1973 to 2128; and from 2001 to 2039, outside which such numbers are rather step numbers.
_UNIX_POSSIBLE, _UNIX_LIKELY = (1e14, 5e15), (1e15, 2.2e15)


def from_numbers(name: str, values: Array, request: Request, rows: Rows) -> Stamps:
    """Dates if the numbers are such. With a step or a period that is a number, they stay numbers."""
    for row in np.flatnonzero(np.abs(values) > 1e19)[:1]:  # beyond Unix time in nanoseconds
        raise SojournError(f"Column {name!r} is too large for a time in {rows.name(row)}. Correct it.")
    lengths = [Step.parse(item) for item in (*(request.periods or ()), request.step) if item is not None]
    needs_dates = request.timezone is not None or any(length.unit != "number" for length in lengths)
    if (lengths and not needs_dates) or np.isnan(values).all():
        return Stamps(values, rows)
    distinct = values if (values[1:] > values[:-1]).all() else np.unique(values[~np.isnan(values)])
    distinct = distinct[int(distinct[0] == 0 and distinct[:2].max() > 1e5) :]  # that zero stands for no time
    typical, first = distinct[len(distinct) // 2], distinct[:200]
    step = lengths[-1] if request.step else Step(0, "number")
    if step.is_rate and typical * SECOND < _UNIX_POSSIBLE[0]:
        # They are seconds, unless most steps would be absent, as for milliseconds or sample numbers.
        if len(first) < 3 or np.diff(first).min() * SECOND < 2 * step.length:
            return Stamps(_scaled(values, SECOND, 1), rows)
    elif layout := _layout(name, distinct, step.length, needs_dates, rows):
        for row in np.flatnonzero(((ticks := _spelt(values, layout)) == NO_DATE) & (np.abs(values) > 0))[:1]:
            cell = f"'{values[row]:.15g}' in {rows.name(row)}"
            raise SojournError(f"Column {name!r} has {cell}, which is not a date like the rest. Correct it.")
        return Stamps(ticks, rows)
    # A spreadsheet's days show by the column's name, or by fractions that only whole minutes explain.
    minutes, decimals = (np.abs((first * parts + 0.5) % 1 - 0.5).max() < 0.01 for parts in (24 * 60, 1000))
    are_days = name.lower() in ("date", "datetime", "datum") or (needs_dates and minutes and not decimals)
    if are_days and _SPREADSHEET_DAYS[0] < typical < _SPREADSHEET_DAYS[1]:
        return Stamps(_scaled(values - _SPREADSHEET_EPOCH, DAY // 1000, 1000), rows)
    for unit in (SECOND, 1000, 1, 0.001) if typical * SECOND >= _UNIX_POSSIBLE[0] else ():
        are_minutes_apart = np.median(np.diff(first, prepend=0)) * unit % MINUTE == 0
        earliest, latest = _UNIX_POSSIBLE if needs_dates or are_minutes_apart else _UNIX_LIKELY
        if earliest <= typical * unit < latest:
            return Stamps(_scaled(values, unit, 1), rows, datetime.UTC, unix_unit=unit)
    if needs_dates:
        raise SojournError(
            f"Column {name!r} holds plain numbers, but the step, a period or the timezone is given in clock "
            "time. Give the step and periods as numbers in the column's own unit, or use a column of dates."
        )
    return Stamps(values, rows)


def _scaled(values: Array, unit: float, grain: int) -> Array:
    """Ticks, rounded to `grain`, from values of `unit` grains each; wild ones stop at the years 1 and 9999."""
    grains = np.fmin(np.fmax(values * unit, -719_160 * DAY / grain), 2_932_890 * DAY / grain)
    return np.where(np.isnan(values), NO_DATE, np.rint(grains).astype(np.int64) * grain)


def _layout(name: str, distinct: Array, length: float, needs_dates: bool, rows: Rows) -> str | None:
    """How the digits spell times: by the jumps that this explains, by a step of this `length`, or by their number."""
    if not needs_dates and distinct[0] < 1e5 and np.ptp(np.diff(distinct, n=int(len(distinct) > 1))) == 0:
        return None  # small and evenly spaced: step numbers, as a rule
    # Those of about as many digits: a number has lost its leading zeros.
    widths = {item: len(item.partition(".")[0]) for item in ("YYYY", *_READ, *_REFUSED)}
    large, by_step = distinct[len(distinct) * 9 // 10], None
    layouts = [item for item, n in widths.items() if (item[0] != "h") * 10 ** (n - 2) <= large < 10**n]
    for layout in layouts:
        # The last few rule most layouts out at little cost.
        if NO_DATE in _spelt(distinct[-100:], layout) or NO_DATE in (ticks := _spelt(distinct, layout)):
            continue
        stamps, grain = Stamps(np.sort(ticks), rows), min(_FIELDS[item][2] for item in _FIELD.findall(layout))
        if _explains_jumps(apart := stamps.moves, np.abs(np.diff(distinct[ticks.argsort()]))):
            if layout in _READ and (needs_dates or layout.startswith("YYYY")):
                return layout
            step = infer_step(stamps) or Step.of(grain, dated=True)
            flag = f"give step='{step.setting}' (--step {step.setting})"
            raise SojournError(
                f"The numbers in {name!r} jump as times written {layout} do. If they are such times, "
                f"{flag if layout in _READ else 'write them as 2024-01-31 13:05'}. If they are plain numbers, give "
                "step= (--step) as a number."
            )
        # A lone time has no gap, so its last field must be one that could count the step.
        fits_step = abs(length - apart.min()) < 0.15 * length if len(apart) else 1 <= length / grain < 60
        if fits_step and len(layout) < 8 and layout not in _REFUSED:
            by_step = by_step or layout
    plain = ("YYYY", *_PLAIN) if needs_dates and not 0 < length < DAY else _PLAIN
    spelling = (item for item in plain if item in layouts and _are_mostly_dates(distinct, item, needs_dates))
    return by_step or next(spelling, None)


def _are_mostly_dates(distinct: Array, layout: str, needs_dates: bool) -> bool:
    """100001 is a step number, and 1704030100 Unix time. Among many dates, a number that is none is a slip."""
    sample = distinct[:: len(distinct) // 2000 | 1]
    earliest = 1900 if len(layout) == 10 else 1000 if needs_dates else 1600
    dated = (_spelt(sample, layout) != NO_DATE) & (sample >= earliest * 10 ** (len(layout) - 4))
    return dated.mean() >= (0.95 if len(sample) > 60 else 1)


def _spelt(values: Array, layout: str) -> Array:
    """The ticks that numbers spell, or `NO_DATE`."""
    scaled = values * 10 ** len(layout.partition(".")[2])
    rest = np.rint(np.fmin(np.fmax(scaled, -1), 1e15)).astype(np.int64)
    valid, part = np.abs(scaled - rest) < 1e-6, {}
    for field in reversed(_FIELD.findall(layout)):
        rest, part[field] = np.divmod(rest, 10 ** len(field))
        valid &= (part[field] >= _FIELDS[field][0]) & (part[field] <= _FIELDS[field][1])
    if not (valid := valid & (rest == 0)).any():
        return np.full(len(values), NO_DATE)
    years = part.get("YYYY", (part.get("YY", rest + 70) + 31) % 100 + 1969)  # 1969 to 2068, as in POSIX
    months = ((years - 1970) * 12 + part.get("MM", 3 * part.get("Q", 1) - 2) - 1).view("M8[M]")
    days = months.astype("M8[D]") + (part.get("DD", 1) + part.get("DDD", 1) - 2)
    valid &= ("DD" not in part) | (days.astype("M8[M]") == months)
    if "WW" in part:  # the first week holds 4 January
        days = MONDAY + ((days + 3 - MONDAY).view(np.int64) // 7 + part["WW"] - 1) * 7
    time = sum(part.get(field, 0) * _FIELDS[field][2] for field in ("hh", "mm", "ss"))
    return np.where(valid, days.view(np.int64) * DAY + time, NO_DATE)


def _explains_jumps(apart: Array, plain: Array) -> bool:
    """Whether the numbers jump, as from 1259 to 1300, where the times go on as usual."""
    if len(apart) < 2 or not apart.all() or np.median(apart) > YEAR / 2:  # any numbers can end in a year
        return False
    jumps = (stretch := plain / apart) > _ALIKE * stretch[plain.argmin()]
    usual = [_ALIKE * np.quantile(gaps[~jumps], 0.9, method="lower") for gaps in (apart, plain)]
    return bool((jumps & (apart <= usual[0]) & (plain > usual[1])).any())
