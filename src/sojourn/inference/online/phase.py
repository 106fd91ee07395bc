"""Where the grid lies among stamps that drift or scatter: the rule of `data.lattice`, from running sums."""

import math
from typing import NamedTuple

from sojourn.timegrid.gridding.lattice import keeps_phase, mean_phase

_LEAST_RESULTANT = 0.35  # that of a third of a step either way is 0.41, and of stamps finer than the step 0
_FEW = 20  # stamps; among so few, one slip is rather scatter than drift


class Phase(NamedTuple):
    """What the stamps so far say of the grid. A slip is a move that a grid counts otherwise than its length does."""

    last: float  # the ticks of the latest stamp
    origin: float  # a point of the grid
    stamps: int = 1
    midnight: float | None = None  # a round time; None while all stamps are whole steps apart
    sines: float = 0
    cosines: float = 0
    round_slips: int = 0
    steady_slips: int = 0

    def steps_to(self, ticks: float, size: float) -> int:
        """From the step of the latest stamp."""
        return _steps(self.last, ticks, self.origin, size)

    def nearest(self, ticks: float, size: float) -> float:
        return self.origin + _position(ticks, self.origin, size) * size

    def seeing(self, ticks: float, size: float, midnight: float) -> "Phase":
        """With a later stamp in the sums. `last` stays, so that steps can be counted from it."""
        last, _, stamps, known, sines, cosines, round_slips, steady_slips = self
        if known is None:
            sines, cosines = (stamps * part for part in _direction(last - midnight, size))
            # A grid that has long lain off the round times, as a history's may, stays there.
            round_slips = stamps if stamps >= _FEW and mean_phase(sines, cosines) else 0
        midnight = midnight if known is None else known
        sine, cosine = _direction(ticks - midnight, size)
        sines, cosines = sines + sine, cosines + cosine
        steady, expected = midnight + float(mean_phase(sines, cosines)) * size, _position(ticks, last, size)
        if _steps(last, ticks, midnight, size) != expected:
            round_slips += 2 if expected and stamps < _FEW else 1
        steady_slips += _steps(last, ticks, steady, size) != expected
        has_phase = math.hypot(sines, cosines) > _LEAST_RESULTANT * (stamps + 1)
        origin = steady if has_phase and keeps_phase(round_slips, steady_slips) else midnight
        return Phase(last, origin, stamps + 1, midnight, sines, cosines, round_slips, steady_slips)


def _position(ticks: float, origin: float, size: float) -> int:
    return math.floor((ticks - origin) / size + 0.5)


def _steps(start: float, end: float, origin: float, size: float) -> int:
    return _position(end, origin, size) - _position(start, origin, size)


def _direction(ticks: float, size: float) -> tuple[float, float]:
    angle = ticks % size / size * math.tau
    return math.sin(angle), math.cos(angle)
