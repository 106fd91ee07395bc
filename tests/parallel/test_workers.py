"""A fleet on processes and executors, some of which fail."""

import os
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor

import pandas as pd
import pytest
from loky.process_executor import TerminatedWorkerError

import sojourn as sj
from sojourn.estimation import each_group
from sojourn.parallel import workers
from tests.fleets import MODEL, sensors

DATA = sensors("abcdefgh", 40)


@pytest.fixture(scope="module")
def expected():
    return MODEL.fit_each(DATA, "sensor", starts=1).table


@pytest.fixture(autouse=True)
def in_batches(monkeypatch):
    monkeypatch.setattr(each_group, "_FEWEST_BATCHES", 3)
    monkeypatch.setenv("SOJOURN_THREADS", "2")


def failing(error, label):
    """A kind of executor that loses every job with this group in it."""

    class Failing(ThreadPoolExecutor):
        def submit(self, function, *job):
            if not (job and (label,) in each_group.Batch(*job).groups):
                return super().submit(function, *job)
            (future := Future()).set_exception(error)
            return future

        def shutdown(self, wait=True, kill_workers=False):
            super().shutdown(wait)

    return Failing


def test_a_lost_batch_is_done_again_singly(expected):
    with pytest.warns(sj.SojournWarning), failing(OSError("gone"), "d")(2) as executor:
        fleet = MODEL.fit_each(DATA, "sensor", starts=1, executor=executor)
    assert fleet.failures == {"d": "OSError: gone"}
    pd.testing.assert_frame_equal(fleet.table, expected.drop("d"), check_exact=True)


def test_without_processes_the_thread_takes_over_from_a_broken_executor(expected, monkeypatch):
    def refused(count):
        raise OSError

    monkeypatch.setattr(workers, "process_pool", refused)
    with (
        pytest.warns(sj.SojournWarning, match="broke.*: gone"),
        failing(BrokenExecutor("gone"), "d")(2) as executor,
    ):
        fleet = MODEL.fit_each(DATA, "sensor", starts=1, executor=executor)
    pd.testing.assert_frame_equal(fleet.table, expected, check_exact=True)


def test_after_a_death_in_our_own_pool_the_job_never_runs_in_this_process(monkeypatch):
    """The thread waits until the process has had the fatal job."""
    lost, release = [], Future()

    class Dying(failing(TerminatedWorkerError(), "d")):
        def submit(self, function, *job):
            future = super().submit(function, *job)
            if job and not release.done():
                release.set_result(None)
            return future

    def job(*batch):
        if "a" in (labels := [label for (label,) in batch[3]]):
            release.result(60)
        return labels

    monkeypatch.setattr(workers, "process_pool", Dying)
    jobs = [(None, None, None, {(label,): None}, False) for label in "adbc"]
    with workers.IsolatingWorkers(job, None, lambda *fault: lost.append(fault) or []) as own:
        own.expect(4, 100)
        done = [label for _, labels in own.run(jobs) for label in labels]
    assert sorted(done) == ["a", "b", "c"] and [job for job, _ in lost] == [jobs[1]]


@pytest.mark.parametrize(("worth", "asked"), [(1e9, []), (0, [1])])
def test_only_work_that_repays_it_gets_processes(expected, monkeypatch, worth, asked):
    counts = []
    monkeypatch.setattr(workers, "_WORTH_PROCESSES", worth)
    monkeypatch.setattr(
        workers, "process_pool", lambda count: counts.append(count) or failing(None, None)(count)
    )
    pd.testing.assert_frame_equal(MODEL.fit_each(DATA, "sensor", starts=1).table, expected, check_exact=True)
    assert counts == asked


def fatal(number):
    return os._exit(1) if number == 2 else os.getpid()


def test_a_job_that_kills_real_processes_is_the_only_one_lost(monkeypatch):
    monkeypatch.setenv("SOJOURN_THREADS", "1")
    monkeypatch.setattr(fatal, "__module__", "__main__")  # so that a process need not import these tests
    lost = []
    with (
        workers.process_pool(1) as pool,
        workers.IsolatingWorkers(fatal, pool, lambda *fault: lost.append(fault) or []) as own,
    ):
        done = dict(own.run((number,) for number in range(5)))
    assert sorted(done) == [(0,), (1,), (3,), (4,)] and os.getpid() not in done.values()
    assert [(job, "died" in reason) for job, reason in lost] == [((2,), True)] and own.breakage


def test_fits_come_back_whole_from_a_dask_cluster(expected, client):
    fleet = MODEL.fit_each(DATA, "sensor", starts=1, executor=client)
    pd.testing.assert_frame_equal(fleet.table, expected, check_exact=True)
    assert repr(fleet["c"].summary()) == repr(MODEL.fit(DATA[DATA.sensor == "c"], starts=1).summary())
