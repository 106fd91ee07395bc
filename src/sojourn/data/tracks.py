"""Step lengths and turning angles from the positions of an animal."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.data.clock import Step
from sojourn.data.frames import from_arrow, gather
from sojourn.data.grid import arrange
from sojourn.data.merging import scatter
from sojourn.data.stamps import read_stamps
from sojourn.data.steps import Request, Steps
from sojourn.errors import SojournError

_EARTH_RADIUS = 6371.0088  # the mean, in kilometres
_LONGITUDE, _LATITUDE = (
    r"(?i)longitude|(?<![a-z])(long?|lng)(?![a-z])",
    r"(?i)latitude|(?<![a-z])lat(?![a-z])",
)


def steps_and_angles(
    data: Any,
    x: str = "x",
    y: str = "y",
    *,
    degrees: bool | None = None,
    sequence: str | Sequence[str] | None = None,
    time: str | None = None,
    step: Any = None,
) -> pd.DataFrame:
    """A copy of the data with the columns `step` and `angle`.

    A row's step is the distance to the next position, and its angle the turn made there, in radians and positive
    to the left. Both are missing where a position that they need is, and so is an angle beside a step of 0.

    degrees: whether x and y are longitude and latitude; steps are then great-circle kilometres. It must be
        given where they look so.
    sequence, time: as in `Model`. With `time`, no step spans an absent fix.
    step: the grid. Of the fixes in one step the first is picked, and the other rows get no step or angle.
    """
    if isinstance(data, list | tuple):
        raise SojournError(
            "Give the tracks as one table, and name the column that separates them in sequence=."
        )
    groups = (sequence,) if isinstance(sequence, str) else tuple(sequence or ())
    request = Request({x: "number", y: "number"}, (x, y), time, step, None, groups)
    if time is None or step is None:
        steps, picked, is_regular = arrange(data, request), True, True
    else:
        steps, picked, is_regular = _picked_fixes(data, request)
    east, north = np.asarray(steps.columns[x]), np.asarray(steps.columns[y])
    _check_degrees(steps, x, y, degrees)
    length, leaving, arriving = (_on_sphere if degrees else _on_plane)(east, north)
    length = np.where(is_regular, length, np.nan)
    length[steps.ends - 1] = np.nan
    moves = length > 0
    angle = np.where(moves & np.roll(moves, 1), np.angle(leaving * np.roll(arriving, 1).conj()), np.nan)
    length, angle = (np.where(picked, steps.to_rows(values), np.nan) for values in (length, angle))
    return _as_frame(data, x, y).assign(step=length, angle=angle)


def _picked_fixes(data: Any, request: Request) -> tuple[Steps, Any, Any]:
    """The grid with each step's first fix, which rows those are, and which moves last about one step.

    The mean of several positions is a place that the animal never was, and makes its track look straighter.
    """
    grid = arrange(data, replace(request, columns={}))
    fixes = arrange(data, replace(request, time=None, step=None, sequence=(), responses=())).columns
    table = gather(data, request)
    ticks = read_stamps(table.columns[str(request.time)], request, table.rows).ticks
    places = grid.to_rows(np.arange(len(grid)))
    order = np.lexsort((ticks, places))
    order = order[~np.isnan(sum(map(np.asarray, fixes.values())))[order]]
    if np.mean((np.diff(ticks[order]) == 0) & (np.diff(places[order]) == 0)) > 0.25:
        raise SojournError(
            "Many times come twice. Name the column that tells the animals apart with sequence=."
        )
    first = order[np.diff(places[order], prepend=-1) > 0]
    columns = {name: scatter(column[first], places[first], len(grid)) for name, column in fixes.items()}
    elapsed = np.diff(np.asarray(scatter(ticks[first], places[first], len(grid))), append=np.nan)
    step = Step.parse(grid.step)
    is_regular = (step.unit == "workday") | (np.abs(elapsed / step.length - 1) <= 0.5)
    return replace(grid, columns=columns), np.isin(np.arange(len(ticks)), first), is_regular


def _on_plane(east: Array, north: Array) -> tuple[Array, Array, Array]:
    """Each move's length, and its directions on leaving and on arriving, as complex numbers."""
    position = east + 1j * north
    move = np.roll(position, -1) - position
    return np.abs(move), move, move


def _on_sphere(longitude: Array, latitude: Array) -> tuple[Array, Array, Array]:
    across = np.radians((np.roll(longitude, -1) - longitude + 180) % 360 - 180)
    here, there = np.radians(latitude), np.radians(np.roll(latitude, -1))
    bend, rise = 2 * np.sin(across / 2) ** 2, np.sin(there - here)
    leaving = np.cos(there) * np.sin(across) + 1j * (rise + np.sin(here) * np.cos(there) * bend)
    arriving = np.cos(here) * np.sin(across) + 1j * (rise - np.sin(there) * np.cos(here) * bend)
    cosine = np.cos(there - here) - np.cos(here) * np.cos(there) * bend
    return _EARTH_RADIUS * np.arctan2(np.abs(leaving), cosine), leaving, arriving


def _check_degrees(steps: Steps, x: str, y: str, degrees: bool | None) -> None:
    east, north = np.asarray(steps.columns[x]), np.asarray(steps.columns[y])
    is_swapped = re.search(_LATITUDE, x) and re.search(_LONGITUDE, y)
    if degrees and is_swapped:
        raise SojournError(f"x is the longitude and y the latitude, so give x={y!r} and y={x!r}.")
    is_named = is_swapped or (re.search(_LONGITUDE, x) and re.search(_LATITUDE, y))
    if (
        degrees is None
        and not (np.abs(east) > 360).any()
        and not (np.abs(north) > (360 if is_swapped else 90)).any()
    ):
        # From 179.9 to -179.9, or from 359.9 to 0.1, among far shorter moves.
        moves = np.delete(np.abs(np.diff(east)), steps.ends[:-1] - 1)
        if is_named or ((np.abs(moves - 360) < 5).any() and not ((moves > 30) & (moves < 330)).any()):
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


def _as_frame(data: Any, x: str, y: str) -> pd.DataFrame:
    if hasattr(data, "get_column"):  # polars
        return from_arrow(data)
    if isinstance(data, pd.DataFrame):
        return data
    return pd.DataFrame(data, columns=[x, y] if isinstance(data, np.ndarray) and data.ndim == 2 else None)
