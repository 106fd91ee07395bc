"""Like columns that are joined for the search, against the same columns one by one."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.estimation.initialisation import features
from sojourn.estimation.mle import like_columns
from sojourn.estimation.uncertainty.whitening import whitening
from sojourn.model.likelihood.e_step import evaluate
from sojourn.model.likelihood.estimable import bind_for_estimation

NAMES = [f"c{k}" for k in range(9)]
PATH = np.arange(300) // 25 % 2
KINDS = {
    "poisson": (sj.Poisson(NAMES), lambda rng, levels: rng.poisson(np.exp(levels))),
    "binomial": (sj.Binomial(NAMES, 3), lambda rng, levels: rng.binomial(3, 1 / (1 + np.exp(-levels)))),
    "normal": (sj.Normal(NAMES), lambda rng, levels: rng.normal(levels) * 10.0 ** np.arange(-4, 5) + 1e3),
    "log-normal": (sj.LogNormal(NAMES), lambda rng, levels: rng.lognormal(levels)),
}


def table(kind, missing=0.0):
    rng = np.random.default_rng(1)
    values = pd.DataFrame(KINDS[kind][1](rng, rng.normal(0, 0.5, (2, 9))[PATH]), columns=NAMES)
    return values.mask(rng.random(values.shape) < missing).assign(g=rng.gamma(2 + PATH))


def fitted_apart(monkeypatch, model, data):
    with monkeypatch.context() as patch:
        patch.setattr(like_columns, "_FEWEST", 1000)
        return model.fit(data)


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("kind", KINDS)
def test_each_step_is_that_of_the_columns_apart(kind, missing):
    families = KINDS[kind][0]
    model = sj.Model(2, [families[:4], sj.Gamma("g"), families[4:]])
    problem = bind_for_estimation(model._spec, table(kind, missing))
    joined = like_columns._joined(problem)
    assert len(joined.emissions) == 2
    places, weights = like_columns._places(problem, joined), np.array([0.2 + 0.6 * PATH, 0.8 - 0.6 * PATH])
    tensors = problem.layout.chain.starting_values(np.array([[0.8, 0.2], [0.3, 0.7]]))
    for emission in problem.emissions:
        tensors |= emission.estimate(weights)
    flat = problem.layout.pack(tensors)
    apart, together = evaluate(problem, flat), evaluate(joined, flat[places.argsort()])
    assert together.log_likelihood == pytest.approx(apart.log_likelihood, rel=1e-12)
    np.testing.assert_allclose(together.gradient[places], apart.gradient, rtol=1e-7, atol=1e-8)
    updated = joined.layout.pack(together.update())[places]
    np.testing.assert_allclose(updated, problem.layout.pack(apart.update()), rtol=1e-8)
    # Counts apart have the outer products of their scores, which are only near the information.
    np.testing.assert_allclose(whitening(together, 0)[1][places], whitening(apart, 0)[1], rtol=0.7)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("poisson", {}), ("binomial", {"order_by": "c3.prob"}), ("normal", {"fixed": {"c8.sd": 1e4}})],
)
def test_a_fit_is_that_of_the_columns_apart(monkeypatch, kind, options):
    model, data = sj.Model(2, KINDS[kind][0], **options), table(kind, 0.1)
    fit, apart = model.fit(data), fitted_apart(monkeypatch, model, data)
    for found in (fit, model.fit(data, start=fit)):
        assert found.log_likelihood == pytest.approx(apart.log_likelihood, abs=1e-4)
        for key, values in apart.parameters.items():
            np.testing.assert_allclose(found.parameters[key], values, rtol=2e-3)


def test_select_goes_on_from_the_fit_with_fewer_states(monkeypatch):
    model, data = sj.Model(2, sj.Poisson(NAMES)), table("poisson")
    ranking = model.select(data, [1, 2], criterion="aic", starts=1)
    assert ranking.best.log_likelihood == pytest.approx(fitted_apart(monkeypatch, model, data).log_likelihood)


@pytest.mark.parametrize("shown", [0, 2])
def test_a_column_that_a_state_hardly_shows_is_fitted_apart(monkeypatch, shown):
    model, data = sj.Model(2, sj.Normal(NAMES)), table("normal")
    data.loc[np.delete(np.flatnonzero(PATH), np.arange(shown) + 10), "c4"] = np.nan
    fit, apart = model.fit(data), fitted_apart(monkeypatch, model, data)
    assert fit.log_likelihood == pytest.approx(apart.log_likelihood, abs=1e-3)
    assert fit.n_parameters == apart.n_parameters


@pytest.mark.filterwarnings("ignore::sojourn.SojournWarning")
def test_a_collapse_in_one_of_many_columns_is_rejected():
    data = table("normal").assign(c5=lambda frame: frame.c5.where(PATH == 0, 7.0))
    summary = sj.Model(2, sj.Normal(NAMES)).fit(data, starts=3).summary(standard_errors=False)
    assert "collapsed onto the one value c5 = 7" in " ".join(summary.notes)


def test_the_sweeps_find_the_leading_principal_axis():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(400, 300)) + np.outer(rng.normal(0, 0.2, 400), 2 * PATH - 1)
    exact, found = (np.linalg.svd(each)[2][0] for each in (columns, features._leading_components(columns)))
    assert abs(exact @ found) > 0.999
