"""The Hamiltonian and multilevel samplers draw from the posterior: against each other, Gibbs, and by calibration."""

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import sojourn as sj
from sojourn.estimation.mcmc.convergence import effective_size
from sojourn.estimation.mcmc.driver import Schedule
from sojourn.estimation.mcmc.general import sampling
from sojourn.estimation.mcmc.general.modes import Guess
from sojourn.kernels.multilevel.sites import STATIONARY, site_log_density
from sojourn.model.likelihood.estimable import bind_for_estimation


def general(model, data, draws, burn_in=300, chains=8, priors=None, seed=0):
    problem, rng = bind_for_estimation(model._spec, data), np.random.default_rng(seed)
    return sampling.sample_general(problem, rng, Schedule(draws, burn_in, chains), priors)


def largest_gap(ours, theirs):
    """Between the means and the mean deviations of two sets of draws, in Monte Carlo standard errors."""
    gaps = []
    for key, values in ours.items():
        pair, centre = (values, theirs[key]), np.median(theirs[key], axis=(0, 1))
        for a, b in pair, [np.abs(draws - centre) for draws in pair]:
            error = np.sqrt(sum(x.var(axis=(0, 1)) / effective_size(x) for x in (a, b)))
            gaps += list(np.ravel((a.mean(axis=(0, 1)) - b.mean(axis=(0, 1))) / error))
    return np.nanmax(np.abs(gaps))


def simulated(rng, moves, means, sds, rates, probs, length):
    """Each argument has a first axis of subjects. Every chain starts from its own stationary distribution."""
    rows = []
    for subject, matrix in enumerate(moves):
        state = int(rng.random() < matrix[0, 1] / (matrix[0, 1] + matrix[1, 0]))
        for _ in range(length):
            y = rng.normal(means[subject, state], sds[state]) if rng.random() > 0.1 else np.nan
            rows.append(
                (subject, y, rng.poisson(rates[subject, state]), rng.choice(3, p=probs[subject, state]))
            )
            state = int(rng.random() < matrix[state, 1])
    return pd.DataFrame(rows, columns=["id", "y", "n", "c"])


def short_subjects(count, length, spread):
    rng, each = np.random.default_rng(3), np.ones((count, 1, 1))
    means, rates = np.array([0, 4]) + rng.normal(0, spread, (count, 2)), np.array([2, 6]) * each[:, 0]
    probs = [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]] * each
    data = simulated(rng, [[0.9, 0.1], [0.3, 0.7]] * each, means, [1, 0.7], rates, probs, length)
    return data.assign(x=rng.normal(50, 3, len(data)), w=rng.normal(size=count)[data.id], site=data.id % 3)


@pytest.mark.parametrize(
    "priors", [None, {"transitions": 3, "y.mean": {"mean": 2, "sd": 1}, "y.mean:x": {"mean": 0, "sd": 0.02}}]
)
def test_hamiltonian_steps_agree_with_gibbs_on_a_conjugate_model(priors):
    """With four steps to a sequence, the priors and the stationary start both weigh."""
    columns = [sj.Normal("y", mean="x"), sj.Poisson("n"), sj.Categorical("c")]
    model, data = sj.Model(2, columns, sequence="id"), short_subjects(16, 4, 0)
    ours = general(model, data, 500, priors=priors).draws
    assert largest_gap(ours, model.sample(data, chains=16, priors=priors).draws) < 4
    assert (
        largest_gap(ours, model.sample(data, chains=16, priors=(priors or {}) | {"transitions": 2}).draws) > 6
    )


@pytest.mark.parametrize(("initial", "sd"), [("stationary", None), ("free", "(1 | site)")])
def test_multilevel_sweeps_agree_with_hamiltonian_steps(initial, sd, monkeypatch):
    columns = [
        sj.Normal("y", mean="w + (1 | id)", sd=sd),
        sj.Poisson("n", rate="(1 | id)"),
        sj.Categorical("c", probs="(1 | id)"),
    ]
    model = sj.Model(2, columns, sj.Transitions("w + (1 | id)"), initial, sequence="id")
    data = short_subjects(12, 10, 0.5)
    priors = {
        key: {"df": 8, "scale": 0.5}
        for key in bind_for_estimation(model._spec, data).layout.random.variance_components
    }
    swept = general(model, data, 1000, priors=priors)
    monkeypatch.setattr(sampling, "has_tables", lambda joint: False)
    stepped = general(model, data, 200, 150, priors=priors)
    assert (swept.sampler, stepped.sampler) == ("Multilevel Gibbs", "Hamiltonian")
    assert largest_gap(swept.draws, stepped.draws) < 4.5


