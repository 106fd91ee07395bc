"""One sequence's readings in the order in which they arrive."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sojourn.data.columns import MISSING_CODES
from sojourn.errors import SojournError
from sojourn.inference.online.cells import OUT_OF_RANGE, UNREADABLE
from sojourn.inference.online.clock import Clock, Time
from sojourn.inference.online.filter import Filter, Machinery

_LONGEST_GAP = 10**12
_YEARS = range(1000, 3000)
_LEAP = 50  # steps; a stamp that far from those before and after it is taken to be wrong
# A feed has no column to compare a code such as -999 with, so its residual decides. 99 and 999 may be real alarms.
_CODES = frozenset(code for code in MISSING_CODES if not 0 < code < 9999)
_WILD_RESIDUAL = 6


def _steps_to(clock: Clock, time: Time) -> int | None:
    """None for a time that no grid holds, such as a weekend among working days."""
    try:
        steps = clock.steps_to(time)
    except (SojournError, OverflowError):
        return None
    return steps if abs(steps) < _LONGEST_GAP and getattr(time, "year", 2000) in _YEARS else None


class Feed:
    """Decides which step a reading belongs to, or that it is skipped.

    One stamp far in the future would make every later reading late. So the filter from before a leap is
    kept until a second stamp confirms it, and comes back if instead two in a row lie well before it.
    """

    def __init__(self, machinery: Machinery) -> None:
        self.filter = Filter(machinery)
        self._before_leap: Filter | None = None
        self._objection: tuple[Mapping[str, Any], Time] | None = None  # the last reading from before the leap

    def take(self, reading: Mapping[str, Any], flags: list[str]) -> bool:
        """False if it was skipped."""
        clock, machinery = self.filter.clock, self.filter.machinery
        column = machinery.spec.time
        if column is None or column not in reading:
            if clock.now is None and machinery.spec.reads_time:
                raise SojournError(
                    f"The model follows the clock, so a reading needs its time under {column!r}."
                )
            self._advance(reading, clock.ahead(1), 1, flags)
            return True
        if (time := clock.read(reading[column])) is None:
            flags.append(f"{column}: {UNREADABLE}")
            return False
        if (steps := _steps_to(clock, time)) is None:
            flags.append(f"{column}: {OUT_OF_RANGE}")
            return False
        if steps < 1:
            return self._take_late(reading, time, steps, flags)
        self._before_leap = self.filter.copy() if steps > _LEAP or clock.now is None else None
        self._objection = None
        if steps > 1:
            flags.append(f"{column}: gap of {steps - 1}")
        self._advance(reading, time, steps, flags)
        return True

    def _advance(self, reading: Mapping[str, Any], time: Time, steps: int, flags: list[str]) -> None:
        row = self.filter.machinery.cells.read(reading, flags)
        if not _CODES.isdisjoint(row.values()):
            trial = self.filter.copy()
            trial.advance(dict(row), time, steps, [])
            rng = np.random.default_rng(0)
            for name, residual in (trial.residuals(rng) | trial.gap_residuals(rng)).items():
                if row.get(name) in _CODES and abs(residual) > _WILD_RESIDUAL:
                    flags.append(f"{name}: {OUT_OF_RANGE}")
                    del row[name]
        self.filter.advance(row, time, steps, flags)

    def _take_late(self, reading: Mapping[str, Any], time: Time, steps: int, flags: list[str]) -> bool:
        earlier, objection, column = self._before_leap, self._objection, self.filter.machinery.spec.time
        if earlier is not None and steps < -_LEAP and earlier.clock.steps_to(time) > 0:
            if objection is not None and self.filter.clock.steps_to(objection[1]) < steps:
                self.filter = earlier
                flags.append(f"{column}: went back")
                self.take(objection[0], [])
                return self.take(reading, flags)
            self._objection = dict(reading), time
        flags.append(f"{column}: {'late' if steps else 'repeated'}")
        return False
