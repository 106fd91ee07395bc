"""Intervals at and near a boundary, against profile likelihoods that are computed another way."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import sojourn as sj
from sojourn.estimation.uncertainty import profile

STICKY = [[0.9, 0.1], [0.1, 0.9]]
DROP = stats.chi2.ppf(0.95, 1) / 2
ZEROS = sj.Model(2, sj.Poisson("y", zero_inflated=True))
ZERO_TRUTH = ZEROS.given({"transitions": STICKY, "y.rate": [1.5, 8], "y.zero": [0.05, 0.02]})


def fall(fit, data, key, place, value):
    """How much lower a fit is with one entry fixed."""
    fixed, start = np.full(fit.parameters[key].shape, None), {k: v.copy() for k, v in fit.parameters.items()}
    if key.endswith("probs"):
        row = start[key][place[0]] + 1e-3
        start[key][place[0]] = row * (1 - value) / (row.sum() - row[place[1]])
    fixed[place] = start[key][place] = value
    model = sj.Model(len(fit.states), fit._model.spec.emissions, fixed={key: fixed.tolist()})
    return fit.log_likelihood - model.fit(data, start=model.given(start)).log_likelihood


@pytest.mark.parametrize(
    ("family", "values", "key", "place"),
    [
        (ZERO_TRUTH._model.spec.emissions[0], {"y.rate": [1.5, 8], "y.zero": 0.05}, "y.zero", (0,)),
        (sj.NegativeBinomial("y"), {"y.rate": [2, 10], "y.dispersion": 0.05}, "y.dispersion", (0,)),
        (sj.Categorical("y"), {"y.probs": [[0.7, 0.28, 0.02], [0.1, 0.3, 0.6]]}, "y.probs", (0, 2)),
    ],
    ids=["zero", "dispersion", "category"],
)
def test_bounds_lie_where_the_profile_likelihood_has_fallen(family, values, key, place):
    model, edges = sj.Model(2, family), []
    truth = model.given({"transitions": [[0.85, 0.15], [0.15, 0.85]]} | values)
    for seed in range(8):
        data = truth.simulate(400, seed=seed)
        fit = model.fit(data, start=truth)
        row = fit.summary().parameters.loc[f"{key}[{', '.join(map(str, place))}]"]
        edges.append(row.boundary)
        assert fall(fit, data, key, place, row.upper) == pytest.approx(DROP, abs=0.05)
        if row.lower > 0:
            assert fall(fit, data, key, place, row.lower) == pytest.approx(DROP, abs=0.05)
        else:
            assert fall(fit, data, key, place, 1e-8) < DROP + 0.05
    assert any(edges) and not all(edges)


@pytest.mark.parametrize("events", [0, 1, 3, 98, 100])
def test_a_plain_count_has_the_binomial_bounds(events):
    data = {"hit": np.arange(100) < events, "y": np.random.default_rng(0).normal(size=100)}
    data = pd.DataFrame(data).assign(state=0)
    other = data.assign(hit=np.arange(100) % 2 == 0, state=1)
    model = sj.Model(2, [sj.Normal("y"), sj.Bernoulli("hit")], known_states="state")
    row = model.fit(pd.concat([data, other], ignore_index=True)).summary(0.9).parameters.loc["hit.prob[0]"]
    if events in (0, 100):
        expected = stats.binomtest(events, 100).proportion_ci(0.9)
    else:
        top, drop = stats.binom.logpmf(events, 100, events / 100), stats.chi2.ppf(0.9, 1) / 2
        expected = [
            optimize.brentq(lambda p: top - stats.binom.logpmf(events, 100, p) - drop, end, events / 100)
            for end in (1e-9, 1 - 1e-9)
        ]
    np.testing.assert_allclose([row.lower, row.upper], expected, rtol=0.01)
    assert row.boundary == (events in (0, 100))


def test_degrees_of_freedom_may_have_no_upper_bound():
    y = np.random.default_rng(0).normal(size=300)
    fit = sj.Model(1, sj.StudentT("y")).fit(y)
    row = fit.summary().parameters.loc["y.df[0]"]
    assert row.upper == np.inf
    held = stats.t.logpdf(y, *stats.t.fit(y, fdf=row.lower)).sum()
    assert fit.log_likelihood - held == pytest.approx(DROP, abs=0.02)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_separation_is_a_boundary_in_the_summary_and_in_effects(link):
    data = {"z": np.repeat([0.0, 1], [80, 40]), "hit": np.r_[np.zeros(80), np.arange(40) % 2]}
    fit = sj.Model(1, sj.Bernoulli("hit", prob="z", links={"prob": link})).fit(data)
    table, effects = fit.summary().parameters, fit.effects(values=[0, 1])
    row = table.loc["hit.prob[0]"]
    assert row.boundary and row.lower == 0
    assert 1 - 0.05 ** (1 / 80) * 1.001 < row.upper < 1 - 0.025 ** (1 / 80) * 0.999
    assert effects.upper[0] == pytest.approx(row.upper, rel=0.01)
    assert [effects.lower[1], effects.upper[1]] == pytest.approx([0.35, 0.65], abs=0.01)
    assert 1 < table.lower["hit.prob:z[0]"] < 5 and table.upper["hit.prob:z[0]"] == np.inf


def test_a_band_on_few_events_is_the_profile_likelihoods():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 200)
    count = rng.poisson(np.exp(-3.5 + x))
    fit = sj.Model(1, sj.Poisson("n", rate="x")).fit({"n": count, "x": x})
    for at, row in fit.effects().iloc[::13].iterrows():
        for bound in (row.lower, row.upper):

            def loss(slope, at=at, bound=bound):
                return -stats.poisson.logpmf(count, bound * np.exp(slope * (x - at))).sum()

            # Wald's bound stands if it is within 5%, and between profiled points a band errs on the wide side.
            assert 0.95**2 * DROP < fit.log_likelihood + optimize.minimize_scalar(loss).fun < DROP + 0.3


def test_a_value_that_is_tiny_far_from_the_data_is_no_boundary():
    rng = np.random.default_rng(0)
    year = rng.uniform(2000, 2020, 1000)
    hit = rng.random(1000) < special.expit(0.1 * (year - 2010))
    fit = sj.Model(1, sj.Bernoulli("hit", prob="year")).fit({"hit": hit, "year": year})
    row, design = fit.summary().parameters.loc["hit.prob[0]"], np.c_[np.ones(1000), year]
    chance = special.expit(design @ [np.log(row.estimate), fit.parameters["hit.prob:year"][0]])
    error = np.sqrt(np.linalg.inv(design.T * chance * (1 - chance) @ design)[0, 0])
    assert not row.boundary
    assert np.log(row.upper / row.lower) == pytest.approx(2 * 1.96 * error, rel=1e-3)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_an_undetermined_state_spoils_no_other_error(unit):
    rng = np.random.default_rng(0)
    on = np.cumsum(rng.random(400) < 0.08) % 2 == 1
    y = unit * np.where(on, rng.normal(8, 1, 400), 0)
    fit = sj.Model(2, sj.Normal("y", censored_below=0)).fit({"y": y})
    errors, leaving = fit.standard_errors, fit.parameters["transitions"][0, 1]
    assert errors["transitions"][0, 1] == pytest.approx(
        np.sqrt(leaving * (1 - leaving) / (~on).sum()), rel=0.05
    )
    assert errors["y.mean"][1] == pytest.approx(y[on].std() / np.sqrt(on.sum()), rel=1e-3)
    assert errors["y.mean"][0] == np.inf


def test_with_random_effects_the_marginal_likelihood_is_profiled():
    family = sj.Poisson("y", rate="(1 | id)", zero_inflated=True)
    model = sj.Model(1, family, sequence="id")
    data = model.given({"y.rate": 1.5, "y.zero": 0.02, "y.rate:sd(id)": 0.3}).simulate(20, 15, seed=0)
    fit = model.fit(data)
    upper = fit.summary().parameters.upper["y.zero[0]"]
    held = sj.Model(1, family, sequence="id", fixed={"y.zero": [upper]}).fit(data)
    assert fit.log_likelihood - held.log_likelihood == pytest.approx(DROP, abs=0.05)


def test_the_summary_marks_what_the_allowance_of_work_did_not_reach(monkeypatch):
    fit = ZEROS.fit(ZERO_TRUTH.simulate(400, seed=1), start=ZERO_TRUTH)
    assert "approximate" not in repr(fit.summary())
    monkeypatch.setattr(profile, "WORK", 0)
    summary = fit.summary()
    assert summary.parameters.approximate[["y.zero[0]", "y.rate[0]"]].tolist() == [True, False]
    assert "marked approximate" in repr(summary)
    row = summary.parameters.loc["y.zero[0]"]
    wald = special.logit(row.estimate) + 1.96 * row.standard_error / row.estimate / (1 - row.estimate)
    assert row.upper == pytest.approx(special.expit(wald), rel=1e-3)


def varied_data():
    rng, state = np.random.default_rng(0), np.arange(120) // 15 % 2
    data = pd.DataFrame({"y": rng.normal(10 + 4 * state), "w": rng.normal(state), "x": rng.uniform(size=120)})
    data = data.assign(
        grade=state + (rng.random(120) < 0.3), angle=rng.vonmises(np.pi * state, 0.1 + 4 * state)
    )
    return data.assign(n=rng.poisson(0.05 + 5 * state), id=np.arange(120) // 20)


@pytest.mark.parametrize(
    "model",
    [
        sj.Model(2, [sj.Normal("y"), sj.Ordinal("grade", probs="x")]),
        sj.Model(2, [sj.Normal("y", ar=1, stable=True), sj.VonMises("angle")]),
        sj.Model(2, sj.MultivariateNormal(["y", "w"]), sj.Transitions("spline(x, df=3)"), "free"),
        sj.Model(2, sj.Mixture(sj.Poisson("n"), 2), sj.Transitions(order=2)),
        sj.Model(
            2,
            [sj.Normal("y"), sj.Categorical("grade")],
            fixed={"grade.probs": [[None, 0.3, None], [None] * 3]},
        ),
        sj.Model(2, [sj.Normal("y", mean="smooth(x)"), sj.Poisson("n", zero_inflated=True)]),
        sj.Model(1, sj.Normal("w", mean="(x | id)"), sequence="id"),
    ],
    ids=["ordinal", "angle", "spline", "mixture", "pinned", "smooth", "slopes"],
)
@pytest.mark.filterwarnings("ignore:The fit did not converge")
def test_every_interval_holds_its_estimate_and_has_a_width(model):
    fit = model.fit(varied_data(), starts=2)
    parameters = fit.summary().parameters
    # A smooth whose sd is 0 holds its penalised coefficients at 0.
    tables = [parameters[~parameters.index.str.startswith("y.mean:smooth")]]
    if "x" in fit._model.spec.covariates:
        tables.append(fit.effects(values=[0.2, 0.8]))
    for table in tables:
        assert ((table.lower <= table.estimate + 1e-9) & (table.estimate <= table.upper + 1e-9)).all()
        assert (table.upper - table.lower > 1e-3).all()
