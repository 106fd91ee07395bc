"""Families bound to data: gradients and EM on each path, and what each family refuses."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.model.likelihood.e_step import EStep, evaluate
from sojourn.model.likelihood.estimable import bind_for_estimation
from sojourn.model.likelihood.problem import Problem
from tests import naive

ABC = ["a", "b", "c"]
FORMS = [
    sj.MultivariateNormal(ABC),
    sj.MultivariateNormal(["a", "b", "log(size)"], mean="x + lag(a)", shared="cov"),
    sj.MultivariateNormal(ABC, "diagonal", mean="x", shared="mean"),
    sj.MultivariateNormal(ABC, cov="x"),
    sj.MultivariateNormal(ABC, "diagonal", cov="x"),
    sj.Mixture(sj.Normal("a", mean="x", shared="sd"), 3),
    sj.Mixture(sj.Gamma("size"), shared="weights"),
    sj.Mixture(sj.MultivariateNormal(ABC)),
    sj.Mixture(sj.Normal("a"), weights="x", censored_above=1),
    sj.Mixture(sj.Binomial("count", "trials")),
    sj.Normal("a", ar=3, stable=True, mean="x"),
    sj.StudentT("a", ar=2, stable=True, shared="ar", df="x", censored_below=-1),
    sj.LogNormal("size", ar=1, stable=True, sd="x"),
    sj.NegativeBinomial("count", rate="x", dispersion="x", zero_inflated=True, zero="x", censored_above=4),
    sj.Binomial("count", "trials", prob="x", zero_inflated=True, shared="zero"),
    sj.InverseGaussian("size", mean="x", sd="x", censored_below=1),
    sj.Ordinal("count", probs="x + lag(a)"),
    sj.Ordinal("count", probs="x", links={"probs": "cauchit"}),
    sj.VonMises("b", mean="x", concentration="x"),
]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        np.where(rng.random((300, 3)) < 0.15, np.nan, rng.normal(size=(300, 3))), columns=ABC
    )
    trials = rng.integers(0, 9, 300)
    return frame.assign(
        id=np.repeat([0, 1, 2], [280, 1, 19]),
        x=np.where(np.arange(300) % 40 == 7, np.nan, rng.normal(1, 0.5, 300)),
        size=rng.gamma(3, size=300),
        trials=trials,
        count=rng.binomial(trials, 0.4),
    )


def bound(family, data):
    problem = bind_for_estimation(sj.Model(2, family, initial="free", sequence="id")._spec, data)
    return problem, np.random.default_rng(1).normal(0, 0.3, problem.layout.size)


@pytest.mark.parametrize("family", FORMS, ids=repr)
def test_gradient_equals_finite_differences(family, data):
    problem, point = bound(family, data)
    expected = naive.gradient(lambda flat: evaluate(problem, flat).log_likelihood, point)
    np.testing.assert_allclose(evaluate(problem, point).gradient, expected, rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("family", FORMS, ids=repr)
def test_each_sequence_may_have_its_own_coefficients(family, data):
    pooled, point = bound(family, data)
    apart = Problem(pooled.layout, pooled.steps, for_estimation=True, per_sequence=True)
    together = EStep(pooled, pooled.layout.unpack(point))
    tensors = apart.to_internal(pooled.to_user(together.tensors))
    np.testing.assert_allclose(EStep(apart, tensors).log_likelihoods, together.log_likelihoods)
    points = point + np.random.default_rng(2).normal(0, 0.1, (3, len(point)))
    direction = np.random.default_rng(3).normal(size=len(point))
    up, down = (evaluate(apart, points + h * direction).log_likelihoods for h in (1e-5, -1e-5))
    np.testing.assert_allclose(evaluate(apart, points).gradient @ direction, (up - down) / 2e-5, 1e-6, 1e-5)


@pytest.mark.parametrize("family", FORMS, ids=repr)
def test_em_never_falls(family, data):
    problem, point = bound(family, data)
    gains = naive.em_gains(evaluate(problem, point), 6)
    assert gains.min() > -1e-9
    assert gains.sum() > 1


@pytest.mark.parametrize(
    "family", [sj.Gamma("y"), sj.InverseGaussian("y"), sj.Beta("y"), sj.VonMises("y")], ids=repr
)
@pytest.mark.parametrize("concentration", [0.3, 5, 3000])
def test_a_closed_form_is_the_maximum(family, concentration):
    rng = np.random.default_rng(0)
    y, weights = rng.beta(concentration, 2 * concentration, 200), rng.random((2, 200))
    values = {name: value[:, None] for name, value in family.estimate(y, weights).items()}
    for scores in family.derivatives(y, **values).values():
        assert (
            np.abs((scores * weights).sum(axis=1)) < 1e-4 * np.sqrt((scores**2 * weights).sum(axis=1))
        ).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sj.Normal("y", zero_inflated=True), "counts or of positive values"),
        (lambda: sj.Normal("log(y - 1)", zero_inflated=True), "counts or of positive values"),
        (lambda: sj.Bernoulli("y", zero_inflated=True), "leave zero_inflated out"),
        (lambda: sj.LogNormal("y", ar=1, zero_inflated=True), "cannot go with ar"),
        (lambda: sj.Poisson("y", zero_inflated="x"), "A formula goes in zero="),
        (lambda: sj.Poisson("y", zero="x"), "no parameter of Poisson called 'zero'"),
        (lambda: sj.Categorical("y", censored_below=1), "cannot be censored"),
        (lambda: sj.MultivariateNormal(ABC, censored_below=1), "cannot be censored"),
        (lambda: sj.Normal("y", censored_below=2, censored_above=1), "must be less than"),
        (lambda: sj.Normal("y", censored_below="low"), "must be a number"),
        (lambda: sj.Normal("log(y - 350)", censored_below=3.9), "as the column records it"),
        (lambda: sj.Poisson("y", censored_above=2.5), "not a value"),
        (lambda: sj.Normal("y", stable=True), "needs ar=1"),
        (lambda: sj.Poisson("y", links={"rate": "logg"}), "Did you mean 'log'"),
        (lambda: sj.Binomial("y", 0), "trials must be a whole number"),
        (lambda: sj.Binomial("y"), "trials"),
        (lambda: sj.MultivariateNormal("y"), "list of at least two columns"),
        (lambda: sj.MultivariateNormal(ABC, "diag"), "Did you mean 'diagonal'"),
        (lambda: sj.Mixture(sj.Categorical("y")), "is itself a Categorical"),
        (lambda: sj.Mixture(sj.Gamma("y", zero_inflated=True)), "to Mixture itself"),
        (lambda: sj.Mixture(sj.Normal("y"), mean="x"), "family of the components"),
    ],
)
def test_a_wrong_argument_gets_a_message(make, message):
    with pytest.raises(sj.SojournError, match=message):
        make()


@pytest.mark.parametrize(
    ("family", "y", "message"),
    [
        (sj.Gamma("y"), [1, 0, 2], "0 in row 1.*positive.*zero_inflated=True"),
        (sj.Gamma("y", zero_inflated=True), [1, -1, 0], "-1 in row 1.*0 or positive"),
        (sj.Gamma("y", zero_inflated=True), [0, 3, 0, 3, 0, 3], "one value y = 3"),
        (sj.LogNormal("y"), [1, 0, 2], "undefined in row 1"),
        (sj.Beta("y"), [0.5, 1, 0.2], "1 in row 1.*between 0 and 1"),
        (sj.Bernoulli("y"), [1, 2, 0], "2 in row 1.*0 or 1"),
        (sj.Binomial("y", 3), [1, 4, 0], "4 in row 1.*from 0 to 3"),
        (sj.Binomial("y", "n"), [1, 4, 0], "row 1, 'n' is 3 and 'y' is 4"),
        (sj.NegativeBinomial("y"), [1, 0.5, 0], "0.5 in row 1.*whole number"),
        (sj.VonMises("y"), [1, 90, 0], "90 in row 1.*radians"),
        (sj.Ordinal("y"), ["low", "high", "medium"], "List them, lowest first"),
    ],
    ids=lambda item: repr(item) if isinstance(item, sj.Family) else "",
)
def test_a_wrong_value_is_named(family, y, message):
    with pytest.raises(sj.SojournError, match=message):
        sj.Model(1, family).fit({"y": y, "n": [3] * len(y)})


@pytest.mark.parametrize(
    ("family", "values", "message"),
    [
        (sj.Beta("y"), {"mean": 0.1, "sd": 0.4}, "sd must be under 0.3"),
        (
            sj.Normal("y", ar=2, stable=True),
            {"mean": 0, "sd": 1, "ar": [0.7, 0.4]},
            "not stationary in state 0",
        ),
        (sj.Ordinal("y"), {"probs": [0.5, 0.6]}, "sums to 1.1"),
        (
            sj.MultivariateNormal(["a", "b"], name="y"),
            {"mean": 0, "cov": [[1, 2], [2, 1]]},
            "positive definite",
        ),
        (sj.MultivariateNormal(["a", "b"], name="y"), {"mean": 0, "cov": [[1, 0], [0.5, 1]]}, "symmetric"),
    ],
)
def test_values_that_do_not_go_together_are_refused(family, values, message):
    with pytest.raises(sj.SojournError, match=message):
        sj.Model(1, family).given({"transitions": [[1]]} | {f"y.{name}": v for name, v in values.items()})


def test_an_ordered_categorical_gives_the_order_of_the_levels():
    grades = pd.Categorical(["low", "high", "high", "medium"], ["low", "medium", "high"], ordered=True)
    fit = sj.Model(1, sj.Ordinal("y")).fit(pd.DataFrame({"y": grades}))
    np.testing.assert_allclose(fit.parameters["y.probs"], [[0.25, 0.25, 0.5]])


@pytest.mark.parametrize(
    ("family", "key", "limit", "peer"),
    [
        (sj.NegativeBinomial("y"), "y.dispersion", 0, sj.Poisson("y")),
        (sj.Poisson("y", zero_inflated=True), "y.zero", 0, sj.Poisson("y")),
        (sj.StudentT("y"), "y.df", np.inf, sj.Normal("y")),
    ],
)
def test_a_fit_reaches_the_simpler_family_at_the_edge_of_its_range(family, key, limit, peer):
    data = {
        "y": np.random.default_rng(0).binomial(6, 0.5, 300) + (peer.name == "Normal") * np.linspace(0, 3, 300)
    }
    fit = sj.Model(1, family).fit(data)
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(sj.Model(1, peer).fit(data).log_likelihood, abs=1e-4)
    assert (fit.parameters[key] > 1e4) if limit else (fit.parameters[key] < 1e-6)


def test_a_family_in_plain_numpy_needs_no_derivatives(tmp_path):
    class Exponential(sj.Family):
        parameters = (sj.Parameter("mean", "log"),)
        support = "positive"

        def in_support(self, y):
            return y > 0

        def log_density(self, y, mean):
            return -y / mean - np.log(mean)

        def cdf(self, y, mean):
            return -np.expm1(-y / mean)

        def sample(self, rng, mean):
            return rng.exponential(mean)

    y = np.random.default_rng(0).exponential(500, 400) * (np.arange(400) % 4 > 0)
    fit = sj.Model(1, Exponential("y", zero_inflated=True, censored_above=900)).fit(y)
    assert fit.parameters["y.zero"] == pytest.approx(0.25, rel=1e-4)
    assert fit.parameters["y.mean"] == pytest.approx(
        np.minimum(y, 900).sum() / ((y > 0) & (y < 900)).sum(), rel=1e-4
    )
    fit.save(tmp_path / "model.json")
    assert sj.load(tmp_path / "model.json").score(y) == pytest.approx(fit.log_likelihood)


class Logistic(sj.Family):
    parameters = (sj.Parameter("centre", "identity"), sj.Parameter("scale", "log"))

    def log_density(self, y, centre, scale):
        z = np.abs(y - centre) / scale
        return -z - 2 * np.log1p(np.exp(-z)) - np.log(scale)

    def cdf(self, y, centre, scale):
        return 0.5 + 0.5 * np.tanh((y - centre) / scale / 2)

    def sample(self, rng, centre, scale):
        return rng.logistic(centre, scale)


@pytest.mark.parametrize("unit", [1e-4, 1e5])
def test_a_family_in_plain_numpy_needs_no_starting_values(unit):
    model = sj.Model(2, Logistic("y"))
    truth = model.given(
        {"transitions": [[0.95, 0.05], [0.1, 0.9]], "y.centre": [100 * unit, 105 * unit], "y.scale": unit}
    )
    data = truth.simulate(300, seed=0)
    assert model.fit(data, starts=1).log_likelihood > truth.score(data)


def test_long_data_with_missing_values_are_scored_block_by_block(monkeypatch):
    values = {"transitions": [[0.9, 0.1], [0.2, 0.8]], "y.mean": [1, 4], "y.sd": [1, 2], "y.mean:x": [0.3, 0]}
    hmm, rng = sj.Model(2, sj.Gamma("y", mean="x")).given(values), np.random.default_rng(0)
    data = hmm.simulate(90_000, covariates={"x": rng.normal(size=90_000)}, seed=0)
    data.loc[(rng.random(90_000) < 0.1) | data.index.isin(range(20_000, 80_000)), "y"] = np.nan
    whole = hmm.smoothed(data)
    monkeypatch.setattr("sojourn.model.emissions.bound_family._MOST_KEPT", 0)
    np.testing.assert_allclose(hmm.smoothed(data), whole, atol=1e-13)
