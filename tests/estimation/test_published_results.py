"""Default fits of real data against published and independently computed results."""

import json

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from tests.known_answers import CO2, CO2_AR, DAILY, KNOWN


@pytest.fixture(scope="module")
def references(shared):
    return json.loads((shared / "references.json").read_text())


def fit_known(name, folder):
    known = next(known for known in KNOWN if known.name == name)
    return known.model.fit(known.data(folder))


@pytest.mark.parametrize("known", KNOWN, ids=lambda known: known.name)
def test_a_default_fit_reaches_the_best_known_optimum(known, shared):
    fit = known.model.fit(known.data(shared))
    assert known.is_met_by(fit), fit.log_likelihood - fit.log_jacobian
    assert fit.converged


def test_earthquakes_decode_as_published(shared, references):
    fit, expected = fit_known("quakes-3", shared), references["earthquakes/poisson_3_stationary"]["computed"]
    assert "".join(map(str, fit.decode() + 1)) == expected["viterbi"]
    assert "".join(map(str, fit.decode(method="local") + 1)) == expected["local_decoding"]
    np.testing.assert_allclose(fit.stationary().iloc[0], expected["delta"], atol=1e-4)


def test_standard_errors_equal_the_published_ones(shared, references):
    errors, expected = (
        fit_known("lamb-2", shared).standard_errors,
        references["fetal_lamb/poisson_2_stationary"]["published"],
    )
    np.testing.assert_allclose(errors["count.rate"], expected["rate_se"], rtol=1e-3)
    np.testing.assert_allclose(errors["transitions"][:, 0], expected["tpm_row_se"], rtol=1e-3)
    errors = fit_known("funds-ar-2", shared).standard_errors
    ours = [*errors["transitions"][:, 0], *errors["fedfunds.mean"], *errors["fedfunds.ar"][:, 0]]
    theirs = list(references["fedfunds/ar1"]["published"]["se_observed_information"].values())
    np.testing.assert_allclose(ours, theirs[:6], rtol=1e-3)


def test_madsens_model_is_recovered_and_checked(shared):
    data = pd.read_csv(shared / "co2_simulated.csv")
    wave = ["cos(2 * pi * hour / 24)", "sin(2 * pi * hour / 24)"]
    fit = sj.Model(5, CO2_AR, sj.Transitions(stay=" + ".join(wave))).fit(data)
    phi, peak = np.array([0.9, 0.96, 0.8, 0.94, 0.985]), 2 * np.pi * np.array([11, 14, 9, 19, 3]) / 24
    logits = np.zeros((5, 5))
    logits[~np.eye(5, dtype=bool)] = -np.ravel(
        [[3.5, 4, 4.5, 5.5], [3.2, 4.5, 4, 5], [2, 2.5, 1.8, 3], [4, 4, 3, 2.6], [5, 5, 3.6, 3.4]]
    )
    truth = {
        "co2.mean": np.array([4.0, 4.4, 4.9, 5.7, 6.6]) * (1 - phi),
        "co2.ar": phi[:, None],
        "co2.sd": np.array([0.05, 0.02, 0.22, 0.09, 0.03]),
        "transitions": logits,
        f"transitions.stay:{wave[0]}": [0.9, 0.6, 0.5, 0.8, 1.2] * np.cos(peak),
        f"transitions.stay:{wave[1]}": [0.9, 0.6, 0.5, 0.8, 1.2] * np.sin(peak),
    }
    order = pd.crosstab(data.state, fit.decode()).to_numpy().argmax(axis=1)
    estimates, errors = fit.parameters, fit.standard_errors
    estimates["transitions"] = fit._model.tensors["transitions"][..., 0]
    errors["transitions"] = fit._estimate.uncertainty.of(lambda tensors: tensors["transitions"][..., 0])
    for key, values in truth.items():
        place = np.ix_(order, order) if key == "transitions" else order
        assert (np.abs(estimates[key][place] - values) <= 3 * errors[key][place]).all(), key
    assert fit.check().passed
    without_ar = sj.Model(5, CO2, DAILY, time="time").fit(data, starts=1).check()
    assert not without_ar.table.set_index("check").passed["autocorrelation"]
    assert not without_ar.passed


def test_the_check_names_what_is_wrong_with_the_gym_model(shared):
    table = fit_known("gym-daily-5", shared).check().table.set_index("check")
    assert table.statistic["autocorrelation"] == pytest.approx(0.19, abs=0.02)
    assert not table.passed[["autocorrelation", "stability", "marginal distribution"]].any()
