import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from tests.driven import MODELS, SHOES, STICKY, daily, normal, simulate, steered


def track(hmm, data):
    tracker = hmm.tracker()
    results = [(tracker.update(row), tracker.residuals) for row in data.to_dict("records")]
    return np.array([p for p, _ in results]), pd.DataFrame([z for _, z in results], data.index)


def assert_equals_filtered(hmm, data, first=0):
    expected = hmm.filtered(data, known_states=True)
    np.testing.assert_allclose(track(hmm, data)[0][first:], expected[first:], rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("name", MODELS)
def test_equals_filtered_with_missing_cells(name):
    hmm, data = MODELS[name], simulate(name, 90).drop(columns="state")
    rng = np.random.default_rng(1)
    for column in data.columns.drop("time", errors="ignore"):
        data[column] = data[column].mask((rng.random(90) < 0.15) & (data.index > 3))
    probabilities, residuals = track(hmm, data)
    np.testing.assert_allclose(probabilities, hmm.filtered(data), rtol=1e-7, atol=1e-10)
    expected, other = hmm.residuals(data), hmm.residuals(data, seed=1)
    assert residuals.isna().equals(expected.isna())
    not_random = expected == other
    np.testing.assert_allclose(residuals[not_random], expected[not_random], atol=1e-7)


def test_an_exact_about_turn_is_no_wilder_than_in_the_residuals_of_a_table():
    hmm = sj.Model(1, sj.VonMises("a")).given({"transitions": [[1]], "a.mean": 0, "a.concentration": 1})
    data = pd.DataFrame({"a": [np.pi, -np.pi] * 200})
    live, expected = (z.a * np.sign(data.a) for z in (track(hmm, data)[1], hmm.residuals(data, seed=0)))
    assert live.mean() == pytest.approx(expected.mean(), abs=0.1)


def test_residuals_of_counts_are_standard_normal():
    residuals = track(MODELS["counts"], simulate("counts", 1500))[1].y
    assert abs(residuals.mean()) < 0.1 and abs(residuals.std() - 1) < 0.07


def test_takes_no_look_ahead():
    tracker = SHOES.tracker()
    found = [tracker.update({"sales": label})[0] for label in ("medium", "low", "low")]
    assert found == pytest.approx([0.333333, 0.833333, 0.955711], abs=1e-6)
    assert tracker.state == 0


@pytest.mark.parametrize(
    "hmm",
    [
        normal(values={"transitions": [[1 - 1e-5, 1e-5], [3e-5, 1 - 3e-5]]}, time="time", step="1h"),
        daily(values={"transitions": [[1 - 1e-5, 1e-5], [3e-5, 1 - 3e-5]]}, timezone="Europe/Berlin"),
        daily(sj.Normal("y", ar=2), {"y.ar": [[0.5, 0.3], [0.9, -0.4]]}),
        steered(time="time", step="1h"),
    ],
)
def test_gaps_of_any_length(hmm):
    hours = np.cumsum([0, 1, 1, 1, 2, 1, 1, 7, 1, 1, 40, 1, 1, 5000, 1, 1, 30_000, 1, 1])
    time = pd.Timestamp("2024-03-30", tz="Europe/Berlin") + pd.to_timedelta(hours, "h")
    assert_equals_filtered(
        hmm, pd.DataFrame({"time": time, "y": np.random.default_rng(0).normal(1, 1, len(time))})
    )


def test_a_gap_of_a_billion_steps():
    tracker = normal(time="t", step=1).tracker()
    tracker.update({"t": 0, "y": 2})
    assert tracker.update({"t": 10**9, "y": None}) == pytest.approx([2 / 3, 1 / 3])
    assert tracker.flags == ("t: gap of 999999999", "y: missing")


@pytest.mark.parametrize(("step", "frequency"), [("1MS", "MS"), ("1B", "B"), ("1D", "D"), (None, "15min")])
def test_calendar_steps(step, frequency):
    time = pd.date_range("2024-02-01", periods=90, freq=frequency, tz="America/New_York")
    data = pd.DataFrame({"time": time, "y": np.random.default_rng(0).normal(1, 1, 90)})
    assert_equals_filtered(normal(time="time", step=step), data.drop([5, 6, 20, *range(40, 70)]))


@pytest.mark.parametrize("start", ["2024-03-30 20:00", "2024-10-26 20:00"])
def test_local_times_as_text_through_a_clock_change(start):
    hmm = daily(timezone="Europe/Berlin", step="30min")
    data = hmm.simulate(30, start=start, seed=0)
    as_logged = data.assign(time=data.time.dt.strftime("%Y-%m-%d %H:%M"))
    np.testing.assert_allclose(track(hmm, as_logged)[0], hmm.filtered(data), rtol=1e-7)


def test_stamps_that_drift_and_unix_time():
    hmm = daily(step="5min")
    data = hmm.simulate(40, start=pd.Timestamp("2024-01-01", tz="UTC"), seed=0)
    seconds = 1704067200 + 300 * np.arange(40) + np.append(0, np.random.default_rng(0).integers(-40, 40, 39))
    np.testing.assert_allclose(track(hmm, data.assign(time=seconds))[0], hmm.filtered(data), rtol=1e-7)


def test_an_outlier_that_only_a_forbidden_state_explains():
    hmm = sj.Model(3, sj.Normal("y"), sj.Transitions(forbid=[(0, 2)]), initial=[1, 0, 0]).given(
        {"transitions": [[0.9, 0.1, 0], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]], "y.mean": [0, 3, 1000], "y.sd": 1}
    )
    data = pd.DataFrame({"y": [0.1, 1000, -1000, 1000, 3, 0]})
    assert_equals_filtered(hmm, data)
    assert track(hmm, data)[1].y[1] > 30
    for probabilities in (track(hmm, data * 1e12)[0], hmm.filtered(data * 1e12)):
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_known_states_and_alternating_sequences():
    hmm = normal(sj.Normal("y", ar=1), values={"y.ar": 0.5}, sequence="id", known_states="seen")
    data = hmm.simulate(15, 3, seed=0).sample(frac=1, random_state=0).reset_index(drop=True)
    data.loc[::4, "seen"] = data.state[::4]
    assert_equals_filtered(hmm, data)


