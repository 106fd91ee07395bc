"""Holidays are no steps, and steps given as pandas offsets."""

import json

import numpy as np
import pandas as pd
import pytest
from pandas import offsets

import sojourn as sj
from sojourn.timegrid.gridding.arrange import arrange
from sojourn.timegrid.steps import Request
from sojourn.timegrid.times.clock import times_after

VALUES = {"transitions": [[0.9, 0.1], [0.2, 0.8]], "y.mean": [0, 2], "y.sd": 1}
UNTIMED = sj.Model(2, sj.Normal("y")).given(VALUES)
DAYS = pd.bdate_range("2024-01-01", periods=120)
HOLIDAYS, GAP = [7, *range(20, 25), 50, 51], [*range(70, 76), *range(90, 110)]
FULL = UNTIMED.simulate(120, seed=0).assign(day=DAYS)
DATA = FULL.drop(HOLIDAYS + GAP)


def blank(rows):
    return FULL.assign(y=FULL.y.mask(FULL.index.isin(rows)))


def timed(step=None):
    return sj.Model(2, sj.Normal("y"), time="day", step=step).given(VALUES)


def on_grid(time, step=None, **settings):
    data = {"t": time, "y": np.arange(len(time), dtype=float)}
    return arrange(data, Request({"y": "number"}, ("y",), "t", step, **settings))


def test_up_to_five_absent_days_are_holidays_and_more_are_a_gap():
    assert timed().score(DATA) == pytest.approx(UNTIMED.score(blank(GAP).drop(HOLIDAYS)), abs=1e-9)
    steps = on_grid(DATA.day)
    assert steps.time.tolist() == DAYS.delete(HOLIDAYS).tolist()
    assert "8 holidays" in steps.notes[0] and "no row for 26 of 112 steps" in steps.notes[1]


@pytest.mark.parametrize("step", ["1B", offsets.BDay(), offsets.CustomBusinessDay()])
def test_plain_working_days_count_every_absence(step):
    assert timed(step).score(DATA) == pytest.approx(UNTIMED.score(blank(HOLIDAYS + GAP)), abs=1e-9)


def test_each_sequence_has_its_own_holidays_beside_a_shortened_gap():
    days = pd.bdate_range("2000-01-03", periods=3000)
    time = days[[*range(6), *range(8, 20), *range(2980, 2990), 2992]].append(days[[0, 2, 3]])
    data = {"t": time, "id": [0] * 29 + [1] * 3}
    steps = arrange(data, Request({}, time="t", sequence=("id",), periods=("1W",)))
    assert steps.time[steps.step_of_row].tolist() == time.tolist()
    assert len(steps) + steps.omitted_lengths.sum() == 2993 - 4 + 3


@pytest.mark.parametrize("step", [None, "1B", offsets.CustomBusinessDay(holidays=DAYS[HOLIDAYS[:3]])])
def test_a_saved_model_and_its_tracker_keep_the_rule(step, tmp_path):
    fit = sj.Model(2, sj.Normal("y", ar=1), time="day", step=step).fit(DATA, starts=1)
    fit.save(tmp_path / "model.json")
    loaded = sj.load(tmp_path / "model.json")
    assert loaded.score(DATA) == pytest.approx(fit.log_likelihood, abs=1e-8)
    tracker = loaded.tracker()
    tracked = [tracker.update(row) for row in DATA.to_dict("records")]
    np.testing.assert_allclose(tracked, fit.filtered(), atol=1e-8)


def test_new_data_too_short_to_show_a_weekend_keep_their_holidays():
    fit = sj.Model(2, sj.Normal("y"), time="day").fit(DATA, starts=1)
    assert fit.score(FULL.iloc[[0, 3]]) == pytest.approx(fit.score(FULL.iloc[[0, 3]].assign(day=DAYS[:2])))


def test_a_file_of_the_first_format_counts_holidays_as_missing(tmp_path):
    timed("1B").save(path := tmp_path / "model.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 1}))
    assert sj.load(path).score(DATA) == pytest.approx(UNTIMED.score(blank(HOLIDAYS + GAP)), abs=1e-9)


def test_a_given_calendar_holds_for_gaps_simulation_and_forecasts():
    week = offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu", holidays=["2024-01-09", "2024-01-22"])
    days = pd.date_range("2024-01-07", periods=16, freq=week)
    data = timed(week).simulate(8, start="2024-01-05", seed=0)
    assert data.day.tolist() == days[:8].tolist()
    assert timed(week).forecast(8, data).index.tolist() == days[8:].tolist()
    assert on_grid(days.delete(4), week).time.tolist() == days.tolist()
    with pytest.raises(sj.SojournError, match="falls on a holiday"):
        on_grid(pd.date_range("2024-01-07", periods=4), week)


def test_simulations_and_forecasts_take_holidays_from_the_dates_of_covariates():
    hmm = sj.Model(2, sj.Normal("y", mean="x"), time="day", step="1C").given(VALUES | {"y.mean:x": 1})
    covariates = pd.DataFrame({"day": DAYS[:30].delete([7, 20, 21]), "x": np.arange(27.0)})
    data = hmm.simulate(27, covariates=covariates, seed=0)
    assert data.day.tolist() == covariates.day.tolist()
    assert hmm.forecast(20, data[:7], covariates[7:]).index.tolist() == covariates.day[7:].tolist()


@pytest.mark.parametrize(
    ("offset", "rule"),
    [
        *[(offsets.Day(3), None), (pd.DateOffset(months=2), "2MS"), (offsets.Week(weekday=4), "W-FRI")],
        *[(offsets.Week(weekday=6), "W"), (offsets.BMonthEnd(), "ME"), (offsets.QuarterEnd(), "QE")],
        *[(offsets.QuarterBegin(startingMonth=2), "QS-FEB"), (offsets.YearEnd(month=6), "YE-JUN")],
    ],
)
def test_offsets_average_over_the_periods_that_pandas_does(offset, rule):
    series = pd.Series(np.arange(800.0), pd.date_range("2024-01-01", periods=800))
    expected = series.resample(rule) if rule else series.resample("72h", origin="epoch")
    steps = on_grid(series.index, offset)
    np.testing.assert_allclose(steps.columns["y"], expected.mean())
    np.testing.assert_allclose(on_grid(series.index, steps.step).columns["y"], expected.mean())


@pytest.mark.parametrize("freq", ["W-FRI", "QE-JAN", "YS-JUL", "90min"])
def test_a_series_takes_its_own_frequency(freq):
    time = pd.date_range("2001-01-01", periods=12, freq=freq)
    steps = on_grid(time[:9], time.freq)
    assert [*steps.time, *times_after(steps.time[-1], steps.step, 3)] == time.tolist()


@pytest.mark.parametrize("step", [offsets.SemiMonthEnd(), pd.DateOffset(day=3), "1B-soon", "2C", "W-JAN"])
def test_an_offset_that_is_no_grid_is_refused(step):
    with pytest.raises(sj.SojournError, match="length of time"):
        timed(step)


def test_working_days_that_are_often_absent_are_missing_steps():
    values = {"transitions": [[0.9, 0.1], [0.1, 0.9]], "y.mean": [0, 3], "y.sd": 1}
    data = sj.Model(2, sj.Normal("y")).given(values).simulate(600, seed=0)
    data["day"] = pd.bdate_range("2022-01-03", periods=600)
    data = data[np.random.default_rng(0).random(600) < 0.5]
    inferred, told = (
        sj.Model(2, sj.Normal("y"), time="day", step=step).given(values) for step in (None, "1B")
    )
    assert inferred.score(data) == told.score(data)
