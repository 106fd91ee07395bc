import json

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import sojourn as sj
from tests.driven import (
    MODELS,
    SECOND_ORDER,
    SHOES,
    STICKY,
    assert_mean_zero,
    covariates,
    daily,
    normal,
    simulate,
)

SOME = pd.DataFrame({"y": [0.3, 2.2, 1.9, 1.4]})


def test_the_shoes():
    forecast = SHOES.forecast(200, {"sales": ["low", "medium", "high"]})
    sales = forecast.probabilities("sales")
    assert list(sales) == ["low", "medium", "high"]
    assert sales.loc[1].tolist() == pytest.approx([0.152286, 0.308545, 0.539169], abs=1e-6)
    assert sales.loc[200].tolist() == pytest.approx([0.24, 0.316667, 0.443333], abs=1e-6)
    assert forecast.summary(0.5).loc[1, ["lower", "median", "mode"]].tolist() == ["medium", "high", "high"]
    assert forecast.probability_above("low")[1] == pytest.approx(1 - 0.152286, abs=1e-6)
    assert (forecast.paths().loc[1] == "low").mean() == pytest.approx(0.152286, abs=0.01)


def test_the_earthquakes(shared):
    known = json.loads((shared / "references.json").read_text())["earthquakes/poisson_3_stationary"]
    fit = sj.Model(3, sj.Poisson("count"), time="year").fit(pd.read_csv(shared / "earthquakes.csv"))
    forecast = fit.forecast(30)
    for year, published in known["published"]["state_prediction"].items():
        assert forecast.states.loc[int(year)].tolist() == pytest.approx(published, abs=5.1e-4)
    counts = forecast.probabilities()
    expected = forecast.states.to_numpy() @ stats.poisson.pmf(
        counts.columns, fit.parameters["count.rate"][:, None]
    )
    np.testing.assert_allclose(counts, expected, atol=1e-12)
    assert (forecast.summary().upper == (counts.cumsum(axis=1) < 0.975).sum(axis=1)).all()


@pytest.mark.parametrize(
    ("response", "forward", "mean"),
    [
        ("y", lambda y: y, lambda m, s: m),
        ("log(y - 350)", lambda y: np.log(y - 350), lambda m, s: 350 + np.exp(m + s**2 / 2)),
        ("log(9 - y)", lambda y: np.log(9 - y), lambda m, s: 9 - np.exp(m + s**2 / 2)),
    ],
)
def test_figures_are_on_the_recorded_scale(response, forward, mean):
    hmm = normal(sj.Normal(response), values={"y.sd": [2.5, 0.6]})
    data = hmm.simulate(5, seed=0)
    forecast, means, sds = hmm.forecast(3, data), np.array([0, 2]), np.array([2.5, 0.6])
    weights = np.array([hmm.filtered(data).iloc[-1] @ np.linalg.matrix_power(STICKY, k) for k in (1, 2, 3)])
    summary = forecast.summary(0.9)
    np.testing.assert_allclose(forecast.states, weights)
    np.testing.assert_allclose(summary["mean"], weights @ mean(means, sds), rtol=1e-7)
    for name, probability in (("lower", 0.05), ("median", 0.5), ("upper", 0.95)):
        below = (weights * stats.norm.cdf(forward(summary[[name]].to_numpy()), means, sds)).sum(axis=1)
        np.testing.assert_allclose(1 - below if "9" in response else below, probability)
    assert forecast.probability_above(summary.upper[2])[2] == pytest.approx(0.05)
    assert [forecast.probability_above(far)[1] for far in (-1e300, 1e300)] == pytest.approx([1, 0])


