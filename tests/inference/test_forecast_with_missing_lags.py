"""Forecasts whose lags reach a missing value, against Gaussian conditioning on every path of states."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import sojourn as sj
from sojourn.inference.forecast.forecasting import ForecastDistribution

NAN = np.nan
MOVES = np.array([[0.9, 0.1], [0.2, 0.8]])


def conditioned(y, lead, ahead, intercepts, slopes, covariances):
    """For a vector autoregression with these values at each step after the first `lead`, which are given:
    the log-density of the later values of y, and the means and sds of the steps ahead."""
    y = np.concatenate([y, np.full((ahead, y.shape[1]), NAN)])
    (steps, size), values = y.shape, y.ravel()
    system, noise, constant = np.eye(y.size), np.zeros((y.size, y.size)), np.nan_to_num(values)
    for step, intercept, own, covariance in zip(
        range(lead, steps), intercepts, slopes, covariances, strict=False
    ):
        now = slice(step * size, (step + 1) * size)
        constant[now], noise[now, now] = intercept, covariance
        for lag, slope in own.items():
            system[now, now.start - lag * size : now.stop - lag * size] = -np.asarray(slope)
    inverse = np.linalg.inv(system)
    mean, cov = inverse @ constant, inverse @ noise @ inverse.T
    seen = ~np.isnan(values) & (np.arange(y.size) >= lead * size)
    gain = cov[:, seen] @ np.linalg.inv(cov[seen][:, seen])
    log_density = stats.multivariate_normal.logpdf(values[seen], mean[seen], cov[seen][:, seen])
    moments = mean + gain @ (values - mean)[seen], np.sqrt(np.diag(cov - gain @ cov[seen]).clip(0))
    return log_density, *(part.reshape(y.shape)[-ahead:] for part in moments)


def of_one_state(y, lead, ahead, *values):
    y = np.reshape(np.asarray(y, float), (len(y), -1))
    return conditioned(y, lead, ahead, *map(itertools.repeat, values))[1:]


def assert_normal(paths, mean, sd, tolerance=0.03):
    np.testing.assert_allclose((paths.mean(axis=1) - mean) / sd, 0, atol=tolerance)
    np.testing.assert_allclose(paths.std(axis=1) / sd, 1, atol=tolerance)


def second_order(states, as_formula, values, **options):
    """An autoregression that Kalman's recursion follows, or the same as a formula, whose holes are drawn."""
    slopes = np.array(values.pop("y.ar"))
    if not as_formula:
        return sj.Model(states, sj.Normal("y", ar=2), **options).given(values | {"y.ar": slopes})
    lags = {"y.mean:lag(y)": slopes[..., 0], "y.mean:lag(y, 2)": slopes[..., 1]}
    return sj.Model(states, sj.Normal("y", mean="lag(y) + lag(y, 2)"), **options).given(values | lags)


@pytest.mark.parametrize("as_formula", [False, True])
@pytest.mark.parametrize(
    "y",
    [[0, 1, 3, NAN, 1], [0, 1, 3, NAN, 1, NAN, NAN], [0, 1, *[NAN] * 30, 4], [0, 1, *[NAN, 2, NAN, -1] * 10]],
)
def test_an_autoregression(y, as_formula):
    hmm = second_order(1, as_formula, {"y.mean": 0.3, "y.ar": [0.2, 0.7], "y.sd": 1})
    mean, sd = of_one_state(y, 2, 3, 0.3, {1: 0.2, 2: 0.7}, 1)
    assert_normal(hmm.forecast(3, {"y": y}, seed=0).paths(), mean[:, 0], sd[:, 0])


def test_a_gap_so_long_that_the_grid_leaves_most_of_it_out():
    hmm = second_order(1, False, {"y.mean": 0.3, "y.ar": [0.2, 0.7], "y.sd": 1}, time="t", step=1)
    data = {"t": [*range(200), 10**6], "y": [50] * 200 + [4]}
    mean, sd = of_one_state([3, 3, *[NAN] * 200, 4], 2, 3, 0.3, {1: 0.2, 2: 0.7}, 1)
    assert_normal(hmm.forecast(3, data, seed=0).paths(), mean[:, 0], sd[:, 0])


