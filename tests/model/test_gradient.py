"""The exact gradient against finite differences, and EM's ascent, for each form of model."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.model.likelihood.e_step import evaluate
from sojourn.model.likelihood.estimable import bind_for_estimation
from sojourn.model.likelihood.problem import Problem
from tests import naive

DAILY = "cyclic(time, period='1D', df=3)"
BY_ID = {"sequence": "id"}
TIMED = {"time": "time", "sequence": "id"}
MODELS = {
    "normal": sj.Model(3, sj.Normal("y"), **BY_ID),
    "regression": sj.Model(2, sj.Normal("log(size + 1)", ar=2, mean="x * group", shared=["sd", "ar"])),
    "varying sd": sj.Model(2, sj.Normal("y", sd="x", mean="0 + group"), initial="free", **BY_ID),
    "mixed": sj.Model(3, [sj.Poisson("count"), sj.Categorical("label"), sj.Gamma("size")], initial="uniform"),
    "terms everywhere": sj.Model(
        2,
        [sj.Poisson("count", rate="offset(log(size)) + x"), sj.Categorical("label", probs="lag(count)")],
        sj.Transitions("x + lag(label)"),
        initial="x",
        **BY_ID,
    ),
    "stationary at covariates": sj.Model(
        3, sj.Normal("y"), sj.Transitions("lag(x)", forbid=[(2, 0)]), **BY_ID
    ),
    "cycle and long gap": sj.Model(3, sj.Normal("y"), sj.Transitions(stay=DAILY), **TIMED),
    "long gap": sj.Model(2, sj.Normal("y"), initial="free", **TIMED),
    "second order": sj.Model(2, sj.Normal("y"), sj.Transitions(stay="x", order=2), **BY_ID),
    "fixed": sj.Model(
        3,
        sj.Gamma("size", shared="sd", links={"mean": "log"}),
        fixed={"transitions": [[0.8, None, None], [None] * 3, [0.1, 0.2, 0.7]], "size.mean": [1, None, None]},
    ),
    "known states": sj.Model(2, sj.Normal("y"), sj.Transitions(forbid=[(0, 0)]), known_states="known"),
    "outlier in logs": sj.Model(2, sj.Normal("wild"), sj.Transitions(forbid=[(1, 0)]), initial="free"),
}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": np.repeat([0, 1, 2, 3], [50, 1, 39, 30]),
            "time": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.r_[0:20, 9000:9100] * 3, "h"),
            "x": rng.normal(size=120),
            "group": rng.choice(["a", "b"], 120),
            "y": np.where(rng.random(120) < 0.1, np.nan, rng.normal(size=120)),
            "count": rng.poisson(2, 120),
            "label": rng.choice(["p", "q", "r"], 120),
            "size": rng.gamma(3, size=120),
            "known": np.where(np.arange(120) % 10, np.nan, np.arange(120) // 10 % 2),
        }
    )
    frame.loc[[7, 60], "x"] = np.nan
    return frame.assign(wild=frame.y.mask(frame.index == 40, 150))


def bound(name, data):
    problem = bind_for_estimation(MODELS[name]._spec, data)
    return problem, np.random.default_rng(1).normal(0, 0.3, problem.layout.size)


@pytest.mark.parametrize("name", MODELS)
def test_gradient_equals_finite_differences(name, data):
    problem, point = bound(name, data)
    expected = naive.gradient(lambda flat: evaluate(problem, flat).log_likelihood, point)
    np.testing.assert_allclose(evaluate(problem, point).gradient, expected, rtol=1e-6, atol=2e-6)


@pytest.mark.parametrize("name", MODELS)
def test_coefficients_may_differ_by_sequence(name, data):
    pooled, point = bound(name, data)
    problem = Problem(pooled.layout, pooled.steps, for_estimation=False, per_sequence=True)
    pooled = Problem(pooled.layout, pooled.steps)
    points = point + np.random.default_rng(2).normal(0, 0.1, (len(problem.ends), len(point)))
    result = evaluate(problem, points)
    for sequence, own in enumerate(points):

        def log_likelihood(flat, sequence=sequence):
            return evaluate(pooled, flat).log_likelihoods[sequence]

        assert result.log_likelihoods[sequence] == pytest.approx(log_likelihood(own))
        np.testing.assert_allclose(result.gradient[sequence], naive.gradient(log_likelihood, own), 1e-6, 2e-6)


@pytest.mark.parametrize("name", ["varying sd", "mixed", "terms everywhere", "long gap"])
def test_em_never_falls(name, data):
    problem, point = bound(name, data)
    gains = naive.em_gains(evaluate(problem, point), 8)
    assert gains.min() > -1e-9
    assert gains.sum() > 1


@pytest.mark.parametrize("name", MODELS)
def test_parameters_make_the_same_model_again(name, data):
    fit = MODELS[name].fit(data, starts=1, max_iterations=2) if name != "outlier in logs" else None
    problem, point = bound(name, data)
    layout = problem.layout
    tensors = problem.to_user(layout.unpack(point))
    again = problem.to_internal(layout.tensors(layout.parameters(tensors)))
    np.testing.assert_allclose(layout.pack(again), point, atol=1e-9)
    if fit is not None:
        assert fit.hmm.score(data) == pytest.approx(fit.log_likelihood)
