"""One job of a study: simulate, estimate and match a few replications."""

from collections.abc import Sequence

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.kernels.threads import one_thread, serial_algebra
from sojourn.model.likelihood.estimable import bind_for_estimation
from sojourn.model.likelihood.problem import Problem
from sojourn.study.estimators import FAILURES, EstimatorResult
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
        for row, result in _estimated(scenario, problems, records).items():
            _enter(records, row, scenario, result, paths[row], problems[row])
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


def _estimated(
    scenario: Scenario, problems: dict[int, Problem], records: Records
) -> dict[int, EstimatorResult]:
    """By row. If a batch fails, its members are taken singly, which gives each the same numbers."""
    seeds = [scenario.seed(records.replication[row]) + 1 for row in problems]
    try:
        found = scenario.conditions.estimator.estimate(list(problems.values()), seeds) if problems else []
        return dict(zip(problems, found, strict=True))
    except FAILURES as error:
        if len(problems) == 1:
            records.failure[list(problems)] = _message(error)
            return {}
    return {k: v for row in problems for k, v in _estimated(scenario, {row: problems[row]}, records).items()}


def _enter(
    records: Records, row: int, scenario: Scenario, result: EstimatorResult, path: Array, problem: Problem
) -> None:
    layout, states = problem.layout, scenario.truth.spec.states
    order = match_states(layout, path, states, problem.steps.to_rows(result.probabilities))
    records.accuracy[row] = np.mean(order[path] == problem.steps.to_rows(result.path))
    order = order if layout.spec.states == states else np.arange(layout.spec.states)
    values, records.converged[row] = result.summarise(scenario.entries, order)
    records.values[row] = with_matched_components(scenario.entries, values)
