"""Running the replications that are not yet there."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.io.files import PathLike
from sojourn.progress import announce
from sojourn.study.design import StudyDesign
from sojourn.study.records import Records
from sojourn.study.running.store import Store
from sojourn.study.running.workers import Job, Workers
from sojourn.study.scenario import Scenario

Results = dict[Scenario, Records]


def run_study(design: StudyDesign, directory: PathLike | None, executor: Any) -> Results:
    store = None if directory is None else Store(directory)
    workers = Workers(executor)
    if store:
        store.claim(design)
    done = stored_results(design, store) if store else {}
    try:
        with workers:
            absent = _absent(design.scenarios, done)
            workers.prepare({scenario: len(numbers) for scenario, numbers in absent.items()})
            return complete(design.scenarios, done, workers, "Running the study", store)
    except SojournError as error:
        if store is None:
            raise
        raise SojournError(f"{error} Finished work is kept in {store.root}. Run again to go on.") from error


def stored_results(design: StudyDesign, store: Store) -> Results:
    """The design's replications, as far as they are in the store."""
    results = {}
    for scenario, count in design.scenarios.items():
        parts = [part.take(part.replication < count) for part in store.records(scenario)]
        if any(map(len, parts)):
            results[scenario] = Records.joined(parts)
    return results


def complete(
    counts: Mapping[Scenario, int], done: Results, workers: Workers, task: str, store: Store | None = None
) -> Results:
    """The records of each scenario, brought up to its count of replications."""
    parts = {scenario: [done[scenario]] if scenario in done else [] for scenario in counts}
    absent = _absent(counts, done)
    total, spent = sum(_cost(scenario) * len(numbers) for scenario, numbers in absent.items()), 0
    announce(task, 0)
    for scenario, records in workers.run(_jobs(absent)):
        if store:
            store.add(scenario, records)
        parts[scenario].append(records)
        spent += _cost(scenario) * len(records)
        announce(task, spent / total)
    return {scenario: Records.joined(parts.pop(scenario)) for scenario in counts}


def _absent(counts: Mapping[Scenario, int], done: Results) -> dict[Scenario, Array]:
    return {
        scenario: np.setdiff1d(np.arange(count), done[scenario].replication if scenario in done else [])
        for scenario, count in counts.items()
    }


def _cost(scenario: Scenario) -> int:
    """Roughly, in steps: setting a replication up costs about as much as a thousand."""
    return scenario.length * scenario.sequences + 1000


def _jobs(absent: Mapping[Scenario, Array]) -> Iterator[Job]:
    for scenario, numbers in absent.items():
        size = scenario.conditions.estimator.batch_size(scenario.spec, scenario.length * scenario.sequences)
        for first in range(0, len(numbers), size):
            yield scenario, numbers[first : first + size].tolist()
