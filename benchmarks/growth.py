"""Whether time grows faster than the input: the cost of a row from sizes that fit in cache to sizes that do not."""

from itertools import product

import pandas as pd

from benchmarks.examples import example
from benchmarks.shared_jobs import our_jobs
from benchmarks.timing import STATES, Shape, best_time, show

ROWS = (20_000, 200_000, 2_000_000, 8_000_000)


def main() -> None:
    results = []
    for family, states, rows in product(("Normal", "Categorical"), STATES, ROWS):
        model, hmm = example(states, family)
        jobs = our_jobs(hmm, model, hmm.simulate(rows, seed=0), Shape("", rows), steps=2)
        for job, run in jobs.items():
            results.append((family, states, job, rows, best_time(run, 5, 0.2, long=10) / rows * 1e9))
    table = pd.DataFrame(results, columns=["family", "states", "job", "rows", "ns"])
    wide = table.pivot(index=["job", "family", "states"], columns="rows", values="ns")
    show("Nanoseconds a row, once the memory has been touched", wide.reset_index())
