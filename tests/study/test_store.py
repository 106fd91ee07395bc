"""A study's directory, its command, and its executors."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import sojourn as sj
from sojourn import cli
from sojourn.parallel import workers
from sojourn.study.running import runner
from tests.study_models import QUICK, STUDY_FILE, normal

ROOT = Path(__file__).parents[2]
LONG = 192  # replications of each length, in a study that is stopped on its way


class Counting(ThreadPoolExecutor):
    replications = 0

    def submit(self, function, scenario, numbers):
        self.replications += len(numbers)
        return super().submit(function, scenario, numbers)


def study(**changes):
    return sj.Study(
        **{"truths": {"a": normal()}, "lengths": 100, "replications": 20, "estimator": QUICK} | changes
    )


def assert_same(first, second):
    for name in ("summary", "estimates", "replications"):
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name), check_exact=True)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def stored(tmp_path):
    study().run(tmp_path)
    return tmp_path


def test_more_replications_lengths_and_truths_reuse_what_is_there(stored):
    larger = study(truths={"a": normal(), "b": normal(sd=(1, 2))}, lengths=[100, 120], replications=25)
    with Counting(2) as executor:
        assert_same(larger.run(stored, executor), fresh := larger.run())
        assert executor.replications == 4 * 25 - 20
        assert_same(study(replications=7).run(stored, executor), study(replications=7).run())
        assert executor.replications == 4 * 25 - 20
    assert_same(sj.load_study(stored), fresh)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"seed": 1}, "seed"),
        ({"truths": {"a": normal(mean=(1, 4.000001))}}, "truth 'a'"),
        ({"truths": {"b": normal()}}, "truths"),
        ({"estimator": sj.Gibbs(151, 50)}, "estimator"),
        ({"missing": 0.1, "same_data": True}, "missing, same_data"),
        ({"model": sj.Model(2, sj.Normal("y", shared="sd"))}, "model"),
    ],
)
def test_the_directory_of_another_study_is_refused(stored, changes, words):
    before = contents(stored)
    with pytest.raises(sj.SojournError, match=f"different study: it differs in its {words}"):
        study(**changes).run(stored)
    assert contents(stored) == before


def test_other_results_are_not_overwritten(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(sj.SojournError, match=r"already has summary\.csv"):
        study().run(tmp_path)
    with pytest.raises(sj.SojournError, match="Cannot make the directory"):
        study().run(tmp_path / "summary.csv")


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: text.replace('"version": 1', '"version": 2', 1), "upgrade"),
        (lambda text: text.replace('"draws": 150', '"draws": 3000'), "edited"),
        (lambda text: "[]", "not a Sojourn study"),
    ],
)
def test_a_damaged_or_newer_description_is_named(stored, damage, words):
    (stored / "study.json").write_text(damage((stored / "study.json").read_text()))
    for open_it in (sj.load_study, study().run):
        with pytest.raises(sj.SojournError, match=words):
            open_it(stored)


def test_damaged_replications_are_named_and_can_be_made_again(stored):
    whole = sj.load_study(stored)
    path = min(stored.rglob("*.npz"))
    good = path.read_bytes()
    for place in range(0, len(good), 101):
        for bad in (good[:place], good[:place] + bytes([good[place] ^ 0x55]) + good[place + 1 :]):
            path.write_bytes(bad)
            try:  # a byte that nothing reads may change
                np.testing.assert_array_equal(
                    sj.load_study(stored).estimates.estimate, whole.estimates.estimate
                )
            except sj.SojournError as error:
                assert path.name in str(error)
    path.unlink()
    assert "Only 4 of 20" in repr(sj.load_study(stored))
    assert_same(study().run(stored), whole)


def test_a_directory_of_the_first_format_opens_and_goes_on(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "stored" / "study_1", tmp_path / "study")
    expected = pd.read_csv(folder / "summary.csv")
    opened = sj.load_study(folder)
    pd.testing.assert_frame_equal(opened.summary[expected.columns], expected, check_dtype=False)
    (folder / "study.toml").write_text(
        (folder / "study.toml").read_text().replace("replications = 3", "replications = 4")
    )
    longer = sj.Study.from_file(folder / "study.toml").run(folder).estimates
    np.testing.assert_array_equal(longer.query("replication < 3").estimate, opened.estimates.estimate)
    assert longer.replication.max() == 3


def test_the_command_writes_tables_and_a_report(tmp_path, capsys):
    (tmp_path / "study.toml").write_text(STUDY_FILE.format(replications=4))
    assert cli.run(["study", str(tmp_path / "study.toml"), "--output", str(tmp_path / "out"), "--json"]) == 0
    printed, summary = json.loads(capsys.readouterr().out), pd.read_csv(tmp_path / "out" / "summary.csv")
    np.testing.assert_allclose([row["rmse"] for row in printed["summary"]], summary.rmse)
    assert (
        set(summary.truth) == {"'=counts"} and len(pd.read_csv(tmp_path / "out" / "by_parameter.csv")) == 16
    )
    assert (tmp_path / "out" / "report.html").read_text().count("<img") == 26


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("seed", "sead", "'seed'"),
        ("draws", "drows", "'draws'"),
        ("[1, 1]", "[1, -1]", "In the truth"),
        ("]\n", "\n", "TOML"),
    ],
)
def test_a_wrong_study_file_is_one_message(tmp_path, capsys, old, new, words):
    (tmp_path / "study.toml").write_text(STUDY_FILE.format(replications=4).replace(old, new))
    assert cli.run(["study", str(tmp_path / "study.toml")]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize("name", ["boverhof", "boverhof_open"])
def test_the_examples_are_studies(name):
    assert "clear" in sj.Study.from_file(ROOT / "examples" / f"{name}.toml").truths


@pytest.fixture(scope="module")
def long_study(tmp_path_factory):
    """Its file, and its result from one go on threads."""
    path = tmp_path_factory.mktemp("long") / "study.toml"
    path.write_text(STUDY_FILE.format(replications=LONG))
    with ThreadPoolExecutor(2) as executor:
        return path, sj.Study.from_file(path).run(executor=executor)


@contextmanager
def started(*arguments, **settings):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "src")} | settings
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def files_in(folder):
    return len(list(folder.glob("replications/*/*.npz")))


# The command, with processes however short the study.
EAGER = (
    "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
    "from sojourn import cli; from sojourn.parallel import workers;"
    "workers._WORTH_PROCESSES = 0; cli.main()"
)


@pytest.mark.skipif(os.name != "posix", reason="it sends signals")
def test_a_stopped_study_leaves_no_process_and_resumes_with_the_same_numbers(long_study, tmp_path):
    path, whole = long_study
    for stop in (signal.SIGINT, signal.SIGKILL):
        before = files_in(tmp_path)
        with started("-c", EAGER, "study", path, "--output", tmp_path, SOJOURN_THREADS="2") as process:
            wait_for(lambda before=before: files_in(tmp_path) > before + 2)
            children = psutil.Process(process.pid).children()
            process.send_signal(stop)
            # This waits for the children too, as they share the pipe.
            said = process.communicate(timeout=60)[1]
        assert children and before < files_in(tmp_path) < 2 * LONG / 16
        if stop == signal.SIGINT:
            assert (
                process.returncode == 130
                and "kept" in said
                and "Traceback" not in said
                and "Warning" not in said
            )
    assert_same(sj.Study.from_file(path).run(tmp_path), whole)


@pytest.mark.parametrize("between_jobs", [False, True])
def test_the_study_goes_on_if_its_process_dies(long_study, monkeypatch, between_jobs):
    class Dying(ThreadPoolExecutor):
        lost = 0

        def submit(self, function, *job):
            Dying.lost += bool(job)
            if job and between_jobs:
                raise BrokenExecutor
            return super().submit(int, "fails" if job else "0")

        def shutdown(self, kill_workers):
            super().shutdown()

    monkeypatch.setenv("SOJOURN_THREADS", "2")
    monkeypatch.setattr(workers, "_WORTH_PROCESSES", 0)
    monkeypatch.setattr(workers, "process_pool", Dying)
    result = sj.Study({"=counts": normal()}, 100, 96, QUICK, seed=5).run()
    assert Dying.lost == 1
    assert result.estimates.estimate.tolist() == long_study[1].estimates.estimate[: 96 * 8].tolist()


@pytest.mark.parametrize(
    ("estimator", "replications", "processes"),
    [
        (QUICK, 200, []),
        (QUICK, 2000, [3]),
        (sj.MaximumLikelihood(), 10, []),
        (sj.MaximumLikelihood(), 200, [3]),
    ],
)
def test_only_long_work_gets_processes_and_before_it_starts(monkeypatch, estimator, replications, processes):
    asked = []

    def refused(count):
        asked.append(count)
        raise OSError

    monkeypatch.setenv("SOJOURN_THREADS", "4")
    monkeypatch.setattr(workers, "process_pool", refused)
    with workers.Workers(int, None) as local:
        runner.prepare(local, study(estimator=estimator, replications=replications)._design.scenarios)
    assert asked == processes


def test_a_finished_study_starts_no_process(stored, monkeypatch):
    monkeypatch.setenv("SOJOURN_THREADS", "2")
    monkeypatch.setattr(workers, "_WORTH_PROCESSES", 0)
    monkeypatch.delattr(workers, "process_pool")
    assert len(study().run(stored).replications) == 20


class Doubled(sj.Poisson):
    """A user's own family, which a worker process cannot import."""

    __module__ = "__main__"

    def sample(self, rng, rate):
        return rng.poisson(2 * rate)


