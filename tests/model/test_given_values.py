"""Values, keys and family options that a user gives mean what they say, or are refused."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from tests.driven import STICKY, normal

X = np.random.default_rng(0).normal(size=300)
ON_X = {
    "transitions": normal(None, sj.Transitions("x"), {"transitions:x": [[0, 1], [-1, 0]]}),
    "stay": normal(None, sj.Transitions(stay="x"), {"transitions.stay:x": [1, 1]}),
} | {
    family.name: sj.Model(1, family).given({"transitions": [[1]], key: value, f"{key}:x": slope})
    for family, key, value, slope in [
        (sj.Bernoulli("y", prob="x"), "y.prob", 0.5, -1),
        (sj.Poisson("y", rate="x"), "y.rate", 3, 0.5),
        (sj.Categorical("y", [0, 1, 2], probs="x"), "y.probs", [0.3, 0.3, 0.4], [0, 1, -1]),
        (sj.Ordinal("y", [0, 1, 2], probs="x"), "y.probs", [0.3, 0.3, 0.4], 1),
    ]
}


@pytest.mark.parametrize("name", ON_X)
def test_a_fits_parameters_give_the_same_model_or_a_refusal(name):
    truth, refused = ON_X[name], []
    spec, data = truth._model.spec, truth.simulate(300, covariates={"x": X}, seed=0)
    model = sj.Model(spec.states, spec.emissions, spec.transitions)
    for shift in (0, 8, -35, 35, 100, -1e6, 1e6):
        fit = model.fit(shifted := data.assign(x=X + shift), starts=1)
        try:
            assert model.given(fit.parameters).score(shifted) == pytest.approx(fit.log_likelihood, abs=1e-6)
        except sj.SojournError as error:
            refused.append((shift, "Centre the covariate" in str(error)))
    assert {(-1e6, True), (1e6, True)} <= set(refused) and all(abs(s) > 8 and says for s, says in refused)


def test_a_zero_that_no_term_could_move_is_taken():
    moves = {"transitions": [[0.9, 0.1, 0], [0.1, 0.8, 0.1], [0, 0.1, 0.9]], "transitions.stay:x": [1, 1, 1]}
    family = sj.Poisson("n", rate="offset(log(h)) + x")
    hmm = sj.Model(3, family, sj.Transitions(stay="x")).given(
        moves | {"n.rate": [0, 1, 2], "n.rate:x": [0, 1, 1]}
    )
    assert hmm.parameters["n.rate"][0] == 0 == hmm.parameters["transitions"][0, 2]


@pytest.mark.parametrize("term", ["I(x^2)", "I(x ** 2)", "log(x + .5)", "I(x / 1e3)", "I(x1^2):x2"])
def test_a_key_may_be_spelt_as_its_term_was(term):
    family = sj.Normal("y", mean=term, shared=[f"mean:{term}"])
    hmm = sj.Model(2, family).given({"transitions": STICKY, "y.mean": 0, "y.sd": 1, f"y.mean:{term}": 3})
    assert [v.tolist() for k, v in hmm.parameters.items() if ":" in k] == [[3, 3]]


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        (sj.Normal, {"shared": {"sd": [0, 1]}}, "shared must list"),
        (sj.Gamma, {"shared": {"zero": [0, 1]}, "zero_inflated": True}, "shared must list"),
        (sj.Normal, {"links": {"mean:x": "log"}}, "no parameter"),
        (sj.Normal, {"mean:x": "z"}, "no parameter"),
        (sj.Normal, {"mean": ["x", "z"]}, "takes a formula"),
        (sj.Ordinal, {"levels": {"low", "high"}}, "order matters"),
        (sj.Ordinal, {"levels": {"high": 1, "low": 0}}, "order matters"),
    ],
)
def test_malformed_options_are_refused(family, options, message):
    with pytest.raises(sj.SojournError, match=message):
        family("y", **options)


@pytest.mark.parametrize("past", [list, pd.Categorical, np.array])
@pytest.mark.parametrize("ahead", [list, pd.Categorical, np.array, pd.Series])
def test_labels_ahead_may_be_held_otherwise_than_in_the_data(past, ahead):
    term = "factor(day, levels=['rest', 'work'])"
    values = {"transitions": [[1]], "y.mean": 1, f"y.mean:{term}": 2, "y.sd": 1}
    hmm = sj.Model(1, sj.Normal("y", mean=term)).given(values)
    data = pd.DataFrame({"day": past(["work", "work"]), "y": [3.0, 3.0]})
    assert hmm.forecast(2, data, {"day": ahead(["work", "rest"])}).summary()["mean"].tolist() == [3, 1]
