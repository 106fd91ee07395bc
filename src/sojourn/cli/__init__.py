"""The command. Each subcommand loads the library only when it runs, so that help comes at once."""

import gc
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from sojourn import __version__
from sojourn.cli.decode import decode
from sojourn.cli.examples import examples
from sojourn.cli.fit import fit
from sojourn.cli.forecast import forecast
from sojourn.cli.plan import plan
from sojourn.cli.sample import sample
from sojourn.cli.simulate import simulate
from sojourn.cli.streams import StandardOutput, note
from sojourn.cli.study import study
from sojourn.cli.track import track
from sojourn.errors import SojournError

app = App(
    name="sojourn",
    help="Hidden Markov models: plan, fit, check and forecast.",
    version=__version__,
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for command in fit, sample, decode, forecast, track, simulate, study, plan, examples:
    app.command(command)


def run(arguments: Sequence[str]) -> int:
    """The exit code: 2 for a user's error, which is one message on standard error."""
    try:
        app(list(arguments), print_error=False, exit_on_error=False)
    except (SojournError, CycloptsError) as error:
        note(f"Error: {error}")
        return 2
    except MemoryError:
        note("Error: there is not enough memory. Use fewer rows or states, or a coarser step.")
        return 2
    return 0


def main() -> NoReturn:
    # Our own threads use the cores; those of the linear algebra library would only spin against them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(500_000)  # imports make many objects and no garbage
    sys.stdout = StandardOutput(sys.stdout.fileno())
    try:
        code = run(sys.argv[1:])
    except KeyboardInterrupt as interrupt:
        note(" ".join(["Interrupted.", *getattr(interrupt, "__notes__", ())]))
        os._exit(130)  # without waiting for threads inside compiled code
    except BrokenPipeError:
        os._exit(141)
    try:
        sys.stderr.flush()
    except OSError:
        os._exit(code)  # Python's own exit would fail on the unwritten notes, and change the code
    gc.freeze()  # spares a last collection
    sys.exit(code)
