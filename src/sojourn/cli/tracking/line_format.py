"""The lines of a live feed as readings."""

import csv
import io
import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import pandas as pd
import pyarrow as pa

from sojourn.cli.flags import ReadingFlags
from sojourn.cli.inputs import pairs
from sojourn.cli.outputs import note
from sojourn.cli.tracking.lines import GARBLED, LineReader
from sojourn.errors import SojournError, unknown
from sojourn.inference.online.cells import UNREADABLE, read_number
from sojourn.io.reading.cells import missing_codes
from sojourn.io.reading.header import plain
from sojourn.io.reading.reshaping import where_key
from sojourn.io.reading.sheet import spelt
from sojourn.io.reading.table import checked_separator
from sojourn.model.spec.derived import totals
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.rows import Rows
from sojourn.timegrid.times.clock import to_stamps
from sojourn.timegrid.times.dates import parse_dates

Reading = dict[str, Any]
_MOST_GREETINGS = 10  # lines before the first that can be used; after more, the feed is the wrong one


class LineFormat:
    """What the lines hold. A logger may greet, be joined in mid-line, or start again with its header."""

    def __init__(
        self, spec: Spec, flags: ReadingFlags, saved: dict[str, Any] | None = None, by: tuple[str, ...] = ()
    ) -> None:
        """`saved` is the form of the feed that this one goes on from. It holds until a header says otherwise."""
        saved = saved or {}
        self._spec, self._by, self._given = spec, by, checked_separator(flags.separator)
        self._decimal = flags.decimal or saved.get("decimal", ".")
        if self._decimal not in (".", ","):
            raise unknown("decimal mark", self._decimal, ".,")
        self._separator = self._given or saved.get("separator") or self._separator_in("")
        where = pairs("where", flags.where)
        self._where = {name: set(map(where_key, values)) for name, values in where.items()}
        self._day_first = saved.get("day_first") if flags.day_first is None else flags.day_first
        self._missing = {*map(str.lower, flags.missing or ()), *missing_codes(flags.missing or ())}
        self._times = [name for name in (spec.time, spec.time_of_day) if name]
        self._needed = [*self._times * spec.reads_time, *spec.responses]
        self._needed += [name for name in spec.covariates if name not in totals(spec)]
        self._needed += [name for name in dict.fromkeys((*by, *self._where)) if name not in self._needed]
        self._columns = dict.fromkeys((*self._needed, *spec.request.columns, *spec.sequence, *self._times))
        self._plain_names = list(map(plain, self._needed))
        kinds = spec.request.columns
        self._numbers = {name for name in kinds if kinds[name] not in ("label", "either")}
        labels = [name for name in kinds if kinds[name] == "label"]
        self._labels = {*labels, *spec.sequence, *self._times, *self._where}
        self._levels = {level for family in spec.margins for level in family.levels or ()}
        self._unusable: list[str] = []
        self._has_begun = False  # whether this run has had a header or a reading
        self._is_json, self.is_stamped = saved.get("is_json", False), saved.get("is_stamped", False)
        names = saved.get("names", [])
        self._names: list[str] = names if {*self._needed} <= {*names} else []

    def saved(self) -> dict[str, Any]:
        return {
            "names": self._names,
            "separator": self._separator,
            "decimal": self._decimal,
            "day_first": self._day_first,
            "is_json": self._is_json,
            "is_stamped": self.is_stamped,
        }

    def readings(self, lines: LineReader) -> Iterator[Reading | None]:
        """None for a line that is no reading. An empty line is a missing value, if lines hold nothing else."""
        for line in lines:
            if '"' in line and not self._is_json and not line.startswith("{") and self._is_open(line):
                line = lines.joined(line, self._is_open, self._is_row)
            if (text := line.strip("\r\n ")) or (len(self._names) == 1 and not self._is_json):
                yield self._read(text)
        self._refuse_if_unknown()

    def _is_open(self, text: str) -> bool:
        """Whether it ends inside a quoted cell that could go on, as a number or a time cannot."""
        cells = _cells(text.rstrip("\r\n") + "\n\0", self._separator_of(text))
        name = self._names[len(cells) - 1] if len(cells) <= len(self._names) else None
        return cells[-1].endswith("\0") and name not in self._numbers and name not in self._times

    def _is_row(self, text: str) -> bool:
        """Whether it is sound CSV with a cell for each column. Without a quote it could be part of a cell, so it must
        also have a time and numbers where those belong.
        """
        cells = _cells(text, self._separator_of(text), strict=True)
        if cells == [GARBLED] or len(cells) != len(self._names or cells):
            return False
        row = self._by_name(cells) or {}
        return '"' in text or (
            row.get(self._spec.time or "", "")[:1].isdigit()
            and all(read_number(row.get(name))[1] != UNREADABLE for name in self._numbers)
        )

    def _read(self, text: str) -> Reading | None:
        if text.startswith("{") and (reading := _json_object(text)) is not None:
            self._is_json, self.is_stamped = True, self.is_stamped or self._spec.time in reading
            reading = self._blank(None) | reading
        elif not (self._is_json and self._has_begun) and self._take_header(text):
            return None
        elif self._is_json:
            reading = None
        elif self._names or self._guess_names(text):
            reading = self._by_name(_cells(text, self._separator))
        else:
            return None
        self._has_begun = True
        return self._blank(GARBLED) if reading is None else self._chosen(reading)

    def _by_name(self, cells: list[str]) -> Reading | None:
        """None if there are more cells than names, as then none can be trusted."""
        if any(cells[len(self._names) :]):
            return None
        reading = dict.fromkeys(self._names, "") | dict(zip(self._names, cells, strict=False))
        for name in reading.keys() - self._labels if self._decimal == "," else ():
            reading[name] = reading[name].translate(str.maketrans(",.", ".,"))
        return reading

    def _chosen(self, reading: Reading) -> Reading | None:
        """The model's columns, unless --where leaves the line out."""
        if any(where_key(spelt(reading.get(name))) not in values for name, values in self._where.items()):
            return None
        reading = {name: reading[name] for name in self._columns if name in reading}
        for name in self._spec.request.columns if self._missing else ():
            cell = reading.get(name)
            if cell is not None and not self._missing.isdisjoint((spelt(cell).lower(), read_number(cell)[0])):
                reading[name] = None
        if self._day_first is not None and isinstance(date := reading.get(self._spec.time or ""), str):
            reading[self._times[0]] = _in_iso_form(date, self._day_first)
        return reading

    def _blank(self, cell: str | None) -> Reading:
        """Where lines have stamps, one without is skipped, and the next stamp shows the gap."""
        cells = dict.fromkeys([*self._spec.responses, *self._times * self.is_stamped], cell)
        return cells | dict.fromkeys(self._by)

    def _separator_in(self, line: str) -> str:
        usual = "," if self._decimal == "." else ";"
        return self._given or next((mark for mark in "\t;" if mark in line), usual)

    def _separator_of(self, line: str) -> str:
        return self._separator if self._names else self._separator_in(line)

    def _take_header(self, text: str) -> bool:
        line = plain(text)
        if not any(name in line for name in self._plain_names):
            return False
        separator = self._separator_in(text)
        written = _cells(text, separator)
        cells = [self._model_name(cell, written) for cell in written]
        if absent := [name for name in self._needed if name not in cells]:
            if not self._has_begun and len(absent) < len(self._needed) and self._levels.isdisjoint(written):
                raise unknown("column", absent[0], cells)
            return False
        if self._names and self._levels.issuperset(written):  # a column called rain may hold that label
            return False
        self._use(cells, separator)
        return True

    def _model_name(self, cell: str, header: list[str]) -> str:
        """As in a file, letter case does not matter, unless the header also has the exact name."""
        alike = (name for name in self._columns if name not in header and plain(name) == plain(cell))
        return cell if cell in self._columns else next(alike, cell)

    def _guess_names(self, text: str) -> bool:
        separator = self._separator_in(text)
        count = len(_cells(text, separator))
        names = [*self._times, *self._needed] if count > len(self._needed) else self._needed
        if len(dict.fromkeys(names)) == count:
            self._use(names, separator)
            return True
        self._unusable.append(text)
        note(f"Skipped the line {text[:60]!r}, which is neither a header nor a reading.")
        if len(self._unusable) >= _MOST_GREETINGS:
            self._refuse_if_unknown()
        return False

    def _use(self, names: list[str], separator: str) -> None:
        self._names, self._separator, self.is_stamped = names, separator, self._spec.time in names
        self._is_json, self._has_begun = False, True

    def _refuse_if_unknown(self) -> None:
        if self._unusable and not self._names and not self._is_json:
            raise SojournError(
                f"The model needs {', '.join(map(repr, self._needed))}. Start the feed with a header that names "
                "these, or give just their values, in that order."
            )


@lru_cache(1)  # a column of dates repeats
def _in_iso_form(date: str, day_first: bool) -> str:
    """As it is, if it is no date."""
    try:
        stamps = parse_dates("", pa.chunked_array([[date]]), Rows(pd.RangeIndex(1)), day_first)
    except (SojournError, UnicodeError):
        return date
    text = date if stamps.missing[0] else str(to_stamps(stamps.ticks, stamps.zone)[0])
    return text if ":" in date else text.removesuffix(" 00:00:00")


def _cells(text: str, separator: str, strict: bool = False) -> list[str]:
    """Of the first row. Unless `strict`, a quote that stays open takes the rest of the text."""
    rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        return [cell.strip() for cell in next(rows, ())] or [""]
    except csv.Error:
        return [GARBLED]


def _json_object(text: str) -> Reading | None:
    """Of text that begins with a brace."""
    try:
        reading = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return {name: GARBLED if isinstance(cell, list | dict) else cell for name, cell in reading.items()}
