"""Sound optima that look degenerate, parameters that run off, and fits that must warn."""

import itertools
import warnings

import numpy as np
import pytest
from scipy import optimize, stats

import sojourn as sj
from sojourn.estimation.mle.sparse_data import without_runaways
from sojourn.model.likelihood.e_step import EStep

STICKY = [[0.92, 0.08], [0.08, 0.92]]
PLAIN = sj.Model(2, sj.Normal("y"))
DATA = PLAIN.given({"transitions": STICKY, "y.mean": [0, 3], "y.sd": 1}).simulate(400, seed=0)


@pytest.mark.parametrize("family", [sj.Gamma, sj.LogNormal])
@pytest.mark.parametrize("drizzle", [1, 2, 6])
def test_a_dry_state_with_a_few_equal_values_is_sound(family, drizzle, tmp_path):
    wet = np.arange(600) // 20 % 2 == 1
    rain = np.where(wet, np.random.default_rng(0).gamma(4, 2, 600), 0)
    rain[10 + 40 * np.arange(drizzle)] = 0.1
    fit = sj.Model(2, family("rain", zero_inflated=True)).fit({"rain": rain})
    # A light shower next to a dry spell could belong to either.
    assert (fit.decode() == wet)[~wet | (rain > 1)].all()
    assert fit.parameters["rain.zero"][0] == pytest.approx(1 - drizzle / 300, abs=1 / 300)
    assert fit.n_parameters == 7
    assert "State 0 has too few distinct values" in repr(fit)
    fit.save(tmp_path / "model.json")
    assert sj.load(tmp_path / "model.json").score({"rain": rain}) == pytest.approx(fit.log_likelihood)


def test_a_state_with_one_value_of_a_rare_column_is_sound():
    rng, high = np.random.default_rng(0), np.arange(600) // 30 % 2
    lab = np.where((high == 0) & (rng.random(600) < 0.2), rng.normal(size=600), np.nan)
    lab[45] = 3.0
    fit = sj.Model(2, [sj.Normal("y"), sj.Normal("lab")]).fit({"y": rng.normal(6 * high), "lab": lab})
    assert (fit.decode() == high).mean() > 0.99
    assert fit.parameters["lab.mean"][1] == pytest.approx(3, abs=0.01)


def test_censored_values_keep_a_state_from_collapsing():
    on = np.arange(400) // 20 % 3 == 0
    y = np.where(on, np.random.default_rng(0).normal(8, 1, 400), 0)
    y[30] = 0.02
    fit = sj.Model(2, sj.Normal("y", censored_below=0)).fit({"y": y})
    assert (fit.decode() == on).all()

    def off(values):
        law = stats.norm(values[0], np.exp(values[1]))
        return -law.logpdf(0.02) - ((~on).sum() - 1) * law.logcdf(0)

    found = [fit.parameters["y.mean"][0], np.log(fit.parameters["y.sd"][0])]
    assert off(found) == pytest.approx(optimize.minimize(off, [-0.1, -3], method="Nelder-Mead").fun, abs=1e-3)


def test_a_spare_component_cannot_spoil_a_forecast():
    model = sj.Model(2, sj.Mixture(sj.Poisson("n"), 2))
    data = sj.Model(2, sj.Poisson("n")).given({"transitions": STICKY, "n.rate": [2, 9]}).simulate(300, seed=4)
    values = {"transitions": STICKY, "n.rate": [[2, 1e18], [8, 10]], "n.weights": [[1, 1e-14], [0.5, 0.5]]}
    start = model.given(values)
    assert start.forecast(5, data).summary()["mean"].max() > 1000
    assert model.fit(data, start=start).forecast(5).summary()["mean"].max() < data.n.max()
    before = EStep(model.fit(data, starts=1)._estimate.problem, start._model.tensors)
    assert without_runaways(before).log_likelihood == pytest.approx(before.log_likelihood, abs=1e-6)


@pytest.mark.parametrize("backwards", [False, True])
def test_one_start_fits_a_left_to_right_model_of_short_sequences(backwards):
    rng, order = np.random.default_rng(0), list(range(8))[:: -1 if backwards else 1]
    allowed = {*itertools.pairwise(order), *zip(order, order, strict=True)}
    forbid = [move for move in itertools.product(order, order) if move not in allowed]
    means = rng.normal(0, 2, (8, 3))
    takes = [rng.normal(means.repeat(rng.integers(1, 5, 8), axis=0), 0.5) for _ in range(30)]
    family = sj.MultivariateNormal(list("abc"), covariance="diagonal")
    fit = sj.Model(8, family, sj.Transitions(forbid=forbid), np.eye(8)[order[0]]).fit(takes, starts=1)
    found = next(values for key, values in fit.parameters.items() if key.endswith(".mean"))
    np.testing.assert_allclose(found[order], means, atol=0.25)


def test_a_fit_that_stopped_warns_and_its_file_remembers(tmp_path):
    with pytest.warns(sj.SojournWarning, match="did not converge") as caught:
        fit = PLAIN.fit(DATA, max_iterations=1)
    assert caught[0].filename == __file__
    fit.hmm.rename_states(["a", "b"]).save(tmp_path / "model.json")
    with pytest.warns(sj.SojournWarning, match="model.json.*did not converge"):
        assert "did not converge" in repr(sj.load(tmp_path / "model.json"))
    with pytest.warns(sj.SojournWarning, match="did not converge") as caught:
        PLAIN.select(DATA, [1, 2], max_iterations=1)
    assert caught[0].filename == __file__


def test_a_sound_fit_does_not_warn(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        PLAIN.fit(DATA).save(tmp_path / "model.json")
        assert sj.load(tmp_path / "model.json").states == [0, 1]
