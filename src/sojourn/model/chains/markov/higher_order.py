"""The best path of a chain of higher order whose start is stationary.

Its first history holds states from before the sequence. They are no part of the path, so they must be summed
out, where Viterbi's recursion would pick the best of them.
"""

import numpy as np

from sojourn.arrays import Array
from sojourn.model.emissions.bound_family import Densities
from sojourn.model.likelihood.problem import Problem
from sojourn.model.spec.layout import Tensors


def with_lead_in(problem: Problem, tensors: Tensors, densities: Densities) -> Densities:
    """The densities, with the sum put in place of the maximum at the first step whose history is all inside."""
    order = problem.spec.transitions.order
    if order == 1 or problem.spec.initial != "stationary":
        return densities
    chain, dynamics = problem.chain, problem.dynamics(tensors)
    places = np.minimum(chain.starts + order, problem.ends) - 1
    initial = dynamics.initial_of(np.arange(len(places)))
    corrections = np.empty(initial.shape)
    for sequence, (start, place) in enumerate(zip(chain.starts, places, strict=True)):
        total = best = initial[:, sequence]
        for matrix in dynamics.matrices[chain.moves_into(np.arange(start + 1, place + 1))]:
            total, best = total @ matrix, (best[:, None] * matrix).max(axis=0)
        # In a very short sequence, even the last history reaches back before the start.
        total = np.resize(total.reshape(-1, chain.states ** (place - start + 1)).sum(axis=0), len(best))
        corrections[:, sequence] = np.log(np.divide(total, best, out=np.ones(len(best)), where=best > 0))

    def corrected(steps: slice) -> Array:
        block, inside = densities(steps), (places >= steps.start) & (places < steps.stop)
        block[:, places[inside] - steps.start] += corrections[:, inside]
        return block

    return corrected
