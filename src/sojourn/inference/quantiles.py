"""Quantiles and means of any family, from its distribution function alone.

A probability is given as a Normal score, which keeps its digits in both tails.
"""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.families.base import Family

Values = Mapping[str, Array]  # a family's parameters by name

LARGEST_COUNT = 2**53
_CELL_EDGES = np.linspace(-8, 8, 33)
_ANGLES = 2048
_FAR_SCORE = 21.0  # a probability of 1e-98
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_POWERS = np.vander(_NODES, 8, increasing=True)
# From a polynomial's values at the nodes to its slopes there.
_SLOPES = (_POWERS[:, :-1] * np.arange(1, 8)) @ np.linalg.inv(_POWERS)[1:]


def _from_bits(places: Array) -> Array:
    """Whole numbers as floats, in the same order."""
    return np.copysign(np.abs(places).view(np.float64), places)


def invert(family: Family, has_reached: Callable[[Array], Array], inside: Array) -> Array:
    """The least y at which `has_reached` holds, by bisection. `inside` is a value within the support.

    It halves the floats themselves, so it needs no bracket, and it lands exactly on a point mass.
    """
    if family.discrete:
        most = len(family.levels or ()) - 1 if family.kind == "label" else LARGEST_COUNT
        low, high = np.full(inside.shape, -1), np.full(inside.shape, min(15, most))
        as_y: Callable[[Array], Array] = partial(np.asarray, dtype=float)
    else:
        most, as_y = int(np.float64(np.pi if family.kind == "angle" else 1e300).view(np.int64)), _from_bits
        low, high = np.full(inside.shape, -most), np.full(inside.shape, most)

    def is_beyond(places: Array) -> Array:
        y = as_y(places)
        supported = family.in_support(y)
        return np.where(supported, has_reached(np.where(supported, y, inside)), y > inside)

    with np.errstate(all="ignore"):
        while family.discrete and (short := ~is_beyond(high) & (high < most)).any():
            low, high = np.where(short, high, low), np.where(short, np.minimum(4 * high + 3, most), high)
        while (high - 1 > low).any():
            middle = (low | high) - ((low ^ high) >> 1)  # their mean rounded up, without overflow
            beyond = is_beyond(middle)
            low, high = np.where(beyond, low, middle), np.where(beyond, middle, high)
    return as_y(high)


def some_value(family: Family, values: Values) -> Array:
    """A value within the support for each case. Parameters are as `sample` takes them."""
    if family.discrete:
        return np.zeros(next(iter(values.values())).shape[-1])
    return np.asarray(family.sample(np.random.default_rng(0), **values), float)


def state_quantile(family: Family, scores: Array, values: Values) -> Array:
    """The quantile of each case at its own Normal score. Parameters are as `sample` takes them."""
    if (result := family.quantile(scores, **values)) is not None:
        return result
    result = np.empty(len(scores))
    for is_far, chosen in ((False, scores <= 5), (True, scores > 5)):
        if chosen.any():
            own = {name: value[..., chosen] for name, value in values.items()}
            result[chosen] = _tail_quantile(family, scores[chosen], own, is_far)
    return result


def _tail_quantile(family: Family, scores: Array, values: Values, from_above: bool) -> Array:
    one_state = {name: value[None] for name, value in values.items()}
    sign, function = (-1, family.survival) if from_above else (1, family.cdf)
    target = sign * special.ndtr(sign * scores)
    return invert(family, lambda y: sign * function(y, **one_state)[0] >= target, some_value(family, values))


def _on_grid(values: Values, points: int) -> dict[str, Array]:
    return {name: value.repeat(points, axis=-1) for name, value in values.items()}


def state_mean(family: Family, values: Values) -> Array:
    """Of each case on the recorded scale; NaN where a tail is too heavy for it to exist.

    It sums by parts between quantiles, which suits any scale and counts point masses in full.
    """
    cases, function = next(iter(values.values())).shape[-1], family.recorded
    scores = np.array([-_FAR_SCORE, *_CELL_EDGES, _FAR_SCORE])
    edges = state_quantile(family, np.tile(scores, cases), _on_grid(values, len(scores))).reshape(cases, -1)
    low, high = edges[:, 1:-2, None], edges[:, 2:-1, None]
    with np.errstate(all="ignore"):
        points, rises = (_count_cells if family.discrete else _dense_cells)(low, high, function)
        half = points.shape[1] // 2
        one_state = {name: value[None] for name, value in _on_grid(values, points[0, :half].size).items()}
        below = family.cdf(points[:, :half].ravel(), **one_state).reshape(cases, half, -1)
        above = family.survival(points[:, half:].ravel(), **one_state).reshape(cases, half, -1)
        terms = np.where(high > low, np.concatenate([-below, above], axis=1) * rises, 0)
        median = function(edges[:, half + 1])
        beyond = np.abs(function(edges[:, [0, -1]]) - median[:, None]).sum(axis=1) * special.ndtr(-_FAR_SCORE)
        exists = beyond <= 1e-3 * np.abs(terms).sum(axis=(1, 2)) + 1e-60
        return np.where(exists & np.isfinite(beyond), median + terms.sum(axis=(1, 2)), np.nan)


def state_resultant(family: Family, values: Values) -> Array:
    """E[exp(iY)] for each case of an angle. On a circle, a sum over even points converges fastest."""
    cases, angles = next(iter(values.values())).shape[-1], np.linspace(-np.pi, np.pi, _ANGLES, endpoint=False)
    one_state = {name: value[None] for name, value in _on_grid(values, _ANGLES).items()}
    log_density = family.log_density(np.tile(angles, cases), **one_state).reshape(cases, -1)
    return special.softmax(log_density, axis=1) @ np.exp(1j * angles)


def _dense_cells(low: Array, high: Array, function: Callable[[Array], Array]) -> tuple[Array, Array]:
    """Gauss's nodes in each cell, and the share of the function's rise that each stands for."""
    points = low + (high - low) * (_NODES + 1) / 2
    heights = function(points)
    return points, (heights - heights[..., :1]) @ _SLOPES.T * _WEIGHTS


def _count_cells(low: Array, high: Array, function: Callable[[Array], Array]) -> tuple[Array, Array]:
    """Every count in each cell, or in a wide cell the middles of even runs of them."""
    cuts = low + np.round((high - low) * np.linspace(0, 1, 129))
    middles = (cuts[..., :-1] + cuts[..., 1:] - 1) / 2
    return np.maximum(np.round(middles), low), np.diff(function(cuts))
