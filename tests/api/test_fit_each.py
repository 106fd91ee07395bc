"""A fleet against its groups fitted one by one."""

import json
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sojourn as sj
from tests.fleets import MODEL, sensors, stuck


@pytest.fixture(scope="module")
def data():
    return sensors()


@pytest.fixture(scope="module")
def fleet(data):
    return MODEL.fit_each(data, by="sensor", seed=3)


def assert_same(fit, alone):
    assert (fit.log_likelihood, fit.iterations) == (alone.log_likelihood, alone.iterations)
    np.testing.assert_equal(fit.parameters, alone.parameters)


def test_each_fit_and_its_row_are_those_of_the_group_alone(data, fleet):
    assert list(fleet) == list(fleet.table.index) == ["a", "b", "c"] and fleet.failures == {}
    for label, rows in data.groupby("sensor"):
        alone, row = MODEL.fit(rows, seed=3), fleet.table.loc[label]
        assert_same(fleet[label], alone)
        pd.testing.assert_series_equal(fleet[label].decode(), alone.decode())
        assert (row.bic, row["transitions[0, 1]"]) == (alone.bic, alone.parameters["transitions"][0, 1])
    assert set(alone.summary().parameters.index) < set(fleet.table)


def test_options_and_a_generator_reach_every_group_in_batches():
    data, options = sensors(range(140), 20), {"starts": 1, "max_iterations": 2, "method": "em"}
    with pytest.warns(sj.SojournWarning) as warned, ThreadPoolExecutor(2) as executor:
        fleet = MODEL.fit_each(data, "sensor", seed=np.random.default_rng(5), executor=executor, **options)
    assert len(warned) == 1 and warned[0].filename == __file__
    assert f"{(fleet.table.doubts != '').sum()} of 140 groups had a doubtful fit" in str(warned[0].message)
    with warnings.catch_warnings(action="ignore"):
        for label in list(fleet)[::13]:
            assert_same(fleet[label], MODEL.fit(data[data.sensor == label], seed=5, **options))


@pytest.mark.parametrize(
    "form",
    [
        lambda data: data.set_index("sensor"),
        lambda data: data.set_index(["sensor", "t"]).y,
        lambda data: data.to_dict("list"),
        lambda data: data.astype({"sensor": pd.CategoricalDtype(["a", "unused", "b", "c"])}),
        pl.from_pandas,
    ],
)
def test_any_table_will_do(data, fleet, form):
    pd.testing.assert_frame_equal(MODEL.fit_each(form(data), "sensor", seed=3).table, fleet.table)


def test_several_columns_and_sequences_within_a_group(data):
    data = data.assign(site=(data.sensor == "a") * 1.0, day=data.index // 120)
    model = sj.Model(2, sj.Normal("y"), sequence=["sensor", "day"])
    fleet = model.fit_each(data, ["site", "sensor"], starts=1)
    assert list(fleet) == [(0, "b"), (0, "c"), (1, "a")] and fleet.table.index.names == ["site", "sensor"]
    assert_same(fleet[np.float64(0), "c"], model.fit(data[data.sensor == "c"], starts=1))


class Fragile(sj.Poisson):
    def check_estimable(self, y):
        if y.max() > 50:
            raise RuntimeError("too large")


def test_a_fault_costs_only_its_own_group(data, fleet):
    bad = pd.DataFrame({"sensor": ["short", "text", None], "t": 0, "y": [1.0, "ERR", 2.0]})
    with pytest.warns(sj.SojournWarning, match="(?s)3 of 5 groups could not.*1 row with no label") as warned:
        found = MODEL.fit_each(pd.concat([stuck(data, "b"), bad], ignore_index=True), "sensor", seed=3)
    assert len(warned) == 1 and list(found.failures) == ["b", "short", "text"]
    assert "row 241 has 'ERR'" in found.failures["text"] and "'b' could not be fitted" in repr(found)
    pd.testing.assert_frame_equal(found.table, fleet.table.drop("b"))
    assert "b" not in found and found.get("z") is None
    with pytest.raises(KeyError, match="is constant"):
        found["b"]
    with pytest.warns(sj.SojournWarning, match="RuntimeError: too large"):
        counts = {"g": [0, 0, 0, 1, 1, 1], "n": [1, 2, 3, 60, 61, 62]}
        assert list(sj.Model(1, Fragile("n")).fit_each(counts, "g")) == [0]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda data: MODEL.fit_each(data, "sensr"), "Did you mean 'sensor'"),
        (lambda data: MODEL.fit_each(data, []), "by must name"),
        (lambda data: MODEL.fit_each([data], "sensor"), "one table"),
        (lambda data: MODEL.fit_each(data[:0], "sensor"), "no rows"),
        (lambda data: MODEL.fit_each(data.assign(sensor=None), "sensor"), "No row has a label"),
        (lambda data: MODEL.fit_each(data.drop(columns="y"), "sensor"), "3 of 3 groups.*no column 'y'"),
        (lambda data: MODEL.fit_each(data, "sensor", starts=0), "^starts must"),
        (lambda data: MODEL.fit_each(data, "sensor", start={}), "start= must"),
        (lambda data: MODEL.fit_each(data, "sensor", executor=4), "executor must"),
    ],
)
def test_a_wrong_call_is_one_error(data, call, words):
    with pytest.raises(sj.SojournError, match=words):
        call(data)


def test_a_refit_starts_each_group_from_its_own_model(fleet):
    data = sensors("abcd", 100)
    refit = MODEL.fit_each(data, "sensor", start=fleet)
    for label, rows in data.groupby("sensor"):
        assert_same(refit[label], MODEL.fit(rows, start=fleet.get(label)))
    with pytest.raises(sj.SojournError, match=r"are by \['sensor'\]"):
        MODEL.fit_each(data, "t", start=fleet)


def test_the_file_keeps_models_table_and_failures_but_no_data(tmp_path):
    data = stuck(sensors([7, "07", "<b>"]), "<b>")
    with pytest.warns(sj.SojournWarning):
        fleet = MODEL.fit_each(data, "sensor", max_iterations=1)
    fleet.save(path := tmp_path / "fleet.json")
    with pytest.warns(sj.SojournWarning, match="2 of 3 groups had a doubtful fit") as warned:
        loaded = sj.load(path)
    assert len(warned) == 1 and loaded.failures == fleet.failures and repr(loaded) == repr(fleet)
    pd.testing.assert_frame_equal(loaded.table, fleet.table, check_exact=True)
    for label in 7, "07":
        assert loaded[label].score(data[data.sensor == label]) == fleet[label].score()
    assert "<b>" not in loaded._repr_html_() and str(data.y[0]) + "," not in path.read_text()
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fleet)).table, fleet.table)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda document: document.update(version=2), "upgrade"),
        (lambda document: document.update(groups=[]), "no groups"),
        (lambda document: document["groups"][1].update(label=["a"]), "one twice"),
        (lambda document: document["groups"][1].pop("fit"), "damaged"),
        (
            lambda document: document["groups"][1]["model"]["parameters"].update({"y.sd": [1, 1]}),
            "'b'.*edited",
        ),
    ],
)
def test_a_damaged_file_is_named(fleet, tmp_path, spoil, words):
    fleet.save(path := tmp_path / "fleet.json")
    spoil(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document, indent=2))
    with pytest.raises(sj.SojournError, match=words):
        sj.load(path)
