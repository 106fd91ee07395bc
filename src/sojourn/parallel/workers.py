"""Where jobs run: on the user's executor, or on this machine's cores.

Threads start at once but share the interpreter, and on short series a fit spends much of its time there.
So work that is expected to take long gets a process for each other core, and the rest runs on threads.
"""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, Self

from sojourn.errors import SojournError, failure_text
from sojourn.kernels.threads import thread_count

Job = Any  # a tuple of the function's arguments
_WORTH_PROCESSES = 2.5  # seconds of expected work: twice what a process needs to load the library
_DASK = "distributed.client", "distributed.cfexecutor"  # by name, as Dask is an extra
_HANDED_OUT = 512  # jobs at a time, to an executor whose size is unknown


class Workers:
    """A context. Each free place for a job is an entry of a queue, which names the executor to submit to."""

    def __init__(self, function: Callable[..., Any], executor: Any) -> None:
        self._cluster = None
        if any(kind.__module__ in _DASK for kind in type(executor).__mro__):
            from sojourn.parallel.cluster import Cluster

            executor = self._cluster = Cluster(executor)
        if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
            raise SojournError(
                f"executor must be a concurrent.futures.Executor or a Dask client, not {executor!r}."
            )
        self._function, self._executor = function, executor
        self._threads = futures.ThreadPoolExecutor(thread_count(), "sojourn-job")
        self._pools: list[Any] = []  # of our own processes
        self._free: deque[Executor] = deque([self._threads] if executor is None else [executor] * _HANDED_OUT)
        self._retired: list[Executor] = []
        self._running: dict[Future[Any], tuple[Executor, Job | None]] = {}
        self._again: deque[Job] = deque()  # jobs that were lost

    @property
    def is_serial(self) -> bool:
        """Whether one job runs at a time, which then has all the cores."""
        return self._executor is None and not self._pools and len(self._free) + len(self._running) <= 1

    def expect(self, count: int, seconds: float, is_compiled: bool = False) -> None:
        """Share the cores if that repays. `count` independent pieces of work will hold the interpreter for `seconds`.

        Work that `is_compiled` spends most of its time outside the interpreter, so threads can share it. They
        start at once, so processes must then gain more.
        """
        if not self.is_serial:
            return
        cores = min(thread_count(), count)
        is_long = seconds > _WORTH_PROCESSES * (2 if is_compiled else 1)
        if not (cores > 1 and is_long and self._start(cores - 1)) and is_compiled:
            self._free += [self._threads] * (thread_count() - 1)

    def _start(self, count: int) -> Executor | None:
        """A pool of processes, unless the system allows none."""
        if not multiprocessing.current_process().daemon:
            with suppress(OSError, NotImplementedError):
                self._pools.append(pool := process_pool(count))
                # A process's place is free once it has imported the function, so that no job waits for its start.
                self._running |= {
                    pool.submit(partial(id, self._function)): (pool, None) for _ in range(count)
                }
                return pool
        return None

    def run(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Any]]:
        """Each job with its result, as they finish."""
        waiting = iter(jobs)
        while self._hand_out(waiting):
            for future, error in self._ended().items():
                place, job = self._running.pop(future)
                if error is not None:
                    self._lose(place, job, error)
                    continue
                self._release(place)
                if job:
                    yield job, future.result()

    def _hand_out(self, waiting: Iterator[Job]) -> bool:
        """Fill the free places, and say whether any job is left."""
        while self._free and (job := self._again.popleft() if self._again else next(waiting, None)):
            place = self._free.popleft()
            try:
                future = place.submit(self._function, *job)
            except BrokenExecutor as error:  # a process died between jobs, which counts as during this one
                future = Future()
                future.set_exception(error)
            self._running[future] = place, job
        return not self._free or any(job for _, job in self._running.values())

    def _ended(self) -> dict[Future[Any], BaseException | None]:
        """Each job that has ended, with its error."""
        # A timeout lets Ctrl-C through on every system.
        futures.wait(self._running, 0.2, futures.FIRST_COMPLETED)
        dropped = BrokenExecutor("The executor dropped its jobs.")
        ended = {job: dropped if job.cancelled() else job.exception() for job in self._running if job.done()}
        if self._cluster:
            sent = [future for future, (place, _) in self._running.items() if place is self._cluster]
            ended |= self._cluster.failures(sent)
        return ended

    def _lose(self, place: Executor, job: Job | None, error: BaseException) -> None:
        if place not in self._pools:
            raise error
        # Perhaps the process ran out of memory. The thread takes over, and raises the error if the job is at fault.
        self._retire(place)
        self._again += [job] if job else []

    def _release(self, place: Executor) -> None:
        if place not in self._retired:
            self._free.append(place)

    def _retire(self, place: Executor) -> None:
        self._retired.append(place)
        self._free = deque(other for other in self._free if other is not place)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        for future, (place, _job) in self._running.items():
            if place not in self._pools:
                future.cancel()
        self._threads.shutdown(wait=False)
        for pool in self._pools:
            pool.shutdown(kill_workers=True)
        # Until this thread of a pool's ends, an exit after Ctrl-C would leak its semaphores, with a warning.
        for thread in threading.enumerate() if self._pools else ():
            if thread.name == "QueueFeederThread":
                thread.join(0.3)
        if isinstance(error, BrokenExecutor | futures.CancelledError):
            raise SojournError(str(error) or "The executor dropped its jobs.") from error


class IsolatingWorkers(Workers):
    """Workers that outlast a job which kills its process.

    A broken pool does not tell which job broke it. So from then on each core has a pool of one process, and no job
    runs in the caller's.
    """

    def __init__(
        self, function: Callable[..., Any], executor: Any, redo: Callable[[Job, str], Iterable[Job]]
    ) -> None:
        """`redo` is told of a job that failed and why, and gives those to run in its place."""
        super().__init__(function, executor)
        self._redo = redo
        self._single: list[Executor] = []
        self.breakage: str | None = None  # why the user's executor was given up

    def _lose(self, place: Executor, job: Job | None, error: BaseException) -> None:
        from loky.process_executor import TerminatedWorkerError

        is_users, has_died = place is self._executor, bool(job) and isinstance(error, TerminatedWorkerError)
        if is_users and not isinstance(error, BrokenExecutor):
            self._again += self._redo(job, failure_text(error))
            self._release(place)
        elif place in self._single and has_died:
            self._again += self._redo(job, "Its process died. It may have run out of memory.")
            self._add_single()
        elif is_users or has_died:
            self.breakage = self.breakage or (str(error) if is_users else None)
            self._again.append(job)
            self._isolate(place)
        else:
            super()._lose(place, job, error)
            if place in self._single:  # it could not start, or could not be sent the job
                self._add_thread()

    def _isolate(self, broken: Executor) -> None:
        if self._single or broken in self._retired:
            return
        self._retire(broken)
        self._retire(self._threads)
        for _ in range(thread_count()):
            self._add_single()

    def _add_single(self) -> None:
        if pool := self._start(1):
            self._single.append(pool)
        else:
            self._add_thread()

    def _add_thread(self) -> None:
        if self._threads in self._retired:
            self._retired.remove(self._threads)
            self._release(self._threads)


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
