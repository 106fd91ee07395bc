"""Every job that a peer also does, over families, sizes, numbers of sequences and numbers of states."""

import shutil
import subprocess
import tempfile
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import sojourn as sj
from benchmarks.examples import example, our_jobs
from benchmarks.peers.dynamax import dynamax_jobs
from benchmarks.peers.hmmlearn import hmmlearn_jobs
from benchmarks.timing import SHAPES, STATES, Shape, best_time, report

SHARED = (
    "Normal",
    "Poisson",
    "Categorical",
    "Bernoulli",
    "Binomial",
    "Gamma",
    "MultivariateNormal",
    "Mixture",
)
DEPMIX = """
data <- read.csv(commandArgs(TRUE)[1]); states <- as.integer(commandArgs(TRUE)[2])
suppressMessages(library(depmixS4)); set.seed(1)
family <- switch(commandArgs(TRUE)[3], Normal = gaussian(), Poisson = poisson(), multinomial("identity"))
if (commandArgs(TRUE)[3] == "Categorical") data$y <- factor(data$y)
seconds <- system.time(capture.output(
    result <- fit(depmix(y ~ 1, data = data, nstates = states, family = family), verbose = FALSE)))[3]
cat(seconds, format(logLik(result)[1], digits = 12))
"""


def recursions(family: str, shape: Shape, states: int) -> None:
    model, hmm = example(states, family, shape.sequences > 1)
    data = hmm.simulate(shape.length, shape.sequences, seed=0)
    steps = 10 if shape.rows < 10**6 else 3
    ours = our_jobs(hmm, model, data, shape, steps)
    if shape.rows < 50 * states:
        del ours["EM"]  # too few rows for a sound fit
    # hmmlearn's time is proportional to the rows and the sequences, so a hundredth of either stands for all.
    part = 100 if shape.sequences > 1 or shape.rows > 10**6 else 1
    some, sequences = data[: shape.rows // part], max(shape.sequences // part, 1)
    peers = {
        "hmmlearn": (hmmlearn_jobs(family, hmm, some, sequences, steps), part, some),
        "dynamax": (dynamax_jobs(family, hmm, data, shape.sequences, steps), 1, data),
    }
    for jobs, _, own in peers.values():
        if jobs:
            np.testing.assert_allclose(np.sum(jobs["score"]()), hmm.score(own), 1e-8)
    time = partial(best_time, repeats=20, budget=0.1, long=0.3)
    for job, run in ours.items():
        if theirs := {peer: time(jobs[job]) * k for peer, (jobs, k, _) in peers.items() if job in jobs}:
            report(f"{shape.name}, {family}, {states} states, {job}", time(run), theirs)


def depmix(data: pd.DataFrame, states: int, family: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        data[["y"]].to_csv(Path(folder, "data.csv"), index=False)
        Path(folder, "fit.R").write_text(DEPMIX)
        command = ["Rscript", "fit.R", "data.csv", str(states), family]
        seconds, log_likelihood = map(float, subprocess.check_output(command, cwd=folder).split())
    return seconds, log_likelihood


def statsmodels(data: pd.DataFrame, states: int, family: str) -> tuple[float, float]:
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    results = []
    with warnings.catch_warnings(action="ignore"):
        peer = MarkovRegression(data.y, states, switching_variance=True)
        seconds = best_time(lambda: results.append(peer.fit(cov_type="none")), 1)
    return seconds, results[-1].llf


def whole_fits() -> None:
    """One start each, on 20,000 rows. The excess is our log-likelihood less the peer's."""
    cases = [(statsmodels, "Normal", 2)]
    if shutil.which("Rscript"):
        cases += [
            (depmix, "Normal", 2),
            (depmix, "Normal", 5),
            (depmix, "Poisson", 2),
            (depmix, "Categorical", 2),
        ]
    else:
        print("Skipped: depmixS4, which needs R")
    for peer, family, states in cases:
        model, hmm = example(states, family)
        model = sj.Model(states, sj.Normal("y")) if peer is statsmodels else model
        data = hmm.simulate(20_000, seed=0)
        seconds, log_likelihood = peer(data, states, family)
        name, theirs = f"{family}, {states} states, beside {peer.__name__}", {peer.__name__: seconds}
        note = f"excess {model.fit(data).log_likelihood - log_likelihood:.2f}"
        report(f"{name}, one start", best_time(partial(model.fit, data, starts=1), 3), theirs)
        report(f"{name}, default fit", best_time(partial(model.fit, data), 2), theirs, note)


def main(*names: str) -> None:
    """Names pick among the shapes and "fits", and among the families.

    The numbers of states take turns, so that each family and each shape meets every one. "all" crosses them fully.
    """
    families = set(names) & set(SHARED) or set(SHARED)
    parts = set(names) - {*SHARED, "all"}
    for (row, shape), (column, family) in product(enumerate(SHAPES), enumerate(SHARED)):
        if family in families and (not parts or shape.name in parts):
            for states in STATES if "all" in names else [STATES[(row + column) % len(STATES)]]:
                recursions(family, shape, states)
    if not parts or "fits" in parts:
        whole_fits()
