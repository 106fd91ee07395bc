"""A tracker that is saved and resumed, started from history, or carried over to another model."""

import json

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from tests.driven import MODELS, SECOND_ORDER, STICKY, daily, normal, simulate

KINDS = ["shoes", "ar2", "daily-ar", "covariates", "second-order-steered", "counts", "joint", "trials"]
GROUPS = sj.Model(2, sj.Poisson("y", rate="(1 | id)"), sequence="id", time="t", step=1)


def messy(name, length=60):
    """Simulated, with holes and, if it has stamps, with gaps."""
    data, rng = simulate(name, length).drop(columns="state"), np.random.default_rng(2)
    for column in data.columns.drop("time", errors="ignore"):
        data[column] = data[column].mask((rng.random(length) < 0.12) & (data.index > 3))
    return data.drop([9, 20, 21]) if "time" in data else data


def answers(tracker, data):
    return [
        [*tracker.update(row), *tracker.alarms.values(), tracker.flags, tracker.time]
        for row in data.to_dict("records")
    ]


def assert_close(found, expected):
    assert [row[-2:] for row in found] == [row[-2:] for row in expected]
    np.testing.assert_allclose([row[:-2] for row in found], [row[:-2] for row in expected], atol=1e-9)


@pytest.mark.parametrize("name", KINDS)
def test_a_saved_tracker_goes_on_exactly(name, tmp_path):
    hmm, data, path = MODELS[name], messy(name, 24), tmp_path / "state.json"
    tracker, found = hmm.tracker(seed=3), []
    for k in range(len(data)):
        tracker.save(path)
        before, tracker = tracker, hmm.tracker(state=path) if k % 4 else sj.load(path)
        assert repr((tracker, tracker.alarms, tracker.flags)) == repr((before, before.alarms, before.flags))
        found += answers(tracker, data[k : k + 1])
    assert str(found) == str(answers(hmm.tracker(seed=3), data))
    assert json.loads(path.read_text(), parse_constant=pytest.fail)["version"] == 1
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", KINDS)
def test_history_is_as_good_as_feeding(name):
    hmm, data = MODELS[name], messy(name, 45)
    expected = answers(hmm.tracker(), data)
    for cut in (2, 3, 10, 22, 35):
        tracker = hmm.tracker(history=data[:cut])
        np.testing.assert_allclose(tracker.probabilities, expected[cut - 1][:2], atol=1e-9)
        assert_close(answers(tracker, data[cut : cut + 8]), expected[cut : cut + 8])


def test_history_of_groups_that_are_known_and_new():
    values = {"transitions": STICKY, "y.rate": [1, 9], "y.rate:sd(id)": 0.4}
    data = GROUPS.given(values).simulate(30, 6, seed=0).sort_values("t", kind="stable")
    fit = GROUPS.fit(data[data.id > data.id.min()], starts=1)
    assert_close(answers(fit.tracker(history=data[:150]), data[150:]), answers(fit.tracker(), data)[150:])


def test_history_keeps_a_state_that_is_too_unlikely_for_a_float():
    hmm = sj.Model(2, sj.Normal("y"), sj.Transitions(forbid=[(1, 0)]), initial=[1, 0]).given(
        {"transitions": [[0.9, 0.1], [0, 1]], "y.mean": [0, 10], "y.sd": 1}
    )
    data = pd.DataFrame({"y": [0] + [10] * 30 + [0] * 40})
    assert answers(hmm.tracker(history=data[:31]), data[31:])[-1][0] > 0.99


def test_history_that_a_table_could_not_hold_is_fed():
    hmm, data = MODELS["counts"], pd.DataFrame({"y": [1, 2, "ERR", 4, -3, 2, 5]})
    with pytest.warns(sj.SojournWarning, match="row by row"):
        tracker = hmm.tracker(history=data[:6])
    assert_close(answers(tracker, data[6:]), answers(hmm.tracker(), data)[6:])
    with pytest.raises(sj.SojournError, match="no column 'y'"):
        hmm.tracker(history=data.rename(columns={"y": "z"}))


THREE = sj.Model(3, sj.Normal("log(y - 350)", ar=2), time="time", step="1h", timezone="Europe/Berlin").given(
    {"transitions": np.eye(3) * 0.7 + 0.1, "y.mean": [0, 1, 2], "y.sd": 1, "y.ar": [[0.5, 0.1]] * 3}
)
REFITS = {
    "values": daily(sj.Normal("log(y - 350)", ar=1), {"y.ar": [0.6, 0.7]}, timezone="Europe/Berlin"),
    "states and lags": THREE,
    "order": normal(
        sj.Normal("log(y - 350)"), sj.Transitions(order=2), {"transitions": SECOND_ORDER}, time="time"
    ),
}


@pytest.mark.parametrize("name", REFITS)
@pytest.mark.parametrize("cut", [25, 230])
def test_a_refitted_model_goes_on_as_if_it_had_seen_it_all(name, cut, tmp_path):
    old, new, data = MODELS["daily-ar"], REFITS[name], messy("daily-ar", 240)
    fed = old.tracker()
    answers(fed, data[:cut])
    for tracker in (fed, old.tracker(history=data[:cut])):
        tracker.save(tmp_path / "state.json")
        carried = new.tracker(state=tmp_path / "state.json")
        found = [carried.update(row) for row in data[cut : cut + 5].to_dict("records")]
        np.testing.assert_allclose(found, new.filtered(data)[cut : cut + 5], atol=1e-8)


def test_a_refitted_model_remembers_what_came_before_the_window(tmp_path):
    model = sj.Model(2, sj.Normal("y"), sj.Transitions(forbid=[(1, 0)]), initial=[1, 0])
    old, new = (
        model.given({"transitions": [[1 - rate, rate], [0, 1]], "y.mean": [0, 10], "y.sd": 1})
        for rate in (1e-4, 2e-4)
    )
    old.tracker(history=[0, 10] + [5] * 400).save(tmp_path / "state.json")
    assert new.tracker(state=tmp_path / "state.json").update(5)[1] == pytest.approx(1)


@pytest.mark.parametrize(
    ("other", "named"),
    [
        (MODELS["shoes"], "'sales'"),
        (normal(), "time column"),
        (normal(time="t", step=2), "step"),
        (normal(time="t", step=1, sequence="id"), "'id'"),
        (normal(sj.Normal("y", mean="x"), values={"y.mean:x": 1}, time="t", step=1), "'x'"),
    ],
)
def test_what_cannot_carry_over_is_refused_by_name(other, named, tmp_path):
    normal(time="t", step=1).tracker(history={"t": [0, 1], "y": [0, 1]}).save(tmp_path / "state.json")
    with pytest.raises(sj.SojournError, match=named):
        other.tracker(state=tmp_path / "state.json")


def test_the_longest_silent_sequence_is_forgotten():
    tracker, flags = normal(sequence="id").tracker(max_sequences=2), []
    for name in "abacab":
        tracker.update({"id": name, "y": 2})
        flags.append(tracker.flags)
    assert flags == [()] * 5 + [("id: new or forgotten",)]
    assert tracker.probabilities == pytest.approx(normal().tracker().update(2))
