"""The residual of a response whose formula reads another response of the same step."""

import numpy as np
from scipy import stats

import sojourn as sj
from tests.driven import normal

FAMILIES = [sj.Normal("y"), sj.Normal("b", mean="y"), sj.Normal("c", mean="b")]
VALUES = {"b.mean": [0, 3], "b.mean:y": [0.8, -0.5], "b.sd": 0.6, "c.mean": [0, 1], "c.mean:b": 1, "c.sd": 1}


def test_it_is_given_the_responses_that_it_reads():
    hmm = normal(FAMILIES, values=VALUES | {"transitions": [[0.5, 0.5], [0.5, 0.5]]})
    data = hmm.simulate(40, seed=0)
    y, b, c = (data[[name]].to_numpy() for name in "ybc")
    weights, expected = np.full((40, 2), 0.5), []
    for value, mean, sd in (
        (y, [0, 2], [1, 0.6]),
        (b, [0, 3] + y * [0.8, -0.5], 0.6),
        (c, b + np.arange(2), 1),
    ):
        expected.append(stats.norm.ppf((weights * stats.norm.cdf(value, mean, sd)).sum(axis=1)))
        weights *= stats.norm.pdf(value, mean, sd)
        weights /= weights.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(hmm.residuals(data).T, expected, atol=1e-9)

    tracker = hmm.tracker()
    for row, found in zip(data.to_dict("records"), np.transpose(expected), strict=True):
        tracker.update(row)
        np.testing.assert_allclose(list(tracker.residuals.values()), found, atol=1e-9)
