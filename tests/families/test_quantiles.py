"""A forecast's quantiles against their definition, with SciPy's distribution functions."""

import numpy as np
import pytest
from scipy import special, stats

import sojourn as sj
from sojourn.families.quantiles import state_quantile

WANTED = [1e-9, 0.025, 0.5, 0.9, 1 - 1e-6]
MOVES = [[0.9, 0.1, 0], [0.05, 0.8, 0.15], [0.1, 0.1, 0.8]]
PROBS = np.array([[0.9, 0.1, 0], [0.01, 0.49, 0.5], [0.3, 0, 0.7]])


def normal(mean, sd):
    return sj.Normal("y"), {"mean": mean, "sd": sd}, stats.norm(mean, sd).cdf


def gamma(mean, sd):
    shape = (np.array(mean) / sd) ** 2
    return sj.Gamma("y"), {"mean": mean, "sd": sd}, stats.gamma(shape, scale=mean / shape).cdf


CASES = {
    "overlapping": normal([0, 1, 3], [1, 0.5, 2]),
    "far apart": normal([-1e6, 0, 1e9], [1, 1e-3, 1e3]),
    "a spike within": normal([0, 0.1, 0.2], [1, 1e-7, 1e3]),
    "far from zero": normal(1e9 + np.arange(3), 1),
    "tiny": normal(1e-30 * np.arange(3), 1e-30),
    "piled at zero": gamma([1, 5, 50], [3, 5, 2]),
    "heavy": (
        sj.StudentT("y"),
        {"mean": [0, 2, 4], "sd": 1, "df": [0.5, 2, 30]},
        stats.t([0.5, 2, 30], [0, 2, 4]).cdf,
    ),
    "with zeros": (
        sj.Gamma("y", zero_inflated=True),
        {"mean": [1, 2, 4], "sd": [1, 2, 4], "zero": [0.9, 0.3, 0.001]},
        lambda y: (y >= 0) * (1 - np.array([0.1, 0.7, 0.999]) * stats.expon(0, [1, 2, 4]).sf(y)),
    ),
    "censored": (
        sj.Normal("y", censored_below=-1.5, censored_above=2.5),
        {"mean": [0, 1, 2], "sd": 1},
        lambda y: np.where(y < -1.5, 0, np.where(y >= 2.5, 1, stats.norm([0, 1, 2]).cdf(y))),
    ),
    "small counts": (sj.Poisson("y"), {"rate": [0.1, 2, 5]}, stats.poisson([0.1, 2, 5]).cdf),
    "large counts": (sj.Poisson("y"), {"rate": [3, 4e4, 4.02e4]}, stats.poisson([3, 4e4, 4.02e4]).cdf),
    "few trials": (sj.Binomial("y", 3), {"prob": [0.1, 0.5, 0.99]}, stats.binom(3, [0.1, 0.5, 0.99]).cdf),
    "labels": (
        sj.Categorical("y", levels=[0, 1, 2]),
        {"probs": PROBS},
        lambda y: (np.arange(3) <= y) @ PROBS.T,
    ),
}


def assert_least_that_reach(forecast, cdf):
    """But for rounding, each probability lies between the distribution function at the floats beside its quantile."""
    weights = forecast.states.to_numpy()
    for probability, column in forecast.quantiles(WANTED).items():
        y = np.asarray(column, float)[:, None]
        slack = 1e-11 * min(probability, 1 - probability) + 1e-13 * probability
        before, after = ((weights * cdf(np.nextafter(y, to))).sum(axis=1) for to in (-np.inf, np.inf))
        assert (probability - after).max() <= slack
        assert (before - probability).max() <= slack


@pytest.mark.parametrize("sequences", [5, 400])  # so many share a table of the states' functions
@pytest.mark.parametrize("name", CASES)
def test_quantiles_of_awkward_mixtures(name, sequences):
    family, values, cdf = CASES[name]
    hmm = sj.Model(3, family, sequence="id").given(
        {"transitions": MOVES} | {f"y.{k}": v for k, v in values.items()}
    )
    assert_least_that_reach(hmm.forecast(6, hmm.simulate(3, sequences, seed=0)), cdf)


def test_quantiles_where_each_step_has_its_own_parameters():
    rate, x = np.array([0.5, 20, 900]), np.random.default_rng(0).normal(size=2400)
    hmm = sj.Model(3, sj.Poisson("y", rate="x"), sequence="id").given(
        {"transitions": MOVES, "y.rate": rate, "y.rate:x": 1.0}
    )
    forecast = hmm.forecast(6, hmm.simulate(3, 400, {"x": 0}, seed=0), {"x": x})
    assert_least_that_reach(forecast, stats.poisson(rate * np.exp(x[:, None])).cdf)


def test_one_state_keeps_its_digits_far_in_both_tails():
    scores, one = np.array([-21.0, -8, -1, 0.3, 6, 21]), np.ones(6)
    found = state_quantile(sj.InverseGaussian("y"), scores, {"mean": one, "sd": one})
    truth = stats.invgauss(1)
    tails = np.where(scores < 0, truth.cdf(found), truth.sf(found))
    assert tails == pytest.approx(special.ndtr(-np.abs(scores)), rel=1e-9, abs=0)


def test_a_parameter_that_is_no_number_ends_the_search():
    values = {"mean": np.array([np.nan, 1, -np.nan]), "sd": np.ones(3)}
    found = state_quantile(sj.InverseGaussian("y"), np.zeros(3), values)
    np.testing.assert_allclose(found, [np.nan, stats.invgauss(1).median(), np.nan])
