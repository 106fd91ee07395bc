"""Intervals of a fit: Wald's where the likelihood bears them out, and elsewhere from the profile likelihood."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.errors import interval_level
from sojourn.estimation.uncertainty.profile import OutOfWork, Profile
from sojourn.estimation.uncertainty.scales import Function, Quantity
from sojourn.estimation.uncertainty.standard_errors import Linearised, Uncertainty
from sojourn.families.links import Logit
from sojourn.kernels.threads import serial_algebra
from sojourn.model.spec.layout import Tensors

_CURVED = 0.25  # the standard error of a logit or a log that rests on 16 events
_BENT = 0.5  # and on 4, with which agreement at a Wald bound would be luck
_PLAIN = 0.8  # of the trials; the profile's bound passes that for no event only below about half
_NO_GUIDE = 1.5  # past this standard error of a logit or a log, the Normal approximation is no guide


class Bounds(NamedTuple):
    """Arrays shaped like a quantity."""

    lower: Array
    upper: Array
    boundary: Array  # whether the estimate is on the edge of its range
    approximate: Array  # whether the profile likelihood was called for, but not found


class _WaldBounds:
    """One quantity's bounds on its own scale, raveled. They start as Wald's."""

    def __init__(self, uncertainty: Uncertainty, quantity: Quantity, near: Linearised, level: float) -> None:
        self.quantity, self.shape = quantity, near.values.shape
        self.values, self.errors, self.reach = near.values.ravel(), near.errors.ravel(), near.reach.ravel()
        self.on_edge, self.changes = near.on_edge.ravel(), near.changes.reshape(-1, near.values.size)
        margin = special.ndtri(0.5 + level / 2) * uncertainty.widening(quantity, near.errors, level)
        self.margins = np.tile(np.where(self.on_edge, np.inf, (margin * near.errors).ravel()), (2, 1))
        self.least = self._no_event_margins(uncertainty, level)
        self.margins = np.where(self.on_edge & (self.least > 0), self.least, self.margins)
        # Between groups, the likelihood is no better a guide than Student's t.
        self.doubtful = (self.reach > _CURVED) & uncertainty.is_pooled(quantity.block) | self.on_edge
        self.doubtful &= (self.reach > 0) & (
            self.on_edge | np.isfinite(self.errors) | ~uncertainty.idle.any()
        )

    def open_lost_entries(self, arbitrary: Tensors) -> None:
        """A probability that was rounded to 0 or 1, and is not so by the model's form, may be anything."""
        if self.quantity.link.has_edge and not np.isfinite(self.values).all():
            lost = ~np.isfinite(self.values) & np.isfinite(self.quantity.function(arbitrary)[0].ravel())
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
            margins = [
                self.values - link.forward(np.exp(-rate)),
                link.forward(-np.expm1(-rate)) - self.values,
            ]
        else:
            margins = [0 * rate, link.forward(rate) - self.values]
        return np.where((self.errors > 0) & (np.array(margins) > 0), margins, 0)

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
        self._arbitrary = problem.to_user(problem.layout.unpack(points))

    def _draft(self, quantity: Quantity, near: Linearised) -> _WaldBounds:
        draft = _WaldBounds(self.uncertainty, quantity, near, self.level)
        draft.open_lost_entries(self._arbitrary)
        return draft

    @serial_algebra
    def of_parameters(self) -> dict[str, Bounds]:
        with np.errstate(all="ignore"):
            drafts = {
                key: self._draft(quantity, near) for key, quantity, near in self.uncertainty.parameters()
            }
            self._refine(entry for draft in drafts.values() for entry in draft.doubtful_entries())
            bounds = {key: draft.bounds() for key, draft in drafts.items()}
        for key, (lower, upper) in self.uncertainty.own_intervals(self.level).items():
            bounds[key] = bounds[key]._replace(lower=lower, upper=upper)
        return bounds

    @serial_algebra
    def of(self, quantity: Quantity, grid: Array | None = None) -> Bounds:
        """If the last axis runs over a rising `grid`, some of its points are profiled, and the rest interpolated."""
        with np.errstate(all="ignore"):
            draft = self._draft(quantity, self.uncertainty.linearise(quantity))
            if grid is None:
                self._refine(draft.doubtful_entries())
            else:
                for curve in np.arange(len(draft.values)).reshape(-1, len(grid)):
                    self._refine_curve(draft, curve, grid)
            return draft.bounds()

    def _refine_curve(self, draft: _WaldBounds, curve: Array, grid: Array) -> None:
        """An upper bound is convex in a linear predictor, so straight lines between its points err on the safe side."""
        doubtful = curve[draft.doubtful[curve]]
        count = min(len(doubtful), 3 * draft.quantity.block.design.size + 3)
        chosen = doubtful[np.linspace(0, len(doubtful) - 1, count).round().astype(int)]
        self._refine((draft, place) for place in chosen)
        if len(chosen) and not draft.doubtful[chosen].any():
            known = ~draft.doubtful[curve]
            for margins in draft.margins:
                margins[curve] = np.interp(grid, grid[known], np.minimum(margins[curve][known], 1e300))
            draft.doubtful[curve] = False

    def _refine(self, entries: Iterable[tuple[_WaldBounds, int]]) -> None:
        """First the cheap checks, then the searches. Values come before terms, and the nearer an edge the sooner."""

        def urgency(entry: tuple[_WaldBounds, int]) -> tuple[bool, bool, float]:
            draft, place = entry
            return draft.quantity.link.has_edge, draft.on_edge[place], draft.reach[place]

        ordered = sorted(entries, key=urgency, reverse=True)
        with self.uncertainty.problem.threads(), suppress(OutOfWork):
            for method in (self._check, self._search):
                for draft, place in ordered:
                    if draft.doubtful[place]:
                        margins = np.array([self._margin(method, draft, place, side) for side in (0, 1)])
                        draft.doubtful[place] = np.isnan(margins).any()
                        draft.margins[:, place] = np.where(
                            np.isnan(margins), draft.margins[:, place], margins
                        )

    def _margin(self, method: Callable[..., float], draft: _WaldBounds, place: int, side: int) -> float:
        """From the estimate to its lower (0) or upper (1) bound; NaN if the method does not find it."""
        function = draft.quantity.scalar(draft.shape, place, 2 * side - 1)
        identity, self._profile.function_cost = tuple(function(self._arbitrary).round(9)), draft.quantity.cost
        if (method, identity) not in self._found:
            checked = self._found.get((self._check, identity), np.nan)
            self._found[method, identity] = (
                method(draft, place, side, function) if np.isnan(checked) else checked
            )
        return self._found[method, identity]

    def _check(self, draft: _WaldBounds, place: int, side: int, function: Function) -> float:
        """Wald's margin, or that for no event, if one pass over the data bears it out."""
        uncertainty, profile, least = self.uncertainty, self._profile, draft.least[side, place]
        if draft.reach[place] < _BENT:
            changes = (2 * side - 1) * draft.changes[~uncertainty.flat_axes, place]
            return draft.margins[side, place] if profile.bears_out(changes, self._quantile) else np.nan
        if draft.on_edge[place] and (draft.quantity.link.inverse(draft.values[place]) > 0.5) == side:
            return np.inf
        if not (draft.on_edge[place] and least and draft.quantity.block.design.size == 1):
            return np.nan
        fall = profile.fall(uncertainty.coefficients + least * profile.steepest(function))[0]
        share = fall / -np.log(0.5 - self.level / 2)  # of the trials, that the hidden states leave
        # This stands if no search follows.
        draft.margins[side, place] = least - np.log(share) if share > 0 else np.inf
        return least if share > _PLAIN else np.nan

    def _search(self, draft: _WaldBounds, place: int, side: int, function: Function) -> float:
        uncertainty, profile, sign = self.uncertainty, self._profile, 2 * side - 1
        value, least, drop = sign * draft.values[place], draft.least[side, place], self._quantile**2 / 2
        if draft.reach[place] < _NO_GUIDE:
            firm = ~uncertainty.flat_axes
            move = (
                sign
                * self._quantile
                * draft.changes[firm, place]
                / draft.errors[place]
                @ uncertainty.axes[firm]
            )
        elif draft.on_edge[place] and draft.quantity.block.design.size > 1:
            # The trials that bear on it are not known, but a count of no event needs this drop: the rule of three.
            drop = max(drop, -np.log1p(-self.level))
            one_event = draft.quantity.link.forward(np.array(1 / (uncertainty.problem.observations + 1)))
            move = profile.steepest(function) * max(one_event - value, 1)
        else:
            move = profile.steepest(function) * (least or 1)
        return max(profile.highest(function, draft.quantity.block, move, drop) - value, 0)
