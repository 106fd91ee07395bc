"""Queries refuse data that give them nothing to go on, and estimation a covariate that is mostly absent."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from tests.driven import normal, steered

DATA = normal().simulate(200, seed=0).assign(x=np.random.default_rng(0).normal(size=200))
ON_X = normal(sj.Normal("y", mean="x"), values={"y.mean:x": 0.1})
QUERIES = ["score", "decode", "filtered", "smoothed", "spells", "residuals", "check", "forecast"]


def ask(hmm, query, data):
    if query == "forecast":
        return hmm.forecast(2, data, covariates={"x": 0} if hmm._model.spec.covariates else None)
    return getattr(hmm, query)(data)


@pytest.mark.parametrize("query", QUERIES)
def test_every_query_refuses(query):
    apart = DATA.assign(x=DATA.x[::2], y=DATA.y[1::2])
    for hmm, data, message in [
        (ON_X, DATA.assign(x=np.nan), "'x' is missing in every row"),
        (steered(term="x"), DATA.assign(x=np.nan), "'x' is missing in every row, and 'transitions'"),
        (ON_X, apart, "each lacks 'x'"),
        (normal(), DATA.assign(y=np.nan), "no value of 'y'"),
    ]:
        with pytest.raises(sj.SojournError, match=message):
            ask(hmm, query, data)


def test_a_response_is_not_left_out_for_want_of_its_covariate():
    hmm = normal([sj.Normal("y"), sj.Poisson("n", rate="x")], values={"n.rate": [1, 5], "n.rate:x": 0.1})
    with pytest.raises(sj.SojournError, match=r"'x'.*'n\.rate'"):
        hmm.decode(DATA.assign(n=1, x=np.nan))
    assert hmm.score(DATA.assign(n=np.nan, x=np.nan)) == pytest.approx(normal().score(DATA))


def test_known_states_and_lags_are_something_to_go_on():
    labels = pd.DataFrame({"y": np.nan, "label": [0, 1, 1]})
    assert normal(known_states="label").decode(labels, known_states=True).tolist() == [0, 1, 1]
    hmm = sj.Model(1, sj.Normal("y", ar=1)).given({"transitions": [[1]], "y.mean": 1, "y.ar": 0.5, "y.sd": 1})
    assert hmm.forecast(1, {"y": [4.0]}).summary()["mean"].item() == pytest.approx(3)


@pytest.mark.parametrize("options", [{"formula": "x"}, {"stay": "lag(x)"}, {"formula": "I(x ** 2)"}])
def test_a_transition_covariate_in_a_few_rows_is_refused_by_name(options):
    model = sj.Model(2, sj.Normal("y"), sj.Transitions(**options))
    with pytest.raises(sj.SojournError, match="'x' has a value in only 3 of 200 rows"):
        model.fit(DATA.assign(x=DATA.x[[5, 90, 150]]))


def test_a_covariate_of_the_start_in_a_few_sequences_is_refused():
    data = DATA.assign(id=DATA.index // 10, x=DATA.x[:30])
    with pytest.raises(sj.SojournError, match="'x' has a value in only 3 of 20 sequences"):
        sj.Model(2, sj.Normal("y"), initial="x", sequence="id").fit(data)


def test_gaps_in_time_and_values_given_once_a_sequence_are_not_absent():
    sparse = DATA.assign(t=np.cumsum(np.tile([1, 1, 1, 20], 50)))
    assert (
        sj.Model(2, sj.Normal("y"), sj.Transitions("lag(x)"), time="t", step=1)
        .fit(sparse, starts=1)
        .converged
    )
    model = sj.Model(2, sj.Normal("y"), sj.Transitions("x"), sequence="id")
    once = DATA.assign(id=DATA.index // 10, x=DATA.x[::10])
    assert model.fit(once, starts=1).log_likelihood == model.fit(once.ffill(), starts=1).log_likelihood


def test_latent_classes_are_simulated_a_row_a_sequence():
    rng = np.random.default_rng(0)
    data = {"id": range(200), "y": rng.normal(6 * (np.arange(200) % 2))}
    fit = sj.Model(2, sj.Normal("y"), sequence="id").fit(data)
    assert fit.simulate(1, sequences=300, seed=0).state.mean() == pytest.approx(0.5, abs=0.1)
    with pytest.raises(sj.SojournError, match="sequences=300"):
        fit.simulate(300)
