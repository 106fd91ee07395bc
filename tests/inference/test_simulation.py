import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.inference.simulate import simulation
from tests.driven import MODELS, SECOND_ORDER, STICKY, assert_mean_zero, daily, normal, simulate, steered


@pytest.mark.parametrize(("length", "sequences"), [(3000, 1), (300, 10), (30, 200)])
@pytest.mark.parametrize("name", MODELS)
def test_the_likelihood_finds_nothing_to_predict_in_simulated_data(name, length, sequences):
    """Its recursion shares no code with the simulator. One lane, a few and many are drawn in different ways."""
    hmm, data = MODELS[name], simulate(name, length, sequences)
    later = np.arange(len(data)) % length > 2
    surprise = ((data.state == 0) - hmm.filtered(data)[0]).where(later)
    for _, z in hmm.residuals(data).items():
        z = z.where(later)
        for error in (z, z**2 - 1, surprise):
            for weight in (1, z.shift(1), z.shift(2)):
                assert_mean_zero(error * weight)


@pytest.mark.parametrize(
    "name", ["steered", "steered-ar", "second-order-steered", "shifted", "volatile", "counts"]
)
def test_iterated_passes_equal_drawing_in_turn(name, monkeypatch):
    iterated = simulate(name, 120)
    monkeypatch.setattr(simulation, "_WINDOW_CELLS", 1)
    monkeypatch.setattr(simulation, "_SHORTEST_WINDOW", 1)
    pd.testing.assert_frame_equal(iterated, simulate(name, 120), rtol=1e-8)


def test_a_chain_whose_passes_never_merge():
    hmm = steered(values={"y.mean": [-1, 1], "y.sd": 0.01, "transitions:lag(y)": [[0, -50], [50, 0]]})
    assert (np.abs(np.diff(hmm.simulate(200, seed=0).state)) == 1).all()


def test_moves_of_a_second_order_chain():
    state = MODELS["second-order"].simulate(200_000, seed=0).state.to_numpy()
    counts = np.bincount(4 * state[:-2] + 2 * state[1:-1] + state[2:]).reshape(2, 2, 2)
    np.testing.assert_allclose(counts / counts.sum(axis=2, keepdims=True), SECOND_ORDER, atol=0.015)


def test_a_covariate_drives_the_move_into_its_own_row():
    hmm = normal(None, sj.Transitions("x"), {"transitions:x": [[0, 100], [-100, 0]]})
    x = np.random.default_rng(0).choice([-1, 1], 50)
    assert (hmm.simulate(50, covariates={"x": x}, seed=0).state[1:] == (x[1:] > 0)).all()


def test_sequences_start_in_the_stationary_distribution_of_their_hour():
    hmm = daily()
    first = hmm.simulate(1, 20_000, start="2024-01-01 09:00", seed=0)
    assert (first.state == 0).mean() == pytest.approx(hmm.stationary().iloc[9, 0], abs=0.012)


def test_sequences_of_unequal_length_get_their_own_covariates():
    hmm = normal(sj.Normal("y", mean="x"), values={"y.mean": 0, "y.mean:x": 1, "y.sd": 1e-6})
    x = np.append(np.nan, np.arange(59.0))
    data = [{"x": part, "y": part} for part in np.split(x, [1, 3, 6, 10, 15, 22])]
    drawn = simulation.draw(hmm._model, hmm._bind(data).steps, np.random.default_rng(0))[1]
    np.testing.assert_allclose(drawn["y"], x, atol=1e-4)


@pytest.mark.parametrize(
    "time", [np.arange(1900, 1950), pd.date_range("2024-03-01", periods=50, tz="Asia/Tokyo")]
)
def test_a_trend_starts_where_the_fitted_data_did(time):
    y = np.arange(50) + np.random.default_rng(0).normal(size=50)
    data = sj.Model(1, sj.Normal("y", mean="t"), time="t").fit({"t": time, "y": y}).simulate(50, seed=0)
    assert data.t.tolist() == list(time) and np.abs(data.y - np.arange(50)).max() < 4


def test_a_spline_of_the_past_holds_beyond_its_range():
    term = "spline(lag(y), df=3, range=[0, 1])"
    hmm = normal(None, sj.Transitions(term), {f"transitions:{term}": np.zeros((2, 2, 3))})
    assert np.isfinite(hmm.simulate(200, seed=0).y).all()


def test_counts_that_explode_are_explained():
    hmm = sj.Model(2, sj.Poisson("n", rate="lag(n)")).given(
        {"transitions": STICKY, "n.rate": 3, "n.rate:lag(n)": 1}
    )
    for sequences in (1, 100):
        with pytest.raises(sj.SojournError, match="log1p"):
            hmm.simulate(50, sequences, seed=0)


def test_each_new_group_draws_its_own_effects():
    hmm = normal(
        sj.Normal("y", mean="(1 | id)"), values={"y.mean:sd(id)": [3, 0.5], "y.sd": 0.01}, sequence="id"
    )
    means = hmm.simulate(60, 400, seed=0).groupby(["state", "id"]).y
    assert means.std().max() < 0.05
    assert means.mean().groupby("state").std().tolist() == pytest.approx([3, 0.5], rel=0.12)
