"""Restarts of the inner problem, against false modes such as a subject whose states are swapped or have merged.

Each group of the finest grouping is optimised again from starts that undo such mistakes, with all else held, and
keeps its best mode. The restarts of all groups run side by side, as if they were more groups, and one that finds
its way back to the present mode drops out.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.threads import in_parallel
from sojourn.model.random_effects.block_arrow import Eigendecomposition, columns_of
from sojourn.model.random_effects.inner_problem import (
    EXACT,
    InnerProblem,
    JointDensity,
    conditional_mode,
    information_by_coefficient,
    newton,
)
from sojourn.model.random_effects.order import order_penalty
from sojourn.model.random_effects.sequences import of_sequences
from sojourn.model.spec.layout import Layout
from sojourn.model.spec.permutations import exchanges

_GAIN = 0.005  # in log-density; a smaller gain is the same mode, found more exactly
_NEAR = 15.0  # in log-probability; a second mode this close hints at more, and earns random starts
_DRAWS = 6  # such starts, and as many mirror images
_ROUGH = 1e-3  # a squared Newton decrement, which leaves less than `_GAIN` to gain
_HEATS = (4, 5, 8, 30)  # Newton steps; in the first, the present mode's Hessian serves
_STEPS_AT_ONCE = 150_000  # bounds the memory that the copies of the data take
_MOST_SWEEPS = 3  # one group's new mode can open another's only through the effects that they share


def best_mode(mode: JointDensity, tolerance: float = EXACT, is_vanishing: bool = False) -> JointDensity:
    """The best mode found from this one; the very same object if there is none better.

    A better mode is higher and holds more probability. `is_vanishing` says that some group's mode is about to
    vanish, so that the Laplace approximation overrates it; then a higher one will do.
    """
    problem, pattern = mode.design.problem, mode.design.pattern
    if problem.spec.states == 1 or not problem.layout.random.groupings:
        return mode
    improved: Array | None = None
    for _ in range(_MOST_SWEEPS):
        restarts = _Restarts(mode, is_vanishing)
        if not len(improved := restarts.run(improved)):
            break
        z = mode.z.copy()
        z[pattern.places[:, restarts.own]] = restarts.best[restarts.term.of_sequence]
        competing = conditional_mode(JointDensity(mode.inner, z), tolerance)
        if not (is_vanishing or competing.log_integral > mode.log_integral):
            break
        mode = competing
    return mode


def best_ordered_mode(mode: JointDensity, population: Array, tolerance: float = EXACT) -> JointDensity:
    """After `best_mode`: the best in which every group's states keep the order of this flat vector.

    The very same object if they do already. Otherwise its log-densities include the penalty.
    """
    inner, design, problem = mode.inner, mode.design, mode.design.problem
    if not problem.layout.random.groupings or not mode.is_possible:
        return mode
    information = information_by_coefficient(problem, mode.coefficients)
    groups = max(term.groups for term in design.terms)
    penalty = order_penalty(problem, population, information, inner.root.T @ design.loadings, groups)
    latent = slice(None) if inner.active is None else inner.active.any(axis=1)
    if not penalty.shortfalls(mode.coefficients[latent]).any():
        return mode
    penalised = replace(inner, design=replace(design, penalty=penalty))
    return best_mode(conditional_mode(JointDensity(penalised, mode.z), tolerance), tolerance)


def order_notes(likeliest: JointDensity, ordered: JointDensity, remedy: str) -> list[str]:
    """For a mode and its `best_ordered_mode`."""
    if not (penalty := ordered.design.penalty):
        return []
    finest = max(ordered.design.terms, key=lambda term: term.groups)
    is_exchanged = (likeliest.coefficients @ penalty.contrasts.T < 0).any(axis=1)
    note = (
        f"The data of {len(np.unique(finest.of_sequence[is_exchanged]))} of the {finest.groups} groups of "
        f"{finest.column} fit better with two states the other way round. {remedy} If the states are meant to "
        "differ in something else, such as their sd, name it in order_by."
    )
    return [note] * bool(is_exchanged.any())


class _Restarts:
    """Arrays have a row for each group. A mode's mass is its log-probability by the Laplace approximation."""

    def __init__(self, mode: JointDensity, is_vanishing: bool) -> None:
        self.mode, self.design, self.is_vanishing = mode, mode.design, is_vanishing
        inner, terms = mode.inner, mode.design.terms
        finest = int(np.argmax([term.groups for term in terms]))
        self.term, self.own = terms[finest], columns_of(terms)[finest]
        owners, places = self.term.of_sequence, mode.design.pattern.places[:, self.own]
        self.counts, self.members = np.bincount(owners), np.argsort(owners, kind="stable")
        self.firsts = np.cumsum(self.counts) - self.counts
        self.z, others = mode.z[places[self.members[self.firsts]]], mode.z.copy()
        others[places] = 0
        self.centre = inner.centre + inner.coordinates(others) @ self.design.basis
        self.root = inner.root[self.own, self.own]
        by_sequence = inner.in_z(mode.curvatures)[self.members, self.own, self.own]
        self.curvatures = np.add.reduceat(by_sequence, self.firsts)
        self.log_densities = np.bincount(owners, mode.log_likelihoods) - (self.z**2).sum(axis=1) / 2
        self.masses = self.log_densities - Eigendecomposition(self.curvatures).log_determinants / 2
        self.best, self.highest = self.z.copy(), self.log_densities.copy()
        self.is_multimodal = np.zeros(len(self.z), bool)

    def run(self, groups: Array | None) -> Array:
        """Those of the groups, by default all that are latent, that found a better mode."""
        active = self.mode.inner.active
        moving = np.ones(len(self.members), bool) if active is None else active[:, self.own].any(axis=1)
        chosen = np.unique(self.term.of_sequence[moving]) if groups is None else groups
        self._restart(chosen, list(self._starts()))
        # The same draws every time, so that a score does not depend on a seed.
        draws = 1.5 * np.random.default_rng(0).standard_normal((_DRAWS, self.term.size))
        self._restart(np.flatnonzero(self.is_multimodal), [*draws, *-draws])
        return np.flatnonzero((self.best != self.z).any(axis=1))

    def _starts(self) -> Iterator[Array]:
        """Each is (groups, effects), or broadcasts to it."""
        design, layout = self.design, self.design.problem.layout
        yield np.zeros(1)
        if self.is_vanishing:
            flattest = np.linalg.eigh(self.curvatures)[1][:, :, 0]
            yield from (self.z + flattest, self.z - flattest)
        moves = self.root.T @ design.loadings[self.own]
        of_chain = max(block.index.max() for block in layout.chain.blocks.values()) + 1
        in_emissions = np.asarray(moves[:, of_chain:].any(axis=1), float)
        if not in_emissions.any():
            return
        yield from (2 * in_emissions, -2 * in_emissions)
        # The z that come closest to the group's coefficients with its states in another order.
        weighted, examples = moves * design.information, self.members[self.firsts]
        projection = np.linalg.solve(weighted @ moves.T + np.eye(len(moves)), weighted).T
        for order in _orders(layout.spec.states):
            reordered = self.mode.coefficients[examples][:, _places_after(layout, order)]
            yield np.clip((reordered - self.centre[examples]) @ projection, -8, 8)

    def _restart(self, chosen: Array, starts: list[Array]) -> None:
        groups = np.tile(chosen, len(starts))
        z = np.concatenate([np.broadcast_to(start, self.z.shape)[chosen] for start in starts])
        steps_each = len(self.design.problem.steps) / len(self.z)
        for heat, steps in enumerate(_HEATS):
            if not len(groups):
                return
            count = min(int(len(groups) * steps_each / _STEPS_AT_ONCE) + 1, len(groups))
            batches = np.array_split(np.arange(len(groups)), count)
            jobs = [(groups[batch], z[batch], steps, heat == 0) for batch in batches]
            results = in_parallel(lambda job: self._optimise(*job), jobs)
            z, log_densities, masses = map(np.concatenate, zip(*results, strict=True))
            change = z - self.z[groups]
            by_data = (change[:, None, :] @ self.curvatures[groups] @ change[:, :, None])[:, 0, 0]
            distances = by_data + (change**2).sum(axis=1)
            is_back = (distances < self.term.size) & (log_densities < self.log_densities[groups] + _GAIN)
            self._record(groups, z, log_densities, np.where(is_back, -np.inf, masses))
            going = ~is_back & np.isinf(masses) & np.isfinite(log_densities)
            groups, z = groups[going], z[going]

    def _record(self, groups: Array, z: Array, log_densities: Array, masses: Array) -> None:
        self.is_multimodal[groups[masses > self.masses[groups] - _NEAR]] = True
        is_better = np.isfinite(masses) & (self.is_vanishing | (masses > self.masses[groups]))
        for row in np.flatnonzero(is_better & (log_densities > self.highest[groups] + _GAIN)):
            if log_densities[row] > self.highest[groups[row]]:
                self.best[groups[row]], self.highest[groups[row]] = z[row], log_densities[row]

    def _optimise(self, groups: Array, z: Array, steps: int, cheaply: bool) -> tuple[Array, Array, Array]:
        """Where each restart gets to, its log-density, and its mass if that is a mode, or else -inf."""
        counts, whole, active = self.counts[groups], self.design, self.mode.inner.active
        owners = np.repeat(np.arange(len(groups)), counts)
        offsets = self.firsts[groups] - np.cumsum(counts) + counts
        sequences = self.members[offsets[owners] + np.arange(len(owners))]
        problem, terms = of_sequences(whole.problem, sequences), [replace(self.term, of_sequence=owners)]
        design = replace(whole, problem=problem, terms=terms, loadings=whole.loadings[self.own])
        active = None if active is None else active[sequences, self.own]
        inner, hessian = InnerProblem(design, self.centre[sequences], self.root, active), None
        if cheaply:
            into = np.linalg.pinv(design.in_basis) @ whole.in_basis[self.own]
            hessian = inner.hessian(into @ self.mode.curvatures[sequences] @ into.T)
        point, sizes = newton(JointDensity(inner, z.ravel()), _ROUGH, hessian, steps, refresh=not cheaply)
        masses = np.full(len(groups), -np.inf)
        if not cheaply and (settled := sizes <= _ROUGH).any():
            curvatures = np.add.reduceat(inner.in_z(point.curvatures), np.cumsum(counts) - counts)
            log_determinants = Eigendecomposition(curvatures[settled]).log_determinants
            masses[settled] = point.log_densities[settled] - log_determinants / 2
        return point.z.reshape(z.shape), point.log_densities, masses


def _orders(states: int) -> list[Array]:
    """Every exchange of two states, or among many of two neighbours, and the two rotations."""
    pairs = itertools.combinations(range(states), 2) if states <= 5 else itertools.pairwise(range(states))
    rotations = [np.roll(np.arange(states), k) for k in (1, -1) if states > 2]
    return [exchanges(states)[pair] for pair in pairs] + rotations


def _places_after(layout: Layout, order: Array) -> Array:
    """Where each coefficient comes from when the states are reordered."""
    places = np.arange(layout.size)
    for key, block in layout.blocks.items():
        if key != "initial" and key not in layout.random.variance_components:
            theirs = block.take_states(block.index, order)
            places[block.index[block.free & (theirs >= 0)]] = theirs[block.free & (theirs >= 0)]
    return places
