"""Dates and times as people and programs spell them."""

import datetime
import itertools
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.timegrid.rows import Rows
from sojourn.timegrid.tables.text import as_text, matches
from sojourn.timegrid.times.clock import DAY, HOUR, MINUTE, NO_DATE, SECOND, parse_zone
from sojourn.timegrid.times.stamps import Stamps

_STAMP = (
    r"(?i)^(?P<date>.*?)(?:(?:^|T|[\s,_]+(?:at\s|-\s)?)(?P<hour>\d{1,6})"
    r"(?:[:h](?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*(?P<half>[ap]\.?m\.?)?"
    r"|\s*(?P<bare_half>[ap]\.?m\.?))\s*(?P<zone>[a-z]{0,5}\s?(?:[+-]\d{1,2}(?::?\d\d)?)?))?$"
)
_ZONE_NAME = r"(?:\s*\[|\s+)(?P<name>[A-Za-z]+/[A-Za-z][\w/+-]*\]?|(?:UTC|GMT)\])$"
_TIME_OF_DAY = r"(?i)^(0 days)?\s*\d+(:\d\d(:\d\d([.,]\d+)?)?\s*([ap]\.?m\.?)?|\.[0-5]\d\.[0-5]\d)\s*$"
_MIDNIGHT = r"(?i)[ T](0?0:00(:00(\.0+)?)?(Z|[+-][\d:]+)?|12:00(:00)? ?am)$"
# Spellings that `_STAMP` takes after a small change: Jan 31 09:30:00 2024, 20240131T0930, 31.1.2024 9.30.
_REWRITES = [
    (r"^(.*) (\d\d:\d\d:\d\d(?: \S+)?) (\d{4})$", r"\1 \3 \2"),
    (r"^(\d\d?\W?\pL{3}\W?\d{2,4}):", r"\1 "),
    (r"( \d\d)[.:](\d\d)[.:](\d\d)[.:](\d{3,}( [AP]M)?)$", r"\1:\2:\3.\4"),
    (r"^(\d{8})[T_ ]?(\d\d)$", r"\1 \2:00"),
    (r"^(\d{8})[T_ ]?(\d\d)(\d\d)", r"\1 \2:\3"),
    (r"^(\S{6,}) (\d\d?)\.(\d\d)(\.\d\d|)$", r"\1 \2:\3\4"),
    (r"^(\S{6,} \d\d?:\d\d)\.?(\d\d)(\D|$)", r"\1:\2\3"),
]
# No name of a month in one of these means another month in another, as in Polish and Croatian.
_LANGUAGES = ("en", "de", "fr", "es", "it", "nl", "pt", "de_AT", "sv", "da", "no", "ru")
# Those whose abbreviations are read. Others, such as IST, have several meanings.
_ZONES = ["America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles", "Asia/Tokyo"]
_ZONES += ["Europe/London", "Europe/Lisbon", "Europe/Berlin", "Europe/Athens", "Australia/Sydney"]
_SAMPLE = 100  # cells, which show how a column is spelt
_MONTH = 30.44  # days
_EPOCH, _TICK = datetime.date(1970, 1, 1).toordinal(), datetime.timedelta(microseconds=1)
Fields = tuple[list[str], int | None]  # the numbers in a date, and its month if given by name or as a quarter


