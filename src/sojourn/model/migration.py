"""Model files of earlier formats, rewritten so that they mean today what they meant then."""

from typing import Any


def from_format_1(document: dict[str, Any]) -> dict[str, Any]:
    return document | {"version": 2}
