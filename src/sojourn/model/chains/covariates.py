"""The covariates of a chain: their missing values, and whether they are a pure cycle."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.formulas.arithmetic import Scope
from sojourn.formulas.design import Inputs
from sojourn.formulas.factors import Cyclic, Factor
from sojourn.formulas.syntax import column_name
from sojourn.timegrid.times.clock import Step, period_length

MAX_CYCLE = 200_000  # steps, each of which has a matrix
_MOST_TURNS = 60  # of a cycle that is no whole number of steps, before it meets the grid again


def filled_inputs(factors: Mapping[str, Factor], scope: Scope) -> tuple[Inputs, Array, int]:
    """Inputs without gaps, each sequence's first complete step, and how many steps were filled.

    A missing input takes its last value in the sequence; before any, its first; with none, the typical one.
    """
    inputs, starts = {text: factor.inputs(scope) for text, factor in factors.items()}, scope.starts
    first_complete, filled = starts, np.zeros(scope.ends[-1], bool)
    for text, values in inputs.items():
        if not (missing := np.isnan(values)).any():
            continue
        filled |= missing
        values = values.copy()
        values[starts] = values[_first_present(missing, scope)]
        source = np.where(missing, -1, np.arange(len(values)))
        source[starts] = starts
        values = values[np.maximum.accumulate(source)]
        inputs[text] = np.where(np.isnan(values), factors[text].typical, values)
    if filled.any():
        first_complete = _first_present(filled, scope)
        filled[starts] = False  # no move leads into a first step
    return inputs, first_complete, int(np.count_nonzero(filled))


def check_filling(
    factors: Mapping[str, Factor], scope: Scope, observed: Array, of_start: bool = False
) -> None:
    """Refuse to estimate from a covariate that `filled_inputs` would mostly make up.

    `observed` marks the steps with a response, so gaps in time do not count. A value that is given just in
    each sequence's first row, as sex may be, is not made up; nor does the start of a sequence need more than that.
    """
    for name in dict.fromkeys(name for factor in factors.values() for name, _ in factor.reads):
        if (present := ~pd.isna(scope.columns[name])).all():
            continue
        values = pd.Series(scope.columns[name]).groupby(scope.owners).nunique().to_numpy()
        if of_start or (values.max() == 1 and present[scope.starts].sum() == values.sum()):
            have, need, unit = int((values > 0).sum()), len(values), "sequences"
        else:
            have, need, unit = int(present.sum()), int(observed.sum()), "rows"
        if 2 * have < need:
            raise SojournError(
                f"{name!r} has a value in only {have:,} of {need:,} {unit}, too few to estimate its effect on the "
                f"{'first state' if of_start else 'transitions'}. Leave it out, or fill it in"
                + (" with ffill() if each value holds until the next." if unit == "rows" else ".")
            )


def _first_present(missing: Array, scope: Scope) -> Array:
    """Each sequence's first step that is not missing, or its first step if there is none."""
    present = np.append(np.flatnonzero(~missing), len(missing))
    first = present[np.searchsorted(present, scope.starts)]
    return np.where(first < scope.ends, first, scope.starts)


@dataclass(frozen=True)
class Cycle:
    """Transitions that depend on nothing but the phase of one evenly advancing column."""

    column: str
    advance: float  # of that column in one step
    length: int  # in steps
    factors: list[Cyclic]

    def inputs(self, values: Array) -> Inputs:
        return {factor.text: factor.phase(values) for factor in self.factors}


def find_cycle(
    factors: Mapping[str, Factor], time: str | None, step: str | float | None, scope: Scope | None
) -> Cycle | None:
    """The cycle, if the transitions are purely periodic."""
    cycles = [factor for factor in factors.values() if isinstance(factor, Cyclic)]
    columns = {column_name(factor.operand) for factor in cycles}
    if len(cycles) < len(factors) or len(columns) != 1 or (column := columns.pop()) is None:
        return None
    longest = max(cycles, key=lambda factor: factor.length)
    advance = _step_length(step) if column == time and step is not None else longest.advance(scope)
    if advance is None:
        return None
    for turns in range(1, _MOST_TURNS + 1):
        span = turns * longest.length
        count = span / advance
        whole = [span / factor.length for factor in cycles]
        if abs(count - round(count)) < 1e-3 * min(count, 10) and np.allclose(whole, np.round(whole), 0, 1e-9):
            return Cycle(column, span / round(count), round(count), cycles) if count <= MAX_CYCLE else None
    return None


def _step_length(step: str | float) -> float | None:
    """In the units of a period. Working days are not evenly spaced."""
    return None if Step.parse(step).unit == "workday" else period_length(step)
