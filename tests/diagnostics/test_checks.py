"""check() fails wrong models on the right test, and passes true ones whatever the pattern of visits."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sojourn as sj
from sojourn.diagnostics.checks.residuals import autocorrelations
from sojourn.diagnostics.checks.state_residuals import StateResiduals
from sojourn.model.random_effects.binding import Groups

STICKY = [[0.9, 0.1], [0.1, 0.9]]
VALUES = {"transitions": STICKY, "y.mean": [0, 3], "y.sd": 1}
PLAIN, HOURLY = sj.Model(2, sj.Normal("y")), sj.Model(2, sj.Normal("y"), time="time", step="1h")
PANEL = sj.Model(2, sj.Normal("y"), initial="stationary", sequence="id")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def failed(check):
    return {item.check: item.message for item in check.findings if not item.passed}


def switching(chance, shape, rng):
    """Two states, which are left with `chance(step, states)`."""
    states = np.zeros(shape, int)
    states[:, 0] = rng.integers(2, size=shape[0])
    for t in range(1, shape[1]):
        states[:, t] = states[:, t - 1] ^ (rng.random(shape[0]) < chance(t, states[:, t - 1]))
    return states


@pytest.mark.filterwarnings("ignore::sojourn.SojournWarning")
def test_states_in_noise_are_called_so(rng):
    noise = {"y": rng.normal(size=400)}
    check = sj.Model(3, sj.Normal("y")).fit(noise, starts=4).check()
    assert list(failed(check)) == ["number of states"] and "one state would do" in check.verdict
    assert "one state would do" in PLAIN.sample(noise, draws=300).check().verdict


def test_a_spare_state_is_found_and_its_gain_is_that_of_two_full_fits():
    data = PLAIN.given(VALUES).simulate(600, seed=0)
    two, three = PLAIN.fit(data), sj.Model(3, sj.Normal("y")).fit(data, starts=4)
    assert two.check().passed and "2 states would do" in three.check().verdict
    gain = three.check().table.set_index("check").statistic["number of states"]
    assert gain == pytest.approx(three.log_likelihood - two.log_likelihood, abs=0.1)
    assert "number of states" not in three.check(data).verdict  # other data say nothing of the fit's gain


def test_a_rare_state_of_long_data_is_not_missed_by_the_search_on_a_part(rng):
    y = rng.normal(size=40_000)
    y[400:430] += 6
    start = PLAIN.given({"transitions": [[0.9999, 0.0001], [0.1, 0.9]], "y.mean": [0, 6], "y.sd": 1})
    row = PLAIN.fit({"y": y}, start=start).check().table.set_index("check").loc["number of states"]
    assert row.passed and row.statistic > 300


@pytest.mark.parametrize("by_state", [(0.8, 0.8), (0.4, -0.4)])
def test_correlated_columns_fail_until_the_model_has_the_correlation(by_state, rng):
    states, (first, other) = switching(lambda t, s: 0.08, (1, 800), rng)[0], rng.normal(size=(2, 800))
    rho = np.array(by_state)[states]
    data = {"a": 5 * states + first, "b": -5 * states + rho * first + np.sqrt(1 - rho**2) * other}
    for apart in ([sj.Normal("a"), sj.Normal("b")], sj.MultivariateNormal(["a", "b"], "diagonal")):
        row = sj.Model(2, apart).fit(data, starts=2).check().table.query("not passed").squeeze()
        assert row.check == "correlation between columns"
        assert abs(row.statistic) == pytest.approx(6 / np.pi * np.arcsin(by_state[0] / 2), abs=0.07)
    for joint in ([sj.Normal("a"), sj.Normal("b", mean="a")], sj.MultivariateNormal(["a", "b"])):
        assert sj.Model(2, joint).fit(data, starts=4).check().passed


def test_residuals_within_a_state_have_mean_zero_for_counts():
    hmm = sj.Model(1, sj.Poisson("n")).given({"transitions": [[1]], "n.rate": 0.7})
    model, counts = hmm._model, np.arange(20)
    residuals = StateResiduals(model.bind({"n": counts}), model.tensors)
    for series in (residuals.location, residuals.dispersion):
        assert np.ptp(series) > 0.1
        assert series[0, 0] @ stats.poisson.pmf(counts, 0.7) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("sequences", [1, 40])
def test_stays_that_are_not_geometric_fail(sequences, rng):
    states = np.concatenate([np.full(1 + rng.poisson([19, 9][k % 2]), k % 2) for k in range(100)])[:1200]
    data = {"y": rng.normal(3 * states), "id": np.arange(1200) * sequences // 1200}
    assert "lengths of stays" in failed(PANEL.fit(data, starts=2).check())


def test_stays_that_are_longer_than_a_given_model_says_fail():
    slow = PLAIN.given(VALUES | {"transitions": [[0.97, 0.03], [0.03, 0.97]]})
    assert "lengths of stays" in failed(PLAIN.given(VALUES).check(slow.simulate(1500, seed=0)))


@pytest.mark.parametrize(("name", "step", "period"), [("daily", "1h", 24), ("weekly", "1D", 7)])
@pytest.mark.parametrize("place", ["moves", "mean", "sd"])
def test_a_rhythm_fails_until_the_model_has_the_term_that_is_advised(name, step, period, place, rng):
    wave = {
        key: np.sin(2 * np.pi * np.arange(1000) / period) * (key == place) for key in ("moves", "mean", "sd")
    }
    states = switching(
        lambda t, s: 1 / (1 + np.exp(2.5 - 2 * wave["moves"][t] * (1 - 2 * s))), (1, 1000), rng
    )[0]
    y = rng.normal(4 * states + 0.5 * wave["mean"], np.exp(0.4 * wave["sd"]))
    data = {"time": pd.date_range("2024-01-01", periods=1000, freq=step), "y": y}
    faults = failed(sj.Model(2, sj.Normal("y"), time="time").fit(data, starts=2).check())
    assert [test for test in faults if "rhythm" in test] == [f"{name} rhythm"]
    term = re.search(r"cyclic\(.*\)", faults[f"{name} rhythm"])[0]
    parts = (sj.Normal("y"), term) if place == "moves" else (sj.Normal("y", **{place: term}),)
    assert sj.Model(2, *parts, time="time").fit(data, starts=2).check().passed


def test_a_rhythm_is_named_on_the_local_clock_and_a_slow_change_is_none(rng):
    time = pd.date_range("2024-01-01", periods=1500, freq="1h", tz="Asia/Tokyo")
    model = sj.Model(1, sj.Normal("y"), time="time")
    faults = failed(
        model.fit(
            {"time": time, "y": rng.normal((time.day_of_week == 5) + (time.hour // 3 == 2) * 1.0)}
        ).check()
    )
    assert (
        "higher on Saturdays" in faults["weekly rhythm"]
        and "higher from 06:00 to 09:00" in faults["daily rhythm"]
    )
    for walk in rng.normal(size=(5, 1500)).cumsum(axis=1):
        assert not [test for test in failed(model.fit({"time": time, "y": walk}).check()) if "rhythm" in test]


@pytest.mark.parametrize("place", ["start", "moves", "values"])
def test_drift_over_the_waves_fails(place, rng):
    states = switching(lambda t, s: 0.08 * t - 0.05 if place == "moves" else 0.12, (400, 5), rng)
    if place == "start":
        states ^= states[:, :1]
    y = rng.normal(3 * states + 0.2 * np.arange(5) * (place == "values"))
    data = {"id": np.arange(400).repeat(5), "y": y.ravel()}
    assert "drift" in failed(PANEL.fit(data, starts=2).check())
    assert sj.Model(2, sj.Normal("y"), initial="free", sequence="id").fit(data, starts=2).check().passed == (
        place == "start"
    )


def test_rising_use_of_marijuana_fails_a_stationary_chain(shared):
    patterns = pd.read_csv(shared / "chains/lmest_drug.csv")
    copies = patterns.loc[patterns.index.repeat(patterns.weight)]
    data = copies.assign(person=copies.groupby(level=0).cumcount())
    stationary, free = (
        sj.Model(3, sj.Categorical("use"), initial=initial, sequence=["id", "person"]).fit(data).check()
        for initial in ("stationary", "free")
    )
    assert 'initial="free"' in failed(stationary)["drift"] and free.passed


def test_follow_up_that_ends_at_death_passes_the_true_model_alone():
    model = sj.Model(
        3, sj.Categorical("y", levels=[0, 1, 2]), initial=[1, 0, 0], sequence="id", time="t", step=1
    )
    probs = {"y.probs": [[0.95, 0.05, 0], [0.2, 0.8, 0], [0, 0, 1]]}
    hmm = model.given(probs | {"transitions": [[0.985, 0.01, 0.005], [0, 0.98, 0.02], [0, 0, 1]]})
    deadlier = model.given(probs | {"transitions": [[0.97, 0.01, 0.02], [0, 0.98, 0.02], [0, 0, 1]]})
    for seed in range(2):
        visits = hmm.simulate(145, sequences=300, seed=seed).query("t % 12 == 0")
        visits = visits[(visits.y == 2).groupby(visits.id).cumsum() <= 1]
        assert hmm.check(visits).passed
    assert "marginal distribution" in failed(deadlier.check(visits))


def test_a_known_death_without_a_value_passes():
    moves = {"transitions": [[0.88, 0.1, 0.02], [0.05, 0.75, 0.2], [0, 0, 1]], "y.mean": [0, 3, 9], "y.sd": 1}
    options = {"transitions": sj.Transitions(forbid=[(2, 0), (2, 1)]), "initial": [1, 0, 0], "sequence": "id"}
    data = sj.Model(3, sj.Normal("y"), **options).given(moves).simulate(15, 300, seed=0)
    data = data[(data.state == 2).groupby(data.id).cumsum() <= 1]
    data = data.assign(y=data.y.mask(data.state == 2), known=data.state.where(data.state == 2))
    assert sj.Model(3, sj.Normal("y"), known_states="known", **options).fit(data, starts=2).check().passed


def test_visits_that_follow_the_values_pass_a_fit_and_a_posterior():
    model = sj.Model(2, sj.Normal("y"), time="t", step=1)
    data, rows = model.given(VALUES).simulate(3000, seed=0), [0]
    while (row := rows[-1] + (1 if data.y[rows[-1]] > 1.5 else 6)) < len(data):
        rows.append(row)
    assert data.y[rows].mean() > data.y.mean() + 0.4
    assert model.fit(data.iloc[rows], starts=2).check().passed
    assert model.sample(data.iloc[rows], draws=300).check().passed


def test_autocorrelations_are_those_of_the_pairs_within_sequences(rng):
    values = np.where(rng.random(60) < 0.3, np.nan, rng.standard_t(1, 60))
    ends = np.array([1, 4, 5, 20, 22, 60])
    parts = [part[~np.isnan(part)] - np.nanmean(values) for part in np.split(values, ends[:-1])]
    for lag, (found, count) in enumerate(zip(*autocorrelations(values, ends, 12), strict=True), 1):
        early, late = (np.concatenate([part[cut] for part in parts]) for cut in (np.s_[:-lag], np.s_[lag:]))
        assert count == len(early)
        assert found == pytest.approx(early @ late / np.sqrt((early @ early) * (late @ late)))


def test_random_effects_in_short_sequences_pass_as_they_are_drawn_from_their_posterior(rng):
    model = sj.Model(1, sj.Normal("y", mean="(1 | id)"), sequence="id")
    hmm = model.given({"transitions": [[1]], "y.mean": 0, "y.sd": 1, "y.mean:sd(id)": 2})
    data = hmm.simulate(4, 1000, seed=0)
    assert hmm.check(data).passed and model.fit(data).check().passed
    drawn = Groups(hmm._model, hmm._steps(data)).drawn(rng)[0][:, 0]
    precision = 4 + 1 / 2**2
    scores = (drawn - data.groupby("id", sort=False).y.sum() / precision) * np.sqrt(precision)
    assert stats.kstest(scores, "norm").pvalue > 0.01


def test_latent_classes_have_no_tests_of_time_and_fail_on_dependent_items(rng):
    answers = rng.random((5, 500)) < np.where(np.arange(500) < 200, 0.8, 0.15)
    data = pd.DataFrame(answers.T.astype(int)).add_prefix("d").reset_index()
    model = sj.Model(2, [sj.Bernoulli(f"d{k}") for k in range(5)], sequence="index")
    check = model.fit(data, starts=4).check()
    tested = {"normality", "marginal distribution", "correlation between columns", "number of states"}
    assert check.passed and set(check.table.check) == tested
    assert all(name in check.verdict for name in tested) and "stays" not in check.verdict
    repeated = data.assign(d1=np.where(rng.random(500) < 0.6, data.d0, data.d1))
    assert "correlation between columns" in failed(model.fit(repeated, starts=4).check())


def test_true_models_seldom_fail_and_p_values_are_not_too_small():
    hmm = HOURLY.given(VALUES | {"y.mean": [0, 2]})
    tables = [hmm.check(hmm.simulate(48, 12, seed=seed)).table for seed in range(60)]
    assert sum(not table.passed.all() for table in tables) <= 3
    shares = pd.concat(tables).eval("small = p_value < 0.1").groupby("check").small.mean()
    assert {"lengths of stays", "daily rhythm", "drift"} < set(shares.index) and shares.max() < 0.2


def test_many_columns_are_summed_up_and_share_one_level(rng):
    names = [f"c{k}" for k in range(40)]
    values = {f"{name}.{key}": value for name in names for key, value in (("mean", 0), ("sd", 1))}
    hmm = sj.Model(1, list(map(sj.Normal, names))).given(values | {"transitions": [[1]]})
    frames = [pd.DataFrame(rng.normal(size=(200, 40)), columns=names) for _ in range(10)]
    assert sum(hmm.check(frame).passed for frame in frames) >= 9
    check = hmm.check(frames[0].assign(c7=frames[0].c7 + 1))
    assert len(check.table) == 121 and len(repr(check).splitlines()) == 6
    assert "1 of 40 columns fails the test of normality: c7." in repr(check)


@pytest.mark.parametrize(
    ("family", "advice"),
    [
        (sj.Normal("y"), "ar=1"),
        (sj.Normal("y", censored_below=0), "ar=1"),
        (sj.Gamma("y"), "lag(y) in a formula"),
        (sj.Poisson("n"), "log1p(lag(n)) in a formula"),
        (sj.Categorical("n"), "lag(n) in a formula"),
        (sj.MultivariateNormal(["y", "w"]), "lag(y) in a formula"),
    ],
    ids=str,
)
def test_the_advice_on_autocorrelation_is_one_that_the_family_takes(family, advice, rng):
    y = 3 + np.sin(np.arange(400) / 5) + rng.normal(0, 0.4, 400)
    data = {"y": y, "n": y.round().clip(2, 4), "w": rng.normal(size=400)}
    findings = sj.Model(1, family).fit(data).check().findings
    assert advice in next(
        item.message for item in findings if item.check == "autocorrelation" and not item.passed
    )
    change = {"ar": 1} if advice == "ar=1" else {family.parameters[0].name: advice.split(" in ")[0]}
    better, plain = sj.compare([sj.Model(1, family.replace(**change)), sj.Model(1, family)], data).fits
    assert better.aic < plain.aic


def test_long_data_of_a_chain_that_cannot_go_back_are_not_entered_in_the_middle():
    model = sj.Model(2, sj.Poisson("n"), sj.Transitions(forbid=[(1, 0)]), [1, 0])
    hmm = model.given({"transitions": [[0.9999, 0.0001], [0, 1]], "n.rate": [0.01, 30]})
    assert hmm.check(hmm.simulate(120_000, seed=0)).passed


def test_the_check_never_contradicts_the_bootstrap_test_of_select(rng):
    fit = PLAIN.fit({"y": rng.normal(size=200)}, starts=2)
    assert not fit.check().passed
    assert sj.Fit(replace(fit._estimate, states_p_value=0.05)).check().passed


def test_a_true_autoregression_passes_on_a_panel_that_starts_far_from_its_level():
    rng, y = np.random.default_rng(0), np.zeros((60, 5))
    y[:, 0] = rng.normal(100, 20, 60)
    for k in range(1, 5):
        y[:, k] = 0.6 * y[:, k - 1] + rng.normal(size=60)
    fit = sj.Model(1, sj.Normal("y", ar=1), sequence="id").fit(
        {"id": np.repeat(range(60), 5), "y": y.ravel()}
    )
    assert fit.check().passed
