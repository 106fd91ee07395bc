"""A state of zeros with one other value, together with other features."""

import numpy as np
import pytest

import sojourn as sj

STATE = np.arange(400) // 20 % 2


@pytest.fixture
def rain():
    rng = np.random.default_rng(0)
    y = np.where(STATE, rng.gamma(3, 3, 400), 0)
    y[5] = 0.3
    return {"y": y, "x": rng.normal(size=400), "id": np.arange(400) // 40}


@pytest.mark.parametrize(
    ("options", "sequence"), [({"shared": ["sd"]}, None), ({"sd": "x"}, None), ({"mean": "(1 | id)"}, "id")]
)
def test_the_dry_state_is_found(rain, options, sequence):
    fit = sj.Model(2, sj.Gamma("y", zero_inflated=True, **options), sequence=sequence).fit(rain)
    assert (fit.decode() == STATE).mean() > 0.99


def test_a_study_of_such_a_fit_keeps_its_states(rain):
    fit = sj.Model(2, sj.Gamma("y", zero_inflated=True)).fit(rain)
    result = sj.Study(fit, lengths=100, replications=8, estimator=sj.MaximumLikelihood()).run()
    assert result.replications.decoding_accuracy.min() > 0.95
