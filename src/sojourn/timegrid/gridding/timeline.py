"""Rows with time stamps, as equal steps."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.timegrid.gridding import gaps, merging
from sojourn.timegrid.gridding.lattice import place
from sojourn.timegrid.gridding.order import refuse_false_order
from sojourn.timegrid.gridding.phase import FINER
from sojourn.timegrid.rows import counted
from sojourn.timegrid.steps import Request, Steps
from sojourn.timegrid.times import clock, spacing
from sojourn.timegrid.times.clock import DAY, MOST_HOLIDAYS, Step
from sojourn.timegrid.times.stamps import Stamps


def in_time_order(steps: Steps, stamps: Stamps, request: Request) -> tuple[Steps, Stamps]:
    """Each sequence sorted by time, with one step for each stamp. On entry each row is a step."""
    untimed = _untimed(steps, stamps, request)
    if request.timezone is not None:
        stamps = stamps.in_zone(clock.parse_zone(request.timezone))
    if untimed.any():
        steps, stamps = _as_duplicates(steps, stamps, untimed, request)
    if stamps.moves.min(initial=0) < 0:
        refuse_false_order(stamps)
        order = np.lexsort((stamps.ticks, steps.owners))
        steps = steps.take(order).noting(f"Rows were sorted by {request.time}.")
        stamps = stamps.take(order, steps.ends)
    gaps.refuse_wild_stamp(stamps)
    if not (repeats := len(steps) - len(steps.ends) - np.count_nonzero(stamps.moves)):
        return steps, stamps
    if (repeats := repeats - untimed.sum()) > 0:
        kept = f", and took each time's {request.duplicates} value" if request.duplicates else ""
        steps = steps.noting(f"Dropped {counted(repeats, 'duplicate row')}{kept}.")
    fresh = np.append(True, stamps.moves > 0)
    fresh[steps.starts] = True
    ends = (groups := np.cumsum(fresh) - 1)[steps.ends - 1] + 1
    columns = {name: merging.settle(name, v, request, groups, stamps) for name, v in steps.columns.items()}
    steps = replace(steps, columns=columns, ends=ends, step_of_row=steps.to_rows(groups))
    return steps, stamps.take(fresh, ends)


def _untimed(steps: Steps, stamps: Stamps, request: Request) -> Array:
    """Rows with no response and no known state, and an empty, zero or wild stamp. Any other needs a time."""
    missing, names = stamps.missing, steps.columns.keys() & {*request.responses, request.known_states}
    blank = np.all([pd.isna(steps.columns[name]) for name in names] or [missing & False], axis=0)
    for row in np.flatnonzero(missing & (~blank | missing.all()))[:1]:
        raise SojournError(f"There is no time in {stamps.rows.name(row)}. Fill it in, or drop the row.")
    if 0 < (answered := int(np.count_nonzero(~blank))) < len(blank):
        missing[blank] |= gaps.are_wild(
            stamps.ticks[blank], stamps.ticks[~blank], anywhere=answered >= gaps.ENOUGH
        )
    return missing


def _as_duplicates(steps: Steps, stamps: Stamps, untimed: Array, request: Request) -> tuple[Steps, Stamps]:
    """Untimed rows as empty duplicates of the row before them or, at the start of a sequence, after them."""
    timed, last = np.flatnonzero(~untimed), np.cumsum(~untimed) - 1
    before, after = timed.take(last, mode="clip"), timed.take(last + 1, mode="clip")
    values = {name: column[timed] for name, column in steps.columns.items() if name not in request.sequence}
    columns = steps.columns | merging.scatter(values, timed, len(steps))
    steps = replace(steps, columns=columns, untimed=steps.to_rows(untimed)).noting(
        f"Left out {counted(untimed.sum(), 'row')} with neither a time nor a value, from "
        f"{stamps.rows.name(untimed.argmax())}. In results each has the state of the row beside it."
    )
    return steps, stamps.take(np.where(steps.owners[before] == steps.owners, before, after), steps.ends)


def put_on_grid(steps: Steps, stamps: Stamps, request: Request) -> Steps:
    """Give each sequence a step for each point of the grid, from what `in_time_order` gave."""
    step, finer = _choose_step(stamps, request)
    zone = stamps.zone_name if request.timezone is None else str(request.timezone)
    cycle = clock.cycle_steps(step, request.periods)
    steps = replace(steps, step=step.setting, timezone=zone, cycle=cycle, held=request.hold)
    is_even = step.unit not in ("month", "workday") and stamps.offsets is None
    if is_even and 0 < np.count_nonzero(stamps.moves == step.size) == len(steps) - len(steps.ends):
        return replace(steps, time=clock.to_stamps(stamps.ticks, stamps.zone))
    lattice = place(stamps, step, finer)
    ticks = stamps.wall if lattice.on_wall else stamps.ticks
    late = ticks - lattice.ticks_at(lattice.positions, steps.broadcast_owners)
    if request.hold:  # a change shows at the first step that does not come before it, and no step is absent
        if finer or step.follows_calendar:
            lattice.positions[late > (1 if stamps.dated else step.slack)] += 1
        step, cycle = Step.parse("1B") if step.skips_holidays else step, None
    elif finer is None and (moved := np.count_nonzero(np.abs(late) > step.length / 4)):
        steps = steps.noting(f"Moved {counted(moved, 'time')} by over a quarter of a step, to the nearest.")
    taken, positions, omitted, holidays = gaps.lay_out(lattice, stamps, step, cycle or 0)
    if holidays:
        steps = steps.noting(
            f"Left out {counted(holidays, 'holiday')}: up to {MOST_HOLIDAYS} absent working days in a row are no "
            "steps. To count them as missing, give step='1B' (--step 1B)."
        )
    left = step.length - late if finer else None
    steps = _fill(replace(steps, omitted=omitted), stamps, taken, request, left)
    ticks = lattice.ticks_at(positions, steps.broadcast_owners)
    if stamps.offsets is not None and not lattice.on_wall:  # no zone, so local times by the last row's offset
        ticks += stamps.offsets[taken.searchsorted(np.arange(len(steps)), "right") - 1]
    return replace(steps, time=(clock.at_wall if lattice.on_wall else clock.to_stamps)(ticks, stamps.zone))


def _choose_step(stamps: Stamps, request: Request) -> tuple[Step, Step | None]:
    """The step of the grid and, if the stamps are to be put in bins, their own."""
    own = spacing.step_of_changes(stamps) if request.hold else spacing.infer_step(stamps)
    is_irregular = own is None and stamps.moves.any()
    if request.step is None and is_irregular:
        raise SojournError(
            f"The times in {request.time!r} keep to no regular step. Give one with step= (--step). Readings are "
            "averaged to it, unless hold=True (--hold) says that each lasts until the next. Without time=, each "
            "row is one step."
        )
    step = own or Step.of(DAY if stamps.dated else 1, stamps.dated)
    if request.step is not None and (step := Step.parse(request.step)).unit == "number" and stamps.dated:
        if stamps.unix_unit is None:
            raise SojournError(f"{request.time!r} holds dates, so the step needs a unit, as in '{step}min'.")
        step = Step.of(max(1, step.size * stamps.unix_unit), dated=True)
    finest = Step.of(1 if stamps.dated else step.size / 1e6, stamps.dated)
    if request.hold:
        return step, None if own and own.length % step.length == 0 else finest
    usual = np.median(spacing.typical_gaps(stamps.moves)) if is_irregular else (own or step).length
    return step, (own or finest) if usual < FINER * step.length else None


def _fill(steps: Steps, stamps: Stamps, taken: Array, request: Request, left: Array | None) -> Steps:
    """Move the columns to the steps `taken`. For stamps in bins, `left` is the time from each to its bin's end."""
    columns, length, ends = steps.columns, int(taken[-1]) + 1, taken[steps.ends - 1] + 1
    filled, step = taken[np.diff(taken, prepend=-1) > 0], Step.parse(steps.step)
    size = f"A step is {step}" + f" in units of {request.time}" * (step.unit == "number")
    if request.hold:
        steps = steps.noting(f"Held {len(filled):,} of {len(taken):,} rows over {length:,} steps. {size}.")
    elif len(filled) < len(taken):
        columns = {
            name: merging.last_readings(name, column, request.readings[name], taken, stamps, left)
            if name in request.readings
            else merging.merge(name, column, request, taken, left is not None, stamps.rows)
            for name, column in columns.items()
        }
        counts, verb = np.bincount(taken), "Merged" if request.duplicates or request.readings else "Averaged"
        merged = f"{counts[counts > 1].sum():,} rows into {counted((counts > 1).sum(), 'step')}"
        steps = steps.noting(f"{verb} {merged}. {size}.")
    if length > len(filled) or request.hold:
        columns = merging.scatter(columns, taken if request.hold else filled, length, request.hold)
        for name in request.sequence:
            columns[name] = steps.columns[name][steps.starts].repeat(np.diff(ends, prepend=0))
    if (total := length + steps.omitted_lengths.sum()) > len(filled) and not request.hold:
        absent = f"{total - len(filled):,} of {total:,} steps"
        steps = steps.noting(f"The data have no row for {absent}, taken as missing. {size}.")
    step_of_row = steps.step_of_row if length == len(filled) == len(taken) else steps.to_rows(taken)
    return replace(steps, columns=columns, ends=ends, step_of_row=step_of_row)
