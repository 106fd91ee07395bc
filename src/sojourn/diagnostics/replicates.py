"""Data simulated at the steps of the real ones, to set beside them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

from sojourn.arrays import Array
from sojourn.estimation.initialisation.pilots import spread_subset
from sojourn.families.base import Family
from sojourn.families.categorical import draw_positions
from sojourn.inference.feedback import Feedback
from sojourn.inference.simulate.simulation import Drawn, draw
from sojourn.inference.states.decoding import state_probabilities
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised
from sojourn.model.recursions.forward_backward import FILTERED, PREDICTED
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.steps import Steps

MOST_STEPS = 50_000  # with more, a misfit that is large enough to matter is significant already
FEWEST_SUBJECTS = 10  # that make a panel
_FEW_GIVEN = 0.01  # of the steps, that start a sequence and only serve as lags


class Replicates(NamedTuple):
    """One response at the steps where it has a value, on the scale that its family models."""

    family: Family
    observed: Array
    simulated: Array  # (data sets, values)
    sequences: Array  # of each value


def representative(spec: Spec, steps: Steps, size: int) -> Steps:
    """About `size` steps: whole sequences if enough fit. Only a stationary chain can be entered midway."""
    if len(steps) <= size:
        return steps
    count = len(steps.ends) * size // len(steps)
    if count < FEWEST_SUBJECTS and spec.initial == "stationary":
        return spread_subset(steps, size)
    # At random, as evenly spaced sequences could fall in step with the order of the subjects.
    chosen = np.sort(np.random.default_rng(0).choice(len(steps.ends), max(count, 1), replace=False))
    return steps.sequences(chosen, size)


def is_selective(problem: Problem, model: Parameterised) -> bool:
    """Whether it may depend on the states or the values when a step is observed, as when follow-up ends at death.

    Free simulation at the same steps then gives other values than the data, even from the true model. So it does
    where many values only serve as lags, as the model says nothing of those. A wrong "yes" costs little, so the
    tests are at 5%.
    """
    if model.spec.silent:
        return True
    steps, seen = problem.steps, np.flatnonzero(problem.observed)
    if Feedback(model.layout).reach * len(steps.ends) > _FEW_GIVEN * len(seen) and len(steps.ends) > 1:
        return True
    places = steps.places[seen]
    is_last = np.diff(steps.owners[seen], append=-1) != 0
    waits = np.diff(seen, append=0)
    # Each event, where it could happen, and the least correlation that matters. An end bears on all that follows.
    events = [(is_last, places < places.max(initial=0), 0.0), (waits, ~is_last, 0.05)]
    events = [event for event in events if event[1].any() and np.ptp(event[0][event[1]].astype(int))]
    if not events:
        return False
    filtered = state_probabilities(problem, model.tensors, FILTERED)
    causes = [*filtered, *(item.series for item in problem.columns)]
    for event, possible, least in events:
        for cause in causes:
            kept = possible & ~np.isnan(cause[seen])
            pair = scipy.stats.rankdata([event[kept], cause[seen][kept]], axis=1)
            if kept.any() and np.ptp(pair, axis=1).all():
                size = abs(np.corrcoef(pair)[0, 1])
                if size > least and 2 * special.ndtr(-size * np.sqrt(kept.sum())) < 0.05 / len(causes):
                    return True
    return False


def replicates(
    models: list[Parameterised], problem: Problem, rng: np.random.Generator, one_step: bool
) -> Iterator[Replicates]:
    """A data set from each model. With `one_step`, each value is drawn given the real ones before it."""
    steps = problem.steps
    drawn = [
        _draw_one_step(model, problem, rng) if one_step else draw(model, steps, rng)[1] for model in models
    ]
    for column in problem.columns:
        simulated = np.array([columns[column.family.column] for columns in drawn])
        if (present := ~np.isnan(column.series) & ~np.isnan(simulated).all(axis=0)).any():
            yield Replicates(
                column.family, column.series[present], simulated[:, present], steps.owners[present]
            )


def comparable_replicates(
    models: list[Parameterised], problem: Problem, rng: np.random.Generator
) -> tuple[bool, list[Replicates]]:
    """Whether they had to be drawn one step ahead, and replicates of a manageable part of the data."""
    if len(problem.steps) > MOST_STEPS:
        problem = models[0].bind(representative(problem.spec, problem.steps, MOST_STEPS))
    one_step = is_selective(problem, models[0])
    return one_step, list(replicates(models, problem, rng, one_step))


def _draw_one_step(model: Parameterised, problem: Problem, rng: np.random.Generator) -> Drawn:
    predicted, drawn = state_probabilities(problem, model.tensors, PREDICTED), {}
    for emission in problem.emissions:
        steps, values = np.flatnonzero(emission.scored), emission.values(model.tensors)
        cases = steps if emission.case_of_step is None else emission.case_of_step[steps]
        shows = ~np.isin(np.arange(len(predicted)), emission.blocks[0].silent)
        states = draw_positions(rng, predicted[:, steps] * shows[:, None])
        own = {name: np.moveaxis(v[states, ..., cases % v.shape[-1]], 0, -1) for name, v in values.items()}
        for name, y in emission.family.by_column(emission.family.sample(rng, **own)).items():
            drawn[name] = np.full(len(problem.steps), np.nan)
            drawn[name][steps] = y
    return drawn
