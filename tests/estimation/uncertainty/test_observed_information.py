"""The observed information from one pass over the scores, against differences of the gradient."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.estimation.uncertainty.observed_information import by_gradients, by_scores
from sojourn.estimation.uncertainty.whitening import whitening
from sojourn.model.likelihood.e_step import evaluate

MODELS = {
    "one state": sj.Model(1, sj.Normal("y")),
    "stationary": sj.Model(3, sj.Normal("y"), sequence="id"),
    "free start": sj.Model(3, sj.StudentT("y", mean="x"), sequence="id", initial="free"),
    "shared": sj.Model(3, sj.Normal("y", ar=1, stable=True, shared=["sd"]), initial="uniform"),
    "forbidden": sj.Model(3, sj.Normal("y"), transitions=sj.Transitions(forbid=[(0, 2)])),
    "known": sj.Model(3, sj.Normal("y"), known_states="known"),
    "fixed emission": sj.Model(2, sj.Poisson("n"), fixed={"n.rate": [1, 5]}),
    "fixed state": sj.Model(2, sj.Poisson("n"), fixed={"n.rate": [1, None]}),
    "fixed chain": sj.Model(2, sj.Poisson("n"), fixed={"transitions": [[0.9, 0.1], [0.2, 0.8]]}),
    "pinned move": sj.Model(
        3, sj.Normal("y"), fixed={"transitions": [[None, 0.1, None], [None] * 3, [None] * 3]}
    ),
    "mixture": sj.Model(2, sj.Mixture(sj.Normal("y"))),
    "several": sj.Model(2, [sj.MultivariateNormal(["y", "x"]), sj.Poisson("n", zero_inflated=True)]),
    "many sums": sj.Model(5, [sj.Normal("y"), sj.Categorical("label")]),
}


@pytest.fixture(scope="module")
def data():
    """Simulated, with missing values and a sequence of one step."""
    rng, size = np.random.default_rng(0), 6000
    state = np.repeat(rng.integers(3, size=size // 6), 6)
    frame = pd.DataFrame(
        {"y": rng.normal(2 * state), "x": rng.normal(size=size), "n": rng.poisson(1 + 2 * state)}
    )
    frame["label"] = rng.integers(20, size=size)
    frame["known"] = np.where(rng.random(size) < 0.02, state, np.nan)
    frame["id"] = np.searchsorted([1, 300, 5016, 5900], np.arange(size), "right")
    frame.loc[rng.random(size) < 0.05, "y"] = np.nan
    return frame


def both_ways(fit):
    problem, centre = fit._estimate.problem, fit._estimate.coefficients
    evaluation = evaluate(problem, centre)
    basis = whitening(evaluation, ridge=1e-2)[0].toarray().T
    return by_scores(evaluation, centre, basis), by_gradients(problem, centre, basis)


@pytest.mark.parametrize("name", MODELS)
def test_the_scores_give_the_hessian(name, data):
    found, expected = both_ways(MODELS[name].fit(data, starts=1, max_iterations=15))
    # Near an edge both step by 0.01 logits, which leaves each an error of some 1e-5 of the value.
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=2e-6)


def test_a_state_too_unlikely_for_a_float_is_left_to_the_gradients():
    # The chain cannot go back, so the first state must explain the outlier, as only later rows reveal.
    y = np.random.default_rng(0).normal(np.repeat([0, 60, 0, 60], [50, 1, 50, 50]))
    model = sj.Model(
        2, sj.Normal("y"), transitions=sj.Transitions(forbid=[(1, 0)]), initial=[1, 0], fixed={"y.sd": [1, 1]}
    )
    start = model.given({"transitions": [[0.99, 0.01], [0, 1]], "y.mean": [0, 60]})
    fit = model.fit(y, start=start)
    assert both_ways(fit)[0] is None
    np.testing.assert_allclose(fit.standard_errors["y.mean"], [101**-0.5, 50**-0.5], rtol=1e-4)
