"""What reaches a terminal, and what happens when standard output cannot take it."""

import os
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest

import sojourn as sj
from sojourn import cli, errors
from sojourn.cli.streams import StandardOutput, note

CODE = "\x1b]0;title\x07\x9b2J\r\u202e"
needs_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


def is_plain(text):
    return all(letter == "\n" or not unicodedata.category(letter).startswith("C") for letter in text)


@pytest.fixture(scope="module")
def hmm():
    family = sj.Categorical("sales", levels=["low", f"high{CODE}"])
    values = {"transitions": [[0.9, 0.1], [0.2, 0.8]], "sales.probs": [[0.9, 0.1], [0.2, 0.8]]}
    return sj.Model(["calm", f"busy{CODE}"], family).given(values)


def test_results_errors_warnings_and_notes_spell_out_control_characters(hmm, capsys):
    fit = sj.Model(list(hmm.states), sj.Categorical("sales")).fit(hmm.simulate(300, seed=0)[["sales"]])
    with pytest.raises(sj.SojournError) as refusal:
        hmm.score({f"other{CODE}": [1, 2]})
    with pytest.warns(sj.SojournWarning) as warned:
        errors.warn([f"State {CODE} is rare."])
    note(f"Skipped {CODE}.")
    shown = [
        hmm,
        fit,
        fit.summary(),
        fit.forecast(2),
        refusal.value,
        warned[0].message,
        capsys.readouterr().err,
    ]
    for text in map(str, shown):
        assert is_plain(text) and r"\x1b]0;title\x07" in text


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_table_is_spelt_out_for_a_terminal_only(hmm, tmp_path, capsys, monkeypatch, is_terminal):
    hmm.save(tmp_path / "model.json")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    assert cli.run(["simulate", str(tmp_path / "model.json"), "--length", "50", "--seed", "0"]) == 0
    printed = capsys.readouterr().out
    assert (is_plain(printed), CODE in printed) == (is_terminal, not is_terminal)


@needs_full_device
@pytest.mark.parametrize(
    "words", ["--help", "examples .", "simulate model.json --length 5", "track model.json"]
)
def test_a_full_disk_is_a_message_and_code_2(hmm, tmp_path, capsys, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    hmm.save("model.json")
    Path("feed").write_text("sales\nlow\n")
    with open("/dev/full", "wb") as full, open("feed") as feed, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", StandardOutput(full.fileno()))
        patch.setattr(sys, "stdin", feed)
        assert cli.run(words.split()) == 2
    assert "Cannot write to standard output: No space left" in capsys.readouterr().err


@needs_full_device
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_short_write_is_no_success_even_if_the_message_cannot_be_written(tmp_path, unbuffered):
    program = "from resource import *; setrlimit(RLIMIT_FSIZE, (100, 100)); import sojourn.__main__"
    environment = os.environ | {
        "PYTHONUNBUFFERED": unbuffered,
        "PYTHONPATH": str(Path(sj.__file__).parents[1]),
    }
    with (tmp_path / "out").open("wb") as out, open("/dev/full", "wb") as full:
        code = subprocess.call(
            [sys.executable, "-Bc", program, "--help"], stdout=out, stderr=full, env=environment
        )
    assert (code, (tmp_path / "out").stat().st_size) == (2, 100)
