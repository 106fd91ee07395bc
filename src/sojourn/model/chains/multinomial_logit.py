"""The M-step of a block of probabilities, which is a multinomial logistic regression on expected counts.

`values` and `counts` are (rows, outcomes, cases).
"""

import numpy as np

from sojourn.arrays import Array
from sojourn.model.parameters.information import Information
from sojourn.model.parameters.line_search import damped
from sojourn.model.parameters.predictor import Predictor

_LONGEST_STEP = 2  # in logits; Newton's method overshoots where a probability is far too small


def information(predictor: Predictor, values: Array, counts: Array) -> Information:
    return Information([predictor.block], predictor.softmax_information(values, counts.sum(axis=1)))


def m_step(predictor: Predictor, tensor: Array, values: Array, counts: Array, prior: float) -> Array:
    """In closed form without terms, and else one step of Newton's method."""
    block = predictor.block
    if block.is_plain:
        counts = counts.sum(axis=-1) + (prior + 1e-300)
        return block.from_natural(counts / counts.sum(axis=1, keepdims=True))
    counts = counts + prior / counts.shape[-1] * (values > 0)
    gradient = predictor.gradient(block.link.pull_back(values, counts / np.maximum(values, 1e-300)))
    step = information(predictor, values, counts).newton_step({block.key: gradient})
    # A line search, as the emissions have, gave the same iterates on 20,000 cases and took 1.3 times as long.
    return tensor + step[block.key] * damped([block], step, _LONGEST_STEP)[:, None, None]


def scale_intercepts(
    predictor: Predictor, tensor: Array, values: Array, counts: Array, prior: float
) -> Array:
    """A step of iterative scaling (Darroch and Ratcliff, 1972): odds grow by a count over its fitted value."""
    fitted = np.einsum("ic,ijc->ij", counts.sum(axis=1), values)
    tensor = tensor.copy()
    tensor[..., 0] += np.log((counts.sum(axis=-1) + prior) / (fitted + prior))
    return predictor.block.constrained(tensor)
