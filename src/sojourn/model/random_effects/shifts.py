"""Effects as changes to coefficients, and problems that carry them for each sequence."""

from collections.abc import Mapping

import numpy as np

from sojourn.arrays import Array
from sojourn.model.likelihood.problem import Problem
from sojourn.model.spec.layout import Layout, Tensors
from sojourn.model.spec.random_structure import Grouping


def as_tensors(layout: Layout, changes: Array) -> Tensors:
    """Changes to the flat vector, as changes to the tensors. Leading axes are kept."""
    return {
        key: np.where(layout.blocks[key].free, tensor, 0) for key, tensor in layout.unpack(changes).items()
    }


def loadings(problem: Problem, grouping: Grouping) -> Array:
    """(effects, flat vector): what each effect adds to the problem's coefficients, in its internal units."""
    result, tensors = grouping.loadings.copy(), as_tensors(problem.layout, grouping.loadings)
    for key, predictor in problem.predictors.items():
        block = predictor.block
        result[..., block.index[block.free]] = predictor.to_internal(tensors[key])[..., block.free]
    return result


def shifted(problem: Problem, effects: Mapping[str, Array]) -> Problem:
    """A copy of a per-sequence problem that adds these effects, (sequences, effects) by grouping column."""
    layout = problem.layout
    changes = np.zeros((len(problem.ends), layout.size))
    for column, values in effects.items():
        changes += values @ loadings(problem, layout.random.groupings[column])
    return problem.varied(shifts=as_tensors(layout, changes))
