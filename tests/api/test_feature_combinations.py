"""Known states, simulated frames, links and bounds, each beside another feature."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sojourn as sj

STICKY = [[0.9, 0.1], [0.1, 0.9]]
VALUES = {"transitions": STICKY, "y.mean": [0, 3], "y.sd": 1}
LABELLED = pd.DataFrame({"y": [0.0, 0.1, 3.0, 2.5], "known": [1, 0, 0, 1]})


@pytest.mark.parametrize(
    "held", [LABELLED.set_index("known"), pa.table(LABELLED), LABELLED.to_records(), [pa.table(LABELLED)]]
)
def test_known_states_count_however_the_data_are_held(held):
    hmm = sj.Model(2, sj.Normal("y"), known_states="known").given(VALUES)
    assert hmm.decode(held, known_states=True).tolist() == [1, 0, 0, 1]


def test_known_states_of_a_later_sequence_are_not_dropped():
    hmm = sj.Model(2, sj.Normal("y"), known_states="known").given(VALUES)
    with pytest.raises(sj.SojournError, match="'known'"):
        hmm.score([LABELLED[["y"]], LABELLED])


def test_a_list_of_simulated_frames_keeps_their_sequences_apart():
    hmm = sj.Model(2, sj.Normal("y")).given(VALUES)
    first, second = (hmm.simulate(5, sequences=20, seed=seed) for seed in (0, 1))
    assert hmm.score([first, second]) == pytest.approx(hmm.score(first) + hmm.score(second))


@pytest.mark.parametrize("times", [np.arange(100.0), np.arange(100).astype("datetime64[us]")])
def test_a_fit_keeps_its_times_when_the_array_changes(times):
    data = {"y": sj.Model(2, sj.Normal("y")).given(VALUES).simulate(100, seed=0).y, "t": times.copy()}
    fit = sj.Model(2, sj.Normal("y"), time="t").fit(data, starts=1)
    before = fit.spells()
    data["t"] += 1000
    pd.testing.assert_frame_equal(fit.spells(), before)


@pytest.mark.parametrize("state", [0, 1])
def test_a_rate_that_covariates_make_negative_is_named(state):
    family = sj.Poisson("y", rate="x", links={"rate": "identity"})
    hmm = sj.Model(2, family).given({"transitions": STICKY, "y.rate": [1, 2], "y.rate:x": np.eye(2)[state]})
    for query in (hmm.decode, hmm.smoothed, hmm.filtered):
        with pytest.raises(sj.SojournError, match=r"'y\.rate' must be.*identity link"):
            query({"y": [1, 2, 3, 4, 2], "x": [0, 0, 0, -3, 0]})


def test_covariates_cannot_join_states_that_never_meet():
    model = sj.Model(2, sj.Normal("y"), sj.Transitions("x"))
    with pytest.raises(sj.SojournError, match="never meet"):
        model.given(VALUES | {"transitions": np.eye(2), "transitions:x": [[0, 1], [1, 0]]})


@pytest.mark.parametrize("trials", [50, "n"])
def test_the_bound_for_no_success_counts_every_trial(trials):
    data = {"y": np.random.default_rng(0).binomial(50, np.arange(400) // 20 % 2 * 0.5), "n": np.full(400, 50)}
    summary = sj.Model(2, sj.Binomial("y", trials=trials)).fit(data, starts=2).summary()
    assert summary.parameters.loc["y.prob[0]", "upper"] == pytest.approx(1 - 0.025 ** (1 / 10_000), rel=1e-3)


def test_a_zero_inflated_mixture_has_a_summary():
    rng = np.random.default_rng(0)
    y = rng.gamma(20, rng.choice([1, 5], 300)) * (rng.random(300) > 0.2)
    summary = sj.Model(1, sj.Mixture(sj.Gamma("y"), 2, zero_inflated=True)).fit(y).summary()
    assert summary.parameters.loc["y.zero[0]", "estimate"] == pytest.approx(np.mean(y == 0), abs=1e-4)


@pytest.mark.filterwarnings("error")
def test_long_data_may_have_a_joint_column_that_was_measured_only_briefly():
    states = np.arange(201_000) // 50 % 2
    y, z = np.random.default_rng(0).normal([4 * states, 2 * states])
    z[:3000] = z[3400:] = np.nan
    fit = sj.Model(2, sj.MultivariateNormal(["y", "z"], name="both")).fit({"y": y, "z": z}, starts=1)
    np.testing.assert_allclose(fit.parameters["both.mean"], [[0, 0], [4, 2]], atol=0.25)


def test_a_list_may_mix_simulated_frames_of_one_sequence_and_of_several():
    values = {"transitions": [[0.9, 0.1], [0.2, 0.8]], "y.mean": [0, 2], "y.sd": 1}
    hmm = sj.Model(2, sj.Normal("y")).given(values)
    frames = [hmm.simulate(20, sequences, seed=sequences) for sequences in (1, 4, 1)]
    assert hmm.score(frames) == pytest.approx(sum(map(hmm.score, frames)))
