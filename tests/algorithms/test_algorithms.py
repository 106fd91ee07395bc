"""The algorithms on arrays against path enumeration. All have three states, as each number of states compiles anew."""

import doctest
import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import sojourn as sj
from sojourn import algorithms
from sojourn.algorithms import forward, forward_backward, sample_paths, viterbi
from tests import naive

ALL = (forward, forward_backward, viterbi, sample_paths)
ONE_WAY = np.array([[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]])


def random_arrays(steps, seed=0):
    rng = np.random.default_rng(seed)
    return rng.dirichlet([1] * 3), rng.dirichlet([1] * 3, 3), rng.normal(0, 2, (steps, 3))


@pytest.mark.parametrize("in_logs", [False, True])
@pytest.mark.parametrize("kind", ["one", "by move", "by step"])
def test_many_sequences_equal_path_enumeration(kind, in_logs):
    rng, lengths = np.random.default_rng(1), [1, 5, 1, 4, 2]
    initial, series = rng.dirichlet([1] * 3, 5), rng.normal(0, 2, (13, 3))
    series[3], series[4, 1] = 0, -np.inf
    if in_logs:
        initial[1], series[1] = [1e-200, 0.5, 0.5], [0, -470, -460]
    matrices = rng.dirichlet([1] * 3, (1 if kind == "one" else 13, 3)) * np.ones((13, 1, 1))
    starts = np.cumsum(lengths) - lengths
    given = {"one": matrices[0], "by move": np.delete(matrices, starts, axis=0), "by step": matrices}[kind]
    parts = list(zip(initial, np.split(matrices, starts[1:]), np.split(series, starts[1:]), strict=True))
    arguments = initial, given, series, lengths
    (totals, filtered), (again, smoothed, counts) = forward(*arguments), forward_backward(*arguments)
    np.testing.assert_allclose(
        [totals, again], [[logsumexp(naive.enumerate_paths(*p)[1]) for p in parts]] * 2
    )
    for ours, theirs in [
        (filtered, naive.filtered),
        (smoothed, naive.smoothed),
        (viterbi(*arguments), naive.viterbi),
    ]:
        np.testing.assert_allclose(ours, np.concatenate([theirs(*part) for part in parts]), atol=1e-12)
    assert counts.shape == given.shape
    moves = sum(naive.expected_moves(*part) for part in parts)
    np.testing.assert_allclose(counts.reshape(-1, 3, 3).sum(axis=0), moves, atol=1e-12)
    if kind != "one":
        arrivals = counts.sum(axis=1) if kind == "by move" else np.delete(counts.sum(axis=1), starts, axis=0)
        np.testing.assert_allclose(arrivals, np.delete(smoothed, starts, axis=0), atol=1e-12)


@pytest.mark.parametrize("first", [0.2, 1e-200], ids=["scaled", "in logs"])
def test_sampled_paths_have_their_enumerated_probabilities(first):
    rng = np.random.default_rng(2)
    initial, matrices, series = (
        [first, 0.5 - first, 0.5],
        rng.dirichlet([5] * 3, (3, 3)),
        rng.normal(0, 0.5, (3, 3)),
    )
    series[0, 0] -= np.log(first)
    paths = sample_paths(initial, matrices[1:], series, count=20_000, seed=0)
    expected = 20_000 * softmax(naive.enumerate_paths(initial, matrices, series)[1])
    assert stats.chisquare(np.bincount(paths @ [9, 3, 1], minlength=27), expected).pvalue > 0.001
    np.testing.assert_array_equal(paths[:5], sample_paths(initial, matrices[1:], series, count=5, seed=0))


@pytest.mark.parametrize("lengths", [None, [682, 1, 681, 1000, 636]], ids=["one", "several"])
def test_a_series_of_several_blocks_equals_hmmlearn(lengths):
    from hmmlearn.hmm import GaussianHMM

    initial, matrix, series = random_arrays(3000)
    peer, y = GaussianHMM(3), series[:, :1]
    peer.startprob_, peer.transmat_, peer.means_, peer.covars_ = (
        initial,
        matrix,
        np.c_[[-2, 0, 2]],
        np.ones((3, 1)),
    )
    arguments = initial, matrix, stats.norm.logpdf(y, [-2, 0, 2]), lengths
    result = forward_backward(*arguments)
    assert np.sum(result.log_likelihood) == pytest.approx(peer.score(y, lengths), 1e-12)
    np.testing.assert_allclose(result.smoothed, peer.predict_proba(y, lengths), atol=1e-10)
    np.testing.assert_array_equal(viterbi(*arguments), peer.predict(y, lengths))


@pytest.mark.parametrize("steps", [1, 4])
def test_an_axis_of_sequences_equals_one_call_for_each(steps):
    rng = np.random.default_rng(3)
    initial, series = rng.dirichlet([1] * 3), rng.normal(size=(2, steps, 3))
    matrices = rng.dirichlet([1] * 3, (2, steps - 1, 3))
    each = [forward_backward(initial, *pair) for pair in zip(matrices, series, strict=True)]
    for whole, parts in zip(
        forward_backward(initial, matrices, series), zip(*each, strict=True), strict=True
    ):
        np.testing.assert_array_equal(whole, parts)
    np.testing.assert_array_equal(
        viterbi(initial, matrices, series)[1], viterbi(initial, matrices[1], series[1])
    )
    assert sample_paths(initial, matrices, series, count=7).shape == (7, 2, steps)


