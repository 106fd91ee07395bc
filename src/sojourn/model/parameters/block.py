"""A block: one parameter of the model, as inverse-link(design x coefficients)."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Array
from sojourn.families.links import Link, Softmax
from sojourn.formulas.design import Design
from sojourn.formulas.terms import Role

Tensors = dict[str, Array]  # each block's coefficients, by its key


class Key(NamedTuple):
    """The parts of a parameter's name. Users see them spelt as "transitions", "y.mean" or "y.mean:x"."""

    owner: str | None  # the emission's column, or None
    parameter: str
    term: str | None = None  # None for the intercept

    def __str__(self) -> str:
        name = self.parameter if self.owner is None else f"{self.owner}.{self.parameter}"
        return name if self.term is None else f"{name}:{self.term}"

    def with_term(self, term: str | None, role: Role) -> "Key":
        """The key of a term's coefficients."""
        return Key(self.owner, f"{self.parameter}.stay" if role is Role.STAY else self.parameter, term)


@dataclass(frozen=True)
class Slot:
    """The part of a block's coefficients that one key names."""

    name: Key
    columns: slice
    shape: tuple[int, ...]  # as the user sees it
    state_axes: int  # how many leading axes of `shape` run over states
    labels: tuple[str, ...] = ()  # of the last axis, if that runs over design columns
    cells: Any = (slice(None), slice(None))  # which (row, component) entries

    @property
    def where(self) -> tuple[Any, ...]:
        return (..., *self.cells, self.columns)


