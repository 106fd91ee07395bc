"""Timing on a noisy machine."""

from collections.abc import Callable
from pathlib import Path
from time import perf_counter

REFERENCE_DATA = Path(__file__).parents[2] / "shared" / "data"


def best_time(job: Callable[[], object], repeats: int = 7, budget: float = 1.0) -> float:
    """The shortest of several runs in seconds, after one that compiles. Slow jobs stop at the budget."""
    job()
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget:
        begun = perf_counter()
        job()
        times.append(perf_counter() - begun)
    return min(times)