@pytest.mark.parametrize(
    ("cell", "flag"),
    [
        ("ERR", "unreadable"),
        ([1, 2], "unreadable"),
        (None, "missing"),
        ("", "missing"),
        (pd.NA, "missing"),
        (float("inf"), "out of range"),
        (10**400, "unreadable"),
        (350, "out of range"),
    ],
)
def test_a_bad_value_counts_as_missing(cell, flag):
    hmm, data = MODELS["daily-ar"], simulate("daily-ar", 8)
    rows, tracker = data.to_dict("records"), hmm.tracker()
    rows[4]["y"], data.loc[4, "y"] = cell, np.nan
    flags = {0: ("y: lacks a lag",), 4: (f"y: {flag}",), 5: ("y: lacks a lag",)}
    for k, expected in enumerate(hmm.filtered(data).to_numpy()):
        assert tracker.update(rows[k]) == pytest.approx(expected)
        assert tracker.flags == flags.get(k, ())


def test_values_that_no_state_gives():
    counts = sj.Model(2, sj.Poisson("n")).given({"transitions": STICKY, "n.rate": [0, 0]})
    cases = [(counts, -1, "n: out of range"), (counts, 2.5, "n: out of range"), (counts, 3, "n: impossible")]
    for hmm, cell, flag in [
        *cases,
        (SHOES, "none", "sales: out of range"),
        (normal(), 1e300, "y: impossible"),
    ]:
        tracker, blank = hmm.tracker(), hmm.tracker()
        assert tracker.update(cell) == pytest.approx(blank.update(None))
        assert tracker.flags == (flag,) and np.isnan(tracker.residual)


def test_trials_and_truth_values():
    tracker = MODELS["trials"].tracker()
    for trials in (2, -3, 4.5):
        tracker.update({"y": 3, "n": trials})
        assert tracker.flags == ("y: out of range",)
    hmm = sj.Model(2, sj.Bernoulli("b")).given({"transitions": STICKY, "b.prob": [0.1, 0.8]})
    found = track(hmm, pd.DataFrame({"b": ["True", False, "1", 0.0]}))[0]
    np.testing.assert_allclose(found, hmm.filtered([1, 0, 1, 0]))


