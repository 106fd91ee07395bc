"""A design that is mostly the indicators of a factor, whose cost need not grow with the number of levels."""

from functools import cached_property
from typing import Self

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.densities.sparse import sparse_predictor, sparse_sums

_SPARSITY = 8  # columns for each entry of a case; with fewer, the dense loops are faster, as they vectorise
_SAMPLE = 15  # cases, whose median is a mostly constant column's usual value


class SparseDesign:
    """Centring fills the zeros in, so each column is held as its `usual` value and the departures from that."""

    def __init__(self, rows: Array, usual: Array, departs: Array) -> None:
        self.usual, self.size, count = usual, len(rows) + 1, rows.shape[1]
        cases, terms = np.nonzero(departs.T)
        entries = np.arange(len(cases)) - cases.searchsorted(cases)
        shape = (entries.max(initial=0) + 1, count)
        self.columns, self.values = np.zeros(shape, np.uint32), np.zeros(shape)
        self.columns[entries, cases] = terms + 1
        self.values[entries, cases] = rows[terms, cases] - usual[terms]

    @classmethod
    def of(cls, rows: Array) -> Self | None:
        """For a design of (terms, cases); None if it is not sparse."""
        if len(rows) < 2 * _SPARSITY or not rows.shape[1]:
            return None
        usual = np.median(rows[:, np.linspace(0, rows.shape[1] - 1, _SAMPLE).astype(int)], axis=1)
        departs = rows != usual[:, None]
        return cls(rows, usual, departs) if (departs.sum(axis=0).max() + 1) * _SPARSITY <= len(rows) else None

    def predict(self, coefficients: Array, start: int, stop: int) -> Array:
        """(rows, cases), for coefficients of (rows, columns)."""
        coefficients = coefficients.copy()
        coefficients[:, 0] += coefficients[:, 1:] @ self.usual
        return sparse_predictor(coefficients, self.columns, self.values, start, stop)

    def sums(self, weights: Array, start: int = 0) -> Array:
        """Of each column, (rows, columns), for weights of (rows, cases from start)."""
        sums = self._of_departures(np.ascontiguousarray(weights), start)
        sums[:, 1:] += sums[:, :1] * self.usual
        return sums

    def gram(self, weights: Array, start: int = 0) -> Array:
        """The same of the columns' products, (rows, columns, columns)."""
        weights = np.ascontiguousarray(weights)
        gram = sparse_sums(weights, *self._products, start, self.size**2).reshape(-1, self.size, self.size)
        gram[:, :, 0] = self._of_departures(weights, start)
        gram += np.tril(gram, -1).swapaxes(1, 2)
        gram[:, 1:] += gram[:, :1] * self.usual[:, None]
        gram[:, :, 1:] += gram[:, :, :1] * self.usual
        return gram

    def _of_departures(self, weights: Array, start: int) -> Array:
        sums = sparse_sums(weights, self.columns, self.values, start, self.size)
        sums[:, 0] = weights.sum(axis=1)
        return sums

    @cached_property
    def _products(self) -> tuple[Array, Array]:
        """The entries of the lower triangle, as the columns of a case rise."""
        later, earlier = np.tril_indices(len(self.columns))
        places = self.columns[later] * np.uint32(self.size) + self.columns[earlier]
        return places, self.values[later] * self.values[earlier]
