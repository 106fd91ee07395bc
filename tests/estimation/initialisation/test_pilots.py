"""Pilot problems, against the problems that they stand for."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.estimation.initialisation import pilots
from sojourn.model.likelihood.e_step import EStep, evaluate
from sojourn.model.likelihood.estimable import bind_for_estimation
from sojourn.model.likelihood.stack import Stack, joined
from tests.model.test_stack import assert_alike

ANSWERS = [sj.Categorical("a"), sj.Bernoulli("b")]


@pytest.fixture(scope="module")
def survey():
    """Two or three waves of two answers, some of them missing."""
    values = {"a.probs": [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]], "b.prob": [0.2, 0.9], "initial": [0.7, 0.3]}
    model = sj.Model(2, ANSWERS, sequence="id", initial="free")
    data = model.given(values | {"transitions": [[0.8, 0.2], [0.1, 0.9]]}).simulate(3, 2000, seed=0)
    return data.assign(b=data.b.mask(data.index % 97 == 0))[data.index % 12 != 2]


@pytest.mark.parametrize(("initial", "far"), [("stationary", 0), ("free", 0), ("free", -300)])
def test_distinct_sequences_with_their_frequencies_give_the_same_e_step(survey, initial, far):
    problem = bind_for_estimation(sj.Model(2, ANSWERS, sequence="id", initial=initial)._spec, survey)
    pilot = pilots.pilot_problem(problem, 100_000)
    assert len(pilot.steps) < len(problem.steps) / 4 and pilot.frequencies.sum() == 2000
    point = np.random.default_rng(0).normal(size=problem.layout.size)
    point[2] += far  # a first state so unlikely that the pass is in logs
    whole, brief = evaluate(problem, point), evaluate(pilot, point)
    assert pilot.run_pass(brief.tensors, 0).needed_logs == bool(far)
    assert brief.log_likelihood == pytest.approx(whole.log_likelihood, rel=1e-12)
    np.testing.assert_allclose(brief.gradient, whole.gradient, atol=1e-7)
    assert_alike([brief.update()], [whole.update()])
    np.testing.assert_allclose(
        EStep(Stack(pilot, 2), joined([brief.tensors] * 2)).by_run, whole.log_likelihood
    )


def test_a_fit_through_distinct_sequences_is_that_of_the_full_search(survey, monkeypatch):
    model = sj.Model(2, ANSWERS, sequence="id", initial="free")
    fit = model.fit(survey)
    monkeypatch.setattr(pilots, "_FEWEST_STEPS", np.inf)
    assert fit.converged and fit.log_likelihood == pytest.approx(model.fit(survey).log_likelihood, abs=1e-4)
    assert fit.score(survey) == pytest.approx(fit.log_likelihood)


def test_a_fit_through_a_constant_chain_is_that_of_the_full_search(monkeypatch):
    model = sj.Model(3, sj.Normal("y"), sj.Transitions("x", stay="z", forbid=[(0, 2)]))
    values = {
        "transitions": [[0.8, 0.2, 0], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]],
        "y.mean": [0, 2, 5],
        "y.sd": 1,
    }
    terms = {"transitions:x": [[0, 1, 0], [-1, 0, 1], [1, -1, 0]], "transitions.stay:z": [1, 0, -1]}
    covariates = pd.DataFrame(np.random.default_rng(0).normal(size=(800, 2)), columns=["x", "z"])
    data = model.given(values | terms).simulate(800, covariates=covariates, seed=0)
    problem, full = bind_for_estimation(model._spec, data), model.fit(data)
    assert pilots.pilot_problem(problem, 100_000) is None
    monkeypatch.setattr(pilots, "_MOST_CHAIN_WORK", 1000)
    assert pilots.pilot_problem(problem, 100_000).chain.cases == 1
    assert model.fit(data).log_likelihood == pytest.approx(full.log_likelihood, abs=1e-4)