def test_local_processes_give_the_same_numbers_for_a_users_own_family():
    hmm = sj.Model(2, Doubled("y")).given({"transitions": [[0.9, 0.1], [0.2, 0.8]], "y.rate": [1, 8]})
    own = sj.Study(hmm, 200, 4, sj.MaximumLikelihood(starts=1))
    with workers.process_pool(1) as pool:
        assert_same(own.run(executor=pool), own.run())


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_numbers(long_study, tmp_path):
    distributed = pytest.importorskip("distributed")
    path, whole = long_study
    card, output, local = (
        tmp_path / "scheduler.json",
        tmp_path / "out",
        ("--host", "127.0.0.1", "--no-dashboard"),
    )
    with ExitStack() as stack:
        quiet = {"DASK_LOGGING__DISTRIBUTED": "critical", "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "5s"}
        ports = ("--port", 0, "--dashboard-address", "127.0.0.1:0")
        stack.enter_context(
            started("-m", "dask", "scheduler", *local, *ports, "--scheduler-file", card, **quiet)
        )
        options = ("--scheduler-file", card, "--nthreads", 1, "--no-nanny", "--local-directory", tmp_path)
        first, _ = (
            stack.enter_context(started("-m", "dask", "worker", *local, *options, **quiet)) for _ in range(2)
        )
        with distributed.Client(scheduler_file=card, timeout=240, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=240)
            address = client.scheduler.address
        running = stack.enter_context(ThreadPoolExecutor(1)).submit(
            cli.run, ["study", str(path), "--output", str(output), "--scheduler", address]
        )
        wait_for(lambda: files_in(output) > 5 or running.done())
        first.kill()
        assert files_in(output) < 2 * LONG / 16
        assert running.result(timeout=240) == 0
    assert_same(sj.load_study(output), whole)


def test_a_study_of_a_state_that_never_shows_a_column_goes_on(tmp_path):
    values = {
        "transitions": [[0.9, 0.1], [0.1, 0.9]],
        "a.mean": [0, None],
        "a.sd": [1, None],
        "b.rate": [1, 9],
    }
    truth = sj.Model(2, [sj.Normal("a"), sj.Poisson("b")]).given(values)
    for count in 1, 2:
        result = sj.Study(truth, lengths=100, replications=count).run(tmp_path)
    assert result.estimates.replication.max() == 1 and np.isfinite(result.estimates.estimate).all()
    assert "a.mean[1]" not in set(result.estimates.parameter)
