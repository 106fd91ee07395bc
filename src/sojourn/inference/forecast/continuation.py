"""Simulated paths that go on from the data."""

from functools import cached_property

import numpy as np

from sojourn.arrays import Array, in_logs
from sojourn.errors import SojournError
from sojourn.inference.feedback import Feedback
from sojourn.inference.simulate.lanes import SimulatedPaths, SimulationInputs
from sojourn.inference.simulate.particles import LONGEST_GAP, PARTICLES, Particles, linear_responses
from sojourn.inference.simulate.simulation import fill, lacks_covariate
from sojourn.inference.states.long_gaps import repeat_cycles
from sojourn.model.likelihood.problem import Problem
from sojourn.model.recursions.forward_backward import Pass
from sojourn.model.recursions.operator import TransitionOperator
from sojourn.model.spec.layout import Tensors

_LONGEST_RUN_IN = 2000  # missing steps before the forecast that are simulated; earlier values are held
_FILTER_CELLS = 20_000_000  # steps times lags times particles, about a second; fewer particles keep within it
_FEWEST_PARTICLES = 100  # for each of a posterior's models, as a filter's bias falls with their number


def _last_where(flags: Array, starts: Array, stops: Array) -> Array:
    """In each stretch, the last step with a flag; or the step before the stretch."""
    places = np.append(-1, np.flatnonzero(flags))
    return np.maximum(places[places.searchsorted(stops) - 1], starts - 1)


