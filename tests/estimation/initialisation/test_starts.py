"""Starts that lead out of a local optimum."""

import numpy as np
import pytest

import sojourn as sj
from sojourn.estimation.initialisation.starts import Guess, Starts
from sojourn.model.likelihood.estimable import bind_for_estimation


def test_aimed_rearrangements_mend_a_merged_and_a_halved_state_more_often_than_random_ones():
    states, means = 12, 3.0 * np.arange(12)
    model = sj.Model(states, sj.Normal("y"))
    truth = model.given({"transitions": 0.9 * np.eye(states) + 0.1 / states, "y.mean": means, "y.sd": 0.5})
    data = truth.simulate(3000, seed=0)
    labels = np.where(data.state == 3, 2, data.state)
    labels[(data.state == 8) & (data.y > means[8])] = 3
    weights = 1.0 * (labels == np.arange(states)[:, None])
    starts, rng = Starts(bind_for_estimation(model._spec, data)), np.random.default_rng(0)

    def mended(starter):
        found = (np.sort(starts.coefficients(starter(weights, rng))["y.mean"].ravel()) for _ in range(200))
        return np.mean([np.abs(each - means).max() < 1.2 for each in found])

    assert mended(starts.repair) > 0.1 > 3 * mended(starts.rearrange)


@pytest.mark.parametrize(
    ("family", "name", "value"),
    [
        (sj.Poisson("y", zero_inflated=True), "rate", 300),
        (sj.Binomial("y", "trials", zero_inflated=True), "prob", 0.6),
        (sj.Mixture(sj.Poisson("y"), zero_inflated=True), "rate", 300),
    ],
)
def test_extra_zeros_do_not_drag_a_start_at_large_counts_down(family, name, value):
    rng = np.random.default_rng(0)
    trials = rng.integers(499, 502, 2000)
    data = {"y": rng.binomial(trials, 0.6) * (rng.random(2000) > 0.3), "trials": trials}
    problem = bind_for_estimation(sj.Model(1, family)._spec, data)
    values = problem.layout.parameters(Starts(problem).coefficients(Guess(np.ones((1, 2000)))))
    np.testing.assert_allclose(values[f"y.{name}"], value, rtol=0.06)
    np.testing.assert_allclose(values["y.zero"], 0.3, atol=0.03)