@dataclass(frozen=True, eq=False)
class Block:
    """Its coefficients are a tensor (rows, components, design columns); column 0 is the intercept.

    A row is a state, or an expanded state of the chain, or the one row of the initial distribution.
    """

    link: Link
    shape: tuple[int, ...]  # of the natural value: rows and components, unfolded
    design: Design
    slots: dict[str, Slot]  # by key; the first is the intercept, which names the block
    index: Array  # each coefficient's place in the flat vector, or -1 if it is not estimated
    constant: Array  # its value in that case
    reference: Array | None  # for a softmax, the component of each row whose logit is 0
    constraints: dict[str, Array]  # by key, what the model fixes, NaN elsewhere
    # Rows without parameters, whose coefficients only hold a place.
    silent: Sequence[int] = field(default=(), kw_only=True)
    # In a stack of several runs: how many, and the run that each row belongs to.
    runs: int = field(default=1, kw_only=True)
    run_of_row: Array | None = field(default=None, kw_only=True)

    def stacked(self, runs: int) -> "Block":
        """With each row, and each place of the flat vector, repeated for so many independent runs."""
        rows, link = len(self.index), self.link
        run_of_row = np.arange(rows * runs) % runs
        index = self.index.repeat(runs, axis=0)
        if isinstance(link, Softmax) and link.pinned is not None:
            link = Softmax(link.pinned[..., 0].repeat(runs, axis=0))
        stacked = replace(
            self,
            link=link,
            shape=(rows * runs, *self.shape[self.state_axes - self._is_over_states :]),
            index=np.where(index < 0, -1, index * runs + run_of_row[:, None, None]),
            constant=self.constant.repeat(runs, axis=0),
            reference=None if self.reference is None else self.reference.repeat(runs),
            silent=[row * runs + run for row in self.silent for run in range(runs)],
            runs=runs,
            run_of_row=run_of_row,
        )
        vars(stacked).update(is_shared=self.is_shared, has_free_intercepts=self.has_free_intercepts)
        return stacked

    def over_rows(self, values: Array, reduction: np.ufunc = np.add) -> Array:
        """The sum, or other reduction, of `values` over the rows that may share coefficients: those of one run."""
        if self.run_of_row is None:
            return reduction.reduce(values, keepdims=True)
        return reduction.reduce(values[self._rows_by_run], axis=1)

    def pooled(self, values: Array, reduction: np.ufunc = np.add) -> Array:
        """`over_rows`, given back to each row."""
        totals = self.over_rows(values, reduction)
        return totals.repeat(len(values), axis=0) if self.run_of_row is None else totals[self.run_of_row]

    @cached_property
    def _rows_by_run(self) -> Array:
        assert self.run_of_row is not None
        return self.run_of_row.argsort(kind="stable").reshape(self.runs, -1)

    @cached_property
    def key(self) -> str:
        return next(iter(self.slots))

    @cached_property
    def state_axes(self) -> int:
        """More than one for a matrix of moves, whose rows are origins and whose components are destinations."""
        return self.slots[self.key].state_axes

    def term_name(self, term: str | None, role: Role) -> Key:
        """That of a term's coefficients."""
        return self.slots[self.key].name.with_term(term, role)

    @cached_property
    def free(self) -> Array:
        return self.index >= 0

    @cached_property
    def is_plain(self) -> bool:
        """Whether each row is estimated alone, with no terms and nothing fixed but zeros."""
        return self.design.size == 1 and self.has_free_intercepts and not self.is_shared

    @cached_property
    def has_free_intercepts(self) -> bool:
        """Whether no intercept is fixed, but for a softmax's reference and its zeros."""
        if self.reference is None:
            used = slice(None) if self.link.unused is None else ~self.link.unused
            return bool(np.delete(self.free, list(self.silent), axis=0)[:, used, 0].all())
        return self.design.formulas[0].intercept and not np.nan_to_num(self.constraints[self.key]).any()

    @cached_property
    def is_shared(self) -> bool:
        return len(np.unique(self.index[self.free])) < self.free.sum()

    def term_at(self, column: int) -> str | None:
        """The name of the term that holds a design column; None for the intercept."""
        return next((t.name for t in self.design.terms if t.columns.start <= column < t.columns.stop), None)

    def natural(self, tensor: Array) -> Array:
        """The value with every term at zero. Leading axes of `tensor` are kept."""
        return self.link.inverse(tensor[..., :1]).reshape(*tensor.shape[:-3], *self.shape)

    def from_natural(self, value: Array) -> Array:
        """Coefficients for a constant estimate, with the model's constraints imposed."""
        tensor = np.zeros(self.index.shape)
        with np.errstate(divide="ignore", invalid="ignore"):
            tensor[..., :1] = self.link.forward(self.link.inside(value).reshape(*tensor.shape[:2], 1))
        return self.constrained(tensor)

    def constrained(self, tensor: Array) -> Array:
        """The nearest coefficients that keep what is fixed or shared."""
        tensor = self.referenced(tensor)
        if self.is_shared:
            places = self.index[self.free]
            tensor = tensor.copy()
            tensor[self.free] = np.bincount(places, tensor[self.free])[places] / np.bincount(places)[places]
        return np.where(self.free, tensor, self.constant)

    def referenced(self, tensor: Array) -> Array:
        """The same softmax, shifted so that the reference's fixed logits are zero."""
        if self.reference is None:
            return tensor
        rows, is_fixed = self._anchors
        anchor = tensor[..., rows, self.reference, :]
        return tensor - np.where(np.isfinite(anchor) & is_fixed, anchor, 0)[..., None, :]

    @cached_property
    def _anchors(self) -> tuple[Array, Array]:
        rows = np.arange(len(self.index))
        return rows, ~self.free[rows, self.reference]

    def take_states(self, tensor: Array, order: Array) -> Array:
        """Coefficients in which state i is the present state order[i]. `order` may repeat a state."""
        unfolded = take_states(tensor.reshape(*self.shape, -1), order, self.state_axes)
        return unfolded.reshape(-1, len(order) if self._is_over_states else tensor.shape[1], tensor.shape[2])

    @property
    def _is_over_states(self) -> bool:
        """Whether each row is a distribution over the states."""
        return isinstance(self.link, Softmax) and self.state_axes == len(self.shape)


def take_states(values: Array, order: Array, axes: int) -> Array:
    """Reorder the first `axes` axes alike."""
    return values[np.ix_(*[order] * axes)]