def test_point_masses():
    censored = normal(sj.Normal("y", censored_below=0)).forecast(1, SOME)
    weights = censored.states.iloc[0]
    means = [integrate.quad(stats.norm(m, s).sf, 0, 20)[0] for m, s in ((0, 1), (2, 0.6))]
    assert censored.summary().loc[1, ["mean", "lower"]].tolist() == [pytest.approx(weights @ means), 0]
    inflated = normal(sj.Normal("log(y)", zero_inflated=True), values={"y.zero": [0.5, 0.1]}).forecast(
        1, SOME
    )
    means = np.array([0.5, 0.9]) * np.exp([0.5, 2.18])
    assert inflated.summary().loc[1, ["mean", "lower"]].tolist() == [
        pytest.approx(inflated.states.iloc[0] @ means),
        0,
    ]
    counts = sj.Model(1, sj.Poisson("y", censored_above=4)).given({"y.rate": 3}).forecast(1, {"y": [1]})
    assert counts.summary()["mean"][1] == pytest.approx(stats.poisson(3).sf(range(4)).sum())
    assert counts.probabilities().loc[1].tolist() == pytest.approx(
        [*stats.poisson(3).pmf(range(4)), stats.poisson(3).sf(3)]
    )


@pytest.mark.parametrize("ar", [0, 1])
def test_a_mean_that_does_not_exist_is_missing(ar):
    values = {"y.mean": [0, 0.2], "y.sd": 0.15}
    hmm = normal(sj.Normal("boxcox(y, -1)", ar=ar), values=values | ({"y.ar": 0.2} if ar else {}))
    summary = hmm.forecast(2, SOME).summary()
    assert summary["mean"].isna().all() and np.isfinite(summary.drop(columns="mean")).all(axis=None)


def test_an_autoregression_against_its_closed_form():
    hmm = sj.Model(1, sj.Normal("y", ar=1)).given({"y.mean": 1, "y.ar": 0.8, "y.sd": 0.5})
    forecast, decay = hmm.forecast(12, SOME), 0.8 ** np.arange(1, 13)
    truth = stats.norm(5 + (1.4 - 5) * decay, 0.5 * np.sqrt((1 - decay**2) / 0.36))
    expected = np.column_stack([truth.mean(), truth.median(), *truth.interval(0.95)])
    assert forecast.exact.y.tolist() == [True] + [False] * 11
    np.testing.assert_allclose(forecast.summary().iloc[0], expected[0])
    np.testing.assert_allclose(forecast.summary(), expected, atol=0.035)


def test_a_second_order_chain_against_enumeration():
    hmm = normal(None, sj.Transitions(order=2), {"transitions": SECOND_ORDER}, initial="uniform")
    paths = np.array(list(np.ndindex((2,) * 7)))
    padded = np.column_stack([paths[:, 0], paths])
    weights = np.array(SECOND_ORDER)[padded[:, :-2], padded[:, 1:-1], padded[:, 2:]].prod(axis=1)
    weights *= stats.norm.pdf(SOME.y, 2 * paths[:, :4], 1 - 0.4 * paths[:, :4]).prod(axis=1)
    np.testing.assert_allclose(hmm.forecast(3, SOME).states[1], weights @ paths[:, 4:] / weights.sum())


def test_moves_that_read_the_past_against_quadrature():
    hmm, grid = MODELS["steered"], np.linspace(-8, 8, 801)

    def matrices(y):
        leave = special.expit(special.logit([0.1, 0.2]) + np.multiply.outer(y, [0.9, -0.7]))
        return np.stack([[1 - leave[..., 0], leave[..., 0]], [leave[..., 1], 1 - leave[..., 1]]])

    average = np.einsum("ijy,iy->ij", matrices(grid), stats.norm([[0], [2]], [[1], [0.6]]).pdf(grid)) * 0.02
    first = hmm.filtered(SOME).iloc[-1].to_numpy() @ matrices(1.4)
    states = hmm.forecast(6, SOME).states.to_numpy()
    np.testing.assert_allclose(states[0], first)
    np.testing.assert_allclose(
        states, [first @ np.linalg.matrix_power(average, k) for k in range(6)], atol=0.008
    )


