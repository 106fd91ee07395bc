"""A start from the values of a user's HMM."""

from dataclasses import replace

import numpy as np

from sojourn.errors import SojournError
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised
from sojourn.model.spec.layout import Tensors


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
