"""Starting values from the data alone: guess each step's state, by k-means or quantiles, and take one M-step."""

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.initialisation.features import WINDOWS, features_of, holds_labels
from sojourn.families.numerics.guessing import cluster
from sojourn.model.chains.stationary import reachable
from sojourn.model.emissions.emission import Emission
from sojourn.model.likelihood.problem import Problem
from sojourn.model.likelihood.stack import parted
from sojourn.model.spec.layout import Tensors
from sojourn.model.spec.permutations import best_match

_STICKINESS = 0.48  # added to staying, as a guess flickers more than states mostly do
# The chance that a random start uses each kind of feature. With terms, states may differ in their residuals alone.
_CHANCES, _CHANCES_WITH_SIGN = {"level": 0.8, "size": 0.25}, {"level": 0.5, "size": 0.6, "sign": 0.35}


class Guess(NamedTuple):
    """Each state's probability at each step, (states, steps)."""

    weights: Array
    stickiness: float = _STICKINESS


Starter = Callable[[np.random.Generator], Guess | Tensors]


class Starts:
    """Guesses come from clustering the steps on a few of their features."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.states, self.steps = problem, problem.spec.states, len(problem.steps)
        self._components = max(family.components for family in problem.spec.emissions)

    @cached_property
    def is_determined(self) -> bool:
        """Whether nothing is hidden, so that all guesses would be the same."""
        known = self.problem.known
        return known is not None and self._components == 1 and bool((known >= 0).all())

    @cached_property
    def _features(self) -> list[tuple[dict[str, Array], Emission]]:
        return [(features_of(emission), emission) for emission in self.problem.emissions]

    @property
    def can_narrow(self) -> bool:
        """With terms, a state is narrow in its residuals and not in its values."""
        return any(not e.family.discrete and "sign" not in kinds for kinds, e in self._features)

    def draw(self, number: int, rng: np.random.Generator) -> Guess:
        """Start `number`; the first is the plainest, and the rest are varied at random."""
        if self.is_determined:
            return Guess(np.zeros((self.states, self.steps)), 0.0)
        stickiness = 0.0 if number % 5 == 4 else _STICKINESS
        if self._left_to_right is not None and number % 4 == 0:
            # The flat start of speech recognition: each sequence is cut into a part for each state.
            parts = (self._share_of_sequence() * self.states).astype(int)
            return Guess(self._indicators(self._left_to_right[parts]))
        if number % (2 if any(map(holds_labels, self.problem.emissions)) else 6) == 1:
            return Guess(self._suit_constraints(self._soft_guess(rng), number, rng), stickiness)
        if number % 3 == 2 and self._components > 1:
            return Guess(self._suit_constraints(self._by_neighbours(rng), number, rng))
        if number == 0:
            points = np.concatenate([kinds["level"][2 * holds_labels(e)] for kinds, e in self._features])
        elif self.problem.spec.transitions.forbid and number % 4 == 2:
            points = self._share_of_sequence()[None]
        else:
            points = self._random_features(rng)
        if len(points) == 1 and (number == 0 or rng.random() < 0.6):
            shares = np.ones(self.states) if number == 0 else rng.gamma(1.5, size=self.states)
            labels = _cut(points[0], shares, rng)
        else:
            labels = cluster(points, _sample(points, rng), self.states, rng)
        return Guess(self._suit_constraints(self._indicators(labels), number, rng), stickiness)

    def _indicators(self, labels: Array) -> Array:
        """(states, steps), with a trace of every step in every state."""
        return (labels == np.arange(self.states)[:, None]) + 1e-3 / self.states

    def _share_of_sequence(self) -> Array:
        """How far each step is through its sequence, which orders the states of a chain that cannot go back."""
        steps = self.problem.steps
        return steps.places / steps.lengths[steps.owners]

    @cached_property
    def _left_to_right(self) -> Array | None:
        """The states in their order, if they come in one with no way back."""
        onward = reachable(self.problem.layout.chain.possible).sum(axis=1)
        is_chain = self.states > 1 and sorted(onward) == list(range(1, self.states + 1))
        return np.argsort(-onward) if is_chain else None

    def _levels(self) -> Array:
        return np.concatenate([kinds["level"][0] for kinds, _ in self._features])

    def _soft_guess(self, rng: np.random.Generator) -> Array:
        """Each state leans towards random values of every response, and EM finds what goes together."""
        levels = self._levels()
        leanings = rng.standard_normal((self.states, len(levels))) / np.sqrt(len(self._features))
        logits = (rng.uniform(1, 3) * leanings).astype(np.float32) @ levels
        weights = np.exp(np.clip(logits, -10, 10), dtype=float)
        weights /= weights.sum(axis=1, keepdims=True)
        return weights / weights.sum(axis=0)

    def _by_neighbours(self, rng: np.random.Generator) -> Array:
        """For mixtures: small clusters of values form a state if the same clusters come before and after them."""
        points, count = self._levels(), 2 * self._components * self.states
        labels = cluster(points, _sample(points, rng), count, rng)
        counts = np.bincount(labels[:-1] * count + labels[1:], minlength=count**2).reshape(count, count)
        profiles = np.sqrt((counts + counts.T) / np.maximum((counts + counts.T).sum(axis=0), 1))
        groups = cluster(profiles, profiles[:, _sample(labels[None] + 1, rng)[0] - 1], self.states, rng)
        return self._indicators(groups[labels])

    def _random_features(self, rng: np.random.Generator) -> Array:
        chosen: list[Array] = []
        while not chosen:
            columns = rng.permutation(len(self._features))[: rng.integers(len(self._features)) + 1]
            for kinds, emission in (self._features[column] for column in columns):
                chances = _CHANCES_WITH_SIGN if "sign" in kinds else _CHANCES
                # A lone column of labels says nothing of a state until it is averaged.
                narrowest = int(holds_labels(emission) and len(self._features) == 1)
                for kind, bank in kinds.items():
                    if rng.random() < chances[kind]:
                        window = rng.integers(narrowest, len(WINDOWS))
                        emphasis = rng.uniform(0.3, 1, bank.shape[1]) * (rng.random(bank.shape[1]) < 0.6)
                        emphasis[rng.integers(len(emphasis))] += 0.3
                        used = emphasis > 0
                        chosen.append(bank[window, used] * emphasis[used, None].astype(np.float32))
        return np.concatenate(chosen)

    def split(self, weights: Array, state: int, rng: np.random.Generator) -> Array:
        """The weights with one more row, which takes over part of a state."""
        points = self._random_features(rng)
        feature = (rng.standard_normal(len(points)).astype(np.float32)[:, None] * points).sum(axis=0)
        sample = np.sort(feature[_members(weights[state], rng)])
        threshold = min(sample[rng.integers(20, 180)], sample[sample < sample[-1]].max(initial=-np.inf))
        leaving = weights[state] * np.where(feature > threshold, 0.98, 0.02)
        weights = np.concatenate([weights, leaving[None]])
        weights[state] -= leaving
        return weights

    def rearrange(self, weights: Array, rng: np.random.Generator) -> Guess:
        """A start near a solution: two states merge and one splits, or one hands part of itself to another.

        Under constraints, states may instead change their roles.
        """
        if self._is_constrained and rng.random() < 0.5:
            return Guess(weights[rng.permutation(self.states)])
        counts = _move_counts(weights) / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
        gone = int(rng.integers(self.states))
        partner, merged = _merge_partner(counts, gone, rng), weights + 1e-6
        if rng.random() < 0.35:
            merged = self.split(merged, gone, rng)
            merged[partner] += merged[-1]
            return Guess(merged[:-1])
        merged[partner] += merged[gone]
        return self._split_into(merged, rng.choice(np.delete(np.arange(self.states), gone)), gone, rng)

    def repair(self, weights: Array, rng: np.random.Generator) -> Guess:
        """As `rearrange`, but aimed, as among many states a random choice is seldom the right one.

        A state that hardly lasts is merged away, and one within which the values are still correlated is split.
        """
        counts = _move_counts(weights) / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
        gone = _one_of_the_first(np.argsort(counts.diagonal()), rng)
        ranking = np.argsort(-_dependence(weights, self._levels()))
        merged = weights + 1e-6
        merged[_merge_partner(counts, gone, rng)] += merged[gone]
        return self._split_into(merged, _one_of_the_first(ranking[ranking != gone], rng), gone, rng)

    def narrow(self, weights: Array, state: int, half: int, rng: np.random.Generator) -> Guess:
        """A start in which a state keeps only its values round a point in their lower (0) or upper (1) `half`.

        Another state takes the rest. A split at a threshold seldom isolates a narrow state inside a broad one.
        """
        levels, members = self._levels(), _members(weights[state], rng)
        level = levels[rng.integers(len(levels))]
        distances = np.abs(level - np.quantile(level[members], (half + rng.random()) / 2))
        is_kept = distances <= np.quantile(distances[members], rng.uniform(0.1, 0.6))
        weights = weights + 1e-6
        leaving = weights[state] * np.where(is_kept, 0.02, 0.98)
        weights[state] -= leaving
        weights[_merge_partner(_move_counts(weights), state, rng)] += leaving
        return Guess(weights)

    def alternate(self, weights: Array, state: int, rng: np.random.Generator) -> Guess:
        """A start in which a state becomes a pair that take turns, and another is merged away to make room.

        Every other guess makes states last, and EM seldom gets from there to a pair that never stay.
        """
        gone, weights = rng.choice(np.delete(np.arange(self.states), state)), weights + 1e-6
        counts = _move_counts(weights) * (np.arange(self.states) != state)
        weights[_merge_partner(counts, gone, rng)] += weights[gone]
        weights[gone] = weights[state] * np.where(np.arange(self.steps) % 2, 0.98, 0.02)
        weights[state] -= weights[gone]
        return Guess(weights, stickiness=0.0)

    def _split_into(self, weights: Array, state: int, free: int, rng: np.random.Generator) -> Guess:
        weights = self.split(weights, state, rng)
        weights[free] = weights[-1]
        return Guess(weights[:-1])

    def remix(self, tensors: Tensors, weights: Array, rng: np.random.Generator) -> Tensors:
        """A solution in which one state's mixture components are guessed afresh."""
        tensors, chosen = dict(tensors), np.arange(self.states)[:, None, None] == rng.integers(self.states)
        for emission in self.problem.emissions:
            if emission.family.components > 1:
                with np.errstate(all="ignore"):
                    fresh = emission.estimate(weights + 1e-6 * rng.random())
                own = [block.key for block in emission.blocks if not block.is_shared]
                tensors |= {key: np.where(chosen, fresh[key], tensors[key]) for key in own}
        return tensors

    @cached_property
    def _is_constrained(self) -> bool:
        """A rotation and an exchange generate every order."""
        rotation = np.roll(np.arange(self.states), 1)
        swap = np.r_[1, 0, 2 : self.states][: self.states] % self.states
        is_symmetric = self.problem.layout.is_symmetric
        return self.problem.known is not None or not (is_symmetric(rotation) and is_symmetric(swap))

    def _suit_constraints(self, weights: Array, number: int, rng: np.random.Generator) -> Array:
        """Give the guessed groups the numbers that known states or forbidden moves suggest."""
        if (known := self.problem.known) is not None and (known >= 0).any():
            agreement = (known == np.arange(self.states)[:, None]) @ weights.T
            return weights[best_match(agreement)]
        if not self._is_constrained:
            return weights
        if not (forbid := list(self.problem.spec.transitions.forbid)):
            return weights[rng.permutation(self.states)] if number else weights
        if self.states <= 5:
            candidates = np.array(list(itertools.permutations(range(self.states))))
        else:
            candidates = np.array([range(self.states), *(rng.permutation(self.states) for _ in range(200))])
        origins, targets = np.array(forbid).T
        misfit = _move_counts(weights)[candidates[:, origins], candidates[:, targets]].sum(axis=1)
        return weights[candidates[np.argmin(misfit * rng.uniform(1, 1 + 2 * bool(number), len(misfit)))]]

    def coefficients(self, start: Guess | Tensors) -> Tensors:
        """Those that suit a guess."""
        return self.together([start], self.problem)[0] if isinstance(start, Guess) else start

    def together(self, guesses: Sequence[Guess], stack: Problem) -> list[Tensors]:
        """The coefficients of several guesses, by one M-step of a stack of as many runs."""
        weights = np.ascontiguousarray(np.stack([guess.weights for guess in guesses], axis=1))
        if (known := stack.known) is not None:
            weights = np.where(known < 0, weights, (known == np.arange(self.states)[:, None, None]) + 1e-9)
        if self.problem.frequencies is not None:
            weights *= self.problem.steps.broadcast(self.problem.frequencies) / weights.sum(axis=0)
        stickiness = np.array([guess.stickiness for guess in guesses])[:, None, None]
        counts = _move_counts(weights.swapaxes(0, 1)) + 0.5
        matrices = (0.98 - stickiness) * counts / counts.sum(axis=2, keepdims=True) + 0.02 / self.states
        matrices += stickiness * np.eye(self.states)
        with np.errstate(all="ignore"):
            tensors = stack.layout.chain.starting_values(matrices.swapaxes(0, 1).reshape(-1, self.states))
            for emission in stack.emissions:
                tensors |= emission.estimate(weights.reshape(-1, self.steps))
        return parted(tensors, len(guesses))


