"""Dates and times as people and programs spell them."""

import datetime
import re
import unicodedata
import zoneinfo
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sojourn.arrays import Array
from sojourn.data import clock
from sojourn.data.clock import DAY, HOUR, MINUTE, NO_DATE, SECOND
from sojourn.data.rows import Rows
from sojourn.errors import SojournError

_STAMP = (
    r"(?i)^(?P<date>.*?)(?:(?:^|T|[\s,_]+(?:at\s|-\s)?)(?P<hour>\d{1,6})"
    r"(?:[:h](?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*(?P<half>[ap]\.?m\.?)?"
    r"|\s*(?P<bare_half>[ap]\.?m\.?))\s*(?P<zone>[a-z]{0,5}\s?(?:[+-]\d{1,2}(?::?\d\d)?)?))?$"
)
_ZONE_NAME = r"(?:\s*\[|\s+)(?P<name>[A-Za-z]+/[A-Za-z][\w/+-]*\]?|(?:UTC|GMT)\])$"
_TIME_OF_DAY = r"(?i)^\s*\d+(:\d\d(:\d\d([.,]\d+)?)?\s*([ap]\.?m\.?)?|\.[0-5]\d\.[0-5]\d)\s*$"
_MIDNIGHT = r"(?i)[ T](0?0:00(:00(\.0+)?)?(Z|[+-][\d:]+)?|12:00(:00)? ?am)$"
# Spellings that `_STAMP` takes after a small change: Jan 31 09:30:00 2024, 20240131T0930, 31.1.2024 9.30.
_REWRITES = [
    (r"^(.*) (\d\d:\d\d:\d\d(?: \S+)?) (\d{4})$", r"\1 \3 \2"),
    (r"^(\d{8})[T_ ]?(\d\d)$", r"\1 \2:00"),
    (r"^(\d{8})[T_ ]?(\d\d)(\d\d)", r"\1 \2:\3"),
    (r"^(\S{6,}) (\d\d?)\.(\d\d)(\.\d\d|)$", r"\1 \2:\3\4"),
    (r"^(\S{6,} \d\d?:\d\d)\.?(\d\d)(\D|$)", r"\1:\2\3"),
]
# No name of a month in one of these means another month in another, as in Polish and Croatian.
_LANGUAGES = ("en", "de", "fr", "es", "it", "nl", "pt", "de_AT", "sv", "da", "no", "ru")
_EPOCH = datetime.date(1970, 1, 1).toordinal()
Fields = tuple[list[str], int | None]  # the numbers in a date, and its month if given by name or as a quarter


class Parsed(NamedTuple):
    """Stamps in microseconds, `NO_DATE` where a cell is empty."""

    wall: Array
    offsets: Array | None = None  # east of UTC, if the text states them
    zone: datetime.tzinfo | None = None  # if the text names one


class _Cells(NamedTuple):
    name: str
    text: pa.Array
    rows: Rows
    present: Array

    def refuse(self, bad: Array, problem: str) -> None:
        for row in np.flatnonzero(bad & self.present)[:1]:
            cell = self.text[row].as_py()[:60]
            raise SojournError(f"Column {self.name!r} has {cell!r} in {self.rows.name(row)}, {problem}.")


