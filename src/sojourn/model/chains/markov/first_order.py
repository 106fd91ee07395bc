"""A Markov chain whose transition probabilities are multinomial logits."""

import math

import numpy as np

from sojourn.arrays import Array
from sojourn.families.links import SOFTMAX
from sojourn.formulas.design import Design
from sojourn.formulas.terms import Formula, Role
from sojourn.model.chains import multinomial_logit
from sojourn.model.chains.layout import ChainContext, ChainLayout, Predictors
from sojourn.model.parameters.block import Block, Key, Tensors
from sojourn.model.parameters.builder import BlockBuilder, slots_of
from sojourn.model.parameters.information import Information
from sojourn.model.parameters.predictor import Values

KEY = "transitions"
_APART = -40.0  # a logit whose probability is lost in rounding


class MarkovChain(ChainLayout):
    """Its one block is the probabilities themselves: a row for each expanded state, and an outcome for each state."""

    can_stack = True

    def __init__(
        self, builder: BlockBuilder, context: ChainContext, formulas: tuple[Formula, ...], order: int
    ) -> None:
        self.formulas, self.order, self.is_multinomial_logit = formulas, order, order == 1
        super().__init__(builder, context)

    def declare(self, builder: BlockBuilder) -> list[Block]:
        context, shape = self.context, (self.states,) * (self.order + 1)
        design, zeros = Design(self.formulas, context.learned), np.full(shape, np.nan)
        for origin, target in context.forbidden:
            zeros[..., origin, target] = 0
        slots = slots_of(Key(None, KEY), shape, len(shape), design)
        return [builder.add(SOFTMAX, design, slots, math.prod(shape[:-1]), zeros, aliased=context.aliased)]

    def probabilities(self, values: Values) -> Array:
        return values[KEY]

    def pull_back(self, values: Values, adjoint: Array) -> Values:
        return {KEY: self.block.link.pull_back(values[KEY], adjoint)}

    def information(self, predictors: Predictors, values: Values, counts: Array) -> list[Information]:
        return [multinomial_logit.information(predictors[KEY], values[KEY], counts)]

    def m_step(
        self,
        predictors: Predictors,
        tensors: Tensors,
        values: Values,
        counts: Array,
        prior: float,
        rough: bool,
    ) -> Tensors:
        step = multinomial_logit.scale_intercepts if rough else multinomial_logit.m_step
        return {KEY: step(predictors[KEY], tensors[KEY], values[KEY], counts, prior)}

    def coefficients_for(self, matrix: Array) -> Tensors:
        return {KEY: self.block.from_natural(np.resize(matrix, self.block.shape))}

    def share_among_copies(self, tensors: Tensors, first: int) -> None:
        """Terms on the diagonal could not follow a move between copies, so with those the copies do not mix."""
        super().share_among_copies(tensors, first)
        if any(term.role is Role.STAY for term in self.block.design.terms):
            logits, intercept = tensors[KEY], np.eye(self.block.design.size)[0]
            for row in np.flatnonzero(self.state_of >= first):
                staying = logits[row, self.state_of[row]] + intercept * math.log(self.states - first)
                logits[row, first:] = intercept * (_APART if first else 0)
                logits[row, self.state_of[row]] = staying
