"""The Gibbs sampler draws from the posterior: against quadrature, a scalar sampler, and by calibration."""

import threading

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sojourn as sj
from sojourn.estimation.mcmc import sample_problems
from sojourn.estimation.mcmc.conjugate.pilot_runs import find_starts
from sojourn.estimation.mcmc.conjugate.posterior import ConjugatePosterior
from sojourn.estimation.mcmc.conjugate.sampler import GibbsSampler, _BatchRun
from sojourn.estimation.mcmc.convergence import effective_size
from sojourn.estimation.mcmc.driver import Schedule, run_sampler
from sojourn.estimation.mcmc.priors.given import GivenPriors
from sojourn.model.likelihood.estimable import bind_for_estimation
from tests import naive

TINY = [[0, 0, 1, 1], [0, 1, 1], [0, None, 1, 1], [0, 0], [0], [0, 1, 1, 1], [0, 0, 1], [1, 1, 1]]
INITIALS = ["stationary", "free", "uniform", [0.15, 0.85]]


def run_chains(chains, draws, burn_in, **options):
    sampler = GibbsSampler(chains, draws, burn_in, **options)
    run_sampler(sampler, Schedule(draws, burn_in, len(chains)))
    return sampler


def unlabelled(stay, ones):
    """Functions of two states' parameters that do not depend on which is called which."""
    high = ones[..., :1] > ones[..., 1:]
    return np.concatenate([np.where(high, x[..., ::-1], x) for x in (stay, ones)], axis=-1)


def tiny_posterior_means(initial):
    """By quadrature over the flat priors."""
    points = stats.qmc.Sobol(5, seed=0).random(2**16)
    stay, ones, leave = points[:, :2], points[:, 2:4], 1 - points[:, :2]
    first = {
        "stationary": leave[:, ::-1] / leave.sum(axis=1, keepdims=True),
        "free": np.column_stack([points[:, 4], 1 - points[:, 4]]),
        "uniform": 0.5,
    }.get(str(initial), initial)
    likelihood = 1.0
    for sequence in TINY:
        alpha = np.ones_like(stay) * first
        for y in sequence:
            alpha = alpha * {0: 1 - ones, 1: ones, None: 1}[y]
            alpha = alpha * stay + (alpha * leave)[:, ::-1]
        likelihood = likelihood * alpha.sum(axis=1)
    return np.average(unlabelled(stay, ones), axis=0, weights=likelihood)


@pytest.mark.parametrize("initial", INITIALS, ids=str)
def test_a_tiny_posterior_is_exact_under_each_kind_of_start(initial):
    model = sj.Model(2, sj.Categorical("y", levels=[0, 1]), initial=initial)
    problem = bind_for_estimation(model._spec, [{"y": np.array(y, float)} for y in TINY])
    draws = sample_problems([problem], [0], draws=40_000, chains=16)[0].draws
    found = unlabelled(draws["transitions"].diagonal(axis1=2, axis2=3), draws["y.probs"][..., 1]).mean(
        axis=(0, 1)
    )
    gaps = {str(kind): np.abs(found - tiny_posterior_means(kind)).max() for kind in INITIALS}
    assert gaps.pop(str(initial)) < 0.003
    assert min(gaps.values()) > 0.01


MIXED = sj.Model(
    3,
    [sj.Normal("y", mean="x", shared=["mean:x"]), sj.Poisson("n"), sj.Categorical("c", levels=[0, 1, 2])],
    sj.Transitions(forbid=[(2, 0)]),
    initial="free",
    sequence="id",
    known_states="known",
)
MIXED_PRIORS = {
    "transitions": 1 + 2 * np.eye(3),
    "y.mean": {"mean": [9, 10, 12], "sd": 1.5},
    "y.mean:x": {"mean": 0.2, "sd": 0.3},
    "y.sd": {"df": 6, "scale": 1.2},
    "n.rate": {"shape": 3, "rate": [1, 0.7, 0.5]},
    "c.probs": [2, 1, 0.5],
}


