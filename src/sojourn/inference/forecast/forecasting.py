"""What follows the data: exact wherever a step's parameters are known, and simulated elsewhere."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import whole_number
from sojourn.families.base import Family
from sojourn.formulas.design import Inputs
from sojourn.inference.feedback import Feedback
from sojourn.inference.forecast.continuation import Continuation
from sojourn.inference.forecast.horizon import extend
from sojourn.inference.forecast.predictive import (
    ExactPredictive,
    Predictive,
    SimulatedPredictive,
    component_means,
)
from sojourn.inference.silence import Silence
from sojourn.inference.simulate.lanes import SimulatedPaths
from sojourn.inference.states.decoding import checked_pass
from sojourn.inference.states.new_data import check_informative
from sojourn.model.chains.covariates import filled_inputs
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised
from sojourn.model.parameters.block import Block
from sojourn.model.parameters.predictor import Predictor
from sojourn.model.random_effects.binding import Groups
from sojourn.model.recursions.chunks import case_blocks
from sojourn.model.recursions.forward_backward import FILTERED
from sojourn.model.spec.layout import Tensors
from sojourn.timegrid.steps import Steps

MAX_CELLS = 100_000_000  # steps times sequences, or steps times draws
_USUAL_CELLS = 3_000_000  # simulated by default, which takes well under a second
_EFFECT_DRAWS = 200  # as many as a posterior mixes
# A probability then has a standard error of at most 0.016, and 0.0025.
_FEWEST_DRAWS, _MOST_DRAWS = (1000, 40_000)


class ForecastDistribution:
    """The forecast of equally likely models: one, or draws from a posterior.

    Its rows are the steps ahead of one sequence after another.
    """

    def __init__(
        self,
        models: Sequence[Parameterised],
        steps: Steps,
        count: int,
        covariates: Any,
        draws: int | None,
        rng: np.random.Generator,
    ) -> None:
        self.layout, self.spec = models[0].layout, models[0].spec
        self.count = whole_number("steps", count, most=MAX_CELLS // (len(steps.ends) * self.spec.states * 4))
        cells = len(models) * self.spec.states * len(steps.ends) * self.count
        most = max(len(models) * MAX_CELLS // (2 * cells), 1)  # a very large forecast makes do with fewer
        models = models[:: 1 + 2 * cells // MAX_CELLS]
        self.feedback = Feedback(self.layout)
        self.horizon = extend(self.layout, steps, self.count, covariates)
        self.ahead = self.horizon.ahead.ravel()
        self.shown = range(len(self.ahead))  # the rows whose distributions are wanted
        self.problem = problem = models[0].bind(self.horizon.steps)
        check_informative(problem, steps, self.feedback.sources)
        self.continuation = Continuation(self.feedback, problem, self.horizon.ahead)
        weights, own = [], []
        for model, problem in self._bound(models, most, rng):
            result = checked_pass(problem, model.tensors, FILTERED)
            weights.append(self.layout.chain.to_states(result.probabilities[:, self.ahead]))
            self.continuation.remember(result)
            own.append(_own_tensors(problem, model))
        self.weights = np.concatenate(weights) / len(own)  # (models * states, rows)
        self.tensors = {key: np.stack([tensors[key] for tensors in own]) for key in own[0]}
        self.draws = -(-self._draw_count(draws) // len(own)) * len(own)
        self._entropy = int(rng.integers(2**63))
        self._last_paths: tuple[int, SimulatedPaths] | None = None
        self._known_moves = self._find_known_moves()

    def _bound(
        self, models: Sequence[Parameterised], most: int, rng: np.random.Generator
    ) -> Iterator[tuple[Parameterised, Problem]]:
        """Each model with its groups' effects. Those of a new group are uncertain, so they are drawn many times."""
        for model in models:
            if not self.spec.groups:
                yield model, self.problem
            elif not (groups := Groups(model, self.horizon.steps)).unseen.any():
                yield model, groups.with_effects(groups.stored)
            else:
                count = max(min(most, _EFFECT_DRAWS) // len(models), 1)
                yield from (
                    (model, groups.with_effects(own)) for own in groups.drawn(rng, count, unseen_only=True)
                )

    def of_sequence(self, sequence: int) -> "ForecastDistribution":
        """The same, with `predictive` for one sequence only."""
        part = copy.copy(self)
        part.shown = range(sequence * self.count, (sequence + 1) * self.count)
        return part

    @property
    def index(self) -> pd.Index:
        return self.horizon.index[self.shown.start : self.shown.stop]

    def _draw_count(self, draws: int | None) -> int:
        if draws is not None:
            return whole_number("draws", draws, most=MAX_CELLS // self.count)
        usual = min(max(_USUAL_CELLS // len(self.ahead), _FEWEST_DRAWS), _MOST_DRAWS)
        return min(usual, MAX_CELLS // 4 // self.count + 1)

    def _unknown(self, texts: Any) -> Array:
        """The steps at which one of these factors reads a response that was not observed."""
        scope, factors = self.problem.scope, self.spec.factors
        unknown = [np.isnan(factors[text].inputs(scope)) for text in texts if text in self.feedback.reads]
        return np.any([np.zeros(scope.ends[-1], bool), *unknown], axis=0)

    def _find_known_moves(self) -> Array:
        """The rows up to which every move since the last observation has a known matrix."""
        so_far = self._unknown(self.layout.chain.factors).cumsum()
        return (so_far[self.horizon.ahead] == so_far[self.continuation.last_seen, None]).ravel()

    def is_exact(self, margin: Family) -> Array:
        family = self.feedback.family_of[margin.column]
        texts = [text for block in self.layout.of_family(family).values() for text in block.design.factors]
        return self._known_moves & ~self._unknown(texts)[self.ahead]

    def paths(self, sequence: int) -> SimulatedPaths:
        """The same at each call, so only the latest need be kept. Its last `count` steps lie ahead."""
        if self._last_paths is None or self._last_paths[0] != sequence:
            tensors = {key: own[:, min(sequence, own.shape[1] - 1)] for key, own in self.tensors.items()}
            rng = np.random.default_rng([self._entropy, sequence])
            self._last_paths = sequence, self.continuation.run(sequence, tensors, self.draws, rng)
        return self._last_paths[1]

    def _simulated(self, exact: Array) -> Iterator[tuple[SimulatedPaths, Array, Array]]:
        """For each sequence with rows that are not exact: its paths, those rows, and their steps in the paths."""
        inexact = ~exact.reshape(-1, self.count)
        for sequence in np.flatnonzero(inexact.any(axis=1)).tolist():
            steps = np.flatnonzero(inexact[sequence])
            yield self.paths(sequence), sequence * self.count + steps, steps - self.count

    def state_probabilities(self) -> Array:
        """(rows, states)."""
        states = self.spec.states
        probabilities = self.weights.reshape(-1, states, len(self.ahead)).sum(axis=0).T
        for lanes, rows, steps in self._simulated(self._known_moves):
            counts = [np.bincount(path, minlength=states) for path in lanes.states(slice(None))[steps]]
            probabilities[rows] = np.array(counts) / self.draws
        return probabilities

    def predictive(self, family: Family) -> Iterator[tuple[Array, Predictive]]:
        """Sets of rows with their distributions, given that the response has a value; none where it cannot."""
        exact, hidden = self.is_exact(family), np.ones(len(self.ahead), bool)
        hidden[self.shown.start : self.shown.stop] = False
        silence = self.silence(family)
        weights = silence.given_shown(self.weights) if silence else self.weights
        rows = np.flatnonzero(exact & ~hidden & weights.any(axis=0))
        for part in case_blocks(len(rows), len(weights) // 40 + 1) if len(rows) else ():
            own = rows[part]
            yield own, ExactPredictive(family, weights[:, own], self._values(family, own))
        has_mean = bool(exact.all() or self._has_mean(family))
        for lanes, rows, steps in self._simulated(exact | hidden):
            draws = lanes.y[family.column][steps]
            draws.sort()
            if not silence:
                yield rows, SimulatedPredictive(family, draws, has_mean)
                continue
            counts = silence.shows[lanes.states(slice(None))[steps]].sum(axis=1)
            for k in np.flatnonzero(counts):  # the missing values were sorted last
                yield rows[k : k + 1], SimulatedPredictive(family, draws[k : k + 1, : counts[k]], has_mean)

    def silence(self, margin: Family) -> Silence | None:
        return self.feedback.silences.get(self.feedback.family_of[margin.column].column)

    def _values(self, margin: Family, rows: Array, typical: bool = False) -> dict[str, Array]:
        """The parameters of one column, (models * states, ..., rows or 1)."""
        family, values = self.feedback.family_of[margin.column], {}
        for name, block in self.layout.of_family(family).items():
            inputs = block.design.typical_inputs(len(rows)) if typical else self._inputs(block, rows)
            own = self.tensors[block.key]
            predictor = Predictor(block, inputs, np.array([0, len(rows)]))
            if own.shape[1] > 1:
                predictor.bounds = (rows // self.count).searchsorted(np.arange(own.shape[1] + 1))
            table = np.concatenate([predictor.values(tensor) for tensor in own])
            values[name] = table.reshape(len(table), *block.shape[1:], -1)
        if silence := self.silence(margin):
            values = silence.with_stand_ins(values)
        if not typical:
            family.check_range(values)
        return family.margin_values([item.column for item in family.margins].index(margin.column), values)

    def _inputs(self, block: Block, rows: Array) -> Inputs:
        """A lag may reach a gap in the data, which is filled as it is for the paths."""
        inputs = filled_inputs(block.design.factors, self.problem.scope)[0]
        return {text: values[self.ahead[rows]] for text, values in inputs.items()}

    def _has_mean(self, family: Family) -> bool:
        """A sample always has a mean, so the family is asked, at typical covariates."""
        if family.discrete:
            return True
        values = self._values(family, np.zeros(1, int), typical=True)
        return bool(np.isfinite(component_means(family, values)[self.weights.any(axis=1)]).all())


def _own_tensors(problem: Problem, model: Parameterised) -> Tensors:
    """With a leading axis of sequences, of length 1 if they are alike."""
    return {
        key: model.tensors[key][None] + (0 if predictor.shift is None else predictor.shift)
        for key, predictor in problem.predictors.items()
    }