def test_a_known_group_has_its_own_effects_and_another_is_typical():
    model = sj.Model(2, sj.Normal("y", mean="(1 | id)"), sequence="id")
    data = model.given({"transitions": STICKY, "y.mean": [0, 4], "y.sd": 1, "y.mean:sd(id)": 1}).simulate(
        60, 6, seed=0
    )
    fit = model.fit(data, starts=1)
    assert_equals_filtered(fit, data)
    typical = normal(values={key: fit.parameters[key] for key in ("transitions", "y.mean", "y.sd")})
    np.testing.assert_allclose(track(fit, data[:9].assign(id="new"))[0], typical.filtered(data[:9]))


def test_an_unseen_level_of_a_covariate_is_flagged():
    tracker = MODELS["covariates"].tracker()
    tracker.update({"y": 1, "x": "0.5", "kind": "a"})  # which lacks the lag of x
    for kind in ("a", "z", "b"):
        assert tracker.update({"y": 1, "x": "0.5", "kind": kind}).sum() == pytest.approx(1)
        assert bool(tracker.flags) == (kind == "z")


def test_late_repeated_and_unreadable_stamps_are_skipped():
    hmm, data = MODELS["daily-ar"], simulate("daily-ar", 8)
    rows, tracker = data.to_dict("records"), hmm.tracker()
    for row in rows[:5]:
        before = tracker.update(row)
    for time, flag in [
        (rows[4]["time"], "repeated"),
        (rows[1]["time"], "late"),
        ("soon", "unreadable"),
        (None, "unreadable"),
    ]:
        assert tracker.update({"time": time, "y": 900}) == pytest.approx(before)
        assert tracker.skipped and tracker.flags == (f"time: {flag}",) and np.isnan(tracker.residual)
    assert [tracker.update(row) for row in rows[5:]][-1] == pytest.approx(hmm.filtered(data).iloc[-1])


@pytest.mark.parametrize("place", [0, 5])
def test_one_stamp_far_ahead_does_not_silence_the_feed(place):
    hmm, data = MODELS["daily-ar"], simulate("daily-ar", 12)
    rows, tracker = data.to_dict("records"), hmm.tracker()
    rows.insert(place, {"time": "2099-01-01 00:00", "y": 400})
    assert [tracker.update(row) for row in rows][-1] == pytest.approx(hmm.filtered(data).iloc[-1])


@pytest.mark.parametrize("time", ["9999-12-31", "0001-01-01", 1e300])
def test_a_stamp_that_no_grid_holds_is_skipped(time):
    tracker = (daily() if isinstance(time, str) else normal(time="time", step=1)).tracker()
    tracker.update({"time": "2024-01-01" if isinstance(time, str) else 0, "y": 1})
    assert np.isfinite(tracker.update({"time": time, "y": 1})).all() and tracker.skipped


def test_a_model_that_follows_the_clock_asks_for_the_time():
    with pytest.raises(sj.SojournError, match="'time'"):
        daily().tracker().update({"y": 1})


def test_a_pickled_tracker_goes_on():
    hmm, data = MODELS["daily-ar"], simulate("daily-ar", 12)
    tracker = hmm.tracker()
    for row in data.itertuples():
        tracker = pickle.loads(pickle.dumps(tracker))
        tracker.update(row)
    assert tracker.probabilities == pytest.approx(hmm.filtered(data).iloc[-1])


def test_memory_does_not_grow():
    tracker = normal(time="t", step=1).tracker()
    for t in range(10):
        tracker.update({"t": t, "y": 0.0})
    tracemalloc.start()
    for t in range(10, 3000):
        tracker.update({"t": t, "y": t % 97 / 40})
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert grown < 10_000


def test_a_row_whose_covariate_takes_a_rate_below_zero_is_flagged():
    model = sj.Model(2, sj.Poisson("n", rate="x", links={"rate": "identity"}))
    hmm = model.given({"transitions": STICKY, "n.rate": [1, 5], "n.rate:x": [1, 1]})
    tracker = hmm.tracker()
    assert tracker.update({"n": 0, "x": -3}) == pytest.approx(hmm.stationary().to_numpy()[0])
    assert tracker.flags == ("n: out of range",)
