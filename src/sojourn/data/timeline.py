"""Rows with time stamps, as equal steps."""

from dataclasses import replace

import numpy as np

from sojourn.arrays import Array
from sojourn.data import clock, gaps, merging, spacing, zones
from sojourn.data.clock import Step
from sojourn.data.lattice import place, sequence_numbers
from sojourn.data.rows import Rows, counted
from sojourn.data.stamps import Stamps
from sojourn.data.steps import Request, Steps
from sojourn.errors import SojournError


def in_time_order(steps: Steps, stamps: Stamps, request: Request, rows: Rows) -> tuple[Steps, Stamps, Rows]:
    """Each sequence sorted by time, with one step for each stamp. On entry each row is a step."""
    if (untimed := gaps.untimed_rows(steps, stamps, request, rows)) is not None:
        steps, stamps, rows = _without_untimed(steps, stamps, rows, untimed)
    if request.timezone is not None:
        stamps = zones.in_zone(stamps, clock.parse_zone(request.timezone), steps.ends, rows)
    if (moves := _moves(stamps, steps.ends)).min(initial=0) < 0:
        zones.refuse_false_order(stamps, moves, rows)
        order = np.lexsort((stamps.ticks, steps.owners))
        steps = steps.take(order).noting(f"Rows were sorted by {request.time}.")
        stamps, rows = stamps.take(order), rows.take(order)
        moves = _moves(stamps, steps.ends)
    gaps.refuse_wild_stamp(stamps, moves, steps.ends, rows)
    if not (repeats := len(steps) - len(steps.ends) - np.count_nonzero(moves)):
        return steps, stamps, rows
    fresh = np.append(True, moves > 0)
    fresh[steps.starts] = True
    groups = np.cumsum(fresh) - 1
    columns = {
        name: merging.settle(name, v, request, groups, stamps, rows) for name, v in steps.columns.items()
    }
    steps = replace(
        steps, columns=columns, ends=groups[steps.ends - 1] + 1, step_of_row=steps.to_rows(groups)
    )
    kept = f", and took the {request.duplicates} value of each time" * bool(request.duplicates)
    return (
        steps.noting(f"Dropped {counted(repeats, 'duplicate row')}{kept}."),
        stamps.take(fresh),
        rows.take(fresh),
    )


def _without_untimed(steps: Steps, stamps: Stamps, rows: Rows, untimed: Array) -> tuple[Steps, Stamps, Rows]:
    """Such a row gets the step of the row before it or, at the start of a sequence, after it."""
    timed, kept = np.flatnonzero(~untimed), ~untimed
    # A sequence of nothing else keeps one missing step, at the time of a neighbour.
    kept[steps.starts[np.logical_and.reduceat(untimed, steps.starts)]] = True
    ends = (counts := np.cumsum(kept))[steps.ends - 1]
    steps = replace(
        steps,
        columns={name: column[kept] for name, column in steps.columns.items()},
        ends=ends,
        step_of_row=steps.to_rows(np.maximum(counts - 1, np.append(0, ends)[steps.owners])),
        untimed=steps.to_rows(untimed),
    ).noting(
        f"Left out {counted(untimed.sum(), 'row')} with neither a time nor a value, from "
        f"{rows.name(untimed.argmax())}. In results each has the state of the row beside it."
    )
    return steps, stamps.take(timed[np.maximum(np.cumsum(~untimed)[kept] - 1, 0)]), rows.take(kept)


def put_on_grid(steps: Steps, stamps: Stamps, rows: Rows, request: Request) -> Steps:
    """Give each sequence a step for each point of the grid, from what `in_time_order` gave."""
    moves = _moves(stamps, steps.ends)
    step, finer = _choose_step(stamps, moves, request)
    zone = stamps.zone_name if request.timezone is None else str(request.timezone)
    cycle = clock.cycle_steps(step, request.periods)
    steps = replace(steps, step=step.setting, timezone=zone, cycle=cycle, held=request.hold)
    is_even = step.unit not in ("month", "workday") and stamps.offsets is None and moves.any()
    if is_even and np.count_nonzero(moves == step.size) == len(steps) - len(steps.ends):
        return replace(
            steps, time=clock.to_stamps(stamps.ticks, stamps.zone) if stamps.dated else stamps.ticks
        )
    lattice = place(stamps, steps.ends, step, finer, rows)
    late = (stamps.wall if lattice.on_wall else stamps.ticks) - lattice.ticks_of_rows(steps.ends)
    if request.hold:  # a change shows at the first step that it does not come after
        lattice = replace(
            lattice, positions=lattice.positions + (late > (1 if stamps.dated else step.size * 1e-6))
        )
    elif finer is None and (moved := np.count_nonzero(np.abs(late) > step.length / 4)):
        steps = steps.noting(
            f"Moved {counted(moved, 'time')} to the nearest step, by over a quarter of a step."
        )
    spread = gaps.spread(lattice, stamps, steps, step, rows)
    if spread.holidays:
        steps = steps.noting(
            f"Left out {counted(spread.holidays, 'holiday')}: up to {clock.MOST_HOLIDAYS} absent working days in a row "
            "are no steps. To count them as missing, give step='1B' (--step 1B)."
        )
    steps = _fill(steps, spread, request, finer is not None, rows)
    ticks = lattice.ticks_at(spread.positions, sequence_numbers(spread.ends))
    if lattice.on_wall or not stamps.dated:
        return replace(steps, time=clock.at_wall(ticks, stamps.zone) if stamps.dated else ticks)
    if (
        stamps.offsets is not None
    ):  # they make no zone, so these are local times, by the offset of the last row
        ticks += stamps.offsets[np.searchsorted(spread.step_of_row, np.arange(len(steps)), "right") - 1]
    return replace(steps, time=clock.to_stamps(ticks, stamps.zone))


