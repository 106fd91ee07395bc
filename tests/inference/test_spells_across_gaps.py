"""Spells through gaps so long that the grid leaves most of their steps out."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from tests.driven import daily, normal

CLEAR = {"transitions": [[0.95, 0.05], [0.2, 0.8]], "y.mean": [0, 9], "y.sd": 1}
Y = [0, 0, 0, 9, 9.0]


@pytest.mark.parametrize("last", [5000, 10**9])
def test_a_visit_ends_on_the_step_before_the_next(last):
    spells = normal(values=CLEAR, time="t", step=1).spells({"t": [0, 1, 2, last, last + 1], "y": Y})
    assert spells.end.tolist() == [last - 1, last + 1] and spells.steps.tolist() == [last, 2]


@pytest.mark.parametrize("method", ["viterbi", "local"])
@pytest.mark.parametrize(
    ("hmm", "frequency"),
    [
        (daily(values=CLEAR, timezone="Europe/Berlin"), "h"),
        (normal(values=CLEAR, time="time", step="1D"), "D"),
        (normal(values=CLEAR, time="time", step="1MS"), "MS"),
        (normal(values=CLEAR, time="time", step="1B"), "B"),
    ],
)
def test_a_gap_gives_the_spells_of_empty_rows(hmm, frequency, method):
    time = pd.date_range("1901-02-01" if frequency == "MS" else "2020-02-03", periods=2600, freq=frequency)
    time = time if frequency != "h" else pd.date_range(time[0], periods=2600, freq="h", tz="Europe/Berlin")
    whole = pd.DataFrame({"time": time, "y": pd.Series(Y, [0, 1, 2, 2598, 2599]).reindex(range(2600))})
    pd.testing.assert_frame_equal(hmm.spells(whole.dropna(), method=method), hmm.spells(whole, method=method))


def test_a_state_that_the_path_must_pass_through_is_listed():
    moves = [[0.99, 0.01, 0], [0, 0.5, 0.5], [0, 0.1, 0.9]]
    model = sj.Model(3, sj.Normal("y"), initial="uniform", time="t", step=1, sequence="id")
    hmm = model.given({"transitions": moves, "y.mean": [0, 50, 9], "y.sd": 1})
    data = pd.DataFrame({"id": np.repeat([0, 1], 5), "t": [0, 1, 2, 10**8, 10**8 + 1] * 2, "y": Y * 2})
    spells = hmm.spells(data)
    assert spells.state.tolist() == [0, 1, 2] * 2 and spells.steps.tolist() == [10**8 - 1, 1, 2] * 2


def test_a_vast_gap_whose_path_follows_a_cycle_is_refused():
    cycle = "cyclic(t, period=8, df=2)"
    values = CLEAR | {f"transitions.stay:{cycle}": [[20, -20], [-20, 20]]}
    hmm = normal(None, sj.Transitions(stay=cycle), values, time="t", step=1)
    with pytest.raises(sj.SojournError, match="too many visits"):
        hmm.spells({"t": [0, 1, 2, 10**9, 10**9 + 1], "y": Y})
