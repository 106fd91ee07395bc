"""The distinctiveness against closed forms, and moving states to a chosen one."""

import numpy as np
import pytest
from scipy import special, stats

import sojourn as sj
from tests.study_models import normal, truth

CLEAR = [[0.72, 0.07, 0.07, 0.07, 0.07], [0.04, 0.44, 0.44, 0.04, 0.04], [0.04, 0.04, 0.04, 0.44, 0.44]]


def categorical(probs):
    moves = np.full((len(probs),) * 2, 1 / len(probs))
    return sj.Model(len(probs), sj.Categorical("y")).given({"transitions": moves, "y.probs": probs})


def poisson(rates):
    return truth(sj.Poisson("y"), {"y.rate": rates})


def test_it_is_the_mean_total_variation_distance():
    assert categorical(CLEAR).distinctiveness == pytest.approx((0.74 + 0.74 + 0.8) / 3, abs=1e-12)
    assert categorical([[1, 0], [0, 1]]).distinctiveness == 1
    assert normal(mean=(2, 2)).distinctiveness == 0
    counts = np.arange(60)
    apart = np.abs(stats.poisson.pmf(counts, 2) - stats.poisson.pmf(counts, 6)).sum() / 2
    assert poisson([2, 6]).distinctiveness == pytest.approx(apart, abs=2e-4)
    assert normal(mean=(0, 2)).distinctiveness == pytest.approx(2 * special.ndtr(1) - 1, abs=0.005)


def test_columns_add_up_and_an_autoregression_is_judged_given_its_past():
    two = truth(
        [sj.Normal("a"), sj.Normal("b")], {"a.mean": [0, 0.6], "b.mean": [0, 0.8], "a.sd": 1, "b.sd": 1}
    )
    lagged = truth(sj.Normal("y", ar=1), {"y.mean": [0, 1], "y.sd": 1, "y.ar": 0.9})
    for hmm in (two, lagged):
        assert hmm.distinctiveness == pytest.approx(2 * special.ndtr(0.5) - 1, abs=0.005)
    assert (
        truth(sj.Normal("y", ar=1), {"y.mean": 0, "y.sd": 1, "y.ar": [[0.8], [-0.8]]}).distinctiveness > 0.5
    )


def test_units_and_the_order_of_states_do_not_matter():
    moved = normal(mean=(1e6 + 30, 1e6 + 10), sd=(20, 10))
    assert moved.distinctiveness == pytest.approx(normal(mean=(1, 3), sd=(1, 2)).distinctiveness, abs=1e-9)


@pytest.mark.parametrize("goal", [0, 0.2, 0.95])
@pytest.mark.parametrize(
    "hmm",
    [categorical(CLEAR), categorical([[0.6, 0.4, 0], [0, 0.3, 0.7]]), normal(sd=(1, 2)), poisson([2, 6])],
)
def test_states_move_to_the_distinctiveness_that_is_asked_for(hmm, goal):
    assert hmm.with_distinctiveness(goal).distinctiveness == pytest.approx(goal, abs=2e-4)
    for key, values in hmm.with_distinctiveness(hmm.distinctiveness).parameters.items():
        np.testing.assert_allclose(values, hmm.parameters[key], atol=1e-5)


def test_normal_states_move_apart_by_their_means():
    moved = normal(mean=(1, 3)).with_distinctiveness(2 * special.ndtr(2) - 1).parameters
    np.testing.assert_allclose(moved["y.mean"], [0, 4], atol=0.03)
    np.testing.assert_array_equal(moved["y.sd"], [1, 1])


@pytest.mark.parametrize(
    ("hmm", "goal", "words"), [(normal(), 1.2, "from 0"), (normal(mean=(1, 1)), 0.5, "no further than 0.000")]
)
def test_what_cannot_be_had_is_refused(hmm, goal, words):
    with pytest.raises(sj.SojournError, match=words):
        hmm.with_distinctiveness(goal)
