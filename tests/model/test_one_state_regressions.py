"""With one state, each family is a regression that statsmodels can fit."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.miscmodels.tmodel import TLinearModel
from statsmodels.othermod.betareg import BetaModel

import sojourn as sj

pytestmark = pytest.mark.filterwarnings("ignore:The .* link function does not respect")
families, links = sm.families, sm.families.links
TERMS = "x * group"


@pytest.fixture(scope="module")
def data():
    rng, size = np.random.default_rng(0), 500
    x, group = rng.uniform(-1, 1, size), rng.choice(["a", "b"], size)
    predictor = 0.4 * x + (group == "b") * (0.3 - 0.2 * x)
    trials, exposure, mean = rng.integers(1, 15, size), rng.uniform(0.5, 2, size), np.exp(1 + predictor)
    share = special.expit(predictor)
    columns = {
        "real": predictor + rng.standard_t(4, size),
        "size": rng.gamma(5, mean / 5),
        "count": rng.poisson(rng.gamma(3, mean * exposure / 3)),
        "sparse": rng.poisson(mean) * (rng.random(size) > special.expit(x - 1)),
        "hits": rng.binomial(trials, share),
        "yes": rng.random(size) < share,
        "share": rng.beta(8 * share, 8 * (1 - share)),
        "grade": np.digitize(3 * predictor + rng.logistic(size=size), [-1, 0.5, 1.5]),
    }
    return pd.DataFrame({"x": x, "group": group, "trials": trials, "exposure": exposure} | columns)


def design(data):
    is_b = (data.group == "b").to_numpy(float)
    return np.column_stack([np.ones(len(data)), data.x, is_b, data.x * is_b])


def slopes(values, key):
    return np.ravel([values[f"{key}:{term}"] for term in ("x", "group", "x:group")])


GLMS = [
    (sj.Normal("real", mean=TERMS), families.Gaussian()),
    (sj.Normal("size", mean=TERMS, links={"mean": "log"}), families.Gaussian(links.Log())),
    (sj.Poisson("count", rate=TERMS), families.Poisson()),
    (sj.Poisson("count", rate=TERMS, links={"rate": "identity"}), families.Poisson(links.Identity())),
    (sj.Poisson("count", rate=TERMS, links={"rate": "sqrt"}), families.Poisson(links.Sqrt())),
    (sj.Bernoulli("yes", prob=TERMS), families.Binomial()),
    (sj.Bernoulli("yes", prob=TERMS, links={"prob": "probit"}), families.Binomial(links.Probit())),
    (sj.Bernoulli("yes", prob=TERMS, links={"prob": "cloglog"}), families.Binomial(links.CLogLog())),
    (sj.Bernoulli("yes", prob=TERMS, links={"prob": "cauchit"}), families.Binomial(links.Cauchy())),
    (sj.Binomial("hits", "trials", prob=TERMS), families.Binomial()),
    (sj.Gamma("size", mean=TERMS, dispersion=True), families.Gamma(links.Log())),
    (sj.Gamma("size", mean=TERMS, dispersion=True, links={"mean": "inverse"}), families.Gamma()),
    (sj.InverseGaussian("size", mean=TERMS, dispersion=True), families.InverseGaussian(links.Log())),
    (
        sj.InverseGaussian("size", mean=TERMS, dispersion=True, links={"mean": "inverse_squared"}),
        families.InverseGaussian(),
    ),
]


@pytest.mark.parametrize(("family", "peer"), GLMS, ids=lambda item: repr(item).partition(" object")[0])
def test_equals_the_generalised_linear_model(family, peer, data):
    y = data[family.column].to_numpy(float)
    expected = sm.GLM(np.c_[y, data.trials - y] if family.name == "Binomial" else y, design(data), peer).fit(
        tol=1e-12
    )
    fit, key = sj.Model(1, family).fit(data), f"{family.column}.{family.parameters[0].name}"
    found = np.r_[peer.link(fit.parameters[key]), slopes(fit.parameters, key)]
    np.testing.assert_allclose(found, expected.params, atol=2e-5)
    # statsmodels takes the dispersion from Pearson's statistic; its likelihood is evaluated at ours.
    scale = fit.parameters.get("size.dispersion", fit.parameters.get(f"{family.column}.sd", np.ones(1)) ** 2)[
        0
    ]
    assert fit.log_likelihood == pytest.approx(expected.model.loglike(expected.params, scale), abs=1e-6)


def test_an_offset_and_the_standard_errors(data):
    expected = sm.GLM(data["count"], design(data), families.Poisson(), exposure=data.exposure).fit()
    fit = sj.Model(1, sj.Poisson("count", rate=f"{TERMS} + offset(log(exposure))")).fit(data)
    assert (fit.log_likelihood, fit.n_parameters) == (pytest.approx(expected.llf), 4)
    np.testing.assert_allclose(slopes(fit.standard_errors, "count.rate"), expected.bse[1:], rtol=1e-4)


OTHERS = [
    (sj.LogNormal("size", mean=TERMS), lambda y, x: sm.OLS(np.log(y), x), slice(1, 4)),
    (sj.StudentT("real", mean=TERMS), TLinearModel, slice(1, 4)),
    (sj.NegativeBinomial("count", rate=TERMS), sm.NegativeBinomial, slice(1, 4)),
    (sj.Beta("share", mean=TERMS, dispersion=True), BetaModel, slice(1, 4)),
    (sj.Ordinal("grade", probs=TERMS), lambda y, x: OrderedModel(y, x[:, 1:], distr="logit"), slice(0, 3)),
    (
        sj.Ordinal("grade", probs=TERMS, links={"probs": "probit"}),
        lambda y, x: OrderedModel(y, x[:, 1:]),
        slice(0, 3),
    ),
    (
        sj.Poisson("sparse", rate=TERMS, zero_inflated=True, zero="x"),
        lambda y, x: sm.ZeroInflatedPoisson(y, x, x[:, :2]),
        slice(3, 6),
    ),
]


@pytest.mark.parametrize(("family", "peer", "places"), OTHERS, ids=[repr(row[0]) for row in OTHERS])
def test_equals_the_other_regressions(family, peer, places, data):
    y, fit = data[family.column].to_numpy(), sj.Model(1, family).fit(data)
    model = peer(y, design(data))
    expected = (
        model.fit() if isinstance(model, sm.OLS) else model.fit(method="bfgs", gtol=1e-8, maxiter=500, disp=0)
    )
    assert fit.log_likelihood - fit.log_jacobian == pytest.approx(expected.llf, abs=1e-5)
    key = f"{family.column}.{family.parameters[0].name}"
    np.testing.assert_allclose(slopes(fit.parameters, key), expected.params[places], atol=1e-4)


def test_categorical_equals_the_multinomial_logit(data):
    expected = sm.MNLogit(data.grade, design(data)).fit(disp=0)
    fit = sj.Model(1, sj.Categorical("grade", probs=TERMS)).fit(data)
    assert fit.log_likelihood == pytest.approx(expected.llf)
    np.testing.assert_allclose(fit.parameters["grade.probs:x"][0, 1:], expected.params.iloc[1], atol=1e-4)


def test_censoring_is_the_tobit_model_on_the_recorded_scale(data):
    """Values past the limit count as at it, even where the transform is undefined, and have no Jacobian."""
    y, low = data["size"].to_numpy(), data["size"].to_numpy() <= 2

    def loss(point):
        law = stats.norm(point[0] + point[1] * data.x, np.exp(point[2]))
        logs = np.log(np.maximum(y, 2) - 1.5)
        return -np.where(low, law.logcdf(logs), law.logpdf(logs) - logs).sum()

    fit = sj.Model(1, sj.Normal("log(size - 1.5)", mean="x", censored_below=2)).fit(data)
    assert (y < 1.5).any()
    assert fit.log_likelihood == pytest.approx(-optimize.minimize(loss, np.zeros(3)).fun)
    assert fit.log_jacobian == pytest.approx(-np.log(y[~low] - 1.5).sum())
    assert fit.simulate(500, covariates=data, seed=0)["size"].min() == 2


def test_a_link_cannot_take_a_parameter_out_of_its_range():
    model = sj.Model(1, sj.Poisson("y", rate="x", links={"rate": "identity"}))
    hmm = model.given({"transitions": [[1]], "y.rate": 1, "y.rate:x": 1})
    assert hmm.score({"y": [0, 0], "x": [0, -2]}) == -np.inf
    with pytest.raises(sj.SojournError, match=r"'y.rate' must be positive.*identity link.*-1"):
        hmm.simulate(2, covariates={"x": [0, -2]})
