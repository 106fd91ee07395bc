"""What users of other HMM packages run into."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sojourn as sj
from tests import naive
from tests.samples import LEVELS, blocks, shoes

TWO = sj.Model(2, sj.Normal("y"))
BOVERHOF = [[0.8, 0.1, 0.1], [0.05, 0.8, 0.15], [0, 0.1, 0.9]]


@pytest.fixture(scope="module")
def fit():
    return TWO.fit(blocks())


def test_every_seed_gives_one_order_and_one_optimum(fit):
    for seed in range(20):
        other = TWO.fit(blocks(), seed=seed)
        assert other.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-5)
        np.testing.assert_allclose(other.parameters["y.mean"], [0, 3], atol=0.25)


def test_the_best_path_is_not_the_best_states():
    assert shoes().score(LEVELS) == pytest.approx(-3.836104, abs=1e-6)
    assert shoes().decode(LEVELS).tolist() == [1, 1, 1]
    assert shoes().decode(LEVELS, method="local").tolist() == [0, 1, 1]


def test_the_future_does_not_leak_into_a_filter():
    sales = ["medium", "low", "low"]
    np.testing.assert_allclose(shoes().filtered(sales)[0], [0.333333, 0.833333, 0.955711], atol=1e-6)
    np.testing.assert_allclose(shoes().smoothed(sales)[0], [0.768998, 0.955711, 0.955711], atol=1e-6)
    pd.testing.assert_frame_equal(
        shoes().filtered(sales + ["high"] * 9)[:3], shoes().filtered(sales), check_exact=True
    )


def test_a_missing_value_keeps_its_step():
    assert shoes().score(["low", None, "high"]) == pytest.approx(-2.691556, abs=1e-6)


def test_sequences_are_not_joined():
    assert shoes().score([["low", None], ["high"]]) == pytest.approx(-2.275106, abs=1e-6)
    values = {"transitions": [[0.9, 0.1], [0.2, 0.8]], "y.mean": [0, 1], "y.ar": [0.5, 0.7], "y.sd": 1}
    hmm, parts = sj.Model(2, sj.Normal("y", ar=1)).given(values), np.split(blocks(), 2)
    together = hmm.residuals(parts).y.to_numpy()
    np.testing.assert_allclose(together, np.concatenate([hmm.residuals(part).y for part in parts]))
    assert np.flatnonzero(np.isnan(together)).tolist() == [0, 150]


def test_a_gap_in_time_is_seen_in_any_row_order():
    data = pd.DataFrame(
        {"time": pd.to_datetime(["2020-01-01 00:00", "2020-01-01 00:15"]), "sales": ["low", "high"]}
    )
    hmm = shoes(time="time", step="5min")
    assert hmm.score(data) == hmm.score(data[::-1]) == pytest.approx(-2.564355, abs=1e-6)
    pd.testing.assert_frame_equal(hmm.smoothed(data[::-1]), hmm.smoothed(data)[::-1])


@pytest.mark.parametrize("time", ["t", None])
def test_a_cycle_has_its_own_stationary_distribution(time):
    into = np.array([[[0.9, 0.1], [0.3, 0.7]], [[0.7, 0.3], [0.1, 0.9]]])
    logits = np.log(into / np.diagonal(into, axis1=1, axis2=2)[..., None])
    middle = np.exp(logits.mean(axis=0))
    values = {
        "transitions": middle / middle.sum(axis=1, keepdims=True),
        "transitions:cyclic(t,period=2,df=1)": 3 * (logits[1] - logits[0]),
        "y.mean": 0,
        "y.sd": 1,
    }
    hmm = sj.Model(2, sj.Normal("y"), sj.Transitions("cyclic(t, period=2, df=1)"), time=time).given(values)
    np.testing.assert_allclose(hmm.transition_matrix(at={"t": [0, 1]}), into)
    np.testing.assert_allclose(hmm.stationary()[0], [0.5625, 0.4375])
    np.testing.assert_allclose(hmm.filtered({"t": [7, 8, 9], "y": [0.0] * 3})[0], [0.4375, 0.5625, 0.4375])


def test_a_lone_outlier_does_not_get_a_state_of_its_own():
    y = np.append(np.random.default_rng(0).normal(size=100), 50)
    fit = TWO.fit(y)
    assert len(fit.decode()) == 101
    assert fit.parameters["y.sd"].min() > 0.1
    assert "y = 50" in str(fit.summary())


def test_a_spike_on_tied_values_wins_neither_fit_nor_selection():
    y = blocks()
    y[120:180] = 0
    ranking = TWO.select(y, states=[2, 3])
    for fit in (*ranking.fits, sj.Model(3, sj.Normal("y")).fit(y)):
        weights = fit.smoothed().to_numpy()
        assert (weights[y == 0].sum(axis=0) <= weights.sum(axis=0) / 2).all()
        assert fit.parameters["y.sd"].min() > 0.05
    assert "y = 0" in str(fit.summary())
    assert "y = 0" in str(ranking)


@pytest.mark.parametrize("ar", [0, 1])
@pytest.mark.parametrize(("scale", "shift"), [(1e-4, 0), (1, 1e9)])
def test_results_do_not_depend_on_units(scale, shift, ar):
    model = sj.Model(2, sj.Normal("y", ar=ar))
    plain, moved = model.fit(blocks()), model.fit(blocks() * scale + shift)
    assert moved.converged
    assert moved.log_likelihood == pytest.approx(plain.log_likelihood - (300 - ar) * np.log(scale), abs=1e-4)
    assert moved.decode().equals(plain.decode())
    np.testing.assert_allclose(moved.parameters["y.sd"], plain.parameters["y.sd"] * scale, rtol=1e-4)
    np.testing.assert_allclose(
        moved.standard_errors["y.sd"], plain.standard_errors["y.sd"] * scale, rtol=0.01
    )


def test_results_do_not_depend_on_the_units_of_a_covariate(tmp_path):
    data = pd.DataFrame({"y": blocks(), "x": np.random.default_rng(1).normal(size=300)})
    model = sj.Model(2, sj.Normal("y", mean="x"), sj.Transitions("x"))
    moved = model.fit(far := data.assign(x=data.x * 1e-2 + 1e5))
    assert moved.log_likelihood == pytest.approx(model.fit(data).log_likelihood, abs=1e-4)
    moved.save(tmp_path / "model.json")
    assert sj.load(tmp_path / "model.json").score(far) == pytest.approx(moved.log_likelihood, abs=1e-4)


@pytest.mark.parametrize("forbidden", [False, True])
def test_an_outlier_does_not_underflow(forbidden):
    matrix = np.array([[1, 0], [0.1, 0.9]] if forbidden else [[0.9, 0.1], [0.1, 0.9]])
    hmm = sj.Model(2, sj.Normal("y"), initial=[1, 0]).given(
        {"transitions": matrix, "y.mean": [0, 3], "y.sd": 1}
    )
    y = blocks()
    y[20] = 1000
    expected = naive.log_likelihood([1, 0], [matrix] * 300, stats.norm.logpdf(y[:, None], [0, 3]))
    assert hmm.score(y) == pytest.approx(expected, abs=1e-7)
    for result in (hmm.filtered(y), hmm.smoothed(y), hmm.residuals(y)):
        assert np.isfinite(result.to_numpy()).all()
    assert hmm.residuals(y).y[20] > 8


def test_category_codes_are_only_names():
    sales = shoes().simulate(400, seed=0).sales.astype(str)
    model = sj.Model(2, sj.Categorical("sales"))
    by_text, by_code = model.fit(sales), model.fit(sales.map({"low": 0, "medium": 5, "high": 10}))
    assert by_text.log_likelihood == pytest.approx(by_code.log_likelihood, abs=1e-4)
    assert (by_text.decode() != by_code.decode()).all()
    with pytest.raises(sj.SojournError, match=r"'huge' in row 1"):
        by_text.score(["low", "huge"])


def test_stopping_is_not_converging(fit):
    stopped = TWO.fit(blocks(), max_iterations=1)
    assert fit.converged
    assert not stopped.converged
    assert "max_iterations=1" in stopped.reason
    assert "NOT converged" in str(stopped.summary())


def test_a_forbidden_move_stays_zero_and_is_no_parameter():
    model = sj.Model(3, sj.Normal("y"), sj.Transitions(forbid=[(2, 0)]))
    truth = model.given({"transitions": BOVERHOF, "y.mean": [4, 0, 2], "y.sd": 0.5})
    for seed in range(3):
        fit = model.fit(truth.simulate(1000, seed=seed), seed=seed)
        assert fit.parameters["transitions"][2, 0] == 0
        assert fit.n_parameters == 5 + 6
        np.testing.assert_allclose(fit.parameters["y.mean"], [4, 0, 2], atol=0.25)


def test_a_boundary_estimate_is_flagged(shared):
    fit = sj.Model(3, sj.Poisson("count")).fit(pd.read_csv(shared / "earthquakes.csv"))
    table = fit.summary().parameters
    assert table.index[table.boundary].tolist() == ["transitions[2, 0]"]
    assert (table.standard_error[~table.boundary].between(0.01, 3)).all()
    moves = table.filter(like="transitions", axis=0)
    assert (
        (moves.lower >= 0)
        & (moves.lower <= moves.estimate)
        & (moves.estimate <= moves.upper)
        & (moves.upper <= 1)
    ).all()


@pytest.fixture(scope="module")
def daily():
    model = sj.Model(
        3,
        sj.Normal("log(y + 20)"),
        sj.Transitions(stay="cyclic(time, period='1D', df=4)", forbid=[(2, 0)]),
        time="time",
    )
    rng = np.random.default_rng(0)
    time = pd.date_range("2021-03-01", periods=24 * 30, freq="h")
    data = pd.DataFrame(
        {"time": time, "y": rng.normal(4 * ((time.hour + rng.integers(3, size=len(time))) // 9))}
    )
    return model.fit(data, starts=4), data


def test_a_spline_does_not_change_on_new_data(daily):
    fit, data = daily
    mornings = data[data.time.dt.hour.between(6, 10)][:5]
    matrices = fit.transition_matrix(at={"time": mornings.time})
    values = fit.parameters
    log_density = stats.lognorm.logpdf(
        mornings.y.to_numpy()[:, None] + 20, values["y.sd"], scale=np.exp(values["y.mean"])
    )
    assert fit.score(mornings) == pytest.approx(
        naive.log_likelihood(fit.stationary().to_numpy()[6], matrices, log_density)
    )


def test_a_saved_model_gives_the_same_results_in_a_new_process(daily, tmp_path):
    fit, data = daily
    fit.save(tmp_path / "model.json")
    data.to_parquet(tmp_path / "data.parquet")
    program = (
        "import json, pandas, sojourn; hmm, data = sojourn.load('model.json'), pandas.read_parquet('data.parquet');"
        "print(json.dumps([hmm.score(data), hmm.decode(data).tolist()]))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert json.loads(printed) == [fit.score(), fit.decode().tolist()]


def test_a_seed_gives_one_result_with_any_number_of_threads(monkeypatch):
    results = []
    for threads in "12":
        monkeypatch.setenv("SOJOURN_THREADS", threads)
        fit = sj.Model(3, sj.Normal("y")).fit(blocks(), seed=3)
        results.append(
            (fit.log_likelihood, fit.parameters["y.mean"].tolist(), fit.standard_errors["y.sd"].tolist())
        )
    assert results[0] == results[1]


def test_a_fit_does_not_change_with_the_users_array():
    y = blocks()
    fit = TWO.fit(y, starts=1)
    y[:] = 0
    assert fit.score() == pytest.approx(fit.log_likelihood)
