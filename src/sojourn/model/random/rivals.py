"""Guarding against false modes, such as a subject whose states are swapped, or two of whose states have merged.

Each group climbs again from starts that undo such mistakes, and keeps its highest mode.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from sojourn.arrays import Array
from sojourn.model.layout import Layout
from sojourn.model.random.modes import EXACT, Point, Setting, Space, climb

_GAIN = 1e-3  # in log-density, for a mode to count as another and a higher one
_ROUGH = 1e-2
_ROUGH_STEPS = 16
_MOST_SWEEPS = 3


def best_mode(point: Point, tolerance: float = EXACT) -> Point:
    """The highest mode found from this one; the very same object if there is none higher."""
    for _ in range(_MOST_SWEEPS):
        alone, places = _finest_alone(point)
        best = _sweep(alone)
        if (best == alone.z).all():
            break
        z = point.z.copy()
        z[places] = best[alone.setting.space.pattern.places]
        point = climb(Point(point.setting, z), tolerance)
    return point


def _finest_alone(point: Point) -> tuple[Point, Array]:
    """The same point with only the finest grouping latent, so that each group can choose for itself."""
    setting, pattern = point.setting, point.setting.space.pattern
    if len(pattern.parts) == 1:
        return point, pattern.places
    part, own = max(zip(pattern.parts, pattern.columns, strict=True), key=lambda pair: pair[0].groups)
    whole, places = setting.space, pattern.places[:, own]
    space = Space(whole.problem, [part], whole.loadings[own], whole.information * len(places))
    others, z = point.z.copy(), np.zeros(space.pattern.size)
    others[places], z[space.pattern.places] = 0, point.z[places]
    centre = setting.centre + setting.coordinates(others) @ whole.basis
    active = None if setting.active is None else setting.active[:, own]
    return Point(Setting(space, centre, setting.root[own, own], active), z), places


def _sweep(point: Point) -> Array:
    pattern = point.setting.space.pattern
    best, heights = point.z, point.heights
    for start in _starts(point) if pattern.parts[0].column is not None else ():
        z = np.zeros(pattern.size)
        z[pattern.places] = start
        rival = climb(Point(point.setting, z), _ROUGH, point.arrow, _ROUGH_STEPS)
        higher = rival.heights > heights + _GAIN
        best, heights = (
            np.where(higher[pattern.unit], rival.z, best),
            np.where(higher, rival.heights, heights),
        )
    return best


def _starts(point: Point) -> Iterator[Array]:
    """Each is (sequences, effects), or broadcasts to it."""
    setting, space = point.setting, point.setting.space
    layout = space.problem.layout
    if layout.spec.states == 1:
        return
    yield np.zeros(1)
    moves = setting.root.T @ space.loadings
    of_chain = layout.blocks["transitions"].index.max()
    in_emissions = moves[:, of_chain + 1 :].any(axis=1)
    if not in_emissions.any():
        return
    yield from (2.0 * in_emissions, -2.0 * in_emissions)
    # The z that come closest to the group's coefficients with its states in another order.
    weighted = moves * space.information
    projection = np.linalg.solve(weighted @ moves.T + np.eye(len(moves)), weighted).T
    for order in _orders(layout.spec.states):
        wanted = point.coefficients[:, _places_after(layout, order)] - setting.centre
        yield np.clip(wanted @ projection, -8, 8)


def _orders(states: int) -> list[Array]:
    """Every swap of two states, and the two rotations."""
    plain = np.arange(states)
    swaps = [
        np.where(plain == i, j, np.where(plain == j, i, plain)) for i, j in itertools.combinations(plain, 2)
    ]
    neighbours = [order for order in swaps if np.abs(order - plain).max() == 1]
    return (swaps if states <= 5 else neighbours) + [np.roll(plain, k) for k in (1, -1) if states > 2]


def _places_after(layout: Layout, order: Array) -> Array:
    """Where each coefficient comes from when the states are reordered."""
    places = np.arange(layout.size)
    for key, block in layout.blocks.items():
        if key != "initial" and key not in layout.random.spreads:
            theirs = block.take_states(block.index, order)
            places[block.index[block.free & (theirs >= 0)]] = theirs[block.free & (theirs >= 0)]
    return places
