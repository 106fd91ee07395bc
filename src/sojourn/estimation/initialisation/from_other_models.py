"""Starts from another model's values: a solution with fewer states, or a user's HMM."""

from dataclasses import replace
from functools import partial

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.estimation.initialisation.starts import Guess, Starter, Starts
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised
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

    def grow(state: int, rng: np.random.Generator) -> Guess:
        grown = starts.split(weights + 1e-6, state, rng)
        while len(grown) < starts.states:
            grown = starts.split(grown, int(rng.integers(len(grown))), rng)
        return Guess(grown)

    return [partial(grow, number % len(weights)) for number in range(min(4 * len(weights), 24))]


def given_start(problem: Problem, start: Parameterised) -> Tensors:
    """Internal coefficients. Terms that the HMM lacks start at zero, and states of one name are the same state."""
    layout, names, known = problem.layout, problem.spec.names, start.spec.names
    if names and known and names != known and set(names) == set(known):
        order = np.array([known.index(name) for name in names])
        start = replace(start, tensors=start.layout.permute(start.tensors, order))
    tensors = {key: block.constant.copy() for key, block in layout.blocks.items()}
    for key, block in layout.keys.items():
        theirs = start.layout.keys.get(key)
        if theirs is not None and theirs.slots[key].shape == block.slots[key].shape:
            values = start.tensors[theirs.key][theirs.slots[key].where]
            if key == block.key and theirs.link is not block.link:
                with np.errstate(all="ignore"):
                    values = block.link.forward(theirs.link.inverse(values))
            tensors[block.key][block.slots[key].where] = values
        elif key in problem.predictors and (key != "initial" or theirs is not None):
            raise SojournError(
                f"start= must have the model's states and columns, with {key!r} of shape {block.shape}."
            )
    return layout.unpack(layout.pack(problem.to_internal(tensors)))
