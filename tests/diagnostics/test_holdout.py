"""Choosing among models by their score on held-out observations."""

import pytest

import sojourn as sj
from tests.driven import normal

TRUTH = normal(values={"y.mean": [0, 4]})
PLAIN, WITH_AR = sj.Model(2, sj.Normal("y")), sj.Model(2, sj.Normal("y", ar=1))


def test_the_last_part_is_scored_given_the_first_by_a_fit_that_never_saw_it():
    data = TRUTH.simulate(400, seed=0)
    ranking = PLAIN.select(data, [1, 2], holdout=0.25)
    fit = PLAIN.fit(data[:300])
    assert ranking.table.held_out[1] == pytest.approx(fit.score(data) - fit.log_likelihood, abs=1e-2)
    assert len(ranking.best.states) == 2 and ranking.best.n_observations == 400
    assert "last 100 observations" in repr(ranking)


def test_whole_sequences_are_held_out_and_all_models_score_the_same_rows():
    data = TRUTH.simulate(80, 5, seed=0)
    by_share = sj.compare([PLAIN, WITH_AR], data, holdout=0.22)
    by_data = sj.compare([PLAIN, WITH_AR], data[:320], holdout=data[320:])
    assert by_share.table.held_out.tolist() == pytest.approx(by_data.table.held_out.tolist(), abs=1e-2)
    assert "last 1 of 5 sequences" in by_share.notes[0] and "79" in by_data.notes[0]
    unscored = data[320:].assign(y=data.y[321:])
    assert by_data.table.held_out[0] == pytest.approx(by_data.fits[0].score(unscored))


def test_held_out_groups_are_scored_with_their_effects_integrated_out():
    model = sj.Model(1, sj.Normal("y", mean="(1 | id)"), sequence="id")
    data = model.given({"y.mean": 0, "y.sd": 1, "y.mean:sd(id)": 2}).simulate(20, 10, seed=0)
    score = sj.compare([model], data, holdout=0.2).table.held_out[0]
    assert score == pytest.approx(model.fit(data[:160]).score(data[160:]), abs=1e-2)


@pytest.mark.parametrize("holdout", [0, 1.5, -1, 50, True, 48])
def test_an_amount_that_leaves_nothing_is_refused(holdout):
    with pytest.raises(sj.SojournError, match=r"hold ?out"):
        PLAIN.select(TRUTH.simulate(50, seed=0), [2], holdout=holdout)
