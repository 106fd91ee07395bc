"""Seeded properties: what must not change a result, and what any input may lead to."""

import contextlib
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sojourn as sj
from tests.samples import blocks, shoes

seeded = settings(derandomize=True, deadline=None, database=None)
STORED = Path(__file__).parents[1] / "stored"
MODEL = sj.Model(
    2, [sj.Normal("y", mean="x"), sj.Categorical("c")], sj.Transitions("x"), time="t", sequence="id"
)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    labels = np.where(rng.random(300) < 0.3, "c", np.where(blocks(1) > 1.5, "a", "b"))
    columns = {
        "id": np.arange(300) // 150,
        "t": np.arange(300),
        "x": rng.normal(size=300),
        "y": blocks(),
        "c": labels,
    }
    return pd.DataFrame(columns).drop([20, 21, 200])


@pytest.fixture(scope="module")
def fit(data):
    return MODEL.fit(data)


@settings(seeded, max_examples=8)
@given(
    st.integers(0, 99),
    st.integers(-6, 6),
    st.integers(-6, 6),
    st.floats(-1e4, 1e4),
    st.permutations([3, 10, 200]),
)
def test_units_row_order_and_codes_do_not_matter(data, fit, seed, y_power, x_power, shift, codes):
    changed = data.sample(frac=1, random_state=seed).assign(
        y=lambda d: (d.y + shift) * 10.0**y_power,
        x=lambda d: (d.x - shift) * 10.0**x_power,
        c=lambda d: d.c.map(dict(zip("abc", codes, strict=True))),
    )
    other = MODEL.fit(changed, seed=seed)
    assert other.log_likelihood + len(data) * y_power * np.log(10) == pytest.approx(
        fit.log_likelihood, abs=1e-4
    )
    assert other.decode().index.equals(changed.index)
    assert other.decode().sort_index().equals(fit.decode())


def test_saving_and_loading_changes_nothing(data, fit, tmp_path):
    fit.save(tmp_path / "model.json")
    loaded = sj.load(tmp_path / "model.json")
    assert loaded.score(data) == fit.score()
    assert loaded.simulate(9, covariates={"x": 1}, seed=0).equals(
        fit.simulate(9, covariates={"x": 1}, seed=0)
    )


ATOMS = st.sampled_from(
    ["x", "c", "t", "y", "id", "nobody", "0", "1", "2.5", "1e308", "pi", "'a'", "`x`", "[1, 2]"]
)
CALLS = st.sampled_from(
    [
        *(
            "lag({})",
            "lag({}, 400)",
            "lag({}, -1)",
            "log({})",
            "I({})",
            "exp({})",
            "factor({})",
            "offset({})",
        ),
        *(
            "spline({})",
            "cyclic({}, period=7, df=2)",
            "cyclic({}, period='1D')",
            "boxcox({}, 2)",
            "({})",
            "-{}",
        ),
    ]
)
FORMULAS = st.recursive(
    ATOMS,
    lambda parts: (
        st.builds(str.format, CALLS, parts)
        | st.builds("{} {} {}".format, parts, st.sampled_from("+-*/:^"), parts)
    ),
    max_leaves=5,
)


@settings(seeded, max_examples=250)
@given(FORMULAS | st.text("xc+:()`'1|~,= ", max_size=8), st.sampled_from(["mean", "sd", "formula", "stay"]))
def test_any_formula_gives_a_result_or_our_error(data, formula, place):
    with contextlib.suppress(sj.SojournError):
        on_chain = place in ("formula", "stay")
        family = sj.Normal("y", **({} if on_chain else {place: formula}))
        model = sj.Model(2, family, sj.Transitions(**({place: formula} if on_chain else {})), time="t")
        result = model.fit(data, starts=1, max_iterations=1)
        assert result.score() == pytest.approx(result.log_likelihood, abs=1e-3)


def places(document):
    keys = (
        document if isinstance(document, dict) else range(len(document)) if isinstance(document, list) else ()
    )
    for key in keys:
        yield document, key
        yield from places(document[key])


@settings(seeded, max_examples=500)
@given(
    st.data(),
    st.sampled_from([None, True, -1, 0, 2.5, 10**30, "", "x", "inf", [], [[]], [1, "a"], {}, {"a": 1}, ...]),
)
def test_any_damage_to_a_model_file_gives_a_result_or_our_error(tmp_path_factory, choices, value):
    document = json.loads((STORED / "model-1.json").read_text())
    every = list(places(document))
    parent, key = every[choices.draw(st.integers(0, len(list(places(document["model"]))) + 40))]
    if value is ...:
        del parent[key]
    else:
        parent[key] = value
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text(json.dumps(document))
    with contextlib.suppress(sj.SojournError):
        assert not np.isnan(sj.load(path).score(pd.read_csv(STORED / "model-1.csv")))


def test_a_file_of_format_1_keeps_its_score():
    hmm, data = sj.load(STORED / "model-1.json"), pd.read_csv(STORED / "model-1.csv")
    assert hmm.score(data) == pytest.approx(-484.2234933219, abs=1e-8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "cut short"),
        (lambda text: text.replace('"version": 1', '"version": 9'), "newer"),
    ],
)
def test_a_truncated_or_newer_file_is_named_as_such(tmp_path, change, message):
    (tmp_path / "model.json").write_text(change((STORED / "model-1.json").read_text()))
    with pytest.raises(sj.SojournError, match=message):
        sj.load(tmp_path / "model.json")


def best(seed):
    return sj.Model(2, sj.Normal("y")).fit(blocks(), seed=seed).log_likelihood


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_fits_from_several_threads_and_after_a_fork_agree():
    expected = [best(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(best, range(4))) == expected
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply(best, (0,)) == expected[0]


def test_no_writable_folder_is_needed_and_an_upgrade_leaves_no_stale_kernel(tmp_path):
    package = shutil.copytree(
        Path(sj.__file__).parent, tmp_path / "sojourn", ignore=shutil.ignore_patterns("__pycache__")
    )
    program = (
        "import numpy as np; from sojourn.kernels.recursions.sampling import sample_backward;"
        "moves, either = np.log([[[9, 9], [1, 1]], [[1, 1], [9, 9]]]), np.zeros((2, 2));"
        "print(sample_backward(either, np.array([2]), moves, np.zeros(0, int), np.full((1, 2), 0.5))[0, 0])"
    )

    def first_state(cache):
        environment = os.environ | {"SOJOURN_CACHE": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
        return int(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment))

    assert first_state(package / "py.typed" / "no folder can be made here") == 0
    assert not list(package.rglob("__pycache__"))
    assert first_state(tmp_path / "cache") == 0
    callee = package / "kernels" / "recursions" / "forward_backward.py"
    callee.write_text(callee.read_text().replace("if len(which) else 0", "if len(which) else 1"))
    assert first_state(tmp_path / "cache") == 1


def test_results_cannot_be_changed():
    hmm = shoes()
    with pytest.raises(ValueError, match="read-only"):
        hmm.parameters["transitions"][0, 0] = 1
    with pytest.raises(AttributeError):
        hmm.parameters = {}
