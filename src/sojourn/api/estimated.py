"""What a Fit and a Posterior both have."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from sojourn.api.arguments import generator
from sojourn.api.hmm import HMM
from sojourn.api.queries import Queries
from sojourn.arrays import Seed
from sojourn.diagnostics.checks import Check
from sojourn.diagnostics.summaries.groups import random_effects_table
from sojourn.io.files import refuse_overwrite
from sojourn.model.renaming import Names, renamed_problem
from sojourn.report.pages.document import write_report
from sojourn.report.pages.printing import PrintedRanking


class Estimated(Queries):
    """A subclass is made from its `_source` alone, which holds the problem that was solved."""

    _source: Any

    @property
    def hmm(self) -> HMM:
        """The model at the estimate, or at the posterior mean, without the data.

        Returns
        -------
        HMM

        Examples
        --------
        >>> fit.hmm.score(data) == fit.score(data)
        True
        """
        return HMM(self._model)

    @property
    def n_observations(self) -> int:
        """The steps at which some response was scored.

        Returns
        -------
        int

        Examples
        --------
        >>> fit.n_observations
        300
        """
        return self._source.problem.observations

    @property
    def random_effects(self) -> pd.DataFrame:
        """Each group's effects, on the link scale.

        Returns
        -------
        DataFrame
            A row for each `effect` of each `group`: its estimate, standard_error, lower and upper. For a posterior
            these are the mean, the sd and the equal-tailed interval.

        Examples
        --------
        >>> people = sj.Model(2, sj.Normal("y", mean="(1 | id)"), sequence="id")
        >>> panel = data.assign(id=np.arange(300) // 100, y=data.y + np.arange(300) // 100)
        >>> len(people.fit(panel, starts=1).random_effects)
        6
        """
        return random_effects_table(self._source)

    def for_group(self, label: Any = None, /, **labels: Any) -> HMM:
        """A fitted group's own HMM, as `HMM.for_group` gives it.

        Parameters
        ----------
        label : optional
            The group, if the model has one grouping.
        **labels
            The group in each grouping, by column.

        Returns
        -------
        HMM

        Examples
        --------
        >>> people = sj.Model(2, sj.Normal("y", mean="(1 | id)"), sequence="id")
        >>> panel = data.assign(id=np.arange(300) // 100, y=data.y + np.arange(300) // 100)
        >>> people.fit(panel, starts=1).for_group(id=2).parameters["y.mean"].shape
        (2,)
        """
        return self.hmm.for_group(label, **labels)

    def rename_states(self, names: Names) -> Self:
        """A copy in which the states have names.

        Parameters
        ----------
        names : list or dict
            A name for each state, or by state for some of them.

        Returns
        -------
        Fit or Posterior

        Examples
        --------
        >>> fit.rename_states(["low", "high"]).states
        ['low', 'high']
        """
        renamed = replace(self._source, problem=renamed_problem(self._source.problem, names))
        return type(self)(renamed)  # type: ignore[call-arg]

    def report(self, path: str | Path, seed: Seed = 0) -> Path:
        """Write one HTML file with what was found, whether to trust it, and the figures and tables.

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
        >>> fit.report("fit.html").name
        'fit.html'
        """
        return self._report(path, seed)

    def _report(
        self, path: str | Path, seed: Seed, check: Check | None = None, ranking: PrintedRanking | None = None
    ) -> Path:
        """`check` spares the work of checking again."""
        refuse_overwrite([path], [])
        check = self.check(seed=seed) if check is None else check
        return write_report(path, self._inspection, check, generator(seed), ranking)
