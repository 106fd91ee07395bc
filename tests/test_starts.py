"""Starts that lead out of a local optimum."""

import numpy as np

import sojourn as sj
from sojourn.estimation.starts import Starts
from sojourn.model.estimable import bind_for_estimation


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
        found = (np.sort(starter(weights, rng)["y.mean"].ravel()) for _ in range(200))
        return np.mean([np.abs(each - means).max() < 1.2 for each in found])

    assert mended(starts.repair) > 0.1 > 3 * mended(starts.rearrange)
