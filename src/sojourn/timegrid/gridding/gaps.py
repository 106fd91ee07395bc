"""Absent steps: how many to keep, and when a gap is rather a wrong stamp."""

import itertools

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.timegrid.gridding.lattice import Lattice
from sojourn.timegrid.times.clock import DAY, HOUR, YEAR, Step, holidays_in, wall_ticks
from sojourn.timegrid.times.stamps import Stamps

MOST_STEPS = 50_000_000  # a column of them takes 400 MB
ENOUGH = 5  # stamps, whose span shows what is far from them
WILD_YEARS = 9  # a series seldom pauses for so long, and a wrong decade lies beyond it
_KEPT_WHOLE = 2000  # a gap of up to this many steps, which cost little
_KEPT_BEFORE = 64  # absent steps before an omission, so that no lag reaches across it
# Where clocks and spreadsheets start counting.
_RESETS = np.array(["0001", "1899-12-30", "1900", "1904", "1970"], "M8[us]").view(np.int64)


def are_wild(ticks: Array, others: Array, anywhere: bool) -> Array:
    """Whether each lies far from the others.

    Where a clock starts counting, far is fifty mean gaps; `anywhere` else, it is three times the others' span. Plain
    numbers have no such unit as a year, so they must lie much further out.
    """
    dated, low, high = ticks.dtype.kind == "i", float(others.min()), float(others.max())
    beyond, span = np.maximum(low - ticks, ticks - high), high - low
    reset = np.abs(ticks[:, None] - _RESETS * 1.0).min(axis=1) <= DAY if dated else ticks == 0
    least = WILD_YEARS * YEAR if dated else 1e5
    reset &= beyond > max(50 * span / max(len(others) - 1, 1), least)
    return reset | (anywhere & (beyond > (max(3 * span, least) if dated else 1e4 * span)))


def refuse_wild_stamp(stamps: Stamps) -> None:
    """Refuse a few sorted stamps that lie far from all the others of their sequence."""
    far = stamps.moves >= (WILD_YEARS * YEAR if stamps.dated else stamps.moves.max(initial=10))
    for row in np.flatnonzero(far)[: 100 if stamps.dated else 1]:
        sequence = stamps.ends.searchsorted(row, "right")
        sides = [slice(stamps.starts[sequence], row + 1), slice(row + 1, stamps.ends[sequence])]
        sides.sort(key=lambda side: side.stop - side.start)
        few, many = (stamps.ticks[side] for side in sides)
        is_brief = np.ptp(few) < (30 * DAY if stamps.dated else 1)
        is_few = len(many) >= ENOUGH and len(few) <= max(2, len(many) / 100) and np.ptp(many) > 0
        if len(many) > 1 and (is_few or is_brief) and are_wild(few[:1], many, is_few)[0]:
            raise SojournError(
                f"The time {stamps.show(sides[0].start)} lies far from the others, which begin with "
                f"{stamps.show(sides[1].start)}. Correct it, or drop the row."
            )


def lay_out(lattice: Lattice, stamps: Stamps, step: Step, cycle: int) -> tuple[Array, Array, Array, int]:
    """Each row's step, each step's position, the whole cycles left out of long gaps, and the number of holidays."""
    starts, positions = stamps.starts, lattice.positions
    advances = np.diff(positions, prepend=0)
    moves = advances.copy()
    moves[starts] = 1
    moves -= (holidays := holidays_in(moves) if step.skips_holidays else 0)
    row, resumes, cycles = _cuts(lattice, stamps, moves, step, cycle).T
    np.subtract.at(moves, row, left_out := cycles * cycle)
    if (total := moves.sum(dtype=np.float64)) > MOST_STEPS:
        raise SojournError(
            f"At a step of {step} the data need {total:,.0f} steps, and the limit is {MOST_STEPS:,}. The longest "
            f"gap ends at {stamps.show(moves.argmax())}. Correct that time if it is wrong, give a coarser step= "
            "(--step), or split the data with sequence= (--sequence)."
        )
    step_of_row, so_far = np.cumsum(moves) - 1, np.cumsum(left_out)
    # What was left out later in the same gap lies between an omission and the row that ends the gap.
    later = so_far[np.searchsorted(row, row, "right") - 1] - so_far
    resumed = step_of_row[row] - (positions[row] - resumes - later)
    advance = np.ones(int(total), np.int64)
    advance[resumed] += left_out
    if step.skips_holidays:
        np.add.at(advance, step_of_row, holidays)
    advance[step_of_row[starts]] = advances[starts]
    omitted = np.column_stack([resumed, cycles])
    return step_of_row, np.cumsum(advance, out=advance), omitted, int(np.sum(holidays))


def _cuts(lattice: Lattice, stamps: Stamps, moves: Array, step: Step, cycle: int) -> Array:
    """For each omission: the row that ends its gap, the position just after it, and its number of cycles."""
    cuts, repeats = [], cycle == 1 or (cycle and step.unit != "month")  # months differ in length
    for row in np.flatnonzero(moves > _KEPT_WHOLE + 1) if repeats else ():
        first, last = marks = lattice.positions[row - 1 : row + 1]
        if cycle > 1 and not lattice.on_wall and stamps.zone:  # cycles repeat only between clock changes
            stride = max(1, int(HOUR // step.size), (last - first) // 1_000_000)
            probes = np.append(np.arange(first, last, stride), last)
            ticks = lattice.ticks_at(probes, stamps.ends.searchsorted(row, "right"))
            changes = np.flatnonzero(np.diff(wall_ticks(ticks, stamps.zone) - ticks))
            marks = np.unique([*marks, *probes[changes], *probes[changes + 1]])
        for before, after in itertools.pairwise(marks):
            cuts.append((row, after, (after - before - 1 - max(_KEPT_BEFORE, cycle)) // cycle))
    return np.array([cut for cut in cuts if cut[2] > 0], np.int64).reshape(-1, 3)
