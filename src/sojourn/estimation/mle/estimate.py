"""What maximum likelihood found."""

import math
from dataclasses import dataclass, field
from functools import cached_property

from sojourn.arrays import Array
from sojourn.estimation.uncertainty.standard_errors import Uncertainty, observed_uncertainty
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised


@dataclass(frozen=True, eq=False)
class Estimate:
    problem: Problem
    coefficients: Array  # the flat vector, in the problem's internal units
    log_likelihood: float  # of the data as recorded
    converged: bool
    reason: str  # why the optimiser stopped
    iterations: int  # that the winning start took
    starts: int
    starts_at_optimum: int
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()  # all that a user must be warned of
    idle_parameters: int = 0  # of the layout's, on which the data have no bearing
    states_p_value: float = math.nan  # of select's bootstrap test against the next smaller model, if it ran
    effects: dict[str, Array] = field(default_factory=dict)  # (groups, effects) by grouping column

    @cached_property
    def model(self) -> Parameterised:
        tensors = self.problem.to_user(self.problem.layout.unpack(self.coefficients))
        return Parameterised(self.problem.layout, tensors, self.effects, self.doubts)

    @cached_property
    def uncertainty(self) -> Uncertainty:
        return observed_uncertainty(self.problem, self.coefficients)

    @property
    def log_jacobian(self) -> float:
        return float(self.problem.log_jacobian.sum())

    @property
    def n_parameters(self) -> float:
        return self.problem.layout.size - self.idle_parameters

    @property
    def aic(self) -> float:
        return -2 * self.log_likelihood + 2 * self.n_parameters

    @property
    def bic(self) -> float:
        return -2 * self.log_likelihood + math.log(self.problem.observations) * self.n_parameters
