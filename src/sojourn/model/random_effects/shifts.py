"""Effects as changes to coefficients, and problems that carry them for each sequence."""

import numpy as np

from sojourn.arrays import Array
from sojourn.model.likelihood.problem import Problem
from sojourn.model.spec.layout import Layout, Tensors
from sojourn.model.spec.random_structure import Grouping, RandomStructure


def as_tensors(layout: Layout, changes: Array) -> Tensors:
    """Changes to the flat vector, as changes to the tensors. Leading axes are kept."""
    return {
        key: np.where(layout.blocks[key].free, tensor, 0) for key, tensor in layout.unpack(changes).items()
    }


def loadings(problem: Problem, owner: Grouping | RandomStructure) -> Array:
    """(effects, flat vector): what each effect of one grouping, or of all, adds to the internal coefficients."""
    result, tensors = owner.loadings.copy(), as_tensors(problem.layout, owner.loadings)
    for key, predictor in problem.predictors.items():
        block = predictor.block
        result[..., block.index[block.free]] = predictor.to_internal(tensors[key])[..., block.free]
    return result


def shifted(problem: Problem, effects: Array) -> Problem:
    """A copy of a per-sequence problem that adds these effects, (sequences, effects of all groupings)."""
    changes = effects @ loadings(problem, problem.layout.random)
    return problem.varied(shifts=as_tensors(problem.layout, changes))
