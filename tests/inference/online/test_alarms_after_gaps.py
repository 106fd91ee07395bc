"""A tracker judges a reading whose lags are missing by its forecast over the gap."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

import sojourn as sj
from tests.driven import STICKY, daily, normal


def alarms(hmm, data):
    tracker, found = hmm.tracker(), []
    for row in pd.DataFrame(data).to_dict("records"):
        tracker.update(row)
        found.append(tracker.alarms)
    return pd.DataFrame(found)


def one_state(family, **values):
    return sj.Model(1, family).given({"transitions": [[1]]} | {f"y.{k}": v for k, v in values.items()})


@pytest.mark.parametrize("gap", [2, 7, 400, 10**9])
def test_one_state_has_the_textbook_forecast(gap):
    model = sj.Model(1, sj.Normal("y", ar=1), time="t", step=1)
    tracker = model.given({"transitions": [[1]], "y.mean": 9, "y.ar": 0.9, "y.sd": 1}).tracker()
    for t, y in ((0, 89), (1, 85), (1 + gap, 99)):
        tracker.update({"t": t, "y": y})
    mean, variance = 90 - 5 * 0.9**gap, (1 - 0.81**gap) / 0.19
    assert tracker.residual == pytest.approx((99 - mean) / variance**0.5)
    assert np.isnan(tracker.residuals["y"])  # it is not scored


def test_two_lags_condition_on_every_value_since_the_gap():
    hmm = one_state(sj.Normal("y", ar=2), mean=0, ar=[[1.2, -0.5]], sd=0.7)
    y = np.array([0, 0, np.nan, 1.5, np.nan, np.nan, -1, 0.4, 2])
    noise_to_y = np.linalg.inv(linalg.toeplitz([1, -1.2, 0.5, 0, 0, 0, 0], np.zeros(7))) * 0.7
    seen = ~np.isnan(y[2:])
    root = np.linalg.cholesky((noise_to_y @ noise_to_y.T)[np.ix_(seen, seen)])
    assert alarms(hmm, {"y": y}).y.dropna().tolist() == pytest.approx(np.linalg.solve(root, y[2:][seen]))


def test_switching_states_against_every_path():
    means, slopes, sds = np.array([[0, 2], [0.8, 0.5], [1, 0.6]])
    hmm, y = normal(sj.Normal("y", ar=1), values={"y.ar": slopes}), [1, 3, np.nan, np.nan, np.nan, 8.0]
    below = 0
    for path in itertools.product(range(2), repeat=5):
        weight, mean, variance = hmm.filtered({"y": y[:2]}).iloc[1, path[0]], 3, 0
        for a, b in itertools.pairwise(path):
            weight *= STICKY[a][b]
            mean, variance = means[b] + slopes[b] * mean, slopes[b] ** 2 * variance + sds[b] ** 2
        below += weight * stats.norm.cdf(8, mean, variance**0.5)
    assert alarms(hmm, {"y": y}).y[5] == pytest.approx(stats.norm.ppf(below))


def test_a_lag_in_a_formula_agrees_with_ar():
    y = {"y": [1, 3, np.nan, np.nan, 5.5]}
    by_formula = normal(sj.Normal("y", mean="lag(y)"), values={"y.mean:lag(y)": [0.8, 0.5]})
    by_ar = normal(sj.Normal("y", ar=1), values={"y.ar": [0.8, 0.5]})
    assert alarms(by_formula, y).y[4] == pytest.approx(alarms(by_ar, y).y[4], abs=0.1)


VECTOR = {"a,b.mean": [[0, 0], [2, 1]], "a,b.cov": [[1, 0.3], [0.3, 1]], "transitions": STICKY}
VECTOR |= {"a,b.mean:lag(a)": [0.7, 0.2], "a,b.mean:lag(b)": [-0.1, 0.6]}
DRIVEN = {
    "daily": daily(sj.Normal("log(y - 350)", ar=2), {"y.ar": [[0.5, 0.3], [0.9, -0.4]]}),
    "heavy": normal(sj.StudentT("y", ar=1, censored_below=-1), values={"y.ar": 0.8, "y.df": 4}),
    "counts": sj.Model(2, sj.Poisson("y", rate="log1p(lag(y))")).given(
        {"transitions": STICKY, "y.rate": [1, 4], "y.rate:log1p(lag(y))": 0.6}
    ),
    "vector": sj.Model(2, sj.MultivariateNormal(["a", "b"], mean="lag(a) + lag(b)")).given(VECTOR),
}


@pytest.mark.parametrize("name", DRIVEN)
def test_alarms_after_gaps_are_standard_normal(name):
    hmm = DRIVEN[name]
    data = hmm.simulate(1500, seed=1).drop(columns="state")
    responses = data.columns.drop("time", errors="ignore")
    data.loc[data.index % 6 >= 4, responses] = np.nan
    found = alarms(hmm, data)[responses[0]][6::6]
    assert hmm.residuals(data)[responses[0]][6::6].isna().all() and found.notna().all()
    assert stats.kstest(found, "norm").pvalue > 0.01 and abs(found.std() - 1) < 0.13


def test_asking_or_pickling_changes_nothing():
    hmm, y = DRIVEN["heavy"], [1, 2, np.nan, 3, np.nan, np.nan, 1.5]
    tracker = hmm.tracker()
    for value in y:
        tracker = pickle.loads(pickle.dumps(tracker))
        tracker.update(value)
    assert tracker.residual == alarms(hmm, {"y": y}).y[6]


def test_a_reading_without_any_past_or_without_its_covariate_is_not_judged():
    hmm = one_state(sj.Normal("y", mean="x", ar=1), **{"mean": 0, "mean:x": 1, "ar": 0.5, "sd": 1})
    found = alarms(hmm, {"y": [np.nan, 9, np.nan, 9, np.nan, 9], "x": [0, 0, 0, np.nan, 0, 0]})
    assert found.y.notna().tolist() == [False] * 5 + [True]
