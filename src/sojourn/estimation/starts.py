"""Starting values from the data alone: guess who is in which state, and estimate from the guess."""

import itertools
from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment

from sojourn.arrays import Array
from sojourn.families.guessing import cluster
from sojourn.inference.residuals import emission_residuals
from sojourn.model.emission import Emission
from sojourn.model.layout import Tensors
from sojourn.model.problem import Problem

_WINDOWS = (1, 5, 21)
_MOST_LEVELS = 8
_STICKINESS = 0.48  # added to staying, as a guess flickers more than states mostly do
_MOST_AXES = 16


class Starts:
    """Guesses come from clustering the steps on a few features: the level of a response and the size and
    sign of its surprises, each also averaged over its neighbours."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.states, self.steps = problem, problem.spec.states, len(problem.steps)
        # For each emission, arrays (windows, dimensions, steps) by kind.
        self._features = [_features_of(emission) for emission in problem.emissions]

    def draw(self, number: int, rng: np.random.Generator) -> Tensors:
        """Start `number`; the first is the plainest, and the rest are varied at random."""
        stickiness = 0.0 if number % 5 == 4 else _STICKINESS
        if number % (2 if any(map(_is_labels, self.problem.emissions)) else 6) == 1:
            return self.from_weights(self._suit_constraints(self._soft_guess(rng), number, rng), stickiness)
        if number % 3 == 2 and (parts := max(f.components for f in self.problem.spec.emissions)) > 1:
            return self.from_weights(self._suit_constraints(self._by_company(parts, rng), number, rng))
        if number == 0:
            points = np.concatenate([kinds["level"][2 * _is_labels(e)] for kinds, e in self._each()])
        elif self.problem.spec.transitions.forbid and number % 4 == 2:
            lengths = self.problem.ends - self.problem.steps.starts
            points = (np.arange(self.steps) - np.repeat(self.problem.steps.starts, lengths))[
                None
            ] / np.repeat(lengths, lengths)
        else:
            points = self._random_features(rng)
        if len(points) == 1 and (number == 0 or rng.random() < 0.6):
            shares = np.ones(self.states) if number == 0 else rng.gamma(1.5, size=self.states)
            labels = _cut(points[0], shares, rng)
        else:
            labels = cluster(points, _sample(points, rng), self.states, rng)
        weights = (labels == np.arange(self.states)[:, None]) + 1e-3 / self.states
        return self.from_weights(self._suit_constraints(weights, number, rng), stickiness)

    def _soft_guess(self, rng: np.random.Generator) -> Array:
        """Each state leans towards random values of every response, and EM finds what goes together."""
        levels = np.concatenate([kinds["level"][0] for kinds in self._features])
        leanings = rng.standard_normal((self.states, len(levels))) / np.sqrt(len(self._features))
        logits = (rng.uniform(1, 3) * leanings).astype(np.float32) @ levels
        weights = np.exp(np.clip(logits, -10, 10), dtype=float)
        weights /= weights.sum(axis=1, keepdims=True)
        return weights / weights.sum(axis=0)

    def _by_company(self, components: int, rng: np.random.Generator) -> Array:
        """For mixtures: small clusters of values form a state if the same clusters come before and after them."""
        points, count = (
            np.concatenate([kinds["level"][0] for kinds in self._features]),
            2 * components * self.states,
        )
        labels = cluster(points, _sample(points, rng), count, rng)
        flows = np.bincount(labels[:-1] * count + labels[1:], minlength=count**2).reshape(count, count)
        company = np.sqrt((flows + flows.T) / np.maximum((flows + flows.T).sum(axis=0), 1))
        groups = cluster(company, company[:, _sample(labels[None] + 1, rng)[0] - 1], self.states, rng)
        return (groups[labels] == np.arange(self.states)[:, None]) + 1e-3 / self.states

    def _each(self) -> list[tuple[dict[str, Array], Emission]]:
        return list(zip(self._features, self.problem.emissions, strict=True))

    def _random_features(self, rng: np.random.Generator) -> Array:
        chosen: list[Array] = []
        while not chosen:
            columns = rng.permutation(len(self._features))[: rng.integers(len(self._features)) + 1]
            for kinds, emission in (self._each()[column] for column in columns):
                chances = (
                    {"level": 0.5, "size": 0.6, "sign": 0.35}
                    if "sign" in kinds
                    else {"level": 0.8, "size": 0.25}
                )
                for kind, bank in kinds.items():
                    if rng.random() < chances[kind]:
                        window = rng.integers(
                            _is_labels(emission) and len(self._features) == 1, len(_WINDOWS)
                        )
                        emphasis = rng.uniform(0.3, 1, bank.shape[1]) * (rng.random(bank.shape[1]) < 0.6)
                        emphasis[rng.integers(len(emphasis))] += 0.3
                        chosen.append(
                            bank[window, emphasis > 0] * emphasis[emphasis > 0, None].astype(np.float32)
                        )
        return np.concatenate(chosen)

    def split(self, weights: Array, state: int, rng: np.random.Generator) -> Array:
        """The weights with one more row, which takes over part of a state."""
        points = self._random_features(rng)
        feature = (rng.standard_normal(len(points)).astype(np.float32)[:, None] * points).sum(axis=0)
        members = np.cumsum(weights[state]).searchsorted(rng.random(200) * weights[state].sum())
        sample = np.sort(feature[np.minimum(members, self.steps - 1)])
        threshold = min(sample[rng.integers(20, 180)], sample[sample < sample[-1]].max(initial=-np.inf))
        leaving = weights[state] * np.where(feature > threshold, 0.98, 0.02)
        weights = np.concatenate([weights, leaving[None]])
        weights[state] -= leaving
        return weights

    def rearrange(self, weights: Array, rng: np.random.Generator) -> Tensors:
        """A start near a solution: two states merge and one splits, or one hands part of itself to another.

        Under constraints, states may instead change their roles.
        """
        if self._is_constrained and rng.random() < 0.5:
            return self.from_weights(weights[rng.permutation(self.states)])
        flows = _flows(weights) / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
        gone = rng.integers(self.states)
        neighbours = np.where(np.arange(self.states) == gone, 0, flows[gone] + 1e-9)
        heir = rng.choice(self.states, p=neighbours / neighbours.sum())
        merged = weights + 1e-6
        if rng.random() < 0.35:
            merged = self.split(merged, int(gone), rng)
            merged[heir] += merged[-1]
            return self.from_weights(merged[:-1])
        merged[heir] += merged[gone]
        merged = self.split(merged, rng.choice(np.delete(np.arange(self.states), gone)), rng)
        merged[gone] = merged[-1]
        return self.from_weights(merged[:-1])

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
        rotation, swap = (
            np.roll(np.arange(self.states), 1),
            np.r_[1, 0, 2 : self.states][: self.states] % self.states,
        )
        return self.problem.known is not None or not all(
            map(self.problem.layout.is_symmetric, (rotation, swap))
        )

    def _suit_constraints(self, weights: Array, number: int, rng: np.random.Generator) -> Array:
        """Give the guessed groups the numbers that known states or forbidden moves suggest."""
        if (known := self.problem.known) is not None and (known >= 0).any():
            agreement = (known == np.arange(self.states)[:, None]) @ weights.T
            return weights[linear_sum_assignment(agreement, maximize=True)[1]]
        if not self._is_constrained:
            return weights
        if not (forbid := list(self.problem.spec.transitions.forbid)):
            return weights[rng.permutation(self.states)] if number else weights
        few = self.states <= 5
        orders = (
            list(itertools.permutations(range(self.states)))
            if few
            else [range(self.states), *(rng.permutation(self.states) for _ in range(200))]
        )
        candidates, (origins, targets) = np.array(orders), np.array(forbid).T
        misfit = _flows(weights)[candidates[:, origins], candidates[:, targets]].sum(axis=1)
        return weights[candidates[np.argmin(misfit * rng.uniform(1, 1 + 2 * bool(number), len(misfit)))]]

    def from_weights(self, weights: Array, stickiness: float = _STICKINESS) -> Tensors:
        """Coefficients for a guess at each state's probability at each step."""
        problem, blocks = self.problem, self.problem.layout.blocks
        if problem.known is not None:
            weights = np.where(
                problem.known < 0, weights, (problem.known == np.arange(self.states)[:, None]) + 1e-9
            )
        weights = np.ascontiguousarray(weights)
        flows = _flows(weights) + 0.5
        matrix = (0.98 - stickiness) * flows / flows.sum(axis=1, keepdims=True) + 0.02 / self.states
        matrix += stickiness * np.eye(self.states)
        with np.errstate(all="ignore"):
            tensors = {
                "transitions": blocks["transitions"].from_natural(
                    np.broadcast_to(matrix, blocks["transitions"].shape)
                )
            }
            if "initial" in blocks:
                tensors["initial"] = blocks["initial"].from_natural(np.full(self.states, 1 / self.states))
            for emission in problem.emissions:
                tensors |= emission.estimate(weights)
        return tensors


