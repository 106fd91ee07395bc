"""Which row is the header, and which column goes by a name."""

import re
import unicodedata
from collections.abc import Sequence

from sojourn.errors import SojournError, unknown

HEAD_ROWS = 500  # the header must be among a file's first rows
MOST_COLUMNS = 20_000
Records = Sequence[Sequence[str]]
_VALUE = re.compile(r"[-+\u2212(]?[$€£]?[.,]?\d[\d\s.,:/'\u2019+\-\u2212eETZQ%$€£)]*([AaPp][Mm])?")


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
    """The row that has all the names. A title may have them too, but has fewer cells or no data below."""
    wanted = {plain(name) for name in names}
    word = max(re.findall("[a-z0-9]+", " ".join(wanted)), key=len, default="")
    found = [
        row
        for row, record in enumerate(records)
        if word in unicodedata.normalize("NFKC", "".join(record)).casefold()
        and wanted <= set(map(plain, record))
    ]
    if not found:
        return None
    best = found[0]
    for row in found[1:]:
        between = records[best + 1 : row]
        no_data = len(between) < 6 and not any(is_value(cell) for record in between for cell in record)
        data = sum(
            filled(record) >= filled(records[best]) and any(map(is_value, record)) for record in between
        )
        if no_data or (filled(records[row]) > filled(records[best]) and data < 10):
            best = row
    return best


def guess(records: Records) -> int | None:
    """The header, where no names are known: the full row of names just above the rows that look alike."""
    rows = [row for row, record in enumerate(records) if filled(record)]
    if not rows:
        return None
    body = [records[row] for row in rows[len(rows) // 3 :]]
    width = sorted(map(filled, body))[len(body) * 3 // 4]
    values = sorted(sum(map(is_value, record)) for record in body)[len(body) // 2]
    named = [row for row in rows if filled(records[row]) >= max(width - 1, min(width, 2))]
    named = [row for row in named if not any(map(is_value, records[row]))]
    if not values:
        return named[0] if named else rows[0]
    # The data begin at the first rows in a run with as many values as is usual.
    like_data = [sum(map(is_value, records[row])) >= max(1, values - 1) for row in rows]
    start = next((place for place in range(len(rows)) if all(like_data[place : place + 3])), len(rows))
    above = [row for row in rows[:start] if row in named or rows.index(row) == start - 1]
    above = [row for row in above if row in named] or above
    while (
        len(above) > 1
        and above[-2] == above[-1] - 1
        and filled(records[above[-2]]) >= max(2, filled(records[above[-1]]))
    ):
        above.pop()  # a row of units
    return above[-1] if above else None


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
