"""Residuals within each state, which show a misfit that the distance between the states would hide."""

from functools import partial

import numpy as np

from sojourn.arrays import Array
from sojourn.families.base import Family
from sojourn.inference.states.decoding import state_probabilities
from sojourn.inference.states.residuals import StateDistributions
from sojourn.model.likelihood.problem import Problem
from sojourn.model.recursions.forward_backward import FILTERED
from sojourn.model.spec.layout import Tensors


class StateResiduals:
    """`location` and `dispersion` are (columns, states, steps), and 0 where a column is not `scored`.

    With u the state's distribution function at the value, they are u - 1/2 and (u - 1/2)² - 1/12; for a discrete
    value, the means of those over its step. Times the filtered `weights`, each has mean 0 given the past.
    """

    def __init__(self, problem: Problem, tensors: Tensors) -> None:
        self.problem, self.weights = problem, state_probabilities(problem, tensors, FILTERED)
        self.scored = np.array([column.scored for column in problem.columns])
        self.location, self.dispersion = np.zeros((2, len(self.scored), *self.weights.shape))
        places = [(emission, k) for emission in problem.emissions for k in range(len(emission.columns))]
        for number, (emission, position) in enumerate(places):
            family, states = (
                emission.columns[position].family,
                StateDistributions(emission, position, tensors),
            )
            below, mass = states.by_state(family.cdf), states.by_state(partial(_mass, family))
            level, kept = below - (mass + 1) / 2, self.scored[number]
            sign = 1 if family.response.increasing else -1
            self.location[number] = np.where(kept, sign * level, 0)
            self.dispersion[number] = np.where(kept, level**2 + (mass**2 - 1) / 12, 0)


def _mass(family: Family, y: Array, **values: Array) -> Array:
    atoms = family.is_atom(y)
    return np.where(atoms, np.exp(family.log_density(y, **values)), 0) if atoms.any() else np.zeros(len(y))
