"""Many columns and many states: default fits, and `summary()`.

The parts are counts, columns and summaries; and errors, which runs by name only.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy import signal

import sojourn as sj
from benchmarks.timing import best_time, report


def sticky(states: int) -> np.ndarray:
    return 0.9 * np.eye(states) + 0.1 / states


def path(states: int, rows: int, rng: np.random.Generator) -> np.ndarray:
    """Of the `sticky` chain."""
    return rng.integers(states, size=rows)[np.cumsum(rng.random(rows) < 0.1) % rows]


def table(family: str, columns: int, states: int, rows: int, seed: int = 0) -> pd.DataFrame:
    """Each column tells a little of the state, as a neuron's spikes or a word's presence do."""
    rng = np.random.default_rng(seed)
    levels = (rng.normal(size=columns) + 0.5 * rng.normal(size=(states, columns)))[path(states, rows, rng)]
    draw = {
        "Poisson": lambda: rng.poisson(np.exp(levels - 0.5)),
        "Bernoulli": lambda: rng.binomial(1, 1 / (1 + np.exp(-levels))),
        "Normal": lambda: rng.normal(levels),
    }
    return pd.DataFrame(draw[family]()).add_prefix("c")


def spikes(columns: int, rows: int, seed: int = 0) -> pd.DataFrame:
    """Counts that follow three slow signals. As in recorded data, no states are true, so there are many optima."""
    rng = np.random.default_rng(seed)
    signals = signal.lfilter([0.4], [1, -0.92], rng.normal(size=(3, rows)))
    logs = rng.normal(-0.5, 1, columns) + signals.T @ rng.normal(0, 0.25, (3, columns))
    return pd.DataFrame(rng.poisson(np.exp(logs))).add_prefix("c")


def fit(kind: str, states: int, data: pd.DataFrame) -> sj.Fit:
    if kind in ("diagonal", "full"):
        return sj.Model(states, sj.MultivariateNormal(list(data), kind)).fit(data)
    return sj.Model(states, [getattr(sj, kind)(column) for column in data]).fit(data)


def many_states() -> sj.Fit:
    model = sj.Model(64, sj.Normal("y"))
    truth = model.given({"transitions": sticky(64), "y.mean": 4 * np.arange(64), "y.sd": 1})
    return model.fit(truth.simulate(10_000, seed=0), start=truth)


def simulated_fit(kind: str, columns: int, rows: int) -> sj.Fit:
    return fit(kind, 2, table("Normal", columns, 2, rows))


LARGE = {
    "64 states": many_states,
    "300 Normal columns": partial(simulated_fit, "Normal", 300, 1000),
    "50 columns, full covariance": partial(simulated_fit, "full", 50, 2000),
    "100 columns, full covariance": partial(simulated_fit, "full", 100, 2000),
}


def printed_summary(fitted: sj.Fit, **options: bool) -> str:
    # Renaming makes a copy that has yet to work anything out.
    return repr(fitted.rename_states({}).summary(**options))


def main(*parts: str) -> None:
    parts = parts or ("counts", "columns", "summaries")
    if "counts" in parts:
        job = partial(fit, "Poisson", 8, spikes(53, 2800))
        report("fit, 53 Poisson columns, 8 states, 2,800 rows", best_time(job))
    for kind in ("Poisson", "Bernoulli", "Normal", "diagonal") if "columns" in parts else ():
        family = "Normal" if kind == "diagonal" else kind
        few, many = (best_time(partial(fit, kind, 2, table(family, n, 2, 1000))) for n in (300, 1000))
        report(f"fit, 300 columns, {kind}, 2 states, 1,000 rows", few)
        report(
            f"fit, 1,000 columns, {kind}, 2 states, 1,000 rows", many, note=f"{many / few:.1f} times as long"
        )
    for name in LARGE if "summaries" in parts else ():
        report(f"summary(), {name}", best_time(partial(printed_summary, LARGE[name]())))
    for name in list(LARGE)[:-1] if "errors" in parts else ():  # the last would take many gigabytes
        job = partial(printed_summary, LARGE[name](), standard_errors=True)
        report(f"summary(standard_errors=True), {name}", best_time(job))
