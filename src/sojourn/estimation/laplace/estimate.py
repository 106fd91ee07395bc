"""What maximum marginal likelihood found."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.laplace.approximation import LaplaceApproximation
from sojourn.estimation.laplace.latent_structure import LatentStructure
from sojourn.estimation.laplace.outer_problem import LaplaceRun
from sojourn.estimation.laplace.reparameterisation import Reparameterisation
from sojourn.estimation.laplace.uncertainty import MarginalUncertainty, marginal_uncertainty
from sojourn.estimation.mle.estimate import Estimate
from sojourn.kernels.threads import serial_algebra
from sojourn.model.likelihood.e_step import evaluate
from sojourn.model.parameterised import Parameterised
from sojourn.model.random_effects.binding import Groups
from sojourn.model.random_effects.inner_problem import EXACT, JointDensity, conditional_mode
from sojourn.model.random_effects.restarts import best_ordered_mode, order_notes
from sojourn.model.random_effects.shifts import shifted

_ORDERED = (
    "Their effects are the most probable that keep the population's order, while the log-likelihood and the "
    "population's estimates allow for either order."
)
_VANISHING = (
    "it stopped where a group's most probable effects jump, so Laplace's approximation is poor and the standard "
    "errors cannot be trusted. Try fewer random effects, or model.sample"
)
_HELD = (
    "In {} the random effects are far from Normal given the data, as when two states all but coincide, so the "
    "log-likelihood may be off by about 1 for each."
)
_CAUTION = 4.0  # a spike spoils second derivatives from further off than it moves the maximum


@dataclass(frozen=True, eq=False)
class MarginalEstimate(Estimate):
    """Its problem carries each sequence's effects, so `evaluate(problem, coefficients)` has the states right.

    The log-likelihood has the groups' effects integrated out, and each smooth at its fitted curve.
    """

    coordinates: Reparameterisation = field(kw_only=True)
    ordered: JointDensity = field(kw_only=True)  # the mode that gave the effects, with no states exchanged

    @cached_property
    @serial_algebra
    def uncertainty(self) -> MarginalUncertainty:
        coordinates = self.coordinates
        if (unstable := coordinates.origin.unstable(coordinates.axes, _CAUTION)).any():
            coordinates = Reparameterisation(coordinates.latent, coordinates.origin.holding(unstable))
        return marginal_uncertainty(coordinates, evaluate(self.problem, self.coefficients))

    @cached_property
    def effect_errors(self) -> dict[str, Array]:
        """(groups, effects) by grouping column, with the uncertainty of the parameters."""
        origin, root = self.uncertainty.coordinates.origin, self.coordinates.root
        hessian = origin.hessian if self.ordered is origin.mode else self.ordered.hessian
        conditional = (root @ hessian.covariances @ root.T).diagonal(axis1=1, axis2=2)
        return self.coordinates.latent.by_group(np.sqrt(conditional + self.uncertainty.effect_variances))

    @cached_property
    @serial_algebra
    def _freedom(self) -> Array:
        """By place in the flat vector: 1, or if penalised, the share of its prior variance that the data remove."""
        latent, origin, axes = self.coordinates.latent, self.coordinates.origin, self.coordinates.axes
        variances = origin.hessian.covariances[0].diagonal()[latent.of_smooths]
        if len(axes):
            places = origin.mode.design.pattern.places[0, latent.of_smooths]
            variances = variances + (origin.sensitivity(axes)[1][places] ** 2).sum(axis=1)
        freedom = np.ones(self.problem.layout.size)
        freedom[latent.penalised] = np.clip(1 - variances, 0, 1)
        return freedom

    @cached_property
    def effective_df(self) -> dict[str, float]:
        """By the key of each smooth, over all its states; a straight line counts 1."""
        layout, result = self.problem.layout, {}
        for sds, _ in layout.random.penalties.members:
            block = layout.keys[sds.like]
            places = block.index[block.slots[sds.like].where]
            result[sds.like] = float(self._freedom[np.unique(places[places >= 0])].sum())
        return result

    @property
    def n_parameters(self) -> float:
        """A smooth counts its effective degrees of freedom, in place of its coefficients and its sd."""
        layout, informed = self.problem.layout, super().n_parameters
        if not layout.random.smooth_keys:
            return informed
        sds = sum(len(np.unique(b.index[b.free])) for b, _ in layout.random.penalties.members)
        return informed - sds - float((1 - self._freedom).sum())


def estimate_at(
    latent: LatentStructure, run: LaplaceRun, reason: str, starts: int, notes: list[str]
) -> MarginalEstimate:
    problem, laplace = latent.problem, run.laplace
    mode = conditional_mode(laplace.mode, EXACT, laplace.mode.hessian)
    coordinates = Reparameterisation(latent, LaplaceApproximation(mode, laplace.held))
    flat, vanished = latent.flat_at(mode), latent.independent[coordinates.at_zero[latent.sd_number]]
    flat[latent.sd_place[vanished]] = -np.inf
    ordered = best_ordered_mode(mode, flat)
    by_sequence = ordered.effects
    by_sequence[:, vanished] = 0
    effects = latent.by_group(by_sequence)
    held = int(laplace.is_held.sum())
    doubts = (_HELD.format(f"{held} sequence{'s' * (held > 1)}"),) if held else ()
    return MarginalEstimate(
        shifted(problem, by_sequence[:, : latent.of_smooths.start]) if effects else problem,
        flat,
        _log_likelihood(latent, mode, flat),
        run.converged,
        _VANISHING if run.is_vanishing else reason,
        run.iterations,
        starts,
        run.starts,
        (*notes, *doubts, *order_notes(mode, ordered, _ORDERED)),
        doubts,
        effects=effects,
        coordinates=coordinates,
        ordered=ordered,
    )


def _log_likelihood(latent: LatentStructure, mode: JointDensity, flat: Array) -> float:
    """Of the data as recorded, with the groups' effects integrated out, and the smooths not."""
    problem = latent.problem
    if len(latent.penalised) and latent.columns:
        tensors = problem.to_user(problem.layout.unpack(flat))
        model = Parameterised(problem.layout, tensors, latent.by_group(mode.effects))
        return Groups(model, problem.steps, problem.unscored).log_likelihood(search=False)
    value = mode.log_integral if latent.columns else mode.log_likelihoods.sum()
    return float(value + problem.log_jacobian.sum())