def _moves(stamps: Stamps, ends: Array) -> Array:
    """The time from each row to the next; zero from one sequence to another."""
    moves = np.diff(stamps.ticks)
    moves[ends[:-1] - 1] = 0
    return moves


def _choose_step(stamps: Stamps, moves: Array, request: Request) -> tuple[Step, Step | None]:
    """The step of the grid and, if the stamps are to be put in bins, their own."""
    own = (spacing.step_of_changes if request.hold else spacing.infer_step)(stamps, moves)
    if request.step is None and own is None and moves.any():
        others = (
            ", to which readings are then averaged, or leave out time= to take each row as one step. If the rows "
            "are a log of changes, give hold=True (--hold)"
        )
        raise SojournError(
            f"The times in {request.time!r} keep to no regular step. Give one with step= (--step)"
            f"{'' if request.hold else others}."
        )
    step = own or Step.of(clock.DAY if stamps.dated else 1, stamps.dated)
    if request.step is not None and (step := Step.parse(request.step)).unit == "number" and stamps.dated:
        if stamps.unix_unit is None:
            raise SojournError(
                f"Column {request.time!r} holds dates, so the step needs a unit, as in "
                f"'{step.setting}min' or '{step.setting}D'."
            )
        step = Step.of(max(1, step.size * stamps.unix_unit), dated=True)
    finest = Step.of(1 if stamps.dated else step.size / 1e6, stamps.dated)
    if request.hold:
        return step, None if own and own.length % step.length == 0 else finest
    if own is None and moves.any() and np.median(spacing.typical_gaps(moves)) < 0.85 * step.length:
        return step, finest
    return step, own if own is not None and own.length < 0.85 * step.length else None


def _fill(steps: Steps, spread: gaps.Spread, request: Request, binned: bool, rows: Rows) -> Steps:
    """Move the columns to their steps."""
    columns, taken, length = steps.columns, spread.step_of_row, int(spread.ends[-1])
    shared, step = np.diff(taken) == 0, Step.parse(steps.step)
    size = f"A step is {step}" + f" in units of {request.time}" * (step.unit == "number")
    if request.hold:
        brief = f", and left out {shared.sum():,} that ended before the next step" * bool(shared.any())
        steps = steps.noting(
            f"Held the values of {counted(len(taken), 'row')} over {length:,} steps{brief}. {size}."
        )
    elif shared.any():
        columns = {name: merging.merge(name, v, request, taken, binned, rows) for name, v in columns.items()}
        taken = taken[np.append(True, ~shared)]
        involved = np.count_nonzero(np.append(shared, False) | np.append(False, shared))
        verb = (
            "Averaged"
            if binned or request.duplicates in (None, "mean")
            else f"Put the {request.duplicates} of"
        )
        steps = steps.noting(
            f"{verb} {involved:,} rows into {counted(involved - shared.sum(), 'step')}. {size}."
        )
    if spread.absent or request.hold:
        columns = merging.scatter(columns, taken, length, request.hold)
        for name in request.sequence:
            columns[name] = steps.columns[name][steps.starts].repeat(np.diff(spread.ends, prepend=0))
    if spread.absent and not request.hold:
        absent = f"{spread.absent:,} of {len(taken) + spread.absent:,} steps"
        steps = steps.noting(f"The data have no row for {absent}, taken as missing. {size}.")
    step_of_row = steps.to_rows(spread.step_of_row) if spread.absent or shared.any() else steps.step_of_row
    return replace(steps, columns=columns, ends=spread.ends, step_of_row=step_of_row, omitted=spread.omitted)
