"""Sampling models that are not conjugate: their priors, their density, and what a user gets."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sojourn as sj
from sojourn.estimation.mcmc.conjugate.posterior import ConjugatePosterior
from sojourn.estimation.mcmc.posterior.joint import JointPosterior
from sojourn.estimation.mcmc.priors.given import GivenPriors
from sojourn.estimation.mcmc.priors.prior import Prior
from sojourn.model.likelihood.estimable import bind_for_estimation

pytestmark = pytest.mark.filterwarnings("ignore:The chains disagree", "ignore:There are too few draws")
QUICK = {"draws": 100, "burn_in": 100}


def simulated(n=300):
    rng = np.random.default_rng(0)
    state, subject = np.arange(n) // 10 % 2, np.arange(n) // 50
    y = rng.normal(3 * state + rng.normal(0, 0.5, 6)[subject])
    columns = {
        "state": state,
        "id": subject,
        "y": y,
        "z": 100 * (y + rng.normal(size=n)),
        "x": rng.normal(5, 2, n),
    }
    columns |= {"p": rng.gamma(6, 1 + 3 * state), "n": rng.poisson(2 + 6 * state), "c": rng.integers(0, 3, n)}
    return pd.DataFrame(columns | {"a": rng.vonmises(np.pi * state, 4), "hit": rng.integers(0, 2, n)})


DATA = simulated()
RANDOM = sj.Model(2, sj.Normal("y", mean="(1 | id)"), sequence="id")


def lkj(values, concentration):
    return (concentration - 1) * np.linalg.slogdet(values)[1]


def wishart(cov):
    return stats.invwishart(4 + 1, 4 * np.diag([1.0, 900])).logpdf(cov)


# A one-state model, its priors, and for each key the entries that are free and their log-density.
ALL, LOWER = np.s_[...], np.s_[0, [0, 1, 1], [0, 0, 1]]
DENSITIES = {
    "dirichlet": (
        sj.Categorical("c"),
        {"c.probs": ([2, 3, 4], np.s_[0, 1:], lambda p: stats.dirichlet([2, 3, 4]).logpdf(p[0]))},
    ),
    "ordinal": (
        sj.Ordinal("c", probs="x", links={"probs": "probit"}),
        {
            "c.probs": ([2, 3, 4], np.s_[0, 1:], lambda p: stats.dirichlet([2, 3, 4]).logpdf(p[0])),
            "c.probs:x": ({"mean": 1, "sd": 2}, ALL, stats.norm(1, 2).logpdf),
        },
    ),
    "beta": (
        sj.Bernoulli("hit", links={"prob": "cloglog"}),
        {"hit.prob": ({"successes": 2, "failures": 5}, ALL, stats.beta(2, 5).logpdf)},
    ),
    "positive": (
        sj.Gamma("p", links={"mean": "sqrt"}),
        {
            "p.mean": ({"mean": 1, "sd": 2}, ALL, stats.lognorm(2, scale=np.e).logpdf),
            "p.sd": ({"shape": 3, "rate": 2}, ALL, stats.gamma(3, scale=0.5).logpdf),
        },
    ),
    "stable": (
        sj.Normal("y", ar=2, stable=True),
        {
            "y.mean": ({"mean": 1, "sd": 2}, ALL, stats.norm(1, 2).logpdf),
            "y.ar": ({"mean": 0.2, "sd": 0.5}, ALL, stats.norm(0.2, 0.5).logpdf),
            "y.sd": (
                {"df": 4, "scale": 2},
                ALL,
                lambda sd: stats.invgamma(2, scale=8).logpdf(sd**2) + np.log(sd),
            ),
        },
    ),
    "covariance": (
        sj.MultivariateNormal(["y", "z"]),
        {
            "y,z.mean": ({"mean": 1, "sd": 2}, ALL, stats.norm(1, 2).logpdf),
            "y,z.cov": ({"df": 4, "scale": [[1, 1], [1, 30]]}, LOWER, lambda cov: wishart(cov[0])),
        },
    ),
    "spreads": (
        sj.Categorical("c", probs="(1 + x | p | id) + x"),
        {
            "c.probs": (1, np.s_[0, 1:], np.zeros_like),
            "c.probs:x": ({"mean": 1, "sd": 2}, np.s_[0, 1:], stats.norm(1, 2).logpdf),
            "c.probs:sd(id)": ({"df": 5, "scale": 2}, np.s_[0, 1:], stats.t(5, scale=2).logpdf),
            "c.probs:x:sd(id)": ({"df": 3, "scale": 1}, np.s_[0, 1:], stats.t(3).logpdf),
            "cor(p)": (3, np.tril_indices(4, -1), lambda values: lkj(values, 3)),
        },
    ),
}


@pytest.mark.parametrize("name", DENSITIES)
def test_a_prior_is_the_stated_density_of_the_users_parameters(name):
    family, stated = DENSITIES[name]
    problem = bind_for_estimation(sj.Model(1, family, sequence="id")._spec, DATA)
    layout = problem.layout
    prior = Prior(problem, GivenPriors(layout, {key: item[0] for key, item in stated.items()}))

    def named(flat):
        return layout.parameters(problem.to_user(layout.unpack(flat)))

    def free(flat):
        return np.concatenate([named(flat)[key][entries].ravel() for key, (_, entries, _) in stated.items()])

    def expected(flat):
        jacobian = [free(flat + step) - free(flat - step) for step in 1e-5 * np.eye(len(flat))]
        densities = [np.sum(density(named(flat)[key])) for key, (_, _, density) in stated.items()]
        return sum(densities) + np.linalg.slogdet(jacobian)[1]

    flats = np.random.default_rng(1).normal(0.5, 0.2, (4, layout.size))
    assert np.ptp(prior.at(flats)[0] - list(map(expected, flats))) < 1e-5
    up, down = (prior.at(flats[0] + step * np.eye(layout.size))[0] for step in (1e-6, -1e-6))
    np.testing.assert_allclose(prior.at(flats)[1][0], (up - down) / 2e-6, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "family",
    [
        sj.Normal("y", mean="x", ar=1),
        sj.Normal("y", mean="x", shared=["mean", "sd"]),
        sj.LogNormal("p"),
        sj.Poisson("n"),
        sj.Categorical("c"),
    ],
    ids=repr,
)
def test_a_conjugate_model_has_the_same_default_prior_under_every_sampler(family):
    problem = bind_for_estimation(sj.Model(2, family)._spec, DATA)
    given = GivenPriors(problem.layout, None)
    conjugate = ConjugatePosterior(problem, given)
    flats = np.random.default_rng(1).normal(0.5, 0.2, (4, problem.layout.size))
    tables = np.array([conjugate.table(problem.layout.unpack(flat)) for flat in flats])
    assert np.ptp(Prior(problem, given).at(flats)[0] - conjugate.log_prior(tables)) < 1e-9


@pytest.mark.parametrize("family", [sj.Normal("y"), sj.StudentT("y")], ids=["Gibbs", "Hamiltonian"])
def test_a_short_run_on_long_data_has_the_draws_asked_for_and_lands_near_the_fit(family, monkeypatch):
    for module in "conjugate.sampling", "general.modes":
        monkeypatch.setattr(f"sojourn.estimation.mcmc.{module}.SEARCHED_STEPS", 5_000)
    model, data = sj.Model(2, family), DATA[["y"]]
    data = pd.concat([data] * 40, ignore_index=True) + np.random.default_rng(0).standard_t(4, (12_000, 1)) / 2
    with pytest.warns(sj.SojournWarning):
        posterior = model.sample(data, draws=3, burn_in=10, chains=2)
    fit = model.fit(data, starts=1)
    assert (
        np.abs(posterior.draws["y.mean"] - fit.parameters["y.mean"]) < 5 * fit.standard_errors["y.mean"]
    ).all()
    assert posterior.draws["y.mean"].shape == (2, 3, 2)


@pytest.mark.parametrize(
    "model",
    [
        sj.Model(
            2, [sj.StudentT("y", mean="smooth(x)"), sj.VonMises("a")], sj.Transitions(stay="x", order=2)
        ),
        sj.Model(2, sj.Normal("y", mean="x + (x | p | id)"), sj.Transitions("(1 | p | id)"), sequence="id"),
        sj.Model(
            3, sj.NegativeBinomial("n", rate="c"), sj.Transitions("x", forbid=[(2, 0)]), "x", sequence="id"
        ),
        sj.Model(
            2,
            [sj.MultivariateNormal(["y", "z"]), sj.Ordinal("c")],
            fixed={"transitions": [[0.9, 0.1], [None, None]]},
        ),
    ],
)
def test_the_gradient_is_the_densitys_whether_or_not_chains_share_a_pass(model):
    problem, rng = bind_for_estimation(model._spec, DATA.assign(z=DATA.z / 100)), np.random.default_rng(2)
    joint = JointPosterior(
        problem, Prior(problem, GivenPriors(problem.layout, None)), np.zeros(problem.layout.size), 2
    )
    positions, direction = rng.normal(0, 0.3, (2, joint.size)), rng.normal(size=joint.size)
    log_densities, gradients = joint.at(positions)
    rises = joint.at(positions + 1e-6 * direction)[0] - joint.at(positions - 1e-6 * direction)[0]
    assert gradients @ direction == pytest.approx(rises / 2e-6, rel=1e-5)
    assert joint.width == 2 and joint.at(positions[:1])[0] == pytest.approx(log_densities[0])
    assert joint.at(np.array([positions[0], np.full(joint.size, np.nan)]))[0] == pytest.approx(
        [log_densities[0], -np.inf]
    )


def test_a_covariate_far_from_zero_changes_nothing():
    model = sj.Model(2, sj.Gamma("p"), sj.Transitions("x"))
    near, far = (
        model.sample(DATA.assign(x=scale * DATA.x + shift), **QUICK) for scale, shift in [(1, 0), (10, 1e6)]
    )
    slopes = near.draws["transitions:x"]
    assert 10 * far.parameters["transitions:x"] == pytest.approx(
        slopes.mean(axis=(0, 1)), abs=slopes.std() / 2
    )
    assert far.score() == pytest.approx(near.score(), abs=0.3)
    assert np.abs(far.smoothed() - near.smoothed()).max().max() < 0.1


def test_terms_carry_the_level_where_there_is_no_intercept():
    model, data = sj.Model(2, sj.StudentT("y", mean="0 + C(c)", shared="df")), DATA.assign(y=DATA.y + 1000)
    means = data.groupby(["state", "c"]).y.mean().unstack().to_numpy()
    for result in model.fit(data), model.sample(data, **QUICK):
        assert result.parameters["y.mean:C(c)"] == pytest.approx(means, abs=0.2)


def test_an_angle_at_pi_has_its_mean_there():
    posterior = sj.Model(2, [sj.Normal("y"), sj.VonMises("a")]).sample(DATA, **QUICK)
    row = posterior.summary().loc["a.mean[1]"]
    assert abs(row["mean"]) > 3 and row.sd < 0.1 and row.lower > 0 > row.upper and row.r_hat < 1.1
    assert abs(posterior.parameters["a.mean"][1]) > 3


def test_an_angle_that_the_data_leave_open_does_not_stall_the_chains():
    data = DATA.assign(a=np.random.default_rng(0).vonmises(0, 4.0 * DATA.state))
    posterior = sj.Model(2, [sj.Normal("y"), sj.VonMises("a")]).sample(data, draws=100, burn_in=300)
    assert posterior.summary().sd["a.mean[0]"] > 0.8 and posterior.summary().ess["y.mean[0]"] > 100


def test_priors_that_tell_states_apart_keep_the_users_order():
    priors = {"p.mean": {"mean": np.log([24, 6]), "sd": 0.3}}
    posterior = sj.Model(2, sj.Gamma("p")).sample(DATA, priors=priors, **QUICK)
    assert posterior.parameters["p.mean"] == pytest.approx([24, 6], rel=0.1)


def test_chains_start_apart():
    posterior = sj.Model(2, sj.Gamma("p")).sample(DATA, draws=1, burn_in=0, chains=16)
    assert (
        posterior.draws["p.mean"].std(axis=0)
        > 0.5 * sj.Model(2, sj.Gamma("p")).fit(DATA).standard_errors["p.mean"]
    ).all()


@pytest.mark.parametrize("model", [RANDOM, sj.Model(2, sj.Gamma("p"))])
def test_a_seed_gives_the_same_draws_on_any_number_of_threads(model, monkeypatch):
    found = []
    for threads in "12":
        monkeypatch.setenv("SOJOURN_THREADS", threads)
        found.append(model.sample(DATA, draws=10, burn_in=10).draws["transitions"])
    assert np.array_equal(*found)


def test_a_path_that_underflows_hands_over_to_hamiltonian_steps():
    model = sj.Model(
        2,
        sj.Normal("y", mean="(1 | id)"),
        sj.Transitions(forbid=[(1, 0)]),
        [1, 0],
        sequence="id",
        known_states="known",
    )
    known = np.where(np.arange(300) % 50 == 40, 1, np.nan)
    posterior = model.sample(DATA.assign(known=known), draws=20, burn_in=20)
    assert "Hamiltonian" in repr(posterior) and (posterior.draws["transitions"][..., 1, 0] == 0).all()


@pytest.fixture(scope="module")
def multilevel():
    return RANDOM.sample(DATA, draws=250, burn_in=200)


def test_groups_have_their_own_draws_and_models(multilevel):
    means = DATA.groupby(["id", "state"]).y.mean().unstack().to_numpy()
    own = multilevel.group_draws()["y.mean"]
    assert own.shape == (4, 250, 6, 2) and np.abs(own.mean(axis=(0, 1)) - means).max() < 0.4
    assert multilevel.for_group(4).parameters["y.mean"] == pytest.approx(own[:, :, 4].mean(axis=(0, 1)))
    assert len(multilevel.random_effects) == 12
    assert (multilevel.decode(method="local") == DATA.state).mean() > 0.95
    assert multilevel.filtered(DATA[:8].assign(id=99)).notna().all().all()


def test_a_group_whose_states_could_be_either_way_round_takes_both():
    """The population's means are so close that each way has about half the probability."""
    fixed = {"y.mean:sd(id)": 3, "transitions": [[0.9, 0.1], [0.1, 0.9]]}
    model = sj.Model(2, sj.Normal("y", mean="(1 | id)", shared="sd"), sequence="id", fixed=fixed)
    priors = {"y.mean": {"mean": [1.4, 1.6], "sd": 0.01}}
    own = model.sample(DATA, draws=800, burn_in=0, priors=priors).group_draws()["y.mean"]
    rises = own[..., 1] > own[..., 0]
    assert rises.mean() == pytest.approx(0.5, abs=0.1) and (np.ptp(rises.astype(int), axis=1) == 1).all()


