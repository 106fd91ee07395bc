"""`sojourn track` when it is left running: its state file, its history, and what its lines may hold."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import sojourn as sj
from sojourn.cli import run
from sojourn.cli.tracking import lines
from sojourn.inference.online import state_file
from tests.driven import MODELS, STICKY, normal, simulate

COUNTS = sj.Model(2, sj.Poisson("n", rate="log1p(lag(n))"), time="t", step=1, sequence="id").given(
    {"transitions": STICKY, "n.rate": [1, 5], "n.rate:log1p(lag(n))": 0.3}
)
HEADER = "n;id;t\n"
LINES = [f"{t * t % 7};{'ab'[t % 2]};{t // 2}\n" for t in range(40) if t % 9 != 5]
STATE = ("--state", "state.json")


@pytest.fixture
def track(tmp_path, monkeypatch, capsys):
    """Gives the answers, without their header, and the notes."""
    monkeypatch.chdir(tmp_path)

    def call(text, *flags, hmm=COUNTS, code=0):
        hmm.save("model.json")
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("".join(text).encode())))
        found, streams = run(["track", "model.json", *flags]), capsys.readouterr()
        assert found == code, streams.err
        return streams.out.splitlines()["--json" not in flags :], streams.err

    return call


def test_a_killed_tracker_gives_the_same_later_lines(track):
    expected = track([HEADER, *LINES])[0]
    arguments = [sys.executable, "-m", "sojourn", "track", "model.json", *STATE]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(
        arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
    ) as process:
        process.stdin.write("".join([HEADER, *LINES[:13]]).encode())
        process.stdin.flush()
        assert [process.stdout.readline().decode().strip() for _ in range(14)][1:] == expected[:13]
        assert "Another tracker" in track([], *STATE, code=2)[1]
        process.kill()
    left = Path("state.json").read_bytes()
    for start in ([], [HEADER], [HEADER, *LINES[4:13]]):
        Path("state.json").write_bytes(left)
        found = track([*start, *LINES[13:]], *STATE)[0]
        assert found[len(start[1:]) :] == expected[13:]
        assert all(line.endswith(("late", "repeated")) for line in found[: len(start[1:])])
    assert json.loads(Path("state.json").read_text())["format"] == "sojourn tracker"


@pytest.mark.parametrize(("tail", "resumed_at"), [("", 9), ("", 10), ("cut", 9)])
def test_a_kill_between_saving_a_line_and_answering_it(track, tail, resumed_at):
    expected = track([HEADER, *LINES], "--json")[0]
    track([HEADER, *LINES[:9]], *STATE)
    entry = json.dumps(dict(zip(["n", "id", "t"], LINES[9].strip().split(";"), strict=True)))
    with Path("state.json").open("a") as file:
        file.write(entry[: -len(tail) or None])
    track([], *STATE)
    assert track(LINES[resumed_at:], *STATE, "--json")[0] == expected[resumed_at:]


def test_the_file_stays_small(track, monkeypatch):
    monkeypatch.setattr(state_file, "_LEAST_JOURNAL", 0)
    sizes, add = [], state_file.Journal.add
    monkeypatch.setattr(
        state_file.Journal,
        "add",
        lambda *arguments: (add(*arguments), sizes.append(Path("state.json").read_text().count("\n"))),
    )
    track([HEADER, *LINES * 3], *STATE)
    assert 1 < max(sizes) < len(LINES)


def test_history_counts_only_until_there_is_a_state(track):
    expected = track([HEADER, *LINES])[0]
    Path("past.csv").write_text("".join([HEADER, *LINES[:20]]))
    flags = (*STATE, "--history", "past.csv")
    assert track([HEADER, *LINES[20:25]], *flags)[0] + track(LINES[25:], *flags)[0] == expected[20:]


def test_a_refitted_model_takes_over_and_says_so(track):
    refitted = sj.Model(2, sj.Poisson("n"), time="t", step=1, sequence="id").given(
        {"transitions": STICKY, "n.rate": [2, 3]}
    )
    track([HEADER, *LINES[:20]], *STATE)
    found, notes = track(LINES[20:], *STATE, hmm=refitted)
    assert found == track([HEADER, *LINES], hmm=refitted)[0][20:] and "another model" in notes


@pytest.mark.parametrize(
    ("spoil", "hmm", "message"),
    [
        (lambda text: text[:400], COUNTS, "damaged"),
        (lambda text: text.replace('"count":5', '"count":6'), COUNTS, "checksum"),
        (lambda text: text + "\0\0\n{}\n", COUNTS, "damaged"),
        (lambda text: text.replace('"version": 1', '"version": 2'), COUNTS, "upgrade"),
        (lambda text: "", COUNTS, "not a tracker's state"),
        (lambda text: text, MODELS["plain"], "responses ['n']"),
    ],
)
def test_a_state_that_cannot_be_used_is_left_alone(track, spoil, hmm, message):
    track([HEADER, *LINES[:5]], *STATE)
    Path("state.json").write_text(text := spoil(Path("state.json").read_text()))
    assert message in track(LINES[5:], *STATE, hmm=hmm, code=2)[1]
    assert Path("state.json").read_text() == text


def test_the_state_is_not_the_model_and_a_new_header_is_checked(track):
    assert "also an input" in track([], "--state", "model.json", code=2)[1]
    hmm, text = MODELS["daily-ar"], simulate("daily-ar", 3).to_csv()
    track(text, *STATE, hmm=hmm)
    assert "no column 'y'" in track(text.replace("y", "z"), *STATE, hmm=hmm, code=2)[1]


@pytest.mark.parametrize(
    ("rows", "values"),
    [
        (['"two\nlines, 5\n""quoted""",1\n', "x,2\n"], [1, 2]),
        (['"a, 5\r\nb",1\r\n', '"c\n\nd",2'], [1, 2]),
        (['"\nb",1\n'], [1]),
        (['"stray,1\n', "x,2\n", "x,3\n"], [None, 2, 3]),
        (['"stray,1\n', '"whole",2\n', '"stray,3\n'], [None, 2, None]),
        (['x,"1\n', '2",3\n'], [1, 3]),
        (["x" * 2_000_000 + ",1\n", "x,2\n"], [None, 2]),
    ],
)
def test_quotes_and_long_lines(track, rows, values):
    found = [json.loads(line) for line in track(["note,y\n", *rows], "--json", hmm=normal())[0]]
    assert [None if line["flags"] else line["y"] for line in found] == values


