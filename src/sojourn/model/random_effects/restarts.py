"""Guarding against false modes, such as a subject whose states are swapped, or two of whose states have merged.

Each group of the finest grouping climbs again from starts that undo such mistakes, with all else held, and keeps
its best mode. The rivals of all groups climb side by side, as if they were more groups, and one that finds its
way back to the present mode drops out.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.threads import in_parallel
from sojourn.model.random_effects.block_arrow import Part, Spectrum
from sojourn.model.random_effects.modes import (
    EXACT,
    Point,
    Setting,
    Space,
    climb,
    climb_for,
    information_by_coefficient,
)
from sojourn.model.random_effects.order import order_penalty
from sojourn.model.random_effects.sequences import of_sequences
from sojourn.model.spec.layout import Layout
from sojourn.model.spec.permutations import exchanges

_GAIN = 0.005  # in log-probability, for a mode to count as a better one
_NEAR = 15.0  # in log-density: a group with a second mode this high gets random starts too
_DRAWS = 6  # and as many mirror images
_ROUGH = 1e-3
_HEATS = (4, 5, 8, 30)  # steps; in the first, the present mode's curvature serves
_STEPS_AT_ONCE = 150_000
_MOST_SWEEPS = 3


def best_mode(point: Point, tolerance: float = EXACT, at_brink: bool = False) -> Point:
    """The best mode found from this one; the very same object if there is none better.

    A better mode is higher and holds more probability. `at_brink` says that some group's mode is about to vanish,
    so that Laplace's approximation overrates it; then a higher one will do.
    """
    pattern = point.setting.space.pattern
    if point.setting.space.problem.spec.states == 1 or pattern.parts[0].column is None:
        return point
    improved: Array | None = None
    for _ in range(_MOST_SWEEPS):
        contest = _Contest(point, at_brink)
        if not len(improved := contest.run(improved)):
            break
        z = point.z.copy()
        z[pattern.places[:, contest.own]] = contest.best[contest.part.of_sequence]
        rival = climb(Point(point.setting, z), tolerance)
        if not (at_brink or rival.log_integral > point.log_integral):
            break
        point = rival
    return point


def best_ordered_mode(point: Point, population: Array, tolerance: float = EXACT) -> Point:
    """After `best_mode`: the best in which every group's states keep the order of this flat vector.

    The very same object if they do already. Otherwise its heights include the penalty, so they are no likelihood.
    """
    setting, space = point.setting, point.setting.space
    problem, parts = space.problem, space.pattern.parts
    if parts[0].column is None or not np.isfinite(point.heights).all():
        return point
    information = information_by_coefficient(problem, point.coefficients)
    groups = max(part.groups for part in parts)
    penalty = order_penalty(problem, population, information, setting.root.T @ space.loadings, groups)
    latent = slice(None) if setting.active is None else setting.active.any(axis=1)
    if not penalty.shortfalls(point.coefficients[latent]).any():
        return point
    penalised = Space(problem, parts, space.loadings, space.information * len(problem.ends), penalty)
    return best_mode(climb(Point(replace(setting, space=penalised), point.z), tolerance), tolerance)


def order_notes(likeliest: Point, ordered: Point, remedy: str) -> list[str]:
    """For a mode and its `best_ordered_mode`."""
    space = ordered.setting.space
    if not (penalty := space.derivatives.penalty):
        return []
    finest = max(space.pattern.parts, key=lambda part: part.groups)
    is_exchanged = (likeliest.coefficients @ penalty.contrasts.T < 0).any(axis=1)
    note = (
        f"The data of {len(np.unique(finest.of_sequence[is_exchanged]))} of the {finest.groups} groups of "
        f"{finest.column} fit better with two states the other way round. {remedy} If the states are meant to "
        "differ in something else, such as their sd, name it in order_by."
    )
    return [note] * bool(is_exchanged.any())


class _Contest:
    """Arrays have a row for each group. A mode's mass is its log-probability by Laplace's approximation."""

    def __init__(self, point: Point, at_brink: bool) -> None:
        self.at_brink = at_brink
        self.point, setting = point, point.setting
        self.space, pattern = setting.space, setting.space.pattern
        finest = int(np.argmax([part.groups for part in pattern.parts]))
        self.part, self.own = pattern.parts[finest], pattern.columns[finest]
        owners, places = self.part.of_sequence, pattern.places[:, self.own]
        self.counts, self.members = np.bincount(owners), np.argsort(owners, kind="stable")
        self.firsts = np.cumsum(self.counts) - self.counts
        self.z, others = point.z[places[self.members[self.firsts]]], point.z.copy()
        others[places] = 0
        self.centre = setting.centre + setting.coordinates(others) @ self.space.basis
        self.root = setting.root[self.own, self.own]
        by_sequence = setting.in_z(point.curvatures)[self.members, self.own, self.own]
        self.curvatures = np.add.reduceat(by_sequence, self.firsts)
        self.start_heights = np.bincount(owners, point.log_likelihoods) - (self.z**2).sum(axis=1) / 2
        self.masses = self.start_heights - Spectrum(self.curvatures).log_determinants / 2
        self.best, self.heights = self.z.copy(), self.start_heights.copy()
        self.is_rugged = np.zeros(len(self.z), bool)

    def run(self, groups: Array | None) -> Array:
        """Those of the groups, by default all that are latent, that found a better mode."""
        active = self.point.setting.active
        moving = np.ones(len(self.members), bool) if active is None else active[:, self.own].any(axis=1)
        chosen = np.unique(self.part.of_sequence[moving]) if groups is None else groups
        self._challenge(chosen, list(self._starts()))
        # The same draws every time, so that a score does not depend on a seed.
        draws = 1.5 * np.random.default_rng(0).standard_normal((_DRAWS, self.part.size))
        self._challenge(np.flatnonzero(self.is_rugged), [*draws, *-draws])
        return np.flatnonzero((self.best != self.z).any(axis=1))

    def _starts(self) -> Iterator[Array]:
        """Each is (groups, effects), or broadcasts to it."""
        space, layout = self.space, self.space.problem.layout
        yield np.zeros(1)
        if self.at_brink:
            flattest = np.linalg.eigh(self.curvatures)[1][:, :, 0]
            yield from (self.z + flattest, self.z - flattest)
        moves = self.root.T @ space.loadings[self.own]
        in_emissions = np.asarray(moves[:, layout.blocks["transitions"].index.max() + 1 :].any(axis=1), float)
        if not in_emissions.any():
            return
        yield from (2 * in_emissions, -2 * in_emissions)
        # The z that come closest to the group's coefficients with its states in another order.
        weighted, examples = moves * space.information, self.members[self.firsts]
        projection = np.linalg.solve(weighted @ moves.T + np.eye(len(moves)), weighted).T
        for order in _orders(layout.spec.states):
            reordered = self.point.coefficients[examples][:, _places_after(layout, order)]
            yield np.clip((reordered - self.centre[examples]) @ projection, -8, 8)

    def _challenge(self, chosen: Array, starts: list[Array]) -> None:
        groups = np.tile(chosen, len(starts))
        z = np.concatenate([np.broadcast_to(start, self.z.shape)[chosen] for start in starts])
        steps_each = len(self.space.problem.steps) / len(self.z)
        for heat, steps in enumerate(_HEATS):
            if not len(groups):
                return
            count = min(int(len(groups) * steps_each / _STEPS_AT_ONCE) + 1, len(groups))
            batches = np.array_split(np.arange(len(groups)), count)
            jobs = [(groups[batch], z[batch], steps, heat == 0) for batch in batches]
            results = in_parallel(lambda job: self._climb(*job), jobs)
            z, heights, masses = map(np.concatenate, zip(*results, strict=True))
            change = z - self.z[groups]
            by_data = (change[:, None, :] @ self.curvatures[groups] @ change[:, :, None])[:, 0, 0]
            distances = by_data + (change**2).sum(axis=1)
            is_back = (distances < self.part.size) & (heights < self.start_heights[groups] + _GAIN)
            self._enter(groups[~is_back], z[~is_back], heights[~is_back], masses[~is_back])
            going = ~is_back & np.isinf(masses) & np.isfinite(heights)
            groups, z = groups[going], z[going]

    def _enter(self, groups: Array, z: Array, heights: Array, masses: Array) -> None:
        self.is_rugged[groups[masses > self.masses[groups] - _NEAR]] = True
        for rival in np.flatnonzero(np.isfinite(masses) & (heights > self.heights[groups] + _GAIN)):
            group = groups[rival]
            if heights[rival] > self.heights[group] and (self.at_brink or masses[rival] > self.masses[group]):
                self.best[group], self.heights[group] = z[rival], heights[rival]

    def _climb(self, groups: Array, z: Array, steps: int, cheaply: bool) -> tuple[Array, Array, Array]:
        """Where each rival gets to, its height, and its mass if that is a mode, or else -inf."""
        counts, whole, active = self.counts[groups], self.space, self.point.setting.active
        rivals = np.repeat(np.arange(len(groups)), counts)
        offsets = self.firsts[groups] - np.cumsum(counts) + counts
        sequences = self.members[offsets[rivals] + np.arange(len(rivals))]
        part = Part(self.part.column, self.part.size, rivals)
        problem = of_sequences(whole.problem, sequences)
        space = Space(
            problem,
            [part],
            whole.loadings[self.own],
            whole.information * len(rivals),
            whole.derivatives.penalty,
        )
        active = None if active is None else active[sequences, self.own]
        setting = Setting(space, self.centre[sequences], self.root, active)
        point, arrow = Point(setting, z.ravel()), None
        if cheaply:
            reach = whole.in_basis[self.own]
            into = np.linalg.pinv(space.in_basis) @ reach
            arrow = setting.arrow(into @ self.point.curvatures[sequences] @ into.T)
        point, sizes = climb_for(point, _ROUGH, arrow, steps, refresh=not cheaply)
        masses = np.full(len(groups), -np.inf)
        if not cheaply and (settled := sizes <= _ROUGH).any():
            curvatures = np.add.reduceat(setting.in_z(point.curvatures), np.cumsum(counts) - counts)
            masses[settled] = (point.heights - Spectrum(curvatures).log_determinants / 2)[settled]
        return point.z.reshape(z.shape), point.heights, masses


def _orders(states: int) -> list[Array]:
    """Every exchange of two states, or among many of two neighbours, and the two rotations."""
    pairs = itertools.combinations(range(states), 2) if states <= 5 else itertools.pairwise(range(states))
    rotations = [np.roll(np.arange(states), k) for k in (1, -1) if states > 2]
    return [exchanges(states)[pair] for pair in pairs] + rotations


def _places_after(layout: Layout, order: Array) -> Array:
    """Where each coefficient comes from when the states are reordered."""
    places = np.arange(layout.size)
    for key, block in layout.blocks.items():
        if key != "initial" and key not in layout.random.spreads:
            theirs = block.take_states(block.index, order)
            places[block.index[block.free & (theirs >= 0)]] = theirs[block.free & (theirs >= 0)]
    return places
