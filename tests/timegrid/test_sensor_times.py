"""Time as sensors record it."""

import datetime

import numpy as np
import pandas as pd
import pytest

from sojourn.errors import SojournError
from sojourn.timegrid.gridding.arrange import arrange
from sojourn.timegrid.steps import Request
from sojourn.timegrid.times.clock import period_length, times_after, wall_seconds

BERLIN = "Europe/Berlin"
YEAR = pd.date_range("2024-03-01", "2024-11-30", freq="h", tz=BERLIN)  # with both clock changes


def on_grid(time, y=None, kind="number", **settings):
    y = np.arange(len(time), dtype=float) if y is None else y
    return arrange({"t": time, "y": y}, Request({"y": kind}, ("y",), "t", **settings))


def every(freq, count=40, start="2024-01-01"):
    return pd.date_range(start, periods=count, freq=freq)


def seconds(values, start="2024-01-01"):
    return pd.Timestamp(start) + pd.to_timedelta(values, "s")


@pytest.mark.parametrize(
    ("freq", "step"),
    [
        *[(freq, freq) for freq in ("100ms", "90s", "5min", "7min", "1h", "1D", "28D", "30D", "1MS")],
        *[("ME", "1MS"), ("QS", "3MS"), ("QE", "3MS"), ("YS", "12MS"), ("W", "7D"), ("7813us", "7813us")],
    ],
)
def test_the_step_is_inferred_through_a_gap_and_the_grid_runs_on(freq, step):
    time = every(freq, 43)
    steps = on_grid(time[:40].delete([7, 8]))
    assert steps.step == step
    assert steps.time.tolist() == time[:40].tolist()
    assert np.flatnonzero(np.isnan(steps.columns["y"])).tolist() == [7, 8]
    assert times_after(steps.time[-1], steps.step, 3).tolist() == time[40:].tolist()
    assert on_grid(time[5:6], step=steps.step).step == step


@pytest.mark.parametrize(
    ("time", "step", "length"),
    [
        ([1, 2, 5], 1, 5),
        ([1900, 1905, 1915], 5, 4),
        ([0, 10, 25], 5, 6),
        ([1, 3, 5, 7, 8], 1, 8),
        (np.arange(30) * 0.1, 0.1, 30),
        (np.round(1990 + np.arange(60) / 12, 3), 1 / 12, 60),
        ([202311, 202312, 202401], "1MS", 3),
        ([20240228, 20240229, 20240301], "1D", 3),
        (1_700_000_000 + 300 * np.arange(9), "5min", 9),
        (1_704_030_100 + 300 * np.arange(8), "5min", 8),
        ([2024013122, 2024013123, 2024020101], "1h", 4),
        (np.arange(100_001, 110_001), 1, 10_000),
        (1_700_000_000_000 + 60_000 * np.arange(9), "1min", 9),
        (pd.period_range("2020Q3", periods=5, freq="Q"), "3MS", 5),
        (["2020Q4", "2021Q1", "2021Q3"], "3MS", 4),
        ([datetime.date(2024, 1, day) for day in (1, 2, 4)], "1D", 4),
        (pd.to_timedelta([0, 10, 30], "s"), "10s", 4),
        (every("BME", 30), "1MS", 30),
    ],
)
def test_kinds_of_time_column(time, step, length):
    steps = on_grid(time)
    assert (steps.step, len(steps)) == (step, length)
    assert steps.to_rows(steps.columns["y"]).tolist() == list(range(len(time)))


@pytest.mark.parametrize("phase", [0, 30, 44])
@pytest.mark.parametrize("scatter", [2, 9])
def test_stamps_that_scatter_make_no_false_gap(phase, scatter):
    noise = np.random.default_rng(0).integers(-scatter, scatter + 1, 500)
    steps = on_grid(seconds(60 * np.arange(500) + phase + noise), kind="count")
    assert (steps.step, len(steps), steps.step_of_row) == ("1min", 500, None)


def test_a_slow_clock_keeps_a_round_step_and_each_stamp_goes_to_the_nearest():
    time = seconds(301 * np.arange(1000) + 0.5)
    steps = on_grid(time)
    assert steps.step == "5min"
    assert steps.time[steps.step_of_row].tolist() == time.round("5min").tolist()


