"""Each kernel against path enumeration or a plain recursion in logs."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import sojourn as sj
from sojourn.inference.states.averaging import sample_path
from sojourn.kernels.densities.scaling import LOG_FLOOR, exponentiate
from sojourn.model.likelihood.e_step import EStep
from sojourn.model.recursions import forward_backward as passes
from tests import naive


def random_model(states, varying, rng, **options):
    """An HMM, and a function that gives the naive recursions their arguments for one sequence."""
    values = {
        "initial": rng.dirichlet(np.ones(states)),
        "transitions": rng.dirichlet(np.ones(states), states),
        "y.mean": rng.normal(0, 2, states),
        "y.sd": rng.uniform(0.5, 2, states),
    }
    slopes = rng.normal(size=(states, states)) * (1 - np.eye(states)) * varying
    model = sj.Model(states, sj.Normal("y"), sj.Transitions("x" if varying else None), "free", **options)

    def arguments(part):
        matrices = softmax(np.log(values["transitions"]) + part.x.to_numpy()[:, None, None] * slopes, axis=2)
        log_density = stats.norm.logpdf(part.y.to_numpy()[:, None], values["y.mean"], values["y.sd"])
        return values["initial"], matrices, np.nan_to_num(log_density)

    return model.given(values | ({"transitions:x": slopes} if varying else {})), arguments


def random_data(lengths, rng):
    count = sum(lengths)
    y = np.where(rng.random(count) < 0.2, np.nan, rng.normal(0, 2, count))
    return pd.DataFrame({"id": np.repeat(range(len(lengths)), lengths), "x": rng.normal(size=count), "y": y})


@pytest.mark.parametrize("varying", [False, True])
@pytest.mark.parametrize("states", [1, 2, 3, 5, 9])
def test_recursions_equal_path_enumeration(states, varying):
    rng = np.random.default_rng(states)
    hmm, arguments = random_model(states, varying, rng, sequence="id")
    data = random_data([5, 1, 4, 2], rng)
    parts = [arguments(part) for _, part in data.groupby("id")]
    assert hmm.score(data) == pytest.approx(
        sum(logsumexp(naive.enumerate_paths(*p)[1]) for p in parts), 1e-12
    )
    for ours, theirs in [
        (hmm.filtered, naive.filtered),
        (hmm.smoothed, naive.smoothed),
        (hmm.decode, naive.viterbi),
    ]:
        np.testing.assert_allclose(ours(data), np.concatenate([theirs(*part) for part in parts]), atol=1e-12)
    moves = EStep(hmm._model.bind(data), hmm._model.tensors).moves
    np.testing.assert_allclose(moves, sum(naive.expected_moves(*part) for part in parts), atol=1e-12)


@pytest.mark.parametrize("varying", [False, True])
def test_simulated_paths_have_their_enumerated_probabilities(varying):
    rng = np.random.default_rng(0)
    hmm, arguments = random_model(3, varying, rng, sequence="id")
    steps = pd.DataFrame({"x": [0.5, -1.0, 2.0], "y": np.nan})
    paths = hmm.simulate(3, 20_000, steps if varying else None, seed=0).state.to_numpy().reshape(-1, 3)
    expected = 20_000 * np.exp(naive.enumerate_paths(*arguments(steps))[1])
    assert stats.chisquare(np.bincount(paths @ [9, 3, 1], minlength=27), expected).pvalue > 0.001


def test_exponential_is_accurate_over_its_range():
    logs = np.linspace(LOG_FLOOR, 0, 10_001)[None]
    values = logs.copy()
    exponentiate(values, np.zeros(logs.shape[1]))
    np.testing.assert_allclose(values, np.exp(logs), rtol=1e-15)


@pytest.mark.parametrize("gap", [False, True], ids=["forgets", "does not forget"])
def test_pieces_on_threads_equal_hmmlearn_and_one_thread(gap, monkeypatch):
    from hmmlearn.hmm import GaussianHMM

    values = {"transitions": [[0.999, 0.001], [0.002, 0.998]], "y.mean": [0, 0.05 if gap else 1], "y.sd": 1}
    hmm = sj.Model(2, sj.Normal("y"), initial="uniform").given(values)
    y, lengths = hmm.simulate(140_000, seed=0).y.to_numpy()[:, None], [70_100, 3, 69_897]
    data = np.split(y, np.cumsum(lengths)[:-1])
    peer = GaussianHMM(2, implementation="scaling")
    peer.startprob_, peer.transmat_ = np.full(2, 0.5), np.array(values["transitions"])
    peer.means_, peer.covars_ = np.array(values["y.mean"])[:, None], np.ones((2, 1))
    results = []
    for threads in "13":
        monkeypatch.setenv("SOJOURN_THREADS", threads)
        evaluation = EStep(hmm._model.bind(data), hmm._model.tensors)
        results.append((hmm.score(data), hmm.smoothed(data).to_numpy(), hmm.decode(data), evaluation.moves))
    for one, several in zip(*results, strict=True):
        np.testing.assert_array_equal(one, several)
    score, smoothed, path, moves = results[0]
    assert score == pytest.approx(peer.score(y, lengths), abs=1e-6)
    np.testing.assert_allclose(smoothed, peer.predict_proba(y, lengths), atol=1e-10)
    np.testing.assert_array_equal(path, peer.predict(y, lengths))
    np.testing.assert_allclose(moves.sum(axis=1), np.delete(smoothed, np.cumsum(lengths) - 1, 0).sum(axis=0))


def test_rounding_does_not_send_a_long_sequence_back_to_one_thread(monkeypatch):
    values = {"transitions": [[0.95, 0.05], [0.05, 0.95]], "y.mean": [0, 2], "y.sd": 1}
    hmm = sj.Model(2, sj.Normal("y")).given(values)
    attempts, run = [], passes._ScaledPass.run
    monkeypatch.setattr(passes._ScaledPass, "run", lambda *both: attempts.append(1) or run(*both))
    smoothed = hmm.smoothed(hmm.simulate(6_000_000, seed=0))
    assert len(attempts) == 1
    np.testing.assert_allclose(smoothed.to_numpy().sum(axis=1), 1, atol=1e-11)


@pytest.mark.parametrize("family", [sj.Normal("a"), sj.MultivariateNormal(["a", "b"], name="a")], ids=repr)
def test_an_em_step_that_threads_share_gives_the_weighted_means(family):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        rng.normal(size=(150_001, 2)) + 3 * (np.arange(150_001) // 50 % 2)[:, None], None, ["a", "b"]
    )
    model = sj.Model(2, family, initial="uniform")
    start = model.fit(data[:500], starts=1).hmm
    weights = start.smoothed(data).to_numpy()
    fit = model.fit(data, start=start, method="em", max_iterations=1)
    means = fit.parameters["a.mean"].reshape(2, -1)[:, 0]
    np.testing.assert_allclose(means, data.a.to_numpy() @ weights / weights.sum(axis=0), atol=1e-10)


def test_a_state_too_unlikely_for_a_float_can_come_back():
    """One outlier all but proves an absorbing state, and the thousand values after it disprove that."""
    values = {"transitions": [[0.99, 0.01], [0, 1]], "y.mean": [0, 3], "y.sd": 1}
    hmm = sj.Model(2, sj.Normal("y"), sj.Transitions(forbid=[(1, 0)]), [1, 0]).given(values)
    y = np.r_[np.zeros(5), 1000, np.zeros(1000)]
    arguments = ([1, 0], [np.array(values["transitions"])] * len(y), stats.norm.logpdf(y[:, None], [0, 3]))
    assert hmm.score(y) == pytest.approx(naive.log_likelihood(*arguments), abs=1e-7)
    assert hmm.filtered(y)[1][5] == 1
    assert hmm.smoothed(y)[0][5] == pytest.approx(1)


@pytest.mark.parametrize("stay", [None, "cyclic(t, period=6, df=2)"])
def test_a_long_gap_equals_its_missing_steps(stay):
    values = {"transitions": [[0.99995, 0.00005], [0.0001, 0.9999]], "y.mean": [0, 3], "y.sd": 1}
    values |= {f"transitions.stay:{stay}": [[1, -1], [0.5, 2]]} if stay else {}
    timed, plain = (
        sj.Model(2, sj.Normal("y"), sj.Transitions(stay=stay), time=time).given(values)
        for time in ("t", None)
    )
    data = pd.DataFrame({"t": np.r_[0:30, 20_003:20_033], "y": np.repeat([0.0, 3.0], 30)})
    whole = data.set_index("t").reindex(range(20_033)).reset_index()
    assert len(timed._model.bind(data).steps) < 1000
    assert timed.score(data) == pytest.approx(plain.score(whole), abs=1e-8)
    np.testing.assert_allclose(timed.smoothed(data), plain.smoothed(whole).iloc[data.t], atol=1e-10)
    np.testing.assert_array_equal(timed.decode(data), plain.decode(whole).iloc[data.t])


def test_impossible_data_score_minus_infinity_and_are_named():
    hmm = sj.Model(2, sj.Poisson("n")).given({"transitions": [[0.5, 0.5]] * 2, "n.rate": [0, 0]})
    assert hmm.score([0, 0, 3, 0]) == -np.inf
    for query in (hmm.decode, hmm.smoothed, hmm.filtered, hmm.residuals):
        with pytest.raises(sj.SojournError, match="row 2 has probability 0"):
            query([0, 0, 3, 0])


@pytest.mark.parametrize("initial", ["free", "stationary"])
@pytest.mark.parametrize("offset", [0, 20_000])  # counts beyond any small table
def test_joint_discrete_responses_equal_path_enumeration(initial, offset):
    rng = np.random.default_rng(1)
    matrix, probs, rates = (
        rng.dirichlet(np.ones(3), 3),
        rng.dirichlet(np.ones(4), 3),
        offset + np.array([1, 4, 9]),
    )
    first = naive.stationary(matrix) if initial == "stationary" else rng.dirichlet(np.ones(3))
    model = sj.Model(3, [sj.Categorical("c", range(4)), sj.Poisson("n")], initial=initial, sequence="id")
    hmm = model.given({"transitions": matrix, "initial": first, "c.probs": probs, "n.rate": rates})
    data = hmm.simulate(5, 6, seed=0).astype(float)
    data[["c", "n"]] = data[["c", "n"]].mask(rng.random((30, 2)) < 0.3)
    parts = []
    for _, part in data.groupby("id"):
        of_labels = np.where(part.c.notna(), np.log(probs[:, part.c.fillna(0).astype(int)]), 0).T
        of_counts = np.nan_to_num(stats.poisson.logpmf(part.n.to_numpy()[:, None], rates))
        parts.append((first, np.tile(matrix, (5, 1, 1)), of_labels + of_counts))
    assert hmm._model.bind(data).joint_cases is not None
    assert hmm.score(data) == pytest.approx(sum(naive.log_likelihood(*part) for part in parts), 1e-10)
    for ours, theirs in [(hmm.smoothed, naive.smoothed), (hmm.decode, naive.viterbi)]:
        np.testing.assert_allclose(ours(data), np.concatenate([theirs(*part) for part in parts]), atol=1e-9)


@pytest.mark.parametrize("family", ["Normal", "Poisson"])
def test_states_that_do_not_fill_their_lanes_equal_path_enumeration(family):
    rng, states = np.random.default_rng(2), 17
    first, matrix = rng.dirichlet(np.ones(states)), rng.dirichlet(np.ones(states), states)
    levels, y = np.arange(1.0, states + 1), np.array([17, 3, 9])
    own = {"y.mean": levels, "y.sd": 3} if family == "Normal" else {"y.rate": levels}
    hmm = sj.Model(states, getattr(sj, family)("y"), initial="free").given(
        {"transitions": matrix, "initial": first} | own
    )
    peer = stats.norm(levels, 3).logpdf if family == "Normal" else stats.poisson(levels).logpmf
    part = (first, np.tile(matrix, (3, 1, 1)), peer(y[:, None]))
    np.testing.assert_allclose(hmm.smoothed(y), naive.smoothed(*part), atol=1e-12)
    np.testing.assert_array_equal(hmm.decode(y), naive.viterbi(*part))
    moves = EStep(hmm._model.bind(y), hmm._model.tensors).moves
    np.testing.assert_allclose(moves, naive.expected_moves(*part), atol=1e-12)


def test_tied_paths_take_the_first_state():
    values = {"transitions": np.full((3, 3), 1 / 3), "y.mean": [0, 5, 5], "y.sd": 1}
    assert sj.Model(3, sj.Normal("y"), initial="uniform").given(values).decode([5, 0, 5]).tolist() == [
        1,
        0,
        1,
    ]


@pytest.mark.parametrize("outlier", [3, 300], ids=["scaled", "in logs"])
def test_sampled_paths_are_as_often_in_a_state_as_smoothing_says(outlier):
    values = {"transitions": [[0.9, 0.1], [0, 1]], "y.mean": [0, 3], "y.sd": 1}
    hmm = sj.Model(2, sj.Normal("y"), sj.Transitions(forbid=[(1, 0)]), [1, 0]).given(values)
    y = np.r_[0, outlier, np.zeros(outlier), np.full(6, 1.5)]
    problem, rng = hmm._model.bind(y), np.random.default_rng(0)
    assert problem.run_pass(hmm._model.tensors, passes.FILTERED).needed_logs == (outlier > 3)
    paths = [sample_path(problem, hmm._model, rng) for _ in range(2000)]
    np.testing.assert_allclose(np.mean(paths, axis=0), hmm.smoothed(y)[1], atol=0.04)
    assert np.mean(paths, axis=0)[1] < 0.1