@pytest.mark.parametrize("name", [name for name in MODELS if name != "shoes"])
def test_forecasts_of_many_sequences_are_calibrated(name):
    hmm, data = MODELS[name], simulate(name, 14, 150, seed=3)
    place = np.arange(len(data)) % 14
    forecast = hmm.forecast(4, data[place < 10], covariates(14)[10:], draws=200)
    came, states = data.y[place >= 10].to_numpy(), (data.state[place >= 10] == 0).to_numpy()
    summary = forecast.summary(0.8, "y")
    for end, share in ((summary.lower, 0.1), (summary.upper, 0.9)):
        assert (came < end).mean() < share + 0.06 and (came <= end).mean() > share - 0.06
    for outcome, expected in ((came, summary["mean"]), (states, forecast.states[0])):
        assert_mean_zero(outcome - expected)
        assert_mean_zero((outcome - expected) * (expected - expected.mean()))


@pytest.mark.parametrize("name", ["plain", "ar2", "daily-ar", "steered", "steered-ar", "two-columns"])
def test_missing_values_at_the_end_are_steps_ahead(name):
    hmm, data = MODELS[name], simulate(name, 13)
    data.loc[10:, hmm.forecast(1, data).columns] = np.nan
    late, early = hmm.forecast(2, data), hmm.forecast(5, data[:10])
    np.testing.assert_allclose(late.states, early.states[3:], atol=0.012)
    middle = early.summary(column="y")["median"].iloc[-1]
    assert late.probability_above(middle, "y").iloc[-1] == pytest.approx(0.5, abs=0.012)


def test_a_long_gap_at_the_end_forgets_the_last_value():
    hmm = sj.Model(1, sj.Normal("y", ar=1), time="t").given({"y.mean": 0, "y.ar": 0.995, "y.sd": 0.1})
    data = {"t": [*range(200), 10**6], "y": [50] * 200 + [np.nan]}
    summary = hmm.forecast(1, data, draws=1000).summary()
    assert summary.index[0] == 10**6 + 1
    assert summary.iloc[0].tolist() == pytest.approx([0, 0, -1.96, 1.96], abs=0.25)


def test_a_column_that_went_missing_follows_the_states_that_the_other_shows():
    hmm = normal(
        [sj.Normal("y", ar=1), sj.Normal("z")],
        values={"y.ar": 0.5, "y.sd": 1e-3, "z.mean": [0, 9], "z.sd": 1},
    )
    forecast = hmm.forecast(1, {"y": [0, 0, np.nan, np.nan, np.nan], "z": [0, 0, 9, 9, 0]})
    assert forecast.summary()["y", "median"][1] == pytest.approx(0.75, abs=0.01)


def test_cycles_follow_the_local_clock_through_a_change():
    hmm = daily(timezone="Europe/Berlin")
    data = hmm.simulate(60, start="2024-10-26", seed=0)
    states = hmm.forecast(40, data[:20]).states
    assert states.index.equals(pd.DatetimeIndex(data.time[20:]))
    probabilities = hmm.filtered(data[:20]).iloc[-1].to_numpy()
    for time in states.index:
        probabilities = probabilities @ hmm.transition_matrix({"time": time})
        assert states.loc[time].tolist() == pytest.approx(probabilities)


@pytest.mark.parametrize("frequency", ["MS", "ME", "QS", "B", "D", "W"])
def test_calendar_steps(frequency):
    time = pd.date_range("2024-01-01", periods=90, freq=frequency, tz="America/New_York")
    data = pd.DataFrame({"time": time[:20], "y": 1.0})
    assert normal(time="time").forecast(70, data).index.tolist() == time[20:].tolist()


def test_a_column_of_hours_continues_by_itself():
    hmm, data = MODELS["hour"], simulate("hour", 22)
    given = hmm.forecast(4, data, {"hour": [22, 23, 0, 1]})
    pd.testing.assert_frame_equal(hmm.forecast(4, data).states, given.states)


def test_covariates_are_asked_for_by_name_and_checked():
    hmm, data = MODELS["covariates"], simulate("covariates", 9)
    for given, message in [
        (None, "'x' and 'kind'"),
        ({"x": 1}, "'kind'"),
        ({"x": 1, "knd": "a"}, "Did you mean 'kind'"),
        ({"x": [1, np.nan, 1], "kind": "a"}, "'x' for step 2"),
        ({"x": 1, "kind": ["a", "b", "z"]}, "'z' in step 3 of the forecast"),
        (data, "9 rows"),
    ]:
        with pytest.raises(sj.SojournError, match=message):
            hmm.forecast(3, data, given)