def test_two_stray_quotes_do_not_swallow_stamped_lines(track):
    found = track('t,note,y\n1,"stray,1\n2,x,2\n3,5",3\n', "--json", hmm=normal(time="t", step=1))[0]
    assert [json.loads(line)["y"] for line in found] == ["", 2, 3]


def test_a_stray_quote_does_not_wait_for_the_next_line(monkeypatch):
    monkeypatch.setattr(lines, "_PATIENCE", 0.01)
    source, sink = os.pipe()
    with open(source) as stream, open(sink, "wb", buffering=0) as logger:
        feed = lines.LineReader(stream)
        assert feed.joined('"stray\n', bool, bool) == '"stray\n'
        logger.write(b"next\n")
        assert next(iter(feed)) == "next\n"


def test_where_and_missing_apply_to_the_feed(track):
    text = "entity,y\nco2,0.5\nheat,21\nco2,-7\nco2,2\n"
    found = track(text, "--where", "entity=co2", "--missing=-7", hmm=normal())[0]
    assert found == track("y\n0.5\n\n2\n", hmm=normal())[0]


def test_a_feed_tells_long_ids_apart_as_a_file_does(track):
    text = f"id,y\n{2**62},0.5\n{2**62 + 1},21\n{2**62},Off\n"
    found = track(text, "--where", f"id={2**62}", "--missing=off", hmm=normal())[0]
    assert found == track("y\n0.5\n\n", hmm=normal())[0]


def test_a_date_and_a_time_of_day_with_the_day_first(track):
    text = "Date;Time;y\n01/02/2024;23:00;1\n02/02/2024;01:00;1\n02/02/2024;;1\n"
    found = track(text, "--day-first", hmm=normal(time=["Date", "Time"], step="1h"))[0]
    assert [line.split(",")[-1] for line in found] == ["", "Date: gap of 1", "Date: unreadable"]


def test_escape_codes_stay_text_on_a_terminal(track, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert track([HEADER, "1;\x1b[2J;0\n"])[0][0].startswith(r"\x1b[2J,")
