"""The link of a covariance matrix."""

import numpy as np

from sojourn.arrays import Array
from sojourn.families.links import Link


def cholesky(matrices: Array) -> Array:
    """Lower roots on the last two axes; NaN for a matrix that is not positive definite."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return np.array([cholesky(each) for each in matrices]) if matrices.ndim > 2 else matrices * np.nan


def inverse_root(roots: Array) -> Array:
    """The inverses of lower triangular matrices; NaN for one that has none."""
    diagonal = np.diagonal(roots, axis1=-2, axis2=-1)
    sound = np.all(np.isfinite(roots) & (diagonal[..., None] > 0), axis=(-2, -1), keepdims=True)
    # As the transposes are upper triangular, the solver has no rows to exchange.
    inverse = np.linalg.inv(np.where(sound, roots, np.eye(roots.shape[-1])).swapaxes(-1, -2))
    return np.where(sound, inverse.swapaxes(-1, -2), np.nan)


class Covariance(Link):
    """cov = U S² U', with U unit lower triangular. The predictor holds log S on the diagonal, and U below it."""

    expects = "symmetric, positive definite matrices"

    def __init__(self, size: int, copies: int = 1) -> None:
        self.size, self.copies = size, copies
        self.diagonal, self.lower = np.eye(size, dtype=bool), np.tri(size, k=-1, dtype=bool)
        self.unused = np.tile(self.lower.T.ravel(), copies)

    def alternatives(self) -> dict[str, Link]:
        return {}

    def repeated(self, copies: int) -> Link:
        return Covariance(self.size, copies)

    def _square(self, array: Array) -> Array:
        """(..., components, cases) as (..., cases, copies, size, size)."""
        shape = (*array.shape[:-2], array.shape[-1], self.copies, self.size, self.size)
        return array.swapaxes(-1, -2).reshape(shape)

    def _flat(self, matrices: Array) -> Array:
        return matrices.reshape(*matrices.shape[:-3], self.copies * self.size**2).swapaxes(-1, -2)

    def root(self, predictor: Array) -> Array:
        """Cholesky's root, from predictors that are square on their last two axes."""
        scales = np.exp(np.diagonal(predictor, axis1=-2, axis2=-1))[..., None, :]
        return np.where(self.lower, predictor, self.diagonal) * scales

    def through_root(self, root: Array, derivative: Array) -> Array:
        """A symmetric derivative in the covariance, as one in the square predictor."""
        by_root = 2 * derivative @ root
        scales = np.diagonal(root, axis1=-2, axis2=-1)[..., None, :]
        return by_root * scales * self.lower + (by_root * root).sum(axis=-2, keepdims=True) * self.diagonal

    def forward(self, value: Array) -> Array:
        root = cholesky(self._square(value))
        scales = np.diagonal(root, axis1=-2, axis2=-1)[..., None, :]
        return self._flat(np.where(self.diagonal, np.log(scales), root / scales))

    def inverse(self, predictor: Array) -> Array:
        root = self.root(self._square(predictor))
        return self._flat(root @ root.swapaxes(-1, -2))

    def pull_back(self, value: Array, derivative: Array) -> Array:
        return self._flat(self.through_root(cholesky(self._square(value)), self._square(derivative)))

    def allows(self, value: Array) -> Array:
        matrices = value.reshape(-1, self.size, self.size)
        scale = np.sqrt(np.abs(np.diagonal(matrices, axis1=1, axis2=2)))
        symmetric = np.abs(matrices - matrices.swapaxes(1, 2)) <= 1e-9 * scale[:, None] * scale[..., None]
        return (symmetric & np.isfinite(cholesky(matrices))).reshape(value.shape)

    def interval(self, value: Array, margin: Array) -> tuple[Array, Array]:
        factor = np.exp(margin / np.where(self.diagonal, value, np.inf))
        return (
            np.where(self.diagonal, value / factor, value - margin),
            np.where(self.diagonal, value * factor, value + margin),
        )
