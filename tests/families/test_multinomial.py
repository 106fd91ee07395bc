"""The Multinomial family: totals that vary, partly missing rows, and formulas."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hmmlearn.hmm import MultinomialHMM
from scipy import optimize, special, stats

import sojourn as sj

COLUMNS, KEY, TOTAL = ["a", "b", "c"], "a,b,c.probs", "sum(a,b,c)"
MOVES, PROBS = np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([[0.1, 0.3, 0.6], [0.6, 0.3, 0.1]])
START = np.array([2 / 3, 1 / 3])


def given(*arguments, **options):
    return sj.Model(2, sj.Multinomial(COLUMNS, *arguments, **options)).given(
        {"transitions": MOVES, KEY: PROBS}
    )


def counts(rows, seed=0):
    totals = np.random.default_rng(seed).integers(0, 9, rows)
    return given("n").simulate(rows, covariates={"n": totals}, seed=seed)


def forward(densities):
    chances, total = START, 0.0
    for row in densities:
        total += np.log(chances @ row)
        chances = chances * row / (chances @ row) @ MOVES
    return total


def row_probability(row, total, probs):
    """Summed over every way to fill the row."""
    rows = itertools.product(*(range(total + 1) if np.isnan(y) else [y] for y in row))
    return stats.multinomial.pmf([r for r in rows if sum(r) == total], total, probs).sum() if total else 1.0


def test_the_likelihood_is_given_each_total_and_sums_over_missing_counts():
    data = counts(40)
    assert (data.n == 0).any()
    assert given().score(data[COLUMNS]) == pytest.approx(given("n").score(data))
    data[COLUMNS] = data[COLUMNS].mask(np.random.default_rng(1).random((40, 3)) < 0.3)
    rows = zip(data[COLUMNS].to_numpy(), data.n.astype(int), strict=True)
    densities = np.array([[row_probability(row, total, probs) for probs in PROBS] for row, total in rows])
    assert given("n").score(data) == pytest.approx(forward(densities))
    densities[data[COLUMNS].isna().any(axis=1)] = 1  # without trials, such a row has no total
    assert given().score(data[COLUMNS]) == pytest.approx(forward(densities))


@pytest.mark.filterwarnings("ignore:The fit did not converge")
def test_em_takes_the_same_steps_as_hmmlearn():
    y = counts(200)[COLUMNS].to_numpy()
    theirs = MultinomialHMM(2, n_trials=y.sum(axis=1), n_iter=4, tol=-np.inf, init_params="")
    theirs.startprob_, theirs.transmat_, theirs.emissionprob_ = START, MOVES, PROBS
    model = sj.Model(2, sj.Multinomial(COLUMNS), initial="free")
    start = model.given({"initial": START, "transitions": MOVES, KEY: PROBS})
    ours = model.fit(y, start=start, method="em", max_iterations=4, tolerance=0)
    np.testing.assert_allclose(ours.parameters[KEY], theirs.fit(y).emissionprob_, atol=1e-10)
    assert ours.log_likelihood == pytest.approx(theirs.score(y), abs=1e-8)


def test_partly_missing_rows_reach_the_maximum_by_either_method():
    data = counts(200)
    data[COLUMNS] = data[COLUMNS].mask(np.random.default_rng(1).random((200, 3)) < 0.4)
    y, left = data[COLUMNS].fillna(0).to_numpy(), (data.n - data[COLUMNS].sum(axis=1)).to_numpy()

    def loss(logits):
        probs = special.softmax([0, *logits])
        return -(y @ np.log(probs) + special.xlogy(left, data[COLUMNS].isna() @ probs)).sum()

    expected = special.softmax([0, *optimize.minimize(loss, [0, 0]).x])
    for method in {}, {"method": "em"}:
        fit = sj.Model(1, sj.Multinomial(COLUMNS, "n")).fit(data, **method)
        np.testing.assert_allclose(fit.parameters[KEY][0], expected, atol=1e-5)


def test_a_formula_gives_the_regression_of_the_single_trials():
    data = counts(150).assign(x=np.random.default_rng(2).normal(size=150))
    single = data.melt("x", COLUMNS, "y")
    single = single.loc[single.index.repeat(single.value)].reset_index(drop=True)
    fit = sj.Model(1, sj.Multinomial(COLUMNS, probs="x")).fit(data)
    labels = sj.Model(1, sj.Categorical("y", probs="x")).fit(single)
    for ours, theirs in (fit.parameters, labels.parameters), (fit.standard_errors, labels.standard_errors):
        for term in "probs", "probs:x":
            np.testing.assert_allclose(ours[f"a,b,c.{term}"], theirs[f"y.{term}"], atol=1e-4)


def test_two_columns_with_random_effects_are_a_binomial():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(12).repeat(10), "n": rng.integers(0, 9, 120)})
    data["b"] = rng.binomial(data.n, special.expit(rng.normal(size=12))[data.id])
    data["a"] = data.n - data.b
    families = sj.Multinomial(["a", "b"], probs="(1 | id)"), sj.Binomial("b", "n", prob="(1 | id)")
    ours, theirs = (sj.Model(1, family, sequence="id").fit(data).log_likelihood for family in families)
    assert ours == pytest.approx(theirs, abs=1e-4)


def test_simulation_and_forecasts_take_their_totals():
    hmm, data = given(), counts(30)[COLUMNS]
    assert hmm.simulate(3, covariates={TOTAL: [4, 0, 7]})[COLUMNS].sum(axis=1).tolist() == [4, 0, 7]
    ahead = hmm.forecast(2, data, {TOTAL: [5, 8]}, draws=20)
    expected = ahead.states.iloc[1] @ stats.binom.pmf(range(9), 8, PROBS[:, :1])
    np.testing.assert_allclose(ahead.probabilities("a", range(9)).iloc[1], expected)
    assert (sum(map(ahead.paths, COLUMNS)).T == [5, 8]).all(axis=None)
    for call in lambda: hmm.simulate(3), lambda: hmm.forecast(2, data):
        with pytest.raises(sj.SojournError, match=r"\{'sum\(a,b,c\)': 20\}"):
            call()


def test_residuals_and_checks_hold_for_totals_that_vary():
    data = counts(2000)[COLUMNS]
    for _, z in given().residuals(data, seed=1).items():
        assert stats.kstest(z, "norm").pvalue > 1e-3
    assert given().check(data).passed
    assert not sj.Model(1, sj.Multinomial(COLUMNS)).fit(data).check().passed


def test_a_lag_into_a_partly_missing_row_keeps_its_total():
    model = sj.Model(1, sj.Multinomial(COLUMNS, 10, probs="lag(a)"))
    hmm = model.given({"transitions": [[1]], KEY: [[0.2, 0.3, 0.5]], f"{KEY}:lag(a)": [[0, 0.3, -0.3]]})
    whole = pd.DataFrame([[2, 3, 5], [3, 3, 4], [7, 1, 2]], columns=COLUMNS)
    partial = whole.mask(whole == 7)
    means = [
        hmm.forecast(1, data, draws=4000).summary(column="b")["mean"].iloc[0] for data in (whole, partial)
    ]
    assert means[1] == pytest.approx(means[0], abs=0.1)


def test_a_category_that_never_occurs_has_no_probability():
    data = counts(100).assign(d=0)
    fits = [sj.Model(2, sj.Multinomial(names, name="y")).fit(data) for names in (COLUMNS, ["d", *COLUMNS])]
    assert fits[1].log_likelihood == pytest.approx(fits[0].log_likelihood, abs=1e-4)
    assert fits[1].parameters["y.probs"][:, 0].max() < 1e-6


@pytest.mark.parametrize(
    ("trials", "row", "message"),
    [
        (None, [1, -2, 3], "'b' is -2 in row 1"),
        (6, [1, 2.5, 2.5], "'b' is 2.5 in row 1"),
        (6, [1, 2, 2], "row 1, the counts of 'a,b,c' add up to 5, but trials=6"),
        ("n", [4, np.nan, 3], "add up to 7, but trials='n' says 6"),
    ],
)
def test_a_wrong_count_is_named(trials, row, message):
    with pytest.raises(sj.SojournError, match=message):
        given(trials).score(pd.DataFrame([[1, 2, 3], row], columns=COLUMNS).assign(n=6))


@pytest.mark.parametrize(
    ("families", "message"),
    [
        (lambda: [sj.Mixture(sj.Multinomial(COLUMNS))], "mixture cannot be of Multinomial"),
        (lambda: [sj.Multinomial(COLUMNS, zero_inflated=True)], "zero_inflated needs"),
        (lambda: [sj.Multinomial(["a", "log(b)"])], "bare column"),
        (lambda: [sj.Multinomial(COLUMNS), list(map(sj.Poisson, COLUMNS))], "total as given"),
    ],
)
def test_what_has_no_meaning_is_refused(families, message):
    with pytest.raises(sj.SojournError, match=message):
        sj.compare([sj.Model(1, item) for item in families()], counts(30))
