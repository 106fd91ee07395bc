"""The steps that the grid leaves out of long gaps, for results that name every step."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.timegrid.steps import Steps
from sojourn.timegrid.times.clock import Step, at_wall, times_after, to_stamps, to_ticks, wall_ticks

_MOST_RESTORED = 1_000_000  # steps in all gaps together, which a pass crosses in a fraction of a second


def repeat_cycles(grid: Array, cycle: int, after: Array, repeats: Array) -> Array:
    """A run of consecutive steps in which the cycle before each step of `after` comes so many times more."""
    if not len(after):
        return grid
    counts = repeats * cycle
    repeated = np.repeat(after - cycle, counts) + np.arange(counts.sum()) % cycle
    return np.insert(grid, np.repeat(after - grid[0], counts), repeated)


def with_gaps_restored(steps: Steps) -> Steps:
    """The same rows with every absent step. A vast gap gets its last steps back, and still lacks its middle."""
    if not len(steps.omitted):
        return steps
    (after, cycles), cycle = steps.omitted.T, steps.cycle or 1
    is_whole = steps.omitted_lengths.sum() <= _MOST_RESTORED
    restored = cycles if is_whole else np.minimum(cycles, max(_MOST_RESTORED // (cycle * len(cycles)), 1))
    counts, growth = restored * cycle, np.ones(len(steps), np.int64)
    growth[after] += counts
    moved = growth.cumsum() - 1
    source = np.full(moved[-1] + 1, -1)
    source[moved] = np.arange(len(steps))
    source[source < 0] = len(steps) + np.arange(counts.sum())
    times = [pd.Index(times_before(steps, gap, count)) for gap, count in enumerate(counts.tolist())]
    time = pd.Index(steps.time).append(times)[source]
    filled = repeat_cycles(np.arange(len(steps)), cycle, after, restored)
    return replace(
        steps,
        columns={name: values[filled] for name, values in steps.columns.items()},
        ends=moved[steps.ends - 1] + 1,
        step_of_row=steps.to_rows(moved),
        time=time if isinstance(time, pd.DatetimeIndex) else time.to_numpy(),
        omitted=np.column_stack([moved[after] - counts, cycles - restored])[cycles > restored],
    )


def times_before(steps: Steps, gap: int, count: int) -> pd.DatetimeIndex | Array:
    """The last `count` of the times that were left out of one gap in `steps.omitted`."""
    assert steps.time is not None and steps.step is not None
    after, length, step = steps.omitted[gap, 0], int(steps.omitted_lengths[gap]), Step.parse(steps.step)
    sides: Any = steps.time[after - 1 : after + 1]
    back = np.arange(count, 0, -1)
    if not isinstance(sides, pd.DatetimeIndex):
        return sides[1] - back * step.size
    if step.follows_calendar:
        return times_after(sides[0], steps.step, length)[-count:]
    ticks, back = to_ticks(sides), np.rint(back * step.size).astype(np.int64)
    if sides.tz is None or abs(ticks[1] - ticks[0] - (length + 1) * step.size) < 1:
        return to_stamps(ticks[1] - back, sides.tz)
    return at_wall(wall_ticks(ticks, sides.tz)[1] - back, sides.tz)  # the grid keeps to the local clock
