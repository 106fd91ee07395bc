"""A model with values for its parameters: what the layers below the API know of an HMM."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.model.chains.markov.bound import Chain, expand_histories
from sojourn.model.chains.markov.matrices import Dynamics
from sojourn.model.chains.stationary import Stationary, all_meet
from sojourn.model.likelihood.problem import Problem, steps_of
from sojourn.model.parameters.values import FAR_FROM_ZERO, as_numbers, check_intercepts, squeezed
from sojourn.model.random_effects.binding import bind_groups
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
    def steady(self) -> Dynamics | None:
        """The chain, if it is the same for all data that have no long gap."""
        blocks = [block for key, block in self.layout.blocks.items() if key in ("transitions", "initial")]
        if self.layout.random.groupings or any(block.design.factors for block in blocks):
            return None
        steps = Steps({}, np.array([1]), pd.RangeIndex(1))
        return Chain(self.layout, steps, self.spec.scope(steps), False, False).dynamics(self.tensors)

    def bind(self, data: Any) -> Problem:
        """A problem that takes `tensors` as they are."""
        steps = steps_of(self.spec, data)
        if self.layout.random.groupings:
            return bind_groups(self, steps)
        solved = (self.tensors, self.steady) if self.steady and not len(steps.omitted) else None
        return Problem(self.layout, steps, solved=solved)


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
    states = model.spec.states
    matrices = expand_histories(model.parameters["transitions"].reshape(-1, states, 1))
    if not all_meet(matrices[0] > 0):
        raise SojournError(
            "These transitions split the states into groups that never meet, so there is no single stationary "
            'distribution. Use initial="free", "uniform" or fixed probabilities.'
            + f" {FAR_FROM_ZERO}"
            * bool(model.layout.blocks["transitions"].design.factors)
        )
    if stated is not None:
        shares = Stationary(matrices, np.zeros((1, 1), np.int32)).distributions[0, 0]
        implied, stated = shares.reshape(-1, states).sum(axis=0), as_numbers("initial", stated)
        if stated.shape != (states,) or not np.allclose(stated, implied, atol=1e-4):
            raise SojournError(
                'This model has a stationary start, so "initial" follows from the transitions. Leave it out, '
                'or make the model with initial="free" or with these probabilities.'
            )
