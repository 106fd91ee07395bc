"""diff(...) in a response, against the same model of a column that pandas differenced."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.model.spec.arguments import make_family

CHAIN = {"transitions": [[0.95, 0.05], [0.1, 0.9]]}
RETURNS = {"p.mean": [-0.002, 0.001], "p.sd": [0.03, 0.01]}
AMOUNTS = {"p.mean": [1, 6], "p.sd": [1.2, 1.5]}
# The family with {} for its column, what is differenced, and the parameters.
CASES = [
    ("Normal('{}')", "log(p)", RETURNS),
    ("StudentT('100 * {}')", "log(p)", AMOUNTS | {"p.df": 5}),
    ("Normal('{}', ar=2)", "log(p)", RETURNS | {"p.ar": [[0.3, 0.1], [-0.2, 0.2]]}),
    ("Normal('{0}', sd='lag(abs({0}))')", "p", AMOUNTS | {"p.sd:lag(abs({}))": [0.05, 0.02]}),
    ("Poisson('{}')", "p", {"p.rate": [2, 9]}),
    ("Gamma('{}')", "p", {"p.mean": [1, 6], "p.sd": [1.2, 1.5]}),
    ("LogNormal('{}', zero_inflated=True)", "p", {"p.mean": [0, 2], "p.sd": 0.5, "p.zero": [0.3, 0.1]}),
    ("Mixture(Normal('{}'))", "p", {"p.mean": [[0, 6], [3, 10]], "p.sd": 0.7, "p.weights": 0.5}),
]


def given(text, quantity, values, **options):
    values = {key.format(quantity): value for key, value in values.items()}
    return sj.Model(2, make_family(text.format(quantity)), **options).given(CHAIN | values)


def differenced(data, level):
    levels = np.log(data.p) if level == "log(p)" else data.p
    return data.assign(p=levels.groupby(data["id"]).diff())


@pytest.mark.parametrize(("text", "level", "values"), CASES, ids=[case[0] for case in CASES])
def test_it_is_the_model_of_the_differences(text, level, values, tmp_path):
    hmm, plain = (given(text, quantity, values, sequence="id") for quantity in (f"diff({level})", "p"))
    data, changes = (model.simulate(60, sequences=3, seed=0) for model in (hmm, plain))
    later = data.index % 60 > 0
    np.testing.assert_allclose(differenced(data, level).p[later], changes.p[later], atol=1e-9)
    data.loc[[10, 11, 100], "p"] = np.nan
    changes = differenced(data, level)
    assert changes.p.isna().sum() == 3 + 3 + 2
    hmm.save(tmp_path / "model.json")
    assert sj.load(tmp_path / "model.json").score(data) == pytest.approx(plain.score(changes), abs=1e-6)
    np.testing.assert_allclose(hmm.residuals(data, seed=1), plain.residuals(changes, seed=1), atol=1e-6)
    ahead, expected = hmm.forecast(3, data, draws=200), plain.forecast(3, changes, draws=200)
    np.testing.assert_allclose(ahead.summary(), expected.summary(), atol=1e-6)
    assert ahead.scales == {"p": f"diff({level})"}
    assert f"of diff({level})" in repr(ahead)


def test_a_fit_is_on_the_scale_of_the_returns(tmp_path):
    data = given(*CASES[0][:1], "diff(log(p))", RETURNS).simulate(300, seed=0)
    fit = sj.Model(2, sj.Normal("diff(log(p))")).fit(data)
    plain = sj.Model(2, sj.Normal("p")).fit({"p": np.log(data.p).diff()})
    percent = sj.Model(2, sj.Normal("100 * diff(log(p))")).fit(data)
    assert fit.n_observations == 299
    assert [fit.log_likelihood, percent.log_likelihood] == pytest.approx([plain.log_likelihood] * 2, abs=1e-5)
    assert percent.log_jacobian == pytest.approx(299 * np.log(100))
    assert f"{fit.log_likelihood:.3f} on the scale of diff(log(p))" in str(fit.summary())
    assert fit.check().passed
    assert fit.plot.states().axes[0].get_ylabel() == "diff(log(p))"


def test_several_columns_are_differenced_each_by_itself():
    values = {"a,b.mean": [[0, 0], [0.01, 2]], "a,b.cov": [[[1e-4, 5e-3], [5e-3, 1]]] * 2}
    hmm, plain = (
        sj.Model(2, sj.MultivariateNormal(columns)).given(CHAIN | values)
        for columns in (["diff(log(a))", "b"], ["a", "b"])
    )
    data = hmm.simulate(50, seed=0)
    assert hmm.score(data) == pytest.approx(plain.score(data.assign(a=np.log(data.a).diff())))


def test_a_gap_breaks_a_difference_and_a_holiday_does_not():
    days = pd.bdate_range("2024-01-01", periods=120).delete([20, *range(50, 60)])
    data = given(*CASES[0][:1], "diff(log(p))", RETURNS).simulate(len(days), seed=0).assign(day=days)
    fit = sj.Model(1, sj.Normal("diff(log(p))"), time="day").fit(data)
    returns = np.log(data.p).diff().drop([0, 49])
    assert fit.n_observations == len(returns)
    assert fit.parameters["p.mean"][0] == pytest.approx(returns.mean())


def test_equal_steps_of_a_meter_are_ties():
    readings = (98765 + np.arange(50) / 10).round(1)
    with pytest.raises(sj.SojournError, match=r"'diff\(p\)' is constant \(0.1\)"):
        sj.Model(2, sj.Normal("diff(p)")).fit({"p": readings})


def test_a_simulated_meter_never_stands_still_unless_its_family_can():
    hmm = given("Gamma('{}')", "diff(p)", {"p.mean": [1, 600], "p.sd": [4, 100]})
    assert np.isfinite(hmm.score(hmm.simulate(500, seed=0)))


def test_prices_that_overflow_are_refused():
    with pytest.raises(sj.SojournError, match="adds up to a log"):
        given("Normal('{}')", "diff(log(p))", AMOUNTS).simulate(1000, seed=0)


@pytest.mark.parametrize("family", [sj.Poisson, sj.Gamma, sj.LogNormal])
def test_a_reset_is_refused_by_its_row_and_the_remedy_works(family):
    readings = np.array([100, 103, 104, 109, 2, 4, 9, 10, 13.0])
    with pytest.raises(sj.SojournError, match=r"-107 in row 4|row 4 \(where diff\(p\) is -107"):
        sj.Model(1, family("diff(p)")).fit({"p": readings})
    readings[4] = np.nan
    assert sj.Model(1, family("diff(p)")).fit({"p": readings}).n_observations == 6


def hourly_meter():
    hours = pd.date_range("2024-01-01", periods=24 * 20 + 9, freq="h")
    return pd.DataFrame({"t": hours, "p": np.random.default_rng(0).poisson(3, len(hours)).cumsum()})


@pytest.mark.parametrize("family", [sj.Poisson, sj.Normal])
def test_a_coarser_step_has_the_whole_of_its_use(family):
    data = hourly_meter()
    fit = sj.Model(1, family("diff(p)"), time="t", step="1D").fit(data)
    daily = data.set_index("t").p.resample("1D").last().diff()[:-1]  # the last day is cut short
    assert fit.n_observations == 19
    assert fit.log_likelihood == pytest.approx(sj.Model(1, family("p")).fit({"p": daily}).log_likelihood)


def test_a_coarser_step_hides_no_reset():
    data = hourly_meter()
    data.loc[26:, "p"] -= data.p[26]
    data.loc[27:, "p"] += 500
    with pytest.raises(sj.SojournError, match=r"falls .* row 26"):
        sj.Model(1, sj.Gamma("diff(p)"), time="t", step="1D").fit(data)


def test_only_likelihoods_of_one_thing_are_compared():
    data = given(*CASES[0][:1], "diff(log(p))", RETURNS).simulate(100, seed=0)

    def ranked(*families):
        return sj.compare([sj.Model(1, family) for family in families], data).table.log_likelihood

    for other in sj.Normal("diff(p)"), sj.Normal("log(p)", ar=1):
        with pytest.raises(sj.SojournError, match=r"do not compare.*mean='offset\(lag\(log\(p\)\)\)'"):
            ranked(sj.Normal("diff(log(p))"), other)
    advised = ranked(sj.Normal("log(p)", mean="offset(lag(log(p)))"), sj.Normal("diff(p)"))
    assert advised[0] == pytest.approx(ranked(sj.Normal("diff(log(p))"))[0] - np.log(data.p[1:]).sum())
    assert advised[1] == pytest.approx(ranked(sj.Normal("p", mean="offset(lag(p))"))[0])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sj.Normal("diff(diff(p))"), "at most one diff"),
        (lambda: sj.Normal("diff(p, 12)"), r"write diff\(x\)"),
        (lambda: sj.Categorical("diff(p)"), "takes no diff"),
        (lambda: sj.VonMises("diff(p)"), "takes no diff"),
        (lambda: sj.Binomial("diff(p)", "x"), "takes no diff"),
        (lambda: sj.Normal("diff(p)", censored_above=3), "cannot be censored"),
        (lambda: sj.Normal("diff(p)", mean="lag(p)"), "keeps only diff"),
        (lambda: sj.Normal("diff(p)", mean="lag(diff(log(p)))"), "keeps only diff"),
        (lambda: sj.Normal("p", mean="diff(x)"), r"write I\(\(x\) - lag\(x\)\)"),
    ],
)
def test_what_has_no_meaning_is_refused(make, message):
    with pytest.raises(sj.SojournError, match=message):
        sj.Model(2, make()).fit({"p": np.arange(30.0) ** 2, "x": np.arange(30.0) ** 3})
