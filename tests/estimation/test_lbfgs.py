"""The L-BFGS round that all estimators share."""

import numpy as np

from sojourn.estimation.lbfgs import Iterate, lbfgs

PEAK, CURVATURES = np.array([0.3, -2.0]), np.array([4.0, 0.5])


def quadratic(point, _=None):
    return Iterate(point, -CURVATURES @ (point - PEAK) ** 2 / 2, CURVATURES * (PEAK - point))


def test_it_steps_back_from_an_impossible_point():
    tried = []

    def fenced(point, _):
        tried.append(np.abs(point).max())
        return quadratic(point) if tried[-1] < 3 else Iterate(point, -np.inf, point * np.nan)

    best, _, steepest = lbfgs(fenced, quadratic(np.zeros(2)), 50, 1e-8, first_step=8)
    assert tried[0] > 3
    assert steepest <= 1e-8
    np.testing.assert_allclose(best.solution, PEAK, atol=1e-7)


def test_a_slope_towards_a_bound_counts_as_level():
    lower = np.array([-np.inf, -1])
    best, _, steepest = lbfgs(quadratic, quadratic(np.zeros(2)), 50, 1e-8, first_step=2, lower=lower)
    assert steepest <= 1e-8
    np.testing.assert_allclose(best.solution, [0.3, -1], atol=1e-7)


def test_it_stops_when_told_to():
    assert lbfgs(quadratic, quadratic(np.zeros(2)), 50, 1e-8, stop=lambda _: True)[1] == 1