def parse_dates(
    name: str, text: pa.ChunkedArray, rows: Rows, day_first: bool | None = None, within_days: bool = False
) -> Stamps:
    """Read trimmed text. Day and month are told apart by which reading is possible, then regular.

    `within_days` says that the rows run round the clock, by times of day that are held elsewhere.
    """

    def refuse(bad: Array, why: str) -> None:
        for row in np.flatnonzero(bad & present)[:1]:
            raise SojournError(f"Column {name!r} has {text[row].as_py()!r:.60} in {rows.name(row)}, {why}.")

    with suppress(pa.ArrowInvalid):
        return _stamps(*_iso(text), rows)
    text = text.combine_chunks()
    present = matches(text, "[^0]") & ~matches(text, "^0000-00-00")  # zeros stand for no time
    if matches(sample := text.drop_null()[:_SAMPLE], _ZONE_NAME).any():
        bare = pa.chunked_array([pc.replace_substring_regex(text, _ZONE_NAME, "")])
        stamps = parse_dates(name, bare, rows, day_first)
        codes, names = _distinct(pc.struct_field(pc.extract_regex(text, _ZONE_NAME), 0).fill_null(""))
        others = codes != (first := codes[present.argmax()])
        refuse(others & stamps.naive, "whose zone is not the first row's. Give the stamps their offsets")
        return stamps if others[present].any() else stamps.in_zone(parse_zone(names[first].strip("]")))
    parts = _split(pc.if_else(present, text, ""), sample)
    time_of_day, valid = _time_of_day(parts)
    refuse(~valid, "which is no time of day. Correct it")
    # Stamps in several hours of the day are readings round the clock, not dates with a nominal time.
    within_days |= len(np.unique(time_of_day[present][:1000] // HOUR)) > 2
    days = _days(parts.field("date"), refuse, day_first, within_days)
    wall = np.where(present, days + time_of_day, NO_DATE)
    codes, zones = _distinct(parts.field("zone"))
    if not any(zones):
        return Stamps(wall, rows)
    # CST without CDT may be China's.
    offsets = np.array([np.nan if zone == "CST" and "CDT" not in zones else _offset(zone) for zone in zones])
    remedy = "Give every stamp an offset such as +01:00, or none, and the zone in timezone= (--timezone)"
    refuse(np.isnan(offsets)[codes], f"whose offset from UTC is not clear. {remedy}")
    return _stamps(wall, np.nan_to_num(offsets).astype(np.int64)[codes], rows)


def _stamps(wall: Array, offsets: Array | None, rows: Rows) -> Stamps:
    if offsets is None or not (present := wall != NO_DATE).any():
        return Stamps(wall, rows)
    if np.ptp(stated := offsets[present]):
        return Stamps(wall - offsets, rows, offsets=offsets)
    return Stamps(wall - offsets, rows, datetime.timezone(int(stated[0]) * _TICK))


def are_dates(text: pa.Array) -> Array:
    """Whether each cell spells a date, a stamp or a time of day. A plain number does not."""
    text = pc.replace_substring_regex(pc.utf8_trim_whitespace(text.fill_null("")), _ZONE_NAME, "")
    text = pc.replace_substring_regex(text, r"^(\d*[.,]?\d*|[^\pL\d].*|\D*|.*%)$", "")
    parts = _split(text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text, text)
    codes, dates = _distinct(parts.field("date"))
    fields = [_fields(date) for date in dates]
    dated = np.any([_reading(fields, order) != NO_DATE for order in ("dmy", "mdy", "ymd")], axis=0)
    return (dated[codes] & _time_of_day(parts)[1]) | matches(text, _TIME_OF_DAY)


def has_times(dates: Any) -> bool:
    """Whether some of the first of these, as Arrow text, have a time of day other than midnight."""
    return bool(matches(pc.replace_substring_regex(dates[:_SAMPLE], _MIDNIGHT, ""), r"\d:\d\d").any())


def dates_repeat(dates: Any, sequences: Any = 0) -> bool:
    """Whether they have no times, and one comes twice in a sequence."""
    rows = pd.DataFrame({"date": (text := as_text(dates)).to_pandas(), "sequence": sequences})
    return not has_times(text) and bool(rows.dropna().duplicated().any())


def time_of_day_among(columns: Mapping[str, Any]) -> str | None:
    """The column whose first cells are mostly times of day, if there is just one."""
    heads = {name: as_text(cells[:_SAMPLE]) for name, cells in columns.items()}
    found = [name for name, text in heads.items() if 2 * matches(text, _TIME_OF_DAY).sum() > len(text)]
    return found[0] if len(found) == 1 else None


def joined(dates: Any, times: Any) -> pa.ChunkedArray | None:
    """Dates and times of day, of any type, as the text of whole stamps; None if the dates have their times.

    A spreadsheet gives its dates a time, and its times a date, and neither counts.
    """
    if has_times(as_text(dates[:_SAMPLE])):
        return None
    dates = pc.replace_substring_regex(as_text(dates), _MIDNIGHT, "")
    times = pc.replace_substring_regex(as_text(times), "^0 days$", "00:00")
    times = pc.replace_substring_regex(times, r"^(\d{4}-\d\d-\d\d|0 days)[ T]", "")
    return pc.binary_join_element_wise(dates, times.cast(dates.type), pa.scalar(" ", dates.type))


def _distinct(text: pa.Array) -> tuple[Array, list[str]]:
    encoded = text.dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()


def _iso(text: pa.ChunkedArray) -> tuple[Array, Array | None]:
    """Local times and their offsets. Arrow reads ISO 8601 75 times as fast as the general way."""

    def ticks(cells: pa.ChunkedArray, zone: str | None) -> Array:
        cells[:10].cast(pa.timestamp("us", zone))  # a cast that fails on every row is slow
        return cells.cast(pa.timestamp("us", zone)).cast(pa.int64()).fill_null(NO_DATE).to_numpy()

    with suppress(pa.ArrowInvalid):
        return ticks(text, None), None
    wall = instants = ticks(text, "UTC")
    if not pc.all(pc.ends_with(text, "Z")).as_py():
        wall = ticks(pc.ascii_rtrim(pc.ascii_rtrim(text, "0123456789:"), "+-Z"), None)
    return wall, wall - instants


def _split(text: pa.Array, sample: pa.Array) -> pa.StructArray:
    """The groups of `_STAMP`."""
    for pattern, replacement in _REWRITES:
        if matches(sample, pattern).any():
            text, sample = (pc.replace_substring_regex(item, pattern, replacement) for item in (text, sample))
    return pc.extract_regex(pc.replace_substring_regex(text, r"[\s\pZ]+", " "), _STAMP)


def _time_of_day(parts: pa.StructArray) -> tuple[Array, Array]:
    """In microseconds, and whether it is valid. Without a date it may be a time elapsed, of any length."""

    def read(field: str, meaning: Any = lambda text: float(text.replace(",", ".") or 0)) -> Array:
        codes, values = _distinct(parts.field(field))
        return np.array([meaning(value) for value in values])[codes]

    hour, minute, second = read("hour"), read("minute"), read("second")
    half = np.add(*(read(name, lambda text: " ap".find(text[:1].lower())) for name in ("half", "bare_half")))
    valid = (minute < 60) & (second < 61) & (hour <= np.array([np.inf, 12, 24])[half.astype(int)])
    hour = np.where(half, hour % 12 + 12 * (half == 2), hour)
    ticks = np.rint(hour * HOUR + minute * MINUTE + second * SECOND).astype(np.int64)
    return ticks, valid & ((hour < 24) | (ticks == DAY) | matches(parts.field("date"), "^$"))


def _offset(zone: str) -> float:
    if found := re.fullmatch(r"(?=.)(?:Z|UTC|GMT)? ?(?:([+-])([01]?\d|2[0-3]):?([0-5]\d)?)?", zone, re.I):
        return (int(found[2] or 0) * HOUR + int(found[3] or 0) * MINUTE) * (-1 if found[1] == "-" else 1)
    seasons = (pd.Timestamp(2020, month, 1).tz_localize(name) for name in _ZONES for month in (1, 7))
    return next((day.utcoffset() / _TICK for day in seasons if day.tzname() == zone.upper()), np.nan)


def _days(text: pa.Array, refuse: Any, day_first: bool | None, within_days: bool) -> Array:
    """The ticks of dates, in the order of day, month and year that is possible and, if several are, regular."""
    codes, dates = _distinct(text)
    if not any(dates):  # times of day alone
        return np.zeros(len(codes), np.int64)
    fields, used = [_fields(date) for date in dates], np.array(dates) != ""
    orders = {None: ("dmy", "mdy", "ymd"), True: ("dmy",), False: ("mdy",)}[day_first]
    within_days &= bool(np.count_nonzero(np.diff(codes) == 0) >= 0.4 * len(codes))  # about two rows a day
    read = {order: _reading(fields, order) for order in orders}
    failed = min((days == NO_DATE for days in read.values()), key=np.count_nonzero)
    refuse(failed[codes], "which is not a date like the others. Correct it")
    faults = {key: _irregularity(v[used], within_days) for key, v in read.items() if NO_DATE not in v[used]}
    first, *others = sorted(faults, key=lambda order: faults[order])
    # A short year stands first so seldom that only a more regular series speaks for it.
    others = [key for key in others if key != "ymd" and not np.array_equal(read[key], read[first])]
    # An order is settled if three gaps in four are alike, and any other order has twice the faults.
    if others and not (faults[first] <= 0.25 and faults[first] < faults[others[0]] / 2):
        first = "dmy" if "dmy" in faults else first
        is_dotted = first == "dmy" and all("." in date for date in dates if date)  # nobody writes m.d.y
        problem = "where the day or the month could come first, and the other rows do not settle it"
        remedy = "Give day_first=True or False to read_table (--day-first or --no-day-first)"
        refuse((read["dmy"] != read["mdy"])[codes] & (not is_dotted), f"{problem}. {remedy}")
    return read[first][codes] * DAY


def _irregularity(days: Array, within_days: bool) -> float:
    """The share of gaps between dates that differ from the commonest, with months of any length alike."""
    if not len(gaps := np.diff(np.unique(days))):
        return 0.0
    if within_days:  # readings round the clock run on into the next day, or over a weekend
        return float(np.mean(gaps > 3))
    months = np.rint(gaps / _MONTH)
    gaps = np.where((months > 0) & (np.abs(gaps - months * _MONTH) < 3), -months, gaps)
    return float(1 - np.unique(gaps, return_counts=True)[1].max() / len(gaps))


def _folded(text: str) -> str:
    """In lower case, without accents."""
    return re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.lower()))


