"""A model for each group of a table, and the file that holds them all."""

import copy
import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from sojourn.errors import SojournError
from sojourn.formulas.levels import checked_levels, position_among
from sojourn.io.files import expanded, write_atomically
from sojourn.model import file
from sojourn.model.description import described_spec, description_of
from sojourn.model.parameterised import Parameterised
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.tables.groups import Grouped, Label, group_columns, spelt_label

_OPENING = re.compile(rb'\s*{\s*"format"\s*:\s*"%s"' % file.FLEET_FORMAT.encode())
VERSION = 1


@dataclass(frozen=True, eq=False)
class GroupModels:
    """The models have the same states and read the same columns. There is at least one."""

    written: Spec  # the model as the user gave it, before each group's data settled its levels and its grid
    by: tuple[str, ...]
    models: dict[Label, Parameterised]
    failures: dict[Label, str]  # why a group has no model
    figures: dict[Label, dict[str, Any]]  # of each fit, such as its AIC

    @cached_property
    def spec(self) -> Spec:
        """For reading a table or a feed of all the groups."""
        return with_sequence(next(iter(self.models.values())).spec, self.by)

    @cached_property
    def known(self) -> Callable[[Label], Label | None]:
        """Finds a fitted or failed group's own label."""
        return label_finder([*self.models, *self.failures])

    def model_of(self, label: Label) -> Parameterised:
        if (known := self.known(label)) is None:
            raise SojournError("The fleet has no model of it.")
        if known in self.failures:
            raise SojournError(f"It could not be fitted. {self.failures[known]}")
        return self.models[known]

    def models_of(self, data: Grouped) -> dict[Label, Parameterised]:
        """For those of the table's groups that have one."""
        self.check_columns(data.by)
        return {
            label: self.models[known] for label in data.rows if (known := self.known(label)) in self.models
        }

    def check_columns(self, by: tuple[str, ...]) -> None:
        if by != self.by:
            raise SojournError(f"The fleet's groups are by {list(self.by)}, and these are by {list(by)}.")

    def __getstate__(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    @cached_property
    def document(self) -> dict[str, Any]:
        groups = [
            {"label": list(label), "fit": self.figures[label], "model": file.to_document(model)}
            for label, model in self.models.items()
        ]
        failures = [{"label": list(label), "reason": reason} for label, reason in self.failures.items()]
        head = {"format": file.FLEET_FORMAT, "version": VERSION, "by": list(self.by)}
        return head | {"model": description_of(self.written), "groups": groups, "failures": failures}


def label_finder(labels: Collection[Label]) -> Callable[[Label], Label | None]:
    """Finds a label among these, which another file may spell otherwise."""
    columns = [list(dict.fromkeys(column)) for column in zip(*labels, strict=True)]
    finders = list(map(position_among, columns))

    def places(label: Label) -> tuple[int, ...]:
        return tuple(find(part) for find, part in zip(finders, label, strict=True))

    by_places = {places(label): label for label in labels}
    return lambda label: by_places.get(places(label))


def with_sequence(spec: Spec, by: tuple[str, ...]) -> Spec:
    """With these columns among those that tell sequences apart."""
    return replace(spec, sequence=tuple(dict.fromkeys((*by, *spec.sequence))))


def for_all_groups(model: Parameterised, by: tuple[str, ...]) -> Parameterised:
    """One model, under which each group is a sequence or several."""
    layout = copy.copy(model.layout)
    layout.spec = with_sequence(model.spec, by)
    return replace(model, layout=layout)


def from_document(document: Any) -> GroupModels:
    file.check_version(document, VERSION)
    with file.refusing_damage():
        by = group_columns(document["by"])
        groups = {_label(group, by): group for group in document["groups"]}
        failures = {_label(group, by): str(group["reason"]) for group in document["failures"]}
        if not groups or len(groups | failures) < len(document["groups"]) + len(document["failures"]):
            raise ValueError("it has no groups, or one twice")
        models = {label: _model(label, group["model"]) for label, group in groups.items()}
        if len({(tuple(m.spec.labels), m.spec.responses, m.spec.time) for m in models.values()}) > 1:
            raise ValueError("its models differ in their states or columns")
        figures = {label: dict(group["fit"]) for label, group in groups.items()}
        return GroupModels(described_spec(document["model"]), by, models, failures, figures)


def _label(group: dict[str, Any], by: tuple[str, ...]) -> Label:
    return tuple(checked_levels([part], name)[0] for name, part in zip(by, group["label"], strict=True))


def _model(label: Label, document: Any) -> Parameterised:
    try:
        return file.from_document(document)
    except SojournError as error:
        raise SojournError(f"The fault is in the model of {spelt_label(label)}. {error}") from error


def save(fleet: GroupModels, path: str | Path, reading: dict[str, Any] | None = None) -> None:
    """`reading` is as for one model."""
    write_atomically(path, json.dumps(fleet.document | ({"reading": reading} if reading else {})) + "\n")


def is_fleet_file(path: str | Path) -> bool:
    return expanded(path).is_file() and bool(_OPENING.match(file.read_bytes(path, 100)))


def load(path: str | Path) -> GroupModels:
    """It has no limit of size, as its opening shows that it is no data file."""
    return file.parsed(file.read_bytes(path), path, from_document)
