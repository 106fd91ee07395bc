"""Simulated paths that go on from the data."""

from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.families.categorical import draw_positions
from sojourn.inference.feedback import Feedback
from sojourn.inference.lanes import Covariates, Lanes
from sojourn.inference.simulation import fill
from sojourn.model.layout import Tensors
from sojourn.model.passes import Pass
from sojourn.model.problem import Problem

_LONGEST_RUN_IN = 2000  # missing steps before the forecast that are simulated; earlier values are held


def _last_where(flags: Array, starts: Array, stops: Array) -> Array:
    """In each stretch, the last step with a flag; or the step before the stretch."""
    places = np.append(-1, np.flatnonzero(flags))
    return np.maximum(places[places.searchsorted(stops) - 1], starts - 1)


class Continuation:
    """Paths start at each sequence's origin, its last observation, and run through what is missing after it.

    A response that others read, and that went missing before the origin, is drawn from there on.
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
        # A sequence's tail runs from its beginning to its origin.
        lengths = self.origins - self.begins + 1
        self._tail_bounds = np.append(0, lengths.cumsum())
        self._tail_steps = np.arange(lengths.sum()) + (self.begins - self._tail_bounds[:-1]).repeat(lengths)
        self._tail_moves = np.delete(
            self._tail_steps, self._tail_bounds[:-1]
        )  # the steps that they lead into
        self._filtered: list[Array] = []  # for each model
        self._moves: list[Array] = []

    def remember(self, filtered: Pass) -> None:
        """Keep what is needed of one more model's forward pass."""
        self._filtered.append(filtered.probabilities[:, self._tail_steps])
        self._moves.append(filtered.dynamics.matrices[self.problem.chain.moves_into(self._tail_moves)])

    @cached_property
    def _covariates(self) -> Covariates:
        return Covariates.of(self.feedback, self.problem.scope)

    def run(self, sequence: int, tensors: Tensors, draws: int, rng: np.random.Generator) -> Lanes:
        """`tensors` have a leading axis of models."""
        offset, start = self.begins[sequence] - self.feedback.reach, self.problem.steps.starts[sequence]
        grid = np.arange(offset, self.problem.ends[sequence])
        grid = self._with_gaps_restored(grid, self.origins[sequence])
        path = np.zeros((len(grid), draws), np.int64)
        lanes = Lanes(self.feedback, self._covariates, tensors, np.maximum(grid, start)[:, None], path)
        first_move = self.origins[sequence] + 1 - offset
        path[self.feedback.reach : first_move] = self._tail_states(sequence, lanes.owners, rng)
        firsts = {name: first[sequence] - offset for name, first in self.firsts.items()}
        for name, first in firsts.items():
            lanes.y[name] = np.full(path.shape, np.nan)
            lanes.y[name][:first] = self._past(name, start, grid[:first])[:, None]
        fill(lanes, first_move, firsts, rng)
        for name, family in self.feedback.family_of.items():
            if silence := self.feedback.silences.get(family.column):
                lanes.y[name][~silence.shows[lanes.states(slice(None))]] = np.nan
        return lanes

    def _with_gaps_restored(self, grid: Array, origin: int) -> Array:
        """Repeat the cycles that were left out of a long gap, as far as a path could remember them."""
        steps = self.problem.steps
        cycle = steps.cycle or 1
        for step, cycles in steps.omitted[::-1]:
            if origin < step <= grid[-1]:
                repeats = min(cycles, _LONGEST_RUN_IN // cycle + 1)
                grid = np.insert(grid, step - grid[0], np.tile(np.arange(step - cycle, step), repeats))
        return grid

    def _tail_states(self, sequence: int, owners: Array, rng: np.random.Generator) -> Array:
        """Histories up to the origin, given the data, by sampling backwards."""
        start, stop = self._tail_bounds[sequence : sequence + 2]
        filtered = np.stack([own[:, start:stop] for own in self._filtered])
        moves = np.stack([own[start - sequence : stop - sequence - 1] for own in self._moves])
        path = [draw_positions(rng, filtered[owners, :, -1].T)]
        for step in reversed(range(moves.shape[1])):
            path.append(draw_positions(rng, (filtered[owners, :, step] * moves[owners, step, :, path[-1]]).T))
        return np.array(path[::-1])

    def _past(self, name: str, start: int, steps: Array) -> Array:
        """Observed values, with a hole filled by the nearest of them; NaN if the sequence has none."""
        series = self.series[name]
        seen = start + np.flatnonzero(~np.isnan(series[start : steps.max(initial=start - 1) + 1]))
        if not len(seen):
            return np.full(len(steps), np.nan)
        return series[seen[np.rint(np.interp(steps, seen, np.arange(len(seen)))).astype(int)]]
