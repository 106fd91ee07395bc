"""Short, complete data under a model without covariates, for which binding the emissions is most of a query's cost.

What depends on the model alone is prepared once. Data that are unusual in any way are left to `Problem`, which has
the checks and their messages. The densities are the same either way, to the last digit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.formulas.arithmetic import Scope
from sojourn.kernels.densities.scaling import column_peaks, exponentiate
from sojourn.kernels.recursions.forward_backward import NOTHING, EmissionBlock, ForwardOutput
from sojourn.model.chains.bound import ChainValues
from sojourn.model.emissions.bound_family import ResponseColumn
from sojourn.model.emissions.emission import Emission
from sojourn.model.likelihood.problem import Problem
from sojourn.model.recursions.emission_likelihoods import EmissionLikelihoods
from sojourn.model.recursions.forward_backward import Pass
from sojourn.model.spec.layout import Layout, Tensors
from sojourn.timegrid.steps import Steps

_BY_STEP = np.zeros(0, np.int32)
_MOST_DENSITIES = 10_000  # beyond so many, binding is a small share of a pass, and its blocks and tables gain
_MOST_REMEMBERED = 1000  # distinct values of a discrete response


@dataclass(eq=False)
class PlainProblem(Problem):
    """It has the log-densities at the `solved` coefficients, and binds its emissions only if more is asked."""

    table: Array | None = None  # (states, steps)

    def __post_init__(self) -> None:
        self.spec, self.ends, self.known = self.layout.spec, self.steps.ends, None
        if self.parent:
            self.table = None
            super().__post_init__()

    @cached_property
    def scope(self) -> Scope:  # type: ignore[override]
        return self.spec.scope(self.steps)

    @cached_property
    def emissions(self) -> list[Emission]:  # type: ignore[override]
        return self._bound_emissions()

    @cached_property
    def columns(self) -> list[ResponseColumn]:  # type: ignore[override]
        return [column for emission in self.emissions for column in emission.columns]

    @property
    def log_jacobian(self) -> Array:
        return np.zeros(len(self.ends))

    def run_pass(self, tensors: Tensors, keep: int) -> Pass:
        """The likelihood alone takes one block and no threads, whose set-up would take longer than the recursion."""
        if keep == NOTHING and (table := self._table_at(tensors)) is not None:
            operator, count = self.chain_at(tensors).operator, len(self.ends)
            densities, peaks = table.copy(), column_peaks(table)
            exponentiate(densities, peaks)
            block = EmissionBlock(densities, peaks, _BY_STEP, 0, len(peaks), 0, self.ends)
            out = ForwardOutput(
                np.zeros((len(table), 1)), np.zeros(count), np.empty(count), keep, np.empty((len(table), 0))
            )
            if operator.forward(block, out):
                return Pass(out.log_scales + np.log(out.remainders), out.kept, operator)
        return super().run_pass(tensors, keep)

    def _table_at(self, tensors: Tensors) -> Array | None:
        return self.table if self.solved and tensors is self.solved[0] else None

    def emission_likelihoods(self, tensors: Tensors, for_viterbi: bool = False) -> EmissionLikelihoods:
        if (table := self._table_at(tensors)) is None:
            return super().emission_likelihoods(tensors, for_viterbi)
        return EmissionLikelihoods(lambda steps: table[:, steps].copy(), len(table), self.ends)


class PlainModel:
    """A model whose chain and emissions are the same at every step."""

    def __init__(
        self, layout: Layout, solved: tuple[Tensors, ChainValues], emissions: list["_Emission"]
    ) -> None:
        self.layout, self.solved, self.emissions = layout, solved, emissions
        self.most_steps = _MOST_DENSITIES // layout.spec.states

    @classmethod
    def prepare(cls, layout: Layout, tensors: Tensors, chain: ChainValues | None) -> "PlainModel | None":
        spec = layout.spec
        if chain is None or layout.chain.is_expanded or spec.factors or spec.silent:
            return None
        if any(family.response.transformed for family in spec.margins):
            return None
        blank = Steps({name: np.full(1, np.nan) for name in spec.responses}, np.array([1]), pd.RangeIndex(1))
        emissions = []
        for emission in Problem(layout, blank).emissions:
            if (log_density := emission.constant_density(tensors)) is None:
                return None
            emissions.append(_Emission(emission, log_density))
        return cls(layout, (tensors, chain), emissions)

    def bind(self, steps: Steps) -> PlainProblem | None:
        spec = self.layout.spec
        if len(steps) > self.most_steps or len(steps.omitted) or spec.known_states in steps.columns:
            return None
        scope, total = spec.scope(steps), None
        for emission in self.emissions:
            if (table := emission.log_densities(scope)) is None:
                return None
            total = table if total is None else total + table
        return PlainProblem(self.layout, steps, total, solved=self.solved)


class _Emission:
    """A discrete one remembers the densities of the values that it has met."""

    def __init__(self, bound: Emission, log_density: Callable[[Array], Array]) -> None:
        self.family, self.log_density = bound.family, log_density
        self.remembers = bound.family.discrete and bound.series.ndim == 1
        self.memory = np.full(1, np.nan), np.empty((bound.states, 1))  # one tuple, as threads may share it

    def log_densities(self, scope: Scope) -> Array | None:
        """(states, steps); None if a value is missing, or one that the family cannot give."""
        y = self.family.read(scope)
        if self.remembers:
            values, table = self.memory
            places = values.searchsorted(y)  # NaN sorts last, so each is a place in the table
            if not np.count_nonzero(values[places] != y):
                return table.take(places, axis=1)
        if np.count_nonzero(self.family.in_support(y) & (y == y)) < y.size:
            return None
        if not self.remembers:
            return self.log_density(y)
        values = np.union1d(values[: -1 if len(values) < _MOST_REMEMBERED else 0], y)
        table = self.log_density(values)
        self.memory = np.append(values, np.nan), table
        return table.take(values.searchsorted(y), axis=1)
