"""The distribution of a sequence's first state, which is set alike for every kind of chain."""

import difflib
from collections.abc import Mapping
from typing import Any

import numpy as np

from sojourn.errors import SojournError
from sojourn.families.links import SOFTMAX
from sojourn.formulas.design import Design
from sojourn.formulas.factors import Facts
from sojourn.formulas.terms import Formula, read_formula
from sojourn.model.parameters.block import Block, Key
from sojourn.model.parameters.builder import BlockBuilder, slots_of
from sojourn.model.parameters.values import as_numbers, check_probabilities

Initial = str | tuple[float, ...]  # one of the kinds, a formula, or fixed probabilities
_KINDS = ("stationary", "free", "uniform")


def read_initial(initial: Any, states: int) -> Initial:
    if isinstance(initial, str):
        near = difflib.get_close_matches(initial, _KINDS, 1, 0.75)
        if near and initial not in _KINDS:
            raise SojournError(
                f"Did you mean initial={near[0]!r}? For a column so named, write '~ {initial}'."
            )
        return initial
    probabilities = as_numbers("initial", initial)
    if probabilities.shape != (states,):
        raise SojournError(f"initial must be one of {_KINDS}, a formula or {states} probabilities.")
    check_probabilities("initial", probabilities)
    return tuple(probabilities.tolist())


def initial_formula(initial: Initial) -> Formula:
    return read_formula(initial if isinstance(initial, str) and initial not in _KINDS else None)


def add_initial(
    builder: BlockBuilder, initial: Initial, states: int, learned: Mapping[str, Facts]
) -> Block | None:
    """Its block. A stationary start has no parameters."""
    if initial == "stationary":
        return None
    design = Design([initial_formula(initial)], learned)
    fixed = np.full(states, 1 / states if initial == "uniform" else np.nan)
    fixed = fixed if isinstance(initial, str) else np.array(initial)
    return builder.add(SOFTMAX, design, slots_of(Key(None, "initial"), (states,), 1, design), 1, fixed)