def _flows(weights: Array) -> Array:
    return np.einsum("it,jt->ij", weights[:, :-1], weights[:, 1:])


def _is_labels(emission: Emission) -> bool:
    return emission.family.kind == "label" or emission.family.is_binary


def _features_of(emission: Emission) -> dict[str, Array]:
    series = emission.series
    if _is_labels(emission):
        counts = np.bincount(series[~np.isnan(series)].astype(int))
        commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
        return {"level": _smoothed(np.where(np.isnan(series), np.nan, series == commonest[:, None]))}
    if emission.family.kind == "angle":
        return {"level": _smoothed(np.array([np.cos(series), np.sin(series)]))}
    if series.ndim > 1:
        return _joint_features(series)
    everyone = np.full((emission.states, len(series)), 1 / emission.states)
    with np.errstate(all="ignore"):
        surprise = np.clip(emission_residuals(emission, emission.estimate(everyone), everyone, 0.5), -6, 6)
    low, high = np.nanquantile(series, [0.002, 0.998], method="nearest")
    level = np.clip(series, low, high) if low < high else series
    kinds = {"level": _smoothed(level[None]), "size": _smoothed(np.log(np.abs(surprise) + 0.05)[None])}
    has_terms = any(block.design.size > 1 for block in emission.blocks)
    return kinds | ({"sign": _smoothed(surprise[None])} if has_terms else {})