def test_a_seasonal_lag_keeps_its_draws_through_the_steps_after_the_hole():
    values = {"transitions": MOVES, "y.mean": 0, "y.ar": [0.3], "y.mean:lag(y, 24)": 0.65, "y.sd": 1}
    hmm = sj.Model(2, sj.Normal("y", ar=1, mean="lag(y, 24)")).given(values)
    y = 5 * np.sin(np.arange(60) * np.pi / 2)
    y[[-10, -23]] = NAN
    mean, sd = of_one_state(y, 24, 16, 0, {1: 0.3, 24: 0.65}, 1)
    assert_normal(hmm.forecast(16, {"y": y}, seed=0).paths(), mean[:, 0], sd[:, 0])


SLOPES, COVARIANCE = np.array([[0.8, 0.1], [0.6, 0.3]]), np.array([[1, 0.8], [0.8, 1]])
CORRELATED = sj.Model(1, sj.MultivariateNormal(["a", "b"], mean="lag(a) + lag(b)")).given(
    {
        "a,b.mean": [[0, 0]],
        "a,b.mean:lag(a)": [SLOPES[:, 0]],
        "a,b.mean:lag(b)": [SLOPES[:, 1]],
        "a,b.cov": [COVARIANCE],
    }
)
APART = sj.Model(1, [sj.Normal(name, mean="lag(a) + lag(b)") for name in "ab"]).given(
    {
        f"{name}.{key}": value
        for name, row in zip("ab", SLOPES, strict=True)
        for key, value in {"mean": 0, "sd": 1, "mean:lag(a)": row[0], "mean:lag(b)": row[1]}.items()
    }
)


@pytest.mark.parametrize(("hmm", "covariance"), [(CORRELATED, COVARIANCE), (APART, np.eye(2))])
@pytest.mark.parametrize("a", [[0, 1, 0, 1, NAN], [0, 1, NAN, NAN, NAN]])
def test_a_column_is_drawn_given_the_other(hmm, covariance, a):
    data = pd.DataFrame({"a": a, "b": [0, 1, 2, 3, 3.5]})
    mean, sd = of_one_state(data, 1, 2, 0, {1: SLOPES}, covariance)
    for k, name in enumerate("ab"):
        assert_normal(hmm.forecast(2, data, seed=0).paths(name), mean[:, k], sd[:, k])


def test_the_tracker_draws_a_column_given_the_other_too():
    rows, tracker = [[0, 0], [1, 1], [NAN, 3], [2, 2]], CORRELATED.tracker()
    for a, b in rows:
        tracker.update({"a": a, "b": b})
    mean, sd = of_one_state(rows[:-1], 1, 1, 0, {1: SLOPES}, COVARIANCE)
    assert [tracker.alarms[name] for name in "ab"] == pytest.approx(((2 - mean) / sd)[0], abs=0.05)


TWO = {"transitions": MOVES, "y.mean": [0, 2], "y.ar": [[0.2, 0.7], [0.5, -0.4]], "y.sd": [0.5, 1.5]}


def enumerated_cdf(y, points, values, known=None):
    """Of the next step. The chain is stationary at the third, as the first two are not scored."""
    parts = []
    for path in map(list, itertools.product([0, 1], repeat=len(y) - 1)):
        if known in (None, path[-2]):
            slopes = [dict(enumerate(values["y.ar"][state], 1)) for state in path]
            own = np.take(values["y.mean"], path), slopes, np.take(values["y.sd"], path) ** 2
            log_density, mean, sd = conditioned(np.array(y)[:, None], 2, 1, *own)
            prior = [2 / 3, 1 / 3][path[0]] * MOVES[path[:-1], path[1:]].prod()
            parts.append([log_density + np.log(prior), mean.item(), sd.item()])
    logs, means, sds = np.transpose(parts)
    return stats.norm.cdf(np.asarray(points)[:, None], means, sds) @ special.softmax(logs)


@pytest.mark.parametrize("as_formula", [False, True])
@pytest.mark.parametrize("known", [None, 0])
def test_two_states_in_each_of_several_sequences(as_formula, known):
    hmm = second_order(2, as_formula, dict(TWO), sequence="id", known_states="k")
    series = [[0, 1, 0.5, NAN, 3, NAN, 2], [0, 1, 0.5, 1, 2], [1, 0, 1, 0.3, NAN, 2]]
    labels = [[*[None] * (len(y) - 1), known] for y in series]
    data = pd.concat(pd.DataFrame({"id": k, "y": y, "k": labels[k]}) for k, y in enumerate(series))
    quantiles = hmm.forecast(1, data, seed=0).quantiles(levels := [0.05, 0.3, 0.5, 0.7, 0.95])
    for y, points in zip(series, quantiles.to_numpy(), strict=True):
        assert enumerated_cdf(y, points, TWO, known) == pytest.approx(levels, abs=0.01)


