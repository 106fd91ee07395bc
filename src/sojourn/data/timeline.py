"""Rows with time stamps, as equal steps."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.data import clock, gaps, merging, zones
from sojourn.data.clock import DAY, Step
from sojourn.data.lattice import Lattice, place, sequence_numbers
from sojourn.data.rows import Rows, counted
from sojourn.data.spacing import infer_step, typical_gaps
from sojourn.data.stamps import Stamps
from sojourn.data.steps import Request, Steps
from sojourn.errors import SojournError


def put_on_grid(steps: Steps, stamps: Stamps, request: Request, rows: Rows) -> Steps:
    """Sort each sequence by time and give it a step for each point of the grid.

    On entry each row is a step, and `stamps` and `rows` are in the order of those steps.
    """
    if request.timezone is not None:
        stamps = zones.in_zone(stamps, clock.parse_zone(request.timezone), steps.ends, rows)
    moves = _moves(stamps, steps.ends)
    if len(moves) and moves.min() < 0:
        zones.refuse_false_order(stamps, moves, rows)
        order = _time_order(stamps, steps.ends)
        steps = _note(steps.take(order), f"Rows were sorted by {request.time}.")
        stamps, rows = stamps.take(order), rows.take(order)
        moves = _moves(stamps, steps.ends)
    gaps.refuse_wild_stamp(stamps, moves, steps.ends, rows)
    if np.count_nonzero(moves) < len(steps) - len(steps.ends):
        fresh = np.append(True, moves > 0)
        fresh[steps.starts] = True
        steps = _without_duplicates(steps, fresh, stamps, rows)
        stamps, rows = stamps.take(fresh), rows.take(fresh)
        moves = _moves(stamps, steps.ends)
    step, finer = _choose_step(stamps, moves, request)
    zone = stamps.zone_name if request.timezone is None else str(request.timezone)
    steps = replace(steps, step=step.setting, timezone=zone, cycle=clock.cycle_steps(step, request.periods))
    if _on_grid_already(stamps, moves, len(steps.ends), step):
        time = clock.to_stamps(stamps.ticks, stamps.zone) if stamps.dated else stamps.ticks
        return replace(steps, time=time)
    lattice = place(stamps, steps.ends, step, finer, rows)
    spread = gaps.spread(lattice, stamps, steps.ends, step, steps.cycle, rows)
    if finer is None and (moved := _count_moved(lattice, stamps, steps.ends, step)):
        steps = _note(
            steps, f"Moved {counted(moved, 'time')} to the nearest step, by over a quarter of a step."
        )
    if spread.holidays:
        steps = _note(
            steps,
            f"Left out {counted(spread.holidays, 'holiday')}: up to {clock.MOST_HOLIDAYS} absent working days in a row "
            "are no steps. To count them as missing, give step='1B' (--step 1B).",
        )
    steps = _fill(steps, spread, request, finer is not None, rows)
    return replace(steps, time=_times(lattice, spread, stamps))


def _note(steps: Steps, note: str) -> Steps:
    return replace(steps, notes=(*steps.notes, note))


def _moves(stamps: Stamps, ends: Array) -> Array:
    """The time from each row to the next; zero from one sequence to another."""
    moves = np.diff(stamps.ticks)
    moves[ends[:-1] - 1] = 0
    return moves


def _time_order(stamps: Stamps, ends: Array) -> Array:
    if len(ends) == 1:
        return np.argsort(stamps.ticks, kind="stable")
    return np.lexsort((stamps.ticks, sequence_numbers(ends)))


def _without_duplicates(steps: Steps, fresh: Array, stamps: Stamps, rows: Rows) -> Steps:
    columns = merging.drop_duplicates(steps.columns, fresh, stamps, rows)
    kept = np.cumsum(fresh) - 1
    steps = replace(steps, columns=columns, ends=kept[steps.ends - 1] + 1, step_of_row=steps.to_rows(kept))
    return _note(steps, f"Dropped {counted(len(fresh) - len(steps), 'duplicate row')}.")


def _choose_step(stamps: Stamps, moves: Array, request: Request) -> tuple[Step, Step | None]:
    """The step of the grid and, if the stamps are finer than that, their own."""
    own = infer_step(stamps, moves)
    if request.step is None:
        if own is None and moves.any():
            raise SojournError(
                f"The times in {request.time!r} keep to no regular step. Give one with step= (--step), to "
                "which readings are then averaged, or leave out time= to take each row as one step."
            )
        return own or (Step(DAY, "microsecond") if stamps.dated else Step(1, "number")), None
    step = Step.parse(request.step)
    if stamps.dated and step.unit == "number":
        if stamps.unix_unit is None:
            raise SojournError(
                f"Column {request.time!r} holds dates, so the step needs a unit, as in "
                f"'{step.setting}min' or '{step.setting}D'."
            )
        step = Step(max(1, round(step.size * stamps.unix_unit)), "microsecond")
    if own is None and moves.any() and np.median(typical_gaps(moves)) < 0.85 * step.length:
        return step, Step(1, "microsecond") if stamps.dated else Step(step.size / 1e6, "number")
    return step, own if own is not None and own.length < 0.85 * step.length else None


def _on_grid_already(stamps: Stamps, moves: Array, sequences: int, step: Step) -> bool:
    if step.unit in ("month", "workday") or stamps.offsets is not None or len(moves) < sequences:
        return False
    size = int(step.size) if stamps.dated else step.size
    return np.count_nonzero(moves == size) == len(moves) + 1 - sequences


def _count_moved(lattice: Lattice, stamps: Stamps, ends: Array, step: Step) -> int:
    on_grid = lattice.ticks_at(lattice.positions, sequence_numbers(ends))
    ticks = stamps.wall if lattice.on_wall else stamps.ticks
    return int(np.count_nonzero(np.abs(on_grid - ticks) > step.length / 4))


def _fill(steps: Steps, spread: gaps.Spread, request: Request, binned: bool, rows: Rows) -> Steps:
    """Move the columns to their steps."""
    columns, taken, length = steps.columns, spread.step_of_row, int(spread.ends[-1])
    shared = np.diff(taken) == 0
    step = Step.parse(steps.step)
    size = f"A step is {step}" + f" in units of {request.time}" * (step.unit == "number")
    if shared.any():
        columns = {
            name: merging.average(name, column, request, taken, binned, rows)
            for name, column in columns.items()
        }
        taken = taken[np.append(True, ~shared)]
        involved = np.count_nonzero(np.append(shared, False) | np.append(False, shared))
        merged = involved - np.count_nonzero(shared)
        steps = _note(steps, f"Averaged {involved:,} rows into {counted(merged, 'step')}. {size}.")
    if spread.absent:
        columns = {name: merging.scatter(column, taken, length) for name, column in columns.items()}
        for name in request.sequence:
            columns[name] = steps.columns[name][steps.starts].repeat(np.diff(spread.ends, prepend=0))
        total = len(taken) + spread.absent
        steps = _note(
            steps, f"The data have no row for {spread.absent:,} of {total:,} steps, taken as missing. {size}."
        )
    unmoved = not spread.absent and not shared.any()
    step_of_row = steps.step_of_row if unmoved else steps.to_rows(spread.step_of_row)
    return replace(steps, columns=columns, ends=spread.ends, step_of_row=step_of_row, omitted=spread.omitted)


def _times(lattice: Lattice, spread: gaps.Spread, stamps: Stamps) -> pd.DatetimeIndex | Array:
    sequences = sequence_numbers(spread.ends)
    if stamps.offsets is None or lattice.on_wall:
        return lattice.stamps_at(spread.positions, sequences, stamps)
    # Changing offsets make no zone, so these are local times; an absent step has the offset of the last row.
    last_row = np.searchsorted(spread.step_of_row, np.arange(spread.ends[-1]), "right") - 1
    return clock.to_stamps(lattice.ticks_at(spread.positions, sequences) + stamps.offsets[last_row])
