"""Effects as a sampler's positions: each over the sd that it has given the parameters and the effects before it.

That is the centred form where data are strong and the non-centred one where they are weak, so neither end has
a funnel (partial non-centring; Papaspiliopoulos, Roberts and Sköld, 2007).

With standard Normal y and the root L of their correlations, effects are sd * (L y), and

    y[i] = shrinkage[i] * position[i] - drag[i] * (the sum of L[i, j] y[j] over j < i)
"""

from dataclasses import dataclass, field

import numpy as np

from sojourn.arrays import Array
from sojourn.model.parameters.variance_components import CORRELATION


@dataclass(frozen=True)
class Latents:
    """Values with a Normal prior round zero: a grouping's effects, or the penalised coefficients of all smooths."""

    places: Array  # (groups, effects), in a position
    sd_places: Array  # (effects,), in the flat vector; -1 for a fixed sd
    fixed_logs: Array  # (effects,): the log of that sd
    precisions: Array  # (groups, effects): roughly what the data say of each
    correlated: list[tuple[Array, Array]] = field(default_factory=list)  # effects, and their block's index

    def sds(self, positions: Array) -> Array:
        """(chains, 1, effects)."""
        return np.exp(np.where(self.sd_places >= 0, positions[:, self.sd_places], self.fixed_logs))[:, None]


class Transport:
    """The map between positions and effects, at the sds and correlations in some rows of either."""

    def __init__(self, latents: Latents, rows: Array) -> None:
        self.latents, self.given, self.sds = latents, rows[:, latents.places], latents.sds(rows)
        self.own = np.ones(self.sds.shape)  # the diagonal of L
        self.roots = [
            CORRELATION.root(np.where(index >= 0, rows[:, index], 0)) for _, index in latents.correlated
        ]
        self.tied = []  # each effect that follows others: its number, theirs, and its row of L
        for (effects, _), root in zip(latents.correlated, self.roots, strict=True):
            self.own[:, 0, effects] = np.diagonal(root, axis1=1, axis2=2)
            self.tied += [(effects[i], effects[:i], root[:, None, i, :i]) for i in range(1, len(effects))]
        self.strength = self.sds**2 * latents.precisions
        self.shrinkage = 1 / np.sqrt(1 + self.strength * self.own**2)
        self.drag = self.strength * self.own * self.shrinkage**2

    def positions(self) -> Array:
        """If the rows were values."""
        z = self.given / np.where(self.sds > 0, self.sds, np.inf)
        y, expected = z.copy(), np.zeros(z.shape)
        for effect, earlier, weights in self.tied:
            expected[..., effect] = (y[..., earlier] * weights).sum(axis=-1)
            y[..., effect] = (z - expected)[..., effect] / self.own[..., effect]
        return (y + self.drag * expected) / self.shrinkage

    def effects(self) -> Array:
        """If the rows were positions."""
        self.y, self.expected = self.shrinkage * self.given, np.zeros(self.given.shape)
        for effect, earlier, weights in self.tied:
            self.expected[..., effect] = (self.y[..., earlier] * weights).sum(axis=-1)
            self.y[..., effect] -= self.drag[..., effect] * self.expected[..., effect]
        return self.sds * (self.expected + self.own * self.y)

    def add_adjoints(self, gradients: Array) -> Array:
        """After `effects`: turn derivatives in them into derivatives in the positions, and add their prior's.

        Returns the prior's log-density, with the Jacobian.
        """
        latents, y, own, shrinkage = self.latents, self.y, self.own, self.shrinkage
        by_z = self.sds * gradients[:, latents.places]
        by_y, by_expected = by_z * own - y, by_z.copy()
        for effect, earlier, weights in reversed(self.tied):
            by_expected[..., effect] -= by_y[..., effect] * self.drag[..., effect]
            by_y[..., earlier] += by_expected[..., effect, None] * weights
        gradients[:, latents.places] = shrinkage * by_y
        by_log_drag = -by_y * self.drag * self.expected
        # The shrinkage depends on the product of the sd and the diagonal of L.
        by_log_product = (by_y * shrinkage * self.given + 2 * by_log_drag + 1) * (shrinkage**2 - 1)
        by_log_sd = (by_z * (self.expected + own * y) + 2 * by_log_drag + by_log_product).sum(axis=1)
        free = latents.sd_places >= 0
        np.add.at(gradients.T, latents.sd_places[free], by_log_sd[:, free].T)
        if self.roots:
            self._add_root_adjoints(
                by_expected, (by_z * y + (by_log_drag + by_log_product) / own).sum(axis=1), gradients
            )
        return (np.log(shrinkage) - y * y / 2).sum(axis=(1, 2))

    def _add_root_adjoints(self, by_expected: Array, by_own: Array, gradients: Array) -> None:
        for (effects, index), root in zip(self.latents.correlated, self.roots, strict=True):
            by_root = np.tril(by_expected[..., effects].swapaxes(1, 2) @ self.y[..., effects], -1)
            by_root += by_own[:, effects, None] * np.eye(len(effects))
            along = (by_root * root).sum(axis=2, keepdims=True)
            by_row = (by_root - along * root) * self.own[:, 0, effects, None]
            free = index[..., 0] >= 0
            gradients[:, index[free, 0]] += by_row[:, free]
