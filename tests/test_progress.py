"""Where the progress bar shows, and where it does not."""

import io
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import sojourn as sj
from sojourn import progress
from tests.fleets import MODEL, sensors


class Stream(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty, self.has_task = lambda: is_terminal, threading.Event()

    def write(self, text):
        if "Working" in text:
            self.has_task.set()
        return super().write(text)


@pytest.fixture
def stderr(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("FORCE_COLOR", "1")  # with which rich would draw on a pipe too
    monkeypatch.delenv("SOJOURN_PROGRESS", raising=False)
    return lambda is_terminal: monkeypatch.setattr(sys, "stderr", Stream(is_terminal)) or sys.stderr


def is_heard():
    with progress.progress_bar(after=0):
        return progress._listener.get(None) is not None


def test_a_terminal_gets_a_bar_for_long_work_only(stderr):
    stream = stderr(True)
    with progress.progress_bar(after=1000):
        progress.announce("Working", 0.5)
    assert stream.getvalue() == ""
    with progress.progress_bar(after=0):
        progress.announce("Working [on] \x1b]0;", 0.5)
        assert stream.has_task.wait(60)
    assert r"Working [on] \x1b]0;" in stream.getvalue() and sys.stderr is stream


def test_a_pipe_another_thread_an_inner_job_and_the_switch_get_none(stderr, monkeypatch):
    stderr(False)
    assert not is_heard()
    stderr(True)
    assert is_heard()
    with ThreadPoolExecutor(1) as pool:
        assert not pool.submit(is_heard).result()
    with progress.listening(None):
        assert not is_heard()
    monkeypatch.setenv("SOJOURN_PROGRESS", "0")
    assert not is_heard()


def test_a_notebook_gets_escaped_html_which_is_cleared_after_an_error(monkeypatch):
    shown, updated = [], threading.Event()
    handle = SimpleNamespace(update=lambda content, raw: (shown.append(content), updated.set()))
    monkeypatch.delenv("SOJOURN_PROGRESS", raising=False)
    monkeypatch.setitem(sys.modules, "ipykernel", SimpleNamespace())
    monkeypatch.setitem(
        sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=1))
    )
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=lambda *_, **__: handle))
    with pytest.raises(ZeroDivisionError), progress.progress_bar(after=0):
        progress.announce("<b>", 0.5)
        updated.wait(60)
        raise ZeroDivisionError
    assert shown[0]["text/html"].startswith('&lt;b&gt; <progress value="0.500">') and shown[-1] == {
        "text/plain": ""
    }


@pytest.mark.parametrize(
    ("call", "task"),
    [
        (lambda rows: MODEL.fit(rows), "Fitting 2 states"),
        (lambda rows: MODEL.select(rows, [2]), "Fitting 2 states"),
        (lambda rows: sj.compare([MODEL], rows), "Fitting 2 states"),
        (lambda rows: MODEL.sample(rows, draws=300, burn_in=100), "Sampling"),
        (lambda rows: MODEL.fit_each(rows, "sensor"), "Fitting 1 group"),
        (lambda rows: sj.Study(MODEL.fit(rows), 50, 1, sj.MaximumLikelihood(1)).run(), "Running the study"),
    ],
)
def test_long_calls_tell_the_bar(stderr, monkeypatch, call, task):
    heard = []
    stderr(True)
    monkeypatch.setattr(progress._Bar, "_hear", lambda _, task, share: heard.append(task))
    call(sensors("a"))
    assert task in heard
