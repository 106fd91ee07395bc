"""A tracker's answers as lines."""

import csv
import io
import math
from typing import Any

from sojourn.api.tracker import Tracker
from sojourn.cli.feed import Reading
from sojourn.cli.outputs import json_text
from sojourn.data.escaping import as_text
from sojourn.inference.online.cells import read_number
from sojourn.model.spec import Spec


class Answers:
    """CSV, whose header comes with the first answer, or JSON."""

    def __init__(self, spec: Spec, tracker: Tracker, as_json: bool) -> None:
        self._spec, self._tracker, self._as_json = spec, tracker, as_json
        self._echoed: list[str] | None = None

    def line(self, reading: Reading) -> str:
        spec, is_first = self._spec, self._echoed is None
        if self._echoed is None:
            self._echoed = [name for name in (*spec.sequence, spec.time, *spec.responses) if name in reading]
        given = {"given_state" if name == "state" else name: reading.get(name) for name in self._echoed}
        return self._json_line(reading, given) if self._as_json else self._csv_lines(given, is_first)

    def _json_line(self, reading: Reading, given: Reading) -> str:
        spec = self._spec
        for column in (margin.column for margin in spec.margins if margin.kind != "label"):
            if (number := read_number(reading.get(column))[0]) is not None:
                given[column] = number
        tracker = self._tracker
        given |= {
            "state": tracker.state,
            "probabilities": tracker.probabilities,
            "residual": tracker.residual,
        }
        given |= {"residuals": tracker.alarms} if len(spec.responses) > 1 else {}
        return json_text(given | {"flags": tracker.flags, "skipped": tracker.skipped})

    def _csv_lines(self, given: Reading, is_first: bool) -> str:
        spec, tracker = self._spec, self._tracker
        residuals = tracker.alarms if len(spec.responses) > 1 else {}
        figures = [*tracker.probabilities.tolist(), tracker.residual, *residuals.values()]
        cells = [*map(_shown, given.values()), _shown(tracker.state)]
        cells += [round(figure, 6) if figure == figure else "" for figure in figures]
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        if is_first:
            names = [*given, "state", *(f"probability_{state}" for state in spec.labels), "residual"]
            writer.writerow(map(_shown, [*names, *(f"residual_{name}" for name in residuals), "flags"]))
        writer.writerow([*cells, as_text("; ".join(tracker.flags))])
        return text.getvalue()


def _shown(cell: Any) -> Any:
    """A number as it is, and other text so that a spreadsheet will not run it."""
    try:
        return "" if math.isnan(float(cell)) else cell
    except (TypeError, ValueError, OverflowError):
        return as_text(cell)
