"""Laplace's approximation against exact likelihoods, quadrature and finite differences; and smooths."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, special, stats

import sojourn as sj
from sojourn.estimation.laplace.reparameterisation import Reparameterisation
from sojourn.formulas.penalised import open_smooth, periodic_smooth
from sojourn.kernels.threads import serial_algebra
from sojourn.model.random_effects import block_arrow as arrow
from sojourn.model.random_effects.inner_problem import EXACT

MOVES = [[0.9, 0.1], [0.2, 0.8]]


@pytest.fixture(scope="module")
def panel():
    """Twelve subjects at four sites, each doing three tasks for eight steps. One state is enough for y."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.repeat(range(12), 24), "task": np.tile(np.repeat(range(3), 8), 12)})
    frame = frame.assign(site=frame.id // 3, x=rng.uniform(1, 4, len(frame)))
    own = rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 0.25]], 12)[frame.id]
    level = (
        own[:, 0] + own[:, 1] * frame.x + 3 * rng.normal(size=4)[frame.site] + rng.normal(size=3)[frame.task]
    )
    state = np.cumsum(rng.random(len(frame)) < 0.2) % 2
    return frame.assign(
        y=level + np.sin(3 * frame.x) + rng.normal(0, 0.5, len(frame)),
        switching=5 * state + own[:, 0] / 2 + np.sin(3 * frame.x) / 2 + rng.normal(size=len(frame)),
        count=rng.poisson(np.exp(0.5 + 2 * state + own[:, 1] / 2)),
    )


def same(column):
    return column.to_numpy()[:, None] == column.to_numpy()


def gaussian(frame, mean, covariance, sd):
    with serial_algebra:
        root = np.linalg.cholesky(covariance + sd**2 * np.eye(len(frame)))
        z = linalg.solve_triangular(root, frame.y - mean, lower=True)
    return stats.norm.logpdf(z).sum() - np.log(root.diagonal()).sum()


def test_a_correlated_slope_gives_the_exact_mixed_model(panel):
    panel = panel.assign(y=panel.y + np.cos(panel.id) * panel.x)
    fit = sj.Model(1, sj.Normal("y", mean="(x | p | id)"), sequence=["id", "task"]).fit(panel)
    design = np.column_stack([np.ones(len(panel)), panel.x])

    def exact(p):
        covariance = np.outer(p[3:5], p[3:5]) * [[1, p[5]], [p[5], 1]]
        return gaussian(panel, design @ p[:2], design @ covariance @ design.T * same(panel.id), p[2])

    keys = ["y.mean", "y.mean:x", "y.sd", "y.mean:sd(id)", "y.mean:x:sd(id)", "cor(p)"]
    found, errors = (
        np.array([values[key].ravel()[int(key == "cor(p)")] for key in keys])
        for values in (fit.parameters, fit.standard_errors)
    )
    moves = np.diag(errors) / 100
    hessian = np.array(
        [
            [
                exact(found + a + b) - exact(found + a - b) - exact(found - a + b) + exact(found - a - b)
                for a in moves
            ]
            for b in moves
        ]
    )
    assert fit.log_likelihood == pytest.approx(exact(found), abs=1e-6)
    assert max(abs(exact(found + move) - exact(found - move)) for move in moves) < 5e-5
    np.testing.assert_allclose(np.diag(np.linalg.inv(-hessian / 4)), 1e4, rtol=0.01)


@pytest.mark.parametrize("formula", ["(x | p | id)", "smooth(x) + (1 | id)"])
def test_the_units_and_offset_of_a_covariate_do_not_matter(formula, panel):
    model = sj.Model(2, sj.Normal("switching", mean=formula), sequence="id")
    plain, moved = model.fit(panel), model.fit(panel.assign(x=panel.x / 1000 + 2))
    assert moved.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-4)
    assert moved.score() == pytest.approx(plain.log_likelihood, abs=1e-4)


def test_a_perfect_correlation_is_flagged_and_keeps_an_interval(panel):
    fit = sj.Model(1, sj.Normal("y", mean="(x | p | id)"), sequence="id").fit(panel)
    row = fit.summary().parameters.iloc[-1]
    assert fit.converged
    assert row.boundary
    assert abs(row.estimate) == pytest.approx(1, abs=1e-5)
    assert row.upper - row.lower > 0.1


