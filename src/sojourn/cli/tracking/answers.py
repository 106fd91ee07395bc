"""A tracker at work on a feed: a line of answer for each reading."""

import csv
import io
import json
import math
import os
import sys
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from sojourn.api.tracker import Tracker
from sojourn.cli.outputs import json_text, write_text
from sojourn.cli.tracking.line_format import LineFormat, Reading
from sojourn.cli.tracking.lines import LineReader
from sojourn.inference.online.cells import read_number
from sojourn.inference.online.state_file import Journal
from sojourn.io.escaping import escaped


def output_has_lines() -> bool:
    """Whether standard output goes on in a file, as after >>."""
    with suppress(OSError):
        return os.fstat(sys.stdout.fileno()).st_size > 0
    return False


class Answers:
    """CSV, whose header comes with the first answer, or JSON."""

    def __init__(self, tracker: Tracker, form: LineFormat, as_json: bool) -> None:
        self._spec, self._tracker, self._form, self._as_json = tracker._spec, tracker, form, as_json
        self._echoed: list[str] | None = None
        self._header: str | None = None
        self._shown: str | None = None  # the header that the output has already

    def follow(self, lines: LineReader) -> None:
        for reading in self._form.readings(lines):
            if reading is not None:
                write_text(self._answer(reading), None)

    def follow_and_save(self, lines: LineReader, path: Path, unanswered: Reading | None) -> None:
        """Each reading is saved before it is answered, so none that has an answer is ever lost.

        If the last run ended between the two, and the feed now begins with that reading, its stamp shows that it is
        the same. It then gets the answer that it was due.
        """
        tracker, written = self._tracker, self._layout()
        with closing(Journal(path)) as journal:
            journal.begin(tracker._saved() | written, unanswered)
            for reading in self._form.readings(lines):
                is_stale = journal.is_full
                if reading is not None:
                    self._prepare(reading)
                    if unanswered is not None:
                        if not (self._form.is_stamped and json.dumps(reading) == json.dumps(unanswered)):
                            tracker.update(unanswered)
                        unanswered, is_stale = None, True
                if is_stale or self._layout() != written:
                    written = self._layout()
                    journal.begin(tracker._saved() | written, unanswered)
                if reading is not None:
                    text = self._answer(reading)
                    journal.add(reading)
                    write_text(text, None)
                    journal.mark_answered()
            journal.begin(tracker._saved() | written, unanswered)

    def _layout(self) -> dict[str, Any]:
        """Of the lines that come in and go out, to be saved with the tracker."""
        return {"form": self._form.saved(), "answers": {"echoed": self._echoed, "header": self._header}}

    def restore(self, saved: dict[str, Any], is_appended: bool) -> None:
        self._echoed, self._shown = saved["echoed"], saved["header"] if is_appended else None

    def _prepare(self, reading: Reading) -> None:
        """The first reading settles the columns."""
        if self._header is not None:
            return
        spec = self._spec
        if self._echoed is None:
            names = (*spec.sequence, spec.time, spec.time_of_day, *spec.responses)
            self._echoed = [name for name in names if name in reading]
        names = (
            *self._given(reading),
            "state",
            *(f"probability_{state}" for state in spec.labels),
            "residual",
            *(f"residual_{name}" for name in spec.responses if len(spec.responses) > 1),
            "flags",
        )
        self._header = "" if self._as_json else _csv_line(map(_shown, names))

    def _given(self, reading: Reading) -> Reading:
        return {"given_state" if name == "state" else name: reading.get(name) for name in self._echoed or ()}

    def _answer(self, reading: Reading) -> str:
        self._tracker.update(reading)
        self._prepare(reading)
        header, self._shown = self._header if self._header != self._shown else None, self._header
        given = self._given(reading)
        return self._json_line(reading, given) if self._as_json else (header or "") + self._csv_line(given)

    def _json_line(self, reading: Reading, given: Reading) -> str:
        spec, tracker = self._spec, self._tracker
        for column in (margin.column for margin in spec.margins if margin.kind != "label"):
            if (number := read_number(reading.get(column))[0]) is not None:
                given[column] = number
        given.update(state=tracker.state, probabilities=tracker.probabilities, residual=tracker.residual)
        given |= {"residuals": tracker.alarms} if len(spec.responses) > 1 else {}
        return json_text(given | {"flags": tracker.flags, "skipped": tracker.skipped})

    def _csv_line(self, given: Reading) -> str:
        tracker = self._tracker
        residuals = tracker.alarms if len(self._spec.responses) > 1 else {}
        figures = [*tracker.probabilities.tolist(), tracker.residual, *residuals.values()]
        cells = [*map(_shown, given.values()), _shown(tracker.state)]
        cells += [round(figure, 6) if figure == figure else "" for figure in figures]
        return _csv_line([*cells, escaped("; ".join(tracker.flags))])


def _csv_line(cells: Iterable[Any]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(cells)
    return text.getvalue().encode(errors="replace").decode()  # JSON can spell half a character


def _shown(cell: Any) -> Any:
    """A number as it is, and other text so that a spreadsheet will not run it."""
    try:
        return "" if math.isnan(float(cell)) else cell
    except (TypeError, ValueError, OverflowError):
        return escaped(cell)
