"""The covariance of the complete-data score given the data, which Louis (1982) needs, for a homogeneous chain.

The score is a sum along the hidden path, so a forward recursion carries it (Lystig and Hughes, 2002).
"""

from functools import partial

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.recursions.score_covariance import NEGLIGIBLE, ROWS, RUN, add_products
from sojourn.kernels.simd.lanes import LANES
from sojourn.kernels.simd.state_vectors import padded
from sojourn.kernels.threads import in_parallel
from sojourn.model.emissions.bound_family import Densities
from sojourn.model.likelihood.e_step import EStep
from sojourn.model.recursions.chunks import case_blocks
from sojourn.model.recursions.forward_backward import FILTERED

_MOST_VECTORS = 7  # of sums, that a thread takes at a time
_AT_ONCE = 2_000_000  # expected gains


def score_covariance(evaluation: EStep, scores: list[Densities], owners: Array) -> Array:
    """Of the counts of each move, then those of each first state, then some sums of scores.

    In state i, `scores[k]` adds to the last sums' number `owners[k, i]`. NaN if a probability is too small for a float.
    """
    states, steps = evaluation.weights.shape
    counts = np.arange(states * (states + 1)).reshape(-1, states)
    sums = np.column_stack([counts[:-1], counts[-1], counts.size + owners.reshape(-1, states).T])
    size, gains = int(sums.max()) + 1, _Gains(evaluation, scores)
    tiles = -(-size // (_MOST_VECTORS * LANES))
    width = -(-size // (tiles * LANES)) * LANES
    columns = [_Columns(sums, low, width, gains.slots) for low in range(0, size, width)]

    squares, blocks = np.zeros((states, len(scores) + 1, len(scores) + 1)), case_blocks(steps, 2 * states)
    at_once = max(_AT_ONCE // (blocks[0].stop * states * gains.slots), 2)
    for start in range(0, len(blocks), at_once):
        prepared = in_parallel(gains.at, blocks[start : start + at_once])
        in_parallel(partial(_Columns.add, blocks=prepared), columns)
        squares += sum(block[-1] for block in prepared)

    half = np.zeros((size, size))
    products = np.concatenate([item.products for item in columns], axis=2).reshape(states, gains.slots, -1)
    np.add.at(half, sums, products[:, : sums.shape[1], :size])
    # The products of a step's own gains: those of two scores are there twice, and those of two moves not at all.
    np.add.at(half, (sums[:, states:, None], sums[:, None, states:]), -squares / 2)
    half[counts[:-1], counts[:-1]] += evaluation.moves / 2
    return half + half.T


class _Gains:
    """What each state's slots gain at each step. The first score marks the start of a sequence."""

    def __init__(self, evaluation: EStep, scores: list[Densities]) -> None:
        problem, self.smoothed, self.scores = evaluation.problem, evaluation.weights, scores
        result = problem.run_pass(evaluation.tensors, FILTERED)
        self.filtered, self.matrix = result.probabilities, result.operator.matrices_into(np.zeros(1, int))[0]
        self.is_first = np.zeros(len(problem.steps), bool)
        self.is_first[problem.chain.starts] = True
        self.slots = -(-(len(self.matrix) + 1 + len(scores)) // ROWS) * ROWS

    @np.errstate(all="ignore")
    def at(self, steps: slice) -> tuple[Array, Array, Array, Array]:
        """The expected gains, the state probabilities, the scores, and each state's expected products of scores."""
        smoothed, filtered = self.smoothed[:, steps].copy(), self.filtered[:, steps]
        scores = np.empty((len(self.scores) + 1, *smoothed.shape))
        scores[0] = self.is_first[steps]
        for row, function in zip(scores[1:], self.scores, strict=True):
            row[:] = function(steps)
        if not np.isfinite(scores.sum()):
            scores[:, smoothed <= NEGLIGIBLE] = 0
        weighted = (scores * smoothed).swapaxes(0, 1)
        of_moves = filtered[:, None] * self.matrix[..., None] * self._ratios(filtered, steps)
        by_slot = np.concatenate([of_moves, weighted], axis=1)
        gains = np.zeros((smoothed.shape[1], len(smoothed), self.slots))
        gains[..., : by_slot.shape[1]] = by_slot.transpose(2, 0, 1)
        return gains, smoothed, scores, weighted @ scores.transpose(1, 2, 0)

    def _ratios(self, filtered: Array, steps: slice) -> Array:
        """Smoothed over predicted probabilities at the next step of the same sequence."""
        ratios, following = np.zeros(filtered.shape), slice(steps.start + 1, steps.stop + 1)
        ahead = self.smoothed[:, following] * ~self.is_first[following]
        count = ahead.shape[1]
        ratios[:, :count] = ahead / np.maximum(self.matrix.T @ filtered[:, :count], 1e-300)
        return ratios if ratios.max() < 1e250 else ratios * np.nan


class _Columns:
    """The products with the sums from `low` on."""

    def __init__(self, sums: Array, low: int, width: int, slots: int) -> None:
        states, row = len(sums), (width // LANES, LANES)
        inside = (sums >= low) & (sums < low + width)
        self.cells = np.ascontiguousarray(
            np.column_stack([*np.nonzero(inside), sums[inside] - low]), np.uint32
        )
        shapes = (2 * states + 1,), (states, RUN), (states, slots)
        self.past, self.recent, self.products = (padded(np.zeros(shape + row)) for shape in shapes)

    def add(self, blocks: list[tuple[Array, Array, Array, Array]]) -> None:
        for gains, smoothed, scores, _ in blocks:
            add_products(gains, smoothed, scores, self.cells, self.past, self.recent, self.products)
