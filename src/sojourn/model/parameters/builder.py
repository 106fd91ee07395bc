"""Building blocks: which coefficients are free, shared or fixed, and their places in the flat vector."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.families.links import SOFTMAX, Link, Softmax
from sojourn.formulas.design import Design
from sojourn.formulas.terms import Formula, Role
from sojourn.model.parameters.block import Block, Key, Slot
from sojourn.model.parameters.values import check_probabilities, shaped, squeezed


def slots_of(
    name: Key, shape: tuple[int, ...], state_axes: int, design: Design, moved: slice = slice(None)
) -> list[Slot]:
    """The intercept and each term, which acts on all components, on those that are `moved`, or on the diagonal."""
    slots = [Slot(name, slice(0, 1), shape, state_axes)]
    for term in design.terms:
        if term.role is Role.LAG:  # all lags together are one slot, which the caller adds
            continue
        cells: tuple[Any, Any] = slice(None), moved
        own = shape if moved == slice(None) else shape[:1]
        if on_diagonal := term.role is Role.STAY:
            rows = np.arange(np.prod(shape[:-1]))
            own, cells = shape[1:], (rows, rows % shape[-1])
        labels = term.labels if len(term.labels) > 1 else ()
        own = (*own, len(labels)) if labels else own
        key = name.with_term(term.name, term.role)
        slots.append(Slot(key, term.columns, own, state_axes - on_diagonal, labels, cells))
    return slots


class BlockBuilder:
    """`blocks` are by key, and `size` counts their free coefficients.

    `fixed` pairs keys, as a user spells them, with values that are None where they are free.
    """

    def __init__(self, fixed: Iterable[tuple[str, Any]]) -> None:
        self._fixed = [(squeezed(key), values) for key, values in fixed]
        self.size = 0
        self.blocks: dict[str, Block] = {}

    def add(
        self,
        link: Link,
        design: Design,
        slots: Sequence[Slot],
        rows: int,
        built_in: Array | None = None,
        *,
        shared: Sequence[Slot] = (),
        silent: Sequence[int] = (),
        aliased: Sequence[int] = (),
    ) -> Block:
        """`built_in` holds the natural values that the model's form fixes, NaN elsewhere.

        The rows that are `silent` and the design columns that are `aliased` have no parameters.
        """
        by_key = {str(slot.name): slot for slot in slots}
        key, constraints = str(slots[0].name), self._constraints(by_key, built_in)
        natural = constraints[key].reshape(rows, -1)
        # NaN marks a free coefficient.
        constant, reference = np.zeros((*natural.shape, design.size)), None
        for slot in slots:
            constant[slot.where] = np.nan
        if isinstance(link, Softmax):
            link, reference = _constrain_softmax(key, natural, constant, design, slots[0].state_axes > 1)
        else:
            _constrain_intercept(key, link, natural, constant, design.formulas[0])
        for term in design.terms:
            if term.is_offset:
                constant[..., term.columns] = np.nan_to_num(constant[..., term.columns], nan=1)
        for name in constraints.keys() - {key}:
            present = constant[by_key[name].where]
            fixed = constraints[name].reshape(present.shape)
            constant[by_key[name].where] = np.where(np.isnan(present), fixed, present)

        idle = np.zeros(constant.shape, bool)
        idle[list(silent)] = idle[..., list(aliased)] = True
        index = self._places(constant, idle, shared)
        constant[np.isnan(constant)] = 0
        block = Block(
            link, slots[0].shape, design, by_key, index, constant, reference, constraints, silent=silent
        )
        self.blocks[key] = block
        return block

    def _constraints(self, slots: dict[str, Slot], built_in: Array | None) -> dict[str, Array]:
        key, intercept = next(iter(slots.items()))
        constraints = {key: np.full(intercept.shape, np.nan) if built_in is None else built_in}
        for name, slot in slots.items():
            for values in (values for given, values in self._fixed if given == squeezed(name)):
                constraints[name] = np.fmin(shaped(name, values, slot.shape), constraints.get(name, np.nan))
        return constraints

    def _places(self, constant: Array, idle: Array, shared: Sequence[Slot]) -> Array:
        """The next places of the flat vector, for the coefficients that are free; -1 for the others."""
        places = np.arange(constant.size).reshape(constant.shape)
        for slot in shared:
            places[slot.where], idle[slot.where] = places[slot.where][:1], False
            if len(np.unique(constant[slot.where].astype(str), axis=0)) > 1:
                raise SojournError(f"{str(slot.name)!r} is shared, so it must be fixed alike in every state.")
        free, index = np.isnan(constant) & ~idle, np.full(constant.shape, -1)
        distinct, index[free] = np.unique(places[free], return_inverse=True)
        index[free] += self.size
        self.size += len(distinct)
        return index


def _constrain_intercept(key: str, link: Link, natural: Array, constant: Array, formula: Formula) -> None:
    fixed = ~np.isnan(natural)
    constant[..., 0] = np.nan
    constant[:, link.moved, 0] = np.nan if formula.intercept else 0
    if link.unused is not None:
        # Such a link ties a state's entries together.
        if (fixed.any(axis=1) != fixed.all(axis=1)).any():
            raise SojournError(f"Fix all of a state's {key!r}, or none of it.")
        constant[:, link.unused] = 0
    values = natural[fixed].reshape(-1, 1 if link.unused is None else natural.shape[1], 1)
    if not link.allows(values).all():
        raise SojournError(f"The fixed values of {key!r} must be {link.expects}.")
    if link.sums_to_one:
        check_probabilities(key, values[..., 0])
    constant[fixed, 0] = link.forward(values).ravel()


def _constrain_softmax(
    key: str, natural: Array, constant: Array, design: Design, is_matrix: bool
) -> tuple[Softmax, Array]:
    """Mark what fixed probabilities leave free, and choose each row's reference: the diagonal, or the first."""
    pinned = np.zeros(natural.shape)
    reference = np.arange(len(natural)) % (natural.shape[1] if is_matrix else 1)
    stays = np.zeros(design.size, bool)
    for term in design.terms:
        stays[term.columns] = term.role is Role.STAY
    for row, fixed in enumerate(natural):
        left = 1 - np.nansum(fixed)
        unknowns = np.isnan(fixed)
        if (fixed < 0).any() or left < -1e-6 or (left > 1e-6 and not unknowns.any()):
            raise SojournError(
                f"The fixed probabilities in row {row} of {key!r} must sum to at most 1, and to 1 if all are fixed."
            )
        determined = unknowns.sum() < 2 or left < 1e-12
        fixed = np.where(unknowns, max(left, 0), fixed) if determined else fixed
        live = fixed > 0 if determined else unknowns
        pinned[row] = 0 if determined else np.nan_to_num(fixed)
        reference[row] = reference[row] if live[reference[row]] else np.argmax(live)
        if determined or not design.formulas[0].intercept:
            constant[row, live, 0] = np.log(fixed[live] / fixed[reference[row]]) if determined else 0
        constant[row, reference[row], ~stays | (live.sum() < 2)] = 0
        constant[row, ~live] = 0
        constant[row, ~live, 0] = -np.inf
    return Softmax(pinned) if pinned.any() else SOFTMAX, reference