@pytest.mark.parametrize("largest_block", [arrow.MAX_BLOCK, 1])
@pytest.mark.parametrize("other", ["site", "task"])
def test_nested_and_crossed_groups_give_the_exact_mixed_model(other, largest_block, panel, monkeypatch):
    monkeypatch.setattr(arrow, "MAX_BLOCK", largest_block)
    fit = sj.Model(1, sj.Normal("y", mean=f"(1 | id) + (1 | {other})"), sequence=["id", "task"]).fit(panel)
    found = np.concatenate(
        [fit.parameters[key] for key in ("y.mean", "y.sd", "y.mean:sd(id)", f"y.mean:sd({other})")]
    )

    def exact(p):
        covariance = p[2] ** 2 * same(panel.id) + p[3] ** 2 * same(panel[other])
        return gaussian(panel, np.full(len(panel), p[0]), covariance, p[1])

    assert fit.log_likelihood == pytest.approx(exact(found), abs=1e-6)
    assert fit.score() == pytest.approx(exact(found), abs=1e-6)
    assert np.abs(optimize.approx_fprime(found, exact, 1e-6)).max() < 0.01


def test_too_many_crossed_effects_are_refused():
    frame = pd.DataFrame({"a": np.repeat(range(1200), 2), "b": np.roll(np.repeat(range(1200), 2), 1)})
    model = sj.Model(1, sj.Normal("y", mean="(1 | a) + (1 | b)"), sequence=["a", "b"])
    with pytest.raises(sj.SojournError, match="1,200 random effects of crossed"):
        model.fit(frame.assign(y=np.sin(frame.index)))


def test_intervals_match_those_of_a_balanced_one_way_design(panel):
    table = sj.Model(1, sj.Normal("y", mean="(1 | id)"), sequence="id").fit(panel).summary().parameters
    means, within = panel.groupby("id").y.mean(), panel.groupby("id").y.var().mean() / 24
    for name, expected in {
        "y.mean[0]": stats.ttest_1samp(means, 0).confidence_interval(),
        "y.mean:sd(id)[0]": np.sqrt(11 * means.var() / stats.chi2(11).ppf([0.975, 0.025]) - within),
    }.items():
        np.testing.assert_allclose(table.loc[name, ["lower", "upper"]].astype(float), expected, atol=0.01)


def test_the_score_is_close_to_quadrature():
    model = sj.Model(
        2, sj.Poisson("y", rate="(1 | id)", shared="rate:sd(id)"), sj.Transitions(), sequence="id"
    )
    hmm = model.given({"transitions": MOVES, "y.rate": [2, 10], "y.rate:sd(id)": 0.3})
    frame = hmm.simulate(150, 3, seed=0)
    nodes = np.linspace(-5, 5, 401)
    total = 0
    for _, counts in frame.groupby("id").y:
        rates = np.exp(0.3 * nodes)[:, None] * [2, 10]
        forward, logs = np.array([2 / 3, 1 / 3]), stats.norm.logpdf(nodes) + np.log(nodes[1] - nodes[0])
        for densities in stats.poisson.pmf(counts.to_numpy()[:, None, None], rates):
            forward = forward @ MOVES * densities
            logs += np.log(forward.sum(axis=1))
            forward /= forward.sum(axis=1, keepdims=True)
        total += special.logsumexp(logs)
    assert hmm.score(frame) == pytest.approx(total, abs=0.01)


FORMS = {
    "correlated": (sj.Normal("switching", mean="(x | p | id)"), sj.Transitions(stay="(1 | p | id)")),
    "crossed": (sj.Poisson("count", rate="(1 | id) + (1 | task)"), sj.Transitions("(x | site)")),
    "smooths": (
        sj.Normal("switching", mean="smooth(x, df=5) + (1 | id)"),
        sj.Transitions("smooth(x, period=2, df=3)"),
    ),
}


