"""Random effects by Laplace's approximation: time beside hmmTMB, growth with the groups, and coverage."""

from functools import partial

import pandas as pd

import sojourn as sj
from benchmarks.peers.hmmlearn import hmmlearn_iteration
from benchmarks.timing import REFERENCE_DATA, best_time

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


def speed() -> pd.DataFrame:
    """The default fit of 30 subjects of 300 steps, alone and with its standard errors."""
    if not REFERENCE_DATA.is_dir():
        return pd.DataFrame()
    data = pd.read_csv(REFERENCE_DATA / "subjects_simulated.csv")
    hmmtmb = HMMTMB_ITERATIONS * hmmlearn_iteration()
    jobs = {"fit": partial(MODEL.fit, data), "fit and errors": lambda: MODEL.fit(data).standard_errors}
    table = pd.DataFrame([{"job": name, "seconds": best_time(job, 5, 2)} for name, job in jobs.items()])
    return table.assign(
        hmmTMB=hmmtmb, ratio=hmmtmb / table.seconds, log_likelihood=MODEL.fit(data).log_likelihood
    )


def growth() -> pd.DataFrame:
    """The default fit of simulated groups of 300 steps."""
    rows = []
    for seed in range(2):
        jobs = {groups: partial(MODEL.fit, TRUTH.simulate(300, groups, seed=seed)) for groups in (100, 1000)}
        rows.append(
            {"seed": seed} | {f"{groups} groups": best_time(job, 2, 2) for groups, job in jobs.items()}
        )
    table = pd.DataFrame(rows)
    return table.assign(ratio=table["1000 groups"] / table["100 groups"])


def coverage() -> pd.DataFrame:
    """Of 95% intervals, over 300 simulated data sets of each size."""
    results = [
        sj.Study(TRUTH, length, 300, sj.MaximumLikelihood(), seed=1, sequences=groups).run().summary
        for groups, length in ((30, 300), (12, 100))
    ]
    return pd.concat(results)[["sequences", "length", "block", "bias", "rmse", "coverage", "failed"]]


def main(*parts: str) -> None:
    for part in (speed, growth, coverage):
        if part.__name__ in parts or not parts:
            print(part().round(3).to_string(index=False), flush=True)
