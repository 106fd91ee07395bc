"""Moves as full transition matrices."""

from functools import cached_property

import numpy as np

from sojourn.arrays import Array, in_logs
from sojourn.kernels.recursions import forward_backward, log_space, products, sampling, viterbi
from sojourn.kernels.recursions.forward_backward import EmissionBlock, ForwardOutput
from sojourn.kernels.simd.state_vectors import padded
from sojourn.model.recursions.operator import TransitionOperator

MAX_STATES = 64  # a step is unrolled over all states, so more would compile for minutes
_NO_PRODUCTS = np.zeros((0, 2), np.int64)


def with_products(matrices: Array, factors: Array, best_path: bool = False) -> Array:
    """The matrices, followed by the product of each pair in `factors`, which may name earlier products."""
    if len(factors):
        matrices = np.concatenate([matrices, np.empty((len(factors), *matrices.shape[1:]))])
        products.multiply_out(matrices, factors, best_path)
    return matrices


class DenseTransitions(TransitionOperator):
    """`matrices[which[t]]` is the move into step t; `which` is empty if there is only one.

    The last of `matrices` are the products of `factors`, which cross long gaps.
    """

    def __init__(self, matrices: Array, which: Array, initial: Array, factors: Array = _NO_PRODUCTS) -> None:
        self.matrices, self.which, self.initial, self.factors = matrices, which, initial, factors
        # The kernels compile for each length of this tuple, and so hold all states in registers.
        self._size = (0,) * len(initial)

    @cached_property
    def _padded(self) -> Array:
        return padded(self.matrices)

    @cached_property
    def _transposes(self) -> Array:
        return padded(self.matrices.transpose(0, 2, 1))

    @cached_property
    def _logs(self) -> Array:
        return in_logs(self.matrices)

    @cached_property
    def _best(self) -> tuple[Array, Array, Array]:
        """Log matrices, their transposes and the log start. Across a gap, Viterbi takes the best way, not the sum."""
        single = self.matrices[: len(self.matrices) - len(self.factors)]
        matrices = with_products(in_logs(single), self.factors, best_path=True)
        return padded(matrices), padded(matrices.transpose(0, 2, 1)), in_logs(self.initial)

    def forward(self, block: EmissionBlock, out: ForwardOutput) -> bool:
        return forward_backward.forward(self._size, block, self._padded, self.which, self.initial, out)

    def new_adjoint(self) -> Array:
        return padded(np.zeros(self.matrices.shape))

    def backward(
        self, probabilities: Array, start: int, ends: Array, adjoint: Array | None, offset: int = 0
    ) -> None:
        chain = self._padded, self._transposes, self.which[offset:]
        adjoint = self._padded[:0] if adjoint is None else adjoint
        forward_backward.backward(self._size, probabilities, start, ends, *chain, adjoint)

    def log_forward(self, series: Array, ends: Array, log_predicted: Array) -> Array:
        return log_space.log_forward(
            series, ends, self._logs, self.which, in_logs(self.initial), log_predicted
        )

    def log_backward(self, series: Array, ends: Array, log_predicted: Array) -> Array:
        counts = np.zeros(self.matrices.shape)
        log_space.log_backward(series, ends, self._logs, self.which, log_predicted, counts)
        return np.divide(counts, self.matrices, out=np.zeros_like(counts), where=self.matrices > 1e-300)

    def best_scores(self, block: EmissionBlock, carried: Array, scores: Array) -> None:
        matrices, _, initial = self._best
        viterbi.best_scores(self._size, block, matrices, self.which, initial, carried, scores)

    def trace_back(self, scores: Array, start: int, ends: Array, path: Array) -> bool:
        return viterbi.trace_back(self._size, scores, start, ends, self._best[1], self.which, path)

    def sample_backward(self, log_filtered: Array, ends: Array, uniforms: Array) -> Array:
        return sampling.sample_backward(log_filtered, ends, self._logs, self.which, uniforms)

    def matrices_into(self, steps: Array) -> Array:
        return self.matrices[self.which[steps] if len(self.which) else np.zeros(len(steps), int)]

    def at_steps(self, steps: Array) -> "DenseTransitions":
        if not len(self.which):
            return self
        return DenseTransitions(
            self.matrices_into(steps), np.arange(len(steps), dtype=np.int32), self.initial
        )
