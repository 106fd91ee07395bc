"""The lines of a live feed, of which a quoted cell may span several."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any

from sojourn.errors import SojournError

GARBLED = "\ufffd"  # a cell that no column can read
_LONGEST_LINE = 1_000_000  # characters; this and the next bound the memory
_MOST_JOINED = 100  # lines of one row
_PATIENCE = 1.0  # seconds for the rest of a row, which a logger writes at once


class LineReader:
    """Can look ahead for a moment, so that a stray quote neither holds up its answer nor swallows later lines."""

    def __init__(self, stream: Any, encoding: str | None = None) -> None:
        """Bytes that cannot be read become `GARBLED`."""
        try:
            stream.reconfigure(encoding=encoding or "utf-8", errors="replace", newline="\n")
        except LookupError:
            raise SojournError(f"There is no encoding {encoding!r}. Give one such as latin-1.") from None
        self._stream = stream
        self._ahead: deque[str] = deque()  # "" is the end
        self._awaited: queue.SimpleQueue[str] | None = None

    def __iter__(self) -> Iterator[str]:
        while line := self._ahead.popleft() if self._ahead else self._next():
            yield line.lstrip("\ufeff")

    def joined(self, text: str, is_open: Callable[[str], bool], is_row: Callable[[str], bool]) -> str:
        """With the lines that close its quote, if they come at once and together make a row; else as it is."""
        whole, deadline = text, monotonic() + _PATIENCE
        for count in range(_MOST_JOINED):
            try:
                if count == len(self._ahead):
                    self._ahead.append(self._next(max(deadline - monotonic(), 0)))
            except queue.Empty:
                break
            if not (line := self._ahead[count]) or ('"' not in line and is_row(line)):
                break
            if not is_open(whole := whole + line):
                if not is_row(whole):
                    break
                for _ in range(count + 1):
                    self._ahead.popleft()
                return whole
        return text

    def _next(self, timeout: float | None = None) -> str:
        if self._awaited is None:
            if timeout is None:
                return self._read()
            # A thread, as on Windows a pipe cannot be asked whether it has a line.
            awaited = self._awaited = queue.SimpleQueue()
            threading.Thread(target=lambda: awaited.put(self._read()), daemon=True).start()
        line, self._awaited = self._awaited.get(timeout=timeout), None
        return line

    def _read(self) -> str:
        try:
            line = part = self._stream.readline(_LONGEST_LINE)
        except UnicodeError as error:  # UTF-16 without its first two bytes
            raise SojournError(f"The feed is not in the encoding that was given ({error}).") from None
        while len(part) == _LONGEST_LINE and not part.endswith("\n"):
            line, part = GARBLED, self._stream.readline(_LONGEST_LINE)
        return line
