"""Parameters against a covariate: the table of `effects`, its bands and its refusals."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sojourn as sj
from tests import shown

BOUNDS = ["estimate", "lower", "upper"]


def test_one_state_gives_the_bands_of_a_poisson_regression():
    api = pytest.importorskip("statsmodels.formula.api")
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(100, 104, 300), "z": rng.normal(size=300)})
    data["n"] = rng.poisson(np.exp(0.4 * (data.x - 100) + 0.3 * data.z))
    fit = sj.Model(1, sj.Poisson("n", rate="x + z")).fit(data)
    peer = api.poisson("n ~ x + z", data).fit(disp=0)
    for at, z in [(None, data.z.mean()), ({"z": 2}, 2)]:
        table = fit.effects("x", at=at, level=0.9)
        assert table.index[[0, -1]].tolist() == [data.x.min(), data.x.max()]
        rows = np.column_stack([np.ones(len(table)), table.index, np.full(len(table), z)])
        errors = np.sqrt(np.einsum("ti,ij,tj->t", rows, peer.cov_params(), rows))
        logs = (rows @ peer.params)[:, None] + np.outer(errors, stats.norm.ppf([0.5, 0.05, 0.95]))
        np.testing.assert_allclose(table[BOUNDS], np.exp(logs), rtol=1e-4)


def test_a_posteriors_bands_are_the_quantiles_of_its_draws():
    posterior = shown.posterior("regression")
    table = posterior.effects("x", values=[12.0], at={"shift": "night"})
    draws = posterior.draws
    night = draws["y.mean:factor(shift, levels=['day', 'night'])"]
    means = (draws["y.mean"] + 12 * draws["y.mean:x"] + night).reshape(-1, 2)
    expected = np.column_stack([means.mean(axis=0), *np.quantile(means, [0.025, 0.975], axis=0)])
    np.testing.assert_allclose(table[BOUNDS], expected, rtol=1e-9)
    assert posterior.effects("shift").index.tolist() == ["day", "night"] * 2


def test_the_long_run_at_a_value_is_the_two_state_formula():
    table = shown.fit("animals").effects(values=[-0.5, 0.7])
    matrices = shown.fit("animals").transition_matrix({"water": [-0.5, 0.7]})
    moves, shares = (table[table.parameter == name].estimate for name in ("transitions", "stationary"))
    np.testing.assert_allclose(moves, matrices.transpose(1, 2, 0).ravel())
    np.testing.assert_allclose(shares[:2], matrices[:, 1, 0] / (matrices[:, 1, 0] + matrices[:, 0, 1]))
    assert ((table.lower > 0) & (table.lower < table.estimate) & (table.estimate < table.upper)).all()


def test_a_cycle_is_periodically_stationary_also_beside_another_covariate():
    cycle = "cyclic(hour, period=6, df=2)"
    hmm = sj.Model(2, sj.Poisson("n"), sj.Transitions("x", stay=cycle)).given(
        {
            "transitions": shown.STICKY,
            "transitions:x": [[0, 1], [-1, 0]],
            f"transitions.stay:{cycle}": [[3, -2], [-3, 1]],
            "n.rate": [1, 5],
        }
    )
    shares, seen = np.array([1.0, 0.0]), []
    for matrix in np.tile(hmm.transition_matrix({"hour": list(range(6)), "x": 0.5}), (100, 1, 1)):
        seen.append(shares := shares @ matrix)
    table = hmm.effects("hour", "stationary", values=range(6), at={"x": 0.5})
    np.testing.assert_allclose(table.estimate, np.transpose(seen[-6:]).ravel())
    assert table.lower.isna().all()


def test_a_day_is_indexed_by_the_clock_and_an_autoregression_is_no_covariate():
    fit = shown.fit("co2")
    table = fit.effects(parameter="stationary")
    assert table.index[[0, 288]].tolist() == [pd.Timedelta(0), pd.Timedelta("1D")]
    np.testing.assert_allclose(table[table.state == 1].estimate[:288], fit.stationary()[1])


def test_a_move_estimated_at_zero_has_a_bound_and_leaves_its_row_alone():
    rng = np.random.default_rng(0)
    path = np.repeat(np.tile([0, 1, 2], 300), rng.geometric(0.1, 900))
    data = pd.DataFrame({"y": rng.normal(10 * path), "x": rng.normal(size=len(path))})
    fit = sj.Model(3, sj.Normal("y"), sj.Transitions(stay="x")).fit(data, starts=1)
    table = fit.effects(parameter="transitions", values=[0]).set_index(["state", "component"])
    visits = (path[:-1] == 0).sum()
    assert table.upper[0, 2] == pytest.approx(1 - 0.025 ** (1 / visits), rel=1e-3)
    leaving = table.estimate[0, 1]
    binomial = np.sqrt(leaving * (1 - leaving) / visits)
    assert table.upper[0, 1] - table.lower[0, 1] == pytest.approx(2 * 1.96 * binomial, rel=0.02)


def test_a_long_axis_on_an_edge_does_not_inflate_the_errors_in_its_row():
    rng = np.random.default_rng(0)
    path = np.repeat(np.tile([0, 1, 2], 30), rng.geometric(0.1, 90))
    uncertainty = sj.Model(3, sj.Normal("y")).fit(rng.normal(10 * path), starts=1)._estimate.uncertainty
    place = uncertainty.problem.layout.blocks["transitions"].index[0, 2, 0]
    coefficients, axis = uncertainty.coefficients.copy(), np.zeros_like(uncertainty.axes)
    coefficients[place], axis[0, place] = -27, 25_000  # as a fit to real CO2 readings had them
    edge = replace(uncertainty, coefficients=coefficients, axes=axis, flat_axes=np.zeros(len(axis), bool))
    assert edge.standard_errors["transitions"].max() < 1e-6


def test_an_angles_effect_runs_smoothly_across_pi():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(-1, 1, 300)})
    data["angle"] = rng.vonmises(np.pi + 0.5 * data.x, 4)
    fit = sj.Model(1, sj.VonMises("angle", mean="x")).fit(data)
    crossing = (np.pi - fit.parameters["angle.mean"][0] % (2 * np.pi)) / fit.parameters["angle.mean:x"][0]
    table = fit.effects(values=[-1, crossing, 1])
    assert (table.upper - table.lower).between(0.1, 0.3).all()
    assert np.ptp(fit.plot.effects().axes[0].lines[0].get_ydata()) == pytest.approx(1, abs=0.2)


def test_a_count_of_trials_is_no_covariate():
    hmm = sj.Model(1, sj.Binomial("k", trials="n", prob="x")).given({"k.prob": 0.5, "k.prob:x": 1})
    assert hmm.effects(values=[np.log(3)]).estimate.tolist() == pytest.approx([0.75])


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("counts", {}, "depends on a covariate"),
        ("regression", {}, "Name the covariate. The choices are: x, shift"),
        ("regression", {"covariate": "xx"}, "Did you mean 'x'"),
        ("regression", {"covariate": "x", "parameter": "y.means"}, "Did you mean 'y.mean'"),
        ("regression", {"covariate": "x", "parameter": "stationary"}, "Nothing in 'transitions'"),
        ("regression", {"covariate": "shift", "values": ["noon"]}, "'noon'"),
        ("regression", {"covariate": "x", "at": {"shift": ["day", "night"]}}, "one value"),
        ("animals", {"level": 95}, "between 0 and 1"),
        ("animals", {"values": []}, "values must be"),
    ],
)
def test_mistakes_are_named(name, arguments, message):
    with pytest.raises(sj.SojournError, match=message):
        shown.fit(name).effects(**arguments)


def test_the_range_of_a_censored_lag_ends_at_the_limit():
    """Formulas read a value past the instrument's limit as the limit."""
    y = np.random.default_rng(0).normal(size=200)
    fit = sj.Model(1, sj.Normal("y", mean="lag(y)", censored_above=1)).fit(y)
    assert y.max() > 1.5
    assert fit.effects().index.max() == 1
