"""Small fits and posteriors of many forms, made once for the tests of plots, effects and reports."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import sojourn as sj

DAY = "cyclic(time, period='1D', df=4)"
BEDROOM = Path(__file__).parents[1] / "examples" / "co2.toml"
STICKY = [[0.9, 0.1], [0.2, 0.8]]
# Text that HTML, matplotlib's mathematics and its legends would each mistake.
COLUMN, LEVELS, NAMES = (
    "<i>cost</i> $a^$",
    ["$\\oops$", "<script>alert(1)</script>"],
    ["_low $x_$", "a & <b>"],
)


def _co2():
    data = sj.load(BEDROOM).simulate(10 * 288, start="2024-03-26 00:00+00:00", seed=1)
    model = sj.Model(
        3, sj.Normal("log(co2 - 350)", ar=1), sj.Transitions(stay=DAY), time="time", timezone="Europe/Berlin"
    )
    return model, data.drop(index=range(500, 900))


def _simulated(model, values, length=400, sequences=1, **options):
    hmm = model.given({"transitions": STICKY} | values)
    return model, hmm.simulate(length, sequences, seed=1, **options)


def _counts():
    return _simulated(sj.Model(2, sj.Poisson("n")), {"n.rate": [2, 9]})


def _text():
    model = sj.Model(NAMES, sj.Categorical(f"`{COLUMN}`", levels=LEVELS))
    return _simulated(model, {f"{COLUMN}.probs": [[0.95, 0.05], [0.1, 0.9]]}, 700)


def _regression():
    rng = np.random.default_rng(0)
    covariates = {"x": rng.uniform(10, 20, 600), "shift": rng.choice(["day", "night"], 600)}
    model = sj.Model(2, sj.Normal("y", mean="x + factor(shift, levels=['day', 'night'])"))
    values = {"y.mean": [0, 6], "y.mean:x": [0.1, 0.2], "y.sd": 1}
    values["y.mean:factor(shift, levels=['day', 'night'])"] = [0.5, -0.5]
    return _simulated(model, values, 600, covariates=covariates)


def _animals():
    families = [sj.Gamma("step", zero_inflated=True), sj.VonMises("angle")]
    values = {"step.mean": [0.4, 3], "step.sd": [0.3, 2], "step.zero": [0.1, 0.01], "angle.mean": [3.1, 0]}
    values |= {"angle.concentration": [1, 3], "transitions:water": [[0, -1], [1, 0]]}
    model = sj.Model(2, families, sj.Transitions("water"), sequence="id")
    return _simulated(model, values, 200, 3, covariates={"water": np.linspace(-1, 1, 200)})


def _second_order():
    model = sj.Model(2, sj.MultivariateNormal(["a", "b", "c"]), sj.Transitions(order=2))
    moves = [[[0.9, 0.1], [0.5, 0.5]], [[0.6, 0.4], [0.1, 0.9]]]
    values = {"transitions": moves, "a,b,c.mean": [[0, 0, 0], [3, 2, 4]], "a,b,c.cov": np.eye(3) + 0.3}
    model, data = _simulated(model, values)
    return model, data.assign(b=data.b.mask(data.index % 7 == 0))


def _subjects():
    model = sj.Model(2, sj.Normal("y", mean="(1 | id)"), sj.Transitions("(1 | id)"), sequence="id")
    values = {"y.mean": [0, 5], "y.sd": 1, "y.mean:sd(id)": 0.5, "transitions:sd(id)": 0.5}
    return _simulated(model, values, 120, 12)


def _one_state():
    return sj.Model(1, sj.Normal("y")), pd.DataFrame({"y": np.random.default_rng(0).normal(size=30)})


CASES = {
    maker.__name__[1:]: cache(maker)
    for maker in (_co2, _counts, _text, _regression, _animals, _second_order, _subjects, _one_state)
}


def data(name):
    return CASES[name]()[1]


@cache
def fit(name):
    return CASES[name]()[0].fit(data(name), starts=3)


@cache
def posterior(name):
    return CASES[name]()[0].sample(data(name), draws=500, burn_in=200, chains=2)
