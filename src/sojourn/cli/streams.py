"""Standard output and standard error, either of which may lie on a full disk."""

import io
import sys
from contextlib import suppress

from sojourn.errors import SojournError
from sojourn.printable import printable


def note(message: object) -> None:
    """A note that cannot be written does not stop the work."""
    with suppress(OSError):
        print(printable(str(message)), file=sys.stderr, flush=True)


class StandardOutput(io.TextIOWrapper):
    """Writes each text whole and at once, or raises. It is UTF-8 as files are, whatever the locale."""

    def __init__(self, descriptor: int) -> None:
        # Only a buffered file goes on after a short write, and under `python -u` Python's own is not one.
        super().__init__(open(descriptor, "wb", closefd=False), encoding="utf-8")  # noqa: SIM115

    def write(self, text: str) -> int:
        try:
            count = super().write(text)
            self.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            with suppress(OSError):
                self.close()  # or Python would try the rest again as it exits
            raise SojournError(
                f"Cannot write to standard output: {error.strerror}. What it holds is incomplete."
            ) from None
        return count
