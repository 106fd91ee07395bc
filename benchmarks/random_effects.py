"""Random effects by Laplace's approximation: time beside hmmTMB, growth with the groups, and coverage."""

from functools import partial

import pandas as pd

import sojourn as sj
from benchmarks.peers.hmmlearn import hmmlearn_iteration
from benchmarks.timing import REFERENCE_DATA, best_time, has_reference_data, report, show

HMMTMB_ITERATIONS = 3100  # hmmTMB's time for subjects_simulated, in units of `hmmlearn_iteration`
MODEL = sj.Model(2, sj.Normal("y", mean="(1 | id)"), sj.Transitions("(1 | id)"), sequence="id")
TRUTH = MODEL.given(
    {
        "transitions": [[0.9, 0.1], [0.16, 0.84]],
        "y.mean": [0, 3],
        "y.sd": [0.8, 1.1],
        "y.mean:sd(id)": [0.35, 0.45],
        "transitions:sd(id)": [0.7, 0.5],
    }
)


def speed() -> None:
    """The default fit of 30 subjects of 300 steps, alone and with its standard errors."""
    if not has_reference_data():
        return
    data = pd.read_csv(REFERENCE_DATA / "subjects_simulated.csv")
    hmmtmb = HMMTMB_ITERATIONS * hmmlearn_iteration()
    jobs = {"fit": partial(MODEL.fit, data), "fit and errors": lambda: MODEL.fit(data).standard_errors}
    note = f"log-likelihood {MODEL.fit(data).log_likelihood:.2f}"
    for name, job in jobs.items():
        report(f"30 subjects, {name}", best_time(job, 5, 2), {"hmmTMB": hmmtmb}, note)


def growth() -> None:
    """The default fit of simulated groups of 300 steps."""
    for seed in range(2):
        few, many = (
            best_time(partial(MODEL.fit, TRUTH.simulate(300, groups, seed=seed)), 2, 2) / groups
            for groups in (100, 1000)
        )
        report(f"fit, a group of 1,000, seed={seed}", many, {"a group of 100": few})


def coverage() -> None:
    """Of 95% intervals, over 300 simulated data sets of each size."""
    results = [
        sj.Study(TRUTH, length, 300, sj.MaximumLikelihood(), seed=1, sequences=groups).run().summary
        for groups, length in ((30, 300), (12, 100))
    ]
    columns = ["sequences", "length", "block", "bias", "rmse", "coverage", "failed"]
    show("Coverage of 95% intervals", pd.concat(results)[columns])


def main(*parts: str) -> None:
    """The coverage runs by name only."""
    for part in (speed, growth, coverage):
        if part.__name__ in (parts or ("speed", "growth")):
            part()
