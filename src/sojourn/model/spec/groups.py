"""Which group each sequence belongs to, and which groups a model knows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.formulas.factors import Facts
from sojourn.formulas.levels import positions
from sojourn.formulas.syntax import quote
from sojourn.timegrid.steps import Steps
from sojourn.timegrid.tables.columns import plain_label


@dataclass(frozen=True)
class Membership:
    labels: list[Any]  # of the groups in the data, in order of appearance
    of_sequence: Array  # each sequence's position in `labels`


def membership(steps: Steps, column: str) -> Membership:
    """Refuses a sequence that lies in no group, or in several."""
    values = pd.Categorical(steps.columns[column])
    codes = values.codes.astype(np.int64)
    highest = np.maximum.reduceat(codes, steps.starts)
    lowest = np.minimum.reduceat(np.where(codes < 0, len(values.categories), codes), steps.starts)
    for start in steps.starts[highest < 0][:1]:
        raise SojournError(
            f"{column!r} is missing throughout the sequence that starts in {steps.name_row(start)}, so its "
            "group is unknown. Fill it in, or leave those rows out."
        )
    for start in steps.starts[lowest != highest][:1]:
        present = start + np.flatnonzero(codes[start:] >= 0)
        first, step = present[0], present[np.argmax(codes[present] != codes[present[0]])]
        raise SojournError(
            f"{column!r} changes from {plain_label(values[first])!r} to {plain_label(values[step])!r} in "
            f"{steps.name_row(step)}, within one sequence, so the chain would run on from one group into the "
            f"next. With a random effect by {column!r}, each sequence must lie within one group: add "
            f"{column!r} to sequence=."
        )
    of_sequence, seen = pd.factorize(highest)
    return Membership([plain_label(label) for label in values.categories[seen]], of_sequence)


def _entry(column: str) -> str:
    """The key in `Spec.learned`, which no factor's text can be."""
    return f"| {quote(column)}"


def learn_groups(columns: Iterable[str], steps: Steps) -> dict[str, Facts]:
    return {_entry(column): {"levels": membership(steps, column).labels} for column in columns}


def known_labels(spec: Any, column: str) -> list[Any]:
    """The groups in the data that a spec learned from."""
    return list(spec.learned.get(_entry(column), {}).get("levels", ()))


def new_labels(spec: Any, column: str, count: int) -> Array:
    """The first whole numbers that name no known group."""
    known = known_labels(spec, column)
    candidates = np.arange(count + len(known))
    return candidates[positions(candidates, known) < 0][:count] if known else candidates


def no_random_effects() -> SojournError:
    """The error for asking about the groups of a model that has none."""
    return SojournError("This model has no random effects. Add one to a formula, such as mean='(1 | id)'.")
