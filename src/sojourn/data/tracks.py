"""Step lengths and turning angles from the positions of an animal."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.data.grid import arrange
from sojourn.data.steps import Request, Steps
from sojourn.errors import SojournError

_EARTH_RADIUS = 6371.0088  # the mean, in kilometres


def steps_and_angles(
    data: Any,
    x: str = "x",
    y: str = "y",
    *,
    degrees: bool = False,
    sequence: str | Sequence[str] | None = None,
    time: str | None = None,
    step: Any = None,
) -> pd.DataFrame:
    """A copy of the data with the columns `step` and `angle`.

    A row's step is the distance to the next position, and its angle the turn made there, in radians and positive
    to the left. Both are missing where a position that they need is, and so is an angle beside a step of 0.

    degrees: x and y are longitude and latitude, and steps are great-circle kilometres.
    sequence, time, step: as in `Model`. With `time`, no step spans an absent fix.
    """
    if isinstance(data, list | tuple):
        raise SojournError(
            "Give the tracks as one table, and name the column that separates them in sequence=."
        )
    groups = (sequence,) if isinstance(sequence, str) else tuple(sequence or ())
    steps = arrange(data, Request({x: "number", y: "number"}, (x, y), time, step, None, groups))
    east, north = np.asarray(steps.columns[x]), np.asarray(steps.columns[y])
    if degrees:
        _check_degrees(steps, {x: 360, y: 90})
    length, leaving, arriving = (_on_sphere if degrees else _on_plane)(east, north)
    length[steps.ends - 1] = np.nan
    moves = length > 0
    angle = np.where(moves & np.roll(moves, 1), np.angle(leaving * np.roll(arriving, 1).conj()), np.nan)
    return _as_frame(data, x, y).assign(step=steps.to_rows(length), angle=steps.to_rows(angle))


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


def _check_degrees(steps: Steps, limits: dict[str, int]) -> None:
    for name, limit in limits.items():
        values = np.asarray(steps.columns[name])
        for place in np.flatnonzero(np.abs(values) > limit)[:1]:
            raise SojournError(
                f"{name!r} is {values[place]:g} in {steps.name_row(place)}, beyond ±{limit} degrees. With "
                "degrees=True, x is the longitude and y the latitude."
            )


def _as_frame(data: Any, x: str, y: str) -> pd.DataFrame:
    if hasattr(data, "get_column"):  # polars
        return data.to_pandas()
    return pd.DataFrame(data, columns=[x, y] if isinstance(data, np.ndarray) and data.ndim == 2 else None)
