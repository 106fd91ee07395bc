"""Numbers whose digits spell a date or a time of day."""

import re

import numpy as np

from sojourn.arrays import Array
from sojourn.data.clock import DAY, HOUR, MINUTE, MONDAY, NO_DATE, SECOND, YEAR

PLAIN = ("YYYYMM", "YYYYMMDD", "YYYYMMDDhh", "YYYYMMDDhhmm", "YYYYMMDDhhmmss")  # too long to arise by chance
READ = (*PLAIN, "YYYYDDD", "YYYYQ", "YYYY.Q", "YYYY.MM", "YYMMDD", "YYYYWW", "YYMM", "hhmm", "hhmmss")
# One such value could be in another layout or be Unix time, so new data could not be read reliably.
REFUSED = ("YYMMDDhh", "YYMMDDhhmm", "YYMMDDhhmmss", "DDMMYY", "MMDDYY", "DDMMYYYY", "MMDDYYYY")
_ALIKE = 1.11  # gaps within this ratio are the same, as 31 days and 28 are

# The lowest and highest value of each field, and its mean length in microseconds.
_FIELDS = {"YYYY": (1000, 2199, YEAR), "YY": (0, 99, YEAR), "Q": (1, 4, YEAR // 4), "MM": (1, 12, YEAR // 12)}
_FIELDS |= {"WW": (1, 53, 7 * DAY), "DDD": (1, 366, DAY), "DD": (1, 31, DAY)}
_FIELDS |= {"hh": (0, 24, HOUR), "mm": (0, 59, MINUTE), "ss": (0, 59, SECOND)}


def _fields(layout: str) -> list[str]:
    return [match[0] for match in re.finditer(r"(\w)\1*", layout)]


def layouts_for(largest: float) -> list[str]:
    """Those with about as many digits. A number has lost its leading zeros."""
    widths = {layout: len(layout.partition(".")[0]) for layout in ("YYYY", *READ, *REFUSED)}
    return [item for item, n in widths.items() if (item[0] != "h") * 10 ** (n - 2) <= largest < 10**n]


def resolution(layout: str) -> int:
    return min(_FIELDS[field][2] for field in _fields(layout))


def spelt(values: Array, layout: str) -> Array:
    """The ticks that numbers spell, or `NO_DATE`."""
    scaled = values * 10 ** len(layout.partition(".")[2])
    rest = np.rint(np.clip(scaled, -1, 1e15)).astype(np.int64)
    valid, part = np.abs(scaled - rest) < 1e-6, {}
    for field in reversed(_fields(layout)):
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


def gaps_in(distinct: Array, layout: str) -> tuple[Array, Array] | None:
    """Between neighbours in time: the ticks, and the difference as plain numbers. None unless all spell times."""
    for some in (distinct[-100:], distinct):
        if ((ticks := spelt(some, layout)) == NO_DATE).any():
            return None
    order = np.argsort(ticks, kind="stable")
    return np.diff(ticks[order]), np.abs(np.diff(distinct[order]))


def explains_jumps(apart: Array, plain: Array) -> bool:
    """Whether the numbers jump, as from 1259 to 1300, where the times go on as usual."""
    if len(apart) < 2 or not apart.all() or np.median(apart) > YEAR / 2:  # any numbers can end in a year
        return False
    stretch = plain / apart
    jumps = stretch > _ALIKE * stretch[plain.argmin()]
    usual = [_ALIKE * np.quantile(gaps[~jumps], 0.9, method="lower") for gaps in (apart, plain)]
    return bool((jumps & (apart <= usual[0]) & (plain > usual[1])).any())
