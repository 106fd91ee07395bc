"""Stationary distributions round a cycle of transition matrices, and derivatives through them.

A ring lists the matrices of one whole cycle; constant transitions are a ring of one.
"""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.products import carry, carry_back


class Stationary:
    """`distributions[ring, k]` holds after the ring's first k moves. NaN if there is no single one."""

    def __init__(self, matrices: Array, rings: Array) -> None:
        self.matrices, self.rings = matrices, rings
        states = matrices.shape[1]
        identity = np.eye(states)
        partial = carry(matrices, rings, np.repeat(identity[None], len(rings), axis=0))
        cycle = partial[:, -1]
        # The diagonal comes from the small entries, as 1 - 0.999... has lost its digits.
        system = cycle * (identity - 1)
        system -= identity * system.sum(axis=2, keepdims=True)
        size = system.max(axis=(1, 2), keepdims=True) + 1e-100
        try:
            self._inverse = np.linalg.inv(system + size)
        except np.linalg.LinAlgError:
            self._inverse = np.full(cycle.shape, np.nan)
        first = np.maximum((size * self._inverse).sum(axis=1), 0)
        first /= first.sum(axis=1, keepdims=True)
        self.distributions = (first[:, None, None] @ partial)[:, :, 0]

    def add_slopes(self, pulls: Array, slopes: Array) -> None:
        """Pass derivatives in `distributions` on to the matrices."""
        direct = pulls.copy()
        carry_back(self.matrices, self.rings, self.distributions, direct, np.zeros_like(slopes))
        # The first distribution is itself the fixed point of the whole cycle.
        contrast = direct[:, 0] - (direct[:, 0] * self.distributions[:, 0]).sum(axis=1, keepdims=True)
        pulls[:, -1] += (self._inverse @ contrast[..., None])[..., 0]
        carry_back(self.matrices, self.rings, self.distributions, pulls, slopes)
