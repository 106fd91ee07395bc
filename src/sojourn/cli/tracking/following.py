"""A tracker at work on a feed, and the file that keeps its state."""

import json
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from sojourn.api.tracker import Tracker
from sojourn.cli.outputs import write_text
from sojourn.cli.tracking.answers import Answers
from sojourn.cli.tracking.line_format import LineFormat, Reading
from sojourn.inference.online.state_file import Journal


def output_has_lines() -> bool:
    """Whether standard output goes on in a file, as after >>."""
    with suppress(OSError):
        return os.fstat(sys.stdout.fileno()).st_size > 0
    return False


def answer(readings: Iterable[Reading | None], tracker: Tracker, answers: Answers) -> None:
    for reading in readings:
        if reading is not None:
            tracker.update(reading)
            write_text(answers.line(reading), None)


def answer_and_save(
    readings: Iterable[Reading | None],
    tracker: Tracker,
    answers: Answers,
    form: LineFormat,
    path: Path,
    unanswered: Reading | None,
) -> None:
    """Each reading is saved before it is answered, so none that has an answer is ever lost.

    If the last run ended between the two, and the feed now begins with that reading, its stamp shows that it is
    the same. It then gets the answer that it was due.
    """

    def layout() -> dict[str, Any]:
        return {"form": form.saved(), "answers": answers.saved()}

    written = layout()
    journal = Journal(path)
    journal.begin(tracker._saved() | written, unanswered)
    try:
        for reading in readings:
            is_stale = journal.is_full
            if reading is not None:
                answers.prepare(reading)
                if unanswered is not None:
                    if not (form.is_stamped and json.dumps(reading) == json.dumps(unanswered)):
                        tracker.update(unanswered)
                    unanswered, is_stale = None, True
            if is_stale or layout() != written:
                written = layout()
                journal.begin(tracker._saved() | written, unanswered)
            if reading is not None:
                tracker.update(reading)
                text = answers.line(reading)
                journal.add(reading)
                write_text(text, None)
                journal.mark_answered()
        journal.begin(tracker._saved() | written, unanswered)
    finally:
        journal.close()
