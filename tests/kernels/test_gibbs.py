"""The pieces of the sweeps, each against numpy or scipy."""

import numba
import numpy as np
import pytest
from scipy import stats
from scipy.optimize import linear_sum_assignment

from sojourn.estimation.relabelling.label_switching import Symmetry, align
from sojourn.kernels.assignment import match_draws
from sojourn.kernels.gibbs.streams import everywhere, gamma, normal
from sojourn.kernels.simd.elementary import exp, exp_single, log
from sojourn.kernels.simd.lanes import LANES, convert, load, store


@numba.njit
def elementary(x, out):
    for row in range(len(x)):
        value = load(x, (row,))
        store(out, (0, row), exp(value))
        store(out, (1, row), convert(exp_single(convert(value, np.float32)), np.float64))
        store(out, (2, row), log(exp(value) * 1e100))


@numba.njit
def variates(stream, shapes, out):
    for row in range(out.shape[1]):
        store(out, (0, row), gamma(stream, load(shapes, (0,))))
        store(out, (1, row), normal(stream, everywhere()))


def test_exp_and_log_match_numpy():
    x = -np.geomspace(1e-9, 699, 100 * LANES).reshape(-1, LANES)
    out = np.empty((3, *x.shape))
    elementary(x, out)
    np.testing.assert_allclose(out[0], np.exp(x), rtol=1e-13)
    np.testing.assert_allclose(out[1][x > -80], np.exp(x[x > -80]), rtol=1e-5)
    np.testing.assert_allclose(out[2], np.log(out[0] * 1e100), rtol=1e-14)


def test_gamma_and_normal_draws_have_their_distributions():
    shapes = np.geomspace(0.05, 1e9, LANES)
    stream = np.random.default_rng(0).integers(1, 2**32, (4, LANES), np.uint32)
    out = np.empty((2, 50_000, LANES))
    variates(stream, shapes[None], out)
    for lane, shape in enumerate(shapes):
        assert stats.kstest(out[0, :, lane], stats.gamma(shape).cdf).pvalue > 1e-4
    assert stats.kstest(out[1].ravel(), "norm").pvalue > 1e-3
    assert np.abs(np.corrcoef(out[1].T) - np.eye(LANES)).max() < 0.02


@pytest.mark.parametrize("states", [1, 3, 20])
def test_matching_finds_the_cheapest_assignment(states):
    rng = np.random.default_rng(states)
    features, centres = rng.normal(size=(50, 4, states)), rng.normal(size=(4, states))
    precisions = rng.random((4, states))
    costs = ((features[:, :, None] - centres[:, :, None]) ** 2 * precisions[:, :, None]).sum(axis=1)
    orders = match_draws(features, centres, precisions, np.ones((states, states), bool))
    np.testing.assert_array_equal(orders, [linear_sum_assignment(cost)[1] for cost in costs])


def test_shuffled_draws_of_twenty_states_are_brought_into_line():
    rng = np.random.default_rng(0)
    shuffles = rng.permuted(np.tile(np.arange(20), (2000, 1)), axis=1)
    features = np.take_along_axis(
        rng.normal(rng.normal(size=(8, 20)), 0.1, (2000, 8, 20)), shuffles[:, None], 2
    )
    orders = align(features, Symmetry(np.ones((20, 20))))
    assert len(np.unique(np.take_along_axis(shuffles, orders, 1), axis=0)) == 1


def test_a_ring_of_states_is_only_ever_turned():
    ring = Symmetry(np.eye(3) + np.roll(np.eye(3), 1, axis=1))
    orders = align(np.random.default_rng(0).normal(size=(200, 2, 3)), ring)
    assert np.unique(orders, axis=0).tolist() == [[0, 1, 2], [1, 2, 0], [2, 0, 1]]
