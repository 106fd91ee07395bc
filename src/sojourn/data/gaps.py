"""Absent steps: how many to keep, and when a gap is rather a wrong stamp."""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.data import clock
from sojourn.data.clock import DAY, HOUR, YEAR, Step, holidays_in
from sojourn.data.lattice import Lattice
from sojourn.data.rows import Rows
from sojourn.data.stamps import Stamps
from sojourn.data.steps import Request, Steps
from sojourn.errors import SojournError

MOST_STEPS = 50_000_000
_KEPT_WHOLE = 2000  # a gap of up to this many steps
_KEPT_BEFORE = 64  # absent steps before an omission, so that no lag reaches across it
# Where clocks and spreadsheets start counting: the years 1, 1899, 1900, 1904 and 1970.
_RESET_DATES = ["0001-01-01", "1899-12-30", "1900-01-01", "1904-01-01", "1970-01-01"]
_RESETS = np.array(_RESET_DATES, "M8[us]").view(np.int64)


class Spread(NamedTuple):
    """Rows spread out over the steps that are kept."""

    step_of_row: Array
    ends: Array
    omitted: Array
    positions: Array  # (steps,) on the lattice
    absent: int  # steps without a row, those omitted included
    holidays: int


def untimed_rows(steps: Steps, stamps: Stamps, request: Request, rows: Rows) -> Array | None:
    """Rows with no response and no known state, and an empty, zero or wild stamp. Any other needs a time."""
    ticks, missing = stamps.ticks, stamps.missing
    names = [name for name in (*request.responses, request.known_states) if name in steps.columns]
    blank = np.all([pd.isna(steps.columns[name]) for name in names] or [missing & False], axis=0)
    for row in np.flatnonzero(missing & ~(blank & ~missing.all()))[:1]:
        raise SojournError(
            f"Column {request.time!r} has no time in {rows.name(row)}. Fill it in, or drop the row."
        )
    if blank.any() and not blank.all():
        low, high, others = ticks[~blank].min(), ticks[~blank].max(), ticks[blank].astype(float)
        beyond, span = np.maximum(low - others, others - high), float(high - low)
        reset = np.abs(others[:, None] - _RESETS).min(axis=1) <= DAY if stamps.dated else others == 0
        far = beyond > (9 * YEAR if stamps.dated else 1e5)
        missing[blank] |= far & (reset | (beyond > (3 if stamps.dated else 1e4) * span))
    return missing if missing.any() else None


def refuse_wild_stamp(stamps: Stamps, moves: Array, ends: Array, rows: Rows) -> None:
    """Refuse a few sorted stamps that lie far from all the others of their sequence."""
    if not len(moves) or (stamps.dated and moves.max() < 9 * YEAR):
        return
    ticks = stamps.ticks
    far = np.flatnonzero(moves >= (9 * YEAR if stamps.dated else moves.max()))[:100]
    for row in far[moves[far] > 0]:
        sequence = np.searchsorted(ends, row, "right")
        sides = (ends[sequence - 1] if sequence else 0, row), (row + 1, ends[sequence] - 1)
        (first, last), (low, high) = sorted(sides, key=lambda side: side[1] - side[0])
        few, many = last - first + 1, high - low + 1
        span, gap = float(ticks[high] - ticks[low]), float(moves[row])
        isolated = many >= 5 and few <= max(2, many / 100) and gap > (3 if stamps.dated else 1e4) * span
        reset = stamps.dated and many > 1 and np.abs(ticks[first] - _RESETS).min() <= DAY
        if (
            isolated
            or (ticks[last] == 0 and ticks[low] > 1e8 > span)
            or (reset and ticks[last] - ticks[first] < 30 * DAY and gap > 50 * span / (many - 1))
        ):
            raise SojournError(
                f"The time {stamps.show(first)} in {rows.name(first)} lies far from the others, which run "
                f"from {stamps.show(low)} to {stamps.show(high)}. Correct it, or drop the row."
            )


def spread(lattice: Lattice, stamps: Stamps, steps: Steps, step: Step, rows: Rows) -> Spread:
    """Give each row its step, leaving whole cycles out of long gaps."""
    starts, ends, cycle = steps.starts, steps.ends, None if steps.held else steps.cycle
    moves = np.diff(lattice.positions, prepend=0)
    moves[starts] = 1
    holidays = holidays_in(moves) if step.skips_holidays and not steps.held else 0
    moves -= holidays
    absent = int(moves.sum()) - int(np.count_nonzero(moves))
    row, resumes, cycles = _cuts(lattice, stamps, moves, ends, step, cycle).T
    left_out = cycles * (cycle or 0)
    np.subtract.at(moves, row, left_out)
    if (total := moves.sum(dtype=np.float64)) > MOST_STEPS:
        widest = moves.argmax()
        raise SojournError(
            f"At a step of {step} the data need {total:,.0f} steps, and the limit is {MOST_STEPS:,}. "
            f"The longest gap ends at {stamps.show(widest)} in {rows.name(widest)}. Correct that time if it is "
            "wrong, give a coarser step= (--step), or split the data with sequence= (--sequence)."
        )
    step_of_row = np.cumsum(moves) - 1
    # What was left out later in the same gap lies between an omission and the row that ends the gap.
    so_far = np.cumsum(left_out)
    later = so_far[np.searchsorted(row, row, "right") - 1] - so_far
    resumed = step_of_row[row] - (lattice.positions[row] - resumes - later)
    advance = np.ones(int(total), np.int64)
    advance[resumed] += left_out
    if step.skips_holidays:
        np.add.at(advance, step_of_row, holidays)
    advance[step_of_row[starts]] = lattice.positions[starts] - np.append(0, lattice.positions[ends[:-1] - 1])
    omitted, positions = np.column_stack([resumed, cycles]), np.cumsum(advance, out=advance)
    return Spread(step_of_row, step_of_row[ends - 1] + 1, omitted, positions, absent, int(np.sum(holidays)))


def _cuts(
    lattice: Lattice, stamps: Stamps, moves: Array, ends: Array, step: Step, cycle: int | None
) -> Array:
    """For each omission: the row that ends its gap, the position just after it, and its number of cycles."""
    cuts = []
    if cycle is not None and (step.unit != "month" or cycle == 1):  # months differ in length
        for row in np.flatnonzero(moves > _KEPT_WHOLE + 1).tolist():
            marks = [lattice.positions[row - 1], lattice.positions[row]]
            if cycle > 1 and not lattice.on_wall:
                sequence = int(np.searchsorted(ends, row, "right"))
                marks[1:1] = _clock_changes(lattice, stamps, row, sequence, step)
            for before, after in itertools.pairwise(marks):
                cycles = (after - before - 1 - max(_KEPT_BEFORE, cycle)) // cycle
                if cycles > 0:
                    cuts.append((row, after, cycles))
    return np.array(cuts, np.int64).reshape(-1, 3)


def _clock_changes(lattice: Lattice, stamps: Stamps, row: int, sequence: int, step: Step) -> list[int]:
    """Positions on either side of each clock change in a gap, since cycles repeat only between changes."""
    if stamps.zone is None or stamps.zone.utcoffset(None) is not None:
        return []
    first, last = lattice.positions[row - 1 : row + 1]
    stride = max(1, int(HOUR // step.size), (last - first) // 1_000_000)
    probes = np.append(np.arange(first, last, stride), last)
    ticks = lattice.ticks_at(probes, np.array([sequence]))
    changes = np.flatnonzero(np.diff(clock.wall_ticks(ticks, stamps.zone) - ticks))
    return sorted({*probes[changes], *probes[changes + 1]})
