"""Which row is the header, and which column goes by a name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from sojourn.data.columns import MISSING_NUMBERS
from sojourn.errors import SojournError, unknown

HEAD_ROWS = 500  # the header must be among a file's first rows
MOST_COLUMNS = 20_000
Records = Sequence[Sequence[str]]
_VALUE = re.compile(r"[-+\u2212(]?[$€£]?[.,]?\d[\d\s.,:/'\u2019+\-\u2212eETZQ%$€£)]*([AaPp][Mm])?")
_UNIT = re.compile(r"\[.*\]|\(.*\)|°.*|%.*|\w{1,3}/\w{1,3}|pp[mb]|hPa|mbar|lux")


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a date, not like a name."""
    return _VALUE.fullmatch(cell) is not None


def plain(name: str) -> str:
    """A name without what differs between programs: case, spaces, R's dots, and marks in front."""
    return re.sub(r"[\s_.\ufeff]+", " ", unicodedata.normalize("NFKC", name).casefold()).lstrip(" #'").strip()


def filled(record: Sequence[str]) -> int:
    """The number of cells that hold something."""
    return sum(map(bool, record))


def naming(records: Records, names: Sequence[str]) -> int | None:
    """The row that has all the names. A title may have them too, but has no data right below it."""
    wanted = {plain(name) for name in names}
    word = max(re.findall("[a-z0-9]+", " ".join(wanted)), key=len, default="")  # a quick first test
    found = [
        row
        for row, record in enumerate(records)
        if word in unicodedata.normalize("NFKC", "".join(record)).casefold()
        and wanted <= set(map(plain, record))
    ]
    best = found[0] if found else 0
    for row in found[1:5]:
        below = _usual_shape(records[row + 1 : row + 21])
        data = [_shape(record) == below for record in records[best + 1 : row] if any(record)]
        fuller = filled(records[row]) > filled(records[best])
        stands_out = any(below) and not any(_shape(records[row]))
        if (fuller or stands_out) and sum(data) <= min(len(data) / 2, 5):
            best = row
    return best if found else None


def _shape(record: Sequence[str]) -> tuple[bool, ...]:
    return tuple(map(is_value, record))


def _usual_shape(records: Records) -> tuple[bool, ...]:
    shapes = Counter(_shape(record) for record in records if any(record))
    return shapes.most_common(1)[0][0] if shapes else ()


def guess(records: Records) -> int | None:
    """The header, where no names are known: the last full row of names before the rows of values."""
    rows = [row for row, record in enumerate(records) if any(record)]
    if not rows:
        return None
    body = [records[row] for row in rows[len(rows) // 3 :]]
    width = sorted(map(filled, body))[len(body) * 3 // 4]
    full = [row for row in rows if filled(records[row]) >= max(width - 1, min(width, 2))]
    values = sorted(sum(_shape(record)) for record in body)[len(body) // 2]
    if not values:
        return full[0]
    like_data = [sum(_shape(records[row])) >= max(1, values - 1) for row in rows]
    start = next((row for place, row in enumerate(rows) if all(like_data[place : place + 3])), len(records))
    worded = [row for row in rows if row < start and not any(_shape(records[row]))]
    # pandas and R write a lone column beside an index that has no name.
    named = [row for row in worded if row in full] or [row for row in worded if _follows_index(records[row])]
    shape = _usual_shape(body)
    named = [row for row in named if not _lacks_values(records[row], shape)] or named[:1]
    while len(named) > 1 and named[-2] == named[-1] - 1 and _are_units(records[named[-1]]):
        named.pop()
    # Some names are numbers, such as years, but then the first row has fewer values than the others.
    numbered = (row for row in full if row <= start and sum(_shape(records[row])) < values)
    return named[-1] if named else next(numbered, None)


def _follows_index(record: Sequence[str]) -> bool:
    return len(record) == 2 and not record[0]


def _lacks_values(record: Sequence[str], shape: tuple[bool, ...]) -> bool:
    """Whether it could be a row of data in which every number is missing."""
    return all(cell.lower() in MISSING_NUMBERS for cell, valued in zip(record, shape, strict=False) if valued)


def _are_units(record: Sequence[str]) -> bool:
    return any(_UNIT.fullmatch(cell) or cell.lower() in MISSING_NUMBERS[1:] for cell in record)


def no_header(file: str) -> SojournError:
    """The error for a file in which no row could be the header."""
    return SojournError(f"{file} has no header. Put a row with the columns' names above the data.")


def locate(name: str, names: Sequence[str], file: str) -> int | None:
    """The place of a column, by its exact name or else by one that differs only as `plain` allows."""
    places = [place for place, other in enumerate(names) if other == name]
    places = places or [place for place, other in enumerate(names) if plain(other) == plain(name)]
    if len(places) > 1:
        raise SojournError(
            f"{file} has more than one column named {name!r} (numbers {places[0] + 1} and {places[1] + 1}). "
            "Rename one of them."
        )
    return places[0] if places else None


def choose(
    names: Sequence[str], required: Sequence[str], optional: Sequence[str], file: str
) -> dict[str, int]:
    """The place of each wanted column, under the caller's spelling; all columns if none is required."""
    chosen = {}
    for name in (*required, *optional):
        if (place := locate(name, names, file)) is not None:
            chosen[name] = place
        elif name in required:
            raise unknown(f"column in {file} named", name, filter(None, names))
    if required:
        return chosen
    spelling = {place: name for name, place in chosen.items()}
    every: dict[str, int] = {}
    for place, name in enumerate(names):
        if name:
            every[f"{name} ({place + 1})" if name in every else spelling.get(place, name)] = place
    return every