def _members(weights: Array, rng: np.random.Generator) -> Array:
    """Steps drawn by one state's weights; enough to place its deciles."""
    return np.minimum(np.cumsum(weights).searchsorted(rng.random(200) * weights.sum()), len(weights) - 1)


def _move_counts(weights: Array) -> Array:
    """(from, to): the counts of moves, if neighbouring steps were independent."""
    return weights[..., :-1] @ weights[..., 1:].swapaxes(-1, -2)


def _merge_partner(counts: Array, gone: int, rng: np.random.Generator) -> int:
    """Another state, drawn by how often it follows this one."""
    neighbours = np.where(np.arange(len(counts)) == gone, 0, counts[gone] + 1e-9)
    return int(rng.choice(len(counts), p=neighbours / neighbours.sum()))


def _one_of_the_first(ranking: Array, rng: np.random.Generator) -> int:
    return int(ranking[min(rng.geometric(0.5), len(ranking)) - 1])


def _dependence(weights: Array, levels: Array) -> Array:
    """For each state, a chi-squared statistic for the correlation of neighbouring values while it lasts.

    Only their side of the state's median counts, or outliers and extra zeros would hide it.
    """
    statistics = np.zeros(len(weights))
    for state, row in enumerate(weights):
        steps = np.flatnonzero(row[:-1] * row[1:] > 0.01)
        if len(steps) > 1:
            pairs = row[steps] * row[steps + 1]
            values = np.array([levels[:, steps], levels[:, steps + 1]])
            medians = np.quantile(values[0], 0.5, axis=1, weights=pairs, method="inverted_cdf")
            sides = np.sign(values - medians[:, None])
            sides = sides - np.average(sides.mean(axis=0), 1, pairs, keepdims=True)
            correlations = sides.prod(axis=0) @ pairs / ((sides**2).mean(axis=0) @ pairs + 1e-9)
            statistics[state] = pairs.sum() * correlations @ correlations
    return statistics


def _sample(points: Array, rng: np.random.Generator) -> Array:
    """At most 1,000 steps, leaving out those that lie in a gap."""
    sample = points[:, rng.integers(points.shape[1], size=1000)] if points.shape[1] > 1000 else points
    return sample[:, sample.any(axis=0)] if sample.any() else sample


def _cut(feature: Array, shares: Array, rng: np.random.Generator) -> Array:
    """Groups of about these shares, by the size of one feature."""
    sample = np.sort(_sample(feature[None], rng)[0])
    cuts = sample[(np.cumsum(shares)[:-1] / shares.sum() * (len(sample) - 1)).astype(int)]
    return (feature > cuts[:, None]).sum(axis=0)
