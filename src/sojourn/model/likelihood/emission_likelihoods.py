"""What the observations say about the states, in the form that the recursions read."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.densities.scaling import column_peaks, exponentiate
from sojourn.kernels.simd.state_vectors import padded
from sojourn.model.chains.markov.higher_order import with_lead_in
from sojourn.model.likelihood.problem import Problem
from sojourn.model.recursions.chunks import case_blocks
from sojourn.model.spec.layout import Tensors

_BY_STEP = np.zeros(0, np.int32)


class EmissionLikelihoods:
    """Densities relative to each step's largest or, for Viterbi's recursion, log-densities.

    Discrete responses with few combinations of values have one table, which each step looks up.
    """

    def __init__(self, problem: Problem, tensors: Tensors, for_viterbi: bool = False) -> None:
        self._ends, self._histories, self._in_logs = problem.ends, problem.histories, for_viterbi
        self._cases = problem.joint_cases
        if self._cases is not None:
            table, peaks = self._prepared(problem.joint_table(tensors))
            self._table = padded(table.T), peaks
        elif for_viterbi:
            self._densities = with_lead_in(problem, tensors, problem.densities(tensors))
        else:
            self._densities = problem.summands(tensors)

    def _prepared(self, table: Array) -> tuple[Array, Array]:
        peaks = column_peaks(table)
        if not self._in_logs:
            exponentiate(table, peaks)
        if len(table) > self._histories:
            table = table.reshape(self._histories, -1, len(peaks)).sum(axis=1)
        return table, peaks

    def blocks(self, start: int, stop: int) -> Iterator[tuple[Any, ...]]:
        """For each block of steps, a recursion's arguments from `density` to `ends`."""
        for steps in case_blocks(stop, self._histories, start):
            place = (steps.start, steps.stop, self._ends.searchsorted(steps.start, "right"), self._ends)
            if self._cases is None:
                yield *self._prepared(self._densities(steps)), _BY_STEP, *place
            else:
                yield *self._table, self._cases, *place
