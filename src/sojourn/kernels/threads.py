"""Independent jobs on Python threads. Kernels release the GIL; numba's own pool breaks under fork."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ContextDecorator, contextmanager
from functools import cache, cached_property
from typing import Any, TypeVar

import numba
from threadpoolctl import OpenBLASController, ThreadpoolController

from sojourn.errors import whole_number
from sojourn.progress import listening

Job = TypeVar("Job")
Result = TypeVar("Result")

_thread = threading.local()


def thread_count() -> int:
    """SOJOURN_THREADS if it is set, else the cores that this process may use, up to OMP_NUM_THREADS."""
    if text := os.environ.get("SOJOURN_THREADS"):
        return whole_number("SOJOURN_THREADS", int(text) if text.isdecimal() else text)
    # OpenMP takes a list, with a number for each level of nesting, and ignores what it cannot read.
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(_cores(), int(outermost)) if outermost.isdecimal() and int(outermost) else _cores()


@cache
def _cores() -> int:
    """Within the process's affinity and its container's quota."""
    import loky

    return min(loky.cpu_count(), numba.config.NUMBA_NUM_THREADS)


@cache
def _pool(size: int, process: int) -> ThreadPoolExecutor:
    """The shared pool. A forked child has another process id, so it gets threads of its own."""
    return ThreadPoolExecutor(size, "sojourn")


@contextmanager
def one_thread() -> Iterator[None]:
    """Keeps `in_parallel` on this thread: within a job of some other pool, or for jobs too small to share."""
    before, _thread.is_worker = getattr(_thread, "is_worker", False), True
    try:
        yield
    finally:
        _thread.is_worker = before


class _SerialAlgebra(ContextDecorator):
    """Holds the linear algebra libraries to one thread while any caller is inside.

    Their own threads would change the order of sums with the number of cores, and spin against ours.
    """

    def __init__(self) -> None:
        self._lock, self._callers = threading.Lock(), 0

    @cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limit = self._libraries.limit(limits=1, user_api="blas")
                _release_control()
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.restore_original_limits()
                _release_control()


def _release_control() -> None:
    """From 3.8, threadpoolctl ignores all threads but the first to set a limit, until that one lets go."""
    if release := getattr(OpenBLASController, "clear_controlling_thread", None):
        release()


serial_algebra = _SerialAlgebra()


def in_parallel(function: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
    """The results in the order of the jobs. Within a job, nested calls run one after another.

    An error or Ctrl-C drops the jobs not yet begun, so keep each job short.
    """
    numbered = list(enumerate(jobs))
    helpers = 0 if len(numbered) < 2 or getattr(_thread, "is_worker", False) else thread_count() - 1
    if not helpers:
        return [function(job) for _, job in numbered]
    results: list[Any] = [None] * len(numbered)
    waiting = iter(numbered)  # shared, so each job goes to the thread that asks first

    @one_thread()
    def work() -> None:
        try:
            for number, job in waiting:
                results[number] = function(job)
        finally:
            numbered.clear()

    # The caller works too, which spares it the wait for a thread to wake.
    futures = [_pool(helpers, os.getpid()).submit(work) for _ in range(min(helpers, len(numbered) - 1))]
    try:
        with listening(None):
            work()
    except Exception:
        wait(futures)
        raise
    for future in futures:
        if not future.cancel():
            future.result()
    return results
