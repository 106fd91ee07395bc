"""`sojourn.algorithms` beside dynamax's jitted recursions, and small queries beside hmmlearn's."""

from collections.abc import Callable
from functools import partial
from itertools import product
from timeit import Timer

import numpy as np
from scipy import stats

from benchmarks.examples import example
from benchmarks.peers.hmmlearn import hmmlearn_jobs
from benchmarks.timing import STATES, Jobs, report
from sojourn import algorithms

LENGTHS = (20, 100, 1000, 20_000, 1_000_000)
KINDS = {"restless", "varying", "batch"}
_LEAST_TIMED = 0.001  # seconds of calls between two readings of the clock


def side_by_side(name: str, ours: Callable[[], object], peer: str, theirs: Callable[[], object]) -> None:
    """The two take turns, so that a busy host slows both."""
    timers = Timer(ours), Timer(theirs)
    once = [min(timer.repeat(2, 1)) for timer in timers]
    calls = [int(_LEAST_TIMED / seconds) + 1 for seconds in once]
    turns = int(np.clip(0.2 / sum(once), 3, 40))
    times = [[timer.timeit(n) / n for timer, n in zip(timers, calls, strict=True)] for _ in range(turns)]
    best, other = np.min(times, axis=0)
    report(name, best, {peer: other})


def our_jobs(*arrays: np.ndarray) -> Jobs:
    jobs = {
        name: partial(getattr(algorithms, name), *arrays) for name in algorithms.__all__ if name.islower()
    }
    return jobs | {"sample_paths": partial(jobs["sample_paths"], seed=np.random.default_rng(0))}


def recursions(states: int, steps: int, kind: str = "") -> None:
    """Of a sticky chain, or of a "restless" or "varying" one; a "batch" has 100 sequences."""
    from benchmarks.peers.dynamax import dynamax_algorithms

    hmm = example(states)[1]
    values, y = hmm.parameters, hmm.simulate(steps, 100 if kind == "batch" else 1, seed=0).y.to_numpy()
    transitions = np.array(values["transitions"])
    if kind == "restless":
        transitions, y = (
            np.random.default_rng(0).dirichlet([1] * states, states),
            np.random.default_rng(1).permutation(y),
        )
    if kind == "varying":
        transitions = 0.9 * transitions + 0.1 * np.random.default_rng(0).dirichlet(
            [1] * states, (steps - 1, states)
        )
    series = stats.norm.logpdf(y[:, None], values["y.mean"], values["y.sd"])
    arrays = (
        np.array(values["initial"]),
        transitions,
        series.reshape(100, steps, -1) if kind == "batch" else series,
    )
    ours, theirs = our_jobs(*arrays), dynamax_algorithms(*arrays)
    np.testing.assert_allclose(ours["forward"]().log_likelihood, theirs["forward"]()[0], 1e-9)
    np.testing.assert_allclose(
        ours["forward_backward"]().smoothed, theirs["forward_backward"]()[1], atol=1e-7
    )
    np.testing.assert_array_equal(ours["viterbi"](), theirs["viterbi"]())
    for name, job in ours.items():
        side_by_side(f"{name}, {states} states, {steps:,} rows {kind}", job, "dynamax", theirs[name])


def small_queries() -> None:
    """From a frame of 100 rows, with all checks, where hmmlearn is given a bare array."""
    families = "Normal", "Poisson", "Categorical", "Bernoulli", "Binomial", "MultivariateNormal", "Mixture"
    for family, states in product(families, (2, 5)):
        hmm = example(states, family)[1]
        data = hmm.simulate(100, seed=0)
        data = data.astype({"y": int}) if family == "Categorical" else data  # as a file would give them
        theirs = hmmlearn_jobs(family, hmm, data)
        np.testing.assert_allclose(hmm.score(data), theirs["score"](), 1e-9)
        for job in ("score", "smoothed", "decode"):
            side_by_side(
                f"{job}, {family}, {states} states", partial(getattr(hmm, job), data), "hmmlearn", theirs[job]
            )


def main(*names: str) -> None:
    """Names pick among "queries", "plain" and the `KINDS`, and numbers are counts of states."""
    parts = {name for name in names if not name.isdecimal()} or {"queries", "plain", *KINDS}
    if "queries" in parts:
        small_queries()
    for states in [int(name) for name in names if name.isdecimal()] or STATES:
        for steps in LENGTHS if "plain" in parts else ():
            recursions(states, steps)
        for kind, steps in product(sorted(parts & KINDS), (20, 1000)):
            recursions(states, steps, kind)
