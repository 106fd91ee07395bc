"""The search for the best optimum, on simulated data where a single start usually ends at a lower one.

Each best log-likelihood is the highest sound one that 300 random starts reached (200 with random effects), each
climbing alone through `fit(start=...)`. A start took its means from the data at random, and had random spreads and a
random sticky chain. `CASES` gives the share of them that ended lower, or degenerate.

The recursion in tests/naive.py gave each value again to four decimals, inside a separate Laplace approximation for
the random effects. Where hmmlearn has the model, its EM stays at the value, and none of 30 starts ended above it.

The data come from `RandomState`, because numpy keeps its draws the same from release to release.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

import sojourn as sj


def sticky(stay):
    """A transition matrix with this diagonal, and the rest of each row shared equally."""
    stay, same = np.array(stay)[:, None], np.eye(len(stay), dtype=bool)
    return np.where(same, stay, (1 - stay) / (len(stay) - 1))


def walk(rng, matrix, steps):
    """A path from state 0, under one matrix or one for each step."""
    matrices, path = np.broadcast_to(matrix, (steps, *np.shape(matrix)[-2:])), [0]
    for matrix in matrices[1:]:
        path.append(rng.choice(len(matrix), p=matrix[path[-1]]))
    return np.array(path)


def panel(rng, matrix, sequences, steps):
    """The sequence and the state of each row."""
    paths = [walk(rng, matrix, steps) for _ in range(sequences)]
    return np.repeat(np.arange(sequences), steps), np.concatenate(paths)


def normal(rng, path, means, sds):
    return rng.normal(np.take(means, path), np.take(sds, path))


def rare_state(rng):
    """A narrow state, on about 2% of the steps, lies between two of three broad ones."""
    matrix = [
        [0.95, 0.03, 0.015, 0.005],
        [0.03, 0.94, 0.025, 0.005],
        [0.02, 0.025, 0.95, 0.005],
        [0.08, 0.06, 0.06, 0.8],
    ]
    y = normal(rng, walk(rng, matrix, 1500), [0, 2.5, 6, 2], [1, 1, 1.5, 0.15])
    return sj.Model(4, sj.Normal("y"), initial="free"), {"y": y}


def spread_only(rng):
    """Returns with the same mean in every state, which the model is not told."""
    y = normal(rng, walk(rng, sticky([0.98, 0.97, 0.95, 0.9]), 600), [0, 0, 0, 0], [0.5, 1, 2, 4])
    return sj.Model(4, sj.Normal("y"), initial="stationary"), {"y": y}


def overlapping_counts(rng):
    """A century of yearly counts."""
    path = walk(rng, sticky([0.85] * 4), 107)
    return sj.Model(4, sj.Poisson("y"), initial="stationary"), {
        "y": rng.poisson(np.take([11, 15, 21, 30], path))
    }


def switching_autoregression(rng):
    """Slow approaches to five levels, so that a value says little about its state."""
    level, phi = np.array([4.0, 4.4, 4.9, 5.7, 6.6]), np.array([0.9, 0.96, 0.8, 0.94, 0.985])
    path = walk(rng, sticky([0.95, 0.95, 0.8, 0.9, 0.95]), 800)
    y = normal(rng, path, level * (1 - phi), [0.05, 0.02, 0.22, 0.09, 0.03])
    y[0] = level[0]
    for t in range(1, len(y)):
        y[t] += phi[path[t]] * y[t - 1]
    return sj.Model(5, sj.Normal("y", ar=1), initial="stationary"), {"y": y}


def driven_transitions(rng):
    """A covariate moves the chain among four states, of which three are fitted."""
    x = rng.normal(size=800)
    slopes = np.array([[0, 1, -1, 0], [-1, 0, 0, 1.5], [1, 0, 0, -1.5], [0, -1, 1, 0]])
    odds = sticky([0.85] * 4) * np.exp(slopes * x[:, None, None])
    path = walk(rng, odds / odds.sum(axis=2, keepdims=True), len(x))
    y = normal(rng, path, [0, 3, 4.5, 7], [1.5, 0.4, 0.5, 2])
    return sj.Model(3, sj.Normal("y"), sj.Transitions("x"), initial="free"), {"y": y, "x": x}


def categorical_columns(rng):
    """Four coded behaviours of ten pairs, with seven states behind the four that are fitted."""
    ids, path = panel(rng, sticky([0.9] * 7), 10, 150)
    columns = {}
    for name in "abcd":
        probs = rng.dirichlet([0.5] * 3, size=7)
        columns[name] = [rng.choice(3, p=probs[state]) for state in path]
    model = sj.Model(4, [sj.Categorical(name) for name in columns], sequence="id", initial="free")
    return model, {"id": ids, **columns}


def steps_and_angles(rng):
    """Four animals. Two pairs of states have steps of like length, and the angles tell them apart."""
    ids, path = panel(rng, sticky([0.95, 0.8, 0.8, 0.8]), 4, 150)
    step = rng.gamma(1.5, np.take([0.2, 0.3, 2, 3], path))
    angle = rng.vonmises(np.take([np.pi, 0, np.pi, 0], path), np.take([0.3, 2, 0.5, 3], path))
    model = sj.Model(4, [sj.Gamma("step"), sj.VonMises("angle")], sequence="id", initial="free")
    return model, {"id": ids, "step": step, "angle": angle}


def left_to_right(rng):
    """Five stages of unequal length, whose means do not rise with their order."""
    stay = np.array([0.95, 0.7, 0.9, 0.8, 1])
    ids, path = panel(rng, np.diag(stay) + np.diag(1 - stay[:-1], 1), 15, 60)
    forbid = [(i, j) for i in range(5) for j in range(5) if j not in (i, i + 1)]
    model = sj.Model(5, sj.Normal("y"), sj.Transitions(forbid=forbid), sequence="id", initial=[1, 0, 0, 0, 0])
    return model, {"id": ids, "y": normal(rng, path, [1, 3, 0, 2, 0.5], [1] * 5)}


def second_order(rng):
    """Three overlapping states, each drawn given the last two."""
    probs, path = rng.dirichlet([0.4] * 3, size=(3, 3)), [0, 0]
    while len(path) < 300:
        path.append(rng.choice(3, p=probs[path[-2], path[-1]]))
    model = sj.Model(3, sj.Normal("y"), sj.Transitions(order=2), initial="uniform")
    return model, {"y": normal(rng, path, [0, 1.5, 3], [1, 1, 1])}


def many_states(rng):
    """Eight states at uneven distances, some of them seldom visited."""
    path = walk(rng, sticky([0.98, 0.8, 0.97, 0.8, 0.9, 0.98, 0.8, 0.9]), 1500)
    y = normal(rng, path, [0, 2, 5, 6.5, 8, 12, 14, 15.5], [1, 0.5, 0.8, 0.4, 0.5, 1, 0.5, 0.5])
    return sj.Model(8, sj.Normal("y"), initial="free"), {"y": y}


def random_effects(rng):
    """Subjects differ more than states do, so that a pooled fit takes groups of subjects for its states."""
    ids, path = panel(rng, sticky([0.97, 0.9, 0.7]), 10, 50)
    y = normal(rng, path, [0, 1.5, 3], [0.7, 0.3, 0.5]) + rng.normal(0, 3, 12)[ids]
    emission = sj.Normal("y", mean="(1 | id)", shared="mean:sd(id)")
    return sj.Model(3, emission, sequence="id", initial="uniform"), {"id": ids, "y": y}


@dataclass(frozen=True)
class Case:
    simulate: Callable
    seed: int
    best: float
    missed_by: float  # the share of single random starts

    def __str__(self):
        return f"{self.simulate.__name__}-{self.seed}"


CASES = [
    Case(rare_state, 0, -2628.7829, missed_by=0.98),
    Case(rare_state, 1, -2628.1320, missed_by=0.81),
    Case(spread_only, 0, -797.1401, missed_by=0.84),
    Case(overlapping_counts, 0, -335.0574, missed_by=0.84),
    Case(switching_autoregression, 0, 1369.1066, missed_by=0.88),
    Case(categorical_columns, 2, -5261.2673, missed_by=0.85),
    Case(steps_and_angles, 1, -1473.3327, missed_by=0.64),
    Case(left_to_right, 0, -1382.2663, missed_by=0.86),
    Case(second_order, 0, -527.9248, missed_by=0.95),
    Case(many_states, 0, -2149.7460, missed_by=0.94),
    Case(random_effects, 0, -609.4475, missed_by=0.86),
    Case(driven_transitions, 1, -1686.8449, missed_by=0.88),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_default_fit_reaches_the_best_known_optimum(case):
    model, data = case.simulate(np.random.RandomState(case.seed))
    fit = model.fit(data)
    assert fit.log_likelihood == pytest.approx(case.best, abs=0.01)
    assert fit.converged


@pytest.mark.parametrize("seed", [2, 14, 28, 29])  # on these, sticky starts alone end 2 to 9 lower
def test_two_states_that_take_turns_are_found(seed):
    rng, rates = np.random.RandomState(seed), [3, 4.5, 9]
    matrix = [[0.03, 0.92, 0.05], [0.92, 0.03, 0.05], [0.03, 0.02, 0.95]]
    y = rng.poisson(np.take(rates, walk(rng, matrix, 400)))
    model = sj.Model(3, sj.Poisson("y"), initial="uniform")
    from_truth = model.fit(y, start=model.given({"transitions": matrix, "y.rate": rates}))
    assert model.fit(y).log_likelihood > from_truth.log_likelihood - 0.01


@pytest.mark.parametrize("seed", [2, 3])  # on these, the pooled starts alone end 36 lower
def test_rearranging_the_winner_frees_groups_whose_effects_stand_in_for_a_state(seed):
    (case,) = (case for case in CASES if case.simulate is random_effects)
    model, data = case.simulate(np.random.RandomState(case.seed))
    assert model.fit(data, seed=seed).log_likelihood == pytest.approx(case.best, abs=0.01)
