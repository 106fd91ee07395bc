import numpy as np
import pandas as pd

from tests.driven import normal

CLEAR = {"y.mean": [0, 9], "y.sd": 0.1}


def test_visits_are_labelled_by_row_and_stop_at_a_sequences_end():
    data = pd.DataFrame({"id": list("aabbaaa"), "y": [0, 0, 0, 0, 9, 9, 0]}, index=range(10, 17))
    spells = normal(values=CLEAR, sequence="id").spells(data)
    assert spells[["id", "state", "start", "end", "duration", "complete"]].values.tolist() == [
        ["a", 0, 10, 11, 2, False],
        ["a", 1, 14, 15, 2, True],
        ["a", 0, 16, 16, 1, False],
        ["b", 0, 12, 13, 2, False],
    ]


def test_durations_count_absent_steps_and_add_up_to_the_span():
    hours = [0, 1, 2, 9000, 9001, 9002, 9003]
    time = pd.Timestamp("2024-01-01", tz="Europe/Berlin") + pd.to_timedelta(hours, "h")
    spells = normal(values=CLEAR, time="time").spells({"time": time, "y": [9, 0, 0, 0, 9, 9, np.nan]})
    assert spells.steps.tolist() == [1, 9000, 3] and spells.observed.tolist() == [1, 3, 2]
    assert spells.duration.tolist() == pd.to_timedelta([1, 9000, 3], "h").tolist()
    assert (
        spells.start.tolist() == time[[0, 1, 4]].tolist() and spells.end.tolist() == time[[0, 3, 6]].tolist()
    )


def test_months_last_as_long_as_they_are():
    data = {"time": pd.date_range("2023-01-01", periods=4, freq="MS"), "y": [0, 9, 0, 0]}
    assert normal(values=CLEAR, time="time").spells(data).duration.dt.days.tolist() == [31, 28, 61]
