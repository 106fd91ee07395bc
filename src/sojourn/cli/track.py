"""sojourn track."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from sojourn.cli.flags import NO_READING_FLAGS, ReadingFlags
from sojourn.errors import SojournError


def track(
    model: Path,
    /,
    *,
    by: list[str] | None = None,
    state: Path | None = None,
    history: Path | None = None,
    reading: ReadingFlags = NO_READING_FLAGS,
    max_sequences: int | None = None,
    seed: int = 0,
    known_states: Annotated[bool | None, Parameter(negative="--no-known-states")] = None,
    json: bool = False,
) -> None:
    """Follow a live feed from standard input, answering each line at once on standard output.

    Lines are CSV under a header, JSON objects, or bare values in the order
    time, responses, covariates, group. Each answer holds the most probable state,
    the probability of every state, the pseudo-residual as an alarm, and flags.
    A bad reading counts as missing, and a late or repeated one is skipped.

    The reading flags are for --history. The feed too follows --where, --missing,
    --separator, --decimal, --day-first and --encoding.

    Parameters
    ----------
    model
        A saved model or fleet.
    by
        The column that tells groups apart, each of which is taken on its own. A saved fleet knows it.
    state
        A file that is kept current with each line. If it exists the tracker goes on from it, also under a
        refitted model.
    history
        A file of earlier readings to start from, unless there is a state to go on from.
    max_sequences
        Beyond so many, by default 10,000, the sequence that has been silent for longest is forgotten.
    seed
        For the residuals of counts and labels.
    known_states
        Whether to use the state that a line gives. Left unsaid, it is used and flagged.
    json
        Write a JSON object a line instead of CSV.
    """
    from sojourn.api.tracker import is_refitted, make_tracker, resumed
    from sojourn.cli import fleets, inputs, outputs
    from sojourn.cli.tracking.answers import Answers, output_has_lines
    from sojourn.cli.tracking.line_format import LineFormat
    from sojourn.cli.tracking.lines import LineReader
    from sojourn.inference.online import state_file
    from sojourn.io.files import expanded, refuse_overwrite
    from sojourn.timegrid.rows import counted

    is_appended = output_has_lines()
    refuse_overwrite([state], [model, history])
    if str(history) == "-":
        raise SojournError("Standard input is the feed. Give --history the name of a file.")
    lines = LineReader(sys.stdin, reading.encoding)
    with outputs.working(), state_file.locked(state) if state else nullcontext():
        models = fleets.Models(model, by)
        tracked = models.tracked()
        saved = state_file.read(state) if state and expanded(state).exists() else None
        if state and saved:
            tracker = resumed(saved, state, tracked)
            tracker._choose(known_states, max_sequences)
            count = tracker.count + (saved.unanswered is not None)
            outputs.note(f"Going on from {state}, which has had {counted(count, 'reading')}.")
            if is_refitted(saved, tracked):
                outputs.note(
                    "It was saved under another model, so this one has filtered its latest readings again."
                )
        else:
            past = inputs.read_for(models.spec, str(history), reading, by=models.by) if history else None
            tracker = make_tracker(tracked, seed, known_states, past, None, max_sequences)
        form = LineFormat(tracked.spec, reading, saved and saved.content.get("form"), models.by)
        answers = Answers(tracker, form, json)
        if saved and "answers" in saved.content:
            answers.restore(saved.content["answers"], is_appended)
        if state:
            answers.follow_and_save(lines, state, saved and saved.unanswered)
        else:
            answers.follow(lines)
