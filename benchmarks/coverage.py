"""How often the 95% intervals of `summary().parameters` hold the truth, on simulated data near a boundary."""

from time import process_time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import sojourn as sj
from benchmarks.timing import show

REPLICATIONS = 200
STICKY = [[0.9, 0.1], [0.1, 0.9]]


class Setting(NamedTuple):
    model: sj.Model
    truth: dict[str, Any]
    steps: int
    entries: tuple[str, ...]  # those near the boundary
    sequences: int = 1


_COUNTS = sj.Model(2, sj.NegativeBinomial("y"))
_ZEROS = sj.Model(2, sj.Poisson("y", zero_inflated=True))
_LABELS = sj.Model(2, sj.Categorical("y", levels=[0, 1, 2]))
_BOTH = ("y.dispersion[0]", "y.dispersion[1]")
SETTINGS = {
    "dispersion": Setting(_COUNTS, {"y.rate": [2, 10], "y.dispersion": 0.05}, 400, _BOTH),
    "dispersion-2": Setting(_COUNTS, {"y.rate": [1, 6], "y.dispersion": 0.05}, 200, _BOTH),
    "zero": Setting(_ZEROS, {"y.rate": [1.5, 8], "y.zero": [0.05, 0.02]}, 400, ("y.zero[0]", "y.zero[1]")),
    "zero-2": Setting(_ZEROS, {"y.rate": [1, 5], "y.zero": 0.05}, 250, ("y.zero[0]", "y.zero[1]")),
    "category": Setting(
        _LABELS,
        {"transitions": [[0.9, 0.1], [0.2, 0.8]], "y.probs": [[0.8, 0.18, 0.02], [0.1, 0.2, 0.7]]},
        400,
        ("y.probs[0, 2]",),
    ),
    "category-2": Setting(
        _LABELS,
        {"transitions": [[0.85, 0.15], [0.15, 0.85]], "y.probs": [[0.7, 0.28, 0.02], [0.1, 0.3, 0.6]]},
        500,
        ("y.probs[0, 2]",),
    ),
    "category-3": Setting(
        _LABELS, {"y.probs": [[0.7, 0.28, 0.02], [0.02, 0.38, 0.6]]}, 200, ("y.probs[0, 2]", "y.probs[1, 0]")
    ),
    "moves": Setting(
        sj.Model(3, sj.Normal("y")),
        {
            "transitions": [[0.9, 0.09, 0.01], [0.05, 0.9, 0.05], [0.02, 0.08, 0.9]],
            "y.mean": [0, 2, 4],
            "y.sd": 1,
        },
        500,
        ("transitions[0, 2]", "transitions[2, 0]"),
    ),
    "moves-2": Setting(
        sj.Model(3, sj.Normal("y")),
        {
            "transitions": [[0.8, 0.18, 0.02], [0.1, 0.8, 0.1], [0.03, 0.17, 0.8]],
            "y.mean": [0, 6, 12],
            "y.sd": 1,
        },
        400,
        ("transitions[0, 2]", "transitions[2, 0]"),
    ),
    "moves-3": Setting(
        sj.Model(2, sj.Poisson("y")),
        {"transitions": [[0.98, 0.02], [0.1, 0.9]], "y.rate": [2, 5]},
        200,
        ("transitions[0, 1]",),
    ),
    "group-sd": Setting(
        sj.Model(1, sj.Normal("y", mean="(1 | id)"), sequence="id"),
        {"transitions": [[1]], "y.mean": 0, "y.sd": 1, "y.mean:sd(id)": 0.15},
        20,
        ("y.mean:sd(id)[0]",),
        sequences=12,
    ),
}


def coverage(name: str, replications: int = REPLICATIONS) -> pd.DataFrame:
    """A row for each entry near the boundary, and one for the least covered of the others."""
    model, values, steps, entries, sequences = SETTINGS[name]
    truth = model.given({"transitions": STICKY} | values)
    true = pd.Series(_by_entry(truth))
    tables, fitting, summing = [], 0.0, 0.0
    for seed in range(replications):
        data, begun = truth.simulate(steps, sequences, seed=seed), process_time()
        fit, fitted = model.fit(data), process_time()
        table = fit.summary().parameters
        fitting, summing = fitting + fitted - begun, summing + process_time() - fitted
        held = true[table.index].between(table.lower, table.upper)
        tables.append(pd.DataFrame({"coverage": held, "on_edge": table.boundary}))
    shares = pd.concat(tables).groupby(level=0).mean()
    shares = shares.loc[[*entries, shares.coverage.drop(list(entries)).idxmin()]]
    costs = {"fit_ms": 1e3 * fitting / replications, "summary_ms": 1e3 * summing / replications}
    return shares.assign(true=true, **costs).reset_index(names="entry")


def _by_entry(hmm: sj.HMM) -> dict[str, float]:
    return {
        f"{key}[{', '.join(map(str, place))}]": value
        for key, values in hmm.parameters.items()
        for place, value in np.ndenumerate(values)
    }


def cost() -> pd.DataFrame:
    """Of `summary()` beyond the standard errors, for Normal states on a ring that seldom make any other move."""
    rows = []
    for states, steps in ((5, 2000), (5, 200_000), (20, 20_000)):
        model, stay = sj.Model(states, sj.Normal("y")), np.eye(states)
        moves = 0.899 * stay + 0.07 * np.roll(stay, 1, 1) + 0.03 * np.roll(stay, -1, 1) + 0.001 / states
        truth = model.given({"transitions": moves, "y.mean": 3 * np.arange(states), "y.sd": 1})
        fit = model.fit(truth.simulate(steps, seed=0), start=truth)
        _, begun = fit.standard_errors, process_time()
        table = fit.summary().parameters
        sizes = {"states": states, "steps": steps, "seconds": process_time() - begun}
        rows.append(sizes | {name: np.sum(table.get(name, 0)) for name in ("boundary", "approximate")})
    return pd.DataFrame(rows)


def main(*names: str) -> None:
    for name in names or [*SETTINGS, "cost"]:
        show(name, cost() if name == "cost" else coverage(name))
