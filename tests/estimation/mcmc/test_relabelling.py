"""One order of the states: in a fit and a posterior, on every seed, and in every group. All data are simulated."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import sojourn as sj
from sojourn.estimation.mcmc.convergence import r_hat
from sojourn.estimation.mcmc.general import sampling

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.errors.SojournWarning")

STICKY = [[0.9, 0.1], [0.1, 0.9]]
SERIES = sj.Model(2, sj.Normal("y")).given({"transitions": STICKY, "y.mean": [0, 3], "y.sd": 1})
GROUPED = sj.Model(2, sj.Normal("y", mean="(1 | id)"), sequence="id")


def starting_at(first):
    y = SERIES.simulate(200, seed=0).y.to_numpy()
    return {"y": np.append(first, y)}


def rises(result):
    return bool(np.diff(result.parameters["y.mean"])[0] > 0)


@pytest.mark.parametrize(
    ("initial", "first", "expected"),
    [
        ([0.9, 0.1], 4, True),  # the other order is only 9 times as likely
        ([0.99, 0.01], 4, False),
        ([0.99, 0.01], -1, True),
        ([0.99, 0.01], np.nan, True),
        ([1, 0], 4, False),
        ([1, 0], np.nan, True),
        ([0, 1], np.nan, True),
    ],
)
def test_fixed_initial_probabilities_order_the_states_only_on_strong_evidence(initial, first, expected):
    model, data = sj.Model(2, sj.Normal("y"), initial=initial), starting_at(first)
    for seed in range(2):
        posterior = model.sample(data, draws=100, burn_in=100, seed=seed)
        assert rises(model.fit(data, seed=seed)) == expected
        assert ((np.diff(posterior.draws["y.mean"]) > 0) == expected).all()


def test_fit_and_sample_agree_on_either_side_of_the_threshold():
    model, low, high = sj.Model(2, sj.Normal("y"), initial=[0.99, 0.01]), -1.0, 4.0
    for _ in range(8):
        middle = (low + high) / 2
        low, high = (middle, high) if rises(model.fit(starting_at(middle), starts=2)) else (low, middle)
    for seed in range(3):
        found = [rises(model.sample(starting_at(y), draws=100, burn_in=50, seed=seed)) for y in (low, high)]
        assert found == [True, False]


@pytest.mark.parametrize(
    ("model", "first"),
    [
        (sj.Model(2, sj.StudentT("y", shared="df"), initial=[0.9, 0.1]), 4),
        (sj.Model(2, sj.StudentT("y", shared="df"), initial=[0.99, 0.01]), 4),
        (sj.Model(2, sj.Normal("y"), fixed={"y.sd": [None, 0.9]}), 0),
        (sj.Model(2, sj.Normal("y"), fixed={"y.sd": [0.9, None]}), 0),
    ],
)
def test_hamiltonian_steps_take_the_order_of_the_fit(model, first):
    data = starting_at(first)
    assert rises(model.sample(data, draws=20, burn_in=20)) == rises(model.fit(data))


@pytest.mark.parametrize(("move", "expected"), [((0, 2), [0, 4, 8]), ((0, 1), [0, 8, 4])])
def test_a_forbidden_move_that_suits_two_orders_leaves_the_more_sorted_one(move, expected):
    moves = [[0.9, 0.1, 0], [0.05, 0.9, 0.05], [0, 0.1, 0.9]]
    truth = sj.Model(3, sj.Normal("y")).given({"transitions": moves, "y.mean": [0, 4, 8], "y.sd": 1})
    model, data = sj.Model(3, sj.Normal("y"), sj.Transitions(forbid=[move])), truth.simulate(400, seed=0)
    for seed in range(2):
        for result in model.fit(data, seed=seed), model.sample(data, draws=100, burn_in=50, seed=seed):
            assert result.parameters["y.mean"] == pytest.approx(expected, abs=0.4)


@pytest.mark.parametrize("family", [sj.Normal, sj.StudentT])
def test_order_by_holds_in_a_posterior(family):
    data = SERIES.simulate(200, seed=0).eval("y = y + (1 - state) * y + state * (3 - y) / 2")
    posterior = sj.Model(2, family("y"), order_by="y.sd").sample(data, draws=30, burn_in=30)
    assert not rises(posterior) and np.diff(posterior.parameters["y.sd"]) > 0


def subjects(means, sds, count=30, length=60):
    values = {"transitions": STICKY, "y.mean": means, "y.sd": sds, "y.mean:sd(id)": 1}
    return GROUPED.given(values).simulate(length, count, seed=2)


def gaps(result, count=30):
    return np.array([np.diff(result.for_group(k).parameters["y.mean"])[0] for k in range(count)])


@pytest.fixture(scope="module")
def crossing():
    data = subjects([0, 1.5], [0.9, 0.4])
    assert (data.pivot_table("y", "id", "state").diff(axis=1)[1] < -0.3).sum() >= 3
    return data


@pytest.fixture(scope="module")
def posterior(crossing):
    return GROUPED.sample(crossing, draws=1000, burn_in=300)


def test_every_group_keeps_the_populations_order(posterior, crossing):
    fit = GROUPED.fit(crossing)
    assert (gaps(fit) > 0).all() and (gaps(posterior) > 0).all()
    assert (np.diff(posterior.group_draws()["y.mean"]) < 0).mean() < 0.002
    assert fit.score() == pytest.approx(fit.log_likelihood, abs=1e-4)
    assert "the other way round" in repr(fit) and "the other way round" in repr(posterior)
    np.testing.assert_allclose(fit.smoothed(crossing.assign(id=crossing.id + 100)), fit.smoothed(), atol=1e-3)


def test_groups_are_free_where_something_else_orders_the_states(crossing):
    by_sd = sj.Model(2, sj.Normal("y", mean="(1 | id)"), sequence="id", order_by="y.sd")
    assert (gaps(by_sd.fit(crossing)) > 0).sum() in range(3, 10)
    assert (gaps(GROUPED.fit(subjects([0, 0], [0.3, 2]))) < 0).sum() > 8


def test_both_samplers_draw_the_effects_of_an_ordered_pair_as_quadrature_does(monkeypatch):
    """Of the first group, whose data say little and lean the wrong way. Only the two means are free."""
    fixed = {"transitions": STICKY, "y.sd": 1, "y.mean:sd(id)": 1}
    model = sj.Model(2, sj.Normal("y", mean="(1 | id)"), sequence="id", fixed=fixed)
    data = subjects([0, 2], 1, count=4, length=20).assign(y=lambda d: d.y.mask(d.id == 0).fillna({0: 1.0}))
    priors, seen = {"y.mean": {"mean": [0, 2], "sd": 1e-3}}, []
    scatter = sampling.scatter
    monkeypatch.setattr(sampling, "scatter", lambda joint, *rest: seen.append(joint) or scatter(joint, *rest))
    low, high = np.meshgrid(np.linspace(-5, 5, 401), np.linspace(-3, 7, 401))
    density = (
        stats.norm.pdf(low) * stats.norm.pdf(high - 2) * (stats.norm.pdf(low - 1) + stats.norm.pdf(high - 1))
    )
    for has_tables, draws in (True, 3000), (False, 250):
        monkeypatch.setattr(sampling, "has_tables", lambda _, answer=has_tables: answer)
        found = np.diff(model.sample(data, draws=draws, burn_in=200, priors=priors).group_draws()["y.mean"])
        steepness, margin = seen[-1].penalty.contrasts.max(), seen[-1].penalty.margins[0]
        weights = density * np.exp(-(np.maximum(margin - steepness * (high - low), 0) ** 2) / 2)
        expected = np.average(high - low, weights=weights)
        assert expected > np.average(high - low, weights=density) + 0.2
        assert found[:, :, 0].mean() == pytest.approx(expected, abs=0.1)


def test_one_groups_chains_can_spoil_convergence(posterior, tmp_path):
    worst = max(posterior.summary().r_hat.max(), r_hat(posterior.group_draws()["y.mean"]).max())
    assert f"R-hat at most {worst:.3f}" in repr(posterior) and posterior.converged
    sampled = posterior._sampled
    effects = sampled.effects["id"].copy()
    effects[:1000, 7, 1] += 1
    split = sj.Posterior(replace(sampled, effects={"id": effects}))
    assert not split.converged and "for y.mean[1] of id 7" in repr(split)
    split.save(tmp_path / "model.json")
    with pytest.warns(sj.SojournWarning, match="chains disagree"):
        sj.load(tmp_path / "model.json")
