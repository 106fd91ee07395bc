"""Coordinates in which the marginal likelihood is roughly a round bowl, and its edges are ordinary points.

An independent effect of sd `s`, which one group's data measure with noise `n`, has the coordinate
log(1 + s²/n²). Its information is half the number of groups at any s, and s = 0 is a plain bound. Correlated
effects have the entries of their Cholesky factor, so a correlation of ±1 lies at a finite distance.
"""

from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.laplace.marginal import Latent, Marginal
from sojourn.estimation.uncertainty.whitening import whitening
from sojourn.model.parameters.variance_components import sds_of
from sojourn.model.random_effects.sequences import evaluate_rows

LEAST = 1e-8  # of s²/n²
_FLAT = 1e-3  # the least share of complete data's information that a direction is taken to have


class Spreads:
    """Which entries of the root are estimated, and where they stand in the flat vector."""

    def __init__(self, latent: Latent) -> None:
        structure, penalties = latent.structure, latent.structure.penalties
        places = [sds_of(grouping.members)[0] for grouping in structure.groupings.values()]
        places.append(sds_of(penalties.members)[0][penalties.curves])
        self.sd_place = np.concatenate(places)  # by effect; -1 if it is fixed
        self.groups = np.repeat([part.groups for part in latent.parts], [part.size for part in latent.parts])
        self.correlated, self.sets = latent.correlated, latent.sets
        linked = np.zeros((len(self.sd_place),) * 2, bool)
        for item in self.sets:
            linked[np.ix_(item.effects, item.effects)] = True
        self.entries = np.nonzero(np.tril(linked))
        self.alone = np.flatnonzero((self.sd_place >= 0) & ~linked.diagonal())
        # The bends of one curve share an sd, and the first of them is the smoothest.
        _, first, self.owner = np.unique(self.sd_place[self.alone], return_index=True, return_inverse=True)
        self.leaders = self.alone[first]

    def write(self, flat: Array, root: Array) -> Array:
        """The flat vector with the sds and correlations of this root. Leading axes are kept."""
        flat, free = flat.copy(), self.sd_place >= 0
        sds = np.maximum(np.linalg.norm(root, axis=-1), 1e-150)
        flat[..., self.sd_place[free]] = np.log(sds[..., free])
        for item in self.sets:
            item.write(flat, root[..., item.effects[:, None], item.effects])
        return flat


def noise_of(marginal: Marginal, groups: Array, mixing: Array) -> Array:
    """For each centred effect, the standard error with which a typical group's data measure it."""
    mode, space = marginal.mode, marginal.mode.setting.space
    in_basis = mixing.T @ space.in_basis
    observed = ((in_basis @ mode.curvatures.sum(axis=0)) * in_basis).sum(axis=1)
    complete = (mixing.T @ space.loadings) ** 2 @ space.information * len(mode.curvatures)
    return np.sqrt(groups / np.maximum(observed, 0.02 * complete + 1e-200))


def _whitened(information: Array) -> Array:
    values, vectors = np.linalg.eigh(information)
    return (vectors / np.sqrt(np.maximum(np.abs(values), _FLAT))).T


class Reparameterisation:
    """A point lists the coefficients' coordinates, the independent sds' and the correlated entries'."""

    def __init__(self, latent: Latent, spreads: Spreads, origin: Marginal) -> None:
        self.latent, self.spreads, self.origin = latent, spreads, origin
        self.centre, self.root = origin.mode.setting.centre, origin.mode.setting.root
        self.noise = noise_of(origin, spreads.groups, latent.mixing)
        self._leading_noise = self.noise[spreads.leaders]
        self.level = np.log1p(
            np.maximum((self.root.diagonal()[spreads.leaders] / self._leading_noise) ** 2, LEAST)
        )
        self.unit = np.sqrt(2 / np.maximum(spreads.groups[spreads.leaders], 3))
        rows = spreads.entries[0]
        sds = np.linalg.norm(latent.centring @ self.root, axis=1)
        self._entry_unit = (np.hypot(sds, self.noise) / np.sqrt(spreads.groups))[rows]
        count = len(latent.fixed)
        self.of_sds = slice(count, count + len(self.level))
        self.size = self.of_sds.stop + len(rows)
        self.lower = np.full(self.size, -np.inf)
        self.lower[self.of_sds] = (np.log1p(LEAST) - self.level) / self.unit

    @property
    def at_zero(self) -> Array:
        """Which independent sds are on their bound."""
        return self.level < 1e-6

    @cached_property
    def _directions(self) -> Array:
        """Moves of the coefficients that known states and effects would measure to one standard error each."""
        problem, fixed, points = self.latent.problem, self.latent.fixed, self.origin.mode.coefficients
        matrix = whitening(evaluate_rows(problem, points), ridge=1e-2)[0]
        # A smooth's bends are held, so the rest take their whitening from the information among themselves.
        first = self.latent.structure.first
        halves = np.linalg.inv(matrix.toarray()[:first, :first])[:, fixed]
        directions = np.zeros((len(fixed), len(self.centre)))
        directions[:, fixed] = np.linalg.inv(np.linalg.qr(halves, mode="r")).T
        return directions

    @cached_property
    def _informations(self) -> tuple[Array, Array]:
        return self.origin.information(self._directions) if len(self._directions) else (np.zeros((0, 0)),) * 2

    @cached_property
    def axes(self) -> Array:
        """Independent moves of the coefficients, each about one standard error long."""
        return _whitened(self._informations[1]) @ self._directions

    @property
    def axes_given_effects(self) -> Array:
        """On the chart: moves that would be one standard error long if the effects were known."""
        known, marginal = self._informations
        return _whitened(known) @ np.linalg.inv(_whitened(marginal))

    def _sds(self, points: Array) -> Array:
        level = np.clip(self.level + self.unit * points[..., self.of_sds], np.log1p(LEAST), 200)
        return self._leading_noise * np.sqrt(np.expm1(level))

    def locate(self, points: Array) -> tuple[Array, Array]:
        """The coefficients and the root. Leading axes are kept."""
        spreads = self.spreads
        root = np.broadcast_to(self.root, (*points.shape[:-1], *self.root.shape)).copy()
        root[..., spreads.alone, spreads.alone] = self._sds(points)[..., spreads.owner]
        if spreads.sets:
            change = np.zeros(root.shape)
            change[..., spreads.entries[0], spreads.entries[1]] = (
                points[..., self.of_sds.stop :] * self._entry_unit
            )
            root += self.latent.mixing @ change
        return self.centre + points[..., : self.of_sds.start] @ self.axes, root

    def gradient(self, point: Array, marginal: Marginal) -> Array:
        by_flat, by_root = marginal.gradient
        spreads, sds = self.spreads, self._sds(point)
        by_sd = np.bincount(spreads.owner, by_root.diagonal()[spreads.alone], len(sds))
        by_level = by_sd * (sds**2 + self._leading_noise**2) / (2 * sds)
        return np.concatenate(
            [
                self.axes @ by_flat,
                by_level * self.unit,
                (self.latent.mixing.T @ by_root)[spreads.entries] * self._entry_unit,
            ]
        )
