"""Studies and plans take every kind of model. With plenty of clear data, each estimate must lie by its truth."""

import pickle

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.study.running.replication import replicate
from tests.study_models import FEW_STARTS, MOVES, QUICK, normal, truth

# The first state is the higher one throughout, so the fit's own order is never the truth's.
LEVELS = {"y.mean": [6, 1], "y.sd": [1, 0.7]}
X = {"x": np.sin(np.arange(37.0))}
CYCLE = "cyclic(time, period='1D', df=2)"
CASES = {
    "categorical": (
        truth(
            sj.Categorical("y", levels=["low", "mid", "high"]),
            {"y.probs": [[0.05, 0.15, 0.8], [0.85, 0.1, 0.05]]},
        ),
        {},
    ),
    "ordinal": (
        truth(sj.Ordinal("y", levels=[1, 2, 3]), {"y.probs": [[0.05, 0.15, 0.8], [0.85, 0.1, 0.05]]}),
        {},
    ),
    "binomial": (
        truth(sj.Binomial("y", trials="n"), {"y.prob": [0.8, 0.1]}),
        {"covariates": {"n": [8, 12, 10]}},
    ),
    "zeros": (
        truth(sj.Gamma("y", zero_inflated=True), {"y.mean": [9, 1], "y.sd": [2, 0.5], "y.zero": [0.1, 0.3]}),
        {},
    ),
    "angles": (truth(sj.VonMises("y"), {"y.mean": [np.pi - 0.001, 0.3], "y.concentration": [6, 4]}), {}),
    "columns": (
        truth(
            sj.MultivariateNormal(["a", "b"]),
            {"a,b.mean": [[5, 5], [1, 1]], "a,b.cov": [[[1, 0.5], [0.5, 1]], [[1, -0.3], [-0.3, 2]]]},
        ),
        {"missing": 0.1},
    ),
    "mixture": (
        truth(
            sj.Mixture(sj.Normal("y")),
            {"y.mean": [[26, 20], [1, 6]], "y.sd": [[1, 0.5], [1, 1]], "y.weights": [[0.3, 0.7], [0.6, 0.4]]},
        ),
        {"estimator": sj.MaximumLikelihood(starts=6)},
    ),
    "ar": (
        truth(sj.Normal("log(y)", ar=1), {"y.mean": [2, 0.2], "y.sd": [0.2, 0.2], "y.ar": [[0.3], [0.6]]}),
        {"estimator": QUICK},
    ),
    "covariate": (
        truth(
            sj.Normal("y", mean="x"),
            LEVELS | {"y.mean:x": [0.8, -0.5], "transitions:x": [[0, 1], [-1, 0]]},
            "x",
        ),
        {"covariates": X},
    ),
    "cycle": (
        truth(
            sj.Normal("y"),
            LEVELS | {f"transitions.stay:{CYCLE}": [[2, -1], [-1.5, 1]]},
            sj.Transitions(stay=CYCLE),
            time="time",
            step="1h",
        ),
        {"missing": 0.2},
    ),
    "second order": (
        truth(
            sj.Normal("y"),
            LEVELS | {"transitions": [[[0.9, 0.1], [0.4, 0.6]], [[0.6, 0.4], [0.2, 0.8]]]},
            sj.Transitions(order=2),
        ),
        {},
    ),
    "initial": (
        truth(
            sj.Normal("y"),
            LEVELS | {"initial": [0.3, 0.7], "initial:x": [0, 1.5]},
            initial="x",
            sequence="id",
        ),
        {"lengths": 5, "sequences": 400, "covariates": {"id": [1, 2, 3], "x": [-1, 0, 1]}},
    ),
    "subjects": (
        truth(sj.Normal("y", mean="(1 | id)"), LEVELS | {"y.mean:sd(id)": [0.8, 0.3]}, sequence="id"),
        {"lengths": 60, "sequences": 30},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_estimates_lie_by_the_truth(name):
    hmm, options = CASES[name]
    study = sj.Study(hmm, **{"lengths": 1500, "replications": 3, "estimator": FEW_STARTS} | options)
    result = study.run()
    assert not result.replications.failed.any(), result.notes
    table = result.by_parameter
    assert set(table.block) == set(hmm.parameters)
    assert (table.rmse < 0.75 * table.width).all(), table[
        ["parameter", "true_value", "mean", "rmse", "width"]
    ]
    assert (table.width < np.maximum(3.5, table.true_value)).all()
    assert result.summary.decoding_accuracy.min() > 0.85

    # What another process would get gives the same numbers.
    scenario = pickle.loads(pickle.dumps(next(iter(study._design.scenarios))))
    assert (
        replicate(scenario, [0]).values[0, 0].tolist()
        == result.estimates.query("replication == 0").estimate.tolist()
    )


@pytest.mark.parametrize("name", CASES)
def test_any_model_can_be_moved_together_and_apart(name):
    hmm = CASES[name][0]
    for goal in (0.3, 0.8):
        moved = (
            hmm.with_distinctiveness(0.6).with_distinctiveness(goal)
            if name != "ar"
            else hmm.with_distinctiveness(goal)
        )
        assert moved.distinctiveness == pytest.approx(goal, abs=1e-3)
        np.testing.assert_array_equal(moved.parameters["transitions"], hmm.parameters["transitions"])


@pytest.mark.parametrize("name", ["categorical", "ar", "subjects"])
def test_another_process_would_take_the_same_sampler(name):
    hmm, options = CASES[name]
    study = sj.Study(hmm, 60, 1, sj.Gibbs(8, 8), sequences=options.get("sequences", 1))
    scenario = next(iter(study._design.scenarios))
    here, there = replicate(scenario, [0]), replicate(pickle.loads(pickle.dumps(scenario)), [0])
    assert np.isfinite(here.values).all()
    np.testing.assert_array_equal(there.values, here.values)


@pytest.mark.parametrize("name", ["angles", "subjects"])
def test_models_that_are_not_conjugate_can_be_sampled(name):
    hmm, options = CASES[name]
    result = sj.Study(hmm, **{"lengths": 300} | options, replications=1, estimator=sj.Gibbs(150, 150)).run()
    table = result.by_parameter
    assert (table.rmse < table.width).all() and (table.width < 5).all(), table
    assert result.summary.decoding_accuracy[0] > 0.9


def test_an_interval_that_crosses_pi_is_short_and_covers():
    table = sj.Study(CASES["angles"][0], 600, 8, FEW_STARTS).run().by_parameter.set_index("parameter")
    assert table.width["y.mean[0]"] < 0.15 and table.coverage["y.mean[0]"] >= 0.75
    assert table["mean"]["y.mean[0]"] == pytest.approx(np.pi, abs=0.03)


def test_forbidden_moves_and_fixed_values_are_no_parameters_and_keep_the_labels():
    model = sj.Model(3, sj.Normal("y"), sj.Transitions(forbid=[(2, 0)]), fixed={"y.sd": [1, None, None]})
    moves = [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0, 0.2, 0.8]]
    hmm = model.given({"transitions": moves, "y.mean": [10, 1, 5], "y.sd": [1, 0.5, 0.7]})
    table = sj.Study(hmm, 800, 2, sj.MaximumLikelihood()).run().by_parameter
    assert len(table) == 8 + 3 + 2 and not {"transitions[2, 0]", "y.sd[0]"} & set(table.parameter)
    assert table.rmse.max() < 0.2


def test_another_model_than_the_truth():
    with_term = sj.Model(2, sj.Normal("y", mean="x"))
    table = sj.Study(normal(), 300, 48, QUICK, model=with_term, covariates=X).run().by_parameter
    effects = table[table.block == "y.mean:x"]
    assert (effects.true_value == 0).all() and (effects.power < 0.2).all()

    result = sj.Study(normal(), 300, 2, FEW_STARTS, model=sj.Model(3, sj.Normal("y"))).run()
    assert result.by_parameter.true_value.isna().all() and result.by_parameter["mean"].notna().all()
    assert 0.5 < result.summary.decoding_accuracy[0] < 1
    assert "no counterpart" in repr(result)


def test_another_model_takes_the_order_of_levels_from_the_truth():
    hmm = CASES["categorical"][0]
    table = sj.Study(hmm, 1000, 2, FEW_STARTS, model=sj.Model(2, sj.Categorical("y"))).run().by_parameter
    assert table.rmse.max() < 0.08


def test_covariates_are_repeated_by_sequence_or_end_to_end():
    hmm = truth(sj.Normal("y", mean="x"), LEVELS | {"y.mean:x": [1, 1]}, sequence="id")

    def column(covariates):
        return sj.Study(hmm, 3, 1, sequences=3, covariates=covariates).replay().data.x.tolist()

    assert column({"x": [1, 2, 3, 4]}) == [1, 2, 3, 4, 1, 2, 3, 4, 1]
    assert column(pd.DataFrame({"id": list("abab"), "x": [1, 5, 2, 6]})) == [1, 2, 1, 5, 6, 5, 1, 2, 1]


def test_a_pilot_lends_its_covariates_but_not_its_subjects():
    model = sj.Model(2, sj.Normal("y", mean="x + (1 | id)"), sequence="id")
    hmm = model.given(
        {"transitions": MOVES, "y.mean": [0, 20], "y.sd": [0.1, 0.1], "y.mean:x": 0, "y.mean:sd(id)": 1}
    )
    pilot = model.fit(hmm.simulate(37, 6, covariates=X, seed=0), starts=1)
    study = sj.Study(pilot, 37, 2, sequences=12)
    first, second = (study.replay(replication=k).data for k in range(2))
    np.testing.assert_array_equal(first.x, np.tile(X["x"], 12))
    levels = [data[data.state == 0].groupby("id").y.mean().to_numpy() for data in (first, second)]
    assert len(levels[0]) == 12 and np.abs(levels[0] - levels[1])[:6].mean() > 0.3


def test_levels_in_another_order_are_not_scored_against_the_wrong_ones():
    model = sj.Model(2, sj.Categorical("y", levels=["high", "mid", "low"]))
    table = sj.Study(CASES["categorical"][0], 300, 1, FEW_STARTS, model=model).run().by_parameter
    assert table.true_value.isna().tolist() == (table.block == "y.probs").tolist()


def test_another_model_does_not_join_the_truths_sequences():
    truths = {"id": normal(sequence="id"), "none": normal(), "bird": normal(sequence="bird")}
    study = sj.Study(truths, 30, 1, FEW_STARTS, model=sj.Model(2, sj.Normal("y")), sequences=4)
    for replay in map(study.replay, truths):
        parts = [replay.fit.hmm.score(replay.data[low : low + 30]) for low in range(0, 120, 30)]
        assert replay.fit.log_likelihood == pytest.approx(sum(parts))
