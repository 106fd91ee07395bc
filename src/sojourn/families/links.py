"""Links between a parameter's natural value and its linear predictor, on arrays (rows, components, cases)."""

from typing import Any, Literal

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.errors import unknown

# An estimate on the edge of its range is held this far inside, so that its link value is finite.
EDGE = 1e-14
LinkName = Literal[
    "identity", "log", "logit", "probit", "cloglog", "cauchit", "inverse", "inverse_squared", "sqrt"
]


class Link:
    """The identity, and the base of the others."""

    expects = "finite numbers"
    has_edge = False  # whether the natural range ends where the predictor is infinite
    sums_to_one = False
    circular = False  # whether values are angles, so that means and differences of them must wrap
    unused: Array | None = None  # a mask of the components whose predictor is always 0
    moved: slice = slice(None)  # the components that a formula's terms act on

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

    def room(self, value: Array) -> Array:
        """A change in the value that is large, but stays in its range."""
        return np.maximum(np.abs(value), 1)

    def repeated(self, copies: int) -> "Link":
        """The link of several such parameters side by side, as in a mixture."""
        return self

    def alternatives(self) -> "dict[str, Link]":
        """The links that a user may put in its place."""
        return LINKS

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Named links are told apart by identity, so in another process they must be that process's own."""
        names = [name for name, link in _NAMED.items() if link is self]
        return (link_named, (names[0],)) if names else super().__reduce_ex__(protocol)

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

    def room(self, value: Array) -> Array:
        return self.inside(value)

    def interval(self, value: Array, margin: Array) -> tuple[Array, Array]:
        factor = np.exp(margin / self.inside(value))
        return value / factor, value * factor


class Logit(Link):
    expects = "probabilities from 0 to 1"
    has_edge = True

    def forward(self, value: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(value / (1 - value))

    def inverse(self, predictor: Array) -> Array:
        with np.errstate(over="ignore"):  # numpy's exp works on vectors, and scipy's expit does not
            return 1 / (1 + np.exp(-predictor))

    def pull_back(self, value: Array, derivative: Array) -> Array:
        return derivative * value * (1 - value)

    def allows(self, value: Array) -> Array:
        return (value >= 0) & (value <= 1)

    def inside(self, value: Array) -> Array:
        return np.clip(value, EDGE, 1 - EDGE)

    def room(self, value: Array) -> Array:
        return np.maximum(value * (1 - value), 1e-9)

    def interval(self, value: Array, margin: Array) -> tuple[Array, Array]:
        centre = self.inside(value)
        reach = margin / (centre * (1 - centre))
        lower = special.expit(special.logit(centre) - reach)
        upper = special.expit(special.logit(centre) + reach)
        return np.minimum(lower, value), np.maximum(upper, value)


class Probit(Logit):
    def forward(self, value: Array) -> Array:
        return special.ndtri(value)

    def inverse(self, predictor: Array) -> Array:
        return special.ndtr(predictor)

    def pull_back(self, value: Array, derivative: Array) -> Array:
        return derivative * np.exp(-0.5 * special.ndtri(value) ** 2) / np.sqrt(2 * np.pi)


class ComplementaryLogLog(Logit):
    def forward(self, value: Array) -> Array:
        return np.log(-np.log1p(-value))

    def inverse(self, predictor: Array) -> Array:
        return -np.expm1(-np.exp(predictor))

    def pull_back(self, value: Array, derivative: Array) -> Array:
        return -derivative * special.xlog1py(1 - value, -value)


class Cauchit(Logit):
    def forward(self, value: Array) -> Array:
        return np.tan(np.pi * (value - 0.5))

    def inverse(self, predictor: Array) -> Array:
        return 0.5 + np.arctan(predictor) / np.pi

    def pull_back(self, value: Array, derivative: Array) -> Array:
        return derivative * np.sin(np.pi * value) ** 2 / np.pi


class Power(Link):
    """predictor = value ** power, with the sign kept: an intercept may be negative where no case is."""

    expects = "finite numbers other than 0"

    def __init__(self, power: float) -> None:
        self.power = power

    def forward(self, value: Array) -> Array:
        return np.copysign(np.abs(value) ** self.power, value)

    def inverse(self, predictor: Array) -> Array:
        return np.copysign(np.abs(predictor) ** (1 / self.power), predictor)

    def pull_back(self, value: Array, derivative: Array) -> Array:
        return derivative * (np.abs(value) ** (1 - self.power) / self.power)

    def allows(self, value: Array) -> Array:
        return np.isfinite(value) & (value != 0)

    def interval(self, value: Array, margin: Array) -> tuple[Array, Array]:
        ends = np.sign(value) * np.array(LOG.interval(np.abs(value), margin))
        return ends.min(axis=0), ends.max(axis=0)


class Circular(Link):
    """The identity, wrapped to angles from -pi to pi. An interval is an arc, so its ends may pass ±pi."""

    circular = True

    def alternatives(self) -> dict[str, Link]:
        return {}

    def inverse(self, predictor: Array) -> Array:
        return wrapped(predictor)

    def interval(self, value: Array, margin: Array) -> tuple[Array, Array]:
        return super().interval(value, np.minimum(margin, np.pi))


def mean_direction(angles: Array) -> Array:
    """Over the first axis."""
    return np.angle(np.exp(1j * angles).mean(axis=0))


def wrapped(angles: Array) -> Array:
    """The same directions, from -pi to pi. Angles already there keep every digit."""
    return angles - 2 * np.pi * np.round(angles / (2 * np.pi))


class Softmax(Logit):
    """Each row's components sum to 1. Those in `pinned`, (rows, components), keep that probability."""

    sums_to_one = True

    def __init__(self, pinned: Array | None = None) -> None:
        self.pinned = None if pinned is None else pinned[..., None]

    def forward(self, value: Array) -> Array:
        return np.log(value if self.pinned is None else np.where(self.pinned > 0, 0, value))

    def inverse(self, predictor: Array) -> Array:
        value = np.exp(predictor - predictor.max(axis=-2, keepdims=True))
        value /= value.sum(axis=-2, keepdims=True)
        if self.pinned is None:
            return value
        return self.pinned + value * (1 - self.pinned.sum(-2, keepdims=True))

    def alternatives(self) -> dict[str, Link]:
        return {}

    def shares(self, value: Array) -> Array:
        """The components that are not pinned, as shares of their sum."""
        if self.pinned is None:
            return value
        return (value - self.pinned) / (1 - self.pinned.sum(-2, keepdims=True))

    def pull_back(self, value: Array, derivative: Array) -> Array:
        counts = derivative * (value if self.pinned is None else value - self.pinned)
        return counts - self.shares(value) * counts.sum(axis=-2, keepdims=True)


IDENTITY, LOG, LOGIT, SOFTMAX = Link(), Log(), Logit(), Softmax()
CIRCULAR = Circular()
LINKS: dict[str, Link] = {
    "identity": IDENTITY,
    "log": LOG,
    "logit": LOGIT,
    "probit": Probit(),
    "cloglog": ComplementaryLogLog(),
    "cauchit": Cauchit(),
    "inverse": Power(-1),
    "inverse_squared": Power(-2),
    "sqrt": Power(0.5),
}
_NAMED = LINKS | {"circular": CIRCULAR, "softmax": SOFTMAX}


def link_named(name: str) -> Link:
    if name not in _NAMED:
        raise unknown("link", name, _NAMED)
    return _NAMED[name]
