"""The model file: versioned JSON, with no code in it."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.io.files import expanded, write_atomically
from sojourn.model.parameterised import Parameterised
from sojourn.model.parameters.values import as_numbers
from sojourn.model.spec.arguments import make_spec
from sojourn.model.spec.groups import known_labels
from sojourn.model.spec.layout import Layout
from sojourn.model.spec.migration import arguments_from_format_1

FORMAT, VERSION = "sojourn model", 2
FLEET_FORMAT = "sojourn fleet"
_DEFINING = "model", "coefficients", "effects"  # the parts of a document from which all else follows
MAX_BYTES = 50_000_000  # so that a data file, given by mistake, is refused at once


def json_ready(values: Any) -> Any:
    """Nested lists, with the texts "inf", "-inf" and "nan" for what JSON has no number for."""
    values = np.asarray(values, float)
    return np.where(np.isfinite(values), values.astype(object), values.astype(str)).tolist()


def to_document(model: Parameterised) -> dict[str, Any]:
    """`parameters` is for people to read; `coefficients` holds the same values exactly, on the link scale."""
    document = {"format": FORMAT, "version": VERSION, "model": model.spec.arguments()}
    tables = {"parameters": model.parameters, "coefficients": model.tensors, "effects": model.effects}
    for name, table in tables.items():
        if table:
            document[name] = {key: json_ready(values) for key, values in table.items()}
    return document | ({"doubts": list(model.doubts)} if model.doubts else {})


def is_same_model(document: dict[str, Any], model: Parameterised) -> bool:
    own = to_document(model)
    return all(json.dumps(own.get(part)) == json.dumps(document.get(part)) for part in _DEFINING)


def check_version(document: dict[str, Any], newest: int) -> int:
    if (version := document.get("version")) not in range(1, newest + 1):
        raise SojournError(
            f"It has format version {version!r}, and this Sojourn reads up to {newest}. If it comes from a "
            "newer release, upgrade Sojourn."
        )
    return document["version"]


@contextmanager
def refusing_damage() -> Iterator[None]:
    try:
        yield
    except SojournError:
        raise
    except (AttributeError, IndexError, KeyError, TypeError, ValueError, OverflowError) as error:
        raise SojournError(f"It is damaged ({type(error).__name__}: {error}).") from error


def from_document(document: Any) -> Parameterised:
    kind = document.get("format") if isinstance(document, dict) else None
    if kind == FLEET_FORMAT:
        raise SojournError(
            "It holds a model for each of many groups, and one model is needed here. Save one with "
            "sojourn.load(path)[label].save(...)."
        )
    if kind != FORMAT:
        raise SojournError("It is not a Sojourn model file.")
    version = check_version(document, VERSION)
    with refusing_damage():
        arguments = arguments_from_format_1(document["model"]) if version == 1 else document["model"]
        layout = Layout(make_spec(**arguments))
        tensors = {key: as_numbers(key, document["coefficients"][key]) for key in layout.shapes}
        if any(t.shape != layout.shapes[key] or np.isnan(t).any() for key, t in tensors.items()):
            raise SojournError("Its coefficients do not fit its model, so it is damaged.")
        doubts = tuple(map(str, document.get("doubts", ())))
        model = Parameterised(layout, tensors, _effects(layout, document.get("effects", {})), doubts)
        with np.errstate(all="ignore"):
            _check_agreement(model, document["parameters"])
    return model


def _effects(layout: Layout, written: dict[str, Any]) -> dict[str, Array]:
    effects = {column: as_numbers(column, values) for column, values in written.items()}
    for column, values in effects.items():
        shape = (len(known_labels(layout.spec, column)), layout.random.groupings[column].size)
        if values.shape != shape or not np.isfinite(values).all():
            raise SojournError(f"Its random effects of {column!r} do not fit its model, so it is damaged.")
    return effects


def _check_agreement(model: Parameterised, readable: dict[str, Any]) -> None:
    for key, values in model.parameters.items():
        written = as_numbers(key, readable[key])
        if written.shape != values.shape or not np.allclose(written, values, 1e-9, 1e-300, equal_nan=True):
            raise SojournError(
                f"Its parameter {key!r} was edited or damaged. To set other values, use model.given({{...}}), "
                "or a TOML file with a [parameters] table."
            )


def save(model: Parameterised, path: str | Path, reading: dict[str, Any] | None = None) -> None:
    """`reading` holds the command's flags that picked the data."""
    document = to_document(model) | ({"reading": reading} if reading else {})
    write_atomically(path, json.dumps(document, indent=1, allow_nan=False) + "\n")


def read_bytes(path: str | Path, most: int = -1) -> bytes:
    try:
        with expanded(path).open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise SojournError(f"Cannot read {path}: {error.strerror}.") from error


def read_small_file(path: str | Path) -> bytes:
    """The bytes of a model or study description."""
    content = read_bytes(path, MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise SojournError(f"{path} is larger than {MAX_BYTES // 10**6} MB, the limit for a model file.")
    return content


def load(path: str | Path) -> Parameterised:
    return parsed(read_small_file(path), path, from_document)


def parsed(content: bytes, path: str | Path, build: Callable[[Any], Any]) -> Any:
    """What `build` makes of a file's JSON."""
    try:
        return build(json.loads(content))
    except SojournError as error:
        raise SojournError(f"Cannot load {path}. {error}") from error
    except (ValueError, RecursionError) as error:
        raise SojournError(f"Cannot load {path}. It is damaged, cut short or not JSON ({error}).") from error
