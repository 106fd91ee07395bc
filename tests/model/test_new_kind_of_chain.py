"""A kind of chain that the package does not know works everywhere, with no edit outside its own classes.

Its stays end with one chance after their first step, and with another later. That is also a Markov chain of order 2,
which gives the expected results. All data are simulated.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.families.links import LOGIT, SOFTMAX
from sojourn.formulas.design import Design
from sojourn.formulas.terms import Formula, Role
from sojourn.model.chains import multinomial_logit
from sojourn.model.chains.bound import BoundChain
from sojourn.model.chains.chain import KINDS, Chain
from sojourn.model.chains.layout import ChainLayout
from sojourn.model.likelihood.e_step import evaluate
from sojourn.model.parameters.block import Key
from sojourn.model.parameters.builder import slots_of
from sojourn.model.parameters.information import Information


@dataclass(frozen=True, repr=False)
class Hazards(Chain):
    formula: str | None = None
    forbid: tuple = ()

    key: ClassVar = "jumps"
    roles: ClassVar = {"formula": Role.COVARIATE}

    def prepare(self, builder, context):
        return HazardsLayout(builder, context, self.formulas)


class HazardsLayout(ChainLayout):
    """Expanded state 2i is the first step of a stay in state i, and 2i + 1 any later one."""

    def __init__(self, builder, context, formulas):
        self.formulas = formulas
        super().__init__(builder, context)

    def declare(self, builder):
        m, plain, design = self.states, Design([Formula()], {}), Design(self.formulas, self.context.learned)
        zeros = np.where(np.eye(m) * (m > 1), 0, np.nan)
        return [
            builder.add(SOFTMAX, plain, slots_of(Key(None, "jumps"), (m, m), 2, plain), m, zeros),
            builder.add(LOGIT, design, slots_of(Key(None, "hazard"), (m, 2), 1, design), m),
        ]

    @cached_property
    def state_of(self):
        return np.arange(self.states).repeat(2)

    @cached_property
    def stays(self):
        return (self.state_of[:, None] == np.arange(self.states))[..., None]

    @cached_property
    def successors(self):
        return 2 * np.arange(self.states) + self.stays[..., 0]

    @cached_property
    def entries(self):
        return 2 * np.arange(self.states)

    def probabilities(self, values):
        hazard = values["hazard"].reshape(self.size, 1, -1)
        return hazard * values["jumps"][self.state_of] + (1 - hazard) * self.stays

    def pull_back(self, values, adjoint):
        hazard, jumps = values["hazard"].reshape(self.size, 1, -1), values["jumps"]
        of_hazard = (adjoint * (jumps[self.state_of] - self.stays)).sum(axis=1).reshape(self.states, 2, -1)
        return {
            "jumps": self.block.link.pull_back(jumps, self.to_states(adjoint * hazard)),
            "hazard": LOGIT.pull_back(values["hazard"], of_hazard),
        }

    def information(self, predictors, values, counts):
        hazard, predictor = values["hazard"], predictors["hazard"]
        weights = counts.sum(axis=1).reshape(self.states, 2, -1) * hazard * (1 - hazard)
        design = np.vstack([np.ones(counts.shape[-1]), predictor.rows])
        by_row = np.einsum("ipc,ac,bc,pq->ipaqb", weights, design, design, np.eye(2))
        return [
            multinomial_logit.information(predictors["jumps"], values["jumps"], self._jumps(counts)),
            Information([predictor.block], by_row.reshape(self.states, 2 * len(design), -1)),
        ]

    def m_step(self, predictors, tensors, values, counts, prior, rough):
        gradient = self.pull_back(values, counts / np.maximum(self.probabilities(values), 1e-300))["hazard"]
        information = self.information(predictors, values, counts)[1]
        step = information.newton_step({"hazard": predictors["hazard"].gradient(gradient)})["hazard"]
        jumps = predictors["jumps"], tensors["jumps"], values["jumps"], self._jumps(counts)
        return {
            "jumps": multinomial_logit.m_step(*jumps, prior),
            "hazard": tensors["hazard"] + step.clip(-1, 1),
        }

    def _jumps(self, counts):
        return self.to_states(counts * ~self.stays)

    def coefficients_for(self, matrix):
        hazard = np.clip(1 - matrix.diagonal(), 0.01, 0.99).repeat(2)
        return {
            "jumps": self.block.from_natural(matrix),
            "hazard": self.blocks["hazard"].from_natural(hazard),
        }

    def bind(self, steps, scope, per_sequence=False, standardise=False):
        return BoundChain(self, steps, scope, per_sequence, standardise)


del KINDS["Hazards"]  # other tests list the kinds


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(KINDS, "Hazards", Hazards)


HAZARD = np.array([[0.5, 0.1], [0.05, 0.2]])
EMISSIONS = {"y.mean": [0, 3], "y.sd": 1}
OURS = sj.Model(2, sj.Normal("y"), Hazards(), time="t")
MARKOV = sj.Model(2, sj.Normal("y"), sj.Transitions(order=2), time="t")
HMM = OURS.given({"hazard": HAZARD} | EMISSIONS)
# By the state before, the present state and the next.
MOVES = [[[0.9, 0.1], [0.05, 0.95]], [[0.5, 0.5], [0.2, 0.8]]]
SAME = MARKOV.given({"transitions": MOVES} | EMISSIONS)
DATA = SAME.simulate(600, seed=0).drop(columns="state")
DATA["t"] = np.arange(600) + 5000 * (np.arange(600) >= 400)  # with a long gap
DATA["x"] = np.random.default_rng(0).normal(size=600)


@pytest.fixture(scope="module")
def fit():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(KINDS, "Hazards", Hazards)
        return OURS.fit(DATA, seed=0)


def test_queries_equal_those_of_the_markov_chain():
    assert HMM.score(DATA) == pytest.approx(SAME.score(DATA), abs=1e-9)
    for query in ("filtered", "smoothed"):
        np.testing.assert_allclose(getattr(HMM, query)(DATA), getattr(SAME, query)(DATA), atol=1e-12)
    np.testing.assert_array_equal(HMM.decode(DATA), SAME.decode(DATA))
    np.testing.assert_allclose(HMM.stationary(), SAME.stationary())
    np.testing.assert_allclose(HMM.forecast(5, DATA).states, SAME.forecast(5, DATA).states)


def test_the_tracker_equals_the_filter():
    tracker = HMM.tracker()
    tracked = [tracker.update(row) for row in DATA.to_dict("records")]
    np.testing.assert_allclose(tracked, SAME.filtered(DATA), atol=1e-9)


def test_simulated_stays_end_by_their_hazards():
    states = HMM.simulate(100_000, seed=1).state.to_numpy()
    steps = pd.DataFrame({"state": states[1:-1], "later": states[1:-1] == states[:-2]})
    ends = steps.assign(ends=states[2:] != states[1:-1]).groupby(["state", "later"]).ends.mean()
    np.testing.assert_allclose(ends, HAZARD.ravel(), atol=0.015)


def test_a_fit_finds_the_same_maximum_and_errors(fit):
    other = MARKOV.fit(DATA, seed=0)
    assert fit.log_likelihood == pytest.approx(other.log_likelihood, abs=1e-4)
    ours, theirs = (item.summary().parameters for item in (fit, other))
    columns = ["estimate", "standard_error"]
    np.testing.assert_allclose(
        ours.loc[["hazard[0, 0]", "hazard[1, 1]", "y.sd[0]"], columns].astype(float),
        theirs.loc[["transitions[1, 0, 1]", "transitions[1, 1, 0]", "y.sd[0]"], columns].astype(float),
        rtol=2e-3,
    )


def test_covariates_reach_its_parameters():
    fit = sj.Model(2, sj.Normal("y"), Hazards("x"), "free").fit(DATA, starts=1, seed=0)
    problem = fit._estimate.problem
    point = np.random.default_rng(0).normal(0, 0.5, problem.layout.size)
    moved = [
        [evaluate(problem, point + s * axis).log_likelihood for s in (1e-5, -1e-5)]
        for axis in np.eye(len(point))
    ]
    np.testing.assert_allclose(evaluate(problem, point).gradient, -np.diff(moved)[:, 0] / 2e-5, atol=1e-4)
    assert {"hazard", "stationary"} == set(fit.effects("x").parameter)


def test_the_file_the_report_and_selection(fit, tmp_path):
    fit.save(tmp_path / "model.json")
    assert sj.load(tmp_path / "model.json").score(DATA) == pytest.approx(fit.log_likelihood)
    assert fit.check(seed=0).passed
    fit.report(tmp_path / "report.html")
    assert "hazard[0, 1]" in (tmp_path / "report.html").read_text()
    assert len(OURS.select(DATA, states=[2, 3], criterion="bic", seed=0).best.parameters["hazard"]) == 2


def test_the_posterior_lies_round_the_fit(fit):
    posterior = OURS.sample(DATA, draws=200, chains=2, seed=0)
    np.testing.assert_allclose(posterior.parameters["hazard"], fit.parameters["hazard"], atol=0.05)
