"""Scoring, smoothing, decoding and EM on 100,000 Normal values, and whole fits of Madsen's models."""

from functools import partial
from itertools import product

import pandas as pd

import sojourn as sj
from benchmarks.examples import example, our_jobs
from benchmarks.peers import EM_STEPS
from benchmarks.peers.dynamax import dynamax_jobs
from benchmarks.peers.hmmlearn import hmmlearn_iteration, hmmlearn_jobs
from benchmarks.timing import REFERENCE_DATA, Shape, best_time, has_reference_data, report

ROWS = 100_000
HMMTMB_ITERATIONS = 4600  # hmmTMB's time for the 75-parameter model, in units of `hmmlearn_iteration`


def recursions() -> None:
    """EM's figure is a tenth of a whole call with ten iterations."""
    for states in (3, 5, 20):
        model, hmm = example(states)
        data = hmm.simulate(ROWS, seed=0)
        ours = our_jobs(hmm, model, data, Shape("", ROWS), EM_STEPS)
        peers = {"hmmlearn": hmmlearn_jobs("Normal", hmm, data), "dynamax": dynamax_jobs("Normal", hmm, data)}
        for job in ("score", "smoothed", "decode", "EM"):
            rows = ROWS * (EM_STEPS if job == "EM" else 1)
            seconds = best_time(ours[job], 15, 0.4) / rows
            theirs = {peer: best_time(jobs[job], 15, 0.4) / rows for peer, jobs in peers.items()}
            report(f"{states} states, {job}, a row", seconds, theirs)


def whole_fits() -> None:
    data = pd.read_csv(REFERENCE_DATA / "co2_simulated.csv")
    wave = sj.Transitions("sin(2 * pi * hour / 24) + cos(2 * pi * hour / 24)")
    model = sj.Model(5, sj.Normal("log(co2 - 350)", ar=1), wave)
    hmmtmb = HMMTMB_ITERATIONS * hmmlearn_iteration()
    for starts, seed in product((None, 1), range(3)):
        job = partial(model.fit, data, starts=starts, seed=seed)
        seconds, fit = best_time(job, 2), job()
        note = f"log-likelihood {fit.log_likelihood - fit.log_jacobian:.2f}"
        report(f"Madsen's model, starts={starts}, seed={seed}", seconds, {"hmmTMB": hmmtmb}, note)


def main() -> None:
    recursions()
    if has_reference_data():
        whole_fits()
