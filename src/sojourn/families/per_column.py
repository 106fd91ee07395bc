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


def in_brief(families: Iterable[Any]) -> Iterator[str]:
    """The calls that make these families, with a run of like ones in one call that names only its ends."""
    for _, members in groupby(
        families, lambda family: (family.name, _with(family.arguments(), response=None))
    ):
        run = list(members)
        if len(run) > _MOST_APART and len(run[0].margins) == 1:
            yield _naming(run[0], [_innermost(family.arguments())["response"] for family in run])
            continue
        for family in run:
            columns = _innermost(family.arguments()).get("columns", ())
            yield _naming(family, columns, "columns") if len(columns) > 2 * _MOST_APART else repr(family)


def as_call(name: str, arguments: dict[str, Any]) -> str:
    first = arguments.pop(next(iter(arguments)))
    subject = as_call(first.pop("family"), first) if isinstance(first, dict) else repr(first)
    named = [f"{key}={value!r}" for key, value in arguments.items() if (key, value) != ("ar", 0)]
    return f"{name}({', '.join([subject, *named])})"


def _innermost(arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    """A family's own, or those of a mixture's components."""
    return arguments.get("of", arguments)


def _with(arguments: Mapping[str, Any], **changes: Any) -> dict[str, Any]:
    return {**arguments, **({"of": arguments["of"] | changes} if "of" in arguments else changes)}


def _naming(family: Any, columns: list[str], keyword: str = "response") -> str:
    return as_call(family.name, _with(family.arguments(), **{keyword: _Abridged(columns)}))


class _Abridged(list[str]):
    def __repr__(self) -> str:
        return f"[{self[0]!r}, {self[1]!r}, ..., {self[-1]!r}]"
