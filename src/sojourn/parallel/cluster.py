"""Jobs on a Dask cluster, whose workers may run another release and whose scheduler may die."""

import importlib
import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any

import cloudpickle
import distributed

from sojourn.errors import SojournError

_CUT_OFF = "The connection to the Dask scheduler was lost."
_KILLED = "One Dask worker after another died on the same job. Give them more memory."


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

        if self._is_cut_off:
            raise BrokenExecutor(_CUT_OFF)
        return self._jobs.submit(run, self._release, cloudpickle.dumps((function, arguments)))

    @property
    def _is_cut_off(self) -> bool:
        connection = self._client.scheduler_comm
        return connection is None or connection.closed()

    def failures(self, jobs: Sequence[Future[Any]]) -> dict[Future[Any], Exception]:
        """The jobs that the cluster has failed. Without its scheduler, one may stay pending for ever."""
        errors = {job: job.exception() for job in jobs if job.done() and not job.cancelled()}
        if self._is_cut_off:
            return {job: BrokenExecutor(_CUT_OFF) for job in jobs if errors.get(job, True)}
        killed = (job for job, error in errors.items() if isinstance(error, distributed.KilledWorker))
        return {job: SojournError(_KILLED) for job in killed}
