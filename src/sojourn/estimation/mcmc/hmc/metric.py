"""The metric (inverse mass matrix), as whitened coordinates in which the posterior is roughly a standard Normal.

The effects of the grouping with the most groups are local: given all else, groups are independent. So the cost is
linear in their number.
"""

from dataclasses import dataclass, replace

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.mcmc.posterior.joint import JointPosterior

_STEP = 1e-2  # of a difference, in rough sds: the density is all but quadratic so near
_FLATTEST = 1e-8  # a curvature, which keeps a flat direction's scale finite


@dataclass(frozen=True)
class Metric:
    """A root of the covariance. Vectors are rows."""

    common: Array  # (common, common)
    following: Array  # (local, common): how the local entries follow the common ones
    local: Array  # (groups, effects, effects)

    def _by_group(self, matrices: Array, vectors: Array) -> Array:
        columns = vectors.reshape(len(vectors), *self.local.shape[:2]).transpose(1, 2, 0)
        return (matrices @ columns).transpose(2, 0, 1).reshape(vectors.shape)

    def unwhiten(self, whitened: Array) -> Array:
        """Steps in the whitened coordinates, as changes of position."""
        size = len(self.common)
        common = whitened[:, :size] @ self.common.T
        if not self.local.size:
            return common
        return np.hstack([common, common @ self.following.T + self._by_group(self.local, whitened[:, size:])])

    def whiten_gradient(self, gradients: Array) -> Array:
        """Derivatives in the position, as derivatives in the whitened coordinates."""
        if not self.local.size:
            return gradients @ self.common
        common, local = np.hsplit(gradients, [len(self.common)])
        own = self._by_group(self.local.swapaxes(1, 2), local)
        return np.hstack([(common + local @ self.following) @ self.common, own])

    @property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.common)[1] + np.linalg.slogdet(self.local)[1].sum())

    def _whiten(self, changes: Array) -> Array:
        """The inverse of `unwhiten`."""
        common, local = np.hsplit(changes, [len(self.common)])
        own = self._by_group(np.linalg.inv(self.local), local - common @ self.following.T)
        return np.hstack([np.linalg.solve(self.common, common.T).T, own])

    def refitted(self, trail: Array) -> "Metric":
        """To a trail of positions, (iterations, chains, size). Gaps between chains do not count."""
        size = len(self.common)
        departures = self._whiten((trail - trail.mean(axis=0)).reshape(-1, trail.shape[-1]))
        found = np.sqrt(departures.var(axis=0) + 1e-4)
        sds, scaled = found ** (len(departures) / (len(departures) + 50)), departures[:, :size] / found[:size]
        trust = len(departures) / (len(departures) + 10 * size)
        correlations = trust * scaled.T @ scaled / len(scaled) + (1 - trust) * np.eye(size)
        common = self.common @ (sds[:size, None] * np.linalg.cholesky(correlations))
        return replace(self, common=common, local=self.local * sds[size:].reshape(len(self.local), 1, -1))


def _inverse_root(matrices: Array, flattest: float) -> Array:
    """Away from a mode the curvature may be negative; its size is still a scale."""
    values, vectors = np.linalg.eigh((matrices + matrices.swapaxes(-1, -2)) / 2)
    return vectors / np.sqrt(np.maximum(np.abs(values), flattest))[..., None, :]


def _rough_sds(joint: JointPosterior) -> Array:
    sds = np.ones(joint.size)
    sds[: joint.flat_size] = np.minimum(joint.information**-0.5, joint.prior.term_sds)
    for latents in joint.latents:
        sds[latents.places] = 1
    return sds


def curvature_metric(joint: JointPosterior, position: Array) -> Metric:
    """From the Hessian, by central differences of the gradient: two passes for each coefficient.

    All groups move at once, so the passes do not grow with their number.
    """
    sds, rows = _rough_sds(joint), max(joint.width, 2)
    places = list(joint.groupings.values())[-1].places if joint.groupings else np.zeros((1, 0), int)
    size, (groups, effects) = joint.size - places.size, places.shape
    moves = np.zeros((size + effects, joint.size))
    moves[np.arange(size), np.arange(size)] = moves[size + np.arange(effects), places] = _STEP
    points = position + np.concatenate([moves, -moves]) * sds
    parts = np.split(points, range(rows, len(points), rows))
    up, down = np.split(np.concatenate([joint.at(part)[1] for part in parts]), 2)
    curvature = (down - up) * sds / (2 * _STEP)
    local = _inverse_root(curvature[size:, places].swapaxes(0, 1), 1e-4)
    cross = curvature[:size, places].transpose(1, 2, 0)
    following = -(local @ local.swapaxes(1, 2) @ cross).reshape(groups * effects, size)
    common = _inverse_root(curvature[:size, :size] + curvature[:size, size:] @ following, _FLATTEST)
    return Metric(sds[:size, None] * common, following / sds[:size], local)
