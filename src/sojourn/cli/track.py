"""sojourn track."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter


def track(
    model: Path,
    /,
    *,
    separator: str | None = None,
    decimal: Literal[".", ","] = ".",
    seed: int = 0,
    known_states: Annotated[bool | None, Parameter(negative="--no-known-states")] = None,
    json: bool = False,
) -> None:
    """Follow a live feed from standard input, answering each line at once on standard output.

    Lines are CSV under a header, JSON objects, or bare values in the order
    time, responses, covariates. Each answer holds the most probable state, the
    probability of every state, the pseudo-residual as an alarm, and flags.
    A bad reading counts as missing, and a late or repeated one is skipped.

    Parameters
    ----------
    model
        A saved model.
    separator
        The character between cells. By default a tab or a semicolon if the first line has one, else a comma.
    decimal
        The decimal mark.
    seed
        For the residuals of counts and labels.
    known_states
        Whether to use the state that a line gives. Left unsaid, it is used and flagged.
    json
        Write a JSON object a line instead of CSV.
    """
    from sojourn.api.hmm import load
    from sojourn.cli import feed, outputs
    from sojourn.cli.answers import Answers

    hmm = load(model)
    spec, tracker = hmm._model.spec, hmm.tracker(seed, known_states=known_states)
    lines = (line.decode("utf-8-sig", "replace") for line in sys.stdin.buffer)
    answers = Answers(spec, tracker, json)
    with outputs.working():
        for reading in feed.readings(lines, spec, separator, decimal):
            tracker.update(reading)
            sys.stdout.write(answers.line(reading))
            sys.stdout.flush()
