"""Tables, plots and the report say what they hold for, and show only what was estimated."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import special

import sojourn as sj
from tests.model.test_identifiability import ABSORBING, COHORT, NAMES


@pytest.fixture(scope="module")
def data():
    """Simulated, with skewed covariates, gaps in time and a start far from the long run."""
    rng = np.random.default_rng(0)
    state = np.cumsum(rng.random((40, 15)) < [0, *[0.1] * 14], axis=1).ravel() % 2
    frame = pd.DataFrame(
        {"id": np.arange(600) // 15, "t": np.arange(600) % 15, "x": rng.exponential(size=600)}
    )
    frame = frame.assign(z=rng.exponential(3, 600), arm=rng.choice(["control", "treated"], 600))
    return frame.assign(y=rng.normal(4 * state + (frame.arm == "treated")))


@pytest.mark.parametrize(
    "formula",
    [
        "log(x)",
        "x + I(x^2)",
        "I(x * z) + sqrt(z)",
        "log(x):z",
        "lag(log(z))",
        "spline(log(x), df=3)",
        "spline(x, df=3, range=[0, 12])",
    ],
)
def test_a_covariate_takes_its_mean_and_terms_follow(formula, data, tmp_path):
    fit = sj.Model(2, sj.Normal("y"), sj.Transitions(formula), sequence="id").fit(data, starts=1)
    means = {name: data[name].mean() for name in "xz" if name in formula}
    expected = fit.transition_matrix(at=means)
    fit.save(tmp_path / "model.json")
    for hmm in (fit, sj.load(tmp_path / "model.json")):
        np.testing.assert_allclose(hmm.transition_matrix(), expected)
        first = next(iter(means))
        full = hmm.transition_matrix(at=means | {first: 2})
        np.testing.assert_allclose(hmm.transition_matrix(at={first: 2}), full)
        np.testing.assert_allclose(hmm.effects(first, "transitions", values=[2]).estimate, full.ravel())
    np.testing.assert_allclose(fit.summary().states[["to 0", "to 1"]], expected)


def test_an_offset_is_at_the_mean_of_its_column(data):
    counts = data.assign(n=np.random.default_rng(0).poisson(2 * data.z))
    table = sj.Model(1, sj.Poisson("n", rate="offset(log(z))")).fit(counts).summary().states
    assert table["n.rate"][0] == pytest.approx(counts.n.mean(), rel=1e-4)


def test_a_term_that_is_undefined_at_the_mean_takes_its_own_and_says_so():
    x = np.resize([-2.0, -1, 1, 2], 100)
    fit = sj.Model(1, sj.Normal("y", mean="log(abs(x))")).fit(
        {"x": x, "y": np.abs(x) + np.sin(np.arange(100))}
    )
    assert f"log(abs(x)) = {np.log(2) / 2:.4g}" in repr(fit)


def test_a_file_of_format_1_keeps_the_mean_of_each_term(data, tmp_path):
    fit = sj.Model(2, sj.Normal("y"), sj.Transitions("log(x)")).fit(data, starts=1)
    fit.save(tmp_path / "model.json")
    document = json.loads((tmp_path / "model.json").read_text()) | {"version": 1}
    document["model"]["learned"]["log(x)"] = {"typical": -0.5, "range": [-7, 2]}
    (tmp_path / "model.json").write_text(json.dumps(document))
    old = sj.load(tmp_path / "model.json")
    logit = (
        special.logit(fit.parameters["transitions"][0, 1]) - 0.5 * fit.parameters["transitions:log(x)"][0, 1]
    )
    assert old.transition_matrix()[0, 1] == pytest.approx(special.expit(logit))
    assert "log(x) = -0.5" in repr(old)


@pytest.mark.parametrize("method", ["fit", "sample"])
def test_a_share_is_of_the_rows_of_the_data(method, data):
    uneven = data[data.t % 4 != 2].assign(y=data.y.mask(data.t > 11))
    model = sj.Model(2, sj.Normal("y"), initial="free", sequence="id", time="t", step=1)
    result = model.fit(uneven) if method == "fit" else model.sample(uneven, draws=400, burn_in=200)
    shown = re.findall(r"^ +[01] (\d\.\d{3}) ", repr(result), re.MULTILINE)
    assert shown == [f"{share:.3f}" for share in result.smoothed().mean()]
    assert abs(result.stationary().iloc[0, 0] - float(shown[0])) > 0.05


def test_each_table_says_at_which_covariates_it_holds(data, tmp_path):
    model = sj.Model(2, sj.Normal("y", mean="arm"), sj.Transitions("log(x)"), sequence="id")
    fit = model.fit(data, starts=2)
    summary, report = fit.summary(), fit.report(tmp_path / "report.html").read_text()
    for shown in (repr(summary), summary._repr_html_(), report):
        assert f"x = {data.x.mean():.4g} (its mean) and arm = control" in shown
        assert "log(x) = 0 and arm = control" in shown
        assert "treated vs control" in shown
    assert "averaged over the data" in report
    assert "arm = control" in repr(fit.hmm)


def test_contrasts_name_the_reference_of_each_factor(data):
    frame = data.assign(site=np.resize(["a", "b", "c"], 600))
    table = sj.Model(1, sj.Normal("y", mean="site * arm + x")).fit(frame).summary().parameters
    assert table.contrast["y.mean:site[0, c]"] == "c vs a"
    assert table.contrast["y.mean:site:arm[0, c:treated]"] == "c vs a, treated vs control"
    assert table.contrast["y.mean:x[0]"] == ""


@pytest.mark.parametrize("method", ["fit", "sample"])
def test_what_is_fixed_is_named_and_is_no_estimate(method):
    y = np.random.default_rng(0).normal(np.repeat([0, 4], 60))
    model = sj.Model(2, sj.Normal("y"), sj.Transitions(forbid=[(1, 0)]), [1, 0], fixed={"y.sd": [1, None]})
    result = model.fit(y) if method == "fit" else model.sample(y, draws=400, burn_in=200)
    table = result.summary().parameters if method == "fit" else result.summary()
    assert table.index.tolist() == [
        "transitions[0, 0]",
        "transitions[0, 1]",
        "y.mean[0]",
        "y.mean[1]",
        "y.sd[1]",
    ]
    said = " ".join(repr(result).split())
    assert "transitions[1, 0] = 0" in said and "y.sd[0] = 1" in said


def test_a_state_shows_no_parameters_for_a_column_that_it_never_shows():
    family = sj.Normal("y", mean="w", shared=["sd"])
    moves = sj.Transitions("x", forbid=ABSORBING.forbid)
    fit = sj.Model(NAMES, family, moves, sequence="id", known_states="death").fit(COHORT, starts=2)
    summary = fit.summary()
    assert summary.states.loc["dead", ["y.mean", "y.sd"]].isna().all()
    assert summary.states.share["dead"] == pytest.approx((COHORT.label == "dead").mean())
    assert not summary.parameters.index.str.contains(r"\[dead, |y\..*dead").any()
    assert np.isnan(fit.standard_errors["y.sd"][2])
    assert set(fit.effects("w").state) == {"low", "high"}
    effects = fit.effects("x", "transitions", values=[1000])
    assert effects.lower.isna().tolist() == (effects.state == "dead").tolist()


def test_a_level_that_no_move_enters_is_not_shown():
    rng = np.random.default_rng(0)
    states = np.cumsum(rng.random((200, 3)) < [0.5, 0.1, 0.3], axis=1) % 2
    frame = {
        "id": np.arange(600) // 3,
        "wave": np.arange(600) % 3,
        "s": states.ravel(),
        "y": rng.normal(size=600),
    }
    model = sj.Model(
        2, sj.Normal("y"), sj.Transitions("0 + factor(wave)"), "free", sequence="id", known_states="s"
    )
    fit = model.fit(frame)
    counted = pd.crosstab(states[:, 0], states[:, 1], normalize="index")
    np.testing.assert_allclose(fit.summary().states[["to 0", "to 1"]], counted, atol=1e-3)
    assert set(fit.effects().index) == {1, 2}


def test_latent_classes_have_no_moves_in_any_table_or_figure(tmp_path):
    rng = np.random.default_rng(0)
    frame = {"id": range(300), "y": rng.normal(4.0 * (rng.random(300) < 0.3))}
    fit = sj.Model(2, sj.Normal("y"), sequence="id").fit(frame)
    summary, report = fit.summary(), fit.report(tmp_path / "report.html").read_text()
    assert summary.heading.startswith("2 latent classes")
    assert summary.states.columns.tolist() == ["share", "y.mean", "y.sd"]
    assert "2 latent classes in y" in report
    words = re.sub(r'src="[^"]*"', "", report)
    assert not re.search("transitions|Typical stay|hidden Markov model takes|each arrow", words)
    with pytest.raises(sj.SojournError, match="latent class"):
        fit.plot.graph()


def test_doubts_open_the_report(data, tmp_path):
    with pytest.warns(sj.SojournWarning) as caught:
        fit = sj.Model(2, sj.Normal("y")).fit(data, starts=1, max_iterations=1)
    assert fit.doubts == tuple(str(warning.message) for warning in caught)
    opening = fit.report(tmp_path / "report.html").read_text().partition('class="cards')[0]
    assert "Do not rely on this yet." in opening and fit.doubts[0] in opening
