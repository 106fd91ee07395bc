"""The scales on which intervals are taken, so that they stay in a parameter's range and keep their digits."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sojourn.arrays import Array, in_logs
from sojourn.families.links import IDENTITY, LOG, LOGIT, Link, Logit, Softmax
from sojourn.model.parameters.block import Block
from sojourn.model.parameters.variance_components import VarianceComponent
from sojourn.model.spec.layout import Layout, Tensors

Function = Callable[[Tensors], Array]  # of the user's tensors with one leading axis, which it keeps


@dataclass(frozen=True)
class Quantity:
    """Numbers that follow from one block's coefficients: `least + span * link.inverse(function(tensors))`.

    Under a link without an edge the function gives the natural values themselves.
    """

    block: Block
    function: Function
    link: Link
    least: Array | float = 0.0  # these two allow for fixed probabilities in a row
    span: Array | float = 1.0
    is_entry: bool = True  # whether they run over the block's rows and components
    cost: float = 0.0  # of `scalar` at one point, as `Uncertainty.pass_cost` counts, if that matters
    at_setting: Callable[[int], Function] | None = None  # a cheaper function for one place on the last axis

    def scalar(self, shape: tuple[int, ...], place: int, sign: int) -> Function:
        """One of the function's raveled entries, or minus that."""
        function = self.function
        if self.at_setting is not None:
            place, setting = divmod(place, shape[-1])
            function, shape = self.at_setting(setting), shape[:-1]
        return lambda tensors: sign * function(tensors).reshape(-1, math.prod(shape))[:, place]

    def natural(self, values: Array) -> Array:
        return self.least + self.span * self.link.inverse(values) if self.link.has_edge else values

    def natural_errors(self, values: Array, errors: Array) -> Array:
        if not self.link.has_edge:
            return errors
        # The side on which the derivative has digits.
        values = -np.abs(values) if self.link is LOGIT else values
        derivatives = self.link.pull_back(self.link.inverse(values), np.ones(1))
        return np.where(np.isinf(errors), np.inf, np.nan_to_num(self.span * derivatives * errors))


def log_odds(logits: Array) -> Array:
    """Of each component against all the others, which run along the last axis but one."""
    with np.errstate(all="ignore"):
        is_top = np.arange(logits.shape[-2])[:, None] == logits.argmax(axis=-2, keepdims=True)
        logits = logits - logits.max(axis=-2, keepdims=True)
        lesser = np.where(is_top, -np.inf, logits)
        second = np.maximum(lesser.max(axis=-2, keepdims=True), np.finfo(float).min)
        others = second + np.log(np.exp(lesser - second).sum(axis=-2, keepdims=True))
        return np.where(is_top, -others, logits - np.log1p(np.exp(others) - np.exp(logits)))


def at_predictor(block: Block, predictor: Function, shape: tuple[int, ...]) -> Quantity:
    """A block's values, in this shape, at a linear predictor (..., rows, components, settings)."""
    link = block.link

    def shaped(transform: Callable[[Array], Array]) -> Function:
        return lambda tensors: transform(predictor(tensors)).reshape(-1, *shape)

    if not link.has_edge or isinstance(block, VarianceComponent):
        return Quantity(block, shaped(link.inverse), IDENTITY if link is LOG else link)
    if not link.sums_to_one:
        return Quantity(block, shaped(np.asarray), link)
    if not isinstance(link, Softmax):
        return Quantity(block, shaped(lambda values: log_odds(in_logs(link.inverse(values)))), LOGIT)
    if link.pinned is None:
        return Quantity(block, shaped(log_odds), LOGIT)
    pinned = link.pinned.repeat(math.prod(shape) // link.pinned.size, axis=-1)
    span = np.broadcast_to(1 - pinned.sum(axis=-2, keepdims=True), pinned.shape)
    return Quantity(block, shaped(log_odds), LOGIT, pinned.reshape(shape), span.reshape(shape))


def parameter(layout: Layout, key: str) -> Quantity:
    """The entries that a key names."""
    block = layout.keys[key]
    slot = block.slots[key]
    if key == block.key:
        return at_predictor(block, lambda tensors: tensors[key][..., :1], slot.shape)
    return Quantity(block, lambda tensors: tensors[block.key][slot.where].reshape(-1, *slot.shape), IDENTITY)


def may_vanish(layout: Layout, block: Block) -> bool:
    """Whether the edge of its range is a value that the block's parameter can take."""
    return isinstance(block.link, Logit) or (block.link.has_edge and layout.ranges[block.key].may_be_zero)
