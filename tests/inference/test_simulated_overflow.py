"""Simulation refuses values that no data set could hold."""

import numpy as np
import pytest

import sojourn as sj


def one_state(family, values):
    return sj.Model(1, family).given({"transitions": [[1]]} | {f"y.{k}": v for k, v in values.items()})


UNIT = {"mean": 1, "sd": 1}


@pytest.mark.parametrize(
    ("family", "values", "cause"),
    [
        (sj.Normal("y", ar=1), UNIT | {"ar": 1.5}, r"explosive \(root 1.5\)"),
        (sj.LogNormal("y", ar=1), UNIT | {"ar": 1.01}, "explosive"),
        (sj.Normal("y", mean="lag(y)"), UNIT | {"mean:lag(y)": -1.5}, "Past responses drive it"),
        (sj.Gamma("y", mean="lag(y)"), UNIT | {"mean:lag(y)": 1}, "Past responses drive it"),
        (sj.Normal("sqrt(y)"), UNIT, "range of the transform"),
        (sj.Normal("boxcox(y, 0.5)"), UNIT | {"mean": 0}, "range of the transform"),
        (sj.Normal("boxcox(y, -0.5)"), UNIT, "range of the transform"),
        (sj.StudentT("log(y)"), UNIT | {"df": 0.7}, "too heavy"),
        (sj.StudentT("logit(y)"), UNIT | {"df": 1}, "too heavy"),
        (sj.StudentT("y"), UNIT | {"df": 0.005}, "too heavy"),
    ],
)
def test_the_refusal_names_the_cause(family, values, cause):
    with pytest.raises(sj.SojournError, match=f"Cannot simulate 'y'.*{cause}"):
        one_state(family, values).simulate(3000, seed=0)


def test_a_limit_makes_the_end_of_the_range_a_value():
    hmm = one_state(sj.Normal("sqrt(y)", censored_below=0), UNIT)
    data = hmm.simulate(3000, seed=0)
    assert (data.y == 0).mean() == pytest.approx(0.159, abs=0.02) and np.isfinite(hmm.score(data))


def test_an_explosive_model_can_still_be_checked():
    data = one_state(sj.Normal("y", ar=1), UNIT | {"ar": 0.5}).simulate(2000, seed=0)
    assert not one_state(sj.Normal("y", ar=1), UNIT | {"ar": 1.5}).check(data).passed