def parse_dates(
    name: str, text: pa.ChunkedArray, rows: Rows, day_first: bool | None = None, within_days: bool = False
) -> Parsed:
    """Read trimmed text. Day and month are told apart by which reading is possible, then regular.

    `within_days` says that the rows run round the clock, by times of day that are held elsewhere.
    """
    if (quick := _iso(text)) is not None:
        return quick
    text = text.combine_chunks()
    present = (pc.match_substring_regex(text, "^0$|^0000-00-00").fill_null(True)).to_numpy(False) == 0
    cells, sample = _Cells(name, text, rows, present), text.drop_null()[:100]
    if pc.any(pc.match_substring_regex(sample, _ZONE_NAME)).as_py():
        bare = pa.chunked_array([pc.replace_substring_regex(text, _ZONE_NAME, "")])
        return _in_named_zones(parse_dates(name, bare, rows, day_first), cells)
    parts = _split(pc.if_else(present, text, ""), sample)
    time_of_day, valid = _time_of_day(parts)
    cells.refuse(~valid, "which is no time of day. Correct it")
    within_days |= len(np.unique(time_of_day[present][:1000] // HOUR)) > 2
    wall = _days(parts.field("date"), cells, day_first, within_days) * DAY + time_of_day
    return Parsed(np.where(present, wall, NO_DATE), _offsets(parts.field("zone"), cells))


def are_dates(text: pa.Array) -> Array:
    """Whether each cell spells a date, a stamp or a time of day. A plain number does not."""
    text = pc.replace_substring_regex(pc.utf8_trim_whitespace(text.fill_null("")), _ZONE_NAME, "")
    text = pc.replace_substring_regex(text, r"^(\d*[.,]?\d*|[^\pL\d].*|\D*|.*%)$", "")
    parts = _split(text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text, text)
    codes, dates = _distinct(parts.field("date"))
    fields = [_fields(date) for date in dates]
    dated = np.any([_reading(fields, order) != NO_DATE for order in ("dmy", "mdy", "ymd")], axis=0)
    return (dated[codes] & _time_of_day(parts)[1]) | _matches(text, _TIME_OF_DAY)


def as_text(cells: Any) -> pa.Array:
    """Dates or times of any type. They repeat, so each distinct one is spelt once."""
    codes, distinct = pd.factorize(pd.Series(cells))
    text = pa.array([str(cell).strip().removeprefix("0 days ") for cell in distinct], pa.string())
    return text.take(pa.array(codes, mask=codes < 0))


def has_times(dates: Any) -> bool:
    """Whether some of these have a time of day, other than midnight. Here and below, all is Arrow text."""
    return bool(_matches(pc.replace_substring_regex(dates[:100], _MIDNIGHT, ""), r"\d:\d\d").any())


def dates_repeat(dates: Any, keys: Sequence[Any] = ()) -> bool:
    """Whether they have no times, and one comes twice in a sequence of `keys`."""
    table = pa.table({str(place): cells for place, cells in enumerate([dates, *keys])}).drop_null()
    return not has_times(dates) and len(table.group_by(table.column_names).aggregate([])) < len(table)


def time_of_day_beside(dates: Any, others: Mapping[str, Any], keys: Sequence[Any] = ()) -> str | None:
    """The one column that holds times of day, if the dates repeat."""
    heads = {name: cells[:100] for name, cells in others.items()}
    found = [name for name, cells in heads.items() if 2 * _matches(cells, _TIME_OF_DAY).sum() > len(cells)]
    return found[0] if len(found) == 1 and dates_repeat(dates, keys) else None


def joined(dates: Any, times: Any) -> Any:
    """Whole stamps. A spreadsheet gives its dates a time, and its times a date, and neither counts."""
    times = pc.replace_substring_regex(times, r"^\d{4}-\d\d-\d\d[ T]", "")
    return pc.binary_join_element_wise(pc.replace_substring_regex(dates, _MIDNIGHT, ""), times, " ")


def _matches(text: Any, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False), bool)


def _distinct(text: pa.Array) -> tuple[Array, list[str]]:
    encoded = text.dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()


def _iso(text: pa.ChunkedArray) -> Parsed | None:
    """Arrow reads ISO 8601, bare or with Z or +01:00, many times faster than the general way."""

    def ticks(cells: pa.ChunkedArray, zone: str | None) -> Array:
        cells[:10].cast(pa.timestamp("us", zone))  # a cast that fails on every row is slow
        return cells.cast(pa.timestamp("us", zone)).cast(pa.int64()).fill_null(NO_DATE).to_numpy()

    def all_end_in_offsets(cells: pa.ChunkedArray) -> bool:
        endings = pc.unique(pc.utf8_slice_codeunits(cells, -6))
        return bool(pc.all(pc.match_substring_regex(endings, r"^[+-]\d\d:\d\d$")).as_py())

    try:
        if pc.all(pc.ends_with(text, "Z")).as_py():
            return Parsed(ticks(text, "UTC"), np.broadcast_to(np.int64(0), len(text)))
        if not (all_end_in_offsets(text[:10]) and all_end_in_offsets(text)):
            return Parsed(ticks(text, None))
        wall = ticks(pc.utf8_slice_codeunits(text, 0, -6), None)
        return Parsed(wall, wall - ticks(text, "UTC"))
    except pa.ArrowInvalid:
        return None


def _split(text: pa.Array, sample: pa.Array) -> pa.StructArray:
    """The groups of `_STAMP`."""
    for pattern, replacement in _REWRITES:
        if _matches(sample, pattern).any():
            text, sample = (pc.replace_substring_regex(item, pattern, replacement) for item in (text, sample))
    return pc.extract_regex(pc.replace_substring_regex(text, r"[\s\pZ]+", " "), _STAMP)


def _time_of_day(parts: pa.StructArray) -> tuple[Array, Array]:
    """In microseconds, and whether it is valid. Without a date it may be a time elapsed, of any length."""

    def read(field: str, meaning: Any = lambda text: float(text.replace(",", ".") or 0)) -> Array:
        codes, values = _distinct(parts.field(field))
        return np.array([meaning(value) for value in values])[codes]

    hour, minute, second = read("hour"), read("minute"), read("second")
    half = sum(read(field, lambda text: " ap".find(text[:1].lower())) for field in ("half", "bare_half"))
    valid = (minute < 60) & (second < 61) & (hour <= np.array([np.inf, 12, 24])[half])
    hour = np.where(half, hour % 12 + 12 * (half == 2), hour)
    ticks = np.rint(hour * HOUR + minute * MINUTE + second * SECOND).astype(np.int64)
    return ticks, valid & ((hour < 24) | (ticks == DAY) | _matches(parts.field("date"), "^$"))


def _in_named_zones(parsed: Parsed, cells: _Cells) -> Parsed:
    """Stamps that end in a name such as Europe/London. It gives them their offsets, if they have none."""
    codes, names = _distinct(pc.struct_field(pc.extract_regex(cells.text, _ZONE_NAME), 0).fill_null(""))
    zones = {code: clock.parse_zone(name.rstrip("]")) for code, name in enumerate(names) if name}
    if (offsets := parsed.offsets) is None:
        cells.refuse(~np.isin(codes, list(zones)), "which names no zone, as the others do. Correct it")
        offsets = np.zeros_like(parsed.wall)
        for code, zone in zones.items():
            offsets[codes == code] = clock.offsets_at(parsed.wall[codes == code], zone)
    return Parsed(parsed.wall, offsets, zones.popitem()[1] if len(zones) == 1 else None)


def _offsets(text: pa.Array, cells: _Cells) -> Array | None:
    codes, zones = _distinct(text)
    if not any(zones):
        return None
    offsets = np.array([_offset(zone.upper(), "CDT" in zones) if zone else np.nan for zone in zones])[codes]
    cells.refuse(
        np.isnan(offsets),
        "whose offset from UTC is not clear. Give every stamp an offset such as +01:00, or give none of "
        "them one and name the zone with timezone= (--timezone)",
    )
    return np.nan_to_num(offsets).astype(np.int64)


def _offset(zone: str, has_cdt: bool) -> float:
    """NaN for an abbreviation that has several meanings, as IST has. PST and CDT are those of the US."""
    if found := re.fullmatch(r"(?:Z|UTC|GMT)? ?(?:([+-])([01]?\d|2[0-3]):?([0-5]\d)?)?", zone):
        return (int(found[2] or 0) * HOUR + int(found[3] or 0) * MINUTE) * (-1 if found[1] == "-" else 1)
    preferred = ("America/Los_Angeles", *["America/Chicago"] * has_cdt)
    meanings = _abbreviations(preferred).get(zone) or _abbreviations(()).get(zone, ())
    return min(meanings) if len(meanings) == 1 else np.nan


@cache
def _abbreviations(zones: tuple[str, ...]) -> dict[str | None, Any]:
    """The offsets that each stands for in these zones, or else in all."""
    found: dict[str | None, Any] = {}
    for zone in map(zoneinfo.ZoneInfo, zones or zoneinfo.available_timezones()):
        for day in (datetime.datetime(2020, month, 1) for month in (1, 7)):
            found.setdefault(zone.tzname(day), set()).add(zone.utcoffset(day) / datetime.timedelta.resolution)
    return found


def _days(text: pa.Array, cells: _Cells, day_first: bool | None, within_days: bool) -> Array:
    codes, dates = _distinct(text)
    if not any(dates):  # times of day alone
        return np.zeros(len(codes), np.int64)
    fields, used = [_fields(date) for date in dates], np.array(dates) != ""
    orders = {None: ("dmy", "mdy", "ymd"), True: ("dmy",), False: ("mdy",)}[day_first]
    readings = {order: _reading(fields, order) for order in orders}
    best = min(readings.values(), key=lambda days: np.count_nonzero(days == NO_DATE))
    cells.refuse(best[codes] == NO_DATE, "which is not a date like the others. Correct it")
    possible = {order: days[used] for order, days in readings.items() if (days[used] != NO_DATE).all()}
    order = _settle(possible, within_days, dotted=all("." in date for date in dates if date))
    if order is None:
        cells.refuse(
            (readings["dmy"] != readings["mdy"])[codes],
            "where the day or the month could come first, and the other rows do not settle it. Give "
            "day_first=True or False to read_table (--day-first or --no-day-first)",
        )
    return np.where(cells.present, (readings[order] if order else best)[codes], 0)


def _settle(readings: dict[str, Array], within_days: bool, dotted: bool) -> str | None:
    """The order of day, month and year, if only one makes a regular series or if it does not matter."""
    faults = {order: _irregularity(days, within_days) for order, days in readings.items()}
    # A short year stands first so seldom that only a more regular series speaks for it.
    if "ymd" in faults and any(fault <= faults["ymd"] for order, fault in faults.items() if order != "ymd"):
        del faults["ymd"]
    first, *others = sorted(faults, key=lambda order: faults[order])
    rivals = [order for order in others if not np.array_equal(readings[order], readings[first])]
    if not rivals or (faults[first] <= 0.25 and faults[first] < faults[rivals[0]] / 2):
        return first
    return "dmy" if dotted and "dmy" in faults else None  # nobody writes month.day.year


def _irregularity(days: Array, within_days: bool) -> float:
    """The share of gaps between dates that differ from the commonest, with months of any length alike."""
    if not len(gaps := np.diff(np.unique(days))):
        return 0.0
    if within_days:  # readings round the clock run on from one day into the next
        return float(np.mean(gaps > 3))
    months = np.rint(gaps / 30.44)
    gaps = np.where((months > 0) & (np.abs(gaps - months * 30.44) < 3), -months, gaps)
    return float(1 - np.unique(gaps, return_counts=True)[1].max() / len(gaps))


def _folded(text: str) -> str:
    """In lower case, without accents."""
    return re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.lower()))


