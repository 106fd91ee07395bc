"""A chain bound to data: the move into every step, and every sequence's first distribution."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.formulas.arithmetic import Scope, numbers
from sojourn.formulas.design import Inputs, distinct_rows
from sojourn.model.chains.covariates import Cycle, filled_inputs, find_cycle
from sojourn.model.chains.expected_moves import ExpectedMoves
from sojourn.model.chains.gaps import bridge_gaps
from sojourn.model.chains.stationary import Stationary
from sojourn.model.parameters.block import Block, Tensors
from sojourn.model.parameters.predictor import Predictor, Values
from sojourn.model.recursions.dense import DenseTransitions, with_products
from sojourn.model.recursions.forward_backward import Pass
from sojourn.timegrid.steps import Steps

if TYPE_CHECKING:
    from sojourn.model.chains.layout import ChainLayout

MAX_MATRIX_CELLS = 200_000_000  # 1.6 GB, of which a pass holds several copies


class ChainValues(NamedTuple):
    """A bound chain at one set of coefficients."""

    values: Values
    probabilities: Array  # (expanded states, outcomes, cases)
    initial: Array  # (expanded states, sequences), or one column for each run if its sequences start alike
    operator: DenseTransitions
    stationary: Stationary | None


class BoundChain:
    """Steps with equal covariates share a case, so a daily cycle at 5 minutes has 288 transition matrices.

    `which[t]` is the matrix of the move into step t; it is empty if there is only one. Those from `cases` on are
    the `products` that bridge long gaps. `predictors` are those of the moves, and `start` that of the first state.
    """

    runs = 1

    def __init__(
        self,
        layout: "ChainLayout",
        steps: Steps,
        scope: Scope,
        per_sequence: bool = False,
        standardise: bool = False,
    ) -> None:
        self.layout, self.starts = layout, steps.starts
        inputs, first_complete, self.filled = self.inputs_by_step(steps, scope)
        self.cycle = find_cycle(layout.factors, layout.context.time, steps.step, scope)
        self.which = np.zeros(0, np.int32)
        # For a stationary start: the matrices of each period, and each sequence's period and phase, or one for all.
        self.periods: Array = np.zeros((1, 1), np.int32)
        self.period_of, self.phase_of = np.zeros((2, 1), int)
        bounds = np.array([0, 1])
        if inputs or per_sequence or len(steps.omitted):
            inputs, bounds = self._find_cases(inputs, first_complete, scope, per_sequence)
        self.inputs = inputs  # by case
        self.cases = int(bounds[-1])
        self.products = bridge_gaps(steps, self.which, self.cases)
        if self.cases * layout.size**2 > MAX_MATRIX_CELLS:
            raise SojournError(
                f"The transition covariates take {self.cases:,} distinct values, which with {layout.size} "
                f"states passes the limit of {MAX_MATRIX_CELLS:,} probabilities. Round the covariates."
            )
        self.predictors = {key: Predictor(b, inputs, bounds, standardise) for key, b in layout.blocks.items()}

        self.start: Predictor | None = None
        if layout.initial is not None:
            inputs = filled_inputs(layout.initial.design.factors, scope)[0]
            inputs = {text: values[self.starts] for text, values in inputs.items()}
            bounds = np.arange(len(self.starts) + 1) if per_sequence else np.array([0, len(self.starts)])
            self.start = Predictor(layout.initial, inputs, bounds, standardise)

    def inputs_by_step(self, steps: Steps, scope: Scope) -> tuple[Inputs, Array, int]:
        """All that the move into each step depends on, as `filled_inputs` gives it."""
        return filled_inputs(self.layout.factors, scope)

    @property
    def all_predictors(self) -> list[Predictor]:
        return [*self.predictors.values(), *filter(None, [self.start])]

    @property
    def is_homogeneous(self) -> bool:
        """Whether one matrix over the states themselves serves all steps, and one start all sequences."""
        return not (len(self.which) or self.layout.is_expanded) and all(
            p.is_constant for p in self.all_predictors
        )

    def shifted(self, shifts: Tensors) -> "BoundChain":
        """A copy that adds these random effects to its coefficients."""
        result = copy.copy(self)
        result.predictors = {key: item.shifted(shifts[key]) for key, item in self.predictors.items()}
        result.start = self.start and self.start.shifted(shifts[self.start.block.key])
        return result

    def stacked(self, blocks: Mapping[str, Block], steps: int) -> "BoundChain":
        """A copy for a stack of runs with these blocks, over the `steps` laid end to end once for each run.

        Each matrix, like each row of a block, is followed by its fellows of the other runs.
        """
        result, runs = copy.copy(self), blocks[self.layout.block.key].runs
        each = np.arange(runs, dtype=np.int32)[:, None]
        result.runs, result.cases, result.layout = runs, self.cases * runs, self.layout.stacked(blocks)
        result.predictors = {key: item.stacked(blocks[key]) for key, item in self.predictors.items()}
        result.start = self.start and self.start.stacked(blocks[self.start.block.key])
        result.starts = (self.starts + steps * each).ravel()
        result.which = (self.which * runs + each).ravel() if len(self.which) else each.repeat(steps)
        result.products = (self.products[:, None] * runs + each).reshape(-1, 2)
        result.periods = (self.periods[:, None] * runs + each).reshape(-1, self.periods.shape[1])
        period_of, phase_of = np.broadcast_arrays(self.period_of, self.phase_of)
        result.period_of, result.phase_of = (period_of * runs + each).ravel(), np.tile(phase_of, runs)
        return result

    def as_matrices(self, by_move: Array) -> Array:
        """`ChainLayout.matrices`, also for the rows of a stack."""
        if self.runs > 1:
            size, outcomes = self.layout.size, by_move.shape[1]
            by_run = by_move.reshape(size, self.runs, outcomes, -1)
            by_move = by_run.transpose(0, 2, 3, 1).reshape(size, outcomes, -1)
        return self.layout.matrices(by_move)

    def by_outcome(self, matrices: Array) -> Array:
        """The inverse of `as_matrices`, which leaves out the products."""
        by_move = self.layout.by_outcome(matrices[: self.cases])
        if self.runs == 1:
            return by_move
        size, outcomes, _ = by_move.shape
        return (
            by_move.reshape(size, outcomes, -1, self.runs)
            .transpose(0, 3, 1, 2)
            .reshape(size * self.runs, outcomes, -1)
        )

    def at_entries(self, initial: Array) -> Array:
        """Numbers of the shape of `ChainValues.initial`, as (rows, states, cases) of the start's block."""
        return initial[self.layout.entries].reshape(self.layout.states, self.runs, -1).swapaxes(0, 1)

    def moves_into(self, steps: Array) -> Array:
        """The number of the matrix that leads into each of these steps."""
        return self.which[steps] if len(self.which) else np.zeros(len(steps), int)

    def values(self, tensors: Tensors) -> Values:
        return {key: predictor.values(tensors[key]) for key, predictor in self.predictors.items()}

    def at(self, tensors: Tensors) -> ChainValues:
        layout, stationary = self.layout, None
        probabilities = layout.probabilities(values := self.values(tensors))
        matrices = with_products(self.as_matrices(probabilities), self.products)
        if self.start is None:
            stationary = Stationary(matrices, self.periods)
            initial = np.ascontiguousarray(stationary.distributions[self.period_of, self.phase_of].T)
        else:
            by_run = self.start.values(tensors[self.start.block.key])
            by_state = by_run.swapaxes(0, 1).reshape(layout.states, -1)
            initial = np.zeros((layout.size, by_state.shape[1]))
            initial[layout.entries] = by_state
        is_by_run = 1 < initial.shape[1] < len(self.starts)
        by_sequence = initial.repeat(len(self.starts) // self.runs, axis=1) if is_by_run else initial
        operator = DenseTransitions(matrices, self.which, by_sequence, self.products)
        return ChainValues(values, probabilities, initial, operator, stationary)

    def expected_moves(self, at: ChainValues, result: Pass) -> ExpectedMoves:
        """From a pass that kept COUNTS."""
        assert result.adjoint is not None
        return ExpectedMoves(self, at, result.adjoint, result.probabilities.take(self.starts, axis=1))

    def _find_cases(
        self, inputs: Inputs, first_complete: Array, scope: Scope, per_sequence: bool
    ) -> tuple[Inputs, Array]:
        count, sequences = int(scope.ends[-1]), len(scope.ends)
        period_owners, total = np.zeros(0, int), count
        if self.cycle is not None:
            phases = self._lay_periods(self.cycle, first_complete, scope, per_sequence)
            in_periods = self.cycle.inputs(phases.ravel())
            inputs = {text: np.concatenate([values, in_periods[text]]) for text, values in inputs.items()}
            period_owners, total = np.repeat(np.arange(len(phases)), self.cycle.length), count + phases.size
        keys = list(inputs.values())
        if per_sequence:
            keys.append(np.concatenate([scope.owners, period_owners]))
        examples, codes = distinct_rows(keys, total)
        bounds = np.array([0, len(examples)])
        if per_sequence:
            order = np.argsort(keys[-1][examples], kind="stable")
            examples, codes = examples[order], np.argsort(order)[codes]
            bounds = np.searchsorted(keys[-1][examples], np.arange(sequences + 1))
        self.which = codes[:count].astype(np.int32)
        if total > count:
            self.periods = codes[count:].astype(np.int32).reshape(self.period_of.max() + 1, -1)
        else:
            used, self.period_of = np.unique(self.which[first_complete], return_inverse=True)
            self.periods = used[:, None].copy()
        return {text: values[examples] for text, values in inputs.items()}, bounds

    def _lay_periods(self, cycle: Cycle, first_complete: Array, scope: Scope, per_sequence: bool) -> Array:
        """Give each sequence a period and a phase, and return the cycle's column for the moves of each period."""
        values = numbers(cycle.factors[0].operand, scope)[first_complete]
        position = np.nan_to_num(values) / cycle.advance - (first_complete - self.starts)
        nearest = np.round(position)
        offsets = np.round(position - nearest, 4) + 0.0
        self.phase_of = (nearest % cycle.length).astype(int)
        if per_sequence:
            self.period_of = np.arange(len(offsets))
        else:
            offsets, self.period_of = np.unique(offsets, return_inverse=True)
        return (offsets[:, None] + np.arange(1, cycle.length + 1)) * cycle.advance
