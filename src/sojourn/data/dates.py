"""Dates and times as people and programs spell them."""

import datetime
import re
import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sojourn.arrays import Array
from sojourn.data.clock import DAY, HOUR, MINUTE, SECOND
from sojourn.data.rows import Rows
from sojourn.errors import SojournError

_STAMP = (
    r"(?i)^(?P<date>.*?)(?:(?:^|T|[\s,_]+(?:at\s|-\s)?)(?P<hour>\d{1,2})"
    r"(?:(?::|h)(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*(?P<half>[ap]\.?m\.?)?"
    r"|\s*(?P<bare_half>[ap]\.?m\.?))"
    r"\s*(?P<zone>[a-z]{0,5}\s?(?:[+-]\d{1,2}(?::?\d\d)?)?))?$"
)
# Spellings that `_STAMP` takes after a small change: Jan 31 09:30:00 2024, 20240131T0930, 31.1.2024 9.30.
_REWRITES = [
    (r"^(.*) (\d\d:\d\d:\d\d(?: \S+)?) (\d{4})$", r"\1 \3 \2"),
    (r"^(\d{8})[T_ ]?(\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4"),
    (r"^(\d{8})[T_ ]?(\d\d)(\d\d)", r"\1 \2:\3"),
    (r"^(\d{8})[T_ ]?(\d\d)$", r"\1 \2:00"),
    (r"^(\S{6,}) (\d\d?)\.(\d\d)\.(\d\d)$", r"\1 \2:\3:\4"),
    (r"^(\S{6,}) (\d\d?)\.(\d\d)$", r"\1 \2:\3"),
]
# Hours east of Greenwich. Abbreviations that several zones share, such as IST and CST, are left out.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
_ZONES |= {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "jst": 9}
# How the months begin in English, German, French, Spanish, Italian, Dutch and Portuguese.
MONTHS = ["jan|ene|gen", "fe[bv]", "mar|mrz|mrt|maa", "a[pvb]r", "ma[yig]|mei", "jun|juin|giu"]
MONTHS += ["jul|juil|lug", "aug|aou|ago", "se[pt]", "o[cktu]t", "nov", "d[ei][cz]"]
_FILLER = r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of|de|m"
_EPOCH = datetime.date(1970, 1, 1).toordinal()
NO_DATE = np.iinfo(np.int64).min  # also how numpy writes "not a time"
Fields = tuple[list[str], int | None]  # the numbers in a date, and its month if given by name or as a quarter


class Parsed(NamedTuple):
    """Stamps in microseconds, `NO_DATE` where a cell is empty."""

    wall: Array
    offsets: Array | None = None  # east of UTC, if the text states them


def parse_dates(name: str, text: pa.ChunkedArray, rows: Rows, day_first: bool | None = None) -> Parsed:
    """Read trimmed text. Day and month are told apart by which reading is possible, then regular."""
    if (quick := _iso(text)) is not None:
        return quick
    text = text.combine_chunks()
    sample = text.drop_null()[:100]
    for pattern, replacement in _REWRITES:
        if pc.any(pc.match_substring_regex(sample, pattern)).as_py():
            text = pc.replace_substring_regex(text, pattern, replacement)
    present = text.is_valid().to_numpy(zero_copy_only=False)
    parts = pc.extract_regex(pc.replace_substring_regex(text.fill_null(""), r"[\s\pZ]+", " "), _STAMP)
    cells = _Cells(name, text, rows, present)
    time_of_day = _time_of_day(parts, cells)
    within_days = len(np.unique(time_of_day[present][:1000] // HOUR)) > 2
    wall = _days(parts.field("date"), cells, day_first, within_days) * DAY + time_of_day
    return Parsed(np.where(present, wall, NO_DATE), _offsets(parts.field("zone"), cells))


class _Cells(NamedTuple):
    name: str
    text: pa.Array
    rows: Rows
    present: Array

    def refuse(self, bad: Array, problem: str) -> None:
        bad = bad & self.present
        if bad.any():
            row = bad.argmax()
            cell = self.text[row].as_py()[:60]
            raise SojournError(f"Column {self.name!r} has {cell!r} in {self.rows.name(row)}, {problem}.")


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


def _distinct(text: pa.Array) -> tuple[Array, list[str]]:
    encoded = text.dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()


def _time_of_day(parts: pa.StructArray, cells: _Cells) -> Array:
    def number(field: str) -> Array:
        codes, values = _distinct(parts.field(field))
        return np.array([float(value.replace(",", ".") or 0) for value in values])[codes]

    hour, minute, second = number("hour"), number("minute"), number("second")
    marked, bare = parts.field("half"), parts.field("bare_half")
    codes, halves = _distinct(
        pc.utf8_lower(pc.binary_join_element_wise(marked, bare, pa.scalar("", bare.type)))
    )
    half = np.array([value[:1] for value in halves])[codes]
    late = (hour > 24) | ((hour == 24) & (minute + second > 0)) | ((half == "a") & (hour > 12))
    cells.refuse(late | (minute > 59) | (second >= 61), "which is no time of day. Correct it")
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "p"))
    return np.rint(hour * HOUR + minute * MINUTE + second * SECOND).astype(np.int64)


