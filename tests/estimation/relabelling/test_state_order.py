"""Which state is which: by a start, by the first parameter that switches, or by order_by."""

import numpy as np
import pytest

import sojourn as sj

STICKY = [[0.9, 0.1], [0.1, 0.9]]
STATE = np.arange(900) // 30 % 3
NOISE = np.random.default_rng(0).normal(size=(3, 900))


@pytest.mark.parametrize("options", [{}, {"starts": 20}, {"method": "em"}], ids=str)
def test_a_start_says_which_state_is_which(options):
    model = sj.Model(["on", "off"], sj.Normal("y"))
    truth = model.given({"transitions": STICKY, "y.mean": [10, 0], "y.sd": 1})
    fit = model.fit(truth.simulate(500, seed=0), start=truth, **options)
    np.testing.assert_allclose(fit.parameters["y.mean"], [10, 0], atol=0.2)


def test_a_starts_states_go_by_their_names():
    start = sj.Model(["on", "off"], sj.Normal("y")).given(
        {"transitions": STICKY, "y.mean": [10, 0], "y.sd": 1}
    )
    fit = sj.Model(["off", "on"], sj.Normal("y")).fit(start.simulate(500, seed=0), start=start)
    np.testing.assert_allclose(fit.parameters["y.mean"], [0, 10], atol=0.2)


def test_a_start_that_ends_degenerate_gives_way_to_the_search_in_its_own_order():
    y = np.where(STATE[:600] == 0, 3, 1) * NOISE[0, :600]
    y[100] = 9.0
    model = sj.Model(2, sj.Normal("y"))
    start = model.given({"transitions": STICKY, "y.mean": [9, 0], "y.sd": [0.2, 2]})
    cold, warm = model.fit(y), model.fit(y, start=start)
    assert "Degenerate optima were rejected" in repr(warm)
    assert warm.log_likelihood == pytest.approx(cold.log_likelihood, abs=1e-3)
    np.testing.assert_allclose(warm.parameters["y.sd"], [3, 1], rtol=0.15)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("family", "fixed"), [(sj.Normal("y", shared=["mean"]), None), (sj.Normal("y"), {"y.mean": 0})], ids=str
)
def test_with_one_mean_the_sds_rise(family, fixed, seed):
    fit = sj.Model(3, family, fixed=fixed).fit(np.array([9, 1, 3])[STATE] * NOISE[seed], seed=seed)
    np.testing.assert_allclose(fit.parameters["y.sd"], [1, 3, 9], rtol=0.2)


def test_a_later_column_orders_the_states_if_nothing_of_the_first_switches():
    data = {"a": NOISE[0], "b": np.array([8, 0, 4])[STATE] + NOISE[1]}
    fit = sj.Model(3, [sj.Normal("a", shared=["mean", "sd"]), sj.Normal("b")]).fit(data)
    np.testing.assert_allclose(fit.parameters["b.mean"], [0, 4, 8], atol=0.3)


@pytest.mark.parametrize(
    ("order_by", "means"),
    [(None, [0, 20, 40]), ("a.sd", [20, 40, 0]), ("b", [40, 0, 20]), ("b.mean:x", [40, 20, 0])],
)
def test_order_by_names_a_parameter_or_a_response(order_by, means):
    data = {
        "a": 20 * STATE + np.array([3, 1, 2])[STATE] * NOISE[0],
        "b": np.array([5, 10, 0])[STATE] - STATE * NOISE[2] + NOISE[1],
        "x": NOISE[2],
    }
    fit = sj.Model(3, [sj.Normal("a"), sj.Normal("b", mean="x")], order_by=order_by).fit(data)
    np.testing.assert_allclose(fit.parameters["a.mean"], means, atol=0.5)


def test_order_by_refuses_what_cannot_order():
    with pytest.raises(sj.SojournError, match=r"Did you mean 'y\.sd'"):
        sj.Model(2, sj.Normal("y"), order_by="y.sdev").fit(NOISE[0])
    with pytest.raises(sj.SojournError, match="does not differ between the states"):
        sj.Model(2, sj.Normal("y", shared=["sd"]), order_by="y.sd").fit(NOISE[0])
