"""A chain that is folded into all lanes draws from the same posterior as one that is not."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.estimation.mcmc.conjugate.batch import Batch
from sojourn.estimation.mcmc.conjugate.pilot_runs import launch
from sojourn.estimation.mcmc.conjugate.posterior import ConjugatePosterior
from sojourn.estimation.mcmc.convergence import effective_size
from sojourn.estimation.mcmc.priors.given import GivenPriors
from sojourn.model.likelihood.estimable import bind_for_estimation
from tests.estimation.mcmc.test_gibbs_exactness import MIXED, run_chains

VALUES = {
    "transitions": np.array([[0.9, 0.04, 0.06], [0.15, 0.8, 0.05], [0, 0.1, 0.9]]),
    "initial": np.array([0.7, 0.1, 0.2]),
    "y.mean": np.array([9, 9.5, 10]),
    "y.mean:x": np.full(3, 0.5),
    "y.sd": np.array([1, 1.2, 0.9]),
    "n.rate": np.array([2, 2.5, 3]),
    "c.probs": np.array([[0.5, 0.3, 0.2], [0.3, 0.4, 0.3], [0.2, 0.3, 0.5]]),
}
# The lanes hold 160 steps each. Sequences end within them, at their ends, and a step either side of those.
ENDS = [1, 160, 319, 481, 482, 1000, 1024, 2100]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = MIXED.given(VALUES).simulate(ENDS[-1], covariates={"x": rng.normal(size=ENDS[-1])}, seed=0)
    frame = (
        frame[["y", "n", "c"]]
        .astype(float)
        .mask(rng.random((len(frame), 3)) < 0.2)
        .assign(x=frame.x, known=frame.state.where(rng.random(len(frame)) < 0.05))
    )
    return frame.assign(id=np.searchsorted(ENDS, frame.index, side="right"))


def chains_at_the_truth(data, priors, count):
    problem = bind_for_estimation(MIXED._spec, data)
    posterior = ConjugatePosterior(problem, GivenPriors(problem.layout, priors))
    table = posterior.table(problem.to_internal(problem.layout.tensors(VALUES)))
    return launch(posterior, np.array([table] * count), np.random.default_rng(0))


def unfolded_path(batch, steps):
    """(steps, states), true where the path is."""
    by_lane = np.ascontiguousarray(batch._work.path.transpose(1, 2, 0))
    return np.unpackbits(by_lane.view(np.uint8), bitorder="little").reshape(3, -1).T[:steps] > 0


def pinned():
    """Priors that hold all parameters at their values."""
    priors = {key: 1e9 * VALUES[key] + 1 for key in ("transitions", "initial", "c.probs")}
    priors |= {key: {"mean": VALUES[key], "sd": 1e-5} for key in ("y.mean", "y.mean:x")}
    return priors | {
        "y.sd": {"df": 1e9, "scale": VALUES["y.sd"]},
        "n.rate": {"shape": 1e9 * VALUES["n.rate"], "rate": 1e9},
    }


@pytest.mark.parametrize(("span", "exact"), [(2048, False), (96, False), (128, True)])
def test_every_step_is_in_each_state_as_often_as_smoothing_says(data, span, exact, monkeypatch):
    monkeypatch.setattr("sojourn.estimation.mcmc.conjugate.batch._SPAN", span)
    batch, paths = Batch(chains_at_the_truth(data, pinned(), 1), exact, folded=True), []
    for sweep in range(-5, 4000):
        batch.run(range(sweep, sweep + 1))
        paths.append(unfolded_path(batch, len(data)))
    paths = np.array(paths[5:])
    smoothed = MIXED.given(VALUES).smoothed(data, known_states=True)
    assert np.abs(paths.mean(axis=0) - smoothed.to_numpy()).max() < 0.05
    assert not (paths[:, :-1, 2] & paths[:, 1:, 0])[:, data.id.diff()[1:] == 0].any()


def test_tallies_count_the_whole_path_and_none_of_the_padding(data):
    batch = Batch(chains_at_the_truth(data, None, 1), folded=True)
    batch.run(range(4))
    member, begins = 1.0 * unfolded_path(batch, len(data)), data.id.diff().to_numpy() != 0
    moves = (member[1:].T * ~begins[1:]) @ member[:-1]
    others = [begins, *(data.c == level for level in range(3)), 0 * begins, 0 * begins, data.y.notna() / 2]
    expected = np.vstack([moves, np.array([*others, data.n.fillna(0), 0 * begins], float) @ member])
    np.testing.assert_array_equal(batch._work.tallies[0], np.repeat(expected[..., None], 16, axis=-1))
    assert not np.ptp(batch._chains.parameters, axis=-1).any()


def test_folded_chains_agree_in_distribution_with_whole_ones(data):
    chains = chains_at_the_truth(data, None, 16)
    whole, folded = (
        chains[0].posterior.named(np.array(sampler.draws))
        for sampler in (run_chains(chains, 2000, 100), run_chains(chains[:4], 8000, 100, folded=True))
    )
    for key in whole:
        varies = whole[key].std(axis=(0, 1)) > 0
        ours, theirs = folded[key][:, :, varies], whole[key][:, :, varies]
        assert (effective_size(ours) > 0.5 * effective_size(theirs)).all(), key
        for share in 0.1, 0.5, 0.9:
            below = 1.0 * (ours < np.quantile(theirs, share, axis=(0, 1)))
            error = np.sqrt(2 * share * (1 - share) / effective_size(below))
            assert (np.abs(below.mean(axis=(0, 1)) - share) < 4.5 * error).all(), key


def test_a_change_point_crosses_the_lanes_of_a_chain_that_cannot_go_back():
    model = sj.Model(2, sj.Normal("y"), sj.Transitions(forbid=[(1, 0)]), initial=[1, 0])
    y = np.random.default_rng(0).normal(size=4096) + 0.3 * (np.arange(4096) >= 2560)
    posterior = model.sample(pd.DataFrame({"y": y}), draws=500, burn_in=200)
    np.testing.assert_allclose(posterior.parameters["y.mean"], [y[:2560].mean(), y[2560:].mean()], atol=0.01)
    assert posterior.parameters["transitions"][0, 1] == pytest.approx(2 / 2560, rel=0.15)


def test_folded_draws_do_not_depend_on_the_number_of_threads(data, monkeypatch):
    draws = []
    for threads in "1", "3":
        monkeypatch.setenv("SOJOURN_THREADS", threads)
        draws.append(run_chains(chains_at_the_truth(data, None, 4), 9, 2, folded=True).draws)
    np.testing.assert_array_equal(*draws)