def mixed_data():
    rng = np.random.default_rng(1)
    states = np.tile(np.repeat([0, 1, 2], 6), 2)
    x = rng.normal(3, 2, 36)
    data = pd.DataFrame(
        {"y": rng.normal(9 + 1.5 * states + 0.5 * x), "n": rng.poisson(2 + 2 * states)}, dtype=float
    )
    data["c"] = rng.binomial(2, 0.2 + 0.3 * states)
    data = data.mask(rng.random(data.shape) < 0.15)
    return data.assign(x=x, id=np.arange(36) // 18, known=np.where(np.arange(36) % 4 == 1, states, np.nan))


def scalar_sampler(data, sweeps, rng):
    """The textbook sampler of MIXED, one number at a time, in the user's units."""
    y, n, c, x, known = (data[name].to_numpy() for name in ("y", "n", "c", "x", "known"))
    has_y, has_n, has_c = ~np.isnan([y, n, c])
    begins, possible = data.id.diff().to_numpy() != 0, 1 - np.eye(3, k=-2)
    moves, first, probs = possible / possible.sum(axis=1, keepdims=True), np.ones(3) / 3, np.ones((3, 3)) / 3
    beta, sd, rate = np.array([9, 10, 12, 0.5]), np.ones(3), np.array([2.0, 4, 6])
    prior_precision = np.array([1.5, 1.5, 1.5, 0.3]) ** -2

    def dirichlet(counts):
        gammas = rng.gamma(counts)
        return gammas / gammas.sum(axis=-1, keepdims=True)

    for _ in range(sweeps):
        alpha = 1.0 * (np.isnan(known)[:, None] | (known[:, None] == np.arange(3)))
        alpha[has_y] *= np.exp(-0.5 * (((y - beta[3] * x)[has_y, None] - beta[:3]) / sd) ** 2) / sd
        alpha[has_n] *= rate ** n[has_n, None] * np.exp(-rate)
        alpha[has_c] *= probs.T[c[has_c].astype(int)]
        for t in range(len(y)):
            alpha[t] *= first if begins[t] else alpha[t - 1] @ moves
        path = np.zeros(len(y), int)
        for t in reversed(range(len(y))):
            running = (
                alpha[t] * (moves[:, path[t + 1]] if t + 1 < len(y) and not begins[t + 1] else 1)
            ).cumsum()
            path[t] = running.searchsorted(rng.random() * running[-1])
        member = np.eye(3)[path]
        moves = dirichlet(
            (MIXED_PRIORS["transitions"] + (member[:-1].T * ~begins[1:]) @ member[1:]) * possible
        )
        first = dirichlet(1 + member[begins].sum(axis=0))
        probs = dirichlet([2, 1, 0.5] + member.T @ (c[:, None] == np.arange(3)))
        rate = rng.gamma(3 + n[has_n] @ member[has_n]) / ([1, 0.7, 0.5] + has_n @ member)
        design, weights = np.column_stack([member, x])[has_y], sd[path[has_y]] ** -2
        covariance = np.linalg.inv(np.diag(prior_precision) + design.T * weights @ design)
        centre = covariance @ (prior_precision * [9, 10, 12, 0.2] + design.T * weights @ y[has_y])
        beta = centre + np.linalg.cholesky(covariance) @ rng.normal(size=4)
        sd = np.sqrt(
            (6 * 1.2**2 + (y[has_y] - design @ beta) ** 2 @ member[has_y]) / rng.chisquare(6 + has_y @ member)
        )
        named = {"transitions": moves, "initial": first, "y.mean": beta[:3], "y.mean:x": beta[[3, 3, 3]]}
        yield named | {"y.sd": sd, "n.rate": rate, "c.probs": probs, "member": member}


@pytest.fixture(scope="module")
def scalar_draws():
    draws = list(scalar_sampler(mixed_data(), 6000, np.random.default_rng(0)))[200:]
    return {key: np.array([draw[key] for draw in draws]) for key in draws[0]}


@pytest.mark.parametrize("exact", [False, True], ids=["float32 lanes", "float64 logs"])
def test_the_lanes_agree_in_distribution_with_a_scalar_sampler(scalar_draws, exact):
    problem = bind_for_estimation(MIXED._spec, mixed_data())
    posterior = ConjugatePosterior(problem, GivenPriors(problem.layout, MIXED_PRIORS))
    (starts,) = find_starts([posterior], [np.random.default_rng(0)], 16, False)
    run = _BatchRun(starts, 3000, 200, exact=exact, folded=False)
    draws = run.until(3000, threading.Event())
    assert list(run._doubted) == [False] * 16  # or those chains' draws would be of the exact path
    for key, ours in posterior.named(np.concatenate(draws)).items():
        varies = ours.std(axis=0) > 0
        ours, theirs = ours[:, varies], scalar_draws[key][:, varies]
        for share in 0.1, 0.5, 0.9:
            below = 1.0 * (theirs < np.quantile(ours, share, axis=0))
            error = np.sqrt(share * (1 - share) / effective_size(below[None]))
            assert (np.abs(below.mean(axis=0) - share) < 4.5 * error).all(), key


def test_state_probabilities_and_paths_agree_with_a_scalar_sampler(scalar_draws):
    data, expected = mixed_data(), scalar_draws["member"].mean(axis=0)
    posterior = MIXED.sample(data, priors=MIXED_PRIORS)
    (sample,) = sample_problems([posterior._sampled.problem], [0], priors=MIXED_PRIORS)
    paths = posterior.paths(400).to_numpy()
    assert np.abs(posterior.smoothed().to_numpy() - expected).max() < 0.06
    assert np.abs(sample.state_probabilities - expected).max() < 0.13
    assert np.abs(np.eye(3)[paths].mean(axis=1) - expected).max() < 0.1
    assert not ((paths[:-1] == 2) & (paths[1:] == 0))[data.id.diff()[1:] == 0].any()
    assert (paths[data.known.notna()] == data.known.dropna().to_numpy()[:, None]).all()


NORMAL_PRIORS = {"y.mean": {"mean": 5, "sd": 2}, "y.sd": {"df": 8, "scale": 1}}
CALIBRATED = {
    "Categorical": (sj.Categorical("y", levels=[0, 1, 2]), {"y.probs": 1.0}),
    "Poisson": (sj.Poisson("y"), {"y.rate": {"shape": 2, "rate": 0.4}}),
    "Normal": (sj.Normal("y"), NORMAL_PRIORS),
    "Normal with AR, a term and a shared sd": (
        sj.Normal("y", mean="x", ar=1, shared=["sd", "mean:x"]),
        NORMAL_PRIORS | {"y.ar": {"mean": 0.3, "sd": 0.2}, "y.mean:x": {"mean": 0, "sd": 1}},
    ),
}


def from_the_prior(family, priors, rng):
    truth = {"transitions": rng.dirichlet([1, 1], 2)}
    for key, prior in priors.items():
        size = 1 if key[2:] in family.shared else 2
        if key == "y.probs":
            value = rng.dirichlet([1, 1, 1], 2)
        elif key == "y.rate":
            value = rng.gamma(prior["shape"], 1 / prior["rate"], size)
        elif key == "y.sd":
            value = prior["scale"] * np.sqrt(prior["df"] / rng.chisquare(prior["df"], size))
        else:
            value = rng.normal(prior["mean"], prior["sd"], size)
        truth[key] = np.repeat(value, 2 // size, axis=0)
    return truth


def simulated(truth, rng, length=12, sequences=3):
    """Short sequences with missing values, so that the stationary start and the prior both matter."""
    moves, x = truth["transitions"], rng.normal(2, 1, (length, sequences))
    states, y = (
        1 * (rng.random(sequences) < naive.stationary(moves)[1]),
        np.full((length + 1, sequences), 5.0),
    )
    for t in range(length):
        if "y.probs" in truth:
            y[t + 1] = rng.multinomial(1, truth["y.probs"][states]).argmax(axis=1)
        elif "y.rate" in truth:
            y[t + 1] = rng.poisson(truth["y.rate"][states])
        else:
            y[t + 1] = rng.normal(truth["y.mean"][states], truth["y.sd"][states])
        if "y.ar" in truth:  # the first value is conditioned on, so it must say nothing of the parameters
            y[t + 1] = y[t + 1] + truth["y.ar"][states] * y[t] + truth["y.mean:x"][states] * x[t] if t else 5
        states = 1 * (rng.random(sequences) < moves[states, 1])
    y[length] = np.where(np.arange(sequences) == 0, np.nan, y[length])
    return {"y": y[1:].T.ravel(), "x": x.T.ravel(), "id": np.repeat(np.arange(sequences), length)}


def by_first_parameter(parameters, keys):
    """(draws, quantities), with the two states in the order of the first emission parameter."""
    count = len(parameters["transitions"])
    stays = parameters["transitions"].diagonal(axis1=1, axis2=2)
    table = np.concatenate(
        [*(parameters[key].reshape(count, 2, -1) for key in keys), stays[..., None]], axis=2
    )
    return np.where(table[:, :1, :1] > table[:, 1:, :1], table[:, ::-1], table).reshape(count, -1)


def calibration_p_values(name, replications, seed=0):
    """For each quantity, whether the truth's rank among the draws is uniform over data from the prior."""
    (family, priors), rng = CALIBRATED[name], np.random.default_rng(seed)
    spec, truths, problems = sj.Model(2, family, sequence="id")._spec, [], []
    while len(truths) < replications:
        data = simulated(truth := from_the_prior(family, priors, rng), rng)
        if np.nanstd(
            data["y"]
        ):  # a constant column is refused; a choice by the data alone leaves ranks uniform
            truths.append({key: value[None] for key, value in truth.items()})
            problems.append(bind_for_estimation(spec, data))
    samples = sample_problems(
        problems, rng.spawn(replications), draws=1980, burn_in=200, chains=1, priors=priors
    )
    thinned = [{key: values[0, ::20] for key, values in sample.draws.items()} for sample in samples]
    pairs = zip(thinned, truths, strict=True)
    ranks = np.array(
        [(by_first_parameter(d, priors) < by_first_parameter(t, priors)).sum(axis=0) for d, t in pairs]
    )
    return np.array([stats.chisquare(np.bincount(own // 10, minlength=10)).pvalue for own in ranks.T])


@pytest.mark.parametrize("name", CALIBRATED)
def test_simulation_based_calibration(name):
    p_values = calibration_p_values(name, 480)
    assert p_values.min() > 0.005 / len(p_values)
