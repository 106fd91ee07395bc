"""Censored values and residuals where a tail's probability underflows. References sum scipy's log-densities."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import sojourn as sj


class Rayleigh(sj.Family):
    """A user's family, with nothing but what it must have."""

    parameters = (sj.Parameter("scale", "log"),)

    def in_support(self, y):
        return y > 0

    def log_density(self, y, scale):
        return np.log(y / scale**2) - (y / scale) ** 2 / 2

    def cdf(self, y, scale):
        return -np.expm1(-((y / scale) ** 2) / 2)


del sj.families.base.FAMILIES["Rayleigh"]  # other tests go through all families


def one_state(family, **values):
    return sj.Model(1, family).given({"transitions": [[1]]} | {f"y.{k}": v for k, v in values.items()})


def log_tail(law, limit, upper):
    """With the limit itself, for counts."""
    end = law.support()[upper]
    if hasattr(law, "logpmf"):
        return special.logsumexp(law.logpmf(limit + np.arange(20_000) * (1 if upper else -1)))
    return integrate.tanhsinh(law.logpdf, *sorted([limit, end]), log=True, rtol=-30).integral.real


GAMMA, BETA = stats.gamma(2500, scale=0.04), stats.beta(499.5, 499.5)
CASES = [
    (sj.Normal, {}, {"mean": 0, "sd": 1}, stats.norm(), -50, 60),
    (sj.LogNormal, {}, {"mean": 0, "sd": 0.01}, stats.lognorm(0.01), 0.5, 2),
    (sj.StudentT, {}, {"mean": 1, "sd": 2, "df": 900}, stats.t(900, 1, 2), -200, 300),
    (sj.Gamma, {}, {"mean": 100, "sd": 2}, GAMMA, 30, 250),
    (sj.InverseGaussian, {}, {"mean": 1, "sd": 0.1}, stats.invgauss(0.01, scale=100), 0.03, 30),
    (sj.Beta, {}, {"mean": 0.5, "sd": 0.5 / 1000**0.5}, BETA, 0.02, 0.99),
    (sj.Poisson, {}, {"rate": 2000}, stats.poisson(2000), 100, 5000),
    (sj.NegativeBinomial, {}, {"rate": 3000, "dispersion": 1e-3}, stats.nbinom(1000, 0.25), 5, 12_000),
    (sj.Binomial, {"trials": 5000}, {"prob": 0.4}, stats.binom(5000, 0.4), 300, 4500),
    (Rayleigh, {}, {"scale": 2}, stats.rayleigh(scale=2), 1e-140, 90),
]


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0].__name__)
def test_a_censored_value_scores_its_tail(case, upper):
    family, options, values, law, *limits = case
    limit, keyword = limits[upper], ("censored_below", "censored_above")[upper]
    expected = log_tail(law, limit, upper)
    hmm = one_state(family("y", **options, **{keyword: limit}), **values)
    assert expected < -640 and hmm.score({"y": [limit]}) == pytest.approx(expected, rel=1e-9)

    # An atom's residual lies within its step, which that far out is narrow.
    score = -special.ndtri_exp(expected) * (1 if upper else -1)
    for model in (hmm, one_state(family("y", **options), **values)):
        tracker = model.tracker()
        tracker.update(limit)
        found = [model.residuals({"y": [law.mean() // 1 or 0.5, limit]}).y[1], tracker.residual]
        assert found == pytest.approx([score] * 2, abs=0.15)


@pytest.mark.parametrize("limit", [12.0, 20.0])
def test_a_tail_that_one_less_the_cdf_would_lose(limit):
    hmm = one_state(Rayleigh("y", censored_above=limit), scale=2)
    assert hmm.score({"y": [limit]}) == pytest.approx(-(limit**2) / 8, rel=1e-10)


def test_wrappers_keep_the_tail():
    inflated = one_state(sj.Gamma("y", zero_inflated=True, censored_above=900), mean=1, sd=1, zero=0.2)
    assert inflated.score({"y": [900.0]}) == pytest.approx(np.log(0.8) - 900)
    logged = one_state(
        sj.LogNormal("y", zero_inflated=True, censored_above=np.exp(50)), mean=0, sd=1, zero=0.2
    )
    assert logged.score({"y": [1e30]}) == pytest.approx(np.log(0.8) + stats.norm.logsf(50))
    mixed = sj.Mixture(sj.Gamma("y"), censored_above=2000)
    hmm = one_state(mixed, mean=[[1, 2]], sd=[[1, 2]], weights=[[0.7, 0.3]])
    assert hmm.score({"y": [2000.0]}) == pytest.approx(np.log(0.3) - 1000)


def test_states_are_told_apart_in_the_far_tail():
    model = sj.Model(2, sj.Gamma("y", censored_above=900), initial="uniform")
    hmm = model.given({"transitions": np.eye(2), "y.mean": [1, 1.001], "y.sd": [1, 1.001]})
    assert hmm.smoothed({"y": [900.0]})[1].item() == pytest.approx(special.expit(900 - 900 / 1.001))


def test_a_far_censored_value_pulls_on_the_estimate():
    """With a known shape of 1, the estimate is the total time over the number of events."""
    y = np.append(np.random.default_rng(0).exponential(size=4000), 2000)
    model = sj.Model(1, sj.Gamma("y", dispersion=True, censored_above=2000), fixed={"y.dispersion": 1})
    assert model.fit({"y": y}).parameters["y.mean"].item() == pytest.approx(y.sum() / 4000, rel=1e-4)
