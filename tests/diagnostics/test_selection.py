"""Choosing between models, and checking the one chosen."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sojourn as sj
from sojourn.estimation.initialisation.from_other_models import with_copies
from sojourn.model.likelihood.e_step import EStep
from sojourn.model.likelihood.problem import Problem
from sojourn.model.spec.arguments import with_states
from sojourn.model.spec.layout import Layout
from tests.known_answers import DAILY
from tests.samples import blocks

TWO = sj.Model(2, sj.Normal("y"))


@pytest.mark.parametrize(
    ("ar", "transitions", "counts"),
    [(0, None, [6, 12, 20, 30]), (0, DAILY, [14, 24, 36, 50]), (1, DAILY, [16, 27, 40, 55])],
)
def test_parameter_counts_are_madsens(ar, transitions, counts):
    data = pd.DataFrame({"time": pd.date_range("2020", periods=300, freq="h"), "y": blocks()})
    model = sj.Model(2, sj.Normal("y", ar=ar), transitions, time="time")
    assert model.select(data, range(2, 6), starts=1, max_iterations=1).table.n_parameters.tolist() == counts


def test_selection_finds_the_states_and_says_when_the_winner_is_the_largest():
    ranking = TWO.select(blocks(), states=[1, 2, 3])
    table = ranking.table
    assert table.log_likelihood.is_monotonic_increasing
    assert table.states[table.bic.argmin()] == 2
    np.testing.assert_allclose(table.aic, 2 * table.n_parameters - 2 * table.log_likelihood)
    np.testing.assert_allclose(table.bic, np.log(300) * table.n_parameters - 2 * table.log_likelihood)
    assert table.log_likelihood[0] == pytest.approx(
        stats.norm.logpdf(blocks(), blocks().mean(), blocks().std()).sum()
    )
    assert "largest" in str(TWO.select(blocks(), states=[1, 2]))


def test_an_extra_state_that_adds_nothing_is_flagged():
    ranking = sj.Model(2, sj.Categorical("y"), initial="free").select(["a", "b"] * 40, states=[2, 3])
    assert ranking.table.adds_nothing.tolist() == [False, True]
    assert "adds nothing" in str(ranking)


@pytest.mark.parametrize("initial", ["stationary", "free"])
@pytest.mark.parametrize("chain", [{}, {"stay": "x"}, {"formula": "x"}, {"order": 2}], ids=str)
def test_copying_a_state_keeps_the_likelihood(chain, initial):
    data = pd.DataFrame({"y": blocks(), "x": np.sin(np.arange(300))})
    small = sj.Model(2, sj.Normal("y"), sj.Transitions(**chain), initial).fit(data, starts=1)._estimate
    layout = Layout(with_states(small.problem.spec, 3))
    copied = with_copies(small.problem.layout, small.model.tensors, layout)
    assert EStep(Problem(layout, small.problem.steps), copied).log_likelihood == pytest.approx(
        small.log_likelihood, abs=1e-6
    )


def test_models_are_compared_on_the_same_observations_and_scale():
    y = np.exp(blocks() / 2)
    models = [sj.Model(1, sj.Normal(text, ar=ar)) for text, ar in [("y", 0), ("log(y)", 0), ("log(y)", 2)]]
    table = sj.compare(models, y).table
    logs = np.log(y[2:])
    assert table.n_observations.tolist() == [298] * 3
    assert table.log_likelihood[1] == pytest.approx(
        stats.lognorm.logpdf(y[2:], logs.std(), scale=np.exp(logs.mean())).sum()
    )
    with pytest.raises(sj.SojournError, match="same columns"):
        sj.compare([TWO, sj.Model(2, sj.Normal("z"))], {"y": y, "z": y})


def test_the_check_passes_true_models_and_fails_wrong_ones():
    values = {
        "transitions": [[0.95, 0.05], [0.1, 0.9]],
        "y.mean": [0, 2],
        "y.ar": [0.7, 0.6],
        "y.sd": [1, 0.5],
    }
    truth = sj.Model(2, sj.Normal("y", ar=1)).given(values)
    samples = [truth.simulate(1000, seed=seed) for seed in range(20)]
    assert sum(truth.check(data).passed for data in samples) >= 19
    assert not TWO.fit(samples[0]).check().table.set_index("check").passed["autocorrelation"]
    heavy = np.random.default_rng(0).standard_t(2, 1000)
    assert not sj.Model(1, sj.Normal("y")).fit(heavy).check().table.set_index("check").passed["normality"]
    explosive = sj.Model(2, sj.Normal("y", ar=1)).given(values | {"y.ar": [0.7, 1.2]}).check(samples[0])
    assert "explosive in state 1" in str(explosive)
    assert "run far past" in str(explosive)


def test_very_long_data_are_explored_on_a_subset_and_finished_on_all():
    truth = TWO.given({"transitions": [[0.95, 0.05], [0.1, 0.9]], "y.mean": [0, 2], "y.sd": [1, 0.5]})
    data = truth.simulate(250_000, seed=0)
    assert TWO.fit(data).log_likelihood == pytest.approx(TWO.fit(data, start=truth).log_likelihood, abs=1e-4)


@pytest.mark.parametrize(
    ("states", "options", "cause"),
    [
        (3, {"initial": [0.2, 0.3, 0.5]}, "2 states, as initial fixes the probabilities of 3.*sj.compare"),
        (list("abc"), {"known_states": "name"}, "2 states, as 'name' holds known states by name"),
        (3, {"transitions": sj.Transitions(forbid=[(2, 0)])}, "2 states, as forbid names a state"),
        (3, {"known_states": "number"}, "label 2 in row 40.*known states.*enough states"),
    ],
)
def test_select_names_the_setting_that_is_bound_to_the_states(states, options, cause):
    number = np.repeat([0, 1, 2], 20)
    data = {
        "y": np.random.default_rng(0).normal(3 * number),
        "number": number,
        "name": np.array(list("abc"))[number],
    }
    model = sj.Model(states, sj.Normal("y"), **options)
    with pytest.raises(sj.SojournError, match=cause):
        model.select(data, states=[2, 3])
    assert model.select(data, states=[3], starts=1).table.states.tolist() == [3]
