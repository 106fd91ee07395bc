"""Layout: the one map between a flat vector, coefficient tensors and named parameters."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError, unknown
from sojourn.families.base import Family, Parameter
from sojourn.families.links import EDGE, SOFTMAX, Link, Softmax
from sojourn.formulas.design import Design
from sojourn.formulas.terms import Formula
from sojourn.model.block import Block, Slot, as_numbers, squeezed, take_states
from sojourn.model.random.structure import Structure
from sojourn.model.spec import Spec

Tensors = dict[str, Array]  # a block's coefficients, by its key
Parameters = dict[str, Array]  # what users see, by key


def check_probabilities(key: str, values: Array) -> None:
    """Refuse rows that are not distributions."""
    for row in np.ndindex(values.shape[:-1]):
        where = f"Row {', '.join(map(str, row))} of {key!r}" if row else repr(key)
        if not (values[row] >= 0).all():
            raise SojournError(f"{where} must hold probabilities from 0 to 1, not {values[row].tolist()}.")
        if not abs(values[row].sum() - 1) <= 1e-6:
            raise SojournError(f"{where} sums to {values[row].sum():.8g}, not 1. Divide it by its sum.")


def by_key(given: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    """The user's entries under our keys, whatever their spaces and quotes."""
    if not isinstance(given, Mapping):
        raise SojournError(f"Parameters must be a dict by key, with the keys {list(keys)}.")
    ours = {key: key for key in keys}
    ours = {squeezed(key): key for key in ours} | ours
    result = {}
    for key, value in given.items():
        if (found := ours.get(key) or ours.get(squeezed(key))) is None:
            raise unknown("parameter", key, dict.fromkeys(ours.values()))
        result[found] = value
    return result


def shaped(key: str, values: Any, shape: tuple[int, ...], by_row: bool = False) -> Array:
    """`values` in the slot's shape. One state's value stands for every state's, but in a transition matrix."""
    numbers = as_numbers(key, values)
    if [n for n in numbers.shape if n != 1] == [n for n in shape if n != 1]:
        return numbers.reshape(shape)
    if numbers.size == 1 or (numbers.shape == shape[1:] and not by_row):
        return np.broadcast_to(numbers.reshape(()) if numbers.size == 1 else numbers, shape).copy()
    raise SojournError(f"{key!r} must have shape {shape}, state first, not {numbers.shape}.")


