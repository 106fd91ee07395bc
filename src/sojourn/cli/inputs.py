"""From flags and files to models and data."""

import re
import shlex
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sojourn.cli.flags import ModelFlags, ReadingFlags
from sojourn.cli.outputs import note
from sojourn.errors import SojournError
from sojourn.families.base import FAMILIES
from sojourn.formulas.response import Response
from sojourn.formulas.syntax import quote
from sojourn.io.reading import ANY_TIMES, read_table
from sojourn.model.description import described_spec, description_of, flat_settings, read_toml
from sojourn.model.file import parsed, read_bytes
from sojourn.model.fleet import with_sequence
from sojourn.model.likelihood.problem import steps_of
from sojourn.model.spec.arguments import MAX_STATES
from sojourn.model.spec.derived import totals
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.gridding.order import refuse_newest_first
from sojourn.timegrid.rows import NOTES
from sojourn.timegrid.tables.columns import is_mostly_text, numbers_in
from sojourn.timegrid.tables.groups import grouped

_LASTING = "where", "melt", "missing", "labels"


def read_for(
    spec: Spec, path: str, reading: ReadingFlags, optional: tuple[str, ...] = (), by: tuple[str, ...] = ()
) -> pd.DataFrame:
    """The columns that a model needs. What was skipped is printed, for a command that has no summary."""
    data = _read(spec, path, reading, optional, by=by)
    if NOTES in data.attrs:
        note(data.attrs[NOTES])
    return data


def _read(
    spec: Spec,
    path: str,
    reading: ReadingFlags,
    optional: tuple[str, ...] = (),
    bare: Collection[str] = (),
    by: tuple[str, ...] = (),
) -> pd.DataFrame:
    """`bare` are the responses whose family is yet to be chosen. With `by`, a faulty cell is left to its group."""
    request = with_sequence(spec, by).request
    optional = (*optional, *totals(spec), *filter(None, [spec.known_states, spec.time_of_day]))
    times = [name for name in (request.time, request.time_of_day) if name]
    columns = [*request.columns, *request.sequence, *times]
    labels = [*request.sequence, *(name for name, kind in request.columns.items() if kind == "label")]
    options = {name: value for name, value in asdict(reading).items() if value is not None}
    required = [name for name in dict.fromkeys(columns) if name not in optional]
    labels += options.pop("labels", [])
    options |= {"where": pairs("where", reading.where), "melt": pairs("melt", reading.melt, ",")}
    numbers = [name for name, kind in request.columns.items() if kind not in ("label", "either")]
    options["codes"] = [name for name in (*numbers, *times) if name not in bare]
    if request.real_values:
        options["missing"] = [*options.get("missing", ()), "NA"]
    unordered = request.time is None and spec.responses[0] in required
    wanted = [*optional, *[ANY_TIMES] * unordered]
    data = read_table(path, required, time=times, labels=labels, optional=wanted, strict=not by, **options)
    if not unordered:
        return data
    refuse_newest_first(data, request)
    return data[[name for name in data if name in (*required, *optional)]]


def pairs(flag: str, texts: list[str] | None, mark: str | None = None) -> dict[str, list[str]]:
    """From NAME=VALUE, where a name may come again, and `mark` sets off several values."""
    found: dict[str, list[str]] = {}
    for name, equals, value in (text.partition("=") for text in texts or () if text):
        if not equals:
            raise SojournError(f"--{flag} takes a name, = and a value, not {name!r}.")
        found.setdefault(name.strip(), []).extend(map(str.strip, value.split(mark) if mark else [value]))
    return found


def read_covariates(
    spec: Spec, path: Path | None, reading: ReadingFlags, by: tuple[str, ...] = ()
) -> pd.DataFrame | None:
    """The covariates of steps whose responses are yet to come."""
    if path is None:
        return None
    others = (*spec.responses, *spec.sequence, *by, *filter(None, [spec.time]))
    return read_for(spec, str(path), reading, others, by)


def specs_and_data(
    flags: ModelFlags, path: str, reading: ReadingFlags, start: Spec | None = None, by: tuple[str, ...] = ()
) -> tuple[list[Spec], pd.DataFrame]:
    """A spec for each number of states, with a family chosen for each bare column.

    `start` gives the states and, unless emissions are named, all else that the flags leave out.
    """
    settings = _settings(flags)
    if start is not None:
        saved = description_of(start)
        settings = ({"states": saved["states"]} if "emissions" in settings else saved) | settings
    emissions = settings.get("emissions") or []
    emissions = emissions if isinstance(emissions, list) else [emissions]
    emissions = [_without_prefix(text) if isinstance(text, str) else text for text in emissions]
    if not emissions:
        raise SojournError("Name the column to model with --emission, or give a file with --model.")
    bare = {k: _response(text) for k, text in enumerate(emissions) if _is_bare(text)}

    def specs(families: dict[int, str]) -> list[Spec]:
        chosen = [
            {"family": families[k], "response": bare[k].text} if k in bare else e
            for k, e in enumerate(emissions)
        ]
        counts = _state_choices(settings.get("states", "1-5"))
        return [described_spec(settings | {"emissions": chosen, "states": states}) for states in counts]

    first = specs(dict.fromkeys(bare, "Normal"))[0]
    data = _read(first, path, reading, bare=[response.column for response in bare.values()], by=by)
    is_differenced = any(response.level for response in bare.values())
    columns = _differences(first, data, by) if is_differenced else data
    values = {k: pd.Series((columns if r.level else data)[r.column]) for k, r in bare.items()}
    return specs({k: _family_for(response, values[k]) for k, response in bare.items()}), data


