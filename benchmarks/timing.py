"""Timing on a noisy machine."""

from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import pandas as pd
from numba.core import event

Jobs = dict[str, Callable[[], object]]
REFERENCE_DATA = Path(__file__).parents[2] / "shared" / "data"
_UNITS = ((1, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns"))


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


def report(job: str, seconds: float, others: dict[str, float] | None = None, note: str = "") -> None:
    """One line: our time, and how many times as long the fastest of the others takes."""
    size, unit = next((pair for pair in _UNITS if seconds >= pair[0]), _UNITS[-1])
    ratio = ""
    if others:
        fastest = min(others, key=others.get)
        ratio = f"{others[fastest] / seconds:7.3g} x {fastest}"
    print(f"{job:<62} {seconds / size:7.4g} {unit:<2} {ratio:<20} {note}".rstrip(), flush=True)


def has_reference_data() -> bool:
    """Whether the data that are not ours to ship are here. Says so if not."""
    if not REFERENCE_DATA.is_dir():
        print(f"Skipped: the jobs that need {REFERENCE_DATA}")
    return REFERENCE_DATA.is_dir()


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.to_string(index=False, float_format='{:.3g}'.format, na_rep='')}", flush=True)
