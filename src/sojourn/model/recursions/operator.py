"""What the recursions need of a hidden chain: its moves, in whatever form makes a step cheap.

Sequences lie end to end, each up to its entry of `ends`. Arrays over the chain are (size, steps), where `size`
counts expanded states. The move of step t leads from t - 1 into t.
"""

from abc import ABC, abstractmethod

from sojourn.arrays import Array
from sojourn.kernels.recursions.forward_backward import EmissionBlock, ForwardOutput


class TransitionOperator(ABC):
    """The moves of all steps, and the first distribution of each sequence.

    `initial` is (size, sequences), or has one column if all sequences start alike.
    """

    initial: Array

    @property
    def size(self) -> int:
        return len(self.initial)

    def initial_of(self, sequences: Array) -> Array:
        """A column for each of these sequences."""
        return self.initial.take(sequences, axis=1, mode="clip")

    @abstractmethod
    def forward(self, block: EmissionBlock, out: ForwardOutput) -> bool:
        """The scaled forward recursion over one block. False if it must be redone in logs."""

    @abstractmethod
    def new_adjoint(self) -> Array:
        """Zeros, to which `backward` adds the log-likelihood's derivative in each number of this operator."""

    @abstractmethod
    def backward(
        self, probabilities: Array, start: int, ends: Array, adjoint: Array | None, offset: int = 0
    ) -> None:
        """Turn filtered probabilities into smoothed ones. Their column 0 is step `offset`."""

    @abstractmethod
    def log_forward(self, series: Array, ends: Array, log_predicted: Array) -> Array:
        """Each sequence's log-likelihood. The log-densities in `series` become log filtered probabilities."""

    @abstractmethod
    def log_backward(self, series: Array, ends: Array, log_predicted: Array) -> Array:
        """The adjoint. The log filtered probabilities in `series` become log smoothed ones."""

    @abstractmethod
    def best_scores(self, block: EmissionBlock, carried: Array, scores: Array) -> None:
        """Viterbi's forward recursion over one block of log-densities."""

    @abstractmethod
    def trace_back(self, scores: Array, start: int, ends: Array, path: Array) -> bool:
        """Fill `path` from Viterbi's scores. False if a sequence has no possible path."""

    @abstractmethod
    def sample_backward(self, log_filtered: Array, ends: Array, uniforms: Array) -> Array:
        """Paths given the data, one for each row of `uniforms`, which is (paths, steps)."""

    @abstractmethod
    def matrices_into(self, steps: Array) -> Array:
        """The moves of a few steps as transition matrices, (steps, size, size)."""

    @abstractmethod
    def at_steps(self, steps: Array) -> "TransitionOperator":
        """An operator whose k-th move is that of `steps[k]`, and which holds on to no other."""
