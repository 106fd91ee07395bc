"""Links between a parameter's natural value and its linear predictor, on arrays (rows, components, cases)."""

import numpy as np
from scipy import special

from sojourn.arrays import Array

# An estimate on the edge of its range is held this far inside, so that its link value is finite.
EDGE = 1e-14


class Link:
    """The identity, and the base of the others."""

    expects = "finite numbers"
    has_edge = False  # whether the natural range ends where the predictor is infinite

    def forward(self, value: Array) -> Array:
        return value

    def inverse(self, predictor: Array) -> Array:
        return predictor

    def pull_back(self, value: Array, derivative: Array) -> Array:
        """A derivative in the natural value, as one in the predictor."""
        return derivative

    def allows(self, value: Array) -> Array:
        return np.isfinite(value)

    def inside(self, value: Array) -> Array:
        """The value, moved off the edge of the range."""
        return value

    def interval(self, value: Array, margin: Array) -> tuple[Array, Array]:
        """value ± margin, taken on a scale where it cannot leave the range."""
        return value - margin, value + margin


class Log(Link):
    expects = "positive numbers"
    has_edge = True

    def forward(self, value: Array) -> Array:
        return np.log(value)

    def inverse(self, predictor: Array) -> Array:
        return np.exp(predictor)

    def pull_back(self, value: Array, derivative: Array) -> Array:
        return derivative * value

    def allows(self, value: Array) -> Array:
        return np.isfinite(value) & (value > 0)

    def inside(self, value: Array) -> Array:
        return np.where(value > 0, value, EDGE)

    def interval(self, value: Array, margin: Array) -> tuple[Array, Array]:
        factor = np.exp(margin / self.inside(value))
        return value / factor, value * factor


class Logit(Link):
    expects = "probabilities from 0 to 1"
    has_edge = True

    def forward(self, value: Array) -> Array:
        return special.logit(value)

    def inverse(self, predictor: Array) -> Array:
        return special.expit(predictor)

    def pull_back(self, value: Array, derivative: Array) -> Array:
        return derivative * value * (1 - value)

    def allows(self, value: Array) -> Array:
        return (value >= 0) & (value <= 1)

    def inside(self, value: Array) -> Array:
        return np.clip(value, EDGE, 1 - EDGE)

    def interval(self, value: Array, margin: Array) -> tuple[Array, Array]:
        centre = self.inside(value)
        reach = margin / (centre * (1 - centre))
        lower, upper = (
            special.expit(special.logit(centre) - reach),
            special.expit(special.logit(centre) + reach),
        )
        return np.minimum(lower, value), np.maximum(upper, value)


class Softmax(Logit):
    """Each row's components sum to 1. Those in `pinned`, (rows, components), keep that probability."""

    def __init__(self, pinned: Array | None = None) -> None:
        self.pinned = None if pinned is None else pinned[..., None]

    def forward(self, value: Array) -> Array:
        return np.log(value if self.pinned is None else np.where(self.pinned > 0, 0, value))

    def inverse(self, predictor: Array) -> Array:
        value = np.exp(predictor - predictor.max(axis=-2, keepdims=True))
        value /= value.sum(axis=-2, keepdims=True)
        return (
            value if self.pinned is None else self.pinned + value * (1 - self.pinned.sum(-2, keepdims=True))
        )

    def shares(self, value: Array) -> Array:
        """The components that are not pinned, as shares of their sum."""
        return (
            value if self.pinned is None else (value - self.pinned) / (1 - self.pinned.sum(-2, keepdims=True))
        )

    def pull_back(self, value: Array, derivative: Array) -> Array:
        counts = derivative * (value if self.pinned is None else value - self.pinned)
        return counts - self.shares(value) * counts.sum(axis=-2, keepdims=True)


IDENTITY, LOG, LOGIT, SOFTMAX = Link(), Log(), Logit(), Softmax()
LINKS: dict[str, Link] = {"identity": IDENTITY, "log": LOG, "logit": LOGIT}
