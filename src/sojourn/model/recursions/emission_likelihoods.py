"""The likelihood of each step's observations in each state, in the form that the recursions read."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.densities.scaling import column_peaks, exponentiate
from sojourn.kernels.recursions.forward_backward import EmissionBlock
from sojourn.kernels.simd.state_vectors import padded
from sojourn.model.recursions.chunks import case_blocks

_BY_STEP = np.zeros(0, np.int32)


class EmissionLikelihoods:
    """They are made a block of steps at a time, so that a long series stays in cache.

    `log_densities(steps)` gives a fresh array of (size, steps). It may have several rows for each state, one after
    another, whose densities add up, as a mixture's components do; but not for Viterbi's recursion.
    """

    def __init__(self, log_densities: Callable[[slice], Array], size: int, ends: Array) -> None:
        self.log_densities, self.size, self.ends = log_densities, size, ends

    def blocks(self, start: int, stop: int, in_logs: bool = False) -> Iterator[EmissionBlock]:
        for steps in case_blocks(stop, self.size, start):
            sequence = self.ends.searchsorted(steps.start, "right")
            yield EmissionBlock(*self._arrays(steps, in_logs), steps.start, steps.stop, sequence, self.ends)

    def in_logs(self, out: Array | None = None) -> Array:
        """The log-densities of all steps, (size, steps)."""
        out = np.empty((self.size, self.ends[-1])) if out is None else out
        for steps in case_blocks(self.ends[-1], self.size):
            block = self.log_densities(steps)
            if len(block) > self.size:
                with np.errstate(invalid="ignore"):
                    block = np.logaddexp.reduce(block.reshape(self.size, -1, block.shape[1]), axis=1)
            out[:, steps] = block
        return out

    def _arrays(self, steps: slice, in_logs: bool) -> tuple[Array, Array, Array]:
        return *self._relative(self.log_densities(steps), in_logs), _BY_STEP

    def _relative(self, table: Array, in_logs: bool) -> tuple[Array, Array]:
        """Densities over each column's largest, and the logs of those."""
        peaks = column_peaks(table)
        if not in_logs:
            exponentiate(table, peaks)
        if len(table) > self.size:
            table = table.reshape(self.size, -1, len(peaks)).sum(axis=1)
        return table, peaks


class TabulatedLikelihoods(EmissionLikelihoods):
    """For discrete data with few distinct values: step t has the log-densities `table[:, cases[t] + 1]`."""

    def __init__(self, table: Array, cases: Array, ends: Array) -> None:
        super().__init__(lambda steps: table[:, cases[steps] + 1], len(table), ends)
        self._table, self._cases = table, cases

    @cached_property
    def _scaled(self) -> tuple[Array, Array]:
        table, peaks = self._relative(self._table.copy(), in_logs=False)
        return padded(table.T), peaks

    @cached_property
    def _logs(self) -> tuple[Array, Array]:
        return padded(self._table.T), column_peaks(self._table)

    def _arrays(self, steps: slice, in_logs: bool) -> tuple[Array, Array, Array]:
        return *(self._logs if in_logs else self._scaled), self._cases
