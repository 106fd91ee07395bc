"""Logs of changes, meters and joined times, where they meet the tracker, simulation and comparisons."""

import io

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.cli import run

MOVES = [[0.9, 0.1], [0.2, 0.8]]
START = pd.Timestamp("2024-01-03")


def normal(**options):
    return sj.Model(2, sj.Normal("y"), **options).given({"transitions": MOVES, "y.mean": [0, 3], "y.sd": 2})


def meter(**options):
    return sj.Model(2, sj.Poisson("diff(m)"), **options).given({"transitions": MOVES, "m.rate": [10, 120]})


def fed(tracker, data):
    return np.array([tracker.update(row) for row in data.to_dict("records")])


@pytest.mark.parametrize(
    ("step", "times"),
    [
        ("1C", START + pd.to_timedelta([0, 2, 8, 13], "D")),
        ("7D", START + pd.to_timedelta([0, 7, 21, 28], "D")),
        ("256Hz", np.cumsum(np.random.default_rng(0).integers(1, 5, 100)) / 256),
    ],
    ids=range(3),
)
def test_a_tracker_holds_as_a_table_does(step, times):
    hmm, data = (
        normal(time="t", step=step, hold=True),
        pd.DataFrame({"t": times, "y": np.resize([0, 5], len(times))}),
    )
    np.testing.assert_allclose(fed(hmm.tracker(history=data[:2]), data[2:]), hmm.filtered(data)[2:])


@pytest.mark.parametrize("step", [None, "5min"])
def test_holding_loses_no_row_of_a_logger_whose_stamps_scatter(step):
    rng = np.random.default_rng(0)
    times = START + pd.to_timedelta(300 * np.arange(60) + rng.integers(-1, 2, 60), "s")
    data = pd.DataFrame({"t": times, "y": rng.normal(size=60)})
    assert normal(time="t", step=step, hold=True).score(data) == pytest.approx(normal().score(data))


@pytest.mark.parametrize("past", [0, 30])
def test_a_tracker_that_holds_learns_that_stamps_only_scatter(past):
    rng = np.random.default_rng(0)
    times = START + pd.to_timedelta(300 * np.arange(200) + rng.integers(-3, 4, 200), "s")
    data = pd.DataFrame({"t": times, "y": rng.normal(1, 2, size=200)})
    hmm = normal(time="t", step="5min", hold=True)
    tracked = fed(hmm.tracker(history=data[:past] if past else None), data[past:])
    agreed = past or 100  # without history, once its first 20 rows are forgotten
    np.testing.assert_allclose(tracked[agreed - past :], hmm.filtered(data)[agreed:])


@pytest.mark.parametrize("past", [0, 72])
def test_a_finer_meter_is_scored_only_over_whole_steps(past):
    data = pd.DataFrame({"t": pd.date_range(START, periods=120, freq="5min"), "m": np.arange(120) * 10})
    tracker, residuals = meter(time="t", step="1h").tracker(history=data[:past] if past else None), []
    for row in data[past:].to_dict("records"):
        tracker.update(row)
        residuals += [] if tracker.flags else [(tracker.state, abs(tracker.residual) < 2)]
    assert len(residuals) > 1 and set(residuals) == {(1, True)}


@pytest.mark.parametrize("before", [110, None])
def test_a_missing_code_is_no_reading_of_a_meter(before):
    tracker = meter().tracker()
    for value in (100, before, -999, 130):
        tracker.update(value)
    assert tracker.flags == ("m: lacks a lag",)


def test_midnight_as_a_timedelta_is_a_time_of_day():
    tracker = normal(time=["d", "h"], step="1h").tracker()
    tracker.update({"d": START, "h": pd.Timedelta(0), "y": 1})
    assert tracker.time == START


def test_padded_ids_go_on_from_a_history_and_whole_stamps_need_no_second_column(
    tmp_path, monkeypatch, capsys
):
    def track(feed, *flags):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(feed.encode())))
        assert run(["track", "model.json", *flags]) == 0
        return capsys.readouterr().out.splitlines()[-1]

    monkeypatch.chdir(tmp_path)
    normal(sequence="id", time=["d", "h"], step="1h").save("model.json")
    header, *lines = ["id,d,y\n", *(f"001,2024-01-03 0{hour}:00,{5 - hour}\n" for hour in range(5))]
    (tmp_path / "past.csv").write_text(header + "".join(lines[:-1]))
    assert track(header + lines[-1], "--history", "past.csv") == track(header + "".join(lines))


def test_counts_that_share_a_total_can_steer_the_chain():
    model = sj.Model(2, sj.Multinomial(["a", "b"], 10), sj.Transitions("lag(a)"))
    values = {
        "transitions": MOVES,
        "transitions:lag(a)": [[0, -0.3], [0.1, 0]],
        "a,b.probs": [[0.8, 0.2], [0.2, 0.8]],
    }
    data = model.given(values).simulate(300, seed=0)
    assert (data.a + data.b == 10).all()
    assert data.a[data.state == 0].mean() == pytest.approx(8, abs=0.4)


def test_models_that_settle_duplicates_differently_are_not_ranked():
    data = pd.DataFrame({"t": np.arange(20).repeat(2), "y": np.sin(np.arange(40))})
    with pytest.raises(sj.SojournError, match="duplicates"):
        sj.compare([sj.Model(1, sj.Normal("y"), time="t", duplicates=how) for how in ("first", "mean")], data)
