"""The choice among models: the bootstrap test, the criteria, and the sentence that says why."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sojourn as sj
from sojourn.cli import run
from sojourn.diagnostics.selection import choice
from sojourn.estimation.bootstrap import replicate

PLAIN = sj.Model(2, sj.Normal("y"))
TRUTH = PLAIN.given({"transitions": [[0.95, 0.05], [0.1, 0.9]], "y.mean": [0, 3], "y.sd": [1, 0.5]})
CODES = sj.Model(3, sj.Categorical("y", levels=[1, 2, 3, 4, 5]))
MODERATE = CODES.given(
    {
        "transitions": [[0.8, 0.1, 0.1], [0.05, 0.8, 0.15], [0, 0.1, 0.9]],
        "y.probs": [
            [0.56, 0.11, 0.11, 0.11, 0.11],
            [0.1, 0.36, 0.36, 0.09, 0.09],
            [0.09, 0.1, 0.09, 0.36, 0.36],
        ],
    }
)


def chosen(table):
    return [table.states[table[name].idxmin()] for name in ("bic", "aic")]


def test_a_state_that_aic_finds_in_noise_is_left_out():
    ranking = PLAIN.select(TRUTH.simulate(2000, seed=0), [3, 2])
    assert chosen(ranking.table) == [2, 3]
    assert len(ranking.best.states) == 2
    assert ranking.table.p_value[0] > 0.05 and np.isnan(ranking.table.p_value[1])
    assert "the choice is 2, as a bootstrap test of 3 states against 2 finds a gain that chance" in repr(
        ranking
    )


def test_a_state_that_bic_misses_is_found():
    ranking = CODES.select(MODERATE.simulate(1800, seed=0), [2, 3])
    assert chosen(ranking.table) == [2, 3]
    assert len(ranking.best.states) == 3
    assert ranking.table.p_value[1] <= 0.05
    assert "beyond chance" in ranking.reason


def test_at_the_bound_on_its_cost_bics_choice_stands(monkeypatch):
    monkeypatch.setattr(choice, "_MOST_WORK", 1000)
    ranking = CODES.select(MODERATE.simulate(1800, seed=0), [2, 3], starts=1)
    assert len(ranking.best.states) == 2
    assert ranking.table.p_value.isna().all()
    assert "would take too long" in ranking.reason


def test_each_criterion_can_be_asked_for():
    data = MODERATE.simulate(1800, seed=0)
    found = {c: len(CODES.select(data, [1, 2, 3], criterion=c, starts=1).best.states) for c in ("aic", "bic")}
    assert found == {"aic": 3, "bic": 2}
    with pytest.raises(sj.SojournError, match="aic, bic, icl"):
        CODES.select(data, criterion="dic")
    with pytest.raises(sj.SojournError, match="Give one"):
        CODES.select(data, criterion="aic", holdout=0.2)


def test_icl_is_bic_of_the_data_completed_by_the_viterbi_path():
    y = TRUTH.simulate(300, seed=1).y.to_numpy()
    ranking = PLAIN.select(y, [2], criterion="icl")
    fit, values = ranking.best, ranking.best.parameters
    path = fit.decode().to_numpy()
    completed = np.log([fit.stationary().iloc[0, path[0]], *values["transitions"][path[:-1], path[1:]]]).sum()
    completed += stats.norm.logpdf(y, values["y.mean"][path], values["y.sd"][path]).sum()
    assert ranking.table.icl[0] == pytest.approx(-2 * completed + 6 * np.log(300))


def test_compare_takes_aic_for_one_number_of_states_and_else_bic():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 1000))
    noise -= np.polyval(np.polyfit(x, noise, 1), x)
    data = {
        "x": x,
        "y": 0.065 * x + noise,
    }  # a gain of about 2: over AIC's penalty of 1, and under BIC's of 3.5
    models = [sj.Model(1, sj.Normal("y")), sj.Model(1, sj.Normal("y", mean="x"))]
    assert sj.compare(models, data).reason == "AIC chooses model 1; BIC prefers model 0."
    ranking = sj.compare([*models, PLAIN], data, starts=1)
    assert ranking.best is ranking.fits[0]
    assert ranking.reason.startswith("BIC")


def test_a_comparison_on_a_sliver_of_the_rows_is_refused():
    data = TRUTH.simulate(400, seed=0).assign(x=np.r_[np.full(380, np.nan), np.arange(20)])
    models = [PLAIN, sj.Model(2, sj.Normal("y", mean="x"))]
    with pytest.raises(sj.SojournError, match="gaps in 'x' leave 20 of 400 rows"):
        sj.compare(models, data)
    data["x"] = np.r_[np.full(100, np.nan), np.arange(300) % 7]
    assert "fitted to the 300 observations that each can score" in repr(sj.compare(models, data, starts=1))


def test_a_replicate_keeps_the_gaps_and_the_labelled_rows():
    data = TRUTH.simulate(200, seed=0)
    data = data.assign(
        y=np.exp(data.y).mask(data.index % 7 == 0), label=data.state.where(data.index % 5 == 0)
    )
    estimate = sj.Model(2, sj.Normal("log(y)"), known_states="label").fit(data)._estimate
    new = pd.DataFrame(replicate(estimate.model, estimate.problem.steps, np.random.default_rng(1)).columns)
    pd.testing.assert_frame_equal(new.isna(), data[["y", "label"]].isna())
    assert not np.isin(new.y.dropna(), data.y).any()
    np.testing.assert_allclose(np.log(new.y).groupby(new.label, observed=True).mean(), [0, 3], atol=0.6)


def test_the_command_takes_a_criterion_and_an_order(tmp_path, capsys):
    TRUTH.simulate(300, seed=0).to_csv(tmp_path / "y.csv", index=False)
    words = ["fit", str(tmp_path / "y.csv"), "--emission", "y", "--states", "1-2", "--json"]
    assert run([*words, "--criterion", "icl", "--order-by", "y.sd"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["choice"].startswith("ICL chooses 2 states")
    np.testing.assert_allclose(printed["parameters"]["y.mean"], [3, 0], atol=0.3)


def test_the_test_runs_where_draws_can_pass_the_range_of_a_transform():
    rng = np.random.default_rng(0)
    state = np.cumsum(rng.random(400) < 0.08) % 2
    ranking = sj.Model(2, sj.Normal("sqrt(y)")).select({"y": rng.gamma(1.5, 1 + 5 * state)}, [2, 3])
    assert ranking.table.p_value.notna().any()
