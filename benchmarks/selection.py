"""How often `select` finds the true number of states, beside AIC and BIC, and what its test costs."""

from time import process_time

import pandas as pd

import sojourn as sj
from benchmarks.timing import show

TWO = [[0.95, 0.05], [0.1, 0.9]]
THREE = [[0.9, 0.05, 0.05], [0.05, 0.9, 0.05], [0.05, 0.05, 0.9]]
MODERATE = {
    "transitions": [[0.8, 0.1, 0.1], [0.05, 0.8, 0.15], [0, 0.1, 0.9]],
    "y.probs": [[0.56, 0.11, 0.11, 0.11, 0.11], [0.1, 0.36, 0.36, 0.09, 0.09], [0.09, 0.1, 0.09, 0.36, 0.36]],
}
# The family, its values, the true start and the number of steps.
TRUTHS = {
    "Normal": (sj.Normal("y"), {"transitions": TWO, "y.mean": [0, 3], "y.sd": [1, 0.5]}, None, 2000),
    "Gamma": (sj.Gamma("y"), {"transitions": TWO, "y.mean": [1, 6], "y.sd": [0.6, 2]}, None, 1000),
    "Poisson": (sj.Poisson("y"), {"transitions": THREE, "y.rate": [1, 7, 20]}, None, 1000),
    "Boverhof": (sj.Categorical("y", levels=[1, 2, 3, 4, 5]), MODERATE, [0.33, 0.33, 0.34], 1800),
}
DATA_SETS = 40


def main(*names: str) -> None:
    rows = []
    for name in names or TRUTHS:
        family, values, initial, length = TRUTHS[name]
        states = len(values["transitions"])
        truth, model = sj.Model(states, family, initial=initial).given(values), sj.Model(states, family)
        model.select(truth.simulate(100, seed=0), range(1, 5), starts=1)  # compiles
        for seed in range(DATA_SETS):
            data, begun = truth.simulate(length, seed=seed), process_time()
            ranking = model.select(data, range(1, 5))
            seconds, table = process_time() - begun, ranking.table
            right = {c: table.states[table[c].idxmin()] == states for c in ("aic", "bic", "icl")}
            rows.append(
                {"truth": name, "default": len(ranking.best.states) == states, **right, "seconds": seconds}
            )
            if seed < DATA_SETS // 4:
                begun = process_time()
                model.select(data, range(1, 5), criterion="bic")
                rows[-1]["over no test"] = seconds / (process_time() - begun)
    table = pd.DataFrame(rows).groupby("truth", sort=False)
    shown = table.mean().assign(longest=table.seconds.max()).reset_index()
    show(
        f"Share of {DATA_SETS} data sets with the true number among 1 to 4 states, and CPU seconds for one",
        shown,
    )
