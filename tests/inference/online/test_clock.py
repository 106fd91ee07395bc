"""A tracker whose clock jumps, scatters or is replayed, and whose feed is a mess."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.timegrid.gridding.arrange import arrange
from sojourn.timegrid.steps import Request
from tests.driven import MODELS, STICKY, daily, normal, simulate

HMM = MODELS["daily-ar"]
DATA = simulate("daily-ar", 200).drop(columns="state")
ROWS = DATA.to_dict("records")


def shifted(rows, days):
    return [row | {"time": row["time"] + pd.Timedelta(days=days)} for row in rows]


def feed(tracker, rows):
    return [(tracker.update(row), tracker.flags, tracker.skipped) for row in rows]


def assert_stands_after(tracker, rows):
    assert tracker.time == rows[-1]["time"]
    assert tracker.probabilities == pytest.approx(HMM.filtered(pd.DataFrame(rows)).iloc[-1], rel=1e-9)


@pytest.mark.parametrize("before", [0, 10])
@pytest.mark.parametrize("count", [1, 2, 3, 120])
def test_a_clock_that_jumps_and_comes_back(before, count, tmp_path):
    good, wrong, later = ROWS[:before], shifted(ROWS[before:][:count], 4383), ROWS[before + count :][:3]
    tracker = HMM.tracker()
    feed(tracker, good + wrong + later[:1])
    tracker.save(tmp_path / "state.json")
    tracker = sj.load(tmp_path / "state.json")
    assert [flags for _, flags, _ in feed(tracker, later[1:])] == [("time: went back",), ()]
    assert_stands_after(tracker, good + later)


def test_a_clock_that_jumps_again_and_again():
    wrong = [shifted(ROWS[k : k + 1], 4000 * k)[0] for k in range(1, 9)]
    tracker = HMM.tracker()
    feed(tracker, ROWS[:20] + wrong + ROWS[28:31])
    assert_stands_after(tracker, ROWS[:20] + ROWS[28:31])


@pytest.mark.parametrize(("step", "first"), [(None, "2036-02-07"), ("1B", "2024-02-03")])
def test_a_wrong_first_stamp_does_not_silence_the_feed(step, first):
    tracker = normal(time="time", step=step).tracker()
    feed(tracker, [{"time": time, "y": 0} for time in (first, "2024-02-05", "2024-02-06", "2024-02-07")])
    assert tracker.flags == () and tracker.time.day == 7


def test_a_history_that_ends_on_a_wrong_clock():
    tracker = HMM.tracker(history=pd.DataFrame(ROWS[:20] + shifted(ROWS[20:40], 300)))
    feed(tracker, ROWS[40:43])
    assert_stands_after(tracker, ROWS[:20] + ROWS[40:43])


def test_a_replay_over_long_gaps_and_a_wrong_clock_changes_nothing():
    true = [row for k in range(6) for row in shifted(ROWS[5 * k : 5 * k + 5], 30 * k)]
    rows, tracker = true[:22] + shifted(true[22:24], 4383) + true[24:], HMM.tracker()
    feed(tracker, rows)
    assert all(skipped for _, _, skipped in feed(tracker, rows))
    assert_stands_after(tracker, true[:22] + true[24:])


def test_delayed_readings_from_a_true_gap_lose_nothing():
    tracker = HMM.tracker()
    feed(tracker, ROWS[:10] + ROWS[150:160] + ROWS[10:14] + ROWS[160:161])
    assert tracker.flags == ()
    assert_stands_after(tracker, ROWS[:10] + ROWS[150:161])


@pytest.mark.parametrize(("offset", "jitter"), [(100, 80), (150, 20), (0, 80), (60, 10)])
def test_stamps_that_scatter_off_the_round_times(offset, jitter):
    hmm, rng = daily(step="5min"), np.random.default_rng(0)
    data = hmm.simulate(400, start="2024-01-01", seed=0)
    data["time"] += pd.to_timedelta(offset + rng.uniform(-jitter, jitter, 400), "s")
    found = feed(hmm.tracker(), data.to_dict("records"))
    assert not any(flags for _, flags, _ in found[10:])
    np.testing.assert_allclose([p for p, _, _ in found[100:]], hmm.filtered(data)[100:], atol=2e-3)
    found = feed(hmm.tracker(history=data[:380]), data[380:].to_dict("records"))
    np.testing.assert_allclose([p for p, _, _ in found], hmm.filtered(data)[380:], atol=2e-3)


@pytest.mark.parametrize(("offset", "jitter"), [(100, 80), (75, 80), (150, 20), (130, 30), (40, 60)])
@pytest.mark.parametrize("seed", range(3))
def test_a_tracker_has_the_grid_of_a_table_of_the_stamps_so_far(offset, jitter, seed):
    rng, tracker = np.random.default_rng(seed), normal(time="time", step="5min").tracker()
    steps = np.flatnonzero(rng.random(80) < 0.9)
    seconds = 300 * steps + offset + rng.uniform(-jitter, jitter, len(steps))
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds.round(3), "s")
    for count, time in enumerate(times, 1):
        tracker.update({"time": time, "y": 0})
        if count >= 20:
            assert tracker.time == arrange({"time": times[:count]}, Request({}, (), "time", "5min")).time[-1]


def test_a_slow_clock_that_scatters_loses_no_reading():
    seconds = 301 * np.arange(1000) + np.random.default_rng(0).uniform(-10, 10, 1000)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds.round(3), "s")
    tracker = normal(time="time", step="5min").tracker()
    found = feed(tracker, [{"time": time, "y": 0} for time in times])
    assert {flags for _, flags, _ in found} == {(), ("time: gap of 1",)}
    assert tracker.time == arrange({"time": times}, Request({}, (), "time", "5min")).time[-1]


@pytest.mark.parametrize("spacing", ["10s", "1min", "150s", "200s", "4min"])
def test_readings_finer_than_the_step_keep_to_round_times(spacing):
    tracker, times = normal(time="time", step="5min").tracker(), set()
    for time in pd.date_range("2024-01-01", "2024-01-01 01:00", freq=spacing):
        tracker.update({"time": time, "y": 0})
        times.add(tracker.time)
    assert sorted(times) == list(pd.date_range("2024-01-01", periods=13, freq="5min"))


@pytest.mark.parametrize("name", MODELS)
def test_every_value_that_is_not_scored_has_a_flag(name):
    rng, tracker = np.random.default_rng(0), MODELS[name].tracker()
    rows, faults = simulate(name, 80).to_dict("records"), [None, "", "ERR", np.inf, -999, -1, 1e300, "z"]
    for k in np.cumsum(rng.choice([1, 1, 1, 1, 2, 0, -1], 70)) % 80:
        tracker.update({c: faults[rng.integers(8)] if rng.random() < 0.1 else v for c, v in rows[k].items()})
        for column in (column for column, z in tracker.residuals.items() if np.isnan(z)):
            named = [part for flag in tracker.flags for part in flag.split(":")[0].split(",")]
            assert column in named or (tracker.skipped and tracker.flags)


def changes(seconds):
    rng = np.random.default_rng(0)
    time = pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.exponential(seconds, 40).cumsum().round(), "s")
    return pd.DataFrame({"time": time, "y": np.where(rng.random(40) < 0.1, np.nan, rng.normal(1, 0.4, 40))})


def twice():
    data = changes(1).assign(time=pd.Timestamp("2024-03-01") + pd.to_timedelta(np.arange(40) * 3 // 5, "h"))
    return data.assign(y=data.y.mask(data.index == 10))


def prices():
    data = normal(time="time", step="1D").simulate(43, start="2024-03-01", seed=0).drop([7, 20, 21])
    return data.assign(y=np.exp(data.y.cumsum()).mask(data.index == 30))


def two_columns():
    return DATA[:40].assign(day=DATA.time.dt.strftime("%Y-%m-%d"), hour=DATA.time.dt.time, y=DATA.y / 400)


def fast():
    return pd.DataFrame({"t": np.delete(np.arange(45), [5, 20, 21, 22, 30]) / 256, "y": changes(1).y})


def simulated(family, values):
    hmm = sj.Model(2, family, time="t", step=1).given({"transitions": STICKY} | values)
    data = hmm.simulate(40, covariates={"sum(v)": 9}, seed=0).drop(columns="sum(v)", errors="ignore")
    return hmm, data.assign(y=data.y.mask(data.index % 9 == 5))


AR = {"emission": sj.Normal("y", ar=1), "values": {"y.ar": 0.5}}
TIMES = {
    "hold": (normal(**AR, time="time", step="1min", hold=True), changes(400)),
    "hold by days": (normal(time="time", step="1D", hold=True), changes(200_000)),
    "hold with a cycle": (daily(hold=True), changes(9000)),
    **{
        how: (normal(**AR, time="time", step="1h", duplicates=how), twice())
        for how in ("first", "last", "mean")
    },
    "returns": (
        normal(sj.Normal("diff(log(y))", ar=1), None, AR["values"], time="time", step="1D"),
        prices(),
    ),
    "votes": simulated(
        sj.Multinomial(["y", "b", "c"], name="v"), {"v.probs": [[0.2, 0.7, 0.1], [0.6, 0.2, 0.2]]}
    ),
    "shares": simulated(
        sj.Beta("y", zero_inflated=True, one_inflated=True),
        {"y.mean": [0.3, 0.7], "y.sd": 0.1, "y.zero": [0.3, 0.1], "y.one": [0.1, 0.4]},
    ),
    "meter": simulated(sj.Poisson("diff(y)"), {"y.rate": [1, 5]}),
    "two columns": (normal(time=["day", "hour"], step="1h"), two_columns()),
    "256 Hz": (normal(**AR, time="t", step="256Hz"), fast()),
}


@pytest.mark.parametrize("name", TIMES)
def test_each_kind_of_data_agrees_with_filtered(name, tmp_path):
    hmm, data = TIMES[name]
    rows, expected = data.to_dict("records"), hmm.filtered(data).to_numpy()
    ends_step = np.append((expected[1:] != expected[:-1]).any(axis=1), True)
    tracker = hmm.tracker()
    found = feed(tracker, rows[:16])
    tracker.save(tmp_path / "state.json")
    for tracker in (hmm.tracker(history=data[:16]), sj.load(tmp_path / "state.json")):
        probabilities = np.array([p for p, _, _ in found + feed(tracker, rows[16:])])
        np.testing.assert_allclose(probabilities[ends_step], expected[ends_step], atol=1e-9)
    assert all(skipped for _, _, skipped in feed(tracker, rows))
