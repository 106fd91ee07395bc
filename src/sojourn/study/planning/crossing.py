"""Simulated points on the curve of error against size, and where that curve crosses the target."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.study.measures import Measure, entry_measures, fit_measures
from sojourn.study.planning.targets import FEW_FAILURES, Target
from sojourn.study.records import Records
from sojourn.study.scenario import Scenario

_RESAMPLES = 400  # which leaves 10 beyond each end of a 95% interval
_FAR = 2.0  # an excess beyond this says no more about the crossing


@dataclass(frozen=True, eq=False)
class CurvePoint:
    value: float
    position: float
    scenario: Scenario
    records: Records
    targets: Sequence[Target]

    @cached_property
    def measures(self) -> dict[Target, Measure]:
        entries = self.scenario.entries
        every = entry_measures(entries, self.records) | fit_measures(self.records)
        targets = (*self.targets, FEW_FAILURES)
        return {target: every[target.measure].of(target.places(entries)) for target in targets}

    @cached_property
    def excesses(self) -> dict[Target, float]:
        return {
            target: float(target.excess(measure.overall()[0])) for target, measure in self.measures.items()
        }

    @property
    def excess(self) -> float:
        return max(self.excesses.values())

    @cached_property
    def resampled(self) -> Array:
        """The excess, and then the same for each bootstrap sample of the replications."""
        count, rng = len(self.records), np.random.default_rng(self.scenario.seed(0))
        weights = rng.multinomial(count, np.full(count, 1 / count), _RESAMPLES).astype(float)
        worst = np.full(_RESAMPLES, -np.inf)
        for target, measure in self.measures.items():
            own = weights if len(measure.scores) == count else weights[:, ~self.records.failed]
            with np.errstate(all="ignore"):
                totals = np.einsum("br,re->be", own, np.minimum(measure.scores, 1e200))
                means = totals / own.sum(axis=1)[:, None]
                worst = np.maximum(worst, target.excess(measure.from_means(means).mean(axis=1)))
        return np.clip(np.append(self.excess, worst), -_FAR, _FAR)

    @property
    def is_clear(self) -> bool:
        """Whether more replications would hardly change which side of the target it is on."""
        return bool(abs(self.resampled[0]) > 2.5 * self.resampled[1:].std())


@dataclass(frozen=True)
class Crossing:
    """In positions on the axis; infinite where the curve does not fall."""

    position: float
    lower: float
    upper: float
    slope: float


def kernel_weights(points: Sequence[CurvePoint], centre: float, reach: float) -> Array:
    """Weights that sum to 1. They go by replications, as a point's own scatter is smallest where it is lucky."""
    distances = np.array([point.position - centre for point in points]) / reach
    weights = np.array([len(point.records) for point in points]) * (np.exp(-0.5 * distances**2) + 1e-9)
    return weights / weights.sum()


def find_crossing(points: Sequence[CurvePoint], centre: float, reach: float) -> Crossing:
    """By local linear regression round `centre`, with a 95% percentile bootstrap interval."""
    weights, positions = kernel_weights(points, centre, reach), np.array([point.position for point in points])
    excesses, middle = np.array([point.resampled for point in points]).T, (weights * positions).sum()
    levels = (excesses * weights).sum(axis=1)
    offsets = positions - middle
    slopes = (excesses * weights * offsets).sum(axis=1) / (weights * offsets**2).sum()
    roots = np.where(
        slopes < 0, middle - levels / np.minimum(slopes, -1e-12), np.where(levels > 0, np.inf, -np.inf)
    )
    lower, upper = np.quantile(roots[1:], [0.025, 0.975], method="nearest")
    return Crossing(roots[0], min(lower, roots[0]), max(upper, roots[0]), slopes[0])
