"""Simulated paths side by side, and the parameters that hold at each of their steps."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.families.base import Family
from sojourn.formulas.arithmetic import Scope, numbers
from sojourn.formulas.design import Inputs, distinct_rows
from sojourn.formulas.factors import Spline
from sojourn.inference.feedback import Feedback
from sojourn.model.chains.covariates import filled_inputs
from sojourn.model.parameters.block import Block
from sojourn.model.parameters.predictor import Predictor
from sojourn.model.spec.layout import Tensors


@dataclass(frozen=True)
class SimulationInputs:
    """The inputs that no simulation changes, by step and with their gaps filled."""

    scope: Scope
    inputs: Inputs

    @classmethod
    def of(cls, feedback: Feedback, scope: Scope) -> "SimulationInputs":
        blocks = [b for b in feedback.layout.blocks.values() if b is not feedback.layout.chain.initial]
        factors = {text: factor for block in blocks for text, factor in block.design.factors.items()}
        fixed = {text: factor for text, factor in factors.items() if text not in feedback.reads}
        return cls(scope, filled_inputs(fixed, scope)[0])


@dataclass
class SimulatedPaths:
    """Arrays are (steps, lanes); a lane is one path. The first `feedback.reach` steps only serve as lags.

    Tensors have a leading axis of owners, each of which has an equal run of the lanes.
    """

    feedback: Feedback
    covariates: SimulationInputs
    tensors: Tensors
    grid: Array  # each cell's step among the covariates; one column if the lanes share them
    path: Array  # of expanded states
    y: dict[str, Array] = field(default_factory=dict)  # by response column, as the family models it

    @cached_property
    def owners(self) -> Array:
        count, lanes = len(next(iter(self.tensors.values()))), self.path.shape[1]
        return np.arange(count).repeat(lanes // count)

    def states(self, window: slice) -> Array:
        return self.feedback.layout.chain.states_in(self.path[window])

    def moves(self, window: slice) -> tuple[Array, Array]:
        """The chain's probabilities, (expanded states, outcomes, cases), and each cell's case."""
        chain = self.feedback.layout.chain
        inputs, bounds, cases = self._cases(chain.factors, window, [])
        return chain.probabilities(chain.values_at(self.tensors, inputs, bounds)), cases

    def table(self, block: Block, window: slice, zeroed: list[str]) -> tuple[Array, Array]:
        """A block's values, (rows, components, cases), and each cell's case."""
        inputs, bounds, cases = self._cases(block.design.factors, window, zeroed)
        return Predictor(block, inputs, bounds).values(self.tensors[block.key]), cases

    def _cases(self, factors: Iterable[str], window: slice, zeroed: list[str]) -> tuple[Inputs, Array, Array]:
        """The inputs by case, each owner's run of cases, and each cell's case, which broadcasts over the window."""
        texts = [text for text in factors if text not in zeroed]
        arrays = np.broadcast_arrays(np.zeros((1, 1)), *(self._input(text, window) for text in texts))
        (height, width), owners = arrays[0].shape, self.owners[-1] + 1
        columns = [values.T.ravel() for values in arrays[1:]]
        count, codes = height * width, np.arange(height * width)
        if owners == 1 or width == 1:
            if not self.feedback.reads.keys() & texts:
                examples, codes = distinct_rows(columns, count)
                count, columns = len(examples), [values[examples] for values in columns]
            columns = [np.tile(values, owners) for values in columns]
        else:
            count //= owners
        cases = codes.reshape(width, height).T
        if owners > 1 and width == 1:
            cases = cases + self.owners * count
        inputs = dict(zip(texts, columns, strict=True)) | dict.fromkeys(zeroed, np.zeros(owners * count))
        return inputs, np.arange(owners + 1) * count, cases

    def values(self, family: Family, window: slice, states: Array) -> dict[str, Array]:
        """The family's parameters in the given state of each cell, as `sample` takes them.

        The lags of an additive autoregression are left out.
        """
        zeroed = self.feedback.ar_texts(family) if family.is_additive else []
        if silence := self.feedback.silences.get(family.column):
            states = silence.stand_ins[states]
        values: dict[str, Array] = {}
        for name, block in self.feedback.layout.of_family(family).items():
            table, cases = self.table(block, window, [] if values else zeroed)
            flat = table.swapaxes(0, 1).reshape(table.shape[1], -1)
            places = states * table.shape[2] + cases if table.shape[2] > 1 else states
            values[name] = flat.take(places.ravel(), axis=1).reshape(*block.shape[1:], -1)
        return values

    def _input(self, text: str, window: slice) -> Array:
        feedback = self.feedback
        if text not in feedback.reads:
            return self.covariates.inputs[text][self.grid[window]]
        factor = feedback.layout.spec.factors[text]
        scope = self._scope(text, slice(window.start - feedback.reach, window.stop))
        # A simulation strays beyond the fitted range; there a spline keeps the value at its end.
        if type(factor) is Spline:
            values = np.clip(numbers(factor.operand, scope), *factor.facts["range"])
        else:
            values = factor.inputs(scope)
        values = values.reshape(len(scope.ends), -1)[:, feedback.reach :].T
        return np.where(np.isnan(values), factor.typical, values)

    def _scope(self, text: str, window: slice) -> Scope:
        """The columns that a factor reads, with each lane as a sequence."""
        given, (height, lanes) = self.covariates.scope, self.path[window].shape
        columns = {}
        for name, _ in self.feedback.layout.spec.factors[text].reads:
            if family := self.feedback.margin_of.get(name):
                columns[name] = family.recorded(self.y[name][window].T.ravel())
            else:
                steps = np.broadcast_to(self.grid[window], (height, lanes))
                columns[name] = given.columns[name][steps.T.ravel()]
        return Scope(columns, np.arange(1, lanes + 1) * height, lambda _: "a simulated step", given.stamped)

    def ar_coefficients(self, family: Family) -> Array:
        """(owners, states, lags)."""
        block = self.feedback.first_block(family)
        lags = block.slots[family.ar_key].columns
        return np.array(self.tensors[block.key][:, :, 0, lags], order="C")

    def resting_levels(self, family: Family, step: int) -> Array:
        """Where each lane's autoregression starts: the long-run mean of its state, within the data's range."""
        block, texts = self.feedback.first_block(family), self.feedback.ar_texts(family)
        lag, states = block.design.factors[texts[0]], self.states(slice(step, step + 1))[0]
        if silence := self.feedback.silences.get(family.column):
            states = silence.stand_ins[states]
        if not family.is_additive:
            return np.full(len(states), lag.typical)
        table, cases = self.table(block, slice(step, step + 1), texts)
        pull = 1 - self.ar_coefficients(family).sum(axis=-1)[self.owners, states]
        intercepts = table[states, 0, cases[0]]
        level = np.divide(intercepts, pull, out=np.full(len(pull), lag.typical), where=pull > 0)
        return np.clip(level, *lag.facts.get("range", (-np.inf, np.inf)))
