"""Every feature, through Python and the command, on simulated data."""

import io
import os
import shlex
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import partial
from itertools import product
from unittest.mock import patch

import sojourn as sj
from benchmarks.examples import FAMILIES, emission, example
from benchmarks.timing import SHAPES, STATES, Jobs, Shape, best_time, report
from sojourn import cli

TRACKED_ROWS = 1000
# For features made of fits, whose whole search is timed as `fit`.
BRIEFLY = {"starts": 1, "max_iterations": 2}


def command(line: str, source: str = os.devnull) -> None:
    """In this process, which leaves out the start-up that the topic `command` times."""
    errors = io.StringIO()
    with (
        open(source) as feed,
        open(os.devnull, "w") as nowhere,
        patch("sys.stdin", feed),
        redirect_stdout(nowhere),
        redirect_stderr(errors),
    ):
        if cli.run(shlex.split(line)):
            raise sj.SojournError(errors.getvalue())


def track(hmm: sj.HMM, readings: list[dict]) -> None:
    tracker = hmm.tracker()
    for reading in readings:
        tracker.update(reading)


def jobs(family: str, states: int, shape: Shape) -> Jobs:
    """Their files go to the working directory."""
    sequence = "id" if shape.sequences > 1 else None
    model, hmm = example(states, family, many=bool(sequence))
    stationary = sj.Model(states, emission(states, family), sequence=sequence)
    data = hmm.simulate(shape.length, shape.sequences, seed=0)
    em = partial(model.fit, data, start=hmm, method="em", max_iterations=2, tolerance=0)
    fit, estimator = em(), sj.MaximumLikelihood(**BRIEFLY)

    simulation = f"simulate model.json --length {shape.length} --sequences {shape.sequences}"
    described = f"--emission {shlex.quote(repr(emission(states, family)))} --states {states} --initial free"
    described += " --sequence id" * bool(sequence)
    hmm.save("model.json")
    command(f"{simulation} --seed 0 --output data.csv")
    data[:TRACKED_ROWS].to_csv("feed.csv", index=False)

    queries = ("score", "filtered", "smoothed", "decode", "spells", "residuals", "check")
    return {
        "read_table": lambda: sj.read_table("data.csv"),
        "simulate": lambda: hmm.simulate(shape.length, shape.sequences),
        **{name: partial(getattr(hmm, name), data) for name in queries},
        "forecast": lambda: hmm.forecast(12, data).summary(),
        "track": partial(track, hmm, data[:TRACKED_ROWS].to_dict("records")),
        "stationary": lambda: (hmm.transition_matrix(), hmm.stationary()),
        "distinctiveness": lambda: hmm.distinctiveness,
        "save and load": lambda: (hmm.save("saved.json"), sj.load("saved.json")),
        "EM": em,
        "EM and standard errors": lambda: em().standard_errors,
        "plot": lambda: fit.plot.states().savefig(io.BytesIO()),
        "fit": lambda: model.fit(data),
        "select": lambda: model.select(data, [states - 1, states], **BRIEFLY),
        "compare": lambda: sj.compare([model, stationary], data, holdout=0.2, **BRIEFLY),
        "study": lambda: sj.Study(hmm, shape.length, 1, estimator, sequences=shape.sequences).run(),
        "report": lambda: fit.report("report.html"),
        "sojourn simulate": partial(command, simulation),
        "sojourn decode": partial(command, "decode model.json data.csv"),
        "sojourn forecast": partial(command, "forecast model.json data.csv --steps 12"),
        "sojourn track": partial(command, "track model.json", "feed.csv"),
        "sojourn fit": partial(command, f"fit data.csv {described} --start model.json --max-iterations 2"),
    }


def main(*names: str) -> None:
    """Names pick other families, shapes, or 2 or 20 states."""
    shapes = [shape for shape in SHAPES if shape.name in names]
    shapes = shapes or [shape for shape in SHAPES if shape.name in ("usual", "large")]
    counts = [count for count in STATES if str(count) in names] or [5]
    families = [family for family in FAMILIES if family in names] or ["Normal"]
    for shape, states, family in product(shapes, counts, families):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for feature, job in jobs(family, states, shape).items():
                report(f"{shape.name}, {family}, {states} states, {feature}", best_time(job, 7, 0.3))
