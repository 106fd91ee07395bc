"""Every public feature through Python, at each size: nothing may grow faster than its input."""

import io
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import sojourn as sj
from benchmarks.examples import example
from benchmarks.peers import Jobs
from benchmarks.timing import SHAPES, STATES, Shape, best_time, show
from sojourn.errors import SojournWarning


def jobs(states: int, shape: Shape, folder: Path) -> Jobs:
    model, hmm = example(states, "Normal", shape.sequences > 1)
    data = hmm.simulate(shape.length, shape.sequences, seed=0)
    data.to_csv(folder / "data.csv", index=False)
    readings = data.y[:20_000].tolist()

    def track() -> None:
        tracker = hmm.tracker()
        for y in readings:
            tracker.update({"id": 0, "y": y})

    queries: Jobs = {
        "read_table": lambda: sj.read_table(folder / "data.csv"),
        "simulate": lambda: hmm.simulate(shape.length, shape.sequences),
        **{
            name: lambda name=name: getattr(hmm, name)(data)
            for name in ("score", "filtered", "smoothed", "decode", "spells", "residuals", "check")
        },
        "forecast": lambda: hmm.forecast(12, data).summary(),
        "track, 20,000 rows at most": track,
        "save and load": lambda: (hmm.save(folder / "model.json"), sj.load(folder / "model.json")),
    }
    if shape.rows < 20 * states:
        return queries
    fit = model.fit(data, start=hmm if shape.rows > 100 else None, max_iterations=20)
    return queries | {
        "fit": lambda: model.fit(data),
        "standard errors": lambda: model.fit(data, start=fit, max_iterations=0).standard_errors,
        "sample, 200 sweeps": lambda: model.sample(data, draws=100, burn_in=100),
        "plot": lambda: fit.plot.states().savefig(io.BytesIO()),
        "report": lambda: fit.report(folder / "report.html"),
    }


def seconds(states: int, shapes: list[Shape]) -> pd.DataFrame:
    columns = {}
    for shape in shapes:
        with (
            tempfile.TemporaryDirectory() as folder,
            warnings.catch_warnings(action="ignore", category=SojournWarning),
        ):
            columns[shape.name] = {
                name: best_time(job, 5, 0.2) for name, job in jobs(states, shape, Path(folder)).items()
            }
    table = pd.DataFrame(columns)
    growth = table.get("large", np.nan) / table.get("usual", np.nan)
    return table.assign(**{"large / usual": growth}).rename_axis("feature").reset_index()


def main(*names: str) -> None:
    """Names pick among the shapes, and among 2, 5 and 20 states."""
    shapes = [shape for shape in SHAPES if shape.name in names] or SHAPES
    for states in [count for count in STATES if str(count) in names] or STATES:
        show(f"Seconds at {states} states; large has 100 times the rows of usual", seconds(states, shapes))
