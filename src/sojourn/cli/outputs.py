"""Results to standard output or a file; notes and progress to standard error."""

import json
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numba.core import event

from sojourn.cli.streams import note as note
from sojourn.diagnostics.checks import Check
from sojourn.io.files import write_atomically
from sojourn.io.writing import csv_text, time_text
from sojourn.printable import printable
from sojourn.progress import progress_bar


def _plain(value: Any) -> Any:
    """What JSON can hold; null stands for a number that is missing or infinite."""
    if isinstance(value, Check):
        return _plain({"passed": value.passed, "verdict": value.verdict, "table": value.table})
    if isinstance(value, pd.DataFrame):
        columns = [_listed(column) for _, column in value.items()]
        return [dict(zip(map(str, value), row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(value, pd.Series):
        return _listed(value)
    if isinstance(value, np.ndarray | np.generic | pd.Index):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) or pd.isna(value):
        return value if isinstance(value, float) and np.isfinite(value) else None
    return value if isinstance(value, str | int) else str(value)


def _listed(column: pd.Series) -> list[Any]:
    """`_plain` of each cell, without a call for each."""
    if column.dtype.kind in "fiu":
        return column.astype(object).where(np.isfinite(column), None).tolist()
    if column.dtype.kind == "M":
        return time_text(column).to_pylist()
    if isinstance(column.dtype, pd.CategoricalDtype):
        labels = [*_plain(column.cat.categories), None]
        return [labels[code] for code in column.cat.codes.tolist()]
    return _plain(column.tolist())


def json_text(content: Mapping[str, Any]) -> str:
    return json.dumps(_plain(content)) + "\n"


def print_json(result: object, attributes: str, **extra: Any) -> None:
    """One object of a result's attributes, whose names are set off by spaces."""
    sys.stdout.write(json_text({name: getattr(result, name) for name in attributes.split()} | extra))


def write_table(frame: pd.DataFrame, output: Path | None, as_json: bool) -> None:
    """As CSV, or as one JSON object with a list for each column."""
    write_text(json_text(dict(frame.items())) if as_json else csv_text(frame), output)


def write_text(content: str, output: Path | None) -> None:
    """Files and pipes get the data exactly, and a terminal gets control characters spelt out."""
    if output is None or str(output) == "-":
        sys.stdout.write(printable(content) if sys.stdout.isatty() else content)
    else:
        write_atomically(output, content)


class _CompileNotice(event.Listener):
    said = False

    def on_start(self, _: Any) -> None:
        if not _CompileNotice.said:
            _CompileNotice.said = True
            note("Compiling for this kind of model; later runs will start at once.")

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def working() -> Iterator[None]:
    """Says when kernels compile, shows warnings as notes, and on a terminal draws a bar once work takes long."""
    with event.install_listener("numba:compile", _CompileNotice()), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
        with progress_bar(after=0.5):  # the user has waited for the imports already
            yield
