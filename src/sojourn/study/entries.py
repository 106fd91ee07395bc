"""The estimated numbers of a model side by side, each with its true value."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.diagnostics.summaries.tables import entry_names, estimated
from sojourn.families.base import Family
from sojourn.families.links import Logit, wrapped
from sojourn.model.parameterised import Parameterised
from sojourn.model.parameters.variance_components import Correlations, VarianceComponent
from sojourn.model.spec.layout import Layout, Parameters

_ON_EDGE = 1e-6  # a pilot's estimate of a probability of zero is about this small, or smaller


@dataclass(frozen=True, eq=False)
class Entries:
    """Of the fitted `layout`. What the model fixes is no entry, and what the truth lacks has the value NaN."""

    layout: Layout
    truth: Parameterised

    @cached_property
    def _masks(self) -> Parameters:
        layout = self.layout
        masks = {key: estimated(layout, key).reshape(layout.slots[key].shape) for key in layout.keys}
        # The sd of a smooth has no true value, as every replication has the same curve.
        return {key: mask & (key not in layout.random.smooth_keys) for key, mask in masks.items()}

    def flat(self, parameters: Parameters) -> Array:
        """The entries of arrays by key, on the last axis. Leading axes are kept."""
        return np.concatenate([parameters[key][..., mask] for key, mask in self._masks.items()], axis=-1)

    def places(self, key: str) -> Array:
        """Shaped like the key: where each of its numbers stands among the entries, or -1."""
        places = np.full(self._masks[key].shape, -1)
        places[self._masks[key]] = np.flatnonzero(self.keys == key)
        return places

    @cached_property
    def names(self) -> Array:
        """Such as "transitions[0, 1]"."""
        named = {key: np.reshape(entry_names(self.layout, key), m.shape) for key, m in self._masks.items()}
        return self.flat(named)

    @cached_property
    def keys(self) -> Array:
        return self.flat({key: np.full(mask.shape, key) for key, mask in self._masks.items()})

    @cached_property
    def blocks(self) -> dict[str, Array]:
        """By key, the positions of the entries that its figures average: those whose truth is not zero."""
        counted = np.nan_to_num(self.true) != 0
        return {
            key: np.flatnonzero((self.keys == key) & counted) for key in dict.fromkeys(self.keys.tolist())
        }

    @cached_property
    def true(self) -> Array:
        return self.flat({key: self._true_values(key, mask.shape) for key, mask in self._masks.items()})

    @cached_property
    def is_effect(self) -> Array:
        """Coefficients of terms, for which an interval without zero means that the term was detected."""
        return np.array([key not in self.layout.blocks for key in self.keys], bool)

    @cached_property
    def is_angle(self) -> Array:
        return np.array([self.layout.keys[key].link.circular for key in self.keys]) & ~self.is_effect

    def errors(self, values: Array) -> Array:
        """Values of the entries, less the truth; for an angle, the short way round."""
        return np.where(self.is_angle, wrapped(values - self.true), values - self.true)

    def _true_values(self, key: str, shape: tuple[int, ...]) -> Array:
        block, truth = self.layout.keys[key], self.truth
        if not self._is_comparable(block.key):
            return np.full(shape, np.nan)
        if key not in truth.parameters:
            is_sd = isinstance(block, VarianceComponent) and not isinstance(block, Correlations)
            return np.full(shape, 0.0 if key != block.key or is_sd else np.nan)
        values = truth.parameters[key]
        if values.shape != shape or (
            key != block.key and type(truth.layout.keys[key].link) is not type(block.link)
        ):
            return np.full(shape, np.nan)
        is_probability = key == block.key and isinstance(block.link, Logit)
        return np.where(is_probability & (values < _ON_EDGE), 0.0, values)

    def _is_comparable(self, key: str) -> bool:
        """Whether a block means in the fitted model what it means in the truth."""
        ours, theirs = self.layout.spec, self.truth.spec
        scales = {family.column: _scale(family) for family in theirs.emissions}
        return ours.states == theirs.states and all(
            scales.get(family.column) == _scale(family)
            for family in ours.emissions
            if family.column == self.layout.slots[key].name.owner
        )


def _scale(family: Family) -> tuple[object, ...]:
    """What its parameters speak of: the transformed column, or the levels in their order."""
    return family.response.text, *(family.levels or ())