def test_the_terms_of_a_draw_sum_to_its_log_likelihood(multilevel):
    terms, own = multilevel.log_likelihood(), multilevel.group_draws()["y.mean"]
    draw = {key: multilevel.draws[key][1, 7] for key in ("transitions", "y.sd")}
    hmm = sj.Model(2, sj.Normal("y")).given(draw | {"y.mean": own[1, 7, 2]})
    assert terms[1, 7, 100:150].sum() == pytest.approx(hmm.score(DATA[100:150]))
    assert terms[1, 7, 100:110].sum() == pytest.approx(hmm.score(DATA[100:110]))
    with pytest.raises(sj.SojournError, match="left out whole"):
        multilevel.log_likelihood("sequence")


def test_arviz_compares_posteriors_across_transforms():
    with warnings.catch_warnings(action="ignore"):
        arviz = pytest.importorskip("arviz")
        models = {"two": sj.Model(2, sj.Normal("log(p)")), "one": sj.Model(1, sj.Normal("p"))}
        posteriors = {name: model.sample(DATA, draws=100) for name, model in models.items()}
        table = arviz.compare({name: item.to_arviz() for name, item in posteriors.items()})
    assert list(table.index) == ["two", "one"]
    assert table.filter(like="elpd").iloc[0, 0] == pytest.approx(-models["two"].fit(DATA).aic / 2, abs=2)


def test_a_prior_in_no_known_form_is_refused():
    with pytest.raises(sj.SojournError, match=r"'p.mean' must be written .*shape.* or .*df.* or .*mean"):
        sj.Model(2, sj.Gamma("p")).sample(DATA, priors={"p.mean": 3})


def test_nonverbal_agrees_with_mhmmbayes(shared):
    data = pd.read_csv(shared / "nonverbal.csv")
    columns = [sj.Categorical(name, probs="(1 | id)") for name in data.columns[2:]]
    posterior = sj.Model(2, columns, sj.Transitions("(1 | id)"), sequence="id").sample(data, draws=1500)
    published = pd.read_json(shared / "references.json", typ="series")["nonverbal/multilevel_2"]["published"][
        "tpm"
    ]
    matrix = posterior.parameters["transitions"][::-1, ::-1]
    assert ((published["q025"] < matrix) & (matrix < published["q975"])).all()
    assert posterior.summary().r_hat.max() < 1.05
