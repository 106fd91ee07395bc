"""Logs of changes, repeated stamps, dates beside times, sampling rates and mixed schedules."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sojourn as sj
from sojourn.timegrid.gridding.arrange import arrange
from sojourn.timegrid.steps import Request
from sojourn.timegrid.times.dates import are_dates

VALUES = {"transitions": [[0.9, 0.1], [0.2, 0.8]], "y.mean": [0, 3], "y.sd": 1}
START = pd.Timestamp("2024-02-01 22:00")
Y = np.random.default_rng(0).normal(size=300) + 3 * (np.arange(300) // 20 % 2)


def model(**settings):
    return sj.Model(2, sj.Normal("y"), **({"time": "t"} | settings))


def on_grid(time, y=None, kind="number", **settings):
    y = np.zeros(len(time)) if y is None else y
    return arrange({"t": time, "y": y}, Request({"y": kind}, ("y",), "t", **settings))


def after(gaps, unit="min"):
    return START + pd.to_timedelta(np.cumsum(gaps), unit)


@pytest.mark.parametrize(
    "cells",
    [
        *[["5 mars 2024", "6 mars 2024"], ["5. Mrz 2024", "6. Mrz 2024"], ["5 mrt. 2024", "6 mrt. 2024"]],
        *[["mar., 5 mar. 2024", "mié., 6 mar. 2024"], ["5 de março de 2024", "6 de março de 2024"]],
        *[["Dienstag, 5. März 2024", "Mittwoch, 6. März 2024"], ["5 марта 2024", "6 марта 2024"]],
    ],
)
def test_month_names(cells):
    assert on_grid(cells).time.tolist() == [pd.Timestamp(2024, 3, day) for day in (5, 6)]


@pytest.mark.parametrize("word", ["Marker", "Monday", "jui"])
def test_a_word_that_is_no_month_is_refused(word):
    with pytest.raises(sj.SojournError, match="not a date"):
        on_grid([f"5 {word} 2024", f"6 {word} 2024"])


def test_which_cells_are_dates():
    dates = ["2024-01-31", "1/2/2024 9:30 PM", "10:00", "126:00:00.5", "Mar-24", "2024Q1", "3. März 2024"]
    others = ["Mar", "Total 2024", "12 rows", "Exported 2024-01-31", "1.2024", "20240131", "-3.5", "", None]
    assert are_dates(pa.array(dates + others)).tolist() == [True] * len(dates) + [False] * len(others)


@pytest.mark.parametrize(
    "form", ["%F %T.%f%z [Europe/Paris]", "%FT%R%z[Europe/Paris]", "%d.%m.%Y %R Europe/Paris", "%F %T %Z"]
)
def test_stamps_that_name_their_zone(form):
    time = pd.date_range("2024-10-26", periods=120, freq="30min", tz="Europe/Paris")
    steps = on_grid(time.strftime(form))
    assert steps.time.tz_localize(None).tolist() == time.tz_localize(None).tolist()
    assert steps.timezone == ("Europe/Paris" if "Paris" in form else None)


@pytest.mark.parametrize(
    ("gaps", "step"),
    [
        *[([90] * 60 + [60] * 60, "30min"), ([90] * 100 + [60] * 10, "30min"), ([60, 90] * 50, "30min")],
        *[
            ([60] * 50 + [45] * 50, "15min"),
            ([5] * 50 + [15] * 50, "5min"),
            ([180, 180, 180, 900 + 60] * 20, "3h"),
        ],
        *[
            ([50] * 50 + [70] * 50, None),
            ([60] * 50 + [50] * 50, None),
            ([75] * 100 + [90] * 100, None),
            (np.random.default_rng(0).uniform(60, 90, 200), None),
        ],
        *[([10] * 9 + [13, 10, 10, 20, 4] * 3 + [10] * 40, "10min"), ([7] * 40 + [5, 7, 7] * 3, "7min")],
    ],
)
def test_a_step_is_one_that_most_gaps_are_multiples_of(gaps, step):
    if step is None:
        with pytest.raises(sj.SojournError, match=r"no regular step.*--step"):
            on_grid(after(gaps))
    else:
        assert on_grid(after(gaps)).step == step


@pytest.mark.parametrize(("seconds", "scatter"), [(90, 0.1), (420, 0.1), (420, 0.2)])
def test_stamps_that_scatter_about_an_unusual_step_keep_it(seconds, scatter):
    times = (np.arange(300) * 1.001 + np.random.default_rng(0).uniform(-scatter, scatter, 300)) * seconds
    assert pd.Timedelta(on_grid(START + pd.to_timedelta(times, "s")).step) == pd.Timedelta(seconds, "s")


def test_tenths_that_are_mostly_absent_are_no_rounded_rate():
    assert on_grid(np.flatnonzero(np.random.default_rng(0).random(1500) < 0.4) * 0.1).step == 0.1


def test_a_new_phase_makes_no_false_gaps():
    late = np.r_[np.zeros(400), np.full(200, 1350)] + np.random.default_rng(0).integers(-3, 4, 600)
    steps = on_grid(START + pd.to_timedelta(300 * np.arange(600) + late, "s"), np.arange(600), "count")
    assert np.count_nonzero(np.diff(steps.step_of_row) != 1) == 1


FORMS = {
    "ns": lambda seconds: START + pd.to_timedelta(np.rint(seconds * 1e9), "ns"),
    "ms": lambda seconds: START + pd.to_timedelta(np.rint(seconds * 1e3), "ms"),
    "seconds": lambda seconds: seconds,
    "rounded seconds": lambda seconds: seconds.round(3),
    "unix": lambda seconds: 1_706_824_801 + seconds,
    "unix ms": lambda seconds: 1_706_824_801_234 + (seconds * 1e3).astype(np.int64),
}


@pytest.mark.parametrize("lost", [0.002, 0.02, 0.1])
@pytest.mark.parametrize("rate", [400, 512, 600])
def test_a_fast_rate_shows_in_milliseconds_although_readings_are_lost(rate, lost):
    kept = np.flatnonzero(np.random.default_rng(0).random(6000) > lost)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.round(kept / rate * 1000), "ms")
    steps = arrange(pd.DataFrame({"t": times, "y": 1.0}), Request({"y": "number"}, ("y",), "t"))
    np.testing.assert_array_equal(steps.step_of_row, kept - kept[0])


@pytest.mark.parametrize("rate", [256, 128, 60, 30, 300, 51.2, 30000 / 1001])
@pytest.mark.parametrize("form", FORMS)
def test_a_sampling_rate_has_only_its_true_gaps(rate, form):
    samples = np.delete(np.arange(30_000), [5, *range(900, 950)])
    steps = on_grid(FORMS[form](samples / rate))
    np.testing.assert_array_equal(steps.step_of_row, samples)
    later = on_grid(FORMS[form]((5_000_017 + samples[:700]) / rate), step=steps.step)
    np.testing.assert_array_equal(later.step_of_row, samples[:700])


def test_a_rate_survives_saving_and_runs_on(tmp_path):
    time = FORMS["ns"](np.arange(600) / 60)
    model().fit({"t": time[:300], "y": Y}, starts=1).save(tmp_path / "model.json")
    hmm = sj.load(tmp_path / "model.json")
    ahead = hmm.forecast(300, {"t": time[:300], "y": Y}).index
    assert abs(ahead - time[300:]).max() <= pd.Timedelta(1, "us")
    assert hmm.simulate(60 * 600 + 1, start=START, seed=0).t.iloc[-1] == START + pd.Timedelta("10min")
    assert hmm.score({"t": np.arange(300) / 60, "y": Y}) == pytest.approx(
        hmm.score({"t": time[:300], "y": Y})
    )
    with pytest.raises(sj.SojournError, match="plain numbers"):
        hmm.score({"t": np.arange(300), "y": Y})


@pytest.mark.parametrize("nothing", [0, np.nan])
@pytest.mark.parametrize(
    ("form", "step"),
    [
        *[(lambda t: t.as_unit("s").asi8, None), (lambda t: t.as_unit("s").asi8, 7200)],
        *[(lambda t: t.strftime("%Y%m%d%H%M").astype(int), None), (lambda t: t.astype(str), None)],
    ],
)
def test_a_row_with_neither_time_nor_value_is_no_step(form, step, nothing):
    clean = pd.DataFrame({"id": np.arange(300) // 100, "t": form(after([120] * 300)), "y": Y})
    empty = pd.DataFrame({"id": [0, 1, 2, 7], "t": nothing, "y": np.nan}, [-0.5, 150.5, 299.5, 400])
    data = pd.concat([clean, empty]).sort_index()
    hmm = model(sequence="id", step=step).given(VALUES)
    assert hmm.score(data) == pytest.approx(hmm.score(clean))
    smoothed = hmm.smoothed(data)
    np.testing.assert_allclose(smoothed.loc[clean.index], hmm.smoothed(clean))
    np.testing.assert_array_equal(smoothed.loc[[-0.5, 150.5]], smoothed.loc[[0, 150]])
    assert hmm.residuals(data).y.isna().tolist() == data.y.isna().tolist()
    with pytest.raises(sj.SojournError, match=r"row \S+\.5"):
        hmm.score(data.fillna({"y": 1}))


@pytest.mark.parametrize("how", ["first", "last", "mean"])
def test_duplicates_are_settled_as_pandas_does(how):
    data = pd.DataFrame({"t": after([5] * 300)[np.random.default_rng(1).integers(200, size=300)], "y": Y})
    expected = model().given(VALUES).score(data.groupby("t").agg(how))
    assert model(duplicates=how).given(VALUES).score(data) == pytest.approx(expected)
    with pytest.raises(sj.SojournError, match=r"different quantities.*where=.*sequence=.*duplicates="):
        model().given(VALUES).score(data)


@pytest.mark.parametrize("kind", ["count", "label"])
@pytest.mark.parametrize("apart", [0, 1])
def test_counts_and_labels_in_one_step_are_picked_and_never_averaged(kind, apart):
    time, y = after([300] * 99 + [apart], "s"), np.arange(100)
    assert on_grid(time, y, kind, duplicates="last").columns["y"][-1] == 99
    with pytest.raises(sj.SojournError, match=r"never averaged.*'first' or 'last'"):
        on_grid(time, y, kind, duplicates="mean")
    with pytest.raises(sj.SojournError, match="finer step"):
        on_grid(time, y, kind, duplicates="last", step="1h")


@pytest.mark.parametrize("step", [None, "1h"])
def test_fixes_with_one_stamp(step):
    track = pd.DataFrame({"t": after([60, 60, 0, 60, 60]), "x": [0, 9, 1, 3, 6], "y": 0})
    assert sj.steps_and_angles(track, time="t", step=step, duplicates="last").step[[0, 2, 3]].tolist() == [
        1,
        2,
        3,
    ]


LOG = pd.DataFrame({"t": after(np.random.default_rng(2).geometric(0.2, 300)), "y": Y, "x": Y[::-1]})


@pytest.mark.parametrize("step", [None, "30s", "10min"])
def test_held_values_are_those_in_force_at_each_step(step):
    log = LOG.assign(y=LOG.y.mask(LOG.index == 7), id=LOG.index // 150)
    grid = step or "min"
    full = pd.concat(
        part.set_index("t").reindex(
            pd.date_range(*part.t.dt.ceil(grid).iloc[[0, -1]], freq=grid), method="ffill"
        )
        for _, part in log.groupby("id")
    ).rename_axis("t")
    held, plain = (
        sj.Model(2, sj.Normal("y", mean="x"), time="t", sequence="id", step=step, hold=hold).given(
            VALUES | {"y.mean:x": 0.1}
        )
        for hold in (True, False)
    )
    assert held.score(log[::-1]) == pytest.approx(plain.score(full))
    pd.testing.assert_frame_equal(held.spells(log), plain.spells(full))
    assert held.decode(log).index.equals(log.index)


def test_a_long_hold_is_no_gap_and_a_fine_log_needs_a_step():
    assert on_grid([0, 1.5, 9000.5], [1, 2, 3], hold=True, step=0.5).columns["y"].sum() == 3 + 2 * 17_998 + 3
    assert on_grid([0, 0.6, 1, 2.4], hold=True).step == 0.2
    with pytest.raises(sj.SojournError, match="--step"):
        on_grid(after([0, 61_001, 300_017, 45_000], "ms"), hold=True)


def test_shares_and_comparisons_count_held_steps():
    log = LOG.assign(y=np.where(LOG.t.diff().shift(-1) > pd.Timedelta("5min"), 8, 0) + Y % 1)
    full = log.set_index("t").resample("min").ffill()
    held, plain = (
        sj.compare([model(hold=hold)], data, starts=1, holdout=0.2)
        for hold, data in ((True, log), (False, full))
    )
    pd.testing.assert_frame_equal(held.table, plain.table, atol=1e-4)
    pd.testing.assert_frame_equal(held.best.summary().states, plain.best.summary().states, atol=1e-4)
    with pytest.raises(sj.SojournError, match="all hold"):
        sj.compare([model(hold=True), model(step="1min")], log)


WHOLE = after([1] * 300)


@pytest.mark.parametrize(
    "day", [WHOLE.strftime("%d/%m/%Y"), WHOLE.date, WHOLE.normalize(), WHOLE.strftime("%Y%m%d").astype(int)]
)
@pytest.mark.parametrize(
    "clock", [WHOLE.strftime("%I:%M %p"), WHOLE.strftime("%H.%M.%S"), WHOLE.time, WHOLE - WHOLE.normalize()]
)
def test_dates_and_times_of_day_are_joined(day, clock):
    data = pd.DataFrame({"t": day, "clock": clock, "y": Y, "site": "a"})
    named, found = (arrange(data, model(time=time)._spec.request) for time in (["t", "clock"], "t"))
    assert named.time.tolist() == found.time.tolist() == WHOLE.tolist()
    assert not named.notes and "times of day in clock" in found.notes[0]


def test_a_saved_model_remembers_the_join(tmp_path):
    data = pd.DataFrame({"t": WHOLE.date, "clock": WHOLE.time, "y": Y})
    fit = model().fit(data, starts=1)
    fit.save(tmp_path / "model.json")
    hmm = sj.load(tmp_path / "model.json")
    for form in (data, data.assign(t=WHOLE), data.assign(t=WHOLE).drop(columns="clock")):
        assert hmm.score(form) == pytest.approx(fit.log_likelihood)
    assert hmm.forecast(1, data[:1]).index[0] == WHOLE[1]
    with pytest.raises(sj.SojournError, match="clock"):
        hmm.score(data.drop(columns="clock"))
    with pytest.raises(sj.SojournError, match="--time Date --time Time"):
        model(time="clock").fit(data)


def test_covariates_ahead_may_have_two_time_columns():
    hmm = sj.Model(2, sj.Normal("y", mean="x"), time=["t", "clock"], step="1min").given(
        VALUES | {"y.mean:x": 1}
    )
    covariates = pd.DataFrame({"t": WHOLE.date, "clock": WHOLE.time, "x": Y})
    data = hmm.simulate(100, covariates=covariates[:100], seed=0)
    assert data.t.tolist() == WHOLE[:100].tolist()
    by_time, in_order = (hmm.forecast(50, data, ahead) for ahead in (covariates, covariates[100:150][["x"]]))
    pd.testing.assert_frame_equal(by_time.summary(), in_order.summary())


def test_dates_that_repeat_only_across_subjects_are_not_joined():
    data = pd.DataFrame(
        {"id": [0, 0, 1, 1], "t": [datetime.date(2024, 1, day) for day in (1, 2, 1, 2)], "y": 0}
    )
    steps = arrange(
        data.assign(woke=["07:15", "09:40", "06:00", "06:30"]), model(sequence="id")._spec.request
    )
    assert (steps.step, steps.notes) == ("1D", ())


@pytest.mark.parametrize(
    "settings",
    [
        {"time": ["a", "b", "c"]},
        {"time": ["t", "t"]},
        {"hold": "yes"},
        {"duplicates": "max"},
        {"time": None, "hold": True},
    ],
)
def test_wrong_settings_are_refused(settings):
    with pytest.raises(sj.SojournError, match=list(settings)[-1]):
        model(**settings)
