"""Starts for a model from the solution of one with fewer states."""

from functools import partial

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.initialisation.starts import Starter, Starts
from sojourn.model.spec.layout import Layout, Tensors


def with_copies(smaller: Layout, tensors: Tensors, larger: Layout) -> Tensors:
    """The same likelihood from more states: the last state is copied, and shares its probability."""
    last = smaller.spec.states - 1
    order = np.minimum(np.arange(larger.spec.states), last)
    grown = {key: block.take_states(tensors[key], order) for key, block in smaller.blocks.items()}
    larger.chain.share_among_copies(grown, last)
    return larger.unpack(larger.pack(grown))


def splits(starts: Starts, weights: Array) -> list[Starter]:
    """Starters that each split states of the smaller solution, whose smoothed probabilities are `weights`."""

    def grow(state: int, rng: np.random.Generator) -> Tensors:
        grown = starts.split(weights + 1e-6, state, rng)
        while len(grown) < starts.states:
            grown = starts.split(grown, int(rng.integers(len(grown))), rng)
        return starts.from_weights(grown)

    return [partial(grow, number % len(weights)) for number in range(min(4 * len(weights), 24))]
