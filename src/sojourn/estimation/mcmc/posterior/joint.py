"""The posterior's log-density and gradient, for several chains at once.

A row of `values` holds the flat vector and then each grouping's effects, as `centring` describes. A `position`
holds the same, but with the effects and the penalised coefficients of smooths as `latents` describes.
"""

import copy

import numpy as np
from scipy import sparse

from sojourn.arrays import Array
from sojourn.estimation.mcmc.posterior.latents import Latents, Transport
from sojourn.estimation.mcmc.priors.centring import Centring
from sojourn.estimation.mcmc.priors.prior import Prior
from sojourn.estimation.mle.degeneracy import DegeneracyCheck
from sojourn.kernels.threads import in_parallel
from sojourn.model.likelihood.e_step import EStep, evaluate
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameters.variance_components import sds_of
from sojourn.model.random_effects.inner_problem import information_by_coefficient
from sojourn.model.random_effects.order import OrderPenalty, order_penalty
from sojourn.model.random_effects.sequences import copies_of, evaluate_rows
from sojourn.model.spec.groups import membership

_BATCH_STEPS = 40_000  # below this a pass is mostly overhead, so chains go through side by side


class JointPosterior:
    """`typical` is a flat vector near the mode, at which the data's information is taken."""

    def __init__(self, problem: Problem, prior: Prior, typical: Array, chains: int) -> None:
        layout = problem.layout
        self.prior, self.flat_size, self.size = prior, layout.size, layout.size
        self.sequences = len(problem.ends)
        self.problem = copies_of(problem, 1) if layout.random.groupings else problem
        self._degeneracy = DegeneracyCheck(self.problem)
        work = len(problem.steps) + 50 * self.sequences * (not layout.random.groupings)
        self.width = chains if 1 < chains <= _BATCH_STEPS // work else 1  # chains in one pass
        self._batch = copies_of(problem, chains) if self.width > 1 else self.problem
        self.information = information_by_coefficient(self.problem, typical)
        self.units = np.ones(layout.size)  # values hold penalised coefficients in the user's units
        self.latents: list[Latents] = []
        if len(layout.random.penalties.places):
            self._add_penalised()
        self.groupings: dict[str, Latents] = {}
        self.members = {
            column: membership(problem.steps, column).of_sequence for column in layout.random.groupings
        }
        self.centring = Centring(problem, prior.given)
        self.loadings = self.centring.loadings
        self.penalty = OrderPenalty(np.zeros((0, layout.size)), np.zeros(0))
        for column in sorted(self.members, key=lambda name: self.members[name].max()):
            self._add_grouping(column)
        ones, sequences = np.ones(self.sequences), np.arange(self.sequences)
        self._collectors = {c: sparse.csr_array((ones, (of, sequences))) for c, of in self.members.items()}

    def _add_penalised(self) -> None:
        penalties, scales = self.problem.layout.random.penalties, self.units.copy()
        for predictor in self.problem.predictors.values():
            block, by_column = predictor.block, np.append(1, np.nan_to_num(predictor.scale, posinf=1))
            scales[block.index[block.free]] = np.broadcast_to(by_column, block.index.shape)[block.free]
        places = penalties.places
        self.units[places] = scales[places]
        sd_places, logs = (array[penalties.curves] for array in sds_of(penalties.members))
        self.latents.append(
            Latents(places[None], sd_places, logs, (self.information * scales**2)[None, places])
        )

    def _add_grouping(self, column: str) -> None:
        layout, steps = self.problem.layout, self.problem.steps
        grouping = layout.random.groupings[column]
        shares = np.bincount(self.members[column], steps.lengths) / len(steps)
        places = self.size + np.arange(len(shares) * grouping.size).reshape(len(shares), -1)
        precisions = np.outer(shares, self.loadings[column] ** 2 @ self.information)
        correlated = [(item.effects, item.index) for item in grouping.sets]
        self.groupings[column] = Latents(places, *sds_of(grouping.members), precisions, correlated)
        self.latents.append(self.groupings[column])
        self.size += places.size

    def keeping_order(self, position: Array) -> "JointPosterior":
        """The posterior given that every group's states have the order that the population's have here."""
        if not self.groupings:
            return self
        values, result = self.values(position[None]), copy.copy(self)
        information = information_by_coefficient(self.problem, self.coefficients(values)[0])
        groups = max(len(latents.places) for latents in self.groupings.values())
        layout, flat = self.problem.layout, values[0, : self.flat_size]
        roots = [g.root(layout.unpack(flat)).T @ self.loadings[c] for c, g in layout.random.groupings.items()]
        result.penalty = order_penalty(self.problem, flat, information, np.concatenate(roots), groups)
        return result

    def values(self, positions: Array) -> Array:
        return self._transported(positions)[0]

    def _transported(self, positions: Array) -> tuple[Array, list[Transport]]:
        values, transports = positions.copy(), [Transport(latents, positions) for latents in self.latents]
        for transport in transports:
            values[:, transport.latents.places] = transport.effects()
        values[:, : self.flat_size] *= self.units
        return values, transports

    def positions(self, values: Array) -> Array:
        """The inverse of `values`."""
        positions = values.copy()
        positions[:, : self.flat_size] /= self.units
        for latents in self.latents:
            positions[:, latents.places] = Transport(latents, positions).positions()
        return positions

    def coefficients(self, values: Array) -> Array:
        """(chains, sequences or 1, flat vector)."""
        coefficients = values[:, None, : self.flat_size]
        for column, latents in self.groupings.items():
            coefficients = (
                coefficients + (values[:, latents.places] @ self.loadings[column])[:, self.members[column]]
            )
        return coefficients

    def on_spike(self, positions: Array) -> Array:
        """Whether each row puts a state on tied values."""
        if not self._degeneracy.has_ties:
            return np.zeros(len(positions), bool)
        with np.errstate(all="ignore"):
            rows = self.coefficients(self.values(positions))
        return np.array([self._degeneracy.spike(self.evaluate(row)) is not None for row in rows])

    def at(self, positions: Array) -> tuple[Array, Array]:
        """The log-density at each row, and its gradient. Where either is not finite: -inf and 0."""
        with np.errstate(all="ignore"):
            (values, transports), size = self._transported(positions), self.flat_size
            coefficients = self.coefficients(values)
            log_densities, by_sequence = self._likelihood(coefficients)
            if self.penalty:
                penalties, of_penalty = self.penalty.at(coefficients)
                log_densities, by_sequence = log_densities + penalties.sum(axis=1), by_sequence + of_penalty
            gradients = np.empty(positions.shape)
            priors, gradients[:, :size] = self.prior.at(values[:, :size])
            gradients[:, :size] = (gradients[:, :size] + by_sequence.sum(axis=1)) * self.units
            for column, latents in self.groupings.items():
                by_effect = by_sequence @ self.loadings[column].T
                gradients[:, latents.places] = [self._collectors[column] @ own for own in by_effect]
            log_densities = log_densities + priors + sum(item.add_adjoints(gradients) for item in transports)
            sound = np.isfinite(log_densities + gradients.sum(axis=1))
        return np.where(sound, log_densities, -np.inf), np.where(sound[:, None], gradients, 0)

    def _likelihood(self, coefficients: Array) -> tuple[Array, Array]:
        count = len(coefficients)
        if count == self.width > 1:
            each = np.broadcast_to(coefficients, (count, self.sequences, self.flat_size))
            evaluation = evaluate(self._batch, each.reshape(-1, self.flat_size))
            # One chain's wild values can spoil the pass for all, and must not decide another's step.
            if np.isfinite(evaluation.log_likelihood):
                log_densities = evaluation.log_likelihoods.reshape(count, -1).sum(axis=1)
                return log_densities, evaluation.gradient.reshape(each.shape)
        log_densities, gradients = zip(*in_parallel(self._alone, coefficients), strict=True)
        return np.array(log_densities), np.array(gradients)

    def evaluate(self, coefficients: Array) -> EStep:
        """At one chain's `coefficients`."""
        return evaluate_rows(self.problem, coefficients)

    def _alone(self, coefficients: Array) -> tuple[float, Array]:
        evaluation = self.evaluate(coefficients)
        return evaluation.log_likelihood, evaluation.gradient.reshape(coefficients.shape)
