"""Timing on a noisy machine."""

from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import pandas as pd
from numba.core import event

Jobs = dict[str, Callable[[], object]]
REFERENCE_DATA = Path(__file__).parents[2] / "shared" / "data"


class Shape(NamedTuple):
    name: str
    rows: int
    sequences: int = 1

    @property
    def length(self) -> int:
        return self.rows // self.sequences


SHAPES = [
    Shape("small", 100),
    Shape("usual", 20_000),
    Shape("usual-many", 20_000, 10_000),
    Shape("large", 2_000_000),
    Shape("large-many", 2_000_000, 10_000),
]
STATES = (2, 5, 20)


def best_time(job: Callable[[], object], repeats: int = 7, budget: float = 1.0, long: float = 1.0) -> float:
    """The shortest of several runs in seconds, within a budget of time.

    The first run may compile, so it counts only if it takes over `long` seconds without numba at work.
    """
    times: list[float] = []
    with event.install_recorder("numba:compile") as compiled:
        while len(times) <= repeats and sum(times[1:]) < budget:
            begun = perf_counter()
            job()
            times.append(perf_counter() - begun)
            if times[0] > long and not compiled.buffer:
                return times[0]
    return min(times[1:])


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.to_string(index=False, float_format='{:.3g}'.format, na_rep='')}", flush=True)
