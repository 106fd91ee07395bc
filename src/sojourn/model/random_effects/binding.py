"""A model with random effects bound to data, in which some groups are known and some are new."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import linalg

from sojourn.arrays import Array
from sojourn.formulas.levels import positions
from sojourn.kernels.threads import serial_algebra
from sojourn.model.likelihood.problem import Problem
from sojourn.model.random_effects.block_arrow import LatentTerm, columns_of
from sojourn.model.random_effects.inner_problem import (
    EffectDesign,
    InnerProblem,
    JointDensity,
    conditional_mode,
    information_by_coefficient,
)
from sojourn.model.random_effects.restarts import best_mode, best_ordered_mode
from sojourn.model.random_effects.shifts import loadings, shifted
from sojourn.model.spec.groups import Membership, known_labels, membership
from sojourn.timegrid.steps import Steps

if TYPE_CHECKING:
    from sojourn.model.parameterised import Parameterised


def stored_effects(model: "Parameterised", column: str, labels: list[Any]) -> tuple[Array, Array]:
    """(labels, effects), zero for a group that the model does not know; and which groups it knows."""
    effects = np.zeros((len(labels), model.layout.random.groupings[column].size))
    if column not in model.effects:
        return effects, np.zeros(len(labels), bool)
    places = positions(labels, known_labels(model.spec, column))
    effects[places >= 0] = model.effects[column][places[places >= 0]]
    return effects, places >= 0


def memberships(model: "Parameterised", steps: Steps) -> dict[str, Membership]:
    return {column: membership(steps, column) for column in model.layout.random.groupings}


def drawn_effects(model: "Parameterised", steps: Steps, rng: np.random.Generator) -> dict[str, Array]:
    """(sequences, effects) by grouping column: a known group's own, and new draws for the others."""
    result = {}
    for column, members in memberships(model, steps).items():
        effects, known = stored_effects(model, column, members.labels)
        root = model.layout.random.groupings[column].root(model.tensors)
        fresh = rng.standard_normal(effects.shape) @ root.T
        result[column] = np.where(known[:, None], effects, fresh)[members.of_sequence]
    return result


class Groups:
    """The groups of some data. Effects are (sequences, effects), with those of all groupings side by side."""

    def __init__(
        self, model: "Parameterised", steps: Steps, unscored: Mapping[str, Array] | None = None
    ) -> None:
        self.model, self.groupings = model, model.layout.random.groupings
        self.problem = Problem(model.layout, steps, per_sequence=True, unscored=unscored or {})
        self.terms, stored, unseen = [], [], []
        for column, members in memberships(model, steps).items():
            effects, known = stored_effects(model, column, members.labels)
            self.terms.append(LatentTerm(column, effects.shape[1], members.of_sequence))
            stored.append(effects[members.of_sequence])
            unseen.append(np.broadcast_to(~known[members.of_sequence, None], stored[-1].shape))
        self.stored, self.unseen = np.hstack(stored), np.hstack(unseen)

    def with_effects(self, effects: Array) -> Problem:
        columns = dict(zip(self.groupings, columns_of(self.terms), strict=True))
        return shifted(self.problem, {column: effects[:, own] for column, own in columns.items()})

    def _inner_problem(self, terms: list[LatentTerm], held: Array, active: Array | None) -> InnerProblem:
        model, groupings, problem = self.model, self.groupings.values(), self._centred()
        moves = np.concatenate([loadings(problem, grouping) for grouping in groupings])
        flat = model.layout.pack(problem.to_internal(model.tensors))
        information = information_by_coefficient(problem, flat + self.stored @ moves) / len(self.stored)
        root = linalg.block_diag(*(grouping.root(model.tensors) for grouping in groupings))
        return InnerProblem(
            EffectDesign(problem, terms, moves, information), flat + held @ moves, root, active
        )

    def _centred(self) -> Problem:
        """Far from zero, differences could not tell a covariate's slope from the intercept."""
        plain = self.problem
        if not any(len(predictor.rows) for predictor in plain.predictors.values()):
            return plain
        problem = Problem(
            plain.layout, plain.steps, for_estimation=True, per_sequence=True, unscored=plain.unscored
        )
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
        inner = self._inner_problem(alone if each_alone else self.terms, self.stored, self.unseen)
        mode = best_mode(conditional_mode(JointDensity(inner, np.zeros(inner.design.pattern.size))))
        population = self.model.layout.pack(inner.design.problem.to_internal(self.model.tensors))
        mode = best_ordered_mode(mode, population)
        return np.where(self.unseen, mode.effects, self.stored)

    @serial_algebra
    def drawn(self, rng: np.random.Generator, count: int = 1, unseen_only: bool = False) -> list[Array]:
        """Effects drawn given these data, from the Laplace approximation, in antithetic pairs round the mode."""
        active = self.unseen | (not unseen_only)
        inner = self._inner_problem(self.terms, self.stored * ~active, active if unseen_only else None)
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
        inner = self._inner_problem(self.terms, np.zeros_like(self.stored), None)
        mode = conditional_mode(inner.at_effects(self.stored))
        if search and mode.is_possible:
            mode = best_mode(mode)
        return mode.log_integral + float(self.problem.log_jacobian.sum())


def bind_groups(model: "Parameterised", steps: Steps) -> Problem:
    groups = Groups(model, steps)
    return groups.with_effects(groups.estimated())
