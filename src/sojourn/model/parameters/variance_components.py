"""The blocks that hold the sds and correlations of random effects."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.families.links import LOG, Link
from sojourn.formulas.design import Design
from sojourn.formulas.terms import Formula
from sojourn.model.parameters.block import Block, Key, Slot, take_states
from sojourn.model.parameters.values import as_numbers

_CONSTANT = Design([Formula()], {})
_LEAST_DIAGONAL = 1e-7  # of a root; its square just keeps a correlation from rounding to ±1


@dataclass(frozen=True, eq=False)
class VarianceComponent(Block):
    """Sds, whose axes are those of the parameter `like`, or its leading ones."""

    like: str = ""
    stem: str = ""  # what its effects are called, such as "y.mean:x" or "transitions.stay"

    def read(self, values: Any) -> Array:
        """A user's values in this block's shape."""
        return _on_live(self.key, values, self.free.reshape(self.shape) | (self.constraints[self.key] != 0))


# Blocks of sds, each with the number of the effect that each of its entries governs, or -1.
Members = tuple[tuple[VarianceComponent, Array], ...]


def _on_live(key: str, values: Any, live: Array) -> Array:
    """One number stands for every entry that varies, and the entries that cannot vary may be left out."""
    numbers, result = as_numbers(key, values), np.zeros(live.shape)
    if numbers.size == live.size:
        return np.where(live, numbers.reshape(live.shape), np.nan_to_num(numbers.reshape(live.shape)))
    if numbers.size not in (1, live.sum()):
        raise SojournError(f"{key!r} must be one number or have shape {live.shape}, not {numbers.shape}.")
    result[live] = numbers.ravel()
    return result


def sd_block(slot: Slot, like: str, stem: str, owners: Array, fixed: Any, first: int) -> VarianceComponent:
    """`owners` numbers the distinct sds, with -1 where nothing varies. `first` is their place in the flat vector."""
    key, live = str(slot.name), owners >= 0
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
    index, constant = index.reshape(folded), constant.reshape(folded)
    return VarianceComponent(
        LOG, slot.shape, _CONSTANT, {key: slot}, index, constant, None, {key: known}, like, stem
    )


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
        root = np.linalg.cholesky(value[..., 0] + _LEAST_DIAGONAL**2 * np.eye(value.shape[-2]))
        return np.tril(root / np.diagonal(root, axis1=-2, axis2=-1)[..., None], -1)[..., None]

    def allows(self, value: Array) -> Array:
        is_shaped = np.allclose(value, value.T) and np.allclose(np.diag(value), 1)
        return np.full(value.shape, is_shaped and np.linalg.eigvalsh(value)[0] > -1e-15)


CORRELATION = CorrelationLink()


@dataclass(frozen=True, eq=False)
class Correlations(VarianceComponent):
    """Of the effects of `members`, which are correlated only within each of the `sets`."""

    members: Members = ()
    sets: tuple[Array, ...] = ()

    def read(self, values: Any) -> Array:
        """The matrix, or one number for every correlated pair, or a list with one for each."""
        numbers, pairs = as_numbers(self.key, values), self.free[..., 0]
        if numbers.ndim > 1:
            return numbers
        if numbers.size not in (1, pairs.sum()):
            raise SojournError(
                f"{self.key!r} must be one number, a list of {pairs.sum()} with one for each correlated pair, or "
                f"a matrix of shape {self.shape}."
            )
        lower = np.zeros(self.shape)
        lower[pairs] = numbers
        return lower + lower.T + np.eye(len(lower))

    def take_states(self, tensor: Array, order: Array) -> Array:
        # Through the root, as a correlation near ±1 keeps fewer digits.
        rows, result = CORRELATION.root(tensor)[effect_order(self.members, order)], np.zeros(tensor.shape)
        for own in self.sets:
            result[own[:, None], own, 0] = _ratios(rows[own])
        return result


@dataclass(frozen=True, eq=False)
class CorrelatedSet:
    """Effects of one grouping that are all correlated with one another, and where the flat vector describes them."""

    effects: Array
    sd_places: Array
    index: Array  # (effects, effects, 1), as a block's

    def root(self, flat: Array) -> Array:
        """Of their covariance. Leading axes are kept."""
        ratios = np.where(self.index >= 0, flat[..., self.index], 0)
        return np.exp(flat[..., self.sd_places, None]) * CORRELATION.root(ratios)

    def write(self, flat: Array, root: Array) -> None:
        """Set the sds and correlations in `flat` to those of any root of the covariance."""
        sds, free = np.maximum(np.linalg.norm(root, axis=-1), 1e-150), self.index[..., 0] >= 0
        flat[..., self.sd_places] = np.log(sds)
        flat[..., self.index[free, 0]] = _ratios(root / sds[..., None])[..., free]


def triangular(roots: Array) -> Array:
    """Lower triangular roots of the same covariances."""
    return np.linalg.qr(roots.swapaxes(-1, -2)).R.swapaxes(-1, -2)


def _ratios(root: Array) -> Array:
    """The predictor of `CorrelationLink`, from any root of a correlation matrix."""
    lower = triangular(root)
    diagonal = np.diagonal(lower, axis1=-2, axis2=-1)
    signed = lower * np.copysign(1, diagonal)[..., None, :]
    return np.tril(signed / np.maximum(np.abs(diagonal), _LEAST_DIAGONAL)[..., None], -1)


def effect_count(members: Members) -> int:
    return max((int(owners.max()) + 1 for _, owners in members), default=0)


def sds_of(members: Members) -> tuple[Array, Array]:
    """For each effect or curve, its sd's place in the flat vector, or -1, and its log if it is fixed."""
    count = effect_count(members)
    places, logs = np.zeros(count, int), np.zeros(count)
    for block, owners in members:
        live = owners.ravel() >= 0
        places[owners.ravel()[live]] = block.index.ravel()[live]
        logs[owners.ravel()[live]] = block.constant.ravel()[live]
    return places, logs


def effect_order(members: Members, order: Array) -> Array:
    """The permutation of effects that goes with a permutation of the states."""
    moved = np.arange(effect_count(members))
    for block, owners in members:
        theirs = take_states(owners, order, block.state_axes)
        both = (owners >= 0) & (theirs >= 0)
        moved[owners[both]] = theirs[both]
    return moved


def correlation_block(name: Key, members: Members, labels: Array, first: int) -> Correlations:
    """Effects are correlated if their `labels` are equal."""
    size, together = len(labels), labels[:, None] == labels
    index, pairs = np.full((size, size, 1), -1), np.tril(together, -1)
    index[pairs, 0] = first + np.arange(pairs.sum())
    slots = {str(name): Slot(name, slice(0, 1), (size, size), 0)}
    known = {str(name): np.where(np.eye(size), 1, np.where(together, np.nan, 0))}
    sets = tuple(np.flatnonzero(labels == label) for label in np.unique(labels))
    block = (CORRELATION, (size, size), _CONSTANT, slots, index, np.zeros(index.shape), None, known)
    return Correlations(*block, members=members, sets=sets)
