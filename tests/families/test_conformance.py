"""One conformance test for every registered family, and for each way of wrapping one."""

import pickle
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import sojourn as sj
from sojourn.families.base import FAMILIES
from sojourn.model.spec.arguments import make_family

TRANSITIONS = [[0.9, 0.1], [0.15, 0.85]]


class Built:
    """A reference distribution that is put together from scipy's."""

    def __init__(self, log_density, cdf=None):
        self.logpdf, self.cdf = log_density, cdf


def log_density(law, y):
    return law.logpmf(y) if hasattr(law, "logpmf") else law.logpdf(y)


def gamma(mean, sd):
    return stats.gamma((mean / sd) ** 2, scale=sd**2 / mean)


def inverse_gaussian(mean, dispersion):
    return stats.invgauss(mean * dispersion, scale=1 / dispersion)


def beta(mean, dispersion):
    return stats.beta(mean * (1 / dispersion - 1), (1 - mean) * (1 / dispersion - 1))


def negative_binomial(rate, dispersion):
    return stats.nbinom(1 / dispersion, 1 / (1 + rate * dispersion))


def levels(probs):
    return stats.rv_discrete(values=(range(len(probs)), probs))


def von_mises(mean, concentration):
    law = stats.vonmises(concentration, mean)
    return Built(law.logpdf, lambda y: law.cdf(y) - law.cdf(-np.pi))


def joint(mean, cov):
    return Built(lambda y: stats.multivariate_normal(mean, cov).logpdf(y.T))


def inflated(law, zero):
    def density(y):
        own = np.where(hasattr(law, "pmf") | (y > 0), np.exp(log_density(law, y)), 0)
        return np.log(zero * (y == 0) + (1 - zero) * own)

    return Built(density, lambda y: zero + (1 - zero) * law.cdf(y))


def proportions(law, one=0.0, zero=0.0):
    def density(y):
        inner = (1 - one) * law.pdf(np.where((y > 0) & (y < 1), y, 0.5))
        return np.log(np.where(y == 0, zero, (1 - zero) * np.where(y == 1, one, inner)))

    return Built(density, lambda y: zero + (1 - zero) * np.where(y == 1, 1, (1 - one) * law.cdf(y)))


def multinomial(probs):
    return Built(lambda y: stats.multinomial(12, probs).logpmf(y.T))


def censored(law, low=-np.inf, high=np.inf, discrete=False):
    def density(y):
        at_limit = np.where(y <= low, law.cdf(low), 1 - law.cdf(high - discrete))
        with np.errstate(divide="ignore"):
            return np.where((y <= low) | (y >= high), np.log(at_limit), log_density(law, y))

    return Built(density, lambda y: np.where(y >= high, 1, law.cdf(y)))


def mixture(make):
    def build(weights, **values):
        laws = [make(*each) for each in zip(*values.values(), strict=True)]
        return Built(
            lambda y: np.log(weights @ np.exp([log_density(law, y) for law in laws])),
            lambda y: weights @ [law.cdf(y) for law in laws],
        )

    return build


@dataclass
class Case:
    family: sj.Family
    values: dict  # for two states, in the standard order
    reference: object  # from one state's values, in that order, to the distribution of y as modelled

    def __post_init__(self):
        self.values = {name: np.array(value, float) for name, value in self.values.items()}
        self.model = sj.Model(2, self.family)
        self.keyed = {f"{self.family.column}.{name}": value for name, value in self.values.items()}
        self.constant = {name: value[..., None] for name, value in self.values.items()}

    def law(self, state):
        own = {name: value[state] for name, value in self.values.items()}
        return self.reference(**own) if "weights" in own else self.reference(*own.values())

    def draw(self, state, count):
        values = {name: np.repeat(value[state], count, axis=-1) for name, value in self.constant.items()}
        return self.family.sample(np.random.default_rng(state), **values).astype(float)

    def points(self):
        return np.concatenate([self.draw(state, 15) for state in (0, 1)], axis=-1)

    def varying(self, count):
        return {name: np.repeat(value, count, axis=-1) for name, value in self.constant.items()}

    def truth(self):
        return self.model.given({"transitions": TRANSITIONS} | self.keyed)