def test_a_lagged_covariate_is_known_for_the_first_step():
    hmm = normal(None, sj.Transitions("lag(x)"), {"transitions:lag(x)": [[0, 1], [-1, 0]]})
    data = SOME.assign(x=[0, 0, 0, 2])
    expected = hmm.filtered(data).iloc[-1].to_numpy() @ hmm.transition_matrix({"x": 2})
    np.testing.assert_allclose(hmm.forecast(1, data).states.loc[1], expected)
    np.testing.assert_allclose(hmm.forecast(2, data, {"x": [5]}).states.loc[1], expected)


def test_covariates_are_matched_by_sequence_and_time():
    hmm = normal(sj.Normal("y", mean="x"), values={"y.mean": 0, "y.mean:x": 1}, time="t", sequence="id")
    table = pd.DataFrame(
        {"id": np.repeat(["b", "a"], 6), "t": [*range(6), *range(3, 9)], "x": np.arange(12.0), "y": 0.0}
    )
    past = table[table.x % 6 < 3]
    means = hmm.forecast(2, past, table.sample(frac=1, random_state=0)).summary()["mean"]
    assert means.to_dict() == pytest.approx({("b", 3): 3, ("b", 4): 4, ("a", 6): 9, ("a", 7): 10})
    for given in ({"x": [3, 4, 9, 10]}, [{"x": [3, 4]}, {"x": [9, 10]}]):
        pd.testing.assert_series_equal(hmm.forecast(2, past, given).summary()["mean"], means)
    with pytest.raises(sj.SojournError, match="step 4"):
        hmm.forecast(4, past, table)


def test_each_sequence_is_continued_from_its_own_end():
    hmm, parts = MODELS["ar2"], [SOME, SOME[:3], SOME[:1]]
    together = hmm.forecast(2, parts)
    for number, part in enumerate(parts[:2]):
        alone = hmm.forecast(2, part)
        np.testing.assert_allclose(together.states.loc[number], alone.states)
        np.testing.assert_allclose(together.summary().loc[number], alone.summary(), atol=0.12)
    backwards = hmm.forecast(2, parts[::-1])  # one row alone is too short for the lags
    np.testing.assert_allclose(together.states.loc[2], backwards.states.loc[0])
    np.testing.assert_allclose(together.summary().loc[2], backwards.summary().loc[0], atol=0.12)


def test_angles_wrap_round_the_circle():
    hmm = sj.Model(1, sj.VonMises("a")).given({"a.mean": 3, "a.concentration": 4})
    reach = stats.vonmises(4).ppf(0.95)
    summary = hmm.forecast(1, {"a": [0]}).summary(0.9)
    assert summary.loc[1].tolist() == pytest.approx([3, 3, 3 - reach, 3 + reach - 2 * np.pi], abs=1e-6)
    turning = sj.Model(1, sj.VonMises("a", mean="sin(lag(a))")).given(
        {"a.mean": 3, "a.concentration": 4, "a.mean:sin(lag(a))": 0}
    )
    np.testing.assert_allclose(turning.forecast(2, {"a": [0]}).summary(0.9).loc[2], summary.loc[1], atol=0.03)


