"""Generated tables give a result or a SojournError, and row order changes nothing."""

import contextlib
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sojourn.errors import SojournError
from sojourn.io.reading import read_table
from sojourn.timegrid.gridding.arrange import arrange
from sojourn.timegrid.steps import Request

quick = settings(
    max_examples=150, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
ODD_CELLS = [
    '"',
    '""',
    " ",
    "",
    "NA",
    "-",
    "#",
    "y",
    "t",
    "Total",
    "1,5",
    "1.234",
    "1e999",
    "9" * 30,
    "TRUE",
    "=1",
]
ODD_CELLS += [
    "01/02/2024",
    "13/02/24 1:00 PM",
    "2024-01-01T00:00Z",
    "2024-10-27 02:30+01:00",
    "2024Q1",
    "12:00",
]
cells = st.sampled_from(ODD_CELLS) | st.integers(-5, 30).map(str) | st.text(max_size=4)
times = st.one_of(
    st.lists(st.integers(-50, 50) | st.integers(-(2**62), 2**62), min_size=1),
    st.lists(st.floats(), min_size=1),
    st.lists(st.integers(0, 9000).map(lambda count: 1_729_980_000 + 60 * count), min_size=1),
    st.lists(st.datetimes(), min_size=1),
    st.lists(st.dates(), min_size=1),
    st.lists(cells, min_size=1),
)
requests = st.builds(
    Request,
    st.fixed_dictionaries({"y": st.sampled_from(["number", "count", "label", "either"])}),
    time=st.just("t"),
    step=st.sampled_from([None, None, None, 1, 0.1, "1h", "1D", "1W", "1B", "1M"]),
    timezone=st.sampled_from([None, None, "Europe/Berlin"]),
    periods=st.sampled_from([(), ("1D",), (7,)]),
)


def assert_sound(steps, rows):
    assert len(steps.time) == len(steps.columns["y"]) == len(steps)
    assert len(steps.to_rows(np.arange(len(steps)))) == rows


@pytest.fixture(autouse=True)
def small_grids(monkeypatch):
    monkeypatch.setattr("sojourn.timegrid.gridding.gaps.MOST_STEPS", 100_000)


@quick
@given(
    st.sampled_from([["t", "y"], ["y"], ["", "Y", "t"], []]),
    st.lists(st.lists(cells, max_size=3), max_size=12),
    st.sampled_from(",;\t "),
    st.sampled_from([None, ["y"], ["t", "y"]]),
    st.sampled_from([(), ["y"]]),
)
def test_generated_files(header, records, separator, columns, labels):
    text = "\n".join(separator.join(record) for record in [header, *records])
    with contextlib.suppress(SojournError):
        table = read_table(io.BytesIO(text.encode(errors="replace")), columns, labels=labels)
        assert 0 < len(table) <= len(text.splitlines())
        assert_sound(arrange(table, Request({"y": "either"}, time="t")), len(table))


@quick
@given(times, requests)
def test_generated_times(time, request):
    with contextlib.suppress(SojournError):
        assert_sound(arrange({"t": time, "y": np.arange(len(time))}, request), len(time))


@quick
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=30),
    st.sampled_from([(",", "."), ("\t", "."), (";", ",")]),
)
def test_numbers_come_back_exactly(values, marks):
    text = pd.DataFrame({"x": 0.5, "y": values}).to_csv(index=False, sep=marks[0], decimal=marks[1])
    assert read_table(io.StringIO(text), "y", missing="NA")["y"].tolist() == values


@pytest.mark.parametrize("step", [None, "15min"])
@pytest.mark.parametrize("seed", range(10))
def test_row_order_and_duplicates_change_nothing(seed, step):
    random = np.random.default_rng(seed)
    seconds = 300 * random.integers(1, 3, 200).cumsum() + random.integers(-3, 4, 200)
    table = pd.DataFrame({"t": 1.7e9 + seconds, "id": np.arange(200) // 70, "y": random.normal(size=200)})
    request = Request({"y": "number"}, time="t", step=step, sequence=("id",))

    def by_row(frame):
        steps = arrange(frame, request)
        place = np.arange(len(steps)) - np.repeat(steps.starts, steps.ends - steps.starts)
        values = np.array([steps.columns["y"], steps.time.asi8, place])
        return pd.DataFrame(steps.to_rows(values).T, steps.index).groupby(level=0).first()

    shuffled = pd.concat([table, table.sample(20, random_state=seed)]).sample(frac=1, random_state=seed)
    pd.testing.assert_frame_equal(by_row(shuffled), by_row(table), check_exact=True, check_index_type=False)
