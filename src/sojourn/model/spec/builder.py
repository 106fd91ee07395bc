"""Building a spec's blocks: their designs, and which coefficients are free, shared or fixed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.families.base import Family, Parameter
from sojourn.families.links import SOFTMAX, Link, Softmax
from sojourn.formulas.design import Design
from sojourn.formulas.terms import Formula
from sojourn.model.parameters.block import Block, Slot
from sojourn.model.parameters.values import check_probabilities, shaped, squeezed
from sojourn.model.spec.derived import check_differences
from sojourn.model.spec.spec import Spec


class Builder:
    """`blocks` and `ranges` are by key, and `size` counts the free coefficients."""

    def __init__(self, spec: Spec) -> None:
        check_differences(spec)
        self.spec = spec
        self.size = 0
        self.blocks: dict[str, Block] = {}
        self.ranges: dict[str, Parameter] = {}
        self._add_transitions()
        if spec.initial != "stationary":
            self._add_initial()
        for family in spec.emissions:
            self._add_family(family)

    def _add_transitions(self) -> None:
        states, order = self.spec.states, self.spec.transitions.order
        shape = (states,) * (order + 1)
        rows = np.arange(self.spec.histories)
        design = Design(self.spec.transitions.formulas, self.spec.learned)
        slots = _slots("transitions", shape, design)
        for term in design.terms:
            if term.source == 1:
                slot = _term_slot(term.columns, shape[1:], term.labels, (rows, rows % states))
                slots[f"transitions.stay:{term.name}"] = slot
        forbidden = np.full(shape, np.nan)
        for move in self.spec.forbidden:
            forbidden[(..., *move)] = 0
        self._add("transitions", SOFTMAX, len(rows), len(shape), design, slots, forbidden, rows % states)

    def _add_initial(self) -> None:
        states, initial = self.spec.states, self.spec.initial
        design = Design([self.spec.initial_formula], self.spec.learned)
        fixed = np.full(states, 1 / states if initial == "uniform" else np.nan)
        fixed = fixed if isinstance(initial, str) else np.array(initial)
        self._add("initial", SOFTMAX, 1, 1, design, _slots("initial", (states,), design), fixed)

    def _add_family(self, family: Family) -> None:
        shared: dict[str, bool] = {}
        formulas = self.spec.emission_formulas(family)
        for parameter in family.parameters:
            key, shape = f"{family.column}.{parameter.name}", (self.spec.states, *parameter.shape)
            design = Design(formulas[parameter.name], self.spec.learned)
            slots = _slots(key, shape, design, family.link(parameter).moved)
            shared |= dict.fromkeys(slots, parameter.name in family.shared)
            if lags := [term.columns for term in design.terms if term.source == 1]:
                labels = tuple(str(k + 1) for k in range(family.ar))
                columns = slice(lags[0].start, lags[-1].stop)
                slots[f"{family.column}.ar"] = Slot(columns, (*shape, family.ar), labels)
            named = [squeezed(f"{family.column}.{name}") for name in family.shared]
            shared |= {name: True for name in slots if squeezed(name) in named}
            self.ranges[key] = parameter
            sharing = [name for name in slots if shared.get(name)]
            unfixed = np.full(shape, np.nan)
            silent = self.spec.silent.get(family.column, [])
            self._add(key, family.link(parameter), shape[0], 1, design, slots, unfixed, None, sharing, silent)

    def _add(
        self,
        key: str,
        link: Link,
        rows: int,
        state_axes: int,
        design: Design,
        slots: dict[str, Slot],
        built_in: Array,
        reference: Array | None = None,
        shared: Sequence[str] = (),
        silent: Sequence[int] = (),
    ) -> None:
        """Add a block. `built_in` holds the natural values that the model's form fixes, NaN elsewhere."""
        constraints = {key: built_in}
        for name, slot in slots.items():
            for given, values in (*self.spec.fixed.items(), *self.spec.held.items()):
                if squeezed(given) == squeezed(name):
                    fixed = shaped(name, values, slot.shape)
                    constraints[name] = np.fmin(fixed, constraints.get(name, np.nan))
        # NaN marks a free coefficient.
        constant = np.zeros((rows, built_in.size // rows, design.size))
        for slot in slots.values():
            constant[slot.where] = np.nan
        natural = constraints[key].reshape(rows, -1)
        if isinstance(link, Softmax):
            link, reference = _constrain_softmax(key, natural, constant, design, reference)
        else:
            _constrain_intercept(key, link, natural, constant, design.formulas[0])
        for term in design.terms:
            if term.is_offset:
                constant[..., term.columns] = np.nan_to_num(constant[..., term.columns], nan=1)
        for name in constraints.keys() - {key}:
            present = constant[slots[name].where]
            fixed = constraints[name].reshape(present.shape)
            constant[slots[name].where] = np.where(np.isnan(present), fixed, present)

        places = np.arange(constant.size).reshape(constant.shape)
        for name in shared:
            places[slots[name].where] = places[slots[name].where][:1]
            if len(np.unique(constant[slots[name].where].astype(str), axis=0)) > 1:
                raise SojournError(f"{name!r} is shared, so it must be fixed alike in every state.")
        idle = np.zeros(constant.shape, bool)
        idle[list(silent)] = True
        for name in shared:
            idle[slots[name].where] = False
        if key == "transitions":
            idle[..., list(self.spec.aliased)] = True
        free = np.isnan(constant) & ~idle
        index = np.full(constant.shape, -1)
        distinct, index[free] = np.unique(places[free], return_inverse=True)
        index[free] += self.size
        self.size += len(distinct)
        constant[np.isnan(constant)] = 0
        self.blocks[key] = Block(
            key,
            link,
            built_in.shape,
            state_axes,
            design,
            slots,
            index,
            constant,
            reference,
            constraints,
            silent=silent,
        )


def _term_slot(columns: slice, shape: tuple[int, ...], labels: tuple[str, ...], *cells: Any) -> Slot:
    if len(labels) > 1:
        return Slot(columns, (*shape, len(labels)), labels, *cells)
    return Slot(columns, shape, (), *cells)


def _slots(key: str, shape: tuple[int, ...], design: Design, moved: slice = slice(None)) -> dict[str, Slot]:
    """The intercept, and the terms of the first formula, which act on all components or on one."""
    terms = [term for term in design.terms if term.source == 0]
    of_terms = shape if moved == slice(None) else shape[:1]
    return {key: Slot(slice(0, 1), shape, ())} | {
        f"{key}:{term.name}": _term_slot(term.columns, of_terms, term.labels, (slice(None), moved))
        for term in terms
    }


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
    key: str, natural: Array, constant: Array, design: Design, preferred: Array | None
) -> tuple[Softmax, Array]:
    """Mark what fixed probabilities leave free, and choose each row's reference."""
    pinned = np.zeros(natural.shape)
    reference = np.zeros(len(natural), int) if preferred is None else preferred.copy()
    stays = np.zeros(design.size, bool)
    for term in design.terms:
        stays[term.columns] = key == "transitions" and term.source == 1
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
