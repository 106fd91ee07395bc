"""How long visits to each state last."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.diagnostics.inspection import Inspection
from sojourn.diagnostics.replicates import representative
from sojourn.inference.simulate.simulation import draw
from sojourn.inference.states.decoding import decode
from sojourn.inference.states.spells import find_spells
from sojourn.model.parameterised import Parameterised
from sojourn.timegrid.steps import Steps

_REPLICATES = 20  # enough for a band of 90%
_MOST_STEPS = 200_000  # bounds the time, as each replicate is decoded


def mean_stays(counts: Array) -> Array:
    """From transition counts: the steps spent in each state for each exit from it. Infinite if none is seen."""
    exits = (counts * (1 - np.eye(len(counts)))).sum(axis=1)
    return np.divide(counts.sum(axis=1), exits, out=np.full(len(counts), np.inf), where=exits > 0.1)


@dataclass(frozen=True)
class DwellCurve:
    """The share of one state's visits that last at least each of `lengths` steps."""

    visits: int
    lengths: Array
    decoded: Array
    simulated: Array  # (data sets, lengths); only those that visit the state


class _Visits(NamedTuple):
    steps: Array
    ended: Array  # whether its end is seen


def dwell_curves(inspection: Inspection, rng: np.random.Generator) -> list[DwellCurve]:
    """Decoding misses short visits even under the true model, so simulated data are decoded too."""
    model = inspection.model
    steps = representative(model.spec, inspection.steps, _MOST_STEPS)
    seen = _visits(model, steps)
    simulated = [_visits(model, _simulated(item, steps, rng)) for item in inspection.simulators(_REPLICATES)]
    curves = []
    for own, *others in zip(seen, *simulated, strict=True):
        others = [visits for visits in others if len(visits.steps)]
        longest = max(np.median([visits.steps.max() for visits in others] or [1]), own.steps.max(initial=1))
        lengths = np.unique(np.geomspace(1, longest + 1, 200).round())
        implied = np.reshape([_kaplan_meier(visits, lengths) for visits in others], (-1, len(lengths)))
        curves.append(DwellCurve(len(own.steps), lengths, _kaplan_meier(own, lengths), implied))
    return curves


def _simulated(model: Parameterised, steps: Steps, rng: np.random.Generator) -> Steps:
    """New responses with the gaps of the real ones, and states that are known where the real ones are."""
    (path, drawn), columns = draw(model, steps, rng), dict(steps.columns)
    if (known := model.spec.known_states) in columns:
        columns[known] = pd.Categorical.from_codes(
            np.where(pd.isna(columns[known]), -1, path), model.spec.labels
        )
    for family in model.spec.margins:
        values = np.where(pd.isna(steps.columns[family.column]), np.nan, drawn[family.column])
        if family.response.transformed or family.ar:
            # An explosive autoregression, or a value beyond a transform's reach, could not be read back.
            seen = family.read(model.spec.scope(steps))
            low, high = np.fmin.reduce(seen), np.fmax.reduce(seen)
            values[(values < low) | (values > high)] = np.nan
        columns[family.column] = family.recorded(values)
    return replace(steps, columns=columns)


def _visits(model: Parameterised, steps: Steps) -> list[_Visits]:
    """For each state, those that do not lie mostly in a gap."""
    problem = model.bind(steps)
    path = decode(problem, model.tensors)
    first, last, lengths, observed = find_spells(problem, path)
    ended = ~np.isin(last + 1, steps.ends)
    states = np.where(observed >= lengths * observed.sum() / len(steps) / 2, path[first], -1)
    return [_Visits(lengths[states == k], ended[states == k]) for k in range(model.spec.states)]


def _kaplan_meier(visits: _Visits, lengths: Array) -> Array:
    """The survival function (Kaplan and Meier, 1958). A visit that the end of its sequence cuts off is censored."""
    steps, ended = visits
    distinct, exits = np.unique(steps[ended], return_counts=True)
    at_risk = exits + len(steps) - np.sort(steps).searchsorted(distinct, "right")
    return np.append(1, np.cumprod(1 - exits / at_risk))[distinct.searchsorted(lengths)]
