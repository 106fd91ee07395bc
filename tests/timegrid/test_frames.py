"""Frames, arrays and lists as sequences of steps."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from sojourn.errors import SojournError
from sojourn.timegrid.gridding.arrange import arrange
from sojourn.timegrid.steps import Request

NUMBER = Request({"y": "number"}, ("y",))
LABEL = Request({"y": "label"}, ("y",))
BY_ID = Request({"y": "number"}, ("y",), sequence=("id",))
VALUES = [1.5, np.nan, 3.0]


@pytest.mark.parametrize(
    "data",
    [
        VALUES,
        [1.5, None, 3],
        ["1.5", "NA", " 3 "],
        np.array(VALUES),
        np.array(VALUES, np.float32)[:, None],
        np.ma.array([1.5, 9, 3], mask=[0, 1, 0]),
        np.array([(1.5,), (np.nan,), (3,)], [("y", float)]),
        {"y": VALUES, "other": [1]},
        pd.Series(VALUES, name="other"),
        pd.DataFrame(VALUES),
        pd.DataFrame({"y": pd.array([1.5, None, 3], "Float64")}),
        pl.DataFrame({"y": [1.5, None, 3]}),
        pl.Series([1.5, None, 3]),
    ],
)
def test_every_container_gives_the_same_column(data):
    steps = arrange(data, NUMBER)
    np.testing.assert_array_equal(steps.columns["y"], VALUES)
    assert steps.ends.tolist() == [3]


def test_floats_are_not_copied():
    frame = pd.DataFrame({"y": np.arange(9.0)})
    assert np.shares_memory(arrange(frame, NUMBER).columns["y"], frame["y"].to_numpy())


def test_a_list_holds_sequences_but_with_two_responses_flat_lists_are_rows():
    steps = arrange([[1, 2], np.array([3.0]), pd.DataFrame({"y": [4, 5]}, index=["a", "b"])], NUMBER)
    assert steps.ends.tolist() == [2, 3, 5]
    assert steps.name_row(4) == "row b of sequence 2"
    pair = arrange([[1, 2], [3, 4], [5, 6]], Request({"a": "number", "b": "number"}, ("a", "b")))
    assert pair.ends.tolist() == [3]
    assert pair.columns["b"].tolist() == [2, 4, 6]


def test_sequences_come_in_order_of_appearance_and_rows_map_back():
    frame = pd.DataFrame({"id": list("babca"), "y": np.arange(5.0)}, index=list("vwxyz"))
    steps = arrange(frame, BY_ID)
    assert steps.columns["y"].tolist() == [0, 2, 1, 4, 3]
    assert steps.ends.tolist() == [2, 4, 5]
    assert steps.to_rows(steps.columns["y"]).tolist() == frame["y"].tolist()
    assert steps.name_row(1) == "row x"


def test_several_columns_and_list_members_separate_sequences():
    frame = pd.DataFrame({"id": [1, 1, 1, 2], "day": [1, 2, 1, 1], "y": 0.0})
    assert arrange(frame, Request({"y": "number"}, sequence=("id", "day"))).ends.tolist() == [2, 3, 4]
    assert arrange([frame, frame], BY_ID).ends.tolist() == [3, 4, 7, 8]


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        ([10.0, np.nan, 5.0], [5, 10]),
        ([2, 0, 2], [0, 2]),
        ([-1, 1, 1], [-1, 1]),
        ([1, 1.0, 2.5], [1, 2.5]),
        ([True, False, None], [False, True]),
        (["b", "a", ""], ["a", "b"]),
        (["b", 1, np.nan], [1, "b"]),
        (pd.Categorical(["high", "low", "low"], ["low", "high"]), ["low", "high"]),
    ],
)
def test_labels_are_plain_and_in_order(values, levels):
    column = arrange({"y": values}, LABEL).columns["y"]
    assert [(label, type(label)) for label in column.categories] == [(label, type(label)) for label in levels]
    assert column[0] == values[0]


@pytest.mark.parametrize(
    ("values", "labelled"), [(["a", "b", "1"], True), ([True, False, True], True), (["1", "2", "NA"], False)]
)
def test_a_covariate_is_numbers_or_labels(values, labelled):
    column = arrange({"x": values}, Request({"x": "either"})).columns["x"]
    assert isinstance(column, pd.Categorical) == labelled


@pytest.mark.parametrize(
    ("data", "request_", "message"),
    [
        (pd.DataFrame({"yy": [1]}), NUMBER, "no column 'y'. Did you mean 'yy'"),
        (pd.DataFrame([[1, 2]], columns=["y", "y"]), NUMBER, "more than one column"),
        ([1, 2, np.inf], NUMBER, "infinite in row 2"),
        (pd.Series([1, "oops", 3], index=[7, 8, 9]), NUMBER, "row 8 has 'oops'"),
        ({"x": [1, 2, "3o"]}, Request({"x": "either"}), "row 2 has '3o'"),
        ({"y": [1, 2], "id": ["a", None]}, BY_ID, "empty in row 1"),
        ({"y": [1, 2], "id": ["a"]}, BY_ID, "same number of rows"),
        ([1, 2], BY_ID, "bare array has no column 'id'"),
        (np.zeros((3, 2)), NUMBER, "2 column"),
        ([], NUMBER, "no rows"),
        ([[1], []], NUMBER, "no rows"),
        (100, NUMBER, "must be a data frame"),
        ("data.csv", NUMBER, "read_table"),
    ],
)
def test_refusals_name_the_cause(data, request_, message):
    with pytest.raises(SojournError, match=message):
        arrange(data, request_)
