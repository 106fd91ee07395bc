"""Ranking: several models fitted to the same observations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from sojourn.api.arguments import generator
from sojourn.api.fit import Fit
from sojourn.arrays import Seed
from sojourn.diagnostics import text
from sojourn.diagnostics.selection import ranking
from sojourn.diagnostics.selection.choice import CRITERIA, Choice, by_criterion, by_holdout, by_test
from sojourn.diagnostics.selection.holdout import is_amount, score_last_part, score_other_data
from sojourn.errors import SojournError, unknown, warn
from sojourn.estimation.maximum_likelihood import FitOptions
from sojourn.model.likelihood.estimable import bind_for_estimation
from sojourn.model.spec.spec import Spec
from sojourn.report.drawing import Figure
from sojourn.report.drawing.panels import arrange
from sojourn.report.pages import page, printing
from sojourn.report.plots.ranking import ranking_panel


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """Several models fitted to the same observations, made by `Model.select` and `compare`.

    Attributes
    ----------
    fits : tuple of Fit
        In the order given, as the rows of `table` are.

    Examples
    --------
    >>> ranking = model.select(data, [1, 2])
    >>> ranking.best is ranking.fits[1]
    True
    """

    fits: tuple[Fit, ...]
    _table: pd.DataFrame
    _choice: Choice

    @property
    def table(self) -> pd.DataFrame:
        """The figures by which the models are compared.

        Returns
        -------
        DataFrame
            A row a model: its log-likelihood, parameter count, AIC, BIC and ICL; with a holdout, its `held_out`
            score. `p_value` is an upper limit from the bootstrap test against the next smaller model; NaN where
            none was run.

        Examples
        --------
        >>> len(model.select(data, [1, 2]).table)
        2
        """
        return self._table.copy()

    @property
    def best(self) -> Fit:
        """The chosen fit, to all the data. `reason` says why.

        Returns
        -------
        Fit

        Examples
        --------
        >>> model.select(data, [1, 2]).best.states
        [0, 1]
        """
        return self.fits[self._choice.best]

    @property
    def reason(self) -> str:
        """Why `best` was chosen, in one sentence.

        Returns
        -------
        str

        Examples
        --------
        >>> "BIC" in model.select(data, [1, 2], criterion="bic").reason
        True
        """
        return self._choice.reason

    @property
    def notes(self) -> tuple[str, ...]:
        """`reason`, and what else there is to say about the fits.

        Returns
        -------
        tuple of str

        Examples
        --------
        >>> ranking = model.select(data, [1, 2])
        >>> ranking.notes[0] == ranking.reason
        True
        """
        estimates = [fit._estimate for fit in self.fits]
        return (self.reason, *ranking.ranking_notes(self._table, estimates, self._choice.best))

    @property
    def _comparison(self) -> printing.PrintedRanking:
        return printing.PrintedRanking(self.table, self.notes, self._choice.best)

    def plot(self, *, ax: Any = None) -> "Figure":
        """AIC and BIC by the number of states, with a line for each form of model.

        Parameters
        ----------
        ax : Axes or list of Axes, optional
            Your own axes, one for each panel.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = model.select(data, [1, 2]).plot()
        """
        return arrange([ranking_panel(self.table)], ax)

    def report(self, path: str | Path, seed: Seed = 0) -> Path:
        """Write the report of the best fit, with the comparison in it.

        Parameters
        ----------
        path : str or Path
            The file to write.
        seed : int, Generator or None
            For the random numbers.

        Returns
        -------
        Path
            The file.

        Examples
        --------
        >>> model.select(data, [1, 2]).report("ranking.html").name
        'ranking.html'
        """
        return self.best._report(path, seed, ranking=self._comparison)

    def _repr_html_(self) -> str:
        return page.fragment(printing.ranking(self._comparison))

    def __repr__(self) -> str:
        return text.paragraphs(ranking.ranking_text(self.table), text.bullets(self.notes))


def rank(
    specs: Sequence[Spec],
    data: Any,
    seed: Seed,
    options: FitOptions,
    holdout: Any = None,
    criterion: str | None = None,
    tests_states: bool = True,
) -> Ranking:
    """`tests_states` says that the specs differ only in their states, so that the bootstrap test can choose."""
    if not specs:
        raise SojournError("There is nothing to compare: give at least one model, or one number of states.")
    if criterion is not None and not (isinstance(criterion, str) and criterion.lower() in CRITERIA):
        raise unknown("criterion", criterion, CRITERIA)
    if criterion is not None and holdout is not None:
        raise SojournError("criterion and holdout are two ways to choose. Give one of them.")
    problems = ranking.on_same_observations([bind_for_estimation(spec, data) for spec in specs])
    problems, estimates = ranking.fit_with_starts(problems, options, generator(seed))
    table = ranking.ranking_table(estimates)
    if holdout is not None:
        if is_amount(holdout):
            held_out = score_last_part(problems, holdout, options, generator(seed))
        else:
            held_out = score_other_data(estimates, holdout)
        table["held_out"] = held_out.scores
        choice = by_holdout(table, estimates, held_out)
    elif criterion is None and tests_states:
        choice = by_test(table, estimates, options, generator(seed))
        table["p_value"] = pd.Series(choice.p_values, dtype=float)
        estimates = [
            replace(item, states_p_value=p) for item, p in zip(estimates, table.p_value, strict=True)
        ]
    else:
        choice = by_criterion(table, estimates, criterion and criterion.lower())
    warn(estimates[choice.best].doubts, depth=2)
    return Ranking(tuple(map(Fit, estimates)), table, choice)
