"""Where jobs run: on the user's executor, or on this machine's cores.

Threads start at once but share the interpreter, and on short series a replication spends much of its time there.
So work that is expected to take long gets a process for each other core, and the rest runs on threads.
"""

import itertools
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent import futures
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Self

from sojourn.errors import SojournError
from sojourn.kernels.threads import thread_count
from sojourn.study.records import Records
from sojourn.study.running.replication import replicate
from sojourn.study.scenario import Scenario

Job = tuple[Scenario, list[int]]
_WORTH_PROCESSES = 5.0  # seconds of expected work; a process needs a few to import the library
_DASK = "distributed.client", "distributed.cfexecutor"  # by name, as Dask is an extra
_HANDED_OUT = 512  # jobs at a time, to an executor whose size is unknown


class Workers:
    """A context. Each free place for a job is an entry of a queue, which names the executor to submit to."""

    def __init__(self, executor: Any) -> None:
        self._cluster = None
        if any(kind.__module__ in _DASK for kind in type(executor).__mro__):
            from sojourn.study.running.cluster import Cluster

            executor = self._cluster = Cluster(executor)
        if executor is not None and not hasattr(executor, "submit"):
            raise SojournError(
                f"executor must be a concurrent.futures.Executor or a Dask client, not {executor!r}."
            )
        self._executor = executor
        self._threads = futures.ThreadPoolExecutor(thread_count(), "sojourn-study")
        self._processes: Any = None
        self._free: deque[Executor] = deque()
        self._running: dict[Future[Any], tuple[Executor, Job | None]] = {}
        self._waiting: Iterator[Job] = iter(())

    def prepare(self, expected: Mapping[Scenario, int]) -> None:
        """Decide where all jobs will run, from the number of replications expected of each scenario."""
        if self._executor is not None:
            self._free += [self._executor] * _HANDED_OUT
            return
        cores = min(thread_count(), sum(expected.values()))
        estimator = next(iter(expected)).conditions.estimator
        seconds = sum(estimator.serial_seconds(s.entries.layout, s.size) * n for s, n in expected.items())
        if cores > 1 and seconds > _WORTH_PROCESSES and not multiprocessing.current_process().daemon:
            with suppress(OSError, NotImplementedError):  # some systems allow no processes
                self._processes = pool = process_pool(cores - 1)
                # A process's place is free once it has done an empty job, so that no real one waits for its start.
                self._running = {pool.submit(int): (pool, None) for _ in range(cores - 1)}
        is_compiled = all(estimator.is_compiled(scenario.spec) for scenario in expected)
        self._free += [self._threads] * (thread_count() if is_compiled and not self._running else 1)

    def run(self, jobs: Iterable[Job]) -> Iterator[tuple[Scenario, Records]]:
        """The results, as the jobs finish."""
        self._waiting = iter(jobs)
        while self._hand_out():
            # A timeout lets Ctrl-C through on every system.
            done = futures.wait(self._running, 0.2, futures.FIRST_COMPLETED).done
            if self._cluster:
                self._cluster.check(done)
            yield from filter(None, map(self._collect, done))

    def _hand_out(self) -> bool:
        """Fill the free places, and say whether any job is left."""
        while self._free and (job := next(self._waiting, None)):
            place = self._free.popleft()
            try:
                future = place.submit(replicate, *job)
            except BrokenExecutor as error:  # a process died between jobs, which counts as during this one
                future = Future()
                future.set_exception(error)
            self._running[future] = place, job
        return not self._free or any(job for _, job in self._running.values())

    def _collect(self, future: Future[Any]) -> tuple[Scenario, Records] | None:
        place, job = self._running.pop(future)
        if place is self._processes and future.exception():
            # Perhaps it ran out of memory. The thread takes over, and raises the error if the job is at fault.
            self._waiting = itertools.chain([job] if job else [], self._waiting)
            self._free = deque(other for other in self._free if other is not place)
            return None
        records = future.result()
        self._free.append(place)
        return (job[0], records) if job else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        for future, (place, _job) in self._running.items():
            if place is not self._processes:
                future.cancel()
        self._threads.shutdown(wait=False)
        if self._processes:
            self._processes.shutdown(kill_workers=True)
            # Until this thread of the pool's ends, an exit after Ctrl-C would leak its semaphores, with a warning.
            for thread in threading.enumerate():
                if thread.name == "QueueFeederThread":
                    thread.join(0.3)
        if isinstance(error, BrokenExecutor | futures.CancelledError):
            raise SojournError(str(error) or "The executor dropped its jobs.") from error


def process_pool(count: int) -> Any:
    """Unlike the standard pool, loky's needs no guard in the user's script, and can send a family defined there."""
    import loky

    reader, writer = multiprocessing.Pipe(duplex=False)
    pool = loky.ProcessPoolExecutor(count, initializer=_serve, initargs=(reader,))
    pool.parent_end = writer  # every system closes it when this process ends, however that happens
    return pool


def _serve(parent: Connection) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        with suppress(EOFError, OSError):
            parent.recv_bytes()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
