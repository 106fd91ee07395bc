"""Independent jobs on Python threads. Kernels release the GIL; numba's own pool breaks under fork."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numba

from sojourn.errors import whole_number

Job = TypeVar("Job")
Result = TypeVar("Result")

_thread = threading.local()


def thread_count() -> int:
    """SOJOURN_THREADS if it is set, else the cores that this process may use."""
    text = os.environ.get("SOJOURN_THREADS") or str(numba.config.NUMBA_NUM_THREADS)
    return whole_number("SOJOURN_THREADS", int(text) if text.isdigit() else text)


def _mark_worker() -> None:
    _thread.is_worker = True


@cache
def _pool(size: int, process: int) -> ThreadPoolExecutor:
    """The shared pool. A forked child has another process id, so it gets threads of its own."""
    return ThreadPoolExecutor(size, "sojourn", _mark_worker)


def in_parallel(function: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
    """The results in the order of the jobs. Within a job, nested calls run one after another.

    An error or Ctrl-C drops the jobs not yet begun, so keep each job short.
    """
    jobs = list(jobs)
    if len(jobs) < 2 or getattr(_thread, "is_worker", False) or thread_count() == 1:
        return [function(job) for job in jobs]
    return list(_pool(thread_count(), os.getpid()).map(function, jobs))
