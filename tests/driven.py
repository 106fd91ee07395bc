"""Models whose forecasts, trackers and simulations are tested alike, and data for them."""

import numpy as np
import pandas as pd

import sojourn as sj

STICKY = [[0.9, 0.1], [0.2, 0.8]]
DAILY = "cyclic(time, period='1D', df=4)"
SHOES = sj.Model(2, sj.Categorical("sales", levels=["low", "medium", "high"]), initial=[0.3, 0.7]).given(
    {"transitions": [[0.8, 0.2], [0.1, 0.9]], "sales.probs": [[0.6, 0.35, 0.05], [0.06, 0.3, 0.64]]}
)
SECOND_ORDER = [[[0.9, 0.1], [0.6, 0.4]], [[0.3, 0.7], [0.05, 0.95]]]


def normal(emission=None, transitions=None, values=None, **options):
    """Two states with means 0 and 2 on the column y."""
    given = {"transitions": STICKY, "y.mean": [0, 2], "y.sd": [1, 0.6]} | (values or {})
    return sj.Model(2, emission or sj.Normal("y"), transitions, **options).given(given)


def daily(emission=None, values=None, **options):
    wave = {f"transitions.stay:{DAILY}": [[2, -1, -2, 1], [-2, 0, 2, 1]]}
    options = {"time": "time", "step": "1h"} | options
    return normal(emission, sj.Transitions(stay=DAILY), wave | (values or {}), **options)


def steered(emission=None, values=None, term="lag(y)", **options):
    slopes = {f"transitions:{term}": [[0, 0.9], [-0.7, 0]]}
    return normal(emission, sj.Transitions(term), slopes | (values or {}), **options)


def covariates(length, seed=0):
    rng = np.random.default_rng(seed)
    columns = {"x": rng.normal(size=length), "kind": rng.choice(["a", "b", "c"], length)}
    return pd.DataFrame(columns | {"n": rng.integers(0, 20, length)})


_AR = {"y.ar": [0.8, 0.5]}
_KIND = "factor(kind, levels=['a', 'b', 'c'])"
MODELS = {
    "plain": normal(),
    "shoes": SHOES,
    "ar2": normal(sj.Normal("y", ar=2), values={"y.ar": [[0.5, 0.3], [0.9, -0.4]]}),
    "daily-ar": daily(sj.Normal("log(y - 350)", ar=1), _AR, timezone="Europe/Berlin"),
    "hour": normal(
        None,
        sj.Transitions(stay="cyclic(hour, period=24, df=2)"),
        {"transitions.stay:cyclic(hour, period=24, df=2)": [[2, -1], [-2, 1]]},
    ),
    "covariates": normal(
        sj.Normal("y", mean=_KIND, sd="lag(x)"),
        sj.Transitions("x"),
        {
            "transitions:x": [[0, 1], [-1, 0]],
            f"y.mean:{_KIND}": [[1, -1], [0.5, 0]],
            "y.sd:lag(x)": [0.2, -0.3],
        },
    ),
    "steered": steered(),
    "steered-ar": steered(sj.Normal("y", ar=1), _AR, "tanh(lag(y, 2))"),
    "second-order": normal(None, sj.Transitions(order=2), {"transitions": SECOND_ORDER}),
    "second-order-steered": normal(
        None,
        sj.Transitions("lag(y)", order=2),
        {"transitions": SECOND_ORDER, "transitions:lag(y)": [[[0, 0.5], [-0.5, 0]], [[0, 1], [-1, 0]]]},
        initial="uniform",
    ),
    "shifted": normal(sj.Normal("y", mean="sin(lag(y))"), values={"y.mean:sin(lag(y))": [1.5, -1]}),
    "volatile": normal(
        sj.Normal("y", ar=1, sd="tanh(lag(y))"), values=_AR | {"y.sd:tanh(lag(y))": [0.7, -0.5]}
    ),
    "censored-ar": normal(sj.Normal("y", ar=1, censored_below=0, censored_above=5), values=_AR),
    "counts": sj.Model(2, sj.Poisson("y", rate="log1p(lag(y))", zero_inflated=True)).given(
        {"transitions": STICKY, "y.rate": [1, 4], "y.rate:log1p(lag(y))": [0.6, 0.3], "y.zero": [0.3, 0.1]}
    ),
    "student": normal(sj.StudentT("y", ar=1), values=_AR | {"y.df": [4, 9]}),
    "mixture": normal(
        sj.Mixture(sj.Normal("y", mean="tanh(lag(y))")),
        values={
            "y.mean": [[-1, 1], [2, 5]],
            "y.sd": 0.5,
            "y.weights": [0.3, 0.7],
            "y.mean:tanh(lag(y))": [[1, -1], [0, 2]],
        },
    ),
    "joint": sj.Model(2, sj.MultivariateNormal(["y", "z"], mean="lag(z)")).given(
        {
            "transitions": STICKY,
            "y,z.mean": [[0, 0], [2, 1]],
            "y,z.mean:lag(z)": [[1, 0.7], [-1, 0.3]],
            "y,z.cov": [[1, 0.5], [0.5, 1]],
        }
    ),
    "trials": sj.Model(2, sj.Binomial("y", trials="n")).given({"transitions": STICKY, "y.prob": [0.2, 0.7]}),
    "two-columns": normal(
        [sj.Normal("y", mean="lag(z)"), sj.Gamma("z", mean="tanh(lag(y))")],
        values={
            "y.mean:lag(z)": [0.5, -0.5],
            "z.mean": [1, 2],
            "z.mean:tanh(lag(y))": [0.5, -0.4],
            "z.sd": 0.7,
        },
    ),
}


def assert_mean_zero(values, batches=50):
    """By a t-test on the means of runs, as neighbours may be correlated."""
    means = np.nanmean(np.reshape(values, (batches, -1)), axis=1)
    assert abs(means.mean()) < 4.5 * means.std() / np.sqrt(batches)


def simulate(name, length, sequences=1, seed=0):
    hmm = MODELS[name]
    start = "2024-03-29" if hmm._model.spec.time else None  # the clocks go forward two days later
    return hmm.simulate(length, sequences, covariates(length), start, seed)
