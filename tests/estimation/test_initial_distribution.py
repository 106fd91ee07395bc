"""A start that is left unsaid is stationary, unless the model or the first steps of many sequences speak against it."""

import numpy as np
import pytest

import sojourn as sj

VALUES = {"transitions": [[0.8, 0.2], [0.05, 0.95]], "y.mean": [0, 3], "y.sd": 1}


def model(initial=None, states=2, **options):
    return sj.Model(states, sj.Normal("y"), initial=initial, sequence="id", **options)


DRIFTING = model([0.9, 0.1]).given(VALUES).simulate(4, sequences=150, seed=0)


def test_a_drifting_panel_gets_the_fit_of_a_free_start_and_says_so():
    fit = model().fit(DRIFTING)
    assert fit.log_likelihood == model("free").fit(DRIFTING).log_likelihood
    assert fit.parameters["initial"][1] == pytest.approx(
        DRIFTING.groupby("id").state.first().mean(), abs=0.05
    )
    assert any("start of the chain is free" in note for note in fit.summary().notes)
    assert "initial" not in model("stationary").fit(DRIFTING).parameters


def test_a_stationary_panel_keeps_its_start():
    panels = (model().given(VALUES).simulate(4, sequences=150, seed=seed) for seed in range(10))
    assert not any("initial" in model().fit(panel, starts=2).parameters for panel in panels)


def test_a_few_sequences_do_not_free_the_start():
    data = model([1, 0]).given(VALUES).simulate(300, sequences=8, seed=0)
    assert "initial" not in model().fit(data).parameters


def test_a_selection_frees_the_start_of_every_model():
    ranking = model().select(DRIFTING, [1, 2, 3], criterion="bic")
    assert ranking.table.n_parameters.tolist() == [2, 7, 14]
    assert ranking.best.log_likelihood == pytest.approx(model("free").fit(DRIFTING).log_likelihood, abs=1e-4)


@pytest.mark.parametrize(
    "options",
    [{"transitions": sj.Transitions(forbid=[(1, 0)])}, {"fixed": {"transitions": [[None, None], [0, 1]]}}],
    ids=["forbid", "fixed"],
)
def test_a_chain_with_no_way_back_starts_free(options):
    y = np.random.default_rng(0).normal(np.repeat([0, 4], 50))
    fit = sj.Model(2, sj.Normal("y"), **options).fit(y)
    np.testing.assert_allclose(fit.parameters["initial"], [1, 0], atol=1e-4)
    assert "no stationary distribution" in repr(fit)


def test_the_file_spells_out_the_start(tmp_path):
    fit = model().fit(DRIFTING)
    fit.save(tmp_path / "model.json")
    assert sj.load(tmp_path / "model.json").score(DRIFTING) == pytest.approx(fit.log_likelihood)


@pytest.mark.parametrize("order", [1, -1])
def test_compare_keeps_a_stationary_start_that_was_asked_for_apart_from_an_unsaid_one(order):
    values = {"transitions": [[0.7, 0.3], [0.05, 0.95]], "y.mean": [0, 3], "y.sd": 1}
    data = sj.Model(2, sj.Normal("y"), initial=[1, 0], sequence="id").given(values).simulate(5, 80, seed=0)
    models = [sj.Model(2, sj.Normal("y"), sequence="id", **own) for own in ({"initial": "stationary"}, {})]
    found = sj.compare(models[::order], data).table.sort_index().log_likelihood
    assert found.tolist() == pytest.approx([m.fit(data).log_likelihood for m in models[::order]], abs=1e-3)
