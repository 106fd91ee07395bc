"""The Hessian of all latent values at once, in block-arrow form: a block for each cluster, and a dense border.

Effects of groups that share no sequence never meet, so work is linear in the number of clusters. The border
holds what cuts across them, smooths and crossed groupings, and is solved by its Schur complement.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from sojourn.arrays import Array
from sojourn.errors import SojournError

MAX_BLOCK = 120  # effects in a cluster of nested groups, which is decomposed as one dense matrix
MAX_BORDER = 1000  # the border is dense, so each Newton step costs the cube of its size
# Data can leave a posterior flatter than its prior, whose curvature is 1. As the curvature falls to 0, where a
# mode vanishes, Laplace's approximation grows without bound. So below this value the logarithm levels off.
_FLAT = 0.3
_LEAST_FOR_STEPS = 0.02  # of a curvature, so that a Newton step along a flat direction stays bounded


@dataclass(frozen=True)
class LatentTerm:
    """Standard Normal latent values, `size` for each group. All smooths make one term, with one group."""

    column: str | None  # None for the smooths
    size: int
    of_sequence: Array  # each sequence's group

    @property
    def groups(self) -> int:
        return int(self.of_sequence.max()) + 1


def _clusters(terms: Sequence[LatentTerm]) -> tuple[Array, list[Array], int]:
    """Each sequence's cluster; for each term, where its sequences' values start within it; the largest size."""
    offsets = np.cumsum([0, *(term.groups for term in terms)])
    nodes = np.array([term.of_sequence + offset for term, offset in zip(terms, offsets, strict=False)])
    edges = (np.tile(nodes[0], len(terms)), nodes.ravel())
    graph = sparse.coo_array((np.ones(nodes.size), edges), (offsets[-1], offsets[-1]))
    cluster = connected_components(graph, directed=False)[1].astype(np.int64)
    sizes = np.repeat([term.size for term in terms], np.diff(offsets))
    order = np.argsort(cluster, kind="stable")
    totals = np.bincount(cluster, sizes).astype(int)
    starts = np.empty(len(cluster), int)
    starts[order] = np.cumsum(sizes[order]) - sizes[order] - (np.cumsum(totals) - totals)[cluster[order]]
    return cluster[nodes[0]], list(starts[nodes]), int(totals.max())


class SparsityPattern:
    """Where the latent values of each sequence, term after term, stand in the vector of them all."""

    def __init__(self, terms: Sequence[LatentTerm]) -> None:
        finest = max(terms, key=lambda term: (term.groups, term.size))
        inner = [term for term in terms if term.column is not None] or [finest]
        if _clusters(inner)[2] > MAX_BLOCK:
            inner = [finest]
        self.cluster, starts, self.width = _clusters(inner)
        self.clusters = int(self.cluster.max()) + 1
        self.size = self.in_blocks = self.clusters * self.width
        places = []
        for term in terms:
            if any(term is other for other in inner):
                first = self.cluster * self.width + starts.pop(0)
            else:
                first = self.size + term.of_sequence * term.size
                self.size += term.groups * term.size
            places.append(first[:, None] + np.arange(term.size))
        self.places = np.concatenate(places, axis=1)
        self.border = self.size - self.in_blocks
        if self.border > MAX_BORDER:
            raise SojournError(
                f"Besides those of {finest.column!r}, these data have {self.border:,} random effects of crossed "
                f"groups, of groups with many subgroups, and of smooths. The limit is {MAX_BORDER:,}. Give the "
                "other groupings fewer effects, or leave one out."
            )
        # Without a border, each cluster is a subproblem that can be solved alone.
        self.subproblem_of_value = np.arange(self.size) // self.width * (not self.border)
        self.subproblem_of_sequence = self.cluster * (not self.border)

    def collect(self, values: Array) -> Array:
        """Values by sequence, shaped like `places`, summed into the vector of all."""
        return np.bincount(self.places.ravel(), values.ravel(), self.size)


def columns_of(terms: Sequence[LatentTerm]) -> list[slice]:
    """Where each term stands among one sequence's latent values."""
    ends = np.cumsum([term.size for term in terms])
    return [slice(end - term.size, end) for term, end in zip(terms, ends, strict=True)]


