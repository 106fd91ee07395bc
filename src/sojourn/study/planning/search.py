"""Spending replications: a few on each step towards the target, and most on either side of the crossing."""

from collections.abc import Iterable

import numpy as np

from sojourn.parallel.workers import Workers
from sojourn.study.planning.crossing import Crossing, CurvePoint, find_crossing
from sojourn.study.planning.question import Question
from sojourn.study.running.runner import complete

_FIRST = 32  # replications at a new point
_PRECISION = 0.07  # half the interval, in positions: about 7% of a size
_STEPS_TO_SPEND, _FEWEST, _MOST = 5_000_000, 192, 1500  # the default budget, in steps and in replications
_MOST_ROUNDS = 14  # a guard against a crossing that keeps moving
_SAME = 0.25  # of the spread: a point this near an old one adds to that one


class SizeSearch:
    def __init__(self, question: Question, workers: Workers) -> None:
        self.question, self.axis, self.workers = question, question.axis, workers
        self._points: dict[float, CurvePoint] = {}
        self.spread = 0.2  # how far from the crossing the points that locate it lie

    @property
    def points(self) -> list[CurvePoint]:
        return [self._points[value] for value in sorted(self._points)]

    @property
    def spent(self) -> int:
        return sum(len(point.records) for point in self.points)

    def simulate(self, values: Iterable[float], count: int = _FIRST) -> CurvePoint:
        """Add replications at each value, and return the last point."""
        scenarios = {value: self.question.scenario(value) for value in values}
        done = {point.scenario: point.records for point in self.points}
        counts = {scenario: count + len(done.get(scenario, ())) for scenario in scenarios.values()}
        task = f"Simulating {self.axis.name} {' and '.join(f'{value:,}' for value in scenarios)}"
        results = complete(counts, done, self.workers, task)
        for value, scenario in scenarios.items():
            position = self.axis.position(value)
            self._points[value] = CurvePoint(
                value, position, scenario, results[scenario], self.question.targets
            )
        return self._points[value]

    def _budget(self, value: float) -> int:
        question = self.question
        most = _MOST if question.conditions.estimator.is_compiled(question.truth.spec) else _MOST // 2
        return question.replications or min(max(_STEPS_TO_SPEND // question.steps(value), _FEWEST), most)

    def bracket(self, start: float) -> float | None:
        """The position between a point that misses and one that meets; None if the axis ends first."""
        point, stride = self._points.get(start) or self.simulate([start]), 0.3
        while True:
            end = self.axis.highest if point.excess > 0 else self.axis.lowest
            if point.value == end:
                if point.is_clear or len(point.records) >= self._budget(end) // 2:
                    return None
                point = self.simulate([end], len(point.records))
                continue
            step = np.sign(end - point.value) * min(max(2 * abs(point.excess) + 0.15, stride), 1.4)
            while (value := self.axis.value(point.position + step)) == point.value:  # rounded back up
                step *= 1.5
            stride *= 1.6
            previous, point = point, self._points.get(value) or self.simulate([value])
            if (point.excess > 0) != (previous.excess > 0):
                before, after = previous.resampled[0], point.resampled[0]
                return previous.position + (point.position - previous.position) * before / (before - after)

    def refine(self, centre: float) -> Crossing:
        """Until the crossing lies among the points, and either its interval is short or the budget is spent."""
        ends = self.axis.position(self.axis.lowest), self.axis.position(self.axis.highest)
        crossing, count = find_crossing(self.points, centre, 1.0), _FIRST
        for _ in range(_MOST_ROUNDS):
            widest = 0.6 if self.spent > 200 else 0.3
            self.spread = float(np.clip(0.12 / max(-crossing.slope, 1e-9), 0.15, widest))
            self.simulate(self._flanks(centre), count)
            crossing = find_crossing(self.points, centre, self.reach)
            is_near = abs(np.clip(crossing.position, *ends) - centre) < self.spread
            within_reach = np.clip(crossing.position, centre - 2 * self.spread, centre + 2 * self.spread)
            centre = float(np.clip(within_reach, *ends))
            left = self._budget(self.axis.value(centre)) - self.spent
            if is_near and (left < 2 * _FIRST or (self._is_precise(crossing) and count > _FIRST)):
                break
            count = max(min(2 * count if is_near else count, 192, left // 32 * 16), _FIRST)
        return crossing

    @property
    def reach(self) -> float:
        return 1.5 * self.spread

    def _is_precise(self, crossing: Crossing) -> bool:
        is_settled = self.axis.value(crossing.lower) == self.axis.value(crossing.upper)
        return is_settled or (
            self.question.replications is None and crossing.upper - crossing.lower < 2 * _PRECISION
        )

    def _flanks(self, centre: float) -> list[float]:
        """A value on either side."""
        values = []
        for position in centre - self.spread, centre + self.spread:
            nearest = min(self.points, key=lambda point: abs(point.position - position))
            is_same = abs(nearest.position - position) < _SAME * self.spread
            values.append(nearest.value if is_same else self.axis.value(position))
        if values[0] == values[1] > self.axis.lowest and self.axis.is_size:
            values[0] -= 1
        return values

    def widen(self, centre: float) -> None:
        """A point further out on each side, to show the shape of the curve, where that costs little."""
        for side in -1, 1:
            value = self.axis.value(centre + 0.7 * side)
            position = self.axis.position(value)
            is_there = any(side * (point.position - position) > -0.2 for point in self.points)
            if not is_there and _FEWEST * self.question.steps(value) < _STEPS_TO_SPEND:
                self.simulate([value])
