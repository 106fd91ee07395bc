"""Compiled code on disk, and the number of threads that run it."""

import errno
import os
from pathlib import Path

import loky
import numba
import pytest

from sojourn.kernels import cache, threads
from sojourn.kernels.compiling import kernel


def count(states):
    return len(states)


def run_anew(states):
    """As a new process would: the answer, and whether it came from the cache."""
    compiled = kernel(count)
    return compiled((0,) * states), bool(compiled.stats.cache_hits)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_FOLDER", tmp_path / "cache")
    return tmp_path / "cache"


def test_a_compilation_that_overtakes_another_leaves_both_right(folder, monkeypatch):
    replace = os.replace

    def overtaken(*paths):
        monkeypatch.setattr(os, "replace", replace)
        assert run_anew(3) == (3, False)
        replace(*paths)

    monkeypatch.setattr(os, "replace", overtaken)
    assert run_anew(2) == (2, False)
    assert [run_anew(2), run_anew(3)] == [(2, True), (3, True)]


def test_a_damaged_or_misplaced_file_is_compiled_again_and_replaced(folder):
    run_anew(3)
    (other,) = folder.iterdir()
    run_anew(2)
    (path,) = set(folder.iterdir()) - {other}
    sound = path.read_bytes()
    for content in b"", sound[:-1], sound[:900] + bytes(8 * [255]) + sound[908:], other.read_bytes():
        path.write_bytes(content)
        assert [run_anew(2), run_anew(2)] == [(2, False), (2, True)]


def test_a_full_disk_leaves_nothing_behind(folder, monkeypatch):
    def half(path, content, write=Path.write_bytes):
        write(path, content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half)
    assert run_anew(2) == (2, False)
    assert not list(folder.iterdir())


def test_another_processor_gets_code_of_its_own(folder, monkeypatch):
    run_anew(2)
    codegen = type(kernel(count).targetctx.codegen())
    monkeypatch.setattr(codegen, "magic_tuple", lambda _: ("another", "processor", ""))
    assert run_anew(2) == (2, False)
    assert len(list(folder.iterdir())) == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_processes_with_one_history_name_their_symbols_apart(tmp_path):
    def symbol():
        return numba.core.bytecode.FunctionIdentity.from_function(count).unique_name

    if not (child := os.fork()):
        try:
            (tmp_path / "symbol").write_text(symbol())
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert (tmp_path / "symbol").read_text() != symbol()


@pytest.mark.parametrize(
    ("quota", "open_mp", "ours", "expected"),
    [(3, "", "", 3), (8, "1", "", 1), (8, "4,2", "", 4), (3, "64", "", 3), (3, "0", "", 3), (3, "1", "5", 5)],
)
def test_threads_keep_within_a_quota_and_omp_num_threads(monkeypatch, quota, open_mp, ours, expected):
    monkeypatch.setattr(loky, "cpu_count", lambda: quota)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 64)
    monkeypatch.setattr(threads, "_cores", threads._cores.__wrapped__)
    monkeypatch.setenv("OMP_NUM_THREADS", open_mp)
    monkeypatch.setenv("SOJOURN_THREADS", ours)
    assert threads.thread_count() == expected