@cache
def _calendar_words(language: str) -> dict[str, Any]:
    """The number of the month that each name, or its beginning, stands for; 0 for a weekday."""
    from babel import Locale

    locale, words = Locale.parse(language), {}
    for names, is_month in ((locale.days, False), (locale.months, True)):
        for form in (
            names[use][width] for use in ("format", "stand-alone") for width in ("wide", "abbreviated")
        ):
            for number, name in form.items():
                word = _folded(name).rstrip(".")
                words |= {word[:end]: number * is_month for end in range(min(len(word), 3), len(word) + 1)}
    return words | {"mrz": 3, "jui": None}  # as Windows writes März; juin or juillet


def _month(word: str) -> int | None:
    """0 for a word that says nothing of the date. Languages are loaded in turn, as each takes time."""
    if word in ("st", "nd", "rd", "th", "er", "of", "de", "m"):
        return 0
    return next((words[word] for words in map(_calendar_words, _LANGUAGES) if word in words), None)


def _fields(date: str) -> Fields:
    date = _folded(date[:60])
    if week := re.fullmatch(r"(\d{4})[- ]?w(\d\d?)", date):
        try:
            return datetime.date.fromisocalendar(int(week[1]), int(week[2]), 1).isoformat().split("-"), None
        except ValueError:
            return [], None
    if compact := re.fullmatch(r"(\d{4})(\d\d)(\d\d)?", date):
        return [part for part in compact.groups() if part], None
    if quarter := re.search(r"q(?:tr|uarter)? ?([1-4])(?!\d)|^([1-4])q", date):
        return re.findall(r"\d+", date.replace(quarter[0], " ")), 3 * int(quarter[1] or quarter[2]) - 2
    numbers, words = re.findall(r"\d+", date), re.findall(r"[^\W\d_]+", date)
    if sum(map(len, numbers)) < 2 or len(words) > 4 or None in (months := list(map(_month, words))):
        return [], None
    *others, month = list(filter(None, months)) or [None]
    if others not in ([], [3]) or (month is None and len(numbers) < 3 and words not in ([], ["m"])):
        return [], None  # "mar" is also a Tuesday, and any weekday needs a whole date
    return numbers, month


