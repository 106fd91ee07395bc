"""Like families, one for each of several columns: what `Poisson(["a", "b"])` gives, and how they are shown."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, TypeAlias

from sojourn.errors import SojournError
from sojourn.families.options import check_ordered

Responses: TypeAlias = str | Iterable[str]
_MOST_APART = 3  # like families that are shown one by one


class PerColumn(list[Any]):
    """A list of families that differ only in their response."""

    def __repr__(self) -> str:
        return _together(self)


def listed_responses(name: str, responses: Any) -> list[str] | None:
    """None unless there is a list of them."""
    if isinstance(responses, str | bytes) or not isinstance(responses, Iterable):
        return None
    check_ordered(f"The columns of {name}", responses)
    texts = list(responses)
    if not texts or not all(isinstance(text, str) for text in texts):
        raise SojournError(
            f"{name} takes the name of a column or a list of names, not {texts!r:.60}. The columns of an array "
            "may have any names."
        )
    return list(map(str, texts))


def as_written(families: Iterable[Any], abridged: bool = False) -> Iterator[str]:
    """The calls that make these families, with a run of like ones in one call."""
    for _, members in groupby(
        families, lambda family: (family.name, _with_response(family.arguments(), None))
    ):
        run = list(members)
        is_long = len(run) > _MOST_APART and len(run[0].margins) == 1
        yield from [_together(run, abridged)] if is_long else map(repr, run)


def as_call(name: str, arguments: dict[str, Any]) -> str:
    first = arguments.pop(next(iter(arguments)))
    subject = as_call(first.pop("family"), first) if isinstance(first, dict) else repr(first)
    named = [f"{key}={value!r}" for key, value in arguments.items() if (key, value) != ("ar", 0)]
    return f"{name}({', '.join([subject, *named])})"


def _together(run: list[Any], abridged: bool = False) -> str:
    described = [family.arguments() for family in run]
    responses = [arguments.get("of", arguments)["response"] for arguments in described]
    return as_call(run[0].name, _with_response(described[0], _Abridged(responses) if abridged else responses))


def _with_response(arguments: Mapping[str, Any], response: Any) -> dict[str, Any]:
    if "of" in arguments:
        return {**arguments, "of": _with_response(arguments["of"], response)}
    return {**arguments, "response": response}


class _Abridged(list[str]):
    def __repr__(self) -> str:
        return f"[{self[0]!r}, {self[1]!r}, ..., {self[-1]!r}]"
