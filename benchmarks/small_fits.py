"""Default fits and warm refits of short series, beside hmmlearn.

hmmlearn makes ten starts of its own and keeps the best. Each runs until a step gains under 1e-4, which is still
rougher than ours; `python -m benchmarks small_fits 0.01` gives it its default instead. The start of the chain is free
on both sides, so that the optima can be compared.
"""

import itertools
from typing import Any

import numpy as np

import sojourn as sj
from benchmarks.peers.hmmlearn import models
from benchmarks.timing import best_time, report

_OPTIONS = {"implementation": "scaling", "n_iter": 1000, "tol": 1e-4}
_LEVELS = 6


def series(family: str, states: int, rows: int, seed: int) -> np.ndarray:
    """Simulated, from random parameters."""
    rng = np.random.default_rng([seed, states, rows])
    stay = rng.uniform(0.8, 0.97, (states, 1))
    matrix = np.where(np.eye(states, dtype=bool), stay, (1 - stay) / (states - 1))
    path = [rng.integers(states)]
    while len(path) < rows:
        path.append(rng.choice(states, p=matrix[path[-1]]))
    levels = np.cumsum(rng.uniform(1.5, 3.5, states))
    if family == "Normal":
        return rng.normal(levels[path], rng.uniform(0.6, 1.3, states)[path])
    if family == "Poisson":
        return rng.poisson(levels[path] ** 2 / 4)
    probs = rng.dirichlet(np.full(_LEVELS, 0.4), states)
    return np.unique([rng.choice(_LEVELS, p=probs[state]) for state in path], return_inverse=True)[1]


def peer(family: str, states: int, **options: Any) -> Any:
    kind = {"Normal": models.GaussianHMM, "Poisson": models.PoissonHMM, "Categorical": models.CategoricalHMM}
    return kind[family](states, **_OPTIONS, **options)


def ten_starts(family: str, states: int, y: np.ndarray) -> Any:
    fits = []
    for seed in range(10):
        try:
            fitted = peer(family, states, random_state=seed).fit(y[:, None])
            fits.append((fitted.score(y[:, None]), fitted))
        except ValueError:  # a state was emptied
            continue
    return max(fits, key=lambda pair: pair[0])[1]


def _refit(family: str, earlier: Any, y: np.ndarray) -> None:
    again = peer(family, earlier.n_components, init_params="")
    for name in ("startprob_", "transmat_", "means_", "lambdas_", "emissionprob_"):
        if hasattr(earlier, name):
            setattr(again, name, getattr(earlier, name).copy())
    if family == "Normal":
        again.covars_ = earlier.covars_[:, 0]
    again.fit(y[:, None])


def _compare(family: str, states: int, rows: int, seed: int) -> tuple[float, float]:
    """The ratios of a default fit, and of a refit after a tenth more rows have come."""
    longer = series(family, states, rows + rows // 10, seed)
    y, name = longer[:rows], f"{family}, {states} states, {rows} rows"
    model = sj.Model(states, getattr(sj, family)("y"), initial="free")
    fit, theirs = model.fit(y), ten_starts(family, states, y)
    ours = best_time(lambda: model.fit(y), repeats=3, budget=0.2)
    other = best_time(lambda: ten_starts(family, states, y), repeats=3, budget=0.2, long=0.2)
    lead = fit.log_likelihood - theirs.score(y[:, None])
    spiked = family == "Normal" and theirs.predict_proba(y[:, None]).sum(axis=0).min() < 10
    note = f"log-likelihood {lead:+.2f}" + " (the peer has a state of under 10 rows)" * bool(spiked)
    report(name, ours, {"hmmlearn": other}, note)
    if family == "Categorical" and longer.max() > y.max():
        return other / ours, np.nan
    warm = best_time(lambda: model.fit(longer, start=fit), repeats=3)
    other_warm = best_time(lambda: _refit(family, theirs, longer), repeats=3)
    report("  warm refit", warm, {"hmmlearn": other_warm})
    return other / ours, other_warm / warm


def main(tolerance: str = "1e-4", seed: str = "0", *families: str) -> None:
    _OPTIONS["tol"] = float(tolerance)
    for family in families or ("Normal", "Poisson", "Categorical"):
        cases = itertools.product((2, 3, 4, 5), (100, 300, 1000))
        ratios = np.array([_compare(family, states, rows, int(seed)) for states, rows in cases])
        for job, own in zip(("default fit", "warm refit"), ratios.T, strict=True):
            low, middle, high = np.nanquantile(own, [0, 0.5, 1])
            print(f"{family}, {job}: {low:.2g} to {high:.2g} times as fast, with a median of {middle:.2g}\n")
