"""sojourn study."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sojourn.errors import SojournError


def study(
    description: Path,
    /,
    *,
    output: Path | None = None,
    scheduler: str | None = None,
    json: bool = False,
) -> None:
    """Run a simulation study: how well are known models recovered from data of each size?

    Parameters
    ----------
    description
        A TOML file that describes the study.
    output
        A directory for summary.csv, by_parameter.csv and report.html. It keeps finished work, so a study that was
        stopped or extended goes on from there.
    scheduler
        The address of a Dask scheduler to run on, such as tcp://127.0.0.1:8786.
    json
        Print one JSON object instead of tables.
    """
    from sojourn.api.study import Study
    from sojourn.cli import outputs
    from sojourn.data.files import refuse_overwrite
    from sojourn.study.description import read_study
    from sojourn.study.store import RESULT_FILES

    with outputs.working():
        arguments, files = read_study(description)
        if output and output.is_dir():
            refuse_overwrite([output / name for name in RESULT_FILES], files)
        design = Study(**arguments)
        with cluster(scheduler) as client:
            try:
                result = design.run(output, client)
            except KeyboardInterrupt:
                if output:
                    outputs.note(f"Finished work is kept in {output}. Run the same command to go on.")
                raise
        if output:
            result.write(output)
            outputs.note(f"Wrote {', '.join(RESULT_FILES)} in {output}.")
    if json:
        print(
            outputs.json_text({name: getattr(result, name) for name in ("summary", "by_parameter", "notes")}),
            end="",
        )
    else:
        print(repr(result))


@contextmanager
def cluster(address: str | None) -> Iterator[Any]:
    """A Dask client, or None without an address."""
    if address is None:
        yield None
        return
    from sojourn.cli.outputs import note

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
    with client:
        if not client.nthreads():
            note(f"The scheduler has no workers yet. Start some with `dask worker {address}`.")
        yield client