@cache
def _calendar_words(language: str) -> dict[str, Any]:
    """The number of the month that each name, or its beginning, stands for; 0 for a weekday or a filler."""
    from babel import Locale

    locale, words = Locale.parse(language), dict[str, Any]()
    for names, is_month in ((locale.days, False), (locale.months, True)):
        for use, width in itertools.product(("format", "stand-alone"), ("wide", "abbreviated")):
            for number, name in names[use][width].items():
                word = _folded(name).rstrip(".")
                words |= {word[:end]: number * is_month for end in range(min(len(word), 3), len(word) + 1)}
    fillers = dict.fromkeys(["st", "nd", "rd", "th", "er", "of", "de", "m", "年", "月", "日"], 0)
    return words | fillers | {"mrz": 3, "jui": None}  # Windows writes Mrz; jui may be juin or juillet


def _fields(date: str) -> Fields:
    date = _folded(date[:60])
    if week := re.fullmatch(r"(\d{4})[- ]?w(\d\d?)", date):
        with suppress(ValueError):
            date = datetime.date.fromisocalendar(int(week[1]), int(week[2]), 1).isoformat()
    if compact := re.fullmatch(r"(\d{4})(\d\d)(\d\d)?", date):
        return [part for part in compact.groups() if part], None
    if quarter := re.search(r"q(?:tr|uarter)? ?([1-4])(?!\d)|^([1-4])q", date):
        return re.findall(r"\d+", date.replace(quarter[0], " ")), 3 * int(quarter[1] or quarter[2]) - 2
    numbers, words = re.findall(r"\d+", date), re.findall(r"[^\W\d_]+", date)
    if sum(map(len, numbers)) < 2 or len(words) > 4:
        return [], None
    # Languages are loaded in turn, as each takes time.
    months = [next((it[w] for it in map(_calendar_words, _LANGUAGES) if w in it), None) for w in words]
    *others, month = list(filter(None, months)) or [None]
    # A weekday cannot stand in for a month.
    is_whole = month or len(numbers) == 3 or words in ([], ["m"], ["年", "月"])
    return (numbers if is_whole and None not in months and others in ([], [3]) else []), month  # mar: Tuesday


