"""Coordinates in which the posterior is roughly a standard Normal, at a cost linear in the number of groups.

The effects of the grouping with the most groups are local: given all else, groups are independent.
"""

from dataclasses import dataclass, replace

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.mcmc.posterior.joint import Joint, Likelihood

_STEP = 1e-2  # of a difference, in rough sds
_FLATTEST = 1e-8
_RIDGE = 0.1  # of the information, where the link has no units
_NUMBERS = 200_000  # coefficients in the points of one call


@dataclass(frozen=True)
class Metric:
    """A root of the covariance. Vectors are rows."""

    common: Array  # (common, common)
    following: Array  # (local, common): how the local entries follow the common ones
    local: Array  # (groups, effects, effects)

    def _by_group(self, matrices: Array, vectors: Array) -> Array:
        columns = vectors.reshape(len(vectors), *self.local.shape[:2]).transpose(1, 2, 0)
        return (matrices @ columns).transpose(2, 0, 1).reshape(vectors.shape)

    def stretch(self, round_steps: Array) -> Array:
        """Steps in the round coordinates, as changes of position."""
        size = len(self.common)
        common = round_steps[:, :size] @ self.common.T
        if not self.local.size:
            return common
        return np.hstack(
            [common, common @ self.following.T + self._by_group(self.local, round_steps[:, size:])]
        )

    def pull(self, gradients: Array) -> Array:
        """Derivatives in the position, as derivatives in the round coordinates."""
        if not self.local.size:
            return gradients @ self.common
        common, local = np.hsplit(gradients, [len(self.common)])
        own = self._by_group(self.local.swapaxes(1, 2), local)
        return np.hstack([(common + local @ self.following) @ self.common, own])

    @property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.common)[1] + np.linalg.slogdet(self.local)[1].sum())

    def _as_round(self, changes: Array) -> Array:
        """The inverse of `stretch`."""
        common, local = np.hsplit(changes, [len(self.common)])
        own = self._by_group(np.linalg.inv(self.local), local - common @ self.following.T)
        return np.hstack([np.linalg.solve(self.common, common.T).T, own])

    def refitted(self, trail: Array) -> "Metric":
        """To a trail of positions, (iterations, chains, size). Gaps between chains do not count."""
        size = len(self.common)
        departures = self._as_round((trail - trail.mean(axis=0)).reshape(-1, trail.shape[-1]))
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


def _rough_sds(joint: Joint) -> Array:
    sds = np.ones(joint.size)
    sds[: joint.flat_size] = np.minimum(joint.information**-0.5, joint.prior.reaches)
    for latents in joint.latents:
        sds[latents.places] = 1
    return sds


def _as_if_known(joint: Joint, position: Array) -> Likelihood:
    """A bowl with the likelihood's slope here, and the curvature that it would have if the states were known."""
    here = joint.coefficients(joint.values(position[None]))[0]
    evaluation, steps = joint.evaluate(here), joint.problem.steps
    matrix = np.zeros((joint.flat_size + 1,) * 2)
    for information in evaluation.information():
        places, matrices = information.pooled(_RIDGE)
        matrix[places[:, :, None], places[:, None]] = np.nan_to_num(matrices, posinf=0, neginf=0)
    shares = steps.lengths[:, None] / len(steps) if joint.groupings else 1

    def likelihood(coefficients: Array) -> tuple[Array, Array]:
        slopes = evaluation.gradient - shares * (coefficients - here) @ matrix[:-1, :-1]
        return np.zeros(len(coefficients)), slopes

    return likelihood


def rough_metric(joint: Joint, position: Array) -> Metric:
    """From one pass over the data. It is too narrow in directions that the hidden states leave uncertain."""
    rows = _NUMBERS // (joint.flat_size * (joint.sequences if joint.groupings else 1))
    return _from_differences(joint, position, _as_if_known(joint, position), rows)


def curvature_metric(joint: Joint, position: Array) -> Metric:
    """From two passes for each coefficient."""
    return _from_differences(joint, position, None, joint.width)


def _from_differences(joint: Joint, position: Array, likelihood: Likelihood | None, rows: int) -> Metric:
    """Of the gradient, `rows` at a time. All groups move at once, so the points do not grow with their number."""
    sds = _rough_sds(joint)
    places = list(joint.groupings.values())[-1].places if joint.groupings else np.zeros((1, 0), int)
    size, (groups, effects) = joint.size - places.size, places.shape
    moves = np.zeros((size + effects, joint.size))
    moves[np.arange(size), np.arange(size)] = moves[size + np.arange(effects), places] = _STEP
    points = position + np.concatenate([moves, -moves]) * sds
    parts = np.split(points, range(max(rows, 2), len(points), max(rows, 2)))
    up, down = np.split(np.concatenate([joint.at(part, likelihood)[1] for part in parts]), 2)
    bends = (down - up) * sds / (2 * _STEP)
    local = _inverse_root(bends[size:, places].swapaxes(0, 1), 1e-4)
    cross = bends[:size, places].transpose(1, 2, 0)
    following = -(local @ local.swapaxes(1, 2) @ cross).reshape(groups * effects, size)
    common = _inverse_root(bends[:size, :size] + bends[:size, size:] @ following, _FLATTEST)
    return Metric(sds[:size, None] * common, following / sds[:size], local)
