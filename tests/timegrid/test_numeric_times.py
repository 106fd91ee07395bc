"""Numbers that spell times, and numbers that only seem to."""

import re

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.timegrid.gridding.arrange import arrange
from sojourn.timegrid.steps import Request


def on_grid(time, step=None, name="t"):
    return arrange({name: np.asarray(time)}, Request({}, (), name, step))


def written(time, form):
    return (time.to_period("Q") if "%q" in form else time).strftime(form).astype(float)


@pytest.mark.parametrize(
    ("start", "freq", "form"),
    [
        *[("2023-12-01", "D", "%Y%j"), ("2021-01-01", "QS", "%Y%q"), ("2021-01-01", "QS", "%Y.%q")],
        *[("1871-01-01", "MS", "%Y.%m"), ("2020-06-01", "7D", "%G%V"), ("2010-01-01", "MS", "%Y%m")],
        *[("2024-01-15", "D", "%Y%m%d"), ("2024-01-31", "5min", "%Y%m%d%H%M%S")],
    ],
)
@pytest.mark.parametrize("name", ["t", "date"])
def test_digits_after_a_whole_year_are_read(start, freq, form, name):
    time = pd.date_range(start, periods=60, freq=freq)
    steps = on_grid(written(time, form).delete(7), name=name)
    assert steps.time.tolist() == time.tolist()
    for rows in (slice(15, 16), slice(1, 3)):  # new data, which show no jump
        assert on_grid(written(time, form)[rows], steps.step, name).time.tolist() == time[rows].tolist()


@pytest.mark.parametrize(
    ("start", "freq", "form"),
    [
        *[("2024-01-15", "D", "%y%m%d"), ("2020-01-01", "B", "%y%m%d"), ("1999-12-01", "D", "%y%m%d")],
        *[("2019-01-01", "MS", "%y%m%d"), ("2013-05-01", "MS", "%y%m"), ("1970-01-01 13:05", "5min", "%H%M")],
        *[("1970-01-01", "15min", "%H%M"), ("1970-01-01 09:00", "10s", "%H%M%S")],
    ],
)
def test_short_years_and_times_of_day_are_refused_with_a_step_that_reads_them(start, freq, form):
    time = pd.date_range(start, periods=60, freq=freq)
    numbers = np.random.default_rng(0).permutation(written(time, form))
    with pytest.raises(sj.SojournError, match="--step") as refusal:
        on_grid(numbers)
    step = re.search("step='(.+?)'", str(refusal.value))[1]
    assert on_grid(numbers, step).time.tolist() == time.tolist()
    assert on_grid(numbers, 1).time.dtype == float


@pytest.mark.parametrize("form", ["%d%m%y", "%m%d%y", "%d%m%Y", "%m%d%Y", "%y%m%d%H%M"])
@pytest.mark.parametrize("step", [None, "1D"])
def test_layouts_that_one_value_could_not_settle_are_refused(form, step):
    with pytest.raises(sj.SojournError, match="write them as"):
        on_grid(written(pd.date_range("2024-01-15", periods=90), form), step)


@pytest.mark.parametrize(
    "time",
    [
        *[
            100_001 + np.arange(10),
            100_101 + np.arange(12),
            100_001 + 100 * np.arange(50),
            150_001 + np.arange(9),
        ],
        *[150_000_000 + np.arange(300), 150_000_000 + 100 * np.arange(300), 3 * 10**9 + np.arange(9)],
        *[np.r_[0:50, 100:150], [0, 50, 100, 150], [0, 7, 14, 28, 56, 112], np.arange(1990, 2024)],
        [1, 2, 3, 1900],
    ],
)
def test_step_numbers_stay_numbers(time):
    steps = on_grid(time)
    assert steps.to_rows(steps.time).tolist() == list(time)


def test_step_numbers_with_random_gaps_are_never_taken_for_times():
    rng = np.random.default_rng(0)
    for first in rng.integers(10 ** rng.integers(1, 6, 200)):
        assert on_grid(first + np.flatnonzero(rng.random(150) < 0.8)).step == 1


def test_unix_days_of_the_last_century_are_dates():
    time = pd.date_range("1985-01-01", periods=30, freq="B", tz="UTC")
    assert on_grid(time.as_unit("s").asi8).time.tolist() == time.tolist()


def test_a_tracker_reads_short_dates():
    values = {"transitions": [[0.9, 0.1], [0.2, 0.8]], "y.mean": [0, 2], "y.sd": 1}
    hmm = sj.Model(2, sj.Normal("y"), time="t", step="1D").given(values)
    data = hmm.simulate(40, start="2020-01-01", seed=0).drop([3, 4])
    tracker = hmm.tracker()
    rows = data.assign(t=data.t.dt.strftime("%y%m%d").astype(int)).to_dict("records")
    np.testing.assert_allclose([tracker.update(row) for row in rows], hmm.filtered(data))