def test_a_diary_kept_at_any_hour_has_one_step_a_day():
    hours = np.random.default_rng(0).uniform(9, 17, 60)
    steps = on_grid(seconds((24 * np.arange(60) + hours) * 3600), kind="count")
    assert steps.time.normalize().tolist() == every("D", 60).tolist()


def test_irregular_times_need_a_step():
    time = seconds(np.random.default_rng(0).exponential(100, 300).cumsum())
    with pytest.raises(SojournError, match="no regular step"):
        on_grid(time)
    expected = pd.Series(np.arange(300.0), time).resample("10min").mean()
    np.testing.assert_allclose(on_grid(time, step="10min").columns["y"], expected)


@pytest.mark.parametrize(("freq", "step"), [("min", "5min"), ("h", "1D"), ("D", "1MS"), ("MS", "12MS")])
def test_a_finer_series_is_averaged_as_pandas_does(freq, step):
    series = pd.Series(np.random.default_rng(0).normal(size=200), every(freq, 200)).iloc[2:]
    series.iloc[10:12] = np.nan
    expected = series.resample("YS" if step == "12MS" else step).mean()
    steps = on_grid(series.index, series.to_numpy(), step=step)
    np.testing.assert_allclose(steps.columns["y"], expected)
    assert steps.time.tolist() == expected.index.tolist()


def test_stamps_are_rounded_to_their_own_step_before_they_are_averaged():
    time = seconds([0, 60, 120, 180, 240, 299, 360, 420, 480, 540])
    assert on_grid(time, step="5min").columns["y"].tolist() == [2, 7]


def test_angles_are_averaged_round_the_circle():
    steps = on_grid(every("min", 2), [3.1, -3.1], "angle", step="5min")
    assert abs(steps.columns["y"][0]) == pytest.approx(np.pi)


@pytest.mark.parametrize(("kind", "y"), [("count", [1, 1, 1]), ("label", ["a", "b", "a"])])
def test_counts_and_labels_are_never_averaged(kind, y):
    with pytest.raises(SojournError, match=r"row 0 and row 1.*never averaged"):
        on_grid(every("min", 3), y, kind, step="5min")


def test_exact_duplicates_count_once_and_conflicting_ones_are_refused():
    time = every("h", 3)[[0, 1, 2, 1]]
    steps = on_grid(time, [5, 6, 7, 6], "count")
    assert steps.columns["y"].tolist() == [5, 6, 7]
    assert steps.step_of_row.tolist() == [0, 1, 2, 1]
    with pytest.raises(SojournError, match=r"row 1 and row 3.*6\.0 and 9\.0"):
        on_grid(time, [5, 6, 7, 9], step="1D")


def test_each_sequence_has_its_own_grid_and_keeps_its_id_in_gaps():
    data = {"id": list("ababa"), "t": [1, 10, 3, 12, 7], "y": np.arange(5.0)}
    steps = arrange(data, Request({"y": "number"}, time="t", sequence=("id",)))
    assert steps.time.tolist() == [1, 3, 5, 7, 10, 12]
    assert list(steps.columns["id"]) == list("aaaabb")


@pytest.mark.parametrize(
    ("time", "timezone", "stored"),
    [
        (YEAR, None, BERLIN),
        (YEAR.tz_convert("UTC"), BERLIN, BERLIN),
        (YEAR.as_unit("s").asi8, BERLIN, BERLIN),
        (YEAR.tz_localize(None), BERLIN, BERLIN),
        (YEAR.astype(str), None, None),
        ([datetime.datetime.fromisoformat(text) for text in YEAR.astype(str)], None, None),
    ],
)
@pytest.mark.parametrize("direction", [1, -1])
def test_clock_changes_make_no_gap_and_keep_the_local_hour(time, timezone, stored, direction):
    y = np.arange(len(YEAR), dtype=float)
    steps = on_grid(time[::direction], y[::direction], timezone=timezone)
    np.testing.assert_array_equal(steps.columns["y"], y)
    np.testing.assert_array_equal(wall_seconds(steps.time) % 86400 / 3600, YEAR.hour)
    assert steps.timezone == stored


def test_one_season_s_offset_is_not_stored_for_the_next():
    assert on_grid(YEAR[:9].astype(str)).timezone is None


