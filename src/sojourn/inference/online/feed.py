"""One sequence's readings in the order in which they arrive."""

import copy
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from sojourn.errors import SojournError
from sojourn.inference.online.cells import OUT_OF_RANGE, UNREADABLE, Row
from sojourn.inference.online.clock import Clock, Time, ticks_of, time_from_json, time_to_json
from sojourn.inference.online.filter import Filter, FilterModel
from sojourn.inference.online.revision import Revision
from sojourn.timegrid.gridding.gaps import WILD_YEARS
from sojourn.timegrid.tables.columns import MISSING_CODES
from sojourn.timegrid.times.clock import Step
from sojourn.timegrid.times.spacing import ON_SCHEDULE, keeps_schedule

MOST_LEAPS = 3  # that can be undone; each keeps a filter in memory
_LONGEST_GAP = 10**12  # steps; a longer one is a wrong stamp
_YEARS = range(1000, 3000)  # so that no arithmetic leaves the range of a datetime
_ONE_DIFFERENCE = 0.45  # of a step: a difference over more or less than this stands for no step's
# A feed has no column to compare a code such as -999 with, so its residual decides. 99 and 999 may be real alarms.
_CODES = frozenset(code for code in MISSING_CODES if not 0 < code < 9999)
_WILD_RESIDUAL = 6  # which a real reading has twice in a billion


def _placed(clock: Clock, stamp: Time, is_change: bool) -> tuple[Time, int] | None:
    """The time at which a reading counts, and the steps to it. None if no grid holds it, as a weekend may not."""
    if getattr(stamp, "year", 2000) not in _YEARS:
        return None
    try:
        time = clock.step_from(stamp) if is_change else stamp
        steps = clock.steps_to(time)
    except (SojournError, OverflowError):
        return None
    return (time, steps) if abs(steps) < _LONGEST_GAP else None


class Leap(NamedTuple):
    """A long gap, which may turn out to be a jump of the clock."""

    filter: Filter
    end: Time  # the first stamp after the gap
    weight: float = 0  # its steps, times the readings since the last: how much it matters to undo it


