"""Time and files, through whole models."""

import json

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.cli import run

SHOES = {"transitions": [[0.8, 0.2], [0.1, 0.9]], "sales.probs": [[0.6, 0.35, 0.05], [0.06, 0.3, 0.64]]}


def shoes(parameters=SHOES, **settings):
    sales = sj.Categorical("sales", levels=["low", "medium", "high"])
    return sj.Model(2, sales, initial=[0.3, 0.7], **settings).given(parameters)


def test_a_missing_value_keeps_its_step():
    assert shoes().score(["low", None, "high"]) == pytest.approx(-2.691556, abs=1e-6)


def test_sequences_are_not_joined():
    assert shoes().score([{"sales": ["low"]}, {"sales": ["high"]}]) == pytest.approx(-2.275106, abs=1e-6)
    table = {"id": [1, 2], "sales": ["low", "high"]}
    assert shoes(sequence="id").score(table) == pytest.approx(-2.275106, abs=1e-6)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_gap_in_time_is_seen_in_any_row_order(direction):
    table = pd.DataFrame({"time": ["2024-01-01 00:00", "2024-01-01 00:15"], "sales": ["low", "high"]})[
        ::direction
    ]
    hmm = shoes(time="time", step="5min")
    assert hmm.score(table) == pytest.approx(-2.564355, abs=1e-6)
    assert hmm.decode(table).index.equals(table.index)


def test_a_label_not_seen_before_is_named_with_its_row_in_the_file(tmp_path):
    (tmp_path / "shoes.csv").write_text("Shoes\n\nday,sales\n1,low\n2,huge\n")
    with pytest.raises(sj.SojournError, match=r"(?s)(?=.*huge)(?=.*row 5 of shoes\.csv)"):
        shoes().score(sj.read_table(tmp_path / "shoes.csv", "sales"))


def test_a_long_gap_scores_as_if_every_step_were_there():
    slow = SHOES | {"transitions": [[0.9999, 0.0001], [0.0002, 0.9998]]}
    whole = np.full(9000, None)
    whole[[0, 1, -1]] = ["low", "low", "high"]
    table = {"t": [0, 1, 8999], "sales": ["low", "low", "high"]}
    assert shoes(slow, time="t").score(table) == pytest.approx(shoes(slow).score(whole), abs=1e-9)


def test_a_daily_pattern_stays_at_its_local_hour():
    time = pd.date_range("2024-03-01", "2024-11-30", freq="h", tz="Europe/Berlin")
    sales = np.random.default_rng(0).choice(["low", "medium", "high"], len(time))

    def score(term, data, **settings):
        model = shoes(
            transitions=sj.Transitions(stay=term),
            parameters=SHOES | {f"transitions.stay:{term}": slopes},
            **settings,
        )
        return model.score({"sales": sales, **data})

    slopes = np.random.default_rng(1).normal(size=(2, 4))
    expected = score("cyclic(hour, period=24, df=4)", {"hour": time.hour})
    daily = "cyclic(time, period='1D', df=4)"
    for stamps, zone in [(time, None), (time.astype(str), None), (time.tz_localize(None), "Europe/Berlin")]:
        assert score(daily, {"time": stamps}, time="time", timezone=zone) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("file", "layout", "time", "column", "flags"),
    [
        ("flats_semicolons.csv", {"sep": ";"}, "time", "FlatA_CO2", []),
        ("occupancy_datatest.txt", {}, "date", "CO2", ["--step", "5min"]),
        ("netatmo_layout.csv", {"sep": ";", "skiprows": 2}, "Timestamp", "CO2", []),
    ],
)
def test_raw_exports_fit_as_their_plain_columns_do(
    shared, tmp_path, capsys, file, layout, time, column, flags
):
    def fit(path):
        emission = f"Normal('log({column})')"
        assert (
            run(["fit", str(path), "--emission", emission, "--states", "2", "--time", time, "--json", *flags])
            == 0
        )
        return json.loads(capsys.readouterr().out)

    pd.read_csv(shared / "raw" / file, **layout)[[time, column]].to_csv(tmp_path / "plain.csv", index=False)
    raw, plain = fit(shared / "raw" / file), fit(tmp_path / "plain.csv")
    assert (raw["log_likelihood"], raw["parameters"]) == (plain["log_likelihood"], plain["parameters"])


def test_averaging_gives_the_published_five_minute_series(shared):
    raw = sj.read_table(shared / "raw" / "occupancy_datatest.txt", ["date", "co2"])
    averaged = pd.read_csv(shared / "occupancy_5min.csv").query("segment == 1")
    values = {"transitions": [[0.9, 0.1], [0.1, 0.9]], "co2.mean": [450, 900], "co2.sd": [50, 200]}
    on_grid = sj.Model(2, sj.Normal("co2"), time="date", step="5min").given(values)
    assert on_grid.score(raw) == pytest.approx(sj.Model(2, sj.Normal("co2")).given(values).score(averaged))
