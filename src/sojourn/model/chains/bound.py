"""A chain bound to data: the move into every step, and every sequence's first distribution."""

import copy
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
from sojourn.model.parameters.block import Tensors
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
    operator: DenseTransitions
    stationary: Stationary | None


class BoundChain:
    """Steps with equal covariates share a case, so a daily cycle at 5 minutes has 288 transition matrices.

    `which[t]` is the matrix of the move into step t; it is empty if there is only one. Those from `cases` on are
    the `products` that bridge long gaps. `predictors` are those of the moves, and `start` that of the first state.
    """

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

    def moves_into(self, steps: Array) -> Array:
        """The number of the matrix that leads into each of these steps."""
        return self.which[steps] if len(self.which) else np.zeros(len(steps), int)

    def values(self, tensors: Tensors) -> Values:
        return {key: predictor.values(tensors[key]) for key, predictor in self.predictors.items()}

    def at(self, tensors: Tensors) -> ChainValues:
        layout, stationary = self.layout, None
        probabilities = layout.probabilities(values := self.values(tensors))
        matrices = with_products(layout.matrices(probabilities), self.products)
        if self.start is None:
            stationary = Stationary(matrices, self.periods)
            initial = np.ascontiguousarray(stationary.distributions[self.period_of, self.phase_of].T)
        else:
            by_state = self.start.values(tensors[self.start.block.key])[0]
            initial = np.zeros((layout.size, by_state.shape[1]))
            initial[layout.entries] = by_state
        operator = DenseTransitions(matrices, self.which, initial, self.products)
        return ChainValues(values, probabilities, operator, stationary)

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
