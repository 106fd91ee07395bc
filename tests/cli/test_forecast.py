"""`sojourn forecast`, and how `sojourn track` reads a feed."""

import io
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sojourn as sj
from sojourn.cli import run
from tests.driven import MODELS, SHOES, STICKY, covariates, simulate


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a subcommand on a model with this standard input, and gives the exit code and the output."""
    monkeypatch.chdir(tmp_path)

    def call(name, hmm, text, *flags):
        hmm.save("model.json")
        raw = text if isinstance(text, bytes) else text.encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(raw)))
        code, streams = run([name, "model.json", *flags]), capsys.readouterr()
        return code, streams.err if code else streams.out

    return call


def table(result):
    assert result[0] == 0, result[1]
    return pd.read_csv(io.StringIO(result[1]))


def test_forecast_gives_what_the_library_does(command):
    hmm, data, ahead = MODELS["covariates"], simulate("covariates", 30), covariates(3, seed=1)
    ahead.to_csv("ahead.csv", index=False)
    flags = ("-", "--steps", "3", "--level", "0.8")
    code, message = command("forecast", hmm, data.to_csv(index=False), *flags)
    assert code == 2 and "'x' and 'kind'" in message
    found = table(command("forecast", hmm, data.to_csv(index=False), *flags, "--covariates", "ahead.csv"))
    expected = hmm.forecast(3, data, ahead)
    np.testing.assert_allclose(found.iloc[:, 1:], expected.summary(0.8).join(expected.states))


def test_forecast_of_labels_as_json(command):
    result = json.loads(
        command("forecast", SHOES, "sales\nlow\nmedium\nhigh\n", "-", "--steps", "2", "--json")[1]
    )
    assert result["probabilities"]["sales"][0]["low"] == pytest.approx(0.152286, abs=1e-6)
    assert np.shape(result["states"]) == (2, 2) and result["summary"][0]["mode"] == "high"


@pytest.mark.parametrize(
    ("write", "flags"),
    [
        (lambda data: data.to_csv(), ()),
        (
            lambda data: "\ufeff" + data.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n"),
            ("--decimal", ","),
        ),
        (lambda data: data[["y", "time"]].to_csv(index=False, header=["Y", "Time"]), ()),
        (lambda data: data[["time", "y"]].to_csv(index=False, header=False, sep="\t"), ()),
        (lambda data: data.to_json(orient="records", lines=True, date_format="iso"), ()),
    ],
)
def test_track_reads_each_form_of_feed(command, write, flags):
    hmm, data = MODELS["daily-ar"], simulate("daily-ar", 60).drop([7, 8])
    found = table(command("track", hmm, write(data), *flags))
    np.testing.assert_allclose(found[["probability_0", "probability_1"]], hmm.filtered(data), atol=1e-6)
    np.testing.assert_allclose(found.residual.drop(7), hmm.residuals(data).y.drop(9), atol=1e-6)
    below = 1 - hmm.forecast(3, data[:7]).probability_above(data.y[9]).iloc[-1]
    assert stats.norm.cdf(found.residual[7]) == pytest.approx(below, abs=0.01)
    assert found["flags"].dropna().tolist() == ["y: lacks a lag", "time: gap of 2; y: lacks a lag"]


def test_track_goes_on_through_garbage(command):
    hmm = MODELS["plain"]
    found = table(command("track", hmm, b'0.5\nERR\n\n\xff\xfe\x00\n1,2,3\n"open\n=1+1\n-1.5\n'))
    np.testing.assert_allclose(found.probability_0, hmm.filtered([0.5, *[np.nan] * 6, -1.5])[0], atol=1e-6)
    assert found["flags"].notna().tolist() == [False, *[True] * 6, False]
    assert found.y.tolist()[-2:] == ["'=1+1", "-1.5"]


def test_track_skips_a_repeated_header_and_a_line_cut_short(command):
    hmm = sj.Model(["off", "on"], sj.Poisson("n"), time="t", step=1).given(
        {"transitions": STICKY, "n.rate": [1, 9]}
    )
    output = command("track", hmm, "n,t\n1,0\nn,t\n1\n9,2\n9,2\n", "--json")[1]
    lines = [json.loads(line) for line in output.splitlines()]
    assert [line["skipped"] for line in lines] == [False, True, False, True]
    assert (
        lines[-1]["state"] == "on" and lines[-1]["flags"] == ["t: repeated"] and lines[-1]["residual"] is None
    )


@pytest.mark.parametrize(
    "feed", ["Logger 2, ready, v1\nx,y\n7,0.5\n7,2\n", '3, "a": 1, "y": 4}\n{"y": 0.5}\n{"y": 2}\n']
)
def test_track_joins_a_feed_that_greets_or_is_in_mid_line(command, feed):
    found = table(command("track", MODELS["plain"], feed))
    np.testing.assert_allclose(found.probability_0, MODELS["plain"].filtered([0.5, 2])[0], atol=1e-6)


def test_track_keeps_a_label_that_is_also_the_columns_name(command):
    family = sj.Categorical("rain", levels=["dry", "rain"])
    hmm = sj.Model(2, family).given({"transitions": STICKY, "rain.probs": STICKY})
    assert table(command("track", hmm, "rain\nrain\ndry\nrain\n")).rain.tolist() == ["rain", "dry", "rain"]


def test_track_refuses_a_header_without_the_response(command):
    code, message = command("track", MODELS["daily-ar"], "time,yy\n1\n")
    assert code == 2 and "'y'" in message


def test_track_answers_each_line_before_the_next_comes(tmp_path):
    SHOES.save(tmp_path / "model.json")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONUNBUFFERED": ""}
    arguments = [sys.executable, "-m", "sojourn", "track", tmp_path / "model.json", "--json"]
    with subprocess.Popen(
        arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
    ) as process:
        for label, expected in ((b"medium\n", 0.333333), (b"low\n", 0.833333)):
            process.stdin.write(label)
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["probabilities"][0] == pytest.approx(
                expected, abs=1e-6
            )
    assert process.returncode == 0
