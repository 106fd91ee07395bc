"""Starts for a model from the solution of one with fewer states."""

import math
from functools import partial

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.initialisation.starts import Starter, Starts
from sojourn.model.spec.layout import Layout, Tensors

_APART = -40.0  # a logit that keeps two copies of a state from mixing, to within rounding


def with_copies(smaller: Layout, tensors: Tensors, larger: Layout) -> Tensors:
    """The same likelihood from more states: the last state is copied, and shares its probability."""
    last = smaller.spec.states - 1
    order = np.minimum(np.arange(larger.spec.states), last)
    grown = {key: block.take_states(tensors[key], order) for key, block in smaller.blocks.items()}
    log_copies = math.log(len(order) - last)
    for key in grown.keys() & {"transitions", "initial"}:
        grown[key][:, last:, 0] -= log_copies
    if larger.spec.transitions.stay:
        # Terms act on the diagonal alone, so a move between copies could not follow them.
        transitions = grown["transitions"]
        intercept = np.eye(transitions.shape[2])[0]
        for row in np.flatnonzero(np.arange(len(transitions)) % len(order) >= last):
            own = transitions[row, row % len(order)] + intercept * log_copies
            transitions[row, last:] = intercept * (_APART if last else 0)
            transitions[row, row % len(order)] = own
    return larger.unpack(larger.pack(grown))


def splits(starts: Starts, weights: Array) -> list[Starter]:
    """Starters that each split states of the smaller solution, whose smoothed probabilities are `weights`."""

    def grow(state: int, rng: np.random.Generator) -> Tensors:
        grown = starts.split(weights + 1e-6, state, rng)
        while len(grown) < starts.states:
            grown = starts.split(grown, int(rng.integers(len(grown))), rng)
        return starts.from_weights(grown)

    return [partial(grow, number % len(weights)) for number in range(min(4 * len(weights), 24))]
