"""The lines of a live feed as readings, and a tracker's answers as lines."""

import csv
import io
import json
import math
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from sojourn.api.tracker import Tracker
from sojourn.cli.outputs import json_text
from sojourn.data.files import as_text
from sojourn.errors import SojournError, unknown
from sojourn.model.spec import Spec

Reading = dict[str, Any]
_GARBLED = "\ufffd"  # a cell that no column can read


def readings(lines: Iterable[str], spec: Spec, separator: str | None, decimal: str) -> Iterator[Reading]:
    """A reading for each line but a header. An empty line is a missing value, unless stamps tell the steps."""
    texts = (line.strip("\r\n ") for line in lines)
    first = next(filter(None, texts), None)
    if first is None:
        return
    is_json = first.startswith("{")
    separator = _separator(first, separator, decimal)
    names = [] if is_json else _names(_cells(first, separator), spec)
    labels = {*spec.sequence, spec.time, *(n for n, kind in spec.request.columns.items() if kind == "label")}
    stamped = spec.time in (_json_object(first) or () if is_json else names)
    for text in chain([first], texts):
        if not text and (stamped or is_json or len(names) > 1):
            continue
        if is_json:
            reading = _json_object(text)
        elif (cells := _cells(text, separator)) == names:  # the header, also when a logger starts again
            continue
        else:
            reading = _by_name(cells, names, labels, decimal)
        # A line that cannot be split has no time either, so the next stamp shows the gap.
        garbled = [*spec.responses, *filter(None, [spec.time] * stamped)]
        yield dict.fromkeys(garbled, _GARBLED) if reading is None else dict.fromkeys(garbled) | reading


def _separator(first: str, given: str | None, decimal: str) -> str:
    chosen = {"tab": "\t", "\\t": "\t", "space": " "}.get(given or "", given)
    if chosen is not None and len(chosen) != 1:
        raise SojournError(f"--separator must be one character, tab or space, not {given!r}.")
    return chosen or next((mark for mark in "\t;" if mark in first), "," if decimal == "." else ";")


def _cells(text: str, separator: str) -> list[str]:
    """Line by line, so that an open quote cannot swallow the lines after it."""
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return [_GARBLED]


def _names(cells: list[str], spec: Spec) -> list[str]:
    """The header, or else the columns that a line of so many cells must hold."""
    needed = [*spec.responses, *spec.covariates]
    if any(name in cells for name in (*needed, spec.time)):
        for name in (*needed, *filter(None, [spec.time] * spec.reads_time)):
            if name not in cells:
                raise unknown("column", name, cells)
        return cells
    names = [spec.time, *needed] if spec.time and (spec.reads_time or len(cells) > len(needed)) else needed
    if len(cells) != len(names):
        raise SojournError(
            f"The first line has {len(cells)} cell(s), and the model needs {', '.join(names)}. Give these in that "
            "order, or start the feed with a header."
        )
    return names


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


class Answers:
    """CSV, whose header comes with the first answer, or JSON."""

    def __init__(self, spec: Spec, tracker: Tracker, as_json: bool) -> None:
        self._spec, self._tracker, self._as_json = spec, tracker, as_json
        self._echoed: list[str] | None = None

    def line(self, reading: Reading) -> str:
        spec, tracker, is_first = self._spec, self._tracker, self._echoed is None
        if self._echoed is None:
            self._echoed = [name for name in (*spec.sequence, spec.time, *spec.responses) if name in reading]
        given = {"given_state" if name == "state" else name: reading.get(name) for name in self._echoed}
        if self._as_json:
            names = [
                "state",
                "probabilities",
                "residual",
                *["residuals"] * (len(spec.responses) > 1),
                "flags",
                "skipped",
            ]
            return json_text(given | {name: getattr(tracker, name) for name in names})
        residuals = tracker.residuals if len(spec.responses) > 1 else {}
        figures = {
            f"probability_{s}": p for s, p in zip(spec.labels, tracker.probabilities.tolist(), strict=True)
        }
        figures |= {"residual": tracker.residual} | {f"residual_{name}": z for name, z in residuals.items()}
        pairs = [*given.items(), ("state", tracker.state), *((n, round(v, 6)) for n, v in figures.items())]
        pairs.append(("flags", "; ".join(tracker.flags)))
        text = io.StringIO()
        rows = [[name for name, _ in pairs]] * is_first + [[value for _, value in pairs]]
        csv.writer(text, lineterminator="\n").writerows([map(_shown, row) for row in rows])
        return text.getvalue()


def _shown(cell: Any) -> Any:
    """A number as it is, and other text so that a spreadsheet will not run it."""
    try:
        return "" if math.isnan(float(cell)) else cell
    except (TypeError, ValueError, OverflowError):
        return as_text(cell)
