"""The short way to the densities of short, complete data gives what binding gives, and keeps its checks."""

import pickle

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from benchmarks.examples import FAMILIES, example
from sojourn.inference.states import decoding
from sojourn.model.likelihood.plain import PlainProblem
from sojourn.model.recursions.forward_backward import FILTERED, SMOOTHED

CHAIN = {"transitions": [[0.9, 0.1], [0.2, 0.8]]}
OTHERS = {
    "diagonal": (
        sj.MultivariateNormal(["a", "b"], "diagonal", name="y"),
        {"y.mean": [[0, 1], [2, 0]], "y.cov": 2},
    ),
    "two": (
        [sj.Poisson("n", zero_inflated=True), sj.Normal("y", censored_below=0)],
        {"n.rate": [1, 5], "n.zero": 0.2, "y.mean": [0, 2], "y.sd": 1},
    ),
}


@pytest.mark.parametrize("name", [*FAMILIES, *OTHERS])
def test_results_equal_those_of_a_bound_problem_to_the_last_digit(name):
    hmm = (
        example(2, name)[1]
        if name in FAMILIES
        else sj.Model(2, OTHERS[name][0]).given(CHAIN | OTHERS[name][1])
    )
    tensors = hmm._model.tensors
    for length in (2, 30, 20):  # so that discrete values are new, and then remembered
        data = hmm.simulate(length, 2, seed=length)
        problem = hmm._model.bind(data)
        assert isinstance(hmm._bind(data), PlainProblem) == (name not in ("Mixture", "LogNormal"))
        np.testing.assert_array_equal(
            hmm.score(data, per="sequence"), decoding.log_likelihoods(problem, tensors)
        )
        np.testing.assert_array_equal(hmm.decode(data), decoding.decode(problem, tensors))
        for query, kind in [(hmm.filtered, FILTERED), (hmm.smoothed, SMOOTHED)]:
            np.testing.assert_array_equal(query(data).T, decoding.state_probabilities(problem, tensors, kind))
    assert pickle.loads(pickle.dumps(hmm)).score(data) == hmm.score(data)


@pytest.mark.parametrize(
    ("last", "message"),
    [(2.5, "is 2.5 in row 3"), (-1, "is -1 in row 3"), (np.inf, "infinite"), (-999, "far below")],
)
def test_bad_values_are_refused_after_good_ones(last, message):
    hmm = sj.Model(2, sj.Poisson("n")).given(CHAIN | {"n.rate": [1, 5]})
    assert hmm.score(pd.DataFrame({"n": [0, 2, 3, np.nan]})) == pytest.approx(hmm.score([0, 2, 3]))
    with pytest.raises(sj.SojournError, match=message):
        hmm.score(pd.DataFrame({"n": [0, 2, 3, last]}))
    with pytest.raises(sj.SojournError, match="no value of 'n'"):
        hmm.score([np.nan] * 3)


def test_a_frame_is_read_alike_without_the_private_method_of_pandas(monkeypatch):
    hmm = example(2)[1]
    data = hmm.simulate(20, seed=0).assign(date=np.arange(20))
    expected = hmm.score(data)
    monkeypatch.delattr(pd.DataFrame, "_get_column_array")
    assert hmm.score(data) == expected
    with pytest.raises(sj.SojournError, match="run backwards"):
        hmm.score(data[::-1])
