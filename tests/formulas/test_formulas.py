"""Formulas are data: what they mean, and what they may not do."""

import json

import numpy as np
import pytest
from scipy.interpolate import BSpline

import sojourn as sj
from sojourn.formulas.design import distinct_rows
from sojourn.formulas.response import Response
from sojourn.formulas.splines import periodic_basis
from sojourn.formulas.terms import read_formula

CODE = [
    "__import__('pathlib').Path('ran').touch()",
    "open('ran', 'w')",
    "I(open('ran', 'w'))",
    "x.__class__",
    "x[0]",
    "(lambda: 1)()",
    "[x for x in y]",
    "lag(x, k=open('ran', 'w'))",
    "cyclic(x, period=exec('1'))",
    "f'{x}'",
    "x if y else z",
    "x; y",
    "x # y",
    "(" * 300 + "x" + ")" * 300,
    "I(" + "-" * 3000 + "x)",
    "*".join(f"x{k}" for k in range(40)),
]


@pytest.mark.parametrize("text", CODE, ids=range(len(CODE)))
def test_code_is_refused_from_python_and_from_a_file(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for make in (sj.Transitions, sj.Normal, lambda formula: sj.Normal("y", mean=formula)):
        with pytest.raises(sj.SojournError):
            make(text)
    sj.Model(1, sj.Poisson("y")).given({"y.rate": 1}).save("model.json")
    document = json.loads((tmp_path / "model.json").read_text())
    document["model"]["emissions"][0]["rate"] = text
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(sj.SojournError):
        sj.load("model.json")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("a * b:c", ["a", "b:c", "a:b:c"]),
        ("(a + b + c)^2 - a:b", ["a", "b", "c", "a:c", "b:c"]),
        ("~ a / b + b:a", ["a", "a:b"]),
        ("I(a^2) + `CO2 (ppm)` + return", ["I(a ** 2)", "`CO2 (ppm)`", "return"]),
    ],
)
def test_wilkinson_notation(text, terms):
    assert [":".join(term) for term in read_formula(text).terms] == terms


@pytest.mark.parametrize(
    "text", ["log(y - 0.1)", "sqrt(3 * y + 1)", "logit(y / 2)", "boxcox(y + 1, -0.5)", "2 - log10(5 - y) / 3"]
)
def test_a_transform_has_its_inverse_and_slope(text):
    response, y = Response(text), np.linspace(0.2, 1.8, 7)
    slope = (response.transform(y + 1e-6) - response.transform(y - 1e-6)) / 2e-6
    np.testing.assert_allclose(response.inverse(response.transform(y)), y)
    np.testing.assert_allclose(
        np.exp(response.log_jacobian(y)) * (1 if response.increasing else -1), slope, 1e-6
    )


@pytest.mark.parametrize("text", ["y + z", "y * y", "sin(y)", "1 / y", "lag(y)", "3"])
def test_a_response_must_be_monotone_in_one_column(text):
    with pytest.raises(sj.SojournError, match="one column"):
        sj.Normal(text)


def test_the_periodic_basis_is_scipys_wrapped_round():
    phase = np.linspace(0, 1, 50, endpoint=False)
    basis = BSpline.design_matrix(phase, np.arange(-3, 9) / 5, 3).toarray().T
    basis[:3] += basis[5:]
    np.testing.assert_allclose(periodic_basis(phase, 5), np.roll(basis[:5], -1, axis=0), atol=1e-12)


def test_a_missing_transition_covariate_takes_its_last_value_in_the_sequence():
    values = {"transitions": [[0.9, 0.1], [0.2, 0.8]], "transitions:x": [[0, 1], [-2, 0]], "y.rate": [1, 4]}
    hmm = sj.Model(2, sj.Poisson("y"), sj.Transitions("x"), sequence="id").given(values)
    data = {"id": [0, 0, 0, 1, 1, 1], "y": [0, 3, 5, 1, 6, 2]}
    gappy, filled = [1, 2, np.nan, np.nan, -1, np.nan], [1, 2, 2, -1, -1, -1]
    assert hmm.score(data | {"x": gappy}) == pytest.approx(hmm.score(data | {"x": filled}))


def test_rows_are_merged_unless_they_hardly_repeat():
    values = np.random.default_rng(0).normal(size=15_000)
    for column, count in (
        (values.repeat(2), 15_000),
        (np.tile(values, 2), 15_000),
        (np.r_[values, -values], 30_000),
    ):
        examples, codes = distinct_rows([np.zeros(30_000), column], 30_000)
        assert len(examples) == count and (column[examples][codes] == column).all()


def test_a_quoted_period_without_a_unit_is_not_taken_for_seconds():
    data = {"time": np.arange(100).astype("M8[h]"), "y": np.sin(np.arange(100))}
    with pytest.raises(sj.SojournError, match="needs a unit"):
        sj.Model(2, sj.Normal("y", mean="cyclic(time, period='24')"), time="time").fit(data)
