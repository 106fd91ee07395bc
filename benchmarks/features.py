"""Every feature, through Python and the command, for every family, size and number of states.

Times go to features.csv as they are taken. A run skips those already there, so delete it to start afresh.
"""

import signal
import tempfile
import warnings
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd

from benchmarks.examples import FAMILIES
from benchmarks.jobs import Case
from benchmarks.timing import SHAPES, STATES, Shape, best_time, show
from sojourn.errors import SojournError, SojournWarning

RESULTS = Path("features.csv")
KEYS = ["feature", "family", "states", "shape"]
LIMIT = 300  # seconds for one job


def _give_up(*_: object) -> NoReturn:
    raise TimeoutError


def seconds(job: Callable[[], object]) -> float:
    """NaN if Sojourn refuses the job, as with too few rows for the parameters; inf past the limit."""
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(LIMIT)
    try:
        return best_time(job, 5, 0.02, long=0.1)
    except SojournError:
        return np.nan
    except TimeoutError:
        return np.inf
    finally:
        signal.alarm(0)


def measure(family: str, states: int, shape: Shape, names: set[str]) -> None:
    done = set(pd.read_csv(RESULTS)[KEYS].itertuples(index=False, name=None))
    with tempfile.TemporaryDirectory() as folder:
        jobs = Case(family, states, shape, Path(folder)).jobs()
        for feature in [name for name in jobs if name in names] or jobs:
            if (feature, family, states, shape.name) not in done:
                line = f"{feature},{family},{states},{shape.name},{seconds(jobs[feature]):.3g}\n"
                with RESULTS.open("a") as results:
                    results.write(line)


def summarise(results: pd.DataFrame) -> None:
    results = results.astype({"feature": pd.CategoricalDtype(results.feature.unique())})
    wide = results.pivot(index=KEYS[:3], columns="shape", values="seconds")
    wide = wide.reindex(columns=[shape.name for shape in SHAPES])
    for states, part in wide.groupby("states"):
        show(f"Seconds at {states} states, the median family", part.groupby("feature").median().reset_index())
        show(f"Seconds at {states} states, the slowest family", part.groupby("feature").max().reset_index())
    growth = (wide["large"] / wide["usual"]).dropna().rename("ratio").reset_index()
    show("The most that 100 times the rows cost", growth.loc[growth.groupby("feature").ratio.idxmax()])


def main(*names: str) -> None:
    """Names pick among the features, the families, the shapes, and 2, 5 and 20 states."""
    shapes = [shape for shape in SHAPES if shape.name in names] or SHAPES
    counts = [count for count in STATES if str(count) in names] or STATES
    families = [family for family in FAMILIES if family in names] or FAMILIES
    if not RESULTS.exists():
        RESULTS.write_text(",".join([*KEYS, "seconds"]) + "\n")
    with warnings.catch_warnings(action="ignore", category=SojournWarning):
        for shape, states, family in product(shapes, counts, families):
            measure(family, states, shape, set(names))
    summarise(pd.read_csv(RESULTS))
