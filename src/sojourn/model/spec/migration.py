"""Model files of earlier formats, rewritten so that they mean today what they meant then."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from sojourn.errors import SojournError
from sojourn.formulas.terms import read_formula
from sojourn.model.spec.arguments import make_family

_QUOTED_OR_BAR = re.compile(r"""'[^']*'|"[^"]*"|`[^`]+`|\|""")


def arguments_from_format_1(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Of a spec. Format 1 always names the start of the chain, and its (x | id) is today's (x || id)."""
    return {
        **arguments,
        "emissions": list(map(_family, arguments["emissions"])),
        "transitions": _with_formulas(arguments.get("transitions", {}), ("formula", "stay")),
    }


def _family(arguments: Mapping[str, Any]) -> dict[str, Any]:
    inner = {"of": _family(arguments["of"])} if "of" in arguments else {}
    return _with_formulas(arguments, make_family(arguments).formulas) | inner


def _with_formulas(arguments: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {**arguments, **{name: _independent(arguments[name]) for name in names if name in arguments}}


def _independent(text: str) -> str:
    """The formula as it was typed, with each bar doubled that would now correlate effects."""
    for token in reversed([token for token in _QUOTED_OR_BAR.finditer(text) if token[0] == "|"]):
        doubled = f"{text[: token.end()]}|{text[token.end() :]}"
        with suppress(SojournError):  # the bars round a tag cannot be doubled
            text = doubled if read_formula(doubled) != read_formula(text) else text
    return text
