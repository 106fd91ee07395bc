"""Models with random effects as users meet them: parameters, simulation, fits, and known and unseen groups."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.model.random_effects.inner_problem import JointDensity, conditional_mode
from sojourn.model.random_effects.restarts import best_mode

BY_ID = "(1 | id)"
MOVES = [[0.9, 0.1], [0.15, 0.85]]
MODEL = sj.Model(2, sj.Normal("y", mean=BY_ID), sj.Transitions(BY_ID), sequence="id")
VALUES = {
    "transitions": MOVES,
    "y.mean": [0, 4],
    "y.sd": [0.8, 1.1],
    "y.mean:sd(id)": [0.5, 0.7],
    "transitions:sd(id)": 0.5,
}
TRUTH = MODEL.given(VALUES)


@pytest.fixture(scope="module")
def data():
    return TRUTH.simulate(120, 15, seed=3)


@pytest.fixture(scope="module")
def fit(data):
    return MODEL.fit(data)


def renamed(frame):
    return frame.assign(id=frame.id + 1000)


def test_known_answer(shared):
    fit = MODEL.fit(pd.read_csv(shared / "subjects_simulated.csv"))
    found = fit.parameters
    leaving = found["transitions"][[0, 1], [1, 0]]
    assert fit.converged
    assert fit.n_parameters == 10
    assert fit.log_likelihood == pytest.approx(-14577.5639, abs=1e-3)
    for values, expected in [
        (found["y.mean"], [0.0116, 3.1216]),
        (np.log(found["y.sd"]), [-0.2144, 0.0859]),
        (np.log(leaving / (1 - leaving)), [-2.2933, -1.6339]),
        (found["y.mean:sd(id)"], [0.3535, 0.4313]),
        (found["transitions:sd(id)"], [[0, 0.7621], [0.5008, 0]]),
    ]:
        np.testing.assert_allclose(values, expected, atol=2e-4)


def test_sds_of_transitions_may_be_given_without_the_diagonal():
    for sds in ([0.3, 0.6], [[0, 0.3], [0.6, 0]], [[None, 0.3], [0.6, None]]):
        hmm = MODEL.given(VALUES | {"transitions:sd(id)": sds})
        np.testing.assert_allclose(hmm.parameters["transitions:sd(id)"], [[0, 0.3], [0.6, 0]])


def test_simulated_groups_have_the_stated_spread_and_correlation():
    model = sj.Model(2, sj.Normal("y", mean="(1 | p | id)"), sequence="id")
    values = {"transitions": [[0.5, 0.5]] * 2, "y.mean": [0, 9], "y.sd": 0.01}
    frame = model.given(values | {"y.mean:sd(id)": [1, 2], "cor(p)": -0.6}).simulate(20, 600, seed=0)
    means = frame.pivot_table("y", "id", "state")
    np.testing.assert_allclose(means.std(), [1, 2], rtol=0.1)
    assert means[0].corr(means[1]) == pytest.approx(-0.6, abs=0.08)


def test_a_fit_simulates_new_groups_unless_known_ones_are_named(fit, data):
    assert not set(fit.simulate(5, 20, seed=0).id) & set(data.id)
    own = fit.simulate(20_000, covariates={"id": 4}, seed=0).groupby("state").y.mean()
    np.testing.assert_allclose(own, fit.for_group(4).parameters["y.mean"], atol=0.04)


def test_score_integrates_out_known_and_unseen_groups_alike(fit, data):
    assert fit.score() == pytest.approx(fit.log_likelihood, abs=1e-5)
    assert fit.score(renamed(data)) == pytest.approx(fit.log_likelihood, abs=1e-5)
    assert fit.score(data[data.id < 6]) + fit.score(data[data.id >= 6]) == pytest.approx(
        fit.score(), abs=1e-4
    )


def test_a_known_group_is_answered_by_its_own_hmm(fit, data):
    rows, own = data[data.id == 7], fit.for_group(id=7)
    effects = fit.random_effects.query("group == 7").set_index("effect").estimate
    shift = own.parameters["y.mean"] - fit.parameters["y.mean"]
    np.testing.assert_allclose(shift, effects[["y.mean[0]", "y.mean[1]"]])
    np.testing.assert_allclose(fit.transition_matrix(at={"id": [2, 7]})[1], own.transition_matrix())
    np.testing.assert_allclose(fit.stationary(at={"id": 7}), own.stationary())
    np.testing.assert_allclose(fit.for_group().transition_matrix(), fit.parameters["transitions"])
    for query in ("filtered", "smoothed", "decode", "residuals"):
        np.testing.assert_allclose(
            getattr(fit, query)().loc[rows.index], getattr(own, query)(rows), atol=1e-10
        )


def test_an_unseen_group_is_smoothed_with_the_effects_that_its_data_give(fit, data):
    np.testing.assert_allclose(fit.smoothed(renamed(data)), fit.smoothed(), atol=1e-5)


@pytest.mark.parametrize("query", ["filtered", "residuals"])
def test_an_unseen_group_does_not_see_its_future(query, fit, data):
    rows = pd.concat([data[data.id == 0], renamed(data[data.id == 1])])
    altered = rows.assign(y=rows.y.where(np.arange(240) < 170, rows.y + 1.5))
    answers = [getattr(fit, query)(frame).iloc[:170] for frame in (rows, altered, rows.iloc[:170])]
    np.testing.assert_allclose(answers[1], answers[0], atol=1e-7)
    np.testing.assert_allclose(answers[2], answers[0], atol=1e-7)


def test_an_unseen_group_is_learned_as_it_goes():
    odd = sj.Model(2, sj.Normal("y")).given({"transitions": MOVES, "y.mean": [1.2, 5.5], "y.sd": [0.8, 1.1]})
    rows = odd.simulate(300, seed=0).assign(id=0)
    assert TRUTH.for_group().residuals(rows).y[100:].mean() > 0.5
    assert abs(TRUTH.residuals(rows).y[100:].mean()) < 0.2


def test_the_file_keeps_each_group(fit, data, tmp_path):
    fit.save(tmp_path / "model.json")
    loaded = sj.load(tmp_path / "model.json")
    assert loaded.score(data) == fit.score()
    pd.testing.assert_frame_equal(loaded.filtered(data), fit.filtered())


def test_intervals_of_effects_cover_the_true_ones():
    rng = np.random.default_rng(0)
    effects = rng.normal(0, [0.5, 0.7], (100, 2))
    frame = MODEL.given(VALUES | {"y.mean:sd(id)": 0}).simulate(80, 100, seed=0)
    frame["y"] += effects[frame.id, frame.state]
    table = MODEL.fit(frame).random_effects.query("effect.str.startswith('y.mean')")
    assert 0.9 <= ((table.lower < effects.ravel()) & (effects.ravel() < table.upper)).mean() <= 0.99


def test_a_group_with_swapped_states_is_put_right():
    hmm = MODEL.given(VALUES | {"y.mean:sd(id)": 1.2})
    mode = MODEL.fit(hmm.simulate(120, 15, seed=0), start=hmm)._estimate.coordinates.origin.mode
    z, sds = mode.z.copy(), mode.inner.root.diagonal()
    means = mode.coefficients[0, 2:4]
    z[2:4] += (means[::-1] - means) / sds[2:]
    swapped = conditional_mode(JointDensity(mode.inner, z))
    assert swapped.log_integral < mode.log_integral - 3
    np.testing.assert_allclose(best_mode(swapped).z, mode.z, atol=1e-4)


def test_groups_that_lie_further_apart_than_the_states():
    model = sj.Model(2, sj.Normal("y", mean=BY_ID, shared="mean:sd(id)"), sequence="id")
    values = {"transitions": MOVES, "y.mean": [0, 2], "y.sd": 0.5, "y.mean:sd(id)": 6}
    frame = model.given(values).simulate(100, 15, seed=0)
    fit = model.fit(frame)
    assert fit.n_parameters == 7
    assert (fit.decode() == frame.state).mean() > 0.98


FAMILIES = {
    "Poisson": (sj.Poisson("y", rate=BY_ID), {"y.rate": [2, 12], "y.rate:sd(id)": 0.3}),
    "Categorical": (
        sj.Categorical("y", levels=[0, 1, 2], probs=BY_ID),
        {"y.probs": [[0.8, 0.15, 0.05], [0.05, 0.15, 0.8]], "y.probs:sd(id)": 0.4},
    ),
    "sd": (sj.Normal("y", sd=BY_ID), {"y.mean": [0, 4], "y.sd": 1, "y.sd:sd(id)": 0.3}),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_the_truth_is_recovered(name):
    family, values = FAMILIES[name]
    model = sj.Model(2, family, sj.Transitions(stay=BY_ID), sequence="id")
    truth = model.given(values | {"transitions": MOVES, "transitions.stay:sd(id)": 0.5})
    frame = truth.simulate(200, 40, seed=1)
    fit = model.fit(frame)
    assert fit.converged
    assert fit.log_likelihood > truth.score(frame)
    for key, errors in fit.standard_errors.items():
        assert (np.abs(fit.parameters[key] - truth.parameters[key]) <= 3.5 * errors)[errors > 0].all(), key


def test_no_level_of_a_category_is_special():
    family, values = FAMILIES["Categorical"]
    frame = (
        sj.Model(2, family, sequence="id").given(values | {"transitions": MOVES}).simulate(150, 12, seed=0)
    )
    fits = [
        sj.Model(2, family.replace(levels=levels), sequence="id").fit(frame)
        for levels in ([0, 1, 2], [1, 2, 0])
    ]
    assert fits[0].log_likelihood == pytest.approx(fits[1].log_likelihood, abs=1e-4)


@pytest.mark.parametrize(("scale", "offset"), [(1e-4, 0), (1, 1e9), (-1, 0)])
def test_units_do_not_matter(scale, offset, fit, data):
    other = MODEL.fit(data.assign(y=data.y * scale + offset))
    order = slice(None, None, int(np.sign(scale)))
    assert other.log_likelihood + len(data) * np.log(abs(scale)) == pytest.approx(
        fit.log_likelihood, abs=1e-4
    )
    sds = other.parameters["y.mean:sd(id)"][order] / abs(scale)
    np.testing.assert_allclose(sds, fit.parameters["y.mean:sd(id)"], rtol=2e-3)


def test_a_start_with_the_states_reversed_keeps_that_order_and_finds_the_same_model(data):
    model = sj.Model(
        2, sj.Normal("y", mean="(1 | p | id)"), sj.Transitions(stay="(1 | p | id)"), sequence="id"
    )
    values = {
        "transitions": MOVES,
        "y.sd": 1,
        "y.mean:sd(id)": 0.5,
        "transitions.stay:sd(id)": 0.5,
        "cor(p)": 0,
    }
    plain, backwards = (model.fit(data, start=model.given(values | {"y.mean": m})) for m in ([0, 4], [4, 0]))
    layout = plain._model.layout
    for key, expected in layout.parameters(layout.permute(plain._model.tensors, np.array([1, 0]))).items():
        np.testing.assert_allclose(backwards.parameters[key], expected, atol=0.01, err_msg=key)
    np.testing.assert_allclose(backwards.smoothed()[1], plain.smoothed()[0], atol=0.01)
    assert backwards.parameters["y.mean"] == pytest.approx([4, 0], abs=0.5)


def test_without_spread_the_fit_is_the_pooled_one(data):
    copies = pd.concat([data[data.id == 0].assign(id=k) for k in range(8)])
    fit = MODEL.fit(copies)
    pooled = sj.Model(2, sj.Normal("y"), sequence="id").fit(copies)
    row = fit.summary().parameters.loc["y.mean:sd(id)[0]"]
    assert fit.log_likelihood == pytest.approx(pooled.log_likelihood, abs=1e-5)
    assert (row.estimate, row.lower, row.boundary) == (0, 0, True)
    assert 0 < row.upper < 0.5
    np.testing.assert_allclose(fit.standard_errors["y.mean"], pooled.standard_errors["y.mean"], rtol=1e-3)


def test_fixed_sds_stay_and_are_not_counted(data):
    fixed = {"y.mean:sd(id)": [0.2, None], "transitions:sd(id)": 0}
    fit = sj.Model(2, sj.Normal("y", mean=BY_ID), sj.Transitions(BY_ID), sequence="id", fixed=fixed).fit(data)
    assert fit.n_parameters == 7
    assert fit.parameters["y.mean:sd(id)"][0] == pytest.approx(0.2)
    assert not fit.parameters["transitions:sd(id)"].any()


def test_selection_and_comparison(fit, data):
    assert MODEL.select(data, states=[1, 2]).best.log_likelihood == pytest.approx(
        fit.log_likelihood, abs=1e-4
    )
    assert sj.compare([sj.Model(2, sj.Normal("y"), sequence="id"), MODEL], data).table.aic.argmin() == 1


def test_one_iteration_is_not_convergence(data):
    fit = MODEL.fit(data, max_iterations=1)
    assert not fit.converged
    assert "max_iterations" in fit.reason


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (
            lambda d: sj.Model(2, sj.Normal("y", mean=BY_ID)).fit(d),
            "changes from 0 to 1 in row 120.*sequence=",
        ),
        (lambda d: MODEL.fit(d[d.id == 0]), "one 'id' only"),
        (lambda d: MODEL.fit(d, method="em"), "cannot fit random effects"),
        (lambda d: sj.Model(2, sj.Normal("y"), initial=BY_ID), "initial takes no random effects"),
        (lambda d: sj.Model(2, sj.Normal("y", mean="(1 | site / id)")), "nested groups"),
        (
            lambda d: sj.Model(2, sj.Normal("y", mean="(smooth(y2) | id)"), sequence="id").fit(
                d.assign(y2=d.y)
            ),
            "cannot vary",
        ),
        (lambda d: MODEL.given(VALUES | {"y.mean:sd(id)": -1}), "must be positive"),
        (lambda d: MODEL.given(VALUES | {"transitions:sd(id)": [[1, 1], [1, 1]]}), "fixes"),
        (lambda d: TRUTH.for_group("nobody"), "nobody"),
        (lambda d: sj.Model(2, sj.Normal("y")).fit(d, starts=1).random_effects, "no random effects"),
    ],
)
def test_refusals(attempt, message, data):
    with pytest.raises(sj.SojournError, match=message):
        attempt(data)
