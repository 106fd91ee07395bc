"""Fit: the result of maximum likelihood."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from sojourn.api.hmm import HMM
from sojourn.api.queries import Queries
from sojourn.api.reporting import write_report
from sojourn.arrays import Seed
from sojourn.diagnostics.summaries.groups import random_effects_table
from sojourn.diagnostics.summaries.summary import Summary, brief, outline, summarise
from sojourn.estimation.mle.estimate import Estimate
from sojourn.model.parameterised import Parameterised
from sojourn.model.renaming import Names, renamed_problem
from sojourn.model.spec.layout import Parameters
from sojourn.report.pages import page, printing
from sojourn.timegrid.steps import Steps


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Queries):
    """Made by `Model.fit`."""

    _estimate: Estimate

    @property
    def _model(self) -> Parameterised:
        return self._estimate.model

    @property
    def _fitted_steps(self) -> Steps:
        return self._estimate.problem.steps

    @property
    def _source(self) -> Estimate:
        return self._estimate

    @property
    def hmm(self) -> HMM:
        """The fitted model, without the data."""
        return HMM(self._model)

    @property
    def log_likelihood(self) -> float:
        """Of the data as recorded, so it includes `log_jacobian`. With `diff(...)`, it is of those differences."""
        return self._estimate.log_likelihood

    @property
    def log_jacobian(self) -> float:
        """Subtract it from `log_likelihood` for the figure on the transformed scale."""
        return self._estimate.log_jacobian

    @property
    def n_parameters(self) -> float:
        """A whole number, unless a smooth adds its effective degrees of freedom."""
        return self._estimate.n_parameters

    @property
    def n_observations(self) -> int:
        """The steps at which some response was scored."""
        return self._estimate.problem.observations

    @property
    def aic(self) -> float:
        return self._estimate.aic

    @property
    def bic(self) -> float:
        return self._estimate.bic

    @property
    def converged(self) -> bool:
        """Whether the optimiser reached a maximum, and did not just stop. `reason` says which."""
        return self._estimate.converged

    @property
    def reason(self) -> str:
        return self._estimate.reason

    @property
    def doubts(self) -> tuple[str, ...]:
        """The reasons not to rely on this fit, of each of which `fit` gave a warning. Mostly there are none."""
        return self._estimate.doubts

    @property
    def iterations(self) -> int:
        """The steps of EM and of the quasi-Newton method that the winning start took."""
        return self._estimate.iterations

    @property
    def standard_errors(self) -> Parameters:
        """By key, from the observed information; computed when first asked for.

        0 for what is fixed or on the edge of its range, and infinite for what the data do not determine.
        """
        return dict(self._estimate.standard_errors)

    @property
    def random_effects(self) -> pd.DataFrame:
        """A row for each `effect` of each `group`: its estimate, standard_error, lower and upper, on the link scale."""
        return random_effects_table(self._estimate)

    def for_group(self, label: Any = None, /, **labels: Any) -> HMM:
        """A group's own HMM; see `HMM.for_group`."""
        return self.hmm.for_group(label, **labels)

    def summary(self, level: float = 0.95) -> Summary:
        """The table of the states, and every estimated parameter with its standard error and interval.

        Near the edge of a parameter's range, the interval comes from the profile likelihood.
        """
        return printing.PrintedSummary(**vars(summarise(self._estimate, level)))

    def rename_states(self, names: Names) -> "Fit":
        """A copy in which the states have these names: a list, or a dict for some of them."""
        return Fit(replace(self._estimate, problem=renamed_problem(self._estimate.problem, names)))

    def report(self, path: str | Path, seed: Seed = 0) -> Path:
        """Write one HTML file with what was found, whether to trust it, and the figures and tables."""
        return write_report(self, path, seed)

    def _repr_html_(self) -> str:
        return page.fragment(printing.overview(*outline(self._estimate)))

    def __repr__(self) -> str:
        return brief(self._estimate)
