"""Jobs on a Dask cluster, whose workers may run another release and whose scheduler may die."""

import importlib
import pickle
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any

import cloudpickle
import distributed


class Cluster(Executor):
    """Of a client, or of the executor that one has made."""

    def __init__(self, given: Any) -> None:
        self._jobs = given.get_executor(pure=False) if isinstance(given, distributed.Client) else given
        self._client = self._jobs._client
        self._release = importlib.import_module("sojourn").__version__

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Future[Any]:  # type: ignore[override]
        # A nested function travels as code, so it runs in any release, and on a worker that joins later. The job
        # stays packed until then, as another release might fail to unpack it.
        def run(release: str, job: bytes) -> Any:
            try:
                found = importlib.import_module("sojourn").__version__
            except ImportError:
                found = "none"
            if found != release:
                raise BrokenExecutor(
                    f"The Dask worker {distributed.get_worker().address} has another release of Sojourn ({found}), "
                    f"whose numbers may differ. Install {release} on every worker."
                )
            function, arguments = pickle.loads(job)
            return function(*arguments)

        self.check()
        return self._jobs.submit(run, self._release, cloudpickle.dumps((function, arguments)))

    def check(self, done: Iterable[Future[Any]] = ()) -> None:
        """Raise if the cluster has failed. Without its scheduler, a job may stay pending for ever."""
        connection = self._client.scheduler_comm
        if connection is None or connection.closed():
            raise BrokenExecutor("The connection to the Dask scheduler was lost.")
        if any(not job.cancelled() and isinstance(job.exception(), distributed.KilledWorker) for job in done):
            raise BrokenExecutor("One Dask worker after another died on the same job. Give them more memory.")
