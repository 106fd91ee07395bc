"""Several rows in one step: duplicates, readings to average, and those of a meter."""

from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.timegrid.rows import Rows
from sojourn.timegrid.steps import Column, Request
from sojourn.timegrid.times.stamps import Stamps


def _clash(column: Column, groups: Array, rows: Rows, differing: bool = True, show: Any = None) -> str:
    """The first two rows of one group that both have a value, and if asked, a different one; or nothing."""
    present = np.flatnonzero(pd.notna(column))
    clashes = (np.diff(groups[present]) == 0) & (not differing or column[present[1:]] != column[present[:-1]])
    for one, other in (present[k : k + 2] for k in np.flatnonzero(clashes)):
        return f"{(show or rows.name)(one)} and {rows.name(other)} ({column[one]} and {column[other]})"
    return ""


def _each(how: str, column: Any, groups: Array) -> Any:
    """For each group the "first", "last" or "mean" of the values that it has."""
    return pd.Series(column, copy=False).groupby(groups, sort=False).agg(how).values


def settle(name: str, column: Column, request: Request, groups: Array, stamps: Stamps) -> Column:
    """One value for each group of rows with one stamp. If they disagree, `request.duplicates` must say which."""
    if request.duplicates is not None:
        return merge(name, column, request, groups, False, stamps.rows)
    hint = " If the clocks went back, name the zone with timezone= (--timezone)." * stamps.naive
    if clash := _clash(column, groups, stamps.rows, show=stamps.show):
        raise SojournError(
            f"A time comes twice with different values of {name!r}: {clash}. If the rows hold different quantities, "
            "as for several sensors, pick one with read_table's where= (--where COLUMN=VALUE). If they hold one "
            "quantity for several subjects, name the column that tells those apart with sequence= (--sequence). "
            f"If one series repeats a time, give duplicates='first', 'last' or 'mean' (--duplicates).{hint}"
        )
    return _each("first", column, groups)


def merge(name: str, column: Column, request: Request, groups: Array, binned: bool, rows: Rows) -> Column:
    """One value for each group of rows in one step. Labels, counts and a track's turns are never averaged."""
    if request.duplicates in ("first", "last") and not binned:
        return _each(request.duplicates, column, groups)
    kind = "label" if isinstance(column, pd.Categorical) else request.columns[name]
    if kind == "angle" and "step" in request.responses and (clash := _clash(column, groups, rows)):
        raise SojournError(
            f"Two turning angles fall in one step, in {clash}, and their mean is not the turn over that step. "
            "Give step= to steps_and_angles, which picks positions."
        )
    if kind in ("count", "label"):
        remedy = "a finer step= (--step)" if binned else "duplicates='first' or 'last' (--duplicates)"
        # Equal counts in one bin are still two counts; whether to add them is the user's choice.
        if clash := _clash(column, groups, rows, differing=not (binned and kind == "count")):
            raise SojournError(
                f"Two values of {name!r} fall in one step, in {clash}, and {kind}s are never averaged. Give "
                f"{remedy}, or combine those rows first."
            )
        return _each("first", column, groups)
    firsts, mean = np.flatnonzero(np.diff(groups, prepend=-1)), _each("mean", column, groups)
    lowest, highest = np.fmin.reduceat(column, firsts), np.fmax.reduceat(column, firsts)
    if kind == "angle":
        mean = np.arctan2(_each("mean", np.sin(column), groups), _each("mean", np.cos(column), groups))
    elif period := request.wraps.get(name):  # 350 and 10 degrees average to 0
        turns = (column - lowest.repeat(np.diff(firsts, append=len(groups)))) / period
        mean = lowest + period * _each("mean", turns - np.rint(turns), groups)
    return np.where(lowest == highest, lowest, mean)  # ties stay exact, as at an instrument's limit


def last_readings(
    name: str, column: Column, rising: bool, groups: Array, stamps: Stamps, left: Array | None
) -> Array:
    """A meter's last value in each step. `left` is the time from each row to the end of its bin.

    Where the readings stop early in a step, it has none, as its difference would span another length of time.
    """
    values = np.asarray(column)
    present = np.flatnonzero(~np.isnan(values))
    follows = (np.diff(groups[present]) <= 1) & (np.diff(stamps.owners[present]) == 0)
    for k in np.flatnonzero(follows & (np.diff(values[present]) < 0) & rising)[:1]:
        raise SojournError(
            f"{name!r} falls from {values[present[k]]:.10g} to {values[present[k + 1]]:.10g} in "
            f"{stamps.rows.name(present[k + 1])}, but its family takes no negative difference. If the meter was "
            "reset, mark all readings of that step as missing."
        )
    last = present[np.diff(groups[present], append=-1) != 0]
    if left is not None and follows.any():
        # Nearly the longest wait, so that a weekend is a usual one.
        last = last[left[last] <= 1.5 * np.quantile(np.diff(stamps.ticks[present])[follows], 0.9)]
    result = np.full(groups[-1] + 1, np.nan)
    result[groups[last]] = values[last]
    return result[np.unique(groups)]


def scatter(columns: dict[str, Any], steps: Array, length: int, hold: bool = False) -> dict[str, Column]:
    """Columns with their values at the given steps. At the others they are missing, or `hold` the last."""
    source = np.full(length, -1)
    source[steps] = np.arange(len(steps))  # of several at one step, the last stays
    source = np.maximum.accumulate(source) if hold else source
    return {name: pd.api.extensions.take(column, source, allow_fill=True) for name, column in columns.items()}
