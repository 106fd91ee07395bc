"""The chain's part of the E-step, and its gradient, information and M-step."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.recursions.products import multiply_back
from sojourn.model.chains import multinomial_logit
from sojourn.model.parameters.block import Tensors
from sojourn.model.parameters.information import Information
from sojourn.model.parameters.predictor import Predictor

if TYPE_CHECKING:
    from sojourn.model.chains.bound import BoundChain, ChainValues


class ExpectedMoves:
    """From the adjoint of the operator, and the smoothed expanded states at each sequence's first step."""

    def __init__(self, chain: "BoundChain", at: "ChainValues", adjoint: Array, first: Array) -> None:
        self.chain, self.at, self.adjoint = chain, at, adjoint[..., : chain.layout.size]
        is_shared = first.shape != at.initial.shape  # one initial distribution for several sequences
        self.first = first.reshape(*at.initial.shape, -1).sum(axis=2) if is_shared else first

    @cached_property
    def counts(self) -> Array:
        """(expanded states, outcomes, cases), but for the moves inside a shortened gap."""
        return self.at.probabilities * self.chain.by_outcome(self.adjoint)

    def departures(self) -> dict[str, Array]:
        """By block, the expected count of moves that each row governs, (rows, cases)."""
        layout, totals = self.chain.layout, self.counts.sum(axis=1)
        return {
            k: totals if len(b.index) == layout.size else layout.to_states(totals)
            for k, b in layout.blocks.items()
        }

    def gradient(self) -> Tensors:
        chain, layout, initial, gradient = self.chain, self.chain.layout, self.at.initial, {}
        of_initial = np.divide(self.first, initial, out=np.zeros_like(self.first), where=initial > 0)
        adjoint = np.array(self.adjoint, order="C")
        if stationary := self.at.stationary:
            by_phase = np.zeros(stationary.distributions.shape)
            np.add.at(by_phase, (chain.period_of, chain.phase_of), of_initial.T)
            stationary.pull_back(by_phase, adjoint)
        elif start := chain.start:
            by_logit = start.block.link.pull_back(chain.at_entries(initial), chain.at_entries(of_initial))
            gradient[start.block.key] = start.gradient(by_logit)
        if len(chain.products):
            multiply_back(self.at.operator.matrices, chain.products, adjoint)
        of_moves = chain.by_outcome(adjoint)
        for key, by_case in layout.pull_back(self.at.values, of_moves).items():
            gradient[key] = chain.predictors[key].gradient(by_case)
        return gradient

    def information(self) -> list[Information]:
        of_moves = self.chain.layout.information(self.chain.predictors, self.at.values, self.counts)
        return of_moves + [multinomial_logit.information(*start) for start in self._estimated_start()]

    def m_step(self, tensors: Tensors, prior: float, rough: bool) -> Tensors:
        """As `ChainLayout.m_step`. What a stationary start says of the moves is left aside."""
        chain = self.chain
        updated = chain.layout.m_step(chain.predictors, tensors, self.at.values, self.counts, prior, rough)
        for start, values, counts in () if rough else self._estimated_start():
            key = start.block.key
            updated[key] = multinomial_logit.m_step(start, tensors[key], values, counts, prior)
        return updated

    def _estimated_start(self) -> list[tuple[Predictor, Array, Array]]:
        """Its predictor, probabilities and expected counts; nothing if it has no parameters."""
        start, at_entries = self.chain.start, self.chain.at_entries
        if start is None or not start.block.free.any():
            return []
        return [(start, at_entries(self.at.initial), at_entries(self.first))]
