"""Factors and responses of many levels, against the dense forms that serve few."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.model.emissions.frequencies import Frequencies
from sojourn.model.likelihood.e_step import evaluate
from sojourn.model.likelihood.estimable import bind_for_estimation
from sojourn.model.parameters.sparse_design import SparseDesign
from tests import naive
from tests.model.test_stack import assert_alike, assert_stack_equals_its_runs

SITE = "factor(site)"
FAMILIES = [
    sj.Normal("y", mean=SITE),
    sj.Normal("y", mean=f"{SITE} + x", ar=1, stable=True, shared="sd"),
    sj.Normal("y", mean=f"0 + {SITE}", sd=SITE),
    sj.Poisson("count", rate=f"{SITE} + x", zero_inflated=True),
    sj.Mixture(sj.Normal("y", mean=SITE)),
]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"site": rng.integers(40, size=1200), "x": rng.normal(1e4, 1, 1200)})
    y = np.where(rng.random(1200) < 0.05, np.nan, rng.normal(frame.site % 3))
    return frame.assign(y=y, count=rng.poisson(3, 1200), word=rng.integers(90, size=1200))


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_a_sparse_design_gives_what_the_dense_one_does(family, data, monkeypatch):
    sparse = bind_for_estimation(sj.Model(2, family)._spec, data)
    assert any(predictor.sparse for predictor in sparse.predictors.values())
    assert_stack_equals_its_runs(sparse)
    point = np.random.default_rng(1).normal(0, 0.1, sparse.layout.size)
    found = evaluate(sparse, point)
    results = found.update(), found.information()
    monkeypatch.setattr(SparseDesign, "of", lambda rows: None)
    expected = evaluate(bind_for_estimation(sj.Model(2, family)._spec, data), point)
    assert found.log_likelihood == pytest.approx(expected.log_likelihood, rel=1e-12)
    np.testing.assert_allclose(found.gradient, expected.gradient, atol=1e-8)
    assert_alike([results[0]], [expected.update()])
    for own, dense in zip(results[1], expected.information(), strict=True):
        np.testing.assert_allclose(own.by_row, dense.by_row, atol=1e-8)


def test_the_gradient_of_many_levels_equals_finite_differences(data):
    problem = bind_for_estimation(sj.Model(2, sj.Categorical("word"))._spec, data)
    assert isinstance(problem.emissions[0], Frequencies)
    point = np.random.default_rng(1).normal(0, 0.3, problem.layout.size)
    expected = naive.gradient(lambda flat: evaluate(problem, flat).log_likelihood, point)
    np.testing.assert_allclose(evaluate(problem, point).gradient, expected, atol=2e-6)


def test_with_every_state_known_the_estimates_are_the_tables_of_counts(data):
    data = data.assign(tag=data.site % 4, sentence=data.index // 10)
    fit = sj.Model(4, sj.Categorical("word"), sequence="sentence", known_states="tag", initial="free").fit(
        data
    )
    following = data.groupby("sentence").tag.shift(-1)
    for key, table in {"word.probs": data.word, "transitions": following}.items():
        np.testing.assert_allclose(
            fit.parameters[key], pd.crosstab(data.tag, table, normalize="index"), atol=1e-9
        )
    np.testing.assert_allclose(
        fit.parameters["initial"], data.tag[::10].value_counts(normalize=True).sort_index()
    )
    assert fit.converged and fit._estimate.starts == 1


def test_standard_errors_of_many_levels_are_the_multinomials(data):
    table = sj.Model(1, sj.Categorical("word")).fit(data).summary().parameters
    shares = data.word.value_counts(normalize=True).sort_index().to_numpy()
    np.testing.assert_allclose(table.standard_error, np.sqrt(shares * (1 - shares) / len(data)), rtol=1e-4)