def test_the_stationary_site_scores_moves_and_the_first_state():
    rng = np.random.default_rng(0)
    logits, counts = rng.normal(0, 2, (5, 5)), rng.integers(0, 4, 30).astype(float)
    logits[4, 0], counts[20] = -np.inf, 0
    matrix = special.softmax(logits, axis=1)
    logs = np.log(np.append(matrix, np.linalg.matrix_power(matrix, 2**20)[0]) + (counts == 0))
    arrays = np.append(logits, np.zeros(5)), np.zeros(30), counts, np.zeros((6, 5))
    log_density = numba.njit(lambda size, a, b, c, d: site_log_density(size, STATIONARY, 0, 30, a, b, c, d))(
        (0,) * 5, *arrays
    )
    assert log_density == pytest.approx(counts @ logs)


PRIORS = {
    "transitions": [[4, 2], [2, 4]],
    "y.mean": {"mean": [0, 4], "sd": 0.5},
    "y.sd": {"df": 6, "scale": 1},
    "n.rate": {"shape": 4, "rate": [2, 0.5]},
}
LEVELS = ("transitions", "y.mean", "n.rate", "c.probs")
CALIBRATED = {
    "non-conjugate": (
        sj.Model(
            2,
            [sj.Normal("y"), sj.Poisson("n", rate="w"), sj.Ordinal("c", levels=[0, 1, 2])],
            sj.Transitions("w"),
            sequence="id",
        ),
        PRIORS | {"transitions:w": {"mean": 0, "sd": 0.7}, "n.rate:w": {"mean": 0, "sd": 0.3}},
    ),
    "multilevel": (
        sj.Model(
            2,
            [
                sj.Normal("y", mean="(1 | id)"),
                sj.Poisson("n", rate="w + (1 | id)"),
                sj.Categorical("c", levels=[0, 1, 2], probs="(1 | id)"),
            ],
            sj.Transitions("(1 | id)"),
            sequence="id",
        ),
        PRIORS
        | {"n.rate:w": {"mean": 0, "sd": 0.3}}
        | {f"{key}:sd(id)": {"df": 10, "scale": 0.5} for key in LEVELS},
    ),
}


def from_the_prior(priors, rng, subjects=8):
    """Parameters and their data, by the definition of the model and without the library."""
    off_diagonal, w = 1 - np.eye(2), rng.normal(size=subjects)
    truth = {
        "transitions": np.array([rng.dirichlet(row) for row in priors["transitions"]]),
        "y.mean": rng.normal([0, 4], 0.5),
        "y.sd": np.sqrt(6 / rng.chisquare(6, 2)),
        "n.rate": rng.gamma(4, [0.5, 2]),
        "c.probs": rng.dirichlet(np.ones(3), 2),
    }
    own = {}
    for key in LEVELS:
        shape, live = truth[key].shape, off_diagonal if key == "transitions" else 1
        own[key] = (truth[key] if key == "y.mean" else np.log(truth[key])) + np.zeros((subjects, *shape))
        if f"{key}:w" in priors:
            truth[f"{key}:w"] = rng.normal(0, priors[f"{key}:w"]["sd"], shape) * live
            own[key] += np.multiply.outer(w, truth[f"{key}:w"])
        if f"{key}:sd(id)" in priors:
            truth[f"{key}:sd(id)"] = 0.5 * np.abs(rng.standard_t(10, shape)) * live
            own[key] += truth[f"{key}:sd(id)"] * rng.normal(size=own[key].shape)
    moves, probs = (special.softmax(own[key], axis=-1) for key in ("transitions", "c.probs"))
    data = simulated(rng, moves, own["y.mean"], truth["y.sd"], np.exp(own["n.rate"]), probs, 8)
    return truth, data.assign(w=w[data.id])


def calibration_ranks(name, replications, seed=0, draws=100, burn_in=50, chains=4):
    """(replications, quantities): the share of draws below the truth, which is uniform if the sampler is right."""
    (model, priors), rng, ranks = CALIBRATED[name], np.random.default_rng(seed), []
    for number in range(replications):
        truth, data = from_the_prior(priors, rng)
        found = general(model, data, draws, burn_in, chains, priors, number).draws
        below = [(found[key] < value).sum(axis=(0, 1))[value != 0] for key, value in truth.items()]
        ranks.append((np.concatenate(below) + rng.random()) / (chains * draws + 1))
    return np.array(ranks)


def centre_of_the_prior(problem, *_):
    """A start that spares the search."""
    flat = np.zeros(problem.layout.size)
    flat[problem.layout.blocks["y.mean"].index[1]] = 4
    return [Guess(flat, {})]


@pytest.mark.parametrize(
    ("name", "replications", "draws"), [("non-conjugate", 60, 50), ("multilevel", 30, 150)]
)
def test_simulation_based_calibration(name, replications, draws, monkeypatch):
    monkeypatch.setattr(sampling, "guesses", centre_of_the_prior)
    ranks = calibration_ranks(name, replications, draws=draws)
    assert stats.kstest(ranks, "uniform").pvalue.min() > 0.005 / ranks.shape[1]
    assert (np.abs(ranks - 0.5) < 0.25).mean() == pytest.approx(0.5, abs=0.07)
    assert (np.abs(ranks - 0.5) < 0.475).mean() == pytest.approx(0.95, abs=0.035)
