"""Which row is the header, and which column goes by a name."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sojourn.errors import SojournError, unknown
from sojourn.io.reading.sheet import COMMENT, CellKinds, Records

HEAD_ROWS = 500  # the header must be among a file's first rows
_UNIT = re.compile(r"\[.*\]|\(.*\)|°.*|%.*|\w{1,3}/\w{1,3}|pp[mb]|hPa|mbar|lux|-+")


class Header(NamedTuple):
    row: int
    names: list[str]
    is_named: bool  # whether it has the names that were asked for
    has_values: bool  # whether numbers or dates stand below it


def plain(name: str) -> str:
    """A name without what differs between programs: case, spaces, R's dots, and marks in front."""
    return re.sub(r"[\s_.\ufeff]+", " ", unicodedata.normalize("NFKC", name).casefold()).lstrip(" #'").strip()


def find_header(records: Records, wanted: Sequence[str]) -> Header | None:
    """The row that has the wanted names, or else the likeliest. Without one, columns go by their numbers."""
    if not any(map(any, records)):
        return None
    head, names = _Head(records), set(map(plain, wanted))
    guess, start, lines = head.likeliest(), head.start, head.lines.tolist()
    numbers = [str(place + 1) for place in range(head.width)]
    by_number = names and names <= set(numbers)
    # The names may also be among the labels or the values.
    first = start if guess is None else guess
    named = [row for row in head.naming(names) if row == first or not head.is_data[row]]
    if guess == start and by_number and head.recurs_below(start):
        raise SojournError(
            f"Row {lines[start] + 1} ({', '.join(head.records[start])[:40]}) could hold names or values. Put a row "
            "of names that are not numbers above it, or in its place."
        )
    if guess is None and start < len(lines):
        if by_number and not (named and head.is_text[start].any()):
            return Header(lines[head.first_without_header()] - 1, numbers, True, True)
        if not named and head.width > 2:  # two may be the halves of a number with a decimal comma
            return Header(lines[start] - 1, [""] * head.width, False, True)
    named = [row for row in named if row < start] or named
    if (best := max(named, key=lambda row: (head.filled[row], row == guess), default=guess)) is None:
        return None
    return Header(lines[best], list(head.records[best]), bool(named), head.valued.any())


class _Head(CellKinds):
    """A file's first rows that are not empty, of which the last two thirds are taken to be typical.

    A row `is_worded` if it has text in a column of values. It `is_data` if it has none, and at most one value fewer
    than is usual. The data `start` at the first such row that no worded one soon follows.
    """

    def __init__(self, records: Records) -> None:
        self.lines = np.flatnonzero(list(map(any, records)))
        body = slice(len(self.lines) // 3, None)
        super().__init__([records[row] for row in self.lines.tolist()], body)
        # An index has no name, so an empty first cell counts too.
        self.filled = np.array([1 + sum(map(bool, record[1:])) for record in self.records])
        self.width = int(np.quantile(self.filled[body], 0.75, method="higher"))  # many rows may have holes
        values = (self.is_value & self.valued).sum(axis=1)
        self.is_worded = (self.is_text & self.valued).any(axis=1)
        self.is_data = ~self.is_worded & (values >= max(1, np.median(values[body]) - 1))
        run = 3 if self.width > 1 else 1  # a setting and its value may look like one row of data
        starts = (row for row in np.flatnonzero(self.is_data) if not self.is_worded[row : row + run].any())
        self.start = int(next(starts, len(self.records)))

    def naming(self, names: set[str]) -> list[int]:
        """The rows that have all these plain names."""
        word = max(re.findall("[a-z0-9]+", " ".join(names)), key=len, default="")  # a quick first test
        rows = (row for row, record in enumerate(self.records) if names and word in plain("".join(record)))
        return [row for row in rows if names <= set(map(plain, self.records[row]))]

    def recurs_below(self, row: int) -> bool:
        """Whether a row of whole numbers lies within the range of whole numbers in each column below it."""
        cells = pd.DataFrame(self.cells[row:]).apply(pd.to_numeric, errors="coerce")
        first, below = cells.iloc[0], cells.iloc[1:]
        return not ((below % 1 > 0).any() | (first < below.min() - 1) | (first > below.max() + 1)).any()

    def first_without_header(self) -> int:
        """The first row of data, which may have too many holes to be the `start`."""
        width = len(self.records[self.start])
        alike = (row for row in range(self.start + 1) if len(self.records[row]) == width)
        first = next(row for row in alike if not self.is_worded[row : self.start + 1].any())
        return first + 2 if _are_start_and_rate(self.records[first : first + 3]) else first

    def likeliest(self) -> int | None:
        """The last full row of names above the values, or the first in a table of labels."""
        full = np.flatnonzero(self.filled >= max(self.width - 1, min(self.width, 2))).tolist()
        full = [row for row in full if row < self.start and self.is_text[row].any()]
        if not full:
            are_names = self.start < len(self.records) and _count_up(self.records[self.start])
            return self.start if are_names else None
        uncommented = [row for row in full if not re.match(COMMENT, self.records[row][0])]
        above = [row for row in full if self.is_worded[row] and not self.is_value[row].any()]
        if not above:
            return (uncommented or full)[0]
        # Of rows that touch, the lower hold units; but two cells above may be a setting and its value.
        last = self.records[above[-1]]
        if self.width < 3 and len(set(last) - {""}) >= self.width and not any(map(_UNIT.fullmatch, last)):
            return above[-1]
        touching = [row for k, row in enumerate(above[::-1]) if self.lines[above[-1]] - self.lines[row] == k]
        return next((k for k in uncommented if k in touching and self.filled[k] >= self.width), above[-1])


def _count_up(record: Sequence[str]) -> bool:
    """Whether its numbers could be names: years, waves, or the 0, 1 that pandas writes."""
    numbers = [int(cell) for cell in record if cell.isascii() and cell.isdecimal() and len(cell) < 10]
    steps = set(np.diff(numbers))
    return numbers == [0, 1] or (len(numbers) > 2 and len(steps) == 1 and numbers[1] > numbers[0])


def _are_start_and_rate(records: Records) -> bool:
    """Whether a Unix time and a sampling rate stand above the readings, in each column, as wristbands write them."""
    text = "\n".join(" ".join(dict.fromkeys(record)) for record in records)
    return bool(re.fullmatch(r"[12]\d{9}(\.\d*)?\n\d{1,4}(\.0*)?\n(?!\d{9}).*", text))


def no_header(file: str) -> SojournError:
    """The error for a file in which no row could be the header."""
    return SojournError(f"{file} has no header. Add a row of names, or ask for columns by number, from 1.")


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


def choose(names: list[str], required: Sequence[str], optional: Sequence[str], file: str) -> dict[str, int]:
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
