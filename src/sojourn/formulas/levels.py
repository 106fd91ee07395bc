"""Labels to codes, for categorical responses and factors alike."""

from collections.abc import Callable, Iterable, Sized
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.timegrid.steps import Column
from sojourn.timegrid.tables.columns import plain_label

MAX_LEVELS = 1000  # more are likely to be measurements or identifiers
_SCALARS = (float, np.number, np.bool_, np.str_)  # that stand for a plain label


def checked_levels(levels: Any, owner: str) -> list[Any]:
    """Levels as a list of distinct, JSON-ready labels."""
    if isinstance(levels, str) or not isinstance(levels, Iterable):
        raise SojournError(f"The levels of {owner!r} must be a list of labels, not {levels!r}.")
    if isinstance(levels, Sized) and len(levels) > MAX_LEVELS:
        raise SojournError(
            f"{owner!r} has {len(levels):,} distinct values, and the limit on levels is {MAX_LEVELS:,}. "
            "If they are measurements, treat them as numbers."
        )
    labels = [plain_label(label) if isinstance(label, _SCALARS) else label for label in levels]
    plain = all(isinstance(label, str | int | float) and label == label for label in labels)
    if not labels or not plain or len(set(labels)) < len(labels):
        raise SojournError(f"The levels of {owner!r} must be distinct texts or numbers, not {labels!r}.")
    return labels


def observed_levels(values: Column, owner: str) -> list[Any]:
    """The labels that occur, in the column's own order."""
    labels = pd.Categorical(values).remove_unused_categories().categories
    if not len(labels):
        raise SojournError(f"{owner!r} has no value in any row.")
    return checked_levels(labels, owner)


def positions(labels: Iterable[Any], known: list[Any]) -> Array:
    """Each label's place among the known ones, or -1."""
    labels, exact = list(labels), {label: k for k, label in enumerate(known)}
    if None not in (found := list(map(exact.get, labels))):
        return np.array(found, int)
    find = position_among(known)
    return np.array([find(plain_label(label)) for label in labels], int)


def position_among(known: list[Any]) -> Callable[[Any], int]:
    """Finds a plain label's place, or -1. A file cannot tell 1 from "1" or "01", so text counts too."""
    place = {str(label): k for k, label in enumerate(known)} | {label: k for k, label in enumerate(known)}
    by_number = {_number(label): k for k, label in enumerate(known) if isinstance(label, str)}

    def find(label: Any) -> int:
        if (k := place.get(label, place.get(str(label)))) is not None:
            return k
        return place.get(_number(label), -1) if isinstance(label, str) else by_number.get(label, -1)

    return find


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 20 else None


def level_codes(
    values: Column,
    levels: list[Any],
    owner: str,
    name_row: Callable[[int], str],
    remedy: str = "Correct it, or list it in levels= and fit again.",
) -> Array:
    """Each step's position in `levels`, as a float so that NaN can mark a missing one."""
    labels = values if isinstance(values, pd.Categorical) else pd.Categorical(values)
    found = positions(labels.categories.tolist(), levels)
    codes = np.array([*found.tolist(), np.nan]).take(labels.codes)
    for step in np.flatnonzero(codes < 0)[:1] if -1 in found.tolist() else ():
        raise SojournError(
            f"{owner!r} has the label {plain_label(labels[step])!r} in {name_row(step)}, which is not among the "
            f"model's levels {levels[:20]!r}. {remedy}"
        )
    return codes
