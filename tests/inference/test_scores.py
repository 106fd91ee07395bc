"""The log-likelihood by sequence and by step."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sojourn as sj
from tests import naive

MATRIX = np.array([[0.9, 0.1], [0.2, 0.8]])
VALUES = {"transitions": MATRIX, "y.mean": [0, 3], "y.sd": 1}


def given(response="y", **options):
    return sj.Model(2, sj.Normal(response), **options).given(VALUES)


def increments(log_density, initial=(2 / 3, 1 / 3), matrix=MATRIX):
    matrices = [matrix] * len(log_density)
    totals = [naive.log_likelihood(initial, matrices, log_density[: t + 1]) for t in range(len(log_density))]
    return np.diff(totals, prepend=0)


def test_terms_of_interleaved_sequences_with_a_transform_and_a_missing_value():
    data = pd.DataFrame({"id": list("babab"), "y": [1.0, 20, np.nan, 9, 2]}, list("vwxyz"))
    hmm = given("log(y)", sequence="id")
    by_step, by_sequence = hmm.score(data, per="step"), hmm.score(data, per="sequence")
    assert by_step.index.equals(data.index) and by_step["x"] == 0
    assert by_sequence.index.tolist() == ["b", "a"] and by_sequence.index.name == "id"
    for label, part in data.groupby("id"):
        expected = increments(np.nan_to_num(stats.lognorm.logpdf(part[["y"]], 1, scale=np.exp([0, 3]))))
        np.testing.assert_allclose(by_step[part.index], expected, atol=1e-12)
        assert by_sequence[label] == pytest.approx(expected.sum())


def test_sequences_are_labelled_by_their_columns_or_numbered():
    data = pd.DataFrame({"site": [1, 1, 2, 2], "id": list("abaa"), "y": [0.0, 1, 2, 3]})
    scores = given(sequence=["site", "id"]).score(data, per="sequence")
    assert scores.index.names == ["site", "id"] and scores[2, "a"] == pytest.approx(given().score([2.0, 3.0]))
    numbered = given().score(data, [1, 1, 2], per="sequence")
    pd.testing.assert_series_equal(numbered, scores.reset_index(drop=True).rename_axis("sequence"))
    assert given().score(data, per="sequence").to_dict() == {0: given().score(data)}
    with pytest.raises(sj.SojournError, match="sequence, step"):
        given().score(data, per="row")


@pytest.mark.parametrize(
    ("times", "options"),
    [
        ([4, 3, 2, 1, 0], {}),
        ([0, 1, 2, 50_000, 50_001], {}),
        ([0, 1, 1, 2, 3], {"duplicates": "mean"}),
        ([0, 1, 2, 3, 4], {"step": 2}),
        ([0, 3, 4, 9, 12], {"step": 1, "hold": True}),
        ([0, 1, np.nan, 2, 3], {}),
    ],
)
def test_terms_add_up_however_the_rows_lie_on_the_grid(times, options):
    data = pd.DataFrame({"t": times, "y": [0.1, 2.5, 3.3, -1, 0.7]})
    data["y"] = data.y.where(data.t.notna())
    hmm = given(time="t", **options)
    terms = hmm.score(data, per="step")
    assert terms.index.equals(data.index) and ((terms == 0) == data.y.isna()).all()
    assert terms.sum() == pytest.approx(hmm.score(data), 1e-12)


def test_a_step_that_only_a_vanishing_state_explains():
    matrix, y = np.array([[0.99, 0.01], [0, 1]]), np.array([0, 400, -400, 0.0])
    hmm = sj.Model(2, sj.Normal("y"), sj.Transitions(forbid=[(1, 0)]), [1, 0]).given(
        VALUES | {"transitions": matrix}
    )
    expected = increments(stats.norm.logpdf(y[:, None], [0, 3]), [1, 0], matrix)
    np.testing.assert_allclose(hmm.score(y, per="step"), expected, 1e-9)


def test_impossible_data_cost_only_the_rest_of_their_sequence():
    hmm = sj.Model(2, sj.Poisson("n")).given({"transitions": MATRIX, "n.rate": [0, 0]})
    counts = [0, 3, 0, 0, 0]
    np.testing.assert_allclose(hmm.score(counts, [3, 2], per="step"), [0, -np.inf, -np.inf, 0, 0], atol=1e-12)
    np.testing.assert_allclose(hmm.score(counts, [3, 2], per="sequence"), [-np.inf, 0], atol=1e-12)


@pytest.mark.parametrize("known_states", [True, False])
def test_a_term_is_what_its_row_adds_with_lags_a_second_order_and_known_states(known_states):
    model = sj.Model(2, sj.Normal("y", ar=1), sj.Transitions(order=2), known_states="s")
    hmm = model.given(VALUES | {"transitions": [MATRIX, MATRIX[::-1]], "y.ar": [[0.5], [0.1]]})
    data = pd.DataFrame({"y": [0.1, 2.5, 3.3, -1, 0.7], "s": [None, None, 0, None, 1]})
    totals = [hmm.score(data[:n], known_states=known_states) for n in range(2, 6)]
    np.testing.assert_allclose(hmm.score(data, per="step", known_states=known_states).cumsum(), [0, *totals])


def test_random_effects_are_integrated_out_of_each_sequence_that_has_its_own():
    model = sj.Model(2, sj.Normal("log(y)", mean="(1 | id)"), sequence=["id", "day"])
    hmm = model.given(VALUES | {"y.mean:sd(id)": [0.5, 0.5]})
    data = pd.DataFrame({"id": np.arange(60) // 20, "day": 0, "y": np.exp(given().simulate(60, seed=0).y)})
    alone = [hmm.score(part) for _, part in data.groupby("id")]
    np.testing.assert_allclose(hmm.score(data, per="sequence"), alone, 1e-6)
    with pytest.raises(sj.SojournError, match="no term for each step"):
        hmm.score(data, per="step")
    with pytest.raises(sj.SojournError, match="same 'id' share"):
        hmm.score(data.assign(day=np.arange(60) // 10), per="sequence")
