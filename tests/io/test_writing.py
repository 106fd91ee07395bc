"""Writing files without losing any."""

import io
import json
import os

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.cli.outputs import json_text
from sojourn.errors import SojournError
from sojourn.io.files import refuse_overwrite, write_atomically
from sojourn.io.reading import read_table
from sojourn.io.writing import csv_text


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "a", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(SojournError, match="No space left"):
        write_atomically(tmp_path / "a", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_write_keeps_links_and_permissions(tmp_path):
    (tmp_path / "a").touch(0o600)
    (tmp_path / "link").symlink_to(tmp_path / "a")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "a").read_text() == "new"
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["data"], "also an input"),
        (["soft"], "also an input"),
        (["hard"], "also an input"),
        (["new", "./new"], "another output"),
        (["absent/new"], "no folder"),
        (["."], "is a folder"),
    ],
)
def test_outputs_that_would_be_lost_or_lose_an_input_are_refused(tmp_path, monkeypatch, outputs, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").touch()
    os.symlink("data", "soft")
    os.link("data", "hard")
    refuse_overwrite(["new", None], ["data", "-"])
    with pytest.raises(SojournError, match=message):
        refuse_overwrite(outputs, ["data"])


def test_labels_stay_text_in_a_spreadsheet_and_come_back_the_same():
    labels = ["=1+1", "+a", "-", "@b", "'=c", "plain", "a,b", "--x=-"]
    table = pd.DataFrame({"=name": labels, "kind": pd.Categorical(labels), "y": -1.5})
    text = csv_text(table)
    assert text.splitlines()[:2] == ["'=name,kind,y", "'=1+1,'=1+1,-1.5"]
    assert read_table(io.StringIO(text), list(table)).to_dict("list") == table.to_dict("list")


def awkward_table():
    hours = pd.date_range("2024-10-27", periods=6, freq="h", tz="Europe/Berlin")  # across the clock change
    table = pd.DataFrame(
        {
            "zoned": hours,
            "west": hours.tz_convert("America/St_Johns"),
            "utc": hours.tz_convert("UTC"),
            "naive": hours.tz_localize(None),
            "fine": pd.date_range("2024-01-01 00:00:00.25", periods=6, freq="1500ms"),
            "day": pd.date_range("1601-01-01", periods=6, unit="s"),
            'a "b", c': ["x,y", 'say "hi"', "two\nlines", "", " é ", "0"],
            "code": pd.Categorical([-1, 2, 2, -1, 10, 2]),
            "flag": pd.array([True, False] * 3),
            "count": pd.array([1, 2**60, -3, 4, 5, 6]),
            "number": [0.1, -1 / 3, 2.5, np.inf, 12345.678, 1e-300],
        }
    )
    return table.reindex([0, 1, 2, 3, 4, 5, -1])  # the last row is missing throughout


def test_csv_is_spelt_as_pandas_spells_it():
    table = awkward_table()
    assert csv_text(table) == table.to_csv(index=False, lineterminator="\n")
    assert csv_text(table[:0]) == table[:0].to_csv(index=False, lineterminator="\n")


def test_a_long_csv_keeps_every_row_and_digit():
    rng = np.random.default_rng(0)
    y = rng.normal(size=120_001) * 10.0 ** rng.integers(-20, 20, 120_001)
    table = pd.DataFrame({"y": y, "kind": rng.choice(["a", "b,c"], len(y))})
    table = pd.concat([table[:70_000], table[70_000:]])  # text in several chunks
    assert pd.read_csv(io.StringIO(csv_text(table)), engine="pyarrow").equals(table)


def test_json_of_a_table_has_null_for_what_is_missing_or_infinite():
    table = awkward_table()
    content = json.loads(json_text(dict(table.items()) | {"rows": table}))
    assert content["zoned"][2:4] == ["2024-10-27 02:00:00+02:00", "2024-10-27 02:00:00+01:00"]
    assert content["number"] == [0.1, -1 / 3, 2.5, None, 12345.678, 1e-300, None]
    assert content["code"] == [-1, 2, 2, -1, 10, 2, None]
    assert content["rows"][1]["count"] == 2**60
    assert content["rows"][-1] == dict.fromkeys(table)


def test_a_model_saved_under_the_home_folder_loads_by_the_same_name(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    sj.Model(1, sj.Poisson("y")).given({"y.rate": 2}).save("~/model.json")
    assert (tmp_path / "model.json").exists()
    assert sj.load("~/model.json").parameters["y.rate"] == pytest.approx(2)


def test_an_open_file_is_no_path():
    for call in (sj.load, sj.Model(1, sj.Poisson("y")).given({"y.rate": 2}).save):
        with pytest.raises(SojournError, match="not StringIO"):
            call(io.StringIO())
