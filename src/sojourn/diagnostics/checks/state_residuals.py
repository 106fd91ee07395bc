"""Residuals within each state, which show a misfit that the distance between the states would hide."""

from functools import partial

import numpy as np

from sojourn.arrays import Array
from sojourn.inference.states.decoding import state_probabilities
from sojourn.model.emissions.emission import Emission
from sojourn.model.likelihood.problem import Problem
from sojourn.model.recursions.forward_backward import FILTERED
from sojourn.model.spec.layout import Tensors


class StateResiduals:
    """`levels` and `spreads` are (columns, states, steps), and 0 where a column is not `scored`.

    With u the state's distribution function at the value, they are u - 1/2 and (u - 1/2)² - 1/12; for a discrete
    value, the means of those over its step. Times the filtered `weights`, each has mean 0 given the past.
    """

    def __init__(self, problem: Problem, tensors: Tensors) -> None:
        self.problem, self.weights = problem, state_probabilities(problem, tensors, FILTERED)
        self.scored = np.array([column.scored for column in problem.columns])
        self.levels, self.spreads = np.zeros((2, len(self.scored), *self.weights.shape))
        places = [(emission, k) for emission in problem.emissions for k in range(len(emission.columns))]
        for number, (emission, position) in enumerate(places):
            with np.errstate(all="ignore"):
                below, mass = (
                    emission.by_step(emission.table(partial(function, emission, position, tensors)))
                    for function in (_distribution, _mass)
                )
            level, kept = below - (mass + 1) / 2, self.scored[number]
            sign = 1 if emission.columns[position].family.response.increasing else -1
            self.levels[number] = np.where(kept, sign * level, 0)
            self.spreads[number] = np.where(kept, level**2 + (mass**2 - 1) / 12, 0)


def _margin(
    emission: Emission, position: int, tensors: Tensors, cases: slice
) -> tuple[Array, dict[str, Array]]:
    values = emission.family.margin_values(position, emission.values(tensors, cases))
    return np.atleast_2d(emission.y)[position, cases], values


def _distribution(emission: Emission, position: int, tensors: Tensors, cases: slice) -> Array:
    y, values = _margin(emission, position, tensors, cases)
    return emission.columns[position].family.cdf(y, **values)


def _mass(emission: Emission, position: int, tensors: Tensors, cases: slice) -> Array:
    (y, values), family = _margin(emission, position, tensors, cases), emission.columns[position].family
    atoms = family.is_atom(y)
    return np.where(atoms, np.exp(family.log_density(y, **values)), 0) if atoms.any() else np.zeros(len(y))
