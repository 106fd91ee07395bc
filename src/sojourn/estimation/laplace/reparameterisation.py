"""Coordinates for the outer problem, in which the Hessian is about the identity and edges are ordinary points.

An independent effect of sd `s`, which one group's data measure with noise `n`, has the coordinate
log(1 + s²/n²). Its information is half the number of groups at any s, and s = 0 is a plain bound. Correlated
effects have the entries of their Cholesky factor, so a correlation of ±1 lies at a finite distance.
"""

from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.laplace.approximation import CLOSE, LaplaceApproximation
from sojourn.estimation.laplace.latent_structure import LatentStructure
from sojourn.estimation.lbfgs import Iterate
from sojourn.estimation.uncertainty.whitening import whitening
from sojourn.model.random_effects.sequences import evaluate_rows

_LEAST = 1e-8  # of s²/n², as the gradient in the coordinate divides by s
_FLAT = 1e-3  # the least share of complete data's information that a direction is taken to have


def noise_of(latent: LatentStructure, laplace: LaplaceApproximation) -> Array:
    """For each centred effect, the standard error with which a typical group's data measure it."""
    curvatures, design = laplace.mode.curvatures, laplace.mode.design
    in_basis = latent.mixing.T @ design.in_basis
    observed = ((in_basis @ curvatures.sum(axis=0)) * in_basis).sum(axis=1)
    complete = (latent.mixing.T @ design.loadings) ** 2 @ design.information * len(curvatures)
    return np.sqrt(latent.groups / np.maximum(observed, 0.02 * complete + 1e-200))


def _whitened(information: Array) -> Array:
    values, vectors = np.linalg.eigh(information)
    return (vectors / np.sqrt(np.maximum(np.abs(values), _FLAT))).T


class Reparameterisation:
    """A point lists the fixed effects' coordinates, the independent sds' and the Cholesky entries'. 0 is `origin`."""

    def __init__(self, latent: LatentStructure, origin: LaplaceApproximation) -> None:
        self.latent, self.origin = latent, origin
        self.centre, self.root = origin.mode.inner.centre, origin.mode.inner.root
        self.noise, firsts = noise_of(latent, origin), latent.first_with_sd
        self._sd_noise = self.noise[firsts]
        self._log_ratios = np.log1p(np.maximum((self.root.diagonal()[firsts] / self._sd_noise) ** 2, _LEAST))
        self.at_zero = self._log_ratios < 1e-6  # which independent sds are on their bound
        self._sd_unit = np.sqrt(2 / np.maximum(latent.groups[firsts], 3))
        sds = np.linalg.norm(latent.centring @ self.root, axis=1)
        self._entry_unit = (np.hypot(sds, self.noise) / np.sqrt(latent.groups))[latent.cholesky_entries[0]]
        self.of_sds = slice(len(latent.fixed_effects), len(latent.fixed_effects) + len(firsts))
        self.size = self.of_sds.stop + len(self._entry_unit)
        self.lower = np.full(self.size, -np.inf)
        self.lower[self.of_sds] = (np.log1p(_LEAST) - self._log_ratios) / self._sd_unit

    @cached_property
    def _directions(self) -> Array:
        """Moves of the coefficients that known states and effects would measure to one standard error each."""
        fixed, first = self.latent.fixed_effects, self.latent.random.first
        matrix = whitening(evaluate_rows(self.latent.problem, self.origin.mode.coefficients), ridge=1e-2)[0]
        # Penalised coefficients are held, so the rest take their whitening from the information among themselves.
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
        """In these coordinates: moves that would be one standard error long if the effects were known."""
        known, marginal = self._informations
        return _whitened(known) @ np.linalg.inv(_whitened(marginal))

    def _sds(self, points: Array) -> Array:
        log_ratios = self._log_ratios + self._sd_unit * points[..., self.of_sds]
        return self._sd_noise * np.sqrt(np.expm1(np.clip(log_ratios, np.log1p(_LEAST), 200)))

    def locate(self, points: Array) -> tuple[Array, Array]:
        """The coefficients and the root. Leading axes are kept."""
        latent = self.latent
        root = np.broadcast_to(self.root, (*points.shape[:-1], *self.root.shape)).copy()
        root[..., latent.independent, latent.independent] = self._sds(points)[..., latent.sd_number]
        if latent.sets:
            change, (rows, columns) = np.zeros(root.shape), latent.cholesky_entries
            change[..., rows, columns] = points[..., self.of_sds.stop :] * self._entry_unit
            root += latent.mixing @ change
        return self.centre + points[..., : self.of_sds.start] @ self.axes, root

    def evaluate(
        self, point: Array, near: LaplaceApproximation, tolerance: float = CLOSE
    ) -> Iterate[LaplaceApproximation]:
        """The objective of the outer problem. The search for the modes starts from those of `near`."""
        with np.errstate(all="ignore"):
            laplace = near.moved(*self.locate(point), tolerance)
            gradient = self.gradient(point, laplace) if laplace.mode.is_possible else point * np.nan
            return Iterate(laplace, laplace.log_likelihood, gradient)

    def gradient(self, point: Array, laplace: LaplaceApproximation) -> Array:
        """Of `laplace`, which is at this point."""
        by_flat, by_root = laplace.gradient
        latent, sds = self.latent, self._sds(point)
        by_sd = np.bincount(latent.sd_number, by_root.diagonal()[latent.independent], len(sds))
        by_log_ratio = by_sd * (sds**2 + self._sd_noise**2) / (2 * sds)
        by_entry = (latent.mixing.T @ by_root)[latent.cholesky_entries]
        return np.concatenate(
            [self.axes @ by_flat, by_log_ratio * self._sd_unit, by_entry * self._entry_unit]
        )
