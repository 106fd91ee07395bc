"""A model with values for its parameters: what the layers below the API know of an HMM."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.model.chains.bound import ChainValues
from sojourn.model.likelihood.plain import PlainModel
from sojourn.model.likelihood.problem import Problem, steps_of
from sojourn.model.parameters.values import FAR_FROM_ZERO, as_numbers, check_intercepts, squeezed
from sojourn.model.random_effects.binding import Groups
from sojourn.model.spec.layout import Layout, Parameters, Tensors
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.steps import Steps


@dataclass(frozen=True, eq=False)
class Parameterised:
    """The tensors are in the user's units, on the link scale, where nothing underflows."""

    layout: Layout
    tensors: Tensors
    effects: Mapping[str, Array] = field(default_factory=dict)  # (known groups, effects) by grouping column
    doubts: tuple[str, ...] = ()  # about the estimation that gave these values

    @property
    def spec(self) -> Spec:
        return self.layout.spec

    @cached_property
    def parameters(self) -> Parameters:
        with np.errstate(over="ignore"):
            return read_only(self.layout.parameters(self.tensors))

    @cached_property
    def constant_chain(self) -> ChainValues | None:
        """The chain, if it is the same for all data that have no long gap."""
        chain = self.layout.chain
        if self.layout.random.groupings or not chain.is_constant:
            return None
        steps = Steps({}, np.array([1]), pd.RangeIndex(1))
        return chain.bind(steps, self.spec.scope(steps)).at(self.tensors)

    @cached_property
    def plain(self) -> PlainModel | None:
        return PlainModel.prepare(self.layout, self.tensors, self.constant_chain)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "plain"}  # it holds closures

    def bind(self, data: Any) -> Problem:
        """A problem that takes `tensors` as they are."""
        steps = steps_of(self.spec, data)
        if self.layout.random.groupings:
            groups = Groups(self, steps)
            return groups.with_effects(groups.estimated())
        chain = None if len(steps.omitted) else self.constant_chain
        return Problem(self.layout, steps, solved=(self.tensors, chain) if chain else None)


def read_only(parameters: Parameters) -> Parameters:
    copies = {key: np.array(values) for key, values in parameters.items()}
    for values in copies.values():
        values.flags.writeable = False
    return copies


def given(spec: Spec, parameters: Mapping[str, Any]) -> Parameterised:
    """A spec with the user's values, checked."""
    if not isinstance(parameters, Mapping):
        raise SojournError('Parameters must be a dict by key, such as {"transitions": ..., "y.mean": ...}.')
    parameters = dict(parameters)
    stated = parameters.pop("initial", None) if spec.initial == "stationary" else None
    emissions = tuple(family.complete(parameters) for family in spec.emissions)
    layout = Layout(
        replace(spec, emissions=emissions, initial_unsaid=False, silent=_silent(spec, parameters))
    )
    model = Parameterised(layout, layout.tensors(parameters))
    for family in layout.spec.emissions:
        family.check_values(model.parameters)
    if spec.initial == "stationary":
        _check_stationary(model, stated)
    for key, block in layout.blocks.items():
        check_intercepts(block, model.tensors[key])
    return model


def _silent(spec: Spec, parameters: Mapping[str, Any]) -> dict[str, list[int]]:
    """By emission, the states whose first parameter is left as None or NaN, unless all are."""
    given, silent = {squeezed(key): values for key, values in parameters.items()}, {}
    for family in spec.emissions:
        key = f"{family.column}.{family.parameters[0].name}"
        values = np.atleast_1d(as_numbers(key, given.get(squeezed(key), 0)))
        blank = np.isnan(values).all(axis=tuple(range(1, values.ndim)))
        if len(blank) == spec.states and blank.any() and not blank.all():
            silent[family.column] = np.flatnonzero(blank).tolist()
    return silent


def _check_stationary(model: Parameterised, stated: Any) -> None:
    chain = model.layout.chain
    with np.errstate(over="ignore"):
        values = chain.intercepts(model.tensors)
    if not chain.has_stationary(values):
        remedy = f" {FAR_FROM_ZERO}" if chain.factors else ""
        raise SojournError(
            "These transitions split the states into groups that never meet, so there is no single stationary "
            f'distribution. Use initial="free", "uniform" or fixed probabilities.{remedy}'
        )
    if stated is not None:
        implied, stated = chain.stationary(values)[:, 0], as_numbers("initial", stated)
        if stated.shape != implied.shape or not np.allclose(stated, implied, atol=1e-4):
            raise SojournError(
                'This model has a stationary start, so "initial" follows from the transitions. Leave it out, '
                'or make the model with initial="free" or with these probabilities.'
            )