def _differences(spec: Spec, data: pd.DataFrame, by: tuple[str, ...]) -> dict[str, Any]:
    """The columns as the model has them; with `by`, those of the first group that can be put on a grid."""
    for _, rows in grouped(data, by) if by else ():
        with suppress(SojournError):
            return steps_of(spec, rows).columns
    return steps_of(with_sequence(spec, by), data).columns


def lasting(reading: ReadingFlags) -> dict[str, Any]:
    """The flags that say what the data are, and not how one file spells them. A saved model keeps them."""
    return {name: values for name in _LASTING if (values := getattr(reading, name))}


def read_as_before(reading: ReadingFlags, start: Path) -> ReadingFlags:
    """With the lasting flags of a saved model, where none is given."""
    saved = {} if start.suffix.lower() == ".toml" else parsed(read_bytes(start), start, _reading_of)
    saved = {
        name: list(map(str, saved[name])) for name in _LASTING if name in saved and not getattr(reading, name)
    }
    if saved:
        flags = " ".join(f"--{name} {shlex.quote(value)}" for name in saved for value in saved[name])
        note(f"Reading with {flags}, as for {start}. To drop one, give it empty, as in --where ''.")
    return replace(reading, **saved)


def _reading_of(document: Any) -> dict[str, Any]:
    return document.get("reading", {}) if isinstance(document, dict) else {}


def _settings(flags: ModelFlags) -> dict[str, Any]:
    given = {name: value for name, value in asdict(flags).items() if value is not None and name != "model"}
    if "forbid" in given:
        moves = [move for text in given["forbid"] for move in re.split(r"[)\]]\s*,\s*[(\[]", text)]
        given["forbid"] = [_items(re.sub("-?>", ",", move).strip("[]() ")) for move in moves]
    if re.fullmatch(r"\[?[\d., ]+\]?", given.get("initial", "")):
        given["initial"] = _items(given["initial"])
    if len(given.get("time", ())) == 1:
        given["time"] = given["time"][0]
    if "step" in given:
        given["step"] = number_or_text(given["step"])
    return flat_settings(read_toml(flags.model) if flags.model else {}) | flat_settings(given)


def _items(text: str) -> list[Any]:
    """From low,high or, as pasted from Python, ['low', 'high']."""
    return [number_or_text(part.strip(" '\"")) for part in text.strip("[] ").split(",")]


def number_or_text(text: str) -> Any:
    text = text.strip()
    if re.fullmatch(r"\d{1,15}", text):
        return int(text)
    return float(text) if re.fullmatch(r"\d*\.\d+", text) else text


def _state_choices(states: Any) -> list[Any]:
    if isinstance(states, str) and (ends := re.fullmatch(r" *(\d{1,9}) *(?:-|\.\.|:) *(\d{1,9}) *", states)):
        if not 1 <= int(ends[1]) <= int(ends[2]) <= MAX_STATES:
            raise SojournError(f"--states {states} must run upwards, from 1 to at most {MAX_STATES}, as 2-5.")
        return list(range(int(ends[1]), int(ends[2]) + 1))
    if isinstance(states, str):
        states = _items(states)
    are_names = isinstance(states, list) and len(states) > 1 and all(isinstance(name, str) for name in states)
    return states if isinstance(states, list) and states and not are_names else [states]


def _without_prefix(emission: str) -> str:
    """A family pasted from Python, as sj.Normal('y')."""
    return re.sub(rf"\b(?:sj|sojourn)\.(?=(?:{'|'.join(FAMILIES)})\()", "", emission)


def _is_bare(emission: Any) -> bool:
    """Whether it is a column or a transform of one, and not a family, however it is misspelt."""
    if not isinstance(emission, str):
        return False
    call = re.match(r"\s*(\w+)\((\s*['\"])?", emission)
    return not (call and (call[2] or call[1] in FAMILIES))


def _response(text: str) -> Response:
    is_transform = re.search(r"`|\b(log\w*|sqrt|boxcox|diff)\(", text)
    return Response(text if is_transform else quote(text.strip()))


def _family_for(response: Response, column: pd.Series) -> str:
    if column.dtype == object and not is_mostly_text(column):  # its stray cells are left to their groups
        column = pd.Series(numbers_in(column)[0])
    values = column.dropna()
    if isinstance(values.dtype, pd.StringDtype) and values.str.isdecimal().all():  # padded with zeros
        values = values.astype(float)
    if values.dtype.kind not in "iuf":
        family, reason = "Categorical", "holds text"
    elif response.transformed or not len(values) or (values % 1 != 0).any():
        family, reason = "Normal", "is transformed" if response.transformed else "holds fractions"
    elif not response.level and _could_be_codes(distinct := np.unique(values)):
        raise SojournError(
            f"The column {response.column!r} holds {', '.join(f'{value:g}' for value in distinct)}, which could be "
            f'counts or codes. Say which: --emission "Poisson({response.text!r})" or '
            f'--emission "Categorical({response.text!r})".'
        )
    elif values.min() < 0 or values.median() >= 100:
        family, reason = "Normal", "holds large or negative whole numbers"
    else:
        family, reason = "Poisson", "holds small counts"
    note(f"Using {family}({response.text!r}), as the column {reason}.")
    return family


def _could_be_codes(distinct: Any) -> bool:
    evenly_spaced = len(np.unique(np.diff(distinct))) == 1
    return 1 < len(distinct) <= (4 if not evenly_spaced else 7 if distinct[0] == 0 else 12)
