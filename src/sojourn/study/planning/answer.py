"""From a question to what simulation says of it."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from sojourn.parallel.workers import Workers
from sojourn.progress import announce
from sojourn.study.distinctiveness import distances
from sojourn.study.planning.asymptotics import Asymptotics
from sojourn.study.planning.crossing import CurvePoint, kernel_weights
from sojourn.study.planning.question import Question
from sojourn.study.planning.search import SizeSearch
from sojourn.study.planning.targets import FEW_FAILURES, Target
from sojourn.study.running.replication import replicate
from sojourn.study.running.runner import prepare

Obstacle = Literal["identical", "ceiling", "by_sequence", "far", "limit"]
_PROBE_STEPS = 10_000  # the size at which a hopeless target is tried
_HOPELESS = np.log(1.25)  # an excess that the roughness of large-sample figures cannot explain
_USUAL_REPLICATIONS = 400  # within the default budget, all of which a search seldom needs
_STEPS_A_PARAMETER, _USUAL_LENGTH = 40, 30  # where to start if large-sample theory has no say


@dataclass(frozen=True, eq=False)
class Answer:
    question: Question
    asymptotics: Asymptotics
    points: list[CurvePoint]
    limiting: Target
    nearest: CurvePoint | None  # to the answer, or the best there is
    value: float | None = None  # None if the targets are out of reach
    interval: tuple[float, float] | None = None
    obstacle: Obstacle | None = None

    @property
    def replications(self) -> int:
        return sum(len(point.records) for point in self.points)

    @property
    def first_guess(self) -> float | None:
        return self.asymptotics.guess if self.asymptotics.has_a_say(self.limiting) else None

    @property
    def limiting_block(self) -> str:
        """The key of what meets its target last, or the name of a measure of whole fits."""
        if self.nearest is None or not self.limiting.subject:
            return self.limiting.measure
        entries = self.nearest.scenario.entries
        return str(entries.keys[self.limiting.places(entries)[0]])

    @property
    def limiting_parameter(self) -> str | None:
        """The entry with the largest error in the limiting block."""
        if self.nearest is None or not self.limiting.subject:
            return None
        entries, figures = self.nearest.scenario.entries, self.nearest.measures[self.limiting].by_entry()[0]
        return str(entries.names[self.limiting.places(entries)[np.nan_to_num(figures).argmax()]])

    @property
    def best(self) -> float | None:
        """For a target out of reach, the best figure that simulation showed."""
        if self.value is not None:
            return None
        if self.nearest is None:
            return self.asymptotics.figure(self.limiting, self.question.axis.highest)
        return self.nearest.measures[self.limiting].overall()[0]

    def curve(self) -> pd.DataFrame:
        rows = [self._row(point, target) for target in self.question.targets for point in self.points]
        names = ["measure", "block", "value", "value_se", "target", "met", "replications", "failed"]
        return pd.DataFrame(rows, columns=[*self.question.sizes(None), *names])

    def _row(self, point: CurvePoint, target: Target) -> list[Any]:
        figures = [*point.measures[target].overall(), target.value, point.excesses[target] <= 0]
        counts = [len(point.records), point.records.failed.mean()]
        return [*self.question.sizes(point.value).values(), target.measure, target.subject, *figures, *counts]


def solve(question: Question, executor: Any) -> Answer:
    announce("Finding a first guess", 0)
    asymptotics = Asymptotics(question)
    for target in question.targets:
        if not target.subject and asymptotics.figure(target, question.axis.highest) <= target.value:
            return Answer(question, asymptotics, [], target, None, obstacle="ceiling")
    question = _up_to_the_best(question, asymptotics)
    start = _start(question, asymptotics)
    with Workers(replicate, executor) as workers:
        prepare(workers, {question.scenario(start): question.replications or _USUAL_REPLICATIONS})
        search = SizeSearch(question, workers)
        if min(asymptotics.scan.values()) > _HOPELESS and (verdict := _hopeless(search, asymptotics, start)):
            return verdict
        return _searched(search, asymptotics, start)


def _up_to_the_best(question: Question, asymptotics: Asymptotics) -> Question:
    """Moving states apart can raise an error again, as that of a Poisson rate that grows."""
    scan, axis = asymptotics.scan, question.axis
    best = min(scan, key=scan.__getitem__)
    if axis.is_size or not scan[axis.highest] > max(scan[best] + 0.3, 0):
        return question
    return replace(question, axis=replace(axis, highest=best))


def _start(question: Question, asymptotics: Asymptotics) -> float:
    axis = question.axis
    if not axis.is_size:
        return asymptotics.guess or axis.highest
    if asymptotics.guess is None:
        is_hopeless = asymptotics.scan[axis.highest] > _HOPELESS
        steps = max(_PROBE_STEPS, 30 * question.steps(1) * (axis.name == "sequences"))
        return axis.value(np.log(steps / question.steps(1))) if is_hopeless else axis.highest
    if all(map(asymptotics.has_a_say, question.targets)):
        return asymptotics.guess
    usual = _STEPS_A_PARAMETER * question.truth.layout.size / question.steps(1)
    return axis.value(np.log(max(asymptotics.guess, usual, _USUAL_LENGTH * (axis.name == "length"))))


def _obstacle(asymptotics: Asymptotics, limiting: Target) -> Obstacle | None:
    """A reason why no size would do."""
    truth, axis = asymptotics.question.truth, asymptotics.question.axis
    if axis.is_size and (distances(truth)[np.triu_indices(truth.spec.states, 1)] < 1e-6).any():
        return "identical"
    return "by_sequence" if asymptotics.is_by_sequence(limiting) else None


def _hopeless(search: SizeSearch, asymptotics: Asymptotics, start: float) -> Answer | None:
    """Theory says that the limit is far too small. One modest size must bear that out, or the search goes on."""
    question, point = search.question, search.simulate([start])
    axis = question.axis
    could_gain = 0.5 * (axis.position(axis.highest) - point.position)
    for target in sorted(question.targets, key=lambda target: -point.excesses[target]):
        if target.excess(asymptotics.figure(target, axis.highest)) > _HOPELESS and point.is_clear:
            obstacle = _obstacle(asymptotics, target)
            if point.excesses[target] > (0 if obstacle else could_gain):
                obstacle = obstacle or ("far" if point.value < axis.highest else "limit")
                return Answer(question, asymptotics, search.points, target, point, obstacle=obstacle)
    return None


def _searched(search: SizeSearch, asymptotics: Asymptotics, start: float) -> Answer:
    question, axis = search.question, search.axis
    centre = search.bracket(start)
    if centre is None:
        position = lower = upper = -np.inf if search.points[0].excess <= 0 else np.inf
    else:
        crossing = search.refine(centre)
        position, lower, upper = crossing.position, crossing.lower, crossing.upper
    # The answer never lies outside the simulated points.
    first, last = search.points[0], search.points[-1]
    place = float(np.clip(position, first.position, last.position))
    limiting, nearest = _limiting(search, place)
    if position > last.position and last.excess > 0:
        obstacle = _obstacle(asymptotics, limiting) or "limit"
        return Answer(question, asymptotics, search.points, limiting, last, obstacle=obstacle)
    search.widen(place)
    interval = axis.value(min(lower, place)), axis.value(max(upper, place))
    return Answer(question, asymptotics, search.points, limiting, nearest, axis.value(place), interval)


def _limiting(search: SizeSearch, position: float) -> tuple[Target, CurvePoint]:
    """The target that is met last, and the point that says most about this position."""
    points, weights = search.points, kernel_weights(search.points, position, search.reach)
    nearest = points[weights.argmax()]

    def excess(target: Target) -> float:
        return float(weights @ np.clip([point.excesses[target] for point in points], -5, 5))

    worst = max(search.question.targets, key=excess)
    failures = weights @ [point.excesses[FEW_FAILURES] >= point.excess for point in points]
    return FEW_FAILURES if failures > 0.3 or nearest.records.failed.all() else worst, nearest
