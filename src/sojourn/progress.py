"""Long work says how far it is to whoever listens. On a terminal and in a notebook, a bar does."""

import html
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from datetime import timedelta
from time import monotonic

from sojourn.printable import printable

Listener = Callable[[str, float], None]
Drawing = Callable[[float], AbstractContextManager[Listener]]  # of the time at which the work began
_listener: ContextVar[Listener | None] = ContextVar("listener")  # unset outside any task
_LONG = 2.0  # seconds; for shorter work a bar would only flicker
_REDRAWN = 0.2  # seconds, as drawing takes the interpreter from the work


def announce(task: str, share_done: float) -> None:
    """Heard only from the thread that is listening, so jobs within a larger task stay quiet."""
    if listener := _listener.get(None):
        listener(task, share_done)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def progress_bar(after: float = _LONG) -> AbstractContextManager[None]:
    """Shows what is announced inside, once that has taken `after` seconds. Within a larger task it does nothing."""
    drawing = _drawing() if _listener.get(False) is False else None
    return nullcontext() if drawing is None else _Bar(drawing, after).shown()


def _drawing() -> Drawing | None:
    """None for a pipe or a log, and beside the main thread or process, whose bars would overwrite each other."""
    if (
        os.environ.get("SOJOURN_PROGRESS", "").lower() in ("0", "false", "no", "off")
        or threading.current_thread() is not threading.main_thread()
        or multiprocessing.current_process().name != "MainProcess"
    ):
        return None
    if "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
        return _in_notebook
    try:
        return _on_terminal if sys.stderr.isatty() else None
    except (AttributeError, ValueError):  # there is no such stream, or it is closed
        return None


class _Bar:
    """Drawn by a thread of its own, so that it appears and its clock runs while the work says nothing."""

    def __init__(self, drawing: Drawing, after: float) -> None:
        self._drawing, self._after, self._begun = drawing, after, monotonic()
        self._latest, self._ended = ("", 0.0), threading.Event()
        self._thread = threading.Thread(target=self._draw, name="sojourn-progress", daemon=True)

    @contextmanager
    def shown(self) -> Iterator[None]:
        try:
            with listening(self._hear):
                yield
        finally:
            self._ended.set()
            if self._thread.is_alive():
                self._thread.join()

    def _hear(self, task: str, share_done: float) -> None:
        self._latest = task, share_done
        if self._thread.ident is None:
            self._thread.start()

    def _draw(self) -> None:
        if self._ended.wait(self._begun + self._after - monotonic()):
            return
        with self._drawing(self._begun) as show:
            while not self._ended.is_set():
                task, share_done = self._latest
                show(printable(task), min(share_done, 0.99))  # at 1, rich would stop its clock
                self._ended.wait(_REDRAWN)


@contextmanager
def _on_terminal(begun: float) -> Iterator[Listener]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False
    ) as bar:
        line = bar.add_task("", total=1, visible=False)
        bar.tasks[0].start_time = begun
        yield lambda task, share: bar.update(
            line, description=task, completed=share, visible=True, refresh=True
        )


@contextmanager
def _in_notebook(begun: float) -> Iterator[Listener]:
    """Plain HTML, as rich's bar would need ipywidgets."""
    from IPython.display import display

    def show(task: str, share: float) -> None:
        elapsed = timedelta(seconds=int(monotonic() - begun))
        bar = f'{html.escape(task)} <progress value="{share:.3f}"></progress> {elapsed}'
        output.update({"text/html": bar, "text/plain": f"{task} {share:.0%} {elapsed}"}, raw=True)

    output = display({"text/plain": ""}, raw=True, display_id=True)
    try:
        yield show
    finally:
        output.update({"text/plain": ""}, raw=True)
