"""A family bound to data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.families.base import Family
from sojourn.families.links import Softmax
from sojourn.formulas.arithmetic import Scope
from sojourn.formulas.design import Inputs, distinct_rows
from sojourn.kernels.cases import collect, spread
from sojourn.model.block import Block
from sojourn.model.information import Information
from sojourn.model.layout import Tensors
from sojourn.model.predictor import Predictor, case_blocks

Densities = Callable[[slice], Array]  # a fresh (states, steps) array of log-densities for a block of steps


@dataclass(frozen=True)
class Column:
    """One response column by step, with a family of that column alone."""

    family: Family
    series: Array  # as the family models it, NaN where missing
    scored: Array


class Emission:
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
        standardise: bool,
        unscored: Array | None = None,
    ) -> None:
        """`groups` holds the bounds of the stretches of steps whose coefficients may differ."""
        self.family, self.scope = family, scope
        self.series = family.read(scope)
        inputs = {text: values for b in blocks.values() for text, values in b.design.inputs(scope).items()}
        present = ~np.isnan(self.series)
        self._check_support(present)
        for values in inputs.values():
            present &= ~np.isnan(values)
        if unscored is not None:
            present &= ~unscored
        self.scored: Array = present if present.ndim == 1 else np.logical_or.reduce(present)
        each = zip(family.margins, np.atleast_2d(self.series), np.atleast_2d(present), strict=True)
        self.columns = [Column(*column) for column in each]
        if present.ndim == 2 and unscored is not None:
            self.series = np.where(present, self.series, np.nan)
        self.case_of_step: Array | None = None  # None if cases are steps
        self.y, inputs, self.bounds = self._make_cases(inputs, groups)
        self.predictors = {name: Predictor(b, inputs, self.bounds, standardise) for name, b in blocks.items()}
        self.blocks = list(blocks.values())
        self.states = self.blocks[0].shape[0]

    def _check_support(self, present: Array) -> None:
        if type(self.family).in_support is Family.in_support or self.series.ndim > 1:
            return
        outside = np.flatnonzero(present & ~self.family.in_support(self.series))
        for step in outside[:1]:
            others = f" (and {len(outside) - 1:,} more)" if len(outside) > 1 else ""
            raise SojournError(
                f"{self.family.response.text!r} is {self.series[step]:g} in {self.scope.name_row(step)}{others}, "
                f"but for {self.family.name} it must be {self.family.support}. Correct the value, "
                "mark it as missing, or choose another family."
            )

    def _make_cases(self, inputs: Inputs, groups: Array) -> tuple[Array, Inputs, Array]:
        if self.scored.all() and not self.family.discrete:
            return self.series, inputs, groups
        steps = np.flatnonzero(self.scored)
        examples = codes = np.arange(len(steps))
        if self.family.discrete:
            keys = [values[steps] for values in (self.series, *inputs.values())]
            owners = [np.searchsorted(groups, steps, "right")] if len(groups) > 2 else []
            examples, codes = distinct_rows(keys + owners, len(steps))
        self.case_of_step = np.full(len(self.scored), -1, np.int32)
        self.case_of_step[steps] = codes
        shown = steps[examples]
        bounds = np.searchsorted(np.searchsorted(groups, shown, "right"), np.arange(len(groups)), "right")
        return self.series[..., shown], {text: values[shown] for text, values in inputs.items()}, bounds

    @cached_property
    def log_jacobian(self) -> Array:
        """Each sequence's sum of the log-slopes of the response's transform, where it has a density."""
        transformed = (column for column in self.columns if column.family.response.transformed)
        return sum(map(self._log_jacobian, transformed), np.zeros(len(self.scope.ends)))

    def _log_jacobian(self, column: Column) -> Array:
        response = column.family.response
        dense = column.scored & ~column.family.is_atom(column.series)
        slopes = np.where(dense, response.log_slope(self.scope.columns[response.column]), 0)
        for step in np.flatnonzero(~np.isfinite(slopes))[:1]:
            raise SojournError(
                f"{response.text} is infinitely steep at the value in {self.scope.name_row(step)}, "
                "so the likelihood is undefined there. Add a small shift inside the transform."
            )
        return np.add.reduceat(slopes, self.scope.starts)

    @property
    def cases(self) -> int:
        return self.y.shape[-1]

    def case_blocks(self) -> list[slice]:
        return case_blocks(self.cases, 2 * sum(block.index[..., 0].size for block in self.blocks))

    def values(self, tensors: Tensors, cases: slice | None = None) -> dict[str, Array]:
        """The parameters by name, as the family's methods take them."""
        return self._unfolded(self._values(tensors, cases))

    def _values(self, tensors: Tensors, cases: slice | None) -> dict[str, Array]:
        return {name: item.values(tensors[item.block.key], cases) for name, item in self.predictors.items()}

    def _unfolded(self, values: dict[str, Array]) -> dict[str, Array]:
        return {
            name: v.reshape(*self.predictors[name].block.shape, v.shape[-1]) for name, v in values.items()
        }

    def table(self, function: Callable[..., Array], tensors: Tensors) -> Array:
        """One of the family's functions of y and the parameters, as (states, cases)."""
        table = np.empty((self.states, self.cases))
        with np.errstate(all="ignore"):
            for cases in self.case_blocks():
                table[:, cases] = function(self.y[..., cases], **self.values(tensors, cases))
        return table

    def margin_table(self, position: int, method: str, tensors: Tensors) -> Array:
        """As `table`, for a method of the family of one column."""
        function = getattr(self.family.margins[position], method)

        def of_margin(y: Array, **values: Array) -> Array:
            return function(np.atleast_2d(y)[position], **self.family.margin_values(position, values))

        return self.table(of_margin, tensors)

    def by_step(self, table: Array, steps: slice = slice(None)) -> Array:
        """A fresh copy of a table by case, as one by step. Unscored steps have 0."""
        if self.case_of_step is None:
            return np.where(self.scored[steps], table[:, steps], 0.0)
        return spread(table, self.case_of_step[steps])

    def by_case(self, weights: Array) -> Array:
        return weights if self.case_of_step is None else collect(weights, self.case_of_step, self.cases)

    def densities(self, tensors: Tensors) -> Densities:
        table = self.table(self.family.log_density, tensors)
        return lambda steps: self.by_step(table, steps)

    def mean_log_density(self, tensors: Tensors, weights: Array) -> Array:
        """Each state's weighted mean log-density, over the scored steps that are not atoms."""
        weights = self.by_case(weights) * ~self.family.is_atom(self.y)
        return self._weighted_log_density(tensors, weights) / weights.sum(axis=1)

    def _weighted_log_density(self, tensors: Tensors, case_weights: Array) -> Array:
        table = self.table(self.family.log_density, tensors)
        return np.where(case_weights > 1e-100, table * case_weights, 0).sum(axis=1)

    def _scores(self, tensors: Tensors, cases: slice, weights: Array | float = 1.0) -> dict[str, Array]:
        """Weighted derivatives of the log-density in each predictor: (states, components, cases)."""
        values = self._values(tensors, cases)
        derivatives = self.family.derivatives(self.y[..., cases], **self._unfolded(values))
        scores = {}
        for name, predictor in self.predictors.items():
            shape = (*predictor.block.shape, cases.stop - cases.start)
            derivative = np.broadcast_to(derivatives.get(name, 0.0), shape).reshape(
                self.states, -1, shape[-1]
            )
            scores[name] = predictor.block.link.pull_back(values[name], derivative * weights)
        return scores

    def gradient(self, tensors: Tensors, weights: Array) -> Tensors:
        """Derivatives of the weighted log-likelihood in each tensor, with a leading axis of groups."""
        weights = self.by_case(weights)
        gradient = {block.key: np.zeros((len(self.bounds) - 1, *block.index.shape)) for block in self.blocks}
        for cases in self.case_blocks():
            for name, scores in self._scores(tensors, cases, weights[:, None, cases]).items():
                predictor = self.predictors[name]
                gradient[predictor.block.key] += predictor.gradient(scores, cases.start)
        return gradient

    def information(self, tensors: Tensors, weights: Array) -> Information:
        """Exact for probabilities, and otherwise from the outer products of the scores."""
        weights = self.by_case(weights)
        first, *others = self.predictors.values()
        if isinstance(first.block.link, Softmax) and not others:
            return Information(
                self.blocks, first.softmax_information(first.values(tensors[first.block.key]), weights)
            )
        size = sum(block.index[0].size for block in self.blocks)
        matrices = np.zeros((self.states, size, size))
        for cases in self.case_blocks():
            scores = self._scores(tensors, cases, np.sqrt(weights[:, None, cases]))
            stacked = np.concatenate(
                [self.predictors[name].expand(s, cases) for name, s in scores.items()], axis=1
            )
            matrices += stacked @ stacked.transpose(0, 2, 1)
        return Information(self.blocks, matrices)

    def estimate(self, weights: Array) -> Tensors:
        """Coefficients that suit the weights, from nothing."""
        tensors = self._moment_estimates(weights)
        for _ in range(0 if self._has_closed_form else 3):
            tensors = self.update(tensors, weights)
        return tensors

    def _moment_estimates(self, weights: Array) -> Tensors:
        values = self.family.estimate(self.y, self.by_case(weights))
        return {
            item.block.key: item.block.from_natural(values[name]) if name in values else item.block.constant
            for name, item in self.predictors.items()
        }

    @cached_property
    def _has_closed_form(self) -> bool:
        return self.family.closed_form and all(block.is_plain for block in self.blocks)

    def update(self, tensors: Tensors, weights: Array) -> Tensors:
        """EM's update: the closed form, or a Newton step that is halved until it gains."""
        if self._has_closed_form:
            return self._moment_estimates(weights)
        step = self.information(tensors, weights).newton_step(self.gradient(tensors, weights))
        case_weights = self.by_case(weights)
        before = self._weighted_log_density(tensors, case_weights)
        together = any(block.is_shared for block in self.blocks)
        length = np.ones((self.states, 1, 1))
        for _ in range(12):
            trial = {key: tensors[key] + length * change for key, change in step.items()}
            gain = self._weighted_log_density(trial, case_weights) - before
            worse = ~((np.full_like(gain, gain.sum()) if together else gain) >= -1e-9)
            if not worse.any():
                return trial
            length[worse] /= 3
        length[worse] = 0
        return {key: tensors[key] + length * change for key, change in step.items()}
