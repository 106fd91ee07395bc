"""A truth at one size, and the data of each of its replications."""

import hashlib
import json
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError, whole_number
from sojourn.inference.simulate.grid import simulate_frame, simulation_grid
from sojourn.model.likelihood.problem import steps_of
from sojourn.model.parameterised import Parameterised
from sojourn.model.spec.layout import Layout
from sojourn.model.spec.spec import Spec
from sojourn.study.covariates import Covariates
from sojourn.study.entries import Entries
from sojourn.study.estimators import Estimator
from sojourn.timegrid.steps import Steps


@dataclass(frozen=True)
class Conditions:
    """What all scenarios of a study share."""

    estimator: Estimator
    seed: int
    missing: float
    covariates: Covariates
    model: Spec | None = None  # to fit, if not the truth's own
    same_data: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", whole_number("seed", self.seed, least=0))
        if not isinstance(self.missing, Real) or not 0 <= float(self.missing) < 1:
            raise SojournError(
                f"missing must be a share from 0 to below 1, such as 0.25, not {self.missing!r}."
            )
        if not isinstance(self.same_data, bool):
            raise SojournError(f"same_data must be true or false, not {self.same_data!r}.")
        object.__setattr__(self, "missing", float(self.missing))


def as_population(model: Parameterised) -> Parameterised:
    """The model without the groups that it was fitted to, so that each replication draws new ones."""
    if not model.spec.groups:
        return model
    learned = {text: facts for text, facts in model.spec.learned.items() if text in model.spec.factors}
    return Parameterised(Layout(replace(model.spec, learned=learned)), model.tensors)


@dataclass(frozen=True, eq=False)
class Scenario:
    name: str  # of the truth
    truth: Parameterised
    length: int
    sequences: int
    conditions: Conditions

    @property
    def labels(self) -> dict[str, Any]:
        """The first columns of every table."""
        return {"truth": self.name, "length": self.length, "sequences": self.sequences}

    @property
    def size(self) -> int:
        """The steps in each data set."""
        return self.length * self.sequences

    def digest(self, *parts: Any) -> str:
        """Stored studies rely on this never changing."""
        return hashlib.sha256(json.dumps([*self.labels.values(), *parts]).encode()).hexdigest()[:12]

    def seed(self, replication: int) -> int:
        """It does not depend on what else the study holds. Data are drawn with it, and fitted with it plus 1."""
        return int(self.digest(self.conditions.seed, int(replication)), 16)

    @cached_property
    def spec(self) -> Spec:
        """The model to fit. It takes levels and ranges from the truth, so that its parameters mean the same."""
        model, truth = self.conditions.model, self.truth.spec
        if model is None:
            return replace(truth, held={})  # those variance components were held for other data
        for column in set(model.responses) - set(truth.responses):
            raise SojournError(
                f"model= has the column {column!r}, which the truth {self.name!r} does not simulate."
            )
        levels = {family.column: family.levels or None for family in truth.emissions}
        emissions = tuple(
            family.replace(levels=levels[family.column]) if family.levels is None else family
            for family in model.emissions
        )
        return replace(model, emissions=emissions, learned={**truth.learned, **model.learned})

    @cached_property
    def entries(self) -> Entries:
        if self.conditions.model is None:
            return Entries(self.truth.layout, self.truth)
        return Entries(Layout(self.spec.learn(steps_of(self.spec, self.simulate(0)[0]))), self.truth)

    def _simulation_grid(self, spec: Spec) -> Steps:
        given, groups = self.conditions.covariates, (*self.truth.spec.groups, *self.spec.groups)
        columns = given.laid_out(self.length, self.sequences, groups)
        start = None if spec.time is None else given.start
        return simulation_grid(spec, self.length, self.sequences, columns, start)

    @cached_property
    def steps(self) -> Steps:
        return self._simulation_grid(self.truth.spec)

    @cached_property
    def _only_fitted(self) -> dict[str, Any]:
        """The columns that only the fitted model reads."""
        if self.conditions.model is None:
            return {}
        steps = self._simulation_grid(self.spec)
        return steps.columns | ({self.spec.time: steps.time} if self.spec.time else {})

    def simulate(self, replication: int) -> tuple[pd.DataFrame, Array]:
        """The data as a user would hold them, and their true states."""
        rng = np.random.default_rng(self.seed(0 if self.conditions.same_data else replication))
        frame = simulate_frame(self.truth, self.steps, rng)
        states = frame[frame.columns[-1]]
        for name in self._only_fitted.keys() - set(frame.columns):
            frame[name] = self._only_fitted[name]
        for column in self.truth.spec.responses if self.conditions.missing else ():
            frame[column] = frame[column].mask(rng.random(len(frame)) < self.conditions.missing)
        return frame, np.asarray(states.cat.codes if self.truth.spec.names else states, np.int64)

    def __getstate__(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}
