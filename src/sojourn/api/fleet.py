"""Fleet: a model for each group of a table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from sojourn.api.queries import Queries
from sojourn.api.tracker import Tracker, make_tracker
from sojourn.arrays import Seed
from sojourn.diagnostics.summaries import fleet as summaries
from sojourn.model import fleet
from sojourn.model.fleet import GroupModels
from sojourn.report.pages import page
from sojourn.timegrid.tables.columns import plain_label
from sojourn.timegrid.tables.groups import Label, users_label

Member = TypeVar("Member", bound=Queries)


@dataclass(frozen=True, eq=False, repr=False)
class Fleet(Mapping[Any, Member]):
    """A mapping from each group's label to its `Fit`, made by `Model.fit_each`. From `load`, to its `HMM`.

    The labels are sorted. With several columns in `by`, each is a tuple. A group that could not be fitted is in
    `failures` alone.

    Examples
    --------
    >>> fleet = model.fit_each(data.assign(sensor=["a"] * 150 + ["b"] * 150), by="sensor")
    >>> list(fleet), fleet["b"].n_observations
    (['a', 'b'], 150)
    """

    _models: GroupModels
    _members: dict[Label, Member]

    def __getitem__(self, label: Any) -> Member:
        key = tuple(map(plain_label, label if isinstance(label, tuple) else [label]))
        if key in self._models.failures:
            raise KeyError(f"{label!r} could not be fitted. {self._models.failures[key]}")
        if key not in self._members:
            raise KeyError(label)
        return self._members[key]

    def __iter__(self) -> Iterator[Any]:
        return map(users_label, self._members)

    def __len__(self) -> int:
        return len(self._members)

    @cached_property
    def _table(self) -> pd.DataFrame:
        return summaries.fleet_table(self._models)

    @property
    def table(self) -> pd.DataFrame:
        """The fits side by side.

        Returns
        -------
        DataFrame
            A row for each fitted group, by label: `n_observations`, `log_likelihood`, `n_parameters`, `aic`, `bic`,
            `converged`, a column for each estimate, such as "y.mean[0]", and `doubts`, which is mostly empty.

        Examples
        --------
        >>> fleet = model.fit_each(data.assign(sensor=data.index // 150), by="sensor")
        >>> fleet.table["y.mean[1]"].round().tolist()
        [4.0, 4.0]
        """
        return self._table.copy()

    @property
    def failures(self) -> dict[Any, str]:
        """Why each of the other groups could not be fitted.

        Returns
        -------
        dict of str
            By label.

        Examples
        --------
        >>> model.fit_each(data.assign(sensor=data.index // 150), by="sensor").failures
        {}
        """
        return {users_label(label): reason for label, reason in self._models.failures.items()}

    def tracker(
        self,
        seed: Seed = 0,
        *,
        known_states: bool | None = None,
        history: Any = None,
        state: str | Path | None = None,
        max_sequences: int | None = None,
    ) -> Tracker:
        """One filter for a live feed of all the groups, which takes each reading by its own group's model.

        A reading of a group without a model is skipped and flagged.

        Parameters
        ----------
        seed, known_states, history, state
            As for `HMM.tracker`.
        max_sequences : int, optional
            As for `HMM.tracker`, in each group.

        Returns
        -------
        Tracker

        Examples
        --------
        >>> tracker = model.fit_each(data.assign(sensor=data.index // 150), by="sensor").tracker()
        >>> tracker.update({"sensor": 1, "y": 4.5}).round()
        array([0., 1.])
        """
        return make_tracker(self._models, seed, known_states, history, state, max_sequences)

    def save(self, path: str | Path) -> None:
        """Write all the models, the table and the failures, but no data, to one JSON file for `sojourn.load`.

        Parameters
        ----------
        path : str or Path
            The file to write.

        Examples
        --------
        >>> model.fit_each(data.assign(sensor=data.index // 150), by="sensor").save("fleet.json")
        >>> sj.load("fleet.json")[1].states
        [0, 1]
        """
        fleet.save(self._models, path)

    def _repr_html_(self) -> str:
        heading, table, notes = summaries.outline(self._models, self._table)
        return page.fragment([page.paragraph(heading), page.table(table), page.bullets(notes)])

    def __repr__(self) -> str:
        return summaries.fleet_text(self._models, self._table)
