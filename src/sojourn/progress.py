"""Long work says how far it is to whoever listens; by default nobody does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float], None]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def announce(task: str, share_done: float) -> None:
    """Heard only from the thread that is listening, so jobs within a larger task stay quiet."""
    if listener := _listener.get():
        listener(task, share_done)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
