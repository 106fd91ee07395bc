"""A family bound to data: its cases, and their densities."""

import copy
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from sojourn.arrays import Array, kernel_view
from sojourn.errors import SojournError
from sojourn.families.base import Family
from sojourn.families.modifiers.inflated import POINTS
from sojourn.formulas.arithmetic import Scope
from sojourn.formulas.design import Inputs, distinct_rows
from sojourn.kernels.densities.cases import collect, gather, number_cases
from sojourn.model.parameters.block import Block
from sojourn.model.parameters.predictor import Predictor
from sojourn.model.recursions.chunks import case_blocks, each_block
from sojourn.model.spec.layout import Tensors

Densities = Callable[[slice], Array]  # a fresh (states, steps) array of log-densities for a block of steps
_MOST_KEPT = 2_000_000  # entries in a table of log-densities that is kept for its next use: 16 MB
_thread = threading.local()


@dataclass(frozen=True)
class ResponseColumn:
    """One response column by step, with a family of that column alone."""

    family: Family
    series: Array  # as the family models it, NaN where missing
    scored: Array

    @property
    def values(self) -> Array:
        """Those that are scored."""
        return self.series if self.scored.all() else self.series[self.scored]


class BoundFamily:
    """The family is evaluated once for each case: a scored step, or for discrete data a distinct one.

    Weights are the probabilities of the states, (states, steps). For a family of several columns, `series` and
    `y` have a first axis of columns, and a step is scored if any column is.
    """

    def __init__(
        self,
        family: Family,
        blocks: dict[str, Block],
        scope: Scope,
        groups: Array,
        for_estimation: bool,
        unscored: Mapping[str, Array],
    ) -> None:
        """`groups` holds the bounds of the stretches of steps whose coefficients may differ."""
        self.family, self.scope = family, scope
        self.keeps_table = for_estimation  # estimation asks for the same densities several times
        self.series = family.read(scope)
        inputs = {text: values for b in blocks.values() for text, values in b.design.inputs(scope).items()}
        present = ~np.isnan(self.series)
        for values in inputs.values():
            present &= ~np.isnan(values)
        for position, margin in enumerate(family.margins):
            if margin.column in unscored:
                np.atleast_2d(present)[position] &= ~unscored[margin.column]
        self.scored: Array = present if present.ndim == 1 else np.logical_or.reduce(present)
        by_column = (self.series, present) if present.ndim == 2 else ([self.series], [present])
        each = zip(family.margins, *by_column, strict=True)
        self.columns = [ResponseColumn(*column) for column in each]
        if present.ndim == 2 and unscored:
            self.series = np.where(present, self.series, np.nan)
        self.case_of_step: Array | None = None  # None if cases are steps
        self.y, inputs, self.bounds = self._make_cases(inputs, groups)
        self._check_support()
        self.predictors = {
            name: Predictor(b, inputs, self.bounds, for_estimation) for name, b in blocks.items()
        }
        self.blocks = list(blocks.values())
        self.states = self.blocks[0].shape[0]

    def shifted(self, shifts: Tensors) -> Self:
        """A copy whose predictors add these random effects."""
        result = copy.copy(self)
        result.predictors = {
            name: item.shifted(shifts[item.block.key]) for name, item in self.predictors.items()
        }
        return result

    def stacked(self, blocks: Mapping[str, Block]) -> Self:
        """A copy for a stack of runs, with those blocks by key. Its `states` count the states of all runs."""
        result = copy.copy(self)
        result.predictors = {
            name: item.stacked(blocks[item.block.key]) for name, item in self.predictors.items()
        }
        result.blocks = [blocks[block.key] for block in self.blocks]
        result.states = result.blocks[0].shape[0]
        return result

    def _check_support(self) -> None:
        family = self.family
        if type(family).in_support is Family.in_support or (
            self.scored.all() and family.in_support(self.y).all()
        ):
            return
        for column in self.columns:
            outside = np.flatnonzero(~np.isnan(column.series) & ~family.in_support(column.series))
            for step in outside[:1]:
                others = f" (and {len(outside) - 1:,} more)" if len(outside) > 1 else ""
                raise SojournError(
                    f"{column.family.response.text!r} is {column.series[step]:g} in {self.scope.name_row(step)}"
                    f"{others}, but for {family.name} it must be {family.support}. "
                    f"{_remedy(column.family, column.series[outside])}"
                )

    def _make_cases(self, inputs: Inputs, groups: Array) -> tuple[Array, Inputs, Array]:
        if self.scored.all() and not self.family.discrete:
            return self.series, inputs, groups
        if self.family.discrete and not inputs and len(groups) == 2 and self.series.ndim == 1:
            codes, shown = number_cases(kernel_view(self.series), self.scored)
            if len(shown):
                self.case_of_step = codes
                return self.series[shown], inputs, np.array([0, len(shown)])
        steps = np.flatnonzero(self.scored)
        examples = codes = np.arange(len(steps))
        if self.family.discrete and self.series.ndim == 1:
            keys = [values[steps] for values in (self.series, *inputs.values())]
            owners = [np.searchsorted(groups, steps, "right")] if len(groups) > 2 else []
            examples, codes = distinct_rows(keys + owners, len(steps))
        if len(examples) == len(self.scored):
            return self.series, inputs, groups
        self.case_of_step = np.full(len(self.scored), -1, np.int32)
        self.case_of_step[steps] = codes
        shown = steps[examples]
        bounds = np.searchsorted(np.searchsorted(groups, shown, "right"), np.arange(len(groups)), "right")
        return self.series[..., shown], {text: values[shown] for text, values in inputs.items()}, bounds

    @cached_property
    def log_jacobian(self) -> Array:
        """Each sequence's sum of the log-derivatives of the response's transform, where it has a density."""
        if not any(column.family.response.transformed for column in self.columns):
            return np.zeros(len(self.scope.ends))
        return np.add.reduceat(self.log_jacobian_by_step(), self.scope.starts)

    def log_jacobian_by_step(self) -> Array:
        """The same by step."""
        transformed = (column for column in self.columns if column.family.response.transformed)
        return sum(map(self._log_jacobians, transformed), np.zeros(len(self.scored)))

    def _log_jacobians(self, column: ResponseColumn) -> Array:
        response = column.family.response
        dense = column.scored & ~column.family.is_atom(column.series)
        terms = np.where(dense, response.log_jacobian(self.scope.columns[response.column]), 0)
        for step in np.flatnonzero(~np.isfinite(terms))[:1]:
            raise SojournError(
                f"{response.text} is infinitely steep at the value in {self.scope.name_row(step)}, "
                "so the likelihood is undefined there. Add a small shift inside the transform."
            )
        return terms

    @cached_property
    def present(self) -> Array:
        """The steps with a value, scored or not."""
        return np.any([~np.isnan(column.series) for column in self.columns], axis=0)

    @property
    def cases(self) -> int:
        return self.y.shape[-1]

    @property
    def table_size(self) -> int:
        """How many log-densities the result of `densities` may hold on to."""
        return 0 if self._is_blockwise else self.states * self.cases

    @property
    def _is_blockwise(self) -> bool:
        """Whether the cases come in the order of the steps, and are too many for a table or needed just once."""
        in_order = self.case_of_step is None or not self.family.discrete
        return in_order and (not self.keeps_table or self.states * self.cases > _MOST_KEPT)

    def case_blocks(self, of_values: bool = False) -> list[slice]:
        """Short enough for the derivatives in the parameters to stay in cache, or just their values."""
        held = [p.block for p in self.predictors.values() if not (of_values and p.is_constant)]
        sizes = [self.states * self.family.components, *(block.index[..., 0].size for block in held)]
        return case_blocks(self.cases, max(sizes))

    def values(self, tensors: Tensors, cases: slice | None = None) -> dict[str, Array]:
        """The parameters by name, as the family's methods take them."""
        return self._unfolded(self._values(tensors, cases))

    def _values(self, tensors: Tensors, cases: slice | None) -> dict[str, Array]:
        values = {name: item.values(tensors[item.block.key], cases) for name, item in self.predictors.items()}
        if silent := list(self.blocks[0].silent):  # their place holders need not make a distribution
            rows = np.arange(self.states)
            rows[silent] = np.delete(rows, silent)[0]
            return {name: value[rows] for name, value in values.items()}
        return values

    def _unfolded(self, values: dict[str, Array]) -> dict[str, Array]:
        return {
            name: v.reshape(*self.predictors[name].block.shape, v.shape[-1]) for name, v in values.items()
        }

    def table(self, columns: Callable[[slice], Array]) -> Array:
        """(states, cases), from a function of a block of cases."""
        table = np.empty((self.states, self.cases))

        def fill(cases: slice) -> None:
            table[:, cases] = columns(cases)

        each_block(fill, self.case_blocks())
        return table

    def by_step(self, table: Array, steps: slice = slice(None)) -> Array:
        """A fresh copy of a table by case, as one by step. Unscored steps have 0."""
        if self.case_of_step is not None:
            return gather(table, self.case_of_step[steps])
        if self.scored[steps].all():
            return table[:, steps].copy()
        return np.where(self.scored[steps], table[:, steps], 0.0)

    def by_case(self, weights: Array) -> Array:
        if (codes := self.case_of_step) is None:
            return weights
        if not self.family.discrete:
            return weights.compress(self.scored, axis=1)
        # Each block has sums of its own, which is worth it only if they are few.
        blocks = case_blocks(len(codes), 1) if self.cases < 1000 else [slice(0, len(codes))]
        first, *others = each_block(lambda b: collect(weights, codes[b], self.cases, b.start), blocks)
        return sum(others, first)

    def _log_density(self, tensors: Tensors, cases: slice) -> Array:
        """The family's, but NaN where a link has let a parameter leave its range."""
        values = self.values(tensors, cases)
        table = self.family.log_density(self.y[..., cases], **values)
        for _, outside in self.family.out_of_range(values):
            table = np.where(outside.any(axis=tuple(range(1, outside.ndim - 1))), np.nan, table)
        return table

    def _log_densities(self, tensors: Tensors) -> Array:
        """By case. A step of EM needs one such table three times over, so each thread keeps its last."""
        is_shifted = any(predictor.shift is not None for predictor in self.predictors.values())
        if is_shifted or self.states * self.cases > _MOST_KEPT:
            return self.table(partial(self._log_density, tensors))
        latest = vars(_thread).setdefault("tables", WeakKeyDictionary())
        key = [tensors[block.key].tobytes() for block in self.blocks]
        if self not in latest or latest[self][0] != key:
            latest[self] = key, self.table(partial(self._log_density, tensors))
        return latest[self][1]

    def densities(self, tensors: Tensors) -> Densities:
        if self._is_blockwise:
            return partial(self._block_of_densities, tensors)
        return partial(self.by_step, self._log_densities(tensors))

    def padded_log_densities(self, tensors: Tensors) -> Array:
        """A fresh table of log-densities whose first column, of zeros, is for the steps that have no case."""
        return np.concatenate([np.zeros((self.states, 1)), self._log_densities(tensors)], axis=1)

    def _block_of_densities(self, tensors: Tensors, steps: slice) -> Array:
        cases = steps
        if self.case_of_step is not None:
            codes = self.case_of_step[steps]
            stop = int(codes.max()) + 1
            if not stop:
                return np.zeros((self.states, len(codes)))
            cases = slice(stop - int(np.count_nonzero(codes >= 0)), stop)
        with np.errstate(all="ignore"):
            table = np.require(self._log_density(tensors, cases), float, ["C", "W"])
        return table if self.case_of_step is None else gather(table, codes - cases.start)


def _remedy(family: Family, outside: Array) -> str:
    """For these values, which the family cannot give."""
    if family.only_rises and outside[0] < 0:
        return "If a meter was reset there, mark that reading as missing. Else choose a family that can be negative."
    if masses := {f"{name}_inflated": True for name, point in POINTS.items() if point in outside}:
        with suppress(SojournError):
            if (inflated := family.replace(**masses)).in_support(outside[:1])[0]:
                return f"If such values are real, give them a probability of their own: {inflated!r}."
    return "Correct the value, mark it as missing, or choose another family."
