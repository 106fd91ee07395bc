"""What large-sample theory expects: standard errors from the information in one large simulated data set."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.estimation.estimate import Estimate
from sojourn.estimation.maximum_likelihood import Options, maximise
from sojourn.inference.decoding import decode, state_probabilities
from sojourn.model.layout import Parameters
from sojourn.model.passes import SMOOTHED
from sojourn.model.problem import bind_for_estimation
from sojourn.study.entries import Entries
from sojourn.study.estimators import FAILURES, QUANTILE
from sojourn.study.matching import match_states, permuted
from sojourn.study.planning.question import Question
from sojourn.study.planning.targets import Target
from sojourn.study.scenario import Scenario

_STEPS = 100_000
_STEPS_OF_MANY = 20_000  # where each distinctiveness needs a data set of its own
_SEQUENCES = 100  # for what only more sequences can tell


def is_by_sequence(entries: Entries) -> Array:
    """The entries of which each sequence tells only so much, however long it is."""
    keys = entries.layout.keys
    spreads = [
        key for key in keys if any(key.endswith(f":sd({group})") for group in entries.layout.spec.groups)
    ]
    limited = {*spreads, *(key.rpartition(":sd(")[0] for key in spreads)}
    return np.array(
        [key in limited or keys[key].key == "initial" or key.startswith("cor(") for key in entries.keys]
    )


@dataclass(frozen=True, eq=False)
class LargeSample:
    scenario: Scenario

    @cached_property
    def _data(self) -> tuple[object, Array]:
        return self.scenario.simulate(0)

    @cached_property
    def errors(self) -> Array:
        """At the optimum next to the truth; infinite if there is none."""
        scenario = self.scenario
        try:
            problem = bind_for_estimation(scenario.spec, self._data[0])
            options = Options(start=scenario.truth, max_iterations=30, tolerance=1e-2)
            estimate = maximise(problem, options, np.random.default_rng(0))
            return scenario.entries.flat(_in_true_order(scenario, estimate, self._data[1]))
        except FAILURES:
            return np.full(len(scenario.entries.names), np.inf)

    @cached_property
    def accuracy(self) -> float:
        """Of decoding with the true parameters."""
        truth, (frame, path) = self.scenario.truth, self._data
        problem = truth.bind(frame)
        decoded = decode(problem, truth.tensors, self.scenario.conditions.estimator.decoding)
        return float(np.mean(problem.steps.to_rows(decoded) == path))

    def figure(self, target: Target, length: int, sequences: int) -> float:
        """The target's measure, carried to another size."""
        if target.measure == "decoding_accuracy":
            return self.accuracy
        entries, own = self.scenario.entries, self.scenario
        stretch = np.where(is_by_sequence(entries), 1, own.length / length)
        places = target.places(entries)
        errors, sizes = (
            (self.errors * np.sqrt(stretch * own.sequences / sequences))[places],
            abs(entries.true[places]),
        )
        if target.measure == "power":
            return float(special.ndtr(sizes / errors - QUANTILE).mean())
        return float(
            {"rmse": errors, "relative_rmse": errors / sizes, "width": 2 * QUANTILE * errors}[
                target.measure
            ].mean()
        )


def _in_true_order(scenario: Scenario, estimate: Estimate, path: Array) -> Parameters:
    model, layout = estimate.model, estimate.model.layout
    problem = model.bind(estimate.problem.steps)
    probabilities = problem.steps.to_rows(state_probabilities(problem, model.tensors, SMOOTHED))
    order = match_states(layout, path, scenario.truth.spec.states, probabilities)
    return {
        key: permuted(layout, key, errors[None], order)[0] for key, errors in estimate.standard_errors.items()
    }


class Asymptotics:
    def __init__(self, question: Question) -> None:
        self.question = question
        self._samples: dict[float | None, LargeSample] = {}

    def _sample(self, value: float) -> LargeSample:
        question = self.question
        which = None if question.axis.is_size else value
        if which not in self._samples:
            scenario, steps = question.scenario(value), _STEPS if question.axis.is_size else _STEPS_OF_MANY
            fewest = _SEQUENCES if is_by_sequence(scenario.entries).any() else 1
            if question.axis.name == "length":
                sequences = max(question.sequences, fewest)
                length = max(steps // sequences, 10)
            else:
                length = question.length
                sequences = max(steps // length, min(fewest, 10 * steps // length), 1)
            self._samples[which] = LargeSample(
                replace(scenario, name="large", length=length, sequences=sequences)
            )
        return self._samples[which]

    def figure(self, target: Target, value: float) -> float:
        sizes = self.question.sizes(value)
        with np.errstate(divide="ignore"):
            return self._sample(value).figure(target, sizes["length"], sizes["sequences"])

    def excess(self, value: float) -> float:
        """Of the target that is missed by most."""
        return max(float(target.excess(self.figure(target, value))) for target in self.question.targets)

    @cached_property
    def scan(self) -> dict[float, float]:
        """The excess all along the axis."""
        axis = self.question.axis
        ends = (
            axis.position(axis.lowest if axis.is_size else max(axis.lowest, 0.15)),
            axis.position(axis.highest),
        )
        return {
            value: self.excess(value)
            for value in map(axis.value, np.linspace(*ends, 300 if axis.is_size else 12))
        }

    @property
    def guess(self) -> float | None:
        """The least value that would meet the targets."""
        return next((value for value, excess in self.scan.items() if excess <= 0), None)
