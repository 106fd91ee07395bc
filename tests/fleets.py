"""A table of several sensors, whose rows alternate."""

import pandas as pd

import sojourn as sj
from tests.driven import STICKY

MODEL = sj.Model(2, sj.Normal("y"), time="t")


def sensors(labels=("a", "b", "c"), length=80):
    """Each has its own means and, from the third on, its own step."""
    parts = []
    for k, label in enumerate(labels):
        truth = sj.Model(2, sj.Normal("y")).given({"transitions": STICKY, "y.mean": [k, k + 4], "y.sd": 1})
        y = truth.simulate(length, seed=k).y.round(3)
        parts.append(pd.DataFrame({"sensor": label, "t": y.index * (1 + (k > 1)), "y": y}))
    return pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)


def stuck(data, label):
    """With one sensor's values constant, so that it cannot be fitted."""
    return data.assign(y=data.y.mask(data.sensor == label, 5.0))