REAL = {"mean": [0, 3], "sd": [1, 1.5]}
POSITIVE = {"mean": [1, 6], "sd": [1.2, 1.5]}
DISPERSED = {"mean": [1, 6], "dispersion": [0.5, 0.02]}
COUNTS = {"rate": [2, 15], "dispersion": [0.6, 0.05]}
PROBS = {"probs": [[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]]}
PAIR = {"mean": [[0, 1], [2, -1]], "cov": [[[1, 0.6], [0.6, 2]], [[0.5, -0.3], [-0.3, 1]]]}
MIXED = {"mean": [[0, 6], [3, 10]], "sd": [[1, 0.7], [0.6, 1]], "weights": [[0.7, 0.3], [0.4, 0.6]]}
SHARES = {"mean": [0.2, 0.7], "dispersion": [0.1, 0.05], "one": [0.1, 0.3]}
ZERO = {"zero": [0.3, 0.1]}
CASES = [
    Case(sj.Normal("y"), REAL, stats.norm),
    Case(sj.LogNormal("y"), REAL, stats.norm),
    Case(sj.StudentT("y"), REAL | {"df": [3, 6]}, lambda mean, sd, df: stats.t(df, mean, sd)),
    Case(sj.Gamma("y"), POSITIVE, gamma),
    Case(sj.Gamma("y", dispersion=True), DISPERSED, lambda m, d: stats.gamma(1 / d, scale=m * d)),
    Case(sj.InverseGaussian("y"), POSITIVE, lambda m, sd: inverse_gaussian(m, sd**2 / m**3)),
    Case(sj.InverseGaussian("y", dispersion=True), DISPERSED, inverse_gaussian),
    Case(sj.Beta("y"), {"mean": [0.2, 0.7], "sd": [0.2, 0.1]}, lambda m, sd: beta(m, sd**2 / (m - m * m))),
    Case(sj.Beta("y", dispersion=True), {"mean": [0.2, 0.7], "dispersion": [0.2, 0.05]}, beta),
    Case(sj.VonMises("y"), {"mean": [-2.9, 0.5], "concentration": [0.8, 20]}, von_mises),
    Case(sj.Poisson("y"), {"rate": [2, 9]}, stats.poisson),
    Case(sj.NegativeBinomial("y"), COUNTS, negative_binomial),
    Case(sj.Bernoulli("y"), {"prob": [0.1, 0.9]}, stats.bernoulli),
    Case(sj.Binomial("y", trials=12), {"prob": [0.2, 0.7]}, lambda prob: stats.binom(12, prob)),
    Case(sj.Categorical("y", levels=["c", "a", "b"]), PROBS, levels),
    Case(sj.Ordinal("y", levels=["low", "medium", "high"]), PROBS, levels),
    Case(sj.MultivariateNormal(["a", "b"]), PAIR, joint),
    Case(sj.MultivariateNormal(["a", "b"], "diagonal"), PAIR | {"cov": [[1, 2], [0.5, 1]]}, joint),
    Case(sj.Multinomial(["a", "b", "c"], trials=12), {"probs": PROBS["probs"][::-1]}, multinomial),
    Case(sj.Mixture(sj.Normal("y")), MIXED, mixture(stats.norm)),
    Case(
        sj.Mixture(sj.Poisson("y")),
        {"rate": [[1, 20], [8, 40]], "weights": MIXED["weights"]},
        mixture(stats.poisson),
    ),
    Case(
        sj.Mixture(sj.MultivariateNormal(["a", "b"])),
        {
            "mean": [[[0, 1], [4, 5]], [[2, -3], [8, 0]]],
            "cov": [PAIR["cov"]] * 2,
            "weights": MIXED["weights"],
        },
        mixture(joint),
    ),
    Case(
        sj.Gamma("y", zero_inflated=True), POSITIVE | ZERO, lambda m, sd, zero: inflated(gamma(m, sd), zero)
    ),
    Case(
        sj.Beta("y", dispersion=True, one_inflated=True),
        SHARES,
        lambda mean, dispersion, one: proportions(beta(mean, dispersion), one),
    ),
    Case(
        sj.Beta("y", dispersion=True, zero_inflated=True, one_inflated=True),
        SHARES | ZERO,
        lambda mean, dispersion, one, zero: proportions(beta(mean, dispersion), one, zero),
    ),
    Case(
        sj.LogNormal("y", zero_inflated=True),
        REAL | ZERO,
        lambda mean, sd, zero: inflated(stats.lognorm(sd, scale=np.exp(mean)), zero),
    ),
    Case(
        sj.NegativeBinomial("y", zero_inflated=True),
        COUNTS | {"rate": [4, 15], "dispersion": [0.1, 0.05]} | ZERO,
        lambda rate, dispersion, zero: inflated(negative_binomial(rate, dispersion), zero),
    ),
    Case(
        sj.Normal("y", censored_below=-0.5, censored_above=4),
        REAL,
        lambda *v: censored(stats.norm(*v), -0.5, 4),
    ),
    Case(
        sj.Normal("-y", censored_below=-4),
        REAL | {"mean": [3, 0]},
        lambda *v: censored(stats.norm(*v), high=4),
    ),
    Case(
        sj.StudentT("y", censored_below=-0.5, censored_above=4),
        REAL | {"df": [3, 4]},
        lambda mean, sd, df: censored(stats.t(df, mean, sd), -0.5, 4),
    ),
    Case(
        sj.Poisson("y", censored_above=10),
        {"rate": [2, 9]},
        lambda r: censored(stats.poisson(r), -1, 10, True),
    ),
    Case(
        sj.Gamma("y", zero_inflated=True, censored_above=7),
        POSITIVE | ZERO,
        lambda mean, sd, zero: censored(inflated(gamma(mean, sd), zero), high=7),
    ),
    Case(
        sj.Mixture(sj.Normal("y"), censored_below=-0.5),
        MIXED,
        lambda **v: censored(mixture(stats.norm)(**v), -0.5),
    ),
]
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: repr(case.family))


