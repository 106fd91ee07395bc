"""Models and studies that release 0.3.0 stored keep their meaning. That release wrote the expected numbers too."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.model.spec.migration import arguments_from_format_1

STORED = Path(__file__).parents[1] / "stored"
SLOPES = STORED / "slopes_1"
ANSWERS = json.loads((SLOPES / "answers.json").read_text())


@pytest.mark.parametrize("name", ANSWERS)
def test_a_model_of_format_1_gives_the_same_numbers_also_once_saved_again(name, tmp_path):
    data, expected = pd.read_csv(SLOPES / "data.csv"), ANSWERS[name]
    sj.load(SLOPES / f"{name}.json").save(tmp_path / "again.json")
    hmm = sj.load(tmp_path / "again.json")
    covariates = {"x": np.arange(1.0, 7)} | ({"a|b": list("uvuvuv")} if name in ("fitted", "offset") else {})
    assert list(hmm.parameters) == expected["keys"]
    assert hmm.score(data) == pytest.approx(expected["score"], abs=1e-5)
    assert hmm.residuals(data).y[:6].tolist() == pytest.approx(expected["residuals"], abs=1e-6)
    assert hmm.smoothed(data.assign(id=data.id + 100))[0].sum() == pytest.approx(expected["smoothed"])
    assert hmm.simulate(3, 2, covariates=covariates, seed=1).y.tolist() == pytest.approx(
        expected["simulated"]
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("(x | id)", "(x || id)"),
        ("~ x|id", "~ x||id"),
        ("(1 | site) + (1 + x:z | id) + (0 + g | site)", "(1 | site) + (1 + x:z || id) + (0 + g || site)"),
        ("(x | p | id) + ((z | q) | id)", "(x | p | id) + ((z | q) | id)"),
        ("(`a|b` | `c|d`) + factor(g, levels=['|', 'x'])", "(`a|b` || `c|d`) + factor(g, levels=['|', 'x'])"),
    ],
)
def test_only_bars_that_would_now_correlate_are_doubled(old, new):
    family = {"family": "Normal", "response": "`y|x`", "sd": old}
    found = arguments_from_format_1({"emissions": [family], "transitions": {"formula": old}})
    assert found == {"emissions": [family | {"sd": new}], "transitions": {"formula": new}}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED / "study_slopes_1", tmp_path / "study")


def extended(folder, *changes):
    text = (folder / "study.toml").read_text().replace("replications = 2", "replications = 3")
    for formula in changes:
        text = text.replace(formula, formula.replace("|", "||"))
    (folder / "longer.toml").write_text(text)
    return sj.Study.from_file(folder / "longer.toml").run(folder)


def test_a_study_of_format_1_opens_repeats_and_goes_on(folder):
    expected, opened = pd.read_csv(folder / "estimates.csv"), sj.load_study(folder)
    assert opened.estimates.parameter.tolist() == expected.parameter.tolist()
    np.testing.assert_allclose(opened.estimates.estimate, expected.estimate)
    again = opened.replay(replication=1).fit.summary().parameters.estimate
    stored = expected.query("replication == 1").set_index("parameter").estimate
    np.testing.assert_allclose(again[stored.index], stored, atol=1e-3)
    longer = extended(folder, "(x | id)", "(1 + x | id)").estimates
    np.testing.assert_allclose(longer.query("replication < 2").estimate, expected.estimate)
    assert sj.load_study(folder).estimates.replication.max() == 2


@pytest.mark.parametrize("changes", [(), ("(x | id)",), ("(1 + x | id)",)])
def test_it_does_not_go_on_with_correlated_effects(folder, changes):
    before = (folder / "study.json").read_bytes()
    with pytest.raises(sj.SojournError, match=r"write its \(x \| id\) as \(x \|\| id\)"):
        extended(folder, *changes)
    assert (folder / "study.json").read_bytes() == before
