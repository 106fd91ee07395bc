"""ChainLayout: a chain's parameters and expanded states, which depend on the model alone.

The recursions run on *expanded states*, which hold all that the next move depends on: the last few states, say, or
a state and how long it has lasted. From each, a move has a fixed number of *outcomes*. A *case* is a distinct row of
the chain's covariates. So the probabilities of the moves, their expected counts and their adjoint (the
log-likelihood's derivative in them) are all arrays of (expanded states, outcomes, cases).
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from sojourn.arrays import Array
from sojourn.formulas.arithmetic import Scope
from sojourn.formulas.design import Inputs
from sojourn.formulas.factors import Facts
from sojourn.model.chains.bound import BoundChain
from sojourn.model.chains.initial import Initial, add_initial
from sojourn.model.chains.stationary import Stationary, reachable
from sojourn.model.parameters.block import Block, Tensors
from sojourn.model.parameters.builder import BlockBuilder
from sojourn.model.parameters.information import Information
from sojourn.model.parameters.predictor import Predictor, Values
from sojourn.model.recursions.emission_likelihoods import EmissionLikelihoods
from sojourn.model.recursions.operator import TransitionOperator
from sojourn.timegrid.steps import Steps

Predictors = Mapping[str, Predictor]


class ChainContext(NamedTuple):
    """What the rest of the model says of its chain."""

    states: int
    initial: Initial
    forbidden: list[tuple[int, int]]
    aliased: tuple[int, ...]  # design columns of the first block that no move informs
    learned: Mapping[str, Facts]
    time: str | None


class ChainLayout(ABC):
    """`blocks` govern the moves. The first, `block`, has an entry for each pair of states, origin first.

    `initial` is the block of the first state's distribution; None if that is stationary.
    """

    # Whether `block` is the transition matrix itself, a softmax by row, as the multilevel sampler's kernels assume.
    is_multinomial_logit = False
    # Whether its methods also serve a stack of runs, in which each row of a block or of moves comes once for each run.
    can_stack = False

    def __init__(self, builder: BlockBuilder, context: ChainContext) -> None:
        self.context, self.states = context, context.states
        self.blocks = {block.key: block for block in self.declare(builder)}
        self.block = next(iter(self.blocks.values()))
        self.initial = add_initial(builder, context.initial, context.states, context.learned)
        self.factors = {text: f for block in self.blocks.values() for text, f in block.design.factors.items()}
        self.size = len(self.state_of)
        self.is_expanded = self.size > self.states

    # What a kind of chain must define.

    @abstractmethod
    def declare(self, builder: BlockBuilder) -> list[Block]:
        """Add the blocks that govern the moves."""

    @abstractmethod
    def probabilities(self, values: Values) -> Array:
        """Of the moves, (expanded states, outcomes, cases)."""

    @abstractmethod
    def pull_back(self, values: Values, adjoint: Array) -> Values:
        """Derivatives in `probabilities`, as derivatives in each block's linear predictor."""

    @abstractmethod
    def information(self, predictors: Predictors, values: Values, counts: Array) -> list[Information]:
        """The Fisher information that these counts of the moves would give, if they were observed."""

    @abstractmethod
    def m_step(
        self,
        predictors: Predictors,
        tensors: Tensors,
        values: Values,
        counts: Array,
        prior: float,
        rough: bool,
    ) -> Tensors:
        """Coefficients that suit the expected counts better. `prior` is added to the count of each move.

        A `rough` step may leave out what is costly, as the states have not yet taken shape.
        """

    @abstractmethod
    def coefficients_for(self, matrix: Array) -> Tensors:
        """Starting values under which the states move about as by this transition matrix."""

    # What a chain defines too if its moves depend on more than covariates, or have a cheaper operator.

    def bind(
        self, steps: Steps, scope: Scope, per_sequence: bool = False, standardise: bool = False
    ) -> BoundChain:
        return BoundChain(self, steps, scope, per_sequence, standardise)

    # What a chain with expanded states defines too.

    @cached_property
    def state_of(self) -> Array:
        """The user's state in each expanded state."""
        return np.arange(self.states)

    @cached_property
    def successors(self) -> Array:
        """(expanded states, outcomes): the expanded state to which each outcome leads. Those of a row differ."""
        return np.tile(np.arange(self.size), (self.size, 1))

    @cached_property
    def entries(self) -> Array:
        """For each state, the expanded state in which a sequence begins there, unless the start is stationary."""
        return np.arange(self.states)

    def for_viterbi(
        self, emissions: EmissionLikelihoods, operator: TransitionOperator
    ) -> EmissionLikelihoods:
        """Likelihoods under which the best path of expanded states is the best path of states."""
        return emissions

    # What follows from those.

    def stacked(self, blocks: Mapping[str, Block]) -> Self:
        """A copy with these blocks, of a stack of runs."""
        result = copy.copy(self)
        result.blocks = {key: blocks[key] for key in self.blocks}
        result.block, result.initial = blocks[self.block.key], self.initial and blocks[self.initial.key]
        return result

    @property
    def is_constant(self) -> bool:
        """Whether neither the moves nor the start depend on the data."""
        return not (self.factors or (self.initial and self.initial.design.factors))

    def values_at(self, tensors: Tensors, inputs: Inputs, bounds: Array) -> Values:
        """At each case of `inputs`. `bounds` is as in `Predictor`."""
        return {
            key: Predictor(block, inputs, bounds).values(tensors[key]) for key, block in self.blocks.items()
        }

    def intercepts(self, tensors: Tensors) -> Values:
        """The values with every term at zero, as one case."""
        return {key: block.link.inverse(tensors[key][..., :1]) for key, block in self.blocks.items()}

    def matrices(self, probabilities: Array) -> Array:
        """As transition matrices, (cases, expanded states, expanded states)."""
        if not self.is_expanded:
            return np.ascontiguousarray(probabilities.transpose(2, 0, 1))
        matrices = np.zeros((probabilities.shape[2], self.size, self.size))
        matrices[:, np.arange(self.size)[:, None], self.successors] = probabilities.transpose(2, 0, 1)
        return matrices

    def by_outcome(self, matrices: Array) -> Array:
        """The inverse of `matrices`."""
        if self.is_expanded:
            matrices = matrices[:, np.arange(self.size)[:, None], self.successors]
        return matrices.transpose(1, 2, 0)

    def states_in(self, path: Array) -> Array:
        return self.state_of[path] if self.is_expanded else path

    def to_states(self, probabilities: Array) -> Array:
        """Sums over the expanded states of each state, on the first axis."""
        if not self.is_expanded:
            return probabilities
        return np.array([probabilities[self.state_of == state].sum(axis=0) for state in range(self.states)])

    def between_states(self, by_move: Array) -> Array:
        """Numbers of (expanded states, outcomes) summed to (from, to)."""
        return self.to_states(self.to_states(self.matrices(by_move[..., None])[0]).T).T

    def leaving(self, probabilities: Array) -> Array:
        """(expanded states, cases): the chance of a move to another state."""
        return np.einsum(
            "ijc,ij->ic", probabilities, self.state_of[self.successors] != self.state_of[:, None]
        )

    def transition_matrix(self, values: Values) -> Array:
        """As users see it, with a leading axis of cases."""
        return np.moveaxis(self.probabilities(values), -1, 0).reshape(-1, *self.block.shape)

    def unrounded(self, tensors: Tensors) -> Values:
        """Values that have the zeros of these coefficients, and none that comes from rounding."""
        return self.intercepts(
            {key: np.where(np.isfinite(tensors[key]), 0, tensors[key]) for key in self.blocks}
        )

    @cached_property
    def possible(self) -> Array:
        """(from, to): the moves that are neither forbidden nor fixed at 0."""
        values = self.unrounded({key: block.constant for key, block in self.blocks.items()})
        return self.between_states(self.probabilities(values)[..., 0]) > 0

    def has_stationary(self, values: Values) -> bool:
        """Whether the first case has a single stationary distribution: whether some state can be reached from all."""
        return bool(reachable(self.matrices(self.probabilities(values))[0] > 0).all(axis=0).any())

    def stationary(self, values: Values, periodic: bool = False) -> Array:
        """(states, cases): the long run under each case or, if they are the steps of a cycle, at each of them."""
        matrices = self.matrices(self.probabilities(values))
        cases = np.arange(len(matrices), dtype=np.int32)
        periods = np.roll(cases, -1)[None] if periodic else cases[:, None]
        distributions = Stationary(matrices, periods.copy()).distributions[:, :-1]
        return self.to_states(distributions.reshape(-1, self.size).T)

    def starting_values(self, matrix: Array) -> Tensors:
        """As `coefficients_for`, with every first state equally likely."""
        tensors = self.coefficients_for(matrix)
        if self.initial is not None:
            tensors[self.initial.key] = self.initial.from_natural(
                np.full(self.initial.shape, 1 / self.states)
            )
        return tensors

    def share_among_copies(self, tensors: Tensors, first: int) -> None:
        """The states from `first` on are copies of one, and each has taken over all moves into it. Divide those."""
        for block in filter(None, (self.block, self.initial)):
            tensors[block.key][:, first:, 0] -= math.log(self.states - first)
