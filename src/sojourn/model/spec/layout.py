"""Layout: the one map between a flat vector, coefficient tensors and named parameters."""

import math
from collections.abc import Container, Iterable, Mapping
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.families.base import Family, Parameter
from sojourn.families.links import EDGE
from sojourn.formulas.design import Design
from sojourn.formulas.terms import Role
from sojourn.model.chains.layout import ChainContext
from sojourn.model.parameters.block import Block, Key, Slot, Tensors, take_states
from sojourn.model.parameters.builder import BlockBuilder, slots_of
from sojourn.model.parameters.values import by_key, link_values, shaped, squeezed, structured
from sojourn.model.spec.derived import check_differences
from sojourn.model.spec.random_structure import RandomStructure
from sojourn.model.spec.spec import Spec

Parameters = dict[str, Array]  # what users see, by key


class Layout:
    """The blocks of the chain, and then those of each family. All that depends on the model alone is prepared here.

    With `random`, the sds and correlations of random effects follow; see `sojourn.model.random_effects`.
    """

    def __init__(self, spec: Spec, random: bool = True) -> None:
        check_differences(spec)
        builder = BlockBuilder([*spec.fixed.items(), *spec.held.items()])
        self.spec, self.blocks = spec, builder.blocks
        context = ChainContext(
            spec.states, spec.initial, spec.forbidden, spec.aliased, spec.learned, spec.time
        )
        self.chain = spec.transitions.prepare(builder, context)
        # Of every block but those of probabilities that sum to 1 over the states.
        self.ranges = {
            key: Parameter(key, block.link, block.shape[1:])
            for key, block in self.chain.blocks.items()
            if not block.link.sums_to_one
        }
        for family in spec.emissions:
            for parameter in family.parameters:
                self.ranges[_add_parameter(builder, spec, family, parameter).key] = parameter
        self.random = RandomStructure(spec, self.blocks if random else {}, builder.size)
        self.size = self.random.size
        self.blocks |= self.random.variance_components
        self.ranges |= {
            key: Parameter(key, b.link, may_be_zero=True)
            for key, b in self.random.variance_components.items()
        }
        self.keys = {
            key: block
            for block in self.blocks.values()
            for key in block.slots
            if not (block.key in self.ranges and self.ranges[block.key].source)
        }
        self.slots = {key: slot for block in self.blocks.values() for key, slot in block.slots.items()}
        self.shapes = {key: block.index.shape for key, block in self.blocks.items()}
        shared = [f"{family.column}.{name}" for family in spec.emissions for name in family.shared]
        if spec.fixed or shared:
            by_key(dict.fromkeys([*spec.fixed, *shared]), self.keys)  # refuses a key that the model lacks
        if spec.order_by is not None and spec.order_by not in spec.responses:
            (key,) = by_key(
                {spec.order_by: None},
                [key for key in self.keys if key not in self.random.variance_components],
            )
            if not self.switching(key).any():
                raise SojournError(f"order_by={spec.order_by!r} does not differ between the states.")

    def switching(self, key: str) -> Array:
        """Which of one state's entries of a parameter may differ from another state's, raveled."""
        block = self.keys[key]
        if not self.state_axes(key) or block is self.chain.initial:
            return np.zeros(1, bool)
        index, constant = (values[block.slots[key].where] for values in (block.index, block.constant))
        return (
            ((index != index[:1]) | (constant != constant[:1]) | (self.spec.states == 1)).any(axis=0).ravel()
        )

    def of_family(self, family: Family) -> dict[str, Block]:
        """A family's blocks, by the name of the parameter."""
        return {item.name: self.blocks[f"{family.column}.{item.name}"] for item in family.parameters}

    def unpack(self, flat: Array, keys: Iterable[str] | None = None) -> Tensors:
        """Of all blocks, or of those with these keys. Leading axes of `flat` are kept."""
        padded = np.concatenate([flat, np.zeros((*flat.shape[:-1], 1))], axis=-1)
        blocks = self.blocks if keys is None else {key: self.blocks[key] for key in keys}
        return {key: np.where(b.free, padded[..., b.index], b.constant) for key, b in blocks.items()}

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
        flat = np.zeros((*next(iter(gradients.values())).shape[:-3], self.size))
        for key, gradient in gradients.items():
            block = self.blocks[key]
            if block.is_shared:
                np.add.at(flat.T, block.index[block.free], gradient[..., block.free].T)
            else:
                flat[..., block.index[block.free]] += gradient[..., block.free]
        return flat

    def parameters(self, tensors: Tensors) -> Parameters:
        """Leading axes of the tensors are kept. A state has NaN for a column that it never shows."""
        named = {}
        for key, block in self.keys.items():
            tensor, slot = tensors[block.key], block.slots[key]
            shape = (*tensor.shape[:-3], *slot.shape)
            named[key] = block.natural(tensor) if key == block.key else tensor[slot.where].reshape(shape)
            if block.silent:
                named[key] = np.where(_silent_entries(block, key), np.nan, named[key])
        return named

    def tensors(self, parameters: Mapping[str, Any]) -> Tensors:
        """The inverse of `parameters`, for a user's values. What the model fixes may be left out."""
        given = self.random.complete(by_key(parameters, self.keys))
        tensors = {key: block.constant.copy() for key, block in self.blocks.items()}
        for key, block in self.keys.items():
            slot = block.slots[key]
            if key in given:
                parameter = self.ranges.get(block.key)
                values = _with_stand_ins(block, key, given[key]) if block.silent else given[key]
                tensors[block.key][slot.where] = link_values(block, key, values, parameter)
            elif block.free[slot.where].any():
                raise SojournError(f"A value for {key!r}, of shape {slot.shape}, is missing.")
        for key, block in self.blocks.items():
            for row in block.silent:
                tensors[key][row] = np.where(block.free[row], tensors[key][row], block.constant[row])
        return {key: structured(block, tensors[key]) for key, block in self.blocks.items()}

    def permute(self, tensors: Tensors, order: Array) -> Tensors:
        """Coefficients in which state i is the present state order[i]."""
        return {key: b.referenced(b.take_states(tensors[key], order)) for key, b in self.blocks.items()}

    def state_axes(self, key: str) -> int:
        """How many leading axes of a parameter run over states."""
        return self.slots[key].state_axes

    def is_symmetric(self, order: Array, keys: Container[str] | None = None) -> bool:
        """Whether the model's constraints, or those on `keys`, are the same after this permutation of the states."""
        return all(set(order[states]) == set(states) for states in self.spec.silent.values()) and all(
            np.array_equal(values, take_states(values, order, self.state_axes(key)), equal_nan=True)
            for block in self.blocks.values()
            for key, values in block.constraints.items()
            if keys is None or key in keys
        )


