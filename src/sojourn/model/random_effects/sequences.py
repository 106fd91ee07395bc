"""A problem on chosen sequences, each with coefficients of its own."""

from dataclasses import replace

import numpy as np

from sojourn.arrays import Array
from sojourn.model.emissions.stable import Stable
from sojourn.model.likelihood.e_step import EStep, evaluate
from sojourn.model.likelihood.problem import Problem


def of_sequences(problem: Problem, chosen: Array) -> Problem:
    """A per-sequence problem of some sequences, which may repeat, that takes the same coefficients."""
    steps = problem.steps
    masks = replace(steps, columns=dict(problem.unscored)).sequences(chosen).columns
    part = Problem(problem.layout, steps.sequences(chosen), per_sequence=True, unscored=masks)
    for key, predictor in part.predictors.items():
        predictor.centre, predictor.scale = problem.predictors[key].centre, problem.predictors[key].scale
        predictor.rows -= predictor.centre[:, None]
        predictor.rows /= predictor.scale[:, None]
    for place, emission in enumerate(problem.emissions):
        if isinstance(emission, Stable):
            part.emissions[place] = Stable(part.emissions[place])
    return part


def copies_of(problem: Problem, copies: int) -> Problem:
    """All its sequences, this many times over."""
    return of_sequences(problem, np.tile(np.arange(len(problem.ends)), copies))


def evaluate_rows(problem: Problem, rows: Array) -> EStep:
    """At coefficients of (sequences, flat vector). A problem that is not per sequence has one row."""
    return evaluate(problem, rows if problem.per_sequence else rows[0])
