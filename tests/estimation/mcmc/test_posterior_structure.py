"""Posteriors of models whose form the data settle, and what a posterior hands to ArviZ. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats

import sojourn as sj
from sojourn.api import posterior as api
from sojourn.estimation.mcmc.convergence import r_hat
from tests.model.test_identifiability import ABSORBING, COHORT, NAMES

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.errors.SojournWarning")

QUICK = {"draws": 60, "burn_in": 60}
PLAIN = sj.Model(2, sj.Normal("y"))
VALUES = {"transitions": [[0.9, 0.1], [0.1, 0.9]], "y.mean": [0, 4], "y.sd": 1}


def assert_near_the_fit(model, data):
    fit, posterior = model.fit(data), model.sample(data, **QUICK)
    assert list(posterior.summary().index) == list(fit.summary().parameters.index)
    key = next(key for key in fit.parameters if key.endswith(".mean"))
    np.testing.assert_allclose(posterior.parameters[key], fit.parameters[key], atol=0.15)
    assert np.isfinite(posterior.summary().r_hat).all()
    return posterior


@pytest.mark.parametrize("mean", [None, "(1 | id)"])
def test_a_state_has_no_draws_for_a_column_that_it_never_shows(mean):
    model = sj.Model(NAMES, sj.Normal("y", mean=mean), ABSORBING, sequence="id", known_states="death")
    posterior = assert_near_the_fit(model, COHORT[COHORT.id < 20])
    assert np.isnan(posterior.draws["y.mean"][..., 2]).all() and "State dead never shows y" in repr(posterior)
    if mean:
        assert np.isnan(posterior.group_draws()["y.mean"][..., 2]).all()
        assert set(posterior.random_effects.effect) == {"y.mean[low]", "y.mean[high]"}


def test_another_column_can_tell_which_state_that_is():
    rng, awake = np.random.default_rng(0), np.arange(300) // 25 % 3 > 0
    data = {"pace": np.where(awake, rng.normal(5, 1, 300), np.nan), "pulse": rng.normal(50 + 30 * awake, 3)}
    posterior = sj.Model(2, [sj.Normal("pace"), sj.Normal("pulse")]).sample(data, **QUICK)
    np.testing.assert_allclose(posterior.parameters["pace.mean"], [5, np.nan], atol=0.15)


@pytest.mark.parametrize("initial", [None, "x"])
def test_latent_classes(initial):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"id": range(200), "x": rng.normal(size=200), "y": rng.normal(4.0 * (rng.random(200) < 0.3))}
    )
    posterior = assert_near_the_fit(sj.Model(2, sj.Normal("y"), initial=initial, sequence="id"), data)
    assert (posterior.draws["transitions"] == np.eye(2)).all() and "latent class model" in repr(posterior)


@pytest.mark.parametrize("chain", [None, "factor(wave)"])
def test_an_unsaid_start_is_freed_as_in_a_fit(chain):
    truth = sj.Model(2, sj.Normal("y"), initial=[1, 0], sequence="id").given(VALUES)
    data = truth.simulate(4, 120, seed=0).assign(wave=np.arange(480) % 4)
    posterior = assert_near_the_fit(sj.Model(2, sj.Normal("y"), sj.Transitions(chain), sequence="id"), data)
    assert posterior.parameters["initial"][0] > 0.95 and "start of the chain is free" in repr(posterior)


@pytest.mark.parametrize(("most", "kept"), [(10**9, 300), (0, 150)])
def test_arviz_gets_the_log_likelihood_of_the_very_draws_that_it_gets(most, kept, monkeypatch):
    pytest.importorskip("arviz")
    monkeypatch.setattr(api, "_STEPS_EXPORTED", most)
    data = PLAIN.given(VALUES).simulate(50, seed=0)
    posterior = PLAIN.sample(data, draws=300)
    tree = posterior.to_arviz()
    assert list(tree.posterior.draw) == list(tree.log_likelihood.draw) and tree.posterior.draw.size == kept
    draw = {key: tree.posterior[key].sel(chain=2, draw=298).to_numpy() for key in VALUES}
    np.testing.assert_array_equal(draw["y.mean"], posterior.draws["y.mean"][2, 298])
    total = tree.log_likelihood["data"].sel(chain=2, draw=298).sum()
    assert float(total) == pytest.approx(PLAIN.given(draw).score(data))


@pytest.mark.parametrize("method", ["rank", "split"])
def test_r_hat_is_arvizs_also_with_ties(method):
    draws = np.random.default_rng(0).standard_t(3, (3, 101, 40)) * np.arange(1, 4)[:, None, None] ** 0.3
    draws[..., 20:] = (draws[..., 20:] + np.arange(3)[:, None, None]).round()
    expected = array_stats.rhat(np.moveaxis(draws, -1, 0), method=method)
    np.testing.assert_allclose(r_hat(draws, method), expected, rtol=1e-12)
