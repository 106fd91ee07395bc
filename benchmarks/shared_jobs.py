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
from benchmarks.examples import example
from benchmarks.peers.dynamax import dynamax_jobs
from benchmarks.peers.hmmlearn import hmmlearn_jobs
from benchmarks.timing import SHAPES, STATES, Jobs, Shape, best_time, show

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


def our_jobs(hmm: sj.HMM, model: sj.Model, data: pd.DataFrame, shape: Shape, steps: int) -> Jobs:
    return {
        "score": lambda: hmm.score(data),
        "filtered": lambda: hmm.filtered(data),
        "smoothed": lambda: hmm.smoothed(data),
        "decode": lambda: hmm.decode(data),
        "EM": lambda: model.fit(data, start=hmm, method="em", max_iterations=steps, tolerance=0),
        "simulate": lambda: hmm.simulate(shape.length, shape.sequences),
    }


def ratios(family: str, shape: Shape, states: int) -> dict[str, float]:
    """The best peer's time over ours, for each job."""
    model, hmm = example(states, family, shape.sequences > 1)
    data = hmm.simulate(shape.length, shape.sequences, seed=0)
    steps = 10 if shape.rows < 10**6 else 3
    ours = our_jobs(hmm, model, data, shape, steps)
    if shape.rows < 50 * states:
        del ours["EM"]  # too few rows for a sound fit
    # hmmlearn's time is proportional to the rows and the sequences, so a hundredth of either stands for all.
    part = 100 if shape.sequences > 1 or shape.rows > 10**6 else 1
    some, sequences = data[: shape.rows // part], max(shape.sequences // part, 1)
    peers = [
        (hmmlearn_jobs(hmm, some, sequences, steps), part, some),
        (dynamax_jobs(hmm, data, shape.sequences, steps), 1, data),
    ]
    for jobs, _, own in peers:
        if jobs:
            np.testing.assert_allclose(np.sum(jobs["score"]()), hmm.score(own), 1e-8)
    time = partial(best_time, repeats=20, budget=0.1, long=0.3)
    return {
        job: min(time(jobs[job]) * k for jobs, k, _ in peers if job in jobs) / time(run)
        for job, run in ours.items()
        if any(job in jobs for jobs, _, _ in peers)
    }


def recursions(shape: Shape, families: list[str]) -> pd.DataFrame:
    cases = product(families, STATES)
    return pd.DataFrame({"family": family, "states": m, **ratios(family, shape, m)} for family, m in cases)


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


def whole_fits() -> pd.DataFrame:
    """One start each, on 20,000 rows. The excess is our log-likelihood less the peer's."""
    cases = [(statsmodels, "Normal", 2)]
    if shutil.which("Rscript"):
        cases += [
            (depmix, "Normal", 2),
            (depmix, "Normal", 5),
            (depmix, "Poisson", 2),
            (depmix, "Categorical", 2),
        ]
    rows = []
    for peer, family, states in cases:
        model, hmm = example(states, family)
        model = sj.Model(states, sj.Normal("y")) if peer is statsmodels else model
        data = hmm.simulate(20_000, seed=0)
        seconds, log_likelihood = peer(data, states, family)
        rows.append(
            {"peer": peer.__name__, "family": family, "states": states, "peer seconds": seconds}
            | {"ratio, one start": seconds / best_time(partial(model.fit, data, starts=1), 3)}
            | {"ratio, default fit": seconds / best_time(partial(model.fit, data), 2)}
            | {"excess": model.fit(data).log_likelihood - log_likelihood}
        )
    return pd.DataFrame(rows)


def main(*names: str) -> None:
    """Names pick among the shapes and fits, and among the families."""
    families = [family for family in SHARED if family in names] or list(SHARED)
    parts = set(names) - set(SHARED)
    for shape in SHAPES:
        if not parts or shape.name in parts:
            show(f"{shape.name}: the best peer's time over ours", recursions(shape, families))
    if not parts or "fits" in parts:
        show("Whole fits", whole_fits())
