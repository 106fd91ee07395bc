"""Model.sample, Posterior and the command, as users meet them."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.cli import run
from sojourn.estimation.mcmc import is_conjugate, sample_problems
from sojourn.estimation.mcmc.conjugate.posterior import ConjugatePosterior
from sojourn.estimation.mcmc.conjugate.sampling import _aligned
from sojourn.estimation.mcmc.convergence import r_hat
from sojourn.estimation.mcmc.priors.given import GivenPriors
from sojourn.families.base import FAMILIES
from sojourn.model.likelihood.estimable import bind_for_estimation
from sojourn.progress import listening

pytestmark = pytest.mark.filterwarnings("error::sojourn.errors.SojournWarning")

STATES = np.tile(np.repeat([0, 1], 50), 3)
BLOCKS = pd.DataFrame({"y": np.random.default_rng(0).normal(3 * STATES)})
NORMAL = sj.Model(2, sj.Normal("y"))
BEHAVIOURS = ["p_vocalizing", "p_looking", "t_vocalizing", "t_looking"]
NONVERBAL = sj.Model(2, list(map(sj.Categorical, BEHAVIOURS)), initial="free", sequence="id")
BOVERHOF = {
    "transitions": [[0.8, 0.1, 0.1], [0.05, 0.8, 0.15], [0, 0.1, 0.9]],
    "y.probs": [
        [0.72, 0.07, 0.07, 0.07, 0.07],
        [0.04, 0.44, 0.44, 0.04, 0.04],
        [0.04, 0.04, 0.04, 0.44, 0.44],
    ],
}


@pytest.fixture(scope="module")
def posterior():
    return NORMAL.sample(BLOCKS)


def test_the_posterior_of_clear_states_is_that_of_two_samples(posterior):
    groups, table = BLOCKS.y.groupby(STATES), posterior.summary()
    # A few steps are in doubt, which the groups' own means ignore.
    fitted = NORMAL.fit(BLOCKS).parameters["y.mean"]
    assert list(table) == ["mean", "sd", "lower", "upper", "ess", "r_hat"]
    assert posterior.draws["transitions"].shape == (4, 3000, 2, 2)
    np.testing.assert_allclose(posterior.hmm.parameters["y.mean"], fitted, atol=0.004)
    np.testing.assert_allclose(posterior.parameters["y.sd"], groups.std(), rtol=0.03)
    np.testing.assert_allclose(table.sd[["y.mean[0]", "y.mean[1]"]], groups.sem(), rtol=0.07)
    np.testing.assert_allclose((table.upper - table.lower)["y.mean[0]"], 3.92 * groups.sem()[0], rtol=0.07)
    assert posterior.converged and table.r_hat.max() < 1.01 and table.ess.min() > 4000
    assert (posterior.decode() == STATES).mean() > 0.98
    assert (posterior.decode(method="local") == posterior.smoothed().idxmax(axis=1)).all()
    assert "Converged" in repr(posterior)


def test_every_seed_and_chain_has_the_same_order_of_states():
    for seed in range(20):
        means = NORMAL.sample(BLOCKS, draws=300, burn_in=50, seed=seed).draws["y.mean"]
        assert (means[..., 0] < 1).all() and (means[..., 1] > 2).all()


def test_chains_under_permuted_labels_are_aligned_before_r_hat():
    problem = bind_for_estimation(NORMAL._spec, BLOCKS)
    posterior = ConjugatePosterior(problem, GivenPriors(problem.layout, None))
    table = np.array([[0.9, 0.3], [0.1, 0.7], [0.75, 0.25], [-1, 1], [2, 4], [1, 1]])
    chains = np.random.default_rng(0).normal(table, 0.01, (4, 500, *table.shape))
    chains[1::2] = chains[1::2][:, :, [1, 0, 2, 3, 4, 5], ::-1]
    assert r_hat(chains).max() > 1.5
    assert r_hat(_aligned(posterior, list(chains)).reshape(chains.shape)).max() < 1.02


@pytest.mark.parametrize("family", [sj.Normal("y", ar=1), sj.Categorical("y", levels=[0, 1, 2])], ids=repr)
def test_a_replication_depends_on_its_own_data_and_seed_alone(family, monkeypatch):
    spec, rng = sj.Model(2, family, initial="free")._spec, np.random.default_rng(0)
    series = np.where(
        rng.random((35, 100)) < 0.1, np.nan, rng.binomial(2, 0.2 + 0.6 * STATES[:100], (35, 100))
    )
    if not family.discrete:
        series += rng.normal(0, 0.3, series.shape)
    problems = [bind_for_estimation(spec, {"y": y}) for y in series]

    def sampled(threads, which):
        monkeypatch.setenv("SOJOURN_THREADS", str(threads))
        samples = sample_problems([problems[i] for i in which], which, draws=40, burn_in=10, chains=1)
        return [
            [*map(np.ndarray.tobytes, s.draws.values()), s.state_probabilities.tobytes()] for s in samples
        ]

    together = sampled(2, range(35))
    assert sampled(1, range(34, -1, -1)) == together[::-1]
    assert sampled(1, [21]) == together[21:22]
    assert len({draws[0] for draws in together}) == 35


def test_a_forbidden_move_is_zero_in_every_draw_and_keeps_the_users_labels():
    model = sj.Model(3, sj.Categorical("y", levels=range(5)), sj.Transitions(forbid=[(2, 0)]))
    truth = model.given(BOVERHOF)
    data = truth.simulate(4000, seed=1)
    posterior, from_truth = model.sample(data), model.fit(data, start=truth)
    assert not posterior.draws["transitions"][..., 2, 0].any()
    for key in BOVERHOF:
        np.testing.assert_allclose(posterior.parameters[key], from_truth.parameters[key], atol=0.02)


def test_priors_that_tell_states_apart_keep_the_users_order():
    posterior = NORMAL.sample(BLOCKS, draws=500, priors={"y.mean": {"mean": [3, 0], "sd": 0.5}})
    np.testing.assert_allclose(posterior.parameters["y.mean"], [3, 0], atol=0.2)


@pytest.mark.parametrize("means", [[0, 3], [3, 0]])
def test_fixed_initial_probabilities_name_the_states_when_the_data_can_tell(means):
    model = sj.Model(2, sj.Normal("y"), initial=[0.2, 0.8], sequence="id")
    truth = model.given({"transitions": [[0.9, 0.1], [0.1, 0.9]], "y.mean": means, "y.sd": 1})
    posterior = model.sample(truth.simulate(10, sequences=60, seed=0), draws=500)
    np.testing.assert_allclose(posterior.parameters["y.mean"], means, atol=0.25)
    assert (posterior.draws["initial"] == [0.2, 0.8]).all()


def overlapping_subjects(count):
    """Under the wrong labels, these states have a mode that no sweep leaves."""
    model = sj.Model(2, sj.Normal("y"), initial=[0.05, 0.95], sequence="id")
    truth = model.given({"transitions": [[0.8, 0.2], [0.2, 0.8]], "y.mean": [1.5, 0], "y.sd": 1})
    return model, truth.simulate(10, sequences=count, seed=0)


def test_chains_go_on_from_a_pilot_that_exchanged_its_initial_probabilities():
    model, data = overlapping_subjects(3000)
    with warnings.catch_warnings(action="ignore"):  # too few draws to vouch for
        draws = model.sample(data, draws=50, burn_in=50, seed=3).draws["y.mean"]
    np.testing.assert_allclose(draws.mean(axis=1), [[1.5, 0]] * 4, atol=0.15)


def test_a_brief_search_tries_fixed_initial_probabilities_under_other_labels():
    model, data = overlapping_subjects(300)
    problems = [bind_for_estimation(model._spec, data)] * 16
    samples = sample_problems(problems, range(16), draws=200, burn_in=200, chains=1)
    means = [sample.draws["y.mean"].mean(axis=(0, 1)) for sample in samples]
    np.testing.assert_allclose(means, [[1.5, 0]] * 16, atol=0.25)


def test_fixed_initial_probabilities_do_not_order_long_data_whose_start_is_missing():
    y = np.append(np.full(300, np.nan), np.random.default_rng(0).normal(3 * np.tile(STATES, 8)))
    for seed in range(8):
        posterior = sj.Model(2, sj.Normal("y"), initial=[0.01, 0.99]).sample({"y": y}, seed=seed)
        np.testing.assert_allclose(posterior.parameters["y.mean"], [0, 3], atol=0.15)


@pytest.mark.parametrize(("scale", "offset"), [(1e-4, 0), (1, 1e9)])
def test_results_do_not_depend_on_units(posterior, scale, offset):
    moved = NORMAL.sample(BLOCKS * scale + offset).parameters
    np.testing.assert_allclose((moved["y.mean"] - offset) / scale, posterior.parameters["y.mean"], atol=0.005)
    np.testing.assert_allclose(moved["y.sd"] / scale, posterior.parameters["y.sd"], atol=0.005)


def test_the_default_prior_does_not_widen_states_that_lie_far_apart():
    posterior = NORMAL.sample({"y": BLOCKS.y + 1e10 * STATES}, draws=500)
    np.testing.assert_allclose(posterior.parameters["y.sd"], BLOCKS.y.groupby(STATES).std(), rtol=0.02)


def test_a_far_state_does_not_mix_up_the_labels_of_two_others():
    y = np.append(BLOCKS.y, np.random.default_rng(1).normal(1e4, 1, 20))
    posterior = sj.Model(3, sj.Normal("y")).sample({"y": y}, draws=500, chains=16)
    np.testing.assert_allclose(posterior.parameters["y.mean"], [0, 3, 1e4], atol=0.5)


def test_poisson_rates_of_a_million_keep_their_digits():
    counts = pd.Series(np.random.default_rng(0).poisson(1e6 + 8000 * STATES))
    rates = sj.Model(2, sj.Poisson("y")).sample({"y": counts}).draws["y.rate"]
    np.testing.assert_allclose(rates.mean(axis=(0, 1)), counts.groupby(STATES).mean(), atol=5)
    np.testing.assert_allclose(rates.std(axis=(0, 1)), np.sqrt(1e6 / 150), rtol=0.04)


def test_an_outlier_that_only_a_forbidden_state_explains_takes_the_exact_path():
    y = np.random.default_rng(0).normal(np.repeat([0.0, 1000.0], 40))
    y[10] = 1000  # the chain could move on here, but then it could not come back
    model = sj.Model(2, sj.Normal("y"), sj.Transitions(forbid=[(1, 0)]), initial=[1, 0])
    priors = {"y.mean": {"mean": [0, 1000], "sd": 1e-3}, "y.sd": {"df": 1e12, "scale": 1}}
    (sample,) = sample_problems([bind_for_estimation(model._spec, {"y": y})], [0], priors=priors)
    np.testing.assert_array_equal(sample.state_probabilities[:, 1], np.arange(80) >= 40)
    assert sample.draws["transitions"][..., 0, 1].mean() == pytest.approx(2 / 42, abs=0.002)


def test_a_long_gap_in_time_counts_as_its_missing_steps():
    times = np.arange(300) + 3000 * (np.arange(300) >= 150)
    gapped = BLOCKS.assign(t=times)
    timed = sj.Model(2, sj.Normal("y"), time="t").sample(gapped, draws=5000)
    filled = NORMAL.sample(gapped.set_index("t").reindex(range(3300)), draws=5000)
    assert len(timed.smoothed()) == len(timed.paths(2)) == 300
    np.testing.assert_allclose(timed.parameters["transitions"], filled.parameters["transitions"], atol=0.004)


def test_chains_that_disagree_give_a_plain_warning():
    noise = {"y": np.random.default_rng(0).integers(3, size=2000)}
    with pytest.warns(sj.SojournWarning, match="The chains disagree: R-hat is"):
        posterior = sj.Model(2, sj.Categorical("y")).sample(noise, draws=30, burn_in=0)
    assert not posterior.converged and "NOT converged" in repr(posterior)


@pytest.mark.parametrize(("fixed", "count"), [(None, 1000), ({"y.sd": [None, None, 1]}, 100)])
def test_tied_values_capture_no_chain(fixed, count):
    """A fixed value makes the model one for Hamiltonian steps."""
    tied = BLOCKS.assign(y=BLOCKS.y.mask(BLOCKS.index.isin(range(100, 160)), 0.0))
    with warnings.catch_warnings(action="ignore"):  # a state too many mixes slowly
        draws = sj.Model(3, sj.Normal("y"), fixed=fixed).sample(tied, draws=count, burn_in=count).draws
    assert draws["y.sd"].shape == (4, count, 3)
    assert not ((abs(draws["y.mean"]) < 0.02) & (draws["y.sd"] < 0.05)).any()


@pytest.mark.parametrize("fixed", [None, {"transitions": [[0.98, 0.02], [None, None]]}])
def test_ties_that_leave_no_sound_posterior_are_named(fixed):
    with pytest.raises(sj.SojournError, match="one value y = 0"):
        sj.Model(2, sj.Normal("y"), fixed=fixed).sample(BLOCKS.mul(STATES, axis=0), draws=100, burn_in=100)


def test_too_many_chains_are_refused():
    with pytest.raises(sj.SojournError, match="limit is 1,000"):
        NORMAL.sample(BLOCKS, chains=10**7, draws=1)


def test_the_predictive_check_passes_a_right_model_and_fails_a_wrong_one():
    hmm = NORMAL.given({"transitions": [[0.9, 0.1], [0.1, 0.9]], "y.mean": [0, 3], "y.sd": 1})
    assert NORMAL.sample(hmm.simulate(500, seed=0)).check().passed
    wave = {"y": np.sin(np.arange(500) * np.pi / 10) + np.random.default_rng(0).normal(0, 0.2, 500)}
    table = NORMAL.sample(wave).check().table.set_index("check")
    assert not table.passed["predicted autocorrelation at lag 10"]


def test_arviz_gets_the_draws_with_their_labels():
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        arviz = pytest.importorskip("arviz")
    posterior = sj.Model(["calm", "busy"], sj.Normal("y", ar=1)).sample(BLOCKS, draws=500)
    tree = posterior.to_arviz()
    assert arviz.rhat(tree)["y.mean"].sel(state="busy") == pytest.approx(
        posterior.summary().r_hat["y.mean[busy]"]
    )
    assert set(posterior.paths(3)[0]) == {"calm", "busy"}


def test_progress_is_announced_from_every_batch(monkeypatch):
    monkeypatch.setenv("SOJOURN_THREADS", "2")
    shares = []
    with listening(lambda task, share: shares.append(share)):
        NORMAL.sample(BLOCKS, draws=200, chains=20)
    assert shares == sorted(shares) and shares[-1] == pytest.approx(1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": 100}, r"simulate\(100\)"),
        ({"draws": 0}, "draws must be a whole number"),
        ({"draws": 10**10}, "fewer draws"),
        ({"priors": {"y.means": 1}}, "Did you mean 'y.mean'"),
        ({"priors": {"y.mean": (0, 1)}}, '"mean": ..., "sd": ...'),
        ({"priors": {"y.sd": {"df": 2, "scale": -1}}}, "scale must be above 0"),
        ({"priors": {"transitions": [[1, 0], [1, 1]]}}, "forbid"),
        ({"priors": {"transitions": [1, 2, 3]}}, "shape"),
    ],
)
def test_errors_name_the_remedy(arguments, message):
    with pytest.raises(sj.SojournError, match=message):
        NORMAL.sample(**({"data": BLOCKS} | arguments))


def test_only_conjugate_models_are_given_to_gibbs():
    assert is_conjugate(sj.Model(2, [sj.Normal("y", mean="x", ar=2, shared="sd"), sj.Poisson("n")])._spec)
    for model in [
        sj.Model(2, sj.Gamma("y")),
        sj.Model(2, sj.Poisson("y", zero_inflated=True)),
        sj.Model(2, sj.Normal("y", censored_below=0)),
        sj.Model(2, sj.Normal("y", ar=1, stable=True)),
        sj.Model(2, sj.Normal("y", sd="x")),
        sj.Model(2, sj.Normal("y", links={"mean": "log"})),
        sj.Model(2, sj.Poisson("y", rate="x")),
        sj.Model(2, sj.Normal("y"), sj.Transitions(stay="x")),
        sj.Model(2, sj.Normal("y"), sj.Transitions(order=2)),
        sj.Model(2, sj.Normal("y"), fixed={"y.mean": [0, None]}),
    ]:
        assert not is_conjugate(model._spec)


def test_an_empty_subclass_of_normal_is_sampled_by_gibbs_as_normal_is(posterior, monkeypatch):
    class Reading(sj.Normal, listed=False):
        pass

    monkeypatch.setitem(FAMILIES, "Reading", Reading)
    own = sj.Model(2, Reading("y")).sample(BLOCKS)
    assert own._sampled.sampler == "Gibbs"
    np.testing.assert_array_equal(own.draws["y.sd"], posterior.draws["y.sd"])


@pytest.mark.parametrize(
    ("name", "model", "best"),
    [
        ("earthquakes", sj.Model(3, sj.Poisson("count")), -329.46),
        ("nonverbal", NONVERBAL, -17492.05),
        ("fedfunds", sj.Model(2, sj.Normal("fedfunds", ar=1, shared="sd")), -264.71),
        (
            "occupancy_5min",
            sj.Model(2, sj.Normal("log(co2 - 350)"), initial="free", sequence="segment"),
            None,
        ),
    ],
)
def test_default_chains_find_the_best_mode_of_real_data(shared, name, model, best):
    data = pd.read_csv(shared / f"{name}.csv")
    if best is None:
        data = data.dropna(subset="co2")
        best = -2197.0 - np.log(data.co2 - 350).sum()
    for seed in range(2):
        assert model.sample(data, seed=seed).score() > best - 3


def test_the_command_samples_saves_and_writes_its_draws(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    BLOCKS.to_csv("data.csv", index=False)
    (tmp_path / "priors.toml").write_text("transitions = 2\ny.sd = {df = 1e6, scale = 1.5}\n")
    command = ["sample", "data.csv", "--emission", "y", "--states", "2", "--draws", "500", "--chains", "2"]
    files = ["--priors", "priors.toml", "--save", "model.json", "--output", "draws.csv"]
    assert run([*command, *files, "--json"]) == 0
    result, draws = json.loads(capsys.readouterr().out), pd.read_csv("draws.csv")
    np.testing.assert_allclose(result["parameters"]["y.sd"], 1.5, rtol=1e-3)
    np.testing.assert_allclose(sj.load("model.json").parameters["y.mean"], result["parameters"]["y.mean"])
    assert len(draws) == 1000 and draws["y.mean[1]"].mean() == pytest.approx(
        result["parameters"]["y.mean"][1]
    )
    assert run(command) == 0 and "r_hat" in capsys.readouterr().out
    assert run([*command[:4], "--states", "2-3"]) == 2 and "one number of states" in capsys.readouterr().err
    assert run([*command, "--output", "data.csv"]) == 2


def test_starts_found_on_a_subset_carry_over_to_long_data(monkeypatch):
    monkeypatch.setattr("sojourn.estimation.mcmc.conjugate.sampling.SEARCHED_STEPS", 5_000)
    model = sj.Model(2, [sj.Normal("y", ar=1), sj.Categorical("c")], initial="free")
    values = {"transitions": [[0.9, 0.1], [0.2, 0.8]], "y.mean": [500, 503], "y.ar": 0.5, "y.sd": 1}
    truth = model.given(values | {"initial": [0.5, 0.5], "c.probs": [[0.7, 0.3], [0.4, 0.6]]})
    with pytest.warns(sj.SojournWarning):  # too few draws to vouch for
        posterior = model.sample(truth.simulate(12_000, seed=0), draws=8, burn_in=0)
    fit = model.fit(truth.simulate(12_000, seed=0), start=truth)
    for key in ("y.mean", "y.ar", "y.sd"):
        assert (np.abs(posterior.draws[key] - fit.parameters[key]) < 6 * fit.standard_errors[key]).all()


@pytest.mark.filterwarnings("ignore:The chains disagree")
def test_a_state_whose_sd_is_fixed_may_hold_tied_values():
    model = sj.Model(2, sj.Normal("y"), fixed={"y.sd": [None, 1]})
    posterior = model.sample(BLOCKS.mul(STATES, axis=0), draws=100, burn_in=100)
    assert posterior.parameters["y.mean"] == pytest.approx([3, 0], abs=0.2)
