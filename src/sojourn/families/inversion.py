"""Solving a distribution function for y, in many cases at once.

Probabilities are Normal scores, which keep their digits in both tails and lie nearly straight in y.
"""

from collections.abc import Callable, Iterable
from itertools import count

import numpy as np

from sojourn.arrays import Array
from sojourn.families.base import Family
from sojourn.families.modifiers.inflated import POINTS

LARGEST_COUNT = 2**53  # beyond it a float cannot hold every whole number
_NEAR, _ROUNDING = 1e-9, 1e-16  # in score: the most for the last trial's error, and for the next one's
_PATIENCE = 20  # rounds, after which every other one halves the floats that are left
_GROWTH = 10  # how far a guess may lie from the latest ones, in their own spread

Trial = tuple[Array, Array]  # for each case a y, and by how much its score passes the target


def invert(family: Family, excess: Callable[[Array, Array], Array], trials: Iterable[Trial]) -> Array:
    """For each case, the least y at which `excess(y, cases)` reaches 0. The best of the trials come last.

    Inverse quadratic interpolation, safeguarded by bisection as in Brent (1973). It needs no bracket, and lands on a
    point mass.
    """
    latest = list(trials)
    cases: Array = np.arange(len(latest[0][0]))
    low, high = (np.full(len(cases), bound, float) for bound in bounds(family))
    for y, over in latest:
        low, high = _narrowed(low, high, y, over)
    high[np.isnan(low)] = np.nan  # parameters that have overflowed give no trial, and so no answer
    result = np.empty(len(cases))
    stalled: Array = np.zeros(len(cases), bool)  # where the last interpolation gained little
    latest = [latest[0], *latest][-3:]
    with np.errstate(all="ignore"):
        for done in count():
            guess, y = _interpolated(latest), latest[-1][0]
            fits = (low <= guess) & (guess <= high)
            is_shut = ~(high > (low + 1 if family.discrete else np.nextafter(low, np.inf)))
            is_near = _is_near(latest, fits) & ~family.is_atom(y)
            if (solved := is_shut | is_near).any():
                result[cases[solved]] = np.where(is_shut, high, np.where(fits, guess, y))[solved]
                if not len(left := np.flatnonzero(~solved)):
                    break
                cases, low, high, guess, fits, stalled = (
                    a[left] for a in (cases, low, high, guess, fits, stalled)
                )
                latest = [(y[left], over[left]) for y, over in latest]
            if done > _PATIENCE and done % 2:
                y = _middle_float(low, high)
            else:
                y = _within_reach(np.where(fits & ~stalled, guess, (low + high) / 2), latest)
            y = _inside(family, y, low, high)
            over = excess(y, cases)
            stalled = fits & ~stalled & ~(np.abs(over) <= 0.7 * np.abs(latest[-1][1]))
            low, high = _narrowed(low, high, y, over)
            latest = [*latest[1:], (y, over)]
    return result


def edges_of_atoms(family: Family) -> list[float]:
    """Each known point mass of a continuous family, and the float below it. No interpolation finds those."""
    points = np.unique([*POINTS.values(), *family.limits])
    points = points[np.isfinite(points)]
    atoms = points[family.is_atom(points) & (not family.discrete)]
    return [*np.nextafter(atoms, -np.inf), *atoms]


def bounds(family: Family) -> tuple[float, float]:
    if family.discrete:
        return -1, len(family.levels or ()) - 1 if family.kind == "label" else LARGEST_COUNT
    return (-np.pi, np.pi) if family.kind == "angle" else (-1e300, 1e300)


def _narrowed(low: Array, high: Array, y: Array, over: Array) -> tuple[Array, Array]:
    reached = over >= 0
    return np.where(reached, low, np.maximum(low, y)), np.where(reached, np.minimum(high, y), high)


def _interpolated(latest: list[Trial]) -> Array:
    """Where a parabola through three trials, with y as a function of the excess, has 0; or else a line through two."""
    (y0, over0), (y1, over1), (y2, over2) = latest
    slope = (y2 - y1) / (over2 - over1)
    curvature = (slope - (y1 - y0) / (over1 - over0)) / (over2 - over0) * over1
    corrected = np.where(np.abs(curvature) < slope, slope - curvature, slope)
    return np.where(slope > 0, y2 - over2 * corrected, np.nan)


def _is_near(latest: list[Trial], fits: Array) -> Array:
    """Whether one more interpolation leaves only rounding. Its error is about the product of the three before."""
    first, second, last = (np.minimum(np.abs(over), 1) for _, over in latest)
    return (last <= _NEAR) & (np.where(fits, first * second, 1) * last <= _ROUNDING)


def _within_reach(guess: Array, latest: list[Trial]) -> Array:
    """A leap to the far bound would take many rounds to come back from."""
    (y0, _), (y1, _), (y2, _) = latest
    spread = np.maximum(np.abs(y2 - y1), np.abs(y2 - y0))
    reach = np.where(spread > 0, _GROWTH * spread, np.abs(y2) + 1)
    return np.minimum(np.maximum(guess, y2 - reach), y2 + reach)


def _inside(family: Family, y: Array, low: Array, high: Array) -> Array:
    """So that every round narrows the bracket."""
    if family.discrete:
        return np.fmin(np.fmax(np.ceil(y), low + 1), high - 1)
    return np.fmin(np.fmax(y, np.nextafter(low, np.inf)), np.nextafter(high, -np.inf))


def _middle_float(low: Array, high: Array) -> Array:
    """With as many floats below it in the bracket as above, so 64 halvings shut any bracket."""
    low, high = (np.where(end < 0, -1, 1) * np.abs(end).view(np.int64) for end in (low, high))
    middle = (low | high) - ((low ^ high) >> 1)  # their mean, without overflow
    return np.copysign(np.abs(middle).view(np.float64), middle)
