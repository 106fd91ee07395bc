"""The blocks that hold the sds and correlations of random effects."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.families.links import LOG, Link
from sojourn.formulas.design import Design
from sojourn.formulas.terms import Formula
from sojourn.model.block import Block, Slot, take_states
from sojourn.model.values import as_numbers

_CONSTANT = Design([Formula()], {})


@dataclass(frozen=True, eq=False)
class Spread(Block):
    """Sds, whose axes are those of the parameter `like`, or its leading ones."""

    like: str = ""

    def read(self, values: Any) -> Array:
        """A user's values in this block's shape."""
        return _on_live(self.key, values, self.free.reshape(self.shape) | (self.constraints[self.key] != 0))


def _on_live(key: str, values: Any, live: Array) -> Array:
    """One number stands for every entry that varies, and the entries that cannot vary may be left out."""
    numbers, result = as_numbers(key, values), np.zeros(live.shape)
    if numbers.size == live.size:
        return np.where(live, numbers.reshape(live.shape), np.nan_to_num(numbers.reshape(live.shape)))
    if numbers.size not in (1, live.sum()):
        raise SojournError(f"{key!r} must be one number or have shape {live.shape}, not {numbers.shape}.")
    result[live] = numbers.ravel()
    return result


def sd_block(
    key: str, like: str, owners: Array, state_axes: int, labels: tuple[str, ...], fixed: Any, first: int
) -> Spread:
    """`owners` numbers the distinct sds, with -1 where nothing varies. `first` is their place in the flat vector."""
    live = owners >= 0
    known = np.where(live, np.nan if fixed is None else _on_live(key, fixed, live), 0)
    if (known < 0).any() or np.isinf(known).any():
        raise SojournError(f"The fixed values of {key!r} must be finite and not negative.")
    if any(len(set(known[owners == owner].astype(str))) > 1 for owner in np.unique(owners)):
        raise SojournError(f"{key!r} is shared, so it must be fixed alike in every state.")
    free, index = np.isnan(known), np.full(owners.shape, -1)
    index[free] = first + np.unique(owners[free], return_inverse=True)[1]
    with np.errstate(divide="ignore"):
        constant = np.log(np.where(free, 1, known))
    folded = (len(owners), -1, 1)
    slots = {key: Slot(slice(0, 1), owners.shape, labels)}
    arrays = (index.reshape(folded), constant.reshape(folded))
    return Spread(key, LOG, owners.shape, state_axes, _CONSTANT, slots, *arrays, None, {key: known}, like)


class CorrelationLink(Link):
    """The predictor is the lower triangle of a Cholesky factor, each row divided by its diagonal entry."""

    expects = "a correlation matrix: symmetric and positive definite, with ones on the diagonal"

    @staticmethod
    def root(predictor: Array) -> Array:
        rows = predictor[..., 0] + np.eye(predictor.shape[-2])
        return rows / np.linalg.norm(rows, axis=-1, keepdims=True)

    def inverse(self, predictor: Array) -> Array:
        root = self.root(predictor)
        return np.where(np.eye(root.shape[-1]), 1, root @ root.swapaxes(-1, -2))[..., None]

    def forward(self, value: Array) -> Array:
        root = np.linalg.cholesky(value[..., 0] + 1e-14 * np.eye(value.shape[-2]))
        return np.tril(root / np.diagonal(root, axis1=-2, axis2=-1)[..., None], -1)[..., None]

    def allows(self, value: Array) -> Array:
        is_shaped = np.allclose(value, value.T) and np.allclose(np.diag(value), 1)
        return np.full(value.shape, is_shaped and np.linalg.eigvalsh(value)[0] > -1e-15)


CORRELATION = CorrelationLink()


@dataclass(frozen=True, eq=False)
class Correlations(Spread):
    """`members` holds, for each sd block in turn, the number of each entry's effect among these, or -1."""

    members: tuple[tuple[Spread, Array], ...] = ()

    def read(self, values: Any) -> Array:
        """One number stands for every pair."""
        numbers = as_numbers(self.key, values)
        return np.where(np.eye(self.shape[0]), 1, numbers) if numbers.ndim == 0 else numbers

    def take_states(self, tensor: Array, order: Array) -> Array:
        moved = effect_order(self.members, order)
        return self.link.forward(self.link.inverse(tensor)[np.ix_(moved, moved)])


def effect_count(members: tuple[tuple[Spread, Array], ...]) -> int:
    return max((int(owners.max()) + 1 for _, owners in members), default=0)


def sds_of(members: tuple[tuple[Spread, Array], ...]) -> tuple[Array, Array]:
    """For each effect or curve, its sd's place in the flat vector, or -1, and its log if it is fixed."""
    count = effect_count(members)
    places, logs = np.zeros(count, int), np.zeros(count)
    for block, owners in members:
        live = owners.ravel() >= 0
        places[owners.ravel()[live]] = block.index.ravel()[live]
        logs[owners.ravel()[live]] = block.constant.ravel()[live]
    return places, logs


def effect_order(members: tuple[tuple[Spread, Array], ...], order: Array) -> Array:
    """The permutation of effects that goes with a permutation of the states."""
    moved = np.arange(effect_count(members))
    for block, owners in members:
        theirs = take_states(owners, order, block.state_axes)
        both = (owners >= 0) & (theirs >= 0)
        moved[owners[both]] = theirs[both]
    return moved


def correlation_block(key: str, members: tuple[tuple[Spread, Array], ...], first: int) -> Correlations:
    size = effect_count(members)
    index = np.full((size, size, 1), -1)
    index[(*np.tril_indices(size, -1), 0)] = first + np.arange(size * (size - 1) // 2)
    slots, known = {key: Slot(slice(0, 1), (size, size), ())}, np.where(np.eye(size), 1, np.nan)
    arrays = (index, np.zeros(index.shape))
    return Correlations(
        key, CORRELATION, (size, size), 0, _CONSTANT, slots, *arrays, None, {key: known}, "", members
    )