def _joint_features(series: Array) -> dict[str, Array]:
    """Of several columns: their levels, and their sizes along the principal axes, which show correlations."""
    centred = series - np.nanmean(series, axis=1, keepdims=True)
    level = np.clip(np.nan_to_num(centred / np.nanstd(centred, axis=1, keepdims=True)), -5, 5)
    variances, axes = np.linalg.eigh(np.cov(level))
    principal = (axes / np.sqrt(np.maximum(variances, 1e-12))).T[::-1][:_MOST_AXES] @ level
    absent = np.where(np.isnan(series).all(axis=0), np.nan, 0)
    level = (
        level if len(level) <= _MOST_AXES else principal * np.sqrt(variances[::-1][:_MOST_AXES, None].clip(0))
    )
    return {"level": _smoothed(level + absent), "size": _smoothed(np.log(np.abs(principal) + 0.05) + absent)}


def _smoothed(values: Array) -> Array:
    """Moving averages of the values that are present, scaled to a total variance of 1."""
    present = ~np.isnan(values)
    centred = np.where(present, values, 0)
    centred = np.where(present, centred - centred.sum(axis=1, keepdims=True) / max(present[0].sum(), 1), 0)
    sums, counts = (np.pad(np.cumsum(x, axis=1, dtype=float), ((0, 0), (1, 0))) for x in (centred, present))
    steps, averages = np.arange(values.shape[1]), []
    for window in _WINDOWS:
        low, high = np.maximum(steps - window // 2, 0), np.minimum(steps + window // 2 + 1, len(steps))
        average = (sums[:, high] - sums[:, low]) / np.maximum(counts[:, high] - counts[:, low], 1)
        averages.append(average / (np.sqrt(average.var(axis=1).sum()) or 1))
    return np.array(averages, np.float32)


def _sample(points: Array, rng: np.random.Generator) -> Array:
    """At most 1,000 steps, leaving out those that lie in a gap."""
    sample = points[:, rng.integers(points.shape[1], size=1000)] if points.shape[1] > 1000 else points
    return sample[:, sample.any(axis=0)] if sample.any() else sample


def _cut(feature: Array, shares: Array, rng: np.random.Generator) -> Array:
    """Groups of about these shares, by the size of one feature."""
    sample = np.sort(_sample(feature[None], rng)[0])
    cuts = sample[(np.cumsum(shares)[:-1] / shares.sum() * (len(sample) - 1)).astype(int)]
    return (feature > cuts[:, None]).sum(axis=0)
