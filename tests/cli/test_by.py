"""--by, against each group taken alone with --where."""

import io
import json
import sys
from pathlib import Path

import pandas as pd
import pytest

import sojourn as sj
from sojourn.cli import run
from tests.fleets import MODEL, sensors

FIT = "fit data.csv --emission y --time t --states 2 --starts 1"
DATA = sensors(["=a", "b", "c", "d"])


@pytest.fixture
def sojourn(tmp_path, monkeypatch, capsys):
    """With a fleet saved, in which the sensor d has failed."""

    def call(words, feed="", code=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(feed.encode())))
        found, streams = run(words.split()), capsys.readouterr()
        assert found == code, streams.err
        return streams

    monkeypatch.chdir(tmp_path)
    DATA.assign(y=DATA.y.astype(object).mask(DATA.index == 7, "ERR")).to_csv("data.csv", index=False)
    call(f"{FIT} --by sensor --save fleet.json --output table.csv")
    sj.load("fleet.json")["c"].save("c.json")
    return call


def table(streams):
    return pd.read_csv(io.StringIO(streams.out))


def test_fit_saves_prints_and_refits_every_group(sojourn):
    written = pd.read_csv("table.csv", index_col="sensor")
    assert written.log_likelihood["c"] == pytest.approx(
        MODEL.fit(DATA[DATA.sensor == "c"], starts=1).log_likelihood, 1e-14
    )
    assert list(written.index) == ["'=a", "b", "c", "d"] and "row 9 of data.csv" in written.failure["d"]
    assert "'d' could not be fitted" in sojourn(f"{FIT} --by sensor").out
    DATA.to_csv("data.csv", index=False)
    refit = json.loads(sojourn("fit data.csv --start fleet.json --save again.json --json").out)
    found = [row["log_likelihood"] for row in refit["table"]]
    assert found[:3] == pytest.approx(written.log_likelihood[:3].tolist()) and len(found) == 4
    assert [hmm._model.spec.step for hmm in sj.load("again.json").values()] == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit data.csv --emission y --by sensor", "one number of states"),
        (f"{FIT} --by sensor --report r.html", "--report does not go with --by"),
        (f"{FIT} --output t.csv", "--output needs --by"),
        (f"{FIT} --by sensr", "'sensor'"),
        ("decode fleet.json data.csv --by t", "are by ['sensor']"),
        ("decode fleet.json data.csv --method locl", "'local'"),
        ("simulate fleet.json --length 3", "one model is needed"),
    ],
)
def test_what_does_not_go_together_is_named(sojourn, words, message):
    assert message in sojourn(words, code=2).err


@pytest.mark.parametrize(("column", "cell"), [("y", "-999"), ("t", "2024-13-45")])
def test_a_code_or_a_bad_date_costs_only_its_group(sojourn, column, cell):
    data = DATA.assign(t=pd.to_datetime(DATA.t, unit="D")).astype(str)
    data.loc[41, column] = cell
    data.to_csv("data.csv", index=False)
    result = json.loads(sojourn(f"{FIT} --by sensor --json").out)
    (failure,) = result["failures"]
    assert failure["sensor"] == "b" and cell in failure["failure"] and len(result["table"]) == 3


def test_decode_keeps_every_row_and_leaves_those_without_a_model_empty(sojourn):
    Path("data.csv").write_text(Path("data.csv").read_text().replace("b,", "new,"))
    streams = sojourn("decode fleet.json data.csv --by sensor")
    found, alone = table(streams), table(sojourn("decode c.json data.csv --where sensor=c"))
    assert found.t.tolist() == DATA.t.tolist() and found.state.isna().equals(DATA.sensor.isin(["b", "d"]))
    assert "'new' could not be decoded. The fleet has no" in streams.err and "'d' could not" in streams.err
    for rows in found, table(sojourn("decode c.json data.csv --by sensor")):
        own = rows[rows.sensor == "c"]
        assert own.state.tolist() == alone.state.tolist()
        assert own.probability_1.tolist() == alone.probability_1.tolist()
    assert json.loads(sojourn("decode fleet.json data.csv --json").out)["state"][1:3] == [
        None,
        alone.state[0],
    ]


def test_forecast_takes_each_groups_own_covariates(sojourn):
    data = DATA.assign(x=DATA.index % 5)
    data.to_csv("data.csv", index=False)
    fleet = sj.Model(2, sj.Normal("y", mean="x"), time="t").fit_each(data, "sensor", starts=1)
    fleet.save("fleet.json")
    Path("ahead.csv").write_text("sensor,x\nc,1\nb,2\nc,3\nb,4\n")
    streams = sojourn("forecast fleet.json data.csv --steps 2 --covariates ahead.csv")
    found = table(streams).set_index(["sensor", "t"])
    assert list(found.index) == [("b", 80), ("b", 81), ("c", 160), ("c", 162)]
    expected = fleet["c"].forecast(2, covariates={"x": [1, 3]}).summary()
    assert found.upper["c"].tolist() == pytest.approx(expected.upper.tolist())
    assert "'=a' and 'd' could not be forecast. --covariates has no rows" in streams.err


def test_one_process_tracks_the_fleet_across_restarts(sojourn):
    header, *lines = Path("data.csv").read_text().splitlines(keepends=True)[:41]
    whole = sojourn("track fleet.json --by sensor", feed := "".join([header, *lines]))
    found = table(whole).drop(columns="sensor")
    for model in "c.json", "c.json --by sensor":
        alone = table(sojourn(f"track {model} --where sensor=c", feed))
        assert found.residual[2::4].tolist() == alone.residual.tolist()
    assert set(found["flags"][3::4]) == {"sensor: not fitted"}
    first = sojourn("track fleet.json --state state.json", "".join([header, *lines[:17]]))
    second = sojourn("track fleet.json --state state.json", "".join(lines[17:]))
    assert first.out + second.out.split("\n", 1)[1] == whole.out and "another model" not in second.err
    assert "no column 'sensor'" in sojourn("track fleet.json", "t,y\n1,2\n", code=2).err
