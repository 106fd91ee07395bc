"""The compiled special functions against scipy, to a relative error that holds far into the tails."""

import numpy as np
import pytest
from scipy import special, stats

import sojourn as sj
from sojourn.families.numerics import functions

SIZE = 20_003


def between(low, high, seed):
    return np.exp(np.random.default_rng(seed).uniform(np.log(low), np.log(high), SIZE))


def agree(found, expected, rtol):
    np.testing.assert_allclose(found, expected, rtol=rtol, atol=1e-280)


def test_normal():
    z = np.r_[np.linspace(-38, 9, SIZE), 0, np.inf, -np.inf, np.nan, 1e300, -1e300]
    agree(functions.normal_cdf(z), special.ndtr(z), 1e-12)
    agree(functions.normal_cdf(z / 10), special.ndtr(z / 10), 3e-14)


def test_student():
    df, t = between(1e-4, 1e7, 0), between(1e-9, 1e3, 1) * np.resize([1, -1], SIZE)
    t[:5] = 0, np.inf, -np.inf, np.nan, -1e200
    agree(functions.student_cdf(df, t), special.stdtr(df, t), 1e-10)


@pytest.mark.parametrize("upper", [False, True])
def test_gamma(upper):
    shape, exact = between(1e-5, 1e6, 0), special.gammaincc if upper else special.gammainc
    near = np.abs(shape + np.sqrt(shape) * np.random.default_rng(1).normal(0, 5, SIZE))
    for x in near, between(1e-12, 1e4, 2), np.resize([0, 1e-310, 1e200, np.inf, np.nan, -1], SIZE):
        agree(functions.gamma_tail(shape, x, upper), exact(shape, x), 1e-10)


def test_beta():
    a, b = between(1e-4, 1e5, 0), between(1e-4, 1e5, 1)
    near = special.expit(np.log(a / b) + np.sqrt(1 / a + 1 / b) * np.random.default_rng(2).normal(0, 4, SIZE))
    for x in near, between(1e-12, 1, 3), np.resize([0, 1, 1e-310, np.nan, -1, 2], SIZE):
        agree(functions.beta_cdf(a, b, x), special.betainc(a, b, x), 1e-10)


def test_what_stirling_leaves():
    x = np.r_[between(1e-200, 1, 0), between(0.1, 100, 1), np.nan]
    leading = (x - 0.5) * np.log(x) - x + np.log(2 * np.pi) / 2
    np.testing.assert_allclose(functions.log_gamma_excess(x), special.gammaln(x) - leading, 1e-13, 3e-13)
    np.testing.assert_allclose(functions.digamma_excess(x), special.digamma(x) - np.log(x), 1e-13, 1e-13)
    large = between(1e8, 1e300, 2)
    agree(functions.log_gamma_excess(large), 1 / (12 * large), 1e-14)
    agree(functions.digamma_excess(large), -0.5 / large, 1e-8)


@pytest.mark.parametrize("missing", [[], [5, 700]])
def test_residuals_keep_their_digits_in_both_tails(missing):
    means, sds, matrix = np.array([2.0, 9.0]), np.array([1.0, 2.0]), np.array([[0.9, 0.1], [0.2, 0.8]])
    model = sj.Model(2, sj.Gamma("y"), initial=[0.5, 0.5])
    hmm = model.given({"transitions": matrix, "y.mean": means, "y.sd": sds})
    y = np.array(hmm.simulate(30_000, seed=0).y)
    y[[10, 29_000]], y[missing] = (1e-30, 250), np.nan
    predicted = np.vstack([[0.5, 0.5], hmm.filtered(y).to_numpy()[:-1] @ matrix])
    law = stats.gamma((means / sds) ** 2, scale=sds**2 / means)
    below, above = ((predicted * tail(y[:, None])).sum(axis=1) for tail in (law.cdf, law.sf))
    expected = np.where(below < above, special.ndtri(below), -special.ndtri(above))
    assert expected[10] < -20 and expected[29_000] > 20
    np.testing.assert_allclose(hmm.residuals(y).y, expected, atol=1e-10)
