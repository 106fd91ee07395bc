"""A study's figures, its seeds and its refusals."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from tests.study_models import FEW_STARTS, QUICK, normal, truth


@pytest.fixture(scope="module")
def result():
    truths = {"high first": normal(mean=(6, 0)), "<b>$x$</b>": normal(mean=(1, 7))}
    return sj.Study(truths, [200, 800], {200: 96, 800: 48}, QUICK, seed=1).run()


def test_figures_follow_from_the_kept_estimates(result):
    rows = result.estimates.assign(
        error=lambda f: f.estimate - f.true_value,
        square=lambda f: f.error**2,
        width=lambda f: f.upper - f.lower,
        coverage=lambda f: f.true_value.between(f.lower, f.upper),
    )
    keys = ["truth", "length", "block", "parameter"]
    expected = rows.groupby(keys, sort=False)[["true_value", "error", "square", "width", "coverage"]].mean()
    expected = expected.assign(bias=expected.error, rmse=expected.square**0.5)
    nonzero = expected.true_value.where(expected.true_value != 0)
    expected = expected.assign(
        relative_bias=expected.bias / nonzero, relative_rmse=expected.rmse / nonzero.abs()
    )
    names = ["bias", "rmse", "relative_bias", "relative_rmse", "coverage", "width"]
    np.testing.assert_allclose(result.by_parameter[names], expected[names], atol=1e-12)
    blocks = expected[nonzero.notna()].groupby(keys[:3], sort=False)[names].mean()
    np.testing.assert_allclose(result.summary[names], blocks, atol=1e-12)
    assert result.summary.zeros_left_out.sum() == 2 and "y.mean[1]" in " ".join(result.notes)


def test_errors_are_those_of_known_states_when_states_are_far_apart(result):
    means = result.by_parameter.query("block == 'y.mean'")
    visits = means.length * np.tile([2 / 3, 1 / 3], 4)
    assert (abs(means.rmse - visits**-0.5) < 3.5 * means.rmse_se + 0.03 * means.rmse).all()
    np.testing.assert_allclose(means.width, 3.92 * visits**-0.5, rtol=0.1)
    assert result.summary.coverage.mean() == pytest.approx(0.94, abs=0.025)


def test_monte_carlo_errors_agree_with_the_bootstrap(result):
    rows = result.estimates.query("truth == 'high first' and length == 200 and block == 'transitions'")
    errors = (rows.estimate - rows.true_value).to_numpy().reshape(96, 4)
    resampled = errors[np.random.default_rng(0).integers(96, size=(2000, 96))]
    assert result.summary.rmse_se[0] == pytest.approx(np.sqrt((resampled**2).mean(1)).mean(1).std(), rel=0.12)
    np.testing.assert_allclose(result.by_parameter.bias_se[:4], resampled.mean(1).std(0), rtol=0.08)


def test_a_replication_depends_on_nothing_but_its_own_seed(result):
    kept = result.estimates.query("truth == 'high first' and length == 200 and replication == 21")
    replay = result.replay("high first", 200, 21)
    pd.testing.assert_frame_equal(replay.estimates, kept.reset_index(drop=True), check_exact=True)
    pd.testing.assert_frame_equal(replay.data, normal(mean=(6, 0)).simulate(200, seed=replay.seed))
    np.testing.assert_allclose(
        replay.fit.parameters["y.mean"][::-1], kept.query("block == 'y.mean'").estimate
    )
    alone = sj.Study({"high first": normal(mean=(6, 0))}, 200, 22, QUICK, seed=1).run()
    assert alone.estimates.estimate.tolist() == result.estimates.estimate[: 22 * 8].tolist()
    assert result.replications.seed.is_unique and result.replications.seed[21] == replay.seed


def test_maximum_likelihood_is_the_fit_that_a_user_gets():
    result = sj.Study(normal(), 200, 2, sj.MaximumLikelihood(), missing=0.25).run()
    replay = result.replay(replication=1)
    fit = sj.Model(2, sj.Normal("y")).fit(replay.data, seed=replay.seed + 1)
    columns = ["estimate", "lower", "upper"]
    np.testing.assert_array_equal(
        result.estimates.query("replication == 1")[columns], fit.summary().parameters[columns]
    )
    assert result.replications.decoding_accuracy[1] == (fit.decode() == replay.data.state).mean()
    assert 0.15 < replay.data.y.isna().mean() < 0.35


def test_the_same_data_leave_only_the_samplers_own_randomness():
    fresh, same = (sj.Study(normal(), 300, 16, QUICK, same_data=flag).run() for flag in (False, True))
    assert (same.by_parameter.sd > 0).all() and (same.by_parameter.sd < 0.3 * fresh.by_parameter.sd).all()
    assert "one data set" in repr(same)


@pytest.mark.parametrize("estimator", [sj.Gibbs(20, 5), FEW_STARTS])
def test_a_failed_fit_stays_a_failure(estimator):
    rare = truth(sj.Poisson("y"), {"y.rate": [0.01, 0.05]})
    result = sj.Study(rare, 30, 10, estimator).run()
    empty = [not result.replay(replication=k).data.y.any() for k in range(10)]
    assert 0 < sum(empty) < 10 and result.replications.failed.tolist() == empty
    assert result.summary.failed[0] == np.mean(empty) and result.summary.rmse.notna().all()
    assert "constant" in repr(result)


def test_a_study_in_which_every_fit_fails_still_reports(tmp_path):
    result = sj.Study(normal(), 3, 2, FEW_STARTS).run()
    result.write(tmp_path)
    assert (pd.read_csv(tmp_path / "summary.csv").failed == 1).all()
    assert "only 3 observations" in (tmp_path / "report.html").read_text()


def test_unconverged_fits_are_counted_and_kept():
    summary = sj.Study(normal(), 200, 3, sj.MaximumLikelihood(1, max_iterations=1)).run().summary
    assert (summary.not_converged == 1).all() and summary.rmse.notna().all()


def test_users_text_stays_text(result):
    assert "<b>" not in result._repr_html_() and "&lt;b&gt;$x$" in result._repr_html_()
    lines = result.plot.measure("rmse", "y.sd").axes[0].lines
    np.testing.assert_array_equal(lines[0].get_ydata(), result.summary.query("block == 'y.sd'").rmse[:2])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"truths": sj.Model(2, sj.Normal("y"))}, "model.given"),
        ({"truths": {}}, "at least one"),
        ({"lengths": []}, "empty"),
        ({"lengths": [10.5]}, "whole number"),
        ({"replications": {50: 3}}, "no count for 100"),
        ({"missing": 25}, "such as 0.25"),
        ({"seed": -1}, "seed"),
        ({"estimator": sj.Gibbs}, "sj.Gibbs()"),
        ({"estimator": sj.Gibbs(priors={"y.rate": 1})}, "y.rate"),
        ({"model": sj.Model(2, sj.Normal("z"))}, "'z'"),
        ({"model": sj.Model(2, sj.Normal("y", mean="x"))}, "covariate 'x'"),
        ({"covariates": {"x": [1, 2]}}, "no formula"),
    ],
)
def test_a_wrong_study_is_refused_before_it_runs(arguments, words):
    with pytest.raises(sj.SojournError, match=words):
        sj.Study(**{"truths": normal(), "lengths": 100} | arguments)
