"""The degeneracy check: a sound optimum, or a spike on which the likelihood grows without bound (Day, 1969)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.families.links import Logit
from sojourn.kernels.densities.cases import collect
from sojourn.model.emissions.bound_family import ResponseColumn
from sojourn.model.emissions.emission import Emission
from sojourn.model.likelihood.e_step import EStep
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameters.block import Block

_UNUSED = 0.05  # a state with less weight than this explains nothing
_MANY_TIES = 8  # fewer cannot hold a chain against its prior
_NARROW = 0.1  # of the other states' width; a bound on this ratio bounds the likelihood (Hathaway, 1985)
_POINTS_PER_COEFFICIENT = 5  # a narrow state with fewer has only "a few points"


@dataclass(frozen=True)
class Degeneracy:
    state: int
    cause: str  # for the user alone; completes "a state ..."
    is_tied: bool = False  # whether it lies on one value
    sparse_in: str | None = None  # the emission, if its values are the lesser part of what the state explains
    log_likelihood: float = np.inf  # where it was found; infinite if that compares with no other optimum


def scale_blocks(emission: Emission) -> list[Block]:
    """Those that can make a density narrow: all but the first parameter and the probabilities."""
    return [b for b in emission.blocks[1:] if not isinstance(b.link, Logit)]


class _Column:
    """The distinct values of one continuous response."""

    def __init__(self, emission: Emission, column: ResponseColumn, scored: Array) -> None:
        self.family, self.series, self.steps_scored = column.family, column.series, scored
        self.dense = column.scored & ~column.family.is_atom(column.series)
        # A censored value has a probability under the same parameters, which a spike would lose.
        low, high = self.family.limits
        self.censored = np.flatnonzero(column.scored & ((self.series <= low) | (self.series >= high)))
        scales = scale_blocks(emission)
        self.can_narrow = np.any([b.free.any(axis=(1, 2)) for b in scales or emission.blocks], axis=0)
        self.is_shared = bool(scales) and all(block.is_shared for block in scales)
        self.sorted = column.series[self.dense]
        self.sorted.sort()
        gaps = np.diff(self.sorted)
        self.most_tied = 1 if gaps.all() else np.diff(np.flatnonzero(np.r_[1, gaps, 1])).max()
        finest = gaps.min(where=gaps > 0, initial=np.inf) if len(self.sorted) > self.most_tied else 0
        largest = np.abs(self.sorted[[0, -1]]).max() if len(self.sorted) else 0
        self.least_width = max(1e-4 * finest, 1e-14 * largest)
        coefficients = sum(int(block.free[0].sum()) for block in emission.blocks)
        self.few = _POINTS_PER_COEFFICIENT * coefficients / (len(emission.columns) * self.family.components)

    @cached_property
    def _ranks(self) -> Array:
        """Each step's first place in `sorted`, which tied values share."""
        return np.where(self.dense, self.sorted.searchsorted(self.series), -1).astype(np.int32)

    def totals(self, weights: Array) -> Array:
        return weights.sum(axis=1) - weights[:, ~self.dense].sum(axis=1)

    def _with_censored(self, weights: Array, totals: Array) -> Array:
        """The weight that bears on each scale. Infinite where it is fixed, as no weight is then too little."""
        can_narrow = self.can_narrow.repeat(len(totals) // len(self.can_narrow))
        own = totals + weights[:, self.censored].sum(axis=1)
        return np.where(can_narrow, weights @ self.steps_scored if self.is_shared else own, np.inf)

    def spike(self, weights: Array, totals: Array, least: float) -> Degeneracy | None:
        """A state with over half its weight on one value, if that is more than `least`."""
        is_used, totals = totals > max(least, _UNUSED), self._with_censored(weights, totals)
        for state in np.flatnonzero(is_used & (totals < 2 * self.most_tied)):
            by_value = collect(weights[state : state + 1], self._ranks, len(self.sorted), 0)[0]
            if by_value.max() > max(totals[state] / 2, least):
                value = self.family.recorded(self.sorted[by_value.argmax(), None])[0] + 0.0
                cause = f"collapsed onto the one value {self.family.response.label} = {value:.10g}"
                return Degeneracy(int(state), cause, is_tied=True)
        return None

    def degeneracy(self, weights: Array, widths: Array) -> Degeneracy | None:
        """For the weights and widths of the states, or of a mixture's components."""
        name, totals = self.family.column, self.totals(weights)
        if spike := self.spike(weights, totals, 0):
            return spike
        used = totals > _UNUSED
        for state in np.flatnonzero(used & ~(widths > self.least_width)):
            cause = f"collapsed onto values of {name} that it predicts exactly, such as repeats"
            return Degeneracy(int(state), cause)
        for state in np.flatnonzero(used & (self._with_censored(weights, totals) < self.few)):
            if widths[state] < _NARROW * _others_width(widths, totals * used, int(state)):
                return Degeneracy(int(state), f"narrowed onto about {totals[state]:.0f} values of {name}")
        return None


def _others_width(widths: Array, totals: Array, state: int) -> float:
    others = (totals > 0) & (np.arange(len(totals)) != state)
    return float(np.exp(np.average(np.log(widths[others]), weights=totals[others]))) if others.any() else 0.0


class _Screen:
    """Passes at once the columns of an emission in which every state has many values or is broad."""

    def __init__(self, columns: list[_Column]) -> None:
        is_whole = all(column.dense.all() for column in columns)
        self.dense = None if is_whole else np.array([column.dense for column in columns], float)
        self.limits = np.array([[2 * c.most_tied, c.few, c.least_width] for c in columns]).T[..., None]

    def suspects(self, weights: Array, widths: Array) -> Array:
        """(columns, rows): those that `_Column.degeneracy` could name."""
        totals = weights.sum(axis=1) if self.dense is None else self.dense @ weights.T
        tied, few, least_width = self.limits
        is_narrow = widths < _NARROW * np.fmax.reduce(widths, axis=1, keepdims=True)
        return ((totals < tied) | (is_narrow & (totals < few)) | ~(widths > least_width)) & (totals > _UNUSED)


class DegeneracyCheck:
    def __init__(self, problem: Problem) -> None:
        self._columns = [
            []
            if emission.family.discrete
            else [_Column(emission, c, problem.scored) for c in emission.columns]
            for emission in problem.emissions
        ]
        self._screens = list(map(_Screen, self._columns))
        self._tied = [c for columns in self._columns for c in columns if c.most_tied > _MANY_TIES]
        self.has_ties = bool(self._tied)

    def spike(self, e_step: EStep) -> Degeneracy | None:
        """A state on many tied values. A sampler must avoid only these, as its prior bounds the other degeneracies."""
        weights = e_step.weights
        return next(filter(None, (c.spike(weights, c.totals(weights), _MANY_TIES) for c in self._tied)), None)

    def degeneracies(self, e_step: EStep) -> list[Degeneracy | None]:
        """For each run of a stack, what makes its solution degenerate, if anything does."""
        problem, runs = e_step.problem, e_step.problem.runs
        found: list[Degeneracy | None] = [None] * runs
        for emission, columns, screen in zip(problem.emissions, self._columns, self._screens, strict=True):
            if not columns:
                continue
            components = emission.family.components
            shape = (problem.spec.states, runs, components)
            with np.errstate(all="ignore"):
                weights, widths = emission.widths(e_step.tensors, e_step.weights)
            suspects = screen.suspects(weights, widths).reshape(-1, *shape).any(axis=(1, 3))
            for k, run in np.argwhere(suspects):
                rows = np.arange(len(weights)).reshape(shape)[:, run].ravel()
                if found[run] is None and (flaw := columns[k].degeneracy(weights[rows], widths[k, rows])):
                    flaw = replace(flaw, log_likelihood=float(e_step.by_run[run]))
                    found[run] = _of_state(flaw, emission, columns[k], weights[rows[flaw.state]])
        return found


def _of_state(flaw: Degeneracy, emission: Emission, column: _Column, weights: Array) -> Degeneracy:
    """From that of a row, which has these weights and may be a mixture's component."""
    if (components := emission.family.components) > 1:
        return replace(flaw, state=flaw.state // components, cause=f"had a component that {flaw.cause}")
    is_sparse = weights @ column.dense < weights @ column.steps_scored / 2 and not column.is_shared
    return replace(flaw, sparse_in=emission.family.column if is_sparse else None)
