"""One tracker for a fleet, against a tracker for each group."""

import numpy as np
import pytest

import sojourn as sj
from tests.fleets import sensors, stuck

# Counts, whose residuals are random, with a lag, which the state must keep.
MODEL = sj.Model(2, sj.Poisson("y", rate="log1p(lag(y))"), time="t")
DATA = sensors([1, 2, 3]).eval("y = abs(y) // 1")
ROWS = DATA.to_dict("records")


@pytest.fixture(scope="module")
def fleet():
    return MODEL.fit_each(DATA, "sensor", starts=1)


def answers(tracker, rows):
    return [[*tracker.update(row), tracker.residual, tracker.time] for row in rows]


def test_each_group_is_tracked_as_it_would_be_alone(fleet):
    found = answers(fleet.tracker(seed=2), ROWS)
    for place, label in enumerate(fleet):
        np.testing.assert_array_equal(found[place::3], answers(fleet[label].tracker(seed=2), ROWS[place::3]))
        np.testing.assert_allclose(np.array(found)[place::3, :2], fleet[label].filtered(), atol=1e-9)


def test_a_history_and_a_file_go_on_where_the_feed_was(fleet, tmp_path):
    expected, tracker = answers(fleet.tracker(), ROWS)[100:], fleet.tracker(history=DATA[:100])
    tracker.update({"sensor": 9, "y": 1})
    tracker.save(path := tmp_path / "state.json")
    for resumed in tracker, sj.load(path), fleet.tracker(state=path):
        np.testing.assert_allclose(answers(resumed, ROWS[100:]), expected, atol=1e-9)
    with pytest.raises(sj.SojournError, match="tracks a fleet, and this is one model"):
        fleet[1].tracker(state=path)


def test_a_faulty_history_of_one_group_is_named(fleet):
    with pytest.warns(sj.SojournWarning, match="history of 2 is taken row by row"):
        fleet.tracker(history=DATA.assign(y=DATA.y.astype(object).mask(DATA.index == 4, "ERR")))


def test_a_group_that_a_refit_lacks_is_flagged_and_keeps_its_past(fleet, tmp_path):
    with pytest.warns(sj.SojournWarning):
        refit = MODEL.fit_each(stuck(DATA[:150], 2), "sensor", start=fleet)
    fleet.tracker(history=DATA[:99]).save(path := tmp_path / "state.json")
    tracker = refit.tracker(state=path)
    for label, flag in (2, "not fitted"), (9, "unknown"), (None, "missing"):
        assert np.isnan(tracker.update({"sensor": label, "t": 33, "y": 1})).all()
        assert tracker.skipped and tracker.flags == (f"sensor: {flag}",) and tracker.state is None
    np.testing.assert_allclose(tracker.update(ROWS[99] | {"sensor": "1.0"}), refit[1].filtered().loc[99])
    tracker.save(path)
    np.testing.assert_allclose(fleet.tracker(state=path).update(ROWS[100]), fleet[2].filtered().loc[100])


def test_a_group_whose_step_has_changed_begins_anew_and_another_kind_of_fleet_is_refused(fleet, tmp_path):
    fleet.tracker(history=DATA[:99]).save(path := tmp_path / "state.json")
    data = DATA.assign(t=DATA.index // 3)
    refit = MODEL.fit_each(data, "sensor", start=fleet)
    with pytest.warns(sj.SojournWarning, match="tracker of 3 begins anew"):
        tracker = refit.tracker(state=path)
    np.testing.assert_allclose(tracker.update(ROWS[99]), refit[1].filtered().loc[99])
    np.testing.assert_array_equal(tracker.update(ROWS[101]), refit[3].tracker().update(ROWS[101]))
    other = sj.Model(1, sj.Poisson("n"), time="t").fit_each(DATA.assign(n=DATA.y), "sensor")
    with pytest.raises(sj.SojournError, match="responses"):
        other.tracker(state=path)
