"""Autoregressions that are kept stationary, and Madsen's model of a sensor with a floor."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.families.autoregressive import largest_roots


@pytest.fixture(scope="module")
def bursts():
    """A calm state, and one that grows."""
    values = {
        "transitions": [[0.95, 0.05], [0.1, 0.9]],
        "y.mean": [0, 0.3],
        "y.ar": [0.6, 1.05],
        "y.sd": [1, 0.3],
    }
    return sj.Model(2, sj.Normal("y", ar=1)).given(values).simulate(1000, seed=0)


@pytest.mark.parametrize("family", [sj.Normal, sj.StudentT])
def test_an_explosive_state_ends_at_the_constrained_optimum(family, bursts):
    free = sj.Model(2, family("y", ar=1)).fit(bursts, starts=4)
    stable = sj.Model(2, family("y", ar=1, stable=True)).fit(bursts, starts=4)
    pinned = sj.Model(2, family("y", ar=1), fixed={"y.ar": [None, 1 - 1e-6]}).fit(bursts, start=stable)
    assert free.parameters["y.ar"].max() > 1 > stable.parameters["y.ar"].max()
    assert stable.converged
    assert stable.log_likelihood == pytest.approx(pinned.log_likelihood, abs=1e-3)
    assert "stable=True holds state 1" in " ".join(stable.summary().notes)


def test_two_lags_end_on_the_face_with_a_unit_root(bursts):
    stable = sj.Model(2, sj.Normal("y", ar=2, stable=True)).fit(bursts, starts=4)
    assert 0.9999 < largest_roots(stable.parameters["y.ar"]).max() < 1
    # With these terms, the coefficient of lag(y) is the sum of the two lags'.
    summed = sj.Normal("y", ar=1, mean="I(lag(y) - lag(y, 2))")
    pinned = sj.Model(2, summed, fixed={"y.ar": [None, stable.parameters["y.ar"][1].sum()]}).fit(
        bursts, starts=4
    )
    assert stable.log_likelihood == pytest.approx(pinned.log_likelihood, abs=1e-3)


def test_a_constraint_that_does_not_bind_changes_nothing():
    values = {
        "transitions": [[0.9, 0.1], [0.1, 0.9]],
        "y.mean": [0, 2],
        "y.ar": [[1.2, -0.6], [0.3, 0.2]],
        "y.sd": 1,
    }
    data = sj.Model(2, sj.Normal("y", ar=2)).given(values).simulate(800, seed=0)
    free, stable = (sj.Model(2, sj.Normal("y", ar=2, stable=s)).fit(data, starts=4) for s in (False, True))
    assert stable.log_likelihood == pytest.approx(free.log_likelihood, abs=1e-5)
    np.testing.assert_allclose(stable.standard_errors["y.ar"], free.standard_errors["y.ar"], rtol=1e-2)


def test_a_censored_autoregression_feeds_on_what_was_recorded():
    model = sj.Model(1, sj.Normal("y", ar=1, censored_below=0))
    data = model.given({"transitions": [[1]], "y.mean": -0.3, "y.ar": 0.8, "y.sd": 1}).simulate(5000, seed=0)
    fit = model.fit(data)
    assert data.y.min() == 0
    assert abs(fit.parameters["y.ar"] - 0.8) < 4 * fit.standard_errors["y.ar"]
    assert fit.score(data.y.mask(data.y == 0, -7).to_frame()) == pytest.approx(fit.log_likelihood)


def test_the_gym_with_its_floor_simulates_finite_values(shared):
    data = pd.read_csv(shared / "co2_gym_5min.csv")
    emission = sj.Normal("log(co2 - 350)", ar=1, censored_below=400, stable=True)
    fit = sj.Model(3, emission, time="time").fit(data, starts=2)
    simulated = fit.simulate(len(data), seed=0).co2
    assert fit.converged
    assert np.isfinite(simulated).all()
    assert simulated.min() == 400
    assert simulated.median() == pytest.approx(data.co2.median(), rel=0.1)


def test_a_bound_that_does_not_bind_leaves_a_fit_with_random_effects_as_it_is():
    def model(stable):
        return sj.Model(1, sj.Normal("y", mean="(1 | id)", ar=1, stable=stable), sequence="id")

    values = {"transitions": [[1]], "y.mean": 0, "y.ar": 0.8, "y.sd": 1, "y.mean:sd(id)": 1}
    data = model(False).given(values).simulate(80, sequences=12, seed=0)
    free, bounded = (model(stable).fit(data, seed=0) for stable in (False, True))
    assert bounded.log_likelihood == pytest.approx(free.log_likelihood, abs=1e-4)
    for key, errors in free.standard_errors.items():
        np.testing.assert_allclose(bounded.standard_errors[key], errors, rtol=0.02)
