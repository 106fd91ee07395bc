"""HMM: a model with parameter values."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sojourn.api.fleet import Fleet
from sojourn.api.queries import Queries
from sojourn.api.tracker import load_tracker
from sojourn.diagnostics.summaries.fleet import doubts
from sojourn.diagnostics.summaries.summary import describe, result_text
from sojourn.diagnostics.summaries.tables import state_table
from sojourn.errors import SojournError, warn
from sojourn.inference.online.state_file import is_state_file
from sojourn.model import fleet
from sojourn.model.description import read_model
from sojourn.model.of_group import of_group
from sojourn.model.parameterised import Parameterised
from sojourn.model.renaming import Names, renamed_layout
from sojourn.report.pages import page, printing
from sojourn.study.distinctiveness import with_distinctiveness


@dataclass(frozen=True, eq=False, repr=False)
class HMM(Queries):
    """A hidden Markov model with parameter values, and no data.

    It is made by `Model.given`, `Fit.hmm`, `Posterior.hmm` or `load`.

    Examples
    --------
    >>> hmm.decode([0.1, 4.2]).tolist()
    [0, 1]
    """

    _values: Parameterised

    @property
    def _model(self) -> Parameterised:
        return self._values

    def with_distinctiveness(self, distinctiveness: float) -> "HMM":
        """The same model with the states' emissions moved together or apart.

        Parameters
        ----------
        distinctiveness : float
            The `distinctiveness` to reach, between 0 and 1.

        Returns
        -------
        HMM

        Examples
        --------
        >>> round(hmm.with_distinctiveness(0.5).distinctiveness, 2)
        0.5
        """
        return HMM(with_distinctiveness(self._model, distinctiveness))

    def for_group(self, label: Any = None, /, **labels: Any) -> "HMM":
        """A fitted group's own HMM, as `for_group("s01")` or `for_group(site="north", id="s01")`.

        The effects of a grouping that is left out are zero, so `for_group()` is the typical group.

        Parameters
        ----------
        label : optional
            The group, if the model has one grouping.
        **labels
            The group in each grouping, by column.

        Returns
        -------
        HMM
            With that group's effects added to the parameters, and no random effects.

        Examples
        --------
        >>> people = sj.Model(2, sj.Normal("y", mean="(1 | id)"), sequence="id")
        >>> panel = data.assign(id=np.arange(300) // 100, y=data.y + np.arange(300) // 100)
        >>> people.fit(panel, starts=1).hmm.for_group(2).parameters["y.mean"].shape
        (2,)
        """
        groups = self._model.spec.groups
        if not groups or (label is not None and len(groups) > 1):
            remedy = (
                f"Name the column, as in for_group({groups[0]}=...)."
                if groups
                else "Add (1 | id) to a formula."
            )
            raise SojournError(f"This model has {len(groups) or 'no'} groupings of random effects. {remedy}")
        return HMM(of_group(self._model, labels if label is None else labels | {groups[0]: label}))

    def __repr__(self) -> str:
        heading = f"HMM: {describe(self._model.spec)}"
        return result_text(heading, state_table(self._model, None), self._model.doubts)

    def _repr_html_(self) -> str:
        heading = f"HMM: {describe(self._model.spec)}"
        return page.fragment(printing.overview(heading, state_table(self._model, None), self._model.doubts))

    def rename_states(self, names: Names) -> "HMM":
        """A copy in which the states have names.

        Parameters
        ----------
        names : list or dict
            A name for each state, or by state for some of them.

        Returns
        -------
        HMM

        Examples
        --------
        >>> hmm.rename_states(["low", "high"]).states
        ['low', 'high']
        """
        return HMM(replace(self._model, layout=renamed_layout(self._model.layout, names)))


def load(path: str | Path) -> Any:
    """Read a file that `save` wrote, or a TOML description with a [parameters] table.

    Parameters
    ----------
    path : str or Path
        The file.

    Returns
    -------
    HMM, Fleet or Tracker
        A `Fleet` of HMMs if a fleet saved it. A `Tracker`, under the model that it was saved with, if the file is a
        tracker's state.

    Examples
    --------
    >>> fit.save("model.json")
    >>> sj.load("model.json").score(data) == fit.score(data)
    True
    """
    if fleet.is_fleet_file(path):
        models = load_fleet(path, depth=2)
        return Fleet(models, {label: HMM(model) for label, model in models.models.items()})
    return load_tracker(path) if is_state_file(path) else load_hmm(path, depth=2)


def load_fleet(path: str | Path, depth: int = 1) -> fleet.GroupModels:
    models = fleet.load(path)
    warn((f"When the fleet in {path} was estimated, {doubt}" for doubt in doubts(models)), depth)
    return models


def load_hmm(path: str | Path, depth: int = 1) -> HMM:
    model = read_model(path)
    warn((f"When the model in {path} was estimated: {doubt}" for doubt in model.doubts), depth)
    return HMM(model)