class Continuation:
    """Paths start at each sequence's origin, its last observation, and run through what is missing after it.

    A response that others read, and that went missing before the origin, is drawn from there on. Where the
    paths read a hole that later values speak of, they start from a particle filter instead.
    """

    def __init__(self, feedback: Feedback, problem: Problem, ahead: Array) -> None:
        self.feedback, self.problem = feedback, problem
        starts, stops = problem.steps.starts, ahead[:, 0]
        seen = problem.observed | (False if problem.known is None else problem.known >= 0)
        self.last_seen = np.maximum(_last_where(seen, starts, stops), starts)
        self.origins = np.maximum(self.last_seen, stops - _LONGEST_RUN_IN)
        self.series = {column.family.column: column.series for column in problem.columns}
        self.firsts = dict.fromkeys(self.series, self.origins + 1)
        for source in feedback.sources:
            names = [margin.column for margin in feedback.family_of[source].margins]
            present = ~np.all([np.isnan(self.series[name]) for name in names], axis=0)
            first = _last_where(present, starts, stops) + 1
            self.firsts |= dict.fromkeys(names, np.maximum(first, stops - _LONGEST_RUN_IN))
        self.begins = np.min([self.origins, *self.firsts.values()], axis=0)
        self._check_length(stops)
        self._first_holes = self._find_holes() if feedback.reach else {}  # by sequence
        for sequence, hole in self._first_holes.items():
            self.begins[sequence] = hole - 1
        # A sequence's tail runs from its beginning to its origin.
        lengths = self.origins - self.begins + 1
        self._tail_bounds = np.append(0, lengths.cumsum())
        self._tail_steps = np.arange(lengths.sum()) + (self.begins - self._tail_bounds[:-1]).repeat(lengths)
        # For each model, its log filtered probabilities and moves.
        self._tails: list[tuple[Array, TransitionOperator]] = []

    @cached_property
    def _first_values(self) -> dict[str, Array]:
        """By source, each sequence's first step with a value; or a step past its end."""
        seen = {name: np.flatnonzero(~np.isnan(self.series[name])) for name in self.feedback.sources}
        starts, last = self.problem.steps.starts, self.problem.ends[-1]
        return {name: np.append(steps, last)[steps.searchsorted(starts)] for name, steps in seen.items()}

    def _check_length(self, stops: Array) -> None:
        """The model says nothing of the values before a sequence's first."""
        for name, lag in sorted(
            set().union(*self.feedback.lags_of.values()), key=lambda read: (-read[1], read[0])
        ):
            if 0 < (longest := (stops - self._first_values[name]).max()) < lag:
                raise SojournError(
                    f"The forecast reads {name!r} {lag} steps back, but the data hold only {longest} from its first "
                    f"value on. Give at least {lag} steps of data."
                )

    def _find_holes(self) -> dict[int, int]:
        """For each sequence whose paths read a hole, the first hole since its lags were last complete."""
        feedback, drivers, found = self.feedback, self.feedback.drivers, {}
        missing = {name: np.flatnonzero(np.isnan(self.series[name])) for name in feedback.sources}
        drawn_from, reads_hole = np.min([*self.firsts.values()], axis=0), np.zeros(len(self.origins), bool)
        for name, lag in {read for text in feedback.reads for read in self.problem.spec.factors[text].reads}:
            if name in missing:
                stops = self.origins + 1 if name in drivers else self.firsts[name]
                span = (
                    np.maximum(drawn_from - lag, self._first_values[name]),
                    np.minimum(stops, self.problem.ends - lag),
                )
                reads_hole |= np.less(*missing[name].searchsorted(span))
        for sequence in np.flatnonzero(reads_hole & (self.origins == self.last_seen)).tolist():
            stop = self.origins[sequence] + 1
            spans = {name: (first[sequence], stop) for name, first in self._first_values.items()}
            holes = np.unique(
                np.concatenate([own[slice(*own.searchsorted(spans[name]))] for name, own in missing.items()])
            )
            first = holes[np.diff(holes, prepend=-np.inf) > feedback.reach][-1]
            found[sequence] = max(first, stop - LONGEST_GAP - feedback.reach)
        return found

    def remember(self, filtered: Pass) -> None:
        """Keep what is needed of one more model's forward pass."""
        steps = self._tail_steps
        self._tails.append((in_logs(filtered.probabilities[:, steps]), filtered.operator.at_steps(steps)))

    @cached_property
    def _covariates(self) -> SimulationInputs:
        return SimulationInputs.of(self.feedback, self.problem.scope)

    def run(self, sequence: int, tensors: Tensors, draws: int, rng: np.random.Generator) -> SimulatedPaths:
        """`tensors` have a leading axis of models."""
        reach, origin = self.feedback.reach, self.origins[sequence]
        start = self.problem.steps.starts[sequence]
        has_holes = sequence in self._first_holes
        offset = (origin if has_holes else self.begins[sequence]) - reach
        grid = self._with_gaps_restored(np.arange(offset, self.problem.ends[sequence]), origin)
        path = np.zeros((len(grid), draws), np.int64)
        lanes = SimulatedPaths(
            self.feedback, self._covariates, tensors, np.maximum(grid, start)[:, None], path
        )
        lanes.y = {name: np.full(path.shape, np.nan) for name in self.firsts}
        first_move = origin + 1 - offset
        firsts = {
            name: first_move if has_holes else first[sequence] - offset for name, first in self.firsts.items()
        }
        if has_holes:
            path[reach], lags = self._through_holes(sequence, tensors, draws, rng)
            for name, y in lags.items():
                lanes.y[name][1:first_move] = y
        else:
            path[reach:first_move] = self._tail_states(sequence, draws, rng)
            for name, first in firsts.items():
                lanes.y[name][:first] = self._past(name, start, grid[:first])[:, None]
        fill(lanes, first_move, firsts, rng)
        for name, family in self.feedback.family_of.items():
            if silence := self.feedback.silences.get(family.column):
                lanes.y[name][~silence.shows[lanes.states(slice(None))]] = np.nan
        return lanes

    @cached_property
    def _unscored(self) -> dict[str, Array]:
        """By emission, the steps that lack a covariate, or whose lags reach back before a first value."""
        scope, unscored = self.problem.scope, {}
        for family in self.problem.spec.emissions:
            unscored[family.column] = lacks_covariate(self.feedback, family, scope)
            for name, lag in self.feedback.lags_of[family.column]:
                unscored[family.column] |= (
                    np.arange(scope.ends[-1]) - lag < self._first_values[name][scope.owners]
                )
        return unscored

    def _through_holes(
        self, sequence: int, tensors: Tensors, draws: int, rng: np.random.Generator
    ) -> tuple[Array, dict[str, Array]]:
        """Draws of the expanded state and the lags at the origin, given the values round the holes."""
        feedback, known = self.feedback, self.problem.known
        reach, models = feedback.reach, len(self._tails)
        start, begin = self.problem.steps.starts[sequence], self.begins[sequence]
        grid = self._with_gaps_restored(np.arange(begin + 1 - reach, self.origins[sequence] + 1), begin)
        grid = np.maximum(grid[-LONGEST_GAP - 2 * reach :], start)
        lags = {name: self._past(name, start, grid[:reach], self.origins[sequence]) for name in self.series}
        place = self._tail_bounds[sequence] + grid[reach - 1] - begin
        count = min(draws, _FILTER_CELLS // ((len(grid) - reach) * (reach + 1)))
        if feedback.sources <= linear_responses(feedback):  # then particles are only paths of states
            count = 0
        count = max(max(count, PARTICLES) // models, _FEWEST_PARTICLES)
        with np.errstate(all="ignore"):
            log_weights = np.array([log_filtered[:, place] for log_filtered, _ in self._tails])
            particles = Particles(feedback, tensors, lags, log_weights, rng, count)
            for window in np.lib.stride_tricks.sliding_window_view(grid, reach + 1):
                step = window[-1]
                row = {name: series[step] for name, series in self.series.items()}
                unscored = {key for key, flags in self._unscored.items() if flags[step]}
                state = None if known is None or known[step] < 0 else known[step]
                particles.step(self._covariates, window, row, unscored, state)
            return particles.sample(draws // models)

    def _with_gaps_restored(self, grid: Array, origin: int) -> Array:
        """With the cycles that were left out of long gaps after `origin`, as far as a path could remember them."""
        after, cycles = self.problem.steps.omitted.T
        cycle, inside = self.problem.steps.cycle or 1, (origin < after) & (after <= grid[-1])
        return repeat_cycles(
            grid, cycle, after[inside], np.minimum(cycles[inside], _LONGEST_RUN_IN // cycle + 1)
        )

    def _tail_states(self, sequence: int, draws: int, rng: np.random.Generator) -> Array:
        """Expanded states up to the origin, (steps, draws), given the data."""
        steps = np.arange(*self._tail_bounds[sequence : sequence + 2])
        ends, paths = np.array([len(steps)]), []
        for log_filtered, operator in self._tails:
            uniforms = rng.random((draws // len(self._tails), len(steps)))
            paths.append(
                operator.at_steps(steps).sample_backward(log_filtered.take(steps, axis=1), ends, uniforms)
            )
        return np.concatenate(paths).T

    def _past(self, name: str, start: int, steps: Array, last: int | None = None) -> Array:
        """Observed values, or else the nearest of them up to the `last` step; NaN if the sequence has none."""
        series, last = self.series[name], steps.max(initial=start - 1) if last is None else last
        seen = start + np.flatnonzero(~np.isnan(series[start : last + 1]))
        if not len(seen):
            return np.full(len(steps), np.nan)
        return series[seen[np.rint(np.interp(steps, seen, np.arange(len(seen)))).astype(int)]]
