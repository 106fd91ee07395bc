"""Whether time grows faster than the input: the cost of a row at a size that fits in cache and one that does not."""

from itertools import product

from benchmarks.examples import example, our_jobs
from benchmarks.timing import STATES, Shape, best_time, report

FEW, MANY = 20_000, 2_000_000


def row_times(family: str, states: int, rows: int) -> dict[str, float]:
    """Seconds a row for each job, once its memory has been touched."""
    model, hmm = example(states, family)
    jobs = our_jobs(hmm, model, hmm.simulate(rows, seed=0), Shape("", rows), steps=2)
    return {job: best_time(run, 5, 0.2, long=10) / rows for job, run in jobs.items()}


def main() -> None:
    for family, states in product(("Normal", "Categorical"), STATES):
        few, many = row_times(family, states, FEW), row_times(family, states, MANY)
        for job in many:
            name = f"{family}, {states} states, {job}, a row of {MANY:,}"
            report(name, many[job], {f"a row of {FEW:,}": few[job]})