def test_counts():
    values = {"y.rate": 1.5, "y.rate:log1p(lag(y))": 0.2, "y.rate:log1p(lag(y, 2))": 0.5}
    hmm = sj.Model(1, sj.Poisson("y", rate="log1p(lag(y)) + log1p(lag(y, 2))")).given(values)

    def mass(y, last, before):
        return stats.poisson.pmf(y, 1.5 * (1 + last) ** 0.2 * (1 + before) ** 0.5)

    holes, counts = np.arange(60), np.arange(12)
    weights = mass(holes, 0, 1) * mass(9, holes, 0)
    found = hmm.forecast(1, {"y": [2, 1, 0, NAN, 9]}, seed=0).probabilities(values=counts)
    assert found.loc[1].tolist() == pytest.approx(
        mass(counts[:, None], 9, holes) @ weights / weights.sum(), abs=0.01
    )


def test_a_mixture_draws_its_component_given_the_other_column():
    base = sj.MultivariateNormal(["a", "b"], mean="lag(a)")
    values = {
        "a,b.mean": [[[0, 0], [6, 9]]],
        "a,b.mean:lag(a)": [[SLOPES[:, 0]] * 2],
        "a,b.cov": [[COVARIANCE] * 2],
        "a,b.weights": [[0.5, 0.5]],
    }
    hmm = sj.Model(1, sj.Mixture(base, 2)).given(values)
    paths = hmm.forecast(1, {"a": [0, 0, NAN], "b": [0, 0, 10]}, seed=0).paths("a")
    # b points to the second component, where the hole is 6.8 with variance 0.36.
    assert_normal(paths, 3 + 0.8 * 6.8, np.sqrt(9 + 1 + 0.8**2 * 0.36))


@pytest.mark.parametrize("as_formula", [False, True])
def test_each_of_several_models_keeps_its_own_share_of_the_paths(as_formula):
    """As the draws of a posterior do, whose weights hold the data already."""
    y, means = [0, 1, 3, NAN, NAN, 1], [0.3, 3]
    hmms = [second_order(1, as_formula, {"y.mean": c, "y.ar": [0.2, 0.7], "y.sd": 1}) for c in means]
    models, steps = [hmm._model for hmm in hmms], hmms[0]._steps({"y": y})
    paths = sj.Forecast(
        ForecastDistribution(models, steps, 2, None, 80_000, np.random.default_rng(0))
    ).paths()
    for own, c in zip(np.split(paths.to_numpy(), 2, axis=1), means, strict=True):
        mean, sd = of_one_state(y, 2, 2, c, {1: 0.2, 2: 0.7}, 1)
        assert_normal(own, mean[:, 0], sd[:, 0], 0.06)


def test_a_state_that_never_shows_the_response_keeps_its_last_value():
    values = {"transitions": MOVES, "y.mean": [0, NAN], "y.ar": [[0, 0.9], [NAN, NAN]], "y.sd": [1, NAN]}
    hmm = sj.Model(2, sj.Normal("y", ar=2), known_states="k").given(values)
    data = {"y": [0, 1, 5, NAN, 4], "k": [0, 0, 0, 1, 0]}
    summary = hmm.forecast(1, data, seed=0).summary()
    assert summary.loc[1, ["mean", "upper"]].tolist() == pytest.approx([4.5, 4.5 + 1.96], abs=0.05)


def test_data_shorter_than_a_lag_are_refused():
    hmm = sj.Model(1, sj.Normal("y", mean="lag(y, 4)")).given(
        {"y.mean": 0, "y.mean:lag(y, 4)": 0.5, "y.sd": 1}
    )
    for y in ([1, 2, 3], [NAN, 1, 2, 3]):
        with pytest.raises(sj.SojournError, match="4 steps back, but the data hold only 3"):
            hmm.forecast(1, {"y": y})
    assert hmm.forecast(1, [{"y": [1, 2, 3, 4]}, {"y": [1]}]).summary()["mean"].iloc[0] == 0.5
