"""Labels in new data must not come back as results unasked."""

import json

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.cli import run
from tests.driven import normal

QUERIES = ["decode", "filtered", "smoothed", "spells"]
HMM = normal(known_states="label")
DATA = normal().simulate(60, seed=0).assign(label=lambda data: 1 - data.state)  # every label is wrong


@pytest.mark.parametrize("query", QUERIES)
def test_a_query_of_states_must_be_told(query):
    ask = getattr(HMM, query)
    with pytest.raises(sj.SojournError, match=r"'label'.*known_states=True.*known_states=False"):
        ask(DATA)
    without = getattr(normal(), query)(DATA)
    assert ask(DATA, known_states=False).equals(without)
    assert ask(DATA.assign(label="no state"), known_states=False).equals(without)
    assert not ask(DATA, known_states=True).equals(without)
    assert ask(DATA.drop(columns="label")).equals(without) and ask(DATA.assign(label=np.nan)).equals(without)
    with pytest.raises(sj.SojournError, match="True or False"):
        ask(DATA, known_states="label")


def test_the_fitted_data_need_not_say():
    fit = sj.Model(2, sj.Normal("y"), known_states="label").fit(DATA, starts=1)
    assert (fit.decode() == DATA.label).all() and (fit.decode(DATA.copy()) == DATA.label).all()
    assert fit.decode(known_states=False).equals(fit.decode(DATA[["y"]]))
    for other in (DATA[:30], DATA.assign(y=DATA.y + 1), DATA.assign(label=DATA.state)):
        with pytest.raises(sj.SojournError, match="known_states"):
            fit.decode(other)


def test_scores_residuals_and_forecasts_can_leave_them_out():
    plain = normal()
    assert HMM.score(DATA, known_states=False) == plain.score(DATA) > HMM.score(DATA)
    assert HMM.residuals(DATA, known_states=False).equals(plain.residuals(DATA))
    assert HMM.forecast(2, DATA, known_states=False).states.equals(plain.forecast(2, DATA).states)
    from_label = HMM.transition_matrix()[DATA.label.iloc[-1]]
    assert HMM.forecast(1, DATA).states.iloc[0].tolist() == pytest.approx(from_label)


def test_a_tracker_flags_a_label_that_it_was_not_told_to_use():
    reading = {"y": 0.0, "label": 1}
    for choice, flags in ((None, ("label: used as the state",)), (True, ())):
        tracker = HMM.tracker(known_states=choice)
        assert tracker.update(reading) == pytest.approx([0, 1]) and tracker.flags == flags
        assert tracker.update({"y": 0.0, "label": None})[0] > 0 and tracker.flags == ()
    assert HMM.tracker(known_states=False).update(reading) == pytest.approx(normal().tracker().update(0.0))


def test_the_command_has_the_flags(tmp_path, capsys):
    HMM.save(tmp_path / "model.json")
    DATA[["y", "label"]].to_csv(tmp_path / "new.csv", index=False)
    words = ["decode", str(tmp_path / "model.json"), str(tmp_path / "new.csv"), "--json"]
    assert run(words) == 2 and "--no-known-states" in capsys.readouterr().err
    for flag, expected in (("--known-states", DATA.label), ("--no-known-states", normal().decode(DATA))):
        assert run([*words, flag]) == 0
        assert pd.Series(json.loads(capsys.readouterr().out)["state"]).tolist() == expected.tolist()