def _add_parameter(builder: BlockBuilder, spec: Spec, family: Family, parameter: Parameter) -> Block:
    link, shape = family.link(parameter), (spec.states, *parameter.shape)
    design = Design(spec.emission_formulas(family)[parameter.name], spec.learned)
    slots = slots_of(Key(family.column, parameter.name), shape, 1, design, link.moved)
    if lags := [term.columns for term in design.terms if term.role is Role.LAG]:
        labels = tuple(str(k + 1) for k in range(family.ar))
        columns = slice(lags[0].start, lags[-1].stop)
        slots.append(Slot(Key(family.column, "ar"), columns, (*shape, family.ar), 1, labels))
    named = {squeezed(f"{family.column}.{name}") for name in family.shared}
    shared = [slot for slot in slots if slot.name.parameter in family.shared or squeezed(slot.name) in named]
    silent = spec.silent.get(family.column, [])
    return builder.add(link, design, slots, spec.states, shared=shared, silent=silent)


def _silent_entries(block: Block, key: str) -> Array:
    shape = block.slots[key].shape
    return np.isin(np.arange(shape[0]), block.silent).reshape(-1, *[1] * (len(shape) - 1))


def _with_stand_ins(block: Block, key: str, values: Any) -> Array:
    """A user's values, in which the states without parameters have another's, so that they can be checked."""
    values = shaped(key, values, block.slots[key].shape)
    return np.where(_silent_entries(block, key), np.delete(values, list(block.silent), axis=0)[:1], values)