@pytest.mark.parametrize("held", [False, True])
@pytest.mark.parametrize("name", FORMS)
def test_the_gradient_equals_finite_differences(name, held, panel):
    fit = sj.Model(2, *FORMS[name], sequence=["id", "task"]).fit(panel, starts=1, max_iterations=0)
    coordinates = fit._estimate.coordinates
    if held:
        coordinates = Reparameterisation(
            coordinates.latent, coordinates.origin.holding(np.arange(36) % 2 == 0)
        )
    rng = np.random.default_rng(0)
    point = rng.uniform(0, 0.3, coordinates.size)

    def at(point):
        return coordinates.origin.moved(*coordinates.locate(point), EXACT)

    gradient = coordinates.gradient(point, at(point))
    for direction in rng.normal(size=(4, coordinates.size)):
        expected = (
            at(point + 1e-3 * direction).log_likelihood - at(point - 1e-3 * direction).log_likelihood
        ) / 2e-3
        assert gradient @ direction == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_a_smooth_is_the_ridge_regression_of_highest_marginal_likelihood(panel):
    frame = panel.assign(y=np.sin(3 * panel.x) + np.random.default_rng(1).normal(0, 0.5, len(panel)))
    fit = sj.Model(1, sj.Normal("y", mean="smooth(x)")).fit(frame)
    columns = open_smooth(((frame.x - frame.x.min()) / np.ptp(frame.x)).to_numpy(), 10).T
    design = np.column_stack([np.ones(len(frame)), columns - columns.mean(axis=0)])
    sd, spread = fit.parameters["y.sd"][0], fit.parameters["y.mean:sd(smooth(x))"][0]
    inverse = np.linalg.inv(design.T @ design / sd**2 + np.diag([0, 0] + [spread**-2] * 9))
    coefficients = inverse @ design.T @ frame.y / sd**2

    def marginal(logs):
        bends = design[:, 2:] * np.exp(logs[1])
        return gaussian(frame, design[:, :2] @ coefficients[:2], bends @ bends.T, np.exp(logs[0]))

    assert np.abs(optimize.approx_fprime(np.log([sd, spread]), marginal, 1e-6)).max() < 0.02
    np.testing.assert_allclose(fit.parameters["y.mean:smooth(x)"][0], coefficients[1:], atol=1e-3)
    np.testing.assert_allclose(
        fit.standard_errors["y.mean:smooth(x)"][0], np.sqrt(np.diag(inverse))[1:], rtol=0.15
    )
    assert fit.n_parameters == pytest.approx(np.trace(inverse @ design.T @ design) / sd**2 + 1, abs=0.02)
    assert fit.log_likelihood == pytest.approx(
        stats.norm(design @ coefficients, sd).logpdf(frame.y).sum(), abs=0.01
    )
    assert fit.score() == pytest.approx(fit.log_likelihood)


def test_a_periodic_smooth_finds_a_cycle_and_costs_nothing_without_one():
    waves = sj.Transitions(stay="sin(2 * pi * hour / 24)")
    values = {
        "transitions": MOVES,
        "y.mean": [0, 4],
        "y.sd": 1,
        "transitions.stay:sin(2 * pi * hour / 24)": [1.5, 0],
    }
    truth = sj.Model(2, sj.Normal("y"), waves).given(values)
    frame = truth.simulate(6000, covariates={"hour": np.arange(6000) % 24}, seed=0)
    fit = sj.Model(2, sj.Normal("y"), sj.Transitions(stay="smooth(hour, period=24)")).fit(frame)
    hours = {"hour": np.arange(24)}
    np.testing.assert_allclose(fit.transition_matrix(hours), truth.transition_matrix(hours), atol=0.05)
    assert 8 < fit.n_parameters < 13  # 6, a few for the cycle, and far from the 20 coefficients
    assert len(fit.stationary()) == 24


def test_smooths_join_up_round_a_cycle_and_run_straight_beyond_their_range():
    np.testing.assert_allclose(*periodic_smooth(np.array([0, 1 - 1e-9]), 10).T, atol=1e-7)
    for shares in ([0.999, 1, 1.001], [1, 2, 3], [-2, -1, 0]):
        np.testing.assert_allclose(np.diff(open_smooth(np.array(shares, float), 10), 2), 0, atol=1e-4)


@pytest.mark.parametrize("states", [1, 2])
def test_differences_between_groups_are_not_taken_for_persistence(states):
    values = {"y.mean": [0, 1][:states], "y.sd": 0.1, "y.mean:sd(id)": 3, "y.ar": 0.1}
    model = sj.Model(states, sj.Normal("y", ar=1, mean="(1 | id)", shared="mean:sd(id)"), sequence="id")
    truth = model.given(values | {"transitions": 0.8 * np.eye(states) + 0.2 / states})
    data = truth.simulate(100, 6, seed=0)
    assert model.fit(data).log_likelihood > truth.score(data)
