"""The lines of a live feed as readings."""

import csv
import json
from collections.abc import Iterable, Iterator
from typing import Any

from sojourn.cli.outputs import note
from sojourn.data.reading.header import plain
from sojourn.data.reading.table import checked_separator
from sojourn.errors import SojournError, unknown
from sojourn.model.spec import Spec

Reading = dict[str, Any]
_MOST_GREETINGS = 10  # lines before the first that can be used
_GARBLED = "\ufffd"  # a cell that no column can read


def readings(lines: Iterable[str], spec: Spec, separator: str | None, decimal: str) -> Iterator[Reading]:
    """A reading for each line but a header. An empty line is a missing value, if lines hold nothing else."""
    form = _Form(spec, separator, decimal)
    for text in (line.strip("\r\n ") for line in lines):
        if (text or len(form.names) == 1) and (reading := form.read(text)) is not None:
            yield reading
    form.refuse_if_unknown()


class _Form:
    """What the lines hold. A logger may greet, be joined in mid-line, or start again with its header."""

    def __init__(self, spec: Spec, separator: str | None, decimal: str) -> None:
        self._spec, self._given, self._decimal = spec, checked_separator(separator), decimal
        self._separator = self._separator_in("")
        self._needed = [*filter(None, [spec.time] * spec.reads_time), *spec.responses, *spec.covariates]
        self._plain_names = list(map(plain, self._needed))
        self._labels = {
            *spec.sequence,
            spec.time,
            *(n for n, kind in spec.request.columns.items() if kind == "label"),
        }
        self._levels = {level for family in spec.margins for level in family.levels or ()}
        self._unusable: list[str] = []
        self._is_json = self._is_stamped = False
        self.names: list[str] = []

    def read(self, text: str) -> Reading | None:
        if text.startswith("{") and (reading := _json_object(text)) is not None:
            self._is_json, self._is_stamped = True, self._is_stamped or self._spec.time in reading
            return self._blank(None) | reading
        if self._is_json:
            return self._blank(_GARBLED)
        if self._take_header(text) or not (self.names or self._guess_names(text)):
            return None
        reading = _by_name(_cells(text, self._separator), self.names, self._labels, self._decimal)
        return reading or self._blank(_GARBLED)

    def _blank(self, cell: str | None) -> Reading:
        """Where lines have stamps, one without is skipped, and the next stamp shows the gap."""
        return dict.fromkeys(
            [*self._spec.responses, *filter(None, [self._spec.time] * self._is_stamped)], cell
        )

    def _separator_in(self, line: str) -> str:
        usual = "," if self._decimal == "." else ";"
        return self._given or next((mark for mark in "\t;" if mark in line), usual)

    def _take_header(self, text: str) -> bool:
        spelt = plain(text)
        if not any(name in spelt for name in self._plain_names):
            return False
        separator = self._separator_in(text)
        written = _cells(text, separator)
        cells = [self._model_name(cell, written) for cell in written]
        if absent := [name for name in self._needed if name not in cells]:
            if not self.names and len(absent) < len(self._needed) and self._levels.isdisjoint(written):
                raise unknown("column", absent[0], cells)
            return False
        if self.names and self._levels.issuperset(written):  # a column called rain may hold that label
            return False
        self._use(cells, separator)
        return True

    def _model_name(self, cell: str, header: list[str]) -> str:
        """As in a file, letter case does not matter, unless the header also has the exact name."""
        names = (*self._needed, *self._spec.request.columns, *self._spec.sequence, self._spec.time)
        alike = (name for name in names if name and name not in header and plain(name) == plain(cell))
        return cell if cell in names else next(alike, cell)

    def _guess_names(self, text: str) -> bool:
        separator = self._separator_in(text)
        count, time = len(_cells(text, separator)), self._spec.time
        names = [time, *self._needed] if time and count > len(self._needed) else self._needed
        if len(dict.fromkeys(names)) == count:
            self._use(names, separator)
            return True
        self._unusable.append(text)
        note(f"Skipped the line {text[:60]!r}, which is neither a header nor a reading.")
        if len(self._unusable) >= _MOST_GREETINGS:
            self.refuse_if_unknown()
        return False

    def _use(self, names: list[str], separator: str) -> None:
        self.names, self._separator, self._is_stamped = names, separator, self._spec.time in names

    def refuse_if_unknown(self) -> None:
        if self._unusable and not self.names and not self._is_json:
            raise SojournError(
                f"The model needs {', '.join(map(repr, self._needed))}. Start the feed with a header that names "
                "these, or give just their values, in that order."
            )


def _cells(text: str, separator: str) -> list[str]:
    """Line by line, so that an open quote cannot swallow the lines after it."""
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return [_GARBLED]


def _by_name(cells: list[str], names: list[str], labels: set[Any], decimal: str) -> Reading | None:
    """None if there are more cells than names, as then none can be trusted."""
    if any(cells[len(names) :]):
        return None
    reading = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
    if decimal == ".":
        return reading
    swapped = str.maketrans(",.", ".,")
    return {name: cell if name in labels else cell.translate(swapped) for name, cell in reading.items()}


def _json_object(text: str) -> Reading | None:
    try:
        reading = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return reading if isinstance(reading, dict) else None
