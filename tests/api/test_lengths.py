"""`lengths=` divides one table into sequences, as a list of them does."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sojourn as sj

MODEL = sj.Model(2, sj.Normal("y"))
HMM = MODEL.given({"transitions": [[0.95, 0.05], [0.1, 0.9]], "y.mean": [0, 3], "y.sd": 1})
LENGTHS = [60, 1, 139]
Y = np.concatenate([HMM.simulate(length, seed=seed).y for seed, length in enumerate(LENGTHS)])
PARTS = np.split(Y, np.cumsum(LENGTHS)[:-1])
FRAME = pd.DataFrame({"y": Y}, index=[f"r{k}" for k in range(200)])


@pytest.mark.parametrize(
    "data", [Y, Y[:, None], Y.tolist(), FRAME, FRAME.y, {"y": Y}, pl.DataFrame({"y": Y})], ids=type
)
def test_any_table_gives_the_results_of_the_list_with_its_own_index(data):
    assert HMM.score(data, LENGTHS) == HMM.score(PARTS) != HMM.score(data)
    index = data.index if isinstance(data, pd.DataFrame | pd.Series) else pd.RangeIndex(200)
    for query in (HMM.decode, HMM.filtered, HMM.smoothed, HMM.residuals):
        result = query(data, lengths=np.array(LENGTHS))
        np.testing.assert_array_equal(result, query(PARTS))
        assert result.index.equals(index)


def test_sequences_of_one_row_are_independent():
    assert HMM.score(Y[:5], [1] * 5) == pytest.approx(sum(HMM.score([y]) for y in Y[:5]))


def test_each_sequence_has_its_own_spells_and_forecast():
    assert HMM.spells(Y, LENGTHS).steps.tolist() == HMM.spells(PARTS).steps.tolist()
    pd.testing.assert_frame_equal(HMM.forecast(2, Y, lengths=LENGTHS).states, HMM.forecast(2, PARTS).states)


def test_each_sequence_has_its_own_clock():
    timed = sj.Model(2, sj.Normal("y"), time="t").given(HMM.parameters)
    frame = pd.DataFrame({"t": [0, 1, 3, 4, 2, 0, 1], "y": Y[:7]})
    np.testing.assert_array_equal(timed.smoothed(frame, [4, 3]), timed.smoothed([frame[:4], frame[4:]]))


def test_estimation_takes_lengths():
    fit = MODEL.fit(FRAME, LENGTHS)
    assert fit.log_likelihood == MODEL.fit(PARTS).log_likelihood
    assert fit.decode().index.equals(FRAME.index)
    assert str(fit.check(Y, lengths=LENGTHS)) == str(fit.check(PARTS))

    posterior = MODEL.sample(FRAME, LENGTHS, draws=300, burn_in=100)
    of_list = MODEL.sample(PARTS, draws=300, burn_in=100)
    np.testing.assert_array_equal(posterior.draws["y.mean"], of_list.draws["y.mean"])
    np.testing.assert_array_equal(posterior.paths(2, Y, lengths=LENGTHS), of_list.paths(2))

    table = MODEL.select(PARTS, [1, 2], criterion="bic").table
    pd.testing.assert_frame_equal(MODEL.select(Y, [1, 2], lengths=LENGTHS, criterion="bic").table, table)
    assert sj.compare([MODEL], Y, lengths=LENGTHS).best.log_likelihood == pytest.approx(fit.log_likelihood)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: HMM.score(Y, [100, 99]), "add up to 199, but the data have 200 rows"),
        (lambda: MODEL.fit(Y, [100, 101]), "add up to 201"),
        (lambda: HMM.score(Y, [200, 0]), "at least 1, not 0"),
        (lambda: HMM.score(Y, [201, -1]), "at least 1, not -1"),
        (lambda: HMM.score(Y, [99.5, 100.5]), "whole number"),
        (lambda: HMM.score(Y, [[100, 100]]), "whole number"),
        (lambda: HMM.score(Y, 200), r"as \[100, 250\], not 200"),
        (lambda: HMM.score(Y, []), "must list the rows"),
        (lambda: HMM.score(Y, {50, 150}), "must list the rows"),
        (lambda: HMM.score(PARTS, LENGTHS), "list of sequences already"),
        (lambda: MODEL.fit(Y, starts=1).score(lengths=LENGTHS), "pass the data too"),
        (
            lambda: sj.Model(2, sj.Normal("y"), sequence="id").fit(FRAME.assign(id=0), LENGTHS),
            "'id', so leave",
        ),
    ],
)
def test_wrong_lengths_get_a_message(call, message):
    with pytest.raises(sj.SojournError, match=message):
        call()
