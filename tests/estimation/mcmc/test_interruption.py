"""Ctrl-C during sampling, and runs that would not fit in memory."""

import json

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn import cli
from sojourn.api import posterior as api
from sojourn.estimation.mcmc import conjugate, driver, general
from sojourn.estimation.mcmc.conjugate.batch import Batch
from tests.study_models import QUICK, normal

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.SojournWarning")
DATA = normal(sequence="id").simulate(40, 4, seed=0)[["id", "y"]]
NORMAL = sj.Model(2, sj.Normal("y"), sequence="id")
GROUPED = sj.Model(2, sj.Normal("y", mean="(1 | id)"), sequence="id")
RUN = {"draws": 85, "burn_in": 10, "chains": 2}


@pytest.fixture
def press(monkeypatch):
    """Presses Ctrl-C once, when that share of the sampling is done."""
    monkeypatch.setattr(api, "_LONG_SAMPLE", 0)
    monkeypatch.setattr(conjugate.sampler, "_chunk_size", lambda *_: 10)

    def at(share):
        presses = [KeyboardInterrupt]

        def announce(task, done):
            if task.startswith("Sampling") and done >= share and presses:
                raise presses.pop()

        monkeypatch.setattr(driver, "announce", announce)

    return at


def assert_begins(whole, part):
    for key, values in part.draws.items():
        np.testing.assert_allclose(values, whole.draws[key][:, : values.shape[1]], rtol=1e-9)


@pytest.mark.parametrize(
    ("model", "count", "kept"),
    [
        (NORMAL, 2, 40),
        (NORMAL, 20, 40),
        (GROUPED, 2, 40),
        (sj.Model(2, sj.StudentT("y"), sequence="id"), 2, 38),
    ],
)
def test_the_draws_so_far_are_those_of_a_whole_run(press, model, count, kept):
    whole = model.sample(DATA, **RUN | {"chains": count})
    press(0.5)
    with pytest.warns(sj.SojournWarning, match=f"interrupted, so each chain has only {kept} of the 85"):
        part = model.sample(DATA, **RUN | {"chains": count})
    assert part.draws["y.sd"].shape == (count, kept, 2)
    assert_begins(whole, part)
    assert part.interrupted and not whole.interrupted
    assert "INTERRUPTED" in repr(part) and "interrupted" in part.notes[0]


def test_a_chain_in_doubt_keeps_only_draws_of_the_exact_path(press, monkeypatch):
    class SecondInDoubt(Batch):
        """Other random numbers stand for the exact path, which would take long to compile."""

        def __init__(self, members, exact=False, folded=False):
            super().__init__([chain._replace(stream=chain.stream + exact) for chain in members])
            self.take_doubts = lambda: np.array([False, not exact])[: len(members)]

    fast = NORMAL.sample(DATA, **RUN)
    monkeypatch.setattr(conjugate.sampler, "Batch", SecondInDoubt)
    whole = NORMAL.sample(DATA, **RUN)
    press(0.5)
    part = NORMAL.sample(DATA, **RUN)
    assert part.interrupted
    assert_begins(whole, part)
    assert (whole.draws["y.sd"] == fast.draws["y.sd"]).all(axis=(1, 2)).tolist() == [True, False]


def test_chains_that_are_kept_off_tied_values_can_be_stopped_too(press, monkeypatch):
    monkeypatch.setattr(conjugate.sampling, "_is_captured", lambda *_: True)
    whole = NORMAL.sample(DATA, draws=80, burn_in=20)
    press(0.6)
    part = NORMAL.sample(DATA, draws=80, burn_in=20)
    assert part.draws["y.sd"].shape == (4, 40, 2)
    assert_begins(whole, part)


def test_effects_are_thinned_by_the_draws_that_were_made(press, monkeypatch):
    every = GROUPED.sample(DATA, **RUN).group_draws()["y.mean"]
    monkeypatch.setattr(general.sampling, "_KEPT_EFFECTS", 700)
    np.testing.assert_allclose(GROUPED.sample(DATA, **RUN).group_draws()["y.mean"], every[:, ::4])
    press(0.5)
    np.testing.assert_allclose(GROUPED.sample(DATA, **RUN).group_draws()["y.mean"], every[:, :40:2])


@pytest.mark.parametrize("model", [NORMAL, GROUPED])
def test_warm_up_has_nothing_to_keep(press, model):
    press(0.05)
    with pytest.raises(KeyboardInterrupt, match="nothing to keep"):
        model.sample(DATA, **RUN)


def test_a_sample_that_has_just_begun_and_a_studys_are_stopped(press, monkeypatch):
    monkeypatch.setattr(api, "_LONG_SAMPLE", 1e6)
    for run in lambda: NORMAL.sample(DATA, **RUN), lambda: sj.Study(normal(), 100, 1, QUICK).replay().fit:
        press(0.5)
        with pytest.raises(KeyboardInterrupt):
            run()


def test_the_command_writes_what_it_has_and_ends_as_interrupted(press, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    DATA[["y"]].to_csv("data.csv", index=False)
    press(0.5)
    words = "sample data.csv --emission y --states 2 --draws 85 --burn-in 10 --json"
    with pytest.raises(KeyboardInterrupt):
        cli.run([*words.split(), "--output", "draws.csv", "--save", "model.json"])
    assert json.loads(capsys.readouterr().out)["interrupted"] is True
    assert len(pd.read_csv("draws.csv")) == 4 * 40
    assert "Sampling was interrupted" in repr(sj.load("model.json"))


@pytest.mark.parametrize("model", [NORMAL, GROUPED])
def test_too_many_draws_are_refused_before_the_search(model, monkeypatch):
    monkeypatch.setattr(conjugate.sampling, "find_starts", None)
    monkeypatch.setattr(general.sampling, "guesses", None)
    with pytest.raises(sj.SojournError, match=r"fewer draws \(at most [\d,]+\) or chains"):
        model.sample(DATA, draws=10**6, chains=16)


def test_paths_count_towards_memory_and_the_limit_can_be_raised(monkeypatch):
    with pytest.raises(sj.SojournError, match="Ask for fewer chains"):
        NORMAL.sample({"id": np.zeros(600_000), "y": np.tile(DATA.y, 3750)}, draws=1, chains=1000)
    long = driver.Schedule(10**6, 0, 16)
    with pytest.raises(sj.SojournError, match="SOJOURN_MEMORY=7"):
        long.check_room(12, 0)
    monkeypatch.setenv("SOJOURN_MEMORY", "7")
    long.check_room(12, 0)
