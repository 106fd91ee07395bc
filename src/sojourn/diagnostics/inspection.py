"""A model beside its data, with what several tables and plots need computed once."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError, unknown
from sojourn.estimation.mcmc.sampled import Sampled
from sojourn.estimation.mle.estimate import Estimate
from sojourn.families.base import Family
from sojourn.inference.at_covariates import transition_matrix
from sojourn.inference.states.averaging import mean_probabilities
from sojourn.inference.states.decoding import decode, state_probabilities
from sojourn.inference.states.new_data import check_informative
from sojourn.model.likelihood.e_step import EStep
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised
from sojourn.model.recursions.forward_backward import SMOOTHED
from sojourn.model.spec.layout import Tensors
from sojourn.timegrid.steps import Steps

Source = Estimate | Sampled | None  # where a model's values came from; None if they were given
_DRAWS = 1000  # for a band, which leaves 25 in each tail of a 95% interval
DRAWS_AVERAGED = 200  # for a posterior's state probabilities


@dataclass(frozen=True)
class Series:
    """One response column by step, NaN where it is missing."""

    family: Family
    modelled: Array

    @property
    def name(self) -> str:
        return self.family.column

    @property
    def label(self) -> str:
        """What its values are: the column, or its differences."""
        return self.family.response.label

    @cached_property
    def levels(self) -> list[str] | None:
        """The labels of a column that holds them."""
        if self.family.kind != "label":
            return None
        return [str(level) for level in self.family.recorded(np.zeros(1)).categories]

    @cached_property
    def values(self) -> Array:
        """In the user's units; for labels, positions in `levels`."""
        return self.modelled if self.levels else np.asarray(self.family.recorded(self.modelled), float)


@dataclass(frozen=True, eq=False)
class Inspection:
    model: Parameterised
    source: Source
    data: Steps | None

    @property
    def steps(self) -> Steps:
        if self.data is None:
            raise SojournError(
                "An HMM holds no data. Pass them to plot first, as in hmm.plot(data).states()."
            )
        return self.data

    @cached_property
    def problem(self) -> Problem:
        problem = self.model.bind(self.steps)
        check_informative(problem)
        return problem

    @cached_property
    def path(self) -> Array:
        return decode(self.problem, self.model.tensors)

    @cached_property
    def weights(self) -> Array:
        """(states, steps): P(state | all the data)."""
        return state_probabilities(self.problem, self.model.tensors, SMOOTHED)

    @cached_property
    def shares(self) -> Array:
        """Each state's share of the rows of the data: the mean of what `smoothed` gives; or of held steps."""
        if isinstance(self.source, Sampled):
            models = self.source.models(min(DRAWS_AVERAGED, math.prod(self.source.shape)))
            return self.steps.to_counted(mean_probabilities(self.problem, models, SMOOTHED)).mean(axis=1)
        return self.steps.to_counted(self.weights).mean(axis=1)

    @cached_property
    def transition_counts(self) -> Array:
        """(from, to): how often each move is expected to be made, whatever the covariates and the order."""
        return EStep(self.problem, self.model.tensors).moves

    @property
    def moves_are_averaged(self) -> bool:
        chain = self.model.layout.chain
        return chain.is_expanded or (bool(chain.factors) and self.data is not None)

    @property
    def usual_matrix(self) -> Array:
        """One matrix of transitions. Those that vary are averaged over the data, if there are any."""
        if not self.moves_are_averaged:
            return transition_matrix(self.model, None)
        counts = self.transition_counts
        return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)

    @cached_property
    def stacked_tensors(self) -> Tensors:
        """With a leading axis: of many draws for a posterior, and otherwise of length 1."""
        models = self.simulators(_DRAWS if isinstance(self.source, Sampled) else 1)
        return {key: np.array([model.tensors[key] for model in models]) for key in self.model.tensors}

    @cached_property
    def columns(self) -> dict[str, Series]:
        return {item.family.column: Series(item.family, item.series) for item in self.problem.columns}

    def chosen(self, column: str | Iterable[str] | None) -> list[Series]:
        """Of the responses so named, or of all, those that have a value."""
        is_list = isinstance(column, Iterable) and not isinstance(column, str)
        names: list[Any] = list(self.columns if column is None else column if is_list else [column])
        for name in names or [names]:
            if not isinstance(name, str) or name not in self.columns:
                raise unknown("response column", name, self.columns)
        named = [self.columns[name] for name in names]
        if not (present := [item for item in named if not np.isnan(item.modelled).all()]):
            raise SojournError(f"These data have no value of {named[0].name!r}, so there is nothing to draw.")
        return present

    def simulators(self, count: int) -> list[Parameterised]:
        """Models from which to simulate data sets: draws of a posterior, or else this one each time."""
        return self.source.models(count) if isinstance(self.source, Sampled) else [self.model] * count
