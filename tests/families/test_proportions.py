"""Proportions with masses at 0 and at 1."""

import numpy as np
import pytest
from scipy import stats

import sojourn as sj
from sojourn.model.spec.arguments import make_family

BOTH = {"zero_inflated": True, "one_inflated": True}
INSIDE = np.random.default_rng(0).beta(2, 3, 60)


@pytest.mark.parametrize(("zeros", "ones"), [(10, 0), (0, 20), (10, 20)])
def test_the_advised_family_fits_as_pasted(zeros, ones):
    data = {"y": np.r_[INSIDE, [0] * zeros, [1] * ones]}
    with pytest.raises(sj.SojournError, match="Beta") as refusal:
        sj.Model(1, sj.Beta("y")).fit(data)
    fit = sj.Model(1, make_family(str(refusal.value).rpartition(": ")[2].rstrip("."))).fit(data)
    counts = np.array([count for count in (60, zeros, ones) if count])
    inside = stats.beta.logpdf(INSIDE, *stats.beta.fit(INSIDE, floc=0, fscale=1)).sum()
    assert fit.log_likelihood == pytest.approx(inside + counts @ np.log(counts / counts.sum()), abs=1e-6)
    assert fit.n_parameters == 1 + len(counts)


@pytest.mark.parametrize("family", [sj.Beta("y", **BOTH), sj.Normal("logit(y)", **BOTH)], ids=repr)
def test_a_forecast_lands_on_both_masses(family):
    values = {"y.mean": 0.5, "y.sd": 0.2, "y.zero": 0.2, "y.one": 0.25}
    ahead = sj.Model(1, family).given({"transitions": [[1]]} | values).forecast(1, {"y": [0, 1, 0.3]})
    is_beta = family.name == "Beta"
    normal = stats.norm(0.5, 0.2)
    median, mean = (0.5, 0.5) if is_beta else (stats.logistic.cdf(0.5), normal.expect(stats.logistic.cdf))
    np.testing.assert_allclose(ahead.quantiles([0.19, 0.5, 0.81]).iloc[0], [0, median, 1], rtol=1e-9)
    assert ahead.summary()["mean"].iloc[0] == pytest.approx(0.2 + 0.6 * mean, rel=1e-6)
    above = [ahead.probability_above(y).iloc[0] for y in (-1, 0, 1 - 1e-9, 1)]
    assert above == pytest.approx([1, 0.8, 0.2, 0])


def test_each_mass_takes_a_formula_of_its_own():
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=300), rng.choice([0, 1, *INSIDE[:4]], 300)
    fit = sj.Model(1, sj.Beta("y", zero="x", one="x", links={"one": "probit"}, **BOTH)).fit({"x": x, "y": y})
    for name, rows, event, link in ("zero", y >= 0, y == 0, "logit"), ("one", y > 0, y == 1, "probit"):
        alone = sj.Model(1, sj.Bernoulli("y", prob="x", links={"prob": link})).fit(
            {"x": x[rows], "y": event[rows]}
        )
        assert fit.parameters[f"y.{name}:x"] == pytest.approx(alone.parameters["y.prob:x"], abs=1e-4)
        assert fit.standard_errors[f"y.{name}:x"] == pytest.approx(
            alone.standard_errors["y.prob:x"], rel=1e-3
        )


@pytest.mark.parametrize("make", [sj.Gamma, sj.LogNormal, sj.Normal, sj.Poisson, sj.Bernoulli, sj.VonMises])
def test_only_proportions_take_a_mass_at_one(make):
    with pytest.raises(sj.SojournError, match="one_inflated needs a family of proportions"):
        make("y", one_inflated=True)