@pytest.mark.parametrize(
    ("family", "values", "truth"),
    [
        (sj.StudentT("y"), {"mean": 1, "sd": 2, "df": 0.9}, stats.t(0.9, 1, 2)),
        (sj.StudentT("y / 2"), {"mean": 1, "sd": 2, "df": 2.5}, stats.t(2.5, 2, 4)),
        (sj.StudentT("y / 2"), {"mean": 1, "sd": 2, "df": 1}, stats.t(1, 2, 4)),
        (sj.LogNormal("y"), {"mean": 1, "sd": 2}, stats.lognorm(2, scale=np.e)),
        (sj.Gamma("y / 2"), {"mean": 1, "sd": 3}, stats.gamma(1 / 9, scale=18)),
        (sj.Beta("y / 100"), {"mean": 0.2, "sd": 0.2}, stats.beta(0.6, 2.4, scale=100)),
        (sj.InverseGaussian("y"), {"mean": 1, "sd": 2}, stats.invgauss(4, scale=0.25)),
        (sj.Binomial("y", 9), {"prob": 0.3}, stats.binom(9, 0.3)),
        (sj.Poisson("y", censored_above=10**7), {"rate": 1e6}, stats.poisson(1e6)),
    ],
)
def test_each_family_against_scipy(family, values, truth):
    hmm = sj.Model(1, family).given({f"y.{name}": value for name, value in values.items()})
    mean = truth.mean() if np.isfinite(truth.mean()) else np.nan
    expected = [mean, truth.median(), *truth.interval(0.95)]
    np.testing.assert_allclose(hmm.forecast(1, {"y": [1]}).summary().loc[1], expected, rtol=1e-5)


def test_the_log_of_a_t_has_no_mean():
    hmm = sj.Model(1, sj.StudentT("log(y)")).given({"y.mean": 0, "y.sd": 0.1, "y.df": 30})
    assert hmm.forecast(1, {"y": [1]}).summary().loc[1].isna().tolist() == [True, False, False, False]


@pytest.mark.parametrize("ar", [0, 1])
def test_each_group_has_its_own_effects_whether_known_or_not(ar):
    values = {"y.mean": 0, "y.sd": 0.1, "y.mean:sd(id)": 3} | ({"y.ar": 0.1} if ar else {})
    model = sj.Model(1, sj.Normal("y", ar=ar, mean="(1 | id)"), sequence="id")
    data = model.given(values).simulate(100, 8, seed=0)
    fit = model.fit(data[data.id < 6], start=model.given(values))
    means = fit.forecast(3, data, draws=500).summary()["mean"].groupby("id").last()
    np.testing.assert_allclose(means, data.groupby("id").y.mean(), atol=0.04)


def test_a_new_group_is_forecast_with_the_uncertainty_of_its_effect():
    model = sj.Model(1, sj.Normal("y", mean="(1 | id)"), sequence="id")
    hmm = model.given({"y.mean": 0, "y.sd": 1, "y.mean:sd(id)": 2})
    table = hmm.forecast(1, {"id": np.arange(50), "y": np.full(50, 3.0)}).summary(level=0.9)
    # Given one value, the effect has mean 3 * 4 / 5 and variance 4 / 5.
    np.testing.assert_allclose(table["mean"], 2.4, atol=1e-3)
    assert (table.upper - table.lower).mean() == pytest.approx(2 * 1.6449 * np.sqrt(1.8), rel=0.02)


def test_a_posterior_allows_for_its_uncertainty():
    """With one state and a Gamma posterior, the forecast of a count is negative binomial."""
    posterior = sj.Model(1, sj.Poisson("n")).sample({"n": [48, 52]}, draws=1000, burn_in=100, seed=0)
    rates, masses = posterior.draws["n.rate"], posterior.forecast(1).probabilities().iloc[0]
    mean = masses @ masses.index
    assert masses @ (masses.index - mean) ** 2 == pytest.approx(rates.mean() + rates.var(), rel=0.1)
    assert rates.var() > 0.3 * rates.mean()


def test_a_seed_repeats_and_bad_arguments_are_named():
    hmm = MODELS["ar2"]
    first, again, other = (hmm.forecast(3, SOME, draws=100, seed=seed).summary() for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)
    forecast = hmm.forecast(1, SOME)
    for call, message in [
        (lambda: hmm.forecast(0, SOME), "steps"),
        (lambda: hmm.forecast(SOME), "steps"),
        (lambda: hmm.forecast(3), "data"),
        (lambda: forecast.summary(95), "level"),
        (lambda: forecast.probabilities("y"), "continuous"),
        (lambda: forecast.summary(column="z"), "'z'"),
    ]:
        with pytest.raises(sj.SojournError, match=message):
            call()


def two_states(family, values):
    return sj.Model(2, family).given({"transitions": STICKY} | {f"y.{k}": v for k, v in values.items()})


