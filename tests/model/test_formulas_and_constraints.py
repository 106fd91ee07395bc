"""Formulas on every parameter, fixed values, known states and higher orders, against plain calculations."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import sojourn as sj
from tests import naive

MATRIX = np.array([[0.8, 0.2], [0.3, 0.7]])
TRUTH = np.tile(np.repeat([0, 1], 50), 3)


@pytest.fixture(scope="module")
def blocks():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"y": rng.normal(3 * TRUTH), "x": rng.normal(size=300), "g": rng.choice(list("pqr"), 300)}
    )


def test_a_formula_on_every_parameter_and_on_the_initial_distribution(blocks):
    data = blocks[:8].assign(
        id=[0] * 5 + [1] * 3, g=list("pqrpqrqp"), n=[0, 3, 1, 7, 2, 0, 4, 1], area=np.arange(1, 9)
    )
    group = "factor(g, levels=['p', 'q', 'r'])"
    emissions = [
        sj.StudentT("y", mean=f"x * {group}", sd="x", df="x"),
        sj.Poisson("n", rate="offset(log(area)) + y"),
    ]
    values = {
        "transitions": MATRIX,
        "transitions:lag(y)": [[0, 0.5], [-0.4, 0]],
        "initial": [0.6, 0.4],
        "initial:x": [0, 1.5],
        "y.mean": [0, 1],
        "y.mean:x": [0.3, -0.2],
        f"y.mean:{group}": [[0.5, 1], [-1, 2]],
        f"y.mean:x:{group}": [[0.1, 0.2], [0.3, 0.4]],
        "y.sd": [1, 2],
        "y.sd:x": [0.2, -0.1],
        "y.df": [3, 8],
        "y.df:x": [-0.3, 0.4],
        "n.rate": [0.4, 0.8],
        "n.rate:y": [0.1, -0.2],
    }
    hmm = sj.Model(2, emissions, sj.Transitions("lag(y)"), initial="x", sequence="id").given(values)
    v, expected = {key: np.array(value) for key, value in values.items()}, 0
    for _, rows in data.groupby("id"):
        x, y, n, area = (rows[[name]].to_numpy() for name in ("x", "y", "n", "area"))
        dummies = rows[["g"]].to_numpy() == ["q", "r"]
        mean = (
            v["y.mean"]
            + x * v["y.mean:x"]
            + dummies @ v[f"y.mean:{group}"].T
            + x * dummies @ v[f"y.mean:x:{group}"].T
        )
        logs = stats.t.logpdf(
            y, v["y.df"] * np.exp(x * v["y.df:x"]), mean, v["y.sd"] * np.exp(x * v["y.sd:x"])
        )
        logs += stats.poisson.logpmf(n, area * v["n.rate"] * np.exp(y * v["n.rate:y"]))
        matrices = special.softmax(
            np.log(MATRIX) + np.roll(y, 1)[..., None] * v["transitions:lag(y)"], axis=-1
        )
        initial = special.softmax(np.log(v["initial"]) + x[0] * v["initial:x"])
        expected += special.logsumexp(naive.enumerate_paths(initial, matrices, logs)[1])
    assert hmm.score(data) == pytest.approx(expected)


def test_effects_on_the_initial_distribution_and_of_past_values_are_recovered():
    model = sj.Model(2, sj.Normal("y"), sj.Transitions("lag(y)"), initial="x", sequence="id")
    values = {
        "transitions": MATRIX,
        "transitions:lag(y)": [[0, 0.8], [-0.3, 0]],
        "y.mean": [0, 3],
        "y.sd": [1, 1],
    }
    truth = model.given(values | {"initial": [0.6, 0.4], "initial:x": [0, 1.5]})
    data = truth.simulate(
        8, 500, covariates={"x": np.random.default_rng(0).normal(size=500).repeat(8)}, seed=0
    )
    fit = model.fit(data, starts=2)
    for key, value in truth.parameters.items():
        assert (np.abs(fit.parameters[key] - value) <= 4 * fit.standard_errors[key]).all(), key
    assert fit.standard_errors["initial:x"][1] < 0.3


@pytest.mark.parametrize(
    ("family", "fixed", "count"),
    [
        (sj.Normal("y", mean="x"), {"y.mean": [0, None], "y.mean:x": [None, 0.25], "y.sd": 1}, 4),
        (sj.StudentT("y"), {"y.df": 5, "transitions": [[0.98, 0.02], [None, None]]}, 5),
        (sj.Mixture(sj.Normal("y")), {"y.weights": [0.3, 0.7], "y.sd": 0.9}, 6),
        (sj.MultivariateNormal(["y", "x"]), {"y,x.cov": [[1, 0.1], [0.1, 1]], "y,x.mean": [None, 0]}, 4),
        (sj.Ordinal("g", list("pqr")), {"g.probs": [[0.5, 0.3, 0.2], [None] * 3]}, 4),
    ],
    ids=["Normal", "StudentT", "Mixture", "MultivariateNormal", "Ordinal"],
)
def test_fixed_values_neither_move_nor_count(family, fixed, count, blocks):
    fit = sj.Model(2, family, fixed=fixed).fit(blocks, starts=2)
    assert fit.n_parameters == count
    for key, values in fixed.items():
        values = np.broadcast_to(np.array(values, float), fit.parameters[key].shape)
        held = ~np.isnan(values)
        np.testing.assert_allclose(fit.parameters[key][held], values[held], atol=1e-12)
        np.testing.assert_allclose(fit.standard_errors[key][held], 0, atol=1e-9)


def test_with_every_state_known_the_estimates_are_counts_and_group_means(blocks):
    known = 1 - TRUTH  # against the order of the means, which must not undo it
    fit = sj.Model(2, sj.Normal("y"), initial="free", known_states="known").fit(blocks.assign(known=known))
    groups = blocks.y.groupby(known)
    np.testing.assert_allclose(
        fit.parameters["transitions"], pd.crosstab(known[:-1], known[1:], normalize="index"), 1e-4
    )
    np.testing.assert_allclose(fit.parameters["y.mean"], groups.mean(), atol=1e-6)
    np.testing.assert_allclose(fit.parameters["y.sd"], groups.std(ddof=0), atol=1e-6)
    np.testing.assert_allclose(fit.parameters["initial"], [0, 1], atol=1e-6)


def test_a_few_known_states_have_probability_one(blocks):
    rows, names = np.arange(5, 300, 30), np.array(["high", "low"])
    data = blocks.assign(known=pd.Series(names[1 - TRUTH[rows]], rows))
    fit = sj.Model(["high", "low"], sj.Normal("y"), known_states="known").fit(data)
    np.testing.assert_allclose(fit.smoothed().to_numpy()[rows, 1 - TRUTH[rows]], 1)
    assert (fit.decode() == names[1 - TRUTH]).mean() > 0.97
    with pytest.raises(sj.SojournError, match="'hgih' in row 5"):
        fit.score(data.assign(known=data.known.mask(data.index == 5, "hgih")))


def test_an_unseen_level_is_named(blocks):
    fit = sj.Model(1, sj.Normal("y", mean="g")).fit(blocks)
    with pytest.raises(sj.SojournError, match="'g' has the label 's' in row 7"):
        fit.score(blocks.assign(g=blocks.g.mask(blocks.index == 7, "s")))


@pytest.mark.parametrize(
    "options",
    [
        {"emissions": sj.Normal("y", mean="x + g + twice")},
        {"emissions": sj.StudentT("y", sd="x + twice")},
        {"emissions": sj.Normal("y"), "transitions": sj.Transitions("x + twice")},
    ],
)
def test_collinear_terms_are_named(options, blocks):
    with pytest.raises(sj.SojournError, match="'twice' is collinear with 'x'"):
        sj.Model(2, **options).fit(blocks.assign(twice=2 * blocks.x + 1))


def test_a_spline_outside_its_range_is_named(blocks):
    fit = sj.Model(1, sj.Normal("y", mean="spline(x, df=4)")).fit(blocks)
    with pytest.raises(sj.SojournError, match=r"spline\(x, df=4\)' is defined from .* row 3 has 9"):
        fit.score(blocks.assign(x=blocks.x.mask(blocks.index == 3, 9)))


def test_a_row_without_its_covariate_is_kept_and_counted(blocks):
    data = blocks.assign(x=blocks.x.mask(blocks.index % 100 == 3))
    fit = sj.Model(2, sj.StudentT("y", mean="x"), sj.Transitions("x")).fit(data, starts=1)
    notes = " ".join(fit.summary().notes)
    assert (fit.n_observations, len(fit.decode())) == (297, 300)
    assert "3 values of y went unscored" in notes
    assert "At 3 steps a missing transition covariate" in notes


@pytest.mark.parametrize("order", [2, 3])
def test_a_higher_order_equals_path_enumeration(order):
    """The chain starts from the stationary distribution of the last `order` states."""
    rng, length = np.random.default_rng(order), 7
    moves, y = rng.dirichlet([2, 2], (2,) * order), rng.normal(0.5, 1, length)
    hmm = sj.Model(2, sj.Normal("y"), sj.Transitions(order=order)).given(
        {"transitions": moves, "y.mean": [0, 1], "y.sd": 1}
    )
    histories = np.full((2,) * order, 0.5**order)
    for _ in range(500):
        histories = (histories[..., None] * moves).sum(axis=0)
    paths = np.array(list(itertools.product([0, 1], repeat=length)))
    joint = histories[tuple(paths.T[:order])] * stats.norm.pdf(y, paths).prod(axis=1)
    for t in range(order, length):
        joint *= moves[tuple(paths.T[t - order : t + 1])]
    assert hmm.score(y) == pytest.approx(np.log(joint.sum()))
    np.testing.assert_allclose(hmm.smoothed(y)[1], joint @ paths / joint.sum())
    np.testing.assert_array_equal(hmm.decode(y), paths[joint.argmax()])
    for count in range(1, order + 1):  # so short that the history reaches back before the start
        for short in rng.normal(0.5, 0.5, (10, count)):
            prior = histories.reshape(2**count, -1).sum(axis=1)
            own = paths[: 2**count, -count:]
            assert (
                hmm.decode(short) == own[(prior * stats.norm.pdf(short, own).prod(axis=1)).argmax()]
            ).all()
    np.testing.assert_allclose(hmm.stationary().iloc[0], histories.reshape(2, -1).sum(axis=1))


def test_a_second_order_chain_is_recovered_and_chosen():
    moves = np.array([[[0.2, 0.8], [0.1, 0.9]], [[0.9, 0.1], [0.8, 0.2]]])  # it stays twice, and then leaves
    first, second = (sj.Model(2, sj.Normal("y"), sj.Transitions(order=order)) for order in (1, 2))
    data = second.given({"transitions": moves, "y.mean": [0, 3], "y.sd": 1}).simulate(1500, seed=0)
    best = sj.compare([first, second], data, starts=4).best
    assert best.n_parameters == 8
    assert (np.abs(best.parameters["transitions"] - moves) < 4 * best.standard_errors["transitions"]).all()
    assert best.check().passed


def test_the_cap_on_the_order_is_stated():
    with pytest.raises(sj.SojournError, match="Order 4 expands 3 states to 81; the limit is 64"):
        sj.Model(3, sj.Normal("y"), sj.Transitions(order=4))
