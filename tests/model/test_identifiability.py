"""Parameters that the data cannot inform: states that never show a column, latent classes and idle terms."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import sojourn as sj


def cohort(seed=0, subjects=60):
    """Simulated visits in a low and a high state, which end with a row for death that has no measurements."""
    rng, parts = np.random.default_rng(seed), []
    for subject in range(subjects):
        high = np.cumsum(rng.random(rng.integers(6, 15)) < 0.15) % 2
        visits = {
            "y": rng.normal(10 + 4 * high),
            "w": rng.normal(-3.0 * high),
            "count": rng.poisson(2 + 8 * high),
            "grade": np.minimum(high + (rng.random(len(high)) < 0.3), 2),
            "status": "alive",
            "label": np.where(high, "high", "low"),
        }
        dead = pd.DataFrame({"status": ["dead"], "label": ["dead"], "death": ["dead"]})
        parts.append(pd.concat([pd.DataFrame(visits), dead]).assign(id=subject))
    data = pd.concat(parts, ignore_index=True)
    return data.assign(x=rng.normal(1000, 1, len(data)))


COHORT = cohort()
NAMES, ABSORBING = ["low", "high", "dead"], sj.Transitions(forbid=[("dead", "low"), ("dead", "high")])
FAMILIES = [
    sj.Normal("y"),
    sj.Normal("y", mean="x", shared=["sd"]),
    sj.Normal("y", ar=1),
    sj.Normal("y", ar=1, stable=True),
    sj.Gamma("y"),
    sj.Gamma("y", links={"mean": "identity"}),
    sj.StudentT("y"),
    sj.Poisson("count", zero_inflated=True),
    sj.Categorical("grade"),
    sj.Ordinal("grade", probs="x"),
    sj.MultivariateNormal(["y", "w"]),
    sj.Mixture(sj.Normal("y"), 2),
]


def test_the_dead_have_no_parameters_and_the_living_have_their_own_means():
    fit = sj.Model(NAMES, sj.Normal("y"), ABSORBING, sequence="id", known_states="label").fit(COHORT)
    by_state = COHORT.groupby("label").y
    np.testing.assert_allclose(fit.parameters["y.mean"], by_state.mean()[NAMES], atol=1e-4)
    np.testing.assert_allclose(fit.parameters["y.sd"], by_state.std(ddof=0)[NAMES], atol=1e-4)
    assert fit.n_parameters == 4 + 2 + 4
    assert "State dead never shows y" in repr(fit)


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_a_silent_state_survives_the_file_and_given(family, tmp_path):
    model = sj.Model(NAMES, family, ABSORBING, sequence="id", known_states="death")
    fit = model.fit(COHORT, starts=4)
    for key in (key for key in fit.parameters if key not in ("transitions", "initial")):
        assert np.isnan(fit.parameters[key][2]).all()
        assert np.isfinite(fit.parameters[key][:2]).all()
    fit.save(tmp_path / "model.json")
    assert sj.load(tmp_path / "model.json").score(COHORT) == pytest.approx(fit.log_likelihood, abs=1e-6)
    if "x" not in repr(family).replace("Mixture", "") and family.kind != "label":
        assert model.given(fit.parameters).score(COHORT) == pytest.approx(fit.log_likelihood, abs=1e-6)
    assert (fit.smoothed()["dead"] > 0).tolist() == (COHORT.label == "dead").tolist()


def test_a_fixed_column_can_tell_the_silent_state():
    columns, fixed = [sj.Normal("y"), sj.Categorical("status")], {"status.probs": [[1, 0], [1, 0], [0, 1]]}
    fit = sj.Model(NAMES, columns, ABSORBING, sequence="id", fixed=fixed).fit(COHORT)
    np.testing.assert_allclose(fit.parameters["y.mean"], [10, 14, np.nan], atol=0.2)
    assert fit.n_parameters == 4 + 2 + 4


@pytest.mark.parametrize("family", [sj.Normal("pace"), sj.Gamma("pace"), sj.Poisson("pace")], ids=repr)
def test_an_estimated_column_can_tell_the_silent_state(family):
    rng, awake = np.random.default_rng(0), np.arange(600) // 25 % 3 > 0
    data = {
        "pace": np.where(awake, 1 + rng.poisson(20, 600), np.nan),
        "pulse": rng.normal(50 + 30 * awake, 3),
    }
    fit = sj.Model(2, [family, sj.Normal("pulse")]).fit(data)
    first = fit.parameters[f"pace.{family.parameters[0].name}"]
    np.testing.assert_allclose(first, [np.nanmean(data["pace"]), np.nan], rtol=1e-4)
    assert fit.n_parameters == 2 + len(family.parameters) + 4


@pytest.mark.parametrize("seed", range(3))
def test_a_silent_state_comes_last_and_holds_no_spread(seed):
    rng, awake = np.random.default_rng(0), np.arange(300) // 25 % 3 > 0
    data = {"pace": np.where(awake, rng.normal(5, 1, 300), np.nan), "pulse": rng.normal(50 + 30 * awake, 3)}
    fit = sj.Model(2, [sj.Normal("pace"), sj.Normal("pulse")]).fit(data, seed=seed)
    np.testing.assert_allclose(fit.parameters["pace.sd"], [np.nanstd(data["pace"]), np.nan], rtol=1e-4)
    assert "held" not in repr(fit)


def test_a_state_that_is_labelled_only_where_nothing_is_measured_may_still_show_the_column():
    first = COHORT.groupby("id").cumcount() == 0
    is_low = first & (COHORT.label == "low")
    data = COHORT.assign(y=COHORT.y.mask(first), death=COHORT.death.mask(is_low, "low"))
    fit = sj.Model(NAMES, sj.Normal("y"), ABSORBING, sequence="id", known_states="death").fit(data)
    np.testing.assert_allclose(fit.parameters["y.mean"], [10, 14, np.nan], atol=0.2)


def test_moves_from_a_state_that_nothing_follows_do_not_count():
    with pytest.warns(sj.SojournWarning, match="No step follows state dead"):
        fit = sj.Model(NAMES, sj.Normal("y"), initial="free", sequence="id", known_states="label").fit(COHORT)
    assert fit.n_parameters == 4 + 2 + 4


def test_a_level_that_a_state_never_meets_does_not_count():
    state = np.arange(300) // 30 % 2
    site = np.where(state, np.resize(["a", "b"], 300), np.resize(["a", "b", "c"], 300))
    data = {"y": np.random.default_rng(0).normal(5 * state), "site": site, "state": state}
    assert sj.Model(2, sj.Normal("y", mean="site"), known_states="state").fit(data).n_parameters == 2 + 5 + 2


def test_a_state_of_nothing_but_zeros_has_no_mean_or_sd_to_count():
    rain = np.where(np.arange(400) // 20 % 2, np.random.default_rng(0).gamma(4, 2, 400), 0)
    assert sj.Model(2, sj.Gamma("rain", zero_inflated=True)).fit({"rain": rain}).n_parameters == 2 + 1 + 3


@pytest.mark.parametrize("formula", ["factor(wave)", "0 + factor(wave)"])
def test_no_move_enters_the_first_wave(formula):
    rng = np.random.default_rng(0)
    states = (np.cumsum(rng.random((500, 4)) < [0.5, 0.1, 0.3, 0.2], axis=1) % 2).ravel()
    data = pd.DataFrame({"id": np.arange(2000) // 4, "wave": np.arange(2000) % 4, "state": states})
    model = sj.Model(2, sj.Normal("y"), sj.Transitions(formula), "free", sequence="id", known_states="state")
    fit = model.fit(data.assign(y=rng.normal(states)))
    assert fit.n_parameters == 1 + 3 * 2 + 4
    by_wave = states.reshape(-1, 4)
    for wave in (1, 2, 3):
        counted = pd.crosstab(by_wave[:, wave - 1], by_wave[:, wave], normalize="index")
        np.testing.assert_allclose(fit.transition_matrix(at={"wave": wave}), counted, atol=1e-3)
    assert all(np.isfinite(errors).all() for errors in fit.standard_errors.values())


def test_one_row_a_sequence_is_a_latent_class_model(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": range(400), "y": rng.normal(4.0 * (rng.random(400) < 0.3))})
    fit = sj.Model(2, sj.Normal("y"), sequence="id").fit(data)
    values = fit.parameters
    densities = stats.norm.logpdf(data.y.to_numpy()[:, None], values["y.mean"], values["y.sd"])
    assert fit.log_likelihood == pytest.approx(special.logsumexp(densities, 1, values["initial"]).sum())
    assert fit.n_parameters == 5
    assert "latent class model" in repr(fit)
    fit.save(tmp_path / "model.json")
    np.testing.assert_array_equal(sj.load(tmp_path / "model.json").transition_matrix(), np.eye(2))
    assert sj.Model(2, sj.Normal("y"), sequence="id").select(data, [1, 2, 3]).table.n_parameters.tolist() == [
        2,
        5,
        8,
    ]
    with pytest.raises(sj.SojournError, match="Every sequence has one row"):
        sj.Model(2, sj.Normal("y"), sj.Transitions("x"), sequence="id").fit(data.assign(x=data.id))
