"""Summaries, checks and figures of many columns and many states."""

import json

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn import cli
from sojourn.estimation.uncertainty import standard_errors

NAMES = [f"c{k}" for k in range(30)]
PATH = np.arange(300) // 25 % 2


@pytest.fixture(scope="module")
def data():
    """Only c20 and c25 tell of the state, the one by its mean and the other by its spread."""
    values = np.random.default_rng(0).normal(size=(300, 30))
    values[:, 20] += 5 * PATH
    values[:, 25] *= 1 + 5 * PATH
    return pd.DataFrame(values, columns=NAMES)


@pytest.fixture(scope="module")
def fit(data):
    return sj.Model(2, sj.Normal(NAMES), order_by="c20").fit(data)


def test_standard_errors_of_a_large_model_wait_until_they_are_read(monkeypatch, fit):
    expected = fit.summary().parameters
    monkeypatch.setattr(standard_errors, "_MOST_QUICK", 100)
    fresh = fit.rename_states({})
    summary = fresh.summary()
    assert "summary(standard_errors=True)" in repr(summary)
    assert "upper" not in repr(summary) + summary._repr_html_()
    assert "uncertainty" not in vars(fresh._estimate)
    pd.testing.assert_frame_equal(summary.parameters, expected)
    assert "upper" in repr(fit.rename_states({}).summary(standard_errors=True))


def test_the_command_says_how_to_ask_for_them(monkeypatch, data, tmp_path, capsys):
    monkeypatch.setattr(standard_errors, "_MOST_QUICK", 5)
    data.to_csv(tmp_path / "d.csv")
    line = ["fit", str(tmp_path / "d.csv"), "--emission", "c20", "--states", "2", "--json"]
    cli.run(line)
    result = json.loads(capsys.readouterr().out)
    assert result["standard_errors"] is None
    assert "--standard-errors" in result["notes"][-1]
    cli.run([*line, "--standard-errors"])
    errors = json.loads(capsys.readouterr().out)["standard_errors"]["c20.mean"]
    assert errors == pytest.approx([150**-0.5] * 2, rel=0.15)


def test_a_triangular_root_gives_the_errors_that_eigenvectors_do(monkeypatch, data):
    """The slopes of a column of zeros are flat."""
    fit = sj.Model(2, [sj.Normal(NAMES[19:22]), sj.Poisson("z", rate="c0")]).fit(data.assign(z=0), starts=2)
    expected = fit.standard_errors
    assert np.isinf(expected["z.rate:c0"]).all()
    monkeypatch.setattr(standard_errors, "_MOST_EIGENVECTORS", 0)
    for key, errors in fit.rename_states({}).standard_errors.items():
        np.testing.assert_allclose(errors, expected[key], rtol=1e-5)


def test_a_wide_summary_fits_a_terminal(fit):
    lines = repr(fit.summary()).splitlines()
    assert lines[0] == "2 states, Normal(['c0', 'c1', ..., 'c29'])"
    assert max(map(len, lines)) <= 100
    (row,) = (line.split() for line in lines if line.split()[:1] == ["c25.sd"])
    assert list(map(float, row[1:])) == pytest.approx(fit.parameters["c25.sd"], rel=1e-3)


def test_one_correlated_pair_among_many_is_named(fit, data):
    paired = data.assign(c7=0.6 * data.c7 + 0.8 * data.c3)
    before, after = (
        fit.check(each).table.set_index("check").loc["correlation between columns"] for each in (data, paired)
    )
    assert before.passed
    assert after.message.startswith("c3 and c7 have a rank correlation of 0.")


def test_heat_maps_show_every_column(fit, data):
    standardised = (data - data.mean()) / data.std(ddof=0)
    ax = fit.plot.states().axes[0]
    np.testing.assert_allclose(ax.images[0].get_array(), standardised.T)
    assert [label.get_text() for label in ax.get_yticklabels()] == NAMES
    assert (ax.images[1].get_array()[0, :, 0] > 0.5).tolist() == (
        fit.decode() == 1
    ).tolist()  # orange, not blue
    means = fit.plot.means().axes[0].images[0].get_array()
    np.testing.assert_allclose(means, standardised.groupby(PATH).mean(), atol=0.02)


def test_panels_show_the_columns_that_tell_most(fit):
    figure = fit.plot.histogram()
    shown = [ax.get_xlabel() for ax in figure.axes]
    assert len(shown) == 12
    assert {"c20", "c25"} <= set(shown)
    assert "12 of 30 columns" in figure.get_suptitle()
    assert [ax.get_xlabel() for ax in fit.plot.histogram(["c9", "c2"]).axes] == ["c9", "c2"]


def test_many_states_have_a_matrix_of_their_moves():
    matrix = 0.7 * np.eye(10) + 0.3 * np.roll(np.eye(10), 1, axis=1)
    hmm = sj.Model(10, sj.Poisson("n")).given({"transitions": matrix, "n.rate": np.arange(10) + 1})
    cells = {text.get_position(): text.get_text() for text in hmm.plot.transitions().axes[0].texts}
    assert (cells[3, 3], cells[4, 3], cells[3, 4]) == ("70%", "30%", "")
