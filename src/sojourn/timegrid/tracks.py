"""Step lengths and turning angles from the positions of an animal."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.timegrid.gridding.arrange import arrange, timed_rows
from sojourn.timegrid.gridding.merging import scatter
from sojourn.timegrid.gridding.timeline import put_on_grid
from sojourn.timegrid.steps import Duplicates, Request, Steps, read_duplicates, time_columns
from sojourn.timegrid.tables.frames import from_arrow
from sojourn.timegrid.times.clock import Step

_EARTH_RADIUS = 6371.0088  # the mean, in kilometres
_LONGITUDE = r"(?i)longitude|(?<![a-z])(long?|lng)(?![a-z])"
_LATITUDE = r"(?i)latitude|(?<![a-z])lat(?![a-z])"


def steps_and_angles(
    data: Any,
    x: str = "x",
    y: str = "y",
    *,
    degrees: bool | None = None,
    sequence: str | Sequence[str] | None = None,
    time: str | Sequence[str] | None = None,
    step: Any = None,
    duplicates: Duplicates | None = None,
) -> pd.DataFrame:
    """Add the step lengths and turning angles of a track to a table of positions.

    A row's step is the distance to the next position, and its angle the turn made there, in radians and positive
    to the left. Both are missing where a position that they need is, and so is an angle beside a step of 0.

    Parameters
    ----------
    data : DataFrame, dict or array
        A row for each fix.
    x, y : str, default "x" and "y"
        The columns of the positions.
    degrees : bool, optional
        Whether x and y are longitude and latitude; steps are then great-circle kilometres. It must be given where
        they look so.
    sequence : str or list of str, optional
        The columns that tell the animals apart.
    time : str or list of str, optional
        The column of times, or a date and a time of day. With it, no step spans an absent fix.
    step : str, number or timedelta, optional
        The grid. Of the fixes in one step the first is picked, and the other rows get no step or angle.
    duplicates : {"first", "last", "mean"}, optional
        What a time that comes twice stands for.

    Returns
    -------
    pandas.DataFrame
        A copy of the data with the columns `step` and `angle`.

    Examples
    --------
    >>> import sojourn as sj
    >>> sj.steps_and_angles({"x": [0, 3, 3], "y": [0, 0, 4]}).round(2)
       x  y  step  angle
    0  0  0   3.0    NaN
    1  3  0   4.0   1.57
    2  3  4   NaN    NaN
    """
    if isinstance(data, list | tuple):
        raise SojournError("Give the tracks as one table, and name the column of their ids in sequence=.")
    groups = (sequence,) if isinstance(sequence, str) else tuple(sequence or ())
    name, second = time_columns(time)
    request = Request({x: "number", y: "number"}, (x, y), name, step, None, groups, time_of_day=second)
    request = replace(request, duplicates=read_duplicates(duplicates))
    steps, picked, regular = _picked(data, request) if time and step else (arrange(data, request), True, True)
    east, north = np.asarray(steps.columns[x]), np.asarray(steps.columns[y])
    _check_degrees(steps, x, y, degrees)
    move = np.roll(east + 1j * north, -1) - (east + 1j * north)
    length, leaving, arriving = _on_sphere(east, north) if degrees else (np.abs(move), move, move)
    length = np.where(regular, length, np.nan)
    length[steps.ends - 1] = np.nan
    moves = length > 0
    angle = np.where(moves & np.roll(moves, 1), np.angle(leaving * np.roll(arriving, 1).conj()), np.nan)
    length, angle = np.where(picked, steps.observations_to_rows(np.array([length, angle])), np.nan)
    if hasattr(data, "get_column"):  # polars
        data = from_arrow(data)
    elif not isinstance(data, pd.DataFrame):
        data = pd.DataFrame(data, columns=[x, y] if isinstance(data, np.ndarray) and data.ndim == 2 else None)
    return data.assign(step=length, angle=angle)


def _picked(data: Any, request: Request) -> tuple[Steps, Any, Any]:
    """The grid with each step's first fix, which rows those are, and which moves last about one step.

    The mean of several positions is a place that the animal never was, and makes its track look straighter.
    """
    fixes, stamps = timed_rows(data, replace(request, duplicates=request.duplicates or "first"))
    if request.duplicates is None and len(fixes) < 0.75 * len(fixes.index):  # more than a collar repeats
        raise SojournError("Many times come twice. Name the column that tells animals apart with sequence=.")
    grid = put_on_grid(replace(fixes, columns={}, step_of_row=None), stamps, replace(request, sequence=()))
    places, columns = grid.to_rows(np.arange(len(grid))), fixes.columns | {"": stamps.ticks}
    whole = np.flatnonzero(~np.isnan(sum(np.asarray(columns[name]) for name in request.responses)))
    first = whole[np.diff(places[whole], prepend=-1) > 0]
    columns = scatter({name: column[first] for name, column in columns.items()}, places[first], len(grid))
    step, elapsed = Step.parse(grid.step), np.diff(np.asarray(columns.pop("")), append=np.nan)
    is_regular = (step.unit == "workday") | step.is_about(elapsed, 0.5)
    of_row = pd.Index(fixes.observations_to_rows(np.arange(len(fixes))))
    picked = of_row.isin(first) & ~of_row.duplicated("last" if request.duplicates == "last" else "first")
    return replace(grid, columns=columns, step_of_row=fixes.to_rows(places)), picked, is_regular


def _on_sphere(longitude: Array, latitude: Array) -> tuple[Array, Array, Array]:
    """Each move's length, and its directions on leaving and on arriving, as complex numbers.

    This is the spherical case of Vincenty's (1975) formula, with versines so that short moves keep their digits.
    """
    across = np.radians((np.roll(longitude, -1) - longitude + 180) % 360 - 180)
    here, there = np.radians(latitude), np.radians(np.roll(latitude, -1))
    versine, rise = 2 * np.sin(across / 2) ** 2, np.sin(there - here)
    leaving = np.cos(there) * np.sin(across) + 1j * (rise + np.sin(here) * np.cos(there) * versine)
    arriving = np.cos(here) * np.sin(across) + 1j * (rise - np.sin(there) * np.cos(here) * versine)
    cosine = np.cos(there - here) - np.cos(here) * np.cos(there) * versine
    return _EARTH_RADIUS * np.arctan2(np.abs(leaving), cosine), leaving, arriving


def _check_degrees(steps: Steps, x: str, y: str, degrees: bool | None) -> None:
    east, north = np.asarray(steps.columns[x]), np.asarray(steps.columns[y])
    is_swapped = re.search(_LATITUDE, x) and re.search(_LONGITUDE, y)
    if degrees and is_swapped:
        raise SojournError(f"x is the longitude and y the latitude, so give x={y!r} and y={x!r}.")
    is_named = is_swapped or (re.search(_LONGITUDE, x) and re.search(_LATITUDE, y))
    # From 179.9 to -179.9, or from 359.9 to 0.1, among far shorter moves.
    moves = np.delete(np.abs(np.diff(east)), steps.ends[:-1] - 1)
    wraps = (np.abs(moves - 360) < 5).any() and not ((moves > 30) & (moves < 330)).any()
    is_beyond = ((np.abs(east) > 360) | (np.abs(north) > (360 if is_swapped else 90))).any()
    if degrees is None and (is_named or wraps) and not is_beyond:
        raise SojournError(
            f"{x!r} and {y!r} look like longitude and latitude. If they are, give degrees=True; if they are "
            "coordinates on a plane, give degrees=False."
        )
    for name, limit in {x: 360, y: 90}.items() if degrees else ():
        values = np.asarray(steps.columns[name])
        for place in np.flatnonzero(np.abs(values) > limit)[:1]:
            raise SojournError(
                f"{name!r} is {values[place]:g} in {steps.name_row(place)}, beyond ±{limit} degrees. With "
                "degrees=True, x is the longitude and y the latitude."
            )
