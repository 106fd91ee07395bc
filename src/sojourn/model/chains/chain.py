"""Chain: the hidden chain as a user describes it, whatever its kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import Field, fields
from typing import Any, ClassVar

from sojourn.errors import SojournError, unknown
from sojourn.formulas.design import factors_of
from sojourn.formulas.terms import Formula, Role, read_formula
from sojourn.model.chains.layout import ChainContext, ChainLayout
from sojourn.model.parameters.builder import BlockBuilder

KINDS: dict[str, type["Chain"]] = {}
_DEFAULT = "Transitions"


class Chain(ABC):
    """A subclass is a frozen dataclass. Its fields are JSON-ready, have defaults, and include `forbid`."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    key: ClassVar[str]  # of the parameter that has an entry for each move
    roles: ClassVar[dict[str, Role]]  # of the fields that hold formulas
    forbid: Iterable[tuple[Any, Any]]

    def __init_subclass__(cls) -> None:
        KINDS.setdefault(cls.__name__, cls)

    def __post_init__(self) -> None:
        try:
            moves = tuple((origin, target) for origin, target in self.forbid)
        except (TypeError, ValueError) as error:
            raise SojournError(
                f"forbid must list (from, to) pairs, as [(2, 0)], not {self.forbid!r}."
            ) from error
        object.__setattr__(self, "forbid", moves)
        factors_of(self.formulas, {})  # refuses a formula that cannot be read

    @property
    def formula_texts(self) -> dict[str, str | None]:
        return {name: getattr(self, name) for name in self.roles}

    @property
    def formulas(self) -> tuple[Formula, ...]:
        return tuple(read_formula(text, self.roles[name]) for name, text in self.formula_texts.items())

    @abstractmethod
    def prepare(self, builder: BlockBuilder, context: ChainContext) -> ChainLayout:
        """Add its parameters to those of a model."""

    def check_states(self, states: int) -> None:  # noqa: B027
        """Refuse a number of states that it cannot have."""

    @property
    def phrase(self) -> str:
        """What a sentence about the model should say of it, if anything."""
        return ""

    @property
    def is_conjugate(self) -> bool:
        """Whether its one parameter is a constant transition matrix, whose rows have Dirichlet posteriors."""
        return False

    def settings(self) -> dict[str, Any]:
        """The JSON-ready arguments that differ from their defaults."""
        given = {item.name: getattr(self, item.name) for item in fields(self)}
        given["forbid"] = [list(move) for move in self.forbid]
        return {
            item.name: given[item.name]
            for item in fields(self)
            if given[item.name] not in (item.default, [], "")
        }

    def arguments(self) -> dict[str, Any]:
        """From which `make_chain` builds this again."""
        kind = type(self).__name__
        return self.settings() if kind == _DEFAULT else {"kind": kind, **self.settings()}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.settings().items())})"


def setting_names() -> list[str]:
    """Those of all kinds, which a description may put beside the model's own."""
    names = [item.name for kind in KINDS.values() for item in fields(kind)]
    return list(dict.fromkeys(names + ["kind"] * (len(KINDS) > 1)))


def make_chain(description: Any = None) -> Chain:
    """A chain from itself, from a formula, or from a mapping of its arguments."""
    if isinstance(description, Chain):
        return description
    if not isinstance(description, Mapping | str | None):
        raise SojournError("transitions must be a Transitions(...). A matrix goes in model.given({...}).")
    settings = dict(description) if isinstance(description, Mapping) else {"formula": description}
    if (kind := settings.pop("kind", _DEFAULT)) not in KINDS:
        raise unknown("kind of chain", kind, KINDS)
    names = [item.name for item in fields(KINDS[kind])]
    for name in settings.keys() - names:
        raise unknown("setting of the transitions", name, names)
    return KINDS[kind](**settings)