def _summed(matrices: Array, rows: Array, columns: Array, height: int, width: int) -> Array:
    """Each sequence's matrix, added into its own rows and columns of a large one."""
    cells = rows[:, :, None] * width + columns[:, None, :]
    return np.bincount(cells.ravel(), matrices.ravel(), height * width).reshape(height, width)


class Eigendecomposition:
    """Symmetric matrices, the identity added, by their eigenvectors."""

    def __init__(self, matrices: Array) -> None:
        self.values, self.vectors = np.linalg.eigh(matrices + np.eye(matrices.shape[-1]))

    def _with(self, values: Array) -> Array:
        return (self.vectors * values[..., None, :]) @ self.vectors.swapaxes(-1, -2)

    @cached_property
    def inverse(self) -> Array:
        """Positive definite even away from a mode, so that a Newton step always leads uphill."""
        return self._with(1 / np.maximum(np.abs(self.values), _LEAST_FOR_STEPS))

    @property
    def log_determinants(self) -> Array:
        shortfall = 1 - np.clip(self.values / _FLAT, 0, 1) ** 2
        return (np.log(np.maximum(self.values, _FLAT)) - shortfall / 2).sum(axis=-1)

    @property
    def covariance(self) -> Array:
        """The derivative of `log_determinants`, which is the inverse unless a direction is flat."""
        return self._with(np.maximum(self.values, 0) / np.maximum(self.values, _FLAT) ** 2)


class BlockArrowHessian:
    """Minus the Hessian of the joint log-density: the identity plus each sequence's matrix over its `places`."""

    def __init__(self, pattern: SparsityPattern, matrices: Array) -> None:
        self.pattern = pattern
        self._in, self._out = (np.flatnonzero((pattern.places[0] < pattern.in_blocks) == k) for k in (1, 0))
        rows, self._edge = pattern.places[:, self._in], pattern.places[:, self._out] - pattern.in_blocks
        self._slots = rows % pattern.width
        shape = (pattern.clusters, pattern.width)
        in_blocks, in_border = matrices[:, self._in], matrices[:, self._out]
        blocks = _summed(in_blocks[..., self._in], rows, self._slots, pattern.in_blocks, pattern.width)
        side = _summed(in_blocks[..., self._out], rows, self._edge, pattern.in_blocks, pattern.border)
        corner = _summed(in_border[..., self._out], self._edge, self._edge, pattern.border, pattern.border)
        self._blocks = Eigendecomposition(blocks.reshape(*shape, pattern.width))
        self._elimination = (self._blocks.inverse @ side.reshape(*shape, pattern.border)).reshape(side.shape)
        self._corner = Eigendecomposition(corner - side.T @ self._elimination)

    def solve(self, vectors: Array) -> Array:
        """For a vector, or a matrix with a column for each."""
        pattern = self.pattern
        head, tail = vectors[: pattern.in_blocks], vectors[pattern.in_blocks :]
        by_cluster = head.reshape(pattern.clusters, pattern.width, -1)
        solved = (self._blocks.inverse @ by_cluster).reshape(head.shape)
        if not pattern.border:
            return solved
        tail = self._corner.inverse @ (tail - self._elimination.T @ head)
        return np.concatenate([solved - self._elimination @ tail, tail])

    @property
    def log_determinant(self) -> float:
        return float(self._blocks.log_determinants.sum() + self._corner.log_determinants)

    @property
    def flattest(self) -> Array:
        """For each sequence, the least curvature in its cluster."""
        return self._blocks.values[self.pattern.cluster, 0]

    @cached_property
    def covariances(self) -> Array:
        """The inverse at each sequence's places, (sequences, places, places)."""
        blocks, corner = self._blocks.covariance, self._corner.covariance
        pattern, slots, edge = self.pattern, self._slots[:, :, None], self._edge[:, None, :]
        cluster = pattern.cluster[:, None, None]
        elimination = self._elimination.reshape(pattern.clusters, pattern.width, pattern.border)
        side = elimination @ corner
        blocks += side @ elimination.swapaxes(1, 2)
        result = np.empty((*pattern.places.shape, pattern.places.shape[1]))
        result[:, self._in[:, None], self._in] = blocks[cluster, slots, slots.swapaxes(1, 2)]
        result[:, self._in[:, None], self._out] = across = -side[cluster, slots, edge]
        result[:, self._out[:, None], self._in] = across.swapaxes(1, 2)
        result[:, self._out[:, None], self._out] = corner[edge.swapaxes(1, 2), edge]
        return result
