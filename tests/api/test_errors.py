"""Bad input gets one message that names the cause."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from tests.samples import blocks

TWO = sj.Model(2, sj.Normal("y"))
VALUES = {"transitions": [[0.9, 0.1], [0.2, 0.8]], "y.mean": [0, 3], "y.sd": [1, 1]}


def spoiled(value):
    return pd.DataFrame({"y": np.arange(1.0, 51)}).mask(pd.DataFrame({"y": np.arange(50) == 17}), value)


CASES = {
    "unknown column": (lambda: TWO.fit({"yy": blocks(), "time": blocks()}), r"'y'.*Did you mean 'yy'"),
    "log": (lambda: sj.Model(2, sj.Normal("log(y)")).fit(spoiled(0)), r"log\(y\).*row 17.*y is 0.*shift"),
    "negative count": (
        lambda: sj.Model(2, sj.Poisson("y")).fit(spoiled(-1)),
        r"'y' is -1 in row 17.*Correct",
    ),
    "fractional count": (lambda: sj.Model(2, sj.Poisson("y")).fit(spoiled(0.5)), r"row 17.*whole number"),
    "infinity": (lambda: TWO.fit(spoiled(np.inf)), r"'y'.*row 17"),
    "constant": (lambda: TWO.fit(np.full(50, 2.5)), r"'y' is constant"),
    "all missing": (lambda: TWO.fit(np.full(50, np.nan)), r"'y'.*missing"),
    "too few": (lambda: TWO.fit(blocks()[:5]), r"6 parameters.*5 observations"),
    "mostly tied": (lambda: TWO.fit(np.r_[np.zeros(80), blocks()[:20]]), r"state \d collapsed.*y = 0"),
    "row sum": (lambda: TWO.given(VALUES | {"transitions": [[0.9, 0.1], [0.2, 0.7]]}), r"Row 1.*0.9, not 1"),
    "negative sd": (lambda: TWO.given(VALUES | {"y.sd": [1, -1]}), r"'y.sd' must be positive"),
    "shape": (lambda: TWO.given(VALUES | {"y.mean": [1, 2, 3]}), r"shape \(2,\)"),
    "unknown key": (lambda: TWO.given(VALUES | {"y.means": 1}), r"Did you mean 'y.mean'"),
    "missing key": (lambda: TWO.given({"transitions": VALUES["transitions"]}), r"'y.mean'.*missing"),
    "unshared": (lambda: sj.Model(2, sj.Normal("y", shared="mean")).given(VALUES), r"'y.mean'.*shares"),
    "forbidden": (
        lambda: sj.Model(2, sj.Normal("y"), sj.Transitions(forbid=[(1, 0)]), "uniform").given(VALUES),
        r"fixes 'transitions' at 0",
    ),
    "ignored initial": (lambda: TWO.given(VALUES | {"initial": [0.5, 0.5]}), r"stationary"),
    "absorbing": (
        lambda: sj.Model(2, sj.Normal("y"), sj.Transitions(forbid=[(1, 0)]), "stationary"),
        r'absorbing.*"free"',
    ),
    "disconnected": (lambda: TWO.given(VALUES | {"transitions": np.eye(2)}), r"never meet"),
    "misspelt initial": (lambda: sj.Model(2, sj.Normal("y"), initial="stationery"), r"'stationary'"),
    "own response": (lambda: sj.Model(2, sj.Normal("y"), sj.Transitions("y")), r"lag\(y\)"),
    "many states": (lambda: sj.Model(10**6, sj.Normal("y")), r"limit is 64"),
    "sample": (lambda: TWO.sample(100), r"simulate"),
}


@pytest.mark.parametrize("name", CASES)
def test_the_message_names_the_cause(name):
    call, message = CASES[name]
    with pytest.raises(sj.SojournError, match=message):
        call()


@pytest.mark.parametrize("level", ["95%", None, 95])
def test_a_summary_refuses_a_level_that_is_no_probability(level):
    model = sj.Model(2, sj.Normal("y"))
    truth = model.given({"transitions": [[0.9, 0.1], [0.1, 0.9]], "y.mean": [0, 4], "y.sd": 1})
    with pytest.raises(sj.SojournError, match="level must lie between 0 and 1"):
        model.fit(truth.simulate(100, seed=0), starts=1).summary(level)
