"""Studies that start together, and clusters and parents that fail."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import sojourn as sj
from sojourn.parallel import workers
from sojourn.study.running import runner, store
from tests.study_models import QUICK, normal


def study(seed=0, replications=2):
    return sj.Study(normal(), 100, replications, QUICK, seed)


def together(studies, directory, monkeypatch):
    """Each waits a moment for the other between reading the directory and describing it."""
    both, write = threading.Barrier(2), store.Store._write

    def late(path, content):
        with suppress(threading.BrokenBarrierError):
            both.wait(0.3)
        write(path, content)

    monkeypatch.setattr(store.Store, "_write", staticmethod(late))
    with ThreadPoolExecutor(2) as pool:
        return [pool.submit(item.run, directory) for item in studies]


def test_of_two_studies_that_start_together_one_is_refused(tmp_path, monkeypatch):
    runs = together([study(0), study(1)], tmp_path, monkeypatch)
    won, lost = sorted(runs, key=lambda run: run.exception() is not None)
    assert "holds a different study" in str(lost.exception())
    assert sj.load_study(tmp_path).estimates.equals(won.result().estimates)


def test_two_runs_of_one_study_both_finish_despite_an_old_lock_file(tmp_path, monkeypatch):
    (tmp_path / ".lock").touch()
    longer, shorter = together([study(replications=5), study()], tmp_path, monkeypatch)
    assert len(shorter.result().replications) == 2
    assert sj.load_study(tmp_path).estimates.equals(longer.result().estimates)


def test_a_worker_ends_when_its_parents_pipe_closes_though_its_parent_id_stays():
    before = set(multiprocessing.active_children())
    with workers.process_pool(1) as pool:
        pool.submit(int).result()
        (worker,) = set(multiprocessing.active_children()) - before
        pool.parent_end.close()
        assert multiprocessing.connection.wait([worker.sentinel], 60)


def after_first_job(monkeypatch, event):
    events = [event]
    monkeypatch.setattr(workers, "_HANDED_OUT", 1)
    monkeypatch.setattr(runner, "announce", lambda _, share: share and events and events.pop()())


def test_a_worker_of_another_release_is_refused_even_midway(client, tmp_path, monkeypatch):
    after_first_job(monkeypatch, lambda: monkeypatch.setattr(sj, "__version__", "0.1.0"))
    with pytest.raises(sj.SojournError, match=r"another release of Sojourn \(0.1.0\).* is kept in"):
        study(replications=40).run(tmp_path, client.get_executor())
    assert len(sj.load_study(tmp_path).replications) == 16


def test_a_scheduler_that_dies_leaves_the_finished_work(client, tmp_path, monkeypatch):
    after_first_job(monkeypatch, client.cluster.close)
    with pytest.raises(sj.SojournError, match="Finished work is kept in"):
        study(replications=40).run(tmp_path, client)
    assert len(sj.load_study(tmp_path).replications) == 16