def margins(case):
    for position, margin in enumerate(case.family.margins):
        yield position, margin, case.family.margin_values(position, case.constant)


def test_every_family_of_the_package_has_a_case():
    ours = {name for name, family in FAMILIES.items() if family.__module__.startswith("sojourn.")}
    assert ours == {case.family.name for case in CASES}
    assert all(getattr(sj, name) is FAMILIES[name] for name in ours)


@every_case
def test_density_equals_scipy(case):
    y = case.points()
    expected = [log_density(case.law(state), y) for state in (0, 1)]
    for values in case.constant, case.varying(30):
        np.testing.assert_allclose(case.family.log_density(y, **values), expected, rtol=1e-10, atol=1e-10)


@every_case
def test_derivatives_equal_finite_differences(case):
    y, rng = case.points(), np.random.default_rng(0)
    for values in case.constant, case.varying(30):
        derivatives = case.family.derivatives(y, **values)
        for item in case.family.parameters:
            # Along a random direction of the predictor, which tests the link too.
            value = values[item.name].reshape(2, -1, values[item.name].shape[-1])
            predictor, direction = item.link.forward(value), rng.normal(size=value.shape)

            def moved(distance, item=item, values=values, predictor=predictor, direction=direction):
                natural = item.link.inverse(predictor + distance * direction).reshape(values[item.name].shape)
                return case.family.log_density(y, **values | {item.name: natural})

            slopes = item.link.pull_back(value, derivatives[item.name].reshape(2, -1, 30))
            expected = (moved(1e-5) - moved(-1e-5)) / 2e-5
            np.testing.assert_allclose((slopes * direction).sum(axis=1), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    "case", [c for c in CASES if len(c.family.margins) == 1], ids=lambda c: repr(c.family)
)
def test_distribution_function_equals_scipy(case):
    y = case.points()
    expected = np.array([case.law(state).cdf(y) for state in (0, 1)])
    for values in case.constant, case.varying(30):
        np.testing.assert_allclose(case.family.cdf(y, **values), expected, atol=1e-10)
        np.testing.assert_allclose(case.family.survival(y, **values), 1 - expected, atol=1e-10)


@every_case
def test_sampler_follows_the_distribution_function_and_the_mean(case):
    count = 4000
    for state in (0, 1):
        drawn = np.atleast_2d(case.draw(state, count))
        for position, margin, values in margins(case):
            y = drawn[position]
            grid = np.quantile(y, np.linspace(0.02, 0.98, 25), method="nearest")
            gap = margin.cdf(grid, **values)[state] - (y[:, None] <= grid).mean(axis=0)
            assert np.abs(gap).max() < stats.kstwobign.isf(1e-4) / np.sqrt(count)
            if (mean := margin.expectation(**values)) is not None:
                y = np.exp(1j * y) if margin.kind == "angle" else y
                assert abs(y.mean() - mean[state, 0]) < 4 * y.std() / np.sqrt(count)


@every_case
def test_parameters_are_recovered(case):
    truth = case.truth()
    data = truth.simulate(1500, seed=0)
    fit = case.model.fit(data, starts=6 if case.family.components > 1 else 1)
    assert fit.converged
    assert 0 < fit.log_likelihood - truth.score(data) < stats.chi2.isf(1e-4, fit.n_parameters) / 2
    for key, value in truth.parameters.items():
        assert (np.abs(fit.parameters[key] - value) < 4 * fit.standard_errors[key]).all(), key
    table = fit.summary().parameters
    assert ((table.lower < table.estimate) & (table.estimate < table.upper)).all()
    for name in table.index[np.isinf(table.upper)]:  # only where a Normal state is not rejected
        assert name == "y.df[1]"
        normal = sj.Model(2, case.family, fixed={"y.df": [None, 1e6]}).fit(data, start=fit)
        assert fit.log_likelihood - normal.log_likelihood < 1.92


