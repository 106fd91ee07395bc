"""The connection to a Dask scheduler."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from sojourn.cli.outputs import note
from sojourn.errors import SojournError


@contextmanager
def cluster(address: str | None) -> Iterator[Any]:
    """A Dask client, or None without an address."""
    if address is None:
        yield None
        return

    try:
        from distributed import Client
    except ImportError as error:
        raise SojournError('--scheduler needs Dask: pip install "sojourn[dask]".') from error
    try:
        client = Client(address, timeout=5, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SojournError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Start one with `dask scheduler`."
        ) from error
    with ExitStack() as stack:
        # Dask logs a traceback for each call to a scheduler that has died, which our error says in a line.
        logging.disable(logging.ERROR)
        stack.callback(logging.disable, logging.NOTSET)
        stack.enter_context(client)
        if not client.nthreads():
            note(f"The scheduler has no workers yet. Start some with `dask worker {address}`.")
        yield client
