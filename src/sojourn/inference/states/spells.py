"""A path of states as a table of visits."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.inference.states.decoding import labelled_path
from sojourn.inference.states.long_gaps import times_before
from sojourn.model.likelihood.problem import Problem
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.rows import LIST_LEVELS
from sojourn.timegrid.steps import Steps
from sojourn.timegrid.times.clock import times_after


def sequence_keys(spec: Spec, steps: Steps) -> pd.DataFrame:
    """A row for each sequence, with the columns that tell it from the others."""
    names = [name for name in steps.columns if name in spec.sequence or name not in spec.request.columns]
    keys = pd.DataFrame(
        {name: np.asarray(steps.columns[name][steps.starts]).tolist() for name in names},
        pd.RangeIndex(len(steps.ends)),
    )
    if len(keys) > 1 and (not names or keys.duplicated().any()):
        keys.insert(0, "sequence_" if "sequence" in names else "sequence", keys.index)
    return keys


class Spells(NamedTuple):
    """The runs of one state within a sequence."""

    first: Array
    last: Array
    lengths: Array  # with the steps that were left out of long gaps
    observed: Array


def find_spells(problem: Problem, path: Array) -> Spells:
    steps = problem.steps
    begins = np.append(True, path[1:] != path[:-1])
    begins[steps.starts] = True
    first = np.flatnonzero(begins)
    last = np.append(first[1:], len(steps)) - 1
    lengths = last + 1 - first
    np.add.at(lengths, last.searchsorted(steps.omitted[:, 0] - 1), steps.omitted_lengths)
    return Spells(first, last, lengths, np.add.reduceat(problem.observed, first, dtype=np.int64))


def spell_table(problem: Problem, path: Array) -> pd.DataFrame:
    """A row for each run of one state within a sequence."""
    steps, (first, last, lengths, observed) = problem.steps, find_spells(problem, path)
    sequence = steps.ends.searchsorted(first, "right")
    _check_vast_gaps(steps, path)
    places = _places(steps)
    table = pd.DataFrame(
        {
            "state": labelled_path(path[first], problem.spec.names),
            "start": places[first],
            "end": _ends(steps, places, last),
            "duration": _durations(steps, first, last, lengths),
            "steps": lengths,
            "observed": observed,
            "complete": (first > steps.starts[sequence]) & (last < steps.ends[sequence] - 1),
        }
    )
    keys = sequence_keys(problem.spec, steps).iloc[sequence].reset_index(drop=True)
    return keys.rename(columns={name: f"{name}_" for name in table}).join(table)


def _check_vast_gaps(steps: Steps, path: Array) -> None:
    """What is left out of a gap goes to the visit before it, which is wrong if the path follows a cycle."""
    for after in steps.omitted[:, 0]:
        if np.ptp(path[after - (steps.cycle or 1) : after]):
            assert steps.time is not None
            raise SojournError(
                f"In the gap after {steps.time[after - 1]} the path changes state in every cycle, which makes too "
                "many visits to list. Split the data there, with sequence=."
            )


def _ends(steps: Steps, places: Any, last: Array) -> Any:
    """A visit that runs into the steps left out of a gap ends with the last of them."""
    ends = pd.Series(places[last])
    for gap in np.flatnonzero(np.isin(steps.omitted[:, 0] - 1, last)).tolist():
        ends[last.searchsorted(steps.omitted[gap, 0] - 1)] = times_before(steps, gap, 1)[0]
    return ends


def _places(steps: Steps) -> Any:
    """Each step's time, or else the label of its row."""
    if steps.time is not None:
        return steps.time
    index = steps.index.get_level_values(-1) if steps.index.names == LIST_LEVELS else steps.index
    index = index.to_flat_index()
    return index if steps.step_of_row is None else index[np.argsort(steps.step_of_row)]


def _durations(steps: Steps, first: Array, last: Array, lengths: Array) -> Any:
    """From a visit's first step to the step after its last, so months and clock changes count as they are."""
    if not isinstance(steps.time, pd.DatetimeIndex) or steps.step is None:
        return lengths * (steps.step or 1)
    after = pd.Series(steps.time[np.minimum(last + 1, len(steps) - 1)])
    closing = last.searchsorted(steps.ends - 1)
    after[closing] = times_after(steps.time[steps.ends - 1], steps.step, 1)
    return after - steps.time[first]
