"""A tracker's file: one line of JSON with all that it knows, and a line for each reading that has come since.

A reading's line ends only once the reading has been answered.
"""

import io
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, BinaryIO, NamedTuple

from filelock import FileLock, Timeout

from sojourn.errors import SojournError
from sojourn.inference.online.cells import Row
from sojourn.io.files import PathLike, expanded, write_atomically

FORMAT, VERSION = "sojourn tracker", 1
_OPENING = json.dumps({"format": FORMAT})[:-1].encode()
_LEAST_JOURNAL = 100_000  # bytes of readings before the file is written anew, which waits for the disk


class Saved(NamedTuple):
    content: dict[str, Any]
    readings: list[Row]
    unanswered: Row | None  # the last reading, if its answer may not have got out


def _text(content: Any) -> bytes:
    return json.dumps(content, separators=(",", ":")).encode()


@contextmanager
def _failing_to(verb: str, path: PathLike) -> Iterator[None]:
    try:
        yield
    except Timeout:
        raise SojournError(
            f"Another tracker is using {path}. Stop it, or give this one its own file."
        ) from None
    except OSError as error:
        raise SojournError(f"Cannot {verb} {path}: {error.strerror or error}.") from None


def _lock_file(path: PathLike) -> str:
    return f"{os.path.realpath(expanded(path))}.lock"


@contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """The system lifts the lock when a process ends, however it does."""
    lock = FileLock(target := _lock_file(path), blocking=False)
    with _failing_to("write", path):
        os.stat(os.path.dirname(target))  # the lock would make a misspelt folder
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _write(path: PathLike, content: dict[str, Any], unanswered: Row | None) -> int:
    """The size of the file."""
    text = _text(content)
    head = b'%s, "version": %d, "checksum": %d, "tracker": ' % (_OPENING, VERSION, zlib.crc32(text))
    write_atomically(path, head + text + b"}\n" + (b"" if unanswered is None else _text(unanswered)))
    return len(text)


def save(path: PathLike, content: dict[str, Any]) -> None:
    """Leaves no lock file where there was none, as then no tracker is at work."""
    with locked(path) if os.path.exists(_lock_file(path)) else nullcontext():
        _write(path, content, None)


def is_state_file(path: PathLike) -> bool:
    if not expanded(path).is_file():
        return False
    with _failing_to("read", path), expanded(path).open("rb") as file:
        return file.read(len(_OPENING)) == _OPENING


def read(path: PathLike) -> Saved:
    with _failing_to("read", path):
        first, *lines = expanded(path).read_bytes().split(b"\n")
    if not first.startswith(_OPENING):
        raise SojournError(
            f"{path} is not a tracker's state, or it is damaged. Name another file, or remove it."
        )
    try:
        document = json.loads(first)
        if document["version"] != VERSION:
            raise SojournError(
                f"{path} has format version {document['version']!r}, and this Sojourn reads up to {VERSION}. "
                "If it comes from a newer release, upgrade Sojourn."
            )
        if zlib.crc32(_text(document["tracker"])) != document["checksum"]:
            raise ValueError("its checksum is wrong")
        readings = [dict(json.loads(line)) for line in lines[:-1]]
    except SojournError:
        raise
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise SojournError(
            f"The tracker's state in {path} is damaged or was edited ({error}). Put back a copy; or remove it, "
            "and start from history= (--history)."
        ) from error
    try:
        return Saved(document["tracker"], readings, dict(json.loads(lines[-1])))
    except (IndexError, TypeError, ValueError):  # a line that was cut short had no answer
        return Saved(document["tracker"], readings, None)


class Journal:
    """Keeps a file current at the cost of an appended line, however many sequences it holds."""

    def __init__(self, path: PathLike) -> None:
        self._path, self._room = path, 0
        self._file: BinaryIO = io.BytesIO()

    def begin(self, content: dict[str, Any], unanswered: Row | None) -> None:
        """Write the file anew."""
        self.close()
        # In proportion to the first line, so that writing that adds a constant to each reading's cost.
        self._room = _LEAST_JOURNAL + _write(self._path, content, unanswered) // 4
        with _failing_to("write", self._path):
            self._file = expanded(self._path).open("ab", buffering=0)

    @property
    def is_full(self) -> bool:
        return self._room < 0

    def add(self, reading: Row) -> None:
        self._append(json.dumps(reading).encode())

    def mark_answered(self) -> None:
        self._append(b"\n")

    def _append(self, data: bytes) -> None:
        self._room -= len(data)
        with _failing_to("write", self._path):
            while data:  # a full disk first takes a part
                data = data[self._file.write(data) :]

    def close(self) -> None:
        self._file.close()
