"""The command as a user runs it."""

import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.cli import run
from tests.samples import blocks

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def sojourn(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    columns = {
        "y": blocks(),
        "CO2 (ppm)": (600 + 50 * blocks()).round(),
        "count": rng.poisson(np.exp(1.5 + blocks() / 3)),
        "code": rng.integers(1, 4, 300),
        "label": np.where(blocks() > 1.5, "=up", "down"),
    }
    pd.DataFrame(columns).to_csv("data.csv", index=False)

    def call(*arguments, code=0):
        assert run([str(argument) for argument in arguments]) == code, capsys.readouterr().err
        return capsys.readouterr()

    return call


def test_simulate_fit_and_decode(sojourn):
    sojourn("simulate", EXAMPLES / "co2.toml", "--length", 3000, "--seed", 1, "--output", "co2.csv")
    flags = [
        "--emission",
        "Normal('log(co2 - 350)', ar=1)",
        "--time",
        "time",
        "--stay",
        "cyclic(time, period='1D', df=4)",
    ]
    result = json.loads(
        sojourn("fit", "co2.csv", *flags, "--states", "2-3", "--save", "model.json", "--json").out
    )
    data = sj.read_table("co2.csv")
    assert [row["n_parameters"] for row in result["table"]] == [16, 27]
    assert result["log_likelihood"] == pytest.approx(sj.load("model.json").score(data))
    assert result["log_likelihood"] > sj.load(EXAMPLES / "co2.toml").score(data)
    decoded = pd.read_csv(io.StringIO(sojourn("decode", "model.json", "co2.csv").out))
    assert pd.crosstab(decoded.state, data.state.to_numpy()).max().sum() > 0.9 * 3000


@pytest.mark.parametrize(
    ("column", "family"),
    [("y", "Normal"), ("CO2 (ppm)", "Normal"), ("count", "Poisson"), ("label", "Categorical")],
)
def test_a_bare_column_gets_a_family_and_the_choice_is_named(sojourn, column, family):
    printed = sojourn("fit", "data.csv", "--emission", column, "--states", 2, "--starts", 1)
    assert f"Using {family}" in printed.err
    assert family in printed.out


def test_a_model_file_holds_the_same_settings_as_flags(sojourn):
    Path("model.toml").write_text(
        'states = ["lo", "hi"]\nemissions = ["Normal(\'y\', shared=[\'sd\'])", "count"]\ninitial = [0.5, 0.5]'
    )
    flags = [
        "--emission",
        "Normal('y', shared=['sd'])",
        "--emission",
        "count",
        "--states",
        "lo,hi",
        "--initial",
        "0.5,0.5",
    ]
    assert sojourn("fit", "data.csv", "--model", "model.toml").out == sojourn("fit", "data.csv", *flags).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--emission code", "counts or codes"),
        ("--emission cuont", "count"),
        ("--emission Normol('y')", "Normal"),
        ("--emission log(y)", "undefined"),
        ("--emission y --states 5-2", "upwards"),
        ("--emission y --states two", "states"),
        ("--emission y --save data.csv", "overwritten"),
        ("--emission y --stay __import__('os')", "function"),
        ("--emission y --colour red", "--colour"),
        ("--states 2", "--emission"),
    ],
)
def test_a_users_error_is_one_message_and_exit_code_2(sojourn, arguments, message):
    before = Path("data.csv").read_bytes()
    printed = sojourn("fit", "data.csv", *arguments.split(), code=2)
    assert message in printed.err
    assert not printed.out
    assert Path("data.csv").read_bytes() == before


def test_settings_may_be_pasted_from_python(sojourn):
    flags = ["--emission", "sj.Normal('y')", "--forbid", "[(2, 0), (0, 2)]", "--states", 3, "--starts", 1]
    matrix = json.loads(sojourn("fit", "data.csv", *flags, "--json").out)["parameters"]["transitions"]
    assert matrix[2][0] == matrix[0][2] == 0


def test_lists_of_states_may_be_pasted_from_python(sojourn):
    fit = ["fit", "data.csv", "--emission", "y", "--starts", 1, "--json", "--states"]
    assert [row["n_parameters"] for row in json.loads(sojourn(*fit, "[2, 3]").out)["table"]] == [6, 12]
    sojourn(*fit, "['lo', 'mid', 'hi']", "--forbid", "[('lo', 'hi')]", "--save", "~model.json")
    hmm = sj.load("~model.json")
    assert hmm.states == ["lo", "mid", "hi"] and hmm.parameters["transitions"][0, 2] == 0


def test_a_dash_is_standard_output_and_step_numbers_stay_whole(sojourn):
    model = sj.Model(1, sj.Poisson("n"), time="year", step=1)
    model.given({"transitions": [[1]], "n.rate": 1}).save("model.json")
    printed = sojourn("simulate", "model.json", "--length", 2, "--start", 2000, "--output", "-").out
    assert [line.split(",")[0] for line in printed.split()] == ["year", "2000", "2001"]


def test_a_label_stays_text_in_a_decoded_file(sojourn):
    sojourn("fit", "data.csv", "--emission", "label", "--states", 2, "--starts", 1, "--save", "model.json")
    assert "\n'=up," in sojourn("decode", "model.json", "data.csv").out


def test_help_does_not_load_the_library():
    program = "import sys, sojourn.cli as c; c.run(['fit', '--help']); sys.exit('numpy' in sys.modules)"
    assert b"--emission" in subprocess.check_output([sys.executable, "-c", program])


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_stops_a_fit_without_a_traceback(sojourn):
    command = [
        sys.executable,
        "-m",
        "sojourn",
        "fit",
        "data.csv",
        "--emission",
        "y",
        "--states",
        "3",
        "--starts",
        "90000",
    ]
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731 - a background job ignores it
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=restore) as process:
        assert "Using Normal" in process.stderr.readline()
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130


@pytest.mark.parametrize("line", ["fit --save", "fit --report", "sample --save", "sample --output"])
def test_a_dash_never_names_a_file(sojourn, line):
    command, flag = line.split()
    result = sojourn(command, "data.csv", "--emission", "y", "--states", 2, flag, "-", code=2)
    assert "Give a name in place of -" in result.err
    assert sojourn("simulate", EXAMPLES / "co2.toml", "--length", 3, "--output", "-").out.count("\n") == 4
    assert not Path("-").exists()


def test_output_is_utf8_in_any_locale_and_needs_no_optimiser(tmp_path):
    hmm = sj.Model(1, sj.Categorical("y", levels=["Łódź", "x"])).given(
        {"transitions": [[1]], "y.probs": [[1, 0]]}
    )
    hmm.save(tmp_path / "model.json")
    line = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "sojourn",
        "simulate",
        tmp_path / "model.json",
        "--length=1",
    ]
    result = subprocess.run(
        line, capture_output=True, check=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert "Łódź" in result.stdout.decode()
    assert b"scipy.special" in result.stderr and b"scipy.optimize" not in result.stderr
