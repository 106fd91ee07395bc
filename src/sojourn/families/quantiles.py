"""Quantiles and means of any family, from its distribution function alone.

A probability is given as a Normal score, which keeps its digits in both tails.
"""

from collections.abc import Callable, Mapping

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.families.base import Family
from sojourn.families.inversion import LARGEST_COUNT, edges_of_atoms, invert
from sojourn.families.modifiers.wrapper import at_cases

Values = Mapping[str, Array]  # a family's parameters by name

_CELL_EDGES = np.linspace(-8, 8, 33)  # in scores; under 1e-15 lies beyond each end
_ANGLES = 2048  # 0.003 apart, which resolves any but the narrowest peak
_FAR_SCORE = 21.0  # a probability of 1e-98
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_POWERS = np.vander(_NODES, 8, increasing=True)
# From a polynomial's values at the nodes to its derivatives there.
_DERIVATIVES = (_POWERS[:, :-1] * np.arange(1, 8)) @ np.linalg.inv(_POWERS)[1:]


def likely_values(family: Family, values: Values) -> Array:
    """Two values within the support for each case, to start a search from. Parameters are as `sample` takes them."""
    if not family.discrete:
        rng = np.random.default_rng(0)
        return np.array([family.sample(rng, **values) for _ in range(2)], float)
    starts = np.zeros((2, next(iter(values.values())).shape[-1]))
    if family.kind == "count" and (mean := family.expectation(**_as_state(values))) is not None:
        mean = np.fmin(mean[0], LARGEST_COUNT)
        starts[:] = np.floor([np.maximum(mean - np.sqrt(mean), 0), mean])
    return np.where(family.in_support(starts), starts, 0)


def solve(family: Family, score: Callable[[Array, Array], Array], targets: Array, starts: Array) -> Array:
    """For each case, the least y whose `score(y, cases)` reaches the target. `starts` are `likely_values`."""
    excess = excess_of(family, score, targets, starts[0])
    points = [*(np.full(len(targets), edge) for edge in edges_of_atoms(family)), *starts]
    return invert(family, excess, [(y, excess(y, np.arange(len(y)))) for y in points])


def excess_of(
    family: Family, score: Callable[[Array, Array], Array], targets: Array, inside: Array
) -> Callable[[Array, Array], Array]:
    """The score less the target, for any y. `inside` is a value within the support."""

    def excess(y: Array, cases: Array) -> Array:
        supported, own = family.in_support(y), inside[cases]
        with np.errstate(all="ignore"):
            scores = score(np.where(supported, y, own), cases)
            return np.where(supported, scores - targets[cases], np.copysign(np.inf, y - own))

    return excess


def as_score(probability: Array) -> Array:
    return special.ndtri(np.minimum(np.maximum(probability, 0), 1))


def _as_state(values: Values) -> dict[str, Array]:
    return {name: value[None] for name, value in values.items()}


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
    sign, function = (-1, family.survival) if from_above else (1, family.cdf)

    def score(y: Array, cases: Array) -> Array:
        return sign * as_score(function(y, **_as_state(at_cases(values, cases)))[0])

    return solve(family, score, scores, likely_values(family, values))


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
        one_state = _as_state(_on_grid(values, points[0, :half].size))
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
    one_state = _as_state(_on_grid(values, _ANGLES))
    log_density = family.log_density(np.tile(angles, cases), **one_state).reshape(cases, -1)
    return special.softmax(log_density, axis=1) @ np.exp(1j * angles)


def _dense_cells(low: Array, high: Array, function: Callable[[Array], Array]) -> tuple[Array, Array]:
    """Gauss-Legendre nodes in each cell, and the share of the function's rise that each stands for."""
    points = low + (high - low) * (_NODES + 1) / 2
    levels = function(points)
    return points, (levels - levels[..., :1]) @ _DERIVATIVES.T * _WEIGHTS


def _count_cells(low: Array, high: Array, function: Callable[[Array], Array]) -> tuple[Array, Array]:
    """Every count in each cell, or in a wide cell the middles of even runs of them."""
    cuts = low + np.round((high - low) * np.linspace(0, 1, 129))
    middles = (cuts[..., :-1] + cuts[..., 1:] - 1) / 2
    return np.maximum(np.round(middles), low), np.diff(function(cuts))