def test_a_lone_step_needs_no_move_even_in_logs():
    total, smoothed, counts = forward_backward([1, 0, 0], np.zeros((0, 3, 3)), [[-500, 0, 0]])
    assert (total, smoothed.tolist(), counts.shape) == (-500, [[1, 0, 0]], (0, 3, 3))


def read_only(values):
    return np.broadcast_to(values, values.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.float32,
        np.asfortranarray,
        read_only,
        lambda x: x.repeat(2, -1)[..., ::2],
        pd.DataFrame,
    ],
)
def test_any_form_of_array_serves_and_is_left_alone(form):
    arrays = random_arrays(6)
    given = [x if form is pd.DataFrame and x.ndim == 1 else form(x) for x in arrays]
    for ours, theirs in zip(forward_backward(*given), forward_backward(*random_arrays(6)), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-6)
    np.testing.assert_array_equal(viterbi(*given), viterbi(*random_arrays(6)))
    np.testing.assert_array_equal(np.vstack(arrays), np.vstack(random_arrays(6)))


def test_a_state_too_unlikely_for_a_float_can_come_back():
    series = stats.norm.logpdf(np.r_[np.zeros(5), 400, np.zeros(600)][:, None], [0, 3, 3.5])
    result = forward_backward([1, 0, 0], ONE_WAY, series)
    assert result.log_likelihood == pytest.approx(
        naive.log_likelihood([1, 0, 0], [ONE_WAY] * 606, series), 1e-12
    )
    assert result.smoothed[5, 0] == pytest.approx(1) and not viterbi([1, 0, 0], ONE_WAY, series).any()


def test_viterbi_weighs_a_probability_below_the_normal_floats():
    for log_likelihood, state in [(-730, 1), (-740, 0)]:  # log(1e-320) is -736.8
        assert viterbi([1e-320, 1, 0], ONE_WAY, [[0, log_likelihood, 0]]) == [state]


@pytest.mark.parametrize("row", [[-np.inf] * 3, [-np.inf, -np.inf, 0]])
def test_impossible_data_cost_only_their_sequence_or_are_named(row):
    series = np.zeros((6, 3))
    series[1] = row
    totals, filtered = forward([1, 0, 0], ONE_WAY, series, [3, 3])
    assert totals.tolist() == [-np.inf, pytest.approx(0)]
    assert np.isnan(filtered).all(axis=1).tolist() == [False, True, True, False, False, False]
    for function, matrices in itertools.product(ALL[1:], [ONE_WAY, [ONE_WAY] * 4]):
        with pytest.raises(sj.SojournError, match=r"probability 0: log_likelihoods\[1\]"):
            function([1, 0, 0], matrices, series, [3, 3])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"log_likelihoods": [[0, 0, 0], [0, np.nan, 0]]}, r"log_likelihoods\[1, 1\] is nan"),
        ({"log_likelihoods": [[0, 0, np.inf]]}, r"log_likelihoods\[0, 2\] is inf"),
        ({"log_likelihoods": np.ma.masked_equal([[0, 1, 0]], 1)}, "is nan"),
        ({"log_likelihoods": np.zeros((3, 5))}, "with the states last"),
        ({"log_likelihoods": np.zeros((0, 3))}, r"not \(0, 3\)"),
        ({"log_likelihoods": np.zeros((4, 3), complex)}, "real numbers"),
        ({"log_likelihoods": [np.zeros((4, 3)), np.zeros((2, 3))]}, "concatenate"),
        ({"log_likelihoods": np.zeros((2, 2, 3)), "lengths": [2, 2]}, "leave lengths= out"),
        ({"log_likelihoods": np.zeros((2, 65)), "initial": np.ones(65) / 65}, "the limit is 64"),
        ({"initial": np.log([0.2, 0.3, 0.5])}, "initial holds -1.6.*not their logs"),
        ({"initial": [np.nan, 0.5, 0.5]}, "initial holds nan"),
        ({"transitions": ONE_WAY.T}, r"transitions\[0\] sums to 0.9,"),
        ({"transitions": [ONE_WAY, ONE_WAY, 2 * ONE_WAY]}, r"transitions\[2, 0\] sums to 2,"),
        ({"transitions": [ONE_WAY] * 2}, r"\(3, 3\) or \(3, 3, 3\) or \(4, 3, 3\), not \(2, 3, 3\)"),
        ({"lengths": [2, 3]}, "add up to 5"),
        ({"lengths": np.array([5, -1])}, "at least 1, not -1"),
        ({"lengths": [2.5, 1.5]}, "whole number"),
    ],
)
def test_bad_arguments_are_named(change, message):
    sound = {"initial": [0.2, 0.3, 0.5], "transitions": ONE_WAY, "log_likelihoods": np.zeros((4, 3))}
    for function in ALL:
        with pytest.raises(sj.SojournError, match=message):
            function(**sound | change)


def test_the_examples_run():
    text = "\n".join(item.__doc__ for item in (algorithms, *ALL))
    test = doctest.DocTestParser().get_doctest(text, {}, "algorithms", None, None)
    assert not doctest.DocTestRunner().run(test).failed
