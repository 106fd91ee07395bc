"""What large-sample theory expects: standard errors from the information in one large simulated data set."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from sojourn.arrays import Array
from sojourn.estimation.maximum_likelihood import FitOptions, maximise
from sojourn.inference.states.decoding import decode
from sojourn.model.likelihood.estimable import bind_for_estimation
from sojourn.model.parameters.variance_components import Correlations
from sojourn.study.estimators import FAILURES, QUANTILE, MaximumLikelihood
from sojourn.study.matching import match_states, permuted
from sojourn.study.planning.question import Question
from sojourn.study.planning.targets import Target
from sojourn.study.scenario import Scenario
from sojourn.timegrid.times.clock import YEAR, Step

_STEPS = 100_000  # enough for the observed information to be near its expectation
_STEPS_OF_MANY = 20_000  # where each distinctiveness needs a data set of its own
_MOST_YEARS = 200  # in one sequence, to stay within the calendar
_SEQUENCES = 100  # for what only more sequences can tell


@dataclass(frozen=True, eq=False)
class LargeSample:
    scenario: Scenario

    @cached_property
    def _data(self) -> tuple[object, Array]:
        return self.scenario.simulate(0)

    @cached_property
    def errors(self) -> Array:
        """At the optimum next to the truth; infinite if there is none."""
        scenario, (frame, path) = self.scenario, self._data
        try:
            problem = bind_for_estimation(scenario.spec, frame, as_written=True)
            options = FitOptions(start=scenario.truth, max_iterations=30, tolerance=1e-2)
            estimate = maximise(problem, options, np.random.default_rng(0))
            layout, errors = estimate.model.layout, estimate.uncertainty.standard_errors
            probabilities = problem.steps.to_rows(MaximumLikelihood.decode(estimate)[0])
            order = match_states(layout, path, scenario.truth.spec.states, probabilities)
            return scenario.entries.flat(
                {key: permuted(layout, key, errors[key][None], order)[0] for key in errors}
            )
        except FAILURES:
            return np.full(len(scenario.entries.names), np.inf)

    @cached_property
    def accuracy(self) -> float:
        """Of decoding with the true parameters."""
        truth, (frame, path) = self.scenario.truth, self._data
        problem = truth.bind(frame)
        decoded = decode(problem, truth.tensors, self.scenario.conditions.estimator.decoding)
        return float(np.mean(problem.steps.to_rows(decoded) == path))

    @cached_property
    def by_sequence(self) -> Array:
        """The entries of which each sequence tells only so much, however long it is."""
        scenario, layout = self.scenario, self.scenario.truth.layout
        sds = [sd for grouping in layout.random.groupings.values() for sd, _ in grouping.members]
        limited = {*(sd.key for sd in sds), *(sd.stem for sd in sds)}
        steady = {
            name
            for name, values in scenario.steps.columns.items()
            if not np.diff(pd.factorize(values)[0].reshape(scenario.sequences, -1)).any()
        }
        for block in [layout.blocks[key] for key in limited if key in layout.blocks]:
            for term in block.design.terms:  # a trait of the subjects is seen through their random effects
                if all(name in steady for text in term.term for name, _ in block.design.factors[text].reads):
                    limited.add(str(block.term_name(term.name, term.role)))
        for key, block in layout.keys.items():
            if block.key == "initial" or isinstance(block, Correlations):
                limited.add(key)
        return np.isin(scenario.entries.keys, list(limited))

    def figure(self, target: Target, length: int, sequences: int) -> float:
        """The target's measure, carried to another size."""
        if target.measure == "decoding_accuracy":
            return self.accuracy
        entries, own = self.scenario.entries, self.scenario
        stretch = np.where(self.by_sequence, 1, own.length / length)
        places = target.places(entries)
        errors = (self.errors * np.sqrt(stretch * own.sequences / sequences))[places]
        sizes = abs(entries.true[places])
        if target.measure == "power":
            return float(special.ndtr(sizes / errors - QUANTILE).mean())
        figures = {"rmse": errors, "relative_rmse": errors / sizes, "width": 2 * QUANTILE * errors}
        return float(figures[target.measure].mean())


class Asymptotics:
    def __init__(self, question: Question) -> None:
        self.question = question
        self._samples: dict[float | None, LargeSample] = {}

    def _sample(self, value: float) -> LargeSample:
        question = self.question
        which = None if question.axis.is_size else value
        if which not in self._samples:
            scenario, steps = question.scenario(value), _STEPS if question.axis.is_size else _STEPS_OF_MANY
            spec = scenario.spec
            fewest = _SEQUENCES if spec.groups or "initial" in scenario.entries.keys else 1
            if question.axis.name == "length":
                years = steps * Step.parse(spec.step).length / YEAR if isinstance(spec.step, str) else 0
                sequences = max(question.sequences, fewest, math.ceil(years / _MOST_YEARS))
                length = max(steps // sequences, 10)
            else:
                length = question.length
                sequences = max(steps // length, min(fewest, 10 * steps // length), 1)
            large = replace(scenario, name="large", length=length, sequences=sequences)
            self._samples[which] = LargeSample(large)
        return self._samples[which]

    def figure(self, target: Target, value: float) -> float:
        sizes = self.question.sizes(value)
        with np.errstate(divide="ignore"):
            return self._sample(value).figure(target, sizes["length"], sizes["sequences"])

    def is_by_sequence(self, target: Target) -> bool:
        """Whether the length is sought for something that length improves only up to a point."""
        if self.question.axis.name != "length" or not target.subject:
            return False
        sample = self._sample(self.question.axis.lowest)
        return bool(sample.by_sequence[target.places(sample.scenario.entries)].all())

    def has_a_say(self, target: Target) -> bool:
        """Theory gives only the best that can be had, and no size, for decoding and for what goes by sequence."""
        return not self.question.axis.is_size or (bool(target.subject) and not self.is_by_sequence(target))

    def excess(self, value: float) -> float:
        """Of the target that is missed by most."""
        return max(float(target.excess(self.figure(target, value))) for target in self.question.targets)

    @cached_property
    def scan(self) -> dict[float, float]:
        """The excess all along the axis."""
        axis = self.question.axis
        lowest, count = (axis.lowest, 300) if axis.is_size else (max(axis.lowest, 0.15), 12)
        positions = np.linspace(axis.position(lowest), axis.position(axis.highest), count)
        return {value: self.excess(value) for value in map(axis.value, positions)}

    @property
    def guess(self) -> float | None:
        """The least value that would meet the targets."""
        return next((value for value, excess in self.scan.items() if excess <= 0), None)
