"""Checking the parameter values that a user gives."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError, unknown
from sojourn.families.base import Parameter
from sojourn.families.links import Logit
from sojourn.formulas.factors import Basis, Factor, Offset
from sojourn.formulas.syntax import function_name
from sojourn.model.parameters.block import Block

_NUMBER = re.compile(r"(?<![\w.])(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?(?![\w.])")
# A probability this near 1 gives its link value to six digits, and a value this near 0 has begun to underflow.
_NEAR_ONE, _NEAR_ZERO = 1e-10, 1e-300
_HARMLESS_REACH = 10  # on the link scale: from such a value, terms can only move to within 1e-5 of the edge
FAR_FROM_ZERO = (
    "An intercept is the value where every term is 0, which rounds off if a covariate lies far from 0. Centre the "
    "covariate, or keep the fitted model itself: fit.hmm and save() lose nothing."
)


def as_numbers(key: str, values: Any) -> Array:
    try:
        return np.array(values, float)
    except (TypeError, ValueError, OverflowError) as error:
        raise SojournError(f"{key!r} must be numbers, in rows of equal length.") from error


def squeezed(key: Any) -> str:
    """A key without what users' spellings of it differ in: spaces, quotes, ^ for ** and the form of numbers."""
    text = re.sub(r"""[\s'"`]""", "", str(key))
    head, bracket, calls = text.partition("(")
    return head + bracket + _NUMBER.sub(lambda match: repr(float(match[0])), calls.replace("^", "**"))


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
    values = shaped(key, values, slot.shape, by_row=block.state_axes > 1)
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
            has_overflowed = block.design.size > 1 and np.isin(values, (0, np.inf)).any()
            remedy = f" {FAR_FROM_ZERO}" * bool(has_overflowed)
            raise SojournError(f"{block.key!r} must be {link.expects}, not {values.tolist()}.{remedy}")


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


def check_intercepts(block: Block, tensor: Array) -> None:
    """Refuse an intercept that has rounded to the edge of its range, if terms could bring it back from there."""
    if block.design.size == 1 or not block.link.has_edge:
        return
    with np.errstate(all="ignore"):
        values, slopes = block.link.inverse(tensor[..., :1])[..., 0], tensor[..., 1:]
    is_lost = values < _NEAR_ZERO
    if block.reference is not None:  # a softmax: an entry comes back only if it can gain on all that are left
        gains = _reach(block, slopes[:, :, None] - slopes[:, None])
        reach = np.where(is_lost[:, None], np.inf, gains).min(axis=-1)
    elif block.link.sums_to_one:  # terms move all thresholds together
        is_lost, reach = values > 1 - _NEAR_ONE, _reach(block, slopes[:, :1])
    else:
        is_lost, reach = (
            is_lost | (values > 1 - _NEAR_ONE) & isinstance(block.link, Logit),
            _reach(block, slopes),
        )
    is_lost &= np.isnan(block.constraints[block.key]).reshape(values.shape) & (reach > _HARMLESS_REACH)
    for value in values[is_lost][:1]:
        raise SojournError(
            f"{block.key!r} has an entry of {value:.12g} that its terms should move, but from that value they "
            f"cannot be worked out. {FAR_FROM_ZERO} If {value:.0f} is meant, give that entry's terms 0."
        )


def _reach(block: Block, slopes: Array) -> Array:
    """About how far these coefficients, on the last axis, can move a predictor."""
    sizes = np.ones(block.design.size)
    for term in block.design.terms:
        if not all(_is_moderate(block.design.factors[text]) for text in term.term):
            sizes[term.columns] = 1e100
    return np.abs(slopes) @ sizes[1:]


def _is_moderate(factor: Factor) -> bool:
    """Whether its columns are of the order of 1, whatever the data."""
    is_exposure = isinstance(factor, Offset) and function_name(factor.operand) == "log"
    return isinstance(factor, Basis) or factor.levels is not None or is_exposure
