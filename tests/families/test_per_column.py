"""A list of columns stands for a family for each, in Python, in files and in the command."""

import json

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn import cli

COLUMNS = ["a", "b", "c", "d"]
MAKERS = [
    *(sj.Normal, sj.StudentT, sj.LogNormal, sj.Gamma, sj.InverseGaussian, sj.Beta, sj.VonMises),
    *(sj.Poisson, sj.NegativeBinomial, sj.Bernoulli, sj.Categorical),
    lambda y: sj.Binomial(y, 5),
    lambda y: sj.Ordinal(response=y, levels=[1, 2]),
    lambda y: sj.Gamma(y, mean="x", zero_inflated=True, censored_above=9, shared="sd"),
    lambda y: sj.Mixture(sj.Normal(y), 3, weights="x"),
]


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    rates = np.array([[0, 6, 1, 1], [0, 1, 5, 1]])[np.arange(240) // 20 % 2]
    return pd.DataFrame(rng.poisson(rates), columns=COLUMNS)


@pytest.mark.parametrize("make", MAKERS)
def test_a_list_is_a_family_for_each_column(make):
    one_by_one = [*map(make, COLUMNS), sj.Normal("z")]
    assert sj.Model(2, [make(pd.Index(COLUMNS)), sj.Normal("z")]) == sj.Model(2, one_by_one)


@pytest.mark.parametrize(
    ("columns", "message"),
    [([], "list of names"), ([0, 1], "list of names"), ({"a", "b"}, "order"), (["a", "a"], "used twice")],
)
def test_a_wrong_list_is_refused(columns, message):
    with pytest.raises(sj.SojournError, match=message):
        sj.Model(2, sj.Poisson(columns))


def test_the_command_and_files_take_a_list(counts, tmp_path, capsys):
    data, saved, described = (str(tmp_path / name) for name in ("d.csv", "m.json", "m.toml"))
    counts.to_csv(data, index=False)
    (tmp_path / "m.toml").write_text(f'states = 2\n[[emissions]]\nfamily = "Poisson"\nresponse = {COLUMNS}')
    expected = sj.Model(2, [sj.Poisson(name) for name in COLUMNS]).fit(counts).log_likelihood
    for flags in (["--emission", f"Poisson({COLUMNS})", "--states", "2"], ["--model", described]):
        assert not cli.run(["fit", data, *flags, "--save", saved, "--json"])
        assert json.loads(capsys.readouterr().out)["log_likelihood"] == pytest.approx(expected)
        assert sj.load(saved).score(counts) == pytest.approx(expected)


def test_a_text_may_list_a_thousand_columns():
    names = [f"neuron_{k}" for k in range(1000)]
    assert sj.Model(2, f"Poisson({names})") == sj.Model(2, sj.Poisson(names))


def test_an_array_of_three_axes_is_a_list_of_sequences(counts):
    cube, model = counts.to_numpy().reshape(4, 60, 4), sj.Model(2, sj.Poisson(COLUMNS))
    fit = model.fit(cube)
    assert fit.log_likelihood == pytest.approx(model.fit(counts, lengths=[60] * 4).log_likelihood)
    assert fit.decode(cube).loc[2].tolist() == fit.decode(cube[2]).tolist()
    with pytest.raises(sj.SojournError, match="has 3 columns, but the model has 4"):
        fit.score(cube[..., 1:])


@pytest.mark.parametrize("family", [sj.Poisson, sj.NegativeBinomial, sj.Bernoulli])
def test_a_column_of_zeros_changes_nothing_else(counts, family):
    others = sj.Poisson(COLUMNS[1:])
    without, fit = sj.Model(2, others).fit(counts), sj.Model(2, [family("a"), others]).fit(counts)
    assert fit.log_likelihood == pytest.approx(without.log_likelihood, abs=1e-5)
    for key, errors in without.standard_errors.items():  # in the same order of states, too
        np.testing.assert_allclose(fit.parameters[key], without.parameters[key], rtol=1e-3)
        np.testing.assert_allclose(fit.standard_errors[key], errors, rtol=1e-3)
    summary = fit.summary()
    row = summary.parameters.filter(regex=r"^a\.(rate|prob)\[0", axis=0).iloc[0]
    assert row.boundary
    assert row.upper == pytest.approx(-np.log(0.025) / 120, rel=0.03)  # for no event in 120 steps
    assert "a has one value throughout" in summary.notes[0]


def test_constant_columns_without_a_maximum_are_all_named(counts):
    with pytest.raises(sj.SojournError, match=r"'a' is constant \(0.0\).*1 more: 'd'"):
        sj.Model(2, sj.Normal(COLUMNS)).fit(counts.assign(d=3))
    with pytest.raises(sj.SojournError, match="'a' is constant"):
        sj.Model(2, sj.Poisson("a")).fit(counts)
