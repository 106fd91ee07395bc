"""Running the replications that are not yet there."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sojourn.errors import SojournError
from sojourn.io.files import PathLike
from sojourn.parallel.workers import Workers
from sojourn.progress import announce, progress_bar
from sojourn.study.design import StudyDesign
from sojourn.study.records import Records
from sojourn.study.running.replication import replicate
from sojourn.study.running.store import Store
from sojourn.study.scenario import Scenario

Results = dict[Scenario, Records]
Job = tuple[Scenario, list[int]]


def run_study(design: StudyDesign, directory: PathLike | None, executor: Any) -> Results:
    store = None if directory is None else Store(directory)
    workers = Workers(replicate, executor)
    if store:
        store.claim(design)
    done = store.results(design) if store else {}
    try:
        with workers, progress_bar():
            prepare(
                workers, {item: count - len(done.get(item, ())) for item, count in design.scenarios.items()}
            )
            return complete(design.scenarios, done, workers, "Running the study", store)
    except SojournError as error:
        if store is None:
            raise
        raise SojournError(f"{error} Finished work is kept in {store.root}. Run again to go on.") from error


def prepare(workers: Workers, expected: Mapping[Scenario, int]) -> None:
    """Decide where all jobs will run, from the number of replications expected of each scenario."""
    estimator = next(iter(expected)).conditions.estimator
    seconds = sum(estimator.serial_seconds(s.entries.layout, s.size) * n for s, n in expected.items())
    is_compiled = all(estimator.is_compiled(scenario.spec) for scenario in expected)
    workers.expect(sum(expected.values()), seconds, is_compiled)


def complete(
    counts: Mapping[Scenario, int], done: Results, workers: Workers, task: str, store: Store | None = None
) -> Results:
    """The records of each scenario, brought up to its count of replications."""
    parts = {scenario: [done[scenario]] if scenario in done else [] for scenario in counts}
    jobs = [job for scenario, count in counts.items() for job in _jobs(scenario, count, done.get(scenario))]
    total, spent = sum(_cost(scenario) * len(numbers) for scenario, numbers in jobs), 0
    announce(task, 0)
    for (scenario, _), records in workers.run(jobs):
        if store:
            store.add(scenario, records)
        parts[scenario].append(records)
        spent += _cost(scenario) * len(records)
        announce(task, spent / total)
    return {scenario: Records.joined(parts.pop(scenario)) for scenario in counts}


def _cost(scenario: Scenario) -> int:
    """Roughly, in steps: setting a replication up costs about as much as a thousand."""
    return scenario.size + 1000


def _jobs(scenario: Scenario, count: int, done: Records | None) -> list[Job]:
    """Batches of the replications that are not done."""
    absent = np.setdiff1d(np.arange(count), done.replication if done else []).tolist()
    size = scenario.conditions.estimator.batch_size(scenario.spec, scenario.size)
    return [(scenario, absent[first : first + size]) for first in range(0, len(absent), size)]
