"""One job of a study: simulate, estimate and match a few replications."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.kernels.threads import one_thread, serial_algebra
from sojourn.model.likelihood.estimable import bind_for_estimation
from sojourn.model.likelihood.problem import Problem
from sojourn.study.estimators import FAILURES
from sojourn.study.matching import match_states, with_matched_components
from sojourn.study.records import Records
from sojourn.study.scenario import Scenario


def replicate(scenario: Scenario, replications: Sequence[int]) -> Records:
    """A fit that fails is recorded as a failure, and never replaced with new data."""
    records = Records.blank(replications, len(scenario.entries.names))
    problems, paths = {}, {}
    with one_thread(), serial_algebra:
        for row, replication in enumerate(replications):
            try:
                frame, paths[row] = scenario.simulate(replication)
                problems[row] = _bind(scenario, frame)
            except FAILURES as error:
                records.failure[row] = _message(error)
        if problems:
            _fit_batch(scenario, problems, paths, records)
    return records


def _message(error: Exception) -> str:
    return str(error) or type(error).__name__


def _bind(scenario: Scenario, frame: object) -> Problem:
    problem = bind_for_estimation(scenario.spec, frame, as_written=True)
    if problem.layout.shapes != scenario.entries.layout.shapes:
        raise SojournError(
            "These data show other levels than the first replication's. Give the model levels=."
        )
    return problem


def _fit_batch(
    scenario: Scenario, problems: dict[int, Problem], paths: dict[int, Array], records: Records
) -> None:
    """Fill these rows. If the batch fails, its members are taken singly, which gives each the same numbers."""
    seeds = [scenario.seed(records.replication[row]) + 1 for row in problems]
    try:
        results = scenario.conditions.estimator.estimate(list(problems.values()), seeds)
        for row, result in zip(problems, results, strict=True):
            figures = _matched(scenario, problems[row], result, paths[row])
            records.values[row], records.converged[row], records.accuracy[row] = figures
    except FAILURES as error:
        if len(problems) == 1:
            records.failure[list(problems)] = _message(error)
        else:
            for row, problem in problems.items():
                _fit_batch(scenario, {row: problem}, paths, records)


def _matched(scenario: Scenario, problem: Problem, result: Any, path: Array) -> tuple[Array, bool, float]:
    """In the labels of the true `path`: the estimates and bounds, whether they converged, and the accuracy."""
    estimator, states = scenario.conditions.estimator, scenario.truth.spec.states
    probabilities, decoded = map(problem.steps.to_rows, estimator.decode(result))
    order = match_states(problem.layout, path, states, probabilities)
    accuracy = np.mean(order[path] == decoded)
    order = order if problem.spec.states == states else np.arange(problem.spec.states)
    values, converged = estimator.summarise(result, scenario.entries, order)
    return with_matched_components(scenario.entries, values), converged, accuracy
