"""A table of covariates, stretched to any number and length of sequences."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.formulas.factors import Cyclic
from sojourn.inference.simulate.grid import as_columns
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.steps import Steps


@dataclass(frozen=True)
class Covariates:
    """JSON-ready. Rows are used in order, and from the top again when they run out.

    If the table has sequences of its own, simulated sequences take them in turn, each from its first row.
    """

    columns: dict[str, list[Any]]
    ends: list[int]  # one past the last row of each of the table's sequences; empty if it has none
    start: str | float | None = None  # the first time

    def laid_out(self, length: int, sequences: int, groups: Iterable[str]) -> dict[str, Array]:
        """A row for each step of each sequence. Each turn through the table brings new `groups`."""
        rows, turns = np.arange(length * sequences), np.zeros(1, int)
        if self.ends:
            bounds, (turns, own) = np.array([0, *self.ends]), np.divmod(rows // length, len(self.ends))
            rows = bounds[own] + rows % length % np.diff(bounds)[own]
        columns = {name: pd.Series(own).to_numpy()[rows % len(own)] for name, own in self.columns.items()}
        for name in columns.keys() & groups:
            codes, labels = pd.factorize(columns[name])
            columns[name] = codes + turns * len(labels)
        return columns


def _plain(values: Any) -> list[Any]:
    series = pd.Series([values] if np.ndim(values) == 0 else values).astype(object)
    cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in series]
    return [None if pd.isna(c) else c if isinstance(c, str | int | float) else str(c) for c in cells]


def read_covariates(given: Any, specs: Iterable[Spec]) -> Covariates:
    """What these models need of a user's frame or dict."""
    table, specs = as_columns(given), list(specs)
    needed = dict.fromkeys(name for spec in specs for name in (*spec.covariates, *spec.groups))
    separators = [
        name for spec in specs for name in (*(spec.sequence or ["sequence"]), *spec.groups) if name in table
    ]
    times = [spec.time for spec in specs if spec.time in table]
    if table and not (needed or times):
        raise SojournError("covariates were given, but no formula of the model reads any. Leave them out.")
    columns = {name: _plain(table[name]) for name in (*needed, *separators) if name in table}
    for name in (name for name, values in columns.items() if not values):
        raise SojournError(f"The covariate {name!r} has no rows.")
    start = _plain(pd.Series(table[times[0]]).iloc[:1])[0] if times else None
    if not separators:
        return Covariates(columns, [], start)
    count = max(map(len, columns.values()))
    if any(len(values) not in (1, count) for values in columns.values()):
        raise SojournError(f"Beside {separators[0]!r}, covariates must be single values or have one length.")
    frame = pd.DataFrame({name: values * (count // len(values)) for name, values in columns.items()})
    owners = frame.groupby(list(dict.fromkeys(separators)), sort=False, dropna=False).ngroup().to_numpy()
    frame = frame.iloc[np.argsort(owners, kind="stable")]
    columns = {name: _plain(frame[name]) for name in needed if name in frame}
    return Covariates(columns, np.bincount(owners).cumsum().tolist(), start)


def pilot_covariates(spec: Spec, steps: Steps) -> Covariates:
    """Those of the fitted data. A column that only cycles read is left to run on evenly."""

    def runs_on(name: str) -> bool:
        users = [factor for factor in spec.factors.values() if name in dict(factor.reads)]
        return all(isinstance(f, Cyclic) and f.reads == ((name, 0),) and f.advance(None) for f in users)

    names = [name for name in spec.covariates if not runs_on(name)] + list(spec.groups)
    columns = {name: _plain(steps.columns[name]) for name in names}
    start = None if steps.time is None else _plain(steps.time[:1])[0]
    return Covariates(columns, steps.ends.tolist() if columns and len(steps.ends) > 1 else [], start)
