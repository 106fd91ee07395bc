"""Writing files without losing any."""

import io
import os

import pandas as pd
import pytest

from sojourn.data.escaping import csv_text
from sojourn.data.files import refuse_overwrite, write_atomically
from sojourn.data.reading import read_table
from sojourn.errors import SojournError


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
    labels = ["=1+1", "+a", "-", "@b", "'=c", "plain", "a,b"]
    table = pd.DataFrame({"=name": labels, "kind": pd.Categorical(labels), "y": -1.5})
    text = csv_text(table)
    assert text.splitlines()[:2] == ["'=name,kind,y", "'=1+1,'=1+1,-1.5"]
    assert read_table(io.StringIO(text), list(table)).to_dict("list") == table.to_dict("list")
    assert csv_text(table.set_index("=name"), index=True) == text
