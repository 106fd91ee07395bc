"""Several rows in one step: duplicates, and readings to average."""

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.data.rows import Rows
from sojourn.data.stamps import Stamps
from sojourn.data.steps import Column, Request
from sojourn.errors import SojournError


def _values(column: Column) -> Array:
    if isinstance(column, pd.Categorical):
        return np.where(column.codes < 0, np.nan, column.codes)
    return column


def _like(column: Column, values: Array) -> Column:
    if isinstance(column, pd.Categorical):
        codes = np.nan_to_num(values, nan=-1).astype(column.codes.dtype)
        return pd.Categorical.from_codes(codes, dtype=column.dtype, validate=False)
    return values


def _clash(values: Array, groups: Array, differing: bool = True) -> tuple[int, int] | None:
    """The first two rows of one group that both have a value, and if asked, a different one."""
    present = np.flatnonzero(~np.isnan(values))
    clashes = np.diff(groups[present]) == 0
    if differing:
        clashes &= values[present[1:]] != values[present[:-1]]
    return (present[clashes.argmax()], present[clashes.argmax() + 1]) if clashes.any() else None


def drop_duplicates(
    columns: dict[str, Column], fresh: Array, stamps: Stamps, rows: Rows
) -> dict[str, Column]:
    """One row for each stamp; `fresh` marks the first of each. Rows that disagree are refused."""
    groups, firsts = np.cumsum(fresh), np.flatnonzero(fresh)
    merged = {}
    for name, column in columns.items():
        values = _values(column)
        if clash := _clash(values, groups):
            one, other = clash
            naive = stamps.dated and stamps.zone is None and stamps.offsets is None
            hint = " If the clocks went back, name the zone with timezone= (--timezone)." if naive else ""
            raise SojournError(
                f"The time {stamps.show(one)} comes twice, in {rows.name(one)} and {rows.name(other)}, with "
                f"different values of {name!r} ({column[one]} and {column[other]}). Drop one of the rows. If "
                "they belong to different series, name the column that tells them apart with sequence= "
                f"(--sequence).{hint}"
            )
        merged[name] = _like(column, np.fmax.reduceat(values, firsts))
    return merged


def average(name: str, column: Column, request: Request, groups: Array, binned: bool, rows: Rows) -> Column:
    """One value for each run of rows in the same step. Labels, counts and a track's turns are never averaged."""
    firsts = np.flatnonzero(np.diff(groups, prepend=-1))
    values = _values(column)
    kind = request.columns.get(name, "label")
    if kind == "angle" and "step" in request.responses and (clash := _clash(values, groups)):
        raise SojournError(
            f"Two turning angles fall in one step, in {rows.name(clash[0])} and {rows.name(clash[1])}, and their "
            "mean is not the turn over that step. Give step= to steps_and_angles, which picks positions."
        )
    if kind == "count" or isinstance(column, pd.Categorical):
        # Equal counts in one bin are still two counts; whether to add them is the user's choice.
        if clash := _clash(values, groups, differing=not (binned and kind == "count")):
            raise SojournError(
                f"Two values of {name!r} fall in one step, in {rows.name(clash[0])} and {rows.name(clash[1])}, "
                f"and {'counts' if kind == 'count' else 'categories'} are never averaged. Give a finer "
                "step= (--step), or combine those rows first."
            )
        return _like(column, np.fmax.reduceat(values, firsts))
    lowest, highest = np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)
    if kind == "angle":
        mean = np.arctan2(_mean(np.sin(values), firsts), _mean(np.cos(values), firsts))
    elif period := request.wraps.get(name):  # 350 and 10 degrees average to 0
        turns = (values - lowest.repeat(np.diff(firsts, append=len(values)))) / period
        mean = lowest + period * _mean(turns - np.rint(turns), firsts)
    else:
        mean = _mean(values, firsts)
    return np.where(lowest == highest, lowest, mean)  # ties stay exact, as at an instrument's limit


def _mean(values: Array, firsts: Array) -> Array:
    present = ~np.isnan(values)
    counts = np.add.reduceat(present, firsts, dtype=np.int64)
    return np.add.reduceat(np.where(present, values, 0), firsts) / np.where(counts, counts, np.nan)


def scatter(column: Column, steps: Array, length: int) -> Column:
    """A column with its values at the given steps, and missing at all others."""
    if isinstance(column, pd.Categorical):
        codes = np.full(length, -1, column.codes.dtype)
        codes[steps] = column.codes
        return pd.Categorical.from_codes(codes, dtype=column.dtype, validate=False)
    values = np.full(length, np.nan)
    values[steps] = column
    return values
