"""Maximum likelihood for each group of a table, a batch of groups at a time."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sojourn.errors import failure_text
from sojourn.estimation.initial_distribution import maximise_with_start
from sojourn.estimation.maximum_likelihood import FitOptions
from sojourn.estimation.mle.estimate import Estimate
from sojourn.kernels.threads import one_thread, serial_algebra
from sojourn.model.likelihood.estimable import bind_for_estimation
from sojourn.model.parameterised import Parameterised
from sojourn.model.spec.spec import Spec
from sojourn.parallel.workers import IsolatingWorkers
from sojourn.progress import announce, listening
from sojourn.timegrid.rows import counted
from sojourn.timegrid.tables.groups import Grouped, Label

_SETTING_UP = 500  # a fit costs about as much as so many rows more
_LARGEST_BATCH = 20_000  # rows: a fraction of a second, beside which sending a job costs little
_FEWEST_BATCHES = 64  # so that many workers have some, and all end at about the same time
_TRIALS = 2  # groups that are fitted singly: the first loads the kernels, and the second shows the pace

Outcome = Estimate | str  # or why there is none


class Batch(NamedTuple):
    """The arguments of `fit_batch`."""

    spec: Spec
    rng: np.random.Generator
    frame: pd.DataFrame
    groups: dict[Label, tuple[slice, FitOptions]]  # with their rows of the frame
    has_all_cores: bool


def fit_batch(*arguments: Any) -> dict[Label, Outcome]:
    spec, rng, frame, groups, has_all_cores = Batch(*arguments)
    outcomes: dict[Label, Outcome] = {}
    with nullcontext() if has_all_cores else one_thread(), serial_algebra, listening(None):
        for label, (rows, options) in groups.items():
            try:
                problem = bind_for_estimation(spec, frame.iloc[rows])
                outcomes[label] = maximise_with_start(problem, options, deepcopy(rng))
            except Exception as error:  # whatever a family raises, the other groups go on
                outcomes[label] = failure_text(error)
    return outcomes


class EachGroup:
    """Every group begins with the same random numbers, so its fit is the one that it would have alone."""

    def __init__(
        self,
        spec: Spec,
        data: Grouped,
        options: FitOptions,
        starts: Mapping[Label, Parameterised],
        rng: np.random.Generator,
    ) -> None:
        """A group in `starts` has that start in place of the options' own."""
        self._spec, self._rows, self._rng = spec, data.rows, rng
        # Their labels would travel with every batch.
        unread = [name for name in data.by if name not in (*spec.request.columns, *spec.sequence, spec.time)]
        self._frame = data.frame.drop(columns=unread, errors="ignore")
        self._options, self._starts = options, starts
        self._costs = {label: len(rows) + _SETTING_UP for label, rows in data.rows.items()}
        self._outcomes: dict[Label, Outcome] = {}

    def run(self, executor: Any) -> tuple[dict[Label, Outcome], str | None]:
        """The outcomes in the order of the groups, and why the executor was given up, if it was."""
        task, total = f"Fitting {counted(len(self._rows), 'group')}", sum(self._costs.values())
        spent, first = 0, None
        announce(task, 0)
        with IsolatingWorkers(fit_batch, executor, self._singly) as workers:
            batches = (self._batch(labels, workers.is_serial) for labels in self._batched(total))
            for _, outcomes in workers.run(batches):
                self._outcomes |= outcomes
                spent += sum(self._costs[label] for label in outcomes)
                announce(task, spent / total)
                if first is None:
                    first = monotonic(), spent
                else:
                    pace = (monotonic() - first[0]) / (spent - first[1])
                    workers.expect(len(self._rows) - len(self._outcomes), pace * (total - spent))
        return {label: self._outcomes[label] for label in self._rows}, workers.breakage

    def _batched(self, total: int) -> Iterator[list[Label]]:
        most, labels, cost = min(_LARGEST_BATCH, total / _FEWEST_BATCHES), [], 0
        for number, label in enumerate(self._rows, 1):
            labels.append(label)
            cost += self._costs[label]
            if cost >= most or number <= _TRIALS or number == len(self._rows):
                yield labels
                labels, cost = [], 0

    def _batch(self, labels: list[Label], has_all_cores: bool = False) -> Batch:
        groups, end = {}, 0
        for label in labels:
            start = self._starts.get(label)
            options = self._options if start is None else replace(self._options, start=start)
            groups[label] = slice(end, end := end + len(self._rows[label])), options
        frame = self._frame.take(np.concatenate([self._rows[label] for label in labels]))
        return Batch(self._spec, self._rng, frame, groups, has_all_cores)

    def _singly(self, lost: Batch, reason: str) -> list[Batch]:
        """A lost batch's groups, each as a batch. One that was alone is to blame."""
        if len(lost.groups) > 1:
            return [self._batch([label]) for label in lost.groups]
        self._outcomes |= dict.fromkeys(lost.groups, reason)
        return []