def _reading(dates: list[Fields], order: str) -> Array:
    """Days since 1970, with the fields in the given order wherever they leave room for doubt."""
    parts, days = [_assign(*fields, order) for fields in dates], np.full(len(dates), NO_DATE)
    # Short years are those of 1969 to 2068, as in POSIX, unless that would cut the series in two.
    short = {int(part["y"]) for part in parts if len(part.get("y", "")) == 2}
    pivot = max(set(range(68)) - short, default=68) + 1 if {68, 69} <= short else 69
    for place, part in enumerate(parts):
        with suppress(KeyError, ValueError):
            year = {4: int(part["y"]), 2: (int(part["y"]) - pivot) % 100 + 1900 + pivot}[len(part["y"])]
            days[place] = datetime.date(year, int(part["m"]), int(part["d"])).toordinal() - _EPOCH
    return days


def _assign(numbers: list[str], month: int | None, order: str) -> dict[str, str]:
    """The digits of "y", "m" and "d"; nothing if the fields make no date."""
    if not numbers or max(map(len, numbers)) > 4:
        return {}
    if len(numbers[0]) == 4 or (order == "ymd" and (len(numbers[-1]) == 4 or month)):
        order = "ymd" if len(numbers[0]) == 4 else "dmy"
    order = order.replace("m", "") if month else order
    if len(numbers) == len(order) - 1 and (month or 4 in map(len, numbers)):
        order = order.replace("d", "")
    found = dict(zip(order, numbers, strict=False))
    return {"m": str(month), "d": "1"} | found if len(numbers) == len(order) else {}
