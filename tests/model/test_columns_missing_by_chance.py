"""A column that misses a state by accident, against one that the state never shows."""

import numpy as np
import pytest

import sojourn as sj


@pytest.mark.parametrize("seed", [1, 3, 7, 9])
def test_a_rare_measurement_does_not_rule_out_a_state_that_it_happened_to_miss(seed):
    values = {"transitions": [[0.98, 0.02], [0.2, 0.8]], "a.mean": [0, 6], "a.sd": 1}
    data = sj.Model(2, sj.Normal("a")).given(values).simulate(400, seed=seed)
    data["lab"] = np.where(np.arange(400) % 30 == 0, np.random.default_rng(seed).normal(size=400), np.nan)
    with pytest.warns(sj.SojournWarning, match="No value of lab happens to fall in state 1"):
        fit = sj.Model(2, [sj.Normal("a"), sj.Normal("lab")]).fit(data)
    assert fit.decode({"a": [6, 6.1, 6.2], "lab": [np.nan, 0.3, np.nan]}).tolist() == [1, 1, 1]
    assert fit.parameters["lab.mean"][1] == pytest.approx(data.lab.mean())
    assert fit.n_parameters == 2 + 4 + 2


def test_a_sensor_that_was_off_for_one_long_spell_is_one_accident():
    rng = np.random.default_rng(0)
    state = np.repeat([0, 1, 0], [150, 60, 190])
    b = np.where(np.arange(400) < 230, np.nan, rng.normal(size=400))
    with pytest.warns(sj.SojournWarning, match="No value of b"):
        fit = sj.Model(2, [sj.Normal("a"), sj.Normal("b")]).fit({"a": rng.normal(8 * state), "b": b})
    assert fit.decode({"a": [8, 8], "b": [0, 0]}).tolist() == [1, 1]


@pytest.mark.parametrize("seed", range(8))
def test_a_hidden_state_borrows_no_value_of_a_column_that_it_never_shows(seed):
    model = sj.Model(3, [sj.Normal("y"), sj.Poisson("n")])
    values = {"y.mean": [None, 0, 4], "y.sd": [None, 1, 1], "n.rate": [20, 1, 6]}
    truth = model.given({"transitions": np.eye(3) * 0.85 + 0.05, **values})
    data = truth.simulate(400, seed=seed)[["y", "n"]]
    fit = model.fit(data)
    if seed == 0:
        posterior = model.sample(data, draws=200, burn_in=200)
        np.testing.assert_allclose(posterior.parameters["y.mean"], [0, 4, np.nan], atol=0.4)
    assert fit.n_parameters == 13
    np.testing.assert_allclose(fit.parameters["y.mean"], [0, 4, np.nan], atol=0.4)
    np.testing.assert_allclose(fit.parameters["n.rate"], [1, 6, 20], rtol=0.3)


def test_simulated_deaths_are_labelled_as_nothing_else_shows_them():
    model = sj.Model(
        ["alive", "dead"], sj.Normal("y"), known_states="s", sequence="id", initial=[1, 0],
        transitions=sj.Transitions(forbid=[("dead", "alive")]),
    )  # fmt: skip
    truth = model.given({"transitions": [[0.8, 0.2], [0, 1]], "y.mean": [0, None], "y.sd": [1, None]})
    data = truth.simulate(8, sequences=200, seed=0)
    assert (data.s.eq("dead") == data.state.eq("dead")).all()
    assert model.fit(data).parameters["transitions"][0, 1] == pytest.approx(0.2, abs=0.04)
