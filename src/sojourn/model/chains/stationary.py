"""Stationary distributions round a cycle of transition matrices, and derivatives through them.

A period lists the matrices of one whole cycle; constant transitions have a period of one. Each
stationary vector solves a linear system (Zucchini, MacDonald and Langrock, 2016, chapter 1).
"""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.recursions.products import carry_back, stationary_distributions, stationary_systems


def reachable(possible: Array) -> Array:
    """From a mask of the possible moves, which states can be reached from which, in any number of steps."""
    return np.linalg.matrix_power(possible | np.eye(len(possible), dtype=bool), len(possible))


class Stationary:
    """`distributions[period, k]` holds after the period's first k moves. NaN if there is no single one."""

    def __init__(self, matrices: Array, periods: Array) -> None:
        self.matrices, self.periods = matrices, periods
        systems = stationary_systems(matrices, periods)
        try:
            self._inverse = np.linalg.inv(systems)
        except np.linalg.LinAlgError:
            self._inverse = np.full(systems.shape, np.nan)
        self.distributions = stationary_distributions(matrices, periods, self._inverse)

    def pull_back(self, of_distributions: Array, adjoint: Array) -> None:
        """Pass derivatives in `distributions` on to the matrices."""
        direct = of_distributions.copy()
        carry_back(self.matrices, self.periods, self.distributions, direct, np.zeros_like(adjoint))
        # The first distribution is itself the fixed point of the whole cycle.
        contrast = direct[:, 0] - (direct[:, 0] * self.distributions[:, 0]).sum(axis=1, keepdims=True)
        of_distributions[:, -1] += (self._inverse @ contrast[..., None])[..., 0]
        carry_back(self.matrices, self.periods, self.distributions, of_distributions, adjoint)
