"""Writing files without losing any."""

import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path

from sojourn.errors import SojournError

PathLike = str | os.PathLike[str]


def expanded(path: PathLike) -> Path:
    """With ~ as the home folder. Unlike `Path.expanduser`, it lets a name such as ~data.csv be."""
    if not isinstance(path, str | os.PathLike):
        raise SojournError(f"A path must be text or a Path, not {type(path).__name__}.")
    return Path(os.path.expanduser(path))


def write_atomically(path: PathLike, content: str | bytes) -> None:
    """Write a whole file or leave the old one as it was. Text is written as UTF-8."""
    data = content.encode() if isinstance(content, str) else content
    given = expanded(path)
    try:
        if given.exists() and not given.is_file():  # a pipe or a device cannot be replaced
            given.write_bytes(data)
        else:
            _replace(Path(os.path.realpath(given)), data)
    except OSError as error:
        raise SojournError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from None


def _replace(target: Path, data: bytes) -> None:
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def refuse_overwrite(
    outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None], dash: bool = False
) -> None:
    """Before long work, refuse outputs that are inputs, that are each other, or that cannot be written.

    dash: whether the caller can write an output called - to standard output.
    """
    taken = {_identity(path): "an input" for path in inputs if path is not None and path != "-"}
    for output in outputs:
        if output is None or (dash and str(output) == "-"):
            continue
        if str(output) == "-":
            raise SojournError(
                "Only the printed result can go to standard output. Give a name in place of -."
            )
        path = expanded(output)
        if path.is_dir():
            raise SojournError(f"{output} is a folder. Give the name of a file to write.")
        if path.exists() and not path.is_file():
            continue
        if (identity := _identity(path)) in taken:
            raise SojournError(
                f"{output} is also {taken[identity]}, and would be overwritten. Choose another name."
            )
        taken[identity] = "another output"
        folder = Path(os.path.realpath(path)).parent
        if not folder.is_dir():
            raise SojournError(f"Cannot write {output}: there is no folder {folder}. Create it first.")
        if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise SojournError(f"Cannot write {output}: it or its folder is read-only. Choose another place.")


def _identity(path: PathLike) -> object:
    """The same for all names of one file, links included."""
    real = Path(os.path.realpath(expanded(path)))
    return (real.stat().st_dev, real.stat().st_ino) if real.exists() else real