class Feed:
    """Decides which step a reading belongs to, or that it is skipped.

    A clock that jumps ahead would make every later reading late. So the filter from before a long gap is kept,
    and comes back if two readings in a row lie inside that gap, as those of a replay never do. They could also
    be delayed ones, so the filter that is left comes back in turn if its stamps go on.

    A `Leap` and a `Revision` both begin with a filter and a time, so they are saved and carried over alike.
    """

    def __init__(self, model: FilterModel) -> None:
        self.filter = Filter(model)
        self.first: Time = None
        self._step_began: float | None = None  # the ticks of the first reading in the last step
        self.gaps = 0, 0  # between the rows of a log of changes: how many were one step, and how many in all
        self.leaps: list[Leap] = []  # each with the filter from before it
        self.revision: Revision | None = None
        self._undone: Leap | None = None  # with the filter from after it
        self._objection: tuple[Row, Time] | None = None  # the last reading, if it lay inside a long gap

    def take(self, reading: Mapping[str, Any], flags: list[str]) -> bool:
        """False if it was skipped."""
        clock, model = self.filter.clock, self.filter.model
        column = model.spec.time
        if column is None or column not in reading:
            if clock.now is None and model.spec.reads_time:
                raise SojournError(
                    f"The model follows the clock, so a reading needs its time under {column!r}."
                )
            self.revision = None
            self._advance(model.cells.read(reading, flags), clock.ahead(1), 1, flags)
            return True
        beside = model.spec.time_of_day
        cells = (reading[column], reading[beside]) if beside and beside in reading else (reading[column],)
        if (stamp := clock.read(*cells)) is None:
            flags.append(f"{column}: {UNREADABLE}")
            return False
        return self._take_at(reading, stamp, flags)

    def _take_at(self, reading: Mapping[str, Any], stamp: Time, flags: list[str]) -> bool:
        clock, spec = self.filter.clock, self.filter.model.spec
        if (placed := _placed(clock, stamp, spec.hold and not keeps_schedule(*self.gaps))) is None:
            flags.append(f"{spec.time}: {OUT_OF_RANGE}")
            return False
        time, steps = placed
        if spec.hold and clock.step and not clock.step.follows_calendar and steps >= 0:
            self._count_gap(ticks_of(stamp), clock.step)
        if steps > 1 and steps > clock.leap:
            steps = self._leap(time, steps)
        elif steps < 0 and self._goes_back(reading, time, steps):
            flags.append(f"{spec.time}: went back")
            return self._take_at(reading, stamp, flags)
        elif steps == 0:
            if self._revises(reading, stamp, flags):
                return True
            clock.notice(time)
        if steps < 1:
            flags.append(f"{spec.time}: {'late' if steps else 'repeated'}")
            return False
        if steps > 1 and not spec.hold:
            flags.append(f"{spec.time}: gap of {steps - 1}")
        if clock.now is None:
            self.first = time
        before, self._step_began = self._step_began, ticks_of(stamp)
        cells, step = self.filter.model.cells, clock.step
        if cells.differenced and step and not spec.hold and before is not None:
            is_one_step = step.unit == "workday" or step.is_about(self._step_began - before, _ONE_DIFFERENCE)
            if not is_one_step:
                self.filter.forget_readings()
        row, self._objection = cells.read(reading, flags), None
        if spec.hold or spec.duplicates:
            self.revision = Revision(self.filter.copy(), time, steps, ticks_of(stamp), [dict(row)])
        self._advance(row, time, steps, flags)
        return True

    def _count_gap(self, ticks: float, step: Step) -> None:
        last = self._step_began if self.revision is None else self.revision.stamp
        if last is not None and ticks > last:
            self.gaps = self.gaps[0] + step.is_about(ticks - last, ON_SCHEDULE), self.gaps[1] + 1

    def _revises(self, reading: Mapping[str, Any], stamp: Time, flags: list[str]) -> bool:
        """Filters the last step again, if the model has a use for a second row in it."""
        cells = self.filter.model.cells
        revision = self.revision and self.revision.with_row(cells.read(reading, []), ticks_of(stamp))
        if revision is None or (row := revision.row()) is None:
            return False
        if len(revision.rows) > 1:
            flags.append(f"{cells.spec.time}: repeated")
        self.revision, self.filter = revision, revision.before.copy()
        self._advance(cells.read({**reading, **row}, flags), revision.time, revision.steps, flags)
        return True

    def _advance(self, row: Row, time: Time, steps: int, flags: list[str]) -> None:
        if not _CODES.isdisjoint(row.values()):
            trial = self.filter.copy()
            trial.advance(row, time, steps, [])
            # A meter's reading that cannot be judged would spoil the next difference.
            residuals = dict.fromkeys(self.filter.model.cells.differenced, math.inf)
            residuals |= trial.residuals(_middle) | trial.gap_residuals(_middle)
            for name, residual in residuals.items():
                if row.get(name) in _CODES and abs(residual) > _WILD_RESIDUAL:
                    flags.append(f"{name}: {OUT_OF_RANGE}")
                    del row[name]
        self.filter.advance(row, time, steps, flags)

    def _leap(self, time: Time, steps: int) -> int:
        """The steps to `time`, from the filter that is to go on."""
        readings = self.filter.count - (self.leaps[-1].filter.count if self.leaps else 0)
        leap, undone = Leap(self.filter.copy(), time, steps * readings), self._undone
        if undone and ticks_of(time) >= ticks_of(undone.end):
            onward = undone.filter.clock.steps_to(time)
            if onward < 1:
                return onward
            if onward <= undone.filter.clock.leap:
                self.filter, self._undone = undone.filter, None
                leap, steps = leap._replace(end=undone.end), onward
        if len(self.leaps) == MOST_LEAPS:
            self.leaps.remove(min(self.leaps, key=lambda item: item.weight))
        self.leaps.append(leap)
        return steps

    def _goes_back(self, reading: Mapping[str, Any], time: Time, steps: int) -> bool:
        """Undoes the leap over `time`, if the reading before lay in the same gap, and takes that one."""
        objection, self._objection = self._objection, None
        clock, model = self.filter.clock, self.filter.model
        if (clock.step and -steps <= clock.leap) or (place := self._gap_at(time)) is None:
            return False
        if not objection or ticks_of(objection[1]) >= ticks_of(time) or self._gap_at(objection[1]) != place:
            self._objection = model.cells.read(reading, []), time
            return False
        self._undone = Leap(self.filter, self.leaps[-1].end if self.leaps else self.first)
        self.filter = self.leaps[place].filter if place >= 0 else Filter(model)
        del self.leaps[max(place, 0) :]
        self._take_at(*objection, [])
        return True

    def _gap_at(self, time: Time) -> int | None:
        """The leap that passed over `time`, or -1 if it is too long before the first stamp for a replay."""
        for place, leap in enumerate(self.leaps):
            if ticks_of(time) < ticks_of(leap.end) and leap.filter.clock.steps_to(time) > 0:
                return place
        clock = self.filter.clock
        years = getattr(self.first, "year", 0) - getattr(time, "year", 0)
        steps = clock.steps_to(self.first) - clock.steps_to(time)
        return -1 if steps > clock.leap * self.filter.count or years > WILD_YEARS else None

    def carried(self, model: FilterModel) -> "Feed":
        """Under another model."""
        feed = copy.copy(self)
        feed.filter = self.filter.carried(model)
        read = feed.filter.clock.read

        def carried(kept: Any) -> Any:
            return kept and type(kept)(kept[0].carried(model), read(kept[1]), *kept[2:])

        feed.first = read(self.first)
        feed.leaps, feed._undone = list(map(carried, self.leaps)), carried(self._undone)
        feed._objection = self._objection and (self._objection[0], read(self._objection[1]))
        feed.revision = carried(self.revision) if model.spec.hold or model.spec.duplicates else None
        return feed

    def saved(self) -> dict[str, Any]:
        def saved(kept: Leap | Revision | None) -> list[Any] | None:
            return kept and [kept[0].saved(), time_to_json(kept[1]), *kept[2:]]

        return {
            "filter": self.filter.saved(),
            "first": time_to_json(self.first),
            "step_began": self._step_began,
            "gaps": self.gaps,
            "leaps": list(map(saved, self.leaps)),
            "revision": saved(self.revision),
            "undone": saved(self._undone),
            "objection": self._objection and [self._objection[0], time_to_json(self._objection[1])],
        }

    def restore(self, saved: dict[str, Any]) -> None:
        def restored(kind: type, kept: list[Any] | None) -> Any:
            return kept and kind(Filter(model).restore(kept[0]), time_from_json(kept[1]), *kept[2:])

        model = self.filter.model
        self.filter.restore(saved["filter"])
        self._step_began, self.gaps = saved["step_began"], tuple(saved["gaps"])
        self.first = time_from_json(saved["first"])
        self.leaps = [restored(Leap, leap) for leap in saved["leaps"]]
        self.revision, self._undone = restored(Revision, saved["revision"]), restored(Leap, saved["undone"])
        self._objection = (objection := saved["objection"]) and (objection[0], time_from_json(objection[1]))


def _middle(_: str) -> float:
    return 0.5