@pytest.mark.parametrize("freq", ["6h", "1D"])
def test_steps_that_keep_to_the_local_clock_do_so_through_a_change(freq):
    time = every(freq, 60, "2024-03-25").tz_localize(BERLIN).delete(3)
    steps = on_grid(time)
    assert len(steps) == 60
    assert steps.time[steps.step_of_row].tolist() == time.tolist()


@pytest.mark.parametrize(
    ("time", "settings", "message"),
    [
        (YEAR.tz_localize(None), {}, "timezone="),
        (pd.date_range("2024-10-26", periods=400, freq="301s", tz=BERLIN).tz_localize(None), {}, "timezone="),
        (
            YEAR.tz_localize(None)[np.random.default_rng(0).permutation(len(YEAR))],
            {"timezone": BERLIN},
            "twice",
        ),
        (every("h", 9, "2024-03-31"), {"timezone": BERLIN}, "row 2 does not exist"),
        (every("h"), {"timezone": "Mars/Olympus"}, "no timezone"),
        (every("5min").insert(4, "1970-01-01"), {}, "1970-01-01 00:00:00 in row 4"),
        (every("MS", 300, "2000").insert(4, "1970-01-01"), {}, "1970-01-01 00:00:00 in row 4"),
        (every("5min").insert(4, "2204-01-01"), {}, "2204-01-01 00:00:00 in row 4"),
        (np.append(1_700_000_000 + np.arange(9), 0), {}, "1970-01-01 00:00:00 in row 9"),
        (np.append(np.arange(20), 1e12), {}, "row 20"),
        (every("h").insert(2, pd.NaT), {}, "no time in row 2"),
        (every("D", 3), {"step": "1ms", "periods": None}, "limit is 50,000,000"),
        (every("D", 9), {"step": "1B"}, "row 5 .* weekend"),
        (every("h"), {"step": 5}, "needs a unit"),
        (every("h"), {"step": "soon"}, "length of time"),
        ([1, 2, 3], {"periods": ("1D",)}, "plain numbers"),
        (["23:00", "23:30", "00:00", "00:30"], {}, "midnight at row 2"),
        (["2024-01-01", "2024-01-02", "soon"], {}, "'soon' in row 2"),
    ],
)
def test_refusals_name_the_cause(time, settings, message):
    with pytest.raises(SojournError, match=message):
        on_grid(time, **settings)


@pytest.mark.parametrize("zone", [None, BERLIN])
def test_a_long_gap_is_kept_short_and_loses_no_phase(zone):
    whole = pd.date_range("2020-01-01", "2023-06-01 07:00", freq="30min", tz=zone)
    steps = on_grid(whole[[0, 1, 2, -3, -2, -1]], periods=("1D", "12h"))
    assert steps.cycle == 48
    assert len(steps) < 2000
    phases = wall_seconds(steps.time) % 86400
    for step, cycles in steps.omitted[::-1]:
        assert np.isnan(steps.columns["y"][step - 64 : step]).all()
        phases = np.insert(phases, step, np.tile(phases[step - 48 : step], cycles))
    np.testing.assert_array_equal(phases, wall_seconds(whole) % 86400)
    assert steps.to_rows(steps.columns["y"]).tolist() == list(range(6))


def test_a_gap_stays_whole_if_it_is_short_or_no_cycle_repeats():
    assert len(on_grid([1, 2, 3, 1900])) == 1900
    assert len(on_grid([1, 2, 3, 9000], periods=None)) == 9000
    assert len(on_grid([1, 2, 3, 9000], periods=(np.pi,))) == 9000


def test_lengths_of_periods():
    assert [period_length(period) for period in ("1D", "12h", "1W", "1 year", 24)] == [
        *(86400, 43200, 604800, 365.25 * 86400, 24)
    ]
    assert on_grid(every("B"), periods=("1W",)).cycle == 5
    assert on_grid(every("MS"), periods=("1Y",)).cycle == 12


@pytest.mark.parametrize(("freq", "step"), [("7min", "7min"), ("1B", "1B"), ("ME", "1MS"), ("1D", "1D")])
def test_the_grid_runs_on_after_each_of_several_times(freq, step):
    time = pd.date_range("2024-03-25 09:00", periods=30, freq=freq, tz="Europe/Berlin")
    assert times_after(time[[20, 0, 3]], step, 4).tolist() == [*time[21:25], *time[1:5], *time[4:8]]
