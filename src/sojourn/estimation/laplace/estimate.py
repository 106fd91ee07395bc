"""What maximum marginal likelihood found."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.laplace.marginal import Marginal
from sojourn.estimation.laplace.optimiser import Ascent, LaplaceOptimiser
from sojourn.estimation.laplace.reparameterisation import Reparameterisation
from sojourn.estimation.laplace.uncertainty import MarginalUncertainty, marginal_uncertainty
from sojourn.estimation.mle.estimate import Estimate
from sojourn.kernels.threads import serial_algebra
from sojourn.model.likelihood.e_step import evaluate
from sojourn.model.parameterised import Parameterised
from sojourn.model.random_effects.binding import Groups
from sojourn.model.random_effects.modes import EXACT, Point, climb
from sojourn.model.random_effects.restarts import best_ordered_mode, order_notes
from sojourn.model.random_effects.shifts import shifted

_ORDERED = (
    "Their effects are the most probable that keep the population's order, while the log-likelihood and the "
    "population's estimates allow for either order."
)
_CAUTION = 4.0  # a spike spoils second derivatives from further off than it moves the maximum


@dataclass(frozen=True, eq=False)
class MarginalEstimate(Estimate):
    """Its problem carries each sequence's effects, so `evaluate(problem, coefficients)` has the states right.

    The log-likelihood has the groups' effects integrated out, and each smooth at its fitted curve.
    """

    chart: Reparameterisation = field(kw_only=True)
    effects: dict[str, Array] = field(kw_only=True)
    ordered: Point = field(
        kw_only=True
    )  # the mode that they come from, in which no group's states are exchanged

    @cached_property
    def model(self) -> Parameterised:
        layout = self.problem.layout
        tensors = self.problem.to_user(layout.unpack(self.coefficients))
        return Parameterised(layout, tensors, self.effects, self.doubts)

    @cached_property
    @serial_algebra
    def uncertainty(self) -> MarginalUncertainty:
        chart = self.chart
        if (erratic := chart.origin.erratic(chart.axes, _CAUTION)).any():
            chart = Reparameterisation(chart.latent, chart.spreads, chart.origin.holding(erratic))
        return marginal_uncertainty(chart, evaluate(self.problem, self.coefficients))

    @cached_property
    def effect_errors(self) -> dict[str, Array]:
        """(groups, effects) by grouping column, with the uncertainty of the parameters."""
        errors, likeliest = self.uncertainty.effect_errors, self.chart.origin
        if self.ordered is likeliest.mode:
            return errors
        root = self.ordered.setting.root
        old, new = (
            self.chart.latent.by_group((root @ arrow.covariances @ root.T).diagonal(axis1=1, axis2=2))
            for arrow in (likeliest.arrow, self.ordered.arrow)
        )
        return {c: np.sqrt(new[c] + np.maximum(errors[c] ** 2 - old[c], 0)) for c in errors}

    @cached_property
    @serial_algebra
    def _bend_freedom(self) -> Array:
        """For each bend of a smooth, the share of its prior variance that the data remove."""
        chart, latent, mode = self.chart, self.chart.latent, self.chart.origin.mode
        if not len(latent.bends):
            return np.zeros(0)
        variances = chart.origin.arrow.covariances[0].diagonal()[latent.of_bends]
        if len(chart.axes):
            places = mode.setting.space.pattern.places[0, latent.of_bends]
            variances = variances + (chart.origin.following(chart.axes)[1][places] ** 2).sum(axis=1)
        return np.clip(1 - variances, 0, 1)

    @cached_property
    def effective_df(self) -> dict[str, float]:
        """By the key of each smooth, over all its states; a straight line counts 1."""
        layout = self.problem.layout
        freedom = np.ones(layout.size)
        freedom[self.chart.latent.bends] = self._bend_freedom
        result = {}
        for spread, _ in layout.random.penalties.members:
            block = layout.keys[spread.like]
            places = block.index[block.slots[spread.like].where]
            result[spread.like] = float(freedom[np.unique(places[places >= 0])].sum())
        return result

    @property
    def n_parameters(self) -> float:
        """A smooth counts its effective degrees of freedom, in place of its coefficients and its sd."""
        layout, informed = self.problem.layout, super().n_parameters
        if not layout.random.smooth_keys:
            return informed
        sds = sum(len(np.unique(b.index[b.free])) for b, _ in layout.random.penalties.members)
        return informed - sds - float((1 - self._bend_freedom).sum())


def estimate_at(
    mountaineer: LaplaceOptimiser, ascent: Ascent, reason: str, starts: int, notes: list[str]
) -> MarginalEstimate:
    problem, latent, spreads = mountaineer.problem, mountaineer.latent, mountaineer.spreads
    mode = climb(ascent.marginal.mode, EXACT, ascent.marginal.mode.arrow)
    chart = Reparameterisation(latent, spreads, Marginal(mode, ascent.marginal.held))
    flat, vanished = mountaineer.flat(mode), spreads.alone[chart.at_zero[spreads.owner]]
    flat[spreads.sd_place[vanished]] = -np.inf
    ordered = best_ordered_mode(mode, flat)
    by_sequence = ordered.effects
    by_sequence[:, vanished] = 0
    effects = latent.by_group(by_sequence)
    value = mode.log_integral + float(problem.log_jacobian.sum())
    if len(latent.bends) and effects:
        tensors = problem.to_user(problem.layout.unpack(flat))
        model = Parameterised(problem.layout, tensors, latent.by_group(mode.effects))
        value = Groups(model, problem.steps, problem.unscored).log_likelihood(search=False)
    elif len(latent.bends):
        value = float(mode.log_likelihoods.sum() + problem.log_jacobian.sum())
    return MarginalEstimate(
        shifted(problem, latent.by_grouping(by_sequence)) if effects else problem,
        flat,
        value,
        ascent.converged,
        reason,
        ascent.iterations,
        starts,
        ascent.starts,
        (*notes, *order_notes(mode, ordered, _ORDERED)),
        chart=chart,
        effects=effects,
        ordered=ordered,
    )