@every_case
def test_residuals_are_standard_normal_under_the_truth(case):
    truth = case.truth()
    data = truth.simulate(4000, seed=1)
    residuals = truth.residuals(data, seed=2)
    assert list(residuals) == [margin.column for margin in case.family.margins]
    for _, z in residuals.items():
        assert stats.kstest(z, "norm").pvalue > 1e-4
        assert abs(z.autocorr()) < 4 / np.sqrt(len(z))
    assert truth.check(data).passed


@every_case
def test_text_and_files_give_the_same_model(case, tmp_path):
    truth = case.truth()
    data = truth.simulate(50, seed=0)
    truth.save(tmp_path / "model.json")
    assert make_family(repr(case.family)) == case.family
    for again in sj.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(truth)):
        assert again.score(data) == truth.score(data)
        assert again.simulate(50, seed=0).equals(data)


@every_case
def test_a_family_declares_the_same_in_another_process(case):
    family, again = case.family, pickle.loads(pickle.dumps(case.family))
    assert again.conjugacy == family.conjugacy
    assert list(map(again.default_prior, again.parameters)) == list(
        map(family.default_prior, family.parameters)
    )


@pytest.mark.parametrize(
    ("family", "values", "y", "law"),
    [
        (sj.NegativeBinomial("y"), {"rate": 4, "dispersion": 1e-13}, [0, 3, 20], stats.poisson(4)),
        (sj.NegativeBinomial("y"), {"rate": 4, "dispersion": 0}, [0, 3, 20], stats.poisson(4)),
        (sj.NegativeBinomial("y"), {"rate": 4, "dispersion": 2e-4}, [0, 3, 20], negative_binomial(4, 2e-4)),
        (sj.StudentT("y"), {"mean": 0, "sd": 2, "df": 1e13}, [-3, 0, 5], stats.norm(0, 2)),
        (sj.Gamma("y"), {"mean": 1, "sd": 0.02}, [0.97, 1, 1.05], gamma(1, 0.02)),
        (sj.Gamma("y"), {"mean": 1, "sd": 10}, [1e-200, 1e-3, 50], gamma(1, 10)),
        (sj.Beta("y", dispersion=True), {"mean": 0.3, "dispersion": 1e-4}, [0.29, 0.3], beta(0.3, 1e-4)),
        (sj.VonMises("y"), {"mean": 1, "concentration": 0}, [-3, 0, 2], stats.uniform(-np.pi, 2 * np.pi)),
    ],
)
def test_densities_hold_at_the_ends_of_their_ranges(family, values, y, law):
    y = np.tile(np.array(y, float), 100)  # long arrays take another route to the gamma function
    for count in (1, len(y)):
        own = {name: np.full((1, count), value, float) for name, value in values.items()}
        np.testing.assert_allclose(family.log_density(y, **own)[0], log_density(law, y), atol=1e-9)
        np.testing.assert_allclose(family.cdf(y, **own)[0], law.cdf(y), atol=1e-6)


@pytest.mark.parametrize("link", ["logit", "probit", "cauchit"])
def test_an_empty_first_level_leaves_the_others_as_they_are(link):
    probs = np.array([[0, 0.3, 0.7, 0], [1e-14, 1e-13, 0.6, 0.4]])
    model = sj.Model(2, sj.Ordinal("y", levels=range(4), links={"probs": link}))
    hmm = model.given({"transitions": [[0.9, 0.1], [0.2, 0.8]], "y.probs": probs})
    np.testing.assert_allclose(hmm.parameters["y.probs"], probs, atol=1e-7)


def test_a_mixture_with_zeros_and_links_loads_again(tmp_path):
    part = sj.Gamma("y", links={"mean": "identity"})
    family = sj.Mixture(part, zero_inflated=True, links={"zero": "probit"})
    values = {"y.mean": [[1, 2], [3, 4]], "y.sd": 1, "y.weights": 0.5, "y.zero": 0.1}
    hmm = sj.Model(2, family).given({"transitions": [[0.9, 0.1], [0.2, 0.8]]} | values)
    hmm.save(tmp_path / "model.json")
    for path in tmp_path / "model.json", Path(__file__).parents[1] / "stored" / "mixture-with-zeros-1.json":
        assert sj.load(path).score({"y": [0, 1.5]}) == pytest.approx(hmm.score({"y": [0, 1.5]}), abs=1e-12)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sj.Normal("y", shared=True), "shared must list"),
        (lambda: sj.Gamma("y", zero_inflated=True, links="log"), "links must map"),
        (lambda: sj.Model(2, sj.Normal("y"), {"sty": "x"}), "stay"),
        (lambda: sj.Model(2, [sj.MultivariateNormal(["a", "b"], name="y"), sj.Normal("y")]), "Two emissions"),
    ],
)
def test_misshapen_arguments_are_named(make, message):
    with pytest.raises(sj.SojournError, match=message):
        make()