def _offsets(text: pa.Array, cells: _Cells) -> Array | None:
    codes, zones = _distinct(text)
    if not any(zones):
        return None
    known = _ZONES | ({"cst": -6} if "CDT" in zones else {})
    offsets = np.array([_offset(zone.lower(), known) for zone in zones])[codes]
    cells.refuse(
        np.isnan(offsets),
        "whose offset from UTC is not clear. Give every stamp an offset such as +01:00, or give none of "
        "them one and name the zone with timezone= (--timezone)",
    )
    return np.nan_to_num(offsets).astype(np.int64)


def _offset(zone: str, known: dict[str, int]) -> float:
    if found := re.fullmatch(r"(?:utc|gmt)? ?([+-])(\d\d?):?([0-5]\d)?", zone):
        size = int(found[2]) * HOUR + int(found[3] or 0) * MINUTE
        return (-size if found[1] == "-" else size) if size < DAY else np.nan
    return known.get(zone, np.nan) * HOUR


def _days(text: pa.Array, cells: _Cells, day_first: bool | None, within_days: bool) -> Array:
    codes, dates = _distinct(text)
    if not any(dates):  # times of day alone
        return np.zeros(len(codes), np.int64)
    fields = [_fields(date) for date in dates]
    orders = {None: ("dmy", "mdy", "ymd"), True: ("dmy",), False: ("mdy",)}[day_first]
    readings = {order: _reading(fields, order) for order in orders}
    used = np.bincount(codes[cells.present], minlength=len(dates)) > 0
    failures = {order: np.count_nonzero(days[used] == NO_DATE) for order, days in readings.items()}
    best = min(failures, key=lambda order: failures[order])
    cells.refuse(readings[best][codes] == NO_DATE, "which is not a date like the others. Correct it")
    possible = {order: days[used] for order, days in readings.items() if not failures[order]}
    order = _settle(possible, within_days, dotted=all("." in date for date in dates if date))
    if order is None:
        cells.refuse(
            (readings["dmy"] != readings["mdy"])[codes],
            "where the day or the month could come first, and the other rows do not settle it. Give "
            "day_first=True or False to read_table (--day-first or --no-day-first)",
        )
    return np.where(cells.present, readings[order or best][codes], 0)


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
    gaps = np.diff(np.unique(days))
    if not len(gaps):
        return 0.0
    if within_days:  # readings round the clock run on from one day into the next
        return float(np.mean(gaps > 3))
    months = np.rint(gaps / 30.44)
    gaps = np.where((months > 0) & (np.abs(gaps - months * 30.44) < 3), -months, gaps)
    return float(1 - np.unique(gaps, return_counts=True)[1].max() / len(gaps))


def _fields(date: str) -> Fields:
    date = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", date[:60].lower()))  # no accents
    if week := re.fullmatch(r"(\d{4})[- ]?w(\d\d?)", date):
        try:
            return datetime.date.fromisocalendar(int(week[1]), int(week[2]), 1).isoformat().split("-"), None
        except ValueError:
            return [], None
    if quarter := re.search(r"q(?:tr|uarter)? ?([1-4])(?!\d)|^([1-4])q", date):
        return re.findall(r"\d+", date.replace(quarter[0], " ")), 3 * int(quarter[1] or quarter[2]) - 2
    if compact := re.fullmatch(r"(\d{4})(\d\d)(\d\d)?", date):
        return [part for part in compact.groups() if part], None
    words = [word for word in re.findall("[a-z]+", date) if not re.fullmatch(_FILLER, word)]
    months = [month for word in words for month, start in enumerate(MONTHS, 1) if re.match(start, word)]
    if len(words) > 1 or len(months) != len(words):
        return [], None
    return re.findall(r"\d+", date), months[0] if months else None


def _reading(dates: list[Fields], order: str) -> Array:
    """Days since 1970, with the fields in the given order wherever they leave room for doubt."""
    parts = [_assign(fields, order) for fields in dates]
    pivot = _first_of_last_century({int(part["y"]) for part in parts if len(part.get("y", "")) == 2})
    return np.array([_day(part, pivot) for part in parts])


def _first_of_last_century(years: set[int]) -> int:
    """Short years are those of 1969 to 2068, as in POSIX, unless that would cut the series in two."""
    if {68, 69} <= years:
        return next((year + 1 for year in range(67, -1, -1) if year not in years), 69)
    return 69


def _assign(fields: Fields, order: str) -> dict[str, str]:
    """The digits of "y", "m" and "d"; nothing if the fields make no date."""
    numbers, month = fields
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
    if len(numbers) != len(order):
        return {}
    return {"m": str(month), "d": "1"} | dict(zip(order, numbers, strict=True))


def _day(parts: dict[str, str], pivot: int) -> int:
    if len(parts.get("y", "")) not in (2, 4):
        return NO_DATE
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year += 2000 if year < pivot else 1900
    try:
        return datetime.date(year, int(parts["m"]), int(parts["d"])).toordinal() - _EPOCH
    except ValueError:
        return NO_DATE
