"""Using a model in which a state never shows a response."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sojourn as sj

NAMES = ["low", "high", "dead"]
DYING = np.array([[0.85, 0.1, 0.05], [0.2, 0.65, 0.15], [0, 0, 1]])
WAKING = np.array([[0.85, 0.1, 0.05], [0.2, 0.65, 0.15], [0.3, 0.1, 0.6]])
NORMAL = {"y.mean": [0, 3, None], "y.sd": [1, 0.5, None]}
NAN = np.nan


def given(family, values, moves=DYING, transitions=None):
    model = sj.Model(NAMES, family, transitions, [0.6, 0.4, 0], sequence="id", known_states="seen")
    return model.given({"transitions": moves} | values)


PLAIN, AR = given(sj.Normal("y"), NORMAL), given(sj.Normal("y", ar=1), NORMAL | {"y.ar": [0.8, 0.5, None]})
EMISSIONS = {
    "normal": (sj.Normal("y"), NORMAL),
    "ar": (sj.Normal("log(y)", ar=2), NORMAL | {"y.ar": [[0.5, 0.2], [0.3, -0.2], [NAN, NAN]]}),
    "beta": (sj.Beta("y", dispersion=True), {"y.mean": [0.2, 0.7, None], "y.dispersion": [0.1, 0.1, None]}),
    "counts": (
        sj.Poisson("y", rate="log1p(lag(y))"),
        {"y.rate": [1, 4, None], "y.rate:log1p(lag(y))": [0.5, 0.3, None]},
    ),
    "labels": (sj.Categorical("y", ["a", "b"]), {"y.probs": [[0.9, 0.1], [0.2, 0.8], [NAN, NAN]]}),
}


@pytest.mark.parametrize("moves", [DYING, WAKING], ids=["dying", "waking"])
@pytest.mark.parametrize("name", EMISSIONS)
def test_simulation_residuals_and_the_tracker_agree(name, moves):
    hmm = given(*EMISSIONS[name], moves)
    data = hmm.simulate(12, 500, seed=0)
    assert data.y.isna().equals(data.state == "dead")
    data["seen"] = data.state.where(data.state == "dead")
    residuals, other = hmm.residuals(data).y, hmm.residuals(data, seed=1).y
    assert stats.kstest(residuals.dropna(), "norm").pvalue > 0.01

    few, tracker = data[:120].assign(seen=NAN), hmm.tracker()
    live = [(tracker.update(row), tracker.residuals["y"]) for row in few.to_dict("records")]
    np.testing.assert_allclose([p for p, _ in live], hmm.filtered(few), atol=1e-9)
    if residuals.equals(other):
        np.testing.assert_allclose([z for _, z in live], hmm.residuals(few).y, atol=1e-8)


@pytest.mark.parametrize("ar", [0, 1])
def test_transitions_read_the_last_value_that_was_shown(ar):
    values = (
        NORMAL | {"transitions:lag(y)": [[0, 0, 0], [0, 0, 0], [0, 1, 0]]} | ({"y.ar": 0.1} if ar else {})
    )
    hmm = given(sj.Normal("y", ar=ar), values, WAKING, sj.Transitions("lag(y)"))
    data = hmm.simulate(20_000, seed=0)
    leaving = (data.state.shift() == "dead") & (data.state.shift(2) == "dead")
    odds = 0.1 * np.exp(data.y.ffill().shift()[leaving])
    expected = odds / (odds + 0.9)
    assert (data.state[leaving] == "high").sum() == pytest.approx(
        expected.sum(), abs=3 * expected.sum() ** 0.5
    )


PAST = pd.DataFrame({"id": [1, 1, 2, 2], "y": [0, 1, 0, NAN], "seen": ["low", "low", "low", "dead"]})


def test_a_forecast_is_given_that_there_is_a_value():
    forecast = PLAIN.forecast(3, PAST)
    states = np.array([np.linalg.matrix_power(DYING, k)[0] for k in (1, 2, 3)])
    alive, summary = states[:, :2].sum(axis=1), forecast.summary()
    np.testing.assert_allclose(summary.present, [*alive, 0, 0, 0], atol=1e-12)
    np.testing.assert_allclose(summary["mean"][1], 3 * states[:, 1] / alive)
    above = states[:, :2] @ stats.norm.sf(2, [0, 3], [1, 0.5]) / alive
    np.testing.assert_allclose(forecast.probability_above(2), [*above, NAN, NAN, NAN])
    assert summary.loc[2].drop(columns="present").isna().all(axis=None)
    np.testing.assert_allclose(forecast.paths().notna().mean(axis=1), summary.present, atol=0.01)


def test_a_simulated_forecast_and_an_alarm_leave_the_dead_out():
    paths = [(a, b) for a in (0, 1) for b in (0, 1)]
    weights = np.array([DYING[0, a] * DYING[a, b] for a, b in paths])
    (means, slopes, sds), weights = np.array([[0, 3], [0.8, 0.5], [1, 0.5]]), weights / weights.sum()
    centres = [means[b] + slopes[b] * (means[a] + slopes[a]) for a, b in paths]
    below = weights @ stats.norm.cdf(2, centres, [np.hypot(sds[b], slopes[b] * sds[a]) for a, b in paths])
    forecast = AR.forecast(2, PAST)
    assert forecast.probability_above(2)[1, 2] == pytest.approx(1 - below, abs=0.01)
    assert forecast.summary()["mean"][1, 2] == pytest.approx(weights @ centres, abs=0.03)
    assert forecast.summary()["median"][2].isna().all()
    tracker = AR.tracker()
    for row in [*PAST[:2].to_dict("records"), {"id": 1, "y": None}, {"id": 1, "y": 2}]:
        tracker.update(row)
    assert tracker.residual == pytest.approx(stats.norm.ppf(below))


@pytest.mark.parametrize("name", ["beta", "counts", "labels"])
@pytest.mark.parametrize("ids", [[1, 2], [2]])
def test_every_table_is_empty_for_the_dead(name, ids):
    value = {"beta": 0.3, "counts": 2, "labels": "a"}[name]
    past = PAST.assign(y=[value] * 3 + [None]).query("id in @ids")
    forecast = given(*EMISSIONS[name]).forecast(2, past, draws=200)
    tables = [forecast.summary().drop(columns="present"), forecast.quantiles([0.5])]
    for table in tables + ([] if name == "beta" else [forecast.probabilities()]):
        assert table[-2:].isna().all(axis=None) and table[:-2].notna().all(axis=None)
    assert forecast.paths()[-2:].isna().all(axis=None)


def test_a_value_in_a_known_silent_state_is_named():
    wrong = PAST.fillna(1.0)
    with pytest.raises(sj.SojournError, match="row 3 the known state is dead, yet 'y' has a value"):
        PLAIN.decode(wrong, known_states=True)
    tracker = PLAIN.tracker()
    tracker.update({"y": 1, "seen": "dead"})
    assert tracker.flags == ("y: impossible", "seen: impossible")


def test_a_latent_class_stays():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": range(200), "y": rng.normal(6 * (np.arange(200) % 2))})
    fit = sj.Model(2, sj.Normal("y"), sequence="id").fit(data, starts=1)
    twice = pd.DataFrame({"id": 0, "y": [2.5, 4.0]})
    assert fit.decode(twice).nunique() == 1
    np.testing.assert_allclose(fit.forecast(3, twice).states, fit.smoothed(twice).iloc[[0, 0, 0]])


def test_a_value_without_its_lag_still_shows_that_the_subject_lives():
    data, tracker = pd.DataFrame({"id": 1, "y": [0, 1, NAN, NAN, 2]}), AR.tracker()
    live = [tracker.update(row) for row in data.to_dict("records")]
    assert live[3][2] > 0.1 and live[4][2] == 0
    np.testing.assert_allclose(live, AR.filtered(data), atol=1e-12)
