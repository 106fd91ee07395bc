"""Multivariate Normals and mixtures: against hmmlearn, with missing entries, and on data that invite a spike."""

import numpy as np
import pandas as pd
import pytest
from hmmlearn.hmm import GMMHMM, GaussianHMM
from scipy import stats

import sojourn as sj
from tests import naive

COLUMNS = ["a", "b", "c"]
CHAIN = {"transitions": [[0.9, 0.1], [0.2, 0.8]], "initial": [0.5, 0.5]}
MEANS = np.array([[0, 1, 0], [2, -1, 1.0]])
COVS = np.array(
    [[[1, 0.6, 0.2], [0.6, 2, -0.5], [0.2, -0.5, 1]], [[0.5, -0.3, 0], [-0.3, 1, 0.4], [0, 0.4, 2]]]
)


def joint(covariance="full", **options):
    model = sj.Model(2, sj.MultivariateNormal(COLUMNS, covariance, **options), initial="free")
    cov = COVS if covariance == "full" else np.diagonal(COVS, axis1=1, axis2=2)
    return model, model.given(CHAIN | {"a,b,c.mean": MEANS, "a,b,c.cov": cov})


def with_gaps(hmm, length):
    values = hmm.simulate(length, seed=0)[COLUMNS]
    return values.mask(np.random.default_rng(0).random(values.shape) < 0.3)


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_em_takes_the_same_steps_as_hmmlearn(covariance):
    model, truth = joint(covariance)
    values = truth.simulate(700, seed=0)[COLUMNS].to_numpy()
    peer = GaussianHMM(2, covariance[:4], covars_prior=0, n_iter=4, tol=-np.inf, init_params="")
    peer.transmat_, peer.startprob_ = map(np.array, CHAIN.values())
    peer.means_, peer.covars_ = MEANS, truth.parameters["a,b,c.cov"]
    fit = model.fit(values, start=truth, method="em", max_iterations=4, tolerance=0)
    assert fit.log_likelihood == pytest.approx(peer.fit(values).score(values), abs=1e-8)
    np.testing.assert_allclose(fit.parameters["a,b,c.mean"], peer.means_)
    assert model.fit(values).log_likelihood >= fit.log_likelihood


def test_a_mixture_scores_as_hmmlearn_and_fits_at_least_as_well():
    means, weights = np.array([MEANS, MEANS + 3]), np.array([[0.3, 0.7], [0.6, 0.4]])
    model = sj.Model(2, sj.Mixture(sj.MultivariateNormal(COLUMNS, name="y")), initial="free")
    truth = model.given(CHAIN | {"y.mean": means, "y.cov": COVS, "y.weights": weights})
    values = truth.simulate(600, seed=0)[COLUMNS].to_numpy()
    peer = GMMHMM(2, 2, covariance_type="full", n_iter=30, init_params="")
    peer.transmat_, peer.startprob_ = map(np.array, CHAIN.values())
    peer.means_, peer.covars_, peer.weights_ = means, np.array([COVS, COVS]), weights
    assert truth.score(values) == pytest.approx(peer.score(values))
    fit = model.fit(values)
    assert fit.log_likelihood >= peer.fit(values).score(values)
    assert (np.diff(fit.parameters["y.mean"][..., 0]) > 0).all()


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
@pytest.mark.parametrize("options", [{}, {"links": {"mean": "identity"}}], ids=["compiled", "numpy"])
def test_a_partly_missing_row_is_scored_on_what_it_has(covariance, options):
    truth = joint(covariance, **options)[1]
    data = with_gaps(truth, 300)
    data.iloc[[0, 270]] = np.nan
    covs, logs = COVS if covariance == "full" else COVS * np.eye(3), np.zeros((300, 2))
    for t, state in np.ndindex(logs.shape):
        if (seen := data.notna().to_numpy()[t]).any():
            law = stats.multivariate_normal(MEANS[state, seen], covs[state][np.ix_(seen, seen)])
            logs[t, state] = law.logpdf(data.to_numpy()[t, seen])
    assert truth.score(data) == pytest.approx(
        naive.log_likelihood(CHAIN["initial"], [CHAIN["transitions"]] * 300, logs)
    )
    assert truth.residuals(data).isna().equals(data.isna())


def test_em_with_missing_entries_ends_at_the_maximum():
    model, truth = joint()
    data = with_gaps(truth, 400)
    by_em = model.fit(data, start=truth, method="em", tolerance=1e-7)
    assert by_em.log_likelihood == pytest.approx(model.fit(data).log_likelihood, abs=1e-4)


def test_results_do_not_depend_on_units():
    model, truth = joint()
    data = truth.simulate(400, seed=0)
    plain, moved = model.fit(data), model.fit(data.assign(a=data.a * 1e-5, b=data.b + 1e8, c=data.c * 1e6))
    assert moved.log_likelihood == pytest.approx(plain.log_likelihood - 400 * np.log(10), abs=1e-4)
    scale = np.outer([1e-5, 1, 1e6], [1e-5, 1, 1e6])
    np.testing.assert_allclose(
        moved.standard_errors["a,b,c.cov"] / scale, plain.standard_errors["a,b,c.cov"], 1e-2
    )


def test_states_that_differ_only_in_correlation_are_found():
    model = sj.Model(2, sj.MultivariateNormal(["a", "b"]))
    cov = [[[1, 0.8], [0.8, 1]], [[1, -0.8], [-0.8, 1]]]
    truth = model.given({"transitions": CHAIN["transitions"], "a,b.mean": 0, "a,b.cov": cov})
    data = truth.simulate(500, seed=0)
    assert model.fit(data).log_likelihood == pytest.approx(
        model.fit(data, start=truth).log_likelihood, abs=1e-3
    )


def test_collinear_columns_are_named():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)), columns=COLUMNS).eval(
        "total = a + 2 * c"
    )
    with pytest.raises(sj.SojournError, match=r"'total' is collinear with 'a' and 'c'"):
        sj.Model(2, sj.MultivariateNormal([*COLUMNS, "total"])).fit(data)


def test_a_diagonal_covariance_compares_with_separate_columns():
    model, truth = joint("diagonal")
    lagged = sj.Model(2, [sj.Normal("a", ar=1), sj.Normal("b"), sj.Normal("c")], initial="free")
    separate = sj.Model(2, [sj.Normal(name) for name in COLUMNS], initial="free")
    table = sj.compare([model, separate, lagged], with_gaps(truth, 300), starts=4).table
    assert table.log_likelihood[0] == pytest.approx(table.log_likelihood[1], abs=1e-4)
    assert table.n_parameters[0] == table.n_parameters[1]


@pytest.mark.parametrize("options", [{}, {"censored_above": 5}], ids=["plain", "censored"])
def test_a_component_never_wins_by_collapsing_onto_ties(options):
    y = np.random.default_rng(0).normal(np.repeat([0, 3, 0, 3], 75))
    y[::8] = 0.5
    fit = sj.Model(2, sj.Mixture(sj.Normal("y"), **options)).fit(y)
    assert fit.parameters["y.sd"].min() > 0.02
    assert "a component that collapsed onto the one value y = 0.5" in " ".join(fit.summary().notes)


@pytest.mark.parametrize("seed", range(4))
def test_a_state_never_wins_by_lying_flat(seed):
    values = np.random.default_rng(0).normal(size=(200, 2))
    values[100:130, 1] = values[100:130, 0]
    fit = sj.Model(2, sj.MultivariateNormal(["a", "b"])).fit(values, seed=seed)
    assert np.linalg.eigvalsh(fit.parameters["a,b.cov"]).min() > 1e-3
