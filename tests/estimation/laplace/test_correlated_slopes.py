"""In (x | id), a state's intercept and slope are correlated; in (x || id) they are not. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sojourn as sj
from sojourn.estimation.mcmc.priors.given import GivenPriors
from sojourn.estimation.mcmc.priors.prior import Prior
from sojourn.model.likelihood.estimable import bind_for_estimation

KEY = "y.mean:cor(id)"
MODEL = sj.Model(2, sj.Normal("y", mean="(x | id)"), sequence="id")
VALUES = {
    "transitions": [[0.8, 0.2], [0.2, 0.8]],
    "y.mean": [0, 12],
    "y.mean:x": [1, -1],
    "y.sd": 0.5,
    "y.mean:sd(id)": [1, 0.7],
    "y.mean:x:sd(id)": 0.5,
}


def one_state(formula="(x | id)", **options):
    return sj.Model(1, sj.Normal("y", mean=formula), sequence="id", **options)


@pytest.fixture(scope="module")
def panel():
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(20), 15)
    effects, x = rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 0.25]], 20), rng.normal(size=300)
    y = effects[ids, 0] + (1 + effects[ids, 1]) * x + rng.normal(size=300)
    return pd.DataFrame({"id": ids, "x": x, "y": y, "z": rng.normal(size=300)})


@pytest.fixture(scope="module")
def switching():
    x = np.random.default_rng(1).normal(size=1600)
    return MODEL.given(VALUES | {KEY: [0.7, -0.7]}).simulate(40, 40, covariates={"x": x}, seed=1)


def test_one_bar_and_two_agree_with_statsmodels(panel):
    formulas = pytest.importorskip("statsmodels.formula.api")
    peer = formulas.mixedlm("y ~ x", panel, groups="id", re_formula="x").fit(reml=False)
    fit, covariance = one_state().fit(panel), peer.cov_re.to_numpy()
    sds = np.sqrt(covariance.diagonal())
    assert fit.log_likelihood == pytest.approx(peer.llf, abs=1e-4)
    assert fit.n_parameters == 6
    assert fit.parameters[KEY][0, 1] == pytest.approx(covariance[0, 1] / sds.prod(), abs=2e-3)
    assert [fit.parameters[f"y.mean{term}:sd(id)"][0] for term in ("", ":x")] == pytest.approx(sds, abs=2e-3)
    np.testing.assert_allclose(
        fit.random_effects.estimate, np.ravel([*peer.random_effects.values()]), atol=2e-3
    )
    apart = formulas.mixedlm("y ~ x", panel, groups="id", re_formula="1", vc_formula={"x": "0 + x"})
    assert one_state("(x || id)").fit(panel).log_likelihood == pytest.approx(
        apart.fit(reml=False, method="powell").llf, abs=1e-4
    )


def test_every_level_of_a_factor_has_an_effect_however_it_is_written(panel):
    data = panel.assign(c=np.where(panel.x > 0, "a", "b"))
    peer = pytest.importorskip("statsmodels.formula.api").mixedlm(
        "y ~ c", data, groups="id", re_formula="0 + c"
    )
    expected = peer.fit(reml=False, method="powell", ftol=1e-10).llf
    for formula in "(c | id)", "(0 + c | id)", "0 + (c | id)", "0 + (0 + c | id)":
        fit = one_state(formula).fit(data)
        assert (fit.log_likelihood, fit.n_parameters) == pytest.approx((expected, 6), abs=1e-3)


def test_simulated_effects_are_correlated_within_a_state_only():
    hmm = MODEL.given(VALUES | {KEY: [0.7, -0.5], "y.sd": 1e-3, "transitions": [[0.5, 0.5]] * 2})
    frame = hmm.simulate(40, 600, covariates={"x": np.resize([0.0, 1], 24_000)}, seed=0)
    at = frame.pivot_table("y", "id", ["x", "state"]).dropna()
    expected = [[1, 0, 0.7, 0], [0, 1, 0, -0.5], [0.7, 0, 1, 0], [0, -0.5, 0, 1]]
    np.testing.assert_allclose(hmm.parameters[KEY], expected, atol=1e-12)
    np.testing.assert_allclose(np.corrcoef(np.hstack([at[0], at[1] - at[0]]).T), expected, atol=0.12)


def test_a_fit_finds_each_states_correlation_wherever_x_has_its_origin(switching, tmp_path):
    fit, far = (MODEL.fit(switching.assign(x=switching.x + shift)) for shift in (0, 2020))
    rows = fit.summary().parameters.filter(like="cor(", axis=0)
    assert list(rows.index) == [f"{KEY}[y.mean:x[{k}], y.mean[{k}]]" for k in range(2)]
    assert ((rows.lower < [0.7, -0.7]) & (rows.upper > [0.7, -0.7]) & (rows.lower * rows.upper > 0)).all()
    assert far.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-4)
    np.testing.assert_allclose(far.smoothed(), fit.smoothed(), atol=1e-4)
    far.save(tmp_path / "model.json")
    loaded = sj.load(tmp_path / "model.json")
    assert loaded.score(switching.assign(x=switching.x + 2020)) == pytest.approx(fit.log_likelihood, abs=1e-4)
    assert MODEL.given(fit.parameters).score(switching) == pytest.approx(fit.log_likelihood, abs=1e-4)


@pytest.mark.filterwarnings("ignore::sojourn.errors.SojournWarning")
def test_a_posterior_does_not_depend_on_the_origin_either(panel):
    near, far = (one_state().sample(panel.assign(x=panel.x + s), draws=150, burn_in=100) for s in (0, 2020))
    key = "y.mean:x:sd(id)"
    assert far.draws[key].mean() == pytest.approx(near.draws[key].mean(), abs=0.03)
    assert far.score() == pytest.approx(near.score(), abs=0.2)
    fit = one_state().fit(panel)
    assert near.parameters[KEY][0, 1] == pytest.approx(fit.parameters[KEY][0, 1], abs=0.25)
    own = far.group_draws()
    at_zero = (own["y.mean"] + 2020 * own["y.mean:x"]).mean(axis=(0, 1)).ravel()
    np.testing.assert_allclose(
        at_zero, [fit.for_group(k).parameters["y.mean"][0] for k in range(20)], atol=0.1
    )


def test_each_states_correlation_has_the_lkj_prior_of_a_pair(switching):
    problem = bind_for_estimation(MODEL._spec, switching)
    block, flats = problem.layout.blocks[KEY], np.zeros((5, problem.layout.size))
    flats[:, block.index[block.free]] = ratios = np.random.default_rng(0).normal(size=(5, 2))
    correlations, jacobians = ratios / np.hypot(1, ratios), np.hypot(1, ratios) ** -3
    expected = (stats.beta(3, 3, -1, 2).logpdf(correlations) + np.log(jacobians)).sum(axis=1)
    assert np.ptp(Prior(problem, GivenPriors(problem.layout, {KEY: 3})).at(flats)[0] - expected) < 1e-9


@pytest.mark.parametrize(
    ("family", "chain", "pairs"),
    [
        (sj.Normal("y", mean="(x || id)"), None, 0),
        (sj.Normal("y", mean="(1 | id) + (0 + x | id)"), None, 0),
        (sj.Normal("y", mean="(x + z | id)"), None, 6),
        (sj.Normal("y", mean="(0 + c | id)"), None, 6),
        (sj.Normal("y", mean="(x | id)", shared="mean:x"), None, 3),
        (sj.Normal("y", mean="(x | id)", sd="(x | id)"), None, 4),
        (sj.Categorical("c", probs="(x | id)"), None, 6),
        (sj.Ordinal("c", levels=list("abc"), probs="(x | id)"), None, 2),
        (sj.MultivariateNormal(["y", "z"], mean="(x | id)"), None, 4),
        (sj.Normal("y"), sj.Transitions("(x | id)"), 2),
        (sj.Normal("y"), sj.Transitions(stay="(x | id)"), 2),
    ],
)
def test_which_pairs_are_correlated(family, chain, pairs, panel):
    data = panel.assign(c=np.resize(list("abc"), 300))
    layout = bind_for_estimation(sj.Model(2, family, chain, sequence="id")._spec, data).layout
    assert sum(block.free.sum() for key, block in layout.blocks.items() if ":cor(" in key) == pairs


def test_given_takes_no_correlation_for_none_and_refuses_one_across_states(switching):
    independent = sj.Model(2, sj.Normal("y", mean="(x || id)"), sequence="id").given(VALUES)
    assert MODEL.given(VALUES).score(switching[:200]) == pytest.approx(independent.score(switching[:200]))
    with pytest.raises(sj.SojournError, match="fixes"):
        MODEL.given(VALUES | {KEY: 0.5 + 0.5 * np.eye(4)})
    with pytest.raises(sj.SojournError, match="a list of 2"):
        MODEL.given(VALUES | {KEY: [0.1, 0.2, 0.3]})


def test_an_sd_can_be_fixed_at_zero_only(panel):
    without = one_state(fixed={"y.mean:x:sd(id)": 0}).fit(panel)
    assert without.log_likelihood == pytest.approx(
        one_state("x + (1 | id)").fit(panel).log_likelihood, abs=1e-4
    )
    for fixed in {"y.mean:x:sd(id)": 0.5}, {KEY: 0}:
        with pytest.raises(sj.SojournError, match=r"two bars: \(x \|\| id\)"):
            one_state(fixed=fixed).fit(panel)


@pytest.mark.parametrize("formula", ["(x || p | id)", "(x | p || id)", "(x ||| id)", "I(x || z)"])
def test_two_bars_go_nowhere_else(formula, panel):
    with pytest.raises(sj.SojournError):
        one_state(formula).fit(panel)
