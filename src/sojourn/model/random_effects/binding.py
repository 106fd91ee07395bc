"""A model with random effects bound to data, in which some groups are known and some are new."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import linalg

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.formulas.levels import positions
from sojourn.kernels.threads import serial_algebra
from sojourn.model.likelihood.problem import Problem
from sojourn.model.random_effects.block_arrow import Eigendecomposition, LatentTerm
from sojourn.model.random_effects.inner_problem import (
    EffectDesign,
    InnerProblem,
    JointDensity,
    conditional_mode,
    information_by_coefficient,
)
from sojourn.model.random_effects.restarts import best_mode, best_ordered_mode
from sojourn.model.random_effects.shifts import loadings, shifted
from sojourn.model.spec.groups import known_labels, membership
from sojourn.timegrid.steps import Steps

if TYPE_CHECKING:
    from sojourn.model.parameterised import Parameterised


def _stored_effects(model: "Parameterised", column: str, labels: list[Any]) -> tuple[Array, Array]:
    """(labels, effects), zero for a group that the model does not know; and which groups it knows."""
    effects = np.zeros((len(labels), model.layout.random.groupings[column].size))
    if column not in model.effects:
        return effects, np.zeros(len(labels), bool)
    places = positions(labels, known_labels(model.spec, column))
    effects[places >= 0] = model.effects[column][places[places >= 0]]
    return effects, places >= 0


class Groups:
    """The groups of some data. Effects are (sequences, effects), with those of all groupings side by side."""

    def __init__(
        self, model: "Parameterised", steps: Steps, unscored: Mapping[str, Array] | None = None
    ) -> None:
        self.model, self.steps, self.unscored = model, steps, unscored or {}
        self.terms, stored, unseen = [], [], []
        for column in model.layout.random.groupings:
            members = membership(steps, column)
            effects, known = _stored_effects(model, column, members.labels)
            self.terms.append(LatentTerm(column, effects.shape[1], members.of_sequence))
            stored.append(effects[members.of_sequence])
            unseen.append(np.broadcast_to(~known[members.of_sequence, None], stored[-1].shape))
        self.stored, self.unseen = np.hstack(stored), np.hstack(unseen)

    @cached_property
    def problem(self) -> Problem:
        return Problem(self.model.layout, self.steps, per_sequence=True, unscored=self.unscored)

    def with_effects(self, effects: Array) -> Problem:
        return shifted(self.problem, effects)

    def _roots(self) -> list[Array]:
        return [grouping.root(self.model.tensors) for grouping in self.model.layout.random.groupings.values()]

    def simulated(self, rng: np.random.Generator) -> Array:
        """A known group's own effects, and for the others draws from the population."""
        draws = [
            (rng.standard_normal((term.groups, term.size)) @ root.T)[term.of_sequence]
            for term, root in zip(self.terms, self._roots(), strict=True)
        ]
        return np.where(self.unseen, np.hstack(draws), self.stored)

    def _inner_problem(self, terms: list[LatentTerm], unseen_only: bool) -> InnerProblem:
        """With `unseen_only`, known groups are held at their stored effects."""
        problem = self._centred()
        moves = loadings(problem, problem.layout.random)
        flat = problem.layout.pack(problem.to_internal(self.model.tensors))
        at_stored = flat + self.stored @ moves
        information = information_by_coefficient(problem, at_stored) / len(at_stored)
        design = EffectDesign(problem, terms, moves, information)
        centre, active = (at_stored, self.unseen) if unseen_only else (flat, None)
        return InnerProblem(design, centre, linalg.block_diag(*self._roots()), active)

    def _centred(self) -> Problem:
        """Far from zero, differences could not tell a covariate's slope from the intercept."""
        if not any(len(predictor.rows) for predictor in self.problem.predictors.values()):
            return self.problem
        problem = replace(self.problem, for_estimation=True)
        for predictor in problem.predictors.values():
            predictor.scale[np.isinf(predictor.scale)] = 1  # a covariate need not vary in new data
        return problem

    @serial_algebra
    def estimated(self, each_alone: bool = False) -> Array:
        """The stored effects of known groups, and for the others the conditional modes that keep the states' order.

        With `each_alone`, a sequence learns nothing from the others in its groups.
        """
        if not self.unseen.any():
            return self.stored
        alone = [LatentTerm(term.column, term.size, np.arange(len(self.stored))) for term in self.terms]
        inner = self._inner_problem(alone if each_alone else self.terms, unseen_only=True)
        mode = best_mode(conditional_mode(JointDensity(inner, np.zeros(inner.design.pattern.size))))
        population = self.model.layout.pack(inner.design.problem.to_internal(self.model.tensors))
        mode = best_ordered_mode(mode, population)
        return np.where(self.unseen, mode.effects, self.stored)

    @serial_algebra
    def drawn(self, rng: np.random.Generator, count: int = 1, unseen_only: bool = False) -> list[Array]:
        """Effects drawn given these data, from the Laplace approximation, in antithetic pairs round the mode."""
        active = self.unseen | (not unseen_only)
        inner = self._inner_problem(self.terms, unseen_only)
        pattern = inner.design.pattern
        mode = conditional_mode(inner.at_effects(self.estimated() * active))
        # Noise whose covariance is the curvature, solved by the curvature, has its inverse for covariance.
        values, vectors = np.linalg.eigh(inner.in_z(mode.curvatures))
        points: list[Array] = []
        while len(points) < count:
            noise = vectors @ (np.sqrt(np.maximum(values, 0)) * rng.standard_normal(values.shape))[..., None]
            step = mode.hessian.solve(pattern.collect(noise) + rng.standard_normal(pattern.size))
            points += [mode.z + step, mode.z - step]
        return [np.where(active, inner.effects(z), self.stored) for z in points[:count]]

    @serial_algebra
    def log_likelihood(self, search: bool = True) -> float:
        """Of the data as recorded, with every group's effects integrated out; a known group's are only a start."""
        return self._mode(search).log_integral + float(self.problem.log_jacobian.sum())

    @serial_algebra
    def log_likelihoods(self) -> Array:
        """The same by sequence, if no two share a group."""
        for column in (term.column for term in self.terms if term.groups < len(self.stored)):
            raise SojournError(
                f"Sequences with the same {column!r} share their random effects, so the log-likelihood has no term "
                f"for each. Score the rows of each {column!r} on their own, or use hmm.for_group(...).score."
            )
        mode = self._mode(search=True)
        curvatures = np.nan_to_num(mode.inner.in_z(mode.curvatures))  # NaN for an impossible sequence
        squares = (mode.z[mode.design.pattern.places] ** 2).sum(axis=1)
        penalties = squares + Eigendecomposition(curvatures).log_determinants
        return mode.log_likelihoods - penalties / 2 + self.problem.log_jacobian

    def _mode(self, search: bool) -> JointDensity:
        mode = conditional_mode(self._inner_problem(self.terms, unseen_only=False).at_effects(self.stored))
        return best_mode(mode) if search and mode.is_possible else mode
