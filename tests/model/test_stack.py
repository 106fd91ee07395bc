"""A stack of runs against the same runs one at a time, for each form of model and each family."""

import numpy as np
import pytest

import sojourn as sj
from sojourn.estimation.initialisation.starts import Starts
from sojourn.estimation.mle.degeneracy import DegeneracyCheck
from sojourn.estimation.mle.local_optimiser import LocalOptimiser, Run
from sojourn.model.likelihood.e_step import EStep
from sojourn.model.likelihood.estimable import bind_for_estimation
from sojourn.model.likelihood.stack import Stack, joined, parted
from tests.families.test_conformance import CASES
from tests.model.test_gradient import BY_ID, MODELS, data  # noqa: F401

RUNS = 3
FORMS = {name: model for name, model in MODELS.items() if name != "outlier in logs"} | {
    "stable": sj.Model(2, sj.Normal("y", ar=2, stable=True)),
    "shared mixture": sj.Model(2, sj.Mixture(sj.Normal("y", mean="x"), shared=["weights", "sd"])),
    "shared covariance": sj.Model(2, sj.MultivariateNormal(["y", "size"], shared="cov"), **BY_ID),
    "proportional odds": sj.Model(2, sj.Ordinal("label", levels=["p", "q", "r"], probs="x")),
    "free second order": sj.Model(2, sj.Poisson("count"), sj.Transitions(order=2), initial="free", **BY_ID),
    "diagonal": sj.Model(2, sj.MultivariateNormal(["y", "size"], "diagonal")),
    "two tables": sj.Model(2, [sj.Poisson("count"), sj.Categorical("label", shared="probs")], **BY_ID),
}


def assert_alike(stacked, alone):
    for own, expected in zip(stacked, alone, strict=True):
        for key in expected:
            np.testing.assert_allclose(own[key], expected[key], rtol=1e-6, atol=1e-7, err_msg=key)


def assert_stack_equals_its_runs(problem):
    stack, starts, rng = Stack(problem, RUNS), Starts(problem), np.random.default_rng(0)
    guesses = [starts.draw(number, rng) for number in range(RUNS)]
    runs = [starts.coefficients(guess) for guess in guesses]
    if all(
        family.components == 1 for family in problem.spec.emissions
    ):  # else components are drawn at random
        assert_alike(starts.together(guesses, stack), runs)
    together, alone = EStep(stack, joined(runs)), [EStep(problem, tensors) for tensors in runs]
    np.testing.assert_allclose(together.by_run, [each.log_likelihood for each in alone], rtol=1e-12)
    np.testing.assert_allclose(
        together.gradient.reshape(-1, RUNS).T, [each.gradient for each in alone], atol=1e-7
    )
    for hold_terms in (False, True):
        assert_alike(
            parted(together.update(0.02, hold_terms), RUNS), [each.update(0.02, hold_terms) for each in alone]
        )


@pytest.mark.parametrize("name", FORMS)
def test_each_form_of_model(name, data):  # noqa: F811
    assert_stack_equals_its_runs(bind_for_estimation(FORMS[name]._spec, data))


@pytest.mark.parametrize("case", CASES, ids=lambda case: repr(case.family))
def test_each_family(case):
    assert_stack_equals_its_runs(bind_for_estimation(case.model._spec, case.truth().simulate(150, seed=0)))


def starts_at(problem, *values):
    return [problem.layout.tensors(own | {"transitions": [[0.9, 0.1], [0.1, 0.9]]}) for own in values]


def test_a_degenerate_run_is_named_in_a_stack():
    rng = np.random.default_rng(0)
    y = np.r_[rng.normal(0, 1, 40), np.full(12, 9.0), rng.normal(4, 1, 40)]
    problem = bind_for_estimation(sj.Model(2, sj.Normal("y"))._spec, y)
    broad, narrow = {"y.mean": [0, 5], "y.sd": 2}, {"y.mean": [2, 9], "y.sd": [2, 0.3]}
    e_step = EStep(Stack(problem, RUNS), joined(starts_at(problem, broad, narrow, broad)))
    found = DegeneracyCheck(problem).degeneracies(e_step)
    assert [item and (item.state, item.is_tied) for item in found] == [None, (1, True), None]


def test_a_run_that_fails_costs_the_others_nothing():
    """The second start closes in on points along a line, whose covariance is singular."""
    rng = np.random.default_rng(0)
    points = np.r_[rng.normal(0, 1, (40, 2)), rng.normal(9, 0.3, (12, 1)) * [1, 1], rng.normal(4, 1, (40, 2))]
    model = sj.Model(2, sj.MultivariateNormal(["a", "b"]))
    problem = bind_for_estimation(model._spec, {"a": points[:, 0], "b": points[:, 1]})
    values = [
        {"a,b.mean": [[low] * 2, [high] * 2], "a,b.cov": np.eye(2)} for low, high in [(0, 4), (3, 10), (1, 3)]
    ]
    optimiser, runs = LocalOptimiser(problem, 100, 1e-6), list(map(Run, starts_at(problem, *values)))
    together = optimiser.em(runs, steps=12, enough=0, prior=0.02)
    alone = [optimiser.em([run], steps=12, enough=0, prior=0.02)[0] for run in runs]
    assert [run.is_sound for run in together] == [run.is_sound for run in alone] == [True, False, True]
    assert together[1].iterations < together[0].iterations == together[2].iterations == 12
    assert_alike([run.tensors for run in together[::2]], [run.tensors for run in alone[::2]])
