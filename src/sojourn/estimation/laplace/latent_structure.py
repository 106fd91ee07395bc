"""What a fit integrates out, and where the variance components that govern it stand in the flat vector."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from sojourn.arrays import Array
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameters.variance_components import (
    CorrelatedSet,
    VarianceComponent,
    sds_of,
    triangular,
)
from sojourn.model.random_effects.block_arrow import LatentTerm, columns_of
from sojourn.model.random_effects.inner_problem import JointDensity, gram_schmidt
from sojourn.model.random_effects.shifts import loadings
from sojourn.model.spec.groups import membership
from sojourn.model.spec.layout import Tensors


class LatentStructure:
    """The effects are those of each grouping in turn, and then the penalised coefficients of smooths."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.random = problem, problem.layout.random
        groupings, penalties = self.random.groupings.values(), self.random.penalties
        self.terms = [
            LatentTerm(item.column, item.size, membership(problem.steps, item.column).of_sequence)
            for item in groupings
        ]
        # Where each grouping, and the smooths, stand among the effects.
        self.columns = dict(zip(self.random.groupings, columns_of(self.terms), strict=True))
        self.of_smooths = slice(sum(term.size for term in self.terms), None)

        self.penalised = penalties.places  # in the flat vector
        self.fixed_effects = np.setdiff1d(np.arange(self.random.first), self.penalised)
        self.smooth_scales = _column_scales(problem)[self.penalised]
        if len(self.penalised):
            everyone = np.zeros(len(problem.ends) if problem.per_sequence else 1, int)
            self.terms.append(LatentTerm(None, len(self.penalised), everyone))
        # A penalised coefficient leaves the intercept alone, and so the curve's mean over the data.
        of_smooths = (self.penalised[:, None] == np.arange(problem.layout.size)) * self.smooth_scales[:, None]
        self.loadings = np.concatenate([loadings(problem, self.random), of_smooths])
        self.groups = np.concatenate([[term.groups] * term.size for term in self.terms])  # by effect

        # By effect, its sd's place in the flat vector, or -1 if that is fixed.
        places = [sds_of(item.members)[0] for item in groupings]
        self.sd_place = np.concatenate([*places, sds_of(penalties.members)[0][penalties.curves]])
        self.correlated: list[tuple[VarianceComponent, Array]] = []  # each matrix, and its effects
        self.sets: list[CorrelatedSet] = []
        for item in groupings:
            first = self.columns[item.column].start
            self.correlated += [
                (self.random.variance_components[k], own + first) for k, own in item.correlated.items()
            ]
            self.sets += [replace(own, effects=own.effects + first) for own in item.sets]

        # Correlated effects are mixing @ centred ones, whose intercepts hold at the mean of the covariates.
        self.mixing, linked = np.eye(len(self.loadings)), np.zeros((len(self.loadings),) * 2, bool)
        for own in self.sets:
            cells = np.ix_(own.effects, own.effects)
            self.mixing[cells], linked[cells] = gram_schmidt(self.loadings[own.effects]).T, True
        self.centring = linalg.solve_triangular(self.mixing, np.eye(len(self.mixing)))
        self.cholesky_entries = np.nonzero(np.tril(linked))

        # The other effects with an estimated sd. Those of one curve share it, and the first is the smoothest.
        self.independent = np.flatnonzero((self.sd_place >= 0) & ~linked.diagonal())
        _, firsts, self.sd_number = np.unique(self.sd_place[self.independent], True, True)
        self.first_with_sd = self.independent[firsts]

    def root(self, tensors: Tensors) -> Array:
        """A root of all effects' covariance, which is triangular for the centred effects."""
        roots = [grouping.root(tensors) for grouping in self.random.groupings.values()]
        root = linalg.block_diag(*roots, np.diag(self.random.penalties.sds(tensors)))
        for own in self.sets:
            cells = np.ix_(own.effects, own.effects)
            root[cells] = self.mixing[cells] @ triangular(self.centring[cells] @ root[cells])
        return root

    def flat(self, centre: Array, root: Array, effects: Array) -> Array:
        """The flat vector with this root's sds and correlations, and these effects' smooths. Leading axes are kept."""
        flat, free = centre.copy(), self.sd_place >= 0
        sds = np.maximum(np.linalg.norm(root, axis=-1), 1e-150)
        flat[..., self.sd_place[free]] = np.log(sds[..., free])
        for own in self.sets:
            own.write(flat, root[..., own.effects[:, None], own.effects])
        flat[..., self.penalised] = self.smooths(effects)
        return flat

    def flat_at(self, mode: JointDensity) -> Array:
        return self.flat(mode.inner.centre, mode.inner.root, mode.effects)

    def smooths(self, effects: Array) -> Array:
        """The problem's penalised coefficients, from effects of (..., sequences, effects)."""
        return effects[..., 0, self.of_smooths] * self.smooth_scales

    def by_group(self, effects: Array) -> dict[str, Array]:
        """From (sequences, effects) to (groups, effects) by grouping column."""
        examples = (np.unique(term.of_sequence, return_index=True)[1] for term in self.terms)
        return {column: effects[next(examples), own] for column, own in self.columns.items()}


def _column_scales(problem: Problem) -> Array:
    """By place in the flat vector, the sd of the design column that the problem divided by."""
    scales = np.ones(problem.layout.size + 1)
    for predictor in problem.predictors.values():
        scales[predictor.block.index[..., 1:]] = np.nan_to_num(predictor.scale, posinf=0)
    return scales
