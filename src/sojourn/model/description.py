"""A model as people write it in TOML: `Model`'s arguments, and perhaps a table of parameter values."""

import inspect
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sojourn.errors import SojournError, unknown
from sojourn.io.files import expanded
from sojourn.model import file
from sojourn.model.chains.chain import setting_names
from sojourn.model.parameterised import Parameterised, given
from sojourn.model.spec.arguments import make_spec, written_spec
from sojourn.model.spec.spec import Spec

_OF_MODEL = [name for name in inspect.getfullargspec(make_spec).args if name != "transitions"]


def read_toml(path: str | Path) -> dict[str, Any]:
    content = file.read_small_file(path)
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise SojournError(f"Cannot read {path} as TOML in UTF-8: {error}.") from error


def flat_settings(description: Mapping[str, Any]) -> dict[str, Any]:
    """One spelling for each setting: those of the transitions stand beside the others."""
    settings = {{"emission": "emissions"}.get(name, name): value for name, value in description.items()}
    chain = settings.pop("transitions", {})
    settings |= chain if isinstance(chain, Mapping) else {"formula": chain}
    for name in settings.keys() - {*_OF_MODEL, *setting_names(), "parameters"}:
        others = (other for other in setting_names() if other != "formula")
        raise unknown("model setting", name, [*_OF_MODEL, "transitions", *others, "parameters"])
    return settings


def described_spec(description: Mapping[str, Any]) -> Spec:
    settings = flat_settings(description)
    for name in {"states", "emissions"} - settings.keys():
        raise SojournError(f"The model needs the setting {name}.")
    chain = {name: settings[name] for name in setting_names() if name in settings}
    return written_spec(transitions=chain, **{name: settings[name] for name in _OF_MODEL if name in settings})


def description_of(spec: Spec) -> dict[str, Any]:
    """The flat settings of a model, without what it learned from its data."""
    said = {*_OF_MODEL, "transitions"} - ({"initial"} if spec.initial_unsaid else set())
    return flat_settings({name: value for name, value in spec.arguments().items() if name in said})


def described_model(description: Mapping[str, Any]) -> Parameterised:
    if not isinstance(description.get("parameters"), Mapping):
        raise SojournError(
            "The model has no values. Add a [parameters] table, or fit it and save the result."
        )
    return given(described_spec(description), dotted(description["parameters"]))


def dotted(table: Mapping[str, Any]) -> dict[str, Any]:
    """TOML reads an unquoted key such as y.mean as a table within a table."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{name}": item for name, item in dotted(value).items()}
        else:
            flat[key] = value
    return flat


def read_model(path: str | Path) -> Parameterised:
    """From a saved model, or from a TOML description with values."""
    return described_model(read_toml(path)) if expanded(path).suffix.lower() == ".toml" else file.load(path)