def _reading(dates: list[Fields], order: str) -> Array:
    """Days since 1970, with the fields in the given order wherever they leave room for doubt."""
    parts = [_assign(*fields, order) for fields in dates]
    # Short years are those of 1969 to 2068, as in POSIX, unless that would cut the series in two.
    short = {int(part["y"]) for part in parts if len(part.get("y", "")) == 2}
    pivot = max(set(range(68)) - short, default=68) + 1 if {68, 69} <= short else 69
    return np.array([_day(part, pivot) for part in parts], np.int64)


def _assign(numbers: list[str], month: int | None, order: str) -> dict[str, str]:
    """The digits of "y", "m" and "d"; nothing if the fields make no date."""
    if not numbers or max(map(len, numbers)) > 4:
        return {}
    if len(numbers[0]) == 4 or (order == "ymd" and len(numbers[-1]) < 4 and month is None):
        order = "ymd"
    elif order == "ymd":
        order = "dmy"
    if month is not None:
        order = order.replace("m", "")
    if len(numbers) == len(order) - 1 and (month is not None or 4 in map(len, numbers)):
        order = order.replace("d", "")
    return (
        {"m": str(month), "d": "1"} | dict(zip(order, numbers, strict=True))
        if len(numbers) == len(order)
        else {}
    )


def _day(parts: dict[str, str], pivot: int) -> int:
    try:
        year = int(parts["y"])
        year += {4: 0, 2: 2000 if year < pivot else 1900}[len(parts["y"])]
        return datetime.date(year, int(parts["m"]), int(parts["d"])).toordinal() - _EPOCH
    except (KeyError, ValueError):
        return NO_DATE


MONTHS = ["jan|ene|gen", "fe[bv]", "mar|mrz|mrt|maa", "a[pvb]r", "ma[yig]|mei", "jun|juin|giu"]
MONTHS += ["jul|juil|lug", "aug|aou|ago", "se[pt]", "o[cktu]t", "nov", "d[ei][cz]"]
