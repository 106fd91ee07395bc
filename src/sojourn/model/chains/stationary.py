"""Stationary distributions round a cycle of transition matrices, and derivatives through them.

A ring lists the matrices of one whole cycle; constant transitions are a ring of one.
"""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.recursions.products import carry_back, ring_distributions, ring_systems


def reachable(possible: Array) -> Array:
    """From a mask of the possible moves, which states can be reached from which, in any number of steps."""
    return np.linalg.matrix_power(possible | np.eye(len(possible), dtype=bool), len(possible))


def all_meet(possible: Array) -> bool:
    """Whether some state can be reached from all, so that there is a single stationary distribution."""
    return bool(reachable(possible).all(axis=0).any())


class Stationary:
    """`distributions[ring, k]` holds after the ring's first k moves. NaN if there is no single one."""

    def __init__(self, matrices: Array, rings: Array) -> None:
        self.matrices, self.rings = matrices, rings
        systems = ring_systems(matrices, rings)
        try:
            self._inverse = np.linalg.inv(systems)
        except np.linalg.LinAlgError:
            self._inverse = np.full(systems.shape, np.nan)
        self.distributions = ring_distributions(matrices, rings, self._inverse)

    def add_slopes(self, pulls: Array, slopes: Array) -> None:
        """Pass derivatives in `distributions` on to the matrices."""
        direct = pulls.copy()
        carry_back(self.matrices, self.rings, self.distributions, direct, np.zeros_like(slopes))
        # The first distribution is itself the fixed point of the whole cycle.
        contrast = direct[:, 0] - (direct[:, 0] * self.distributions[:, 0]).sum(axis=1, keepdims=True)
        pulls[:, -1] += (self._inverse @ contrast[..., None])[..., 0]
        carry_back(self.matrices, self.rings, self.distributions, pulls, slopes)
