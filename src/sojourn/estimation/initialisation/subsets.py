"""A manageable part of very long data, on which to compare many starts."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sojourn.model.likelihood.problem import Problem
from sojourn.timegrid.steps import Steps

_CHUNKS = 40  # enough to cover the data, and each still long enough to hold many stays


def spread_subset(steps: Steps, size: int) -> Steps:
    """About `size` steps in evenly spread chunks, each chunk a sequence or several."""
    if len(steps) <= size:
        return steps
    length = size // _CHUNKS
    chosen = (np.linspace(0, len(steps) - length, _CHUNKS).astype(int)[:, None] + np.arange(length)).ravel()
    breaks = (np.diff(chosen) != 1) | np.isin(chosen[1:], np.append(steps.ends, steps.omitted[:, 0]))
    return replace(
        steps,
        columns={name: values[chosen] for name, values in steps.columns.items()},
        ends=np.append(np.flatnonzero(breaks) + 1, len(chosen)),
        index=pd.RangeIndex(len(chosen)),
        step_of_row=None,
        time=None if steps.time is None else steps.time[chosen],
        omitted=steps.omitted[:0],
    )


def pilot_subset(problem: Problem, size: int) -> Problem | None:
    """The problem on about `size` steps, if it has over twice as many and chunks of them can stand for it."""
    initial = problem.spec.initial
    must_start_somewhere = not isinstance(initial, str) and 0 in initial
    if len(problem.steps) <= 2 * size or must_start_somewhere or problem.known is not None:
        return None
    subset = Problem(problem.layout, spread_subset(problem.steps, size), for_estimation=True)
    return subset if all(column.scored.sum() > 100 for column in subset.columns) else None
