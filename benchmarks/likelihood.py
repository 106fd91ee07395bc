"""Scoring, smoothing, decoding and EM on 100,000 Normal values, and whole fits of Madsen's models."""

from functools import partial

import pandas as pd

import sojourn as sj
from benchmarks.examples import example
from benchmarks.peers import EM_STEPS
from benchmarks.peers.dynamax import dynamax_jobs
from benchmarks.peers.hmmlearn import hmmlearn_iteration, hmmlearn_jobs
from benchmarks.shared_jobs import our_jobs
from benchmarks.timing import REFERENCE_DATA, Shape, best_time

ROWS = 100_000
HMMTMB_ITERATIONS = 4600  # hmmTMB's time for the 75-parameter model, in units of `hmmlearn_iteration`


def recursions() -> pd.DataFrame:
    """Nanoseconds a row. EM's figure is a tenth of a whole call with ten iterations."""
    rows = []
    peers = {"hmmlearn": hmmlearn_jobs, "dynamax": dynamax_jobs}
    for states in (3, 5, 20):
        model, hmm = example(states)
        data = hmm.simulate(ROWS, seed=0)
        jobs = {"sojourn": our_jobs(hmm, model, data, Shape("", ROWS), EM_STEPS)}
        jobs |= {name: make(hmm, data) for name, make in peers.items()}
        for job in ("score", "smoothed", "decode", "EM"):
            scale = 1e9 / ROWS / (EM_STEPS if job == "EM" else 1)
            times = {name: best_time(own[job], 15, 0.4) * scale for name, own in jobs.items()}
            rows.append({"states": states, "job": job} | times)
    table = pd.DataFrame(rows)
    return table.assign(ratio=table[list(peers)].min(axis=1) / table.sojourn)


def whole_fits() -> pd.DataFrame:
    data = pd.read_csv(REFERENCE_DATA / "co2_simulated.csv")
    wave = sj.Transitions("sin(2 * pi * hour / 24) + cos(2 * pi * hour / 24)")
    model = sj.Model(5, sj.Normal("log(co2 - 350)", ar=1), wave)
    hmmtmb, rows = HMMTMB_ITERATIONS * hmmlearn_iteration(), []
    for starts in (None, 1):
        for seed in range(3):
            job = partial(model.fit, data, starts=starts, seed=seed)
            seconds, fit = best_time(job, 2), job()
            rows.append(
                {
                    "starts": starts or "default",
                    "seed": seed,
                    "log-likelihood": fit.log_likelihood - fit.log_jacobian,
                }
                | {"seconds": seconds, "hmmTMB": hmmtmb, "ratio": hmmtmb / seconds}
            )
    return pd.DataFrame(rows)


def main() -> None:
    print(recursions().round(1).to_string(index=False))
    if REFERENCE_DATA.is_dir():
        print(whole_fits().round(2).to_string(index=False))
