"""The planner, on states so far apart that the answer is known from ordinary sample-size formulas."""

import json
import re

import numpy as np
import pytest
from scipy import special

import sojourn as sj
from sojourn import cli
from tests.study_models import FEW_STARTS, QUICK, normal, truth

APART = normal(mean=(1, 11))
SHARES = np.array([2 / 3, 1 / 3])
# The mean over the states of 1 / sqrt(visits) is 0.08 at this many steps.
STEPS = ((SHARES**-0.5).mean() / 0.08) ** 2


@pytest.fixture(scope="module")
def found():
    return sj.plan(APART, rmse={"y.mean": 0.08, "y.sd": 0.08}, estimator=QUICK, replications=400)


def test_the_length_is_that_of_the_formula(found):
    assert found.reachable and found.length == pytest.approx(STEPS, rel=0.15)
    assert found.interval[0] < found.length < found.interval[1] < 1.4 * found.interval[0]
    assert found.first_guess == pytest.approx(STEPS, rel=0.06)
    assert (found.limiting_block, found.limiting_parameter) == ("y.mean", "y.mean[1]")


def test_replications_are_spent_near_the_answer_and_on_both_sides(found):
    curve = found.curve.query("block == 'y.mean'")
    assert curve.length.min() < found.length < curve.length.max()
    assert curve.replications.sum() == found.replications
    assert (
        curve.replications[np.abs(np.log(curve.length / found.length)) < 0.45].sum()
        > 0.7 * found.replications
    )


def test_it_is_said_in_words_and_drawn(found):
    assert f"{found.length} steps" in found.methods and f"{found.replications} data sets" in found.methods
    assert found.methods.split()[-1] in repr(found) and "<img" in found._repr_html_()
    np.testing.assert_array_equal(
        found.plot().axes[0].lines[0].get_ydata(), found.curve.query("block == 'y.mean'").value
    )


def test_a_monthly_series_is_planned_within_the_calendar():
    plan = sj.plan(normal(mean=(1, 11), time="t", step="1 month"), rmse=0.2, estimator=QUICK, replications=64)
    assert plan.first_guess == pytest.approx(STEPS * (0.08 / 0.2) ** 2, rel=0.1)


def test_sequences_with_missing_values_by_the_width_of_intervals():
    plan = sj.plan(
        APART, width={"y.mean": 3.92 * 0.08}, length=20, missing=0.5, estimator=QUICK, replications=128
    )
    assert plan.length == 20 and plan.sequences == pytest.approx(2 * STEPS / 20, rel=0.12)


def test_power_is_that_of_a_two_sample_test():
    values = {"y.mean": [1, 11], "y.sd": 1, "y.mean:treated": [0.4, 0]}
    hmm = truth(sj.Normal("y", mean="treated"), values, sequence="id")
    arms = {"id": [1, 2], "treated": [0, 1]}
    plan = sj.plan(
        hmm, power={"y.mean:treated": 0.8}, length=10, covariates=arms, estimator=QUICK, replications=400
    )
    visits = 4 * ((1.96 + special.ndtri(0.8)) / 0.4) ** 2
    assert plan.sequences == pytest.approx(visits / SHARES[0] / 10, rel=0.2)
    assert plan.limiting_parameter == "y.mean:treated[0]"


def test_the_distinctiveness_for_a_decoding_accuracy():
    # Without memory in the chain, the best accuracy is (1 + distinctiveness) / 2.
    hmm = truth(
        sj.Normal("y", shared="sd"), {"transitions": np.full((2, 2), 0.5), "y.mean": [0, 1], "y.sd": 1}
    )
    plan = sj.plan(
        hmm, decoding_accuracy=0.95, length=1000, solve="distinctiveness", estimator=QUICK, replications=128
    )
    assert plan.distinctiveness == pytest.approx(0.9, abs=0.01)
    assert plan.hmm.distinctiveness == pytest.approx(plan.distinctiveness, abs=1e-4)


def test_a_pilot_with_maximum_likelihood_and_a_target_that_any_size_meets():
    pilot = sj.Model(2, sj.Normal("y")).fit(APART.simulate(200, seed=0), starts=1)
    plan = sj.plan(pilot, relative_rmse=0.9, length=300, estimator=FEW_STARTS)
    assert plan.sequences == 1 and "least that was considered" in repr(plan)


@pytest.mark.parametrize(
    ("hmm", "arguments", "words"),
    [
        (normal(mean=(1, 1)), {"rmse": 0.1, "max_length": 2000}, "States 0 and 1 have identical emissions"),
        (APART, {"rmse": 1e-4}, "100,000 steps, large-sample theory expects 0.004.*not simulated"),
        (APART, {"rmse": 0.08, "max_length": 220}, "220 steps.*limit of the search"),
        (normal(initial="free"), {"rmse": 0.05}, "initial.*Take more sequences"),
        (normal(mean=(1, 3)), {"decoding_accuracy": 0.99}, "true parameters.*92.[0-4]%"),
    ],
)
def test_a_target_out_of_reach_gets_a_reason_and_no_size(hmm, arguments, words):
    plan = sj.plan(hmm, estimator=QUICK, **arguments)
    assert not plan.reachable and plan.length is None and plan.interval is None
    assert plan.replications <= 128 and "out of reach" in plan.methods
    assert plan.best > arguments.get("rmse", 0.9) and re.search(words, plan.reason)


def test_longer_series_do_not_make_up_for_few_subjects():
    values = {"y.mean": [1, 11], "y.sd": 1, "y.mean:treated": [0.5, 0], "y.mean:sd(id)": 1}
    hmm = truth(sj.Normal("y", mean="treated + (1 | id)"), values, sequence="id")
    arms = {"id": [1, 2], "treated": [0, 1]}
    options = {"sequences": 10, "max_length": 100, "covariates": arms, "estimator": FEW_STARTS}
    plan = sj.plan(hmm, power={"y.mean:treated": 0.8}, **options)
    assert plan.length is None and plan.best < 0.4 and "Take more sequences" in plan.reason


def test_the_command(tmp_path, capsys):
    APART.save(tmp_path / "model.json")
    flags = [
        "--rmse",
        "y.mean=0.5",
        "--rmse",
        "y.sd=0.5",
        "--length",
        "100",
        "--report",
        str(tmp_path / "plan.html"),
    ]
    assert cli.run(["plan", str(tmp_path / "model.json"), *flags, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["sequences"], printed["length"], printed["curve"][0]["block"]) == (1, 100, "y.mean")
    assert "methods section" in (tmp_path / "plan.html").read_text()
    assert cli.run(["plan", str(tmp_path / "model.json"), "--rmse", "small"]) == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "Give a target"),
        ({"rmse": -1}, "above 0"),
        ({"rmse": {"y.means": 0.1}}, "Did you mean 'y.mean'"),
        ({"decoding_accuracy": 95}, "below 1"),
        ({"power": {"y.mean": 0.8}}, "no terms"),
        ({"rmse": 0.1, "solve": "sequences"}, "give the length"),
        ({"rmse": 0.1, "solve": "length", "length": 5}, "leave length out"),
        ({"rmse": 0.1, "solve": "size"}, "distinctiveness"),
    ],
)
def test_a_wrong_question_is_refused(arguments, words):
    with pytest.raises(sj.SojournError, match=words):
        sj.plan(APART, **arguments)


def test_the_search_reaches_a_least_size_that_is_no_round_number():
    plan = sj.plan(APART, rmse=5, missing=0.973, estimator=sj.Gibbs(20, 5), replications=32)
    assert plan.length == 1112 and "97.3% of the values" in plan.methods  # 5 values for each of 6 parameters
