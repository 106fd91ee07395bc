"""A whole study: its truths, its sizes and its conditions."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from sojourn.errors import SojournError, unknown, whole_number
from sojourn.inference.simulate.grid import MAX_STEPS
from sojourn.model import file
from sojourn.model.parameterised import Parameterised
from sojourn.model.spec.arguments import make_spec
from sojourn.model.spec.migration import arguments_from_format_1
from sojourn.study.covariates import Covariates
from sojourn.study.estimators import make_estimator, settings_of
from sojourn.study.scenario import Conditions, Scenario

MAX_REPLICATIONS = 10_000_000  # in all, as their records are held in memory
Cell = tuple[str, int, int]  # a truth's name, a length and a number of sequences


@dataclass(frozen=True, eq=False)
class StudyDesign:
    truths: Mapping[str, Parameterised]
    replications: Mapping[Cell, int]
    conditions: Conditions

    @cached_property
    def scenarios(self) -> dict[Scenario, int]:
        """With their numbers of replications."""
        return {self.scenario(cell): count for cell, count in self.replications.items()}

    def scenario(self, cell: Cell) -> Scenario:
        return Scenario(cell[0], self.truths[cell[0]], *cell[1:], self.conditions)

    def check(self) -> None:
        """Refuse at once what would make every replication fail."""
        for cell in {cell[0]: cell for cell in sorted(self.replications, reverse=True)}.values():
            scenario = self.scenario(cell)
            scenario.simulate(0)
            self.conditions.estimator.check(scenario.entries.layout)
            if not len(scenario.entries.names):
                raise SojournError(
                    f"The model of {cell[0]!r} fixes all its parameters, so there is nothing to study."
                )

    def find(self, truth: Any, length: Any, sequences: Any) -> Cell:
        """The one cell with these labels, of which None stands for any."""
        cells = list(self.replications)
        labels = {"truth": truth, "length": length, "sequences": sequences}
        for place, (name, value) in enumerate(labels.items()):
            choices = list(dict.fromkeys(cell[place] for cell in cells))
            if value is None and len(choices) > 1:
                raise SojournError(f"Say which {name}: one of {choices}.")
            if value is not None and value not in choices:
                raise unknown(f"scenario with the {name}", value, choices)
            cells = [cell for cell in cells if value in (None, cell[place])]
        return cells[0]


def _sizes(name: str, given: Any, truth: str) -> list[int]:
    if isinstance(given, Mapping):
        if truth not in given:
            raise SojournError(f"{name} is given by truth, but has nothing for {truth!r}.")
        given = given[truth]
    sizes = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not sizes:
        raise SojournError(f"{name} is empty for {truth!r}. Give at least one.")
    return sorted({whole_number(f"Each of {name}", size, most=MAX_STEPS) for size in sizes})


def _count_for(length: int, replications: Any) -> Any:
    if not isinstance(replications, Mapping):
        return replications
    by_length = {str(key): count for key, count in replications.items()}  # TOML's keys are text
    if str(length) not in by_length:
        raise SojournError(f"replications is given by length, but has no count for {length}.")
    return by_length[str(length)]


def count_replications(
    truths: Iterable[str], lengths: Any, sequences: Any, replications: Any
) -> dict[Cell, int]:
    """From `Study`'s arguments."""
    counts = {}
    for truth in truths:
        for length in _sizes("lengths", lengths, truth):
            count = whole_number("replications", _count_for(length, replications))
            for number in _sizes("sequences", sequences, truth):
                whole_number("length times sequences", length * number, most=MAX_STEPS)
                counts[truth, length, number] = count
    whole_number("The number of replications in all", sum(counts.values()), most=MAX_REPLICATIONS)
    return counts


def to_document(design: StudyDesign) -> dict[str, Any]:
    conditions = design.conditions
    as_data = {
        "estimator": settings_of(conditions.estimator),
        "covariates": asdict(conditions.covariates),
        "model": conditions.model and conditions.model.arguments(),
    }
    return {
        "conditions": vars(conditions) | as_data,
        "truths": {name: file.to_document(truth) for name, truth in design.truths.items()},
        "scenarios": [[*cell, count] for cell, count in design.replications.items()],
    }


def from_document(document: Mapping[str, Any]) -> StudyDesign:
    given, model = document["conditions"], document["conditions"]["model"]
    # The model to fit states no format of its own: it has that of the truths, which were written with it.
    if model and any(truth["version"] == 1 for truth in document["truths"].values()):
        model = arguments_from_format_1(model)
    made = {
        "estimator": make_estimator(given["estimator"], []),
        "covariates": Covariates(**given["covariates"]),
        "model": model and make_spec(**model),
    }
    return StudyDesign(
        {name: file.from_document(truth) for name, truth in document["truths"].items()},
        {(name, length, sequences): count for name, length, sequences, count in document["scenarios"]},
        Conditions(**(given | made)),
    )
