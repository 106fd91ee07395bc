"""A tracker's answers as lines."""

import csv
import io
import math
from collections.abc import Iterable
from typing import Any

from sojourn.api.tracker import Tracker
from sojourn.cli.outputs import json_text
from sojourn.cli.tracking.line_format import Reading
from sojourn.inference.online.cells import read_number
from sojourn.io.escaping import escaped
from sojourn.model.spec.spec import Spec


class Answers:
    """CSV, whose header comes with the first answer, or JSON."""

    def __init__(self, spec: Spec, tracker: Tracker, as_json: bool) -> None:
        self._spec, self._tracker, self._as_json = spec, tracker, as_json
        self._echoed: list[str] | None = None
        self._header: str | None = None
        self._shown: str | None = None  # the header that the output has already

    def saved(self) -> dict[str, Any]:
        return {"echoed": self._echoed, "header": self._header}

    def restore(self, saved: dict[str, Any], is_appended: bool) -> None:
        self._echoed, self._shown = saved["echoed"], saved["header"] if is_appended else None

    def prepare(self, reading: Reading) -> None:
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

    def line(self, reading: Reading) -> str:
        self.prepare(reading)
        header, self._shown = self._header if self._header != self._shown else None, self._header
        given = self._given(reading)
        return self._json_line(reading, given) if self._as_json else (header or "") + self._csv_line(given)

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