class Layout:
    """Blocks for the transitions, for the initial distribution unless it is stationary, and for each family.

    Unless `spreads` is false, the sds and correlations of random effects follow; see `sojourn.model.random`.
    """

    def __init__(self, spec: Spec, spreads: bool = True) -> None:
        self.spec = spec
        self.size = 0
        self.blocks: dict[str, Block] = {}
        self.ranges: dict[str, Parameter] = {}
        self._add_transitions()
        if spec.initial != "stationary":
            self._add_initial()
        for family in spec.emissions:
            self._add_family(family)
        self.random = Structure(spec, self.blocks if spreads else {}, self.size)
        self.size = self.random.size
        self.blocks |= self.random.spreads
        self.ranges |= {
            key: Parameter(key, b.link, may_be_zero=True) for key, b in self.random.spreads.items()
        }
        self.keys = {
            key: block
            for block in self.blocks.values()
            for key in block.slots
            if not (block.key in self.ranges and self.ranges[block.key].source)
        }
        self.shapes = {key: block.index.shape for key, block in self.blocks.items()}
        by_key(spec.fixed, self.keys)
        shared = {f"{family.column}.{name}": 0 for family in spec.emissions for name in family.shared}
        by_key(shared, self.keys)

    def of_family(self, family: Family) -> dict[str, Block]:
        """A family's blocks, by the name of the parameter."""
        return {item.name: self.blocks[f"{family.column}.{item.name}"] for item in family.parameters}

    def unpack(self, flat: Array) -> Tensors:
        """Leading axes of `flat` are kept."""
        padded = np.concatenate([flat, np.zeros((*flat.shape[:-1], 1))], axis=-1)
        return {key: np.where(b.free, padded[..., b.index], b.constant) for key, b in self.blocks.items()}

    def pack(self, tensors: Tensors) -> Array:
        """The flat vector of one set of coefficients. A probability of 0 becomes a very small one."""
        flat = np.zeros(self.size)
        for key, block in self.blocks.items():
            tensor = tensors[key]
            if not np.isfinite(tensor[block.free]).all() or block.reference is not None:
                top = tensor.max(axis=1, keepdims=True) if block.reference is not None else 0
                tensor = np.where(np.isinf(tensor), top + np.copysign(math.log(EDGE), tensor), tensor)
            flat[block.index[block.free]] = block.constrained(tensor)[block.free]
        return flat

    def pack_gradient(self, gradients: Tensors) -> Array:
        """Derivatives in the tensors, as derivatives in the flat vector. Leading axes are kept."""
        flat = np.zeros((*gradients["transitions"].shape[:-3], self.size))
        for key, gradient in gradients.items():
            block = self.blocks[key]
            np.add.at(flat.T, block.index[block.free], gradient[..., block.free].T)
        return flat

    def parameters(self, tensors: Tensors) -> Parameters:
        """Leading axes of the tensors are kept."""
        named = {}
        for key, block in self.keys.items():
            tensor, slot = tensors[block.key], block.slots[key]
            shape = (*tensor.shape[:-3], *slot.shape)
            named[key] = block.natural(tensor) if key == block.key else tensor[slot.where].reshape(shape)
        return named

    def tensors(self, parameters: Mapping[str, Any]) -> Tensors:
        """The inverse of `parameters`, for a user's values. What the model fixes may be left out."""
        given = self.random.complete(by_key(parameters, self.keys))
        tensors = {key: block.constant.copy() for key, block in self.blocks.items()}
        for key, block in self.keys.items():
            slot = block.slots[key]
            if key not in given and block.free[slot.where].any():
                raise SojournError(f"A value for {key!r}, of shape {slot.shape}, is missing.")
            tensors[block.key][slot.where] = (
                self._link_values(block, key, given[key]) if key in given else block.constant[slot.where]
            )
        return {key: self._checked(block, tensors[key]) for key, block in self.blocks.items()}

    def _link_values(self, block: Block, key: str, values: Any) -> Array:
        slot = block.slots[key]
        values = shaped(key, values, slot.shape, by_row=block.key == "transitions")
        fixed = block.constraints.get(key, values)
        for place in np.argwhere(~np.isclose(values, fixed, 1e-9, 1e-12) & ~np.isnan(fixed))[:1]:
            entry = tuple(place.tolist())
            raise SojournError(
                f"The model fixes {key!r} at {fixed[entry]:g} in entry {entry}, not {values[entry]:g}."
            )
        if key == block.key:
            self._check_range(block, values)
        elif not np.isfinite(values).all():
            raise SojournError(f"{key!r} must be finite numbers.")
        values = values.reshape(block.index[slot.where].shape)
        with np.errstate(divide="ignore"):
            return block.link.forward(values) if key == block.key else values

    def _check_range(self, block: Block, values: Array) -> None:
        if block.link.sums_to_one:
            return check_probabilities(block.key, values)
        parameter = self.ranges[block.key]
        for link in (block.link, parameter.link) if block.design.size == 1 else (block.link,):
            if not (link.allows(values) | (parameter.may_be_zero & (values == 0))).all():
                raise SojournError(f"{block.key!r} must be {link.expects}, not {values.tolist()}.")

    def _checked(self, block: Block, tensor: Array) -> Array:
        """Refuse values that the model's structure cannot hold."""
        tensor = block.referenced(tensor)
        with np.errstate(invalid="ignore"):
            differs = ~np.isclose(tensor, block.constrained(tensor), 1e-9, 1e-12)
        differs[..., 0] &= block.reference is None or block.is_shared
        for key, slot in block.slots.items():
            if differs[slot.where].any():
                raise SojournError(
                    f"{key!r} does not fit the model, which shares or fixes some of its entries."
                )
        return tensor

    def permute(self, tensors: Tensors, order: Array) -> Tensors:
        """Coefficients in which state i is the present state order[i]."""
        return {key: b.referenced(b.take_states(tensors[key], order)) for key, b in self.blocks.items()}

    def state_axes(self, key: str) -> int:
        """How many leading axes of a parameter run over states."""
        block = self.keys.get(key) or self.blocks[key.partition(":offset(")[0]]
        return block.state_axes - (block.key == "transitions" and key.startswith("transitions.stay:"))

    def is_symmetric(self, order: Array) -> bool:
        """Whether the model's constraints are the same after this permutation of the states."""
        return all(
            np.array_equal(values, take_states(values, order, self.state_axes(key)), equal_nan=True)
            for block in self.blocks.values()
            for key, values in block.constraints.items()
        )

    def _add_transitions(self) -> None:
        states, order = self.spec.states, self.spec.transitions.order
        shape = (states,) * (order + 1)
        rows = np.arange(states**order)
        design = Design(self.spec.transitions.formulas, self.spec.learned)
        slots = _slots("transitions", shape, design)
        for term in design.terms:
            if term.source == 1:
                slot = _term_slot(term.columns, shape[1:], term.labels, (rows, rows % states))
                slots[f"transitions.stay:{term.name}"] = slot
        forbidden = np.full(shape, np.nan)
        for move in self.spec.transitions.forbid:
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
                slots[f"{family.column}.ar"] = Slot(
                    slice(lags[0].start, lags[-1].stop), (*shape, family.ar), labels
                )
            named = [squeezed(f"{family.column}.{name}") for name in family.shared]
            shared |= {name: True for name in slots if squeezed(name) in named}
            self.ranges[key] = parameter
            sharing = [name for name in slots if shared.get(name)]
            self._add(
                key, family.link(parameter), shape[0], 1, design, slots, np.full(shape, np.nan), None, sharing
            )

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
    ) -> None:
        """Add a block. `built_in` holds the natural values that the model's form fixes, NaN elsewhere."""
        constraints = {key: built_in}
        for name, slot in slots.items():
            for given, values in self.spec.fixed.items():
                if squeezed(given) == squeezed(name):
                    constraints[name] = np.fmin(
                        shaped(name, values, slot.shape), constraints.get(name, np.nan)
                    )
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
            constant[slots[name].where] = np.where(
                np.isnan(present), constraints[name].reshape(present.shape), present
            )
        places = np.arange(constant.size).reshape(constant.shape)
        for name in shared:
            places[slots[name].where] = places[slots[name].where][:1]
            if len(np.unique(constant[slots[name].where].astype(str), axis=0)) > 1:
                raise SojournError(f"{name!r} is shared, so it must be fixed alike in every state.")
        free = np.isnan(constant)
        index = np.full(constant.shape, -1)
        distinct, index[free] = np.unique(places[free], return_inverse=True)
        index[free] += self.size
        self.size += len(distinct)
        constant[free] = 0
        self.blocks[key] = Block(
            key, link, built_in.shape, state_axes, design, slots, index, constant, reference, constraints
        )


def _term_slot(columns: slice, shape: tuple[int, ...], labels: tuple[str, ...], *cells: Any) -> Slot:
    return (
        Slot(columns, (*shape, len(labels)), labels, *cells)
        if labels[1:]
        else Slot(columns, shape, (), *cells)
    )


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
