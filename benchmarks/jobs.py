"""Each public feature as a job on one simulated data set."""

import io
import os
import shlex
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from unittest.mock import patch

import sojourn as sj
from benchmarks.examples import example
from benchmarks.timing import Jobs, Shape
from sojourn import cli

TRACKED_ROWS = 1000
SWEEPS = {"draws": 1, "burn_in": 1, "chains": 1}  # a trial run, whose search for starts is brief
# For features made of fits, whose whole search is timed as `fit`.
BRIEFLY = {"starts": 1, "max_iterations": 2}


class Case:
    def __init__(self, family: str, states: int, shape: Shape, folder: Path) -> None:
        self.shape, self.folder = shape, folder
        self.model, self.hmm = example(states, family, shape.sequences > 1)
        self.data = self.hmm.simulate(shape.length, shape.sequences, seed=0)
        self.hmm.save(folder / "model.json")
        self.simulation = f"simulate model.json --length {shape.length} --sequences {shape.sequences}"
        self.command(f"{self.simulation} --seed 0 --output data.csv")
        self.data[:TRACKED_ROWS].to_csv(folder / "feed.csv", index=False)

    def command(self, line: str) -> None:
        """In this process, which leaves out the start-up that the topic `command` times."""
        errors = io.StringIO()
        with (
            chdir(self.folder),
            open("feed.csv" if line.startswith("track") else os.devnull) as feed,
            open(os.devnull, "w") as nowhere,
            patch("sys.stdin", feed),
            redirect_stdout(nowhere),
            redirect_stderr(errors),
        ):
            if cli.run(shlex.split(line)):
                raise sj.SojournError(errors.getvalue())

    def em(self) -> sj.Fit:
        """Two iterations from the truth. Later jobs find the fit ready, and the report its standard errors."""
        self.fit = self.model.fit(self.data, start=self.hmm, method="em", max_iterations=2, tolerance=0)
        return self.fit

    @cached_property
    def fit(self) -> sj.Fit:
        return self.em()

    def standard_errors(self) -> None:
        self.fit = sj.Fit(replace(self.fit._estimate))  # which has not computed them yet
        _ = self.fit.standard_errors

    def sample(self) -> sj.Posterior:
        self.posterior = self.model.sample(self.data, **SWEEPS)
        return self.posterior

    @cached_property
    def posterior(self) -> sj.Posterior:
        return self.sample()

    def compare(self) -> None:
        spec = self.model._spec
        stationary = sj.Model(spec.states, spec.emissions, sequence=spec.sequence or None)
        sj.compare([self.model, stationary], self.data, holdout=0.2, **BRIEFLY)

    def study(self) -> None:
        estimator = sj.MaximumLikelihood(**BRIEFLY)
        sj.Study(self.hmm, self.shape.length, 1, estimator, sequences=self.shape.sequences).run()

    @cached_property
    def readings(self) -> list[dict]:
        return self.data[:TRACKED_ROWS].to_dict("records")

    def track(self) -> None:
        tracker = self.hmm.tracker()
        for reading in self.readings:
            tracker.update(reading)

    def jobs(self) -> Jobs:
        hmm, model, data, saved = self.hmm, self.model, self.data, self.folder / "saved.json"
        queries = ("score", "filtered", "smoothed", "decode", "spells", "residuals", "check")
        spec = model._spec
        described = f"data.csv --emission {shlex.quote(repr(spec.emissions[0]))} --states {spec.states}"
        described += " --initial free" + " --sequence id" * bool(spec.sequence)
        sweeps = " ".join(f"--{name.replace('_', '-')} {count}" for name, count in SWEEPS.items())
        lines = {
            "simulate": self.simulation,
            "decode": "decode model.json data.csv",
            "forecast": "forecast model.json data.csv --steps 12",
            "track": "track model.json",
            "fit": f"fit {described} --start model.json --max-iterations 2",
            "sample (trial)": f"sample {described} {sweeps}",
        }
        return {
            "read_table": lambda: sj.read_table(self.folder / "data.csv"),
            "simulate": lambda: hmm.simulate(self.shape.length, self.shape.sequences),
            **{name: partial(getattr(hmm, name), data) for name in queries},
            "forecast": lambda: hmm.forecast(12, data).summary(),
            "track": self.track,
            "stationary": lambda: (hmm.transition_matrix(), hmm.stationary()),
            "distinctiveness": lambda: hmm.distinctiveness,
            "save and load": lambda: (hmm.save(saved), sj.load(saved)),
            "EM": self.em,
            "plot": lambda: self.fit.plot.states().savefig(io.BytesIO()),
            "fit": lambda: model.fit(data),
            "select": lambda: model.select(data, [spec.states - 1, spec.states], **BRIEFLY),
            "compare": self.compare,
            "study": self.study,
            "standard errors": self.standard_errors,
            "report": lambda: self.fit.report(self.folder / "report.html"),
            "sample (trial)": self.sample,
            "posterior queries": lambda: (self.posterior.smoothed(), self.posterior.paths(1)),
        } | {f"sojourn {name}": partial(self.command, line) for name, line in lines.items()}
