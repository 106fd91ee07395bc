"""The hidden chain at one set of coefficients, in the forms that the kernels take."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Array
from sojourn.families.links import in_logs
from sojourn.kernels.recursions.products import multiply_out
from sojourn.kernels.simd.state_vectors import padded
from sojourn.model.chains.stationary import Stationary


class BestMoves(NamedTuple):
    """Log-probabilities for Viterbi's recursion. Across a gap they are those of the best way through it."""

    matrices: Array
    transposes: Array
    initial: Array


@dataclass(frozen=True)
class Dynamics:
    """`which` and `products` are as in `Chain`."""

    rows: Array  # (histories, states, distinct cases)
    matrices: Array  # (cases and then the products that bridge gaps, histories, histories)
    initial: Array  # (histories, sequences), or one column if all sequences start alike
    stationary: Stationary | None
    which: Array
    products: Array

    @cached_property
    def padded(self) -> Array:
        return padded(self.matrices)

    @cached_property
    def transposes(self) -> Array:
        return padded(self.matrices.transpose(0, 2, 1))

    @cached_property
    def best_moves(self) -> BestMoves:
        matrices = bridged(in_logs(self.matrices[: self.rows.shape[-1]]), self.products, best_path=True)
        return BestMoves(padded(matrices), padded(matrices.transpose(0, 2, 1)), in_logs(self.initial))

    def initial_of(self, sequences: Array) -> Array:
        """A column for each of these sequences."""
        return self.initial.take(sequences, axis=1, mode="clip")


def bridged(matrices: Array, products: Array, best_path: bool) -> Array:
    """The matrices, followed by their products."""
    if len(products):
        matrices = np.concatenate([matrices, np.empty((len(products), *matrices.shape[1:]))])
        multiply_out(matrices, products, best_path)
    return matrices


def by_state(probabilities: Array, states: int) -> Array:
    """Probabilities of histories, on the first axis, as probabilities of the present state."""
    if len(probabilities) == states:
        return probabilities
    return probabilities.reshape(-1, states, *probabilities.shape[1:]).sum(axis=0)
