"""Intervals of a fit: Wald's where the likelihood bears them out, and elsewhere from the profile likelihood."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.errors import interval_level
from sojourn.estimation.uncertainty.profile import OutOfWork, Profile
from sojourn.estimation.uncertainty.scales import Function, Quantity, parameter
from sojourn.estimation.uncertainty.standard_errors import Linearised, Uncertainty
from sojourn.families.links import Logit
from sojourn.kernels.threads import serial_algebra

_FEW_EVENTS = 0.25  # the standard error of a logit or a log that rests on 16 events
_VERY_FEW_EVENTS = 0.5  # and on 4, with which agreement at a Wald bound would be luck
_MOSTLY_SEEN = 0.8  # of the trials; the profile's bound passes that for no event only below about half
_NO_GUIDE = 1.5  # past this standard error of a logit or a log, the Normal approximation is no guide


class Bounds(NamedTuple):
    """Arrays shaped like a quantity."""

    lower: Array
    upper: Array
    boundary: Array  # whether the estimate is on the edge of its range
    approximate: Array  # whether the profile likelihood was called for, but not found


class _WaldBounds:
    """One quantity's bounds on its own scale, raveled. They start as Wald's."""

    def __init__(self, intervals: "Intervals", quantity: Quantity, near: Linearised) -> None:
        uncertainty, level = intervals.uncertainty, intervals.level
        self.quantity, self.shape = quantity, near.values.shape
        self.values, self.errors = near.values.ravel(), near.errors.ravel()
        self.link_error, self.on_edge = near.link_error.ravel(), near.on_edge.ravel()
        self.changes = near.changes.reshape(-1, near.values.size)
        margin = special.ndtri(0.5 + level / 2) * uncertainty.widening(quantity, near.errors, level)
        self.margins = np.tile(np.where(self.on_edge, np.inf, (margin * near.errors).ravel()), (2, 1))
        self.least = self._no_event_margins(uncertainty, level)
        self.margins = np.where(self.on_edge & (self.least > 0), self.least, self.margins)
        # Between groups, the likelihood is no better a guide than Student's t.
        self.doubtful = (self.link_error > _FEW_EVENTS) & uncertainty.is_pooled(quantity.block) | self.on_edge
        has_scale = self.on_edge | np.isfinite(self.errors) | ~uncertainty.idle.any()
        self.doubtful &= (self.link_error > 0) & has_scale
        # A probability that was rounded to 0 or 1, and is not so by the model's form, may be anything.
        if quantity.link.has_edge and not np.isfinite(self.values).all():
            lost = ~np.isfinite(self.values) & np.isfinite(quantity.function(intervals.arbitrary)[0].ravel())
            self.values, self.doubtful = np.where(lost, 0, self.values), self.doubtful & ~lost
            self.margins[:, lost] = np.inf

    def _no_event_margins(self, uncertainty: Uncertainty, level: float) -> Array:
        """(2, entries): the margins that known states and no event would give. Hidden states cannot tell more."""
        block, link = self.quantity.block, self.quantity.link
        trials = uncertainty.trials.get(block.key)
        if trials is None or not link.has_edge or not self.quantity.is_entry:
            return np.zeros((2, len(self.values)))
        rate = -np.log(0.5 - level / 2) / trials.ravel().repeat(self.values.size // trials.size)
        if isinstance(link, Logit):
            lower, upper = link.forward(np.exp(-rate)), link.forward(-np.expm1(-rate))
        else:
            lower, upper = self.values, link.forward(rate)
        margins = np.array([self.values - lower, upper - self.values])
        return np.where((self.errors > 0) & (margins > 0), margins, 0)

    def doubtful_entries(self) -> "list[tuple[_WaldBounds, int]]":
        return [(self, int(place)) for place in np.flatnonzero(self.doubtful)]

    def bounds(self) -> Bounds:
        quantity, values = self.quantity, self.values.reshape(self.shape)
        below, above = np.maximum(self.margins, self.least).reshape(2, *self.shape)
        if quantity.link.has_edge:
            lower, upper = quantity.natural(values - below), quantity.natural(values + above)
        else:
            lower, upper = quantity.link.interval(values, below)[0], quantity.link.interval(values, above)[1]
        return Bounds(lower, upper, self.on_edge.reshape(self.shape), self.doubtful.reshape(self.shape))


class Intervals:
    """At one level, and within one allowance of work."""

    def __init__(self, uncertainty: Uncertainty, level: float) -> None:
        self.uncertainty, self.level = uncertainty, interval_level(level)
        self._profile, self._quantile = Profile(uncertainty), special.ndtri(0.5 + self.level / 2)
        self._found: dict[tuple[object, tuple[float, ...]], float] = {}
        problem = uncertainty.problem
        # Entries that agree at two arbitrary points are one function, as are those of a shared parameter.
        points = np.random.default_rng(0).normal(size=(2, problem.layout.size))
        self.arbitrary = problem.to_user(problem.layout.unpack(points))

    @serial_algebra
    def of_parameters(self) -> dict[str, Bounds]:
        layout = self.uncertainty.problem.layout
        with np.errstate(all="ignore"):
            each = self.uncertainty.linearised.items()
            walds = {key: _WaldBounds(self, parameter(layout, key), near) for key, near in each}
            self._refine(entry for wald in walds.values() for entry in wald.doubtful_entries())
            bounds = {key: wald.bounds() for key, wald in walds.items()}
        for key, (lower, upper) in self.uncertainty.own_intervals(self.level).items():
            bounds[key] = bounds[key]._replace(lower=lower, upper=upper)
        return bounds

    @serial_algebra
    def of(self, quantity: Quantity, grid: Array | None = None) -> Bounds:
        """If the last axis runs over a rising `grid`, some of its points are profiled, and the rest interpolated."""
        with np.errstate(all="ignore"):
            wald = _WaldBounds(self, quantity, self.uncertainty.linearise(quantity))
            if grid is None:
                self._refine(wald.doubtful_entries())
            else:
                for curve in np.arange(len(wald.values)).reshape(-1, len(grid)):
                    self._refine_curve(wald, curve, grid)
            return wald.bounds()

    def _refine_curve(self, wald: _WaldBounds, curve: Array, grid: Array) -> None:
        """An upper bound is convex in a linear predictor, so straight lines between its points err on the safe side."""
        doubtful = curve[wald.doubtful[curve]]
        count = min(len(doubtful), 3 * wald.quantity.block.design.size + 3)
        chosen = doubtful[np.linspace(0, len(doubtful) - 1, count).round().astype(int)]
        self._refine((wald, place) for place in chosen)
        if len(chosen) and not wald.doubtful[chosen].any():
            known = ~wald.doubtful[curve]
            for margins in wald.margins:
                margins[curve] = np.interp(grid, grid[known], np.minimum(margins[curve][known], 1e300))
            wald.doubtful[curve] = False

    def _refine(self, entries: Iterable[tuple[_WaldBounds, int]]) -> None:
        """First the cheap checks, then the searches. Values come before terms, and the nearer an edge the sooner."""

        def urgency(entry: tuple[_WaldBounds, int]) -> tuple[bool, bool, float]:
            wald, place = entry
            return wald.quantity.link.has_edge, wald.on_edge[place], wald.link_error[place]

        ordered = sorted(entries, key=urgency, reverse=True)
        with self.uncertainty.problem.threads(), suppress(OutOfWork):
            for method in (self._check, self._search):
                for wald, place in ordered:
                    if wald.doubtful[place]:
                        margins = np.array([self._margin(method, wald, place, side) for side in (0, 1)])
                        found = ~np.isnan(margins)
                        wald.doubtful[place], wald.margins[found, place] = not found.all(), margins[found]

    def _margin(self, method: Callable[..., float], wald: _WaldBounds, place: int, side: int) -> float:
        """From the estimate to its lower (0) or upper (1) bound; NaN if the method does not find it."""
        function = wald.quantity.scalar(wald.shape, place, 2 * side - 1)
        identity, self._profile.function_cost = tuple(function(self.arbitrary).round(9)), wald.quantity.cost
        if (method, identity) not in self._found:
            checked = self._found.get((self._check, identity), np.nan)
            margin = method(wald, place, side, function) if np.isnan(checked) else checked
            self._found[method, identity] = margin
        return self._found[method, identity]

    def _check(self, wald: _WaldBounds, place: int, side: int, function: Function) -> float:
        """Wald's margin, or that for no event, if one pass over the data bears it out."""
        uncertainty, profile, least = self.uncertainty, self._profile, wald.least[side, place]
        if wald.link_error[place] < _VERY_FEW_EVENTS:
            changes = (2 * side - 1) * wald.changes[~uncertainty.flat_axes, place]
            return wald.margins[side, place] if profile.bears_out(changes, self._quantile) else np.nan
        if wald.on_edge[place] and (wald.quantity.link.inverse(wald.values[place]) > 0.5) == side:
            return np.inf
        if not (wald.on_edge[place] and least and wald.quantity.block.design.size == 1):
            return np.nan
        drop = profile.drop_at(uncertainty.coefficients + least * profile.steepest(function))[0]
        share = drop / -np.log(0.5 - self.level / 2)  # of the trials, that the hidden states leave
        # This stands if no search follows.
        wald.margins[side, place] = least - np.log(share) if share > 0 else np.inf
        return least if share > _MOSTLY_SEEN else np.nan

    def _search(self, wald: _WaldBounds, place: int, side: int, function: Function) -> float:
        uncertainty, profile, sign = self.uncertainty, self._profile, 2 * side - 1
        value, least, drop = sign * wald.values[place], wald.least[side, place], self._quantile**2 / 2
        if wald.link_error[place] < _NO_GUIDE:
            firm = ~uncertainty.flat_axes
            along_axes = sign * self._quantile * wald.changes[firm, place] / wald.errors[place]
            move = along_axes @ uncertainty.axes[firm]
        elif wald.on_edge[place] and wald.quantity.block.design.size > 1:
            # The trials that bear on it are not known, but a count of no event needs this drop: the rule of three.
            drop = max(drop, -np.log1p(-self.level))
            one_event = wald.quantity.link.forward(np.array(1 / (uncertainty.problem.observations + 1)))
            move = profile.steepest(function) * max(one_event - value, 1)
        else:
            move = profile.steepest(function) * (least or 1)
        return max(profile.highest(function, wald.quantity.block, move, drop) - value, 0)