def test_a_count_that_cannot_be_recorded_has_no_probability():
    hmm = two_states(sj.Poisson("y", censored_below=2, censored_above=5), {"rate": [1, 5]})
    forecast, law = hmm.forecast(2, {"y": [2, 4]}), stats.poisson([1, 5])
    by_state = np.array([[0, 0], [0, 0], law.cdf(2), law.pmf(3), law.pmf(4), law.sf(4)])
    np.testing.assert_allclose(forecast.probabilities(), forecast.states.to_numpy() @ by_state.T)
    driven = two_states(sj.Poisson("y", rate="lag(y)"), {"rate": [1, 5], "rate:lag(y)": -0.1})
    assert not forecast.probabilities(values=[-5, 2.5, 6, np.inf]).any(axis=None)
    assert not driven.forecast(2, {"y": [2, 4]}, draws=50).probabilities(values=[-5, 2.5]).any(axis=None)
    for values in [], ["many"]:
        with pytest.raises(sj.SojournError, match="value"):
            forecast.probabilities(values=values)


@pytest.mark.parametrize("response", ["log(y)", "log(10 - y)"])
def test_nothing_exceeds_the_upper_limit(response):
    hmm = two_states(sj.Normal(response, censored_above=9), {"mean": [0, 1], "sd": 1})
    forecast = hmm.forecast(1, {"y": [1.0, 2]})
    assert forecast.probability_above(9)[1] == 0 and forecast.probability_above(8.999)[1] > 0.01


def test_a_lag_of_a_missing_covariate_keeps_its_last_value():
    hmm = two_states(sj.Normal("y", mean="lag(x)"), {"mean": [0, 3], "sd": 1, "mean:lag(x)": 1})
    gap, whole = (hmm.forecast(2, {"y": [0.0, 1, 7], "x": [1, 5, x]}, {"x": 1}) for x in (np.nan, 5))
    pd.testing.assert_frame_equal(gap.summary(), whole.summary())


def test_covariates_that_take_a_parameter_out_of_its_range_are_refused():
    hmm = two_states(sj.Poisson("y", rate="x", links={"rate": "identity"}), {"rate": [1, 3], "rate:x": 1})
    with pytest.raises(sj.SojournError, match="make it -1"):
        hmm.forecast(1, {"y": [1, 2], "x": [0, 0]}, {"x": -2}).summary()


def test_proportions_with_zeros():
    means = np.array([0, 30])
    hmm = two_states(sj.Normal("logit(y)", zero_inflated=True), {"mean": means, "sd": 1, "zero": 0.2})
    forecast = hmm.forecast(1, {"y": [0.4, 0]})
    weights, figures = 0.8 * forecast.states.loc[1].to_numpy(), forecast.summary().loc[1]
    assert figures["mean"] == pytest.approx(weights @ [0.5, 1], abs=1e-3)
    assert 0.2 + weights @ stats.norm(means).cdf(special.logit(figures["median"])) == pytest.approx(0.5)
    assert forecast.probability_above(1.5)[1] == 0


def test_cycles_without_a_common_period_continue_below_zero():
    terms = ["cyclic(day, period=7, df=2)", "cyclic(day, period=30, df=2)"]
    values = {"mean": [0, 3], "sd": 1} | {f"mean:{term}": [1, -2] for term in terms}
    hmm = two_states(sj.Normal("y", mean=" + ".join(terms)), values)
    data = {"y": [0.0, 1, 2], "day": [-9, -8, -7]}
    expected = hmm.forecast(2, data, {"day": [-6, -5]}).summary()
    pd.testing.assert_frame_equal(hmm.forecast(2, data).summary(), expected)


def test_a_forecast_passes_over_the_holidays_that_its_covariates_leave_out():
    days = pd.bdate_range("2024-01-01", periods=60).delete([10, 33, 57])
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"day": days, "x": rng.normal(size=57), "y": rng.normal(size=57)})
    fit = sj.Model(1, sj.Normal("y", mean="x"), time="day").fit(data[:52])
    assert fit.forecast(5, covariates=data[52:][["day", "x"]]).index.tolist() == days[52:].tolist()
