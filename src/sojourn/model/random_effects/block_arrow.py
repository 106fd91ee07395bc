"""The curvature of all latent values at once: a block for each cluster of groups, and a dense border.

Effects of groups that share no sequence never meet, so work is linear in the number of clusters. The border
holds what cuts across them: smooths, and crossed groupings.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from sojourn.arrays import Array
from sojourn.errors import SojournError

MAX_BLOCK = 120  # effects in a cluster of nested groups
MAX_BORDER = 1000
# Data can leave a posterior flatter than its prior, whose curvature is 1. As the curvature falls to 0, where a
# mode vanishes, Laplace's approximation grows without bound. So below this value the logarithm levels off.
_FLAT = 0.3
_LEAST_FOR_STEPS = 0.02


@dataclass(frozen=True)
class Part:
    """Standard Normal latent values, `size` for each group. Smooths are a part with one group."""

    column: str | None
    size: int
    of_sequence: Array

    @property
    def groups(self) -> int:
        return int(self.of_sequence.max()) + 1


def _clusters(parts: Sequence[Part]) -> tuple[Array, list[Array], int]:
    """Each sequence's cluster; for each part, where its sequences' values start within it; the largest size."""
    offsets = np.cumsum([0, *(part.groups for part in parts)])
    nodes = np.array([part.of_sequence + offset for part, offset in zip(parts, offsets, strict=False)])
    edges = (np.tile(nodes[0], len(parts)), nodes.ravel())
    graph = sparse.coo_array((np.ones(nodes.size), edges), (offsets[-1], offsets[-1]))
    cluster = connected_components(graph, directed=False)[1].astype(np.int64)
    sizes = np.repeat([part.size for part in parts], np.diff(offsets))
    order = np.argsort(cluster, kind="stable")
    totals = np.bincount(cluster, sizes).astype(int)
    starts = np.empty(len(cluster), int)
    starts[order] = np.cumsum(sizes[order]) - sizes[order] - (np.cumsum(totals) - totals)[cluster[order]]
    return cluster[nodes[0]], list(starts[nodes]), int(totals.max())


class Pattern:
    """Where the latent values of each sequence, part after part, stand in the vector of them all."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        finest = max(parts, key=lambda part: (part.groups, part.size))
        inner = [part for part in parts if part.column is not None] or [finest]
        if _clusters(inner)[2] > MAX_BLOCK:
            inner = [finest]
        self.cluster, starts, self.width = _clusters(inner)
        self.clusters = int(self.cluster.max()) + 1
        self.size = self.in_blocks = self.clusters * self.width
        places = []
        for part in parts:
            if any(part is other for other in inner):
                first = self.cluster * self.width + starts.pop(0)
            else:
                first = self.size + part.of_sequence * part.size
                self.size += part.groups * part.size
            places.append(first[:, None] + np.arange(part.size))
        self.places = np.concatenate(places, axis=1)
        self.border = self.size - self.in_blocks
        if self.border > MAX_BORDER:
            raise SojournError(
                f"Besides those of {finest.column!r}, these data have {self.border:,} random effects of crossed "
                f"groups, of groups with many subgroups, and of smooths. The limit is {MAX_BORDER:,}. Give the "
                "other groupings fewer effects, or leave one out."
            )

    @cached_property
    def columns(self) -> list[slice]:
        """Of `places`, for each part."""
        ends = np.cumsum([part.size for part in self.parts])
        return [slice(end - part.size, end) for part, end in zip(self.parts, ends, strict=True)]

    def collect(self, values: Array) -> Array:
        """Values by sequence, shaped like `places`, summed into the vector of all."""
        return np.bincount(self.places.ravel(), values.ravel(), self.size)

    @cached_property
    def unit(self) -> Array:
        """For each latent value, the part of the problem that can be solved alone."""
        return np.arange(self.size) // self.width * (not self.border)

    @cached_property
    def unit_of_sequence(self) -> Array:
        return self.cluster * (not self.border)


def _summed(rows: Array, columns: Array, values: Array, shape: tuple[int, int]) -> Array:
    cells = rows[:, :, None] * shape[1] + columns[:, None, :]
    return np.bincount(cells.ravel(), values.ravel(), shape[0] * shape[1]).reshape(shape)


class Spectrum:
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
    """The identity plus each sequence's matrix, which is over its `places`."""

    def __init__(self, pattern: Pattern, matrices: Array) -> None:
        self.pattern = pattern
        self._in, self._out = (np.flatnonzero((pattern.places[0] < pattern.in_blocks) == k) for k in (1, 0))
        rows, self._edge = pattern.places[:, self._in], pattern.places[:, self._out] - pattern.in_blocks
        self._slots = rows % pattern.width
        shape = (pattern.clusters, pattern.width)

        def part(first: Array, second: Array) -> Array:
            return matrices[:, first[:, None], second]

        blocks = _summed(rows, self._slots, part(self._in, self._in), (pattern.in_blocks, pattern.width))
        self._blocks = Spectrum(blocks.reshape(*shape, pattern.width))
        side = _summed(rows, self._edge, part(self._in, self._out), (pattern.in_blocks, pattern.border))
        self._lean = (self._blocks.inverse @ side.reshape(*shape, pattern.border)).reshape(side.shape)
        corner = _summed(self._edge, self._edge, part(self._out, self._out), (pattern.border, pattern.border))
        self._corner = Spectrum(corner - side.T @ self._lean)

    def solve(self, vectors: Array) -> Array:
        """For a vector, or a matrix with a column for each."""
        pattern = self.pattern
        head, tail = vectors[: pattern.in_blocks], vectors[pattern.in_blocks :]
        by_cluster = head.reshape(pattern.clusters, pattern.width, -1)
        solved = (self._blocks.inverse @ by_cluster).reshape(head.shape)
        if not pattern.border:
            return solved
        tail = self._corner.inverse @ (tail - self._lean.T @ head)
        return np.concatenate([solved - self._lean @ tail, tail])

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
        lean = self._lean.reshape(pattern.clusters, pattern.width, pattern.border)
        side = lean @ corner
        blocks += side @ lean.swapaxes(1, 2)
        result = np.empty((*pattern.places.shape, pattern.places.shape[1]))
        result[:, self._in[:, None], self._in] = blocks[cluster, slots, slots.swapaxes(1, 2)]
        result[:, self._in[:, None], self._out] = across = -side[cluster, slots, edge]
        result[:, self._out[:, None], self._in] = across.swapaxes(1, 2)
        result[:, self._out[:, None], self._out] = corner[edge.swapaxes(1, 2), edge]
        return result
