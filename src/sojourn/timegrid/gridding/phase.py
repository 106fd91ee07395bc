"""The steps of stamps that drift or scatter: one rule, for a table and for a tracker.

Times are counted in steps from a midnight. A grid's phase is how far it lies from the round times, as a share of a
step. A slip is a move that spans another number of steps on a grid than its own length rounds to. `_phase` chooses
the grid, and each stamp goes to its nearest step; but a run of stamps that are `_in_doubt` all go the way of the first.
Both read only sums over stamps, which a table has as arrays with an entry a sequence, and a tracker keeps as it goes.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Array
from sojourn.timegrid.times.clock import HOUR, Step

FINER = 0.85  # of a step: stamps that are usually closer together than this are finer than the grid
_PHASES = 20  # to choose from, so that a grid's times are fairly round too
_CLEAR = 0.3  # of a step: a stamp this near to one is never in doubt
_FEW = 20  # stamps; a tracker cannot wait for a second slip, so among so few it takes the first for scatter


def _phase(step: Step, angle: Any, on_round_times: Any, slips: Callable[[Any], Any], drift: int = 1) -> Any:
    """The stamps' circular mean, whose `angle` is given, if it more than halves the slips `on_round_times`; else 0.

    `slips` counts those at a given phase. So many as `drift` do not count, as a drifting clock makes them on any grid.
    """
    grain = HOUR / step.size if step.follows_calendar else 1 / _PHASES
    mean = (angle / math.tau / grain + 0.5) // 1 * grain
    return mean * (on_round_times > 2 * slips(mean) + drift) if step.has_round_times else mean


def _in_doubt(off: Any, scatter: float) -> Any:
    """Whether a stamp this far off its step could belong to the next. Nine gaps in ten err by less than `scatter`."""
    return abs(off) > max(0.5 - scatter, _CLEAR)


def _off(times: Any) -> Any:
    """From the nearest whole number."""
    return (times + 0.5) % 1 - 0.5


def phases(times: Array, starts: Array, step: Step) -> Array:
    """The phase of each sequence of a table."""
    lengths, expected = np.diff(starts, append=len(times)), np.rint(np.diff(times, append=0))

    def slips(phase: Any) -> Array:
        shift = 0.5 - (np.repeat(phase, lengths) if np.ndim(phase) else phase)
        slipped = np.diff(np.floor(times + shift), append=0) != expected
        slipped[starts - 1] = False
        return np.add.reduceat(slipped, starts, dtype=np.int64)

    on_round_times = slips(0)
    if step.has_round_times and not on_round_times.any():  # as in most tables, which are spared the sines
        return np.zeros(len(starts))
    angles = ((times - np.floor(times)) * math.tau).astype(np.float32)
    sines, cosines = (np.add.reduceat(part(angles), starts) for part in (np.sin, np.cos))
    return _phase(step, np.arctan2(sines, cosines, dtype=float), on_round_times, slips)


def nearest(times: Array, starts: Array) -> Array:
    """The steps of a table's times, which are counted from a point of their grid."""
    positions = np.floor(times + 0.5)
    off = times - positions
    if np.abs(off).max() < _CLEAR:
        return positions
    errors = _off(np.diff(off[:: len(off) // 100_000 + 1], append=off[0]))
    doubtful = _in_doubt(off, np.quantile(np.abs(errors - np.median(errors)), 0.9))
    follows = doubtful & np.roll(doubtful, 1)
    follows[starts] = False
    first_of_run = np.maximum.accumulate(np.where(follows, 0, np.arange(len(off))))
    return positions + np.rint(off - off[first_of_run])


class Scatter(NamedTuple):
    """The sums over a feed's stamps. Times are in ticks."""

    midnight: float
    stamps: int
    sines: float
    cosines: float
    slips: tuple[int, ...]  # at each phase
    errors: float = 0  # of the gaps, in steps
    squares: float = 0
    finer: int = 0  # gaps that are; one that does not even round to a step counts twice

    @classmethod
    def of_exact(cls, stamps: int, last: float, midnight: float, step: Step) -> "Scatter":
        """Of stamps that are whole steps apart. If they are many, as a history's are, their grid is the one to keep."""
        off = _off((last - midnight) / step.size)
        is_settled = stamps >= _FEW and round(off * _PHASES) != 0
        slips = (stamps if is_settled else 0, *[0] * (_PHASES - 1))
        sine, cosine = math.sin(off * math.tau), math.cos(off * math.tau)
        return cls(midnight, stamps, stamps * sine, stamps * cosine, slips)

    def adding(self, last: float, ticks: float, step: Step) -> "Scatter":
        """With the stamp that follows `last`."""
        midnight, stamps, sines, cosines, slips, errors, squares, finer = self
        start, gap = _off((last - midnight) / step.size), (ticks - last) / step.size
        end = start + (error := _off(gap))
        # The move slips at each phase whose middle between two steps lies on the way from start to end.
        low, high = sorted((math.floor((start + 0.5) * _PHASES), math.floor((end + 0.5) * _PHASES)))
        for crossed in range(low + 1, high + 1):
            k = crossed % _PHASES
            slips = (*slips[:k], slips[k] + 1, *slips[k + 1 :])
        sines, cosines = sines + math.sin(end * math.tau), cosines + math.cos(end * math.tau)
        finer += (gap < FINER) + (gap <= 0.5)
        return Scatter(midnight, stamps + 1, sines, cosines, slips, errors + error, squares + error**2, finer)

    def place(self, last: float, now: float, ticks: float, step: Step) -> tuple[float, int]:
        """The time of the step of `ticks`, and the steps to it from `last`, which was put at `now`."""
        origin, scatter, gaps = self.midnight, 0.0, self.stamps - 1
        if 2 * self.finer <= self.stamps:  # finer stamps keep to round times, as a table's bins do
            angle, drift = math.atan2(self.sines, self.cosines), self.stamps >= _FEW
            origin += step.size * _phase(step, angle, self.slips[0], self._slips_at, drift)
            # A quantile is no sum, so it is that of a normal distribution.
            scatter = 1.645 * math.sqrt(max(self.squares / gaps - (self.errors / gaps) ** 2, 0))
        start, end = (last - origin) / step.size, (ticks - origin) / step.size
        given = (now - origin) / step.size
        # If the grid has moved, the last stamp goes to its nearest step on the new one.
        before = round(given) if abs(_off(given)) < 0.5 / _PHASES else math.floor(start + 0.5)
        after = math.floor(end + 0.5)
        if _in_doubt(end - after, scatter) and _in_doubt(_off(start), scatter):
            after = before + round(end - start)
        return origin + after * step.size, after - before

    def _slips_at(self, phase: float) -> int:
        return self.slips[round(phase * _PHASES)]
