"""Correlated effects with their intercepts at average covariates, where the default priors hold.

At x = 0, far from the data, an intercept's effect is large and all but determined by the slope's. A prior that
was set there would make the posterior depend on where x has its origin.
"""

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.mcmc.priors.given import GivenPriors
from sojourn.model.likelihood.problem import Problem
from sojourn.model.random_effects.shifts import loadings
from sojourn.model.spec.random_structure import Grouping


class Centring:
    """By grouping column, the user's effects are `mixings` times the centred ones, whose `loadings` these are."""

    def __init__(self, problem: Problem, given: GivenPriors) -> None:
        self.groupings = problem.layout.random.groupings
        self.mixings = {column: _mixing(problem, item, given) for column, item in self.groupings.items()}
        self.loadings = {c: self.mixings[c].T @ loadings(problem, item) for c, item in self.groupings.items()}

    def convert(
        self, flats: Array, effects: dict[str, Array], to_user: bool
    ) -> tuple[Array, dict[str, Array]]:
        """Flat vectors and effects, each with any leading axes, from the centred ones to the user's or back."""
        flats, effects = flats.copy(), dict(effects)
        for column, grouping in self.groupings.items():
            mixing = self.mixings[column] if to_user else np.linalg.inv(self.mixings[column])
            for item in grouping.sets:
                item.write(flats, mixing[np.ix_(item.effects, item.effects)] @ item.root(flats))
            if grouping.sets and column in effects:
                effects[column] = effects[column] @ mixing.T
        return flats, effects


def _mixing(problem: Problem, grouping: Grouping, given: GivenPriors) -> Array:
    """A user's prior holds for the key as it is reported, so effects that have one stay as they are."""
    mixing, moves = np.eye(grouping.size), loadings(problem, grouping)
    is_intercept, is_stated = np.zeros((2, grouping.size), bool)
    for component, owners in grouping.members:
        is_intercept[owners[owners >= 0]] = component.like in problem.layout.blocks
        is_stated[owners[owners >= 0]] = component.like in problem.layout.blocks and component.key in given
    for key, effects in grouping.correlated.items():
        is_stated[effects] |= key in given
    for effects in (item.effects for item in grouping.sets if not is_stated[item.effects].any()):
        intercepts, slopes = effects[is_intercept[effects]], effects[~is_intercept[effects]]
        if len(intercepts) and len(slopes):
            mixing[np.ix_(intercepts, slopes)] = -np.linalg.lstsq(moves[intercepts].T, moves[slopes].T)[0]
    return mixing
