"""Checking the parameter values that a user gives."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError, unknown
from sojourn.families.base import Parameter
from sojourn.model.block import Block


def as_numbers(key: str, values: Any) -> Array:
    try:
        return np.array(values, float)
    except (TypeError, ValueError, OverflowError) as error:
        raise SojournError(f"{key!r} must be numbers, in rows of equal length.") from error


def squeezed(key: Any) -> str:
    """A key without spaces and quotes, in which users' spellings of it differ."""
    return re.sub(r"""[\s'"`]""", "", str(key))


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


def link_values(block: Block, key: str, values: Any, parameter: Parameter | None) -> Array:
    """The coefficients of one key, from the user's values. Only a softmax has no `parameter`."""
    slot = block.slots[key]
    values = shaped(key, values, slot.shape, by_row=block.key == "transitions")
    fixed = block.constraints.get(key, values)
    for place in np.argwhere(~np.isclose(values, fixed, 1e-9, 1e-12) & ~np.isnan(fixed))[:1]:
        entry = tuple(place.tolist())
        raise SojournError(
            f"The model fixes {key!r} at {fixed[entry]:g} in entry {entry}, not {values[entry]:g}."
        )
    if key == block.key:
        _check_range(block, values, parameter)
    elif not np.isfinite(values).all():
        raise SojournError(f"{key!r} must be finite numbers.")
    values = values.reshape(block.index[slot.where].shape)
    with np.errstate(divide="ignore"):
        return block.link.forward(values) if key == block.key else values


def _check_range(block: Block, values: Array, parameter: Parameter | None) -> None:
    if parameter is None or block.link.sums_to_one:
        return check_probabilities(block.key, values)
    for link in (block.link, parameter.link) if block.design.size == 1 else (block.link,):
        if not (link.allows(values) | (parameter.may_be_zero & (values == 0))).all():
            raise SojournError(f"{block.key!r} must be {link.expects}, not {values.tolist()}.")


def structured(block: Block, tensor: Array) -> Array:
    """Refuse values that the model's structure cannot hold."""
    tensor = block.referenced(tensor)
    with np.errstate(invalid="ignore"):
        differs = ~np.isclose(tensor, block.constrained(tensor), 1e-9, 1e-12)
    differs[..., 0] &= block.reference is None or block.is_shared
    for key, slot in block.slots.items():
        if differs[slot.where].any():
            raise SojournError(f"{key!r} does not fit the model, which shares or fixes some of its entries.")
    return tensor
