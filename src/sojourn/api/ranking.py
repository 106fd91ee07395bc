"""Ranking: several models fitted to the same observations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from sojourn.api.arguments import generator
from sojourn.api.fit import Fit
from sojourn.api.reporting import write_report
from sojourn.arrays import Seed
from sojourn.diagnostics import selection, text
from sojourn.diagnostics.holdout import HeldOut, is_amount, score_last_part, score_other_data
from sojourn.errors import SojournError
from sojourn.estimation.maximum_likelihood import Options
from sojourn.model.estimable import bind_for_estimation
from sojourn.model.spec import Spec
from sojourn.report import page, printing
from sojourn.report.panels import arrange
from sojourn.report.ranking import ranking_panel

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """Made by `Model.select` and `compare`. `fits` and the rows of `table` are in the order given."""

    fits: tuple[Fit, ...]
    _held_out: HeldOut | None = None

    @property
    def table(self) -> pd.DataFrame:
        """Log-likelihood, parameter count, AIC and BIC of each model; with a holdout, its `held_out` score."""
        table = selection.ranking_table([fit._estimate for fit in self.fits])
        return table if self._held_out is None else table.assign(held_out=self._held_out.scores)

    @property
    def best(self) -> Fit:
        """The fit with the lowest AIC; with a holdout, the one that scores it best, as fitted to all the data."""
        if self._held_out is not None and max(self._held_out.scores) > -math.inf:
            return self.fits[self._held_out.best]
        return min(self.fits, key=lambda fit: fit.aic)

    @property
    def notes(self) -> tuple[str, ...]:
        notes = selection.ranking_notes(self.table, [fit._estimate for fit in self.fits])
        return notes if self._held_out is None else (self._held_out.note(self.table), *notes)

    @property
    def _comparison(self) -> printing.Comparison:
        return printing.Comparison(self.table, self.notes, self.fits.index(self.best))

    def plot(self, *, ax: Any = None) -> "Figure":
        """AIC and BIC by the number of states, with a line for each form of model."""
        return arrange([ranking_panel(self.table)], ax)

    def report(self, path: str | Path, seed: Seed = 0) -> Path:
        """Write the report of the best fit, with the comparison in it."""
        return write_report(self.best, path, seed, ranking=self._comparison)

    def _repr_html_(self) -> str:
        return page.fragment(printing.ranking(self._comparison))

    def __repr__(self) -> str:
        return text.paragraphs(selection.ranking_text(self.table), text.bullets(self.notes))


def rank(specs: Sequence[Spec], data: Any, seed: Seed, options: Options, holdout: Any = None) -> Ranking:
    if not specs:
        raise SojournError("There is nothing to compare: give at least one model, or one number of states.")
    problems = selection.on_same_observations([bind_for_estimation(spec, data) for spec in specs])
    held_out = score_last_part(problems, holdout, options, generator(seed)) if is_amount(holdout) else None
    estimates = selection.fit_all(problems, options, generator(seed))
    if held_out is None and holdout is not None:
        held_out = score_other_data(estimates, holdout)
    return Ranking(tuple(map(Fit, estimates)), held_out)
